//! Kernel values that the caller supplies: as a matrix, or as a function.

use super::{Blocks, rows_of};
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::parallel;

/// The most values that one call of a kernel function is asked for.
const VALUES_PER_CALL: usize = 1 << 20;
const SURVEY_BLOCK: usize = 64;

/// Given two lists of sample numbers, returns the kernel values between them, row after row.
pub type KernelFunction<'a> = &'a (dyn Fn(&[u32], &[u32]) -> Result<Vec<f64>> + Sync);

pub(super) struct Precomputed<'a> {
    pub(super) matrix: &'a Matrix<'a>,
    pub(super) rows: &'a [u32],
}

impl Blocks<f64> for Precomputed<'_> {
    fn cost(&self) -> usize {
        0
    }

    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [f64]]) -> Result<()> {
        let (rows, columns) = (rows_of(self.rows, rows), rows_of(self.rows, columns));
        let len = parallel::task_len(16 * columns.len());
        parallel::map(rows.chunks(len).zip(out.chunks_mut(len)), |(rows, out)| {
            for (&row, out) in rows.iter().zip(out) {
                // The matrix is symmetric, so read along whichever axis is contiguous.
                let row = self.matrix.contiguous_line(row as usize);
                for (out, &column) in out.iter_mut().zip(&columns) {
                    *out = row.get(column as usize);
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

pub(super) struct Called<'a> {
    pub(super) function: KernelFunction<'a>,
    pub(super) rows: &'a [u32],
}

impl Blocks<f64> for Called<'_> {
    fn cost(&self) -> usize {
        usize::MAX
    }

    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [f64]]) -> Result<()> {
        let (rows, columns) = (rows_of(self.rows, rows), rows_of(self.rows, columns));
        let len = (VALUES_PER_CALL / columns.len()).max(1);
        for (rows, out) in rows.chunks(len).zip(out.chunks_mut(len)) {
            let values = (self.function)(rows, &columns)?;
            let (found, expected) = (values.len(), rows.len() * columns.len());
            ensure!(found == expected, "the kernel returned {found} values, not {expected}");
            for ((row, out), values) in rows.iter().zip(out).zip(values.chunks(columns.len())) {
                for (column, value) in columns.iter().zip(values) {
                    ensure!(value.is_finite(), "the kernel is {value} for rows {row} and {column}");
                }
                out[..columns.len()].copy_from_slice(values);
            }
        }
        Ok(())
    }
}

/// Each sample's rounding factor, from blocks along the diagonal. An asymmetric block is refused,
/// since such a matrix has no optimum to find.
pub(super) fn survey(blocks: &impl Blocks<f64>, rows: &[u32]) -> Result<Vec<f64>> {
    let mut rounding = vec![0.0; rows.len()];
    let mut values = [[0.0; SURVEY_BLOCK]; SURVEY_BLOCK];
    // Each block takes samples from all over, so that it spans the classes.
    let stride = rows.len().div_ceil(SURVEY_BLOCK);
    for first in 0..stride as u32 {
        let samples: Vec<u32> = (first..rows.len() as u32).step_by(stride).collect();
        let mut out: Vec<_> = values.iter_mut().map(|row| &mut row[..samples.len()]).collect();
        blocks.fill(&samples, &samples, &mut out[..samples.len()])?;
        let largest = out[..samples.len()].iter().flat_map(|row| row.iter()).map(|v| v.abs());
        let largest = largest.fold(0.0, f64::max);
        for (i, &sample) in samples.iter().enumerate() {
            rounding[sample as usize] = 2.0 * out[i][i].abs().sqrt();
            for (j, &other) in samples[..i].iter().enumerate() {
                let (a, b) = (rows[sample as usize], rows[other as usize]);
                ensure!(
                    (out[i][j] - out[j][i]).abs() <= 1e-4 * largest,
                    "the kernel is not symmetric: it is {} and {} between rows {a} and {b}; use \
                     (K + K.T) / 2",
                    out[i][j],
                    out[j][i]
                );
            }
        }
    }
    Ok(rounding)
}
