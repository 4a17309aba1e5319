//! The extension module `svmrs._core`. It converts, releases the GIL and maps errors.

mod allocator;
mod arrays;
mod cluster;
mod deploy;
mod device;
mod fit;
mod io;
mod kernel;
mod linear;
mod model;
mod records;
mod search;
mod specs;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use pyo3::types::PyDict;

use crate::{Control, Error, Progress, Stats};

/// The core names its remedies in plain words. These are the same remedies as Python spells them.
const REMEDIES: [(&str, &str); 5] = [
    ("balanced class weights", "class_weight='balanced'"),
    ("one-vs-rest classification", "multi_class='ovr'"),
    ("one-vs-one classification", "multi_class='ovo'"),
    ("the reader of LIBSVM models", "load_libsvm_model"),
    ("the reader of saved models", "svmrs.load"),
];

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => {
                let translate =
                    |text: String, (plain, python): &(&str, &str)| text.replace(plain, python);
                PyValueError::new_err(REMEDIES.iter().fold(message, translate))
            }
            Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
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

/// Python's `Run`.
#[derive(FromPyObject)]
struct Run {
    threads: Option<usize>,
    max_time: Option<f64>,
    progress: Option<Py<PyAny>>,
    thresholds: Vec<(String, f64)>,
    stats: Option<Py<PyDict>>,
}

impl Run {
    /// Does `work` without the GIL, taking it back now and then to see signals and show progress.
    fn detached<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let Self { threads, max_time, progress, thresholds, stats } = self;
        let observer = |Progress { problems, solved, violation }| {
            Ok(Python::attach(|py| {
                py.check_signals()?;
                let show = |show: &Py<PyAny>| show.call1(py, (problems, solved, violation));
                progress.as_ref().map(show).transpose().map(drop)
            })?)
        };
        let mut control = Control::default().with_threads(*threads).with_time_limit(*max_time);
        for (name, value) in thresholds {
            control = control.with_threshold(name, *value)?;
        }
        let control = control.with_observer(&observer);
        let outcome = py.detach(|| work(&control))?;
        if let Some(stats) = stats {
            publish(control.stats(), stats.bind(py))?;
        }
        Ok(outcome)
    }
}

/// Fills in the dictionary that becomes an estimator's `fit_stats_`.
fn publish(stats: Stats, out: &Bound<PyDict>) -> PyResult<()> {
    out.set_item("method", Vec::from_iter(stats.methods.iter().copied()).join(" + "))?;
    out.set_item("precision", stats.precision())?;
    out.set_item("rounds", stats.rounds)?;
    out.set_item("kernel_values", stats.kernel_values)?;
    out.set_item("cache_hits", stats.cache_hits)?;
    out.set_item("rows_recomputed", stats.rows_recomputed)?;
    out.set_item("serial_share", stats.serial_share())?;
    out.set_item("paths", stats.paths)?;
    out.set_item("seconds", stats.seconds)
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::arrays::copy_by_rows;
    #[pymodule_export]
    use super::cluster::PyWorker;
    #[pymodule_export]
    use super::deploy::{assemble, projections, with_steps};
    #[pymodule_export]
    use super::fit::{fit, fit_each, gamma, gram};
    #[pymodule_export]
    use super::io::{
        DataFile, ModelFile, PyExtras, format_data, format_model, pack, parse_data, parse_model,
        unpack,
    };
    #[pymodule_export]
    use super::linear::{LinearFit, fit_linear, linear_decisions, linear_model};
    #[pymodule_export]
    use super::model::PyModel;
    #[pymodule_export]
    use super::records::{Outline, PyCertificate, PyStatus};
    #[pymodule_export]
    use super::search::run_batch;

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
