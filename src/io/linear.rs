//! Weight vectors as a model, so that one format and one predictor serve linear estimators too.

use super::check::{UNPROVEN, checked};
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::formulation::Formulation;
use crate::kernel::{Family, Kernel};
use crate::model::{Classes, DecisionFunction, Model, Multiclass, Parts};

/// The linear kernel with no constant.
pub(super) const DOT_PRODUCT: Kernel =
    Kernel { family: Family::Linear { constant: 0.0 }, gamma: 1.0 };

impl Model {
    /// The model whose decision values are `weights` × x + `intercepts`. A classifier has one row
    /// for two classes, and otherwise a row for each class against the rest.
    pub fn linear(formulation: Formulation, weights: &Matrix, intercepts: &[f64]) -> Result<Self> {
        let rows = weights.rows();
        ensure!(
            rows == intercepts.len(),
            "{rows} weight rows have {} intercepts",
            intercepts.len()
        );
        let classes = formulation.is_classifier().then(|| {
            let support_counts = if rows == 1 { vec![0, 1] } else { vec![1; rows] };
            let present = vec![true; support_counts.len()];
            Classes { multiclass: Multiclass::OneVsRest, present, support_counts }
        });
        let machine = |(row, &intercept)| DecisionFunction {
            terms: vec![(row, 1.0)],
            intercept,
            sigmoid: None,
            certificate: UNPROVEN,
        };
        let support = Vec::from_iter(0..rows as u32);
        checked(Parts {
            formulation,
            classes,
            training_rows: rows,
            basis: Some((DOT_PRODUCT, weights.select(&support))),
            support,
            machines: (0..).zip(intercepts).map(machine).collect(),
        })
    }
}
