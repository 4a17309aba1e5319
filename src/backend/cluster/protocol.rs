//! What a coordinator and a worker say to each other. A message is a list of commands, and its
//! reply answers the last. Rows are numbered within the worker, and samples across the fit.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::Matrix;
use crate::error::{Result, invalid};
use crate::kernel::Kernel;
use crate::matrix::{Costs, Precision};
use crate::solver::smo::{Request, ShardStart, State};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Command {
    /// Checks the worker's data. Answers the mean and variance of the rows under the weights, in
    /// some columns or in all.
    Survey { rows: Vec<u32>, weights: Vec<f64>, columns: Option<Vec<u32>> },
    /// Sets the kernel. Answers a [`Preparation`].
    Prepare { kernel: Kernel, rows: Vec<u32> },
    /// Answers the rows' features.
    Fetch { rows: Vec<u32> },
    /// Keeps the features of these samples, for use in terms.
    Receive { samples: Vec<u32>, features: Matrix<'static> },
    /// Answers the terms' sums at the rows.
    Sum { precision: Precision, terms: Vec<(u32, f64)>, rows: Vec<u32> },
    /// Starts a problem.
    Open(ShardStart, State),
    /// Works on the problem that is open.
    Shard(ShardCall),
}

/// The methods of a [`Shard`](crate::solver::smo::Shard).
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum ShardCall {
    /// Takes new values by id, and new coefficients by sample.
    Update { precision: Precision, values: Vec<(u32, f64)>, coefficients: Vec<(u32, f64)> },
    /// Answers nothing.
    Shrink { multipliers: [f64; 2], distance: f64 },
    /// Answers nothing.
    QueueInactive,
    /// Answers the counts and the members.
    Select(Request),
    /// Answers the counts and the KKT bounds.
    Reconstruct { precision: Precision, most_values: f64 },
    /// Answers the counts and the certified bounds.
    Certify { precision: Precision, tolerance: f64 },
    /// Answers the totals.
    Totals { multipliers: [f64; 2] },
}

/// What a worker finds out about the kernel on its rows.
#[derive(Serialize, Deserialize)]
pub(super) struct Preparation {
    /// Each row's rounding factor.
    pub(super) rounding: Vec<f64>,
    pub(super) costs: Costs,
    pub(super) suits_single: bool,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("messages serialise")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        invalid!("a message is unreadable ({cause}); do the workers have the same svmrs?")
    })
}
