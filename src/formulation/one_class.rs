//! The one-class machine (Schölkopf et al. 2001), and which of its boundary rows are outliers.

use super::fitted::coefficient_in;
use super::{Fitted, Problem};
use crate::error::Result;
use crate::simd::Real;
use crate::solver::Status;
use crate::solver::qp::{Qp, TolScale, Variable};
use crate::solver::smo::{Settings, Smo, Solution};

/// Below this tolerance the caller wants more digits than `f32` has, and the clearance narrows.
const USUAL_TOL: f64 = 1e-3;
/// A boundary row is *isolated* if its own term supplies this share of its score.
const ISOLATED: f64 = 0.1;
/// Isolated rows are lowered by this share of the tolerance, in a solve that is a quarter as exact.
const LOWERING: f64 = 0.6;

/// β lies in \[0, w\], the target is 0, and Σβ = νW. The offset is minus the multiplier.
pub(super) fn one_class(problem: &Problem, nu: f64, smo: &Smo) -> Result<Fitted> {
    let total = nu * problem.total_weight();
    let floor = 1e-6 * total * problem.kernel_scale(smo)?.size;
    let variables = || problem.weights.iter().map(|&w| Variable::up_to(w, 0.0, 0));
    let mut qp = problem.qp(variables(), TolScale::Multiplier { floor });
    problem.start_from_least_typical(&mut qp, [total, 0.0], 1.0, smo)?;
    let solution = smo.solve(qp)?;

    let mut outliers = isolated_samples(problem, &solution, total, smo)?;
    while !outliers.is_empty() {
        let qp = problem.qp(variables(), TolScale::Multiplier { floor });
        if let Some(fitted) = lower(problem, qp, &solution, &outliers, total, smo)? {
            smo.control.recorder.path("isolated outliers");
            return Ok(fitted);
        }
        outliers.truncate(outliers.len() / 2);
    }
    let intercept = intercept(&solution, f64::INFINITY, smo);
    Ok(Fitted::new(solution, smo.matrix(), intercept, 1.0))
}

/// Puts every sample that is below its bound inside, by at most the `widest` clearance. Those at
/// their bound weigh νW at most, so no more than that share is flagged.
pub(super) fn intercept(solution: &Solution, widest: f64, smo: &Smo) -> f64 {
    let boundary = solution.kkt.multiplier(0).max(solution.proven.up[0]);
    // A prediction rounds as much as the certificate did.
    let rounding = (solution.proven.up[0] - solution.kkt.up[0]).max(0.0);
    // The clearance is what a sum in f32 is usually off by, so an exported model agrees too.
    let in_single = f32::ROUNDOFF * (32.0 + (solution.coefficients.len() as f64).sqrt());
    let clearance = in_single * boundary.abs() * (smo.settings.tol / USUAL_TOL).min(1.0);
    boundary + rounding + clearance.min(widest)
}

/// The weight of the samples that are at their bound, or among the `outliers`.
fn flagged_weight(problem: &Problem, solution: &Solution, outliers: &[usize]) -> f64 {
    let at_bound =
        |k: usize| coefficient_in(&solution.coefficients, problem.samples[k]) >= problem.weights[k];
    let bounded =
        solution.coefficients.iter().map(|term| problem.position(term.0)).filter(|&k| at_bound(k));
    bounded
        .chain(outliers.iter().copied().filter(|&k| !at_bound(k)))
        .map(|k| problem.weights[k])
        .sum()
}

/// The positions of the isolated boundary rows, the most isolated first, as far as ν allows.
///
/// A row that is far from all others holds the boundary up by its own coefficient. So however
/// gross an outlier it is, the optimum has it exactly on the boundary.
fn isolated_samples(
    problem: &Problem,
    solution: &Solution,
    total: f64,
    smo: &Smo,
) -> Result<Vec<usize>> {
    let (offset, mut shares) = (-solution.kkt.multiplier(0), Vec::new());
    if solution.status != Status::Converged
        || offset * smo.settings.tol <= solution.proven.violation()
    {
        return Ok(Vec::new());
    }
    let is_free = |term: &&(u32, f64)| term.1 < problem.weights[problem.position(term.0)];
    let free = || solution.coefficients.iter().filter(is_free);
    let samples = Vec::from_iter(free().map(|term| term.0));
    if samples.is_empty() {
        return Ok(Vec::new());
    }
    for (&(sample, coefficient), own) in free().zip(smo.matrix().diagonal(&samples)?.values) {
        // A row with copies is not alone: each copy has only its part of the coefficient.
        let position = problem.position(sample);
        shares.push((coefficient / problem.weights[position].max(1.0) * own / offset, position));
    }
    shares.retain(|share| share.0 >= ISOLATED);
    shares.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut room = total * (1.0 + 1e-12) - flagged_weight(problem, solution, &[]);
    let fits = |&k: &usize| {
        room -= problem.weights[k];
        room >= 0.0
    };
    Ok(shares.into_iter().map(|share| share.1).take_while(fits).collect())
}

/// Finds a point within the tolerance of the optimum at which the `outliers` lie just outside.
///
/// Lowering a free variable's target lowers its score by as much. So this solves that changed QP,
/// and then certifies the result against the true one. It is `None` if either step fails.
fn lower(
    problem: &Problem,
    mut qp: Qp,
    first: &Solution,
    outliers: &[usize],
    total: f64,
    smo: &Smo,
) -> Result<Option<Fitted>> {
    let start_at = |qp: &mut Qp, solution: &Solution| {
        for (variable, &sample) in qp.variables.iter_mut().zip(&problem.samples) {
            variable.value = coefficient_in(&solution.coefficients, sample);
        }
    };
    let depth = LOWERING * smo.settings.tol * qp.tol_scale.at(&first.kkt);
    let mut changed = qp.clone();
    start_at(&mut changed, first);
    outliers.iter().for_each(|&k| changed.variables[k].target = -depth);
    let exact = Settings { tol: LOWERING / 4.0 * smo.settings.tol, ..smo.settings };
    let second = Smo { settings: exact, ..*smo }.after(first.iterations).solve(changed)?;
    if second.status != Status::Converged
        || flagged_weight(problem, &second, outliers) > total * (1.0 + 1e-12)
    {
        return Ok(None);
    }
    start_at(&mut qp, &second);
    let mut certified = smo.without_steps().solve(qp)?;
    certified.iterations = first.iterations + second.iterations;
    let converged = certified.status == Status::Converged;
    Ok(converged
        .then(|| Fitted::new(certified, smo.matrix(), intercept(&second, depth / 3.0, smo), 1.0)))
}
