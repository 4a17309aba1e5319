//! Which samples the rounds update, and how far behind the others are.

use super::{Coefficients, Counts};

/// Positions whose outputs were last brought up to date for the same coefficients.
#[derive(Default)]
pub(super) struct Cohort {
    /// Ascending.
    pub(super) positions: Vec<u32>,
    pub(super) coefficients: Coefficients,
}

pub(super) struct Partition {
    /// The ascending positions that every round updates.
    pub(super) active: Vec<u32>,
    shrunk: Vec<Cohort>,
    /// The stages that are yet to come, the next one last.
    pending: Vec<Cohort>,
    queued: Vec<Cohort>,
}

impl Partition {
    /// Queues a random first stage, and leaves the other positions in stages that grow fourfold.
    /// A machine fitted to one stage shows which samples of the next can matter at all.
    pub(super) fn new(len: usize, largest_first_stage: usize) -> Self {
        let unseen = |positions| Cohort { positions, ..Cohort::default() };
        let (mut first, mut pending) = (Vec::from_iter(0..len as u32), Vec::new());
        let mut random = fastrand::Rng::with_seed(0);
        while first.len() > largest_first_stage {
            let stage;
            (first, stage) = first.iter().partition(|_| random.u8(..) < 64);
            pending.push(unseen(stage));
        }
        Self { active: Vec::new(), shrunk: Vec::new(), pending, queued: vec![unseen(first)] }
    }

    pub(super) fn counts(&self) -> Counts {
        let count = |cohorts: &[Cohort]| cohorts.iter().map(|cohort| cohort.positions.len()).sum();
        let (shrunk, pending, queued) =
            (count(&self.shrunk), count(&self.pending), count(&self.queued));
        Counts { active: self.active.len(), shrunk, pending, queued }
    }

    /// Shrinks the active positions that are not `needed`, if they are at least a fifth of them.
    /// Fewer would not repay the copy of the coefficients that a cohort keeps.
    pub(super) fn shrink(&mut self, needed: &[bool], coefficients: &Coefficients) {
        let stays = |position: &&u32| needed[**position as usize];
        let staying = self.active.iter().filter(stays).count();
        if staying > 0 && 5 * staying <= 4 * self.active.len() {
            let positions;
            (self.active, positions) = self.active.iter().partition(stays);
            self.shrunk.push(Cohort { positions, coefficients: coefficients.clone() });
        }
    }

    /// Queues the next stage, or after the last one every shrunk position.
    pub(super) fn queue_inactive(&mut self) {
        match self.pending.pop() {
            Some(stage) => self.queued.push(stage),
            None => self.queued.append(&mut self.shrunk),
        }
    }

    /// Takes the next queued cohort. Of more than `most` positions it takes an evenly spread part,
    /// so that a fit which runs out of time has seen a fair sample.
    pub(super) fn dequeue(&mut self, most: usize) -> Option<Cohort> {
        let cohort = self.queued.last_mut()?;
        let step = cohort.positions.len().div_ceil(most);
        if step <= 1 {
            return self.queued.pop();
        }
        let mut places = 0..;
        let taken =
            |_: &mut u32| places.next().is_some_and(|place: usize| place.is_multiple_of(step));
        let positions = cohort.positions.extract_if(.., taken).collect();
        Some(Cohort { positions, coefficients: cohort.coefficients.clone() })
    }

    pub(super) fn activate(&mut self, positions: &[u32]) {
        self.active.extend(positions);
        // This sort merges the two ascending runs in linear time.
        self.active.sort();
    }
}
