//! The outer loop's view of the variables and their gradient, wherever those are kept.

use serde::{Deserialize, Serialize};

use super::{Coefficients, KktBounds, Member, Request, Selection, Variable};
use crate::error::Result;
use crate::matrix::{KernelMatrix, Precision, Sums, Terms};

/// A kernel matrix, and the place where the gradients of problems on it are kept.
pub(crate) trait Workspace: Sync {
    fn matrix(&self) -> &dyn KernelMatrix;

    fn open_shard(&self, start: ShardStart, state: &State) -> Result<Box<dyn Shard + '_>>;
}

/// The owner of one problem's variables and gradient, in this process or on workers.
///
/// Each sample is *active*, and updated in every round; or *shrunk*; or *pending* in a later stage;
/// or *queued*, on its way from one of those two to being active.
pub(crate) trait Shard {
    /// As of the last call that returned something.
    fn counts(&self) -> Counts;

    /// Selects a working set among the active variables.
    fn select(&mut self, request: &Request) -> Result<Selection>;

    /// Updates the active gradient for a round, which led to `state`.
    fn update(&mut self, round: Round, state: &State) -> Result<()>;

    /// Shrinks the samples that are held at a bound by a gradient `distance` from its multiplier.
    fn shrink(&mut self, multipliers: [f64; 2], distance: f64, state: &State);

    /// Queues the next stage, or after the last one every shrunk sample.
    fn queue_inactive(&mut self);

    /// Reconstructs the gradient of queued samples and makes them active, as far as about
    /// `most_values` kernel values go. Returns the bounds over all active samples.
    fn reconstruct(&mut self, most_values: f64, state: &State) -> Result<KktBounds>;

    /// Proves the KKT bounds of the active samples, closely enough to compare with a `tolerance`.
    fn certify(&mut self, tolerance: f64, state: &State) -> Result<Certified>;

    fn totals(&mut self, multipliers: [f64; 2]) -> Result<Totals>;
}

/// What a shard starts from. Its first samples are queued.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShardStart {
    pub(crate) samples: Vec<u32>,
    pub(crate) variables: Vec<Variable>,
    /// If there are more samples than this, they are taken in by stages.
    pub(crate) largest_first_stage: usize,
}

/// Where a solve stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) coefficients: Coefficients,
    pub(crate) precision: Precision,
}

/// What a round has done.
#[derive(Clone, Copy)]
pub(crate) struct Round<'a> {
    /// The working set, with its new values.
    pub(crate) members: &'a [Member],
    /// The changes of the coefficients.
    pub(crate) changes: &'a Terms,
    /// Gives the sum of the changes at each member, from the block that is already in memory.
    pub(crate) block_sums: &'a dyn Fn() -> Result<Sums>,
}

/// The number of samples in each condition.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) active: usize,
    pub(crate) shrunk: usize,
    pub(crate) pending: usize,
    pub(crate) queued: usize,
}

impl Counts {
    pub(crate) fn inactive(&self) -> usize {
        self.shrunk + self.pending + self.queued
    }

    /// The counts of two sets of samples together.
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            active: self.active + other.active,
            shrunk: self.shrunk + other.shrunk,
            pending: self.pending + other.pending,
            queued: self.queued + other.queued,
        }
    }
}

/// The outcome of [`Shard::certify`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Certified {
    /// As computed.
    pub(crate) kkt: KktBounds,
    /// Each moved outward by the worst that rounding can have done to it.
    pub(crate) proven: KktBounds,
    pub(crate) rows_recomputed: usize,
}

impl Certified {
    pub(crate) fn join(self, other: Self) -> Self {
        let rows_recomputed = self.rows_recomputed + other.rows_recomputed;
        Self {
            kkt: self.kkt.join(other.kkt),
            proven: self.proven.join(other.proven),
            rows_recomputed,
        }
    }
}

/// The totals that the objective and the duality gap are made of.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// βᵀKβ.
    pub(crate) quadratic: f64,
    /// tᵀβ.
    pub(crate) linear: f64,
    /// The primal objective less the dual, as computed.
    pub(crate) gap: f64,
    /// The most that it can be.
    pub(crate) gap_bound: f64,
}

impl Totals {
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            quadratic: self.quadratic + other.quadratic,
            linear: self.linear + other.linear,
            gap: self.gap + other.gap,
            gap_bound: self.gap_bound + other.gap_bound,
        }
    }
}
