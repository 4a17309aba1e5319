//! Classification: C-SVC (Cortes and Vapnik 1995), ν-SVC (Schölkopf et al. 2000) and the hard margin.

use super::{Fitted, Formulation, Problem};
use crate::error::{Error, Result, ensure, invalid};
use crate::solver::Status;
use crate::solver::qp::{Qp, TolScale, Variable};
use crate::solver::smo::Smo;

/// A ν-SVC gives up on a margin at which its scaled coefficients, times the kernel's spread, would
/// add up to more than this. Such a margin only fits noise, and takes minutes to find.
const LARGEST_SCALED_SUM: f64 = 1e8;
/// A kernel whose spread is below this share of its size has too few digits left to show a margin.
const LEAST_SPREAD: f64 = 1e-8;

/// β lies in y·\[0, C w\], the target is y, and Σβ = 0. The intercept is the multiplier.
pub(super) fn c_svc(problem: &Problem, c: f64, smo: &Smo) -> Result<Fitted> {
    let variables = problem.rows().map(|(y, w)| Variable::up_to(y * c * w, y, 0));
    let mut qp = problem.qp(variables, TolScale::Fixed(1.0));
    problem.start(&mut qp, [0.0; 2], 1.0);
    let solution = smo.solve(qp)?;
    let intercept = solution.kkt.multiplier(0);
    Ok(Fitted::new(solution, smo.matrix(), intercept, c))
}

/// β lies in y·\[0, w\], the target is 0, and each class sums to ±νW/2.
pub(super) fn nu_svc(problem: &Problem, nu: f64, smo: &Smo) -> Result<Option<Fitted>> {
    let total = nu * problem.total_weight();
    // On a small problem even the narrowest margin is quick to find.
    let is_small = problem.samples.len() <= smo.control.tuning.kernel.largest_small_problem;
    let floor = if is_small {
        0.0
    } else {
        total * problem.kernel_scale(smo)?.spread.min(1.0) / LARGEST_SCALED_SUM
    };
    let mut qp = by_class(problem, 1.0, floor);
    problem.start_from_least_typical(
        &mut qp,
        [total / 2.0, -total / 2.0],
        margin_start(problem, total),
        smo,
    )?;
    solve_for_margin(qp, floor, smo)
}

/// C = ∞, as the nearest points of the two classes' convex hulls: β lies in y·\[0, ∞), the target
/// is 0, and each class sums to ±1.
pub(super) fn hard_margin(problem: &Problem, smo: &Smo) -> Result<Option<Fitted>> {
    let mut qp = by_class(problem, f64::INFINITY, 0.0);
    problem.start(&mut qp, [1.0, -1.0], margin_start(problem, 2.0));
    Ok(solve_for_margin(qp, 0.0, smo)?.map(|fitted| Fitted { capacity: f64::INFINITY, ..fitted }))
}

/// A QP with one group for each class.
fn by_class(problem: &Problem, cap: f64, floor: f64) -> Qp {
    let variables =
        problem.rows().map(|(y, w)| Variable::up_to(y * cap * w, 0.0, usize::from(y < 0.0)));
    problem.qp(variables, TolScale::Margin { floor })
}

/// The factor that takes an earlier fit's coefficients, which were scaled, back to this `total`.
fn margin_start(problem: &Problem, total: f64) -> f64 {
    let size: f64 = problem.start.iter().map(|value| value.abs()).sum();
    if size > 0.0 { total / size } else { 1.0 }
}

/// Scaled to a margin of 1, the solution is that of the C-SVC with C = 1/margin. It is `None` if no
/// margin above `floor` can be proven, since w = 0 classifies nothing.
fn solve_for_margin(qp: Qp, floor: f64, smo: &Smo) -> Result<Option<Fitted>> {
    let solution = smo.solve(qp)?;
    let (kkt, violation, dual) =
        (solution.kkt, solution.proven.violation(), solution.dual_objective());
    let margin = if solution.status >= Status::IterationLimit && violation > 0.0 {
        kkt.margin().max(violation)
    } else if kkt.margin()
        > floor.max(2.0 * violation + 2.0 * (solution.proven.up[0] - kkt.up[0]).max(0.0))
    {
        kkt.margin()
    } else {
        return Ok(None);
    };
    let (scale, gap) = (1.0 / margin, solution.totals.gap);
    let intercept = kkt.multiplier(0).midpoint(kkt.multiplier(1));
    let mut fitted = Fitted::new(solution, smo.matrix(), scale * intercept, scale);
    fitted.certificate.objective = scale * (fitted.size() + scale * (dual + gap));
    fitted.certificate.duality_gap *= scale * scale;
    fitted.certificate.violation *= scale;
    fitted.terms.iter_mut().for_each(|term| term.1 *= scale);
    fitted.weights.iter_mut().flatten().for_each(|weight| *weight *= scale);
    Ok(Some(fitted))
}

impl Problem {
    /// The largest ν of a ν-SVC: each class must supply half of νW.
    pub(crate) fn largest_nu(class_weights: [f64; 2]) -> f64 {
        2.0 * class_weights[0].min(class_weights[1]) / (class_weights[0] + class_weights[1])
    }

    /// The values of ν to try, in order, for a ν-SVC that has no margin. At the last one, w points
    /// from one class's mean toward the other's.
    pub(crate) fn larger_nus(&self) -> Vec<f64> {
        let Formulation::NuSvc { nu } = self.formulation else { return Vec::new() };
        let largest = Self::largest_nu(self.class_weights());
        [0.5, 0.75, 0.9, 1.0].map(|share| largest.min(nu + share * (largest - nu))).into()
    }

    /// Why a ν-SVC or a hard margin has no solution.
    pub(crate) fn no_margin(&self, smo: &Smo) -> Error {
        match (self.kernel_scale(smo), self.formulation) {
            (Err(error), _) => error,
            (Ok(scale), _) if 0.0 < scale.spread && scale.spread < LEAST_SPREAD * scale.size => {
                invalid!(
                    "the kernel is nearly the same for every pair of rows (it varies by {:.0e} of its \
                 size), so the classes are not separable in float64; raise gamma, or scale X",
                    scale.spread / scale.size
                )
            }
            (_, Formulation::NuSvc { nu }) => invalid!(
                "nu={nu} is too small for these classes: under this kernel they overlap so much \
                 that the optimum is w = 0, or next to it, which classifies nothing; raise nu (up \
                 to {}), or gamma",
                floor_to_six(Self::largest_nu(self.class_weights()))
            ),
            _ => invalid!(
                "the classes are not separable with this kernel, to the precision of float64, so \
                 C=inf (a hard margin) has no solution; use a finite C, or a larger gamma"
            ),
        }
    }
}

impl Formulation {
    /// Refuses a ν-SVC whose ν exceeds the `largest` that its classes allow.
    pub(crate) fn check_nu(&self, largest: f64) -> Result<()> {
        if let Self::NuSvc { nu } = *self {
            ensure!(
                nu <= largest * (1.0 + 1e-13),
                "nu={nu} is infeasible for these class sizes: the largest feasible nu is {}; lower \
                 nu, or use balanced class weights",
                floor_to_six(largest)
            );
        }
        Ok(())
    }
}

/// Rounds down to six significant digits, so that the number shown is itself feasible.
fn floor_to_six(value: f64) -> f64 {
    let scale = 10f64.powf(5.0 - value.log10().floor());
    (value * scale * (1.0 + 1e-14)).floor() / scale
}
