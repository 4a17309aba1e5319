//! A cache of the kernel rows of the samples whose coefficients moved.
//!
//! Held and freshly computed rows are summed in the same order, so the cache's size changes only
//! the time that a fit takes.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::budget::{Budget, Slab};
use super::held::{Held, Operand, WeightedTerms};
use super::packed::Packed;
use super::rounding::RawSums;
use super::store::{Found, Store};
use super::{Rounding, Sums, Terms, Usage};
use crate::control::Control;
use crate::error::Result;
use crate::kernel::TILE_ROWS;
use crate::simd::{Buffer, Real};
use crate::{memory, parallel};

/// Rows that the cache has no room for are computed in rectangles of these sides.
const PASS_ROWS: usize = 10 * TILE_ROWS;
const PASS_COLUMNS: usize = 4096;

/// What a cache gets its values from.
pub(super) trait RowSource<'a, T: Real>: Sync {
    /// Sets `out[i][j]` to K(columns\[j\], rows\[i\]).
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [T]]) -> Result<()>;

    /// About how many arithmetic operations a value takes.
    fn cost(&self) -> usize;

    /// The same in a block whose rows are its columns, where half of the values may be mirrored.
    fn cost_in_square(&self) -> usize {
        self.cost()
    }

    /// A quicker way to fill many batches of rows at the same `columns`, if there is one.
    fn pack(&self, _columns: &[u32], _budget: &Arc<Budget>) -> Result<Option<Packed<'a, T>>> {
        Ok(None)
    }
}

pub(super) struct RowCache<'a, T: Real, S> {
    source: S,
    segments: Vec<u32>,
    budget: Arc<Budget>,
    store: Mutex<Store<T>>,
    /// For each segment: the number of batches computed over it, and its packed form, which is
    /// made for the second batch.
    packed: Vec<(AtomicUsize, OnceLock<Packed<'a, T>>)>,
    control: &'a Control<'a>,
}

