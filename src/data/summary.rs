//! Passes over the rows of a matrix.

use foldhash::HashMap;

use super::Matrix;
use crate::parallel;
use crate::simd::{add_scaled, vectorized};

/// The mean and variance of all entries of `rows`, zeros included, with row k counted `weights[k]` times.
pub(crate) fn mean_and_variance(matrix: &Matrix, rows: &[u32], weights: &[f64]) -> (f64, f64) {
    let width = matrix.columns() as f64;
    let moments = parallel::tabulate(rows.len(), matrix.row_len(), |k| {
        let row = matrix.row(rows[k] as usize);
        let mean = row.sum(|_, value| value) / width;
        let unstored = (width - row.len() as f64) * mean * mean;
        (mean, (row.sum(|_, value| (value - mean).powi(2)) + unstored) / width)
    });
    let total: f64 = weights.iter().sum();
    let average = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
        moments.iter().zip(weights).map(|(&(mean, spread), w)| w / total * term(mean, spread)).sum()
    };
    // Measured from the first row's mean, constant data has a variance of exactly zero.
    let base = moments[0].0;
    let offset = average(&|mean, _| mean - base);
    (base + offset, average(&|mean, spread| spread + (mean - base - offset).powi(2)))
}

/// Σ coefficient × (row − origin), over the terms.
pub(crate) fn combine_rows(
    matrix: &Matrix,
    terms: impl Iterator<Item = (u32, f64)>,
    origin: Option<&[f64]>,
) -> Vec<f64> {
    let mut sums = vec![0.0; matrix.columns()];
    let mut centred = vec![0.0; origin.map_or(0, <[f64]>::len)];
    vectorized!(_ => for (row, coefficient) in terms {
        let row = matrix.row(row as usize);
        if let Some(origin) = origin {
            row.read(origin, &mut centred);
            add_scaled(&mut sums, coefficient, &centred);
        } else {
            row.add_from(None, coefficient, &mut sums);
        }
    });
    sums
}

/// For each of the `rows`, the position of the first that has the same features and the same `tag`.
pub(crate) fn first_copies(matrix: &Matrix, rows: &[u32], tag: impl Fn(u32) -> u64) -> Vec<u32> {
    let row = |k: u32| matrix.row(rows[k as usize] as usize);
    let hashes = parallel::tabulate(rows.len(), matrix.row_len(), |k| row(k as u32).fingerprint());
    let mut seen = HashMap::with_capacity_and_hasher(rows.len(), Default::default());
    let first_copy = |(k, hash): (u32, u64)| {
        let mut key = (hash, tag(rows[k as usize]));
        loop {
            let first = *seen.entry(key).or_insert(k);
            if first == k || row(first).equals(row(k)) {
                return first;
            }
            key.0 = key.0.wrapping_add(1);
        }
    };
    (0..).zip(hashes).map(first_copy).collect()
}
