//! A shard that is spread over the workers.

use serde::de::DeserializeOwned;

use super::link::{Assignment, Link, Needs};
use super::protocol::{Command, ShardCall};
use crate::error::Result;
use crate::solver::smo::{
    Counts, Host, KktBounds, Member, Request, Round, Shard, ShardStart, State, Totals, Variable,
    choose,
};

/// It keeps the variables and the state too, from which a lost worker's part is rebuilt.
struct Remote<'a> {
    link: &'a Link<'a>,
    /// Of the workers that own any of the samples.
    assignments: Vec<Assignment>,
    samples: Vec<u32>,
    variables: Vec<Variable>,
    state: State,
    counts: Counts,
}

impl Host for Link<'_> {
    fn open(
        &self,
        ShardStart { samples, variables, staged }: ShardStart,
        state: &State,
    ) -> Result<Box<dyn Shard + '_>> {
        self.broadcast(&state.coefficients.0)?;
        let mut assignments = self.assign(samples.iter().copied());
        assignments.retain(|assignment| !assignment.rows.is_empty());
        let counts = Counts {
            active_samples: samples.len(),
            active_variables: variables.len(),
            ..Counts::default()
        };
        let remote =
            Remote { link: self, assignments, samples, variables, state: state.clone(), counts };
        for assignment in &remote.assignments {
            let opening = ShardStart { staged, ..remote.opening_of(assignment) };
            self.tell(assignment.worker, Command::Open(opening, state.clone()));
        }
        Ok(Box::new(remote))
    }
}

/// A variable's id is its layer times the number of samples, plus its sample's place.
impl Assignment {
    /// The worker's id for a variable of a program with `len` samples, if it owns it.
    fn own_id(&self, id: u32, len: u32) -> Option<u32> {
        let place = self.places.binary_search(&(id % len)).ok()?;
        Some(id / len * self.places.len() as u32 + place as u32)
    }

    fn program_id(&self, own_id: u32, len: u32) -> u32 {
        let count = self.places.len() as u32;
        own_id / count * len + self.places[(own_id % count) as usize]
    }
}

impl Remote<'_> {
    fn len(&self) -> u32 {
        self.samples.len() as u32
    }

    fn sample_of(&self, id: u32) -> u32 {
        self.samples[(id % self.len()) as usize]
    }

    fn opening_of(&self, assignment: &Assignment) -> ShardStart {
        let layers = self.variables.chunks(self.samples.len());
        let own =
            layers.flat_map(|layer| assignment.places.iter().map(|&place| layer[place as usize]));
        ShardStart { samples: assignment.rows.clone(), variables: own.collect(), staged: false }
    }

    fn tell(&self, call: impl Fn(&Assignment) -> ShardCall) {
        self.assignments.iter().for_each(|assignment| {
            self.link.tell(assignment.worker, Command::Shard(call(assignment)))
        });
    }

    fn ask<T: DeserializeOwned>(&self, call: impl Fn(&Assignment) -> ShardCall) -> Result<Vec<T>> {
        // Stages are for a cold start, so a restarted worker takes all its samples in at once.
        let reopen = |worker| {
            let assignment =
                self.assignments.iter().find(|assignment| assignment.worker == worker)?;
            Some(Command::Open(self.opening_of(assignment), self.state.clone()))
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
        let total = |count: fn(&Counts) -> usize| counts.iter().map(count).sum();
        self.counts = Counts {
            active_samples: total(|counts| counts.active_samples),
            active_variables: total(|counts| counts.active_variables),
            shrunk: total(|counts| counts.shrunk),
            pending: total(|counts| counts.pending),
        };
        Ok(answers)
    }

    fn poll_levels(&mut self, call: ShardCall) -> Result<KktBounds> {
        Ok(self.poll(|_| call.clone())?.into_iter().fold(KktBounds::EMPTY, KktBounds::join))
    }
}

impl Shard for Remote<'_> {
    fn counts(&self) -> Counts {
        self.counts
    }

    /// Each worker offers its own best, and the same choice is made again among those.
    fn offer(&mut self, request: &Request) -> Result<(KktBounds, Vec<Member>)> {
        let len = self.len();
        let offers: Vec<Vec<Member>> = self.poll(|assignment| {
            let kept = request.kept.iter().filter_map(|&id| assignment.own_id(id, len)).collect();
            ShardCall::Offer(Request { kept, is_final: false, ..*request })
        })?;
        let mut offered = Vec::new();
        for (assignment, members) in self.assignments.iter().zip(offers) {
            offered.extend(members.into_iter().map(|member| {
                let id = assignment.program_id(member.id, len);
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
            choose(&Request { kept, ..*request }, candidates, (offered.len(), offered.len()));
        chosen.sort_unstable();
        chosen.dedup();
        Ok((kkt, chosen.into_iter().map(|k| offered[k as usize]).collect()))
    }

    fn apply(&mut self, Round { members, changes, .. }: Round, state: &State) -> Result<()> {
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
            ShardCall::Apply { precision: state.precision, values, coefficients }
        });
        Ok(())
    }

    fn shrink(&mut self, multipliers: [f64; 2], distance: f64, _: &State) {
        self.tell(|_| ShardCall::Shrink { multipliers, distance });
    }

    fn widen(&mut self, state: &State) -> Result<KktBounds> {
        self.poll_levels(ShardCall::Widen { precision: state.precision })
    }

    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<KktBounds> {
        self.poll_levels(ShardCall::Audit { precision: state.precision, expected_error, tolerance })
    }

    fn totals(&mut self, multipliers: [f64; 2]) -> Result<Totals> {
        let parts: Vec<Totals> = self.ask(|_| ShardCall::Totals { multipliers })?;
        let total = |value: fn(&Totals) -> f64| parts.iter().map(value).sum();
        Ok(Totals {
            quadratic: total(|t| t.quadratic),
            linear: total(|t| t.linear),
            gap: total(|t| t.gap),
        })
    }
}
