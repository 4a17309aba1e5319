//! A Cholesky factor that grows and shrinks a row at a time, in O(n²) each.

use crate::simd::{add_scaled, dot, vectorized};

/// L in H = L Lᵀ. Each column is stored from its diagonal down.
#[derive(Default)]
pub(super) struct Cholesky {
    columns: Vec<Vec<f64>>,
}

impl Cholesky {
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
