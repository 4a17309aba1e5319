//! Estimates of the rounding errors in the negative gradients.

use super::Coefficients;
use crate::matrix::Precision;

pub(super) struct Rounding<'a> {
    /// Each sample's rounding factor.
    factors: &'a [f64],
    /// Σ (roundoff × factor × change)² over all updates. Rounding errors add like a random walk,
    /// so its root times a sample's own factor is the typical error of an output.
    churn: f64,
}

impl<'a> Rounding<'a> {
    pub(super) fn new(factors: &'a [f64]) -> Self {
        Self { factors, churn: 0.0 }
    }

    pub(super) fn record(&mut self, changes: &[(u32, f64)], precision: Precision) {
        self.churn += self.of_sum(changes, precision).powi(2);
    }

    /// The typical error of these samples' outputs.
    pub(super) fn noise(&self, samples: impl ExactSizeIterator<Item = u32>) -> f64 {
        self.churn.sqrt() * self.mean_factor(samples)
    }

    /// The error that an audit should expect, per unit of a sample's factor.
    pub(super) fn expected(&self, Coefficients(terms): &Coefficients, precision: Precision) -> f64 {
        self.churn.sqrt() + self.of_sum(terms, precision)
    }

    /// The least difference of outputs that `f64` can resolve at these coefficients.
    pub(super) fn resolution(&self, Coefficients(terms): &Coefficients) -> f64 {
        self.of_sum(terms, Precision::Double) * self.mean_factor(terms.iter().map(|term| term.0))
    }

    fn of_sum(&self, terms: &[(u32, f64)], precision: Precision) -> f64 {
        let square =
            |&(sample, value): &(u32, f64)| (self.factors[sample as usize] * value).powi(2);
        precision.roundoff() * terms.iter().map(square).sum::<f64>().sqrt()
    }

    fn mean_factor(&self, samples: impl ExactSizeIterator<Item = u32>) -> f64 {
        let count = samples.len().max(1) as f64;
        samples.map(|sample| self.factors[sample as usize]).sum::<f64>() / count
    }
}
