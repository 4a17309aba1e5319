//! The outer loop's view of the variables and their negative gradients, wherever those are kept.

use serde::{Deserialize, Serialize};

use super::gradient::Gradient;
use super::selection::{Member, Request};
use super::{Coefficients, KktBounds, Variable};
use crate::error::Result;
use crate::matrix::{Precision, Source};

/// How many samples and variables the rounds update, and how many they do not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) active_samples: usize,
    pub(crate) active_variables: usize,
    /// The shrunk samples.
    pub(crate) shrunk: usize,
    /// The samples of stages that are yet to come.
    pub(crate) pending: usize,
}

/// The totals that the objective and the duality gap are made of.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    /// βᵀKβ.
    pub(crate) quadratic: f64,
    /// tᵀβ.
    pub(crate) linear: f64,
    /// The primal objective less the dual.
    pub(crate) gap: f64,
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
    /// Members, in order, with their new negative gradients. Those need no kernel values.
    pub(crate) updated: &'a [Member],
    /// The changes of coefficients, by sample.
    pub(crate) changes: &'a [(u32, f64)],
}

/// The owner of a program's variables and negative gradients. Its methods are those of [`Gradient`].
pub(crate) trait Shard {
    /// As of the last call that returned something.
    fn counts(&self) -> Counts;
    fn offer(&mut self, request: &Request) -> Result<(KktBounds, Vec<Member>)>;
    /// Takes a round, which led to `state`.
    fn apply(&mut self, round: Round, state: &State) -> Result<()>;
    fn shrink(&mut self, multipliers: [f64; 2], distance: f64, state: &State);
    fn widen(&mut self, state: &State) -> Result<KktBounds>;
    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<KktBounds>;
    fn totals(&mut self, multipliers: [f64; 2]) -> Result<Totals>;
}

/// What a shard starts from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShardStart {
    pub(crate) samples: Vec<u32>,
    pub(crate) variables: Vec<Variable>,
    /// Whether the samples are taken in by stages.
    pub(crate) staged: bool,
}

/// A place other than this process for shards to live.
pub(crate) trait Host: Sync {
    fn open(&self, opening: ShardStart, state: &State) -> Result<Box<dyn Shard + '_>>;
}

/// A shard in this process.
pub(super) struct Local<'a> {
    neg_gradients: Gradient,
    source: &'a Source<'a>,
}

impl<'a> Local<'a> {
    pub(super) fn new(source: &'a Source<'a>, opening: ShardStart, state: &State) -> Result<Self> {
        Ok(Self { neg_gradients: Gradient::new(source, opening, state)?, source })
    }
}

impl Shard for Local<'_> {
    fn counts(&self) -> Counts {
        self.neg_gradients.counts()
    }

    fn offer(&mut self, request: &Request) -> Result<(KktBounds, Vec<Member>)> {
        Ok(self.neg_gradients.offer(request))
    }

    fn apply(&mut self, round: Round, state: &State) -> Result<()> {
        let values = round.members.iter().map(|member| (member.id, member.variable.value));
        self.neg_gradients.apply(
            self.source,
            (values, round.updated),
            round.changes,
            state.precision,
        )
    }

    fn shrink(&mut self, multipliers: [f64; 2], distance: f64, state: &State) {
        self.neg_gradients.shrink(multipliers, distance, state);
    }

    fn widen(&mut self, state: &State) -> Result<KktBounds> {
        self.neg_gradients.widen(self.source, state)
    }

    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<KktBounds> {
        self.neg_gradients.audit(self.source, expected_error, tolerance, state)
    }

    fn totals(&mut self, multipliers: [f64; 2]) -> Result<Totals> {
        Ok(self.neg_gradients.totals(multipliers))
    }
}
