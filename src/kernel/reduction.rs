//! Reductions over the features, for a tile of sources against a panel.
//!
//! A value depends only on its two samples, bit for bit: not on their order, nor on their place in
//! a tile. That is why neither threads nor the cache can change a model.

use std::f64::consts::LOG2_E;
use std::ops::Range;

use crate::data::{Frame, Matrix, PANEL, Panel, STRIP, Sources, lanes_per_strip};
use crate::simd::{
    Math, Real, Simd, SimdBase, SimdFloat, SimdMask, Vector, dot, load, splat, store, vectorized,
};

/// A sparse distance below this share of its norms has lost digits, and is summed afresh.
const CANCELLED: f64 = 1.0 / 64.0;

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
}

/// Evaluates the body with `term` bound to the reduction's [`Term`].
macro_rules! with_term {
    ($reduction:expr, $term:ident => $body:expr) => {
        match $reduction {
            Reduction::Dot => with_term!(Product, $term, $body),
            Reduction::SquaredDistance => with_term!(SquaredDifference, $term, $body),
            Reduction::SquaredDistanceByNorms => with_term!(CrossTerm, $term, $body),
            Reduction::Manhattan => with_term!(AbsoluteDifference, $term, $body),
            Reduction::Gaussians { gamma } => with_term!(Gaussian(-gamma * LOG2_E), $term, $body),
            Reduction::Spline => with_term!(SplineFactor, $term, $body),
        }
    };
    ($value:expr, $term:ident, $body:expr) => {{
        let $term = $value;
        $body
    }};
}

impl Reduction {
    /// Whether shifting every sample alike leaves it unchanged.
    pub(super) fn is_distance(self) -> bool {
        !matches!(self, Self::Dot | Self::Spline)
    }

    /// A sparse sample's distance from the origin, given its values.
    pub(super) fn norm<T: Real>(self, values: &[T]) -> T {
        let pairs = values.iter().map(|&value| (value, T::default()));
        match self {
            Self::Dot | Self::Spline => T::default(),
            Self::SquaredDistance | Self::SquaredDistanceByNorms => dot(values, values),
            _ => with_term!(self, term => reduce_pairs(term, pairs)),
        }
    }

    /// A sample's squared length in the frame; for the spline, its reduction against itself.
    pub(super) fn square(self, frame: &Frame, matrix: &Matrix, row: u32) -> f64 {
        if self != Self::Spline {
            return frame.squared_norm(matrix, row);
        }
        let mut values = Vec::new();
        matrix.row(row as usize).for_each(|_, value| values.push((value, value)));
        reduce_pairs(SplineFactor, values.into_iter())
    }

    /// Fills `tile[source][lane]` for dense samples, padded to whole strips.
    pub(super) fn dense<T: Real>(
        self,
        sources: &Sources<T>,
        rows: Range<usize>,
        panel: &Panel<T>,
        tile: &mut [T],
    ) {
        with_term!(self, term => vectorized!(simd => {
            if lanes_per_strip::<_, T>(simd) == 4 * lanes::<_, T>(simd) {
                dense_tile::<_, _, _, 4>(simd, term, sources, rows, panel, tile);
            } else {
                dense_tile::<_, _, _, 2>(simd, term, sources, rows, panel, tile);
            }
        }))
    }

    /// Fills `tile[source][lane]` for sparse samples.
    pub(super) fn sparse<T: Real>(
        self,
        sources: &Sources<T>,
        rows: Range<usize>,
        panel: &Panel<T>,
        tile: &mut [T],
    ) {
        // A distance is the two norms, plus a correction where both samples are nonzero.
        macro_rules! fill {
            ($term:expr) => {
                vectorized!(simd => sparse_tile(simd, $term, sources, rows.clone(), panel, tile))
            };
        }
        match self {
            Self::Dot => fill!(Product),
            Self::Spline => fill!(SplineFactor),
            Self::SquaredDistance | Self::SquaredDistanceByNorms => fill!(CrossTerm),
            Self::Manhattan => fill!(Overlap(AbsoluteDifference)),
            Self::Gaussians { gamma } => fill!(Overlap(Gaussian(-gamma * LOG2_E))),
        }
        if matches!(self, Self::SquaredDistance | Self::Manhattan) {
            vectorized!(simd => self.repair(simd, sources, rows, panel, tile));
        }
    }

