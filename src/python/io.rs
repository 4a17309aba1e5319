//! File formats, to and from bytes. Python opens, decompresses and replaces the files.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::Table;
use super::model::PyModel;
use super::specs::estimator_name;
use crate::io::Saved;
use crate::io::libsvm::{self, Dataset, Digits, Extras, LibsvmModel};
use crate::{Formulation, Model, Multiclass};

#[pyfunction]
pub(super) fn pack(
    py: Python,
    model: &PyModel,
    class_names: Vec<String>,
    description: &str,
) -> Vec<u8> {
    py.detach(|| model.0.to_described_bytes(&class_names, description))
}

#[pyfunction]
pub(super) fn unpack(py: Python, content: &[u8]) -> PyResult<(PyModel, String)> {
    let Saved { model, description, .. } = py.detach(|| Saved::from_bytes(content))?;
    Ok((PyModel(model), description))
}

/// A regression if there is an `epsilon`.
#[pyfunction]
pub(super) fn linear_model(
    weights: Table,
    intercepts: Vec<f64>,
    c: f64,
    epsilon: Option<f64>,
) -> PyResult<PyModel> {
    let regression = epsilon.map(|epsilon| Formulation::Svr { c, epsilon });
    let formulation = regression.unwrap_or(Formulation::CSvc { c });
    Ok(PyModel(Model::linear(formulation, &weights.matrix()?, &intercepts)?))
}

/// The fields of Python's `Outline`.
type Outline = (&'static str, &'static str, u32, f64, usize, Vec<bool>, bool);

#[pyfunction]
pub(super) fn outline(model: &PyModel) -> Outline {
    let model = &model.0;
    let family = model.basis().expansion().map(|expansion| expansion.kernel.family.description());
    let (kernel, degree, coef0) =
        family.map_or(("precomputed", 3, 0.0), |own| (own.name, own.degree, own.coef0));
    let (width, classes) = (model.features(), model.classes());
    let present = classes.map(|classes| classes.present.clone()).unwrap_or_default();
    let one_vs_rest = classes.is_some_and(|classes| classes.multiclass == Multiclass::OneVsRest);
    (estimator_name(model.formulation()), kernel, degree, coef0, width, present, one_vs_rest)
}

type Array<'py, T> = Bound<'py, PyArray1<T>>;
/// The fields of Python's `DataFile`.
type DataFile<'py> =
    (Array<'py, f64>, Array<'py, f64>, Array<'py, i32>, Array<'py, i64>, u32, Option<usize>);

#[pyfunction]
pub(super) fn parse_data<'py>(py: Python<'py>, text: &[u8]) -> PyResult<DataFile<'py>> {
    let Dataset { labels, rows } = py.detach(|| Dataset::parse(text))?;
    let indices: Vec<i32> = rows.indices.into_iter().map(|index| index as i32).collect();
    let starts: Vec<i64> = rows.starts.into_iter().map(|start| start as i64).collect();
    Ok((
        labels.into_pyarray(py),
        rows.values.into_pyarray(py),
        indices.into_pyarray(py),
        starts.into_pyarray(py),
        rows.largest_index,
        rows.line_with_zero,
    ))
}

#[pyfunction]
pub(super) fn format_data(
    py: Python,
    x: Table,
    labels: PyReadonlyArray1<f64>,
    zero_based: bool,
    six_digits: bool,
) -> PyResult<Vec<u8>> {
    let (x, labels) = (x.matrix()?, labels.as_slice()?);
    let digits = if six_digits { Digits::Six } else { Digits::Exact };
    Ok(py.detach(|| libsvm::format_data(&x, labels, zero_based, digits))?)
}

/// The fields of [`Extras`].
type ExtraFields = (Vec<i32>, Option<f64>, Vec<f64>);

#[pyfunction]
pub(super) fn parse_model(
    py: Python,
    text: &[u8],
    zero_based: Option<bool>,
    least_features: usize,
) -> PyResult<(PyModel, ExtraFields, Vec<i32>)> {
    let LibsvmModel { model, extras, listed_labels } =
        py.detach(|| libsvm::parse_model(text, zero_based, least_features))?;
    Ok((PyModel(model), (extras.labels, extras.laplace_scale, extras.density_marks), listed_labels))
}

#[pyfunction]
pub(super) fn format_model(
    py: Python,
    model: &PyModel,
    extras: ExtraFields,
    zero_based: bool,
    serial_numbers: Option<Vec<u32>>,
) -> PyResult<Vec<u8>> {
    let (labels, laplace_scale, density_marks) = extras;
    let extras = Extras { labels, laplace_scale, density_marks };
    let numbers = serial_numbers.as_deref();
    Ok(py.detach(|| libsvm::format_model(&model.0, &extras, zero_based, numbers))?)
}
