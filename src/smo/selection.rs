//! Finding the worst violators in one pass.

use super::Variable;

/// A variable of the working set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    /// Its number in the program.
    pub(super) id: u32,
    /// Its sample in the kernel source.
    pub(super) sample: u32,
    pub(super) score: f64,
    pub(super) variable: Variable,
}

/// The make-up of a working set.
pub(super) struct Request {
    /// Variables that are in it in any case.
    pub(super) kept: Vec<u32>,
    /// How many of each group's worst violators join them.
    pub(super) violators: usize,
    /// How many of the variables nearest to these thresholds of the groups join them.
    pub(super) near: Option<(usize, [f64; 2])>,
}

/// The `count` highest keys of a stream; of equal keys, the lowest ids.
pub(super) struct Highest {
    count: usize,
    /// Keys up to here cannot be among them any more.
    bar: f64,
    entries: Vec<(f64, u32)>,
}

impl Highest {
    pub(super) fn new(count: usize) -> Self {
        Self { count, bar: f64::NEG_INFINITY, entries: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn wants(&self, key: f64) -> bool {
        key > self.bar
    }

    pub(super) fn push(&mut self, key: f64, id: u32) {
        self.entries.push((key, id));
        if self.entries.len() == 2 * self.count + 16 {
            self.trim();
        }
    }

    /// The ids that were kept and have a key above `floor`.
    pub(super) fn above(mut self, floor: f64) -> impl Iterator<Item = u32> {
        self.trim();
        self.entries.into_iter().filter(move |entry| entry.0 > floor).map(|entry| entry.1)
    }

    fn trim(&mut self) {
        if self.entries.len() > self.count {
            let by_rank = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
            self.bar = self.entries.select_nth_unstable_by(self.count, by_rank).1.0;
            self.entries.truncate(self.count);
        }
    }
}
