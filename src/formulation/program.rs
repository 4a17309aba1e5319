//! From a machine and its samples to the quadratic program.

use super::Formulation;
use crate::error::Result;
use crate::gram::{Precision, Source, Sums};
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
    /// Coefficients near the optimum, to start from; empty for a cold start. They need not be feasible.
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

    /// Starts from each sample's `coefficient` in the solution of an `earlier` formulation. If most
    /// of those were at their bound they follow C; if not, C hardly mattered, and they stay.
    pub(crate) fn start_from(&mut self, earlier: Formulation, coefficient: impl Fn(u32) -> f64) {
        self.start = self.samples.iter().map(|&sample| coefficient(sample)).collect();
        let Some((now, before)) = self.formulation.cost().zip(earlier.cost()) else { return };
        let at_bound = |value: f64, weight: f64| value.abs() >= before * weight * (1.0 - 1e-12);
        let terms = || self.start.iter().zip(&self.weights).filter(|term| *term.0 != 0.0);
        let bounded = terms().filter(|(value, weight)| at_bound(**value, **weight)).count();
        if (now / before).is_normal() && 2 * bounded > terms().count() {
            for (value, &weight) in self.start.iter_mut().zip(&self.weights) {
                *value = if at_bound(*value, weight) {
                    (now * weight).copysign(*value)
                } else {
                    *value * now / before
                };
            }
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
        moments(self.rows())
    }

    pub(super) fn program(&self, source: &Source) -> Result<Program> {
        let total: f64 = self.weights.iter().sum();
        let by_class = |cap: f64| -> Vec<Variable> {
            self.rows().map(|(y, w)| variable(y * cap * w, 0.0, usize::from(y < 0.0))).collect()
        };
        // The variables, each group's sum, and the unit of `tol`.
        let (mut variables, sums, unit) = match self.formulation {
            _ if self.formulation.is_hard_margin() => {
                (by_class(f64::INFINITY), [1.0, -1.0], Unit::Margin { floor: 0.0 })
            }
            Formulation::CSvc { c } => (
                self.rows().map(|(y, w)| variable(y * c * w, y, 0)).collect(),
                [0.0; 2],
                Unit::Fixed(1.0),
            ),
            Formulation::NuSvc { nu } => (
                by_class(1.0),
                [0.5, -0.5].map(|side| side * nu * total),
                Unit::Margin { floor: self.narrowest_margin(source) },
            ),
            Formulation::Svr { c, epsilon } => {
                let (variables, unit) = self.tube(c, epsilon, 0);
                (variables, [0.0; 2], unit)
            }
            Formulation::NuSvr { c, nu } => {
                let (variables, unit) = self.tube(c, 0.0, 1);
                (variables, [0.5, -0.5].map(|side| side * c * nu * total), unit)
            }
            Formulation::OneClass { nu } => (
                by_class(1.0),
                [nu * total, 0.0],
                Unit::Threshold { floor: 1e-7 * nu * total * self.kernel_size(source) },
            ),
        };
        let mut order = Vec::from_iter(0..variables.len());
        if !self.start.is_empty() {
            // A margin's coefficients were scaled after solving.
            let size: f64 = self.start.iter().map(|value| value.abs()).sum();
            let factor = if matches!(unit, Unit::Margin { .. }) && size > 0.0 {
                2.0 * sums[0] / size
            } else {
                1.0
            };
            for (variable, start) in variables.iter_mut().zip(self.start.iter().cycle()) {
                variable.value = (factor * start).clamp(variable.lower, variable.upper);
            }
            order.sort_by_key(|&k| (!variables[k].is_free(), variables[k].value == 0.0));
        } else if matches!(
            self.formulation,
            Formulation::NuSvc { .. } | Formulation::OneClass { .. }
        ) {
            order = self.least_typical_first(source)?;
        }
        meet_sums(&mut variables, &order, sums);
        Ok(Program { samples: self.samples.clone(), variables, unit })
    }

    /// About the size of a kernel value, times the few roundings that it takes.
    pub(super) fn kernel_size(&self, source: &Source) -> f64 {
        let factors = self.samples.iter().map(|&sample| source.rounding[sample as usize]);
        (factors.sum::<f64>() / self.samples.len() as f64).powi(2)
    }

    /// The margin at which a ν-SVC's scaled coefficients add up to 1e8, under a kernel of size 1.
    /// Narrower ones only fit noise, and take minutes to find unless the problem is small.
    pub(super) fn narrowest_margin(&self, source: &Source) -> f64 {
        match self.formulation {
            Formulation::NuSvc { nu } if source.is_bounded && self.samples.len() > 256 => {
                1e-8 * nu * self.weights.iter().sum::<f64>()
            }
            _ => 0.0,
        }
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
    fn least_typical_first(&self, source: &Source) -> Result<Vec<usize>> {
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
        Ok(order)
    }
}

/// The mean and standard deviation of values with weights. Equal values have no deviation at all.
pub(crate) fn moments(values: impl Iterator<Item = (f64, f64)> + Clone) -> (f64, f64) {
    let total: f64 = values.clone().map(|value| value.1).sum();
    let first = values.clone().next().map_or(0.0, |value| value.0);
    let mean = first + values.clone().map(|(y, w)| w / total * (y - first)).sum::<f64>();
    (mean, values.map(|(y, w)| w / total * (y - mean).powi(2)).sum::<f64>().sqrt())
}

/// A variable at zero, between zero and `bound`.
fn variable(bound: f64, target: f64, group: usize) -> Variable {
    Variable { value: 0.0, lower: bound.min(0.0), upper: bound.max(0.0), target, group }
}

/// Moves variables as far as they go, in `order`, until each group has its sum. From zero, the
/// two layers of a ν-SVR fill the same samples, so their coefficients stay zero.
fn meet_sums(variables: &mut [Variable], order: &[usize], mut missing: [f64; 2]) {
    let size: f64 = variables.iter().map(|variable| variable.value.abs()).sum();
    // What rounding leaves over or short must not make a variable look free.
    let crumb = 1e-14 * size.max(10.0 * missing[0]);
    variables.iter().for_each(|variable| missing[variable.group] -= variable.value);
    for &k in order {
        let (before, missing) = (variables[k].value, &mut missing[variables[k].group]);
        if missing.abs() > crumb {
            let room = variables[k].room(*missing);
            variables[k].shift(if room <= missing.abs() + crumb {
                room.copysign(*missing)
            } else {
                *missing
            });
            *missing -= variables[k].value - before;
        }
    }
}
