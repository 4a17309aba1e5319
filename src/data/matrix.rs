//! Dense and CSR matrices, borrowed or owned.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::row::{Entries, Row};
use crate::error::{Result, ensure, invalid};
use crate::parallel;
use crate::simd::{Real, vectorized};

/// Squares and their sums stay finite below this.
const LARGEST_VALUE: f64 = 1e150;

/// The numbers of a matrix, in either precision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Values<'a> {
    /// Single precision.
    F32(Cow<'a, [f32]>),
    /// Double precision.
    F64(Cow<'a, [f64]>),
}

impl Values<'_> {
    fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(values: &'a [f32]) -> Self {
        Self::F32(values.into())
    }
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(values: &'a [f64]) -> Self {
        Self::F64(values.into())
    }
}

impl From<Vec<f64>> for Values<'_> {
    fn from(values: Vec<f64>) -> Self {
        Self::F64(values.into())
    }
}

/// How a dense matrix lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Row after row, as in C.
    Rows,
    /// Column after column, as in Fortran.
    Columns,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Layout<'a> {
    Dense(Order),
    Sparse { columns: Cow<'a, [u32]>, starts: Vec<usize> },
}

/// Samples in rows and features in columns. It never modifies or copies borrowed values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    values: Values<'a>,
    layout: Layout<'a>,
}

impl<'a> Matrix<'a> {
    /// A dense matrix of the shape `[rows, columns]`.
    pub fn dense(values: impl Into<Values<'a>>, shape: [usize; 2], order: Order) -> Result<Self> {
        Self::new(values.into(), shape, Layout::Dense(order))
    }

    /// A CSR matrix: row `i` holds the `values` and `columns` at `starts[i]..starts[i + 1]`. If the
    /// columns of a row do not ascend, it is a sorted copy, with repeated entries added up.
    pub fn sparse(
        values: impl Into<Values<'a>>,
        columns: impl Into<Cow<'a, [u32]>>,
        starts: Vec<usize>,
        shape: [usize; 2],
    ) -> Result<Self> {
        let matrix =
            Self::new(values.into(), shape, Layout::Sparse { columns: columns.into(), starts })?;
        Ok(if matrix.is_canonical() { matrix } else { matrix.canonical() })
    }

    fn new(values: Values<'a>, [rows, columns]: [usize; 2], layout: Layout<'a>) -> Result<Self> {
        let matrix = Self { rows, columns, values, layout };
        matrix.check_structure()?;
        Ok(matrix)
    }

    /// Whether each row's columns ascend: whether they fall only where a row starts.
    fn is_canonical(&self) -> bool {
        self.sparsity().is_none_or(|(columns, starts)| {
            let pairs = columns.iter().zip(columns.get(1..).unwrap_or_default());
            let falls: usize = vectorized!(_ => pairs.map(|(a, b)| usize::from(a >= b)).sum());
            let joints = starts.windows(2).filter(|span| 0 < span[0] && span[0] < span[1]);
            falls == joints.filter(|span| columns[span[0] - 1] >= columns[span[0]]).count()
        })
    }

    fn canonical(&self) -> Self {
        let (mut values, mut columns, mut starts) = (Vec::<f64>::new(), Vec::new(), vec![0]);
        let mut entries = Vec::new();
        for row in 0..self.rows {
            entries.clear();
            self.row(row).for_each(|column, value| entries.push((column as u32, value)));
            entries.sort_by_key(|entry| entry.0);
            for repeats in entries.chunk_by(|a, b| a.0 == b.0) {
                columns.push(repeats[0].0);
                values.push(repeats.iter().map(|entry| entry.1).sum());
            }
            starts.push(values.len());
        }
        let layout = Layout::Sparse { columns: columns.into(), starts };
        Self { values: values.into(), layout, ..*self }
    }

    fn check_structure(&self) -> Result<()> {
        let (rows, width, stored) = (self.rows, self.columns, self.values.len());
        ensure!(
            rows <= i32::MAX as usize && (1..=u32::MAX as usize).contains(&width),
            "X has the shape ({rows}, {width}); it needs 1 to 2^32 - 1 columns and under 2^31 rows"
        );
        let Layout::Sparse { columns, starts } = &self.layout else {
            ensure!(rows * width == stored, "X has {stored} values, not {rows} x {width}");
            return Ok(());
        };
        ensure!(
            starts.len() == rows + 1
                && starts.is_sorted()
                && (starts[0], starts[rows], columns.len()) == (0, stored, stored),
            "X is a broken CSR matrix: its indptr does not rise from 0 to its {stored} values in \
             {rows} steps"
        );
        let last = vectorized!(_ => columns.iter().fold(0, |last, &k| last.max(k))) as usize;
        ensure!(last < width, "X is a broken CSR matrix: it has column indices outside 0..{width}");
        Ok(())
    }

