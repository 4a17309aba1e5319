//! Several targets in one fit, on one kernel matrix.

use super::calibrate::Calibrator;
use super::{Options, SharedRows, Targets, Task, Trainer, TrainingSet, assemble};
use crate::calibration::Sigmoid;
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::formulation::{Fitted, Formulation};
use crate::matrix::Budget;
use crate::model::Model;
use crate::parallel;

impl Task<'_> {
    /// Trains a model with one function for each of the `targets`, which replace the task's own.
    /// They are values, or labels of two classes, and then a positive decision is the second class.
    ///
    /// Each function is that of a plain fit on its target. The model has no [`Model::classes`].
    pub fn fit_each(
        &self,
        targets: &[Targets],
        options: &Options,
        control: &Control,
    ) -> Result<Model> {
        options.check()?;
        self.check_each(targets)?;
        parallel::run(control, self.operations() * targets.len() as f64, || {
            let (backend, shared) =
                (self.samples.open(control)?, SharedRows::new(self.samples.len(), None));
            let weights = self.weights.unwrap_or(&shared.set.weights);
            ensure!(weights.iter().any(|&w| w > 0.0), "all sample weights are zero");
            let (kernel, budget) =
                (backend.kernel(&shared.set.rows, weights)?, Budget::new(options.cache_bytes));
            let trainer = Trainer::new(
                &*backend,
                &shared.set,
                kernel.clone(),
                self.formulation,
                budget,
                control,
            )?;
            let start = self.start.filter(|model| model.functions().len() == targets.len());
            control.report(|progress| progress.problems = targets.len());
            let solved = parallel::map(targets.iter().enumerate(), |(index, &targets)| {
                let task = Task { targets, start, ..*self };
                if let Some(constant) = task.lone_class() {
                    return Ok(constant);
                }
                let set = TrainingSet::new(&task, &*backend, control)?;
                let (solver, settings) = (shared.solver(&trainer, &set), options.settings());
                let (formulations, mut fitted) =
                    task.solve_all(&set, &solver, settings, |problem, _| {
                        task.start_from_function(problem, &set, index);
                    })?;
                let sigmoid = match Calibrator::new(&task, &*backend, &set) {
                    Some(own) => own.sigmoids(&solver, &formulations, &fitted, settings)?.pop(),
                    None => None,
                };
                // The shared samples are the rows themselves, whose bounds have now been applied.
                let mut fitted = fitted.remove(0);
                fitted.terms = assemble::share_among_copies(&set, &fitted);
                fitted.lift_bounds();
                fitted.terms.sort_unstable_by_key(|term| term.0);
                Ok((fitted, sigmoid))
            })?;
            let sigmoids = Vec::from_iter(solved.iter().filter_map(|own| own.1));
            let (fitted, linear) =
                (solved.into_iter().map(|own| own.0).collect(), trainer.into_linear());
            let task = Task { targets: Targets::None, ..*self };
            assemble::model(&task, &*backend, &shared.set, kernel, linear, fitted, &sigmoids)
        })
    }

    fn check_each(&self, targets: &[Targets]) -> Result<()> {
        ensure!(!targets.is_empty(), "y has no columns");
        ensure!(
            !matches!(self.formulation, Formulation::NuSvc { .. })
                && !self.formulation.detects_outliers(),
            "{:?} takes only one target",
            self.formulation
        );
        let calibrates = |targets: &Targets| matches!(targets, Targets::Classes(own) if own.calibration.is_some());
        for own in targets {
            let task = Task { targets: *own, ..*self };
            task.check()?;
            ensure!(
                task.labels().is_none_or(|labels| labels.class_weights.len() == 2),
                "each of several labels must have two classes"
            );
            ensure!(calibrates(own) == calibrates(&targets[0]), "only some labels are calibrated");
        }
        Ok(())
    }

    /// The function of a label that is the same on every row with any weight, as a rare tag may be.
    pub(super) fn lone_class(&self) -> Option<(Fitted, Option<Sigmoid>)> {
        let labels = self.labels()?;
        let counts = |row: &usize| self.weights.is_none_or(|weights| weights[*row] > 0.0);
        let mut seen = (0..labels.labels.len()).filter(counts).map(|row| labels.labels[row]);
        let first = seen.next().filter(|&first| seen.all(|label| label == first))?;
        let sign = if first == 1 { 1.0 } else { -1.0 };
        let sigmoid = labels.calibration.map(|_| Sigmoid::of_lone_class(sign, labels.labels.len()));
        Some((Fitted::constant(sign), sigmoid))
    }
}
