//! What a fit needs to know about its rows, from one pass over them.

use foldhash::HashMap;

use super::{Matrix, Subset};
use crate::control::Control;
use crate::error::Result;
use crate::simd::vectorized;
use crate::{memory, parallel};

/// Between these, a row's sum of squares is safe from underflow and overflow.
const LEAST_SQUARE: f64 = 1e-280;
const LARGEST_SQUARE: f64 = 1e299;

/// What a fit needs to know about one row.
#[derive(Clone, Copy, Debug)]
pub struct RowSummary {
    /// A hash of its entries. Equal rows must have equal ones.
    pub fingerprint: u64,
    /// The mean of its entries, zeros included.
    pub mean: f64,
    /// Their variance.
    pub variance: f64,
}

impl RowSummary {
    fn square(&self, width: f64) -> f64 {
        width * (self.variance + self.mean * self.mean)
    }
}

/// A summary of each row of a matrix whose values are all usable.
pub(crate) struct RowSummaries(Vec<RowSummary>);

impl RowSummaries {
    /// Refuses values that are not finite, or whose squares overflow or all vanish.
    pub(crate) fn new(matrix: &Matrix, control: &Control) -> Result<Self> {
        memory::require(2 * matrix.rows() * size_of::<RowSummary>())?;
        let (width, len) = (matrix.columns() as f64, parallel::task_len(8 * matrix.row_len() + 32));
        let parts = parallel::map((0..matrix.rows()).step_by(len), |first| {
            let mut part = Vec::with_capacity(len.min(matrix.rows()));
            vectorized!(_ => for row in first..matrix.rows().min(first + len) {
                let row = matrix.row(row);
                let mean = row.sum(|_, value| value) / width;
                let unstored = (width - row.len() as f64) * mean * mean;
                let variance = (row.sum(|_, value| (value - mean).powi(2)) + unstored) / width;
                part.push(RowSummary { fingerprint: row.fingerprint(), mean, variance });
            });
            control.check().map(|()| part)
        })?;
        let rows = parts.concat();
        // A bad value shows in its row's sum of squares, so clean input is not read again.
        let squares = || rows.iter().map(|row| row.square(width));
        if !squares().all(|square| square < LARGEST_SQUARE) {
            matrix.check_finite()?;
        }
        if !rows.is_empty() && squares().all(|square| square < LEAST_SQUARE) {
            matrix.check_not_vanishing()?;
        }
        Ok(Self(rows))
    }

    /// Summaries that were made elsewhere, unless [`Self::new`] would have to look at the values.
    pub(crate) fn if_in_range(rows: Vec<RowSummary>, width: usize) -> Option<Self> {
        let squares = || rows.iter().map(|row| row.square(width as f64));
        let is_in_range = squares().all(|square| square < LARGEST_SQUARE)
            && squares().any(|square| square >= LEAST_SQUARE);
        is_in_range.then_some(Self(rows))
    }

    /// A hash of the row's nonzero entries.
    pub(crate) fn fingerprint(&self, row: u32) -> u64 {
        self.0[row as usize].fingerprint
    }

    /// The mean and variance of all entries of the `rows`, where row k counts `weights[k]` times.
    pub(crate) fn mean_and_variance(&self, rows: &[u32], weights: &[f64]) -> (f64, f64) {
        let parts = rows.iter().map(|&row| self.0[row as usize]).zip(weights.iter().copied());
        Self::pool(parts.map(|(row, weight)| ((row.mean, row.variance), weight)))
    }

    /// [`Self::mean_and_variance`] in some ascending columns of a matrix.
    pub(crate) fn of_columns(
        samples: Subset,
        columns: &[u32],
        weights: &[f64],
        control: &Control,
    ) -> Result<(f64, f64)> {
        let chosen = samples.select_columns(columns);
        Ok(Self::new(&chosen, control)?.mean_and_variance(&chosen.row_numbers(), weights))
    }

    /// The mean and variance of a whole, from those of its weighted parts. The variance is the
    /// mean of the parts' variances plus the variance of their means.
    pub(crate) fn pool(parts: impl Iterator<Item = ((f64, f64), f64)> + Clone) -> (f64, f64) {
        let within = moments(parts.clone().map(|((_, variance), weight)| (variance, weight))).0;
        let (mean, between) = moments(parts.map(|((mean, _), weight)| (mean, weight)));
        (mean, within + between * between)
    }
}

/// For each of the `rows`, the position of the first that has the same features and the same `key`.
/// A key must hold the row's fingerprint, and may hold anything else that tells rows apart.
pub(crate) fn first_copies(
    matrix: &Matrix,
    rows: &[u32],
    key: impl Fn(u32) -> (u64, u64),
    control: &Control,
) -> Result<Vec<u32>> {
    memory::require(64 * rows.len())?;
    let row = |k: u32| matrix.row(rows[k as usize] as usize);
    let mut seen = HashMap::with_capacity_and_hasher(rows.len(), Default::default());
    let first_copy = |k: u32| {
        control.check_now_and_then(k as usize)?;
        let mut key = key(rows[k as usize]);
        loop {
            let first = *seen.entry(key).or_insert(k);
            if first == k || row(first).equals(row(k)) {
                return Ok(first);
            }
            key.0 = key.0.wrapping_add(1);
        }
    };
    (0..rows.len() as u32).map(first_copy).collect()
}

/// The mean and standard deviation of values with weights. Equal values have no deviation at all.
pub(crate) fn moments(values: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    let total: f64 = values.clone().map(|value| value.1).sum();
    let first = values.clone().next().map_or(0.0, |value| value.0);
    let mean = first + values.clone().map(|(y, w)| w / total * (y - first)).sum::<f64>();
    (mean, values.map(|(y, w)| w / total * (y - mean).powi(2)).sum::<f64>().sqrt())
}
