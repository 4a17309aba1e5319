//! When to look at the shrunk samples again, and when to stop shrinking.

/// Reviews that may find no progress before shrinking stops.
const FAILED_REVIEWS: usize = 8;

#[derive(Default)]
pub(super) struct Reviews {
    /// The violation when samples last joined the active set, and the operations since then.
    pub(super) violation: Option<f64>,
    pub(super) work: f64,
    /// The reviews of every sample, and those that found no progress.
    pub(super) count: usize,
    failed: usize,
}

impl Reviews {
    /// Converging on the wrong samples is waste too, so a review is due once the violation has
    /// fallen far, and the rounds have taken a few times its `cost`.
    pub(super) fn is_due(&self, violation: f64, cost: f64) -> bool {
        self.violation.is_some_and(|reviewed| violation < 0.05 * reviewed) && self.work > 2.0 * cost
    }

    pub(super) fn record_stage(&mut self, violation: f64) {
        (self.violation, self.work) = (Some(violation), 0.0);
    }

    pub(super) fn record(&mut self, violation: f64) {
        self.count += 1;
        self.failed += usize::from(self.violation.is_some_and(|earlier| violation > 0.9 * earlier));
        self.record_stage(violation);
    }

    /// Whether the shrunk samples keep coming back no better.
    pub(super) fn go_in_circles(&self) -> bool {
        self.failed >= FAILED_REVIEWS
    }
}
