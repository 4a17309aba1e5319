//! Transposition, a square of vectors at a time.

use super::{MAX_LANES, Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store, vectorized};

/// The columns of the square, a vector on each side, whose row k starts `row(k)`.
#[inline(always)]
pub(crate) fn transpose<'a, S: Simd, T: Real>(
    simd: S,
    row: impl Fn(usize) -> &'a [T],
) -> [Vector<T, S>; MAX_LANES] {
    let side = Vector::<T, S>::LEN;
    let mut vectors = [splat(simd, T::default()); MAX_LANES];
    for (k, vector) in vectors.iter_mut().enumerate().take(side) {
        *vector = load(simd, row(k), 0);
    }
    for _ in 0..side.ilog2() {
        let before = vectors;
        for k in 0..side / 2 {
            (vectors[2 * k], vectors[2 * k + 1]) = before[k].interleave(before[k + side / 2]);
        }
    }
    vectors
}

/// The sum of each vector's lanes, at a third of the work of summing them one by one. `N` must be a
/// multiple of the lanes.
#[inline(always)]
pub(crate) fn sum_lanes<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    mut vectors: [V; N],
) -> [f64; N] {
    for level in 1..=V::LEN.ilog2() {
        for k in 0..N >> level {
            let (even, odd) = vectors[2 * k].deinterleave(vectors[2 * k + 1]);
            vectors[k] = even + odd;
        }
    }
    let mut sums = [0.0; N];
    for (k, &vector) in vectors.iter().enumerate().take(N / V::LEN) {
        store(vector, &mut sums, k);
    }
    sums
}

/// Sets `out[i][first + j]` to `rows[j][i]`.
pub(crate) fn transpose_into<T: Real>(rows: &[&[T]], out: &mut [&mut [T]], first: usize) {
    vectorized!(simd => transpose_into_at(simd, rows, out, first))
}

#[inline(always)]
fn transpose_into_at<S: Simd, T: Real>(simd: S, rows: &[&[T]], out: &mut [&mut [T]], first: usize) {
    let side = Vector::<T, S>::LEN;
    for (j, rows) in (first..).step_by(side).zip(rows.chunks(side)) {
        for (i, out) in (0..).step_by(side).zip(out.chunks_mut(side)) {
            if rows.len() == side && out.len() == side {
                let columns = transpose(simd, |k| &rows[k][i..]);
                for k in 0..side {
                    store(columns[k], &mut out[k][j..], 0);
                }
            } else {
                for (i, out) in (i..).zip(out) {
                    out[j..].iter_mut().zip(rows).for_each(|(out, row)| *out = row[i]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_plain_loop_at_awkward_sizes() {
        for (height, width) in [(1, 1), (7, 33), (16, 16), (35, 18)] {
            let values = Vec::from_iter((0..height * width).map(|k| k as f32));
            let mut out = vec![0.0; values.len()];
            let rows = Vec::from_iter(values.chunks(width));
            transpose_into(&rows, &mut Vec::from_iter(out.chunks_mut(height)), 0);
            assert!((0..out.len()).all(|k| out[k] == rows[k % height][k / height]));
        }
    }
}
