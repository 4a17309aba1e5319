//! A Cholesky factor that grows and shrinks a row at a time, in O(n²) each.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::ldlt::factor::{
    LdltRegularization, cholesky_in_place, cholesky_in_place_scratch,
};
use faer::{Mat, Par};

use crate::simd::{add_scaled, dot, vectorized};

/// L in H = L Lᵀ. Each column is stored from its diagonal down.
#[derive(Default)]
pub(super) struct Cholesky {
    columns: Vec<Vec<f64>>,
}

impl Cholesky {
    /// Factors the lower triangle of H at once, leaving out the rows whose pivot is not above
    /// `least`. Returns the factor and the rows that are in it.
    pub(super) fn of(mut hessian: Mat<f64>, least: f64) -> (Self, Vec<usize>) {
        // A huge pivot in place of a tiny one keeps its row from having any effect on the later ones.
        // faer's L Lᵀ form does not store the replaced pivot, so this is L D Lᵀ.
        const HUGE: f64 = 1e100;
        let (len, params) = (hessian.nrows(), Default::default());
        let rule = LdltRegularization {
            dynamic_regularization_signs: Some(&vec![1; len]),
            dynamic_regularization_delta: HUGE,
            dynamic_regularization_epsilon: least,
        };
        let mut memory = MemBuffer::new(cholesky_in_place_scratch::<f64>(len, Par::Seq, params));
        let done =
            cholesky_in_place(hessian.as_mut(), rule, Par::Seq, MemStack::new(&mut memory), params);
        let kept = Vec::from_iter((0..len).filter(|&k| done.is_ok() && hessian[(k, k)] < HUGE));
        let column = |(place, &j): (usize, &usize)| {
            let (values, root) = (hessian.col_as_slice(j), hessian[(j, j)].sqrt());
            [root].into_iter().chain(kept[place + 1..].iter().map(|&i| root * values[i])).collect()
        };
        (Self { columns: kept.iter().enumerate().map(column).collect() }, kept)
    }

    /// Makes it the factor of D H D, for the diagonal D.
    pub(super) fn scale_rows(&mut self, diagonal: &[f64]) {
        for (k, column) in self.columns.iter_mut().enumerate() {
            column.iter_mut().zip(&diagonal[k..]).for_each(|(value, factor)| *value *= factor);
        }
    }

    /// Replaces b with L⁻¹ b.
    pub(super) fn forward(&self, b: &mut [f64]) {
        for (k, column) in self.columns.iter().enumerate() {
            b[k] /= column[0];
            let factor = -b[k];
            add_scaled(&mut b[k + 1..], factor, &column[1..]);
        }
    }

    /// Replaces b with L⁻ᵀ b.
    pub(super) fn backward(&self, b: &mut [f64]) {
        for (k, column) in self.columns.iter().enumerate().rev() {
            b[k] = (b[k] - dot(&column[1..], &b[k + 1..])) / column[0];
        }
    }

    /// Adds a last row and column to H. `row` is L⁻¹ times the new off-diagonal entries, and
    /// `pivot`, which must be positive, is the new diagonal entry less ‖row‖².
    pub(super) fn push(&mut self, row: &[f64], pivot: f64) {
        self.columns.iter_mut().zip(row).for_each(|(column, &value)| column.push(value));
        self.columns.push(vec![pivot.sqrt()]);
    }

    /// Takes row and column `k` out of H, by rotating L's column `k` into the later ones.
    pub(super) fn remove(&mut self, k: usize) {
        let mut spare = self.columns.remove(k);
        for (j, column) in self.columns[..k].iter_mut().enumerate() {
            column.remove(k - j);
        }
        vectorized!(_ => for (j, column) in self.columns[k..].iter_mut().enumerate() {
            let spare = &mut spare[j + 1..];
            let length = column[0].hypot(spare[0]);
            let (cos, sin) = (column[0] / length, spare[0] / length);
            for (kept, spare) in column.iter_mut().zip(spare) {
                (*kept, *spare) = (cos * *kept + sin * *spare, cos * *spare - sin * *kept);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leaves_out_dependent_rows() {
        let points = Vec::from_iter((0..150).map(|k| if k % 50 == 7 { k - 3 } else { k } as f64));
        let entry = |i: usize, j: usize| (-(points[i] - points[j]).powi(2)).exp();
        let (factor, kept) = Cholesky::of(Mat::from_fn(150, 150, entry), 1e-14);
        assert!(kept.iter().copied().eq((0..150).filter(|k| k % 50 != 7)));
        let mut x = Vec::from_iter(kept.iter().map(|&i| entry(i, 4)));
        factor.forward(&mut x);
        factor.backward(&mut x);
        assert!(x.iter().enumerate().all(|(k, x)| (x - f64::from(k == 4)).abs() < 1e-12));
    }

    #[test]
    fn solves_after_any_row_is_removed() {
        let entry = |i: usize, j: usize| (-(i as f64 - j as f64).powi(2) / 3.0).exp();
        for removed in 0..9 {
            let mut factor = Cholesky::default();
            for i in 0..9 {
                let mut row: Vec<f64> = (0..i).map(|j| entry(i, j)).collect();
                factor.forward(&mut row);
                factor.push(&row, entry(i, i) - dot(&row, &row));
            }
            factor.remove(removed);
            let kept: Vec<usize> = (0..9).filter(|&i| i != removed).collect();
            let mut x = vec![1.0; 8];
            factor.forward(&mut x);
            factor.backward(&mut x);
            for &i in &kept {
                let product: f64 = kept.iter().zip(&x).map(|(&j, x)| entry(i, j) * x).sum();
                assert!((product - 1.0).abs() < 1e-10);
            }
        }
    }
}
