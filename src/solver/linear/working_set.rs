//! An L1 machine by working sets of columns (as in Massias, Gramfort and Salmon 2018).
//!
//! Most weights end at zero. Each round copies the columns of the nonzero weights and of the steepest
//! gradients, and solves that small problem. One pass over all the columns then gives the certificate
//! and the next working set.

use std::ops::ControlFlow::{self, Break, Continue};

use super::coordinate::Unfinished;
use super::cost::Costs;
use super::newton::Newton;
use super::objective::{Objective, Point, Solution, Stopping};
use super::smoothing::Smoothing;
use super::space::Space;
use super::{Design, Loss, interior, primal_descent};
use crate::data::ColumnSet;
use crate::error::Result;
use crate::solver::Status;

/// Each round aims at this share of the square of the gap that the last one left on all the columns.
const GAP_SHARE: f64 = 0.1;
/// Descent gives up after this many iterations, even where Newton's method has no room for its Hessian.
const MOST_DESCENT_ITERATIONS: u64 = 2000;

/// Solves an objective whose space is in place, from the `coefficients`.
pub(super) fn solve<L: Loss>(whole: &Objective<L>, mut coefficients: Vec<f64>) -> Result<Solution> {
    let Objective { space, loss, stopping, control, .. } = *whole;
    let (design, features, tuning) = (space.design, space.width - 1, &control.tuning.linear);
    let mut size = (space.len() / 16).max(1).max(tuning.smallest_working_set);
    let mut neg_gradient = Vec::new();
    if 2 * size < features {
        let (zeros, is_warm) =
            (vec![0.0; space.len()], coefficients.iter().any(|&weight| weight != 0.0));
        let z = if is_warm { space.outputs(&coefficients, control)? } else { zeros.clone() };
        let duals = Smoothing::new(whole, zeros, 0).response(loss, &z).duals;
        neg_gradient = whole.dual_point(&duals)?.combination;
    }
    let mut rounds = Rounds {
        descent_cost: loss.squared_tube(0).map(|_| 0.0),
        newton: None,
        is_crawling: loss.has_kinks(),
        iterations: 0,
    };
    let (mut best, mut steps) = (None::<Solution>, tuning.working_set_steps);
    let all_rows = Vec::from_iter(0..space.len() as u32);
    loop {
        let support = coefficients[..features].iter().filter(|&&weight| weight != 0.0).count();
        size = size.max((tuning.working_set_growth * support as f64) as usize).max(support);
        if 2 * size >= features {
            let solution = rounds.run(design, whole, &coefficients, u64::MAX)?.0;
            return Ok(whole.best_of(best, solution));
        }
        control.recorder.path("working set of columns");
        let set = choose(&coefficients[..features], &neg_gradient, size)?;
        let chosen = || set.columns().iter().map(|&k| k as usize);
        let matrix = control.recorder.time("working sets", || match design.matrix.order() {
            Some(_) => set.copy_dense(design.matrix, design.rows, control),
            None => set.copy_sparse(design.matrix, design.rows, control),
        })?;
        let origin = design.origin.as_ref().map(|origin| chosen().map(|k| origin[k]).collect());
        let part = Design { matrix: &matrix, rows: &all_rows, origin, ..*design };
        let start = Vec::from_iter(chosen().chain([features]).map(|k| coefficients[k]));
        let gap = best.as_ref().map_or(1.0, |best| best.1.violation);
        let aim = (GAP_SHARE * gap * gap).max(0.5 * stopping.aim);
        let round = Objective { stopping: Stopping { aim, tol: aim, ..stopping }, ..*whole };
        let ((_, found), point) = rounds.run(&part, &round, &start, steps)?;
        chosen().chain([features]).zip(&point.coefficients).for_each(|(k, &w)| coefficients[k] = w);

        let z = Space::in_place(&part).outputs(&point.coefficients, control)?;
        let dual = control.recorder.time("certificate", || whole.dual_point(&point.duals))?;
        let point = Point { coefficients: coefficients.clone(), duals: point.duals };
        let solution = whole.best_of(best, whole.certify_with(point, z, &dual, found.iterations)?);
        neg_gradient = dual.combination;
        let is_missed = |&k: &usize| neg_gradient[k].abs() > 1.0 && set.position(k).is_none();
        let missed = (0..features).filter(is_missed).count();
        let has_stalled = missed == 0 && found.status == Status::Stalled;
        if solution.1.violation <= stopping.aim
            || whole.limit(found.iterations).is_some()
            || has_stalled
        {
            return Ok(solution);
        }
        // Rounds are short while the set is changing. They grow, and so does the set, so they end.
        steps = steps.saturating_add(if missed == 0 { steps } else { 1 });
        size += if missed == 0 { 1 } else { size / 4 + 1 };
        best = Some(solution);
    }
}

