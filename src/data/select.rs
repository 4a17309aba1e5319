//! Copies of some rows or columns of a matrix.

use super::row::Entry;
use super::{Matrix, Order, Subset, Values};
use crate::error::{Result, ensure};
use crate::simd::vectorized;
use crate::{memory, parallel};

impl Matrix<'_> {
    /// An owned copy of some rows, in this matrix's type. It is CSR if this matrix is, and
    /// otherwise lies row after row.
    pub(crate) fn select(&self, rows: &[u32]) -> Result<Matrix<'static>> {
        match self.values() {
            Values::F32(_) => self.select_as::<f32>(rows),
            Values::F64(_) => self.select_as::<f64>(rows),
            Values::U8(_) => self.select_as::<u8>(rows),
        }
    }

    /// A dense `f64` copy of some columns, in the order given.
    pub(crate) fn gather_columns(&self, columns: &[u32]) -> Result<Matrix<'static>> {
        let width = self.columns();
        ensure!(
            !columns.is_empty() && columns.iter().all(|&column| (column as usize) < width),
            "a set of columns must list at least one, and only those below {width}"
        );
        let mut values = super::zeros(self.rows(), columns.len())?;
        for (row, out) in values.chunks_mut(columns.len()).enumerate() {
            let row = self.row(row);
            out.iter_mut().zip(columns).for_each(|(out, &column)| *out = row.get(column as usize));
        }
        Matrix::dense(values, [self.rows(), columns.len()], Order::Rows)
    }

    pub(super) fn select_as<V: Entry>(&self, rows: &[u32]) -> Result<Matrix<'static>>
    where
        Values<'static>: From<Vec<V>>,
    {
        let width = self.columns();
        let (values, sparsity) = if self.sparsity().is_some() {
            let stored = rows.iter().map(|&row| self.row(row as usize).len()).sum::<usize>();
            memory::require(stored * (4 + size_of::<V>()) + 8 * rows.len())?;
            let (mut values, mut columns) =
                (Vec::with_capacity(stored), Vec::with_capacity(stored));
            let mut starts = vec![0];
            for &row in rows {
                self.row(row as usize).append_nonzeros(&mut columns, &mut values);
                starts.push(values.len());
            }
            (values, Some((columns, starts)))
        } else {
            // Fresh zeros are untouched pages, whose cost the threads then share.
            let (mut values, zeros) = (memory::zeros(rows.len() * width)?, vec![0.0; width]);
            let len = parallel::task_len(8 * width);
            parallel::for_each(
                rows.chunks(len).zip(values.chunks_mut(len * width)),
                |(rows, out)| {
                    vectorized!(_ => for (&row, out) in rows.iter().zip(out.chunks_exact_mut(width)) {
                        self.row(row as usize).read::<V>(&zeros, out);
                    })
                },
            );
            (values, None)
        };
        Ok(Matrix::of_checked(values.into(), sparsity, [rows.len(), width]))
    }
}

impl Subset<'_> {
    /// A copy of these rows in some ascending columns, in the same form as [`Matrix::select`] gives.
    pub(crate) fn select_columns(self, columns: &[u32]) -> Matrix<'static> {
        match self.matrix.values() {
            Values::F32(values) => self.select_columns_of(values, columns),
            Values::F64(values) => self.select_columns_of(values, columns),
            Values::U8(values) => self.select_columns_of(values, columns),
        }
    }

    fn select_columns_of<V: Entry>(self, stored: &[V], chosen: &[u32]) -> Matrix<'static>
    where
        Values<'static>: From<Vec<V>>,
    {
        let (Self { matrix, rows }, mut values) = (self, Vec::new());
        let shape = [rows.len(), chosen.len()];
        let (first, last) = (chosen[0], chosen[chosen.len() - 1]);
        let is_run = (last - first) as usize == chosen.len() - 1;
        let Some((own_columns, own_starts)) = matrix.sparsity() else {
            let (row_step, column_step) = match matrix.order() {
                Some(Order::Columns) => (1, matrix.rows()),
                _ => (matrix.columns(), 1),
            };
            values.reserve(rows.len() * chosen.len());
            for row in rows.iter().map(|&row| &stored[row as usize * row_step..]) {
                if is_run && column_step == 1 {
                    values.extend_from_slice(&row[first as usize..=last as usize]);
                } else {
                    values.extend(chosen.iter().map(|&column| row[column as usize * column_step]));
                }
            }
            return Matrix::of_checked(values.into(), None, shape);
        };
        let place = |column: u32| match is_run {
            true => (first..=last).contains(&column).then(|| column - first),
            false => chosen.binary_search(&column).ok().map(|place| place as u32),
        };
        let (mut columns, mut starts) = (Vec::new(), vec![0]);
        for &row in rows {
            for at in own_starts[row as usize]..own_starts[row as usize + 1] {
                if let Some(place) = place(own_columns[at]) {
                    columns.push(place);
                    values.push(stored[at]);
                }
            }
            starts.push(values.len());
        }
        Matrix::of_checked(values.into(), Some((columns, starts)), shape)
    }
}
