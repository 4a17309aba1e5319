//! Tiles of samples whose features are all 0 or 1, where Σ min(x, z) is a population count.
//!
//! The counts are exact, and so are sums of zeros and ones in floating point. A value is therefore
//! the same, bit for bit, whether it comes from here or from the dense or sparse tiles.

use std::ops::Range;

use super::dense::STRIP;
use super::reduction::{MinMax, Reduction, Term};
use crate::data::{Bits, Packing, Subset, WORD};
use crate::simd::{MAX_LANES, Real, Simd, SimdBase, SimdInt, Vector, load, store, vectorized};

/// The vectors of a panel whose counts one pass keeps in registers, beside each row of a strip.
const VECTORS: usize = 2;
/// Up to this many features, every count is exact in `f32`.
const MOST_FEATURES: usize = 1 << (f32::MANTISSA_DIGITS - 1);

/// The panel samples in a pass.
pub(super) fn pass_len() -> usize {
    vectorized!(simd => pass_len_at(simd))
}

#[inline(always)]
fn pass_len_at<S: Simd>(_: S) -> usize {
    VECTORS * S::u32s::LEN
}

/// About how many arithmetic operations one value takes. Only AVX-512 counts the bits of a word
/// in one instruction; AVX2 takes about seven times as long.
pub(super) fn cost(features: usize) -> usize {
    features.div_ceil(WORD) * if pass_len() == VECTORS * MAX_LANES { 3 } else { 20 } + 16
}

/// Whether these samples can be reduced as bits, and more quickly than as numbers.
pub(super) fn pay_off(reduction: Reduction, packing: &Packing, samples: Subset) -> bool {
    let features = samples.matrix.columns();
    // An entry of a sparse sample is often met alone, and not in a whole vector.
    let per_entry = if packing.origin().is_some() { 2 } else { 8 };
    matches!(reduction, Reduction::Minimum | Reduction::MinMax)
        && features <= MOST_FEATURES
        && cost(features) <= per_entry * packing.entries() + 16
        && samples.chunks(STRIP).all(|samples| Bits::<f32>::default().pack(samples, STRIP))
}

/// All the packed rows, and a panel of `width` lanes.
#[derive(Clone, Copy)]
pub(super) struct BitTile<'a, T> {
    pub(super) rows: &'a Bits<T>,
    pub(super) panel: &'a Bits<T>,
    pub(super) width: usize,
}

impl<T: Real> BitTile<'_, T> {
    /// Sets `tile[row][lane]` to the reductions. The tile has room for whole strips.
    pub(super) fn reduce(self, reduction: Reduction, rows: Range<usize>, tile: &mut [T]) {
        vectorized!(simd => {
            let strips = rows.clone().step_by(STRIP).zip(tile.chunks_exact_mut(STRIP * self.width));
            for (first, out) in strips {
                self.count_shared(simd, first, out);
            }
            if reduction == Reduction::MinMax {
                self.divide_by_union(simd, rows, tile);
            }
        })
    }

    /// Counts the ones that each row of the strip from `first` shares with each lane.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "counted loops keep the totals in registers")]
    fn count_shared<S: Simd>(self, simd: S, first: usize, out: &mut [T]) {
        let (words, lanes, len) = (self.rows.words(), pass_len_at(simd), S::u32s::LEN);
        let strip = self.rows.table[first * words..][..STRIP * words].as_chunks::<STRIP>().0;
        for start in (0..self.width.min(self.panel.ones.len())).step_by(lanes) {
            let pass = &self.panel.table[start * words..][..lanes * words];
            let mut totals = [[S::u32s::splat(simd, 0); VECTORS]; STRIP];
            for word in 0..words {
                let (x, z) = (&strip[word], &pass[word * lanes..][..lanes]);
                for k in 0..VECTORS {
                    let z = S::u32s::from_slice(simd, &z[k * len..][..len]);
                    for row in 0..STRIP {
                        totals[row][k] += (z & x[row]).count_ones();
                    }
                }
            }
            let mut counts = [[0; VECTORS * MAX_LANES]; STRIP];
            for row in 0..STRIP {
                for k in 0..VECTORS {
                    totals[row][k].store_slice(&mut counts[row][k * len..][..len]);
                }
            }
            // The width is a whole number of vectors, though perhaps not of passes.
            for k in 0..lanes.min(self.width - start) / len {
                for row in 0..STRIP {
                    let out = &mut out[row * self.width + start + k * len..][..len];
                    let counts = &counts[row][k * len..][..len];
                    for lane in 0..len {
                        out[lane] = T::of((counts[lane] as i32).into());
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn divide_by_union<S: Simd>(self, simd: S, rows: Range<usize>, tile: &mut [T]) {
        let vectors = self.width.min(self.panel.ones.len()) / Vector::<T, S>::LEN;
        for (&ones, out) in self.rows.ones[rows].iter().zip(tile.chunks_exact_mut(self.width)) {
            for k in 0..vectors {
                let sums = load(simd, &self.panel.ones, k) + ones;
                store(MinMax::finish(load(simd, out, k), sums), out, k);
            }
        }
    }
}
