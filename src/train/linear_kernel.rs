//! The linear kernel, for which the linear solvers can find a start, or the whole answer.

use crate::backend::LocalFeatures;
use crate::data::{
    ColumnSet, Origin, Packing, Subset, combine_rows, moments, product_with_offsets,
};
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::Kernel;
use crate::matrix::Primal;
use crate::simd::dot;
use crate::solver::Status;
use crate::solver::linear::{self, Design, Growth, Intercept, Penalty, Point, Stopping, Tube};
use crate::solver::smo::{LocalWorkspace, Smo};

/// A start needs only to have nearly every dual on the right bound.
const START: Stopping = Stopping { tol: 1e-5, aim: 1e-5, max_iter: 300 };
/// An answer must meet the KKT conditions row by row, which takes a far smaller duality gap.
const ANSWER: Stopping = Stopping { tol: 1e-12, aim: 1e-12, max_iter: 1000 };

pub(super) struct LinearKernel<'a> {
    kernel: Kernel,
    samples: Subset<'a>,
    /// The caller's number for each column, if those differ.
    pub(super) columns: Option<&'a ColumnSet>,
    /// The same as that of the kernel matrix.
    packing: Packing,
    offsets: Vec<(u32, f64)>,
}

impl<'a> LinearKernel<'a> {
    pub(super) fn new(
        kernel: Kernel,
        features: LocalFeatures<'a>,
        rows: &'a [u32],
        origin: Origin,
    ) -> Self {
        let (samples, packing) =
            (features.matrix.subset(rows), Packing::survey(features.matrix, rows, origin));
        Self { kernel, samples, columns: features.columns, offsets: packing.offsets(), packing }
    }

    /// Solves in the dual, or in the primal where a huge column makes w the small difference of
    /// huge terms, which `f64` duals cannot hold. If the first way stalls, the other is tried.
    pub(super) fn solve(&self, problem: &Problem, smo: &Smo) -> Result<Option<Fitted>> {
        // `max_iter` counts the steps of one solver.
        let c = match problem.formulation {
            Formulation::CSvc { c } | Formulation::Svr { c, .. }
                if c.is_finite() && smo.settings.max_iter.is_none() =>
            {
                c
            }
            _ => return problem.solve(smo),
        };
        let mut ways = [Self::in_dual, Self::in_primal];
        if duals_lose_digits(problem, c, smo) {
            ways.reverse();
        }
        let first = ways[0](self, problem, c, smo)?;
        if first.certificate.status != Status::Stalled {
            return Ok(Some(first));
        }
        let second = ways[1](self, problem, c, smo)?;
        let is_better = second.certificate.status == Status::Converged
            || second.certificate.duality_gap < first.certificate.duality_gap;
        Ok(Some(if is_better { second } else { first }))
    }

    /// A large problem starts from the linear solver's duals, whose cost is linear in the samples.
    fn in_dual(&self, problem: &Problem, c: f64, smo: &Smo) -> Result<Fitted> {
        let (len, tuning) = (problem.samples.len(), &smo.control.tuning.kernel);
        let is_tall = len as f64 > tuning.primal_rows_per_entry * self.packing.entries() as f64;
        let fitted = if is_tall && len >= tuning.smallest_linear_start {
            smo.control.recorder.path("linear start");
            Problem { start: self.solve_linearly(problem, c, START, smo)?.duals, ..problem.clone() }
                .solve(smo)
        } else {
            problem.solve(smo)
        };
        Ok(fitted?.expect("a finite C always has a solution"))
    }

