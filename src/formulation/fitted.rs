//! A solved problem, in the terms of the model and no longer of the QP.

use crate::matrix::{KernelMatrix, Precision, Terms};
use crate::solver::Certificate;
use crate::solver::smo::Solution;

/// One decision function on the samples of a kernel matrix.
pub(crate) struct Fitted {
    /// Ascending samples with their nonzero coefficients.
    pub(crate) terms: Vec<(u32, f64)>,
    pub(crate) intercept: f64,
    /// The largest coefficient that a sample of weight 1 may have.
    pub(super) capacity: f64,
    /// The same for the size of a negative coefficient, if that differs.
    pub(super) negative_capacity: Option<f64>,
    /// A linear kernel's weight vector, if it is that which the certificate is about.
    pub(crate) weights: Option<Vec<f64>>,
    /// The half-width of a regression's tube, or the radius of a ball.
    pub(crate) epsilon: Option<f64>,
    pub(crate) certificate: Certificate,
    /// The objective of the QP that was solved, as a maximum.
    pub(super) dual_objective: f64,
    /// The precision of kernel values that sufficed to solve it.
    pub(crate) precision: Precision,
}

impl Fitted {
    pub(super) fn new(
        solution: Solution,
        matrix: &dyn KernelMatrix,
        intercept: f64,
        capacity: f64,
    ) -> Self {
        Self {
            intercept,
            capacity,
            negative_capacity: None,
            weights: matrix.weight_vector(&solution.coefficients),
            epsilon: None,
            certificate: solution.certificate(),
            dual_objective: solution.dual_objective(),
            precision: solution.precision,
            terms: solution.coefficients,
        }
    }

    /// A function with no support vectors.
    pub(crate) fn constant(intercept: f64) -> Self {
        let (certificate, precision) = (Certificate::default(), Precision::Double);
        Self {
            terms: Vec::new(),
            intercept,
            capacity: 0.0,
            negative_capacity: None,
            weights: None,
            epsilon: None,
            certificate,
            dual_objective: 0.0,
            precision,
        }
    }

    /// Zero unless the sample is a support vector.
    pub(crate) fn coefficient(&self, sample: u32) -> f64 {
        coefficient_in(&self.terms, sample)
    }

    /// The largest size that a coefficient of this sign may have at a weight of 1.
    pub(crate) fn capacity(&self, sign: f64) -> f64 {
        self.negative_capacity.filter(|_| sign < 0.0).unwrap_or(self.capacity)
    }

    /// For terms that must stay whole, since they have been shared among copies already.
    pub(crate) fn lift_bounds(&mut self) {
        (self.capacity, self.negative_capacity) = (f64::INFINITY, None);
    }

    /// Σ |coefficient|.
    pub(super) fn size(&self) -> f64 {
        self.terms.iter().map(|term| term.1.abs()).sum()
    }
}

pub(super) fn coefficient_in(terms: &Terms, sample: u32) -> f64 {
    terms.binary_search_by_key(&sample, |term| term.0).map_or(0.0, |k| terms[k].1)
}
