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
pub(crate) use start::choose_start;
pub(crate) use task::check_weights;

use crate::backend::cluster::Link;
use crate::control::Control;
use crate::error::Result;
use crate::matrix::Budget;
use crate::model::Model;
use crate::parallel;
use crate::solver::smo::Settings;

impl Task<'_> {
    /// Trains the model.
    pub fn fit(&self, options: &Options, control: &Control) -> Result<Model> {
        options.check()?;
        self.check()?;
        parallel::run(control, self.operations(), || {
            let set = TrainingSet::new(self)?;
            let link = match self.samples {
                Samples::Spread(cluster, ..) => Some(Link::new(cluster, &set.rows, control)),
                _ => None,
            };
            control.check()?;
            let kernel = set.kernel(self.samples, link.as_ref())?;
            let source = match link.as_ref().zip(kernel) {
                Some((link, kernel)) => link.source(kernel)?,
                None => set.source(self, kernel, Budget::new(options.cache_bytes), control)?,
            };
            let settings =
                Settings { host: link.as_ref().map(|link| link as _), ..options.settings() };
            let (splits, calibrator) = (set.splits(), Calibrator::new(self, &set));
            control.report(|progress| progress.problems = splits.len());
            let machines = parallel::map(splits.into_iter().enumerate(), |(index, split)| {
                let mut problem = match set.problem(self.formulation, split) {
                    Ok(problem) => problem,
                    Err(constant) => {
                        return Ok((constant, calibrator.as_ref().map(|_| Default::default())));
                    }
                };
                let earlier = start::earlier_machine(self, &set, index);
                choose_start(self, (&set, &source), &mut problem, earlier, &settings, control)?;
                let solved = match &calibrator {
                    Some(calibrator) => calibrator.solve(&problem, &source, &settings, control)?,
                    None => (problem.solve(&source, &settings, control)?, None),
                };
                control.report(|progress| progress.solved += 1);
                Ok(solved)
            })?;
            let centre = source.centre.clone();
            drop(source);
            assemble::model(self, &set, (kernel, link.as_ref()), centre, machines)
        })
    }
}
