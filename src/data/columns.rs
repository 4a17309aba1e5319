//! Subsets of a matrix's columns, and copies of them.

use super::{Matrix, Order};
use crate::control::Control;
use crate::error::Result;
use crate::simd::vectorized;
use crate::{memory, parallel};

/// Ascending columns, each of which finds its position in constant time. It takes under two bits
/// for each column of the matrix, so hashed features cost little.
pub(crate) struct ColumnSet {
    columns: Vec<u32>,
    /// One bit for each column of the matrix.
    words: Vec<u64>,
    /// The bits that are set before each word.
    ranks: Vec<u32>,
}

impl ColumnSet {
    /// The given columns, in any order, of a matrix of this `width`.
    pub(crate) fn new(columns: impl IntoIterator<Item = usize>, width: usize) -> Result<Self> {
        let mut words: Vec<u64> = memory::zeros(width.div_ceil(64))?;
        columns.into_iter().for_each(|k| words[k / 64] |= 1 << (k % 64));
        let (mut columns, mut ranks) = (Vec::new(), memory::zeros(words.len())?);
        for (index, &word) in words.iter().enumerate().filter(|word| *word.1 != 0) {
            ranks[index] = columns.len() as u32;
            let mut rest = word;
            while rest != 0 {
                columns.push(64 * index as u32 + rest.trailing_zeros());
                rest &= rest - 1;
            }
        }
        Ok(Self { columns, words, ranks })
    }

    /// The columns in which some of the `rows` of a sparse matrix store a value.
    pub(crate) fn stored(matrix: &Matrix, rows: &[u32]) -> Result<Self> {
        let (columns, starts) = matrix.sparsity().expect("the matrix is sparse");
        let of_row = |&row: &u32| &columns[starts[row as usize]..starts[row as usize + 1]];
        Self::new(rows.iter().flat_map(of_row).map(|&k| k as usize), matrix.columns())
    }

    pub(crate) fn columns(&self) -> &[u32] {
        &self.columns
    }

    pub(crate) fn len(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub(crate) fn position(&self, column: usize) -> Option<usize> {
        self.contains(column).then(|| self.rank(column) as usize)
    }

    #[inline(always)]
    fn contains(&self, column: usize) -> bool {
        self.words[column / 64] >> (column % 64) & 1 != 0
    }

    /// The position of a column that is in the set.
    #[inline(always)]
    pub(super) fn rank(&self, column: usize) -> u32 {
        self.ranks[column / 64]
            + (self.words[column / 64] & ((1 << (column % 64)) - 1)).count_ones()
    }

    /// These columns of some rows, as a dense matrix in row order. The set must not be empty.
    pub(crate) fn copy_dense(
        &self,
        matrix: &Matrix,
        rows: &[u32],
        control: &Control,
    ) -> Result<Matrix<'static>> {
        let (width, mut values) = (self.len(), memory::zeros(rows.len() * self.len())?);
        let len = parallel::task_len(8 * width.max(matrix.row_len() / 8));
        parallel::map(rows.chunks(len).zip(values.chunks_mut(len * width)), |(rows, out)| {
            for (&row, out) in rows.iter().zip(out.chunks_exact_mut(width)) {
                let row = matrix.row(row as usize);
                if matrix.sparsity().is_some() {
                    row.for_each(|k, x| self.position(k).into_iter().for_each(|k| out[k] = x));
                } else {
                    out.iter_mut().zip(&self.columns).for_each(|(x, &k)| *x = row.get(k as usize));
                }
            }
            control.check()
        })?;
        Matrix::dense(values, [rows.len(), width], Order::Rows)
    }

    /// What some rows store in these columns, as a CSR matrix. The set must not be empty.
    pub(crate) fn copy_sparse(
        &self,
        matrix: &Matrix,
        rows: &[u32],
        control: &Control,
    ) -> Result<Matrix<'static>> {
        let (mut columns, mut values, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        let len = parallel::task_len(matrix.row_len());
        for rows in rows.chunks(len) {
            let stored: usize = rows.iter().map(|&row| matrix.row(row as usize).len()).sum();
            let mut end = values.len();
            memory::require(24 * (end + stored))?;
            columns.resize(end + stored, 0);
            values.resize(end + stored, 0.0);
            // Every entry is written, and the end moves on past those that are kept: no branch.
            vectorized!(_ => for &row in rows {
                matrix.row(row as usize).for_each(#[inline(always)] |column, value| {
                    (columns[end], values[end]) = (self.rank(column), value);
                    end += usize::from(self.contains(column));
                });
                starts.push(end);
            });
            columns.truncate(end);
            values.truncate(end);
            control.check()?;
        }
        Matrix::sparse(values, columns, starts, [rows.len(), self.len()])
    }

    /// The nonzero values of some rows, column by column: row k of the CSR result is column k of
    /// the set. Neither the set nor `rows` may be empty.
    pub(crate) fn copy_transposed(
        &self,
        matrix: &Matrix,
        rows: &[u32],
        control: &Control,
    ) -> Result<Matrix<'static>> {
        let mut starts: Vec<usize> = memory::zeros(self.len() + 1)?;
        self.for_each_nonzero(matrix, rows, control, |_, k, _| starts[k + 1] += 1)?;
        (0..self.len()).for_each(|k| starts[k + 1] += starts[k]);
        let (mut ends, stored) = (starts.clone(), starts[self.len()]);
        let mut samples: Vec<u32> = memory::zeros(stored)?;
        let mut values: Vec<f64> = memory::zeros(stored)?;
        self.for_each_nonzero(matrix, rows, control, |sample, k, value| {
            (samples[ends[k]], values[ends[k]]) = (sample as u32, value);
            ends[k] += 1;
        })?;
        Matrix::sparse(values, samples, starts, [self.len(), rows.len()])
    }

    /// Visits each nonzero value in these columns, with its positions in `rows` and in the set.
    pub(crate) fn for_each_nonzero(
        &self,
        matrix: &Matrix,
        rows: &[u32],
        control: &Control,
        mut visit: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let len = parallel::task_len(matrix.row_len());
        for (first, rows) in (0..).step_by(len).zip(rows.chunks(len)) {
            vectorized!(_ => for (sample, &row) in (first..).zip(rows) {
                matrix.row(row as usize).for_each(#[inline(always)] |column, value| {
                    if let Some(k) = self.position(column).filter(|_| value != 0.0) {
                        visit(sample, k, value);
                    }
                });
            });
            control.check()?;
        }
        Ok(())
    }
}
