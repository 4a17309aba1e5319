//! From column order to row order, for input whose rows would be slow to read in place.

use super::PANEL;
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::simd::{Real, transpose_into};

/// Writes the `values` of so many `rows`, which lie column after column, to `out` row after row.
pub(crate) fn copy_by_rows<V: Real>(
    values: &[V],
    rows: usize,
    out: &mut [V],
    control: &Control,
) -> Result<()> {
    let width = values.len() / rows;
    parallel::run(control, 8.0 * values.len() as f64, || {
        // A task writes a panel of whole rows, and reads its short piece of each column.
        parallel::map((0..).step_by(PANEL).zip(out.chunks_mut(PANEL * width)), |(first, out)| {
            let mut out = Vec::from_iter(out.chunks_mut(width));
            for (start, columns) in (0..).step_by(PANEL).zip(values.chunks(PANEL * rows)) {
                let pieces = Vec::from_iter(columns.chunks(rows).map(|column| &column[first..]));
                transpose_into(&pieces, &mut out, start);
            }
            control.check()
        })
    })?;
    Ok(())
}
