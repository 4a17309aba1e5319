//! Dense and CSR matrices, borrowed or owned.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::row::{Entries, Row};
use crate::error::{Error, Result, ensure, invalid};
use crate::simd::{Real, vectorized};
use crate::{memory, parallel};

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

impl From<Vec<f32>> for Values<'_> {
    fn from(values: Vec<f32>) -> Self {
        Self::F32(values.into())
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
#[serde(try_from = "Unchecked")]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    values: Values<'a>,
    layout: Layout<'a>,
}

/// A deserialised matrix, before it has passed the checks of the constructors.
#[derive(Deserialize)]
struct Unchecked {
    rows: usize,
    columns: usize,
    values: Values<'static>,
    layout: Layout<'static>,
}

impl TryFrom<Unchecked> for Matrix<'_> {
    type Error = Error;

    fn try_from(Unchecked { rows, columns, values, layout }: Unchecked) -> Result<Self> {
        Self::new(values, [rows, columns], layout)
    }
}

/// Some rows of a matrix.
#[derive(Clone, Copy)]
pub(crate) struct Subset<'a> {
    pub(crate) matrix: &'a Matrix<'a>,
    pub(crate) rows: &'a [u32],
}

impl<'a> Subset<'a> {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn chunks(self, len: usize) -> impl Iterator<Item = Self> {
        self.rows.chunks(len).map(move |rows| Self { rows, ..self })
    }

    /// The matrix rows at some places in this subset.
    pub(crate) fn rows_at(&self, places: &[u32]) -> Vec<u32> {
        places.iter().map(|&place| self.rows[place as usize]).collect()
    }
}

impl<'a> Matrix<'a> {
    /// A dense matrix that borrows its rows.
    pub fn from_rows<const N: usize>(rows: &'a [[f64; N]]) -> Result<Self> {
        Self::dense(rows.as_flattened(), [rows.len(), N], Order::Rows)
    }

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
        Self::new(values.into(), shape, Layout::Sparse { columns: columns.into(), starts })
    }

    fn new(values: Values<'a>, [rows, columns]: [usize; 2], layout: Layout<'a>) -> Result<Self> {
        let matrix = Self { rows, columns, values, layout };
        matrix.check_structure()?;
        Ok(if matrix.is_canonical() { matrix } else { matrix.canonical() })
    }

    /// Whether each row's columns ascend. That is so if every fall is at the start of a row.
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
            "X is a broken CSR matrix: its row starts (indptr) do not rise from 0 to its {stored} values in \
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

    /// The stored numbers, without a copy.
    pub fn into_values(self) -> Values<'a> {
        self.values
    }

    /// The column indices and row starts of a sparse matrix.
    pub fn sparsity(&self) -> Option<(&[u32], &[usize])> {
        match &self.layout {
            Layout::Dense(_) => None,
            Layout::Sparse { columns, starts } => Some((columns, starts)),
        }
    }

    /// How a dense matrix lies in memory.
    pub fn order(&self) -> Option<Order> {
        if let Layout::Dense(order) = self.layout { Some(order) } else { None }
    }

    pub(crate) fn row_numbers(&self) -> Vec<u32> {
        (0..self.rows as u32).collect()
    }

    pub(crate) fn subset<'s>(&'s self, rows: &'s [u32]) -> Subset<'s> {
        Subset { matrix: self, rows }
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

    /// An owned copy of some rows, in this matrix's precision. It is CSR if this matrix is, and
    /// otherwise lies row after row.
    pub(crate) fn select(&self, rows: &[u32]) -> Result<Matrix<'static>> {
        match self.values {
            Values::F32(_) => self.select_as::<f32>(rows),
            Values::F64(_) => self.select_as::<f64>(rows),
        }
    }

    fn select_as<V: Real>(&self, rows: &[u32]) -> Result<Matrix<'static>>
    where
        Values<'static>: From<Vec<V>>,
    {
        let width = self.columns;
        let (values, layout) = if self.sparsity().is_some() {
            let stored = rows.iter().map(|&row| self.row(row as usize).len()).sum::<usize>();
            memory::require(stored * (4 + size_of::<V>()) + 8 * rows.len())?;
            let (mut values, mut columns) =
                (Vec::with_capacity(stored), Vec::with_capacity(stored));
            let mut starts = vec![0];
            for &row in rows {
                self.row(row as usize).append_nonzeros(&mut columns, &mut values);
                starts.push(values.len());
            }
            (values, Layout::Sparse { columns: columns.into(), starts })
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
            (values, Layout::Dense(Order::Rows))
        };
        Ok(Matrix { rows: rows.len(), columns: width, values: values.into(), layout })
    }

    /// Adds all rows of `other` to a matrix that [`Self::select`] made, which becomes `f64`.
    pub(crate) fn append(&mut self, other: &Matrix) -> Result<()> {
        memory::require(24 * (self.values.len() + other.values.len()))?;
        if let Values::F32(values) = &self.values {
            self.values = Vec::from_iter(values.iter().map(|&value| f64::from(value))).into();
        }
        let Values::F64(values) = &mut self.values else { unreachable!("they were just widened") };
        let values = values.to_mut();
        for row in (0..other.rows).map(|row| other.row(row)) {
            if let Layout::Sparse { columns, starts } = &mut self.layout {
                row.append_nonzeros(columns.to_mut(), values);
                starts.push(values.len());
            } else {
                let start = values.len();
                values.resize(start + self.columns, 0.0);
                row.for_each(|column, value| values[start + column] = value);
            }
        }
        self.rows += other.rows;
        Ok(())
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

/// The values of a table whose size the caller chose.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>> {
    memory::zeros(rows.saturating_mul(columns))
}
