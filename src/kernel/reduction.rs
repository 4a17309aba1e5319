//! Reductions over the features of two samples.
//!
//! A value depends only on its two samples, bit for bit: not on their order, nor on their place in
//! a tile. That is why neither threads nor the cache can change a model.

use std::f64::consts::LOG2_E;

use crate::data::{Matrix, Packing, RowSize};
use crate::simd::{
    Math, Real, Select, Simd, SimdBase, Vector, dot, load, splat, store, vectorized,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reduction {
    /// Σ x z.
    Dot,
    /// Σ (x − z)².
    SquaredDistance,
    /// The same as ‖x‖² + ‖z‖² − 2 x·z: half the arithmetic, but it cancels far from the origin.
    SquaredDistanceByNorms,
    /// Σ |x − z|.
    Manhattan,
    /// Σ (exp(−γ (x − z)²) − 1).
    Gaussians { gamma: f64 },
    /// The product of the linear spline's factors.
    Spline,
    /// Σ min(x, z).
    Minimum,
    /// Σ min(x, z) / Σ max(x, z).
    MinMax,
    /// Σ (x − z)² / (x + z).
    ChiSquare,
    /// A composite kernel leaves the features to its parts.
    ByParts,
}

/// Evaluates the body with `term` bound to the reduction's [`Term`].
macro_rules! with_term {
    ($reduction:expr, $term:ident => $body:expr) => {{
        use $crate::kernel::reduction::*;
        match $reduction {
            Reduction::Dot => with_term!(Product, $term, $body),
            Reduction::SquaredDistance => with_term!(SquaredDifference, $term, $body),
            Reduction::SquaredDistanceByNorms => with_term!(CrossTerm, $term, $body),
            Reduction::Manhattan => with_term!(AbsoluteDifference, $term, $body),
            Reduction::Gaussians { gamma } => with_term!(Gaussian::new(gamma), $term, $body),
            Reduction::Spline => with_term!(SplineFactor, $term, $body),
            Reduction::Minimum => with_term!(Minimum, $term, $body),
            Reduction::MinMax => with_term!(MinMax, $term, $body),
            Reduction::ChiSquare => with_term!(ChiSquare, $term, $body),
            Reduction::ByParts => unreachable!("it has no term"),
        }
    }};
    ($value:expr, $term:ident, $body:expr) => {{
        let $term = $value;
        $body
    }};
}
pub(super) use with_term;

impl Reduction {
    /// Whether it depends only on the differences of the features, and so not on the origin.
    pub(super) fn ignores_origin(self) -> bool {
        matches!(
            self,
            Self::SquaredDistance
                | Self::SquaredDistanceByNorms
                | Self::Manhattan
                | Self::Gaussians { .. }
        )
    }

    pub(super) fn needs_nonnegative(self) -> bool {
        matches!(self, Self::Spline | Self::Minimum | Self::MinMax | Self::ChiSquare)
    }

    /// About how many arithmetic operations one entry of a sample takes.
    pub(super) fn cost(self, packing: &Packing) -> usize {
        match (self, packing) {
            (Self::Gaussians { .. } | Self::ChiSquare, _) => 12,
            (Self::Spline, _) => 4,
            (Self::Manhattan | Self::Minimum | Self::MinMax, _) | (_, Packing::Sparse { .. }) => 2,
            _ => 1,
        }
    }

    /// A sparse sample's norm for [`Term::finish`], given its values.
    pub(super) fn norm<T: Real>(self, values: &[T]) -> T {
        let pairs = values.iter().map(|&value| (value, T::default()));
        match self {
            Self::Dot | Self::Spline | Self::Minimum => T::default(),
            Self::SquaredDistance | Self::SquaredDistanceByNorms => dot(values, values),
            Self::MinMax | Self::ChiSquare => reduce_pairs(AbsoluteDifference, pairs),
            _ => with_term!(self, term => reduce_pairs(term, pairs)),
        }
    }

    /// A sample's size. Its "square" is what takes the place of ‖x‖² in this reduction: for the
    /// spline its value against itself, and for counts their sum.
    pub(super) fn measure(self, packing: &Packing, matrix: &Matrix, row: u32) -> RowSize {
        let (size, row) = (packing.measure(matrix, row), matrix.row(row as usize));
        let square = match self {
            Self::Spline => {
                let mut values = Vec::new();
                row.for_each(|_, value| values.push((value, value)));
                reduce_pairs(SplineFactor, values.into_iter())
            }
            Self::Minimum | Self::MinMax | Self::ChiSquare => {
                vectorized!(_ => row.sum(|_, value| value))
            }
            _ => size.square,
        };
        RowSize { square, ..size }
    }

    /// The reduction of two sparse samples, over the union of their columns.
    pub(super) fn merge<T: Real>(self, x: (&[u32], &[T]), z: (&[u32], &[T])) -> T {
        let (mut i, mut j) = (0, 0);
        let pairs = std::iter::from_fn(|| {
            let column = *x.0.get(i).into_iter().chain(z.0.get(j)).min()?;
            let take = |(columns, values): (&[u32], &[T]), at: &mut usize| {
                let present = columns.get(*at) == Some(&column);
                *at += usize::from(present);
                if present { values[*at - 1] } else { T::default() }
            };
            Some((take(x, &mut i), take(z, &mut j)))
        });
        with_term!(self, term => reduce_pairs(term, pairs))
    }
}

/// One feature's contribution to a reduction.
pub(super) trait Term: Copy {
    const START: f64 = 0.0;

    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V;

    /// The total of two sets of features, from the total of each.
    #[inline(always)]
    fn join<S: Simd, V: Math<S>>(a: V, b: V) -> V {
        a + b
    }

    /// The reduction, from the total over all features and the sum of the two samples' norms.
    #[inline(always)]
    fn finish<S: Simd, V: Math<S>>(total: V, _norms: V) -> V {
        total
    }
}

#[derive(Clone, Copy)]
pub(super) struct Product;

impl Term for Product {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        x.mul_add(z, total)
    }
}