    /// Sums afresh the sparse distances that cancelled.
    #[inline(always)]
    fn repair<S: Simd, T: Real>(
        self,
        simd: S,
        sources: &Sources<T>,
        rows: Range<usize>,
        panel: &Panel<T>,
        tile: &mut [T],
    ) {
        let lanes = lanes::<S, T>(simd);
        for (row, out) in rows.zip(tile.chunks_exact_mut(panel.width)) {
            for k in 0..panel.width / lanes {
                let norms = load(simd, &panel.norms, k) + sources.norms[row];
                let cancelled = load(simd, out, k).simd_lt(norms * T::of(CANCELLED));
                if cancelled.any_true() {
                    let own = (k * lanes..panel.len).take(lanes);
                    for lane in own.filter(|lane| cancelled.test(lane % lanes)) {
                        out[lane] = self.merge(sources.sparse.row(row), panel.sparse.row(lane));
                    }
                }
            }
        }
    }

    /// The reduction of two sparse samples, over the union of their columns.
    fn merge<T: Real>(self, x: (&[u32], &[T]), z: (&[u32], &[T])) -> T {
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
trait Term: Copy {
    const START: f64 = 0.0;
    /// If set, the result is the two samples' norms plus this multiple of the total.
    const BESIDE_NORMS: Option<f64> = None;

    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V;
}

#[derive(Clone, Copy)]
struct Product;

impl Term for Product {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        x.mul_add(z, total)
    }
}

#[derive(Clone, Copy)]
struct CrossTerm;

impl Term for CrossTerm {
    const BESIDE_NORMS: Option<f64> = Some(-2.0);

    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        Product.add(total, x, z)
    }
}

#[derive(Clone, Copy)]
struct SquaredDifference;

impl Term for SquaredDifference {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        (x - z).mul_add(x - z, total)
    }
}

#[derive(Clone, Copy)]
struct AbsoluteDifference;

impl Term for AbsoluteDifference {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        total + (x - z).abs()
    }
}

/// 2^(rate (x − z)²) − 1, which is zero where both features are.
#[derive(Clone, Copy)]
struct Gaussian(f64);

impl Term for Gaussian {
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        total + ((x - z) * (x - z) * x.constant(self.0)).exp2_minus_one()
    }
}

#[derive(Clone, Copy)]
struct SplineFactor;

impl Term for SplineFactor {
    const START: f64 = 1.0;

    /// With m = min and M = max, the factor is 1 + m M + m² (M/2 − m/6), which has no cancellation.
    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        let (low, high) = (x.min(z), x.max(z));
        let cubic = low.mul_add(x.constant(-1.0 / 6.0), high * x.constant(0.5));
        total * low.mul_add(low.mul_add(cubic, high), x.constant(1.0))
    }
}

/// φ(x, z) − φ(x, 0) − φ(0, z) for an additive term φ: zero unless both features are nonzero.
#[derive(Clone, Copy)]
struct Overlap<F>(F);

impl<F: Term> Term for Overlap<F> {
    const BESIDE_NORMS: Option<f64> = Some(1.0);

    #[inline(always)]
    fn add<S: Simd, V: Math<S>>(self, total: V, x: V, z: V) -> V {
        let zero = x.constant(0.0);
        total + (self.0.add(zero, x, z) - (self.0.add(zero, x, zero) + self.0.add(zero, zero, z)))
    }
}

