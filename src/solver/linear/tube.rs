//! The hinge and the ε-insensitive loss, and their squares.

use std::ops::{Deref, Range};

use super::loss::{Loss, Term};

/// How a loss grows with the distance from its tube.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Growth {
    Linear,
    Quadratic,
}

/// A loss that is zero inside a tube and grows linearly or quadratically outside: around a
/// regression's target, or on the right side of a class's margin.
pub(crate) struct Tube<Values = Vec<f64>> {
    targets: Values,
    costs: Values,
    /// Whether outputs beyond the target, on the side away from zero, are free of loss.
    is_one_sided: bool,
    epsilon: f64,
    growth: Growth,
    scale: f64,
}

#[derive(Clone, Copy)]
struct Sample {
    target: f64,
    cost: f64,
    /// The bounds of β.
    lower: f64,
    upper: f64,
}

impl Tube {
    /// The hinge loss, for targets of ±1 with their costs.
    pub(crate) fn hinge(samples: impl Iterator<Item = (f64, f64)>, growth: Growth) -> Self {
        let (targets, costs) = samples.unzip();
        Self { targets, costs, is_one_sided: true, epsilon: 0.0, growth, scale: 1.0 }
    }

    /// The ε-insensitive loss, for targets with their costs.
    pub(crate) fn regression(
        samples: impl Iterator<Item = (f64, f64)>,
        epsilon: f64,
        growth: Growth,
    ) -> Self {
        let (targets, costs): (Vec<f64>, Vec<f64>) = samples.unzip();
        let total: f64 = costs.iter().sum();
        let mean_size: f64 =
            targets.iter().zip(&costs).map(|(y, cost)| cost / total * y.abs()).sum();
        let scale = if mean_size > 0.0 { mean_size } else { 1.0 };
        Self { targets, costs, is_one_sided: false, epsilon, growth, scale }
    }
}

impl<Values: Deref<Target = [f64]>> Tube<Values> {
    #[inline(always)]
    fn sample(&self, index: usize) -> Sample {
        let (target, cost) = (self.targets[index], self.costs[index]);
        let limit = if self.is_squared() { f64::INFINITY } else { cost };
        let lower = if self.is_one_sided & (target > 0.0) { 0.0 } else { -limit };
        let upper = if self.is_one_sided & (target < 0.0) { 0.0 } else { limit };
        Sample { target, cost, lower, upper }
    }

    #[inline(always)]
    fn is_squared(&self) -> bool {
        self.growth == Growth::Quadratic
    }
}

impl<Values: Deref<Target = [f64]> + Send + Sync> Loss for Tube<Values> {
    #[inline(always)]
    fn outputs(&self) -> usize {
        1
    }

    #[inline(always)]
    fn part(&self, samples: Range<usize>) -> impl Loss {
        let Self { is_one_sided, epsilon, growth, scale, .. } = *self;
        let (targets, costs) = (&self.targets[samples.clone()], &self.costs[samples]);
        Tube { targets, costs, is_one_sided, epsilon, growth, scale }
    }

    #[inline(always)]
    fn cost(&self, sample: usize) -> f64 {
        self.costs[sample]
    }

    fn scale(&self) -> f64 {
        self.scale
    }

    fn has_kinks(&self) -> bool {
        !self.is_squared()
    }

    #[inline(always)]
    fn value(&self, sample: usize, z: &[f64]) -> f64 {
        let Sample { target, cost, lower, upper } = self.sample(sample);
        let under = if upper > 0.0 { target - z[0] } else { 0.0 };
        let over = if lower < 0.0 { z[0] - target } else { 0.0 };
        let excess = larger(larger(under, over) - self.epsilon, 0.0);
        cost * excess * if self.is_squared() { excess } else { 1.0 }
    }

    #[inline(always)]
    fn dual(&self, sample: usize, beta: &[f64]) -> f64 {
        let (Sample { target, cost, .. }, beta) = (self.sample(sample), beta[0]);
        let linear = beta * target - self.epsilon * beta.abs();
        linear - if self.is_squared() { 0.25 } else { 0.0 } * beta * (beta / cost)
    }

    #[inline(always)]
    fn bounds(&self, sample: usize, _: usize) -> [f64; 2] {
        let Sample { lower, upper, .. } = self.sample(sample);
        [lower, upper]
    }

    fn squared_tube(&self, sample: usize) -> Option<[f64; 2]> {
        let Sample { target, lower, upper, .. } = self.sample(sample);
        let low = if upper > 0.0 { target - self.epsilon } else { f64::NEG_INFINITY };
        let high = if lower < 0.0 { target + self.epsilon } else { f64::INFINITY };
        self.is_squared().then_some([low, high])
    }

    #[inline(always)]
    fn respond(&self, sample: usize, z: &[f64], proximal: f64, beta: &mut [f64]) {
        let Sample { target, cost, lower, upper } = self.sample(sample);
        let residual = target - z[0] + proximal * beta[0];
        let excess = residual - clamp(residual, -self.epsilon, self.epsilon);
        let gain = cost / (if self.is_squared() { 0.5 } else { 0.0 } + proximal * cost);
        beta[0] = clamp(excess * gain, lower, upper);
    }

    #[inline(always)]
    fn curvature(&self, sample: usize, beta: &[f64], terms: &mut Vec<Term>) {
        let (Sample { cost, lower, upper, .. }, beta) = (self.sample(sample), beta[0]);
        let is_curved = (lower < beta) & (beta < upper) & ((beta != 0.0) | (self.epsilon == 0.0));
        let weight = if self.is_squared() { 2.0 * cost } else { cost };
        // A branch on `is_curved` would often be mispredicted.
        terms.push(Term { outputs: (0, None), sample: sample as u32, weight });
        terms.truncate(terms.len() - usize::from(!is_curved));
    }

    fn balance(&self, duals: &mut [f64]) {
        let add =
            |[up, down]: [f64; 2], &beta: &f64| [up + larger(beta, 0.0), down + larger(-beta, 0.0)];
        let [up, down] = duals.iter().fold([0.0; 2], add);
        let factors = [up, down].map(|side| if side > 0.0 { up.min(down) / side } else { 0.0 });
        duals.iter_mut().for_each(|beta| *beta *= factors[usize::from(*beta < 0.0)]);
    }
}

// One instruction each, where `f64::max` and `clamp` also have to look for NaN.

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(super) fn clamp(value: f64, lower: f64, upper: f64) -> f64 {
    let raised = larger(value, lower);
    if raised < upper { raised } else { upper }
}
