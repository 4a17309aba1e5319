//! What a coordinator and a worker say to each other. A message is a list of commands, and its
//! reply answers the last. Rows are numbered within the worker, and samples across the fit.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::data::Matrix;
use crate::error::{Result, invalid};
use crate::gram::Precision;
use crate::kernel::Kernel;
use crate::smo::{Opening, Request, State};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Command {
    /// Checks the worker's data. Answers the mean and variance of these rows under their weights.
    Survey(Vec<u32>, Vec<f64>),
    /// Answers the rows' rounding factors, a value's cost, and whether `f32` suits them.
    Prepare(Kernel, Vec<u32>),
    /// Answers these rows.
    Fetch(Vec<u32>),
    /// Keeps the features of these samples, for use in terms.
    Learn(Vec<u32>, Matrix<'static>),
    /// Answers the terms' sum at these rows.
    Sum(Precision, Vec<(u32, f64)>, Vec<u32>),
    /// Starts a problem.
    Open(Opening, State),
    /// New values by id, and new coefficients by sample.
    Apply(Precision, Vec<(u32, f64)>, Vec<(u32, f64)>),
    Shrink([f64; 2], f64),
    /// Answers the census and the members.
    Offer(Request),
    /// These two answer the census and the levels.
    Widen(Precision),
    Audit(Precision, f64, f64),
    Totals([f64; 2]),
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("messages serialise")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        invalid!("a message is unreadable ({cause}); do the workers have the same svmrs?")
    })
}
