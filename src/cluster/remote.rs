//! A shard that is spread over the workers.

use serde::de::DeserializeOwned;

use super::link::Link;
use super::protocol::Command;
use crate::error::Result;
use crate::smo::{
    Census, Host, Levels, Member, Opening, Request, Shard, State, Totals, Variable, choose,
};

/// One worker's part of the program.
struct Part {
    worker: usize,
    /// Ascending positions in the program, and the worker's rows for them.
    positions: Vec<u32>,
    rows: Vec<u32>,
}

/// It keeps the variables and the state too, from which a lost worker's part is rebuilt.
struct Remote<'a> {
    link: &'a Link<'a>,
    parts: Vec<Part>,
    samples: Vec<u32>,
    variables: Vec<Variable>,
    state: State,
    census: Census,
}

impl Host for Link<'_> {
    fn open(
        &self,
        (samples, variables, staged): Opening,
        state: &State,
    ) -> Result<Box<dyn Shard + '_>> {
        self.teach(&state.coefficients.0)?;
        let hands = self.deal(samples.iter().copied()).into_iter().enumerate();
        let parts = hands.map(|(worker, (positions, rows))| Part { worker, positions, rows });
        let parts = parts.filter(|part| !part.rows.is_empty()).collect();
        let census = Census {
            active_samples: samples.len(),
            active_variables: variables.len(),
            ..Census::default()
        };
        let remote = Remote { link: self, parts, samples, variables, state: state.clone(), census };
        remote.parts.iter().for_each(|part| self.tell(part.worker, remote.opening(part, staged)));
        Ok(Box::new(remote))
    }
}

impl Part {
    /// The worker's id for a variable of a program with `len` samples, if it owns it.
    fn own_id(&self, id: u32, len: u32) -> Option<u32> {
        let position = self.positions.binary_search(&(id % len)).ok()?;
        Some(id / len * self.positions.len() as u32 + position as u32)
    }

    fn program_id(&self, own_id: u32, len: u32) -> u32 {
        let count = self.positions.len() as u32;
        own_id / count * len + self.positions[(own_id % count) as usize]
    }
}

impl Remote<'_> {
    fn len(&self) -> u32 {
        self.samples.len() as u32
    }

    fn opening(&self, part: &Part, staged: bool) -> Command {
        let layers = self.variables.chunks(self.samples.len());
        let variables =
            layers.flat_map(|layer| part.positions.iter().map(|&at| layer[at as usize]));
        Command::Open((part.rows.clone(), variables.collect(), staged), self.state.clone())
    }

    fn ask<T: DeserializeOwned>(&self, question: impl Fn(&Part) -> Command) -> Result<Vec<T>> {
        let reopen = |worker| {
            self.parts
                .iter()
                .find(|part| part.worker == worker)
                .map(|part| self.opening(part, false))
        };
        self.link
            .ask(self.parts.iter().map(|part| (part.worker, question(part))).collect(), &reopen)
    }

    /// Asks a question whose answers come with a census.
    fn poll<T: DeserializeOwned>(&mut self, question: impl Fn(&Part) -> Command) -> Result<Vec<T>> {
        let (counts, answers): (Vec<Census>, Vec<T>) =
            self.ask::<(Census, T)>(question)?.into_iter().unzip();
        let total = |count: fn(&Census) -> usize| counts.iter().map(count).sum();
        self.census = Census {
            active_samples: total(|census| census.active_samples),
            active_variables: total(|census| census.active_variables),
            resting: total(|census| census.resting),
            pending: total(|census| census.pending),
        };
        Ok(answers)
    }

    fn poll_levels(&mut self, question: Command) -> Result<Levels> {
        Ok(self.poll(|_| question.clone())?.into_iter().fold(Levels::EMPTY, Levels::join))
    }
}

impl Shard for Remote<'_> {
    fn census(&self) -> Census {
        self.census
    }

    /// Each worker offers its own best, and the same choice is made again among those.
    fn offer(&mut self, request: &Request) -> Result<(Levels, Vec<Member>)> {
        let len = self.len();
        let offers: Vec<Vec<Member>> = self.poll(|part| {
            let kept = request.kept.iter().filter_map(|&id| part.own_id(id, len)).collect();
            Command::Offer(Request { kept, is_final: false, ..*request })
        })?;
        let mut offered = Vec::new();
        for (part, members) in self.parts.iter().zip(offers) {
            offered.extend(members.into_iter().map(|member| {
                let id = part.program_id(member.id, len);
                Member { id, sample: self.samples[(id % len) as usize], ..member }
            }));
        }
        offered.sort_unstable_by_key(|member| (member.sample, member.id));
        let place = |&id: &u32| {
            offered.binary_search_by_key(&(self.samples[(id % len) as usize], id), |m| {
                (m.sample, m.id)
            })
        };
        let kept = request.kept.iter().filter_map(|id| place(id).ok().map(|k| k as u32)).collect();
        let candidates = (0..).zip(&offered).map(|(k, member)| (k, &member.variable, member.score));
        let (levels, mut chosen) =
            choose(&Request { kept, ..*request }, candidates, (offered.len(), offered.len()));
        chosen.sort_unstable();
        chosen.dedup();
        Ok((levels, chosen.into_iter().map(|k| offered[k as usize]).collect()))
    }

    fn apply(&mut self, members: &[Member], changes: &[(u32, f64)], state: &State) -> Result<()> {
        self.link.teach(changes)?;
        let mut values = Vec::new();
        for Member { id, variable, .. } in members {
            if std::mem::replace(&mut self.variables[*id as usize].value, variable.value)
                != variable.value
            {
                values.push((*id, variable.value));
            }
        }
        self.state.clone_from(state);
        let coefficients: Vec<_> =
            changes.iter().map(|term| (term.0, state.coefficients.get(term.0))).collect();
        for part in &self.parts {
            let own = values
                .iter()
                .filter_map(|&(id, value)| Some((part.own_id(id, self.len())?, value)));
            self.link.tell(
                part.worker,
                Command::Apply(state.precision, own.collect(), coefficients.clone()),
            );
        }
        Ok(())
    }

    fn shrink(&mut self, thresholds: [f64; 2], distance: f64, _: &State) {
        self.parts
            .iter()
            .for_each(|part| self.link.tell(part.worker, Command::Shrink(thresholds, distance)));
    }

    fn widen(&mut self, state: &State) -> Result<Levels> {
        self.poll_levels(Command::Widen(state.precision))
    }

    fn audit(&mut self, expected_error: f64, tolerance: f64, state: &State) -> Result<Levels> {
        self.poll_levels(Command::Audit(state.precision, expected_error, tolerance))
    }

    fn totals(&mut self, thresholds: [f64; 2]) -> Result<Totals> {
        let parts: Vec<Totals> = self.ask(|_| Command::Totals(thresholds))?;
        let total = |value: fn(&Totals) -> f64| parts.iter().map(value).sum();
        Ok(Totals {
            quadratic: total(|t| t.quadratic),
            linear: total(|t| t.linear),
            gap: total(|t| t.gap),
        })
    }
}
