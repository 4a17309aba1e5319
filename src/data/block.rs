//! Rectangles of a dense matrix as `f64`, ready for a matrix product.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::row::Entry;
use super::{Matrix, Order, Values};
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::simd::vectorized;

/// The values in one rectangle of a product, so that it stays in the L2 cache.
const BLOCK_VALUES: usize = 1 << 15;

/// Some rows of a dense matrix, measured from an origin.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub(crate) matrix: &'a Matrix<'a>,
    pub(crate) rows: &'a [u32],
    pub(crate) origin: Option<&'a [f64]>,
}

impl Blocks<'_> {
    /// Sets `out` to the samples times `right`, which has a row for each feature.
    pub(crate) fn multiply(
        &self,
        right: MatRef<f64>,
        out: MatMut<f64>,
        control: &Control,
    ) -> Result<()> {
        self.product(false, right, out, control)
    }

    /// Sets `out` to the transposed samples times `right`, which has a row for each sample.
    pub(crate) fn multiply_transposed(
        &self,
        right: MatRef<f64>,
        out: MatMut<f64>,
        control: &Control,
    ) -> Result<()> {
        self.product(true, right, out, control)
    }

    fn product(
        &self,
        is_transposed: bool,
        right: MatRef<f64>,
        mut out: MatMut<f64>,
        control: &Control,
    ) -> Result<()> {
        let [samples, features] = self.block_shape();
        let (height, width) = if is_transposed { (features, samples) } else { (samples, features) };
        let work = out.nrows() * right.nrows() * (out.ncols() + 16) / 4;
        let tasks =
            (work / parallel::task_len(1)).min(out.nrows().div_ceil(height)).next_multiple_of(2);
        let mut parts = Vec::new();
        for rows in even_ranges(out.nrows(), tasks) {
            let part;
            (part, out) = out.split_at_row_mut(rows.len());
            parts.push((rows.start, part));
        }
        parallel::map(parts, |(first, mut out)| {
            let mut buffer = Vec::new();
            for rows in even_ranges(out.nrows(), out.nrows().div_ceil(height)) {
                for inner in even_ranges(right.nrows(), right.nrows().div_ceil(width)) {
                    let outer = first + rows.start..first + rows.end;
                    let left = match is_transposed {
                        true => self.read(inner.clone(), outer, &mut buffer).transpose(),
                        false => self.read(outer, inner.clone(), &mut buffer),
                    };
                    let sum = if inner.start == 0 { Accum::Replace } else { Accum::Add };
                    matmul(
                        out.as_mut().get_mut(rows.clone(), ..),
                        sum,
                        left,
                        right.get(inner, ..),
                        1.0,
                        Par::Seq,
                    );
                    control.check()?;
                }
            }
            Ok(())
        })?;
        Ok(())
    }

    /// A rectangle that is long in the direction in which the values lie together.
    fn block_shape(&self) -> [usize; 2] {
        if self.matrix.order() == Some(Order::Columns) {
            let height = self.rows.len().clamp(1, 512);
            return [height, BLOCK_VALUES / height];
        }
        let width = self.matrix.columns().min(1024);
        [BLOCK_VALUES / width, width]
    }

    /// A rectangle, in place if that can be, and otherwise copied into `buffer` in the matrix's own
    /// order. `samples` counts positions in `self.rows`.
    fn read<'b>(
        &'b self,
        samples: Range<usize>,
        columns: Range<usize>,
        buffer: &'b mut Vec<f64>,
    ) -> MatRef<'b, f64> {
        let (rows, width) = (&self.rows[samples], columns.len());
        if let (Values::F64(values), None, true) = (self.matrix.values(), self.origin, is_run(rows))
        {
            let (all_rows, all_columns) = (self.matrix.rows(), self.matrix.columns());
            let whole = match self.matrix.order() {
                Some(Order::Columns) => {
                    MatRef::from_column_major_slice(values, all_rows, all_columns)
                }
                _ => MatRef::from_row_major_slice(values, all_rows, all_columns),
            };
            return whole.submatrix(rows[0] as usize, columns.start, rows.len(), width);
        }
        buffer.resize(buffer.len().max(rows.len() * width), 0.0);
        let out = &mut buffer[..rows.len() * width];
        match self.matrix.values() {
            Values::F32(values) => self.copy(values, rows, columns, out),
            Values::F64(values) => self.copy(values, rows, columns, out),
            Values::U8(values) => self.copy(values, rows, columns, out),
        }
        match self.matrix.order() {
            Some(Order::Columns) => MatRef::from_column_major_slice(out, rows.len(), width),
            _ => MatRef::from_row_major_slice(out, rows.len(), width),
        }
    }

    fn copy<V: Entry>(&self, values: &[V], rows: &[u32], columns: Range<usize>, out: &mut [f64]) {
        let (height, width) = (self.matrix.rows(), self.matrix.columns());
        if self.matrix.order() == Some(Order::Columns) {
            let (first, is_run) = (rows[0] as usize, is_run(rows));
            return vectorized!(_ => for (k, out) in columns.zip(out.chunks_exact_mut(rows.len())) {
                let (column, shift) = (&values[k * height..], self.origin.map_or(0.0, |o| o[k]));
                if is_run {
                    out.iter_mut().zip(&column[first..]).for_each(|(out, x)| *out = x.wide() - shift);
                } else {
                    out.iter_mut().zip(rows).for_each(|(out, &i)| *out = column[i as usize].wide() - shift);
                }
            });
        }
        vectorized!(_ => for (&row, out) in rows.iter().zip(out.chunks_exact_mut(columns.len())) {
            let pairs = out.iter_mut().zip(&values[row as usize * width..][columns.clone()]);
            match self.origin {
                Some(origin) => pairs.zip(&origin[columns.clone()]).for_each(|((out, x), o)| *out = x.wide() - o),
                None => pairs.for_each(|(out, x)| *out = x.wide()),
            }
        })
    }
}

/// Whether the rows follow one another without a gap.
fn is_run(rows: &[u32]) -> bool {
    rows.iter().zip(&rows[1..]).fold(true, |run, (&row, &next)| run & (row + 1 == next))
}

/// Cuts `0..len` into `count` ranges of nearly equal length, or fewer if some would be empty.
pub(crate) fn even_ranges(len: usize, count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let count = count.clamp(1, len.max(1));
    (0..count).map(move |k| k * len / count..(k + 1) * len / count).filter(|part| !part.is_empty())
}
