//! Fitted models, which never change, and prediction.

mod classes;
mod expansion;
mod linear;
mod predict;
mod renumber;

use std::sync::OnceLock;

pub use classes::{Classes, Multiclass};
pub(crate) use classes::{class_spans, pairs, winner};
use expansion::Expansion;
pub use linear::LinearModel;
#[cfg(feature = "python")]
pub(crate) use linear::linear_decisions;
pub use predict::{Output, Queries};

use crate::calibration::Sigmoid;
use crate::data::{Matrix, combine_rows, zeros};
use crate::error::Result;
use crate::formulation::Formulation;
use crate::kernel::Kernel;
use crate::solver::Certificate;

/// The one-vs-rest decision value of a class that had no weight: below any other.
pub(crate) const ABSENT: f64 = -1e30;

/// One decision function: Σ coefficient × K(support vector, x) + intercept.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionFunction {
    /// Ascending indices into the model's support vectors, with their coefficients.
    pub terms: Vec<(u32, f64)>,
    /// The constant term.
    pub intercept: f64,
    /// Its calibration, if probabilities were asked for.
    pub sigmoid: Option<Sigmoid>,
    /// How near to the optimum it is.
    pub certificate: Certificate,
}

/// What a fit found.
#[derive(Clone, Debug, PartialEq)]
pub struct Parts {
    /// What was solved.
    pub formulation: Formulation,
    /// A classifier's classes.
    pub classes: Option<Classes>,
    /// The number of training rows.
    pub training_rows: usize,
    /// The training row of each support vector: by class, and ascending within each.
    pub support: Vec<u32>,
    /// The kernel and the support vectors, unless the caller supplies kernel values.
    pub basis: Option<(Kernel, Matrix<'static>)>,
    /// One decision function, or those that [`Classes::machines`] lists.
    pub machines: Vec<DecisionFunction>,
}

/// A fitted kernel machine.
pub struct Model {
    parts: Parts,
    /// Built by the first prediction.
    expansion: OnceLock<Expansion>,
}

impl Model {
    pub(crate) fn new(parts: Parts) -> Self {
        Self { parts, expansion: OnceLock::new() }
    }

    /// What the fit found.
    pub fn parts(&self) -> &Parts {
        &self.parts
    }
}

impl Parts {
    /// The certificate for all machines together.
    pub fn certificate(&self) -> Certificate {
        self.machines.iter().map(|machine| machine.certificate).sum()
    }

    /// Σ coefficient × support vector for each machine: its weights, if the kernel is linear.
    pub fn hyperplanes(&self) -> impl Iterator<Item = Vec<f64>> {
        self.basis.iter().flat_map(|(_, vectors)| {
            self.machines.iter().map(|DecisionFunction { terms, .. }| {
                let coefficients = || terms.iter().map(|term| term.1);
                let balanced = coefficients().sum::<f64>().abs()
                    <= 1e-9 * coefficients().map(f64::abs).sum::<f64>();
                combine_rows(vectors, terms, balanced)
            })
        })
    }

    /// The coefficients in LIBSVM's layout, row after row, and the number of rows. One-vs-one has
    /// a row for each class but a support vector's own; otherwise each machine has a row.
    pub fn dual_coefficients(&self) -> Result<(Vec<f64>, usize)> {
        let width = self.support.len();
        let paired = self.classes.as_ref().filter(|classes| classes.is_paired());
        let rows = paired.map_or(self.machines.len(), |classes| classes.len() - 1);
        let mut table = zeros(rows, width)?;
        let mut pairs = paired.into_iter().flat_map(Classes::machines);
        for (index, machine) in self.machines.iter().enumerate() {
            let rows = match pairs.next() {
                Some((first, Some(second))) => [second - 1, first],
                _ => [index; 2],
            };
            for &(vector, coefficient) in &machine.terms {
                table[rows[usize::from(coefficient < 0.0)] * width + vector as usize] = coefficient;
            }
        }
        Ok((table, rows))
    }
}
