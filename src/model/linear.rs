//! A fitted linear model.

use faer::{MatMut, MatRef};

use super::{Basis, Classes, DecisionFunction, Model, Multiclass};
use crate::control::Control;
use crate::data::{Blocks, Compact, Matrix, Order, Values, zeros};
use crate::error::{Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::parallel;
use crate::simd::{add_combination, all_finite, vectorized};
use crate::solver::Certificate;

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

/// Each query's decision values, row after row. The weights are a dense `f64` matrix with a row for
/// each function, which is read in place. Column order is the quicker for sparse queries.
pub(crate) fn linear_decisions(
    weights: &Matrix,
    intercepts: &[f64],
    queries: &Matrix,
    control: &Control,
) -> Result<Vec<f64>> {
    let (outputs, features) = (intercepts.len(), queries.columns());
    ensure!(
        outputs > 0 && (weights.rows(), weights.columns()) == (outputs, features),
        "X has {features} features, but the model has {} x {} weights for {outputs} outputs",
        weights.rows(),
        weights.columns()
    );
    let (Values::F64(values), Some(order)) = (weights.values(), weights.order()) else {
        return Err(invalid!("the weights must be a dense float64 matrix"));
    };
    let functions = Functions {
        weights: values,
        order: if outputs == 1 { Order::Rows } else { order },
        intercepts,
    };
    let operations = queries.rows() * (outputs + 8) * (queries.row_len() + 8);
    parallel::run(control, operations as f64, || {
        let mut decisions = zeros(queries.rows(), outputs)?;
        let are_many = outputs >= control.tuning.linear.fewest_sparse_outputs;
        let sparse = if are_many { Compact::if_mostly_zeros(queries, control)? } else { None };
        functions.decide(
            sparse.as_ref().map_or(queries, |sparse| &sparse.matrix),
            &mut decisions,
            control,
        )?;
        // NaN and infinity carry through to the results, so clean input is read only once.
        if !vectorized!(_ => all_finite(&decisions)) {
            queries.check_finite()?;
            return Err(invalid!("the decision values overflow float64; scale X"));
        }
        Ok(decisions)
    })
}

struct Functions<'a> {
    weights: &'a [f64],
    order: Order,
    intercepts: &'a [f64],
}

impl Functions<'_> {
    fn decide(&self, queries: &Matrix, decisions: &mut [f64], control: &Control) -> Result<()> {
        let outputs = self.intercepts.len();
        if queries.order().is_some_and(|order| outputs > 1 || order == Order::Columns) {
            return self.by_product(queries, decisions, control);
        }
        let len = parallel::task_len(4 * outputs * (queries.row_len() + 8));
        parallel::map(
            (0..).step_by(len).zip(decisions.chunks_mut(len * outputs)),
            |(first, out)| {
                if self.order == Order::Columns
                    && outputs >= control.tuning.linear.fewest_combined_outputs
                {
                    self.by_feature(queries, first, out);
                } else {
                    self.by_function(queries, first, out);
                }
                control.check()
            },
        )?;
        Ok(())
    }

    fn by_product(&self, queries: &Matrix, decisions: &mut [f64], control: &Control) -> Result<()> {
        let (outputs, features) = (self.intercepts.len(), queries.columns());
        let weights = match self.order {
            Order::Rows => MatRef::from_column_major_slice(self.weights, features, outputs),
            Order::Columns => MatRef::from_row_major_slice(self.weights, features, outputs),
        };
        let rows = Vec::from_iter(0..queries.rows() as u32);
        let out = MatMut::from_row_major_slice_mut(decisions, rows.len(), outputs);
        Blocks { matrix: queries, rows: &rows, origin: None }.multiply(weights, out, control)?;
        for out in decisions.chunks_exact_mut(outputs) {
            out.iter_mut().zip(self.intercepts).for_each(|(out, intercept)| *out += intercept);
        }
        Ok(())
    }

    /// The decisions for the queries from `first` on, as one dot product each.
    fn by_function(&self, queries: &Matrix, first: usize, out: &mut [f64]) {
        let outputs = self.intercepts.len();
        for (output, intercept) in self.intercepts.iter().enumerate() {
            vectorized!(_ => for (row, out) in (first..).zip(out.chunks_exact_mut(outputs)) {
                let row = queries.row(row);
                out[output] = intercept + match self.order {
                    Order::Rows => row.dot_from(None, &self.weights[output * queries.columns()..]),
                    Order::Columns => row.sum(|k, value| value * self.weights[k * outputs + output]),
                };
            });
        }
    }

    /// The same, as a combination of the features' weights.
    fn by_feature(&self, queries: &Matrix, first: usize, out: &mut [f64]) {
        let (outputs, mut terms) = (self.intercepts.len(), Vec::new());
        for (row, out) in (first..).zip(out.chunks_exact_mut(outputs)) {
            terms.clear();
            queries.row(row).for_each(|k, value| terms.push((value, &self.weights[k * outputs..])));
            out.copy_from_slice(self.intercepts);
            add_combination(out, &terms);
        }
    }
}
