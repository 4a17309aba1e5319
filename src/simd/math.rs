//! Elementary functions on vectors.

use std::f64::consts::LOG2_E;

use super::{Bytes, Real, Simd, SimdFloat};

/// What the kernels need beyond arithmetic.
pub(crate) trait Math<S: Simd>: SimdFloat<S, Element: Real> {
    /// A vector like this one, filled with `value`.
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.token(), Real::of(value))
    }

    /// 2^x for x below about 1, less a tiny floor. Results below that are zero, so that no later
    /// product is subnormal, which some processors take a hundred times longer over.
    #[inline(always)]
    fn exp2(self) -> Self {
        let lowest = 40.0 - Self::Element::BIAS;
        let floor = f64::from_bits(((lowest + f64::BIAS) as u64) << 52);
        let (power, fraction, slope) = self.max(self.constant(lowest)).exp2_parts();
        slope.mul_add(fraction, self.constant(1.0)).mul_sub(power, self.constant(floor))
    }

    /// 2^x − 1 for x ≤ 0, accurate near zero.
    #[inline(always)]
    fn exp2_minus_one(self) -> Self {
        let (power, fraction, slope) = self.max(self.constant(-64.0)).exp2_parts();
        (slope * fraction).mul_add(power, power - self.constant(1.0))
    }

    /// 2ⁿ, f and q(f), where x = n + f and 2^f = 1 + f q(f).
    #[inline(always)]
    fn exp2_parts(self) -> (Self, Self, Self) {
        // Adding 2^mantissa rounds to an integer and leaves it, biased, in the low bits.
        let mantissa = Self::Element::MANTISSA_BITS;
        let shift = self.constant((1u64 << mantissa) as f64 + Self::Element::BIAS);
        let rounded = self + shift;
        let fraction = self - (rounded - shift);
        let slope = fraction.polynomial(Self::Element::EXP2);
        ((rounded.bitcast::<Self::Bits>() << mantissa).bitcast(), fraction, slope)
    }

    /// An odd number of coefficients, highest first. A long polynomial is summed as its even and
    /// its odd part, which halves the chain of operations that wait for each other.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        if coefficients.len() < 8 {
            return self.horner(coefficients, 1);
        }
        let square = self * self;
        square.horner(&coefficients[1..], 2).mul_add(self, square.horner(coefficients, 2))
    }

    #[inline(always)]
    fn horner(self, coefficients: &[f64], stride: usize) -> Self {
        let mut total = self.constant(coefficients[0]);
        for k in 1..coefficients.len().div_ceil(stride) {
            total = total.mul_add(self, self.constant(coefficients[k * stride]));
        }
        total
    }

    #[inline(always)]
    fn tanh(self) -> Self {
        let decay = (self.abs() * self.constant(-2.0 * LOG2_E)).exp2_minus_one();
        (decay / (decay + self.constant(2.0))).copysign(self)
    }

    #[inline(always)]
    fn powi(self, exponent: u32) -> Self {
        let Some(top_bit) = exponent.checked_ilog2() else { return self.constant(1.0) };
        let mut power = self;
        for bit in (0..top_bit).rev() {
            power *= power;
            if exponent >> bit & 1 == 1 {
                power *= self;
            }
        }
        power
    }
}

impl<S: Simd, V: SimdFloat<S, Element: Real>> Math<S> for V {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{splat, vectorized};

    fn matches_the_standard_library<T: Real>() {
        for step in 0..4000 {
            let x = T::of(-(step as f64 / 520.0).powi(2));
            let found = vectorized!(simd => {
                let x = splat(simd, x);
                [x.exp2()[0], x.exp2_minus_one()[0], x.tanh()[0], x.powi(5)[0]]
            });
            let x = x.wide();
            let expected = [x.exp2(), (x / LOG2_E).exp_m1(), x.tanh(), x.powi(5)];
            for (found, expected) in found.into_iter().zip(expected) {
                let error = (found.wide() - expected).abs();
                assert!(
                    error <= T::EXP2_ROUNDINGS * T::ROUNDOFF * expected.abs(),
                    "{found} at {x}"
                );
            }
        }
    }

    #[test]
    fn functions_are_accurate_in_both_precisions() {
        matches_the_standard_library::<f32>();
        matches_the_standard_library::<f64>();
    }

    #[test]
    fn exp2_underflows_to_zero() {
        for x in [-200.0, -1e30, f32::NEG_INFINITY] {
            assert_eq!(vectorized!(simd => splat(simd, x).exp2()[0]), 0.0);
        }
    }
}
