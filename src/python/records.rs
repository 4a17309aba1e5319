//! The read-only records in which the core describes a model to Python.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::kernel::SymbolSpec;
use super::specs::estimator_name;
use crate::io::mirror;
use crate::{Basis, Certificate, Family, Model, Multiclass, Status};

#[pyclass(frozen, eq, hash, from_py_object, name = "Status", module = "svmrs._core")]
#[pyo3(rename_all = "SCREAMING_SNAKE_CASE")]
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum PyStatus {
    Converged,
    RaisedNu,
    Stalled,
    IterationLimit,
    TimeLimit,
}

mirror!(Status, PyStatus: Converged, RaisedNu, Stalled, IterationLimit, TimeLimit);

#[pymethods]
impl PyStatus {
    /// Pickles hold a status by name, so the variants may be reordered but not renamed.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, shown) = (this.py(), this.as_any().repr()?.to_string());
        let lookup = (this.as_any().get_type(), shown.trim_start_matches("Status."));
        (py.import("builtins")?.getattr("getattr")?, lookup).into_bound_py_any(py)
    }
}

#[pyclass(frozen, get_all, from_py_object, name = "Certificate", module = "svmrs._core")]
#[derive(Clone, Copy)]
pub(super) struct PyCertificate {
    status: PyStatus,
    violation: f64,
    objective: f64,
    duality_gap: f64,
    iterations: u64,
}

impl From<Certificate> for PyCertificate {
    fn from(
        Certificate { violation, objective, duality_gap, iterations, status }: Certificate,
    ) -> Self {
        Self { status: status.into(), violation, objective, duality_gap, iterations }
    }
}

impl From<PyCertificate> for Certificate {
    fn from(
        PyCertificate { status, violation, objective, duality_gap, iterations }: PyCertificate,
    ) -> Self {
        Self { violation, objective, duality_gap, iterations, status: status.into() }
    }
}

#[pymethods]
impl PyCertificate {
    #[new]
    fn new(
        status: PyStatus,
        violation: f64,
        objective: f64,
        duality_gap: f64,
        iterations: u64,
    ) -> Self {
        Self { status, violation, objective, duality_gap, iterations }
    }

    fn __getnewargs__(&self) -> (PyStatus, f64, f64, f64, u64) {
        (self.status, self.violation, self.objective, self.duality_gap, self.iterations)
    }
}

/// What a model says about itself, whatever its estimator's parameters now are.
#[pyclass(frozen, get_all, module = "svmrs._core")]
pub(super) struct Outline {
    estimator: &'static str,
    kernel: &'static str,
    gamma: Option<f64>,
    degree: u32,
    coef0: f64,
    order: f64,
    formula: Vec<SymbolSpec>,
    width: usize,
    present: Vec<bool>,
    one_vs_rest: bool,
}

impl Outline {
    pub(super) fn of(model: &Model) -> Self {
        let kernel = model.basis().expansion().map(|expansion| &expansion.kernel);
        let linear = Family::Linear { constant: 0.0 }.description();
        let family = kernel.map_or(linear, |kernel| kernel.family.description());
        let classes = model.classes();
        Self {
            estimator: estimator_name(model.formulation()),
            kernel: if *model.basis() == Basis::Precomputed { "precomputed" } else { family.name },
            gamma: kernel.map(|kernel| kernel.gamma),
            degree: family.degree,
            coef0: family.coef0,
            order: family.order,
            formula: kernel.map(SymbolSpec::of).unwrap_or_default(),
            width: model.features(),
            present: classes.map(|classes| classes.present.clone()).unwrap_or_default(),
            one_vs_rest: classes.is_some_and(|classes| classes.multiclass == Multiclass::OneVsRest),
        }
    }
}
