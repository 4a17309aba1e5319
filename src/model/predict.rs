//! Decision values, labels and probabilities, streamed a panel of queries at a time.
//!
//! A *table* here has a row for each function or class, and in it a *lane* for each query of a panel.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use super::kernel_sums::KernelSums;
use super::linear::linear_decisions;
use super::row_order::in_row_order;
use super::{Basis, Classes, DecisionFunction, Model};
use crate::calibration::Sigmoid;
use crate::control::Control;
use crate::data::{ColumnSet, Compact, Matrix, Order, PANEL, Subset, Values, zeros};
use crate::error::{Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::kernel::{Kernel, Scratch};
use crate::parallel;
use crate::simd::Real;

/// The most decision values of a linear model that are held at once.
const LINEAR_BATCH: usize = 1 << 22;

/// What to predict for.
#[derive(Clone, Copy)]
pub enum Queries<'a> {
    /// Samples, for a model with its own kernel or weights.
    Samples(&'a Matrix<'a>),
    /// Each query's kernel values against every training row.
    AgainstTraining(&'a Matrix<'a>),
    /// Each query's kernel values against the support vectors.
    AgainstSupport(&'a Matrix<'a>),
}

impl<'a> Queries<'a> {
    pub(super) fn matrix(self) -> &'a Matrix<'a> {
        let (Self::Samples(matrix) | Self::AgainstTraining(matrix) | Self::AgainstSupport(matrix)) =
            self;
        matrix
    }
}

/// What to compute for each query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    /// Each function's decision value, which is also a regression's prediction.
    Decisions,
    /// A score for each class: the votes of pairs and their confidence, or one-vs-rest decisions.
    Scores,
    /// The class number; for one class, 1 inside and −1 outside. A tie goes by the classes' tie order.
    Labels,
    /// The class number with the highest score.
    HighestScore,
    /// The probability of each class, or of each of several labels.
    Probabilities,
}

/// A model's basis, in the form that evaluates it fastest.
pub(super) enum Predictor {
    /// Dense weights on some `columns` or on all; `None` if the model's own are that.
    Linear {
        weights: Option<Matrix<'static>>,
        columns: Option<ColumnSet>,
    },
    Kernel(Box<KernelSums>),
}

/// Unlike `get_or_init`, it holds no lock while the thread pool makes the value.
pub(super) fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if cell.get().is_none() {
        drop(cell.set(make()?));
    }
    Ok(cell.wait())
}

impl Model {
    /// The numbers that [`Self::predict`] gives for each query.
    pub fn width(&self, output: Output) -> Result<usize> {
        match (output, &self.classes) {
            (Output::Decisions, _) => Ok(self.functions.len()),
            (Output::Labels, None) if self.formulation.detects_outliers() => Ok(1),
            (Output::Labels | Output::HighestScore, Some(_)) => Ok(1),
            (Output::Scores, Some(classes)) => Ok(classes.len()),
            (Output::Probabilities, classes) if self.functions[0].sigmoid.is_some() => {
                Ok(classes.as_ref().map_or(self.functions.len(), Classes::len))
            }
            _ => Err(invalid!("this model was not fitted to give {output:?}")),
        }
    }

    /// The `output` of each query, row after row. Values have the accuracy of `f64`.
    pub fn predict(&self, queries: Queries, output: Output, control: &Control) -> Result<Vec<f64>> {
        let transformed = |matrix| self.transform(matrix, control);
        match queries {
            Queries::Samples(matrix) if !self.steps.is_empty() => {
                self.evaluate(Queries::Samples(&transformed(matrix)?), output, control)
            }
            Queries::AgainstTraining(matrix)
                if self.basis == Basis::Precomputed && !self.steps.is_empty() =>
            {
                self.evaluate(Queries::AgainstTraining(&transformed(matrix)?), output, control)
            }
            _ => self.evaluate(queries, output, control),
        }
    }

