//! A machine with its samples, and the summaries of them that set its scale.

use super::Formulation;
use crate::data::moments;
use crate::error::Result;
use crate::solver::qp::{Qp, TolScale, Variable};
use crate::solver::smo::Smo;

/// The samples from which the scale of a kernel is estimated.
const SCALE_SAMPLES: usize = 32;

/// One machine on some samples of a kernel matrix.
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

/// How large a kernel's values are on some samples.
pub(super) struct KernelScale {
    /// The mean size of K(x, x).
    pub(super) size: f64,
    /// Half the mean squared distance between two samples in the kernel's feature space.
    pub(super) spread: f64,
}

impl Problem {
    /// A QP on these samples, with one or two layers of `variables`.
    pub(super) fn qp(&self, variables: impl Iterator<Item = Variable>, tol_scale: TolScale) -> Qp {
        Qp { samples: self.samples.clone(), variables: variables.collect(), tol_scale }
    }

    /// The place of one of its samples.
    pub(super) fn position(&self, sample: u32) -> usize {
        self.samples.partition_point(|&other| other < sample)
    }

    /// The same machine on the positions that are `wanted`.
    pub(crate) fn subset(&self, wanted: impl Fn(usize) -> bool) -> Self {
        self.at(&Vec::from_iter((0..self.samples.len()).filter(|&k| wanted(k))))
    }

    /// The same machine on the positions that are `kept`, in that order.
    pub(crate) fn at(&self, kept: &[usize]) -> Self {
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

    /// From a few samples that are evenly spaced.
    pub(super) fn kernel_scale(&self, smo: &Smo) -> Result<KernelScale> {
        let step = self.samples.len().div_ceil(SCALE_SAMPLES);
        let block = smo.block(&Vec::from_iter(self.samples.iter().copied().step_by(step)))?;
        let (len, places) = (block.len() as f64, || 0..block.len());
        let distance = |i: usize, j: usize| (block[i][i] + block[j][j] - 2.0 * block[i][j]).abs();
        let distances: f64 = places().flat_map(|i| places().map(move |j| distance(i, j))).sum();
        Ok(KernelScale {
            size: places().map(|k| block[k][k].abs()).sum::<f64>() / len,
            spread: distances / (2.0 * len * len),
        })
    }
}
