//! Some samples' variables and negative gradients: updating, shrinking and auditing them.

use super::selection::{Member, Request, choose};
use super::shard::{Counts, ShardStart, State, Totals};
use super::{Coefficients, KktBounds, Variable};
use crate::error::Result;
use crate::kernel::CAUTION;
use crate::matrix::{Precision, Sums};

/// The outputs from which an audit first learns the size of the errors.
const WITNESSES: usize = 64;

/// Samples whose outputs were last updated for the same coefficients.
#[derive(Default)]
struct Cohort {
    members: Vec<u32>,
    coefficients: Coefficients,
}

/// A *position* is an index into `columns`, and an *id* one into `variables`.
pub(crate) struct Gradient {
    /// The samples, as columns of the kernel sums.
    columns: Vec<u32>,
    variables: Vec<Variable>,
    /// (Kβ) at each position.
    outputs: Vec<f64>,
    /// The ascending positions that every round updates.
    active: Vec<u32>,
    /// The shrunk positions.
    shrunk: Vec<Cohort>,
    /// Batches of positions that have yet to be looked at, the next one last.
    pending: Vec<Vec<u32>>,
    /// The positions that the last audit recomputed, and their `f64` outputs then.
    audited: (Cohort, Vec<f64>),
    /// The largest error that an audit has found, over its sample's rounding factor.
    largest_error: f64,
}

impl Gradient {
    /// In stages, some hundreds of random samples start active, and the others wait in batches that
    /// grow fourfold. A machine fitted to a sample shows which of the next batch can matter at all.
    pub(crate) fn new(
        sums: &dyn Sums,
        ShardStart { samples: columns, variables, staged }: ShardStart,
        state: &State,
    ) -> Result<Self> {
        let (mut active, mut pending) = (Vec::from_iter(0..columns.len() as u32), Vec::new());
        let mut random = fastrand::Rng::with_seed(0);
        while staged && active.len() > 2048 {
            let batch;
            (active, batch) = active.iter().partition(|_| random.u8(..) < 64);
            pending.push(batch);
        }
        let (outputs, shrunk, audited) = (vec![0.0; columns.len()], Vec::new(), Default::default());
        let mut neg_gradients = Self {
            columns,
            variables,
            outputs,
            active,
            shrunk,
            pending,
            audited,
            largest_error: 0.0,
        };
        neg_gradients.apply(sums, ([].into_iter(), &[]), &state.coefficients.0, state.precision)?;
        Ok(neg_gradients)
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts {
            active_samples: self.active.len(),
            active_variables: self.active.len() * (self.variables.len() / self.columns.len()),
            shrunk: self.shrunk.iter().map(|cohort| cohort.members.len()).sum(),
            pending: self.pending.iter().map(Vec::len).sum(),
        }
    }