    /// The same for queries that have been through the steps.
    fn evaluate(&self, queries: Queries, output: Output, control: &Control) -> Result<Vec<f64>> {
        if !self.has_own_term() {
            return self.evaluate_terms(queries, output, control);
        }
        self.width(output)?;
        let mut values = self.evaluate_terms(queries, Output::Decisions, control)?;
        self.add_own_terms(queries, &mut values, control)?;
        Kernel::check_finite(&values)?;
        if output == Output::Labels {
            values.iter_mut().for_each(|value| *value = if *value >= 0.0 { 1.0 } else { -1.0 });
        }
        Ok(values)
    }

    /// The `output` that follows from the functions' terms and intercepts alone.
    fn evaluate_terms(
        &self,
        queries: Queries,
        output: Output,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let matrix = queries.matrix();
        let (found, expected) = (matrix.columns(), self.query_width(queries)?);
        ensure!(found == expected, "X has {found} features, but the model expects {expected}");
        let (width, rows) = (self.width(output)?, matrix.row_numbers());
        let mut out = zeros(rows.len(), width)?;
        let predictor = match queries {
            Queries::Samples(_) => Some(once(&self.predictor, || self.prepare(control))?),
            _ => None,
        };
        let cost = match predictor {
            Some(Predictor::Kernel(sums)) => sums.cost(),
            Some(Predictor::Linear { .. }) => 8 * self.functions.len() * (matrix.row_len() + 8),
            None => 16 * self.functions.iter().map(|function| function.terms.len()).sum::<usize>(),
        };
        let job = Job { model: self, output, width, cost, control };
        let tuning = &control.tuning.kernel;
        let weighted_cost = match predictor {
            Some(Predictor::Kernel(_)) => tuning.prediction_weight * (cost + tuning.query_cost),
            _ => cost,
        };
        let operations = if rows.len() > PANEL { (rows.len() * weighted_cost) as f64 } else { 0.0 };
        parallel::run(control, operations, || match predictor {
            Some(Predictor::Kernel(sums)) => job.by_kernel(sums, matrix.subset(&rows), &mut out),
            Some(Predictor::Linear { weights, columns }) => {
                job.by_weights(weights.as_ref(), columns.as_ref(), matrix, &mut out)
            }
            None => job.by_given_values(queries, matrix.subset(&rows), &mut out),
        })?;
        Ok(out)
    }

    /// A model that can only [read](Self::read_decisions) the decision values of so many `functions`.
    pub(crate) fn reader(
        formulation: Formulation,
        classes: Option<Classes>,
        functions: usize,
        sigmoids: &[Sigmoid],
    ) -> Self {
        let function =
            |k: usize| DecisionFunction { sigmoid: sigmoids.get(k).copied(), ..Default::default() };
        Self::trusted(
            formulation,
            classes,
            (0..functions).map(function).collect(),
            Basis::Precomputed,
            None,
        )
    }

    /// The `output` of each query, from a table of their decision values.
    pub(crate) fn read_decisions(
        &self,
        table: &mut [f64],
        output: Output,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let width = self.width(output)?;
        let mut out = zeros(table.len() / self.functions.len(), width)?;
        if !out.is_empty() {
            Job { model: self, output, width, cost: 0, control }.read(table, &mut out)?;
        }
        Ok(out)
    }

    fn query_width(&self, queries: Queries) -> Result<usize> {
        let own = usize::from(self.has_own_term());
        match (queries, &self.basis, &self.support) {
            (Queries::Samples(_), Basis::Precomputed, _) => {
                Err(invalid!("this model needs kernel values"))
            }
            (Queries::Samples(_), ..) => Ok(self.basis_features()),
            (Queries::AgainstTraining(_), _, Some(support)) => Ok(support.training_rows + own),
            (Queries::AgainstSupport(_), _, Some(support)) => Ok(support.rows.len().max(1) + own),
            _ => Err(invalid!("this model's vectors are not training rows")),
        }
    }

