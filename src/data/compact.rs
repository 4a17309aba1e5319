//! A copy of a matrix without the zeros that would otherwise be read again and again.

use super::row::Entry;
use super::{ColumnSet, Matrix, Values};
use crate::control::Control;
use crate::error::Result;
use crate::{memory, parallel};

/// A sparse matrix drops its empty columns if at most one column in this many is used.
const COLUMNS_PER_USED: usize = 8;

/// A CSR matrix with the same nonzero values as another, on which products come out the same.
pub(crate) struct Compact<'a> {
    pub(crate) matrix: Matrix<'a>,
    /// The original number of each column, if any were dropped.
    pub(crate) columns: Option<ColumnSet>,
}

impl<'a> Compact<'a> {
    /// The CSR form of a dense matrix.
    pub(crate) fn of_dense(matrix: &Matrix, control: &Control) -> Result<Self> {
        match matrix.values() {
            Values::U8(_) => Self::of_dense_as::<u8>(matrix, control),
            _ => Self::of_dense_as::<f64>(matrix, control),
        }
    }

    fn of_dense_as<V: Entry>(matrix: &Matrix, control: &Control) -> Result<Self>
    where
        Values<'a>: From<Vec<V>>,
    {
        let len = parallel::task_len(4 * matrix.columns());
        let parts = parallel::map((0..matrix.rows()).step_by(len), |first| {
            let (mut columns, mut values, mut ends) = (Vec::new(), Vec::<V>::new(), Vec::new());
            for row in first..matrix.rows().min(first + len) {
                matrix.row(row).append_nonzeros(&mut columns, &mut values);
                ends.push(values.len());
            }
            memory::require(24 * values.len() * (matrix.rows() / len + 1))?;
            control.check().map(|()| (columns, values, ends))
        })?;
        let (mut columns, mut values, mut starts) = (Vec::new(), Vec::<V>::new(), vec![0]);
        for part in parts {
            starts.extend(part.2.into_iter().map(|end| values.len() + end));
            columns.extend(part.0);
            values.extend(part.1);
        }
        let matrix = Matrix::sparse(values, columns, starts, [matrix.rows(), matrix.columns()])?;
        Ok(Self { matrix, columns: None })
    }

    /// A sparse matrix without its empty columns, if those are most of them, as with hashed
    /// features. It borrows the values.
    pub(crate) fn of_sparse(matrix: &'a Matrix) -> Result<Option<Self>> {
        let Some((columns, starts)) = matrix.sparsity() else { return Ok(None) };
        let used = ColumnSet::new(columns.iter().map(|&k| k as usize), matrix.columns())?;
        if !(1..=matrix.columns() / COLUMNS_PER_USED).contains(&used.len()) {
            return Ok(None);
        }
        memory::require(4 * columns.len() + 8 * starts.len())?;
        let position = |&column: &u32| used.position(column as usize).unwrap_or(0) as u32;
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
