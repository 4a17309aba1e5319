//! Weighted sums of rows, in twice the precision of `f64`.

use super::Matrix;
use crate::simd::vectorized;

/// Σ coefficient × (row − origin), rounded once. The origin is given by its nonzero `offsets`.
///
/// The weight of a column with large values is the small difference of huge terms, so a plain sum
/// would keep few of its digits.
pub(crate) fn combine_rows(
    matrix: &Matrix,
    terms: &[(u32, f64)],
    offsets: &[(u32, f64)],
) -> Vec<f64> {
    let (mut highs, mut lows) = (vec![0.0; matrix.columns()], vec![0.0; matrix.columns()]);
    let mut total = Twofold::default();
    vectorized!(_ => for &(row, coefficient) in terms {
        total = total.plus(coefficient, 1.0);
        matrix.row(row as usize).update_pair(&mut highs, &mut lows, #[inline(always)] |high, low, value| {
            Twofold { high: *high, low: *low } = Twofold { high: *high, low: *low }.plus(coefficient, value);
        });
    });
    for &(column, offset) in offsets {
        let (high, low) = (&mut highs[column as usize], &mut lows[column as usize]);
        *low -= total.value() * offset;
        (*high, *low) = (*high + *low, 0.0);
    }
    highs.iter_mut().zip(lows).for_each(|(high, low)| *high += low);
    highs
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
        let product = a * b;
        let high = self.high + product;
        let part = high - self.high;
        let lost = (self.high - (high - part)) + (product - part);
        Self { high, low: self.low + (a.mul_add(b, -product) + lost) }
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
