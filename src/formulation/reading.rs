//! From the program's solution to the machine and its proof.

use super::{Formulation, Problem};
use crate::control::Control;
use crate::error::{Result, ensure, invalid};
use crate::gram::{Precision, Source, Sums};
use crate::smo::{self, Settings, Solution, Status};

/// How near to its optimum a machine is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Proof {
    /// The largest violation of the optimality conditions, in units of the decision value.
    pub violation: f64,
    /// The primal objective.
    pub objective: f64,
    /// The primal objective less the dual: a bound on its distance from the optimum.
    pub duality_gap: f64,
    /// The solver's steps.
    pub iterations: u64,
    /// Why it stopped.
    pub status: Status,
}

/// Independent problems are one problem: objectives add, and the worst violation counts.
impl std::iter::Sum for Proof {
    fn sum<I: Iterator<Item = Self>>(proofs: I) -> Self {
        proofs.fold(Self::default(), |a, b| Self {
            violation: a.violation.max(b.violation),
            objective: a.objective + b.objective,
            duality_gap: a.duality_gap + b.duality_gap,
            iterations: a.iterations.saturating_add(b.iterations),
            status: a.status.max(b.status),
        })
    }
}

/// A solved [`Problem`].
pub(crate) struct Fitted {
    /// Ascending samples with their nonzero coefficients.
    pub(crate) terms: Vec<(u32, f64)>,
    pub(crate) intercept: f64,
    /// The largest coefficient that a sample of weight 1 may have.
    pub(crate) capacity: f64,
    pub(crate) proof: Proof,
    /// The precision of kernel values that sufficed to solve it.
    pub(crate) precision: Precision,
}

impl Fitted {
    /// A machine with no support vectors.
    pub(crate) fn constant(intercept: f64) -> Self {
        let proof = Proof::default();
        Self { terms: Vec::new(), intercept, capacity: 0.0, proof, precision: Precision::Double }
    }

    /// Its decision values at ascending samples of the source that it was fitted on.
    pub(crate) fn decisions(
        &self,
        source: &Source,
        precision: Precision,
        samples: &[u32],
    ) -> Result<Vec<f64>> {
        let mut decisions = vec![self.intercept; samples.len()];
        source.accumulate(precision, &self.terms, samples, &mut decisions)?;
        Ok(decisions)
    }
}

