//! Losses, in the terms that the solvers need.
//!
//! A sample's loss at its outputs z is max over β of dual(β) − β·z. At the optimum, the weights
//! are Σ βᵢ xᵢ.

/// A sample's share of the Hessian: weight × (e_plus − e_minus)(e_plus − e_minus)ᵀ ⊗ x xᵀ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term {
    /// The outputs `plus` and, if there are several, `minus`.
    pub(super) outputs: (u32, Option<u32>),
    pub(super) sample: u32,
    pub(super) weight: f64,
}

pub(crate) trait Loss: Send + Sync {
    /// The outputs of a sample, which is also the length of its β.
    fn outputs(&self) -> usize;

    /// C times the sample's weight.
    fn cost(&self, sample: usize) -> f64;

    /// The typical size of an output.
    fn scale(&self) -> f64;

    fn has_kinks(&self) -> bool;

    fn value(&self, sample: usize, z: &[f64]) -> f64;

    fn dual(&self, sample: usize, beta: &[f64]) -> f64;

    /// Sets β to the maximiser of dual(β) − β·z − drag ‖β − anchor‖² / 2, where β is the anchor on
    /// entry. The drag may be zero only if the loss has no kinks.
    fn respond(&self, sample: usize, z: &[f64], drag: f64, beta: &mut [f64]);

    /// Appends minus the derivative of that response, at the β that it gave, for a drag of one
    /// over the sample's cost; or, without kinks, for no drag.
    fn curvature(&self, sample: usize, beta: &[f64], terms: &mut Vec<Term>);

    /// Shrinks the duals of all samples until each output's sum to zero, as a free intercept needs.
    fn balance(&self, duals: &mut [f64]);
}

/// A loss that is zero inside a tube and grows linearly or quadratically outside: around a
/// regression's target, or on the right side of a class's margin.
pub(crate) struct Tube {
    samples: Vec<Sample>,
    epsilon: f64,
    squared: bool,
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
    pub(crate) fn hinge(samples: impl Iterator<Item = (f64, f64)>, squared: bool) -> Self {
        let mut tube = Self::regression(samples, 0.0, squared);
        for sample in &mut tube.samples {
            *if sample.target > 0.0 { &mut sample.lower } else { &mut sample.upper } = 0.0;
        }
        Self { scale: 1.0, ..tube }
    }

    /// The ε-insensitive loss, for targets with their costs.
    pub(crate) fn regression(
        samples: impl Iterator<Item = (f64, f64)>,
        epsilon: f64,
        squared: bool,
    ) -> Self {
        let sample = |(target, cost)| {
            let upper = if squared { f64::INFINITY } else { cost };
            Sample { target, cost, lower: -upper, upper }
        };
        let samples: Vec<_> = samples.map(sample).collect();
        let total: f64 = samples.iter().map(|sample| sample.cost).sum();
        let scale: f64 =
            samples.iter().map(|sample| sample.cost / total * sample.target.abs()).sum();
        Self { samples, epsilon, squared, scale: if scale > 0.0 { scale } else { 1.0 } }
    }
}

impl Loss for Tube {
    #[inline(always)]
    fn outputs(&self) -> usize {
        1
    }

    #[inline(always)]
    fn cost(&self, sample: usize) -> f64 {
        self.samples[sample].cost
    }

    fn scale(&self) -> f64 {
        self.scale
    }

    fn has_kinks(&self) -> bool {
        !self.squared
    }

    #[inline(always)]
    fn value(&self, sample: usize, z: &[f64]) -> f64 {
        let Sample { target, cost, lower, upper } = self.samples[sample];
        let under = if upper > 0.0 { target - z[0] } else { 0.0 };
        let over = if lower < 0.0 { z[0] - target } else { 0.0 };
        let excess = larger(larger(under, over) - self.epsilon, 0.0);
        cost * excess * if self.squared { excess } else { 1.0 }
    }

    #[inline(always)]
    fn dual(&self, sample: usize, beta: &[f64]) -> f64 {
        let (Sample { target, cost, .. }, beta) = (self.samples[sample], beta[0]);
        let linear = beta * target - self.epsilon * beta.abs();
        if self.squared { linear - beta * beta / (4.0 * cost) } else { linear }
    }

    #[inline(always)]
    fn respond(&self, sample: usize, z: &[f64], drag: f64, beta: &mut [f64]) {
        let Sample { target, cost, lower, upper } = self.samples[sample];
        let pull = target - z[0] + drag * beta[0];
        let excess = pull - clamp(pull, -self.epsilon, self.epsilon);
        let gain = if self.squared { cost / (0.5 + drag * cost) } else { 1.0 / drag };
        beta[0] = clamp(excess * gain, lower, upper);
    }

    #[inline(always)]
    fn curvature(&self, sample: usize, beta: &[f64], terms: &mut Vec<Term>) {
        let (Sample { cost, lower, upper, .. }, beta) = (self.samples[sample], beta[0]);
        if (lower < beta) & (beta < upper) & ((beta != 0.0) | (self.epsilon == 0.0)) {
            let weight = if self.squared { 2.0 * cost } else { cost };
            terms.push(Term { outputs: (0, None), sample: sample as u32, weight });
        }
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
fn clamp(value: f64, lower: f64, upper: f64) -> f64 {
    let raised = larger(value, lower);
    if raised < upper { raised } else { upper }
}
