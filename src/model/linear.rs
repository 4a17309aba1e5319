//! A fitted linear model.

use crate::control::Control;
use crate::data::Matrix;
use crate::error::{Result, ensure, invalid};
use crate::formulation::Proof;
use crate::linear::{Design, Intercept};
use crate::parallel;

/// Decision functions w·x + b: one for regression or two classes, else one for each class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinearModel {
    /// Each function's w, one after another.
    pub weights: Vec<f64>,
    /// Each function's b.
    pub intercepts: Vec<f64>,
    /// A proof for each problem that was solved. Its violation is the gap over the objective.
    pub proofs: Vec<Proof>,
}

impl LinearModel {
    /// Each query's decision values, row after row.
    pub fn decisions(&self, queries: &Matrix, control: &Control) -> Result<Vec<f64>> {
        let (outputs, features) = (self.intercepts.len(), queries.columns());
        ensure!(
            outputs > 0 && self.weights.len() == outputs * features,
            "X has {features} features, but the model has {} weights for {outputs} outputs",
            self.weights.len()
        );
        let mut coefficients = Vec::with_capacity(outputs * (features + 1));
        for (weights, &intercept) in self.weights.chunks(features).zip(&self.intercepts) {
            coefficients.extend(weights);
            coefficients.push(intercept);
        }
        let rows = Vec::from_iter(0..queries.rows() as u32);
        let design = Design::new(queries, &rows, Intercept::Penalised(1.0));
        let operations = 8 * rows.len() * outputs * (queries.row_len() + 8);
        parallel::run(control, operations as f64, || {
            let decisions = design.outputs(&coefficients, control)?;
            // NaN and infinity carry through to the results, so clean input is read only once.
            if !decisions.iter().fold(true, |finite, value| finite & value.is_finite()) {
                queries.check_finite()?;
                return Err(invalid!("the decision values overflow float64; scale X"));
            }
            Ok(decisions)
        })
    }
}
