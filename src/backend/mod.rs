//! Where the training samples are: in this process, on a device, or on the workers of a cluster.

pub(crate) mod cluster;
mod device;
mod local;

use cluster::{Cluster, ClusterBackend};
pub use device::Device;
use device::DeviceBackend;
use local::{Features, Supplied};

use crate::control::Control;
use crate::data::{ColumnSet, Matrix};
use crate::error::Result;
use crate::kernel::{Family, Gamma, Kernel};
use crate::matrix::{KernelFunction, Usage};
use crate::solver::smo::Workspace;

/// The training samples, and how to compare two of them.
#[derive(Clone, Copy)]
pub enum Samples<'a> {
    /// A row of features each, under a built-in kernel.
    Features(&'a Matrix<'a>, &'a Family, Gamma),
    /// The square kernel matrix.
    Precomputed(&'a Matrix<'a>),
    /// Their number, and a function for blocks of the kernel matrix. It is called on the thread
    /// that calls the fit.
    Function(usize, KernelFunction<'a>),
    /// Rows of features that lie on workers, under a built-in kernel.
    Spread(Cluster<'a>, &'a Family, Gamma),
    /// Rows of features on a device such as a GPU, under a linear, polynomial, sigmoid, RBF or
    /// Euclidean Laplace kernel.
    Device(&'a dyn Device, &'a Family, Gamma),
}

/// Everything in training that depends on where the caller's rows are.
pub(crate) trait Backend: Sync {
    /// For each of the `rows`, the position of the first that is equal to it and has the same `tag`.
    /// A backend that cannot compare its rows treats them all as different.
    fn first_copies(&self, rows: &[u32], _tag: &dyn Fn(u32) -> u64) -> Result<Vec<u32>> {
        Ok((0..rows.len() as u32).collect())
    }

    /// A hash of a row's content, if that is at hand.
    fn fingerprint(&self, _row: u32) -> Option<u64> {
        None
    }

    /// The built-in kernel, if there is one, with γ settled on these weighted rows.
    fn kernel(&self, rows: &[u32], weights: &[f64]) -> Result<Option<Kernel>>;

    /// The kernel matrix whose sample k is `rows[k]`, and the home of the gradients on it.
    fn workspace<'s>(
        &'s self,
        kernel: Option<Kernel>,
        rows: &'s [u32],
        usage: &Usage,
    ) -> Result<Box<dyn Workspace + 's>>;

    /// A copy of some rows for the model, if they have features.
    fn vectors(&self, rows: &[u32]) -> Result<Option<Matrix<'static>>>;

    /// The features that the kernel matrix is computed from, if they are in this process.
    fn features(&self) -> Option<LocalFeatures<'_>> {
        None
    }
}

/// Features in this process, perhaps without their empty columns.
#[derive(Clone, Copy)]
pub(crate) struct LocalFeatures<'a> {
    pub(crate) matrix: &'a Matrix<'a>,
    /// The caller's number for each column, if those differ.
    pub(crate) columns: Option<&'a ColumnSet>,
}

impl<'a> Samples<'a> {
    /// Checks the values that are in this process.
    pub(crate) fn open(self, control: &'a Control<'a>) -> Result<Box<dyn Backend + 'a>> {
        Ok(match self {
            Self::Features(matrix, family, gamma) => {
                Box::new(Features::new(matrix, family, gamma, control)?)
            }
            Self::Precomputed(matrix) => Box::new(Supplied::matrix(matrix, control)?),
            Self::Function(_, function) => Box::new(Supplied::Function(function, control)),
            Self::Spread(cluster, family, gamma) => {
                cluster.check()?;
                Box::new(ClusterBackend { cluster, family, gamma, control })
            }
            Self::Device(device, family, gamma) => {
                Box::new(DeviceBackend::new(device, family, gamma, control)?)
            }
        })
    }

    /// The built-in kernel's family and its rule for γ, if there is one.
    fn built_in(&self) -> Option<(&'a Family, Gamma)> {
        match *self {
            Self::Features(_, family, gamma)
            | Self::Spread(_, family, gamma)
            | Self::Device(_, family, gamma) => Some((family, gamma)),
            Self::Precomputed(_) | Self::Function(..) => None,
        }
    }

    /// The built-in kernel, if there is one, with this γ in place of its own.
    pub(crate) fn kernel_at(&self, gamma: f64) -> Option<Kernel> {
        self.built_in().map(|(family, _)| Kernel { family: family.clone(), gamma })
    }

    /// Whether the kernel's γ depends on which rows are fitted.
    pub(crate) fn gamma_follows_rows(&self) -> bool {
        matches!(self.built_in(), Some((family, Gamma::Scale)) if family.has_gamma())
    }

    pub(crate) fn len(&self) -> usize {
        match *self {
            Self::Features(matrix, ..) | Self::Precomputed(matrix) => matrix.rows(),
            Self::Function(count, _) => count,
            Self::Spread(cluster, ..) => cluster.starts.last().copied().unwrap_or(0),
            Self::Device(device, ..) => device.shape()[0],
        }
    }

    /// The operations of one kernel value that threads could share. It is zero where the caller's
    /// own code is involved, which must run on the caller's thread.
    pub(crate) fn shared_cost(&self) -> usize {
        match self {
            Self::Features(matrix, ..) => 16 + matrix.row_len(),
            Self::Precomputed(_) => 16,
            Self::Function(..) | Self::Spread(..) | Self::Device(..) => 0,
        }
    }
}
