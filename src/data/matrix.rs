//! Dense and CSR matrices, borrowed or owned.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::row::{Entries, Entry, Row};
use crate::error::{Error, Result, ensure, invalid};
use crate::simd::vectorized;
use crate::{memory, parallel};

/// Squares and their sums stay finite below this.
const LARGEST_VALUE: f64 = 1e150;

/// The numbers of a matrix, in the type that they came in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Values<'a> {
    /// Single precision.
    F32(Cow<'a, [f32]>),
    /// Double precision.
    F64(Cow<'a, [f64]>),
    /// Bytes, such as the bits or counts of a fingerprint.
    U8(Cow<'a, [u8]>),
}

impl Values<'_> {
    /// A copy in `f64`.
    pub(crate) fn widened(&self) -> Vec<f64> {
        match self {
            Self::F32(values) => values.iter().map(|value| value.wide()).collect(),
            Self::F64(values) => values.to_vec(),
            Self::U8(values) => values.iter().map(|value| value.wide()).collect(),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
            Self::U8(values) => values.len(),
        }
    }
}

macro_rules! values_from {
    ($($variant:ident: $entry:ty),+) => {$(
        impl<'a> From<&'a [$entry]> for Values<'a> {
            fn from(values: &'a [$entry]) -> Self {
                Self::$variant(values.into())
            }
        }

        impl From<Vec<$entry>> for Values<'_> {
            fn from(values: Vec<$entry>) -> Self {
                Self::$variant(values.into())
            }
        }
    )+};
}
values_from!(F32: f32, F64: f64, U8: u8);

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

    /// A matrix of values that come from a checked one. It is CSR if it has columns and starts.
    pub(super) fn of_checked(
        values: Values<'a>,
        sparsity: Option<(Vec<u32>, Vec<usize>)>,
        [rows, columns]: [usize; 2],
    ) -> Self {
        let layout = sparsity.map_or(Layout::Dense(Order::Rows), |(columns, starts)| {
            Layout::Sparse { columns: columns.into(), starts }
        });
        Self { rows, columns, values, layout }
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
            Values::U8(values) => Row::U8(self.entries(values, row)),
        }
    }

    /// Of a square matrix: the row, or the column if that is what lies together in memory.
    pub(crate) fn contiguous_line(&self, index: usize) -> Row<'_> {
        let span = index * self.rows..(index + 1) * self.rows;
        match &self.values {
            _ if self.sparsity().is_some() => self.row(index),
            Values::F32(values) => Row::F32(Entries::Contiguous(&values[span])),
            Values::F64(values) => Row::F64(Entries::Contiguous(&values[span])),
            Values::U8(values) => Row::U8(Entries::Contiguous(&values[span])),
        }
    }

    #[inline(always)]
    fn entries<'s, V: Entry>(&'s self, values: &'s [V], row: usize) -> Entries<'s, V> {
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

    /// Adds all rows of `other` to a matrix that [`Self::select`] made, which becomes `f64`.
    pub(crate) fn append(&mut self, other: &Matrix) -> Result<()> {
        memory::require(24 * (self.values.len() + other.values.len()))?;
        if !matches!(self.values, Values::F64(_)) {
            self.values = self.values.widened().into();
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
        self.find_in(None, acceptable)
    }

    /// [`Self::find`] in some ascending columns, or in all.
    pub(crate) fn find_in(
        &self,
        columns: Option<&[u32]>,
        acceptable: impl Fn(f64) -> bool + Sync,
    ) -> Option<(usize, usize, f64)> {
        fn all<V: Entry>(values: &[V], acceptable: &(impl Fn(f64) -> bool + Sync)) -> bool {
            let parts: Vec<_> = values.chunks(1 << 16).collect();
            let verdict = |k: usize| vectorized!(_ => parts[k].iter().fold(true, |ok, v| ok & acceptable(v.wide())));
            !parallel::tabulate(parts.len(), 1 << 16, verdict).contains(&false)
        }
        let clean = match &self.values {
            Values::F32(values) => all(values, &acceptable),
            Values::F64(values) => all(values, &acceptable),
            Values::U8(values) => {
                (0..=u8::MAX).all(|byte| acceptable(byte.wide())) || all(values, &acceptable)
            }
        };
        if clean {
            return None;
        }
        let is_wanted = |k: usize| columns.is_none_or(|own| own.binary_search(&(k as u32)).is_ok());
        (0..self.rows).find_map(|row| {
            let mut found = None;
            self.row(row).for_each(|column, value| {
                let is_bad = !acceptable(value) && is_wanted(column);
                found = found.or(is_bad.then_some((row, column, value)));
            });
            found
        })
    }
}

/// The values of a table whose size the caller chose.
pub(crate) fn zeros(rows: usize, columns: usize) -> Result<Vec<f64>> {
    memory::zeros(rows.saturating_mul(columns))
}
