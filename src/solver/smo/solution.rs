//! What the solver returns.

use super::{Certified, KktBounds, Totals};
use crate::matrix::Precision;
use crate::solver::{Certificate, Status};

pub(crate) struct Solution {
    /// The nonzero coefficients, by ascending sample.
    pub(crate) coefficients: Vec<(u32, f64)>,
    /// The bounds as they were computed, from which the multipliers are read.
    pub(crate) kkt: KktBounds,
    /// The bounds, each moved outward by the worst that rounding can have done to it. They equal
    /// `kkt` if no certificate was asked for, or if time ran out.
    pub(crate) proven: KktBounds,
    pub(crate) totals: Totals,
    /// The precision of the kernel values in the last round.
    pub(crate) precision: Precision,
    pub(crate) iterations: u64,
    pub(crate) status: Status,
}

impl Solution {
    /// The dual objective tᵀβ − ½ βᵀKβ.
    pub(crate) fn dual_objective(&self) -> f64 {
        self.totals.linear - self.totals.quadratic / 2.0
    }

    pub(crate) fn certificate(&self) -> Certificate {
        Certificate {
            violation: self.proven.violation(),
            objective: self.dual_objective() + self.totals.gap,
            duality_gap: self.totals.gap_bound,
            iterations: self.iterations,
            status: self.status,
        }
    }
}

impl Certified {
    /// Bounds that are taken at their word.
    pub(super) fn trusting(kkt: KktBounds) -> Self {
        Self { kkt, proven: kkt, rows_recomputed: 0 }
    }
}
