//! Linear machines.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Run;
use super::arrays::{Table, table};
use super::model::PyModel;
use super::records::PyCertificate;
use super::specs::LabelSpec;
use crate::error::invalid;
use crate::{
    Basis, Formulation, Intercept, LinearLoss, LinearTask, Model, Penalty, Sigmoid, Values,
};

/// Python's weights and intercepts.
#[derive(FromPyObject)]
pub(super) struct ModelSpec<'py>(Table<'py>, PyReadonlyArray1<'py, f64>);

impl ModelSpec<'_> {
    /// As a start, for which the kind of machine does not matter.
    fn parse(&self) -> PyResult<Model> {
        let (weights, intercepts) = (self.0.matrix()?, self.1.as_slice()?);
        let weights = weights.select(&weights.row_numbers())?;
        Ok(Model::primal(Formulation::CSvc { c: 1.0 }, weights, intercepts, |_| None))
    }
}

#[derive(FromPyObject)]
pub(super) struct LinearSpec<'py> {
    table: Table<'py>,
    labels: Option<LabelSpec<'py>>,
    values: Option<PyReadonlyArray1<'py, f64>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    c: f64,
    epsilon: f64,
    squared: bool,
    crammer_singer: bool,
    l1: bool,
    fit_intercept: bool,
    intercept_scaling: Option<f64>,
    tol: f64,
    max_iter: Option<u64>,
    start: Option<ModelSpec<'py>>,
}

impl LinearSpec<'_> {
    /// Gives `work` the task, its `tol` and its `max_iter`.
    pub(super) fn with_task<T>(
        &self,
        work: impl FnOnce(LinearTask, f64, Option<u64>) -> PyResult<T>,
    ) -> PyResult<T> {
        let LinearSpec { c, epsilon, squared, tol, max_iter, .. } = *self;
        let loss = match (&self.labels, &self.values) {
            (Some(labels), _) if self.crammer_singer => {
                LinearLoss::CrammerSinger { labels: labels.parse()? }
            }
            (Some(labels), _) => LinearLoss::Hinge { labels: labels.parse()?, squared },
            (None, Some(values)) => {
                LinearLoss::Tube { values: values.as_slice()?, epsilon, squared }
            }
            (None, None) => return Err(invalid!("a task needs targets").into()),
        };
        let intercept = self.intercept_scaling.map_or(Intercept::Free, Intercept::Penalised);
        let start = self.start.as_ref().map(ModelSpec::parse).transpose()?;
        let task = LinearTask {
            start: start.as_ref(),
            samples: &self.table.matrix()?,
            loss,
            weights: self.weights.as_ref().map(|weights| weights.as_slice()).transpose()?,
            c,
            penalty: if self.l1 { Penalty::L1 } else { Penalty::L2 },
            intercept: if self.fit_intercept { intercept } else { Intercept::Zero },
        };
        work(task, tol, max_iter)
    }
}

#[pyclass(frozen, get_all, module = "svmrs._core")]
pub(super) struct LinearFit {
    weights: Py<PyArray2<f64>>,
    intercepts: Py<PyArray1<f64>>,
    /// The most iterations that one problem took.
    iterations: u64,
    certificate: PyCertificate,
    /// Each function's slope and offset, if it is calibrated.
    sigmoids: Vec<(f64, f64)>,
}

#[pyfunction]
pub(super) fn fit_linear(py: Python, task: LinearSpec, run: Run) -> PyResult<LinearFit> {
    let (model, sigmoids) = task.with_task(|task, tol, max_iter| {
        run.detached(py, |control| {
            let model = task.fit(tol, max_iter, control)?;
            task.sigmoids(&model, tol, max_iter, control).map(|sigmoids| (model, sigmoids))
        })
    })?;
    let functions = model.functions().iter();
    let iterations =
        functions.clone().filter_map(|own| own.certificate).map(|own| own.iterations).max();
    let intercepts = PyArray1::from_iter(py, functions.map(|function| function.intercept));
    let certificate = model.certificate().unwrap_or_default().into();
    let Basis::Primal { weights, .. } = model.into_basis() else {
        unreachable!("a linear task has weights")
    };
    let shape = [weights.columns(), weights.rows()];
    let Values::F64(values) = weights.into_values() else {
        unreachable!("the solvers work in f64")
    };
    Ok(LinearFit {
        weights: table(py, values.into_owned(), shape)?.unbind(),
        intercepts: intercepts.unbind(),
        iterations: iterations.unwrap_or(0),
        certificate,
        sigmoids: sigmoids.iter().map(|sigmoid| (sigmoid.slope, sigmoid.offset)).collect(),
    })
}

/// A linear estimator as a model. It is a regression if there is an `epsilon`. With `several`
/// targets, it has a function for each and no classes.
#[pyfunction]
pub(super) fn linear_model(
    weights: Table,
    intercepts: Vec<f64>,
    c: f64,
    epsilon: Option<f64>,
    certificate: Option<PyCertificate>,
    sigmoids: Vec<(f64, f64)>,
    several: bool,
) -> PyResult<PyModel> {
    let regression = epsilon.map(|epsilon| Formulation::Svr { c, epsilon });
    let formulation = regression.unwrap_or(Formulation::CSvc { c });
    let weights = weights.matrix()?;
    let plain =
        Model::primal(formulation, weights.select(&weights.row_numbers())?, &intercepts, |_| None);
    let (classes, mut functions) =
        (plain.classes().filter(|_| !several).cloned(), plain.functions().to_vec());
    for (function, (slope, offset)) in functions.iter_mut().zip(sigmoids) {
        function.sigmoid = Some(Sigmoid { slope, offset });
    }
    let model = Model::new(formulation, classes, functions, plain.into_basis(), None)?;
    Ok(PyModel(model.with_certificate(certificate.map(Into::into))))
}

#[pyfunction]
pub(super) fn linear_decisions<'py>(
    py: Python<'py>,
    queries: Table,
    model: ModelSpec,
    run: Run,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (weights, intercepts, queries) =
        (model.0.matrix()?, model.1.as_slice()?, queries.matrix()?);
    let decisions = run.detached(py, |control| {
        crate::model::linear_decisions(&weights, intercepts, &queries, control)
    })?;
    table(py, decisions, [queries.rows(), intercepts.len()])
}
