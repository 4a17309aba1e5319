//! Notices when rounds no longer bring the optimum nearer.

/// The rounds without progress after which a solve has stalled, if each round should bring some.
const STRICT_PATIENCE: usize = 8;
/// The same for rounds that see only a part of the variables.
const PATIENCE: usize = 100;

pub(super) struct StallDetector {
    /// The violation when progress was last seen.
    mark: f64,
    idle_rounds: usize,
    /// The fall in the objective since then, and in all.
    recent_gain: f64,
    total_gain: f64,
    stalled: bool,
}

impl StallDetector {
    pub(super) fn new() -> Self {
        Self {
            mark: f64::INFINITY,
            idle_rounds: 0,
            recent_gain: 0.0,
            total_gain: 0.0,
            stalled: false,
        }
    }

    /// Starts again after the negative gradients have changed other than by a round.
    pub(super) fn reset(&mut self) {
        *self = Self { total_gain: self.total_gain, ..Self::new() };
    }

    /// Records a round that began at `violation` and lowered the objective by `gain`. If the
    /// working set held every variable, or the gain may be rounding, it is `strict`: only
    /// a lower violation then counts as progress.
    pub(super) fn record(&mut self, violation: f64, gain: f64, strict: bool) {
        self.idle_rounds += 1;
        self.recent_gain += gain;
        self.total_gain += gain.abs();
        if violation < 0.9 * self.mark || self.recent_gain > 1e-5 * self.total_gain && !strict {
            (self.mark, self.idle_rounds, self.recent_gain) = (violation.min(self.mark), 0, 0.0);
        }
        self.stalled =
            gain == 0.0 || self.idle_rounds >= if strict { STRICT_PATIENCE } else { PATIENCE };
    }

    pub(super) fn has_stalled(&self) -> bool {
        self.stalled
    }
}
