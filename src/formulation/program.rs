//! From a machine and its samples to the quadratic program.

use super::{Formulation, Problem};
use crate::error::Result;
use crate::matrix::Source;
use crate::solver::smo::{Qp, TolScale, Variable};

impl Problem {
    pub(super) fn program(&self, source: &Source) -> Result<Qp> {
        let total = self.total_weight();
        let by_class = |cap: f64| -> Vec<Variable> {
            self.rows().map(|(y, w)| variable(y * cap * w, 0.0, usize::from(y < 0.0))).collect()
        };
        // The variables, each group's sum, and the unit of `tol`.
        let (mut variables, sums, unit) = match self.formulation {
            _ if self.formulation.is_hard_margin() => {
                (by_class(f64::INFINITY), [1.0, -1.0], TolScale::Margin { floor: 0.0 })
            }
            Formulation::CSvc { c } => (
                self.rows().map(|(y, w)| variable(y * c * w, y, 0)).collect(),
                [0.0; 2],
                TolScale::Fixed(1.0),
            ),
            Formulation::NuSvc { nu } => (
                by_class(1.0),
                [0.5, -0.5].map(|side| side * nu * total),
                TolScale::Margin { floor: self.narrowest_margin(source) },
            ),
            Formulation::Svr { c, epsilon } => {
                let (variables, unit) = self.tube(c, epsilon, 0);
                (variables, [0.0; 2], unit)
            }
            Formulation::NuSvr { c, nu } => {
                let (variables, unit) = self.tube(c, 0.0, 1);
                (variables, [0.5, -0.5].map(|side| side * c * nu * total), unit)
            }
            Formulation::OneClass { nu } => (
                by_class(1.0),
                [nu * total, 0.0],
                TolScale::Threshold { floor: 1e-7 * nu * total * self.kernel_size(source) },
            ),
        };
        self.place_start(&mut variables, sums, unit, source)?;
        Ok(Qp { samples: self.samples.clone(), variables, unit })
    }

    /// The two layers of a regression: above the tube, and below it in `lower_group`.
    fn tube(&self, c: f64, epsilon: f64, lower_group: usize) -> (Vec<Variable>, TolScale) {
        let (mean, deviation) = self.target_moments();
        let above = self.rows().map(|(y, w)| variable(c * w, y - mean - epsilon, 0));
        let below = self.rows().map(|(y, w)| variable(-c * w, y - mean + epsilon, lower_group));
        let unit = if deviation > 0.0 { deviation.min(1.0) } else { 1.0 };
        (above.chain(below).collect(), TolScale::Fixed(unit))
    }
}

/// A variable at zero, between zero and `bound`.
fn variable(bound: f64, target: f64, group: usize) -> Variable {
    Variable { value: 0.0, lower: bound.min(0.0), upper: bound.max(0.0), target, group }
}
