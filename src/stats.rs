//! The record of which path a fit took, and where its time went.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What one call did, summed over its problems.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// The solvers that ran.
    pub methods: BTreeSet<&'static str>,
    /// How often each optional path was taken.
    pub paths: BTreeMap<&'static str, u64>,
    /// The working sets that SMO solved, or a linear solver's epochs and Newton steps.
    pub rounds: u64,
    /// The kernel values that were computed.
    pub kernel_values: u64,
    /// The kernel values that were read from memory instead.
    pub cache_hits: u64,
    /// The gradient entries that the certificate recomputed in `f64`.
    pub rows_recomputed: u64,
    /// The seconds in each phase, and their `"total"`. Problems that are solved side by side each
    /// count their own time, so the phases may add up to more than the total.
    pub seconds: BTreeMap<&'static str, f64>,
    /// The seconds outside the loops that threads can share.
    pub serial_seconds: f64,
}

impl Stats {
    /// The precision of the kernel values on which SMO took its steps. Certificates are always `f64`.
    pub fn precision(&self) -> &'static str {
        match ["float32", "float64"].map(|path| self.paths.contains_key(path)) {
            [true, true] => "float32 + float64",
            [true, false] => "float32",
            [false, _] => "float64",
        }
    }

    /// The share of the total time that more threads would not shorten.
    pub fn serial_share(&self) -> f64 {
        self.seconds.get("total").map_or(0.0, |total| self.serial_seconds / total.max(1e-12))
    }

    fn add(&mut self, other: &Self) {
        self.methods.extend(&other.methods);
        other.paths.iter().for_each(|(path, count)| *self.paths.entry(path).or_default() += count);
        for (phase, seconds) in &other.seconds {
            *self.seconds.entry(phase).or_default() += seconds;
        }
        self.rounds += other.rounds;
        self.kernel_values += other.kernel_values;
        self.cache_hits += other.cache_hits;
        self.rows_recomputed += other.rows_recomputed;
        self.serial_seconds += other.serial_seconds;
    }
}

/// Collects [`Stats`] from any thread. Each call takes a lock, so keep it out of inner loops.
#[derive(Default)]
pub(crate) struct Recorder {
    /// Each thread writes to one of them, so that many small problems do not queue for one lock.
    shards: [Shard; 8],
    /// Counted for each panel, which is too often for a lock.
    kernel_values: AtomicU64,
}

/// On its own cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Stats>);

impl Recorder {
    pub(crate) fn update(&self, change: impl FnOnce(&mut Stats)) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static NUMBER: usize = THREADS.fetch_add(1, Relaxed));
        let shard = &self.shards[NUMBER.with(|number| number % self.shards.len())];
        change(&mut shard.0.lock().unwrap());
    }

    pub(crate) fn count_kernel_values(&self, count: usize) {
        self.kernel_values.fetch_add(count as u64, Relaxed);
    }

    pub(crate) fn method(&self, name: &'static str) {
        self.update(|stats| _ = stats.methods.insert(name));
    }

    pub(crate) fn path(&self, name: &'static str) {
        self.update(|stats| *stats.paths.entry(name).or_default() += 1);
    }

    /// Does `work`, and counts its time toward a phase.
    pub(crate) fn time<T>(&self, phase: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let (outcome, seconds) = (work(), start.elapsed().as_secs_f64());
        self.update(|stats| *stats.seconds.entry(phase).or_default() += seconds);
        outcome
    }

    /// Records a job that spent the `shared` part of its `total` time in parallel loops.
    pub(crate) fn job(&self, total: Duration, shared: Duration) {
        self.update(|stats| {
            *stats.seconds.entry("total").or_default() += total.as_secs_f64();
            stats.serial_seconds += total.saturating_sub(shared).as_secs_f64();
        });
    }

    pub(crate) fn snapshot(&self) -> Stats {
        let kernel_values = self.kernel_values.load(Relaxed);
        let mut total = Stats { kernel_values, ..Stats::default() };
        self.shards.iter().for_each(|shard| total.add(&shard.0.lock().unwrap()));
        total
    }
}
