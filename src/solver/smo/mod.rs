//! The one solver: two-level sequential minimal optimisation with a certificate at the end.
//!
//! It minimises ½ βᵀKβ − tᵀβ, with each βᵥ in a box and the sum over each of one or two groups
//! held at its starting value. The *negative gradient* of a variable is its negative gradient, tᵥ − (Kβ)ᵥ.
//! The point is optimal when, in each group, no variable that can rise has a higher negative gradient than
//! one that can fall; the largest such excess is the *violation*.
//!
//! Each round solves a working set of the worst violators on its own square kernel block, and
//! then updates the other negative gradients for the variables that moved.

mod active_set;
mod block;
mod cholesky;
mod coefficients;
mod dense;
mod gradient;
mod outcome;
mod outer;
mod pairwise;
mod reviews;
mod rounding;
mod selection;
mod shard;
mod stall;
mod subproblem;
mod working_set;

pub(crate) use super::qp::{KktBounds, Qp, TolScale, Variable};
pub(crate) use coefficients::Coefficients;
pub(crate) use dense::minimise_in_box;
pub(crate) use gradient::Gradient;
pub(crate) use outcome::{Settings, Solution};
pub(crate) use outer::solve;
pub(crate) use selection::{Member, Request, choose};
pub(crate) use shard::{Counts, Host, Round, Shard, ShardStart, State, Totals};
