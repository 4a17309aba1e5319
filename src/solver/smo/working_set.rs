//! What one round's working set passes on to the next.

use super::KktBounds;
use super::selection::{Member, Request};
use crate::matrix::Costs;
use crate::tuning::KernelTuning;

pub(super) struct WorkingSet<'a> {
    tuning: &'a KernelTuning,
    /// The free variables of the last round, each with the round in which it joined.
    kept: Vec<(u32, usize)>,
    /// The most variables that are kept.
    capacity: f64,
    /// The groups' multipliers in the last subproblem, once there has been one.
    multipliers: Option<[f64; 2]>,
    pub(super) rounds: usize,
    /// The steps that the last subproblem took for each of its members.
    steps_per_member: f64,
    /// Whether moving a new sample costs more than moving one again, as it does with a cache.
    cached: bool,
    /// A solve that takes more rounds than this is zigzagging, so its working sets then grow quickly.
    usual_rounds: usize,
}

impl<'a> WorkingSet<'a> {
    pub(super) fn new(samples: usize, costs: Costs, tuning: &'a KernelTuning) -> Self {
        let usual_rounds = 64 + samples / 16;
        Self {
            kept: Vec::new(),
            tuning,
            capacity: 2.0 * tuning.fewest_kept_variables,
            multipliers: None,
            rounds: 0,
            steps_per_member: f64::INFINITY,
            cached: costs.favour_reuse(),
            usual_rounds,
        }
    }

    pub(super) fn kept_len(&self) -> usize {
        self.kept.len()
    }

    pub(super) fn multipliers(&self) -> Option<[f64; 2]> {
        self.multipliers
    }

    /// The share of the violation to which the next working set is solved. If it has many free
    /// variables, its block and its update are dear, so it goes further while steps are few.
    pub(super) fn subproblem_share(&self) -> f64 {
        let tuning = self.tuning;
        let is_large = self.kept.len() >= tuning.fewest_kept_for_tight_share;
        match is_large && self.steps_per_member < tuning.most_steps_for_tight_share {
            true => tuning.tight_subproblem_share,
            false => tuning.subproblem_share,
        }
    }

    /// What to ask of `active` variables. A round's block costs the square of its size and its
    /// update costs a pass over the active samples, hence the root.
    ///
    /// Without a cache, variables near their multiplier come too: they hold the decision function
    /// in place while the worst violators pull at it, which saves many rounds. If free variables
    /// are so many that some were dropped, the kept ones do that already.
    pub(super) fn request(&self, active: usize) -> Request {
        let wants_near = !self.cached && self.kept.len() < self.capacity as usize;
        let factor = match self.cached {
            true => self.tuning.violators_per_root_with_cache,
            false if wants_near => self.tuning.violators_per_root_beside_near,
            false => self.tuning.violators_per_root,
        };
        let violators = (factor * (active as f64).sqrt()).max(0.3 * self.kept.len() as f64);
        let overdue = (self.rounds as f64 / self.usual_rounds as f64).max(1.0);
        let violators = (violators * overdue.powi(4))
            .clamp(self.tuning.fewest_new_variables, self.tuning.most_new_variables)
            as usize;
        Request {
            kept: self.kept.iter().map(|kept| kept.0).collect(),
            violators,
            sees_every_candidate: true,
            near: self
                .multipliers
                .filter(|_| wants_near)
                .map(|multipliers| (violators, multipliers)),
        }
    }

    /// Keeps the free members of a subproblem that took `steps`; of too many, the newest.
    pub(super) fn update(&mut self, members: &[Member], steps: u64) {
        self.steps_per_member = steps as f64 / members.len() as f64;
        // Many steps per member mean strong coupling, which a larger block resolves sooner.
        if self.kept.len() == self.capacity as usize {
            let factor = match self.steps_per_member {
                0.7.. => 1.5,
                ..0.4 => 0.8,
                _ => 1.0,
            };
            self.capacity = (self.capacity * factor)
                .clamp(self.tuning.fewest_kept_variables, self.tuning.most_kept_variables);
        }
        self.kept.sort_unstable();
        let joined = |id: u32| {
            let earlier = self.kept.binary_search_by_key(&id, |kept| kept.0);
            earlier.map_or(self.rounds, |k| self.kept[k].1)
        };
        let free = members.iter().filter(|member| member.variable.is_free());
        let mut kept: Vec<_> = free.map(|member| (member.id, joined(member.id))).collect();
        kept.sort_by_key(|kept| std::cmp::Reverse(kept.1));
        kept.truncate(self.capacity as usize);
        self.kept = kept;
        self.multipliers = Some(KktBounds::of(members).multipliers());
        self.rounds += 1;
    }
}
