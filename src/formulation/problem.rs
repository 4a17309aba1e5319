//! A machine with its samples, and the summaries of them that set its scale.

use super::Formulation;
use crate::data::moments;
use crate::matrix::Source;

/// One machine on some samples of a kernel source.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub(crate) formulation: Formulation,
    /// Ascending.
    pub(crate) samples: Vec<u32>,
    /// ±1 for a classifier, and 1 for one class.
    pub(crate) targets: Vec<f64>,
    /// Positive.
    pub(crate) weights: Vec<f64>,
    /// Coefficients near the optimum, which need not be feasible; empty for a cold start.
    pub(crate) start: Vec<f64>,
}

impl Problem {
    /// The same machine on the positions that are `wanted`.
    pub(crate) fn subset(&self, wanted: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<usize> = (0..self.samples.len()).filter(|&k| wanted(k)).collect();
        Self {
            formulation: self.formulation,
            samples: kept.iter().map(|&k| self.samples[k]).collect(),
            targets: kept.iter().map(|&k| self.targets[k]).collect(),
            weights: kept.iter().map(|&k| self.weights[k]).collect(),
            start: kept.iter().filter_map(|&k| self.start.get(k).copied()).collect(),
        }
    }

    /// The total weights of the positive and the negative samples.
    pub(crate) fn class_weights(&self) -> [f64; 2] {
        let mut totals = [0.0; 2];
        self.rows().for_each(|(target, weight)| totals[usize::from(target < 0.0)] += weight);
        totals
    }

    pub(super) fn total_weight(&self) -> f64 {
        self.weights.iter().sum()
    }

    /// Each sample's target and weight.
    pub(super) fn rows(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.targets.iter().copied().zip(self.weights.iter().copied())
    }

    /// The mean and standard deviation of the targets. Regression is solved about the mean.
    pub(super) fn target_moments(&self) -> (f64, f64) {
        moments(self.rows())
    }

    /// About the size of a kernel value, times the few roundings that it takes.
    pub(super) fn kernel_size(&self, source: &Source) -> f64 {
        let factors = self.samples.iter().map(|&sample| source.rounding[sample as usize]);
        (factors.sum::<f64>() / self.samples.len() as f64).powi(2)
    }
}
