//! The steps of a saved pipeline, which turn a query into the row that the functions see.

use super::Model;
use crate::control::Control;
use crate::data::{Matrix, Order};
use crate::error::{Result, ensure};
use crate::memory;
use crate::simd::{all_finite, dot};

/// [`Step::Normalize`] leaves a shorter row as it is, as scikit-learn does.
const SMALLEST_NORM: f64 = 10.0 * f64::EPSILON;

/// A way to measure a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The sum of absolute values.
    L1,
    /// The Euclidean length.
    L2,
    /// The largest absolute value.
    Max,
}

/// One operation on a row. Scalers, imputers, projections and selectors are a few of these each.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Adds an amount to each column.
    Shift(Vec<f64>),
    /// Multiplies each column by a factor.
    Scale(Vec<f64>),
    /// Moves every value into a range.
    Clip {
        /// The least value that is left.
        low: f64,
        /// The largest.
        high: f64,
    },
    /// Divides the row by its norm.
    Normalize(Norm),
    /// Fills in missing values.
    Impute {
        /// The value that counts as missing. It may be NaN.
        missing: f64,
        /// What replaces it in each column.
        fills: Vec<f64>,
        /// For each of these columns, another is appended that is 1 if the value was missing.
        flagged: Vec<u32>,
    },
    /// Keeps some columns.
    Select {
        /// Their numbers, in the order in which they are kept.
        columns: Vec<u32>,
        /// The number of columns before.
        width: u32,
    },
    /// Takes the dot product with each of some components.
    Project {
        /// The components, one after another.
        components: Vec<f64>,
        /// The length of each.
        width: u32,
    },
}

impl Step {
    /// The length of the rows that it takes, given that of the rows that it must give.
    fn input_width(&self, output: usize) -> Result<usize> {
        let lie_within = |columns: &[u32], width| columns.iter().all(|&k| (k as usize) < width);
        let (input, gives, is_valid) = match self {
            Self::Shift(values) | Self::Scale(values) => {
                (values.len(), values.len(), all_finite(values))
            }
            Self::Clip { low, high } => (output, output, low <= high),
            Self::Normalize(_) => (output, output, true),
            Self::Impute { fills, flagged, .. } => {
                let width = fills.len();
                (width, width + flagged.len(), all_finite(fills) && lie_within(flagged, width))
            }
            Self::Select { columns, width } => {
                (*width as usize, columns.len(), lie_within(columns, *width as usize))
            }
            Self::Project { components, width } => {
                let (len, width) = (components.len(), *width as usize);
                let count = len.checked_div(width).unwrap_or(0);
                (width, count, count * width == len && all_finite(components))
            }
        };
        ensure!(is_valid && input > 0, "a step of its pipeline has invalid numbers");
        ensure!(gives == output, "a step of its pipeline gives {gives} columns, and not {output}");
        Ok(input)
    }

    fn apply(&self, row: &mut Vec<f64>) {
        match self {
            Self::Shift(amounts) => row.iter_mut().zip(amounts).for_each(|(x, by)| *x += by),
            Self::Scale(factors) => row.iter_mut().zip(factors).for_each(|(x, by)| *x *= by),
            Self::Clip { low, high } => row.iter_mut().for_each(|x| *x = x.clamp(*low, *high)),
            Self::Normalize(norm) => {
                let sizes = row.iter().map(|x| x.abs());
                let norm = match norm {
                    Norm::L1 => sizes.sum(),
                    Norm::L2 => dot(row, row).sqrt(),
                    Norm::Max => sizes.fold(0.0, f64::max),
                };
                if norm >= SMALLEST_NORM {
                    row.iter_mut().for_each(|x| *x /= norm);
                }
            }
            Self::Impute { missing, fills, flagged } => {
                let is_missing = |x: f64| x == *missing || (x.is_nan() && missing.is_nan());
                for &column in flagged {
                    row.push(f64::from(is_missing(row[column as usize])));
                }
                let gaps = row.iter_mut().zip(fills).filter(|(x, _)| is_missing(**x));
                gaps.for_each(|(x, fill)| *x = *fill);
            }
            Self::Select { columns, .. } => {
                *row = columns.iter().map(|&column| row[column as usize]).collect();
            }
            Self::Project { components, .. } => {
                *row = components.chunks(row.len()).map(|component| dot(component, row)).collect();
            }
        }
    }
}

/// Checks that each step suits the next, and that the last gives rows of this `width`. Returns the
/// length of the rows that the first takes.
pub(super) fn input_width(steps: &[Step], width: usize) -> Result<usize> {
    steps.iter().rev().try_fold(width, |width, step| step.input_width(width))
}

impl Model {
    /// The steps through which [`Self::predict`] first sends each query. Only a pipeline has any.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// A copy that has these steps in place of its own.
    pub fn with_steps(&self, steps: Vec<Step>) -> Result<Self> {
        let (functions, support) = (self.functions.clone(), self.support.clone());
        Self::trusted(
            self.formulation,
            self.classes.clone(),
            functions,
            self.basis.clone(),
            support,
        )
        .after(steps)
    }

    /// The same without a copy.
    pub(crate) fn after(mut self, steps: Vec<Step>) -> Result<Self> {
        input_width(&steps, self.basis_features())?;
        self.steps = steps;
        Ok(self)
    }

    /// The queries after the steps. Sparse queries stay sparse.
    pub(super) fn transform(&self, queries: &Matrix, control: &Control) -> Result<Matrix<'static>> {
        let (found, expected, width) = (queries.columns(), self.features(), self.basis_features());
        ensure!(found == expected, "X has {found} features, but the model expects {expected}");
        let (is_sparse, shape) = (queries.sparsity().is_some(), [queries.rows(), width]);
        let stored = if is_sparse { 0 } else { queries.rows().saturating_mul(width) };
        memory::require(stored.saturating_add(found).saturating_mul(8))?;
        let (mut values, mut columns, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        let mut row = Vec::new();
        for number in 0..queries.rows() {
            control.check()?;
            row.clear();
            row.resize(found, 0.0);
            queries.row(number).for_each(|column, value| row[column] = value);
            self.steps.iter().for_each(|step| step.apply(&mut row));
            if is_sparse {
                for (column, &value) in (0u32..).zip(&row).filter(|entry| *entry.1 != 0.0) {
                    columns.push(column);
                    values.push(value);
                }
                starts.push(values.len());
            } else {
                values.extend_from_slice(&row);
            }
        }
        if is_sparse {
            Matrix::sparse(values, columns, starts, shape)
        } else {
            Matrix::dense(values, shape, Order::Rows)
        }
    }
}
