//! Scratch memory that starts on a cache line.

use std::ops::{Deref, DerefMut};

use super::Real;

const CACHE_LINE: usize = 64;

/// An aligned slice that reuses its allocation, since a load across two cache lines costs double.
#[derive(Default)]
pub(crate) struct Buffer<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Real> Buffer<T> {
    pub(crate) fn zeros(len: usize) -> Self {
        let mut storage = vec![T::default(); len + CACHE_LINE / size_of::<T>()];
        crate::memory::prefer_huge_pages(&mut storage);
        Self { start: storage.as_ptr().align_offset(CACHE_LINE), storage, len }
    }

    /// Sets the length. The contents are arbitrary values afterwards.
    pub(crate) fn reset(&mut self, len: usize) -> &mut [T] {
        if self.start + len > self.storage.len() {
            let capacity = len.max(2 * self.storage.len());
            self.storage = Vec::new();
            *self = Self::zeros(capacity);
        }
        self.len = len;
        self
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..self.start + self.len]
    }
}
