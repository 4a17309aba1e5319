//! The coordinates in which samples are packed, chosen by their content and not their storage.

use foldhash::HashMap;

use super::Matrix;
use super::row::Row;
use crate::parallel;
use crate::simd::dot;

/// The share of nonzero entries below which sparse products are faster.
const SPARSE_DENSITY: f64 = 0.2;
/// The rows whose density and median are taken, and those whose columns are counted.
const SURVEYED_ROWS: usize = 31;
const COUNTED_ROWS: usize = 256;
/// Up to this many columns, all of them count as common.
const FEW_COLUMNS: usize = 256;

/// The point from which dense samples are measured.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Zero,
    /// The median of a few rows: an outlier cannot drag it away.
    Central,
}

#[derive(Clone, Debug)]
pub(crate) enum Packing {
    /// Every feature, measured from `origin`.
    Dense { origin: Vec<f64> },
    /// The nonzero features, of which a typical sample has `nonzeros`. The ascending `common`
    /// columns are used so often that they are worth multiplying as whole vectors.
    Sparse { nonzeros: usize, common: Vec<u32> },
}

impl Packing {
    pub(crate) fn survey(matrix: &Matrix, rows: &[u32], origin: Origin) -> Self {
        let (width, surveyed) = (matrix.columns(), spaced(matrix, rows, SURVEYED_ROWS));
        let count: f64 = surveyed.iter().map(|row| row.sum(|_, v| f64::from(v != 0.0))).sum();
        let nonzeros = count / surveyed.len().max(1) as f64;
        if width > 32 && nonzeros < SPARSE_DENSITY * width as f64 {
            let common = common_columns(&spaced(matrix, rows, COUNTED_ROWS), width);
            return Self::Sparse { nonzeros: nonzeros.ceil() as usize, common };
        }
        if origin == Origin::Zero || surveyed.is_empty() {
            return Self::Dense { origin: vec![0.0; width] };
        }
        let median = |column| {
            let mut values = [0.0; SURVEYED_ROWS];
            values.iter_mut().zip(&surveyed).for_each(|(value, row)| *value = row.get(column));
            *values[..surveyed.len()].select_nth_unstable_by(surveyed.len() / 2, f64::total_cmp).1
        };
        Self::Dense { origin: parallel::tabulate(width, 8 * SURVEYED_ROWS, median) }
    }

    pub(crate) fn origin(&self) -> Option<&[f64]> {
        match self {
            Self::Dense { origin } => Some(origin),
            Self::Sparse { .. } => None,
        }
    }

    /// The terms in the reduction of a typical pair of samples.
    pub(crate) fn terms(&self) -> usize {
        match self {
            Self::Dense { origin } => origin.len(),
            Self::Sparse { nonzeros, .. } => *nonzeros,
        }
    }

    /// The squared length of a sample in this packing.
    pub(crate) fn squared_norm(&self, matrix: &Matrix, row: u32) -> f64 {
        let row = matrix.row(row as usize);
        match self {
            Self::Sparse { .. } => row.sum(|_, value| value * value),
            Self::Dense { origin } if row.len() == origin.len() => row.squared_distance(origin),
            Self::Dense { origin } => {
                let mut centred = vec![0.0; origin.len()];
                row.read(origin, &mut centred);
                dot(&centred, &centred)
            }
        }
    }
}

/// Up to `count` of the rows, evenly spaced.
fn spaced<'a>(matrix: &'a Matrix, rows: &[u32], count: usize) -> Vec<Row<'a>> {
    let step = rows.len().div_ceil(count).max(1);
    rows.iter().step_by(step).map(|&row| matrix.row(row as usize)).collect()
}

fn common_columns(rows: &[Row], width: usize) -> Vec<u32> {
    if width <= FEW_COLUMNS {
        return (0..width as u32).collect();
    }
    let mut counts = HashMap::<u32, usize>::default();
    for row in rows {
        row.for_each(|column, value| {
            if value != 0.0 {
                *counts.entry(column as u32).or_default() += 1;
            }
        });
    }
    // A vector product over a panel costs as much as the scalar ones of one row in 16.
    let least = (rows.len() / 16).max(4);
    let mut common: Vec<u32> = counts.into_iter().filter(|c| c.1 >= least).map(|c| c.0).collect();
    common.sort_unstable();
    common
}
