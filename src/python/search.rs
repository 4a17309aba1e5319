//! Cross-validation.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::Run;
use super::fit::TaskSpec;
use super::records::PyCertificate;
use super::specs::FormulationSpec;
use crate::{Fold, Search};

/// The training weights, the class weights and the held-out rows.
type FoldSpec<'py> =
    (PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, u32>);
/// The predictions, the scores and the certificate.
type TrialSpec<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<f64>>, PyCertificate);

#[pyfunction]
pub(super) fn search<'py>(
    py: Python<'py>,
    task: TaskSpec,
    gammas: Vec<f64>,
    paths: Vec<Vec<FormulationSpec>>,
    folds: Vec<FoldSpec>,
    with_scores: bool,
    run: Run,
) -> PyResult<Vec<TrialSpec<'py>>> {
    let paths = paths.iter().map(|path| path.iter().map(FormulationSpec::parse).collect());
    let paths: Vec<Vec<_>> = paths.collect::<crate::Result<_>>()?;
    let folds = folds.iter().map(|(weights, class_weights, held_out)| {
        let (weights, class_weights) = (weights.as_slice()?, class_weights.as_slice()?);
        Ok(Fold { weights, class_weights, held_out: held_out.as_slice()? })
    });
    let folds: Vec<_> = folds.collect::<PyResult<_>>()?;
    let trials = task.with_task(|task, options| {
        let search = Search { task, gammas: &gammas, paths: &paths, folds: &folds, with_scores };
        run.detached(py, |control| search.run(&options, control))
    })?;
    let convert = |trial: crate::Trial| {
        (
            trial.predictions.into_pyarray(py),
            trial.scores.into_pyarray(py),
            trial.certificate.into(),
        )
    };
    Ok(trials.into_iter().map(convert).collect())
}
