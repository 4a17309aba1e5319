//! A shard that is spread over the workers.

use serde::de::DeserializeOwned;

use super::link::{Hand, Link, Needs};
use super::protocol::{Command, ShardCall};
use crate::error::Result;
use crate::smo::{
    Census, Host, Levels, Member, Opening, Request, Round, Shard, State, Totals, Variable, choose,
};

/// It keeps the variables and the state too, from which a lost worker's part is rebuilt.
struct Remote<'a> {
    link: &'a Link<'a>,
    /// Of the workers that own any of the samples.
    hands: Vec<Hand>,
    samples: Vec<u32>,
    variables: Vec<Variable>,
    state: State,
    census: Census,
}

impl Host for Link<'_> {
    fn open(
        &self,
        Opening { samples, variables, staged }: Opening,
        state: &State,
    ) -> Result<Box<dyn Shard + '_>> {
        self.teach(&state.coefficients.0)?;
        let mut hands = self.deal(samples.iter().copied());
        hands.retain(|hand| !hand.rows.is_empty());
        let census = Census {
            active_samples: samples.len(),
            active_variables: variables.len(),
            ..Census::default()
        };
        let remote = Remote { link: self, hands, samples, variables, state: state.clone(), census };
        for hand in &remote.hands {
            let opening = Opening { staged, ..remote.opening_of(hand) };
            self.tell(hand.worker, Command::Open(opening, state.clone()));
        }
        Ok(Box::new(remote))
    }
}

/// A variable's id is its layer times the number of samples, plus its sample's place.
impl Hand {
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

    fn opening_of(&self, hand: &Hand) -> Opening {
        let layers = self.variables.chunks(self.samples.len());
        let own = layers.flat_map(|layer| hand.places.iter().map(|&place| layer[place as usize]));
        Opening { samples: hand.rows.clone(), variables: own.collect(), staged: false }
    }

    fn tell(&self, call: impl Fn(&Hand) -> ShardCall) {
        self.hands.iter().for_each(|hand| self.link.tell(hand.worker, Command::Shard(call(hand))));
    }

    fn ask<T: DeserializeOwned>(&self, call: impl Fn(&Hand) -> ShardCall) -> Result<Vec<T>> {
        // Stages are for a cold start, so a restarted worker takes all its samples in at once.
        let reopen = |worker| {
            let hand = self.hands.iter().find(|hand| hand.worker == worker)?;
            Some(Command::Open(self.opening_of(hand), self.state.clone()))
        };
        self.link.ask(&self.hands, Needs::Problem(&reopen), |hand| Command::Shard(call(hand)))
    }

    /// Makes a call whose answers come with a census.
    fn poll<T: DeserializeOwned>(&mut self, call: impl Fn(&Hand) -> ShardCall) -> Result<Vec<T>> {
        let (counts, answers): (Vec<Census>, Vec<T>) =
            self.ask::<(Census, T)>(call)?.into_iter().unzip();
        let total = |count: fn(&Census) -> usize| counts.iter().map(count).sum();
        self.census = Census {
            active_samples: total(|census| census.active_samples),
            active_variables: total(|census| census.active_variables),
            resting: total(|census| census.resting),
            pending: total(|census| census.pending),
        };
        Ok(answers)
    }

    fn poll_levels(&mut self, call: ShardCall) -> Result<Levels> {
        Ok(self.poll(|_| call.clone())?.into_iter().fold(Levels::EMPTY, Levels::join))
    }
}

impl Shard for Remote<'_> {
    fn census(&self) -> Census {
        self.census
    }

    /// Each worker offers its own best, and the same choice is made again among those.
    fn offer(&mut self, request: &Request) -> Result<(Levels, Vec<Member>)> {
        let len = self.len();
        let offers: Vec<Vec<Member>> = self.poll(|hand| {
            let kept = request.kept.iter().filter_map(|&id| hand.own_id(id, len)).collect();
            ShardCall::Offer(Request { kept, is_final: false, ..*request })
        })?;
        let mut offered = Vec::new();
        for (hand, members) in self.hands.iter().zip(offers) {
            offered.extend(members.into_iter().map(|member| {
                let id = hand.program_id(member.id, len);
                Member { id, sample: self.sample_of(id), ..member }
            }));
        }
        let order = |member: &Member| (member.sample, member.id);
        offered.sort_unstable_by_key(order);
        let place = |&id: &u32| offered.binary_search_by_key(&(self.sample_of(id), id), order);
        let kept = request.kept.iter().filter_map(|id| place(id).ok().map(|k| k as u32)).collect();
        let candidates = (0..).zip(&offered).map(|(k, member)| (k, &member.variable, member.score));
        let (levels, mut chosen) =
            choose(&Request { kept, ..*request }, candidates, (offered.len(), offered.len()));
        chosen.sort_unstable();
        chosen.dedup();
        Ok((levels, chosen.into_iter().map(|k| offered[k as usize]).collect()))
    }

    fn apply(&mut self, Round { members, changes, .. }: Round, state: &State) -> Result<()> {
        self.link.teach(changes)?;
        let mut values = Vec::new();
        for &Member { id, variable: Variable { value, .. }, .. } in members {
            if std::mem::replace(&mut self.variables[id as usize].value, value) != value {
                values.push((id, value));
            }
        }
        self.state.clone_from(state);
        let coefficients: Vec<_> =
            changes.iter().map(|term| (term.0, state.coefficients.get(term.0))).collect();
        self.tell(|hand| {
            let own = |&(id, value): &(u32, f64)| Some((hand.own_id(id, self.len())?, value));
            let values = values.iter().filter_map(own).collect();
            let coefficients = coefficients.clone();
            ShardCall::Apply { precision: state.precision, values, coefficients }
        });
        Ok(())
    }

    fn shrink(&mut self, thresholds: [f64; 2], distance: f64, _: &State) {
        self.tell(|_| ShardCall::Shrink { thresholds, distance });
    }

    fn widen(&mut self, state: &State) -> Result<Levels> {
        self.poll_levels(ShardCall::Widen { precision: state.precision })
    }

    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<Levels> {
        self.poll_levels(ShardCall::Audit { precision: state.precision, expected_error, tolerance })
    }

    fn totals(&mut self, thresholds: [f64; 2]) -> Result<Totals> {
        let parts: Vec<Totals> = self.ask(|_| ShardCall::Totals { thresholds })?;
        let total = |value: fn(&Totals) -> f64| parts.iter().map(value).sum();
        Ok(Totals {
            quadratic: total(|t| t.quadratic),
            linear: total(|t| t.linear),
            gap: total(|t| t.gap),
        })
    }
}
