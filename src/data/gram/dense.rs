//! The dot products of dense samples.
//!
//! A vector holds neighbouring features of one sample, so rows are copied without transposing them,
//! and the triangle is followed closely. A general matrix product takes half as long again.

use std::ops::Range;

use fearless_simd::f64x8;

use super::{PARTS, add_up};
use crate::control::Control;
use crate::data::row::Entry;
use crate::data::{Blocks, Order, Values, even_ranges};
use crate::error::Result;
use crate::simd::{Buffer, Simd, SimdBase, SimdFloat, Vector, load, splat, sum_lanes, vectorized};
use crate::{memory, parallel};

/// The most columns in one pass. A group's part of them stays in the first-level cache.
pub(super) const SLAB: usize = 384;
/// The features of one sample that lie together in a packed copy: one cache line.
const RUN: usize = 8;
/// The products of a *strip* of this many samples with a *group* of others are summed in registers.
const STRIP: usize = 3;
/// The samples of a task are a multiple of the first number, which is whole strips and whole groups.
/// The second bounds them so that their slab stays in the second-level cache.
const BAND: [usize; 2] = [24, 192];
/// The other samples that are packed at a time.
const BATCH: usize = 32;

/// The upper triangle, row after row. Each task has a band of its rows. Few samples make few bands,
/// so then the columns are shared out as well, and each part of them has its own sums.
pub(super) fn triangle(blocks: Blocks, control: &Control) -> Result<Vec<f64>> {
    let (len, width) = (blocks.rows.len(), blocks.matrix.columns());
    // Adding up a part's sums must cost little beside computing them.
    let parts = (2 * width / (SLAB + 4 * len)).min(PARTS * BAND[1] / len / 2).clamp(1, PARTS);
    let parts = Vec::from_iter(even_ranges(width, 1 << parts.ilog2()));
    let bands = if parts.len() > 1 { 1 } else { 6 }.max(len.div_ceil(BAND[1]));
    let band = len.div_ceil(bands).next_multiple_of(BAND[0]);
    let mut sums = parts.iter().map(|_| memory::zeros(len * len)).collect::<Result<Vec<_>>>()?;
    let tasks = sums.iter_mut().zip(&parts).flat_map(|(sums, columns)| {
        let bands = (0..).step_by(band).zip(sums.chunks_mut(band * len));
        bands.map(move |(first, out)| Band { blocks, first, columns: columns.clone(), out })
    });
    parallel::map(tasks, |band| band.compute(control))?;
    Ok(add_up(sums, len))
}

/// The products of the samples from `first` on with themselves and all later ones, over some columns.
struct Band<'a> {
    blocks: Blocks<'a>,
    first: usize,
    columns: Range<usize>,
    /// A whole row for each of its samples.
    out: &'a mut [f64],
}

impl Band<'_> {
    fn compute(self, control: &Control) -> Result<()> {
        // AVX-512 has the registers for groups of eight, and the other levels for four.
        match vectorized!(simd => lanes(simd)) {
            8 => self.compute_by::<8>(control),
            _ => self.compute_by::<4>(control),
        }
    }

    fn compute_by<const GROUP: usize>(self, control: &Control) -> Result<()> {
        let Self { blocks, first, columns, out } = self;
        let (len, [mut strips, mut groups]) =
            (blocks.rows.len(), [(); 2].map(|()| Buffer::default()));
        let slab_len = columns.len().div_ceil(columns.len().div_ceil(SLAB)).next_multiple_of(RUN);
        for start in columns.clone().step_by(slab_len) {
            let slab = start..columns.end.min(start + slab_len);
            let stride = slab.len().next_multiple_of(RUN);
            pack::<STRIP>(blocks, first..first + out.len() / len, slab.clone(), &mut strips);
            for batch in (first..len).step_by(BATCH) {
                pack::<GROUP>(blocks, batch..len.min(batch + BATCH), slab.clone(), &mut groups);
                for (j, group) in (batch..).step_by(GROUP).zip(groups.chunks(GROUP * stride)) {
                    let above = out.len().min((j + GROUP - first) * len);
                    let strips =
                        strips.chunks(STRIP * stride).zip(out[..above].chunks_mut(STRIP * len));
                    vectorized!(simd => for (strip, out) in strips {
                        let products = multiply::<_, GROUP>(simd, strip, group);
                        for (row, products) in out.chunks_mut(len).zip(&products) {
                            put(products, &mut row[j..], start == columns.start);
                        }
                    });
                }
                control.check()?;
            }
        }
        Ok(())
    }
}

fn lanes<S: Simd>(_: S) -> usize {
    Vector::<f64, S>::LEN
}

