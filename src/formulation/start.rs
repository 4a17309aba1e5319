//! The feasible point at which the solver starts.

use super::{Formulation, Problem};
use crate::error::Result;
use crate::matrix::{Precision, Source, Sums};
use crate::solver::smo::{TolScale, Variable};

/// The samples that sketch the density from which a ν formulation starts.
const SKETCH: usize = 256;

impl Problem {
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

    /// Moves variables from zero to the start, and on until each group has its sum.
    pub(super) fn place_start(
        &self,
        variables: &mut [Variable],
        sums: [f64; 2],
        unit: TolScale,
        source: &Source,
    ) -> Result<()> {
        let mut order = Vec::from_iter(0..variables.len());
        if !self.start.is_empty() {
            // A margin's coefficients were scaled after solving.
            let size: f64 = self.start.iter().map(|value| value.abs()).sum();
            let was_scaled = matches!(unit, TolScale::Margin { .. }) && size > 0.0;
            let factor = if was_scaled { 2.0 * sums[0] / size } else { 1.0 };
            for (variable, start) in variables.iter_mut().zip(self.start.iter().cycle()) {
                variable.value = (factor * start).clamp(variable.lower, variable.upper);
            }
            // The free variables make up the sums first, and those at zero last.
            order.sort_by_key(|&k| (!variables[k].is_free(), variables[k].value == 0.0));
        } else if let Formulation::NuSvc { .. } | Formulation::OneClass { .. } = self.formulation {
            order = self.least_typical_first(source)?;
        }
        meet_sums(variables, &order, sums);
        Ok(())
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

/// Moves variables as far as they go, in `order`, until each group has its sum. From zero, the
/// two layers of a ν-SVR fill the same samples, so their coefficients stay zero.
fn meet_sums(variables: &mut [Variable], order: &[usize], mut missing: [f64; 2]) {
    let size: f64 = variables.iter().map(|variable| variable.value.abs()).sum();
    // What rounding leaves over or short must not make a variable look free.
    let residue = 1e-14 * size.max(10.0 * missing[0]);
    variables.iter().for_each(|variable| missing[variable.group] -= variable.value);
    for &k in order {
        let (before, missing) = (variables[k].value, &mut missing[variables[k].group]);
        if missing.abs() > residue {
            let room = variables[k].room(*missing);
            let distance = if room <= missing.abs() + residue { room } else { missing.abs() };
            variables[k].shift(distance.copysign(*missing));
            *missing -= variables[k].value - before;
        }
    }
}
