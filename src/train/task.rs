//! What the caller asks to have fitted, and the checks on it.

use crate::backend::Samples;
use crate::error::{Result, ensure};
use crate::formulation::Formulation;
use crate::model::{Model, Multiclass};
use crate::solver::smo::Settings;

/// The most two-class problems that one-vs-one takes on.
const MOST_PAIRS: usize = 1_000_000;
/// The same for one-vs-rest, where each has all the samples.
const MOST_CLASSES: usize = 20_000;

pub(super) const ONE_CLASS: &str =
    "a classifier needs at least 2 classes with positive weight in y; got 1 class";

/// The class of each sample.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// Numbers below the length of `class_weights`.
    pub labels: &'a [u32],
    /// A factor on C for each class; for ν-SVC, a factor on its samples' weights.
    pub class_weights: &'a [f64],
    /// How more than two classes are split.
    pub multiclass: Multiclass,
    /// Calibrates probabilities, on folds drawn with this seed.
    pub calibration: Option<u64>,
}

/// What the model is to predict.
#[derive(Clone, Copy)]
pub enum Targets<'a> {
    /// For classification.
    Classes(Labels<'a>),
    /// For regression.
    Values(&'a [f64]),
    /// For one class.
    None,
}

/// A model to fit.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// The machine.
    pub formulation: Formulation,
    /// The samples and their kernel.
    pub samples: Samples<'a>,
    /// Their targets.
    pub targets: Targets<'a>,
    /// Weight k is k copies of a sample, and weight 0 is its absence.
    pub weights: Option<&'a [f64]>,
    /// An earlier model to start from, whose support vectors are taken to be the same rows. It
    /// changes how long the fit takes and not its optimum, and is ignored if its machines differ.
    pub start: Option<&'a Model>,
}

/// How to solve it.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The largest violation of the optimality conditions that counts as converged.
    pub tol: f64,
    /// The most steps for each problem.
    pub max_iter: Option<u64>,
    /// Whether to skip the samples that are far from mattering, until the end.
    pub shrinking: bool,
    /// The cap on cached kernel values; by default a quarter of free memory, at most 2 GB.
    pub cache_bytes: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self { tol: 1e-3, max_iter: None, shrinking: true, cache_bytes: None }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        check_tol(self.tol)
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            tol: self.tol,
            max_iter: self.max_iter,
            shrinking: self.shrinking,
            certify: true,
        }
    }
}

impl<'a> Task<'a> {
    /// The same task with other class weights, if it has classes.
    pub(crate) fn with_class_weights(mut self, class_weights: &'a [f64]) -> Self {
        if let Targets::Classes(labels) = &mut self.targets {
            labels.class_weights = class_weights;
        }
        self
    }

    /// A rough count of the arithmetic that threads could share.
    pub(crate) fn operations(&self) -> f64 {
        (self.samples.len() as f64).powi(2) * self.samples.shared_cost() as f64
    }

    pub(crate) fn labels(&self) -> Option<Labels<'_>> {
        if let Targets::Classes(labels) = self.targets { Some(labels) } else { None }
    }

    /// The checks that need no pass over the samples.
    pub(crate) fn check(&self) -> Result<()> {
        self.formulation.check()?;
        let rows = self.samples.len();
        check_samples(rows, self.weights)?;
        let one_class = self.formulation.detects_outliers();
        let suited = match self.targets {
            Targets::Classes(labels) => {
                labels.check(rows)?;
                self.formulation.is_classifier()
            }
            Targets::Values(values) => {
                check_values(values, rows)?;
                !self.formulation.is_classifier() && !one_class
            }
            Targets::None => one_class,
        };
        ensure!(suited, "{:?} does not take this kind of target", self.formulation);
        Ok(())
    }
}

impl Labels<'_> {
    pub(super) fn check(&self, rows: usize) -> Result<()> {
        let classes = self.class_weights.len();
        check_len("y", self.labels.len(), rows)?;
        check_weights("class_weight", self.class_weights, classes)?;
        let largest = self.labels.iter().copied().max().unwrap_or(0) as usize;
        ensure!(largest < classes, "y has the label {largest}, but there are {classes} classes");
        let (machines, limit, remedy) = match self.multiclass {
            Multiclass::OneVsOne => {
                (classes * (classes - 1) / 2, MOST_PAIRS, "one-vs-rest classification")
            }
            Multiclass::OneVsRest => (classes, MOST_CLASSES, "fewer classes"),
        };
        ensure!(
            machines <= limit,
            "y has {classes} classes, which make {machines} problems, and the limit is {limit}; if \
             y is a quantity use a regressor such as SVR, and otherwise {remedy}"
        );
        Ok(())
    }
}

pub(super) fn check_tol(tol: f64) -> Result<()> {
    ensure!(tol > 0.0 && tol.is_finite(), "tol must be positive, got {tol}");
    Ok(())
}

pub(super) fn check_samples(rows: usize, weights: Option<&[f64]>) -> Result<()> {
    ensure!(rows > 0, "X has 0 samples, but a fit needs at least 1");
    weights.map_or(Ok(()), |weights| check_weights("sample_weight", weights, rows))
}

fn check_len(name: &str, len: usize, rows: usize) -> Result<()> {
    ensure!(len == rows, "{name} has {len} values, but X has {rows} samples");
    Ok(())
}

pub(super) fn check_values(values: &[f64], rows: usize) -> Result<()> {
    check_len("y", values.len(), rows)?;
    for (row, value) in values.iter().enumerate() {
        ensure!(
            value.abs() < 1e100,
            "y contains {value:e} at row {row}; it must be finite, below 1e100"
        );
    }
    Ok(())
}

fn check_weights(name: &str, weights: &[f64], rows: usize) -> Result<()> {
    check_len(name, weights.len(), rows)?;
    for (index, weight) in weights.iter().enumerate() {
        ensure!(
            (0.0..1e50).contains(weight),
            "{name} contains {weight:?} at index {index}; weights must be from 0 to 1e50"
        );
    }
    Ok(())
}
