//! What the solver is told, and what it returns.

use super::{Host, Levels, Totals};
use crate::gram::Precision;

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The optimum is proven to within the tolerance.
    #[default]
    Converged,
    /// `f64` arithmetic brought it no nearer.
    Stalled,
    /// It used the iterations that it was allowed.
    IterationLimit,
    /// It used the time that it was allowed.
    TimeLimit,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) tol: f64,
    pub(crate) max_iter: Option<u64>,
    pub(crate) shrinking: bool,
    /// Whether the violation must be proven in `f64`, or only if rounding may well exceed `tol`.
    pub(crate) certify: bool,
    /// Where the scores are kept, if not in this process.
    pub(crate) host: Option<&'a dyn Host>,
}

pub(crate) struct Solution {
    /// The nonzero coefficients, by ascending sample.
    pub(crate) coefficients: Vec<(u32, f64)>,
    pub(crate) levels: Levels,
    pub(crate) totals: Totals,
    /// Differences of scores below this are rounding.
    pub(crate) resolution: f64,
    pub(crate) precision: Precision,
    pub(crate) iterations: u64,
    pub(crate) status: Status,
}