    fn prepare(&self, control: &Control) -> Result<Predictor> {
        let weights = match &self.basis {
            Basis::Primal { weights, .. } => weights,
            Basis::Expansion(expansion) => {
                return Ok(Predictor::Kernel(Box::new(KernelSums::new(
                    expansion,
                    &self.functions,
                    control,
                )?)));
            }
            Basis::Precomputed => unreachable!("it takes no samples"),
        };
        if is_dense_f64(weights) {
            return Ok(Predictor::Linear { weights: None, columns: None });
        }
        let compact = Compact::of_sparse(weights)?;
        let matrix = compact.as_ref().map_or(weights, |compact| &compact.matrix);
        let mut dense = zeros(matrix.rows(), matrix.columns())?;
        for (row, dense) in dense.chunks_mut(matrix.columns()).enumerate() {
            matrix.row(row).for_each(|column, weight| dense[column] = weight);
        }
        Ok(Predictor::Linear {
            weights: Some(Matrix::dense(dense, [matrix.rows(), matrix.columns()], Order::Rows)?),
            columns: compact.and_then(|compact| compact.columns),
        })
    }
}

/// Whether [`linear_decisions`] can read the weights in place.
fn is_dense_f64(weights: &Matrix) -> bool {
    matches!((weights.values(), weights.order()), (Values::F64(_), Some(_)))
}

/// One call of [`Model::predict`].
struct Job<'a> {
    model: &'a Model,
    output: Output,
    /// The outputs of a query, and the operations that they take.
    width: usize,
    cost: usize,
    control: &'a Control<'a>,
}

