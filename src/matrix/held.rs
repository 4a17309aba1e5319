//! Reading and summing the rows that a cache holds.

use std::ops::Range;

use super::store::Found;
use crate::control::Control;
use crate::error::Result;
use crate::kernel::TILE_ROWS;
use crate::parallel;
use crate::simd::{Buffer, Real, add_combination, add_widened};

/// The columns in one task; their partial sums stay in the first-level cache.
const TASK_COLUMNS: usize = 2048;
const TRANSPOSED_ROWS: usize = 64;

/// The held rows of some samples, to be read at a list of columns.
pub(super) struct Held<T: Real> {
    /// For each segment: its part of the columns, and each sample's row.
    pub(super) parts: Vec<(Range<usize>, Found<T>)>,
    /// Each column's place in its segment.
    pub(super) offsets: Vec<u32>,
}

impl<T: Real> Held<T> {
    pub(super) fn covers(&self, sample: usize) -> bool {
        self.parts.iter().all(|(_, rows)| rows[sample].is_some())
    }

    /// Reads a covered sample's values at a `span` of the columns.
    pub(super) fn read(&self, sample: usize, span: Range<usize>, out: &mut [T]) {
        for (part, rows) in &self.parts {
            let (start, end) = (part.start.max(span.start), part.end.min(span.end));
            if let Some(row) = rows[sample].as_ref().filter(|_| start < end) {
                pick(row.values(), &self.offsets[start..end], &mut out[start - span.start..]);
            }
        }
    }

    /// Sets `out[column][sample]` for the `known` samples, which are covered. The values of the
    /// `unknown` ones lie at the front of each row of `out`, and are moved to their places.
    pub(super) fn read_transposed(
        &self,
        [known, unknown]: [&[usize]; 2],
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        let tasks = (0..).step_by(TRANSPOSED_ROWS).zip(out.chunks_mut(TRANSPOSED_ROWS));
        parallel::map(tasks, |(first, out)| {
            for row in out.iter_mut() {
                // Backwards, none is overwritten unread.
                unknown.iter().enumerate().rev().for_each(|(k, &j)| row[j] = row[k]);
            }
            let mut square = [[T::default(); TRANSPOSED_ROWS]; TRANSPOSED_ROWS];
            for known in known.chunks(TRANSPOSED_ROWS) {
                for (&j, column) in known.iter().zip(&mut square) {
                    self.read(j, first..first + out.len(), column);
                }
                for (i, row) in out.iter_mut().enumerate() {
                    known.iter().zip(&square).for_each(|(&j, column)| row[j] = column[i]);
                }
            }
            control.check()
        })?;
        Ok(())
    }
}

/// The values of a row that a sum needs.
pub(super) enum Operand<'a, T> {
    /// Over the whole segment.
    Held(&'a [T]),
    /// At just the columns of the sum.
    Fresh(&'a [T]),
}

/// Adds the rows' weighted sum, times `scale`, at some `offsets` into their segment.
pub(super) fn add_rows<T: Real>(
    rows: &[(T, Operand<T>)],
    scale: f64,
    offsets: &[u32],
    sums: &mut [f64],
    control: &Control,
) -> Result<()> {
    let all_held = rows.iter().all(|row| matches!(row.1, Operand::Held(_)));
    let len = offsets.len().div_ceil(offsets.len().div_ceil(TASK_COLUMNS).next_multiple_of(2));
    let tasks = (0..).step_by(len).zip(offsets.chunks(len).zip(sums.chunks_mut(len)));
    parallel::map(tasks, |(start, (offsets, sums))| {
        let span = offsets[0] as usize..offsets[offsets.len() - 1] as usize + 1;
        // Summing a whole span and picking from the result beats picking from every row.
        let by_span = span.len() == offsets.len() || (all_held && span.len() < 8 * offsets.len());
        let mut partial = Buffer::<T>::zeros(if by_span { span.len() } else { offsets.len() });
        let mut picked = Buffer::<T>::zeros(4 * offsets.len());
        for rows in rows.chunks(TILE_ROWS) {
            control.check()?;
            partial.fill(T::default());
            for rows in rows.chunks(4) {
                let spare = picked.chunks_mut(offsets.len());
                let terms =
                    rows.iter().zip(spare).map(|(&(coefficient, ref row), picked)| match row {
                        Operand::Fresh(values) => (coefficient, &values[start..]),
                        Operand::Held(values) if by_span => (coefficient, &values[span.start..]),
                        Operand::Held(values) => {
                            pick(values, offsets, picked);
                            (coefficient, &*picked)
                        }
                    });
                add_combination(&mut partial, &Vec::from_iter(terms));
            }
            if partial.len() > offsets.len() {
                for (picked, &offset) in picked.iter_mut().zip(offsets) {
                    *picked = partial[offset as usize - span.start];
                }
            }
            add_widened(
                sums,
                scale,
                if partial.len() > offsets.len() { &picked } else { &partial },
            );
        }
        Ok(())
    })?;
    Ok(())
}

fn pick<T: Real>(values: &[T], offsets: &[u32], out: &mut [T]) {
    out.iter_mut().zip(offsets).for_each(|(out, &offset)| *out = values[offset as usize]);
}
