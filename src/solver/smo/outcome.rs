//! What the solver is told, and what it returns.

use super::{Host, KktBounds, Totals};
use crate::matrix::Precision;
use crate::solver::Status;

#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) tol: f64,
    pub(crate) max_iter: Option<u64>,
    pub(crate) shrinking: bool,
    /// Whether the violation must be proven in `f64`, or only if rounding may well exceed `tol`.
    pub(crate) certify: bool,
    /// Where the negative gradients are kept, if not in this process.
    pub(crate) host: Option<&'a dyn Host>,
}

pub(crate) struct Solution {
    /// The nonzero coefficients, by ascending sample.
    pub(crate) coefficients: Vec<(u32, f64)>,
    pub(crate) kkt: KktBounds,
    pub(crate) totals: Totals,
    /// Differences of negative gradients below this are rounding.
    pub(crate) resolution: f64,
    pub(crate) precision: Precision,
    pub(crate) iterations: u64,
    pub(crate) status: Status,
}
