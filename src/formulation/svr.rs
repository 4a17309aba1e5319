//! Regression: ε-SVR, ν-SVR (Schölkopf et al. 2000) and quantiles (Takeuchi et al. 2006).
//!
//! Each sample has two variables, in two *layers*: one in \[0, C w\] for lying above the tube, and
//! one in \[−C w, 0\] for lying below it. The targets are measured from their mean.

use super::{Fitted, Problem};
use crate::error::{Result, ensure};
use crate::solver::qp::{Qp, TolScale, Variable};
use crate::solver::smo::Smo;

/// The targets are y − ε and y + ε, and Σβ = 0. The intercept is the multiplier.
pub(super) fn epsilon_svr(problem: &Problem, c: f64, epsilon: f64, smo: &Smo) -> Result<Fitted> {
    let mut qp = two_layers(problem, [c, c], epsilon, 0);
    problem.start(&mut qp, [0.0; 2], 1.0);
    let solution = smo.solve(qp)?;
    let intercept = solution.kkt.multiplier(0) + problem.target_moments().0;
    Ok(Fitted { epsilon: Some(epsilon), ..Fitted::new(solution, smo.matrix(), intercept, c) })
}

/// Both targets are y, and each layer sums to ±CνW/2. The two multipliers are the edges of the tube.
pub(super) fn nu_svr(problem: &Problem, c: f64, nu: f64, smo: &Smo) -> Result<Fitted> {
    let (total, mut spent) = (c * nu * problem.total_weight(), 0);
    // If less than that total is needed, the tube has no width, and the rest of the total sits in
    // both layers of the same samples. Where their difference would lose digits that matter, the
    // same model is first sought as an ε-SVR with ε = 0.
    if layers_cancel(problem, c, smo) {
        let tubeless = epsilon_svr(problem, c, 0.0, smo)?;
        if tubeless.size() <= total {
            return Ok(tubeless);
        }
        spent = tubeless.certificate.iterations;
    }
    let mut qp = two_layers(problem, [c, c], 0.0, 1);
    problem.start(&mut qp, [total / 2.0, -total / 2.0], 1.0);
    let mut solution = smo.after(spent).solve(qp)?;
    solution.iterations += spent;
    let [upper, lower] = solution.kkt.multipliers();
    let intercept = upper.midpoint(lower) + problem.target_moments().0;
    let epsilon = Some(((upper - lower) / 2.0).max(0.0));
    Ok(Fitted { epsilon, ..Fitted::new(solution, smo.matrix(), intercept, c) })
}

/// The pinball loss of the quantile τ is a tube of no width, in which lying above costs Cτ and lying
/// below C (1 − τ). Since Σβ = 0, at most a share τ of the weight lies below, and 1 − τ above.
pub(super) fn quantile_svr(problem: &Problem, c: f64, quantile: f64, smo: &Smo) -> Result<Fitted> {
    let [above, below] = [c * quantile, c * (1.0 - quantile)];
    let mut qp = two_layers(problem, [above, below], 0.0, 0);
    problem.start(&mut qp, [0.0; 2], 1.0);
    let solution = smo.solve(qp)?;
    let intercept = solution.kkt.multiplier(0) + problem.target_moments().0;
    let fitted = Fitted::new(solution, smo.matrix(), intercept, above);
    Ok(Fitted { negative_capacity: Some(below), epsilon: Some(0.0), ..fitted })
}

/// C = ∞ is the largest C that `f64` can use, provided that no coefficient reaches it.
pub(super) fn hard_tube(problem: &Problem, epsilon: f64, smo: &Smo) -> Result<Fitted> {
    let c =
        (1e9 * problem.target_moments().1 / problem.kernel_scale(smo)?.size).clamp(1e-100, 1e99);
    let c = if c.is_nan() { 1.0 } else { c };
    let unweighted = Problem { weights: vec![1.0; problem.samples.len()], ..problem.clone() };
    let mut fitted = epsilon_svr(&unweighted, c, epsilon, smo)?;
    ensure!(
        fitted.terms.iter().all(|term| term.1.abs() < c),
        "no function of this kernel stays within epsilon={epsilon} of every target, so C=inf has \
         no solution; use a finite C"
    );
    // The solver's gap charges each violation at that C. Without a bound, the coefficient counts.
    let gap = fitted.certificate.violation * fitted.size();
    fitted.certificate.objective = fitted.dual_objective + gap;
    fitted.certificate.duality_gap = gap;
    Ok(Fitted { capacity: f64::INFINITY, ..fitted })
}

/// The `costs` are those of lying above and below the tube, and the layer below is in
/// `lower_group`. The tolerance follows the targets' spread.
fn two_layers(problem: &Problem, costs: [f64; 2], epsilon: f64, lower_group: usize) -> Qp {
    let (mean, deviation) = problem.target_moments();
    let above = problem.rows().map(|(y, w)| Variable::up_to(costs[0] * w, y - mean - epsilon, 0));
    let below = problem
        .rows()
        .map(|(y, w)| Variable::up_to(-costs[1] * w, y - mean + epsilon, lower_group));
    problem.qp(
        above.chain(below),
        TolScale::Fixed(if deviation > 0.0 { deviation.min(1.0) } else { 1.0 }),
    )
}

/// Whether one rounding of a variable at its bound could move an output by 1e-5 of the tolerance.
fn layers_cancel(problem: &Problem, c: f64, smo: &Smo) -> bool {
    let size = |(&sample, w): (&u32, &f64)| c * w * smo.matrix().rounding().typical(sample).powi(2);
    let largest = problem.samples.iter().zip(&problem.weights).map(size).fold(0.0, f64::max);
    f64::EPSILON * largest > 1e-5 * smo.settings.tol * problem.target_moments().1.min(1.0)
}
