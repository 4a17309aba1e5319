//! The trials of a linear machine. Each is a plain fit in which the held-out rows have no weight.

use super::fold::{Rows, Training};
use super::{Batch, Fold, Trial, by_machine};
use crate::control::Control;
use crate::data::Matrix;
use crate::error::{Error, Result, invalid};
use crate::formulation::Formulation;
use crate::model::{Model, Output, Queries};
use crate::parallel;
use crate::solver::Status;
use crate::solver::linear::Penalty;
use crate::train::{LinearLoss, LinearTask, Targets};

/// The same task with the C and ε of its kernel counterpart.
pub(super) fn with_machine(task: LinearTask, machine: Formulation) -> Result<LinearTask> {
    match (machine, task.loss) {
        (Formulation::Svr { c, epsilon }, LinearLoss::Tube { values, squared, .. }) => {
            Ok(LinearTask { c, loss: LinearLoss::Tube { values, epsilon, squared }, ..task })
        }
        (Formulation::CSvc { c }, _) if task.formulation().is_classifier() => {
            Ok(LinearTask { c, ..task })
        }
        _ => Err(invalid!("{machine:?} does not suit this linear task")),
    }
}

pub(super) struct LinearFolds<'a> {
    pub(super) batch: &'a Batch<'a>,
    pub(super) task: LinearTask<'a>,
    pub(super) tol: f64,
    pub(super) max_iter: Option<u64>,
    pub(super) control: &'a Control<'a>,
}

impl LinearFolds<'_> {
    /// The trials by machine, then by fold.
    pub(super) fn run(&self) -> Result<Vec<Trial>> {
        self.task.samples.check_finite()?;
        let wholes = self.fit_wholes()?;
        let by_fold = parallel::map(self.batch.folds, |fold| {
            let (training, held_out) =
                (self.rows().training(fold), self.task.samples.select(fold.held_out)?);
            let by_path = parallel::map(self.batch.paths.iter().enumerate(), |(number, path)| {
                let mut earlier = None;
                let step = |(step, &machine): (usize, &Formulation)| {
                    let whole = wholes.get(number).map(|path| &path[step]);
                    let trial = match self.unchanged_by(whole, fold, &held_out, &training)? {
                        Some(whole) => self.trial(whole, &held_out, &training),
                        None => self.fit(machine, &training, earlier.as_ref()).and_then(|model| {
                            self.trial(earlier.insert(model), &held_out, &training)
                        }),
                    };
                    self.control.finish_in_batch(1);
                    Trial::or_failure(trial)
                };
                path.iter().enumerate().map(step).collect::<Result<Vec<_>>>()
            })?;
            Ok(by_path.into_iter().flatten().collect())
        })?;
        Ok(by_machine(by_fold))
    }

    fn rows(&self) -> Rows<'_> {
        let (count, weights) = (self.task.samples.rows(), self.task.weights);
        Rows { count, targets: self.task.targets(), weights, balanced: self.batch.balanced }
    }

    fn fit(
        &self,
        machine: Formulation,
        training: &Training,
        start: Option<&Model>,
    ) -> Result<Model> {
        let task = with_machine(self.task, machine)?.with_targets(training.targets());
        let task = LinearTask { weights: Some(&training.weights), start, ..task };
        task.fit(self.tol, self.max_iter, self.control)
    }

    fn trial(&self, model: &Model, held_out: &Matrix, training: &Training) -> Result<Trial> {
        let predict =
            |&output: &Output| model.predict(Queries::Samples(held_out), output, self.control);
        Ok(Trial {
            outputs: self.batch.outputs.iter().map(predict).collect::<Result<_>>()?,
            certificate: model.certificate().unwrap_or_default(),
            lacks_class: training.lacks_class(),
            failure: None,
        })
    }

    /// For leave-one-out of a machine that has only one optimum, the fits on all rows, by path.
    fn fit_wholes(&self) -> Result<Vec<Vec<Model>>> {
        let is_unique = self.task.penalty == Penalty::L2
            && matches!(self.task.loss, LinearLoss::Hinge { squared: true, .. });
        let leaves_one_out = self.batch.folds.iter().all(|fold| fold.lone_row().is_some());
        if !is_unique || !leaves_one_out || self.batch.balanced {
            return Ok(Vec::new());
        }
        let everything = self.rows().training(&Fold::default());
        let fit = |&machine: &Formulation| self.fit(machine, &everything, None);
        match parallel::map(self.batch.paths, |path| parallel::map(path, fit)) {
            Err(Error::Invalid(_)) => Ok(Vec::new()),
            other => other,
        }
    }

    /// The fit on all rows, if the one row that the fold leaves out has no loss in it. That row adds
    /// nothing to the objective or its gradient, so the fit is as near to optimal without it.
    fn unchanged_by<'m>(
        &self,
        whole: Option<&'m Model>,
        fold: &Fold,
        held_out: &Matrix,
        training: &Training,
    ) -> Result<Option<&'m Model>> {
        let (Some(whole), Some(row), Targets::Classes(labels)) =
            (whole, fold.lone_row(), training.targets())
        else {
            return Ok(None);
        };
        let values = whole.predict(Queries::Samples(held_out), Output::Decisions, self.control)?;
        let splits = whole.classes().into_iter().flat_map(|classes| classes.splits());
        let sign = |positive| if labels.labels[row] as usize == positive { 1.0 } else { -1.0 };
        let has_no_loss =
            splits.zip(values).all(|(split, value)| sign(split.positive) * value > 1.0);
        let is_optimal = whole.certificate().is_some_and(|own| own.status == Status::Converged);
        Ok(Some(whole).filter(|_| has_no_loss && is_optimal && !training.lacks_class()))
    }
}
