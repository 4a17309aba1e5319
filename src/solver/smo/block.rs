//! A working set's square of kernel values.

use super::selection::Member;
use crate::error::Result;
use crate::kernel::{TILE_ROWS, TileCoefficients};
use crate::matrix::{Gram, Precision};
use crate::simd::{Buffer, MAX_LANES, Real, add_combination, add_widened};

#[derive(Default)]
pub(super) struct Block<T> {
    /// What the values are of.
    key: (Vec<u32>, Option<Precision>),
    values: Buffer<T>,
    pub(super) diagonal: Buffer<T>,
    /// The length of a row, with its padding of zeros.
    pub(super) stride: usize,
    /// A positive number far below the block's entries.
    pub(super) smallest: f64,
}

impl<T: Real> Block<T> {
    pub(super) fn load(
        &mut self,
        gram: &dyn Gram<T>,
        precision: Precision,
        members: &[Member],
    ) -> Result<&Self> {
        let key = (Vec::from_iter(members.iter().map(|member| member.sample)), Some(precision));
        if key != self.key {
            self.fill(members.len(), |rows| gram.block(&key.0, rows))?;
            self.key = key;
        }
        Ok(self)
    }

    /// The `members` with their negative gradients after some `changes` among their samples, as a kernel source
    /// would sum them. The inner methods' own negative gradients are only good enough to choose steps by.
    pub(super) fn update_gradients(
        &self,
        mut members: Vec<Member>,
        changes: &[(u32, f64)],
    ) -> Vec<Member> {
        let scale = TileCoefficients::<T>::scale_of(changes.iter().map(|change| change.1));
        let row = |sample| self.row(members.partition_point(|member| member.sample < sample));
        let rows =
            Vec::from_iter(changes.iter().map(|&(k, change)| (T::of(change / scale), row(k))));
        let (mut sums, mut partial) = (vec![0.0; self.stride], Buffer::<T>::zeros(self.stride));
        for rows in rows.chunks(TILE_ROWS) {
            partial.fill(T::default());
            add_combination(&mut partial, rows);
            add_widened(&mut sums, scale, &partial);
        }
        members.iter_mut().zip(sums).for_each(|(member, sum)| member.neg_gradient -= sum);
        members
    }

    /// Makes it a square of side `len`, whose rows `write` sets.
    pub(super) fn fill(
        &mut self,
        len: usize,
        write: impl FnOnce(&mut [&mut [T]]) -> Result<()>,
    ) -> Result<()> {
        self.stride = len.next_multiple_of(2 * MAX_LANES);
        let mut rows: Vec<_> =
            self.values.reset(len * self.stride).chunks_mut(self.stride).collect();
        write(&mut rows)?;
        let diagonal = self.diagonal.reset(self.stride);
        diagonal.fill(T::default());
        for (k, row) in rows.iter_mut().enumerate() {
            diagonal[k] = row[k];
            row[len..].fill(T::default());
        }
        let largest =
            diagonal.iter().fold(0.0f64, |largest, value| largest.max(value.wide().abs()));
        self.smallest = T::ROUNDOFF.powi(2) * if largest > 0.0 { largest } else { 1.0 };
        Ok(())
    }

    #[inline(always)]
    pub(super) fn row(&self, k: usize) -> &[T] {
        &self.values[k * self.stride..][..self.stride]
    }
}
