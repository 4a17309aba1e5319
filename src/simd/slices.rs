//! Products, sums and scans of slices.

use super::{Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store, vectorized};

/// Σ aᵢ bᵢ.
pub(crate) fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    vectorized!(simd => dot_at(simd, a, b))
}

/// sums += factor × terms. Each element is rounded alike wherever it lies in the slice.
pub(crate) fn add_scaled<T: Real>(sums: &mut [T], factor: T, terms: &[T]) {
    vectorized!(simd => add_rows_at(simd, sums, &[(factor, terms)]))
}

/// [`add_scaled`] for each factor and row in turn, with a quarter of the passes over `sums`.
pub(crate) fn add_combination<T: Real>(sums: &mut [T], rows: &[(T, &[T])]) {
    vectorized!(simd => {
        let (fours, others) = rows.as_chunks::<4>();
        for four in fours {
            add_rows_at(simd, sums, four);
        }
        for &row in others {
            add_rows_at(simd, sums, &[row]);
        }
    })
}

/// For each of up to four `[a, b]` and its row: sums += a × row, and sizes += b × |row|.
pub(crate) fn add_with_sizes<T: Real>(
    sums: &mut [T],
    sizes: &mut [T],
    pairs: &[[T; 2]],
    rows: &[&[T]; 4],
) {
    // A missing row is the first one again, with zero factors.
    let own = |k: usize| pairs.get(k).map_or(([T::default(); 2], rows[0]), |&pair| (pair, rows[k]));
    vectorized!(simd => add_with_sizes_at(simd, sums, sizes, &std::array::from_fn(own)))
}

/// sums += scale × terms, in `f64`.
pub(crate) fn add_widened<T: Real>(sums: &mut [f64], scale: f64, terms: &[T]) {
    vectorized!(_ => for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += scale * term.wide();
    })
}

/// Without an early exit, so that it vectorises.
pub(crate) fn all_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

/// Asks for a slice to be brought toward the processor's cache, where there is a way to ask.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks(64usize.div_ceil(size_of::<T>())) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it is only a hint.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(line.as_ptr().cast()) };
    }
}

#[inline(always)]
fn dot_at<S: Simd, T: Real>(simd: S, a: &[T], b: &[T]) -> T {
    let step = 4 * Vector::<T, S>::LEN;
    let (a, b) = (a.chunks_exact(step), b[..a.len()].chunks_exact(step));
    let tail: T = a.remainder().iter().zip(b.remainder()).map(|(&a, &b)| a * b).sum();
    let mut sums = [splat(simd, T::default()); 4];
    for (a, b) in a.zip(b) {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = load(simd, a, k).mul_add(load(simd, b, k), *sum);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + tail
}

#[inline(always)]
fn add_rows_at<S: Simd, T: Real, const N: usize>(simd: S, sums: &mut [T], rows: &[(T, &[T]); N]) {
    let (lanes, len) = (Vector::<T, S>::LEN, sums.len());
    let rows = rows.map(|(factor, row)| (factor, &row[..len]));
    for k in 0..len / lanes {
        let mut total = load(simd, sums, k);
        for (factor, row) in rows {
            total = splat(simd, factor).mul_add(load(simd, row, k), total);
        }
        store(total, sums, k);
    }
    for (k, sum) in sums.iter_mut().enumerate().skip(len / lanes * lanes) {
        for (factor, row) in rows {
            *sum = splat(simd, factor).mul_add(splat(simd, row[k]), splat(simd, *sum))[0];
        }
    }
}

#[inline(always)]
fn add_with_sizes_at<S: Simd, T: Real>(
    simd: S,
    sums: &mut [T],
    sizes: &mut [T],
    rows: &[([T; 2], &[T]); 4],
) {
    let (lanes, len) = (Vector::<T, S>::LEN, sums.len());
    let (rows, sizes) = (rows.map(|(pair, row)| (pair, &row[..len])), &mut sizes[..len]);
    for k in 0..len / lanes {
        let (mut sum, mut size) = (load(simd, sums, k), load(simd, sizes, k));
        for ([a, b], row) in rows {
            sum = splat(simd, a).mul_add(load(simd, row, k), sum);
            size = splat(simd, b).mul_add(load(simd, row, k).abs(), size);
        }
        store(sum, sums, k);
        store(size, sizes, k);
    }
    for k in len / lanes * lanes..len {
        let (mut sum, mut size) = (splat(simd, sums[k]), splat(simd, sizes[k]));
        for ([a, b], row) in rows {
            sum = splat(simd, a).mul_add(splat(simd, row[k]), sum);
            size = splat(simd, b).mul_add(splat(simd, row[k]).abs(), size);
        }
        (sums[k], sizes[k]) = (sum[0], size[0]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agree_with_plain_loops_at_awkward_lengths() {
        for len in 0..140 {
            let a: Vec<f32> = (0..len).map(|i| (i % 7) as f32 - 3.0).collect();
            let b: Vec<f32> = (0..len).map(|i| (i % 5) as f32 + 1.0).collect();
            assert_eq!(dot(&a, &b), a.iter().zip(&b).map(|(a, b)| a * b).sum::<f32>());
            let mut sums = a.clone();
            add_scaled(&mut sums, 2.0, &b);
            assert!((0..len).all(|i| sums[i] == a[i] + 2.0 * b[i]));
            add_combination(&mut sums, &[(-0.5, &b[..]); 6]);
            assert!((0..len).all(|i| sums[i] == a[i] - b[i]));
        }
    }
}
