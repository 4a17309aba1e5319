//! Cross-validation over a grid, on one kernel matrix for each γ.
//!
//! All folds and values of C share that matrix. Within a fold, each fit starts from the one before
//! it; no fit starts from another fold, which has seen its held-out rows.

mod path;
mod trial;

use path::Runner;
pub use trial::Trial;

use crate::backend::Samples;
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::formulation::Formulation;
use crate::matrix::Budget;
use crate::parallel;
use crate::solver::smo::Settings;
use crate::train::{Options, Task, Trainer, TrainingSet, check_weights};

/// One split of the rows.
#[derive(Clone, Copy)]
pub struct Fold<'a> {
    /// Each row's weight in training, which is zero if it is held out.
    pub weights: &'a [f64],
    /// A factor on C for each class; one number for a regression.
    pub class_weights: &'a [f64],
    /// The rows to predict.
    pub held_out: &'a [u32],
}

/// A grid of C-SVC or SVR machines, and the folds to try them on.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The samples and their targets. The folds supply the weights.
    pub task: Task<'a>,
    /// Values for the kernel's γ; if there are none, the task's kernel is used as it is.
    pub gammas: &'a [f64],
    /// The machines, as paths of similar ones: by rising C, say.
    pub paths: &'a [Vec<Formulation>],
    /// The splits.
    pub folds: &'a [Fold<'a>],
    /// Whether to return a classifier's scores beside its labels.
    pub with_scores: bool,
}

impl Search<'_> {
    /// The trials by γ, then by fold, then in the order of the paths.
    pub fn run(&self, options: &Options, control: &Control) -> Result<Vec<Trial>> {
        self.check(options)?;
        let machines: usize = self.paths.iter().map(Vec::len).sum();
        let trials = self.gammas.len().max(1) * self.folds.len() * machines;
        control.report(|progress| progress.problems = trials);
        parallel::run(control, self.task.operations() * trials as f64, || {
            let backend = self.task.samples.open(control)?;
            let set = TrainingSet::of_every_row(&self.task, &*backend, control)?;
            let kernel = backend.kernel(&set.rows, &set.weights)?;
            let mut kernels: Vec<_> =
                self.gammas.iter().map(|&gamma| self.task.samples.kernel_at(gamma)).collect();
            if kernels.is_empty() {
                kernels.push(kernel);
            }
            let (budget, samples) = (Budget::new(options.cache_bytes), set.sample_of_each_row());
            let settings = Settings { certify: false, ..options.settings() };
            let by_gamma = parallel::map(kernels, |kernel| {
                let trainer = Trainer::new(
                    &*backend,
                    &set,
                    kernel,
                    self.task.formulation,
                    budget.clone(),
                    control,
                )?;
                let runner =
                    Runner { search: self, trainer: &trainer, samples: &samples, settings };
                let with_paths = |fold| self.paths.iter().map(move |path| (fold, path));
                parallel::map(self.folds.iter().flat_map(with_paths), |(fold, path)| {
                    let set = set.reweighted(fold.weights, fold.class_weights)?;
                    runner.follow(&set, path, fold.held_out)
                })
            })?;
            Ok(by_gamma.into_iter().flatten().flatten().collect())
        })
    }

    fn check(&self, options: &Options) -> Result<()> {
        options.check()?;
        ensure!(
            !matches!(self.task.samples, Samples::Spread(..)),
            "a search needs its samples in this process"
        );
        for &formulation in self.paths.iter().flatten() {
            let supported =
                matches!(formulation, Formulation::CSvc { .. } | Formulation::Svr { .. });
            ensure!(supported, "a search takes C-SVC and SVR machines, not {formulation:?}");
            formulation.check()?;
            ensure!(
                formulation.is_classifier() == self.task.formulation.is_classifier(),
                "{formulation:?} does not suit the targets"
            );
        }
        let (rows, classes) =
            (self.task.samples.len(), self.task.labels().map_or(1, |l| l.class_weights.len()));
        Task { weights: None, ..self.task }.check()?;
        for fold in self.folds {
            check_weights("sample_weight", fold.weights, rows)?;
            check_weights("class_weight", fold.class_weights, classes)?;
            ensure!(
                fold.held_out.iter().all(|&row| (row as usize) < rows),
                "cv names a row beyond the {rows} of X"
            );
        }
        Ok(())
    }
}
