//! From the program's solution to the machine and its certificate.

use super::{Formulation, Problem};
use crate::error::Result;
use crate::matrix::{Precision, Source, Sums};
use crate::solver::Certificate;
use crate::solver::smo::Solution;

/// A solved [`Problem`].
pub(crate) struct Fitted {
    /// Ascending samples with their nonzero coefficients.
    pub(crate) terms: Vec<(u32, f64)>,
    pub(crate) intercept: f64,
    /// The largest coefficient that a sample of weight 1 may have.
    pub(crate) capacity: f64,
    pub(crate) certificate: Certificate,
    /// The precision of kernel values that sufficed to solve it.
    pub(crate) precision: Precision,
}

impl Fitted {
    /// A machine with no support vectors.
    pub(crate) fn constant(intercept: f64) -> Self {
        let certificate = Certificate::default();
        Self {
            terms: Vec::new(),
            intercept,
            capacity: 0.0,
            certificate,
            precision: Precision::Double,
        }
    }

    /// Zero unless the sample is a support vector.
    pub(crate) fn coefficient(&self, sample: u32) -> f64 {
        self.terms.binary_search_by_key(&sample, |term| term.0).map_or(0.0, |k| self.terms[k].1)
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
    /// `None` if the machine needs a margin and has none.
    pub(super) fn read(&self, solution: Solution, source: &Source) -> Option<Fitted> {
        let Solution { kkt, totals, .. } = solution;
        let multipliers = kkt.multipliers();
        let dual = totals.linear - totals.quadratic / 2.0;
        let (mut scale, mut objective, mut gap) = (1.0, dual + totals.gap, totals.gap);
        let (intercept, capacity) = match self.formulation {
            Formulation::CSvc { c } if c.is_finite() => (multipliers[0], c),
            Formulation::CSvc { .. } | Formulation::NuSvc { .. } => {
                // Scaled to a margin of 1, it is the C-SVC with C = 1/margin.
                scale = 1.0 / self.margin(&solution, source)?;
                gap *= scale * scale;
                objective = scale * (total_size(&solution.coefficients) + scale * dual) + gap;
                let hard = self.formulation.is_hard_margin();
                (multipliers[0].midpoint(multipliers[1]), if hard { f64::INFINITY } else { scale })
            }
            Formulation::Svr { c, .. } => (multipliers[0] + self.target_moments().0, c),
            Formulation::NuSvr { c, .. } => {
                (multipliers[0].midpoint(multipliers[1]) + self.target_moments().0, c)
            }
            Formulation::OneClass { .. } => {
                // Every sample below its bound lies inside, so at most a share ν is flagged.
                let lowest = multipliers[0].max(kkt.up[0]);
                let intercept = lowest + 64.0 * solution.resolution + 1e-13 * lowest.abs();
                (intercept, 1.0)
            }
        };
        let scaled = |&(sample, value): &(u32, f64)| (sample, scale * value);
        Some(Fitted {
            terms: solution.coefficients.iter().map(scaled).collect(),
            intercept: scale * intercept,
            capacity,
            precision: solution.precision,
            certificate: Certificate {
                violation: scale * kkt.violation(),
                objective,
                duality_gap: gap,
                iterations: solution.iterations,
                status: solution.status,
            },
        })
    }
}

/// Σ |coefficient|.
pub(super) fn total_size(terms: &[(u32, f64)]) -> f64 {
    terms.iter().map(|term| term.1.abs()).sum()
}
