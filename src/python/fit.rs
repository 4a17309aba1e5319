//! Fitting and kernel matrices.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Run;
use super::arrays::{Table, table};
use super::device::PyDevice;
use super::kernel::KernelSpec;
use super::model::PyModel;
use super::specs::{FormulationSpec, LabelSpec};
use crate::error::invalid;
use crate::{Cluster, Options, Samples, Targets, Task};

#[derive(FromPyObject)]
struct OptionSpec {
    tol: f64,
    max_iter: Option<u64>,
    shrinking: bool,
    cache_bytes: Option<usize>,
}

#[derive(FromPyObject)]
struct FunctionSpec {
    samples: usize,
    block: Py<PyAny>,
}

/// Python's `Spread`.
#[derive(FromPyObject)]
struct ClusterSpec {
    starts: Vec<usize>,
    features: usize,
    transport: Py<PyAny>,
}

/// Everything that describes a [`Task`]. With a `kernel` the table holds features, and without one
/// kernel values; with no table there is a `device`, a `cluster`, or a kernel `function`.
#[derive(FromPyObject)]
pub(super) struct TaskSpec<'py> {
    formulation: FormulationSpec,
    table: Option<Table<'py>>,
    kernel: Option<KernelSpec>,
    function: Option<FunctionSpec>,
    cluster: Option<ClusterSpec>,
    device: Option<PyDevice>,
    labels: Option<LabelSpec<'py>>,
    values: Option<PyReadonlyArray1<'py, f64>>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    start: Option<Py<PyModel>>,
    options: OptionSpec,
}

impl TaskSpec<'_> {
    pub(super) fn with_task<T>(
        &self,
        work: impl FnOnce(Task, Options) -> PyResult<T>,
    ) -> PyResult<T> {
        let matrix = self.table.as_ref().map(Table::matrix).transpose()?;
        let (call, send, parsed);
        let samples = match (&matrix, &self.kernel, &self.function, &self.cluster) {
            (Some(matrix), Some(kernel), ..) => {
                parsed = kernel.parse()?;
                Samples::Features(matrix, &parsed.0, parsed.1)
            }
            (Some(matrix), None, ..) => Samples::Precomputed(matrix),
            (None, Some(kernel), _, Some(ClusterSpec { starts, features, transport })) => {
                parsed = kernel.parse()?;
                send = |messages| {
                    Ok(Python::attach(|py| transport.call1(py, (messages,))?.extract(py))?)
                };
                let cluster = Cluster { starts, features: *features, transport: &send };
                Samples::Spread(cluster, &parsed.0, parsed.1)
            }
            (None, Some(kernel), ..) => {
                parsed = kernel.parse()?;
                let device = self.device.as_ref().ok_or(invalid!("a task needs samples"))?;
                Samples::Device(device, &parsed.0, parsed.1)
            }
            (None, _, Some(FunctionSpec { samples, block }), _) => {
                call = |rows: &[u32], columns: &[u32]| Ok(call_kernel(block, rows, columns)?);
                Samples::Function(*samples, &call)
            }
            _ => return Err(invalid!("a task needs samples").into()),
        };
        let targets = match (&self.labels, &self.values) {
            (Some(labels), _) => Targets::Classes(labels.parse()?),
            (None, Some(values)) => Targets::Values(values.as_slice()?),
            (None, None) => Targets::None,
        };
        let weights = self.weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let start = self.start.as_ref().map(|model| &model.get().0);
        let OptionSpec { tol, max_iter, shrinking, cache_bytes } = self.options;
        let task =
            Task { formulation: self.formulation.parse()?, samples, targets, weights, start };
        work(task, Options { tol, max_iter, shrinking, cache_bytes })
    }
}

fn call_kernel(function: &Py<PyAny>, rows: &[u32], columns: &[u32]) -> PyResult<Vec<f64>> {
    Python::attach(|py| {
        let indices = (PyArray1::from_slice(py, rows), PyArray1::from_slice(py, columns));
        let values: PyReadonlyArray1<f64> = function.bind(py).call1(indices)?.extract()?;
        Ok(values.as_slice()?.to_vec())
    })
}

#[pyfunction]
pub(super) fn fit(py: Python, task: TaskSpec, run: Run) -> PyResult<PyModel> {
    task.with_task(|task, options| run.detached(py, |control| task.fit(&options, control)))
        .map(PyModel)
}

/// Fits a function to each of the `targets`, which are labels or values, in place of the task's own.
#[pyfunction]
pub(super) fn fit_each(
    py: Python,
    task: TaskSpec,
    targets: Vec<TargetSpec>,
    run: Run,
) -> PyResult<PyModel> {
    let targets = targets.iter().map(TargetSpec::parse).collect::<PyResult<Vec<_>>>()?;
    task.with_task(|task, options| {
        run.detached(py, |control| task.fit_each(&targets, &options, control))
    })
    .map(PyModel)
}

#[derive(FromPyObject)]
pub(super) enum TargetSpec<'py> {
    Values(PyReadonlyArray1<'py, f64>),
    Labels(LabelSpec<'py>),
}

impl TargetSpec<'_> {
    fn parse(&self) -> PyResult<Targets<'_>> {
        Ok(match self {
            Self::Values(values) => Targets::Values(values.as_slice()?),
            Self::Labels(labels) => Targets::Classes(labels.parse()?),
        })
    }
}

/// The γ that a fit would use, once the data has passed its checks.
#[pyfunction]
pub(super) fn gamma(py: Python, task: TaskSpec, run: Run) -> PyResult<Option<f64>> {
    let kernel = task.with_task(|task, _| run.detached(py, |control| task.kernel(control)))?;
    Ok(kernel.map(|kernel| kernel.gamma))
}

#[pyfunction]
pub(super) fn gram<'py>(
    py: Python<'py>,
    kernel: KernelSpec,
    x: Table,
    z: Table,
    run: Run,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (x, z, (family, gamma)) = (x.matrix()?, z.matrix()?, kernel.parse()?);
    let kernel = family.with_gamma(gamma, x.columns(), &|_| Ok(crate::Moments::default()))?;
    table(py, run.detached(py, |control| kernel.gram(&x, &z, control))?, [x.rows(), z.rows()])
}