/// The products of each sample of a packed strip with each of a packed group.
#[inline(always)]
fn multiply<S: Simd, const GROUP: usize>(
    simd: S,
    strip: &[f64],
    group: &[f64],
) -> [[f64; GROUP]; STRIP] {
    let vectors = RUN / Vector::<f64, S>::LEN;
    let mut totals = [[splat(simd, 0.0); GROUP]; STRIP];
    for (strip, group) in strip.chunks_exact(STRIP * RUN).zip(group.chunks_exact(GROUP * RUN)) {
        for k in 0..vectors {
            let x = [
                load(simd, strip, k),
                load(simd, strip, vectors + k),
                load(simd, strip, 2 * vectors + k),
            ];
            for j in 0..GROUP {
                let z = load(simd, group, j * vectors + k);
                for (totals, x) in totals.iter_mut().zip(x) {
                    totals[j] = x.mul_add(z, totals[j]);
                }
            }
        }
    }
    [sum_lanes(totals[0]), sum_lanes(totals[1]), sum_lanes(totals[2])]
}

/// Writes or adds as many of the `values` as there is room for. Fresh memory is not read first,
/// because the system would then map each of its pages twice.
#[inline(always)]
fn put<const N: usize>(values: &[f64; N], out: &mut [f64], is_first: bool) {
    match out.first_chunk_mut::<N>() {
        Some(out) if is_first => *out = *values,
        Some(out) => (0..N).for_each(|k| out[k] += values[k]),
        None => out.iter_mut().zip(values).for_each(|(out, value)| *out += value),
    }
}

/// Copies a rectangle less the origin, by `N` samples, then by run, then by sample. What is left of
/// the last run is zeros, and what is left of the last `N` samples is arbitrary.
fn pack<const N: usize>(
    blocks: Blocks,
    samples: Range<usize>,
    columns: Range<usize>,
    out: &mut Buffer<f64>,
) {
    let out = out.reset(samples.len().next_multiple_of(N) * columns.len().next_multiple_of(RUN));
    let blocks = Blocks { rows: &blocks.rows[samples], ..blocks };
    match blocks.matrix.values() {
        Values::F32(values) => pack_values::<_, N>(blocks, values, columns, out),
        Values::F64(values) => pack_values::<_, N>(blocks, values, columns, out),
        Values::U8(values) => pack_values::<_, N>(blocks, values, columns, out),
    }
}

fn pack_values<V: Entry, const N: usize>(
    Blocks { matrix, rows, origin }: Blocks,
    values: &[V],
    columns: Range<usize>,
    out: &mut [f64],
) {
    static ZEROS: [f64; SLAB] = [0.0; SLAB];
    let origin = origin.map_or(&ZEROS[..columns.len()], |origin| &origin[columns.clone()]);
    let ((origin, last_origin), runs) = (origin.as_chunks::<RUN>(), columns.len().div_ceil(RUN));
    let out = out.as_chunks_mut::<RUN>().0;
    let place = |sample: usize, run: usize| (sample / N * runs + run) * N + sample % N;
    // Either way, the values are read in the order in which they lie.
    if matrix.order() == Some(Order::Columns) {
        vectorized!(simd => for (run, origin) in origin.iter().enumerate() {
            let column = |k| &values[(columns.start + run * RUN + k) * matrix.rows()..][..matrix.rows()];
            let columns: [_; RUN] = std::array::from_fn(column);
            for (sample, &row) in rows.iter().enumerate() {
                let values = f64x8::from_fn(simd, |k| columns[k][row as usize].wide());
                (values - f64x8::from_slice(simd, origin)).store_slice(&mut out[place(sample, run)]);
            }
        });
    } else {
        vectorized!(simd => for (sample, &row) in rows.iter().enumerate() {
            let row = values[row as usize * matrix.columns()..][columns.clone()].as_chunks::<RUN>().0;
            for (run, (values, origin)) in row.iter().zip(origin).enumerate() {
                let values = f64x8::from_fn(simd, |k| values[k].wide());
                (values - f64x8::from_slice(simd, origin)).store_slice(&mut out[place(sample, run)]);
            }
        });
    }
    for (sample, &row) in rows.iter().enumerate().filter(|_| !last_origin.is_empty()) {
        let (mut last, first) = ([0.0; RUN], columns.end - last_origin.len());
        matrix.row(row as usize).read_from(first, &mut last[..last_origin.len()]);
        last.iter_mut().zip(last_origin).for_each(|(value, origin)| *value -= origin);
        out[place(sample, runs - 1)] = last;
    }
}