    /// The number of samples.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of features.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The stored numbers.
    pub fn values(&self) -> &Values<'a> {
        &self.values
    }

    /// How it lies in memory, if it is dense.
    pub fn order(&self) -> Option<Order> {
        match self.layout {
            Layout::Dense(order) => Some(order),
            Layout::Sparse { .. } => None,
        }
    }

    /// The column indices and row starts of a sparse matrix.
    pub fn sparsity(&self) -> Option<(&[u32], &[usize])> {
        match &self.layout {
            Layout::Dense(_) => None,
            Layout::Sparse { columns, starts } => Some((columns, starts)),
        }
    }

    /// The mean number of values stored per row, rounded up.
    pub(crate) fn row_len(&self) -> usize {
        self.values.len().div_ceil(self.rows.max(1))
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> Row<'_> {
        match &self.values {
            Values::F32(values) => Row::F32(self.entries(values, row)),
            Values::F64(values) => Row::F64(self.entries(values, row)),
        }
    }

    /// Of a square matrix: the row, or the column if that is what lies together in memory.
    pub(crate) fn contiguous_line(&self, index: usize) -> Row<'_> {
        let span = index * self.rows..(index + 1) * self.rows;
        match &self.values {
            _ if self.sparsity().is_some() => self.row(index),
            Values::F32(values) => Row::F32(Entries::Contiguous(&values[span])),
            Values::F64(values) => Row::F64(Entries::Contiguous(&values[span])),
        }
    }

    #[inline(always)]
    fn entries<'s, V: Real>(&'s self, values: &'s [V], row: usize) -> Entries<'s, V> {
        match &self.layout {
            Layout::Dense(Order::Rows) => {
                Entries::Contiguous(&values[row * self.columns..][..self.columns])
            }
            Layout::Dense(Order::Columns) => Entries::Strided(&values[row..], self.rows),
            Layout::Sparse { columns, starts } => {
                let span = starts[row]..starts[row + 1];
                Entries::Sparse(&columns[span.clone()], &values[span])
            }
        }
    }

    /// An owned `f64` copy of some rows: CSR if this matrix is, else row after row.
    pub(crate) fn select(&self, rows: &[u32]) -> Matrix<'static> {
        let layout = match self.layout {
            Layout::Dense(_) => Layout::Dense(Order::Rows),
            Layout::Sparse { .. } => Layout::Sparse { columns: Vec::new().into(), starts: vec![0] },
        };
        let mut copy = Matrix { rows: 0, columns: self.columns, values: Vec::new().into(), layout };
        copy.extend(self, rows);
        copy
    }

    /// Adds all rows of `other` to a matrix that [`Self::select`] made.
    pub(crate) fn append(&mut self, other: &Matrix) {
        self.extend(other, &Vec::from_iter(0..other.rows as u32));
    }

    fn extend(&mut self, other: &Matrix, rows: &[u32]) {
        let Values::F64(values) = &mut self.values else { unreachable!("selected rows are f64") };
        let (values, width) = (values.to_mut(), self.columns);
        self.rows += rows.len();
        if let Layout::Sparse { columns, starts } = &mut self.layout {
            for &row in rows {
                other.row(row as usize).append_nonzeros(columns.to_mut(), values);
                starts.push(values.len());
            }
            return;
        }
        // Fresh zeros are untouched pages, whose cost the threads then share.
        let (mut added, len) = (vec![0.0; rows.len() * width], parallel::task_len(8 * width));
        parallel::for_each(rows.chunks(len).zip(added.chunks_mut(len * width)), |(rows, out)| {
            for (&row, out) in rows.iter().zip(out.chunks_exact_mut(width)) {
                other.row(row as usize).for_each(|column, value| out[column] = value);
            }
        });
        if values.is_empty() { *values = added } else { values.append(&mut added) }
    }

    /// Refuses NaN, infinity and values whose squares overflow.
    pub(crate) fn check_finite(&self) -> Result<()> {
        let Some((row, column, value)) = self.find(|value| value.abs() < LARGEST_VALUE) else {
            return Ok(());
        };
        let place = format!("at row {row}, column {column}");
        Err(match value {
            _ if value.is_nan() => {
                invalid!("X contains NaN {place}; impute or drop missing values")
            }
            _ if value.is_infinite() => invalid!("X contains infinity ({value}) {place}"),
            _ => invalid!("X contains {value:e} {place}, which overflows a kernel; scale the data"),
        })
    }

    /// Refuses data so small throughout that its squares underflow.
    pub(crate) fn check_not_vanishing(&self) -> Result<()> {
        let sizeable = |row| self.row(row).sum(|_, value| value.abs()) >= 1.0 / LARGEST_VALUE;
        if !(0..self.rows).any(sizeable)
            && let Some((_, _, value)) = self.find(|value| value == 0.0)
        {
            return Err(invalid!(
                "X has only tiny values, such as {value:e}, which underflow a kernel; scale it"
            ));
        }
        Ok(())
    }

    /// The row, column and value of the first stored entry that is not `acceptable`.
    pub(crate) fn find(
        &self,
        acceptable: impl Fn(f64) -> bool + Sync,
    ) -> Option<(usize, usize, f64)> {
        fn all<V: Real>(values: &[V], acceptable: &(impl Fn(f64) -> bool + Sync)) -> bool {
            let parts: Vec<_> = values.chunks(1 << 16).collect();
            let verdict = |k: usize| vectorized!(_ => parts[k].iter().fold(true, |ok, v| ok & acceptable(v.wide())));
            !parallel::tabulate(parts.len(), 1 << 16, verdict).contains(&false)
        }
        let clean = match &self.values {
            Values::F32(values) => all(values, &acceptable),
            Values::F64(values) => all(values, &acceptable),
        };
        if clean {
            return None;
        }
        (0..self.rows).find_map(|row| {
            let mut found = None;
            self.row(row).for_each(|column, value| {
                found = found.or((!acceptable(value)).then_some((row, column, value)));
            });
            found
        })
    }
}

/// The values of a table whose size the caller chose: an error, not an abort, if it is too large.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>> {
    bytemuck::try_zeroed_vec(rows.saturating_mul(columns)).map_err(|()| {
        invalid!("{rows} x {columns} results do not fit in memory; ask for fewer at a time")
    })
}
