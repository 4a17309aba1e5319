//! Samples that are packed once, for the many batches of rows that a cache computes against them.

use std::sync::Arc;

use super::budget::{Budget, Claim};
use super::computed::Computed;
use crate::data::PANEL;
use crate::error::Result;
use crate::kernel::{PackedRows, TILE_ROWS};
use crate::parallel;
use crate::simd::Real;

pub(super) struct Packed<'a, T> {
    kernel: Computed<'a>,
    /// Each is a task's share of the samples.
    parts: Vec<PackedRows<T>>,
    part_len: usize,
    _claim: Claim,
}

impl<'a, T: Real> Packed<'a, T> {
    /// `None` if they would take much of the budget's room.
    pub(super) fn new(
        kernel: &Computed<'a>,
        samples: &[u32],
        budget: &Arc<Budget>,
    ) -> Result<Option<Self>> {
        let packing = &kernel.evaluator.packing;
        // A panel looks up each of its entries once for every sparse part, so those parts are long.
        let part_len = if packing.origin().is_some() { 32 * TILE_ROWS } else { 128 * TILE_ROWS };
        let part_size = |part: &[u32]| kernel.evaluator.packed_size::<T>(part.len());
        let size = samples.chunks(part_len).map(part_size).sum();
        let Some(_claim) = Claim::new(budget, size).filter(|_| budget.room(3, size) == 3) else {
            return Ok(None);
        };
        let rows = kernel.samples.rows_at(samples);
        let parts = kernel.samples.matrix.subset(&rows).chunks(part_len);
        let parts = parallel::map(parts, |part| kernel.evaluator.pack(part, kernel.control))?;
        kernel.control.recorder.path("packed segment");
        Ok(Some(Self { kernel: kernel.clone(), parts, part_len, _claim }))
    }

    /// Sets `out[i][j]` to the value between `rows[i]` and packed sample j.
    pub(super) fn fill(&self, rows: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let Computed { evaluator, samples, control, .. } = &self.kernel;
        let (rows, mut tasks) = (samples.rows_at(rows), Vec::new());
        let mut pieces = Vec::from_iter(out.iter_mut().map(|row| row.chunks_mut(self.part_len)));
        for part in &self.parts {
            for (rows, pieces) in rows.chunks(PANEL).zip(pieces.chunks_mut(PANEL)) {
                tasks.push((
                    part,
                    rows,
                    Vec::from_iter(pieces.iter_mut().flat_map(Iterator::next)),
                ));
            }
        }
        parallel::map(tasks, |(part, rows, mut out)| {
            evaluator.fill_transposed(part, samples.matrix.subset(rows), &mut out, control)
        })?;
        Ok(())
    }
}
