//! A worker of a distributed fit.

use pyo3::prelude::*;

use super::Run;
use super::arrays::Table;
use crate::Worker;

#[pyclass(name = "Worker", module = "svmrs._core")]
pub(super) struct PyWorker(Worker);

#[pymethods]
impl PyWorker {
    #[new]
    fn new() -> Self {
        Self(Worker::default())
    }

    fn handle(
        &mut self,
        py: Python,
        samples: Table,
        message: &[u8],
        run: Run,
    ) -> PyResult<Option<Vec<u8>>> {
        let samples = samples.matrix()?;
        run.detached(py, |control| self.0.handle(&samples, message, control))
    }
}