/// The columns of the nonzero weights, and then those of the steepest gradients.
fn choose(weights: &[f64], neg_gradient: &[f64], size: usize) -> Result<ColumnSet> {
    let priority = |k: usize| if weights[k] != 0.0 { f64::INFINITY } else { neg_gradient[k].abs() };
    // The bits of a positive number are in the same order as its value.
    let mut ranked = Vec::from_iter((0..weights.len()).map(|k| (!priority(k).to_bits(), k)));
    ranked.select_nth_unstable(size);
    ColumnSet::new(ranked[..size].iter().map(|entry| entry.1), weights.len())
}

/// What each round leaves for the next.
struct Rounds {
    /// What coordinate descent has cost so far; `None` if it has given up, or does not suit the loss.
    descent_cost: Option<f64>,
    newton: Option<Newton>,
    /// Whether Newton's method makes, or would make, slow and costly progress.
    is_crawling: bool,
    iterations: u64,
}

impl Rounds {
    /// Solves the objective on this design, or takes so many Newton `steps` toward that. Returns the
    /// solution and the latest point.
    fn run<L: Loss>(
        &mut self,
        design: &Design,
        objective: &Objective<L>,
        start: &[f64],
        steps: u64,
    ) -> Result<(Solution, Point)> {
        let space = Space::of_features(design, objective.control)?;
        let (objective, tuning) =
            (Objective { space: &space, ..*objective }, &objective.control.tuning.linear);
        let unpadded =
            |point: Point| Point { coefficients: space.unpadded(&point.coefficients), ..point };
        let start = match self.descend(&objective, space.padded(start), steps)? {
            Continue(reached) => reached,
            Break((point, certificate)) => {
                let point = unpadded(point);
                return Ok(((point.clone(), certificate), point));
            }
        };
        let is_affordable = space.width <= tuning.widest_interior_point;
        let mut reached = None;
        if !(self.is_crawling && is_affordable) {
            let newton = match self.newton.take() {
                Some(last) => last.moved(&objective, start, self.iterations)?,
                None => {
                    let smoothing = Smoothing::new(&objective, vec![0.0; space.len()], 0);
                    Newton::new(&objective, start, smoothing, self.iterations)?
                }
            };
            let newton = self.newton.insert(newton);
            let limited = until(&objective, self.iterations.saturating_add(steps));
            let (point, certificate) = newton.run(&limited, is_affordable)?;
            self.iterations = certificate.iterations;
            if certificate.status != Status::Stalled || !is_affordable {
                return Ok(((unpadded(point), certificate), unpadded(newton.point())));
            }
            (reached, self.is_crawling) = (Some((point, certificate)), true);
        }
        let (point, certificate) =
            objective.best_of(reached, interior::solve(&objective, self.iterations)?);
        self.iterations = certificate.iterations;
        let point = unpadded(point);
        Ok(((point.clone(), certificate), point))
    }

    /// The same by coordinate descent, if that promises to be quicker. If it is not, or if it gives
    /// up, the result is the coefficients that Newton's method should start from.
    fn descend<L: Loss>(
        &mut self,
        objective: &Objective<L>,
        coefficients: Vec<f64>,
        steps: u64,
    ) -> Result<ControlFlow<Solution, Vec<f64>>> {
        let Objective { space, stopping, control, .. } = *objective;
        let (costs, tuning) = (Costs::of(space, control), &control.tuning.linear);
        let epochs = costs.lasso_newton() / costs.primal_epoch(space.width);
        let Some(spent) = self.descent_cost.filter(|_| epochs > tuning.fewest_primal_epochs) else {
            return Ok(Continue(coefficients));
        };
        let allowed = (tuning.primal_descent_share * costs.lasso_newton()).min(f64::MAX);
        let (point, iterations) = (Point { coefficients, duals: Vec::new() }, self.iterations);
        let limited = until(objective, iterations.saturating_add(steps));
        // Half of the iterations are kept for Newton's method.
        let (mut left, last) =
            (allowed - spent, MOST_DESCENT_ITERATIONS.min(stopping.max_iter / 2));
        let start = Unfinished { point, iterations };
        let outcome = primal_descent::descend(&limited, start, &mut left, last)?;
        (self.descent_cost, self.iterations) = match &outcome {
            Break((_, certificate)) => (Some(allowed - left), certificate.iterations),
            Continue(reached) => (None, reached.iterations),
        };
        Ok(outcome.map_continue(|reached| reached.point.coefficients))
    }
}

/// The same objective, which stops at this iteration at the latest.
fn until<'a, L>(objective: &Objective<'a, L>, iteration: u64) -> Objective<'a, L> {
    let max_iter = objective.stopping.max_iter.min(iteration);
    Objective { stopping: Stopping { max_iter, ..objective.stopping }, ..*objective }
}