impl<'a, T: Real, S: RowSource<'a, T>> RowCache<'a, T, S> {
    pub(super) fn new(source: S, usage: &Usage, control: &'a Control<'a>) -> Self {
        let (segments, budget) = (usage.segments.clone(), usage.budget.clone());
        let packed = segments.iter().map(|_| Default::default()).collect();
        Self { source, segments, budget, store: Mutex::default(), packed, control }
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
        let hits = (samples.len() - missing.len()) * needed;
        self.control.recorder.update(|stats| stats.cache_hits += hits as u64);
        if missing.is_empty() {
            return Ok(held);
        }
        let columns = self.segments[segment]..self.segments[segment + 1];
        let room = |count| self.budget.room(count, columns.len() * size_of::<T>());
        // A new row is worth evicting another for only while most of its columns are in use.
        while 2 * needed >= columns.len()
            && room(missing.len()) < missing.len()
            && self.store.lock().unwrap().evict(self.control.tuning.kernel.stale_after_lookups)
        {
            self.control.recorder.path("eviction");
        }
        if 2 * missing.len() > samples.len() && self.complete_square(segment, &missing)? {
            missing.retain(|sample| !columns.contains(sample));
        }
        missing.truncate(room(missing.len()));
        self.compute(segment, &missing)?;
        Ok(self.find(segment, samples))
    }

    /// A segment's own square costs half as much per value as separate rows do. So once a good
    /// share of its rows is wanted, and more keep coming, this computes all that are absent. It
    /// returns whether it did.
    fn complete_square(&self, segment: usize, wanted: &[u32]) -> Result<bool> {
        let (span, tuning) =
            (self.segments[segment]..self.segments[segment + 1], &self.control.tuning.kernel);
        let own = wanted.iter().filter(|sample| span.contains(sample)).count();
        let mirrors =
            self.source.cost() - self.source.cost_in_square() > tuning.least_saving_by_square;
        // The square is one long step, which a time limit could not cut short.
        if !mirrors
            || (own as f64) < tuning.square_own_share * wanted.len() as f64
            || self.control.has_time_limit()
        {
            return Ok(false);
        }
        let all = Vec::from_iter(span);
        let absent = missing(&all, &self.peek(segment, &all));
        let needed = all.len() - absent.len().saturating_sub(own);
        let completes = needed as f64 >= tuning.share_that_completes_square * all.len() as f64
            && self.budget.room(absent.len(), all.len() * size_of::<T>()) == absent.len();
        if completes {
            self.control.recorder.path("completed square");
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
            self.fill_segment(segment, rows, &columns, &mut out)?;
        }
        self.store.lock().unwrap().insert(segment, rows, slab);
        Ok(())
    }

    fn fill_segment(
        &self,
        segment: usize,
        rows: &[u32],
        columns: &[u32],
        out: &mut [&mut [T]],
    ) -> Result<()> {
        let (batches, packed) = &self.packed[segment];
        if rows == columns {
            return self.source.fill(rows, columns, out);
        }
        if batches.fetch_add(1, Relaxed) == 1 {
            self.source.pack(columns, &self.budget)?.map(|made| packed.set(made));
        }
        match packed.get() {
            Some(packed) => packed.fill(rows, out),
            None => self.source.fill(rows, columns, out),
        }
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

    /// [`RowSource::fill`] for some ascending `rows`, where a column whose own row is held is read from
    /// that. Does nothing, and returns false, if too little would be saved.
    fn fill_by_symmetry(
        &self,
        rows: &[u32],
        columns: &[u32],
        out: &mut [&mut [T]],
    ) -> Result<bool> {
        // Reading scattered values costs a cache line each, which cheap kernels do not repay.
        let spacing = (rows[rows.len() - 1] - rows[0]) as usize / rows.len();
        let mirrors = self.source.cost_in_square() < self.source.cost();
        let reading = self.control.tuning.kernel.mirrored_value_cost * (3 + spacing.min(16));
        if !mirrors || self.source.cost() < reading {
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
            self.source.fill(rows, &unknown_columns, out)?;
        }
        self.control.recorder.path("mirrored rows");
        held.read_transposed([&known, &unknown], out, self.control).map(|()| true)
    }

    /// [`super::KernelMatrix::sums`].
    pub(super) fn sums(&self, rounding: &Rounding, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        let (mut raw, weighted) =
            (RawSums::zeros(columns.len()), WeightedTerms::new(rounding, terms));
        let samples = Vec::from_iter(terms.iter().map(|term| term.0));
        for (segment, part) in self.split(columns) {
            let out = [&mut raw.values[part.clone()], &mut raw.weighted[part.clone()]];
            self.sum_segment(segment, &samples, &weighted, &columns[part], out)?;
        }
        rounding.bound::<T>(raw, terms, columns)
    }

    fn sum_segment(
        &self,
        segment: usize,
        samples: &[u32],
        terms: &WeightedTerms<T>,
        columns: &[u32],
        [values, weighted]: [&mut [f64]; 2],
    ) -> Result<()> {
        let held = self.fetch(segment, samples, columns.len())?;
        let complete = held.iter().all(Option::is_some);
        let (height, width) =
            if complete { (samples.len(), columns.len()) } else { (PASS_ROWS, PASS_COLUMNS) };
        let offsets = Vec::from_iter(columns.iter().map(|column| column - self.segments[segment]));
        let mut fresh = Buffer::default();
        for (first, held) in (0..).step_by(height).zip(held.chunks(height)) {
            let missing = missing(&samples[first..], held);
            for start in (0..columns.len()).step_by(width) {
                let span = start..columns.len().min(start + width);
                memory::require(missing.len() * span.len() * size_of::<T>())?;
                let mut fresh =
                    Vec::from_iter(fresh.reset(missing.len() * span.len()).chunks_mut(span.len()));
                if !missing.is_empty() {
                    self.source.fill(&missing, &columns[span.clone()], &mut fresh)?;
                }
                let mut fresh = fresh.iter();
                let operands = Vec::from_iter(held.iter().map(|row| match row {
                    Some(row) => Operand::Held(row.values()),
                    None => Operand::Fresh(fresh.next().expect("a row for each missing sample")),
                }));
                let out = [&mut values[span.clone()], &mut weighted[span.clone()]];
                terms.add_rows(first, &operands, &offsets[span], out, self.control)?;
            }
        }
        Ok(())
    }

    /// [`super::KernelMatrix::block`].
    pub(super) fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        // If the block covers much of a segment, the sums that follow will need its whole rows.
        // Fetching those first saves computing the block's values twice.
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
        self.source.fill(&unknown, samples, &mut unknown_out)
    }
}

fn missing<R>(samples: &[u32], held: &[Option<R>]) -> Vec<u32> {
    samples.iter().zip(held).filter(|(_, row)| row.is_none()).map(|(&sample, _)| sample).collect()
}
