//! The memory that the caches of one fit may hold.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::memory;
use crate::simd::Real;

const LARGEST_DEFAULT: u64 = 2 << 30;
const DEFAULT_IF_UNKNOWN: u64 = 200 << 20;
/// Up to here the default budget is granted without asking the system how much memory is free.
const ALWAYS_AFFORDABLE: usize = 16 << 20;

pub(crate) struct Budget {
    limit: OnceLock<usize>,
    used: AtomicUsize,
}

impl Budget {
    /// A cap in bytes; `None` is a quarter of the free memory, and at most 2 GB.
    pub(crate) fn new(limit: Option<usize>) -> Arc<Self> {
        Arc::new(Self { limit: limit.map_or_else(OnceLock::new, OnceLock::from), used: 0.into() })
    }

    /// How many of `count` pieces of `size` bytes fit at the moment.
    pub(super) fn room(&self, count: usize, size: usize) -> usize {
        self.room_beside(self.used.load(Relaxed), count, size)
    }

    fn room_beside(&self, used: usize, count: usize, size: usize) -> usize {
        if self.limit.get().is_none() && used + count * size <= ALWAYS_AFFORDABLE {
            return count;
        }
        count.min(self.limit.get_or_init(default_limit).saturating_sub(used) / size)
    }
}

fn default_limit() -> usize {
    memory::available().map_or(DEFAULT_IF_UNKNOWN, |bytes| LARGEST_DEFAULT.min(bytes / 4)) as usize
}

/// Bytes that count against a budget until it is dropped.
pub(super) struct Claim {
    size: usize,
    budget: Arc<Budget>,
}

impl Claim {
    /// `None` if the budget has no room.
    pub(super) fn new(budget: &Arc<Budget>, size: usize) -> Option<Self> {
        let reserve = |used| (budget.room_beside(used, 1, size) == 1).then_some(used + size);
        budget.used.fetch_update(Relaxed, Relaxed, reserve).ok()?;
        Some(Self { size, budget: budget.clone() })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.size, Relaxed);
    }
}

/// Zeroed memory, with its claim.
pub(super) struct Slab<T: Real> {
    values: Vec<T>,
    _claim: Claim,
}

impl<T: Real> Slab<T> {
    /// `None` if the budget or the system has no room for `len` values.
    pub(super) fn new(budget: &Arc<Budget>, len: usize) -> Option<Self> {
        let claim = Claim::new(budget, len * size_of::<T>())?;
        Some(Self { values: memory::zeros(len).ok()?, _claim: claim })
    }

    pub(super) fn values(&self) -> &[T] {
        &self.values
    }

    pub(super) fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}
