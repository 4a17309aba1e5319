//! A backend whose kernel matrices all come from one matrix of dot products.

use crate::backend::{Backend, LocalFeatures};
use crate::control::Control;
use crate::data::Matrix;
use crate::error::Result;
use crate::kernel::Kernel;
use crate::matrix::{Products, Usage};
use crate::solver::smo::{LocalWorkspace, Workspace};

/// It differs from the `backend` only in its workspaces, which must be on the rows of the products.
pub(super) struct SharedProducts<'a> {
    pub(super) backend: &'a dyn Backend,
    pub(super) products: Option<Products>,
    pub(super) control: &'a Control<'a>,
}

impl Backend for SharedProducts<'_> {
    fn first_copies(&self, rows: &[u32], tag: &dyn Fn(u32) -> u64) -> Result<Vec<u32>> {
        self.backend.first_copies(rows, tag)
    }

    fn fingerprint(&self, row: u32) -> Option<u64> {
        self.backend.fingerprint(row)
    }

    fn kernel(&self, rows: &[u32], weights: &[f64]) -> Result<Option<Kernel>> {
        self.backend.kernel(rows, weights)
    }

    fn workspace<'s>(
        &'s self,
        kernel: Option<Kernel>,
        rows: &'s [u32],
        usage: &Usage,
    ) -> Result<Box<dyn Workspace + 's>> {
        if let Some((products, kernel)) = self.products.as_ref().zip(kernel.clone())
            && let Some(matrix) = products.kernel_matrix(kernel, self.control)?
        {
            return Ok(Box::new(LocalWorkspace { matrix, control: self.control }));
        }
        self.backend.workspace(kernel, rows, &Usage { is_reused: true, ..usage.clone() })
    }

    fn vectors(&self, rows: &[u32]) -> Result<Option<Matrix<'static>>> {
        self.backend.vectors(rows)
    }

    fn features(&self) -> Option<LocalFeatures<'_>> {
        self.backend.features()
    }
}
