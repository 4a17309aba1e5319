//! Batches of fits.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Run;
use super::fit::TaskSpec;
use super::linear::LinearSpec;
use super::model::parse_output;
use super::records::PyCertificate;
use crate::error::invalid;
use crate::{Batch, Certificate, Fold, Formulation, Learner, Status, Trial};

type Numbers<'py> = PyReadonlyArray1<'py, u32>;

#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "a call has only one")]
enum LearnerSpec<'py> {
    Kernel(TaskSpec<'py>),
    Linear(LinearSpec<'py>),
}

impl LearnerSpec<'_> {
    fn with_learner<T>(&self, work: impl FnOnce(Learner) -> PyResult<T>) -> PyResult<T> {
        match self {
            Self::Kernel(spec) => {
                spec.with_task(|task, options| work(Learner::Kernel { task, options }))
            }
            Self::Linear(spec) => {
                spec.with_task(|task, tol, max_iter| work(Learner::Linear { task, tol, max_iter }))
            }
        }
    }
}

/// Python's `Fold`.
#[derive(FromPyObject)]
struct FoldSpec<'py> {
    training: Option<Numbers<'py>>,
    held_out: Numbers<'py>,
    permutation: Option<Numbers<'py>>,
}

impl FoldSpec<'_> {
    fn parse(&self) -> PyResult<Fold<'_>> {
        Ok(Fold {
            training: self.training.as_ref().map(|rows| rows.as_slice()).transpose()?,
            held_out: self.held_out.as_slice()?,
            permutation: self.permutation.as_ref().map(|rows| rows.as_slice()).transpose()?,
        })
    }
}

/// Python's `Batch`.
#[derive(FromPyObject)]
pub(super) struct BatchSpec<'py> {
    task: LearnerSpec<'py>,
    folds: Vec<FoldSpec<'py>>,
    outputs: Vec<String>,
    column_sets: Vec<Numbers<'py>>,
    gammas: Vec<f64>,
    epsilons: Vec<f64>,
    costs: Vec<f64>,
    balanced: bool,
    lenient: bool,
}

impl BatchSpec<'_> {
    /// A path through the costs for each ε.
    fn paths(&self, own: Formulation) -> crate::Result<Vec<Vec<Formulation>>> {
        let path =
            |machine: &dyn Fn(f64) -> Formulation| self.costs.iter().map(|&c| machine(c)).collect();
        match own {
            _ if self.costs.is_empty() => Ok(Vec::new()),
            Formulation::CSvc { .. } => Ok(vec![path(&|c| Formulation::CSvc { c })]),
            Formulation::Svr { .. } => Ok(self
                .epsilons
                .iter()
                .map(|&epsilon| path(&|c| Formulation::Svr { c, epsilon }))
                .collect()),
            _ => Err(invalid!("a search takes C-SVC and SVR machines, not {own:?}")),
        }
    }
}

/// The fields of Python's `Trials`.
#[pyfunction]
pub(super) fn run_batch<'py>(
    py: Python<'py>,
    spec: BatchSpec,
    run: Run,
) -> PyResult<Bound<'py, PyDict>> {
    let folds = spec.folds.iter().map(FoldSpec::parse).collect::<PyResult<Vec<_>>>()?;
    let column_sets =
        spec.column_sets.iter().map(|set| set.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let outputs =
        spec.outputs.iter().map(|name| parse_output(name)).collect::<crate::Result<Vec<_>>>()?;
    let trials = spec.task.with_learner(|learner| {
        let batch = Batch {
            learner,
            column_sets: &column_sets,
            gammas: &spec.gammas,
            paths: &spec.paths(learner.formulation())?,
            folds: &folds,
            balanced: spec.balanced,
            lenient: spec.lenient,
            outputs: &outputs,
        };
        run.detached(py, |control| batch.run(control))
    })?;
    let flags = |flag: &dyn Fn(&Trial) -> bool| PyArray1::from_iter(py, trials.iter().map(flag));
    let certificates = trials.iter().map(|trial| trial.certificate);
    let unconverged: Certificate = certificates.filter(|own| own.status != Status::Converged).sum();
    let values = (0..outputs.len()).map(|output| joined(&trials, &folds, output).into_pyarray(py));
    let fields = PyDict::new(py);
    fields.set_item("outputs", Vec::from_iter(values))?;
    fields.set_item("failed", flags(&|trial| trial.failure.is_some()))?;
    fields
        .set_item("unconverged", flags(&|trial| trial.certificate.status != Status::Converged))?;
    fields.set_item("lacks_class", flags(&|trial| trial.lacks_class))?;
    fields.set_item("failure", trials.iter().find_map(|trial| trial.failure.as_deref()))?;
    fields.set_item("worst", PyCertificate::from(unconverged))?;
    Ok(fields)
}

/// One output of all trials, end to end. A trial that failed has zeros.
fn joined(trials: &[Trial], folds: &[Fold], output: usize) -> Vec<f64> {
    let with_rows = || trials.iter().zip(folds.iter().map(|fold| fold.held_out.len()).cycle());
    let width =
        with_rows().find_map(|(trial, rows)| trial.outputs.get(output)?.len().checked_div(rows));
    let mut values = Vec::new();
    for (trial, rows) in with_rows() {
        match trial.outputs.get(output) {
            Some(own) => values.extend(own),
            None => values.resize(values.len() + rows * width.unwrap_or(1), 0.0),
        }
    }
    values
}
