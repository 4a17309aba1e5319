//! The feasible point at which the solver starts.

use super::{Formulation, Problem};
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::solver::qp::{Qp, Variable};
use crate::solver::smo::Smo;

/// The samples that sketch the density from which a ν formulation starts.
const SKETCH: usize = 256;

impl Problem {
    /// Starts from each sample's `coefficient` in the solution of an `earlier` formulation. If most
    /// of those were at their bound, they are scaled with C. If not, C hardly mattered, and they stay.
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

    /// Moves the variables from zero to `factor` times the start, if there is one, and then on until
    /// each group has its sum.
    pub(super) fn start(&self, Qp { variables, .. }: &mut Qp, sums: [f64; 2], factor: f64) {
        for (variable, start) in variables.iter_mut().zip(self.start.iter().cycle()) {
            variable.value = (factor * start).clamp(variable.lower, variable.upper);
        }
        // The free variables make up the sums first, then those at a bound, and those at zero last.
        let rank =
            |variable: &Variable| u8::from(!variable.is_free()) + u8::from(variable.value == 0.0);
        let ranks = Vec::from_iter(variables.iter().map(rank));
        let of_rank = |rank| (0..).zip(&ranks).filter(move |own| *own.1 == rank).map(|own| own.0);
        meet_sums(variables, (0..=2).flat_map(of_rank), sums);
    }

    /// [`Self::start`], but a cold start fills the least typical samples of each class first, since
    /// those are the likeliest support vectors. A sample is typical if it resembles a sketch of its
    /// own class more than one of the other.
    pub(super) fn start_from_least_typical(
        &self,
        qp: &mut Qp,
        sums: [f64; 2],
        factor: f64,
        smo: &Smo,
    ) -> Result<()> {
        let len = self.samples.len();
        if !self.start.is_empty() || len <= 4 * SKETCH {
            self.start(qp, sums, factor);
            return Ok(());
        }
        let totals = self.class_weights();
        let term = |k: usize| {
            let (y, w) = (self.targets[k], self.weights[k]);
            (self.samples[k], y * w / totals[usize::from(y < 0.0)])
        };
        let (terms, matrix) =
            (Vec::from_iter((0..len).step_by(len / SKETCH).map(term)), smo.matrix());
        let precision = matrix.rounding().lowest;
        let likeness = matrix.sums(precision, &terms, &self.samples)?.values;
        let keys =
            Vec::from_iter(likeness.iter().zip(&self.targets).map(|(likeness, y)| y * likeness));
        meet_sums(&mut qp.variables, ascending_order(&keys, smo.control)?.into_iter(), sums);
        Ok(())
    }
}

/// The places of the `keys`, from the lowest key up. It splits the work at medians, so that no step
/// is too long to be interrupted.
fn ascending_order(keys: &[f64], control: &Control) -> Result<Vec<usize>> {
    fn sort(entries: &mut [(f64, usize)], control: &Control) -> Result<()> {
        let by_key = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        control.check()?;
        if entries.len() <= 1 << 16 {
            entries.sort_unstable_by(by_key);
            return Ok(());
        }
        let (lower, _, higher) = entries.select_nth_unstable_by(entries.len() / 2, by_key);
        parallel::map([lower, higher], |half| sort(half, control)).map(drop)
    }
    let mut entries = Vec::from_iter(keys.iter().copied().zip(0..));
    sort(&mut entries, control)?;
    Ok(entries.into_iter().map(|entry| entry.1).collect())
}

/// Moves variables as far as they go, in `order`, until each group has its sum. From zero, the
/// two layers of a ν-SVR fill the same samples, so their coefficients stay zero.
fn meet_sums(
    variables: &mut [Variable],
    order: impl Iterator<Item = usize>,
    mut missing: [f64; 2],
) {
    let size: f64 = variables.iter().map(|variable| variable.value.abs()).sum();
    // What rounding leaves over or short must not make a variable look free.
    let residue = 1e-14 * size.max(10.0 * missing[0]);
    variables.iter().for_each(|variable| missing[variable.group] -= variable.value);
    for k in order {
        let (before, missing) = (variables[k].value, &mut missing[variables[k].group]);
        if missing.abs() > residue {
            let room = variables[k].room(*missing);
            let distance = if room <= missing.abs() + residue { room } else { missing.abs() };
            variables[k].shift(distance.copysign(*missing));
            *missing -= variables[k].value - before;
        }
    }
}