#[derive(Clone, Copy)]
pub(super) struct CrossTerm;

impl Term for CrossTerm {
    #[inline(always)]
    fn finish<S: Simd, V: Math<S>>(total: V, norms: V) -> V {
        total.mul_add(total.constant(-2.0), norms)
    }

    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        Product.add(total, x, z)
    }
}

#[derive(Clone, Copy)]
pub(super) struct SquaredDifference;

impl Term for SquaredDifference {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        (x - z).mul_add(x - z, total)
    }
}

#[derive(Clone, Copy)]
pub(super) struct AbsoluteDifference;

impl Term for AbsoluteDifference {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        total + (x - z).abs()
    }
}

/// 2^(rate (x − z)²) − 1, which is zero where both features are.
#[derive(Clone, Copy)]
pub(super) struct Gaussian(f64);

impl Gaussian {
    pub(super) fn new(gamma: f64) -> Self {
        Self(-gamma * LOG2_E)
    }
}

impl Term for Gaussian {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        total + ((x - z) * (x - z) * x.constant(self.0)).exp2_minus_one()
    }
}

#[derive(Clone, Copy)]
pub(super) struct SplineFactor;

impl Term for SplineFactor {
    const START: f64 = 1.0;

    #[inline(always)]
    fn join<S: Simd, V: Math<S>>(a: V, b: V) -> V {
        a * b
    }

    /// With m = min and M = max, the factor is 1 + m M + m² (M/2 − m/6), which has no cancellation.
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        let (low, high) = (x.min(z), x.max(z));
        let cubic = low.mul_add(x.constant(-1.0 / 6.0), high * x.constant(0.5));
        total * low.mul_add(low.mul_add(cubic, high), x.constant(1.0))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Minimum;

impl Term for Minimum {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        total + x.min(z)
    }
}

/// Its norm is Σ x, because Σ max(x, z) = Σ x + Σ z − Σ min(x, z).
#[derive(Clone, Copy)]
pub(super) struct MinMax;

impl Term for MinMax {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        Minimum.add(total, x, z)
    }

    #[inline(always)]
    fn finish<S: Simd, V: Math<S>>(total: V, norms: V) -> V {
        norms.simd_eq(norms.constant(0.0)).select(norms.constant(1.0), total / (norms - total))
    }
}

#[derive(Clone, Copy)]
pub(super) struct ChiSquare;

impl Term for ChiSquare {
    /// Dividing first keeps the square from underflowing.
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        (x - z).mul_add((x - z) / nonzero(x + z), total)
    }
}

/// The same for sparse samples, as Σ x + Σ z − 4 Σ x z / (x + z).
#[derive(Clone, Copy)]
pub(super) struct ChiSquareOverlap;

impl Term for ChiSquareOverlap {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        x.min(z).mul_add(x.max(z) / nonzero(x + z), total)
    }

    #[inline(always)]
    fn finish<S: Simd, V: Math<S>>(total: V, norms: V) -> V {
        total.mul_add(total.constant(-4.0), norms)
    }
}

/// Raises a denominator to the least normal number, so that 0/0 comes out as 0.
#[inline(always)]
fn nonzero<S: Simd, V: Math<S>>(value: V) -> V {
    let least = V::Element::from_pattern(1 << V::Element::MANTISSA_BITS);
    value.max(V::splat(value.token(), least))
}

/// φ(x, z) − φ(x, 0) − φ(0, z) for an additive term φ: zero unless both features are nonzero.
#[derive(Clone, Copy)]
pub(super) struct Overlap<F>(pub(super) F);

impl<F: Term> Term for Overlap<F> {
    #[inline(always)]
    fn finish<S: Simd, V: Math<S>>(total: V, norms: V) -> V {
        total + norms
    }

    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        let zero = x.constant(0.0);
        total + (self.0.add(zero, x, z) - (self.0.add(zero, x, zero) + self.0.add(zero, zero, z)))
    }
}

fn reduce_pairs<T: Real, F: Term>(term: F, pairs: impl Iterator<Item = (T, T)>) -> T {
    vectorized!(simd => {
        let mut total = splat(simd, T::of(F::START));
        for (x, z) in pairs {
            total = term.add(total, splat(simd, x), splat(simd, z));
        }
        total[0]
    })
}

/// Stores one packed row's totals against `N` vectors of a panel.
#[inline(always)]
pub(super) fn finish<S: Simd, T: Real, F: Term, const N: usize>(
    simd: S,
    totals: [Vector<T, S>; N],
    row_norm: T,
    panel_norms: &[T],
    out: &mut [T],
) {
    let len = N * Vector::<T, S>::LEN;
    let (panel_norms, out) = (&panel_norms[..len], &mut out[..len]);
    for (k, total) in totals.into_iter().enumerate() {
        store(F::finish(total, load(simd, panel_norms, k) + row_norm), out, k);
    }
}
