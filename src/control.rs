//! Cancelling, time limits and progress.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::stats::{Recorder, Stats};
use crate::tuning::Tuning;

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// How far a fit has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// The optimisation problems in the fit.
    pub problems: usize,
    /// Those that are finished.
    pub solved: usize,
    /// The latest distance from the optimum, in the units of `tol`; zero until there is one.
    pub violation: f64,
}

type Observer<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

/// The threads, the time limit and the observer of one call, and the record of what it did.
pub struct Control<'a> {
    pub(crate) threads: Option<usize>,
    pub(crate) tuning: Tuning,
    pub(crate) recorder: Recorder,
    deadline: Option<Instant>,
    observer: Option<(ThreadId, Observer<'a>)>,
    last_poll: Mutex<Instant>,
    progress: Mutex<Progress>,
    /// The trials of a batch, and those that are finished. They replace the problems of its fits.
    batch: [AtomicUsize; 2],
    cancelled: AtomicBool,
    cause: Mutex<Option<Error>>,
}

impl Default for Control<'_> {
    fn default() -> Self {
        Self {
            threads: None,
            tuning: Tuning::default(),
            recorder: Recorder::default(),
            deadline: None,
            observer: None,
            last_poll: Mutex::new(Instant::now()),
            progress: Mutex::default(),
            batch: Default::default(),
            cancelled: AtomicBool::new(false),
            cause: Mutex::default(),
        }
    }
}

impl<'a> Control<'a> {
    /// Uses this many threads; `None` is every core that the process may use.
    pub fn with_threads(self, threads: Option<usize>) -> Self {
        Self { threads, ..self }
    }

    /// Makes a fit return the model that it has reached after this many seconds.
    pub fn with_time_limit(self, seconds: Option<f64>) -> Self {
        let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Self { deadline: limit.and_then(|limit| Instant::now().checked_add(limit)), ..self }
    }

    /// Calls `observer` about 40 times a second, always on the current thread, because Python
    /// delivers signals to one thread only. An error from it cancels the work and is returned.
    pub fn with_observer(self, observer: Observer<'a>) -> Self {
        Self { observer: Some((thread::current().id(), observer)), ..self }
    }

    /// Overrides a threshold that chooses among methods, so that a test can force a path. The names
    /// are those of the fields in `src/tuning`, and may change in any release.
    #[doc(hidden)]
    pub fn with_threshold(mut self, name: &str, value: f64) -> Result<Self> {
        self.tuning.set(name, value).map(|()| self)
    }

    /// What the work has done so far, and how long each phase took.
    pub fn stats(&self) -> Stats {
        self.recorder.snapshot()
    }

    /// Stops the work soon, from any thread.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Fails once the work is cancelled. Every long loop calls this.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some((owner, observer)) = self.observer
            && owner == thread::current().id()
            && !self.cancelled.load(Relaxed)
            && self.poll_is_due()
        {
            let progress = match self.batch.each_ref().map(|count| count.load(Relaxed)) {
                [0, _] => *self.progress.lock().unwrap(),
                [problems, solved] => Progress { problems, solved, violation: 0.0 },
            };
            if let Err(cause) = observer(progress) {
                *self.cause.lock().unwrap() = Some(cause);
                self.cancel();
            }
        }
        if self.cancelled.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// [`Self::check`], for step number `step` of a loop whose steps are short.
    #[inline(always)]
    pub(crate) fn check_now_and_then(&self, step: usize) -> Result<()> {
        if step.is_multiple_of(256) { self.check() } else { Ok(()) }
    }

    /// Replaces the outcome of cancelled work with the observer's error.
    pub(crate) fn conclude<T>(&self, outcome: Result<T>) -> Result<T> {
        self.cause.lock().unwrap().take().map_or(outcome, Err)
    }

    pub(crate) fn has_time_limit(&self) -> bool {
        self.deadline.is_some()
    }

    pub(crate) fn out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(crate) fn report(&self, update: impl FnOnce(&mut Progress)) {
        update(&mut self.progress.lock().unwrap());
    }

    pub(crate) fn begin_batch(&self, trials: usize) {
        self.batch[0].store(trials, Relaxed);
        self.batch[1].store(0, Relaxed);
    }

    pub(crate) fn finish_in_batch(&self, trials: usize) {
        self.batch[1].fetch_add(trials, Relaxed);
    }

    fn poll_is_due(&self) -> bool {
        let mut last_poll = self.last_poll.lock().unwrap();
        let due = last_poll.elapsed() >= POLL_INTERVAL;
        if due {
            *last_poll = Instant::now();
        }
        due
    }
}
