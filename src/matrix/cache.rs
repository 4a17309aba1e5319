//! A kernel source that keeps the rows of the samples whose coefficients moved.
//!
//! Held and freshly computed rows are summed in the same order, so the cache's size changes only
//! the time that a fit takes.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::budget::{Budget, Slab};
use super::held::{Held, Operand, add_rows};
use super::packed::Packed;
use super::store::{Found, Store};
use super::{Blocks, CachePlan, Gram};
use crate::control::Control;
use crate::error::Result;
use crate::kernel::{TILE_ROWS, TileCoefficients};
use crate::parallel;
use crate::simd::{Buffer, Real};

/// Rows that the cache has no room for are computed in rectangles of these sides.
const PASS_ROWS: usize = 10 * TILE_ROWS;
const PASS_COLUMNS: usize = 4096;
/// Above this many operations a value, a segment's own square is completed once this share of its
/// rows is needed.
const COST_WORTH_COMPLETING: usize = 128;
const COMPLETING_SHARE: f64 = 0.2;

pub(super) struct Cached<'a, T: Real, B> {
    blocks: B,
    segments: Vec<u32>,
    budget: Arc<Budget>,
    store: Mutex<Store<T>>,
    /// For each segment: the batches of rows computed over it, and from the second, its packed form.
    packed: Vec<(AtomicUsize, OnceLock<Packed<T>>)>,
    control: &'a Control<'a>,
}

impl<'a, T: Real, B: Blocks<T>> Cached<'a, T, B> {
    pub(super) fn new(blocks: B, plan: &CachePlan, control: &'a Control<'a>) -> Self {
        let (segments, budget) = (plan.segments.clone(), plan.budget.clone());
        let packed = segments.iter().map(|_| Default::default()).collect();
        Self { blocks, segments, budget, store: Mutex::default(), packed, control }
    }

    /// Each segment that the ascending `columns` touch, with its part of them.
    fn split(&self, columns: &[u32]) -> Vec<(usize, Range<usize>)> {
        let (mut parts, mut start) = (Vec::new(), 0);
        while let Some(&first) = columns.get(start) {
            let segment = self.segments.partition_point(|&bound| bound <= first) - 1;
            let end = columns.partition_point(|&column| column < self.segments[segment + 1]);
            parts.push((segment, start..end));
            start = end;
        }
        parts
    }

    fn find(&self, segment: usize, samples: &[u32]) -> Found<T> {
        self.store.lock().unwrap().find(segment, samples)
    }

    fn peek(&self, segment: usize, samples: &[u32]) -> Found<T> {
        self.store.lock().unwrap().peek(segment, samples)
    }

    /// Finds the samples' rows over a segment, after computing those that there is room for.
    fn fetch(&self, segment: usize, samples: &[u32], needed: usize) -> Result<Found<T>> {
        let held = self.find(segment, samples);
        let mut missing = missing(samples, &held);
        if missing.is_empty() {
            return Ok(held);
        }
        let columns = self.segments[segment]..self.segments[segment + 1];
        let room = |count| self.budget.room(count, columns.len() * size_of::<T>());
        // A whole row is worth another's place only while most of its columns are in use.
        while 2 * needed >= columns.len()
            && room(missing.len()) < missing.len()
            && self.store.lock().unwrap().evict()
        {}
        if 2 * missing.len() > samples.len() && self.complete_square(segment, &missing)? {
            missing.retain(|sample| !columns.contains(sample));
        }
        missing.truncate(room(missing.len()));
        self.compute(segment, &missing)?;
        Ok(self.find(segment, samples))
    }

    /// Rows that keep coming will soon be most of their segment's own square, which is half the work
    /// as a whole. Computes that if the `wanted` rows bring it near enough, and says whether it did.
    fn complete_square(&self, segment: usize, wanted: &[u32]) -> Result<bool> {
        let span = self.segments[segment]..self.segments[segment + 1];
        let own = wanted.iter().filter(|sample| span.contains(sample)).count();
        let mirrors =
            self.blocks.as_computed().is_some() && self.blocks.cost() > COST_WORTH_COMPLETING;
        // It is one long step, which a time limit could not cut short.
        if !mirrors || 4 * own < 3 * wanted.len() || self.control.has_time_limit() {
            return Ok(false);
        }
        let all = Vec::from_iter(span);
        let absent = missing(&all, &self.peek(segment, &all));
        let needed = all.len() - absent.len().saturating_sub(own);
        let completes = needed as f64 >= COMPLETING_SHARE * all.len() as f64
            && self.budget.room(absent.len(), all.len() * size_of::<T>()) == absent.len();
        if completes {
            self.compute(segment, &absent)?;
        }
        Ok(completes)
    }

    /// Computes and keeps some rows over a segment, if there is room.
    fn compute(&self, segment: usize, rows: &[u32]) -> Result<()> {
        let columns = Vec::from_iter(self.segments[segment]..self.segments[segment + 1]);
        let len = rows.len() * columns.len();
        let Some(mut slab) = (len > 0).then(|| Slab::new(&self.budget, len)).flatten() else {
            return Ok(());
        };
        let mut out: Vec<_> = slab.values_mut().chunks_mut(columns.len()).collect();
        if !self.fill_by_symmetry(rows, &columns, &mut out)? {
            self.fill_segment(segment, (rows, &columns), &mut out)?;
        }
        self.store.lock().unwrap().insert(segment, rows, slab);
        Ok(())
    }

