//! Weighted sums of rows, in twice the precision of `f64`.

use super::Matrix;
use crate::parallel;
use crate::simd::vectorized;

/// The dense columns that are summed together, so that their sums stay in the first-level cache.
const SLAB: usize = 512;

/// Σ coefficient × (row − origin), rounded once. The origin is given by its nonzero `offsets`.
///
/// The weight of a column with large values is the small difference of huge terms, so a plain sum
/// would keep few of its digits.
pub(crate) fn combine_rows(
    matrix: &Matrix,
    terms: &[(u32, f64)],
    offsets: &[(u32, f64)],
) -> Vec<f64> {
    let total = terms.iter().fold(Twofold::default(), |sum, term| sum.add(term.1)).value();
    let mut sums = vec![0.0; matrix.columns()];
    if matrix.sparsity().is_some() {
        let mut twofolds = vec![Twofold::default(); sums.len()];
        vectorized!(_ => for &(row, coefficient) in terms {
            matrix.row(row as usize).for_each(#[inline(always)] |k, value| {
                twofolds[k] = twofolds[k].plus(coefficient, value);
            });
        });
        offsets.iter().for_each(|&(k, offset)| twofolds[k as usize].low -= total * offset);
        sums.iter_mut().zip(twofolds).for_each(|(sum, twofold)| *sum = twofold.value());
        return sums;
    }
    let len = parallel::task_len(16 * terms.len()).next_multiple_of(SLAB);
    parallel::for_each((0..).step_by(len).zip(sums.chunks_mut(len)), |(first, sums)| {
        for (first, highs) in (first..).step_by(SLAB).zip(sums.chunks_mut(SLAB)) {
            let ([mut lows, mut values], len) = ([[0.0; SLAB]; 2], highs.len());
            vectorized!(_ => for &(row, coefficient) in terms {
                matrix.row(row as usize).read_from(first, &mut values[..len]);
                for ((high, low), &value) in highs.iter_mut().zip(&mut lows).zip(&values) {
                    let sum = Twofold { high: *high, low: *low }.plus(coefficient, value);
                    (*high, *low) = (sum.high, sum.low);
                }
            });
            let [start, end] = [first, first + len]
                .map(|edge| offsets.partition_point(|offset| (offset.0 as usize) < edge));
            offsets[start..end].iter().for_each(|&(k, o)| lows[k as usize - first] -= total * o);
            highs.iter_mut().zip(lows).for_each(|(high, low)| *high += low);
        }
    });
    sums
}

/// Σ offset × `weights[column]`, rounded once.
pub(crate) fn product_with_offsets(offsets: &[(u32, f64)], weights: &[f64]) -> f64 {
    // Several chains keep the processor busy.
    let mut sums = [Twofold::default(); 4];
    vectorized!(_ => for offsets in offsets.chunks(sums.len()) {
        for (sum, &(k, offset)) in sums.iter_mut().zip(offsets) {
            *sum = sum.plus(offset, weights[k as usize]);
        }
    });
    sums.iter().fold(Twofold::default(), |total, sum| total.add(sum.high).add(sum.low)).value()
}

/// A sum of products that keeps the rounding error of each step (Ogita, Rump and Oishi 2005).
#[derive(Clone, Copy, Default)]
pub(crate) struct Twofold {
    high: f64,
    low: f64,
}

impl Twofold {
    /// This sum plus a × b.
    #[inline(always)]
    pub(crate) fn plus(self, a: f64, b: f64) -> Self {
        let Self { high, low } = self.add(a * b);
        Self { high, low: low + a.mul_add(b, -(a * b)) }
    }

    #[inline(always)]
    fn add(self, term: f64) -> Self {
        let high = self.high + term;
        let part = high - self.high;
        Self { high, low: self.low + ((self.high - (high - part)) + (term - part)) }
    }

    pub(crate) fn value(self) -> f64 {
        self.high + self.low
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Order;

    #[test]
    fn keeps_what_cancellation_leaves() {
        let matrix =
            Matrix::dense(vec![1e16, 2.0, 1.0, 3.0, 1e16, 5.0], [3, 2], Order::Rows).unwrap();
        let terms = [(0, 1.0), (1, 1.0), (2, -1.0)];
        assert_eq!(combine_rows(&matrix, &terms, &[]), [1.0, 0.0]);
        assert_eq!(combine_rows(&matrix, &terms, &[(1, 4.0)]), [1.0, -4.0]);
    }
}
