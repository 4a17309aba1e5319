//! The extension module `svmrs._core`. It converts, releases the GIL and maps errors.

mod arrays;
mod cluster;
mod fit;
mod io;
mod linear;
mod model;
mod search;
mod specs;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::{Control, Error, Progress};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::Caller(cause) => match cause.downcast::<PyErr>() {
                Ok(raised) => *raised,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
        }
    }
}

impl From<PyErr> for Error {
    fn from(raised: PyErr) -> Self {
        Self::Caller(Box::new(raised))
    }
}

/// Python's `(threads, max_time, progress)`.
#[derive(FromPyObject)]
struct Run(Option<usize>, Option<f64>, Option<Py<PyAny>>);

impl Run {
    /// Does `work` without the GIL, taking it back now and then to see signals and show progress.
    fn detached<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let Self(threads, max_time, progress) = self;
        let observer = |Progress { problems, solved, violation }| {
            Ok(Python::attach(|py| {
                py.check_signals()?;
                let show = |show: &Py<PyAny>| show.call1(py, (problems, solved, violation));
                progress.as_ref().map(show).transpose().map(drop)
            })?)
        };
        let control = Control::default().with_threads(*threads).with_time_limit(*max_time);
        let control = control.with_observer(&observer);
        Ok(py.detach(|| work(&control))?)
    }
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::cluster::PyWorker;
    #[pymodule_export]
    use super::fit::{fit, gram};
    #[pymodule_export]
    use super::io::{
        format_data, format_model, linear_model, outline, pack, parse_data, parse_model, unpack,
    };
    #[pymodule_export]
    use super::linear::{fit_linear, linear_decisions};
    #[pymodule_export]
    use super::model::PyModel;
    #[pymodule_export]
    use super::search::search;

    #[pymodule_export]
    const FORMAT_VERSION: u32 = crate::io::FORMAT_VERSION;

    #[pyfunction]
    fn simd_level() -> &'static str {
        crate::simd_level()
    }

    #[pyfunction]
    fn available_threads() -> usize {
        crate::available_threads()
    }
}
