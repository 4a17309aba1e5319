//! The one solver: two-level sequential minimal optimisation with a proof at the end.
//!
//! It minimises ½ βᵀKβ − tᵀβ, with each βᵥ in a box and the sum over each of one or two groups
//! held at its starting value. The *score* of a variable is its negative gradient, tᵥ − (Kβ)ᵥ.
//! The point is optimal when, in each group, no variable that can rise has a higher score than
//! one that can fall; the largest such excess is the *violation*.
//!
//! Each round solves a working set of the worst violators on its own square kernel block, and
//! then updates the other scores for the variables that moved.

mod active_set;
mod block;
mod cholesky;
mod coefficients;
mod dense;
mod outcome;
mod outer;
mod pairwise;
mod program;
mod reviews;
mod rounding;
mod scores;
mod selection;
mod shard;
mod subproblem;
mod watch;
mod working_set;

pub(crate) use coefficients::Coefficients;
pub(crate) use dense::minimise_in_box;
pub use outcome::Status;
pub(crate) use outcome::{Settings, Solution};
pub(crate) use outer::solve;
pub(crate) use program::{Levels, Program, Unit, Variable};
pub(crate) use scores::Scores;
pub(crate) use selection::{Member, Request, choose};
pub(crate) use shard::{Census, Host, Opening, Round, Shard, State, Totals};
