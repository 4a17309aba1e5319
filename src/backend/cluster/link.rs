//! The coordinator's line to its workers: questions, the features that have crossed it, and the
//! recovery of a worker that was lost.

use std::sync::{Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeOwned;

use super::Cluster;
use super::protocol::{Command, decode, encode};
use crate::control::Control;
use crate::data::Matrix;
use crate::error::{Result, invalid};
use crate::kernel::Kernel;

/// How often in a row a worker may be lost before the fit fails.
const RESTARTS: usize = 4;

pub(crate) struct Link<'a> {
    cluster: Cluster<'a>,
    /// The row of each sample.
    rows: &'a [u32],
    pub(super) control: &'a Control<'a>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    kernel: Option<Kernel>,
    /// The features that have been fetched, and each sample's row among them.
    fetched: Option<Matrix<'static>>,
    places: HashMap<u32, u32>,
    /// The samples whose features every worker has, or has waiting.
    broadcast: HashSet<u32>,
    /// For each worker: commands that go out with the next question that depends on them.
    waiting: Vec<Vec<Command>>,
}

/// One worker's share of a list of samples.
pub(super) struct Assignment {
    pub(super) worker: usize,
    /// Ascending places in the list.
    pub(super) places: Vec<u32>,
    /// The worker's own row for each.
    pub(super) rows: Vec<u32>,
}

/// What a worker must hold to answer a question, and so what a restarted one is given first.
#[derive(Clone, Copy)]
pub(super) enum Needs<'a> {
    /// Only its own rows, which it never loses.
    Rows,
    /// The kernel, and the features that it was broadcast.
    Kernel,
    /// Those, and its part of the current problem: this gives the commands that open it.
    Problem(&'a dyn Fn(usize) -> Vec<Command>),
}

impl<'a> Link<'a> {
    pub(crate) fn new(cluster: Cluster<'a>, rows: &'a [u32], control: &'a Control<'a>) -> Self {
        let waiting = vec![Vec::new(); cluster.workers()];
        Self { cluster, rows, control, memory: Mutex::new(Memory { waiting, ..Memory::default() }) }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    /// The number of samples.
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(super) fn kernel(&self) -> Kernel {
        self.memory().kernel.clone().expect("the workers have been prepared")
    }

    /// Notes the kernel with which the workers have been prepared.
    pub(super) fn remember(&self, kernel: Kernel) {
        self.memory().kernel = Some(kernel);
    }

    /// An assignment for every worker, even if it is empty.
    pub(super) fn assign(&self, samples: impl IntoIterator<Item = u32>) -> Vec<Assignment> {
        let starts = self.cluster.starts;
        let empty = |worker| Assignment { worker, places: Vec::new(), rows: Vec::new() };
        let mut assignments = Vec::from_iter((0..self.cluster.workers()).map(empty));
        for (place, sample) in (0..).zip(samples) {
            let row = self.rows[sample as usize] as usize;
            let worker = starts.partition_point(|&start| start <= row) - 1;
            assignments[worker].places.push(place);
            assignments[worker].rows.push((row - starts[worker]) as u32);
        }
        assignments
    }

    pub(super) fn assign_all(&self) -> Vec<Assignment> {
        self.assign(0..self.len() as u32)
    }

    /// Leaves a command to go out with a later question, which saves a round trip.
    pub(super) fn tell(&self, worker: usize, command: Command) {
        self.memory().waiting[worker].push(command);
    }

    /// Asks the worker of each assignment a question, restoring any that has lost what it `needs`.
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        assignments: &[Assignment],
        needs: Needs,
        question: impl Fn(&Assignment) -> Command,
    ) -> Result<Vec<T>> {
        let message = |assignment: &Assignment| {
            let mut commands = match needs {
                Needs::Rows => Vec::new(),
                _ => std::mem::take(&mut self.memory().waiting[assignment.worker]),
            };
            commands.push(question(assignment));
            (assignment.worker, encode(&commands))
        };
        let mut answers: Vec<Option<T>> = assignments.iter().map(|_| None).collect();
        for _ in 0..=RESTARTS {
            let open = Vec::from_iter((0..assignments.len()).filter(|&k| answers[k].is_none()));
            if open.is_empty() {
                break;
            }
            let messages = open.iter().map(|&k| message(&assignments[k])).collect();
            for (k, reply) in open.into_iter().zip((self.cluster.transport)(messages)?) {
                match reply {
                    Some(bytes) => answers[k] = Some(decode(&bytes)?),
                    None => self.restore(assignments[k].worker, needs)?,
                }
            }
        }
        let answers: Option<Vec<T>> = answers.into_iter().collect();
        answers.ok_or_else(|| invalid!("a worker was lost more than {RESTARTS} times in a row"))
    }

