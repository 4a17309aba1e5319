//! A kernel source that keeps the rows of the samples whose coefficients moved.
//!
//! Held and freshly computed rows are summed in the same order, so the cache's size changes only
//! the time that a fit takes.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::budget::{Budget, Slab};
use super::store::{HeldRow, Store};
use super::{Blocks, CachePlan, Gram};
use crate::control::Control;
use crate::error::Result;
use crate::kernel::{TILE_ROWS, Weights};
use crate::parallel;
use crate::simd::{Buffer, Real, add_scaled, vectorized};

/// Rows that the cache has no room for are computed in rectangles of these sides.
const PASS_ROWS: usize = 10 * TILE_ROWS;
const PASS_COLUMNS: usize = 4096;
/// The columns in one task; their partial sums stay in the first-level cache.
const TASK_COLUMNS: usize = 2048;
const TRANSPOSED_ROWS: usize = 64;

pub(super) struct Cached<'a, T: Real, B> {
    blocks: B,
    segments: Vec<u32>,
    budget: Arc<Budget>,
    store: Mutex<Store<T>>,
    control: &'a Control<'a>,
}

/// Each sample's row over one segment, if it is held.
type Found<T> = Vec<Option<HeldRow<T>>>;

/// The held rows of some samples, to be read at a list of columns.
struct Held<T: Real> {
    /// For each segment: its part of the columns, and each sample's row.
    parts: Vec<(Range<usize>, Found<T>)>,
    /// Each column's place in its segment.
    offsets: Vec<u32>,
}

impl<T: Real> Held<T> {
    fn covers(&self, sample: usize) -> bool {
        self.parts.iter().all(|(_, rows)| rows[sample].is_some())
    }

    /// Reads a covered sample's values at a `span` of the columns.
    fn read(&self, sample: usize, span: Range<usize>, out: &mut [T]) {
        for (part, rows) in &self.parts {
            let (start, end) = (part.start.max(span.start), part.end.min(span.end));
            if let Some(row) = rows[sample].as_ref().filter(|_| start < end) {
                pick(row.values(), &self.offsets[start..end], &mut out[start - span.start..]);
            }
        }
    }
}

