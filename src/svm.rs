//! The short way to fit a model: a builder, and a classifier whose labels keep their type.

use crate::{
    Control, Family, Formulation, Gamma, Labels, Matrix, Model, Multiclass, Options, Output,
    Queries, Result, Samples, Targets, Task,
};

/// The settings of a kernel machine. They start as LIBSVM's usual ones: an RBF kernel, C = 1 and
/// ε = 0.1, but with γ following the data. [`Task`] has the settings that this leaves out.
#[derive(Clone)]
pub struct Svm<'a> {
    c: f64,
    nu: Option<f64>,
    epsilon: f64,
    family: Family,
    gamma: Gamma,
    options: Options,
    calibration: Option<u64>,
    sample_weight: Option<&'a [f64]>,
}

impl Default for Svm<'_> {
    fn default() -> Self {
        Self {
            c: 1.0,
            nu: None,
            epsilon: 0.1,
            family: Family::Rbf,
            gamma: Gamma::Scale,
            options: Options::default(),
            calibration: None,
            sample_weight: None,
        }
    }
}

impl<'a> Svm<'a> {
    /// The cost of a unit of error.
    pub fn c(self, c: f64) -> Self {
        Self { c, ..self }
    }

    /// Makes it a ν machine. For one class, ν is 0.5 unless it is given.
    pub fn nu(self, nu: f64) -> Self {
        Self { nu: Some(nu), ..self }
    }

    /// The half-width of a regression's tube.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// The kernel.
    pub fn kernel(self, family: Family) -> Self {
        Self { family, ..self }
    }

    /// A fixed γ.
    pub fn gamma(self, gamma: f64) -> Self {
        Self { gamma: Gamma::Value(gamma), ..self }
    }

    /// The tolerance and the solver's limits.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Calibrates a classifier's probabilities, on folds that are drawn with this seed.
    pub fn probabilities(self, seed: u64) -> Self {
        Self { calibration: Some(seed), ..self }
    }

    /// A weight for each row. Weight k is k copies of the row.
    pub fn sample_weight(self, weights: &'a [f64]) -> Self {
        Self { sample_weight: Some(weights), ..self }
    }

    /// Fits a classifier to rows with labels of any type that can be sorted.
    pub fn classify<L: Ord + Clone>(&self, x: &Matrix, y: &[L]) -> Result<Classifier<L>> {
        let mut classes = y.to_vec();
        classes.sort();
        classes.dedup();
        let numbers = Vec::from_iter(
            y.iter().map(|label| classes.partition_point(|class| class < label) as u32),
        );
        let class_weights = vec![1.0; classes.len()];
        let labels = Labels {
            labels: &numbers,
            class_weights: &class_weights,
            multiclass: Multiclass::OneVsOne,
            calibration: self.calibration,
        };
        let formulation =
            self.nu.map_or(Formulation::CSvc { c: self.c }, |nu| Formulation::NuSvc { nu });
        Ok(Classifier { model: self.fit(formulation, x, Targets::Classes(labels))?, classes })
    }

    /// Fits a regression, whose predictions are its [`Model::decisions`].
    pub fn regress(&self, x: &Matrix, y: &[f64]) -> Result<Model> {
        let Self { c, epsilon, .. } = *self;
        self.fit(
            self.nu.map_or(Formulation::Svr { c, epsilon }, |nu| Formulation::NuSvr { c, nu }),
            x,
            Targets::Values(y),
        )
    }

    /// Fits a one-class machine, whose [`Model::decisions`] are negative for outliers.
    pub fn one_class(&self, x: &Matrix) -> Result<Model> {
        self.fit(Formulation::OneClass { nu: self.nu.unwrap_or(0.5) }, x, Targets::None)
    }

    fn fit(&self, formulation: Formulation, x: &Matrix, targets: Targets) -> Result<Model> {
        let samples = Samples::Features(x, &self.family, self.gamma);
        Task { formulation, samples, targets, weights: self.sample_weight, start: None }
            .fit(&self.options, &Control::default())
    }
}

/// A model with the labels that it was fitted to.
pub struct Classifier<L> {
    /// The model, whose class numbers index `classes`.
    pub model: Model,
    /// The labels, sorted.
    pub classes: Vec<L>,
}

impl<L: Clone> Classifier<L> {
    /// The label of each row.
    pub fn predict(&self, x: &Matrix) -> Result<Vec<L>> {
        let numbers =
            self.model.predict(Queries::Samples(x), Output::Labels, &Control::default())?;
        Ok(numbers.into_iter().map(|number| self.classes[number as usize].clone()).collect())
    }

    /// Each row's probability of each class, row after row.
    pub fn probabilities(&self, x: &Matrix) -> Result<Vec<f64>> {
        self.model.predict(Queries::Samples(x), Output::Probabilities, &Control::default())
    }
}

impl Model {
    /// Each row's decision values, row after row.
    pub fn decisions(&self, x: &Matrix) -> Result<Vec<f64>> {
        self.predict(Queries::Samples(x), Output::Decisions, &Control::default())
    }
}
