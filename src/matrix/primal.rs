//! The linear kernel, whose weighted sum of rows is one weight vector.

use super::Gram;
use super::computed::Computed;
use crate::data::combine_rows;
use crate::error::Result;
use crate::parallel;
use crate::simd::{dot, vectorized};

pub(super) struct Primal<'a> {
    pub(super) computed: Computed<'a>,
    pub(super) constant: f64,
    /// Whether the coefficients sum to zero.
    pub(super) balanced: bool,
}

impl Gram<f64> for Primal<'_> {
    fn block(&self, samples: &[u32], out: &mut [&mut [f64]]) -> Result<()> {
        self.computed.block(samples, out)
    }

    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()> {
        let Computed { evaluator, matrix, rows, control } = &self.computed;
        let origin = evaluator.packing.origin();
        let by_row: Vec<_> = terms.iter().map(|&(sample, c)| (rows[sample as usize], c)).collect();
        let weights = combine_rows(matrix, &by_row, self.balanced);
        let offset = self.constant * terms.iter().map(|term| term.1).sum::<f64>();
        let len = parallel::task_len(8 * matrix.row_len() + 32);
        let stored_whole = matrix.sparsity().is_none();
        let offset = offset - origin.filter(|_| !stored_whole).map_or(0.0, |o| dot(o, &weights));
        parallel::map(columns.chunks(len).zip(sums.chunks_mut(len)), |(columns, sums)| {
            vectorized!(_ => for (&column, sum) in columns.iter().zip(sums) {
                let row = matrix.row(rows[column as usize] as usize);
                *sum += offset + row.dot_from(origin.filter(|_| stored_whole), &weights);
            });
            control.check()
        })?;
        Ok(())
    }
}
