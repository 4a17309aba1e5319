//! The normalised Bessel function Λ(t) = Γ(ν + 1) (2/t)^ν J_ν(t), for any real order ν ≥ 0.

use std::f64::consts::{FRAC_PI_2, PI};

use crate::simd::{Math, Real, Select, Simd, SimdMask};

/// Up to this t², Λ is a short Chebyshev series in t².
const SERIES_END: f64 = 256.0;
const SERIES_TERMS: usize = 24;

#[derive(Clone, Debug, Default)]
pub(super) struct Bessel {
    order: f64,
    series: Vec<f64>,
}

impl Bessel {
    /// The most that [`Self::at`] is off by, in roundoffs. Clenshaw's recurrence over n terms
    /// magnifies a rounding by at most n², and the series' coefficients add up to less than 3.
    pub(super) const ROUNDINGS: f64 = 3.5 * (SERIES_TERMS * SERIES_TERMS) as f64;

    pub(super) fn new(order: f64) -> Self {
        let angle = |node: usize| PI * (node as f64 + 0.5) / SERIES_TERMS as f64;
        let values: Vec<f64> = (0..SERIES_TERMS)
            .map(|node| by_recurrence(order, (SERIES_END * (1.0 + angle(node).cos()) / 2.0).sqrt()))
            .collect();
        let coefficient = |k: usize| {
            let terms = values.iter().enumerate().map(|(j, v)| v * (k as f64 * angle(j)).cos());
            terms.sum::<f64>() * 2.0 / SERIES_TERMS as f64
        };
        Self { order, series: (0..SERIES_TERMS).map(coefficient).collect() }
    }

    /// Λ(t), given t².
    #[inline(always)]
    pub(super) fn at<S: Simd, V: Math<S>>(&self, square: V) -> V {
        // Clenshaw's recurrence.
        let twice_x = square.mul_add(square.constant(4.0 / SERIES_END), square.constant(-2.0));
        let (mut next, mut after) = (square.constant(0.0), square.constant(0.0));
        for &coefficient in self.series[1..].iter().rev() {
            (next, after) = (twice_x.mul_add(next, square.constant(coefficient) - after), next);
        }
        let series = twice_x.mul_add(next, square.constant(self.series[0])) * square.constant(0.5);
        let at_zero = square.simd_eq(square.constant(0.0));
        let mut values = at_zero.select(square.constant(1.0), series - after);
        if square.simd_gt(square.constant(SERIES_END)).any_true() {
            for lane in (0..V::LEN).filter(|&lane| square[lane].wide() > SERIES_END) {
                values[lane] = Real::of(self.beyond_series(square[lane].wide().sqrt()));
            }
        }
        values
    }

    fn beyond_series(&self, t: f64) -> f64 {
        if t < 20.0 + self.order * self.order / 2.0 {
            by_recurrence(self.order, t)
        } else if t.is_finite() {
            by_asymptotics(self.order, t)
        } else {
            0.0
        }
    }
}

/// Miller's downward recurrence, normalised by 1/Λ = Σₖ cₖ J_(ν+2k) / J_ν, where c₀ = 1 and
/// cₖ = (ν + 2k) Γ(ν + k) / (k! Γ(ν + 1)).
fn by_recurrence(order: f64, t: f64) -> f64 {
    let pairs = (0.5 * t + 5.0 * t.cbrt()) as usize + 8;
    let (mut current, mut above, mut sum) = (1.0, 0.0, 0.0);
    for k in (1..=pairs).rev() {
        let k = k as f64;
        sum = (order + 2.0 * k) * current + sum * (order + k) / (k + 1.0);
        for n in [2.0 * k, 2.0 * k - 1.0] {
            (current, above) = (2.0 * (order + n) / t * current - above, current);
        }
        if sum.abs() > 1e200 {
            (current, above, sum) = (current * 1e-100, above * 1e-100, sum * 1e-100);
        }
    }
    current / (current + sum)
}

/// Hankel's expansion for large t.
fn by_asymptotics(order: f64, t: f64) -> f64 {
    let (sin, cos) = t.sin_cos();
    let (shift_sin, shift_cos) = ((order + 0.5) * FRAC_PI_2).sin_cos();
    // The phase advances by a quarter turn from each term to the next.
    let mut phase = (cos * shift_cos + sin * shift_sin, sin * shift_cos - cos * shift_sin);
    let (mut term, mut sum) = (1.0f64, 0.0);
    for k in (1..40).map(f64::from) {
        sum += term * phase.0;
        term *= (4.0 * order * order - (2.0 * k - 1.0).powi(2)) / (8.0 * k * t);
        phase = (-phase.1, phase.0);
        if term.abs() < 1e-17 {
            break;
        }
    }
    sum * (2.0 / (PI * t)).sqrt() * (libm::lgamma(order + 1.0) + order * (2.0 / t).ln()).exp()
}
