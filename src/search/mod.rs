//! Cross-validation over a grid, on one kernel source for each γ.
//!
//! All folds and values of C share that source. Within a fold, each fit starts from the one before
//! it; no fit starts from another fold, which has seen its held-out rows.

use crate::control::Control;
use crate::data::PANEL;
use crate::error::{Result, ensure};
use crate::formulation::{Formulation, Proof};
use crate::gram::{Budget, Source};
use crate::kernel::Kernel;
use crate::model::winner;
use crate::parallel;
use crate::smo::Settings;
use crate::train::{Options, Samples, Task, TrainingSet, linear_start};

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

/// What one machine, trained on one fold, gives for the held-out rows.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Class numbers, or predicted values.
    pub predictions: Vec<f64>,
    /// If asked for: the decision values of two classes, or each row's score for every class.
    pub scores: Vec<f64>,
    /// How near to its optimum the machine was.
    pub proof: Proof,
}

impl Search<'_> {
    /// The trials by γ, then by fold, then in the order of the paths.
    pub fn run(&self, options: &Options, control: &Control) -> Result<Vec<Trial>> {
        self.check(options)?;
        let machines: usize = self.paths.iter().map(Vec::len).sum();
        let trials = self.gammas.len().max(1) * self.folds.len() * machines;
        control.report(|progress| progress.problems = trials);
        parallel::run(control, self.task.operations() * trials as f64, || {
            let set = TrainingSet::of_every_row(&self.task)?;
            let kernel = set.kernel(self.task.samples, None)?;
            let mut kernels: Vec<_> =
                self.gammas.iter().map(|&gamma| kernel.map(|k| Kernel { gamma, ..k })).collect();
            if kernels.is_empty() {
                kernels.push(kernel);
            }
            let (budget, samples) = (Budget::new(options.cache_bytes), set.sample_of_each_row());
            let settings = Settings { certify: false, ..options.settings() };
            let by_gamma = parallel::map(kernels, |kernel| {
                kernel.as_ref().map_or(Ok(()), Kernel::check)?;
                let source = set.source(&self.task, kernel, budget.clone(), control)?;
                let runner =
                    Runner { search: self, source: &source, samples: &samples, settings, control };
                let jobs = self
                    .folds
                    .iter()
                    .flat_map(|fold| self.paths.iter().map(move |path| (fold, path)));
                parallel::map(jobs, |(fold, path)| {
                    runner.follow(
                        &set.reweighted(fold.weights, fold.class_weights)?,
                        path,
                        fold.held_out,
                    )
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
        for fold in self.folds {
            Task { weights: Some(fold.weights), ..self.task }.check()?;
            crate::train::check_weights("class_weight", fold.class_weights, classes)?;
            ensure!(
                fold.held_out.iter().all(|&row| (row as usize) < rows),
                "cv names a row beyond the {rows} of X"
            );
        }
        Ok(())
    }
}

struct Runner<'a> {
    search: &'a Search<'a>,
    source: &'a Source<'a>,
    /// The sample of each row.
    samples: &'a [u32],
    settings: Settings<'a>,
    control: &'a Control<'a>,
}

impl Runner<'_> {
    /// The trials of one path on one fold.
    fn follow(
        &self,
        set: &TrainingSet,
        path: &[Formulation],
        held_out: &[u32],
    ) -> Result<Vec<Trial>> {
        let Self { source, settings, control, .. } = *self;
        let mut wanted: Vec<u32> = held_out.iter().map(|&row| self.samples[row as usize]).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let by_machine = parallel::map(set.splits(), |split| {
            let mut last: Option<(Formulation, Vec<(u32, f64)>)> = None;
            let step = |&formulation: &Formulation| {
                let fitted = match set.problem(formulation, split) {
                    Err(constant) => constant,
                    Ok(mut problem) => {
                        problem.start = linear_start(
                            &self.search.task,
                            (set, source),
                            &problem,
                            &settings,
                            control,
                        )?;
                        if let Some((earlier, terms)) =
                            last.as_ref().filter(|_| problem.start.is_empty())
                        {
                            let find = |sample| terms.binary_search_by_key(&sample, |term| term.0);
                            problem.start_from(*earlier, |sample| {
                                find(sample).map_or(0.0, |k| terms[k].1)
                            });
                        }
                        problem.solve(source, &settings, control)?
                    }
                };
                let decisions = fitted.decisions(source, fitted.precision, &wanted)?;
                last = Some((formulation, fitted.terms));
                Ok((decisions, fitted.proof))
            };
            path.iter().map(step).collect::<Result<Vec<_>>>()
        })?;
        control.report(|progress| progress.solved += path.len());
        let place =
            |&row: &u32| wanted.partition_point(|&sample| sample < self.samples[row as usize]);
        let places: Vec<usize> = held_out.iter().map(place).collect();
        let trial = |step: usize| {
            let (decisions, proofs): (Vec<&[f64]>, Vec<Proof>) =
                by_machine.iter().map(|path| (&path[step].0[..], path[step].1)).unzip();
            self.read(set, &decisions, &places, proofs.into_iter().sum())
        };
        Ok((0..path.len()).map(trial).collect())
    }

    /// The trial whose machines gave these `decisions`, at the `places` of the held-out rows.
    fn read(
        &self,
        set: &TrainingSet,
        decisions: &[&[f64]],
        places: &[usize],
        proof: Proof,
    ) -> Trial {
        let firsts: Vec<f64> = places.iter().map(|&place| decisions[0][place]).collect();
        let Some(classes) = &set.classes else {
            return Trial { predictions: firsts, scores: Vec::new(), proof };
        };
        let by_class = self.search.with_scores && classes.len() > 2;
        let mut trial = Trial { predictions: Vec::new(), scores: Vec::new(), proof };
        for places in places.chunks(PANEL) {
            let lanes = |values: &&[f64]| {
                std::array::from_fn(|k| places.get(k).map_or(0.0, |&at| values[at]))
            };
            let panel: Vec<[f64; PANEL]> = decisions.iter().map(lanes).collect();
            let votes = classes.scores(&panel, false, |_, _| 0.0);
            trial.predictions.extend((0..places.len()).map(|lane| winner(&votes, lane) as f64));
            if by_class {
                let scores = classes.scores(&panel, true, |_, _| 0.0);
                (0..places.len())
                    .for_each(|lane| trial.scores.extend(scores.iter().map(|s| s[lane])));
            }
        }
        if self.search.with_scores && !by_class {
            trial.scores = firsts;
        }
        trial
    }
}
