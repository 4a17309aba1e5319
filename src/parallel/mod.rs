//! Jobs that run on a team of threads, and loops that use the team when they run inside one.
//!
//! Work is split by the data's size alone, and parts are added in order, so results never depend
//! on the number of threads.

mod team;

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use team::Team;

use crate::control::Control;
use crate::error::Result;

/// From this many arithmetic operations, a job first checks that some memory is free.
const SMALLEST_CHECKED_JOB: f64 = 1e8;
/// Arithmetic operations in one task of a parallel loop.
const TASK_SIZE: usize = 1 << 19;

/// The team between calls, and the process that owns its threads. A call takes the team for
/// itself, so calls from several threads never queue behind each other.
static IDLE_TEAM: Mutex<Option<(u32, Team)>> = Mutex::new(None);

thread_local! {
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

/// [`available_threads`] as it was within the last tenth of a second. Asking reads several files,
/// which takes as long as a small fit.
fn recently_available_threads() -> usize {
    thread_local!(static LAST: Cell<Option<(Instant, usize)>> = const { Cell::new(None) });
    let recent = LAST.get().filter(|(time, _)| time.elapsed() < Duration::from_millis(100));
    let (time, threads) = recent.unwrap_or_else(|| (Instant::now(), available_threads()));
    LAST.set(Some((time, threads)));
    threads
}

/// The threads that the current job has.
pub(crate) fn current_threads() -> usize {
    team::current_size().unwrap_or(1)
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
    if team::current_size().is_some() {
        return job();
    }
    let worthwhile = operations >= control.tuning.kernel.smallest_threaded_job;
    let threads =
        if worthwhile { control.threads.unwrap_or_else(recently_available_threads) } else { 1 };
    let Some(team) = (threads > 1).then(|| take_team(threads)).flatten() else {
        return control.conclude(job());
    };
    let outcome = team.lead(job, &|| drop(control.check()));
    if let Ok(mut idle) = IDLE_TEAM.try_lock() {
        *idle = Some((std::process::id(), team));
    }
    control.conclude(outcome)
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
fn take_team(threads: usize) -> Option<Team> {
    // `try_lock`, because a fork can copy the mutex in its locked state.
    match IDLE_TEAM.try_lock().ok().and_then(|mut idle| idle.take()) {
        // The parent's threads do not exist in a forked child, so dropping them could block.
        Some((owner, team)) if owner != std::process::id() => std::mem::forget(team),
        Some((_, team)) if team.size() == threads => return Some(team),
        _ => {}
    }
    Team::new(threads)
}

/// Applies `task` to each item, in parallel inside [`run`], and keeps the order.
pub(crate) fn map<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    let items = Vec::from_iter(items);
    if items.len() < 2 || current_threads() == 1 {
        return shared(items.len(), || items.into_iter().map(task).collect());
    }
    let mut outcomes = Vec::from_iter(items.iter().map(|_| None));
    let (len, queue) = (items.len(), Mutex::new(Some(items.into_iter().zip(&mut outcomes))));
    // A second thread takes from the back, so that in loop after loop each meets the data that is
    // still in its own cache. More threads go in order, since the longest tasks come first.
    let is_pair = current_threads() == 2;
    let next = |from_front: bool| {
        let mut queue = queue.lock().unwrap();
        if from_front { queue.as_mut()?.next() } else { queue.as_mut()?.next_back() }
    };
    let work = |from_front: bool| {
        while let Some((item, outcome)) = next(from_front) {
            if outcome.insert(task(item)).is_err() {
                *queue.lock().unwrap() = None;
            }
        }
    };
    shared(len, || team::share(&|| work(true), &|| work(!is_pair)));
    // Tasks are left undone only after one has failed.
    drop(queue);
    outcomes.into_iter().flatten().collect()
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
    let part = |first| Ok(Vec::from_iter((first..count.min(first + len)).map(&value)));
    let parts = map((0..count).step_by(len), part).expect("the tasks cannot fail");
    parts.into_iter().flatten().collect()
}

/// How many items of this cost make one task.
pub(crate) fn task_len(operations_per_item: usize) -> usize {
    (TASK_SIZE / operations_per_item.max(1)).max(1)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;
    use crate::error::Error;

    fn on<T: Send>(threads: usize, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        run(&Control::default().with_threads(Some(threads)), 1e9, job)
    }

    #[test]
    fn nested_loops_do_each_task_once_and_keep_the_order() {
        let expected = Vec::from_iter((0..40).map(|k| Vec::from_iter((0..k).map(|j| j * k))));
        for threads in [1, 2, 7].repeat(50) {
            let found = on(threads, || map(0..40, |k| map(0..k, |j| Ok(j * k))));
            assert_eq!(found.unwrap(), expected);
        }
    }

    #[test]
    fn every_thread_joins_also_after_a_sleep() {
        let barrier = Barrier::new(4);
        let leaders = on(4, || {
            std::thread::sleep(Duration::from_millis(5));
            map(0..4, |_| Ok(barrier.wait().is_leader()))
        });
        assert_eq!(leaders.unwrap().iter().filter(|&&is_leader| is_leader).count(), 1);
    }

    #[test]
    fn an_error_at_either_end_is_returned() {
        for bad in [0, 99] {
            let task = |k| if k == bad { Err(Error::Interrupted) } else { Ok(k) };
            assert!(matches!(on(3, || map(0..100, task)), Err(Error::Interrupted)));
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_only_after_the_other_tasks_end() {
        for bad in [0, 1] {
            let (barrier, has_ended) = (Barrier::new(2), AtomicBool::new(false));
            let task = |k| {
                barrier.wait();
                assert_ne!(k, bad);
                std::thread::sleep(Duration::from_millis(20));
                has_ended.store(true, SeqCst);
                Ok(())
            };
            assert!(std::panic::catch_unwind(|| on(2, || map(0..2, task))).is_err());
            assert!(has_ended.load(SeqCst) && current_threads() == 1);
        }
    }

    #[test]
    fn a_waiting_caller_still_polls_its_observer() {
        let (barrier, observer) = (Barrier::new(2), |_| Err(Error::OutOfMemory(7)));
        let control = Control::default().with_threads(Some(2)).with_observer(&observer);
        // The caller's task ends at once, and the other goes on until it is cancelled.
        let task = |k| {
            barrier.wait();
            (0..).take_while(|_: &u64| k == 1).try_for_each(|_| control.check())
        };
        assert!(matches!(run(&control, 1e9, || map(0..2, task)), Err(Error::OutOfMemory(7))));
    }
}
