//! Worst-case bounds on the rounding errors of sums of kernel values.
//!
//! Each sample i has a *rounding factor* eᵢ. With u the unit roundoff, the term β K(i, j) of a
//! computed sum is off by at most u eᵢ eⱼ |β|, or, if the errors are *relative*, by that times
//! |K(i, j)|. `docs/architecture.md` derives the factors.

use super::TILE_ROWS;
use crate::simd::Real;

/// The roundings that a term passes through within one tile's sum, its coefficient's included.
pub(crate) const SUM_ROUNDINGS: f64 = TILE_ROWS as f64 + 3.0;
/// The bounds are first order in u. While u eᵢ eⱼ is at most [`FIRST_ORDER`], this factor covers the
/// higher orders, the rounding of the bound itself, and that of storing a coefficient.
const SLACK: f64 = 1.25;
pub(super) const FIRST_ORDER: f64 = 0.1;
/// What underflow in `f32` may add to a kernel value, in the range that suits `f32`.
pub(super) const UNDERFLOW: f64 = 1e-20;
/// That range, for the squared sizes of samples and for the numbers that multiply them.
pub(super) const SINGLE_RANGE: std::ops::Range<f64> = 1e-15..1e15;

/// What one sample contributes to the bounds on its kernel values. The value between two samples
/// is at most the geometric mean of their sizes, and is off by at most that of their errors.
#[derive(Clone, Copy)]
pub(super) struct ValueBound {
    /// In roundoffs.
    pub(super) error: f64,
    pub(super) size: f64,
}

impl ValueBound {
    /// The sample's rounding factor, which adds the roundings of a sum to those of the value.
    pub(super) fn factor(self) -> f64 {
        self.squared_factor().sqrt()
    }

    pub(super) fn squared_factor(self) -> f64 {
        self.error + SUM_ROUNDINGS * self.size
    }
}

/// The error bound of one weighted sum, wherever it is evaluated.
#[derive(Clone, Copy)]
pub(crate) struct SumBound {
    /// The unit roundoff, with the slack and the cost of adding the tiles up.
    roundoff: f64,
    /// Σ |β| e.
    size: f64,
    largest_factor: f64,
    underflow: f64,
}

impl SumBound {
    /// For a sum in precision `T`, given each term's coefficient and rounding factor.
    pub(crate) fn new<T: Real>(terms: impl ExactSizeIterator<Item = (f64, f64)>) -> Self {
        // The tiles are added in f64, and a term's share of a product is at least SUM_ROUNDINGS.
        let between_tiles =
            f64::ROUNDOFF * (terms.len().div_ceil(TILE_ROWS) as f64) / SUM_ROUNDINGS;
        let roundoff = SLACK * (T::ROUNDOFF + between_tiles);
        let mut bound = Self { roundoff, size: 0.0, largest_factor: 0.0, underflow: 0.0 };
        for (coefficient, factor) in terms {
            bound.size += coefficient.abs() * factor;
            bound.largest_factor = bound.largest_factor.max(factor);
            bound.underflow += coefficient.abs();
        }
        bound.underflow *= if size_of::<T>() == 4 { UNDERFLOW } else { 0.0 };
        bound
    }

    /// The bound at a sample with this rounding factor. If the errors are relative, `weighted` is
    /// Σ |β| e |K| there, or any upper bound of it.
    #[inline(always)]
    pub(crate) fn at(&self, factor: f64, weighted: Option<f64>) -> f64 {
        let size = match weighted {
            Some(_) if self.roundoff * factor * self.largest_factor > SLACK * FIRST_ORDER => {
                return f64::INFINITY;
            }
            Some(weighted) => weighted,
            None => self.size,
        };
        self.roundoff * factor * size + self.underflow
    }

    /// Σ |β| e, which bounds Σ |β| e |K| for a kernel that is at most 1.
    pub(crate) fn size(&self) -> f64 {
        self.size
    }
}

/// For any two values a and b, the root of `lift(a) * lift(b)` is at least the larger of them. That
/// turns a bound in the worse of two samples into a product. It is tight where both are `typical`.
pub(super) fn lift(value: f64, typical: f64) -> f64 {
    typical.max(value * value / typical)
}
