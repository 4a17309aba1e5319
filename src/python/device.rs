//! A device that `svmrs._device` drives through the array API.

use numpy::{Element, PyArray1, PyReadonlyArray1};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

use super::arrays::Table;
use super::kernel::KernelSpec;
use crate::error::{Result, ensure};
use crate::{BlockRows, Device, DeviceKernel, DeviceSizes, Kernel, Matrix, RowSummary};

/// Python's `DeviceRows`.
pub(super) struct PyDevice {
    object: Py<PyAny>,
    shape: [usize; 2],
    has_float64: bool,
}

impl<'py> FromPyObject<'_, 'py> for PyDevice {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            shape: object.getattr("shape")?.extract()?,
            has_float64: object.getattr("holder")?.getattr("has_float64")?.extract()?,
            object: object.to_owned().unbind(),
        })
    }
}

impl Device for PyDevice {
    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn has_float64(&self) -> bool {
        self.has_float64
    }

    fn summaries(&self) -> Result<Vec<RowSummary>> {
        let values = Python::attach(|py| floats(self.object.bind(py), "summaries", ()))?;
        let summary = |&[key, mean, variance]: &[f64; 3]| RowSummary {
            fingerprint: (key + 0.0).to_bits(),
            mean,
            variance,
        };
        Ok(values.as_chunks().0.iter().map(summary).collect())
    }

    fn rows(&self, rows: &[u32]) -> Result<Matrix<'static>> {
        Python::attach(|py| {
            let arguments = (PyArray1::from_slice(py, rows),);
            let table: Table = self.object.bind(py).call_method1("fetch", arguments)?.extract()?;
            let matrix = table.matrix()?;
            matrix.select(&matrix.row_numbers())
        })
    }

    fn kernel(
        &self,
        kernel: &Kernel,
        rows: &[u32],
        segments: &[u32],
    ) -> Result<Box<dyn DeviceKernel + '_>> {
        Python::attach(|py| {
            let (rows, segments) = (PyArray1::from_slice(py, rows), segments.to_vec());
            let arguments = (KernelSpec::of_simple(kernel), rows, segments);
            let matrix = self.object.call_method1(py, "kernel_matrix", arguments)?;
            Ok(Box::new(PyDeviceKernel(matrix)) as _)
        })
    }
}

/// Python's `DeviceMatrix`.
struct PyDeviceKernel(Py<PyAny>);

impl PyDeviceKernel {
    fn fill<T: Element + Copy>(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        Python::attach(|py| {
            let (len, is_single) = (samples.len(), size_of::<T>() == 4);
            let arguments = (PyArray1::from_slice(py, samples), is_single);
            let block = self.0.bind(py).call_method1("block", arguments)?;
            let block: PyReadonlyArray1<T> = block.extract()?;
            let values = block.as_slice().map_err(PyErr::from)?;
            ensure!(values.len() == len * len, "the device gave a block of the wrong size");
            out.iter_mut()
                .zip(values.chunks(len))
                .for_each(|(out, row)| out[..len].copy_from_slice(row));
            Ok(())
        })
    }

    fn sums_by(&self, method: &str, terms: &[(u32, f64)], columns: &[u32]) -> Result<Vec<f64>> {
        Python::attach(|py| {
            let samples = PyArray1::from_iter(py, terms.iter().map(|term| term.0));
            let coefficients = PyArray1::from_iter(py, terms.iter().map(|term| term.1));
            let columns = PyArray1::from_slice(py, columns);
            Ok(floats(self.0.bind(py), method, (samples, coefficients, columns))?)
        })
    }
}

impl DeviceKernel for PyDeviceKernel {
    fn sizes(&self) -> Result<DeviceSizes> {
        Python::attach(|py| {
            let matrix = self.0.bind(py);
            let by_norms_alone = matrix.getattr("kernel")?.getattr("by_norms_alone")?.extract()?;
            Ok(DeviceSizes { squares: floats(matrix, "squares", ())?, by_norms_alone })
        })
    }

    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        match out {
            BlockRows::Single(out) => self.fill(samples, out),
            BlockRows::Double(out) => self.fill(samples, out),
        }
    }

    fn diagonal(&self, samples: &[u32]) -> Result<Vec<f64>> {
        Python::attach(|py| {
            Ok(floats(self.0.bind(py), "diagonal", (PyArray1::from_slice(py, samples),))?)
        })
    }

    fn sums(&self, terms: &[(u32, f64)], columns: &[u32]) -> Result<Vec<f64>> {
        self.sums_by("sums", terms, columns)
    }

    fn rough_sums(&self, terms: &[(u32, f64)], columns: &[u32]) -> Result<Vec<f64>> {
        self.sums_by("rough_sums", terms, columns)
    }
}

/// The result of a method that returns a flat NumPy array of float64.
fn floats<'py>(
    object: &Bound<'py, PyAny>,
    method: &str,
    arguments: impl PyCallArgs<'py>,
) -> PyResult<Vec<f64>> {
    let values: PyReadonlyArray1<f64> = object.call_method1(method, arguments)?.extract()?;
    Ok(values.as_slice()?.to_vec())
}
