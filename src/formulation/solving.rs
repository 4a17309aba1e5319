//! Solving a problem: by its own program, or by an equivalent one that `f64` serves better.

use super::reading::total_size;
use super::{Fitted, Formulation, Problem};
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::matrix::Source;
use crate::solver::smo::{self, Settings};

impl Problem {
    pub(crate) fn solve<'a>(
        &self,
        source: &'a Source<'a>,
        settings: &Settings<'a>,
        control: &'a Control<'a>,
    ) -> Result<Fitted> {
        self.try_solve(source, settings, control)?.ok_or_else(|| self.no_margin())
    }

    /// `None` if the machine needs a margin and has none.
    pub(crate) fn try_solve<'a>(
        &self,
        source: &'a Source<'a>,
        settings: &Settings<'a>,
        control: &'a Control<'a>,
    ) -> Result<Option<Fitted>> {
        let spent = match self.formulation {
            Formulation::Svr { c: f64::INFINITY, epsilon } => {
                return self.solve_hard_tube(epsilon, source, settings, control).map(Some);
            }
            // A ν-SVR that needs less than its allowance has a tube of no width, and its two layers
            // hold the rest between them. Where their difference would lose digits that matter, the
            // same model is sought as an ε-SVR first.
            Formulation::NuSvr { c, nu } if self.layers_cancel(c, source, settings.tol) => {
                let formulation = Formulation::Svr { c, epsilon: 0.0 };
                let tubeless =
                    Self { formulation, ..self.clone() }.solve(source, settings, control)?;
                if total_size(&tubeless.terms) <= c * nu * self.total_weight() {
                    return Ok(Some(tubeless));
                }
                tubeless.certificate.iterations
            }
            _ => 0,
        };
        let max_iter = settings.max_iter.map(|limit| limit.saturating_sub(spent));
        let settings = Settings { max_iter, ..*settings };
        let mut solution = smo::solve(source, self.program(source)?, &settings, control)?;
        solution.iterations += spent;
        Ok(self.read(solution, source))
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
            "no function of this kernel stays within epsilon={epsilon} of every target, so C=inf \
             has no solution; use a finite C"
        );
        // The solver's gap charges each violation at that C, where the coefficient is what counts.
        let gap = fitted.certificate.violation * total_size(&fitted.terms);
        fitted.certificate.objective +=
            gap - std::mem::replace(&mut fitted.certificate.duality_gap, gap);
        Ok(Fitted { capacity: f64::INFINITY, ..fitted })
    }

    /// Whether one rounding of a variable at its bound could move an output by 1e-5 of `tol`.
    fn layers_cancel(&self, c: f64, source: &Source, tol: f64) -> bool {
        let size = |(&sample, w): (&u32, &f64)| c * w * source.rounding[sample as usize].powi(2);
        let largest = self.samples.iter().zip(&self.weights).map(size).fold(0.0, f64::max);
        f64::EPSILON * largest > 1e-5 * tol * self.target_moments().1.min(1.0)
    }
}
