//! The fitted model.

use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::Run;
use super::arrays::{Table, export, table};
use crate::error::invalid;
use crate::{Certificate, DecisionFunction, Family, Model, Output, Queries};

#[pyclass(frozen, name = "Model", module = "svmrs._core")]
pub(super) struct PyModel(pub(super) Model);

impl PyModel {
    fn per_machine<'py, T: numpy::Element>(
        &self,
        py: Python<'py>,
        value: impl Fn(&DecisionFunction) -> T,
    ) -> Bound<'py, PyArray1<T>> {
        PyArray1::from_iter(py, self.0.parts().machines.iter().map(value))
    }
}

#[pymethods]
impl PyModel {
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        Ok(Self(Model::from_bytes(state)?))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (Vec<u8>,)) {
        (this.get_type(), (this.get().0.to_bytes(),))
    }

    /// Without a kernel of its own, the table holds kernel values against the training rows, or
    /// against the support vectors.
    #[pyo3(signature = (queries, output, run, against_support = false))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        queries: Table,
        output: &str,
        run: Run,
        against_support: bool,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let output = match output {
            "decisions" => Output::Decisions,
            "scores" => Output::Scores,
            "labels" => Output::Labels,
            "highest score" => Output::HighestScore,
            "probabilities" => Output::Probabilities,
            _ => return Err(invalid!("there is no output named {output:?}").into()),
        };
        let matrix = queries.matrix()?;
        let queries = match self.0.parts().basis {
            Some(_) => Queries::Samples(&matrix),
            None if against_support => Queries::AgainstSupport(&matrix),
            None => Queries::AgainstTraining(&matrix),
        };
        let values = run.detached(py, |control| self.0.predict(queries, output, control))?;
        table(py, values, [matrix.rows(), self.0.width(output)?])
    }

    fn support<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        PyArray1::from_iter(py, self.0.parts().support.iter().map(|&row| row as i32))
    }

    fn support_counts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        let parts = self.0.parts();
        let all = [parts.support.len() as u32];
        let counts = parts.classes.as_ref().map_or(&all[..], |classes| &classes.support_counts);
        PyArray1::from_iter(py, counts.iter().map(|&count| count as i32))
    }

    fn support_vectors<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.parts().basis.as_ref().map(|(_, vectors)| export(py, vectors)).transpose()
    }

    fn is_sparse(&self) -> bool {
        self.0.parts().basis.as_ref().is_some_and(|(_, vectors)| vectors.sparsity().is_some())
    }

    fn dual_coefficients<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (values, rows) = self.0.parts().dual_coefficients()?;
        table(py, values, [rows, self.0.parts().support.len()])
    }

    /// `None` unless the kernel is linear.
    fn hyperplanes<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
        let parts = self.0.parts();
        let linear = parts.basis.as_ref().filter(|b| matches!(b.0.family, Family::Linear { .. }));
        let shape = linear.map(|(_, vectors)| [parts.machines.len(), vectors.columns()]);
        shape.map(|shape| table(py, parts.hyperplanes().flatten().collect(), shape)).transpose()
    }

    fn intercepts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.per_machine(py, |machine| machine.intercept)
    }

    fn tie_margins<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.per_machine(py, DecisionFunction::tie_margin)
    }

    fn renumbered(&self, order: Vec<usize>) -> PyResult<Self> {
        Ok(Self(self.0.renumbered(&order)?))
    }

    fn iterations<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        self.per_machine(py, |machine| machine.certificate.iterations as i64)
    }

    /// Each machine's slope and offset; none if it is not calibrated.
    fn sigmoids(&self) -> Vec<(f64, f64)> {
        let sigmoids = self.0.parts().machines.iter().filter_map(|machine| machine.sigmoid);
        sigmoids.map(|sigmoid| (sigmoid.slope, sigmoid.offset)).collect()
    }

    fn gamma(&self) -> Option<f64> {
        self.0.parts().basis.as_ref().map(|(kernel, _)| kernel.gamma)
    }

    fn proof(&self) -> Summary {
        summary(self.0.parts().certificate())
    }
}

/// The status, the violation, the objective and the duality gap.
pub(super) type Summary = (String, f64, f64, f64);

pub(super) fn summary(certificate: Certificate) -> Summary {
    (
        format!("{:?}", certificate.status),
        certificate.violation,
        certificate.objective,
        certificate.duality_gap,
    )
}
