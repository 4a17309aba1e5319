//! The fitted model, which never changes, and prediction.

mod ball;
mod basis;
mod check;
mod classes;
mod kernel_sums;
mod linear;
mod predict;
mod renumber;
mod row_order;
mod sparse_queries;
mod steps;

use std::borrow::Cow;
use std::sync::OnceLock;

pub use basis::{Basis, Expansion};
pub(crate) use basis::{keeps_weights, weight_matrix};
pub use classes::{Classes, Multiclass, Split};
pub(crate) use classes::{class_spans, pairs};
#[cfg(feature = "python")]
pub(crate) use linear::linear_decisions;
use predict::Predictor;
pub use predict::{Output, Queries};
pub use steps::{Norm, Step};

use crate::calibration::Sigmoid;
use crate::data::{Matrix, zeros};
use crate::error::Result;
use crate::formulation::Formulation;
use crate::solver::Certificate;

/// The one-vs-rest decision value of a class that had no weight: below any other.
pub(crate) const ABSENT: f64 = -1e30;

/// One decision function: Σ coefficient × K(vector, x) + intercept, or w·x + intercept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DecisionFunction {
    /// Ascending numbers of the model's vectors, with their coefficients.
    pub terms: Vec<(u32, f64)>,
    /// The constant term.
    pub intercept: f64,
    /// Its calibration, if probabilities were asked for.
    pub sigmoid: Option<Sigmoid>,
    /// The half-width of a regression's tube, or the radius of an SVDD's ball, if it is known.
    pub epsilon: Option<f64>,
    /// How near to the optimum it is, if a solver proved that. Functions that were solved as one
    /// problem have their certificate on the first, and an empty one on the others.
    pub certificate: Option<Certificate>,
}

/// Where a model's vectors were among its training rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Support {
    /// The training row of each vector: by class, and ascending within each.
    pub rows: Vec<u32>,
    /// The number of training rows.
    pub training_rows: usize,
}

/// A fitted support vector machine of any kind.
pub struct Model {
    formulation: Formulation,
    classes: Option<Classes>,
    functions: Vec<DecisionFunction>,
    basis: Basis,
    support: Option<Support>,
    steps: Vec<Step>,
    /// Built by the first prediction.
    predictor: OnceLock<Predictor>,
}

impl Model {
    /// A model that no fit made, once it has passed the checks that prediction relies on. See the
    /// methods of the same names for the arguments.
    pub fn new(
        formulation: Formulation,
        classes: Option<Classes>,
        functions: Vec<DecisionFunction>,
        basis: Basis,
        support: Option<Support>,
    ) -> Result<Self> {
        let model = Self::trusted(formulation, classes, functions, basis, support);
        model.check().map(|()| model)
    }

    pub(crate) fn trusted(
        formulation: Formulation,
        classes: Option<Classes>,
        functions: Vec<DecisionFunction>,
        basis: Basis,
        support: Option<Support>,
    ) -> Self {
        Self {
            formulation,
            classes,
            functions,
            basis,
            support,
            steps: Vec::new(),
            predictor: OnceLock::new(),
        }
    }

    /// What kind of machine it is.
    pub fn formulation(&self) -> Formulation {
        self.formulation
    }

    /// A classifier's classes.
    pub fn classes(&self) -> Option<&Classes> {
        self.classes.as_ref()
    }

    /// A classifier has a function for each of its [`Classes::splits`], and any other model one for
    /// each target.
    pub fn functions(&self) -> &[DecisionFunction] {
        &self.functions
    }

    /// What the functions are made of.
    pub fn basis(&self) -> &Basis {
        &self.basis
    }

    /// Gives up everything else, which saves copying large weights.
    pub fn into_basis(self) -> Basis {
        self.basis
    }

    /// `None` unless its vectors are training rows.
    pub fn support(&self) -> Option<&Support> {
        self.support.as_ref()
    }

    /// The same model of one function, with another intercept. Its certificate is still that of
    /// the coefficients.
    pub fn with_intercept(&self, intercept: f64) -> Result<Self> {
        let functions = vec![DecisionFunction { intercept, ..self.functions[0].clone() }];
        let (classes, support) = (self.classes.clone(), self.support.clone());
        Self::new(self.formulation, classes, functions, self.basis.clone(), support)
            .map(|model| Self { steps: self.steps.clone(), ..model })
    }

    /// The number of vectors that the functions' terms refer to.
    pub fn vector_count(&self) -> usize {
        let supplied = || self.support.as_ref().map_or(0, |support| support.rows.len());
        self.basis.expansion().map_or_else(supplied, |expansion| expansion.vectors.rows())
    }

    /// The columns of a query: its features, or its kernel values against the training rows.
    pub fn features(&self) -> usize {
        steps::input_width(&self.steps, self.basis_features()).expect("the steps were checked")
    }

    /// The same after the steps of a pipeline.
    fn basis_features(&self) -> usize {
        match &self.basis {
            Basis::Primal { weights, .. } => weights.columns(),
            Basis::Expansion(expansion) => expansion.vectors.columns(),
            Basis::Precomputed => self.support.as_ref().map_or(0, |support| support.training_rows),
        }
    }

    /// The certificate of all functions together, if each has one.
    pub fn certificate(&self) -> Option<Certificate> {
        self.functions.iter().map(|function| function.certificate).sum()
    }

    /// The w of each function, as a row, if the model is linear.
    pub fn weights(&self) -> Result<Option<Cow<'_, Matrix<'static>>>> {
        Ok(match &self.basis {
            Basis::Primal { weights, .. } => Some(Cow::Borrowed(weights)),
            Basis::Expansion(expansion) => {
                expansion.weights(&self.functions, |_| true)?.map(Cow::Owned)
            }
            Basis::Precomputed => None,
        })
    }

    /// The coefficients in LIBSVM's layout, row after row, and the number of rows.
    ///
    /// If one-vs-one has vectors that each belong to a class, there is a row for each class but a
    /// vector's own. Otherwise each function has a row.
    pub fn dual_coefficients(&self) -> Result<(Vec<f64>, usize)> {
        let width = self.vector_count();
        let paired = self
            .classes()
            .filter(|classes| classes.is_paired() && !classes.support_counts.is_empty());
        let rows = paired.map_or(self.functions.len(), |classes| classes.len() - 1);
        let mut table = zeros(rows, width)?;
        let mut splits = paired.into_iter().flat_map(Classes::splits);
        for (index, function) in self.functions.iter().enumerate() {
            let rows = match splits.next() {
                Some(Split { positive, negative: Some(negative) }) => [negative - 1, positive],
                _ => [index; 2],
            };
            for &(vector, coefficient) in &function.terms {
                table[rows[usize::from(coefficient < 0.0)] * width + vector as usize] = coefficient;
            }
        }
        Ok((table, rows))
    }
}
