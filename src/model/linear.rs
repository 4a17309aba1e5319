//! A fitted linear model.

use super::{Basis, Classes, DecisionFunction, Model, Multiclass};
use crate::control::Control;
use crate::data::{Matrix, Order, zeros};
use crate::error::{Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::parallel;
use crate::simd::all_finite;
use crate::solver::Certificate;
use crate::solver::linear::{Design, Intercept};

/// Decision functions w·x + b: one for regression or two classes, else one for each class.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LinearModel {
    /// Each function's w, one after another.
    pub weights: Vec<f64>,
    /// Each function's b.
    pub intercepts: Vec<f64>,
    /// A certificate for each problem that was solved. Its violation is the gap over the objective.
    pub certificates: Vec<Certificate>,
}

impl LinearModel {
    /// The same functions as a [`Model`]. A classifier has one function for two classes, and
    /// otherwise one for each class against the rest.
    pub(crate) fn into_model(self, formulation: Formulation) -> Result<Model> {
        let count = self.intercepts.len();
        let shape = [count, self.weights.len() / count];
        let weights = Matrix::dense(self.weights, shape, Order::Rows)?;
        let certificate = |k| Some(self.certificates.get(k).copied().unwrap_or_default());
        Ok(Model::primal(formulation, weights, &self.intercepts, certificate))
    }
}

impl Model {
    /// The model whose decision values are `weights` × x + `intercepts`, where function k has the
    /// `certificate(k)`.
    pub(crate) fn primal(
        formulation: Formulation,
        weights: Matrix<'static>,
        intercepts: &[f64],
        certificate: impl Fn(usize) -> Option<Certificate>,
    ) -> Self {
        let classes = formulation.is_classifier().then(|| Classes {
            multiclass: Multiclass::OneVsRest,
            present: vec![true; intercepts.len().max(2)],
            support_counts: Vec::new(),
            tie_order: Vec::new(),
        });
        let epsilon =
            if let Formulation::Svr { epsilon, .. } = formulation { Some(epsilon) } else { None };
        let function = |(k, &intercept)| DecisionFunction {
            intercept,
            epsilon,
            certificate: certificate(k),
            ..Default::default()
        };
        let functions = intercepts.iter().enumerate().map(function).collect();
        Self::trusted(
            formulation,
            classes,
            functions,
            Basis::Primal { weights, expansion: None },
            None,
        )
    }

    /// The linear model whose decision values are `weights` × x + `intercepts`. A classifier has one
    /// row of weights for two classes, and otherwise a row for each class against the rest.
    pub fn linear(formulation: Formulation, weights: &Matrix, intercepts: &[f64]) -> Result<Self> {
        let model =
            Self::primal(formulation, weights.select(&weights.row_numbers())?, intercepts, |_| {
                None
            });
        model.check().map(|()| model)
    }

    /// The model with one certificate for all its functions together, which the first one holds.
    #[cfg(feature = "python")]
    pub(crate) fn with_certificate(mut self, mut certificate: Option<Certificate>) -> Self {
        for function in &mut self.functions {
            function.certificate = certificate.as_mut().map(std::mem::take);
        }
        self
    }
}

/// Each query's decision values, row after row.
pub(crate) fn linear_decisions(
    (weights, intercepts): (&[f64], &[f64]),
    queries: &Matrix,
    control: &Control,
) -> Result<Vec<f64>> {
    let (outputs, features) = (intercepts.len(), queries.columns());
    ensure!(
        outputs > 0 && weights.len() == outputs * features,
        "X has {features} features, but the model has {} weights for {outputs} outputs",
        weights.len()
    );
    let functions = || weights.chunks(features).zip(intercepts);
    let cost = 8 * outputs * (queries.row_len() + 8);
    parallel::run(control, (queries.rows() * cost) as f64, || {
        let decisions = if queries.sparsity().is_some() {
            // In place, since sparse queries may touch few of the weights.
            let (mut decisions, len) = (zeros(queries.rows(), outputs)?, parallel::task_len(cost));
            parallel::map(
                (0..).step_by(len).zip(decisions.chunks_mut(len * outputs)),
                |(first, out)| {
                    for (output, (weights, intercept)) in functions().enumerate() {
                        for (row, out) in (first..).zip(out[output..].iter_mut().step_by(outputs)) {
                            *out = queries.row(row).dot_from(None, weights) + intercept;
                        }
                    }
                    control.check()
                },
            )?;
            decisions
        } else {
            let coefficients =
                Vec::from_iter(functions().flat_map(|(w, b)| [w, std::slice::from_ref(b)]))
                    .concat();
            let rows = Vec::from_iter(0..queries.rows() as u32);
            Design::new(queries, &rows, Intercept::Penalised(1.0))
                .outputs(&coefficients, control)?
        };
        // NaN and infinity carry through to the results, so clean input is read only once.
        if !all_finite(&decisions) {
            queries.check_finite()?;
            return Err(invalid!("the decision values overflow float64; scale X"));
        }
        Ok(decisions)
    })
}
