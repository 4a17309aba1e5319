//! Some samples' variables and their gradient, with a running bound on its rounding errors.
//!
//! A *position* is an index into this shard's samples, and an *id* is one into its variables. A
//! sample's *output* is (Kβ) there, so a variable's negative gradient is its target less that.

use super::shrinking::{Cohort, Partition};
use super::{Counts, KktBounds, Member, Request, Selection, ShardStart, State, Variable, choose};
use crate::error::Result;
use crate::matrix::{Precision, Sums, Terms};
use crate::memory;

/// [`crate::matrix::KernelMatrix::sums`], at this shard's samples.
pub(super) type SumFn<'a> = &'a dyn Fn(Precision, &Terms, &[u32]) -> Result<Sums>;

/// What a shard and the sums that it asks for take at most, in bytes for each sample.
const BYTES_PER_SAMPLE: usize = 200;

/// The state behind a [`super::Shard`], whose methods these are.
pub(crate) struct Gradient {
    /// The sample at each position, as a column of the kernel sums.
    columns: Vec<u32>,
    pub(super) variables: Vec<Variable>,
    /// The output at each position. Each update adds its own error bound.
    pub(super) outputs: Sums,
    pub(super) partition: Partition,
    /// The positions that were last recomputed for a certificate, and their outputs then.
    pub(super) recomputed: (Cohort, Sums),
}

impl Gradient {
    pub(crate) fn new(
        ShardStart { samples, variables, largest_first_stage }: ShardStart,
    ) -> Result<Self> {
        memory::require(BYTES_PER_SAMPLE * samples.len())?;
        let (outputs, partition) =
            (Sums::zeros(samples.len()), Partition::new(samples.len(), largest_first_stage));
        Ok(Self { columns: samples, variables, outputs, partition, recomputed: Default::default() })
    }

    pub(crate) fn counts(&self) -> Counts {
        self.partition.counts()
    }

    /// The number of positions.
    pub(super) fn len(&self) -> usize {
        self.columns.len()
    }

    #[inline(always)]
    pub(super) fn position(&self, id: u32) -> usize {
        let (id, len) = (id as usize, self.len());
        if id < len { id } else { id - len }
    }

    /// The id, the variable and the negative gradient of each variable at the `positions`.
    #[inline(always)]
    pub(super) fn scan<'a>(
        &'a self,
        positions: &'a [u32],
    ) -> impl Iterator<Item = (u32, &'a Variable, f64)> {
        (0..).step_by(self.len()).zip(self.variables.chunks(self.len())).flat_map(
            move |(first, layer)| {
                positions.iter().map(move |&position| {
                    let variable = &layer[position as usize];
                    (
                        first + position,
                        variable,
                        variable.target - self.outputs.values[position as usize],
                    )
                })
            },
        )
    }

    /// Over the active variables.
    pub(super) fn kkt(&self) -> KktBounds {
        let mut kkt = KktBounds::EMPTY;
        self.scan(&self.partition.active)
            .for_each(|(_, variable, neg_gradient)| kkt.include(variable, neg_gradient));
        kkt
    }

    /// The members are in the order of their samples.
    pub(crate) fn select(&self, request: &Request) -> Selection {
        let active = &self.partition.active;
        let count = active.len() * (self.variables.len() / self.len());
        let (kkt, mut ids) = choose(request, self.scan(active), count, self.variables.len());
        ids.sort_unstable_by_key(|&id| (self.position(id) as u64) << 32 | u64::from(id));
        ids.dedup();
        Selection { kkt, members: ids.into_iter().map(|id| self.member(id)).collect() }
    }

    fn member(&self, id: u32) -> Member {
        let (position, variable) = (self.position(id), self.variables[id as usize]);
        let twin = self.variables.get(if position == id as usize {
            position + self.len()
        } else {
            position
        });
        let neg_gradient = variable.target - self.outputs.values[position];
        Member {
            id,
            sample: self.columns[position],
            neg_gradient,
            variable,
            twin: twin.map_or(0.0, |twin| twin.value),
        }
    }

    /// Takes new values by id.
    pub(crate) fn set_values(&mut self, values: impl Iterator<Item = (u32, f64)>) {
        values.for_each(|(id, value)| self.variables[id as usize].value = value);
    }

    /// Adds a sum for each member to the outputs, and returns the members' ascending positions.
    pub(super) fn add_at_members(&mut self, members: &[Member], sums: &Sums) -> Vec<u32> {
        let mut positions = Vec::with_capacity(members.len());
        for (k, member) in members.iter().enumerate() {
            let position = self.position(member.id);
            if positions.last() != Some(&(position as u32)) {
                self.outputs.add(position, sums, k);
                positions.push(position as u32);
            }
        }
        positions
    }

    /// Adds the `changes` to the active outputs, but for those that are `updated` already.
    pub(crate) fn update_active(
        &mut self,
        sum: SumFn,
        precision: Precision,
        changes: &Terms,
        updated: &[u32],
    ) -> Result<()> {
        let (mut updated, mut others) = (updated.iter().peekable(), self.partition.active.clone());
        others.retain(|position| updated.next_if_eq(&position).is_none());
        self.add_changes(sum, precision, changes, &others)
    }

    pub(super) fn add_changes(
        &mut self,
        sum: SumFn,
        precision: Precision,
        changes: &Terms,
        positions: &[u32],
    ) -> Result<()> {
        if !changes.is_empty() && !positions.is_empty() {
            let columns =
                Vec::from_iter(positions.iter().map(|&position| self.columns[position as usize]));
            let sums = sum(precision, changes, &columns)?;
            positions
                .iter()
                .enumerate()
                .for_each(|(k, &position)| self.outputs.add(position as usize, &sums, k));
        }
        Ok(())
    }

    pub(crate) fn shrink(&mut self, multipliers: [f64; 2], distance: f64, state: &State) {
        let kkt = KktBounds { up: multipliers, low: multipliers };
        let mut needed = vec![false; self.len()];
        self.scan(&self.partition.active).for_each(|(id, variable, neg_gradient)| {
            needed[self.position(id)] |= kkt.clearance(variable, neg_gradient) <= distance;
        });
        self.partition.shrink(&needed, &state.coefficients);
    }

    pub(crate) fn queue_inactive(&mut self) {
        self.partition.queue_inactive();
    }

    pub(crate) fn reconstruct(
        &mut self,
        sum: SumFn,
        most_values: f64,
        state: &State,
    ) -> Result<KktBounds> {
        // No cohort has more changes to catch up with than twice the coefficients.
        let mut left = ((most_values / (1 + state.coefficients.0.len()) as f64) as usize).max(256);
        while let Some(cohort) = (left > 0).then(|| self.partition.dequeue(left)).flatten() {
            let changes = state.coefficients.since(&cohort.coefficients);
            self.add_changes(sum, state.precision, &changes, &cohort.positions)?;
            self.partition.activate(&cohort.positions);
            left =
                if 2 * cohort.positions.len() < left { left - cohort.positions.len() } else { 0 };
        }
        Ok(self.kkt())
    }
}
