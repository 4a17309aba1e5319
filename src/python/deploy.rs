//! Models that Python puts together: imported ones, compressed ones, and pipelines.

use numpy::{PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::Table;
use super::kernel::KernelSpec;
use super::model::PyModel;
use super::specs::FormulationSpec;
use crate::error::invalid;
use crate::{
    Basis, Classes, DecisionFunction, Expansion, Model, Multiclass, Norm, Sigmoid, Step, Support,
};

/// Python's record of the same name, which describes the fields.
#[derive(FromPyObject)]
pub(super) struct Parts<'py> {
    formulation: FormulationSpec,
    kernel: Option<KernelSpec>,
    vectors: Option<Table<'py>>,
    coefficients: Table<'py>,
    intercepts: Vec<f64>,
    sigmoids: Vec<[f64; 2]>,
    present: Vec<bool>,
    one_vs_rest: bool,
    support_counts: Vec<u32>,
    tie_order: Vec<u32>,
    support: Option<Vec<u32>>,
    training_rows: usize,
}

/// The model with these parts, and no certificate.
#[pyfunction]
pub(super) fn assemble(parts: Parts) -> PyResult<PyModel> {
    let (formulation, coefficients) = (parts.formulation.parse()?, parts.coefficients.matrix()?);
    if coefficients.rows() != parts.intercepts.len() {
        return Err(invalid!("each intercept needs one row of coefficients").into());
    }
    let function = |(k, &intercept): (usize, &f64)| {
        let mut terms = Vec::new();
        coefficients.row(k).for_each(|vector, value| terms.push((vector as u32, value)));
        terms.retain(|term| term.1 != 0.0);
        let sigmoid = parts.sigmoids.get(k).map(|&[slope, offset]| Sigmoid { slope, offset });
        DecisionFunction { terms, intercept, sigmoid, ..Default::default() }
    };
    let functions = Vec::from_iter(parts.intercepts.iter().enumerate().map(function));
    let basis = match (&parts.kernel, &parts.vectors) {
        (Some(kernel), Some(vectors)) => {
            let ((family, gamma), vectors) = (kernel.parse()?, vectors.matrix()?);
            let kernel = family.with_gamma(gamma, vectors.columns(), &|_| {
                Err(invalid!("gamma must be a number"))
            })?;
            let vectors = vectors.select(&vectors.row_numbers())?;
            Basis::of(Expansion { kernel, vectors }, &functions)?
        }
        _ => Basis::Precomputed,
    };
    let classes = (!parts.present.is_empty()).then_some(Classes {
        multiclass: if parts.one_vs_rest { Multiclass::OneVsRest } else { Multiclass::OneVsOne },
        present: parts.present,
        support_counts: parts.support_counts,
        tie_order: parts.tie_order,
    });
    let support = parts.support.map(|rows| Support { rows, training_rows: parts.training_rows });
    Ok(PyModel(Model::new(formulation, classes, functions, basis, support)?))
}

/// One of Python's operations, which the names of its fields identify.
#[derive(FromPyObject)]
pub(super) enum Operation<'py> {
    Shift { amounts: Vec<f64> },
    Scale { factors: Vec<f64> },
    Clip { low: f64, high: f64 },
    Normalize { norm: String },
    Impute { missing: f64, fills: Vec<f64>, flagged: Vec<u32> },
    Select { columns: Vec<u32>, width: u32 },
    Project { components: PyReadonlyArray2<'py, f64> },
}

impl Operation<'_> {
    fn into_step(self) -> PyResult<Step> {
        Ok(match self {
            Self::Shift { amounts } => Step::Shift(amounts),
            Self::Scale { factors } => Step::Scale(factors),
            Self::Clip { low, high } => Step::Clip { low, high },
            Self::Normalize { norm } => Step::Normalize(match norm.as_str() {
                "l1" => Norm::L1,
                "l2" => Norm::L2,
                "max" => Norm::Max,
                _ => return Err(invalid!("there is no norm named {norm:?}").into()),
            }),
            Self::Impute { missing, fills, flagged } => Step::Impute { missing, fills, flagged },
            Self::Select { columns, width } => Step::Select { columns, width },
            Self::Project { components } => Step::Project {
                components: components.as_array().iter().copied().collect(),
                width: components.shape()[1] as u32,
            },
        })
    }
}

/// A copy of the model that has these operations as its steps.
#[pyfunction]
pub(super) fn with_steps(model: &PyModel, operations: Vec<Operation>) -> PyResult<PyModel> {
    let steps = operations.into_iter().map(Operation::into_step).collect::<PyResult<_>>()?;
    Ok(PyModel(model.0.with_steps(steps)?))
}

/// The components of each projection among the model's steps.
#[pyfunction]
pub(super) fn projections<'py>(
    py: Python<'py>,
    model: &PyModel,
) -> PyResult<Vec<Bound<'py, numpy::PyArray2<f64>>>> {
    let components = |step: &Step| {
        let Step::Project { components, width } = step else { return None };
        let shape = [components.len() / *width as usize, *width as usize];
        Some(super::arrays::table(py, components.clone(), shape))
    };
    model.0.steps().iter().filter_map(components).collect()
}
