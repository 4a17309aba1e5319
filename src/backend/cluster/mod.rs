//! Training on samples that stay on several workers.
//!
//! The coordinator runs the ordinary outer loop. Each worker keeps the negative gradients of its own rows, and
//! a copy of the rows whose coefficients have moved. Messages are bytes: the caller brings the
//! transport.

mod link;
mod protocol;
mod remote;
mod source;
mod worker;

pub(crate) use link::Link;
pub use worker::Worker;

use crate::error::{Result, ensure};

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
    pub(crate) fn check(&self) -> Result<()> {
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
