//! Passes over the rows of a matrix.

use foldhash::HashMap;

use super::Matrix;
use crate::parallel;
use crate::simd::vectorized;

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

/// Σ coefficient × row, correct to the last digit: a wide column's weight is the small difference of
/// huge terms, and a solver and its model must agree on it.
///
/// If the coefficients are `balanced`, what rounding left of their sum is discounted, by measuring
/// the rows from their own weighted mean.
pub(crate) fn combine_rows(matrix: &Matrix, terms: &[(u32, f64)], balanced: bool) -> Vec<f64> {
    let (mut sums, mut means) =
        (vec![Twofold::default(); matrix.columns()], vec![0.0; matrix.columns()]);
    let (mut total, size) =
        (Twofold::default(), terms.iter().map(|term| term.1.abs()).sum::<f64>());
    vectorized!(_ => for &(row, coefficient) in terms {
        total.add_product(coefficient, 1.0);
        let share = if balanced { coefficient.abs() / size } else { 0.0 };
        matrix.row(row as usize).for_each(#[inline(always)] |column, value| {
            sums[column].add_product(coefficient, value);
            means[column] += share * value;
        });
    });
    let excess = total.high + total.low;
    sums.iter().zip(means).map(|(sum, mean)| (sum.high - excess * mean) + sum.low).collect()
}

/// A sum in twice the precision of `f64` (Ogita, Rump and Oishi 2005).
#[derive(Clone, Copy, Default)]
struct Twofold {
    high: f64,
    low: f64,
}

impl Twofold {
    #[inline(always)]
    fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        let sum = self.high + product;
        let part = sum - self.high;
        self.low += a.mul_add(b, -product) + ((self.high - (sum - part)) + (product - part));
        self.high = sum;
    }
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

/// The mean and standard deviation of values with weights. Equal values have no deviation at all.
pub(crate) fn moments(values: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    let total: f64 = values.clone().map(|value| value.1).sum();
    let first = values.clone().next().map_or(0.0, |value| value.0);
    let mean = first + values.clone().map(|(y, w)| w / total * (y - first)).sum::<f64>();
    (mean, values.map(|(y, w)| w / total * (y - mean).powi(2)).sum::<f64>().sqrt())
}
