//! Training on samples that stay on several workers.
//!
//! The coordinator runs the ordinary outer loop. Each worker keeps the gradient of its own rows, and
//! a copy of the rows whose coefficients have moved. Messages are bytes: the caller brings the
//! transport.

mod link;
mod matrix;
mod protocol;
mod shard;
mod worker;

pub use worker::Worker;

use link::{Assignment, Link, Needs};
use matrix::RemoteMatrix;
use protocol::Command;

use super::Backend;
use crate::control::Control;
use crate::data::{Matrix, RowSummaries};
use crate::error::{Result, ensure};
use crate::kernel::{Family, Gamma, Kernel, Moments};
use crate::matrix::Usage;
use crate::solver::smo::Workspace;

/// Delivers each message to its worker's [`Worker::handle`], all at once, and
/// returns the replies. A worker that was lost is replaced by a new one, and its reply is `None`.
pub type Transport<'a> = &'a (dyn Fn(Vec<(usize, Vec<u8>)>) -> Result<Vec<Option<Vec<u8>>>> + Sync);

/// Samples that lie on workers, in consecutive runs of rows.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    /// Each worker's first row, and then the number of rows.
    pub starts: &'a [usize],
    /// The number of features.
    pub features: usize,
    /// The way to the workers. It is called on the thread that calls the fit.
    pub transport: Transport<'a>,
}

impl Cluster<'_> {
    pub(super) fn check(&self) -> Result<()> {
        let starts = self.starts;
        ensure!(
            starts.first() == Some(&0) && starts.is_sorted(),
            "the workers' first rows must ascend from 0, got {starts:?}"
        );
        Ok(())
    }

    fn workers(&self) -> usize {
        self.starts.len() - 1
    }
}

pub(super) struct ClusterBackend<'a> {
    pub(super) cluster: Cluster<'a>,
    pub(super) family: &'a Family,
    pub(super) gamma: Gamma,
    pub(super) control: &'a Control<'a>,
}

impl Backend for ClusterBackend<'_> {
    /// The workers check their data as they survey it.
    fn kernel(&self, rows: &[u32], weights: &[f64]) -> Result<Option<Kernel>> {
        let link = Link::new(self.cluster, rows, self.control);
        let assignments = link.assign_all();
        let weights_of =
            |own: &Assignment| Vec::from_iter(own.places.iter().map(|&k| weights[k as usize]));
        let survey = |columns: Option<&[u32]>| {
            let question = |own: &Assignment| Command::Survey {
                rows: own.rows.clone(),
                weights: weights_of(own),
                columns: columns.map(<[u32]>::to_vec),
            };
            let moments: Vec<(f64, f64)> = link.ask(&assignments, Needs::Rows, question)?;
            let totals = assignments.iter().map(|own| weights_of(own).iter().sum::<f64>());
            let (mean, variance) =
                RowSummaries::pool(moments.into_iter().zip(totals).filter(|part| part.1 > 0.0));
            Ok(Moments { mean, variance })
        };
        let whole = survey(None)?;
        let moments = |columns: Option<&[u32]>| columns.map_or(Ok(whole), |_| survey(columns));
        self.family.with_gamma(self.gamma, self.cluster.features, &moments).map(Some)
    }

    fn workspace<'s>(
        &'s self,
        kernel: Option<Kernel>,
        rows: &'s [u32],
        _: &Usage,
    ) -> Result<Box<dyn Workspace + 's>> {
        let link = Link::new(self.cluster, rows, self.control);
        Ok(Box::new(RemoteMatrix::new(link, kernel.expect("a cluster has a built-in kernel"))?))
    }

    fn vectors(&self, rows: &[u32]) -> Result<Option<Matrix<'static>>> {
        Link::new(self.cluster, rows, self.control)
            .features(&Vec::from_iter(0..rows.len() as u32))
            .map(Some)
    }
}
