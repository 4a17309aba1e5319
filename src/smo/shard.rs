//! The owner of some samples' variables and scores. The outer loop reaches them only through it.

use super::selection::{Highest, Member, Request};
use super::{Levels, Variable};
use crate::error::Result;
use crate::gram::{Precision, Source};
use crate::kernel::CAUTION;

const WITNESSES: usize = 256;

/// Samples whose outputs were last updated for the same coefficients.
#[derive(Default)]
struct Cohort {
    members: Vec<u32>,
    /// The nonzero coefficients at that time, by position.
    coefficients: Vec<(u32, f64)>,
}

/// A *position* is an index into `samples`.
pub(super) struct Shard<'a> {
    source: &'a Source<'a>,
    samples: &'a [u32],
    variables: Vec<Variable>,
    /// (Kβ) at each position.
    outputs: Vec<f64>,
    pub(super) precision: Precision,
    /// The ascending positions that every round updates.
    active: Vec<u32>,
    /// The shrunk positions.
    resting: Vec<Cohort>,
    /// Batches of positions that have yet to be looked at, the next one last.
    pending: Vec<Vec<u32>>,
    /// The positions that the last audit recomputed, and their `f64` outputs then.
    audited: (Cohort, Vec<f64>),
    /// Σ (roundoff × rounding factor × change)² over all updates. Rounding errors add like a
    /// random walk, so its root times a sample's own factor is the typical error of an output.
    churn: f64,
    /// The largest error that an audit has found, over its sample's rounding factor.
    largest_error: f64,
}

/// The totals that the objective and the duality gap are made of.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// βᵀKβ.
    pub(crate) quadratic: f64,
    /// tᵀβ.
    pub(crate) linear: f64,
    /// The primal objective less the dual.
    pub(crate) gap: f64,
}

impl<'a> Shard<'a> {
    pub(super) fn new(
        source: &'a Source<'a>,
        samples: &'a [u32],
        variables: Vec<Variable>,
        precision: Precision,
    ) -> Result<Self> {
        let mut shard = Self {
            source,
            samples,
            variables,
            outputs: vec![0.0; samples.len()],
            precision,
            active: (0..samples.len() as u32).collect(),
            resting: Vec::new(),
            pending: Vec::new(),
            audited: Default::default(),
            churn: 0.0,
            largest_error: 0.0,
        };
        shard.update_active(&shard.coefficients())?;
        Ok(shard)
    }

    /// Leaves some hundreds of random samples active, and sets the others aside in batches that
    /// grow fourfold. A machine fitted to a sample shows which of the next batch can matter at all.
    pub(super) fn stage(&mut self) {
        let mut random = fastrand::Rng::with_seed(0);
        while self.active.len() > 2048 {
            let batch;
            (self.active, batch) = self.active.iter().partition(|_| random.u8(..) < 64);
            self.pending.push(batch);
        }
    }

