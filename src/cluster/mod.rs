//! Training on samples that stay on several workers.
//!
//! The coordinator runs the ordinary outer loop. Each worker keeps the [`Scores`](crate::smo::Scores)
//! of its own rows, and a copy of the rows whose coefficients have moved. Messages are bytes: the
//! caller brings the transport.

mod link;
mod protocol;
mod remote;
mod worker;

pub(crate) use link::Link;
pub use link::{Cluster, Transport};
pub use worker::Worker;
