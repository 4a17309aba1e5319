//! The coordinator's line to its workers, and the kernel source that it makes of them.

use std::sync::{Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};
use serde::de::DeserializeOwned;

use super::protocol::{Command, decode, encode};
use crate::control::Control;
use crate::data::Matrix;
use crate::error::{Result, ensure, invalid};
use crate::formulation::moments;
use crate::gram::{Gram, Precision, Source};
use crate::kernel::{Evaluator, Kernel};
use crate::simd::Real;

/// How often in a row a worker may be lost before the fit fails.
const RESTARTS: usize = 4;

/// Delivers each message to its worker's [`Worker::handle`](super::Worker::handle), all at once, and
/// returns the replies. A worker that was lost is replaced by a new one, and its reply is `None`.
pub type Transport<'a> = &'a (dyn Fn(Vec<(usize, Vec<u8>)>) -> Result<Vec<Option<Vec<u8>>>> + Sync);

/// Samples that lie on workers, in consecutive runs of rows.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    /// Each worker's first row, and then the number of rows.
    pub starts: &'a [usize],
    /// The number of features.
    pub features: usize,
    /// The way to the workers. It is called on the thread that calls the fit.
    pub transport: Transport<'a>,
}

pub(crate) struct Link<'a> {
    cluster: Cluster<'a>,
    /// The row of each sample.
    rows: &'a [u32],
    control: &'a Control<'a>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    kernel: Option<Kernel>,
    /// The features that have been fetched, and each sample's row among them.
    fetched: Option<Matrix<'static>>,
    places: HashMap<u32, u32>,
    /// The samples whose features every worker has, or has waiting.
    taught: HashSet<u32>,
    /// For each worker: commands that go out with the next question.
    waiting: Vec<Vec<Command>>,
}

/// The command that gives a restarted worker its part of the current problem, if there is one.
pub(super) type Reopen<'a> = &'a dyn Fn(usize) -> Option<Command>;

impl<'a> Link<'a> {
    pub(crate) fn new(cluster: Cluster<'a>, rows: &'a [u32], control: &'a Control<'a>) -> Self {
        let waiting = vec![Vec::new(); cluster.starts.len() - 1];
        Self { cluster, rows, control, memory: Mutex::new(Memory { waiting, ..Memory::default() }) }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }

    /// For each worker: the places in `samples` of those that it owns, and its own rows for them.
    pub(super) fn deal(&self, samples: impl IntoIterator<Item = u32>) -> Vec<(Vec<u32>, Vec<u32>)> {
        let starts = self.cluster.starts;
        let mut hands = vec![(Vec::new(), Vec::new()); starts.len() - 1];
        for (place, sample) in (0..).zip(samples) {
            let row = self.rows[sample as usize] as usize;
            let worker = starts.partition_point(|&start| start <= row) - 1;
            hands[worker].0.push(place);
            hands[worker].1.push((row - starts[worker]) as u32);
        }
        hands
    }

    fn deal_all(&self) -> Vec<(Vec<u32>, Vec<u32>)> {
        self.deal(0..self.rows.len() as u32)
    }

    pub(super) fn tell(&self, worker: usize, command: Command) {
        self.memory().waiting[worker].push(command);
    }

