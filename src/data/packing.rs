//! The coordinates in which samples are packed. They follow the samples' content, not their storage.

use foldhash::HashMap;

use super::row::Row;
use super::{Matrix, Subset};
use crate::parallel;
use crate::simd::{dot, vectorized};

/// The share of nonzero entries below which sparse products are faster.
const SPARSE_DENSITY: f64 = 0.2;
/// The rows whose density and median are taken: of a few hundred rows, and of more. They are powers
/// of three, for [`median`].
const SURVEYED_ROWS: [usize; 2] = [9, 27];
/// The columns whose medians are taken together.
const SLAB: usize = 256;
/// The rows in which the use of each column is counted.
const COUNTED_ROWS: usize = 256;
/// Up to this many columns, all of them count as common.
const FEW_COLUMNS: usize = 256;

/// The point from which samples are measured.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Zero,
    /// About the median of a few rows, which an outlier cannot drag away. It keeps the digits of a
    /// column that lies far from zero, such as a timestamp.
    Central,
}

#[derive(Clone, Debug)]
pub(crate) enum Packing {
    /// Every feature, less the `origin`.
    Dense { origin: Vec<f64> },
    /// Only the nonzero features.
    Sparse {
        /// Their number in a typical sample.
        nonzeros: usize,
        /// The origin's few nonzero columns, ascending, with their values.
        offsets: Vec<(u32, f64)>,
    },
}

/// What a sample's rounding errors depend on.
#[derive(Clone, Copy)]
pub(crate) struct RowSize {
    /// Its squared distance from the origin.
    pub(crate) square: f64,
    /// At least the number of its packed entries that are not zero.
    pub(crate) entries: usize,
}

impl Packing {
    pub(crate) fn survey(matrix: &Matrix, rows: &[u32], origin: Origin) -> Self {
        let width = matrix.columns();
        if rows.is_empty() {
            return Self::Dense { origin: vec![0.0; width] };
        }
        let count = SURVEYED_ROWS[usize::from(rows.len() > 500)];
        let surveyed = spaced(Subset { matrix, rows }, count);
        let nonzeros = parallel::tabulate(count, matrix.row_len(), |k| surveyed[k].nonzeros());
        let nonzeros = nonzeros.iter().sum::<usize>() / count + 1;
        let centred = origin == Origin::Central;
        if width > 32 && (nonzeros as f64) < SPARSE_DENSITY * width as f64 {
            let offsets = if centred { offset_columns(&surveyed) } else { Vec::new() };
            return Self::Sparse { nonzeros, offsets };
        }
        let mut origin = vec![0.0; width];
        if centred {
            let slabs = (0..).step_by(8 * SLAB).zip(origin.chunks_mut(8 * SLAB));
            parallel::for_each(slabs, |(first, origin)| {
                let slabs = (first..).step_by(SLAB).zip(origin.chunks_mut(SLAB));
                slabs.for_each(|(first, origin)| median(&surveyed, first, origin));
            });
        }
        Self::Dense { origin }
    }

    /// The origin, if the packing is dense.
    pub(crate) fn origin(&self) -> Option<&[f64]> {
        match self {
            Self::Dense { origin } => Some(origin),
            Self::Sparse { .. } => None,
        }
    }

    /// The origin's nonzero columns, with their values.
    pub(crate) fn offsets(&self) -> Vec<(u32, f64)> {
        match self {
            Self::Dense { origin } => {
                (0..).zip(origin.iter().copied()).filter(|entry| entry.1 != 0.0).collect()
            }
            Self::Sparse { offsets, .. } => offsets.clone(),
        }
    }

    /// The packed entries of a typical sample.
    pub(crate) fn entries(&self) -> usize {
        match self {
            Self::Dense { origin } => origin.len(),
            Self::Sparse { nonzeros, .. } => *nonzeros,
        }
    }

    pub(crate) fn measure(&self, matrix: &Matrix, row: u32) -> RowSize {
        let row = matrix.row(row as usize);
        match self {
            Self::Sparse { offsets, .. } if offsets.is_empty() => {
                let square = vectorized!(_ => row.sum(|_, value| value * value));
                RowSize { square, entries: row.nonzeros() }
            }
            Self::Sparse { offsets, .. } => {
                let (mut columns, mut values) = (Vec::new(), Vec::<f64>::new());
                row.append_less(offsets, &mut columns, &mut values);
                RowSize { square: dot(&values, &values), entries: values.len() }
            }
            Self::Dense { origin } if row.len() == origin.len() => {
                let square = vectorized!(_ => row.squared_distance(origin));
                RowSize { square, entries: origin.len() }
            }
            Self::Dense { origin } => {
                let mut centred = vec![0.0; origin.len()];
                row.read(origin, &mut centred);
                RowSize { square: dot(&centred, &centred), entries: origin.len() }
            }
        }
    }
}

/// `count` of the rows, evenly spaced. If there are fewer, some come several times.
fn spaced<'a>(Subset { matrix, rows }: Subset<'a>, count: usize) -> Vec<Row<'a>> {
    (0..count).map(|k| matrix.row(rows[k * rows.len() / count] as usize)).collect()
}

/// In each column from `first` on, the median of the medians of three parts of the rows (Rousseeuw and Bassett
/// 1990). Unlike the true median it needs no sorting, and so it runs on whole vectors.
fn median(rows: &[Row], first: usize, out: &mut [f64]) {
    if let [row] = rows {
        return vectorized!(_ => row.read_from(first, out));
    }
    let ([mut b, mut c], len, third) = ([[0.0; SLAB]; 2], out.len(), rows.len() / 3);
    for (rows, out) in rows.chunks(third).zip([&mut *out, &mut b[..len], &mut c[..len]]) {
        median(rows, first, out);
    }
    vectorized!(_ => for ((a, &b), &c) in out.iter_mut().zip(&b).zip(&c) {
        *a = a.min(b).max(a.max(b).min(c));
    })
}

/// The columns in which most rows have about the same nonzero value, with that value.
fn offset_columns(rows: &[Row]) -> Vec<(u32, f64)> {
    let mut offsets = Vec::new();
    for row in &rows[..3] {
        row.for_each(|column, value| {
            let is_far = |other: &&Row| 16.0 * (other.get(column) - value).abs() > value.abs();
            if value != 0.0 && rows.iter().filter(is_far).nth(rows.len() / 8).is_none() {
                offsets.push((column as u32, value));
            }
        });
    }
    offsets.sort_by_key(|offset| offset.0);
    offsets.dedup_by_key(|offset| offset.0);
    offsets
}

/// The ascending columns of sparse samples that are used often enough to be multiplied as whole vectors.
pub(crate) fn common_columns(samples: Subset) -> Vec<u32> {
    let (rows, width) =
        (spaced(samples, COUNTED_ROWS.min(samples.len())), samples.matrix.columns());
    if width <= FEW_COLUMNS {
        return (0..width as u32).collect();
    }
    let mut counts = HashMap::<u32, usize>::default();
    let (mut columns, mut values) = (Vec::new(), Vec::<f64>::new());
    rows.iter().for_each(|row| row.append_nonzeros(&mut columns, &mut values));
    columns.into_iter().for_each(|column| *counts.entry(column).or_default() += 1);
    // A vector product over a panel costs as much as the scalar ones of one row in 16.
    let least = (rows.len() / 16).max(4);
    let mut common: Vec<u32> = counts.into_iter().filter(|c| c.1 >= least).map(|c| c.0).collect();
    common.sort_unstable();
    common
}
