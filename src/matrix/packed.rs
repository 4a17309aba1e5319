//! Samples that are packed once, for the many batches of rows that a cache computes against them.

use std::sync::Arc;

use super::budget::{Budget, Claim};
use super::computed::Computed;
use super::rows_of;
use crate::data::PANEL;
use crate::error::Result;
use crate::kernel::{PackedRows, TILE_ROWS};
use crate::parallel;
use crate::simd::Real;

pub(super) struct Packed<T> {
    /// Each is a task's share of the samples.
    parts: Vec<PackedRows<T>>,
    part_len: usize,
    _claim: Claim,
}

impl<T: Real> Packed<T> {
    /// `None` if they would take much of the budget's room.
    pub(super) fn new(
        kernel: &Computed,
        samples: &[u32],
        budget: &Arc<Budget>,
    ) -> Result<Option<Self>> {
        let packing = &kernel.evaluator.packing;
        // Each sparse part costs a panel a lookup per entry, so those are long.
        let part_len = if packing.origin().is_some() { 32 * TILE_ROWS } else { 128 * TILE_ROWS };
        let part_size = |part: &[u32]| kernel.evaluator.sources_size::<T>(part.len());
        let size = samples.chunks(part_len).map(part_size).sum();
        let Some(_claim) = Claim::new(budget, size).filter(|_| budget.room(3, size) == 3) else {
            return Ok(None);
        };
        let pack = |part| kernel.evaluator.sources(kernel.matrix, &rows_of(kernel.rows, part));
        Ok(Some(Self { parts: parallel::map(samples.chunks(part_len), pack)?, part_len, _claim }))
    }

    /// Sets `out[i][j]` to the value between `rows[i]` and packed sample j.
    pub(super) fn fill(&self, kernel: &Computed, rows: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let (rows, mut tasks) = (rows_of(kernel.rows, rows), Vec::new());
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
            kernel.evaluator.fill_transposed(part, (kernel.matrix, rows), &mut out, kernel.control)
        })?;
        Ok(())
    }
}
