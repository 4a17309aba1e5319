//! Tiles of dense samples, whose totals stay in registers for a block of features at a time.

use super::reduction::{Reduction, Term, finish, with_term};
use crate::data::{FEATURE_BLOCK, Interleaved};
use crate::simd::{Real, Simd, SimdBase, Vector, load, prefetch, splat, store, vectorized};

/// The packed rows whose totals one pass over a panel keeps in registers.
pub(super) const STRIP: usize = 6;

/// The samples in a pass over a panel of `len`.
pub(super) fn pass_len<T: Real>(len: usize) -> usize {
    vectorized!(simd => pass_len_at::<_, T>(simd, len))
}

/// AVX-512 has room for four vectors beside each row of a strip, and the other levels for two. A short
/// panel, such as a single query, needs no more than two.
#[inline(always)]
fn pass_len_at<S: Simd, T: Real>(_: S, len: usize) -> usize {
    let lanes = Vector::<T, S>::LEN;
    lanes * if S::u8s::LEN == 64 && len > 2 * lanes { 4 } else { 2 }
}

/// The packed rows of one tile, and a panel of `width` lanes.
#[derive(Clone, Copy)]
pub(super) struct DenseTile<'a, T> {
    pub(super) rows: &'a Interleaved<T>,
    pub(super) panel: &'a Interleaved<T>,
    pub(super) width: usize,
}

impl<T: Real> DenseTile<'_, T> {
    /// Sets `tile[row][lane]` to the reductions, for as many whole strips as it holds.
    pub(super) fn reduce(self, reduction: Reduction, tile: &mut [T]) {
        with_term!(reduction, term => self.fill(term, tile))
    }

    fn fill(self, term: impl Term, tile: &mut [T]) {
        vectorized!(simd => for block in (0..self.panel.features).step_by(FEATURE_BLOCK) {
            self.add_block(simd, term, block, tile);
        })
    }

    #[inline(always)]
    fn add_block<S: Simd>(self, simd: S, term: impl Term, block: usize, tile: &mut [T]) {
        if pass_len_at::<S, T>(simd, self.width) == 4 * Vector::<T, S>::LEN {
            self.add_block_by::<S, _, 4>(simd, term, block, tile);
        } else {
            self.add_block_by::<S, _, 2>(simd, term, block, tile);
        }
    }

    /// Reduces the features of the block that starts at `block`, `N` vectors of the panel at a time.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "k indexes the output's vectors too")]
    fn add_block_by<S: Simd, F: Term, const N: usize>(
        self,
        simd: S,
        term: F,
        block: usize,
        tile: &mut [T],
    ) {
        let (Self { rows, panel, width }, lanes) = (self, N * Vector::<T, S>::LEN);
        let (features, len) = (panel.features, FEATURE_BLOCK.min(panel.features - block));
        let (row_table, panel_table): (&[T], &[T]) = (&rows.table, &panel.table);
        for (first, out) in (0..).step_by(STRIP).zip(tile.chunks_exact_mut(STRIP * width)) {
            let strip =
                row_table[first * features + block * STRIP..][..STRIP * len].as_chunks::<STRIP>().0;
            let norms = &rows.norms[first..][..STRIP];
            // The strips are read a short piece at a time, which the processor cannot foresee.
            if block + len < features {
                let next = &row_table[first * features + (block + len) * STRIP..];
                prefetch(&next[..next.len().min(STRIP * FEATURE_BLOCK)]);
            }
            // Cut once, so that the stores below share one check of their bounds.
            let mut rest = out;
            let lines = [(); STRIP].map(|()| rest.split_off_mut(..width).expect("a strip"));
            for start in (0..width).step_by(lanes) {
                let pass = panel_table[start * features + block * lanes..][..lanes * len]
                    .chunks_exact(lanes);
                let mut totals = [[splat(simd, T::of(F::START)); N]; STRIP];
                for (x, z) in strip.iter().zip(pass) {
                    for (totals, &x) in totals.iter_mut().zip(x) {
                        for (k, total) in totals.iter_mut().enumerate() {
                            *total = term.add(*total, splat(simd, x), load(simd, z, k));
                        }
                    }
                }
                // A loop over the strip is too long to be unrolled, and would move the totals to memory.
                macro_rules! each_row {
                    ($row:ident, $out:ident => $body:expr) => {
                        each_row!($row, $out, $body, 0 1 2 3 4 5)
                    };
                    ($row:ident, $out:ident, $body:expr, $($number:literal)+) => {{$(
                        let ($row, $out) = ($number, &mut lines[$number][start..][..lanes]);
                        $body;
                    )+}};
                }
                if block > 0 {
                    each_row!(row, out => for (k, total) in totals[row].iter_mut().enumerate() {
                        *total = F::join(load(simd, out, k), *total);
                    });
                }
                if block + len < features {
                    each_row!(row, out => for (k, &total) in totals[row].iter().enumerate() {
                        store(total, out, k);
                    });
                } else {
                    let own = &panel.norms[start..][..lanes];
                    each_row!(row, out => finish::<S, T, F, N>(simd, totals[row], norms[row], own, out));
                }
            }
        }
    }
}
