//! A team of threads, which help the calling thread with the loops of its job.
//!
//! Waking a thread can take 100 µs, which is as long as many a whole loop. So no thread ever waits
//! for another to wake: it offers its loop to the team, starts on it at once, and in the end waits
//! only for those that joined. A pool such as rayon's would move the job to one of its own threads,
//! and that costs a third of a fit of one millisecond.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::control::POLL_INTERVAL;

/// How long an idle thread stays awake. It spans the serial part of most rounds of a solver.
const AWAKE: Duration = Duration::from_micros(500);

/// How long a loop must have run before others join it. Where cores share no cache, moving a loop's
/// data to another core and back costs more than sharing a shorter loop saves.
const PATIENCE: Duration = Duration::from_micros(10);

type Work<'a> = &'a (dyn Fn() + Sync);

thread_local! {
    /// The board of the team in which this thread is working.
    static BOARD: RefCell<Option<Arc<Board>>> = const { RefCell::new(None) };
    /// What the calling thread does now and then while it waits.
    static POLL: Cell<Option<Work<'static>>> = const { Cell::new(None) };
}

/// Its threads end when it is dropped.
pub(super) struct Team(Arc<Board>);

impl Team {
    /// A team of `size` threads, counting the caller; `None` if the system refuses to start them.
    pub(super) fn new(size: usize) -> Option<Self> {
        let team = Self(Arc::new(Board { size, ..Board::default() }));
        for _ in 1..size {
            let board = team.0.clone();
            let serve = move || {
                BOARD.set(Some(board.clone()));
                board.help_until(None, || board.is_closed.load(SeqCst));
            };
            thread::Builder::new().name("svmrs".into()).spawn(serve).ok()?;
        }
        Some(team)
    }

    pub(super) fn size(&self) -> usize {
        self.0.size
    }

    /// Runs `job` on this thread, which calls `poll` again and again while it waits for the others.
    #[allow(unsafe_code)]
    pub(super) fn lead<T>(&self, job: impl FnOnce() -> T, poll: Work) -> T {
        // SAFETY: only this thread reads `POLL`, and it is cleared below, also after a panic.
        POLL.set(Some(unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(poll) }));
        BOARD.set(Some(self.0.clone()));
        let outcome = catch_unwind(AssertUnwindSafe(job));
        BOARD.set(None);
        POLL.set(None);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        self.0.announce();
    }
}

/// The size of the team in which this thread is working, if any.
pub(super) fn current_size() -> Option<usize> {
    BOARD.with_borrow(|board| board.as_ref().map(|board| board.size))
}

/// Calls `own`, while any idle thread of the team may call `others`. Both must take tasks from one
/// queue until it is empty. It returns once every call has returned.
#[allow(unsafe_code)]
pub(super) fn share(own: &dyn Fn(), others: Work) {
    let Some(board) = BOARD.with_borrow(Clone::clone) else { return own() };
    // SAFETY: a thread joins only under the board's lock, while the offer is on it, and is counted
    // until it has finished with the work. Below, also after a panic, the offer is withdrawn and
    // that count falls to zero before `others` goes out of scope.
    let work = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(others) };
    let helpers = Arc::new(Helpers::default());
    let time = Instant::now();
    board.offers.lock().unwrap().push(Offer { time, work, helpers: helpers.clone() });
    board.announce();
    let outcome = catch_unwind(AssertUnwindSafe(own));
    board.withdraw(&helpers);
    // An earlier offer is an outer loop, whose long tasks would hold this one up.
    board.help_until(Some(time), || helpers.count.load(SeqCst) == 0);
    if let Some(panic) = outcome.err().or(helpers.panic.lock().unwrap().take()) {
        resume_unwind(panic);
    }
}

/// A loop that other threads may join.
#[derive(Clone)]
struct Offer {
    time: Instant,
    work: Work<'static>,
    helpers: Arc<Helpers>,
}

/// The threads that have joined one offer.
#[derive(Default)]
struct Helpers {
    count: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// What the threads of a team share.
#[derive(Default)]
struct Board {
    size: usize,
    /// The open offers, oldest first.
    offers: Mutex<Vec<Offer>>,
    /// Counts everything that an idle thread might be waiting for.
    events: AtomicU64,
    sleepers: AtomicUsize,
    alarm: Condvar,
    is_closed: AtomicBool,
}

impl Board {
    fn withdraw(&self, helpers: &Arc<Helpers>) {
        self.offers.lock().unwrap().retain(|offer| !Arc::ptr_eq(&offer.helpers, helpers));
    }

    fn announce(&self) {
        self.events.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            // With the lock free, no sleeper is between its last look and its sleep.
            drop(self.offers.lock().unwrap());
            self.alarm.notify_all();
        }
    }

    /// Works on offers, or only on those made `since` some time, until `is_done`.
    fn help_until(&self, since: Option<Instant>, is_done: impl Fn() -> bool) {
        loop {
            let seen = self.events.load(SeqCst);
            if is_done() {
                return;
            }
            // A panic must not leave `share` while other threads still use its work.
            drop(POLL.get().map(|poll| catch_unwind(AssertUnwindSafe(poll))));
            let ripe = match self.join(since) {
                Ok(offer) => {
                    self.help(&offer);
                    continue;
                }
                Err(Some(ripe)) => ripe,
                Err(None) => {
                    self.wait(seen);
                    Instant::now() + PATIENCE
                }
            };
            while Instant::now() < ripe && !is_done() {
                std::hint::spin_loop();
            }
        }
    }

    /// Joins the oldest such offer. If it is too young, the error is the time when it will be ripe.
    fn join(&self, since: Option<Instant>) -> Result<Offer, Option<Instant>> {
        let offers = self.offers.lock().unwrap();
        let offer = offers.iter().find(|offer| Some(offer.time) >= since).ok_or(None)?;
        if offer.time.elapsed() < PATIENCE {
            return Err(Some(offer.time + PATIENCE));
        }
        offer.helpers.count.fetch_add(1, SeqCst);
        Ok(offer.clone())
    }

    fn help(&self, offer: &Offer) {
        let Offer { work, helpers, .. } = offer;
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            *helpers.panic.lock().unwrap() = Some(panic);
        }
        self.withdraw(helpers);
        if helpers.count.fetch_sub(1, SeqCst) == 1 {
            self.announce();
        }
    }

    /// Returns after the next event since those `seen`, or when a poll is due.
    fn wait(&self, seen: u64) {
        let (start, is_quiet) = (Instant::now(), || self.events.load(SeqCst) == seen);
        while start.elapsed() < AWAKE {
            if !is_quiet() {
                return;
            }
            thread::yield_now();
        }
        let (offers, poll) = (self.offers.lock().unwrap(), POLL.get());
        self.sleepers.fetch_add(1, SeqCst);
        match poll {
            Some(_) => drop(self.alarm.wait_timeout_while(offers, POLL_INTERVAL, |_| is_quiet())),
            None => drop(self.alarm.wait_while(offers, |_| is_quiet())),
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
