//! Losses, in the terms that the solvers need.
//!
//! A sample's loss at its outputs z is max over β of dual(β) − β·z. At the optimum, the weights
//! are Σ βᵢ xᵢ.

use std::ops::Range;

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

    /// The loss of some samples, numbered from zero. A loop over such a local view has no bounds to
    /// check and nothing to read again, so it vectorises.
    fn part(&self, samples: Range<usize>) -> impl Loss;

    /// C times the sample's weight.
    fn cost(&self, sample: usize) -> f64;

    /// The typical size of an output.
    fn scale(&self) -> f64;

    fn has_kinks(&self) -> bool;

    fn value(&self, sample: usize, z: &[f64]) -> f64;

    fn dual(&self, sample: usize, beta: &[f64]) -> f64;

    /// The least and the most that one entry of a sample's β may be.
    fn bounds(&self, sample: usize, output: usize) -> [f64; 2];

    /// If the loss is the cost times the squared distance of one output from an interval, that interval.
    fn squared_tube(&self, _sample: usize) -> Option<[f64; 2]> {
        None
    }

    /// Sets β to the maximiser of dual(β) − β·z − proximal ‖β − anchor‖² / 2, where β is the anchor
    /// on entry. The `proximal` weight may be zero only if the loss has no kinks.
    fn respond(&self, sample: usize, z: &[f64], proximal: f64, beta: &mut [f64]);

    /// Appends minus the derivative of that response, at the β that it gave, for a proximal
    /// weight of one over the sample's cost. A loss without kinks, which must be a square, gives it
    /// for a weight of zero.
    fn curvature(&self, sample: usize, beta: &[f64], terms: &mut Vec<Term>);

    /// Shrinks the duals of all samples until each output's sum to zero, as a free intercept needs.
    fn balance(&self, duals: &mut [f64]);
}