    /// The linear solver finds w and the duals, and SMO only certifies that pair.
    fn in_primal(&self, problem: &Problem, c: f64, smo: &Smo) -> Result<Fitted> {
        smo.control.recorder.path("primal solve");
        let Point { mut coefficients, duals } = self.solve_linearly(problem, c, ANSWER, smo)?;
        coefficients.truncate(self.samples.matrix.columns());
        let matrix = Primal::with_weights(
            self.kernel.clone(),
            self.packing.clone(),
            self.samples,
            coefficients.clone(),
            smo.control,
        )?;
        let workspace = LocalWorkspace { matrix: Box::new(matrix), control: smo.control };
        let certifier = Smo { workspace: &workspace, ..smo.without_steps() };
        let fitted = Problem { start: duals, ..problem.clone() }.solve(&certifier)?;
        let mut fitted = fitted.expect("a finite C always has a solution");
        // That took w for Σ β x. What is left between the two adds ½ ‖w − Σ β x‖² to the gap.
        let combination = self.combination(&fitted);
        let residual = Vec::from_iter(coefficients.iter().zip(combination).map(|(w, sum)| w - sum));
        let (excess, certificate) = (dot(&residual, &residual) / 2.0, &mut fitted.certificate);
        certificate.objective += dot(&coefficients, &residual) / 2.0;
        certificate.duality_gap += excess;
        // Where it can, the violation also covers a reader who takes Σ β x for the weights.
        let drift = self
            .products(&residual, &problem.samples)
            .into_iter()
            .fold(0.0, |top: f64, moved| top.max(2.0 * moved.abs()));
        if certificate.violation + drift <= smo.settings.tol {
            certificate.violation += drift;
        }
        if certificate.status == Status::IterationLimit
            || excess > smo.settings.tol * certificate.objective
        {
            certificate.status =
                if smo.control.out_of_time() { Status::TimeLimit } else { Status::Stalled };
        }
        Ok(fitted)
    }

    fn solve_linearly(
        &self,
        problem: &Problem,
        c: f64,
        stopping: Stopping,
        smo: &Smo,
    ) -> Result<Point> {
        let samples = || problem.targets.iter().zip(&problem.weights).map(|(&y, w)| (y, c * w));
        let loss = |_| match problem.formulation {
            Formulation::Svr { epsilon, .. } => {
                let centre = moments(samples()).0;
                Tube::regression(
                    samples().map(|(y, cost)| (y - centre, cost)),
                    epsilon,
                    Growth::Linear,
                )
            }
            _ => Tube::hinge(samples(), Growth::Linear),
        };
        let rows = self.samples.rows_at(&problem.samples);
        let design = Design::new(self.samples.matrix, &rows, Intercept::Free);
        Ok(linear::solve(&design, (1, loss), &[], Penalty::L2, stopping, smo.control)?.remove(0).0)
    }

    fn combination(&self, fitted: &Fitted) -> Vec<f64> {
        let by_row =
            fitted.terms.iter().map(|&(sample, c)| (self.samples.rows[sample as usize], c));
        combine_rows(self.samples.matrix, &Vec::from_iter(by_row), &self.offsets)
    }

    /// The number of weights in a function.
    pub(super) fn width(&self) -> usize {
        self.samples.matrix.columns()
    }

    /// Takes a function's weights, and moves its intercept from the kernel's origin to zero.
    pub(super) fn take_weights(&self, fitted: &mut Fitted) -> Vec<f64> {
        let weights = fitted.weights.take().unwrap_or_else(|| self.combination(fitted));
        fitted.intercept -= product_with_offsets(&self.offsets, &weights);
        weights
    }

    /// Whether a function's intercept changes with [`Self::take_weights`].
    pub(super) fn has_origin(&self) -> bool {
        !self.offsets.is_empty()
    }

    /// w·(x − origin) at some samples.
    pub(super) fn products(&self, weights: &[f64], samples: &[u32]) -> Vec<f64> {
        let (rows, shift) =
            (self.samples.rows_at(samples), product_with_offsets(&self.offsets, weights));
        rows.iter()
            .map(|&row| self.samples.matrix.row(row as usize).dot_from(None, weights) - shift)
            .collect()
    }
}

/// Whether rounding the duals at their bounds could move an output by more than the tolerance.
fn duals_lose_digits(problem: &Problem, c: f64, smo: &Smo) -> bool {
    let lengths = problem.samples.iter().map(|&sample| smo.matrix().rounding().typical(sample));
    let size: f64 = lengths.clone().zip(&problem.weights).map(|(length, w)| c * w * length).sum();
    f64::EPSILON * size * lengths.fold(0.0, f64::max)
        > smo.control.tuning.kernel.largest_dual_rounding * smo.settings.tol
}
