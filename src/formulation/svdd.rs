//! Support vector data description (Tax and Duin 2004): the smallest ball in the kernel's feature
//! space that holds all but a share ν of the samples.
//!
//! With T = νW, the ball's centre is a = Σ β φ(x) / T. Its decision value is in the units of the
//! one-class machine's: T/2 (R² − ‖φ(x) − a‖²) = Σ β K(·, x) − T/2 K(x, x) + intercept.

use super::fitted::coefficient_in;
use super::one_class::{intercept, one_class};
use super::{Fitted, Problem};
use crate::error::Result;
use crate::matrix::{Precision, Sums};
use crate::solver::Status;
use crate::solver::qp::{Qp, TolScale, Variable};
use crate::solver::smo::{Settings, Smo, Solution};

/// On large data the tolerance is a share of at least this much of the decision values' spread.
const LEAST_SCALE: f64 = 1e-6;
/// A target's error that is below this share of the tolerance is charged to every sample alike.
const NEGLIGIBLE: f64 = 1e-3;

/// β lies in \[0, w\], the target is T/2 K(x, x), and Σβ = T. The intercept is the multiplier.
pub(super) fn svdd(problem: &Problem, nu: f64, smo: &Smo) -> Result<Fitted> {
    let total = nu * problem.total_weight();
    let mut targets = smo.matrix().diagonal(&problem.samples)?;
    targets.values.iter_mut().chain(&mut targets.errors).for_each(|value| *value *= total / 2.0);
    let spread = total * problem.kernel_scale(smo)?.spread;
    let scale = if spread > 0.0 { spread.min(1.0).max(LEAST_SCALE * spread) } else { 1.0 };
    let variables = problem.weights.iter().zip(&targets.values);
    let variables = variables.map(|(&w, &target)| Variable::up_to(w, target, 0));
    let mut qp = problem.qp(variables, TolScale::Fixed(scale));
    problem.start(&mut qp, [total, 0.0], 1.0);

    // Half of the tolerance is left for the errors of the targets.
    let tol = smo.settings.tol;
    let settings = Settings { tol: tol / 2.0, ..smo.settings };
    let mut solution = Smo { settings, ..*smo }.solve(qp.clone())?;
    allow_for_errors(&mut solution, &qp, &targets, NEGLIGIBLE * tol * scale, smo)?;
    if solution.proven.violation() > tol * scale.max(1.0) {
        solution.status = solution.status.max(Status::Stalled);
    }
    let intercept = intercept(&solution, 0.0, smo);
    let epsilon = Some(radius(solution.totals.quadratic, intercept, total));
    Ok(Fitted { epsilon, ..Fitted::new(solution, smo.matrix(), intercept, 1.0) })
}

impl Problem {
    /// SVDD under a kernel with K(x, x) = 1. Equal targets change nothing but the multiplier, so this
    /// is the one-class machine, and its intercept includes the term −T/2 K(x, x).
    pub(crate) fn svdd_on_unit_sphere(&self, nu: f64, smo: &Smo) -> Result<Fitted> {
        let (mut fitted, total) = (one_class(self, nu, smo)?, nu * self.total_weight());
        let quadratic = -2.0 * fitted.dual_objective;
        fitted.epsilon = Some(radius(quadratic, fitted.intercept + total / 2.0, total));
        fitted.dual_objective += total * total / 2.0;
        fitted.certificate.objective += total * total / 2.0;
        Ok(fitted)
    }
}

/// R² = ‖a‖² + 2 intercept / T, and ‖a‖² is the `quadratic` term βᵀKβ over T².
fn radius(quadratic: f64, intercept: f64, total: f64) -> f64 {
    ((quadratic / total + 2.0 * intercept) / total).max(0.0).sqrt()
}

/// The solver proves its bounds for the targets as they were computed. This widens them so that
/// they hold for the exact ones. A sample whose error is not `negligible` is looked at by itself,
/// since it is usually far outside the ball, where its error does no harm.
fn allow_for_errors(
    solution: &mut Solution,
    qp: &Qp,
    targets: &Sums,
    negligible: f64,
    smo: &Smo,
) -> Result<()> {
    let Solution { coefficients, proven, totals, .. } = solution;
    let errors = &targets.errors;
    let common = errors.iter().copied().filter(|&error| error <= negligible).fold(0.0, f64::max);
    proven.up[0] += common;
    proven.low[0] -= common;
    // A variable's share of the gap is its excess times its room, which is at most its bound.
    totals.gap_bound += qp.variables.iter().zip(errors).map(|(v, e)| v.upper * e).sum::<f64>();

    let doubtful = Vec::from_iter((0..errors.len()).filter(|&k| errors[k] > negligible));
    if doubtful.is_empty() || coefficients.is_empty() {
        return Ok(());
    }
    let samples = Vec::from_iter(doubtful.iter().map(|&k| qp.samples[k]));
    let outputs = smo.matrix().sums(Precision::Certified, coefficients, &samples)?;
    for (place, k) in doubtful.into_iter().enumerate() {
        let value = coefficient_in(coefficients, qp.samples[k]);
        let variable = Variable { value, ..qp.variables[k] };
        let neg_gradient = variable.target - outputs.values[place];
        let error = errors[k] + outputs.errors[place] + f64::EPSILON * neg_gradient.abs();
        proven.include(&variable, neg_gradient + error);
        proven.include(&variable, neg_gradient - error);
    }
    Ok(())
}
