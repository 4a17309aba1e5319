//! The search along a line for the minimum of a convex function that is piecewise quadratic.

use crate::error::Result;

/// The share of the slope at the start that counts as zero.
const FLAT: f64 = 0.1;
const MOST_TRIALS: usize = 60;

/// The function at some length along the line.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub(super) length: f64,
    pub(super) value: f64,
    pub(super) slope: f64,
}

/// A length up to `longest` at which the function is lower than at the `start`, and nearly flat.
/// The slope at the start must be negative. The last trial is at the length that is returned.
pub(super) fn search(
    start: Trial,
    longest: f64,
    mut trial_at: impl FnMut(f64) -> Result<Trial>,
) -> Result<f64> {
    let (mut low, mut high, mut length) = (start, None, longest.min(1.0));
    for count in 1..=MOST_TRIALS {
        let trial = trial_at(length)?;
        // A falling convex function is lower than at the start. Once it rises, only its value can
        // tell, since a gentle slope climbs far over a long step. That happens with a rare class.
        let is_lower = trial.slope <= 0.0
            || trial.value < start.value
            || trial.slope * length <= 1e-14 * start.value.abs();
        let is_flat = trial.slope.abs() <= -FLAT * start.slope;
        if is_lower && is_flat || trial.slope < 0.0 && length >= longest {
            return Ok(length);
        }
        if trial.slope < 0.0 {
            low = trial;
        } else {
            high = Some(trial);
        }
        length = match high {
            None => {
                (length * (start.slope / (start.slope - low.slope)).clamp(1.5, 4.0)).min(longest)
            }
            // Interpolation can creep in from one end, so every third trial bisects the exponent.
            Some(high) if count % 3 == 0 => {
                (low.length.max(1e-4 * high.length) * high.length).sqrt()
            }
            Some(high) => interpolate(low, high),
        };
    }
    Ok(trial_at(low.length)?.length)
}

/// The minimum, if between these trials the function is a straight piece and a parabola, in either
/// order. The two tangents cross at the middle of the parabola.
fn interpolate(low: Trial, high: Trial) -> f64 {
    let (width, rise) = (high.length - low.length, high.slope - low.slope);
    let crossing = (high.slope - (high.value - low.value) / width) / rise;
    // Rounding in the values can put it anywhere, and then the slopes alone decide.
    let crossing = if crossing > 0.0 && crossing < 1.0 { crossing } else { 0.5 };
    let (first, last) = ((2.0 * crossing - 1.0).max(0.0), (2.0 * crossing).min(1.0));
    low.length + width * (first - (last - first) * low.slope / rise)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn does_not_climb_a_gentle_slope_far_past_the_minimum() {
        // The slope is −50 at first, and 1 from a length of 1e-9 on.
        let at = |length: f64| {
            let curved = length.min(1e-9);
            let value = 1e-7 - 50.0 * curved + 25.5e9 * curved * curved + (length - curved);
            Trial { length, value, slope: -50.0 + 51e9 * curved }
        };
        let length = search(at(0.0), 1e9, |length| Ok(at(length))).unwrap();
        assert!(at(length).value < at(0.0).value && at(length).slope.abs() <= 5.0);
    }
}
