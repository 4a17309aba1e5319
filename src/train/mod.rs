//! Fitting: from the caller's data to problems on one kernel matrix, and on to a model.

mod assemble;
mod calibrate;
mod linear;
mod linear_kernel;
mod set;
mod several;
mod shared;
mod splits;
mod task;
mod trainer;

use std::mem::discriminant;

use foldhash::HashMap;

pub(crate) use calibrate::Calibrator;
pub use linear::{LinearLoss, LinearTask};
pub(crate) use set::TrainingSet;
use shared::SetSolver;
pub(crate) use shared::SharedRows;
pub(crate) use splits::Posed;
pub use task::{Labels, Options, Targets, Task};
pub(crate) use trainer::{Trainer, linear_origin};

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
            let (solver, settings) = (SetSolver::new(&trainer), options.settings());
            control.report(|progress| progress.problems = set.splits().len());
            let start = |problem: &mut Problem, index| self.warm_start(problem, &set, index);
            let (formulations, fitted) = self.solve_all(&set, &solver, settings, start)?;
            let sigmoids = match Calibrator::new(self, &*backend, &set) {
                Some(calibrator) => {
                    calibrator.sigmoids(&solver, &formulations, &fitted, settings)?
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

    /// The function of each split, and the formulation that it is the optimum of. `start` may give
    /// the problem of each numbered split a starting point.
    ///
    /// If only some splits of a ν-SVC have no margin, those few get a larger ν, so that one pair of
    /// overlapping classes does not cost the caller the whole model.
    pub(crate) fn solve_all(
        &self,
        set: &TrainingSet,
        trainer: &SetSolver,
        settings: Settings,
        start: impl Fn(&mut Problem, usize) + Sync,
    ) -> Result<(Vec<Formulation>, Vec<Fitted>)> {
        let (splits, control) = (set.splits(), trainer.control);
        let attempts = parallel::map(splits.into_iter().enumerate(), |(index, split)| {
            let mut problem = match set.pose(self.formulation, split) {
                Posed::Problem(problem) => problem,
                Posed::Constant(value) => return Ok(Ok(Fitted::constant(value))),
            };
            start(&mut problem, index);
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
            Err(problem) => Err(trainer.no_margin(&problem, settings)),
        })?;
        Ok(solved.into_iter().unzip())
    }

    /// Starts from function number `index` of the earlier model, if that has the same functions.
    fn warm_start(&self, problem: &mut Problem, set: &TrainingSet, index: usize) {
        let shape =
            |classes: Option<&Classes>| classes.map(|classes| (classes.len(), classes.is_paired()));
        if self.start.is_some_and(|model| shape(model.classes()) == shape(set.classes.as_ref())) {
            self.start_from_function(problem, set, index);
        }
    }

    /// The same, whatever that function was fitted to.
    fn start_from_function(&self, problem: &mut Problem, set: &TrainingSet, index: usize) {
        if let Some((model, support)) = self.start.and_then(|model| Some((model, model.support()?)))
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
    trainer: &SetSolver,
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