    /// The id, the variable and the negative gradient of each variable at the `positions`.
    #[inline(always)]
    fn scan<'a>(&'a self, positions: &'a [u32]) -> impl Iterator<Item = (u32, &'a Variable, f64)> {
        let len = self.columns.len();
        (0..).step_by(len).zip(self.variables.chunks(len)).flat_map(move |(first, layer)| {
            positions.iter().map(move |&position| {
                let variable = &layer[position as usize];
                (first + position, variable, variable.target - self.outputs[position as usize])
            })
        })
    }

    fn kkt(&self) -> KktBounds {
        let mut kkt = KktBounds::EMPTY;
        self.scan(&self.active)
            .for_each(|(_, variable, neg_gradient)| kkt.include(variable, neg_gradient));
        kkt
    }

    /// The kkt, and the requested working set in the order of its samples.
    pub(crate) fn offer(&self, request: &Request) -> (KktBounds, Vec<Member>) {
        let counts = (self.counts().active_variables, self.variables.len());
        let (kkt, mut ids) = choose(request, self.scan(&self.active), counts);
        ids.sort_unstable_by_key(|&id| (self.position(id), id));
        ids.dedup();
        (kkt, ids.into_iter().map(|id| self.member(id)).collect())
    }

    fn position(&self, id: u32) -> usize {
        let (id, len) = (id as usize, self.columns.len());
        if id < len { id } else { id - len }
    }

    /// The value of the other variable of the same sample, or zero.
    fn twin(&self, id: u32) -> f64 {
        let (id, len) = (id as usize, self.columns.len());
        self.variables
            .get(if id < len { id + len } else { id - len })
            .map_or(0.0, |twin| twin.value)
    }

    fn member(&self, id: u32) -> Member {
        let (position, variable) = (self.position(id), self.variables[id as usize]);
        let neg_gradient = variable.target - self.outputs[position];
        Member { id, sample: self.columns[position], neg_gradient, variable, twin: self.twin(id) }
    }

    /// Takes new `values` by id and the negative gradients of the `updated`, and updates the other active
    /// outputs for the `changes` of coefficients.
    pub(crate) fn apply(
        &mut self,
        sums: &dyn Sums,
        (values, updated): (impl Iterator<Item = (u32, f64)>, &[Member]),
        changes: &[(u32, f64)],
        precision: Precision,
    ) -> Result<()> {
        values.for_each(|(id, value)| self.variables[id as usize].value = value);
        let mut known: Vec<u32> = updated.iter().map(|m| self.position(m.id) as u32).collect();
        for (&position, member) in known.iter().zip(updated) {
            self.outputs[position as usize] = member.variable.target - member.neg_gradient;
        }
        known.dedup();
        let (mut known, mut others) = (known.iter().peekable(), self.active.clone());
        others.retain(|position| known.next_if_eq(&position).is_none());
        self.update(sums, changes, &others, precision)
    }

    fn update(
        &mut self,
        sums: &dyn Sums,
        changes: &[(u32, f64)],
        positions: &[u32],
        precision: Precision,
    ) -> Result<()> {
        let mut found = vec![0.0; positions.len()];
        sums.accumulate(precision, changes, &self.columns_at(positions), &mut found)?;
        positions.iter().zip(found).for_each(|(&at, sum)| self.outputs[at as usize] += sum);
        Ok(())
    }

    fn columns_at(&self, positions: &[u32]) -> Vec<u32> {
        positions.iter().map(|&position| self.columns[position as usize]).collect()
    }

    /// Stops updating the samples whose variables are all held at a bound by a negative gradient at least
    /// `distance` from its group's multiplier, if they are enough to be worth a cohort.
    pub(crate) fn shrink(&mut self, multipliers: [f64; 2], distance: f64, state: &State) {
        let kkt = KktBounds { up: multipliers, low: multipliers };
        let mut needed = vec![false; self.columns.len()];
        self.scan(&self.active).for_each(|(id, variable, neg_gradient)| {
            needed[self.position(id)] |= kkt.clearance(variable, neg_gradient) <= distance;
        });
        let stays = |position: &&u32| needed[**position as usize];
        let staying = self.active.iter().filter(stays).count();
        if staying > 0 && 5 * staying <= 4 * self.active.len() {
            let members;
            (self.active, members) = self.active.iter().partition(stays);
            self.shrunk.push(Cohort { members, coefficients: state.coefficients.clone() });
        }
    }

    /// Brings the next stage up to date and makes it active; after the last, every shrunk sample.
    pub(crate) fn widen(&mut self, sums: &dyn Sums, state: &State) -> Result<KktBounds> {
        let stage = self.pending.pop().map(|members| vec![Cohort { members, ..Cohort::default() }]);
        for cohort in stage.unwrap_or_else(|| std::mem::take(&mut self.shrunk)) {
            let changes = state.coefficients.since(&cohort.coefficients);
            self.update(sums, &changes, &cohort.members, state.precision)?;
            self.active.extend(cohort.members);
        }
        self.active.sort();
        Ok(self.kkt())
    }

    /// Recomputes in `f64` every active output that rounding could be hiding a level behind, and
    /// returns the true kkt. After the first audit, nothing may be shrunk during one.
    ///
    /// Errors are measured per unit of a sample's rounding factor. If the `expected` one is far
    /// below the `tolerance`, none is looked for. Otherwise they are taken to be within four times
    /// the largest that is found, among at least [`WITNESSES`] outputs, or twice the expected error of
    /// one term if that is more: under a narrow kernel, few outputs have any. Errors that would
    /// move the objective by a tenth of the tolerance are removed from every support vector.
    pub(crate) fn audit(
        &mut self,
        sums: &dyn Sums,
        expected: f64,
        tolerance: f64,
        state: &State,
    ) -> Result<KktBounds> {
        let factors: Vec<f64> = self.columns.iter().map(|&column| sums.rounding(column)).collect();
        if factors.iter().all(|factor| CAUTION * expected * factor <= 1e-4 * tolerance) {
            return Ok(self.kkt());
        }
        let (earlier, mut exact) = std::mem::take(&mut self.audited);
        let mut audited = Vec::new();
        // In double precision an audit is there to shed the drift of sums, so it starts afresh.
        if state.precision != Precision::Double {
            let changes = state.coefficients.since(&earlier.coefficients);
            self.correct(sums, &changes, &earlier.members, &mut exact)?;
            audited = earlier.members;
        }
        // Errors add like a random walk, in an output and again in the objective, where they are
        // set against a sum that grows with the count itself. The largest is three typical ones.
        let walk = (state.coefficients.0.len() as f64).sqrt().max(1.0);
        let harmful = tolerance * (3.0 * 0.1 * walk).max(1.0);
        loop {
            // For each sample, the error that would bring it to a level.
            let (kkt, mut leeways) = (self.kkt(), vec![f64::INFINITY; factors.len()]);
            self.scan(&self.active).for_each(|(id, variable, neg_gradient)| {
                let at = self.position(id);
                let unsettled = variable.value != 0.0 && self.largest_error * factors[at] > harmful;
                let leeway = if unsettled {
                    0.0
                } else {
                    kkt.clearance(variable, neg_gradient) / factors[at]
                };
                leeways[at] = leeways[at].min(leeway);
            });
            audited.iter().for_each(|&position| leeways[position as usize] = f64::INFINITY);
            let (mut doubtful, leeway) =
                (self.active.clone(), |position: &u32| leeways[*position as usize]);
            if !audited.is_empty() {
                let bound = (4.0 * self.largest_error).max(2.0 * expected / walk);
                doubtful.retain(|position| leeway(position) <= bound);
            } else if doubtful.len() > WITNESSES {
                doubtful.select_nth_unstable_by(WITNESSES, |a, b| leeway(a).total_cmp(&leeway(b)));
                doubtful.truncate(WITNESSES);
                doubtful.sort_unstable();
            }
            if doubtful.is_empty() {
                audited.sort_unstable();
                let exact = audited.iter().map(|&at| self.outputs[at as usize]).collect();
                self.audited =
                    (Cohort { members: audited, coefficients: state.coefficients.clone() }, exact);
                return Ok(kkt);
            }
            self.correct(sums, &state.coefficients.0, &doubtful, &mut vec![0.0; doubtful.len()])?;
            audited.extend(doubtful);
        }
    }

    /// Adds the `changes` to the `exact` outputs of some positions, and adopts the results.
    fn correct(
        &mut self,
        sums: &dyn Sums,
        changes: &[(u32, f64)],
        positions: &[u32],
        exact: &mut [f64],
    ) -> Result<()> {
        let columns = self.columns_at(positions);
        sums.accumulate_once(changes, &columns, exact)?;
        for ((&position, column), &mut exact) in positions.iter().zip(columns).zip(exact) {
            let error =
                (std::mem::replace(&mut self.outputs[position as usize], exact) - exact).abs();
            // A sample whose factor is zero has no error to learn from.
            let relative = Some(error / sums.rounding(column)).filter(|error| error.is_finite());
            self.largest_error = self.largest_error.max(relative.unwrap_or(0.0));
        }
        Ok(())
    }

    /// The totals, where the groups' multipliers are `multipliers`.
    pub(crate) fn totals(&self, multipliers: [f64; 2]) -> Totals {
        let mut totals = Totals::default();
        self.scan(&Vec::from_iter(0..self.columns.len() as u32)).for_each(
            |(_, variable, neg_gradient)| {
                totals.quadratic += variable.value * (variable.target - neg_gradient);
                totals.linear += variable.value * variable.target;
                let excess = neg_gradient - multipliers[variable.group];
                // Without a bound, a violated margin is priced at the variable's own size.
                let room = Some(variable.room(excess)).filter(|room| room.is_finite());
                totals.gap += excess.abs() * room.unwrap_or(variable.value.abs());
            },
        );
        totals
    }
}
