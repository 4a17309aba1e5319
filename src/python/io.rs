//! Files.

use pyo3::prelude::*;

pub(super) fn register(_: &Bound<PyModule>) -> PyResult<()> {
    Ok(())
}
