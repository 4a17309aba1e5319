//! Fitting: from the caller's data to problems on one kernel source, and on to a model.

mod assemble;
mod calibrate;
mod linear;
mod set;
mod start;
mod task;

pub use linear::{LinearLoss, LinearTask};
pub use task::{Labels, Options, Samples, Targets, Task};

use calibrate::Calibrator;
pub(crate) use set::TrainingSet;
pub(crate) use start::linear_start;
pub(crate) use task::check_weights;

use crate::control::Control;
use crate::error::Result;
use crate::gram::Budget;
use crate::model::Model;
use crate::parallel;

impl Task<'_> {
    /// Trains the model.
    pub fn fit(&self, options: &Options, control: &Control) -> Result<Model> {
        options.check()?;
        self.check()?;
        parallel::run(control, self.operations(), || {
            let set = TrainingSet::new(self)?;
            let kernel = set.kernel(self.samples)?;
            let source = set.source(self, kernel, Budget::new(options.cache_bytes), control)?;
            let splits = set.splits();
            let (settings, calibrator) = (options.settings(), Calibrator::new(self, &set));
            control.report(|progress| progress.problems = splits.len());
            let machines = parallel::map(splits.into_iter().enumerate(), |(index, split)| {
                let mut problem = match set.problem(self.formulation, split) {
                    Ok(problem) => problem,
                    Err(constant) => {
                        return Ok((constant, calibrator.as_ref().map(|_| Default::default())));
                    }
                };
                start::choose(self, &set, &mut problem, index, &settings, control)?;
                let solved = match &calibrator {
                    Some(calibrator) => calibrator.solve(&problem, &source, &settings, control)?,
                    None => (problem.solve(&source, &settings, control)?, None),
                };
                control.report(|progress| progress.solved += 1);
                Ok(solved)
            })?;
            let centre = source.centre.clone();
            drop(source);
            Ok(assemble::model(self, &set, kernel, centre, machines))
        })
    }
}
