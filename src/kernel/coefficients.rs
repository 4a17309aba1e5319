//! Weighted sums of the rows of kernel tiles.

use super::TILE_ROWS;
use crate::data::PANEL;
use crate::simd::{Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store, vectorized};

/// The coefficients of several sums over the same packed rows, grouped by tile.
pub(crate) struct TileCoefficients<T> {
    /// A row of a tile, and its coefficient over `scale`.
    terms: Vec<(u32, T)>,
    /// For each tile: the sums that it feeds, each with its range of `terms`.
    runs: Vec<Vec<(usize, std::ops::Range<usize>)>>,
    /// Keeps the coefficients within the range of `f32`.
    scale: f64,
}

impl<T: Real> TileCoefficients<T> {
    /// Each of the `sums` lists its packed rows in ascending order, with their coefficients.
    pub(crate) fn new(packed: usize, sums: &[Vec<(u32, f64)>]) -> Self {
        let scale = Self::scale_of(sums.iter().flat_map(|sum| sum.iter().map(|term| term.1)));
        let (mut terms, mut runs) = (Vec::new(), vec![Vec::new(); packed.div_ceil(TILE_ROWS)]);
        let tile = |term: &(u32, f64)| term.0 as usize / TILE_ROWS;
        for (output, sum) in sums.iter().enumerate() {
            for run in sum.chunk_by(|a, b| tile(a) == tile(b)) {
                runs[tile(&run[0])].push((output, terms.len()..terms.len() + run.len()));
                terms.extend(run.iter().map(|&(k, c)| (k % TILE_ROWS as u32, T::of(c / scale))));
            }
        }
        Self { terms, runs, scale }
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
            self.add_run(simd, &self.terms[run.clone()], tile, width, &mut sums[output * lanes..][..lanes]);
        })
    }

    #[inline(always)]
    fn add_run<S: Simd>(
        &self,
        simd: S,
        terms: &[(u32, T)],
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
            *sum += self.scale * partial.wide();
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
