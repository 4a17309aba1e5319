//! The dot products of sparse samples.

use fearless_simd::f64x8;

use super::{PARTS, add_up, dense};
use crate::control::Control;
use crate::data::row::Entry;
use crate::data::{Blocks, ColumnSet, Matrix, Values, even_ranges};
use crate::error::Result;
use crate::simd::{Buffer, Simd, SimdBase, SimdFloat, vectorized};
use crate::{memory, parallel};

/// The values in a table of columns, which then stays in the second-level cache.
const TABLE: usize = 1 << 15;
const LANES: usize = 8;
/// The vectors whose sums are kept in registers.
const VECTORS: usize = 4;

/// The upper triangle, row after row.
pub(super) fn triangle(
    matrix: &Matrix,
    rows: &[u32],
    origin: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<f64>> {
    if origin.is_some() || rows.len() > control.tuning.kernel.most_rows_by_table {
        return by_kind_of_column(matrix, rows, origin, control);
    }
    control.recorder.path("products by table");
    let (len, work) = (rows.len(), rows.len() * matrix.row_len());
    // Adding up a part's sums must cost little beside computing them.
    let parts = (work / (32 * len + 4096)).clamp(1, PARTS);
    let parts = parallel::map(even_ranges(matrix.columns(), 1 << parts.ilog2()), |columns| {
        let (matrix, columns) = (matrix, columns.start as u32..columns.end as u32);
        match matrix.values() {
            Values::F32(values) => by_table(matrix, values, rows, columns, control),
            Values::F64(values) => by_table(matrix, values, rows, columns, control),
            Values::U8(values) => by_table(matrix, values, rows, columns, control),
        }
    })?;
    Ok(add_up(parts, len))
}

/// For few samples. A few columns at a time are written out in full, and each stored value then adds
/// a multiple of its column to its sample's products. That needs no sorting by column.
fn by_table<V: Entry>(
    matrix: &Matrix,
    values: &[V],
    rows: &[u32],
    part: std::ops::Range<u32>,
    control: &Control,
) -> Result<Vec<f64>> {
    let (columns, starts) = matrix.sparsity().expect("the matrix is sparse");
    let (len, stride) = (rows.len(), rows.len().next_multiple_of(LANES * VECTORS));
    memory::require(16 * len * stride)?;
    let (mut table, mut sums) = (Buffer::zeros(TABLE.max(stride)), Buffer::zeros(len * stride));
    // Each sample's entries in the current columns, and the end of its row.
    let mut spans = Vec::from_iter(rows.iter().map(|&row| {
        let (start, end) = (starts[row as usize], starts[row as usize + 1]);
        let first = start + columns[start..end].partition_point(|&column| column < part.start);
        (first..first, end)
    }));
    let width = table.len() / stride;
    for first in part.clone().step_by(width) {
        let last = part.end.min(first.saturating_add(width as u32));
        let place = |at: usize| (columns[at] - first) as usize * stride;
        for (sample, (span, end)) in spans.iter_mut().enumerate() {
            span.start = span.end;
            while span.end < *end && columns[span.end] < last {
                table[place(span.end) + sample] = values[span.end].wide();
                span.end += 1;
            }
        }
        let rows = spans.iter().zip(sums.chunks_exact_mut(stride)).enumerate();
        vectorized!(simd => for (sample, ((span, _), sums)) in rows.filter(|row| !row.1.0.0.is_empty()) {
            let blocks = (0..).step_by(LANES * VECTORS).zip(sums.as_chunks_mut().0);
            for (start, sums) in blocks.skip(sample / (LANES * VECTORS)) {
                let terms = span.clone().map(|at| (values[at].wide(), &table[place(at) + start..]));
                add_terms(simd, sums, terms);
            }
        });
        for (sample, (span, _)) in spans.iter().enumerate() {
            span.clone().for_each(|at| table[place(at) + sample] = 0.0);
        }
        control.check()?;
    }
    Ok(Vec::from_iter(sums.chunks(stride).map(|row| &row[..len])).concat())
}

/// sums += Σ factor × column.
#[inline(always)]
fn add_terms<'a, S: Simd>(
    simd: S,
    sums: &mut [f64; LANES * VECTORS],
    terms: impl Iterator<Item = (f64, &'a [f64])>,
) {
    let mut totals = [f64x8::splat(simd, 0.0); VECTORS];
    for (total, sums) in totals.iter_mut().zip(sums.chunks_exact(LANES)) {
        *total = f64x8::from_slice(simd, sums);
    }
    for (factor, column) in terms {
        for (total, values) in totals.iter_mut().zip(column[..LANES * VECTORS].chunks_exact(LANES))
        {
            *total = f64x8::from_slice(simd, values).mul_add(factor, *total);
        }
    }
    for (total, sums) in totals.iter().zip(sums.chunks_exact_mut(LANES)) {
        total.store_slice(sums);
    }
}

/// For many samples. Columns that many samples use, or that the origin fills, go through the
/// dense product. In the others, each stored value meets only the values below it in its column.
fn by_kind_of_column(
    matrix: &Matrix,
    rows: &[u32],
    origin: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<f64>> {
    let (len, width, stored) = (rows.len(), matrix.columns(), ColumnSet::stored(matrix, rows)?);
    let mut counts = vec![0u32; stored.len()];
    stored.for_each_nonzero(matrix, rows, control, |_, k, _| counts[k] += 1)?;
    let least = control.tuning.linear.dense_column_share * len as f64;
    let counted = || stored.columns().iter().map(|&k| k as usize).zip(&counts);
    let frequent = counted().filter(|(_, count)| f64::from(**count) > least).map(|(k, _)| k);
    let shifted = origin.into_iter().flatten().enumerate().filter(|(_, o)| **o != 0.0);
    let dense = ColumnSet::new(frequent.chain(shifted.map(|(k, _)| k)), width)?;
    let rare = counted().map(|(k, _)| k).filter(|&k| dense.position(k).is_none());
    let rare = ColumnSet::new(rare, width)?;

    let mut products = if dense.len() == 0 {
        memory::zeros(len * len)?
    } else {
        let (matrix, rows) = (dense.copy_dense(matrix, rows, control)?, 0..len as u32);
        let origin = origin.map(|o| Vec::from_iter(dense.columns().iter().map(|&k| o[k as usize])));
        let (rows, origin) = (Vec::from_iter(rows), origin.as_deref());
        dense::triangle(Blocks { matrix: &matrix, rows: &rows, origin }, control)?
    };
    if rare.len() == 0 {
        return Ok(products);
    }
    let by_column = rare.copy_transposed(matrix, rows, control)?;
    let (samples, starts) = by_column.sparsity().expect("the copy is sparse");
    let Values::F64(values) = by_column.values() else { unreachable!("the copy is f64") };
    let step = parallel::task_len(4 * matrix.row_len() * (by_column.row_len() + 8));
    let parts = (0..).step_by(step).zip(rows.chunks(step).zip(products.chunks_mut(step * len)));
    parallel::map(parts, |(first, (rows, out))| {
        rare.for_each_nonzero(matrix, rows, control, |sample, k, value| {
            let (out, span) = (&mut out[sample * len..][..len], starts[k]..starts[k + 1]);
            let entries = samples[span.clone()].iter().zip(&values[span]).rev();
            for (&other, x) in entries.take_while(|entry| *entry.0 as usize >= first + sample) {
                out[other as usize] += value * x;
            }
        })
    })?;
    Ok(products)
}
