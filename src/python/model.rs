//! The fitted model.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::Run;
use super::arrays::{Table, export, table};
use super::records::{Outline, PyCertificate};
use crate::error::invalid;
use crate::{Basis, Classes, DecisionFunction, Model, Output, Queries, Status};

#[pyclass(frozen, name = "Model", module = "svmrs._core")]
pub(super) struct PyModel(pub(super) Model);

impl PyModel {
    fn per_function<'py, T: numpy::Element>(
        &self,
        py: Python<'py>,
        value: impl Fn(&DecisionFunction) -> T,
    ) -> Bound<'py, PyArray1<T>> {
        PyArray1::from_iter(py, self.0.functions().iter().map(value))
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
        let output = parse_output(output)?;
        let matrix = queries.matrix()?;
        let queries = match self.0.basis() {
            Basis::Precomputed if against_support => Queries::AgainstSupport(&matrix),
            Basis::Precomputed => Queries::AgainstTraining(&matrix),
            _ => Queries::Samples(&matrix),
        };
        let values = run.detached(py, |control| self.0.predict(queries, output, control))?;
        table(py, values, [matrix.rows(), self.0.width(output)?])
    }

    /// The `output` of each query, from its sums of kernel values. The table has a row for each
    /// function, and lacks the intercepts.
    fn read_sums<'py>(
        &self,
        py: Python<'py>,
        sums: PyReadonlyArray2<f64>,
        output: &str,
        run: Run,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (output, sums) = (parse_output(output)?, sums.as_array());
        if sums.nrows() != self.0.functions().len() {
            return Err(invalid!("the sums need a row for each function").into());
        }
        let mut values = Vec::from_iter(sums.iter().copied());
        let read =
            run.detached(py, |control| self.0.read_decisions(&mut values, output, control))?;
        table(py, read, [sums.ncols(), self.0.width(output)?])
    }

    fn support<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        let rows = self.0.support().map_or(&[][..], |support| &support.rows);
        PyArray1::from_iter(py, rows.iter().map(|&row| row as i32))
    }

    fn support_counts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        let all = [self.0.vector_count() as u32];
        let counts = self.0.classes().map_or(&all[..], |classes| &classes.support_counts);
        PyArray1::from_iter(py, counts.iter().map(|&count| count as i32))
    }

    fn support_vectors<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.basis().expansion().map(|expansion| export(py, &expansion.vectors)).transpose()
    }

    fn is_sparse(&self) -> bool {
        self.0.basis().expansion().is_some_and(|expansion| expansion.vectors.sparsity().is_some())
    }

    fn dual_coefficients<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (values, rows) = self.0.dual_coefficients()?;
        table(py, values, [rows, self.0.vector_count()])
    }

    /// `None` unless the model is linear.
    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.weights()?.map(|weights| export(py, &weights)).transpose()
    }

    fn tie_order(&self) -> Vec<u32> {
        self.0.classes().map(|classes| classes.tie_order.clone()).unwrap_or_default()
    }

    /// The numbers of the functions whose ν had to be raised.
    fn raised_nu(&self) -> Vec<usize> {
        let raised = |k: &usize| {
            self.0.functions()[*k].certificate.is_some_and(|own| own.status == Status::RaisedNu)
        };
        (0..self.0.functions().len()).filter(raised).collect()
    }

    fn intercepts<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.per_function(py, |function| function.intercept)
    }

    fn tie_margins<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.per_function(py, DecisionFunction::tie_margin)
    }

    fn renumbered(&self, order: Vec<usize>) -> PyResult<Self> {
        Ok(Self(self.0.renumbered(&order)?))
    }

    fn iterations<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        self.per_function(py, |function| {
            function.certificate.map_or(0, |own| own.iterations as i64)
        })
    }

    /// Each function's slope and offset; none if it is not calibrated.
    fn sigmoids(&self) -> Vec<(f64, f64)> {
        let sigmoids = self.0.functions().iter().filter_map(|function| function.sigmoid);
        sigmoids.map(|sigmoid| (sigmoid.slope, sigmoid.offset)).collect()
    }

    fn with_intercept(&self, intercept: f64) -> PyResult<Self> {
        Ok(Self(self.0.with_intercept(intercept)?))
    }

    fn radius(&self) -> Option<f64> {
        self.0.radius()
    }

    fn has_own_term(&self) -> bool {
        self.0.has_own_term()
    }

    fn outline(&self) -> Outline {
        Outline::of(&self.0)
    }

    fn certificate(&self) -> Option<PyCertificate> {
        self.0.certificate().map(Into::into)
    }

    /// The half-width of a regression's tube, if the model knows it.
    fn epsilon(&self) -> Option<f64> {
        self.0.functions().first()?.epsilon
    }

    /// The positive and the negative class of each function of a classifier.
    fn splits(&self) -> Vec<(usize, Option<usize>)> {
        let splits = self.0.classes().into_iter().flat_map(Classes::splits);
        splits.map(|split| (split.positive, split.negative)).collect()
    }

    /// A CSR matrix with a row for each function and a column for each vector.
    fn coefficients<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (mut vectors, mut values, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for function in self.0.functions() {
            for &(vector, value) in function.terms.iter().filter(|term| term.1 != 0.0) {
                vectors.push(vector as i64);
                values.push(value);
            }
            starts.push(values.len() as i64);
        }
        let shape = (self.0.functions().len(), self.0.vector_count());
        (values.into_pyarray(py), vectors.into_pyarray(py), starts.into_pyarray(py), shape)
            .into_bound_py_any(py)
    }
}

pub(super) fn parse_output(output: &str) -> crate::Result<Output> {
    Ok(match output {
        "decisions" => Output::Decisions,
        "scores" => Output::Scores,
        "labels" => Output::Labels,
        "highest score" => Output::HighestScore,
        "probabilities" => Output::Probabilities,
        _ => return Err(invalid!("there is no output named {output:?}")),
    })
}
