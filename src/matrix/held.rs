//! Reading and summing the rows that are held in memory.

use std::ops::Range;

use super::rounding::RawSums;
use super::store::Found;
use super::{Rounding, Sums, Terms};
use crate::control::Control;
use crate::error::Result;
use crate::kernel::{TILE_ROWS, TileCoefficients};
use crate::parallel;
use crate::simd::{Buffer, Real, add_widened, add_with_sizes};

/// The columns in one task; their partial sums stay in the first-level cache.
const TASK_COLUMNS: usize = 2048;
/// A sum of more values than this is split in two, however few its columns are.
const SMALLEST_SHARED_SUM: usize = 1 << 16;
const TRANSPOSED_ROWS: usize = 64;

/// The held rows of some samples, to be read at a list of columns.
pub(super) struct Held<T: Real> {
    /// For each segment: its part of the columns, and each sample's row.
    pub(super) parts: Vec<(Range<usize>, Found<T>)>,
    /// Each column's place in its segment.
    pub(super) offsets: Vec<u32>,
}

impl<T: Real> Held<T> {
    pub(super) fn covers(&self, sample: usize) -> bool {
        self.parts.iter().all(|(_, rows)| rows[sample].is_some())
    }

    /// Reads a covered sample's values at a `span` of the columns.
    pub(super) fn read(&self, sample: usize, span: Range<usize>, out: &mut [T]) {
        for (part, rows) in &self.parts {
            let (start, end) = (part.start.max(span.start), part.end.min(span.end));
            if let Some(row) = rows[sample].as_ref().filter(|_| start < end) {
                pick(row.values(), &self.offsets[start..end], &mut out[start - span.start..]);
            }
        }
    }

    /// Sets `out[column][sample]` for the `known` samples, which are covered. The values of the
    /// `unknown` ones lie at the front of each row of `out`, and are moved to their places.
    pub(super) fn read_transposed(
        &self,
        [known, unknown]: [&[usize]; 2],
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        let tasks = (0..).step_by(TRANSPOSED_ROWS).zip(out.chunks_mut(TRANSPOSED_ROWS));
        parallel::map(tasks, |(first, out)| {
            for row in out.iter_mut() {
                // Going backwards moves each value before its place is overwritten.
                unknown.iter().enumerate().rev().for_each(|(k, &j)| row[j] = row[k]);
            }
            let mut square = [[T::default(); TRANSPOSED_ROWS]; TRANSPOSED_ROWS];
            for known in known.chunks(TRANSPOSED_ROWS) {
                for (&j, column) in known.iter().zip(&mut square) {
                    self.read(j, first..first + out.len(), column);
                }
                for (i, row) in out.iter_mut().enumerate() {
                    known.iter().zip(&square).for_each(|(&j, column)| row[j] = column[i]);
                }
            }
            control.check()
        })?;
        Ok(())
    }
}

/// The values of a row that a sum needs.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a, T> {
    /// Over the whole segment.
    Held(&'a [T]),
    /// At just the columns of the sum.
    Fresh(&'a [T]),
}

/// The sums at some `columns` of rows that are in memory, with their error bounds. The columns lie
/// at these `places` in each `row(sample)`.
pub(crate) fn sum_rows<'a, T: Real>(
    rounding: &Rounding,
    terms: &Terms,
    row: impl Fn(u32) -> &'a [T],
    columns: &[u32],
    places: &[u32],
    control: &Control,
) -> Result<Sums> {
    let (mut raw, weighted) = (RawSums::zeros(columns.len()), WeightedTerms::new(rounding, terms));
    let operands = Vec::from_iter(terms.iter().map(|term| Operand::Held(row(term.0))));
    weighted.add_rows(0, &operands, places, [&mut raw.values, &mut raw.weighted], control)?;
    rounding.bound::<T>(raw, terms, columns)
}

/// Each term's coefficients in the two halves of [`RawSums`], over a common scale.
pub(super) struct WeightedTerms<T> {
    pairs: Vec<[T; 2]>,
    scale: f64,
}

impl<T: Real> WeightedTerms<T> {
    pub(super) fn new(rounding: &Rounding, terms: &Terms) -> Self {
        let scale = TileCoefficients::<T>::scale_of(terms.iter().map(|term| term.1));
        let pair = |&(k, c): &(u32, f64)| {
            [c, c.abs() * rounding.factors[k as usize]].map(|c| T::of(c / scale))
        };
        Self { pairs: terms.iter().map(pair).collect(), scale }
    }

    /// Adds the terms from number `first` on, whose `rows` are given, at ascending `offsets` into
    /// their segment. As in a tile, only [`TILE_ROWS`] terms at a time are summed in `T`.
    pub(super) fn add_rows(
        &self,
        first: usize,
        rows: &[Operand<T>],
        offsets: &[u32],
        [values, weighted]: [&mut [f64]; 2],
        control: &Control,
    ) -> Result<()> {
        let all_held = rows.iter().all(|row| matches!(row, Operand::Held(_)));
        let halves = if rows.len() * offsets.len() > SMALLEST_SHARED_SUM { 2 } else { 1 };
        let len =
            offsets.len().div_ceil(offsets.len().div_ceil(TASK_COLUMNS).next_multiple_of(halves));
        let tasks = offsets.chunks(len).zip(values.chunks_mut(len).zip(weighted.chunks_mut(len)));
        parallel::map((0..).step_by(len).zip(tasks), |(start, (offsets, (values, weighted)))| {
            let span = offsets[0] as usize..offsets[offsets.len() - 1] as usize + 1;
            // Summing a whole span and picking from the result beats picking from every row.
            let by_span =
                span.len() == offsets.len() || (all_held && span.len() < 8 * offsets.len());
            let width = if by_span { span.len() } else { offsets.len() };
            let mut partials = [(); 2].map(|()| Buffer::<T>::zeros(width));
            let mut picked = Buffer::<T>::zeros(4 * offsets.len());
            for (rows, pairs) in rows.chunks(TILE_ROWS).zip(self.pairs[first..].chunks(TILE_ROWS)) {
                control.check()?;
                partials.iter_mut().for_each(|partial| partial.fill(T::default()));
                for (rows, pairs) in rows.chunks(4).zip(pairs.chunks(4)) {
                    let mut lines: [&[T]; 4] = [&[]; 4];
                    for ((line, row), spare) in
                        lines.iter_mut().zip(rows).zip(picked.chunks_mut(offsets.len()))
                    {
                        *line = match *row {
                            Operand::Fresh(values) => &values[start..],
                            Operand::Held(values) if by_span => &values[span.start..],
                            Operand::Held(values) => {
                                pick(values, offsets, spare);
                                spare
                            }
                        };
                    }
                    let [sums, sizes] = &mut partials;
                    add_with_sizes(sums, sizes, pairs, &lines);
                }
                for (totals, partial) in [&mut *values, &mut *weighted].into_iter().zip(&partials) {
                    if width > offsets.len() {
                        for (total, &offset) in totals.iter_mut().zip(offsets) {
                            *total += self.scale * partial[offset as usize - span.start].wide();
                        }
                    } else {
                        add_widened(totals, self.scale, partial);
                    }
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn pick<T: Real>(values: &[T], offsets: &[u32], out: &mut [T]) {
    out.iter_mut().zip(offsets).for_each(|(out, &offset)| *out = values[offset as usize]);
}