    fn fill_segment(
        &self,
        segment: usize,
        (rows, columns): (&[u32], &[u32]),
        out: &mut [&mut [T]],
    ) -> Result<()> {
        let (batches, packed) = &self.packed[segment];
        if let Some(kernel) = self.blocks.as_computed().filter(|_| rows != columns) {
            if batches.fetch_add(1, Relaxed) == 1 {
                Packed::new(kernel, columns, &self.budget)?.map(|made| packed.set(made));
            }
            if let Some(packed) = packed.get() {
                return packed.fill(kernel, rows, out);
            }
        }
        self.blocks.fill(rows, columns, out)
    }

    /// What is held of the rows of some `samples`, at some ascending `columns`.
    fn held_against(&self, samples: &[u32], columns: &[u32]) -> Held<T> {
        let mut offsets = columns.to_vec();
        let parts = self.split(columns).into_iter().map(|(segment, part)| {
            offsets[part.clone()].iter_mut().for_each(|offset| *offset -= self.segments[segment]);
            (part, self.peek(segment, samples))
        });
        Held { parts: parts.collect(), offsets }
    }

    /// [`Blocks::fill`] for some ascending `rows`, where a column whose own row is held is read from
    /// that. Does nothing, and returns false, if too little would be saved.
    fn fill_by_symmetry(
        &self,
        rows: &[u32],
        columns: &[u32],
        out: &mut [&mut [T]],
    ) -> Result<bool> {
        // Reading scattered values costs a cache line each, which cheap kernels do not repay.
        let spacing = (rows[rows.len() - 1] - rows[0]) as usize / rows.len();
        if self.blocks.cost() < 96 + 30 * spacing.min(16) {
            return Ok(false);
        }
        let held = self.held_against(columns, rows);
        let (known, unknown): (Vec<usize>, Vec<usize>) =
            (0..columns.len()).partition(|&j| held.covers(j));
        let unknown_columns = Vec::from_iter(unknown.iter().map(|&j| columns[j]));
        if known.is_empty() || (4 * known.len() < columns.len() && unknown_columns != rows) {
            return Ok(false);
        }
        if !unknown.is_empty() {
            self.blocks.fill(rows, &unknown_columns, out)?;
        }
        held.read_transposed([&known, &unknown], out, self.control).map(|()| true)
    }

    fn accumulate_segment(
        &self,
        segment: usize,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        let (samples, coefficients): (Vec<u32>, Vec<f64>) = terms.iter().copied().unzip();
        let scale = TileCoefficients::<T>::scale_of(coefficients.iter().copied());
        let held = self.fetch(segment, &samples, columns.len())?;
        let complete = held.iter().all(Option::is_some);
        let (height, width) =
            if complete { (terms.len(), columns.len()) } else { (PASS_ROWS, PASS_COLUMNS) };
        let mut fresh = Buffer::default();
        for (first, held) in (0..).step_by(height).zip(held.chunks(height)) {
            let missing = missing(&samples[first..], held);
            for (columns, sums) in columns.chunks(width).zip(sums.chunks_mut(width)) {
                let fresh = fresh.reset(missing.len() * columns.len());
                let mut fresh: Vec<_> = fresh.chunks_mut(columns.len()).collect();
                if !missing.is_empty() {
                    self.blocks.fill(&missing, columns, &mut fresh)?;
                }
                let mut fresh = fresh.iter();
                let operands = held.iter().map(|row| match row {
                    Some(row) => Operand::Held(row.values()),
                    None => Operand::Fresh(fresh.next().expect("a row for each missing sample")),
                });
                let scaled = coefficients[first..].iter().map(|&c| T::of(c / scale));
                let rows: Vec<_> = scaled.zip(operands).collect();
                let offsets: Vec<u32> =
                    columns.iter().map(|c| c - self.segments[segment]).collect();
                add_rows(&rows, scale, &offsets, sums, self.control)?;
            }
        }
        Ok(())
    }
}

impl<T: Real, B: Blocks<T>> Gram<T> for Cached<'_, T, B> {
    fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        // A block that spans much of its rows would be computed again as part of them.
        for (segment, part) in self.split(samples) {
            if 3 * part.len() > (self.segments[segment + 1] - self.segments[segment]) as usize {
                let mut distinct = samples.to_vec();
                distinct.dedup();
                self.fetch(segment, &distinct, part.len())?;
            }
        }
        let held = self.held_against(samples, samples);
        let (mut known, mut unknown, mut unknown_out) = (Vec::new(), Vec::new(), Vec::new());
        for (i, row) in out.iter_mut().enumerate() {
            if held.covers(i) {
                known.push((i, &mut **row));
            } else {
                unknown.push(samples[i]);
                unknown_out.push(&mut **row);
            }
        }
        parallel::map(known.chunks_mut(parallel::task_len(32 * samples.len())), |known| {
            known.iter_mut().for_each(|(i, out)| held.read(*i, 0..samples.len(), out));
            Ok(())
        })?;
        if unknown.is_empty() || self.fill_by_symmetry(&unknown, samples, &mut unknown_out)? {
            return Ok(());
        }
        self.blocks.fill(&unknown, samples, &mut unknown_out)
    }

    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()> {
        self.split(columns).into_iter().try_for_each(|(segment, part)| {
            self.accumulate_segment(segment, terms, &columns[part.clone()], &mut sums[part])
        })
    }
}

fn missing<R>(samples: &[u32], held: &[Option<R>]) -> Vec<u32> {
    samples.iter().zip(held).filter(|(_, row)| row.is_none()).map(|(&sample, _)| sample).collect()
}
