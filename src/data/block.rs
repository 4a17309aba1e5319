//! Rectangles of a dense matrix as `f64`, ready for a matrix product.

use std::ops::Range;

use faer::MatRef;

use super::row::Entry;
use super::{Matrix, Order, Values};
use crate::simd::vectorized;

/// Some rows of a dense matrix, measured from an origin.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a> {
    pub(crate) matrix: &'a Matrix<'a>,
    pub(crate) rows: &'a [u32],
    pub(crate) origin: Option<&'a [f64]>,
}

impl Blocks<'_> {
    /// Copies a rectangle into `buffer`, in the matrix's own order, so that it reads long runs.
    /// `samples` counts positions in `self.rows`.
    pub(crate) fn read<'b>(
        &self,
        samples: Range<usize>,
        columns: Range<usize>,
        buffer: &'b mut Vec<f64>,
    ) -> MatRef<'b, f64> {
        let (rows, width) = (&self.rows[samples], columns.len());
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
            let first = rows[0] as usize;
            let is_run = rows.iter().zip(first..).all(|(&row, next)| row as usize == next);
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

/// Cuts `0..len` into `count` ranges of nearly equal length, or fewer if some would be empty.
pub(crate) fn even_ranges(len: usize, count: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let count = count.clamp(1, len.max(1));
    (0..count).map(move |k| k * len / count..(k + 1) * len / count).filter(|part| !part.is_empty())
}
