//! Fitting: from the caller's data to problems on one kernel matrix, and on to a model.

mod assemble;
mod calibrate;
mod linear;
mod linear_kernel;
mod set;
mod splits;
mod task;
mod trainer;

use std::mem::discriminant;

use foldhash::HashMap;

use calibrate::Calibrator;
pub use linear::{LinearLoss, LinearTask};
pub(crate) use set::TrainingSet;
pub(crate) use splits::Posed;
pub(crate) use task::check_weights;
pub use task::{Labels, Options, Targets, Task};
pub(crate) use trainer::Trainer;

use crate::control::Control;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::Kernel;
use crate::matrix::Budget;
use crate::model::{Classes, Model};
use crate::parallel;
use crate::solver::Status;
use crate::solver::smo::Settings;

impl Task<'_> {
    /// Trains the model.
    pub fn fit(&self, options: &Options, control: &Control) -> Result<Model> {
        options.check()?;
        self.check()?;
        parallel::run(control, self.operations(), || {
            let backend = self.samples.open(control)?;
            let set = TrainingSet::new(self, &*backend, control)?;
            let (kernel, budget) =
                (backend.kernel(&set.rows, &set.weights)?, Budget::new(options.cache_bytes));
            let trainer =
                Trainer::new(&*backend, &set, kernel.clone(), self.formulation, budget, control)?;
            let (formulations, fitted) = self.solve_all(&set, &trainer, options.settings())?;
            let sigmoids = match Calibrator::new(self, &*backend, &set) {
                Some(calibrator) => {
                    calibrator.sigmoids(&trainer, &formulations, &fitted, options.settings())?
                }
                None => Vec::new(),
            };
            let (linear, recorder) = (trainer.into_linear(), &control.recorder);
            recorder.time("assemble", || {
                assemble::model(self, &*backend, &set, kernel, linear, fitted, &sigmoids)
            })
        })
    }

    /// The built-in kernel that a fit would use, with its γ, once the data has passed its checks.
    pub fn kernel(&self, control: &Control) -> Result<Option<Kernel>> {
        self.check()?;
        parallel::run(control, self.operations(), || {
            let backend = self.samples.open(control)?;
            let set = TrainingSet::new(self, &*backend, control)?;
            backend.kernel(&set.rows, &set.weights)
        })
    }

    /// The function of each split, and the formulation that it is the optimum of.
    ///
    /// If only some splits of a ν-SVC have no margin, those few get a larger ν, so that one pair of
    /// overlapping classes does not cost the caller the whole model.
    fn solve_all(
        &self,
        set: &TrainingSet,
        trainer: &Trainer,
        settings: Settings,
    ) -> Result<(Vec<Formulation>, Vec<Fitted>)> {
        let (splits, control) = (set.splits(), trainer.control);
        control.report(|progress| progress.problems = splits.len());
        let attempts = parallel::map(splits.into_iter().enumerate(), |(index, split)| {
            let mut problem = match set.pose(self.formulation, split) {
                Posed::Problem(problem) => problem,
                Posed::Constant(value) => return Ok(Ok(Fitted::constant(value))),
            };
            self.warm_start(&mut problem, set, index);
            let fitted = trainer.try_solve(&problem, settings)?;
            control.report(|progress| progress.solved += 1);
            Ok(fitted.ok_or(problem))
        })?;
        let any_margin = attempts.iter().flatten().any(|fitted| !fitted.terms.is_empty());
        let solved = parallel::map(attempts, |attempt| match attempt {
            Ok(fitted) => Ok((self.formulation, fitted)),
            Err(problem) if any_margin && !problem.larger_nus().is_empty() => {
                with_larger_nu(problem, trainer, settings)
            }
            Err(problem) => Err(problem.no_margin(&trainer.smo(settings))),
        })?;
        Ok(solved.into_iter().unzip())
    }

    /// Starts from function number `index` of the earlier model, if that has the same functions.
    fn warm_start(&self, problem: &mut Problem, set: &TrainingSet, index: usize) {
        let shape =
            |classes: Option<&Classes>| classes.map(|classes| (classes.len(), classes.is_paired()));
        let Some((model, support)) = self.start.and_then(|model| Some((model, model.support()?)))
        else {
            return;
        };
        if shape(model.classes()) == shape(set.classes.as_ref())
            && discriminant(&model.formulation()) == discriminant(&self.formulation)
        {
            let terms = model.functions()[index].terms.iter();
            let by_row: HashMap<u32, f64> =
                terms.map(|&(k, c)| (support.rows[k as usize], c)).collect();
            let of_sample =
                |sample| set.copies_of(sample).filter_map(|copy| by_row.get(&copy.0)).sum();
            problem.start_from(model.formulation(), of_sample);
        }
    }
}

/// If no ν gives a margin, the classes have the same mean, and the heavier one is the best guess.
fn with_larger_nu(
    mut problem: Problem,
    trainer: &Trainer,
    settings: Settings,
) -> Result<(Formulation, Fitted)> {
    let mut found = None;
    for nu in problem.larger_nus() {
        problem.formulation = Formulation::NuSvc { nu };
        found = trainer.try_solve(&problem, settings)?;
        if found.is_some() {
            break;
        }
    }
    let [positive, negative] = problem.class_weights();
    let mut fitted =
        found.unwrap_or(Fitted::constant((positive - negative) / (positive + negative)));
    fitted.certificate.status = fitted.certificate.status.max(Status::RaisedNu);
    Ok((problem.formulation, fitted))
}
