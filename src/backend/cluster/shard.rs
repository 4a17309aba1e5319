//! A shard that is spread over the workers.

use serde::de::DeserializeOwned;

use super::link::{Assignment, Link, Needs};
use super::matrix::RemoteMatrix;
use super::protocol::{Command, ShardCall};
use crate::error::Result;
use crate::matrix::KernelMatrix;
use crate::solver::smo::{
    Certified, Counts, KktBounds, Member, Request, Round, Selection, Shard, ShardStart, State,
    Totals, Variable, Workspace, choose,
};

/// It keeps the variables and the state too, from which a lost worker's part is rebuilt.
struct RemoteShard<'a> {
    link: &'a Link<'a>,
    /// Of the workers that own any of the samples.
    assignments: Vec<Assignment>,
    samples: Vec<u32>,
    variables: Vec<Variable>,
    state: State,
    counts: Counts,
}

impl Workspace for RemoteMatrix<'_> {
    fn matrix(&self) -> &dyn KernelMatrix {
        self
    }

    fn open_shard(&self, start: ShardStart, state: &State) -> Result<Box<dyn Shard + '_>> {
        let (ShardStart { samples, variables, largest_first_stage }, link) = (start, &self.link);
        link.broadcast(&state.coefficients.0)?;
        let mut assignments = link.assign(samples.iter().copied());
        assignments.retain(|assignment| !assignment.rows.is_empty());
        let counts = Counts { queued: samples.len(), ..Counts::default() };
        let shard =
            RemoteShard { link, assignments, samples, variables, state: state.clone(), counts };
        for assignment in &shard.assignments {
            let start = ShardStart { largest_first_stage, ..shard.start_of(assignment) };
            link.tell(assignment.worker, Command::Open(start, state.clone()));
        }
        Ok(Box::new(shard))
    }
}

/// A variable's id is its layer times the number of samples, plus its sample's place.
impl Assignment {
    /// The worker's id for a variable of a QP with `len` samples, if it owns it.
    fn own_id(&self, id: u32, len: u32) -> Option<u32> {
        let place = self.places.binary_search(&(id % len)).ok()?;
        Some(id / len * self.places.len() as u32 + place as u32)
    }

    fn qp_id(&self, own_id: u32, len: u32) -> u32 {
        let count = self.places.len() as u32;
        own_id / count * len + self.places[(own_id % count) as usize]
    }
}

impl RemoteShard<'_> {
    fn len(&self) -> u32 {
        self.samples.len() as u32
    }

    fn sample_of(&self, id: u32) -> u32 {
        self.samples[(id % self.len()) as usize]
    }

    fn start_of(&self, assignment: &Assignment) -> ShardStart {
        let layers = self.variables.chunks(self.samples.len());
        let own =
            layers.flat_map(|layer| assignment.places.iter().map(|&place| layer[place as usize]));
        ShardStart {
            samples: assignment.rows.clone(),
            variables: own.collect(),
            largest_first_stage: usize::MAX,
        }
    }

    fn tell(&self, call: impl Fn(&Assignment) -> ShardCall) {
        self.assignments.iter().for_each(|assignment| {
            self.link.tell(assignment.worker, Command::Shard(call(assignment)))
        });
    }

    fn ask<T: DeserializeOwned>(&self, call: impl Fn(&Assignment) -> ShardCall) -> Result<Vec<T>> {
        // Stages are for a cold start, so a restarted worker takes all its samples in at once.
        let reopen = |worker| {
            let catch_up =
                ShardCall::Reconstruct { precision: self.state.precision, most_values: f64::MAX };
            let own = self.assignments.iter().filter(|assignment| assignment.worker == worker);
            let commands = |own| {
                [
                    Command::Open(self.start_of(own), self.state.clone()),
                    Command::Shard(catch_up.clone()),
                ]
            };
            own.flat_map(commands).collect()
        };
        self.link.ask(&self.assignments, Needs::Problem(&reopen), |assignment| {
            Command::Shard(call(assignment))
        })
    }

    /// Makes a call whose answers come with a counts.
    fn poll<T: DeserializeOwned>(
        &mut self,
        call: impl Fn(&Assignment) -> ShardCall,
    ) -> Result<Vec<T>> {
        let (counts, answers): (Vec<Counts>, Vec<T>) =
            self.ask::<(Counts, T)>(call)?.into_iter().unzip();
        self.counts = counts.into_iter().fold(Counts::default(), Counts::join);
        Ok(answers)
    }
}

