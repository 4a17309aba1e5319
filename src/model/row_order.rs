//! Panels of queries that lie column after column, as those of a DataFrame do.

use crate::data::{Matrix, Order, Subset, Values};
use crate::error::Result;
use crate::memory;
use crate::simd::{Real, transpose_into};

/// A copy of the panel in row order, if its rows follow one another in a column-ordered matrix.
///
/// Reading one such row in place touches a cache line and often a page for each value, and a
/// prediction reads it more than once.
pub(super) fn in_row_order(Subset { matrix, rows }: Subset) -> Result<Option<Matrix<'static>>> {
    let is_run = || rows.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    if matrix.order() != Some(Order::Columns) || !is_run() {
        return Ok(None);
    }
    let values: Values = match matrix.values() {
        Values::F32(values) => transposed(values, matrix.rows(), rows)?.into(),
        Values::F64(values) => transposed(values, matrix.rows(), rows)?.into(),
        Values::U8(_) => return Ok(None),
    };
    Matrix::dense(values, [rows.len(), matrix.columns()], Order::Rows).map(Some)
}

fn transposed<V: Real>(values: &[V], height: usize, rows: &[u32]) -> Result<Vec<V>> {
    let pieces = Vec::from_iter(values.chunks(height).map(|column| &column[rows[0] as usize..]));
    let mut out = memory::zeros(rows.len() * pieces.len())?;
    transpose_into(&pieces, &mut Vec::from_iter(out.chunks_mut(pieces.len())), 0);
    Ok(out)
}
