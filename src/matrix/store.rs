//! Which kernel rows are in memory, and which to give up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;

use super::budget::Slab;
use crate::simd::Real;

/// The rows of some samples over one segment, computed together.
struct Batch<T: Real> {
    slab: Slab<T>,
    segment: usize,
    samples: Vec<u32>,
    last_used: AtomicU64,
}

/// Each sample's row over one segment, if it is held.
pub(super) type Found<T> = Vec<Option<HeldRow<T>>>;

/// A sample's values over one segment. It stays valid if the store evicts it.
#[derive(Clone)]
pub(super) struct HeldRow<T: Real> {
    batch: Arc<Batch<T>>,
    span: std::ops::Range<usize>,
}

impl<T: Real> HeldRow<T> {
    pub(super) fn values(&self) -> &[T] {
        &self.batch.slab.values()[self.span.clone()]
    }
}

#[derive(Default)]
pub(super) struct Store<T: Real> {
    rows: HashMap<(usize, u32), HeldRow<T>>,
    batches: Vec<Arc<Batch<T>>>,
    clock: u64,
}

impl<T: Real> Store<T> {
    pub(super) fn find(&mut self, segment: usize, samples: &[u32]) -> Found<T> {
        self.clock += 1;
        let found = self.peek(segment, samples);
        found.iter().flatten().for_each(|row| row.batch.last_used.store(self.clock, Relaxed));
        found
    }

    /// [`Self::find`] for a use that does not make the rows worth keeping.
    pub(super) fn peek(&self, segment: usize, samples: &[u32]) -> Found<T> {
        samples.iter().map(|&sample| self.rows.get(&(segment, sample)).cloned()).collect()
    }

    /// Takes a slab that holds one row after another for the `samples`.
    pub(super) fn insert(&mut self, segment: usize, samples: &[u32], slab: Slab<T>) {
        let (len, last_used) = (slab.values().len() / samples.len(), self.clock.into());
        let batch = Arc::new(Batch { slab, segment, samples: samples.to_vec(), last_used });
        for (position, &sample) in samples.iter().enumerate() {
            let span = position * len..(position + 1) * len;
            self.rows.insert((segment, sample), HeldRow { batch: batch.clone(), span });
        }
        self.batches.push(batch);
    }

    /// Drops the batch that has gone unused the longest, if that is more than `stale_after` lookups.
    pub(super) fn evict(&mut self, stale_after: u64) -> bool {
        let ages = self.batches.iter().map(|batch| self.clock - batch.last_used.load(Relaxed));
        let Some((_, oldest)) = ages.zip(0..).max().filter(|&(age, _)| age > stale_after) else {
            return false;
        };
        let batch = self.batches.swap_remove(oldest);
        for &sample in &batch.samples {
            self.rows.remove(&(batch.segment, sample));
        }
        true
    }
}
