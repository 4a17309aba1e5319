//! The search along a Newton direction, for a length at which the objective's slope is nearly zero.

use super::Loss;
use super::objective::{Objective, Penalty};
use crate::simd::dot;

/// The share of the slope at the start that counts as zero.
const FLAT: f64 = 0.1;
const MOST_TRIALS: usize = 60;

/// The penalty along a direction: its slope is `base` + length × `bend`, up to the `longest` step.
pub(super) struct Line {
    base: f64,
    bend: f64,
    longest: f64,
    value: f64,
}

impl Line {
    /// From `weights` at which the objective has this `value`.
    pub(super) fn new(
        objective: &Objective<impl Loss>,
        (weights, value): (&[f64], f64),
        direction: &[f64],
    ) -> Self {
        let pairs = objective.penalised(weights).zip(objective.penalised(direction));
        match objective.penalty {
            Penalty::L2 => {
                let base = pairs.map(|(w, d)| dot(w, d)).sum();
                Self { base, bend: 2.0 * objective.penalty_of(direction), longest: 1e9, value }
            }
            // An L1 penalty lies below its chord, and a whole step keeps the zeros exact.
            Penalty::L1 => {
                let entries = pairs.flat_map(|(w, d)| w.iter().zip(d));
                let base = entries.map(|(w, d)| (w + d).abs() - w.abs()).sum();
                // A flat model can give a vast step, but no better point has a penalty above `value`.
                let longest = (4.0 * value / objective.penalty_of(direction)).min(1.0);
                Self { base, bend: 0.0, longest, value }
            }
        }
    }

    /// The length, and what the quadratic model expected to gain; zeros if the line does not
    /// descend. The loss falls at `first_rate` at the start, and at `rate(length)` further on. The
    /// last call of `rate` is for the length that is returned.
    ///
    /// The slope is piecewise linear and rises, so secants find its zero.
    pub(super) fn search(&self, first_rate: f64, mut rate: impl FnMut(f64) -> f64) -> (f64, f64) {
        let initial = self.base - first_rate;
        if initial >= 0.0 || initial.is_nan() {
            return (0.0, 0.0);
        }
        // The bracket's ends, each a length with its slope.
        let (mut low, mut high, mut length) = ((0.0, initial), None, self.longest.min(1.0));
        for trial in 1.. {
            let slope = self.base + length * self.bend - rate(length);
            let at_end = slope < 0.0 && length >= self.longest;
            // Past the minimum, a gentle slope can still have climbed far over a long step.
            let is_flat = slope.abs() <= -FLAT * initial && slope * length <= 0.01 * self.value;
            if is_flat || at_end || trial == MOST_TRIALS {
                break;
            }
            if slope < 0.0 {
                low = (length, slope);
            } else {
                high = Some((length, slope));
            }
            length = match high {
                None => length * (initial / (initial - slope)).clamp(1.5, 4.0),
                // Secants can creep in from one end, so every third trial bisects the exponent.
                Some(high) if trial % 3 == 0 => low.0.max(1e-4 * high.0).sqrt() * high.0.sqrt(),
                Some(high) => low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1),
            };
        }
        (length, -initial / 2.0)
    }
}
