//! Pairwise coupling by the second method of Wu, Lin and Weng (2004).

use crate::simd::{add_scaled, dot};

/// Keeps the system nonsingular when a pair is certain.
const LEAST_PROBABILITY: f64 = 1e-12;

/// The class probabilities p that minimise Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)², where rᵢⱼ = `pairwise(i, j)`, for
/// i < j, is the probability of class i given that it is i or j.
pub(crate) fn couple(classes: usize, pairwise: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    // The objective is pᵀQp. On Σp = 1 it has the minimiser of pᵀ(Q + 11ᵀ)p, which is positive
    // definite, so p is proportional to (Q + 11ᵀ)⁻¹ 1. Only the upper triangle is used.
    let mut matrix = vec![1.0; classes * classes];
    for i in 0..classes {
        for j in i + 1..classes {
            let win = pairwise(i, j).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
            matrix[i * classes + i] += (1.0 - win).powi(2);
            matrix[j * classes + j] += win * win;
            matrix[i * classes + j] -= win * (1.0 - win);
        }
    }
    let mut p = vec![1.0; classes];
    for i in 0..classes {
        let (pivot_row, below) = matrix[i * classes..].split_at_mut(classes);
        for (j, row) in (i + 1..).zip(below.chunks_exact_mut(classes)) {
            let factor = -pivot_row[j] / pivot_row[i];
            add_scaled(&mut row[j..], factor, &pivot_row[j..]);
            p[j] += factor * p[i];
        }
    }
    for (i, row) in matrix.chunks_exact(classes).enumerate().rev() {
        p[i] = (p[i] - dot(&row[i + 1..], &p[i + 1..])) / row[i];
    }
    let total: f64 = p.iter().map(|value| value.max(LEAST_PROBABILITY)).sum();
    p.into_iter().map(|value| value.max(LEAST_PROBABILITY) / total).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn recovers_consistent_probabilities() {
        let truth = [0.5, 0.05, 0.3, 0.15];
        let found = super::couple(4, |i, j| truth[i] / (truth[i] + truth[j]));
        assert!(found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 1e-12));
    }
}
