//! The Gram matrix of some samples: all their dot products, in `f64`.

use std::ops::Range;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, MatMut, Par};

use super::block::{Blocks, even_ranges};
use super::columns::ColumnSet;
use super::{Matrix, Values};
use crate::control::Control;
use crate::error::Result;
use crate::simd::add_scaled;
use crate::{memory, parallel};

/// The most samples on a side of a tile. Each tile copies its own samples, so large ones copy less.
const TILE: usize = 512;
/// The columns in one matrix product, so that the copy of a tile's samples stays in the cache.
const SLAB: usize = 256;
/// The tasks that the work is cut into where it is large enough.
const TASKS: usize = 8;

/// The most roundings that a term of a dense [`dot_products`] entry passes through: those of its
/// slab in any order, then one for each later slab and each part.
pub(crate) fn dot_product_chain(width: usize) -> usize {
    width.min(SLAB + width / SLAB + TASKS)
}

/// The symmetric matrix of (x − origin)·(z − origin) over all pairs of the `rows`, row after row.
///
/// An entry is a sum of at most `matrix.columns()` rounded products, in an order that depends on
/// the data alone, and never on the number of threads.
pub(crate) fn dot_products(
    matrix: &Matrix,
    rows: &[u32],
    origin: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<f64>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let mut products = match matrix.sparsity() {
        None => dense_triangle(Blocks { matrix, rows, origin }, control)?,
        Some(_) => sparse_triangle(matrix, rows, origin, control)?,
    };
    mirror(&mut products, rows.len(), control)?;
    Ok(products)
}

// Until it is mirrored, the matrix is a lower triangle in column order, which faer writes fastest.

/// The lower triangle. Few samples make few tiles, so then the columns are shared out as well, and
/// each part of them has its own sums.
fn dense_triangle(blocks: Blocks, control: &Control) -> Result<Vec<f64>> {
    let (len, width) = (blocks.rows.len(), blocks.matrix.columns());
    let sides = Vec::from_iter(even_ranges(len, len.div_ceil(TILE)));
    let wanted = if sides.len() > 2 { 1 } else { TASKS / sides.len().pow(2) };
    // Adding up a part's sums must cost little beside computing them.
    let affordable = (width / SLAB / 4).max(if sides.len() > 1 { 1 } else { 2.min(width / SLAB) });
    let parts = Vec::from_iter(even_ranges(width, 1 << wanted.min(affordable).max(1).ilog2()));
    let mut sums = parts.iter().map(|_| memory::zeros(len * len)).collect::<Result<Vec<_>>>()?;
    let mut tiles = Vec::new();
    for (sums, columns) in sums.iter_mut().zip(&parts) {
        let mut below = MatMut::from_column_major_slice_mut(sums, len, len);
        for (count, down) in sides.iter().enumerate() {
            let (mut right, out);
            (right, below) = below.split_at_row_mut(down.len());
            for across in &sides[..count] {
                let out;
                (out, right) = right.split_at_col_mut(across.len());
                tiles.push(Tile { out, down, across, columns });
            }
            out = right.subcols_mut(0, down.len());
            tiles.push(Tile { out, down, across: down, columns });
        }
    }
    parallel::map(tiles, |tile| tile.compute(blocks, control))?;
    let (mut total, step) = (sums.swap_remove(0), len * parallel::task_len(8 * len * parts.len()));
    if !sums.is_empty() {
        parallel::for_each((0..).step_by(step).zip(total.chunks_mut(step)), |(first, total)| {
            sums.iter().for_each(|part| add_scaled(total, 1.0, &part[first..]));
        });
    }
    Ok(total)
}

/// The products of the samples `down` with the samples `across`, over some of the columns.
struct Tile<'a> {
    out: MatMut<'a, f64>,
    down: &'a Range<usize>,
    across: &'a Range<usize>,
    columns: &'a Range<usize>,
}