/// The values of a row that a sum needs.
enum Operand<'a, T> {
    /// Over the whole segment.
    Held(&'a [T]),
    /// At just the columns of the sum.
    Fresh(&'a [T]),
}

impl<'a, T: Real, B: Blocks<T>> Cached<'a, T, B> {
    pub(super) fn new(blocks: B, plan: &CachePlan, control: &'a Control<'a>) -> Self {
        let (segments, budget) = (plan.segments.clone(), plan.budget.clone());
        Self { blocks, segments, budget, store: Mutex::default(), control }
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

    /// Finds the samples' rows over a segment, after computing those that there is room for.
    fn fetch(&self, segment: usize, samples: &[u32], needed: usize) -> Result<Found<T>> {
        let held = self.find(segment, samples);
        let mut missing = missing(samples, &held);
        let columns = self.segments[segment]..self.segments[segment + 1];
        let room = |count| self.budget.room(count, columns.len() * size_of::<T>());
        // A whole row is worth another's place only while most of its columns are in use.
        while 2 * needed >= columns.len()
            && room(missing.len()) < missing.len()
            && self.store.lock().unwrap().evict()
        {}
        missing.truncate(room(missing.len()));
        if missing.is_empty() {
            return Ok(held);
        }
        // Where the rows are much of their own square, later batches mirror the earlier ones.
        let own = missing.iter().filter(|sample| columns.contains(sample)).count();
        let batches = if 3 * own > columns.len() { (missing.len() / 256).clamp(1, 4) } else { 1 };
        for rows in missing.chunks(missing.len().div_ceil(batches)) {
            let Some(mut slab) = Slab::new(&self.budget, rows.len() * columns.len()) else { break };
            let mut out: Vec<_> = slab.values_mut().chunks_mut(columns.len()).collect();
            self.fill(rows, &Vec::from_iter(columns.clone()), &mut out)?;
            self.store.lock().unwrap().insert(segment, rows, slab);
        }
        Ok(self.find(segment, samples))
    }

    /// What is held of the rows of some `samples`, at some ascending `columns`.
    fn held_against(&self, samples: &[u32], columns: &[u32]) -> Held<T> {
        let mut offsets = columns.to_vec();
        let parts = self.split(columns).into_iter().map(|(segment, part)| {
            offsets[part.clone()].iter_mut().for_each(|offset| *offset -= self.segments[segment]);
            (part, self.find(segment, samples))
        });
        Held { parts: parts.collect(), offsets }
    }

    /// [`Blocks::fill`] for ascending `rows`. By symmetry, a column whose own row is held is read.
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        // Reading scattered values costs a cache line each, which cheap kernels do not repay.
        let spacing = (rows[rows.len() - 1] - rows[0]) as usize / rows.len();
        if self.blocks.cost() < 64 + 12 * spacing.min(16) {
            return self.blocks.fill(rows, columns, out);
        }
        let held = self.held_against(columns, rows);
        let (known, unknown): (Vec<usize>, Vec<usize>) =
            (0..columns.len()).partition(|&j| held.covers(j));
        if 8 * known.len() < columns.len() {
            return self.blocks.fill(rows, columns, out);
        }
        if !unknown.is_empty() {
            self.blocks.fill(rows, &Vec::from_iter(unknown.iter().map(|&j| columns[j])), out)?;
        }
        parallel::map(
            (0..).step_by(TRANSPOSED_ROWS).zip(out.chunks_mut(TRANSPOSED_ROWS)),
            |(first, out)| {
                for row in out.iter_mut() {
                    // The computed values lie at the front; backwards, none is overwritten unread.
                    unknown.iter().enumerate().rev().for_each(|(k, &j)| row[j] = row[k]);
                }
                let mut square = [[T::default(); TRANSPOSED_ROWS]; TRANSPOSED_ROWS];
                for known in known.chunks(TRANSPOSED_ROWS) {
                    for (&j, column) in known.iter().zip(&mut square) {
                        held.read(j, first..first + out.len(), column);
                    }
                    for (i, row) in out.iter_mut().enumerate() {
                        known.iter().zip(&square).for_each(|(&j, column)| row[j] = column[i]);
                    }
                }
                self.control.check()
            },
        )?;
        Ok(())
    }

    fn accumulate_segment(
        &self,
        segment: usize,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        let (samples, coefficients): (Vec<u32>, Vec<f64>) = terms.iter().copied().unzip();
        let scale = Weights::<T>::scale_of(coefficients.iter().copied());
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
                self.add_rows(&rows, scale, &offsets, sums)?;
            }
        }
        Ok(())
    }

    /// Adds the rows' weighted sum, times `scale`, at some `offsets` into their segment.
    fn add_rows(
        &self,
        rows: &[(T, Operand<T>)],
        scale: f64,
        offsets: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        let all_held = rows.iter().all(|row| matches!(row.1, Operand::Held(_)));
        let len = offsets.len().div_ceil(offsets.len().div_ceil(TASK_COLUMNS).next_multiple_of(2));
        let tasks = (0..).step_by(len).zip(offsets.chunks(len).zip(sums.chunks_mut(len)));
        parallel::map(tasks, |(start, (offsets, sums))| {
            let span = offsets[0] as usize..offsets[offsets.len() - 1] as usize + 1;
            // Summing a whole span and picking from the result beats picking from every row.
            let by_span =
                span.len() == offsets.len() || (all_held && span.len() < 4 * offsets.len());
            let mut partial = Buffer::<T>::zeros(if by_span { span.len() } else { offsets.len() });
            let mut picked = Buffer::<T>::zeros(offsets.len());
            for rows in rows.chunks(TILE_ROWS) {
                self.control.check()?;
                partial.fill(T::default());
                for (coefficient, row) in rows {
                    let values = match row {
                        Operand::Fresh(values) => &values[start..],
                        Operand::Held(values) if by_span => &values[span.start..],
                        Operand::Held(values) => {
                            pick(values, offsets, &mut picked);
                            &picked[..]
                        }
                    };
                    add_scaled(&mut partial, *coefficient, values);
                }
                if partial.len() > offsets.len() {
                    for (picked, &offset) in picked.iter_mut().zip(offsets) {
                        *picked = partial[offset as usize - span.start];
                    }
                } else {
                    picked.copy_from_slice(&partial);
                }
                vectorized!(_ => for (sum, value) in sums.iter_mut().zip(picked.iter()) {
                    *sum += scale * value.wide();
                });
            }
            Ok(())
        })?;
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
        self.fill(&unknown, samples, &mut unknown_out)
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

fn pick<T: Real>(values: &[T], offsets: &[u32], out: &mut [T]) {
    out.iter_mut().zip(offsets).for_each(|(out, &offset)| *out = values[offset as usize]);
}
