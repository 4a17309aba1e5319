//! What a model's decision functions are made of.

use super::DecisionFunction;
use crate::data::{ColumnSet, Compact, Matrix, Order, Origin, Packing, combine_rows};
use crate::error::{Result, ensure};
use crate::kernel::Kernel;
use crate::{memory, parallel};

/// A kernel, and the vectors that a function's terms compare a query with. They need not be
/// training rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Expansion {
    /// The kernel.
    pub kernel: Kernel,
    /// One vector in each row.
    pub vectors: Matrix<'static>,
}

impl Expansion {
    /// Each function's combination of the vectors, if the kernel is linear and so many weights are
    /// wanted in each.
    pub(super) fn weights(
        &self,
        functions: &[DecisionFunction],
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Option<Matrix<'static>>> {
        let vectors = &self.vectors;
        if self.kernel.linear_constant().is_none() {
            return Ok(None);
        }
        let compact = Compact::of_sparse(vectors)?;
        let matrix = compact.as_ref().map_or(vectors, |compact| &compact.matrix);
        if !is_wanted(matrix.columns()) {
            return Ok(None);
        }
        let offsets = Packing::survey(matrix, &matrix.row_numbers(), Origin::Central).offsets();
        memory::require(16 * functions.len() * matrix.columns())?;
        let weights = parallel::map(functions, |DecisionFunction { terms, .. }| {
            ensure!(
                terms.iter().all(|term| (term.0 as usize) < matrix.rows()),
                "a term has no vector"
            );
            // If the coefficients should sum to zero, what rounding left of their sum must not be
            // multiplied by a far-off origin.
            let (sum, size) =
                terms.iter().fold((0.0, 0.0), |(sum, size), t| (sum + t.1, size + t.1.abs()));
            Ok(combine_rows(
                matrix,
                terms,
                if f64::abs(sum) <= 1e-9 * size { &offsets } else { &[] },
            ))
        })?;
        let columns = compact.as_ref().and_then(|compact| compact.columns.as_ref());
        weight_matrix(weights, columns, vectors.columns()).map(Some)
    }
}

/// The three forms of a model.
#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// Each function is w·x plus its intercept.
    Primal {
        /// The w of each function, as a row.
        weights: Matrix<'static>,
        /// For a linear kernel, the support vectors. The weights are their combination up to
        /// rounding, and it is the weights that predict.
        expansion: Option<Expansion>,
    },
    /// Each function is a sum of kernel values.
    Expansion(Expansion),
    /// The same, but the caller supplies the kernel values.
    Precomputed,
}

impl Basis {
    /// The basis of these `functions`. It is primal if the kernel is linear, unless the weights
    /// would be too many.
    pub fn of(expansion: Expansion, functions: &[DecisionFunction]) -> Result<Self> {
        Ok(match expansion.weights(functions, |width| keeps_weights(functions.len(), width))? {
            Some(weights) => Self::Primal { weights, expansion: Some(expansion) },
            None => Self::Expansion(expansion),
        })
    }

    /// The kernel and its vectors, if it has any.
    pub fn expansion(&self) -> Option<&Expansion> {
        match self {
            Self::Primal { expansion, .. } => expansion.as_ref(),
            Self::Expansion(expansion) => Some(expansion),
            Self::Precomputed => None,
        }
    }
}

/// Whether so many weight vectors of this width fit in 256 MB.
pub(crate) fn keeps_weights(functions: usize, width: usize) -> bool {
    functions.saturating_mul(width) <= 1 << 25
}

/// The matrix of this `width` with these rows. It is sparse if the rows have only some `columns`.
pub(crate) fn weight_matrix(
    rows: Vec<Vec<f64>>,
    columns: Option<&ColumnSet>,
    width: usize,
) -> Result<Matrix<'static>> {
    let shape = [rows.len(), width];
    let Some(columns) = columns else { return Matrix::dense(rows.concat(), shape, Order::Rows) };
    let (mut values, mut numbers, mut starts) = (Vec::new(), Vec::new(), vec![0]);
    for row in rows {
        for (&column, weight) in columns.columns().iter().zip(row).filter(|entry| entry.1 != 0.0) {
            numbers.push(column);
            values.push(weight);
        }
        starts.push(values.len());
    }
    Matrix::sparse(values, numbers, starts, shape)
}