impl Job<'_> {
    fn by_kernel(&self, sums: &KernelSums, queries: Subset, out: &mut [f64]) -> Result<()> {
        let expansion = self.model.basis.expansion().expect("kernel sums come from an expansion");
        queries.matrix.check_finite()?;
        expansion.kernel.check_domain(queries.matrix)?;
        if let Some((form, cost)) =
            sums.by_feature(&expansion.vectors, queries.matrix, self.control)?
        {
            self.control.recorder.path("sparse queries");
            let job = Job { cost, ..*self };
            return job.for_each_panel(queries, out, |panel, table, _: &mut Scratch<f64>, out| {
                form.evaluate(sums.terms(), panel, table, self.control)?;
                self.read(table, out)
            });
        }
        let exactly = |queries: Subset, out: &mut [f64]| {
            let packed = sums.exact(&expansion.vectors, self.control)?;
            self.for_each_panel_by_rows(queries, out, |panel, table, scratch, out| {
                sums.evaluate(packed, panel, table, scratch, self.control)?;
                self.read(table, out)
            })
        };
        let screens = self.output == Output::Labels
            && queries.len() >= self.control.tuning.kernel.smallest_screened_batch
            && self.cost >= self.control.tuning.kernel.smallest_screened_cost;
        let rough = if screens { sums.rough(&expansion.vectors, self.control)? } else { None };
        let Some((packed, bounds)) = rough else { return exactly(queries, out) };

        // Where most labels are too close to call, as at a large C, the screen is given up.
        let surplus_of_close_calls = AtomicIsize::new(0);
        out.fill(f64::NAN);
        self.for_each_panel_by_rows(queries, out, |panel, table, scratch, out| {
            if surplus_of_close_calls.load(Relaxed) < PANEL as isize {
                let mut with_weighted = vec![0.0; table.len() + panel.len()];
                sums.evaluate(packed, panel, &mut with_weighted, scratch, self.control)?;
                let (table, weighted) = with_weighted.split_at_mut(table.len());
                self.screen(table, &sums.error_bounds(bounds, panel, weighted), out);
                surplus_of_close_calls.fetch_add(
                    out.iter().map(|label| if label.is_nan() { 1 } else { -1 }).sum(),
                    Relaxed,
                );
            }
            Ok(())
        })?;
        let close =
            Vec::from_iter(queries.rows.iter().copied().filter(|&row| out[row as usize].is_nan()));
        self.control.recorder.path("label screen");
        self.control.recorder.update(|stats| stats.rows_recomputed += close.len() as u64);
        if !close.is_empty() {
            let mut labels = vec![0.0; close.len()];
            exactly(queries.matrix.subset(&close), &mut labels)?;
            close.iter().zip(labels).for_each(|(&row, label)| out[row as usize] = label);
        }
        Ok(())
    }

    fn by_weights(
        &self,
        weights: Option<&Matrix>,
        columns: Option<&ColumnSet>,
        queries: &Matrix,
        out: &mut [f64],
    ) -> Result<()> {
        let Model { basis, functions, .. } = self.model;
        let Basis::Primal { weights: own, expansion } = basis else {
            unreachable!("weights come from a primal basis")
        };
        let weights = weights.unwrap_or(own);
        let constant = expansion
            .as_ref()
            .and_then(|own| own.kernel.linear_constant())
            .filter(|&constant| constant != 0.0);
        let share = |terms: &[(u32, f64)]| {
            constant.map_or(0.0, |constant| constant * terms.iter().map(|term| term.1).sum::<f64>())
        };
        let constants = Vec::from_iter(functions.iter().map(|function| share(&function.terms)));
        let (rows, len) = (queries.row_numbers(), (LINEAR_BATCH / functions.len()).max(1));
        if columns.is_some() || rows.len() > len {
            // The batches would count their rows from zero, and not see the columns that they drop.
            queries.check_finite()?;
        }
        for (rows, out) in rows.chunks(len).zip(out.chunks_mut(len * self.width)) {
            let batch = match columns {
                Some(columns) => Cow::Owned(columns.copy_sparse(queries, rows, self.control)?),
                None if rows.len() < queries.rows() => Cow::Owned(queries.select(rows)?),
                None => Cow::Borrowed(queries),
            };
            let sums = linear_decisions(weights, &constants, &batch, self.control)?;
            let job = Job { cost: 16 * functions.len(), ..*self };
            job.for_each_panel(
                batch.subset(&batch.row_numbers()),
                out,
                |panel, table, _: &mut Scratch<f64>, out| {
                    for (function, lanes) in table.chunks_mut(panel.len()).enumerate() {
                        lanes.iter_mut().zip(panel.rows).for_each(|(sum, &row)| {
                            *sum = sums[row as usize * functions.len() + function]
                        });
                    }
                    self.read(table, out)
                },
            )?;
        }
        Ok(())
    }

    fn by_given_values(&self, kind: Queries, queries: Subset, out: &mut [f64]) -> Result<()> {
        queries.matrix.check_finite()?;
        let column = |vector: u32| match (kind, &self.model.support) {
            (Queries::AgainstTraining(_), Some(support)) => support.rows[vector as usize] as usize,
            _ => vector as usize,
        };
        self.for_each_panel(queries, out, |panel, table, _: &mut Scratch<f64>, out| {
            for (lane, &row) in panel.rows.iter().enumerate() {
                let row = panel.matrix.row(row as usize);
                for (function, sums) in
                    self.model.functions.iter().zip(table.chunks_mut(panel.len()))
                {
                    sums[lane] = function.terms.iter().map(|&(k, c)| c * row.get(column(k))).sum();
                }
            }
            self.read(table, out)
        })
    }

    /// Gives `work` each panel, a table for its sums, scratch memory and the panel's part of `out`.
    fn for_each_panel<T: Real>(
        &self,
        queries: Subset,
        out: &mut [f64],
        work: impl Fn(Subset, &mut [f64], &mut Scratch<T>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (len, functions) = (
            parallel::task_len(self.cost).max(queries.len() / 64).next_multiple_of(PANEL),
            self.model.functions.len(),
        );
        parallel::map(
            queries.chunks(len).zip(out.chunks_mut(len * self.width)),
            |(queries, out)| {
                let (mut scratch, mut table) =
                    (Scratch::default(), zeros(functions, queries.len().min(PANEL))?);
                for (panel, out) in queries.chunks(PANEL).zip(out.chunks_mut(PANEL * self.width)) {
                    self.control.check()?;
                    work(panel, &mut table[..functions * panel.len()], &mut scratch, out)?;
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    /// The same for `work` that reads whole rows, which it gets in row order if they are wide.
    fn for_each_panel_by_rows<T: Real>(
        &self,
        queries: Subset,
        out: &mut [f64],
        work: impl Fn(Subset, &mut [f64], &mut Scratch<T>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        if queries.matrix.columns() < self.control.tuning.kernel.narrowest_transposed_queries {
            return self.for_each_panel(queries, out, work);
        }
        self.for_each_panel(queries, out, |panel, table, scratch, out| match in_row_order(panel)? {
            Some(copy) => work(copy.subset(&copy.row_numbers()), table, scratch, out),
            None => work(panel, table, scratch, out),
        })
    }

    fn add_intercepts(&self, sums: &mut [f64], lanes: usize) {
        for (function, sums) in self.model.functions.iter().zip(sums.chunks_mut(lanes)) {
            sums.iter_mut().for_each(|sum| *sum += function.intercept);
        }
    }

    /// Turns a panel's sums into decision values, and those into its output.
    fn read(&self, table: &mut [f64], out: &mut [f64]) -> Result<()> {
        let lanes = out.len() / self.width;
        self.add_intercepts(table, lanes);
        Kernel::check_finite(table)?;
        let transpose = |table: &[f64], out: &mut [f64]| {
            for (k, values) in table.chunks(lanes).enumerate() {
                out[k..]
                    .iter_mut()
                    .step_by(self.width)
                    .zip(values)
                    .for_each(|(out, value)| *out = *value);
            }
        };
        match (self.output, &self.model.classes) {
            (Output::Decisions, _) => transpose(table, out),
            (Output::Probabilities, None) => {
                for (function, values) in self.model.functions.iter().zip(table.chunks_mut(lanes)) {
                    let sigmoid = function.sigmoid.unwrap_or_default();
                    values.iter_mut().for_each(|value| *value = sigmoid.probability(*value));
                }
                transpose(table, out);
            }
            (_, None) => out
                .iter_mut()
                .zip(table)
                .for_each(|(out, value)| *out = if *value >= 0.0 { 1.0 } else { -1.0 }),
            (Output::Scores, Some(classes)) => transpose(&classes.scores(table, lanes), out),
            (Output::Probabilities, Some(classes)) => {
                for (lane, out) in out.chunks_mut(self.width).enumerate() {
                    self.control.check()?;
                    classes.probabilities(
                        &self.model.functions,
                        |function| table[function * lanes + lane],
                        out,
                    );
                }
            }
            (_, Some(classes)) if classes.len() == 2 => {
                out.iter_mut().zip(table).for_each(|(out, value)| *out = f64::from(*value > 0.0));
            }
            (output, Some(classes)) => {
                let scores = if output == Output::Labels {
                    classes.votes(table, lanes, |_| 0.0)
                } else {
                    classes.scores(table, lanes)
                };
                out.iter_mut()
                    .enumerate()
                    .for_each(|(lane, out)| *out = classes.winner(&scores, lanes, lane) as f64);
            }
        }
        Ok(())
    }

    /// Writes the labels that hold whichever way the sums are off within their `errors`, and NaN
    /// for the others. A class is sure to win if its worst case beats every other's best.
    fn screen(&self, table: &mut [f64], errors: &[f64], out: &mut [f64]) {
        let lanes = out.len();
        self.add_intercepts(table, lanes);
        match &self.model.classes {
            None => {
                for ((out, decision), error) in out.iter_mut().zip(&*table).zip(errors) {
                    *out = if decision.abs() > *error && decision.is_finite() {
                        decision.signum()
                    } else {
                        f64::NAN
                    };
                }
            }
            Some(classes) => {
                let [worst, best] = [-1.0, 1.0]
                    .map(|sign| classes.votes(table, lanes, |place| sign * errors[place]));
                let mut checks = vec![0.0; lanes];
                for (values, errors) in table.chunks(lanes).zip(errors.chunks(lanes)) {
                    checks
                        .iter_mut()
                        .zip(values)
                        .zip(errors)
                        .for_each(|((check, value), error)| *check += value + error);
                }
                for (lane, out) in out.iter_mut().enumerate() {
                    let winner = classes.winner(&worst, lanes, lane);
                    let score = |class: usize| if class == winner { &worst } else { &best }[class * lanes + lane];
                    let is_sure =
                        checks[lane].is_finite() && classes.first_highest(score) == winner;
                    *out = if is_sure { winner as f64 } else { f64::NAN };
                }
            }
        }
    }
}
