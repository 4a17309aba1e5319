//! Weighted sums of the rows of kernel tiles.

use super::TILE_ROWS;
use crate::data::PANEL;
use crate::simd::{Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store, vectorized};

/// The coefficients of several sums over the same packed rows, grouped by tile.
pub(crate) struct TileCoefficients<T> {
    /// A row of a tile, and its coefficient over its sum's scale.
    terms: Vec<(u32, T)>,
    /// For each tile: the sums that it feeds, each with its range of `terms`.
    runs: Vec<Vec<(usize, std::ops::Range<usize>)>>,
    /// For each sum, what keeps its coefficients within the range of `f32`.
    scales: Vec<f64>,
}

impl<T: Real> TileCoefficients<T> {
    /// Each of the `sums` lists its packed rows in ascending order, with their coefficients.
    pub(crate) fn new(packed: usize, sums: &[Vec<(u32, f64)>]) -> Self {
        let scales =
            Vec::from_iter(sums.iter().map(|sum| Self::scale_of(sum.iter().map(|term| term.1))));
        let (mut terms, mut runs) = (Vec::new(), vec![Vec::new(); packed.div_ceil(TILE_ROWS)]);
        let tile = |term: &(u32, f64)| term.0 as usize / TILE_ROWS;
        for (output, (sum, scale)) in sums.iter().zip(&scales).enumerate() {
            for run in sum.chunk_by(|a, b| tile(a) == tile(b)) {
                runs[tile(&run[0])].push((output, terms.len()..terms.len() + run.len()));
                terms.extend(run.iter().map(|&(k, c)| (k % TILE_ROWS as u32, T::of(c / scale))));
            }
        }
        Self { terms, runs, scales }
    }

    /// A power of two near the largest coefficient, so that dividing by it is exact.
    pub(crate) fn scale_of(coefficients: impl Iterator<Item = f64>) -> f64 {
        let largest = coefficients.fold(f64::MIN_POSITIVE, |largest, c| largest.max(c.abs()));
        f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits())
    }

    /// Adds tile number `index`, which has `width` lanes, to `sums[output * lanes + lane]`.
    ///
    /// Only one tile's terms are summed in `T`, and the totals are `f64`. Each lane is rounded
    /// alike however many there are.
    pub(super) fn add_tile(
        &self,
        index: usize,
        tile: &[T],
        width: usize,
        sums: &mut [f64],
        lanes: usize,
    ) {
        vectorized!(simd => for (output, run) in &self.runs[index] {
            let (terms, sums) = (&self.terms[run.clone()], &mut sums[output * lanes..][..lanes]);
            Self::add_run(simd, terms, self.scales[*output], tile, width, sums);
        })
    }

    #[inline(always)]
    fn add_run<S: Simd>(
        simd: S,
        terms: &[(u32, T)],
        scale: f64,
        tile: &[T],
        width: usize,
        sums: &mut [f64],
    ) {
        let lanes = Vector::<T, S>::LEN;
        let mut partial = [T::default(); PANEL];
        if sums.len() <= lanes {
            combine::<S, T, 1>(simd, terms, tile, width, &mut partial[..lanes]);
        } else if width.is_multiple_of(8 * lanes) {
            combine::<S, T, 8>(simd, terms, tile, width, &mut partial[..width]);
        } else if width.is_multiple_of(4 * lanes) {
            combine::<S, T, 4>(simd, terms, tile, width, &mut partial[..width]);
        } else {
            combine::<S, T, 2>(simd, terms, tile, width, &mut partial[..width]);
        }
        for (sum, partial) in sums.iter_mut().zip(&partial) {
            *sum += scale * partial.wide();
        }
    }
}

#[inline(always)]
fn combine<S: Simd, T: Real, const N: usize>(
    simd: S,
    terms: &[(u32, T)],
    tile: &[T],
    width: usize,
    out: &mut [T],
) {
    let lanes = N * Vector::<T, S>::LEN;
    for (pass, out) in out.chunks_exact_mut(lanes).enumerate() {
        let mut totals = [splat(simd, T::default()); N];
        for &(row, coefficient) in terms {
            let at = row as usize * width + pass * lanes;
            let values = &tile[at..at + lanes];
            for (k, total) in totals.iter_mut().enumerate() {
                *total = splat(simd, coefficient).mul_add(load(simd, values, k), *total);
            }
        }
        for (k, total) in totals.into_iter().enumerate() {
            store(total, out, k);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tiny_sum_survives_beside_a_huge_one() {
        let coefficients = TileCoefficients::<f32>::new(1, &[vec![(0, 1e30)], vec![(0, 1e-30)]]);
        let mut sums = [0.0; 2];
        coefficients.add_tile(0, &[1.0; PANEL], PANEL, &mut sums, 1);
        assert!((sums[0] / 1e30 - 1.0).abs() < 1e-6 && (sums[1] / 1e-30 - 1.0).abs() < 1e-6);
    }
}