#[inline(always)]
fn lanes<S: Simd, T: Real>(_: S) -> usize {
    Vector::<T, S>::LEN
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

/// Stores one source's totals against `N` vectors of a panel.
#[inline(always)]
fn finish<S: Simd, T: Real, F: Term, const N: usize>(
    simd: S,
    totals: [Vector<T, S>; N],
    (source_norm, panel_norms): (T, &[T]),
    out: &mut [T],
) {
    let len = N * lanes::<S, T>(simd);
    let (panel_norms, out) = (&panel_norms[..len], &mut out[..len]);
    for (k, total) in totals.into_iter().enumerate() {
        let value = match F::BESIDE_NORMS {
            Some(factor) => total.mul_add(T::of(factor), load(simd, panel_norms, k) + source_norm),
            None => total,
        };
        store(value, out, k);
    }
}

/// Keeps the totals of [`STRIP`] sources against `N` vectors in registers.
#[inline(always)]
fn dense_tile<S: Simd, T: Real, F: Term, const N: usize>(
    simd: S,
    term: F,
    sources: &Sources<T>,
    rows: Range<usize>,
    panel: &Panel<T>,
    tile: &mut [T],
) {
    let (width, lanes) = (panel.width, N * lanes::<S, T>(simd));
    let (table, strips): (&[T], &[T]) = (&panel.table, &sources.strips);
    let features = table.len() / width;
    for (first, out) in rows.step_by(STRIP).zip(tile.chunks_exact_mut(STRIP * width)) {
        let strip = strips[first * features..][..STRIP * features].as_chunks::<STRIP>().0;
        let norms = &sources.norms[first..first + STRIP];
        for start in (0..width).step_by(lanes) {
            let pass = table[start * features..][..lanes * features].chunks_exact(lanes);
            let mut totals = [[splat(simd, T::of(F::START)); N]; STRIP];
            for (x, z) in strip.iter().zip(pass) {
                for (totals, &x) in totals.iter_mut().zip(x) {
                    for (k, total) in totals.iter_mut().enumerate() {
                        *total = term.add(*total, splat(simd, x), load(simd, z, k));
                    }
                }
            }
            for (row, totals) in totals.into_iter().enumerate() {
                let out = &mut out[row * width + start..];
                finish::<S, T, F, N>(simd, totals, (norms[row], &panel.norms[start..]), out);
            }
        }
    }
}

#[inline(always)]
fn sparse_tile<S: Simd, T: Real, F: Term>(
    simd: S,
    term: F,
    sources: &Sources<T>,
    rows: Range<usize>,
    panel: &Panel<T>,
    tile: &mut [T],
) {
    let lanes = lanes::<S, T>(simd);
    for (row, out) in rows.zip(tile.chunks_exact_mut(panel.width)) {
        if 8 * lanes <= PANEL && panel.width.is_multiple_of(8 * lanes) {
            sparse_row::<S, T, F, 8>(simd, term, sources, row, panel, out);
        } else if panel.width.is_multiple_of(4 * lanes) {
            sparse_row::<S, T, F, 4>(simd, term, sources, row, panel, out);
        } else {
            sparse_row::<S, T, F, 2>(simd, term, sources, row, panel, out);
        }
    }
}

/// Each nonzero of the source meets its column of the panel, `N` vectors at a time.
#[inline(always)]
fn sparse_row<S: Simd, T: Real, F: Term, const N: usize>(
    simd: S,
    term: F,
    sources: &Sources<T>,
    row: usize,
    panel: &Panel<T>,
    out: &mut [T],
) {
    let lanes = N * lanes::<S, T>(simd);
    let keys = &sources.entry_keys[sources.sparse.span(row)];
    for start in (0..panel.width).step_by(lanes) {
        let table = &panel.table[start..];
        let mut totals = [splat(simd, T::of(F::START)); N];
        for (&key, &x) in keys.iter().zip(sources.sparse.row(row).1) {
            let at = panel.slots[key as usize] as usize * panel.width;
            let z = &table[at..at + lanes];
            for (k, total) in totals.iter_mut().enumerate() {
                *total = term.add(*total, splat(simd, x), load(simd, z, k));
            }
        }
        let norms = (sources.norms[row], &panel.norms[start..]);
        finish::<S, T, F, N>(simd, totals, norms, &mut out[start..]);
    }
}
