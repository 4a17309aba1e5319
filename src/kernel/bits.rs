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
/// in one instruction.
pub(super) fn cost(features: usize) -> usize {
    features.div_ceil(WORD) * if pass_len() == VECTORS * MAX_LANES { 3 } else { 10 } + 16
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
    fn count_shared<S: Simd>(self, simd: S, first: usize, out: &mut [T]) {
        let (words, lanes, len) = (self.rows.words(), pass_len_at(simd), S::u32s::LEN);
        let strip = self.rows.table[first * words..][..STRIP * words].as_chunks::<STRIP>().0;
        let passes = self.panel.table.chunks_exact(lanes * words);
        for (start, pass) in (0..self.width).step_by(lanes).zip(passes) {
            let mut totals = [[S::u32s::splat(simd, 0); VECTORS]; STRIP];
            for (x, z) in strip.iter().zip(pass.chunks_exact(lanes)) {
                for (totals, &x) in totals.iter_mut().zip(x) {
                    for (k, total) in totals.iter_mut().enumerate() {
                        *total +=
                            (S::u32s::from_slice(simd, &z[k * len..][..len]) & x).count_ones();
                    }
                }
            }
            let mut counts = [[0; VECTORS * MAX_LANES]; STRIP];
            for (counts, totals) in counts.iter_mut().zip(totals) {
                for (k, total) in totals.into_iter().enumerate() {
                    total.store_slice(&mut counts[k * len..][..len]);
                }
            }
            for (counts, out) in counts.iter().zip(out.chunks_exact_mut(self.width)) {
                let values = counts.map(|count| T::of((count as i32).into()));
                match out.get_mut(start..start + lanes) {
                    Some(out) => out.copy_from_slice(&values[..lanes]),
                    None => out[start..].copy_from_slice(&values[..self.width - start]),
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