impl Shard for RemoteShard<'_> {
    fn counts(&self) -> Counts {
        self.counts
    }

    /// Each worker offers its own best, and the same choice is made again among those.
    fn select(&mut self, request: &Request) -> Result<Selection> {
        let len = self.len();
        let offers: Vec<Vec<Member>> = self.poll(|assignment| {
            let kept = request.kept.iter().filter_map(|&id| assignment.own_id(id, len)).collect();
            ShardCall::Select(Request { kept, sees_every_candidate: false, ..*request })
        })?;
        let mut offered = Vec::new();
        for (assignment, members) in self.assignments.iter().zip(offers) {
            offered.extend(members.into_iter().map(|member| {
                let id = assignment.qp_id(member.id, len);
                Member { id, sample: self.sample_of(id), ..member }
            }));
        }
        let order = |member: &Member| (member.sample, member.id);
        offered.sort_unstable_by_key(order);
        let place = |&id: &u32| offered.binary_search_by_key(&(self.sample_of(id), id), order);
        let kept = request.kept.iter().filter_map(|id| place(id).ok().map(|k| k as u32)).collect();
        let candidates =
            (0..).zip(&offered).map(|(k, member)| (k, &member.variable, member.neg_gradient));
        let (kkt, mut chosen) =
            choose(&Request { kept, ..*request }, candidates, offered.len(), offered.len());
        chosen.sort_unstable();
        chosen.dedup();
        Ok(Selection { kkt, members: chosen.into_iter().map(|k| offered[k as usize]).collect() })
    }

    fn update(&mut self, Round { members, changes, .. }: Round, state: &State) -> Result<()> {
        self.link.broadcast(changes)?;
        let mut values = Vec::new();
        for &Member { id, variable: Variable { value, .. }, .. } in members {
            if std::mem::replace(&mut self.variables[id as usize].value, value) != value {
                values.push((id, value));
            }
        }
        self.state.clone_from(state);
        let coefficients: Vec<_> =
            changes.iter().map(|term| (term.0, state.coefficients.get(term.0))).collect();
        self.tell(|assignment| {
            let own = |&(id, value): &(u32, f64)| Some((assignment.own_id(id, self.len())?, value));
            let values = values.iter().filter_map(own).collect();
            let coefficients = coefficients.clone();
            ShardCall::Update { precision: state.precision, values, coefficients }
        });
        Ok(())
    }

    fn shrink(&mut self, multipliers: [f64; 2], distance: f64, _: &State) {
        self.tell(|_| ShardCall::Shrink { multipliers, distance });
    }

    fn queue_inactive(&mut self) {
        self.tell(|_| ShardCall::QueueInactive);
    }

    fn reconstruct(&mut self, most_values: f64, state: &State) -> Result<KktBounds> {
        let parts =
            self.poll(|_| ShardCall::Reconstruct { precision: state.precision, most_values })?;
        Ok(parts.into_iter().fold(KktBounds::EMPTY, KktBounds::join))
    }

    fn certify(&mut self, tolerance: f64, state: &State) -> Result<Certified> {
        let parts = self.poll(|_| ShardCall::Certify { precision: state.precision, tolerance })?;
        Ok(parts.into_iter().reduce(Certified::join).expect("a problem has samples"))
    }

    fn totals(&mut self, multipliers: [f64; 2]) -> Result<Totals> {
        Ok(self
            .ask(|_| ShardCall::Totals { multipliers })?
            .into_iter()
            .fold(Totals::default(), Totals::join))
    }
}
