//! Tiles of sparse samples: first the rare columns, a pair at a time, and then the common ones.

use std::ops::Range;

use super::reduction::{
    AbsoluteDifference, ChiSquareOverlap, CrossTerm, Gaussian, MinMax, Minimum, Overlap, Product,
    Reduction, SplineFactor, Term, finish,
};
use crate::data::{PANEL, SparsePanel, SparseRows};
use crate::simd::{
    Buffer, MAX_LANES, Real, Simd, SimdBase, SimdMask, Vector, load, splat, store, transpose,
    vectorized,
};

/// A distance below this share of its norms has lost digits, and is summed afresh.
pub(super) const CANCELLED: f64 = 1.0 / 64.0;
/// The packed rows whose rare columns are met in one sweep; a multiple of a tile's.
const SWEPT: usize = 32 * super::TILE_ROWS;

/// A panel of `width` lanes, whose tiles are asked for in the order of the packed rows.
pub(super) struct SparseTile<'a, T> {
    pub(super) packed: &'a SparseRows<T>,
    pub(super) panel: &'a mut SparsePanel<T>,
    pub(super) width: usize,
    /// The totals over the rare columns in the current sweep, as `[lane][row]`.
    pub(super) rare: &'a mut Buffer<T>,
}

impl<T: Real> SparseTile<'_, T> {
    /// Sets `tile[row][lane]` to the reductions. The tile has room for whole vectors of packed rows.
    pub(super) fn reduce(&mut self, reduction: Reduction, rows: Range<usize>, tile: &mut [T]) {
        // A distance is the two norms, plus a correction where both samples are nonzero.
        match reduction {
            Reduction::Dot => self.fill(Product, rows.clone(), tile),
            Reduction::Spline => self.fill(SplineFactor, rows.clone(), tile),
            Reduction::SquaredDistance | Reduction::SquaredDistanceByNorms => {
                self.fill(CrossTerm, rows.clone(), tile);
            }
            Reduction::Manhattan => self.fill(Overlap(AbsoluteDifference), rows.clone(), tile),
            Reduction::Gaussians { gamma } => {
                self.fill(Overlap(Gaussian::new(gamma)), rows.clone(), tile);
            }
            Reduction::Minimum => self.fill(Minimum, rows.clone(), tile),
            Reduction::MinMax => self.fill(MinMax, rows.clone(), tile),
            Reduction::ChiSquare => self.fill(ChiSquareOverlap, rows.clone(), tile),
            Reduction::ByParts => unreachable!("it has no term"),
        }
        if matches!(
            reduction,
            Reduction::SquaredDistance | Reduction::Manhattan | Reduction::ChiSquare
        ) {
            vectorized!(simd => self.repair(simd, reduction, rows, tile));
        }
    }

    fn fill(&mut self, term: impl Term, rows: Range<usize>, tile: &mut [T]) {
        vectorized!(simd => {
            if !self.panel.shared_entries.is_empty() {
                if rows.start.is_multiple_of(SWEPT) {
                    self.sweep(simd, term, rows.start);
                }
                self.copy_rare(simd, rows.clone(), tile);
            }
            self.add_common(simd, term, rows, tile);
        })
    }

    /// Meets the rare columns of the packed rows from `first`.
    #[inline(always)]
    fn sweep<S: Simd, F: Term>(&mut self, simd: S, term: F, first: usize) {
        // An odd number of cache lines keeps the lanes out of each other's cache sets.
        let count = SWEPT.min(self.packed.norms.len() - first);
        let stride = count.next_multiple_of(2 * MAX_LANES) + MAX_LANES;
        let rare = self.rare.reset(self.width * stride);
        rare.fill(T::of(F::START));
        for shared in &mut self.panel.shared_entries {
            let totals = &mut rare[shared.lane as usize * stride..][..count];
            let (packed, values) = self.packed.postings.at(shared.postings.clone());
            let (z, mut met) = (splat(simd, shared.value), 0);
            for (&row, &x) in packed.iter().zip(values) {
                let Some(total) = totals.get_mut(row as usize - first) else { break };
                *total = term.add(splat(simd, *total), splat(simd, x), z)[0];
                met += 1;
            }
            shared.postings.start += met;
        }
    }

    #[inline(always)]
    fn copy_rare<S: Simd>(&self, simd: S, rows: Range<usize>, tile: &mut [T]) {
        let (side, stride) = (Vector::<T, S>::LEN, self.rare.len() / self.width);
        let rare: &[T] = &self.rare[rows.start % SWEPT..];
        for lane in (0..self.width).step_by(side) {
            for row in (0..rows.len()).step_by(side) {
                let square = transpose(simd, |k| &rare[(lane + k) * stride + row..]);
                // By reference: moving the array would send it through memory, and stall the loads.
                for (k, &totals) in square.iter().enumerate().take(side) {
                    store(totals, &mut tile[(row + k) * self.width + lane..], 0);
                }
            }
        }
    }

    #[inline(always)]
    fn add_common<S: Simd>(&self, simd: S, term: impl Term, rows: Range<usize>, tile: &mut [T]) {
        let lanes = Vector::<T, S>::LEN;
        if 8 * lanes <= PANEL && self.width.is_multiple_of(8 * lanes) {
            self.add_common_by::<S, _, 8>(simd, term, rows, tile);
        } else if self.width.is_multiple_of(4 * lanes) {
            self.add_common_by::<S, _, 4>(simd, term, rows, tile);
        } else {
            self.add_common_by::<S, _, 2>(simd, term, rows, tile);
        }
    }

    /// Each common nonzero of a packed row meets its column of the panel, `N` vectors at a time.
    #[inline(always)]
    fn add_common_by<S: Simd, F: Term, const N: usize>(
        &self,
        simd: S,
        term: F,
        rows: Range<usize>,
        tile: &mut [T],
    ) {
        let (lanes, width) = (N * Vector::<T, S>::LEN, self.width);
        for start in (0..width).step_by(lanes) {
            let table: &[T] = &self.panel.table[start..];
            for (row, out) in rows.clone().zip(tile.chunks_exact_mut(width)) {
                let out = &mut out[start..][..lanes];
                let mut totals = [splat(simd, T::of(F::START)); N];
                if !self.panel.shared_entries.is_empty() {
                    for (k, total) in totals.iter_mut().enumerate() {
                        *total = load(simd, out, k);
                    }
                }
                let (keys, values) = self.packed.common.get(row);
                for (&key, &x) in keys.iter().zip(values) {
                    let z = &table[key as usize * width..key as usize * width + lanes];
                    for (k, total) in totals.iter_mut().enumerate() {
                        *total = term.add(*total, splat(simd, x), load(simd, z, k));
                    }
                }
                finish::<S, T, F, N>(
                    simd,
                    totals,
                    self.packed.norms[row],
                    &self.panel.norms[start..],
                    out,
                );
            }
        }
    }

    /// Sums afresh the distances that cancelled.
    #[inline(always)]
    fn repair<S: Simd>(&self, simd: S, reduction: Reduction, rows: Range<usize>, tile: &mut [T]) {
        let (lanes, Self { packed, panel, .. }) = (Vector::<T, S>::LEN, self);
        for (row, out) in rows.zip(tile.chunks_exact_mut(self.width)) {
            for k in 0..self.width / lanes {
                let norms = load(simd, &panel.norms, k) + packed.norms[row];
                let cancelled = load(simd, out, k).simd_lt(norms * T::of(CANCELLED));
                if cancelled.any_true() {
                    let own = (k * lanes..panel.rows.len()).take(lanes);
                    for lane in own.filter(|lane| cancelled.test(lane % lanes)) {
                        out[lane] = reduction.merge(packed.rows.get(row), panel.rows.get(lane));
                    }
                }
            }
        }
    }
}
