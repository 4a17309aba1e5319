//! Sequential minimal optimisation (SMO) on two levels, with a certificate at the end.
//!
//! Each *round* selects a working set among the variables that violate the KKT conditions most,
//! solves the QP over just those on their own square block of kernel values, and updates the
//! gradient of the others. [`outer`] has that loop, and [`super::qp`] the problem and its terms.
//!
//! Two devices keep most samples out of most rounds. A large problem that starts from zero begins on
//! a random subset, and takes the rest in by *stages* that grow fourfold. And samples that are held
//! firmly at a bound are *shrunk*: their gradient is left as it is, and *reconstructed* later.

mod active_set;
mod block;
mod certify;
mod cholesky;
mod coefficients;
mod dense;
mod gradient;
mod local;
mod noise;
mod outer;
mod pairwise;
mod schedule;
mod selection;
mod shard;
mod shrinking;
mod solution;
mod stall;
mod stopping;
mod subproblem;
#[cfg(test)]
mod tests;
mod working_set;

pub(crate) use coefficients::Coefficients;
pub(crate) use dense::minimise_in_box;
pub(crate) use gradient::Gradient;
pub(crate) use local::LocalWorkspace;
pub(crate) use outer::{Settings, Smo};
pub(crate) use selection::{Member, Request, Selection, choose};
pub(crate) use shard::{Certified, Counts, Round, Shard, ShardStart, State, Totals, Workspace};
pub(crate) use solution::Solution;

pub(crate) use super::qp::{KktBounds, Variable};
