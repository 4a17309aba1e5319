//! Dense samples in groups, each stored feature by feature.

use super::{PANEL, Subset};
use crate::simd::{
    Buffer, MAX_LANES, Real, Simd, SimdBase, SimdFloat, Vector, splat, store, transpose, vectorized,
};

/// Sums over features are taken in blocks of this many, and the blocks are then added. A term of d
/// features then passes through 64 + d/64 roundings and not d, which tightens every error bound.
pub(crate) const FEATURE_BLOCK: usize = 64;

/// Up to [`PANEL`] samples. Whole vectors are written, in such an order that what one spills past
/// its group is overwritten later, so each array has [`MAX_LANES`] spare values at its end.
pub(crate) struct Interleaved<T> {
    /// Indexed by group, then feature, then lane. The last group is padded with zeros.
    pub(crate) table: Buffer<T>,
    pub(crate) features: usize,
    /// The squared length of each sample, as it is stored, unless sums have been asked for.
    pub(crate) norms: [T; PANEL + MAX_LANES],
}

impl<T: Real> Default for Interleaved<T> {
    fn default() -> Self {
        Self { table: Buffer::default(), features: 0, norms: [T::default(); PANEL + MAX_LANES] }
    }
}

impl<T: Real> Interleaved<T> {
    /// Packs some samples, less the `origin`, in groups of `lanes`.
    pub(crate) fn pack(
        &mut self,
        samples: Subset,
        origin: &[f64],
        lanes: usize,
        scratch: &mut Buffer<T>,
    ) {
        self.features = origin.len();
        self.table.reset(samples.len().next_multiple_of(lanes) * self.features + MAX_LANES);
        vectorized!(simd => for (group, samples) in samples.chunks(lanes).enumerate() {
            self.pack_group(simd, samples, origin, group * lanes..(group + 1) * lanes, scratch);
        })
    }

    /// Makes each norm the sum of the sample's features, added in the same order as in a tile.
    pub(crate) fn use_sums_as_norms(&mut self, lanes: usize) {
        let groups = self.table[..self.table.len() - MAX_LANES].chunks_exact(lanes * self.features);
        self.norms.fill(T::default());
        vectorized!(_ => for (group, norms) in groups.zip(self.norms.chunks_mut(lanes)) {
            for block in group.chunks(lanes * FEATURE_BLOCK) {
                let mut sums = [T::default(); PANEL];
                for feature in block.chunks_exact(lanes) {
                    sums.iter_mut().zip(feature).for_each(|(sum, &value)| *sum += value);
                }
                norms.iter_mut().zip(sums).for_each(|(norm, sum)| *norm += sum);
            }
        })
    }

    #[inline(always)]
    fn pack_group<S: Simd>(
        &mut self,
        simd: S,
        Subset { matrix, rows }: Subset,
        origin: &[f64],
        places: std::ops::Range<usize>,
        scratch: &mut Buffer<T>,
    ) {
        let (side, features, lanes) = (Vector::<T, S>::LEN, origin.len(), places.len());
        let (out, norms) =
            (&mut self.table[places.start * features..], &mut self.norms[places.start..]);
        let stride = features.next_multiple_of(side);
        let centred = scratch.reset(side * stride);
        for first in (0..lanes).step_by(side).rev() {
            for (lane, centred) in (first..lanes).zip(centred.chunks_exact_mut(stride)) {
                match rows.get(lane) {
                    Some(&row) => matrix.row(row as usize).read(origin, centred),
                    None => centred.fill(T::default()),
                }
            }
            let zero = splat(simd, T::default());
            let (mut total, mut squares) = (zero, zero);
            for start in (0..features).step_by(side) {
                if start.is_multiple_of(FEATURE_BLOCK) {
                    (total, squares) = (total + squares, zero);
                }
                let columns = transpose(simd, |k| &centred[k * stride + start..]);
                for (k, &column) in columns.iter().enumerate().take(side) {
                    if start + k < features {
                        store(column, &mut out[(start + k) * lanes + first..], 0);
                        squares = column.mul_add(column, squares);
                    }
                }
            }
            store(total + squares, &mut norms[first..], 0);
        }
    }
}
