//! Nesterov's momentum between the epochs of coordinate descent.
//!
//! Each epoch starts from beyond the last one's end, by a growing share of that epoch's move. On
//! hard problems it takes a quarter of the epochs. The share starts again from zero whenever an
//! epoch shows that it has overshot (O'Donoghue and Candès 2015).

use crate::simd::vectorized;

/// The epochs after which the share reaches a half.
const HALFWAY: f64 = 4.0;

#[derive(Default)]
pub(super) struct Momentum {
    /// Since the last restart.
    epochs: f64,
}

impl Momentum {
    /// The share of the last epoch's move to go on by.
    pub(super) fn next_share(&mut self, has_overshot: bool) -> f64 {
        let epochs = if has_overshot { 0.0 } else { self.epochs };
        self.epochs = epochs + 1.0;
        epochs / (epochs + HALFWAY)
    }
}

/// Moves the `values` on by a `share` of their change since the `previous` ones, which they replace.
pub(super) fn extrapolate(values: &mut [f64], previous: &mut [f64], share: f64) {
    vectorized!(_ => for (value, previous) in values.iter_mut().zip(previous) {
        *value += share * (*value - std::mem::replace(previous, *value));
    })
}
