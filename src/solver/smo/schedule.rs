//! When to reconstruct the gradient of the shrunk samples, and when to stop shrinking.

use crate::tuning::KernelTuning;

/// Reconstructions that may find no progress before shrinking stops.
const FRUITLESS_LIMIT: usize = 8;

#[derive(Default)]
pub(super) struct Schedule {
    /// The violation when samples last became active.
    pub(super) violation: f64,
    /// The operations that the rounds have taken since then.
    pub(super) work: f64,
    /// The reconstructions so far, stages aside, and those of them that found no progress.
    pub(super) reconstructions: usize,
    fruitless: usize,
}

impl Schedule {
    /// It is due once the violation has fallen far, and the rounds have taken twice its `cost`.
    pub(super) fn is_due(&self, violation: f64, cost: f64, tuning: &KernelTuning) -> bool {
        violation < tuning.progress_between_reconstructions * self.violation
            && self.work > 2.0 * cost
    }

    pub(super) fn record_stage(&mut self, violation: f64) {
        (self.violation, self.work) = (violation, 0.0);
    }

    pub(super) fn record_reconstruction(&mut self, violation: f64) {
        self.reconstructions += 1;
        self.fruitless += usize::from(violation > 0.9 * self.violation);
        self.record_stage(violation);
    }

    /// Whether the shrunk samples keep coming back with the violation no lower.
    pub(super) fn shrinking_is_fruitless(&self) -> bool {
        self.fruitless >= FRUITLESS_LIMIT
    }
}
