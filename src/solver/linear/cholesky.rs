//! A Cholesky factorisation by blocks, which threads share and an interrupt can stop.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, MatMut, MatRef, Par};

use crate::control::Control;
use crate::error::Result;
use crate::{memory, parallel};

/// The columns that are eliminated together, and those that one task updates.
const BLOCK: usize = 96;

/// L in A = L Lᵀ.
pub(super) struct Cholesky {
    /// Column after column. It is empty if A could not be factored.
    values: Vec<f64>,
    stride: usize,
}

impl Cholesky {
    /// `fill` writes the lower triangle of A. Rounding can leave a singular A indefinite, and its
    /// diagonal is then raised until it is not. If that fails too, the identity stands in for it.
    pub(super) fn new(size: usize, fill: impl Fn(MatMut<f64>), control: &Control) -> Result<Self> {
        // An odd number of cache lines in a column keeps neighbouring columns from evicting each other.
        let stride = size.next_multiple_of(8) | 8;
        let mut values = memory::zeros(stride * size)?;
        let mut matrix =
            MatMut::from_column_major_slice_mut(&mut values, stride, size).subrows_mut(0, size);
        for raise in (0..8).map(|attempt| 1.0 + 1e-15 * 100f64.powi(attempt)) {
            fill(matrix.as_mut());
            (0..size).for_each(|k| matrix[(k, k)] *= raise);
            if factor_in_place(matrix.as_mut(), control)? {
                return Ok(Self { values, stride });
            }
        }
        Ok(Self { values: Vec::new(), stride })
    }

    /// Solves A x = b for each column b of `right`, in place.
    pub(super) fn solve(&self, right: MatMut<f64>) {
        if !self.values.is_empty() {
            let factor = MatRef::from_column_major_slice(&self.values, self.stride, right.nrows());
            solve::solve_in_place(
                factor.subrows(0, right.nrows()),
                right,
                Par::Seq,
                MemStack::new(&mut []),
            );
        }
    }
}

/// Replaces the lower triangle with its factor. Returns whether it was positive definite.
fn factor_in_place(mut rest: MatMut<f64>, control: &Control) -> Result<bool> {
    let scratch = factor::cholesky_in_place_scratch::<f64>(2 * BLOCK, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(scratch);
    while rest.nrows() > 0 {
        let side = if rest.nrows() <= 2 * BLOCK { rest.nrows() } else { BLOCK };
        let (mut corner, _, mut below, mut later) = rest.split_at_mut(side, side);
        let (stack, unregularised) = (MemStack::new(&mut scratch), Default::default());
        if factor::cholesky_in_place(
            corner.as_mut(),
            unregularised,
            Par::Seq,
            stack,
            Default::default(),
        )
        .is_err()
        {
            return Ok(false);
        }
        let (mut left, mut strips) = (below.as_mut(), Vec::new());
        while left.nrows() > 0 {
            let (strip, height);
            height = left.nrows().min(2 * BLOCK);
            (strip, left) = left.split_at_row_mut(height);
            strips.push(strip);
        }
        parallel::for_each(strips, |strip| {
            solve_lower_triangular_in_place(corner.as_ref(), strip.transpose_mut(), Par::Seq);
        });
        let (mut left, mut strips) = (later.as_mut(), Vec::new());
        while left.nrows() > 0 {
            let (side, factors) =
                (left.nrows().min(BLOCK), below.as_ref().get(below.nrows() - left.nrows().., ..));
            let (square, _, under, next) = left.split_at_mut(side, side);
            strips.push((square, under, factors.split_at_row(side)));
            left = next;
        }
        parallel::map(strips, |(square, under, (own, others))| {
            let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            triangular::matmul(
                square,
                lower,
                Accum::Add,
                own,
                full,
                own.transpose(),
                full,
                -1.0,
                Par::Seq,
            );
            matmul(under, Accum::Add, others, own.transpose(), -1.0, Par::Seq);
            control.check()
        })?;
        rest = later;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;

    #[test]
    fn solves_at_sizes_around_a_block() {
        for size in [1, 7, 2 * BLOCK, 2 * BLOCK + 1, 5 * BLOCK + 3] {
            let entry = |i: usize, j: usize| 0.9f64.powi(i.abs_diff(j) as i32);
            let mut x = Mat::from_fn(size, 2, |i, j| (i % 5 + j) as f64);
            let fill =
                |mut a: MatMut<f64>| a.copy_from_triangular_lower(Mat::from_fn(size, size, entry));
            Cholesky::new(size, fill, &Control::default()).unwrap().solve(x.as_mut());
            for (i, j) in (0..size).flat_map(|i| [(i, 0), (i, 1)]) {
                let product: f64 = (0..size).map(|k| entry(i, k) * x[(k, j)]).sum();
                assert!((product - (i % 5 + j) as f64).abs() < 1e-9);
            }
        }
    }
}
