//! Copies of the samples column by column, for the methods that move one weight at a time.

use super::space::Space;
use crate::control::Control;
use crate::error::Result;
use crate::memory;

/// Some columns of some samples, each sample times its own factor.
pub(super) struct SparseColumns {
    /// The rows and values in column k are at `starts[k]..starts[k + 1]`.
    entries: Vec<(u32, f64)>,
    starts: Vec<usize>,
}

impl SparseColumns {
    /// Row i is the sample `rows[i].0` times the factor `rows[i].1`.
    pub(super) fn new(
        space: &Space,
        rows: &[(usize, f64)],
        columns: &[usize],
        control: &Control,
    ) -> Result<Self> {
        // Every other feature goes to one more column, which is never read.
        let mut places = vec![columns.len(); space.width];
        columns.iter().enumerate().for_each(|(place, &k)| places[k] = place);
        let mut starts = vec![0; columns.len() + 2];
        for (row, &(sample, _)) in rows.iter().enumerate() {
            control.check_now_and_then(row)?;
            space.for_each(sample, |k, _| starts[places[k] + 1] += 1);
        }
        (0..=columns.len()).for_each(|k| starts[k + 1] += starts[k]);
        memory::require(16 * starts[columns.len() + 1])?;
        let (mut entries, mut ends) = (vec![(0, 0.0); starts[columns.len() + 1]], starts.clone());
        for (row, &(sample, factor)) in rows.iter().enumerate() {
            control.check_now_and_then(row)?;
            space.for_each(sample, |k, x| {
                entries[ends[places[k]]] = (row as u32, factor * x);
                ends[places[k]] += 1;
            });
        }
        Ok(Self { entries, starts })
    }

    fn column(&self, k: usize) -> &[(u32, f64)] {
        &self.entries[self.starts[k]..self.starts[k + 1]]
    }

    pub(super) fn square(&self, k: usize) -> f64 {
        self.column(k).iter().map(|(_, x)| x * x).sum()
    }

    /// The product of column `k` with the vector that has `value(row)` in each row.
    #[inline(always)]
    pub(super) fn dot(&self, k: usize, value: impl Fn(usize) -> f64) -> f64 {
        self.column(k).iter().map(|&(row, x)| value(row as usize) * x).sum()
    }

    /// sums += factor × column `k`.
    pub(super) fn add_to(&self, k: usize, factor: f64, sums: &mut [f64]) {
        self.column(k).iter().for_each(|&(row, x)| sums[row as usize] += factor * x);
    }
}

/// All the columns of these `rows`, which are as in [`SparseColumns::new`], one after another.
pub(super) fn dense_columns(
    space: &Space,
    rows: &[(usize, f64)],
    control: &Control,
) -> Result<Vec<f64>> {
    let mut values = memory::zeros(rows.len() * space.width)?;
    for (row, &(sample, factor)) in rows.iter().enumerate() {
        control.check_now_and_then(row)?;
        space.for_each(sample, |k, x| values[k * rows.len() + row] = factor * x);
    }
    Ok(values)
}
