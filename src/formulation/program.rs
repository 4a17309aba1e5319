//! From a machine and its samples to the quadratic program.

use super::Formulation;
use crate::error::Result;
use crate::gram::{Precision, Source};
use crate::smo::{Program, Unit, Variable};

/// The samples that sketch the density from which a ν formulation starts.
const SKETCH: usize = 256;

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
        }
    }

    /// The total weights of the positive and the negative samples.
    pub(crate) fn class_weights(&self) -> [f64; 2] {
        let mut totals = [0.0; 2];
        self.rows().for_each(|(target, weight)| totals[usize::from(target < 0.0)] += weight);
        totals
    }

    fn rows(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.targets.iter().copied().zip(self.weights.iter().copied())
    }

    /// The mean and standard deviation of the targets. Regression is solved about the mean.
    pub(super) fn target_moments(&self) -> (f64, f64) {
        let (total, first) = (self.weights.iter().sum::<f64>(), self.targets[0]);
        let mean = first + self.rows().map(|(y, w)| w / total * (y - first)).sum::<f64>();
        (mean, self.rows().map(|(y, w)| w / total * (y - mean).powi(2)).sum::<f64>().sqrt())
    }

    pub(super) fn program(&self, source: &Source) -> Result<Program> {
        let total: f64 = self.weights.iter().sum();
        let by_class = |cap: f64| -> Vec<Variable> {
            self.rows().map(|(y, w)| variable(y * cap * w, 0.0, usize::from(y < 0.0))).collect()
        };
        let (variables, unit) = match self.formulation {
            _ if self.formulation.is_hard_margin() => {
                let mut variables = by_class(f64::INFINITY);
                fill(&mut variables, 0..self.samples.len(), 1.0);
                (variables, Unit::Margin)
            }
            Formulation::CSvc { c } => {
                (self.rows().map(|(y, w)| variable(y * c * w, y, 0)).collect(), Unit::Fixed(1.0))
            }
            Formulation::NuSvc { nu } => {
                let mut variables = by_class(1.0);
                fill(&mut variables, self.least_typical_first(source)?, nu * total / 2.0);
                (variables, Unit::Margin)
            }
            Formulation::Svr { c, epsilon } => self.tube(c, epsilon, 0),
            Formulation::NuSvr { c, nu } => {
                let (mut variables, unit) = self.tube(c, 0.0, 1);
                // Both layers fill the same samples, so the coefficients start at zero.
                fill(&mut variables, 0..2 * self.samples.len(), c * nu * total / 2.0);
                (variables, unit)
            }
            Formulation::OneClass { nu } => {
                let mut variables = by_class(1.0);
                fill(&mut variables, self.least_typical_first(source)?, nu * total);
                let factors = self.samples.iter().map(|&sample| source.rounding[sample as usize]);
                let typical = factors.sum::<f64>() / self.samples.len() as f64;
                (variables, Unit::Threshold { floor: 1e-7 * nu * total * typical * typical })
            }
        };
        Ok(Program { samples: self.samples.clone(), variables, unit })
    }

    /// The two layers of a regression: above the tube, and below it in `lower_group`.
    fn tube(&self, c: f64, epsilon: f64, lower_group: usize) -> (Vec<Variable>, Unit) {
        let (mean, deviation) = self.target_moments();
        let above = self.rows().map(|(y, w)| variable(c * w, y - mean - epsilon, 0));
        let below = self.rows().map(|(y, w)| variable(-c * w, y - mean + epsilon, lower_group));
        let unit = if deviation > 0.0 { deviation.min(1.0) } else { 1.0 };
        (above.chain(below).collect(), Unit::Fixed(unit))
    }

    /// The positions by how much more they resemble a sketch of their own class than of the other.
    /// The least typical are the likeliest support vectors.
    fn least_typical_first(&self, source: &Source) -> Result<impl Iterator<Item = usize>> {
        let len = self.samples.len();
        let mut likeness = vec![0.0; len];
        if len > 4 * SKETCH {
            let totals = self.class_weights();
            let term = |k: usize| {
                let (y, w) = (self.targets[k], self.weights[k]);
                (self.samples[k], y * w / totals[usize::from(y < 0.0)])
            };
            let terms: Vec<_> = (0..len).step_by(len / SKETCH).map(term).collect();
            source.accumulate(Precision::Single, &terms, &self.samples, &mut likeness)?;
        }
        let key = |k: usize| self.targets[k] * likeness[k];
        let mut order: Vec<usize> = (0..len).collect();
        order.sort_by(|&a, &b| key(a).total_cmp(&key(b)));
        Ok(order.into_iter())
    }
}

/// A variable at zero, between zero and `bound`.
fn variable(bound: f64, target: f64, group: usize) -> Variable {
    Variable { value: 0.0, lower: bound.min(0.0), upper: bound.max(0.0), target, group }
}

/// Moves variables to their bounds, in `order`, until each group's sum has the size `amount`.
fn fill(variables: &mut [Variable], order: impl Iterator<Item = usize>, amount: f64) {
    let mut left = [amount; 2];
    for k in order {
        let variable = &mut variables[k];
        let (bound, left) = (variable.lower + variable.upper, &mut left[variable.group]);
        // What rounding leaves over or short must not make a variable look free.
        let crumb = 1e-13 * amount;
        if *left > crumb {
            variable.value =
                if bound.abs() <= *left + crumb { bound } else { left.copysign(bound) };
            *left -= variable.value.abs();
        }
    }
}
