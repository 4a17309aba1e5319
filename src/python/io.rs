//! File formats, to and from bytes. Python opens, decompresses and replaces the files.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::arrays::Table;
use super::model::PyModel;
use crate::io::Saved;
use crate::io::libsvm::{self, Dataset, Digits, Extras, LibsvmModel};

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

/// A LIBSVM data file: labels, and CSR parts whose columns are the indices as written.
#[pyclass(frozen, get_all, module = "svmrs._core")]
pub(super) struct DataFile {
    labels: Py<PyArray1<f64>>,
    values: Py<PyArray1<f64>>,
    indices: Py<PyArray1<i32>>,
    starts: Py<PyArray1<i64>>,
    largest_index: u32,
    /// The first line that has the index 0.
    line_with_zero: Option<usize>,
}

#[pymethods]
impl DataFile {
    /// The rows as a CSR table with at least `width` columns.
    #[pyo3(signature = (width = 0))]
    fn table<'py>(&self, py: Python<'py>, width: usize) -> PyResult<Bound<'py, PyAny>> {
        let shape = (self.labels.bind(py).len()?, width.max(self.largest_index as usize + 1));
        (&self.values, &self.indices, &self.starts, shape).into_bound_py_any(py)
    }
}

#[pyfunction]
pub(super) fn parse_data(py: Python, text: &[u8]) -> PyResult<DataFile> {
    let Dataset { labels, rows } = py.detach(|| Dataset::parse(text))?;
    let indices: Vec<i32> = rows.indices.into_iter().map(|index| index as i32).collect();
    let starts: Vec<i64> = rows.starts.into_iter().map(|start| start as i64).collect();
    Ok(DataFile {
        labels: labels.into_pyarray(py).unbind(),
        values: rows.values.into_pyarray(py).unbind(),
        indices: indices.into_pyarray(py).unbind(),
        starts: starts.into_pyarray(py).unbind(),
        largest_index: rows.largest_index,
        line_with_zero: rows.line_with_zero,
    })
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

/// What a LIBSVM model file holds beside the model.
#[pyclass(frozen, get_all, from_py_object, name = "Extras", module = "svmrs._core")]
#[derive(Clone)]
pub(super) struct PyExtras {
    labels: Vec<i32>,
    laplace_scale: Option<f64>,
    density_marks: Vec<f64>,
}

#[pymethods]
impl PyExtras {
    #[new]
    #[pyo3(signature = (labels, laplace_scale = None, density_marks = Vec::new()))]
    fn new(labels: Vec<i32>, laplace_scale: Option<f64>, density_marks: Vec<f64>) -> Self {
        Self { labels, laplace_scale, density_marks }
    }
}

/// A LIBSVM model file.
#[pyclass(frozen, get_all, module = "svmrs._core")]
pub(super) struct ModelFile {
    model: Py<PyModel>,
    extras: PyExtras,
    /// The labels in the order of the file.
    listed_labels: Vec<i32>,
}

#[pyfunction]
pub(super) fn parse_model(
    py: Python,
    text: &[u8],
    zero_based: Option<bool>,
    least_features: usize,
) -> PyResult<ModelFile> {
    let LibsvmModel { model, extras, listed_labels } =
        py.detach(|| libsvm::parse_model(text, zero_based, least_features))?;
    let extras = PyExtras::new(extras.labels, extras.laplace_scale, extras.density_marks);
    Ok(ModelFile { model: Py::new(py, PyModel(model))?, extras, listed_labels })
}

#[pyfunction]
pub(super) fn format_model(
    py: Python,
    model: &PyModel,
    extras: PyExtras,
    zero_based: bool,
    serial_numbers: Option<Vec<u32>>,
) -> PyResult<Vec<u8>> {
    let PyExtras { labels, laplace_scale, density_marks } = extras;
    let extras = Extras { labels, laplace_scale, density_marks };
    let numbers = serial_numbers.as_deref();
    Ok(py.detach(|| libsvm::format_model(&model.0, &extras, zero_based, numbers))?)
}
