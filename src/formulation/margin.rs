//! When a ν-SVC or a hard margin has a solution, and what to tell the caller when it has none.

use super::{Formulation, Problem};
use crate::error::{Error, Result, ensure, invalid};
use crate::matrix::Source;
use crate::solver::Status;
use crate::solver::smo::Solution;

/// Up to this many samples, even the narrowest margin is quick to find.
const FEW_SAMPLES: usize = 256;

impl Problem {
    /// The largest ν of a ν-SVC: each class must supply half of νW.
    pub(crate) fn largest_nu(class_weights: [f64; 2]) -> f64 {
        2.0 * class_weights[0].min(class_weights[1]) / (class_weights[0] + class_weights[1])
    }

    /// The margin at which a ν-SVC's scaled coefficients add up to 1e8, under a kernel of size 1.
    /// Narrower ones only fit noise, and take minutes to find unless the problem is small.
    pub(super) fn narrowest_margin(&self, source: &Source) -> f64 {
        match self.formulation {
            Formulation::NuSvc { nu } if source.is_bounded && self.samples.len() > FEW_SAMPLES => {
                1e-8 * nu * self.total_weight()
            }
            _ => 0.0,
        }
    }

    /// The margin that a ν-SVC or a hard margin found. Without one there is no classifier.
    pub(super) fn margin(&self, solution: &Solution, source: &Source) -> Option<f64> {
        let (margin, violation) = (solution.kkt.margin(), solution.kkt.violation());
        if solution.status >= Status::IterationLimit && violation > 0.0 {
            return Some(margin.max(violation));
        }
        let uncertainty = 2.0 * violation + 4.0 * solution.resolution;
        (margin > uncertainty.max(self.narrowest_margin(source))).then_some(margin)
    }

    pub(super) fn no_margin(&self) -> Error {
        match self.formulation {
            Formulation::NuSvc { nu } => invalid!(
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
                 nu, or use class_weight='balanced'",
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