impl Tile<'_> {
    fn compute(self, blocks: Blocks, control: &Control) -> Result<()> {
        let (Self { mut out, down, across, columns }, full) = (self, BlockStructure::Rectangular);
        let shape = if down == across { BlockStructure::TriangularLower } else { full };
        let (mut buffer, mut other_buffer) = (Vec::new(), Vec::new());
        for first in columns.clone().step_by(SLAB) {
            let slab = first..columns.end.min(first + SLAB);
            let left = blocks.read(down.clone(), slab.clone(), &mut buffer);
            let right = match down == across {
                true => left,
                false => blocks.read(across.clone(), slab, &mut other_buffer),
            };
            let sum = if first == columns.start { Accum::Replace } else { Accum::Add };
            matmul(out.as_mut(), shape, sum, left, full, right.transpose(), full, 1.0, Par::Seq);
            control.check()?;
        }
        Ok(())
    }
}

/// The lower triangle. Columns that many samples use, or that the origin fills, go through the
/// dense product. In the others, each stored value meets only the values below it in its column.
fn sparse_triangle(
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
        dense_triangle(Blocks { matrix: &matrix, rows: &rows, origin }, control)?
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

/// Copies the lower triangle of a square matrix to the upper one.
fn mirror(values: &mut [f64], len: usize, control: &Control) -> Result<()> {
    // Each task fills a strip of this many rows, from the strip of columns below it.
    const STRIP: usize = 32;
    let (mut rest, mut strips) =
        (MatMut::from_column_major_slice_mut(values, len, len), Vec::new());
    while rest.nrows() > 0 {
        let side = STRIP.min(rest.nrows());
        let (corner, right, below, later) = rest.split_at_mut(side, side);
        strips.push((corner, right, below));
        rest = later;
    }
    parallel::map(strips, |(mut corner, mut right, below)| {
        for i in 0..corner.nrows() {
            (0..i).for_each(|j| corner[(j, i)] = corner[(i, j)]);
        }
        for first in (0..below.nrows()).step_by(STRIP) {
            let count = STRIP.min(below.nrows() - first);
            let square = below.as_ref().subrows(first, count);
            right.as_mut().subcols_mut(first, count).copy_from(square.transpose());
        }
        control.check()
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Order;

    /// Small integers, whose sums are exact in any order. Later columns are sparser.
    fn value(row: usize, column: usize) -> f64 {
        let hash = (row * 7919 + column * 104_729 + row * column) % 1009;
        if hash.is_multiple_of(1 + column % 40) { (hash % 7) as f64 - 3.0 } else { 0.0 }
    }

    #[test]
    fn agrees_with_a_plain_loop_in_every_layout() {
        for [height, width] in [[1, 1], [5, 3], [70, 2100], [620, 40], [1250, 7]] {
            let cells = 0..height * width;
            let by_rows = Vec::from_iter(cells.clone().map(|k| value(k / width, k % width)));
            let by_columns =
                Vec::from_iter(cells.clone().map(|k| value(k % height, k / height) as f32));
            let stored = Vec::from_iter(cells.filter(|&k| by_rows[k] != 0.0));
            let starts = (0..=height).map(|row| stored.partition_point(|&k| k < row * width));
            let columns = Vec::from_iter(stored.iter().map(|k| (k % width) as u32));
            let nonzeros = Vec::from_iter(stored.iter().map(|&k| by_rows[k]));
            let matrices = [
                Matrix::dense(&by_rows[..], [height, width], Order::Rows),
                Matrix::dense(&by_columns[..], [height, width], Order::Columns),
                Matrix::sparse(nonzeros, columns, starts.collect(), [height, width]),
            ]
            .map(Result::unwrap);
            let shift = Vec::from_iter((0..width).map(|k| if k % 9 == 2 { 2.0 } else { 0.0 }));
            for (skipped, origin) in [(u32::MAX, None), (3, Some(&shift[..]))] {
                let rows = Vec::from_iter((0..height as u32).filter(|row| row % 10 != skipped));
                let at = |row: u32, k: usize| {
                    by_rows[row as usize * width + k] - origin.map_or(0.0, |origin| origin[k])
                };
                let pairs = rows.iter().flat_map(|&i| rows.iter().map(move |&j| (i, j)));
                let product = |(i, j)| (0..width).map(|k| at(i, k) * at(j, k)).sum::<f64>();
                let expected = Vec::from_iter(pairs.map(product));
                for matrix in &matrices {
                    assert!(
                        dot_products(matrix, &rows, origin, &Control::default()).unwrap()
                            == expected
                    );
                }
            }
        }
    }
}
