//! Estimates of the usual size of the gradient's rounding errors.
//!
//! They tell the solver when more rounds would only chase rounding. They are far below the
//! worst-case bounds, and play no part in a certificate.

use super::{Coefficients, Member};
use crate::matrix::{Precision, Rounding, Terms};
use crate::simd::Real;

pub(super) struct Noise<'a> {
    rounding: &'a Rounding,
    /// The sum of the updates' squared errors. Its root, times [`Rounding::typical`] of a sample,
    /// is the usual error of that sample's gradient.
    variance: f64,
}

impl<'a> Noise<'a> {
    pub(super) fn new(rounding: &'a Rounding) -> Self {
        Self { rounding, variance: 0.0 }
    }

    pub(super) fn record(&mut self, changes: &Terms, precision: Precision) {
        self.variance += self.of_sum(changes, precision).powi(2);
    }

    /// The usual error of these members' gradient; if there are none, of the support vectors'.
    pub(super) fn at(&self, members: &[Member], Coefficients(terms): &Coefficients) -> f64 {
        let factor = match members {
            [] => self.mean_factor(terms.iter().map(|term| term.0)),
            _ => self.mean_factor(members.iter().map(|member| member.sample)),
        };
        self.variance.sqrt() * factor
    }

    /// The least difference of gradients that `f64` can resolve at these coefficients.
    pub(super) fn resolution(&self, Coefficients(terms): &Coefficients) -> f64 {
        self.of_sum(terms, Precision::Double) * self.mean_factor(terms.iter().map(|term| term.0))
    }

    fn of_sum(&self, terms: &Terms, precision: Precision) -> f64 {
        let roundoff = match precision {
            Precision::Single => self.rounding.unbounded_single.unwrap_or(f32::ROUNDOFF),
            _ => f64::ROUNDOFF,
        };
        roundoff
            * terms.iter().map(|&(k, c)| (self.rounding.typical(k) * c).powi(2)).sum::<f64>().sqrt()
    }

    fn mean_factor(&self, samples: impl ExactSizeIterator<Item = u32>) -> f64 {
        let count = samples.len().max(1) as f64;
        samples.map(|sample| self.rounding.typical(sample)).sum::<f64>() / count
    }
}