impl Problem {
    pub(crate) fn solve<'a>(
        &self,
        source: &'a Source<'a>,
        settings: &Settings<'a>,
        control: &'a Control<'a>,
    ) -> Result<Fitted> {
        if let Formulation::Svr { c: f64::INFINITY, epsilon } = self.formulation {
            return self.solve_hard_tube(epsilon, source, settings, control);
        }
        let mut spent = 0;
        // A ν-SVR that needs less than its allowance has a tube of no width, and its two layers
        // hold the rest between them. Where their difference would lose digits that matter, the
        // same model is sought as an ε-SVR first.
        if let Formulation::NuSvr { c, nu } = self.formulation
            && self.layers_cancel(c, source, settings.tol)
        {
            let tubeless =
                Self { formulation: Formulation::Svr { c, epsilon: 0.0 }, ..self.clone() };
            let fitted = tubeless.solve(source, settings, control)?;
            let used: f64 = fitted.terms.iter().map(|term| term.1.abs()).sum();
            if used <= c * nu * self.weights.iter().sum::<f64>() {
                return Ok(fitted);
            }
            spent = fitted.proof.iterations;
        }
        let settings =
            Settings { max_iter: settings.max_iter.map(|limit| limit - spent), ..*settings };
        let mut solution = smo::solve(source, self.program(source)?, &settings, control)?;
        solution.iterations += spent;
        self.read(solution, source)
    }

    /// An ε-SVR with C = ∞ is one with the largest C that `f64` can use, if no bound is reached.
    fn solve_hard_tube<'a>(
        &self,
        epsilon: f64,
        source: &'a Source<'a>,
        settings: &Settings<'a>,
        control: &'a Control<'a>,
    ) -> Result<Fitted> {
        let c = (1e10 * self.target_moments().1 / self.kernel_size(source)).clamp(1e-100, 1e99);
        let (formulation, weights) =
            (Formulation::Svr { c, epsilon }, vec![1.0; self.samples.len()]);
        let mut fitted =
            Self { formulation, weights, ..self.clone() }.solve(source, settings, control)?;
        ensure!(
            fitted.terms.iter().all(|term| term.1.abs() < c),
            "no function of this kernel stays within epsilon={epsilon} of every target, so C=inf has \
             no solution; use a finite C"
        );
        let gap =
            fitted.proof.violation * fitted.terms.iter().map(|term| term.1.abs()).sum::<f64>();
        fitted.proof.objective += gap - std::mem::replace(&mut fitted.proof.duality_gap, gap);
        Ok(Fitted { capacity: f64::INFINITY, ..fitted })
    }

    /// Whether one rounding of a variable at its bound could move an output by 1e-5 of `tol`.
    fn layers_cancel(&self, c: f64, source: &Source, tol: f64) -> bool {
        let size = |(&sample, w): (&u32, &f64)| c * w * source.rounding[sample as usize].powi(2);
        let largest = self.samples.iter().zip(&self.weights).map(size).fold(0.0, f64::max);
        f64::EPSILON * largest > 1e-5 * tol * self.target_moments().1.min(1.0)
    }

    /// The largest ν of a ν-SVC: each class must supply half of νW.
    pub(crate) fn largest_nu(class_weights: [f64; 2]) -> f64 {
        2.0 * class_weights[0].min(class_weights[1]) / (class_weights[0] + class_weights[1])
    }

    fn read(&self, solution: Solution, source: &Source) -> Result<Fitted> {
        let Solution { levels, totals, .. } = solution;
        let thresholds = levels.thresholds();
        let dual = totals.linear - totals.quadratic / 2.0;
        let (mut scale, mut objective, mut gap) = (1.0, dual + totals.gap, totals.gap);
        let (intercept, capacity) = match self.formulation {
            Formulation::CSvc { c } if c.is_finite() => (thresholds[0], c),
            Formulation::CSvc { .. } | Formulation::NuSvc { .. } => {
                // Scaled to a margin of 1, it is the C-SVC with C = 1/margin.
                scale = 1.0 / self.margin(&solution, source)?;
                let sizes: f64 = solution.coefficients.iter().map(|term| term.1.abs()).sum();
                gap *= scale * scale;
                objective = scale * (sizes + scale * dual) + gap;
                let hard = self.formulation.is_hard_margin();
                (thresholds[0].midpoint(thresholds[1]), if hard { f64::INFINITY } else { scale })
            }
            Formulation::Svr { c, .. } => (thresholds[0] + self.target_moments().0, c),
            Formulation::NuSvr { c, .. } => {
                (thresholds[0].midpoint(thresholds[1]) + self.target_moments().0, c)
            }
            Formulation::OneClass { .. } => {
                // Every sample below its bound lies inside, so at most a share ν is flagged.
                let lowest = thresholds[0].max(levels.rise[0]);
                let intercept = lowest + 64.0 * solution.resolution + 1e-13 * lowest.abs();
                (intercept, 1.0)
            }
        };
        let scaled = |&(sample, value): &(u32, f64)| (sample, scale * value);
        Ok(Fitted {
            terms: solution.coefficients.iter().map(scaled).collect(),
            intercept: scale * intercept,
            capacity,
            precision: solution.precision,
            proof: Proof {
                violation: scale * levels.violation(),
                objective,
                duality_gap: gap,
                iterations: solution.iterations,
                status: solution.status,
            },
        })
    }

    /// The margin that a ν-SVC or a hard margin found. Without one there is no classifier.
    fn margin(&self, solution: &Solution, source: &Source) -> Result<f64> {
        let (margin, violation) = (solution.levels.margin(), solution.levels.violation());
        if solution.status >= Status::IterationLimit && violation > 0.0 {
            return Ok(margin.max(violation));
        }
        if margin > (2.0 * violation + 4.0 * solution.resolution).max(self.narrowest_margin(source))
        {
            return Ok(margin);
        }
        Err(match self.formulation {
            Formulation::NuSvc { nu } => invalid!(
                "nu={nu} is too small for these classes: under this kernel they overlap so much that \
                 the optimum is w = 0, or next to it, which classifies nothing; raise nu (up to {}), \
                 or gamma",
                floor_to_six(Self::largest_nu(self.class_weights()))
            ),
            _ => invalid!(
                "the classes are not separable with this kernel, to the precision of float64, so \
                 C=inf (a hard margin) has no solution; use a finite C, or a larger gamma"
            ),
        })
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
