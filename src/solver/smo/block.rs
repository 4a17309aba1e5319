//! A working set's square of kernel values.

use super::Member;
use crate::control::Control;
use crate::error::Result;
use crate::matrix::{BlockElement, KernelMatrix, Sums, Terms, sum_rows};
use crate::memory;
use crate::simd::{Buffer, MAX_LANES, Real};

#[derive(Default)]
pub(super) struct Block<T> {
    /// The sample of each row.
    samples: Vec<u32>,
    values: Buffer<T>,
    pub(super) diagonal: Buffer<T>,
    /// The length of a row, with its padding of zeros.
    pub(super) stride: usize,
    /// A positive number far below the block's entries.
    pub(super) smallest: f64,
}

impl<T: BlockElement> Block<T> {
    /// Makes it the block of these members, unless it is that already.
    pub(super) fn load(
        &mut self,
        matrix: &dyn KernelMatrix,
        members: &[Member],
        control: &Control,
    ) -> Result<&Self> {
        let samples = Vec::from_iter(members.iter().map(|member| member.sample));
        if samples != self.samples {
            let fill = || self.fill(samples.len(), |rows| matrix.block(&samples, T::rows(rows)));
            control.recorder.time("block", fill)?;
            self.samples = samples;
        }
        Ok(self)
    }
}

impl<T: Real> Block<T> {
    /// The sums of some `changes` among its samples, at each of them. The inner methods keep a
    /// gradient too, but theirs has no error bound.
    pub(super) fn sums(
        &self,
        matrix: &dyn KernelMatrix,
        changes: &Terms,
        control: &Control,
    ) -> Result<Sums> {
        let row = |sample| self.row(self.samples.partition_point(|&other| other < sample));
        let places = Vec::from_iter(0..self.samples.len() as u32);
        sum_rows(matrix.rounding(), changes, row, &self.samples, &places, control)
    }

    /// Makes it a square of side `len`, whose rows `write` sets.
    pub(super) fn fill(
        &mut self,
        len: usize,
        write: impl FnOnce(&mut [&mut [T]]) -> Result<()>,
    ) -> Result<()> {
        self.stride = len.next_multiple_of(2 * MAX_LANES);
        if len * self.stride > self.values.len() {
            // The active-set method may factor a copy of it.
            memory::require(3 * len * self.stride * size_of::<T>())?;
        }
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
