//! NumPy arrays as borrowed matrices, and back.

use std::borrow::Cow;

use numpy::ndarray::{Dimension, Ix1, Ix2};
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1,
    PyUntypedArrayMethods,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::simd::Real;
use crate::{Matrix, Order, Values};

pub(super) enum Numbers<'py, D: Dimension> {
    F64(PyReadonlyArray<'py, f64, D>),
    F32(PyReadonlyArray<'py, f32, D>),
    U8(PyReadonlyArray<'py, u8, D>),
}

impl<'py, D: Dimension> Numbers<'py, D> {
    fn new(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        let floats = array.extract().map(Self::F64).or_else(|_| array.extract().map(Self::F32));
        floats.or_else(|_| array.extract().map(Self::U8))
    }

    fn values(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::F64(array) => array.as_slice()?.into(),
            Self::F32(array) => array.as_slice()?.into(),
            Self::U8(array) => array.as_slice()?.into(),
        })
    }
}

#[derive(FromPyObject)]
pub(super) enum Indices<'py> {
    Narrow(PyReadonlyArray1<'py, i32>),
    Wide(PyReadonlyArray1<'py, i64>),
}

impl Indices<'_> {
    /// Indices that do not fit come out too large for any matrix.
    fn columns(&self) -> PyResult<Cow<'_, [u32]>> {
        Ok(match self {
            Self::Narrow(array) => bytemuck::cast_slice(array.as_slice()?).into(),
            Self::Wide(array) => array
                .as_slice()?
                .iter()
                .map(|&index| index.try_into().unwrap_or(u32::MAX))
                .collect(),
        })
    }

    fn offsets(&self) -> PyResult<Vec<usize>> {
        Ok(match self {
            Self::Narrow(array) => array.as_slice()?.iter().map(|&at| at as usize).collect(),
            Self::Wide(array) => array.as_slice()?.iter().map(|&at| at as usize).collect(),
        })
    }
}

/// A contiguous array, or CSR parts as `(data, indices, indptr, shape)`.
pub(super) enum Table<'py> {
    Dense(Numbers<'py, Ix2>),
    Sparse(Numbers<'py, Ix1>, Indices<'py>, Indices<'py>, [usize; 2]),
}

impl<'py> FromPyObject<'_, 'py> for Table<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !object.is_instance_of::<pyo3::types::PyTuple>() {
            return Ok(Self::Dense(Numbers::new(&object)?));
        }
        let (values, columns, starts, shape): (Bound<PyAny>, _, _, _) = object.extract()?;
        Ok(Self::Sparse(Numbers::new(&values)?, columns, starts, shape))
    }
}

impl Table<'_> {
    pub(super) fn matrix(&self) -> PyResult<Matrix<'_>> {
        Ok(match self {
            Self::Dense(numbers) => {
                let (shape, by_rows) = match numbers {
                    Numbers::F64(array) => (array.shape(), array.is_c_contiguous()),
                    Numbers::F32(array) => (array.shape(), array.is_c_contiguous()),
                    Numbers::U8(array) => (array.shape(), array.is_c_contiguous()),
                };
                let order = if by_rows { Order::Rows } else { Order::Columns };
                Matrix::dense(numbers.values()?, [shape[0], shape[1]], order)?
            }
            Self::Sparse(numbers, columns, starts, shape) => {
                Matrix::sparse(numbers.values()?, columns.columns()?, starts.offsets()?, *shape)?
            }
        })
    }
}

/// Values that lie row after row, as an array.
pub(super) fn table<T: Element>(
    py: Python<'_>,
    values: Vec<T>,
    shape: [usize; 2],
) -> PyResult<Bound<'_, PyArray2<T>>> {
    values.into_pyarray(py).reshape(shape)
}

/// A copy of a row-major or CSR matrix, in the form that [`Table`] reads.
pub(super) fn export<'py>(py: Python<'py>, matrix: &Matrix) -> PyResult<Bound<'py, PyAny>> {
    let shape = [matrix.rows(), matrix.columns()];
    let values = match matrix.values() {
        Values::F64(values) => PyArray1::from_slice(py, values),
        narrow => narrow.widened().into_pyarray(py),
    };
    let Some((columns, starts)) = matrix.sparsity() else {
        return values.reshape(shape)?.into_bound_py_any(py);
    };
    let columns = PyArray1::from_iter(py, columns.iter().map(|&column| i64::from(column)));
    let starts = PyArray1::from_iter(py, starts.iter().map(|&start| start as i64));
    (values, columns, starts, (shape[0], shape[1])).into_bound_py_any(py)
}

/// Copies a Fortran-ordered array into a C-ordered one of the same shape and type.
#[pyfunction]
pub(super) fn copy_by_rows(
    source: &Bound<PyAny>,
    out: &Bound<PyAny>,
    run: super::Run,
) -> PyResult<()> {
    fn copy<V: Real + Element>(
        source: PyReadonlyArray<V, Ix2>,
        out: &Bound<PyAny>,
        run: super::Run,
    ) -> PyResult<()> {
        let mut target: numpy::PyReadwriteArray2<V> = out.extract()?;
        let (values, rows, target) =
            (source.as_slice()?, source.shape()[0], target.as_slice_mut()?);
        run.detached(out.py(), |control| {
            crate::data::transpose::copy_by_rows(values, rows, target, control)
        })
    }
    match Numbers::new(source)? {
        Numbers::F64(source) => copy(source, out, run),
        Numbers::F32(source) => copy(source, out, run),
        Numbers::U8(_) => out.set_item(out.py().Ellipsis(), source),
    }
}
