//! Dot products and scaled sums of slices.

use super::{Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store, vectorized};

/// Σ aᵢ bᵢ.
pub(crate) fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    vectorized!(simd => dot_at(simd, a, b))
}

/// sums += factor × terms. Each element is rounded alike wherever it lies in the slice.
pub(crate) fn add_scaled<T: Real>(sums: &mut [T], factor: T, terms: &[T]) {
    vectorized!(simd => add_scaled_at(simd, sums, factor, terms))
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
fn add_scaled_at<S: Simd, T: Real>(simd: S, sums: &mut [T], factor: T, terms: &[T]) {
    let lanes = Vector::<T, S>::LEN;
    let factor = splat(simd, factor);
    let mut terms = terms[..sums.len()].chunks_exact(lanes);
    let mut sums = sums.chunks_exact_mut(lanes);
    for (sum, term) in sums.by_ref().zip(terms.by_ref()) {
        store(factor.mul_add(load(simd, term, 0), load(simd, sum, 0)), sum, 0);
    }
    for (sum, &term) in sums.into_remainder().iter_mut().zip(terms.remainder()) {
        *sum = factor.mul_add(splat(simd, term), splat(simd, *sum))[0];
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
        }
    }
}