    pub(super) fn is_staged(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(super) fn active_variables(&self) -> usize {
        self.active.len() * (self.variables.len() / self.samples.len())
    }

    pub(super) fn active_len(&self) -> usize {
        self.active.len()
    }

    pub(super) fn resting_len(&self) -> usize {
        self.resting.iter().map(|cohort| cohort.members.len()).sum()
    }

    /// Whether every sample is active.
    pub(super) fn is_whole(&self) -> bool {
        self.active.len() == self.samples.len()
    }

    /// Calls `visit` with the id, the variable and the score of each variable at the `positions`.
    #[inline(always)]
    fn scan(&self, positions: &[u32], mut visit: impl FnMut(u32, &Variable, f64)) {
        let len = self.samples.len();
        for (first, layer) in (0..).step_by(len).zip(self.variables.chunks(len)) {
            for &position in positions {
                let variable = &layer[position as usize];
                visit(
                    first + position,
                    variable,
                    variable.target - self.outputs[position as usize],
                );
            }
        }
    }

    pub(super) fn levels(&self) -> Levels {
        let mut levels = Levels::EMPTY;
        self.scan(&self.active, |_, variable, score| levels.include(variable, score));
        levels
    }

    /// The levels, and the requested working set in the order of its samples. It is every active
    /// variable if those are no more.
    pub(super) fn offer(
        &self,
        Request { kept, violators, near }: &Request,
    ) -> (Levels, Vec<Member>) {
        let (mut levels, mut ids) = (Levels::EMPTY, Vec::new());
        let (near, thresholds) = near.unwrap_or((0, [f64::NAN; 2]));
        if self.active_variables() <= kept.len() + violators + near {
            levels = self.levels();
            self.scan(&self.active, |id, _, _| ids.push(id));
        } else {
            let mut is_kept = vec![false; self.variables.len()];
            kept.iter().for_each(|&id| is_kept[id as usize] = true);
            let mut nearest = Highest::new(near);
            let mut lists =
                [(); 2].map(|_| (Highest::new(violators / 2), Highest::new(violators / 2)));
            self.scan(&self.active, |id, variable, score| {
                levels.include(variable, score);
                let (rising, falling) = &mut lists[variable.group];
                let nearness = -(score - thresholds[variable.group]).abs();
                let keys = [
                    (rising, variable.can_rise(), score),
                    (falling, variable.can_fall(), -score),
                    (&mut nearest, true, nearness),
                ];
                for (list, eligible, key) in keys {
                    if eligible & list.wants(key) && !is_kept[id as usize] {
                        list.push(key, id);
                    }
                }
            });
            ids.extend(kept);
            ids.extend(nearest.above(f64::NEG_INFINITY));
            for (group, (rising, falling)) in lists.into_iter().enumerate() {
                ids.extend(
                    rising.above(levels.fall[group]).chain(falling.above(-levels.rise[group])),
                );
            }
        }
        ids.sort_unstable_by_key(|&id| (self.position(id), id));
        ids.dedup();
        (levels, ids.into_iter().map(|id| self.member(id)).collect())
    }

    fn position(&self, id: u32) -> usize {
        let (id, len) = (id as usize, self.samples.len());
        if id < len { id } else { id - len }
    }

    fn member(&self, id: u32) -> Member {
        let (position, variable) = (self.position(id), self.variables[id as usize]);
        let score = variable.target - self.outputs[position];
        Member { id, sample: self.samples[position], score, variable }
    }

    /// Takes the members' new values, and updates the active outputs for the samples that moved.
    /// Returns how many did.
    pub(super) fn apply(&mut self, members: &[Member]) -> Result<usize> {
        let mut changes = Vec::new();
        for twins in members.chunk_by(|a, b| a.sample == b.sample) {
            let mut change = 0.0;
            for member in twins {
                let value = &mut self.variables[member.id as usize].value;
                change += member.variable.value - std::mem::replace(value, member.variable.value);
            }
            if change != 0.0 {
                changes.push((self.position(twins[0].id) as u32, change));
            }
        }
        self.update_active(&changes)?;
        Ok(changes.len())
    }

    fn update_active(&mut self, changes: &[(u32, f64)]) -> Result<()> {
        self.churn += (self.precision.roundoff() * self.spread(changes)).powi(2);
        let active = std::mem::take(&mut self.active);
        self.update(changes, &active)?;
        self.active = active;
        Ok(())
    }

    fn update(&mut self, changes: &[(u32, f64)], positions: &[u32]) -> Result<()> {
        let mut sums = vec![0.0; positions.len()];
        let (terms, columns) = self.by_sample(changes, positions);
        self.source.accumulate(self.precision, &terms, &columns, &mut sums)?;
        positions.iter().zip(sums).for_each(|(&at, sum)| self.outputs[at as usize] += sum);
        Ok(())
    }

    fn by_sample(&self, changes: &[(u32, f64)], positions: &[u32]) -> (Vec<(u32, f64)>, Vec<u32>) {
        let sample = |position: u32| self.samples[position as usize];
        let terms = changes.iter().map(|&(position, change)| (sample(position), change));
        (terms.collect(), positions.iter().map(|&position| sample(position)).collect())
    }

    /// The nonzero coefficients, by position.
    pub(super) fn coefficients(&self) -> Vec<(u32, f64)> {
        self.changes_since(&[])
    }

    fn changes_since(&self, earlier: &[(u32, f64)]) -> Vec<(u32, f64)> {
        let (first, second) = self.variables.split_at(self.samples.len());
        let mut earlier = earlier.iter().peekable();
        let changes = (0..).zip(first).map(|(position, variable)| {
            let twin = second.get(position as usize).map_or(0.0, |twin| twin.value);
            let before = earlier.next_if(|term| term.0 == position).map_or(0.0, |term| term.1);
            (position, variable.value + twin - before)
        });
        changes.filter(|change| change.1 != 0.0).collect()
    }

    /// For each position, the least clearance of its variables; infinite off the active set.
    fn clearances(&self, levels: &Levels) -> Vec<f64> {
        let mut clearances = vec![f64::INFINITY; self.samples.len()];
        self.scan(&self.active, |id, variable, score| {
            let least = &mut clearances[self.position(id)];
            *least = least.min(levels.clearance(variable, score));
        });
        clearances
    }

    /// Stops updating the samples whose variables are all held at a bound by a score at least
    /// `distance` from its group's threshold, if they are enough to be worth a cohort.
    pub(super) fn shrink(&mut self, thresholds: [f64; 2], distance: f64) {
        let mut needed = vec![false; self.samples.len()];
        self.scan(&self.active, |id, variable, score| {
            let excess = score - thresholds[variable.group];
            needed[self.position(id)] |= (variable.can_rise() & (excess > -distance))
                | (variable.can_fall() & (excess < distance));
        });
        let staying = needed.iter().filter(|&&needed| needed).count();
        if staying > 0 && 5 * staying <= 4 * self.active.len() {
            let members;
            (self.active, members) = self.active.iter().partition(|&&at| needed[at as usize]);
            self.resting.push(Cohort { members, coefficients: self.coefficients() });
        }
    }

    /// Brings the next stage up to date and makes it active; after the last, every shrunk sample.
    pub(super) fn widen(&mut self) -> Result<()> {
        let stage =
            self.pending.pop().map(|members| vec![Cohort { members, coefficients: vec![] }]);
        for cohort in stage.unwrap_or_else(|| std::mem::take(&mut self.resting)) {
            self.update(&self.changes_since(&cohort.coefficients), &cohort.members)?;
            self.active.extend(cohort.members);
        }
        self.active.sort();
        Ok(())
    }

    fn rounding(&self, position: u32) -> f64 {
        self.source.rounding[self.samples[position as usize] as usize]
    }

    /// The Euclidean norm of the changes, each weighted by its sample's rounding factor.
    fn spread(&self, changes: &[(u32, f64)]) -> f64 {
        changes.iter().map(|&(at, change)| (self.rounding(at) * change).powi(2)).sum::<f64>().sqrt()
    }

    /// The typical rounding error that the updates have left in the members' scores.
    pub(super) fn noise(&self, members: &[Member]) -> f64 {
        let factors = members.iter().map(|member| self.source.rounding[member.sample as usize]);
        self.churn.sqrt() * factors.sum::<f64>() / members.len().max(1) as f64
    }

    /// The least difference of outputs that `f64` can resolve at the current coefficients.
    pub(super) fn resolution(&self) -> f64 {
        let coefficients = self.coefficients();
        let factors: f64 = coefficients.iter().map(|term| self.rounding(term.0)).sum();
        let typical = factors / coefficients.len().max(1) as f64;
        Precision::Double.roundoff() * self.spread(&coefficients) * typical
    }

    /// Recomputes in `f64` every output that rounding could be hiding a level behind, and returns
    /// the true levels. Nothing may be shrunk. Errors far below the `tolerance` are not looked for,
    /// and those above it are removed from every support vector, for the objective's sake.
    ///
    /// The error of an output is taken to be within four times the largest that the audit
    /// finds, relative to the samples' rounding factors, among at least [`WITNESSES`] outputs.
    pub(super) fn audit(&mut self, tolerance: f64) -> Result<Levels> {
        let coefficients = self.coefficients();
        let expected = self.churn.sqrt() + self.precision.roundoff() * self.spread(&coefficients);
        let largest = self.active.iter().map(|&at| self.rounding(at)).fold(0.0, f64::max);
        if CAUTION * expected * largest <= 1e-4 * tolerance {
            return Ok(self.levels());
        }
        let (earlier, mut exact) = std::mem::take(&mut self.audited);
        let mut audited = Vec::new();
        // In double precision an audit is there to shed the drift of sums, so it starts afresh.
        if self.precision == Precision::Single {
            self.correct(&self.changes_since(&earlier.coefficients), &earlier.members, &mut exact)?;
            audited = earlier.members;
        }
        loop {
            let levels = self.levels();
            let mut clearances = self.clearances(&levels);
            audited.iter().for_each(|&position| clearances[position as usize] = f64::INFINITY);
            // The error, per unit of its rounding factor, that would bring a sample to a level.
            let leeway = |position: u32| clearances[position as usize] / self.rounding(position);
            let mut doubtful = self.active.clone();
            if audited.is_empty() && doubtful.len() > WITNESSES {
                doubtful
                    .select_nth_unstable_by(WITNESSES, |&a, &b| leeway(a).total_cmp(&leeway(b)));
                doubtful.truncate(WITNESSES);
                doubtful.sort_unstable();
            } else if !audited.is_empty() {
                doubtful.retain(|&position| {
                    let unsettled = self.largest_error * self.rounding(position) > tolerance
                        && leeway(position).is_finite()
                        && coefficients.binary_search_by_key(&position, |term| term.0).is_ok();
                    unsettled || leeway(position) <= 4.0 * self.largest_error
                });
            }
            if doubtful.is_empty() {
                audited.sort_unstable();
                let exact = audited.iter().map(|&at| self.outputs[at as usize]).collect();
                self.audited = (Cohort { members: audited, coefficients }, exact);
                return Ok(levels);
            }
            self.correct(&coefficients, &doubtful, &mut vec![0.0; doubtful.len()])?;
            audited.extend(doubtful);
        }
    }

    /// Adds the `changes` to the `exact` outputs of some positions, and adopts the results.
    fn correct(
        &mut self,
        changes: &[(u32, f64)],
        positions: &[u32],
        exact: &mut [f64],
    ) -> Result<()> {
        let (terms, columns) = self.by_sample(changes, positions);
        if !columns.is_empty() {
            self.source.once().accumulate(&terms, &columns, exact)?;
        }
        for (&position, &mut exact) in positions.iter().zip(exact) {
            let found =
                (std::mem::replace(&mut self.outputs[position as usize], exact) - exact).abs();
            self.largest_error = self.largest_error.max(found / self.rounding(position));
        }
        Ok(())
    }

    /// The totals, where the groups' multipliers are `thresholds`.
    pub(super) fn totals(&self, thresholds: [f64; 2]) -> Totals {
        let mut totals = Totals::default();
        self.scan(&Vec::from_iter(0..self.samples.len() as u32), |_, variable, score| {
            totals.quadratic += variable.value * (variable.target - score);
            totals.linear += variable.value * variable.target;
            let excess = score - thresholds[variable.group];
            // Without a bound, a violated margin is priced at the variable's own size.
            let room = Some(variable.room(excess)).filter(|room| room.is_finite());
            totals.gap += excess.abs() * room.unwrap_or(variable.value.abs());
        });
        totals
    }
}
