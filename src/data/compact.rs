//! A copy of a matrix without the zeros that would otherwise be read again and again.

use super::row::Entry;
use super::{ColumnSet, Matrix, Order, Values};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::simd::vectorized;
use crate::{memory, parallel};

/// A sparse matrix drops its empty columns if at most one column in this many is used.
const COLUMNS_PER_USED: usize = 2;
/// The values that are looked at to tell whether a dense matrix is mostly zeros.
const SURVEYED_VALUES: usize = 1024;

/// A CSR matrix with the same nonzero values as another, on which products come out the same.
pub(crate) struct Compact<'a> {
    pub(crate) matrix: Matrix<'a>,
    /// The original number of each column, if any were dropped.
    pub(crate) columns: Option<ColumnSet>,
}

impl<'a> Compact<'a> {
    /// [`Self::of_dense`], if a survey of the matrix shows that the linear machines gain from it.
    pub(crate) fn if_mostly_zeros(matrix: &Matrix, control: &Control) -> Result<Option<Self>> {
        let (rows, columns, tuning) = (matrix.rows(), matrix.columns(), &control.tuning.linear);
        if matrix.order().is_none() || columns <= tuning.widest_packed_row {
            return Ok(None);
        }
        let (surveyed, mut random) =
            (SURVEYED_VALUES.min(rows * columns / 16), fastrand::Rng::with_seed(0));
        let values =
            (0..surveyed).map(|_| matrix.row(random.usize(..rows)).get(random.usize(..columns)));
        let most = (tuning.sparse_input_share * surveyed as f64) as usize;
        if values.filter(|&value| value != 0.0).take(most).count() == most {
            return Ok(None);
        }
        control.recorder.path("dense input made sparse");
        Self::of_dense(matrix, control).map(Some)
    }

    /// The CSR form of a dense matrix, which must have some rows.
    pub(crate) fn of_dense(matrix: &Matrix, control: &Control) -> Result<Self> {
        let matrix = match matrix.values() {
            Values::F32(values) => by_rows(matrix, values, control)?,
            Values::F64(values) => by_rows(matrix, values, control)?,
            Values::U8(values) => by_rows(matrix, values, control)?,
        };
        Ok(Self { matrix, columns: None })
    }

    /// A sparse matrix without its empty columns, if those are most of them, as with hashed
    /// features. It borrows the values.
    pub(crate) fn of_sparse(matrix: &'a Matrix) -> Result<Option<Self>> {
        let Some((columns, starts)) = matrix.sparsity() else { return Ok(None) };
        let (width, indices) = (matrix.columns(), || columns.iter().map(|&k| k as usize));
        // A few values for each column usually show that too many of them are used.
        let mut used = ColumnSet::new(indices().take(8 * width), width)?;
        if used.len() <= width / COLUMNS_PER_USED && columns.len() > 8 * width {
            used = ColumnSet::new(indices(), width)?;
        }
        if !(1..=width / COLUMNS_PER_USED).contains(&used.len()) {
            return Ok(None);
        }
        memory::require(4 * columns.len() + 8 * starts.len())?;
        let position = |&column: &u32| used.rank(column as usize);
        let values: Values = match matrix.values() {
            Values::F32(values) => values[..].into(),
            Values::F64(values) => values[..].into(),
            Values::U8(values) => values[..].into(),
        };
        let columns = Vec::from_iter(columns.iter().map(position));
        let matrix = Matrix::sparse(values, columns, starts.to_vec(), [matrix.rows(), used.len()])?;
        Ok(Some(Self { matrix, columns: Some(used) }))
    }
}

/// The CSR form of a dense matrix with these `values`, in their precision.
fn by_rows<V: Entry>(matrix: &Matrix, values: &[V], control: &Control) -> Result<Matrix<'static>>
where
    Values<'static>: From<Vec<V>>,
{
    let rows = matrix.rows();
    if matrix.order() == Some(Order::Rows) {
        return nonzeros(values, matrix.columns(), control);
    }
    let columns = nonzeros(values, rows, control)?;
    let copy = ColumnSet::new(0..rows, rows)?.copy_transposed(
        &columns,
        &columns.row_numbers(),
        control,
    )?;
    copy.select_as::<V>(&copy.row_numbers())
}

/// The CSR matrix whose rows are these values, `width` at a time.
fn nonzeros<V: Entry>(values: &[V], width: usize, control: &Control) -> Result<Matrix<'static>>
where
    Values<'static>: From<Vec<V>>,
{
    let parts = parallel::map(values.chunks(width * parallel::task_len(2 * width)), |values| {
        let (mut columns, mut found, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for row in values.chunks(width) {
            let room = columns.try_reserve(width).and(found.try_reserve(width));
            room.map_err(|_| Error::OutOfMemory(12 * (found.len() + width)))?;
            vectorized!(_ => for (first, values) in (0..).step_by(64).zip(row.chunks(64)) {
                let bit = |(k, value): (usize, &V)| u64::from(value.wide() != 0.0) << k;
                let mut bits = match values.first_chunk::<64>() {
                    Some(values) => values.iter().enumerate().map(bit).fold(0, |a, b| a | b),
                    None => values.iter().enumerate().map(bit).fold(0, |a, b| a | b),
                };
                while bits != 0 {
                    columns.push(first + bits.trailing_zeros());
                    found.push(values[bits.trailing_zeros() as usize]);
                    bits &= bits - 1;
                }
            });
            ends.push(found.len());
        }
        control.check().map(|()| (columns, found, ends))
    })?;
    let stored = parts.iter().map(|part| part.1.len()).sum();
    memory::require(12 * stored)?;
    let (mut columns, mut found, mut starts) =
        (Vec::with_capacity(stored), Vec::<V>::with_capacity(stored), vec![0]);
    for part in parts {
        starts.extend(part.2.iter().map(|end| found.len() + end));
        columns.extend(part.0);
        found.extend(part.1);
    }
    Matrix::sparse(found, columns, starts, [values.len() / width, width])
}
