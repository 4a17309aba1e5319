//! Kernel values computed from the samples each time that they are needed.

use std::sync::Arc;

use super::{Blocks, Gram, rows_of};
use crate::control::Control;
use crate::data::{Matrix, PANEL};
use crate::error::Result;
use crate::kernel::{Evaluator, Scratch, TILE_ROWS, Weights};
use crate::parallel;
use crate::simd::Real;

/// The values in one batch of packed sources, which bounds their memory.
const PACKED_VALUES: usize = 1 << 21;

#[derive(Clone)]
pub(super) struct Computed<'a> {
    pub(super) evaluator: Arc<Evaluator>,
    pub(super) matrix: &'a Matrix<'a>,
    /// The matrix row of each sample.
    pub(super) rows: &'a [u32],
    pub(super) control: &'a Control<'a>,
}

fn batch_len(evaluator: &Evaluator) -> usize {
    (PACKED_VALUES / evaluator.frame.terms().max(1)).max(1).next_multiple_of(4 * TILE_ROWS)
}

impl<T: Real> Blocks<T> for Computed<'_> {
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let columns = rows_of(self.rows, columns);
        for (rows, out) in
            rows.chunks(batch_len(&self.evaluator)).zip(out.chunks_mut(batch_len(&self.evaluator)))
        {
            let sources = self.evaluator.sources(self.matrix, &rows_of(self.rows, rows));
            self.evaluator.fill(&sources, self.matrix, &columns, out, self.control)?;
        }
        Ok(())
    }

    fn cost(&self) -> usize {
        self.evaluator.cost()
    }
}

impl<T: Real> Gram<T> for Computed<'_> {
    fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        self.fill(samples, samples, out)
    }

    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()> {
        let terms: Vec<_> =
            terms.iter().map(|&(sample, c)| (self.rows[sample as usize], c)).collect();
        let columns = rows_of(self.rows, columns);
        fused_sums::<T>(
            &self.evaluator,
            (self.matrix, &terms),
            (self.matrix, &columns),
            sums,
            self.control,
        )
    }
}

/// Adds the weighted sum of some rows' kernel values, at some rows of another matrix, to `sums`.
pub(crate) fn fused_sums<T: Real>(
    evaluator: &Evaluator,
    (sources, terms): (&Matrix, &[(u32, f64)]),
    (matrix, columns): (&Matrix, &[u32]),
    sums: &mut [f64],
    control: &Control,
) -> Result<()> {
    for terms in terms.chunks(batch_len(evaluator)) {
        let rows: Vec<u32> = terms.iter().map(|term| term.0).collect();
        let numbered: Vec<_> = (0..).zip(terms.iter().map(|term| term.1)).collect();
        let sources = evaluator.sources::<T>(sources, &rows);
        let weights = Weights::new(rows.len(), [&numbered[..]].into_iter());
        let len = evaluator.task_len(rows.len(), columns.len());
        parallel::map(columns.chunks(len).zip(sums.chunks_mut(len)), |(columns, sums)| {
            let (mut scratch, mut found) = (Scratch::default(), [[0.0; PANEL]]);
            for (columns, sums) in columns.chunks(PANEL).zip(sums.chunks_mut(PANEL)) {
                let terms = (&sources, &weights);
                evaluator.weighted_sums(
                    terms,
                    matrix,
                    columns,
                    &mut found,
                    &mut scratch,
                    control,
                )?;
                sums.iter_mut().zip(found[0]).for_each(|(sum, found)| *sum += found);
            }
            Ok(())
        })?;
    }
    Ok(())
}