    /// Asks some workers a question each, restoring any that has lost its state.
    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        questions: Vec<(usize, Command)>,
        reopen: Reopen,
    ) -> Result<Vec<T>> {
        let mut answers: Vec<Option<T>> = questions.iter().map(|_| None).collect();
        for _ in 0..=RESTARTS {
            let open = Vec::from_iter((0..questions.len()).filter(|&k| answers[k].is_none()));
            if open.is_empty() {
                break;
            }
            let message = |&k: &usize| {
                let (worker, question) = questions[k].clone();
                self.tell(worker, question);
                (worker, encode(&std::mem::take(&mut self.memory().waiting[worker])))
            };
            let replies = (self.cluster.transport)(open.iter().map(message).collect())?;
            for (k, reply) in open.into_iter().zip(replies) {
                match reply {
                    Some(bytes) => answers[k] = Some(decode(&bytes)?),
                    None => self.restore(questions[k].0, reopen),
                }
            }
        }
        answers
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| invalid!("a worker was lost {RESTARTS} times in a row"))
    }

    fn restore(&self, worker: usize, reopen: Reopen) {
        let mut memory = self.memory();
        let Some(kernel) = memory.kernel else { return };
        let mut commands = vec![Command::Prepare(kernel, self.deal_all().swap_remove(worker).1)];
        commands.extend(memory.lesson(memory.taught.iter().copied().collect()));
        commands.extend(reopen(worker));
        memory.waiting[worker] = commands;
    }

    /// Checks the workers' data, and returns the variance of its entries under the samples' weights.
    pub(crate) fn survey(&self, weights: &[f64]) -> Result<f64> {
        let (mut totals, mut questions) = (Vec::<f64>::new(), Vec::new());
        for (worker, (samples, rows)) in self.deal_all().into_iter().enumerate() {
            let weights: Vec<f64> =
                samples.iter().map(|&sample| weights[sample as usize]).collect();
            totals.push(weights.iter().sum());
            questions.push((worker, Command::Survey(rows, weights)));
        }
        let answers: Vec<(f64, f64)> = self.ask(questions, &|_| None)?;
        let parts = answers.into_iter().zip(totals).filter(|part| part.1 > 0.0);
        let between = moments(parts.clone().map(|((mean, _), total)| (mean, total))).1;
        Ok(moments(parts.map(|((_, variance), total)| (variance, total))).0 + between * between)
    }

    pub(crate) fn source(&'a self, kernel: Kernel) -> Result<Source<'a>> {
        let hands = self.deal_all();
        let questions =
            hands.iter().map(|hand| Command::Prepare(kernel, hand.1.clone())).enumerate();
        let answers: Vec<(Vec<f64>, usize, bool)> = self.ask(questions.collect(), &|_| None)?;
        self.memory().kernel = Some(kernel);
        let (mut rounding, mut cost, mut single) = (vec![0.0; self.rows.len()], 0, true);
        for ((samples, _), (factors, own_cost, suits_single)) in hands.into_iter().zip(answers) {
            (cost, single) = (cost.max(own_cost), single && (suits_single || samples.is_empty()));
            samples
                .iter()
                .zip(factors)
                .for_each(|(&sample, factor)| rounding[sample as usize] = factor);
        }
        ensure!(rounding.iter().all(|&factor| factor < 1e150), "{}", Kernel::OVERFLOW);
        let mut source = Source::with(self, rounding);
        (source.cost, source.is_bounded) = (Some(cost), kernel.is_bounded());
        source.single = single.then(|| Box::new(self) as _);
        Ok(source)
    }

    /// The features of some samples.
    pub(crate) fn features(&self, samples: &[u32]) -> Result<Matrix<'static>> {
        let mut missing = samples.to_vec();
        missing.retain(|sample| !self.memory().places.contains_key(sample));
        missing.sort_unstable();
        missing.dedup();
        let first = self.memory().fetched.is_none();
        let hands = self.deal(missing.iter().copied()).into_iter().enumerate();
        let (places, questions): (Vec<_>, Vec<_>) = hands
            .filter(|(_, hand)| first || !hand.0.is_empty())
            .map(|(worker, (places, rows))| (places, (worker, Command::Fetch(rows))))
            .unzip();
        // Fetching needs no state, so what is waiting goes on waiting for a question that does.
        let waiting = std::mem::replace(
            &mut self.memory().waiting,
            vec![Vec::new(); self.cluster.starts.len() - 1],
        );
        let kernel = self.memory().kernel.take();
        let answers: Vec<Matrix<'static>> = self.ask(questions, &|_| None)?;
        let mut memory = self.memory();
        (memory.waiting, memory.kernel) = (waiting, kernel);
        for (places, features) in places.into_iter().zip(answers) {
            let fetched = memory.fetched.get_or_insert_with(|| features.select(&[]));
            let first = fetched.rows() as u32;
            fetched.append(&features);
            memory
                .places
                .extend(places.into_iter().map(|place| missing[place as usize]).zip(first..));
        }
        Ok(memory.select(samples))
    }

    /// Sees to it that every worker will have the features of the terms' samples.
    pub(super) fn teach(&self, terms: &[(u32, f64)]) -> Result<()> {
        let samples = terms.iter().map(|term| term.0);
        let new: Vec<u32> =
            samples.filter(|sample| !self.memory().taught.contains(sample)).collect();
        if !new.is_empty() {
            let lesson = Command::Learn(new.clone(), self.features(&new)?);
            let mut memory = self.memory();
            memory.taught.extend(new);
            memory.waiting.iter_mut().for_each(|waiting| waiting.push(lesson.clone()));
        }
        Ok(())
    }
}

impl Memory {
    fn select(&self, samples: &[u32]) -> Matrix<'static> {
        let places = Vec::from_iter(samples.iter().map(|sample| self.places[sample]));
        self.fetched.as_ref().expect("the samples have been fetched").select(&places)
    }

    fn lesson(&self, samples: Vec<u32>) -> Option<Command> {
        let features = (!samples.is_empty()).then(|| self.select(&samples))?;
        Some(Command::Learn(samples, features))
    }
}

impl<T: Real> Gram<T> for &Link<'_> {
    fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let (features, rows) = (self.features(samples)?, Vec::from_iter(0..samples.len() as u32));
        let kernel = self.memory().kernel.expect("a source has a kernel");
        let evaluator = Evaluator::new(kernel, &features, &rows, false).0;
        evaluator.fill(&evaluator.sources(&features, &rows), &features, &rows, out, self.control)
    }

    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()> {
        self.teach(terms)?;
        let precision = if size_of::<T>() == 4 { Precision::Single } else { Precision::Double };
        let hands = self.deal(columns.iter().copied());
        let questions =
            hands.iter().map(|hand| Command::Sum(precision, terms.to_vec(), hand.1.clone()));
        let answers: Vec<Vec<f64>> = self.ask(questions.enumerate().collect(), &|_| None)?;
        for ((places, _), found) in hands.into_iter().zip(answers) {
            places.into_iter().zip(found).for_each(|(place, found)| sums[place as usize] += found);
        }
        Ok(())
    }
}