    /// Replaces what is waiting for a restarted worker with the commands that rebuild its state.
    fn restore(&self, worker: usize, needs: Needs) -> Result<()> {
        let opening = match needs {
            Needs::Rows => return Ok(()),
            Needs::Kernel => Vec::new(),
            Needs::Problem(open) => open(worker),
        };
        let (kernel, rows) = (self.kernel(), self.assign_all().swap_remove(worker).rows);
        let mut commands = vec![Command::Prepare { kernel, rows }];
        let mut memory = self.memory();
        let samples = Vec::from_iter(memory.broadcast.iter().copied());
        if !samples.is_empty() {
            commands.push(Command::Receive { features: memory.select(&samples)?, samples });
        }
        commands.extend(opening);
        memory.waiting[worker] = commands;
        Ok(())
    }

    /// The features of some samples. Each is fetched once.
    pub(crate) fn features(&self, samples: &[u32]) -> Result<Matrix<'static>> {
        let missing = self.memory().unfetched(samples);
        let mut assignments = self.assign(missing.iter().copied());
        // Even an empty first answer is of use: it shows whether the features are sparse.
        if self.memory().fetched.is_some() {
            assignments.retain(|assignment| !assignment.rows.is_empty());
        }
        let answers: Vec<Matrix<'static>> = self.ask(&assignments, Needs::Rows, |assignment| {
            Command::Fetch { rows: assignment.rows.clone() }
        })?;
        let mut memory = self.memory();
        for (assignment, features) in assignments.iter().zip(answers) {
            memory
                .store(assignment.places.iter().map(|&place| missing[place as usize]), &features)?;
        }
        memory.select(samples)
    }

    /// Sees to it that every worker will have the features of the terms' samples.
    pub(super) fn broadcast(&self, terms: &[(u32, f64)]) -> Result<()> {
        let samples = self.memory().not_broadcast(terms);
        if !samples.is_empty() {
            let features = self.features(&samples)?;
            let mut memory = self.memory();
            memory.broadcast.extend(&samples);
            let delivery = Command::Receive { samples, features };
            memory.waiting.iter_mut().for_each(|waiting| waiting.push(delivery.clone()));
        }
        Ok(())
    }
}

impl Memory {
    /// Ascending, and each once.
    fn unfetched(&self, samples: &[u32]) -> Vec<u32> {
        let mut missing = samples.to_vec();
        missing.retain(|sample| !self.places.contains_key(sample));
        missing.sort_unstable();
        missing.dedup();
        missing
    }

    fn not_broadcast(&self, terms: &[(u32, f64)]) -> Vec<u32> {
        terms.iter().map(|term| term.0).filter(|sample| !self.broadcast.contains(sample)).collect()
    }

    fn store(&mut self, samples: impl Iterator<Item = u32>, features: &Matrix) -> Result<()> {
        let fetched = self.fetched.get_or_insert(features.select(&[])?);
        self.places.extend(samples.zip(fetched.rows() as u32..));
        fetched.append(features)
    }

    fn select(&self, samples: &[u32]) -> Result<Matrix<'static>> {
        let places = Vec::from_iter(samples.iter().map(|sample| self.places[sample]));
        self.fetched.as_ref().expect("the samples have been fetched").select(&places)
    }
}
