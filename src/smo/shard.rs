//! The outer loop's view of the variables and their scores, wherever those are kept.

use serde::{Deserialize, Serialize};

use super::scores::Scores;
use super::selection::{Member, Request};
use super::{Coefficients, Levels, Variable};
use crate::error::Result;
use crate::gram::{Precision, Source};

/// How many samples and variables the rounds update, and how many they do not.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Census {
    pub(crate) active_samples: usize,
    pub(crate) active_variables: usize,
    /// The shrunk samples.
    pub(crate) resting: usize,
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
    /// Members, in order, with their new scores. Those need no kernel values.
    pub(crate) rescored: &'a [Member],
    /// The changes of coefficients, by sample.
    pub(crate) changes: &'a [(u32, f64)],
}

/// The owner of a program's variables and scores. Its methods are those of [`Scores`].
pub(crate) trait Shard {
    /// As of the last call that returned something.
    fn census(&self) -> Census;
    fn offer(&mut self, request: &Request) -> Result<(Levels, Vec<Member>)>;
    /// Takes a round, which led to `state`.
    fn apply(&mut self, round: Round, state: &State) -> Result<()>;
    fn shrink(&mut self, thresholds: [f64; 2], distance: f64, state: &State);
    fn widen(&mut self, state: &State) -> Result<Levels>;
    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<Levels>;
    fn totals(&mut self, thresholds: [f64; 2]) -> Result<Totals>;
}

/// What a shard starts from.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub(crate) samples: Vec<u32>,
    pub(crate) variables: Vec<Variable>,
    /// Whether the samples are taken in by stages.
    pub(crate) staged: bool,
}

/// A place other than this process for shards to live.
pub(crate) trait Host: Sync {
    fn open(&self, opening: Opening, state: &State) -> Result<Box<dyn Shard + '_>>;
}

/// A shard in this process.
pub(super) struct Local<'a> {
    scores: Scores,
    source: &'a Source<'a>,
}

impl<'a> Local<'a> {
    pub(super) fn new(source: &'a Source<'a>, opening: Opening, state: &State) -> Result<Self> {
        Ok(Self { scores: Scores::new(source, opening, state)?, source })
    }
}

impl Shard for Local<'_> {
    fn census(&self) -> Census {
        self.scores.census()
    }

    fn offer(&mut self, request: &Request) -> Result<(Levels, Vec<Member>)> {
        Ok(self.scores.offer(request))
    }

    fn apply(&mut self, round: Round, state: &State) -> Result<()> {
        let values = round.members.iter().map(|member| (member.id, member.variable.value));
        self.scores.apply(self.source, (values, round.rescored), round.changes, state.precision)
    }

    fn shrink(&mut self, thresholds: [f64; 2], distance: f64, state: &State) {
        self.scores.shrink(thresholds, distance, state);
    }

    fn widen(&mut self, state: &State) -> Result<Levels> {
        self.scores.widen(self.source, state)
    }

    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<Levels> {
        self.scores.audit(self.source, expected_error, tolerance, state)
    }

    fn totals(&mut self, thresholds: [f64; 2]) -> Result<Totals> {
        Ok(self.scores.totals(thresholds))
    }
}
