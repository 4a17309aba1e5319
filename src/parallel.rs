//! The thread pool, and loops that use it when they run inside it.
//!
//! Work is split by the data's size alone, and parts are added in order, so results never depend
//! on the number of threads.

use std::cell::Cell;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::control::{Control, POLL_INTERVAL};
use crate::error::Result;

/// From this many arithmetic operations, a job first checks that some memory is free.
const SMALLEST_CHECKED_JOB: f64 = 1e8;
/// Arithmetic operations in one task of a parallel loop.
const TASK_SIZE: usize = 1 << 19;

/// The pool between calls, and the process that owns its threads. A call takes the pool for
/// itself, so calls from several threads never queue behind each other.
static IDLE_POOL: Mutex<Option<(u32, ThreadPool)>> = Mutex::new(None);

thread_local! {
    static IN_POOL: Cell<bool> = const { Cell::new(false) };
    /// While this thread runs the serial part of a job: the time that it has spent in loops that
    /// threads could share. It is `None` inside such a loop.
    static SHARED_TIME: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// The cores that the process may use: its affinity and cgroup quota, capped by the
/// `OMP_NUM_THREADS` that joblib sets in its workers.
pub fn available_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let cap = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    cap.filter(|&cap| cap > 0).map_or(cores, |cap: usize| cap.min(cores))
}

/// The threads that the current job has.
pub(crate) fn current_threads() -> usize {
    if IN_POOL.get() { rayon::current_num_threads() } else { 1 }
}

/// Runs `job`, of about `operations` arithmetic operations, with the threads that `control` allows.
pub(crate) fn run<T: Send>(
    control: &Control,
    operations: f64,
    job: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    if operations >= SMALLEST_CHECKED_JOB {
        crate::memory::check(0)?;
    }
    with_threads(control, operations, || timed(control, job))
}

/// [`run`], for a part of a job that is being timed already.
pub(crate) fn with_threads<T: Send>(
    control: &Control,
    operations: f64,
    job: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let worthwhile = operations >= control.tuning.kernel.smallest_threaded_job && !IN_POOL.get();
    let threads = if worthwhile { control.threads.unwrap_or_else(available_threads) } else { 1 };
    let Some(pool) = (threads > 1).then(|| take_pool(threads)).flatten() else {
        let outcome = job();
        return if IN_POOL.get() { outcome } else { control.conclude(outcome) };
    };
    let (sender, receiver) = mpsc::channel();
    let outcome = pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(job())));
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) => drop(control.check()),
                received => break received.ok(),
            }
        }
    });
    if let Ok(mut idle) = IDLE_POOL.try_lock() {
        *idle = Some((std::process::id(), pool));
    }
    control.conclude(outcome.expect("the scope resumes a panic of the job"))
}

/// Records how long a job takes, and how much of that is outside the loops that threads share.
fn timed<T>(control: &Control, job: impl FnOnce() -> T) -> T {
    let (start, outer) = (Instant::now(), SHARED_TIME.replace(Some(Duration::ZERO)));
    let (outcome, shared) = (job(), SHARED_TIME.replace(outer).unwrap_or_default());
    control.recorder.job(start.elapsed(), shared);
    outcome
}

/// Runs a loop over `tasks` tasks. If there are several, its time counts as shared.
fn shared<T>(tasks: usize, work: impl FnOnce() -> T) -> T {
    let Some(before) = SHARED_TIME.get().filter(|_| tasks > 1) else { return work() };
    let start = Instant::now();
    SHARED_TIME.set(None);
    let outcome = work();
    SHARED_TIME.set(Some(before + start.elapsed()));
    outcome
}

/// `None` if the system refuses to start threads.
fn take_pool(threads: usize) -> Option<ThreadPool> {
    // `try_lock`, because a fork can copy the mutex in its locked state.
    match IDLE_POOL.try_lock().ok().and_then(|mut idle| idle.take()) {
        // The parent's threads do not exist in a forked child, so dropping them could block.
        Some((owner, pool)) if owner != std::process::id() => std::mem::forget(pool),
        Some((_, pool)) if pool.current_num_threads() == threads => return Some(pool),
        _ => {}
    }
    ThreadPoolBuilder::new().num_threads(threads).start_handler(|_| IN_POOL.set(true)).build().ok()
}

/// Applies `task` to each item, in parallel inside [`run`], and keeps the order.
pub(crate) fn map<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    let items = Vec::from_iter(items);
    shared(items.len(), || {
        if IN_POOL.get() {
            items.into_par_iter().with_max_len(1).map(task).collect()
        } else {
            items.into_iter().map(task).collect()
        }
    })
}

/// [`map`] for tasks that give nothing and cannot fail.
pub(crate) fn for_each<I: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) + Sync + Send,
) {
    sum(items, |item| {
        task(item);
        []
    });
}

/// Adds up what `task` gives for each item, in the items' order.
pub(crate) fn sum<I: Send, const N: usize>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> [f64; N] + Sync + Send,
) -> [f64; N] {
    let parts = map(items, |item| Ok(task(item))).expect("the tasks cannot fail");
    std::array::from_fn(|k| parts.iter().map(|part| part[k]).sum())
}

/// Computes `value(i)` for each `i < count`, where one value costs about `operations`.
pub(crate) fn tabulate<T: Send>(
    count: usize,
    operations: usize,
    value: impl Fn(usize) -> T + Sync + Send,
) -> Vec<T> {
    let len = task_len(8 * operations);
    shared(count / len, || {
        if IN_POOL.get() {
            (0..count).into_par_iter().with_min_len(len).map(value).collect()
        } else {
            (0..count).map(value).collect()
        }
    })
}

/// How many items of this cost make one task.
pub(crate) fn task_len(operations_per_item: usize) -> usize {
    (TASK_SIZE / operations_per_item.max(1)).max(1)
}
