//! The Gram matrix of some samples: all their dot products, in `f64`.

mod dense;
mod sparse;

use dense::SLAB;

use super::{Blocks, Matrix, mirror_triangle};
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::simd::add_scaled;

/// The most parts into which the columns are shared out among tasks.
const PARTS: usize = 8;

/// The most roundings that a term of a dense [`dot_products`] entry passes through: those of its
/// slab in any order, then one for each later slab and each part.
pub(crate) fn dot_product_chain(width: usize) -> usize {
    width.min(SLAB + width / SLAB + 2 * PARTS)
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
    let mut products = upper_dot_products(matrix, rows, origin, control)?;
    mirror_triangle(&mut products, rows.len());
    Ok(products)
}

/// The same, but what lies below the diagonal is arbitrary.
pub(crate) fn upper_dot_products(
    matrix: &Matrix,
    rows: &[u32],
    origin: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<f64>> {
    match matrix.sparsity() {
        _ if rows.is_empty() => Ok(Vec::new()),
        None => dense::triangle(Blocks { matrix, rows, origin }, control),
        Some(_) => sparse::triangle(matrix, rows, origin, control),
    }
}

/// The sum of the upper triangles of some squares of side `len`.
fn add_up(mut parts: Vec<Vec<f64>>, len: usize) -> Vec<f64> {
    let (mut total, step) = (parts.swap_remove(0), parallel::task_len(16 * len * parts.len()));
    parallel::for_each((0..).step_by(step).zip(total.chunks_mut(step * len)), |(first, rows)| {
        for (i, row) in (first..).zip(rows.chunks_mut(len)) {
            parts.iter().for_each(|part| add_scaled(&mut row[i..], 1.0, &part[i * len + i..]));
        }
    });
    total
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
        for [height, width] in [[1, 1], [5, 3], [70, 2100], [33, 9000], [620, 40], [1250, 7]] {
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
