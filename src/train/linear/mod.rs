//! What the caller asks of a linear machine, and the checks on it.

mod plan;

use super::task::{Labels, Targets, check_samples, check_tol, check_values};
use crate::control::Control;
use crate::data::{Compact, Matrix};
use crate::error::{Error, Result, ensure};
use crate::formulation::Formulation;
use crate::model::{Model, Multiclass};
use crate::solver::linear::{Design, Intercept, Penalty, Stopping};
use crate::{memory, parallel};
use plan::Plan;

/// The most weights that a model may have, over all classes.
const MOST_WEIGHTS: usize = 1 << 29;

/// What a linear machine is to predict, and at what loss.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each variant's formula defines its fields")]
pub enum LinearLoss<'a> {
    /// max(0, 1 − y z), or its square, for each class against the rest.
    Hinge { labels: Labels<'a>, squared: bool },
    /// maxₖ (zₖ + \[k ≠ y\]) − z_y, for all classes at once. Its penalty must be L2.
    CrammerSinger { labels: Labels<'a> },
    /// max(0, |y − z| − ε), or its square.
    Tube { values: &'a [f64], epsilon: f64, squared: bool },
}

/// A linear model to fit: it minimises penalty(w) + C Σ weight × loss.
#[derive(Clone, Copy)]
pub struct LinearTask<'a> {
    /// The samples.
    pub samples: &'a Matrix<'a>,
    /// Their targets and loss. Only the labels and class weights of [`Labels`] are used.
    pub loss: LinearLoss<'a>,
    /// Weight k is k copies of a sample, and weight 0 is its absence.
    pub weights: Option<&'a [f64]>,
    /// The cost of a unit of loss.
    pub c: f64,
    /// The penalty on the weights.
    pub penalty: Penalty,
    /// How the intercept is found.
    pub intercept: Intercept,
    /// An earlier model to start from, where that helps. It is ignored if its shape differs.
    pub start: Option<&'a Model>,
}

impl<'a> LinearTask<'a> {
    pub(crate) fn targets(&self) -> Targets<'a> {
        match self.loss {
            LinearLoss::Tube { values, .. } => Targets::Values(values),
            LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels } => {
                Targets::Classes(labels)
            }
        }
    }

    /// A rough count of the arithmetic that threads could share.
    pub(crate) fn operations(&self) -> f64 {
        // Several machines share out far better than the loops of one.
        let factor = 25.0 * (self.outputs() as f64).powi(2).min(100.0);
        factor * (self.samples.rows() * self.samples.row_len()) as f64
    }

    /// The same task with other targets of the same kind.
    pub(crate) fn with_targets(mut self, targets: Targets<'a>) -> Self {
        match (&mut self.loss, targets) {
            (LinearLoss::Tube { values, .. }, Targets::Values(new)) => *values = new,
            (
                LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels },
                Targets::Classes(new),
            ) => *labels = new,
            _ => unreachable!("the targets suit the loss"),
        }
        self
    }
}

impl LinearTask<'_> {
    /// Trains until each machine's duality gap is at most `tol` times its objective.
    pub fn fit(&self, tol: f64, max_iter: Option<u64>, control: &Control) -> Result<Model> {
        self.check(tol)?;
        parallel::run(control, self.operations(), || {
            memory::require(24 * self.samples.rows())?;
            let rows: Vec<u32> =
                (0..self.samples.rows() as u32).filter(|&row| self.cost(row) > 0.0).collect();
            // The solvers meet every bad value in the rows that they read.
            if rows.len() < self.samples.rows() {
                self.samples.check_finite()?;
            }
            ensure!(!rows.is_empty(), "all sample weights are zero, or those of their class");
            match self.fit_rows(&rows, tol, max_iter.unwrap_or(u64::MAX), control) {
                // A bad value is reported at its place in the caller's matrix.
                Err(error @ Error::Invalid(_)) => self.samples.check_finite().and(Err(error)),
                outcome => outcome,
            }
        })
    }

    /// Trains on these rows, without the zeros that would cost time.
    fn fit_rows(&self, rows: &[u32], tol: f64, max_iter: u64, control: &Control) -> Result<Model> {
        let recorder = &control.recorder;
        let sparse =
            recorder.time("preparation", || Compact::if_mostly_zeros(self.samples, control))?;
        let matrix = sparse.as_ref().map_or(self.samples, |sparse| &sparse.matrix);
        let narrow = recorder.time("preparation", || Compact::of_sparse(matrix))?;
        let matrix = narrow.as_ref().map_or(matrix, |narrow| &narrow.matrix);
        memory::require(16 * matrix.columns())?;
        let columns = match narrow.as_ref().and_then(|narrow| narrow.columns.as_ref()) {
            Some(used) => {
                recorder.path("empty columns dropped");
                used.columns().to_vec()
            }
            None => Vec::from_iter(0..matrix.columns() as u32),
        };
        let design = recorder.time("preparation", || Design::new(matrix, rows, self.intercept));
        let is_polished =
            matrix.rows() * matrix.row_len() <= control.tuning.linear.largest_polished_matrix;
        let stopping =
            Stopping { tol, aim: if is_polished { tol.min(1e-14) } else { tol }, max_iter };
        Plan { task: self, rows, columns: &columns, design, stopping, control }.fit()
    }

    /// The kernel machine that it is the linear counterpart of.
    pub(crate) fn formulation(&self) -> Formulation {
        match self.loss {
            LinearLoss::Tube { epsilon, .. } => Formulation::Svr { c: self.c, epsilon },
            _ => Formulation::CSvc { c: self.c },
        }
    }

    pub(crate) fn check(&self, tol: f64) -> Result<()> {
        let rows = self.samples.rows();
        check_tol(tol)?;
        check_samples(rows, self.weights)?;
        if let Intercept::Penalised(value) = self.intercept {
            ensure!(
                value > 0.0 && value < 1e100,
                "intercept_scaling must be positive, got {value}"
            );
        }
        let epsilon = match self.loss {
            LinearLoss::Tube { values, epsilon, .. } => {
                check_values(values, rows)?;
                epsilon
            }
            LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels } => {
                Labels { multiclass: Multiclass::OneVsRest, ..labels }.check(rows)?;
                0.0
            }
        };
        let joint = matches!(self.loss, LinearLoss::CrammerSinger { .. });
        ensure!(!joint || self.penalty == Penalty::L2, "Crammer-Singer needs the L2 penalty");
        let outputs = self.outputs();
        let size = self.samples.columns().max(if joint { 4 * rows } else { 0 });
        ensure!(
            outputs * size <= MOST_WEIGHTS,
            "X and y need {outputs} x {size} coefficients, and the limit is {MOST_WEIGHTS}; drop \
             empty columns, or if y is a quantity use a regressor such as a linear SVR"
        );
        ensure!(self.c.is_finite(), "C must be finite, got {}", self.c);
        // C and ε have the ranges that they have in a kernel machine.
        Formulation::Svr { c: self.c, epsilon }.check()
    }

    /// The model's decision functions.
    fn outputs(&self) -> usize {
        match self.loss {
            LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels }
                if labels.class_weights.len() > 2 =>
            {
                labels.class_weights.len()
            }
            _ => 1,
        }
    }

    /// C times a row's weight; zero if its class has no weight.
    #[inline(always)]
    fn cost(&self, row: u32) -> f64 {
        let present = match self.loss {
            LinearLoss::Tube { .. } => true,
            LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels } => {
                labels.class_weights[labels.labels[row as usize] as usize] > 0.0
            }
        };
        self.c * f64::from(present) * self.weights.map_or(1.0, |weights| weights[row as usize])
    }
}
