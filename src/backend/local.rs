//! Samples in this process.

use super::{Backend, LocalFeatures};
use crate::control::Control;
use crate::data::{Compact, Matrix, Origin, Packing, RowSummaries, first_copies};
use crate::error::{Result, ensure};
use crate::kernel::{Family, Gamma, Kernel, Moments};
use crate::matrix::{self, KernelFunction, KernelMatrix, Usage};
use crate::solver::smo::{LocalWorkspace, Workspace};

/// Rows of features, under a built-in kernel.
pub(super) struct Features<'a> {
    matrix: &'a Matrix<'a>,
    /// What kernel values are computed from, if the matrix is mostly zeros that it stores or skips.
    compact: Option<Compact<'a>>,
    summaries: RowSummaries,
    family: &'a Family,
    gamma: Gamma,
    control: &'a Control<'a>,
}

impl<'a> Features<'a> {
    pub(super) fn new(
        matrix: &'a Matrix<'a>,
        family: &'a Family,
        gamma: Gamma,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let compact = match matrix.sparsity() {
            None if Packing::survey(matrix, &matrix.row_numbers(), Origin::Zero)
                .origin()
                .is_none() =>
            {
                Some(Compact::of_dense(matrix, control)?)
            }
            Some(_) if family.ignores_empty_columns() => Compact::of_sparse(matrix)?,
            _ => None,
        };
        if compact.is_some() {
            control.recorder.path("compact copy");
        }
        // A copy that has kept every column says the same about the rows, and is quicker to read.
        let read =
            compact.as_ref().filter(|own| own.columns.is_none()).map_or(matrix, |own| &own.matrix);
        let summaries = control.recorder.time("read", || RowSummaries::new(read, control))?;
        Ok(Self { matrix, compact, summaries, family, gamma, control })
    }

    fn working_matrix(&self) -> &Matrix<'a> {
        self.compact.as_ref().map_or(self.matrix, |compact| &compact.matrix)
    }
}

impl Backend for Features<'_> {
    fn first_copies(&self, rows: &[u32], tag: &dyn Fn(u32) -> u64) -> Result<Vec<u32>> {
        first_copies(
            self.working_matrix(),
            rows,
            |row| (self.summaries.fingerprint(row), tag(row)),
            self.control,
        )
    }

    fn fingerprint(&self, row: u32) -> Option<u64> {
        Some(self.summaries.fingerprint(row))
    }

    fn kernel(&self, rows: &[u32], weights: &[f64]) -> Result<Option<Kernel>> {
        let moments = |columns: Option<&[u32]>| {
            let (mean, variance) = match columns {
                None => self.summaries.mean_and_variance(rows, weights),
                Some(columns) => {
                    let samples = self.working_matrix().subset(rows);
                    RowSummaries::of_columns(samples, columns, weights, self.control)?
                }
            };
            Ok(Moments { mean, variance })
        };
        let kernel = self.family.with_gamma(self.gamma, self.matrix.columns(), &moments)?;
        kernel.check_domain(self.matrix).map(|()| Some(kernel))
    }

    fn workspace<'s>(
        &'s self,
        kernel: Option<Kernel>,
        rows: &'s [u32],
        usage: &Usage,
    ) -> Result<Box<dyn Workspace + 's>> {
        let (kernel, control) = (kernel.expect("features come with a kernel"), self.control);
        let matrix = matrix::of_kernel(kernel, self.working_matrix().subset(rows), usage, control)?;
        Ok(Box::new(LocalWorkspace { matrix, control }))
    }

    fn vectors(&self, rows: &[u32]) -> Result<Option<Matrix<'static>>> {
        self.matrix.select(rows).map(Some)
    }

    fn features(&self) -> Option<LocalFeatures<'_>> {
        let columns = self.compact.as_ref().and_then(|compact| compact.columns.as_ref());
        Some(LocalFeatures { matrix: self.working_matrix(), columns })
    }
}

/// Kernel values that the caller supplies.
pub(super) enum Supplied<'a> {
    Matrix(&'a Matrix<'a>, &'a Control<'a>),
    Function(KernelFunction<'a>, &'a Control<'a>),
}

impl<'a> Supplied<'a> {
    pub(super) fn matrix(matrix: &'a Matrix<'a>, control: &'a Control<'a>) -> Result<Self> {
        matrix.check_finite()?;
        let (rows, columns) = (matrix.rows(), matrix.columns());
        ensure!(rows == columns, "a precomputed kernel must be square, got {rows}x{columns}");
        Ok(Self::Matrix(matrix, control))
    }
}

impl Backend for Supplied<'_> {
    fn kernel(&self, _: &[u32], _: &[f64]) -> Result<Option<Kernel>> {
        Ok(None)
    }

    fn workspace<'s>(
        &'s self,
        _: Option<Kernel>,
        rows: &'s [u32],
        usage: &Usage,
    ) -> Result<Box<dyn Workspace + 's>> {
        let (Self::Matrix(_, control) | Self::Function(_, control)) = *self;
        let matrix: Box<dyn KernelMatrix> = match *self {
            Self::Matrix(values, _) => Box::new(matrix::precomputed(values.subset(rows), control)?),
            Self::Function(function, _) => {
                Box::new(matrix::called(function, rows, usage, control)?)
            }
        };
        Ok(Box::new(LocalWorkspace { matrix, control }))
    }

    fn vectors(&self, _: &[u32]) -> Result<Option<Matrix<'static>>> {
        Ok(None)
    }
}
