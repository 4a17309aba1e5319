//! Fits a sigmoid to each function's cross-validated decision values.

use super::set::TrainingSet;
use super::{Labels, LinearTask, Posed, SetSolver, Targets, Task};
use crate::backend::{Backend, Samples};
use crate::calibration::Sigmoid;
use crate::control::Control;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::{Family, Gamma};
use crate::model::{Model, Multiclass, Output, Queries};
use crate::parallel;
use crate::solver::smo::Settings;

const FOLDS: usize = 3;
/// Held-out samples of each side that suffice. Two parameters that are fitted to n samples cost
/// about 1/n in log loss, so further folds could gain no more than 0.001.
const ENOUGH_HELD_OUT: usize = 500;
/// A sigmoid over many decision values does not notice errors of this size in them.
const FOLD_TOLERANCE: f64 = 0.02;
/// The same for a linear machine, as a relative duality gap.
const LINEAR_FOLD_GAP: f64 = 1e-3;
/// A sample is *common* if it has this many times its class's median weight, or else this share of
/// its class's whole weight.
const COMMON_MULTIPLE: f64 = 8.0;
const COMMON_SHARE: f64 = 0.02;

pub(crate) struct Calibrator<'a> {
    set: &'a TrainingSet,
    /// The fold that holds each sample out.
    ///
    /// A common sample has `None`, and each fold holds out a part of its weight. New data will
    /// repeat it too, so a machine that has never seen it would misjudge the real one.
    folds: Vec<Option<u8>>,
}

impl<'a> Calibrator<'a> {
    /// Deals each class's samples to the folds in a random order. Where samples have features, the
    /// order comes from those, so that shuffling the rows changes nothing.
    pub(crate) fn new(task: &Task, backend: &dyn Backend, set: &'a TrainingSet) -> Option<Self> {
        let seed = task.labels()?.calibration?;
        let rank = |&sample: &usize| {
            fastrand::Rng::with_seed(
                seed ^ backend.fingerprint(set.rows[sample]).unwrap_or(sample as u64),
            )
            .u64(..)
        };
        let mut folds = vec![None; set.rows.len()];
        for span in (0..set.class_starts.len() - 1)
            .map(|class| set.samples_of(class))
            .filter(|span| !span.is_empty())
        {
            let mut weights = set.weights[span.clone()].to_vec();
            let median = *weights.select_nth_unstable_by(span.len() / 2, f64::total_cmp).1;
            let least_common = (COMMON_MULTIPLE * median)
                .min(COMMON_SHARE * weights.iter().sum::<f64>())
                .max(FOLDS as f64);
            let mut samples = Vec::from_iter(span.filter(|&k| set.weights[k] < least_common));
            samples.sort_by_cached_key(rank);
            samples
                .into_iter()
                .zip((0..FOLDS as u8).cycle())
                .for_each(|(k, fold)| folds[k] = Some(fold));
        }
        Some(Self { set, folds })
    }

    /// A sigmoid for the function of each split, which is the optimum of its formulation.
    pub(crate) fn sigmoids(
        &self,
        trainer: &SetSolver,
        formulations: &[Formulation],
        fitted: &[Fitted],
        settings: Settings,
    ) -> Result<Vec<Sigmoid>> {
        // A small fit's folds are solved exactly, so that the order of the rows leaves no trace.
        let certify = self.set.rows.len() <= trainer.control.tuning.kernel.largest_small_problem;
        let tol = if certify { settings.tol } else { settings.tol.max(FOLD_TOLERANCE) };
        let settings = Settings { tol, certify, ..settings };
        trainer.control.report(|progress| progress.problems += fitted.len());
        parallel::map(
            self.set.splits().into_iter().zip(formulations.iter().zip(fitted)),
            |(split, (&formulation, fitted))| {
                let sigmoid = match self.set.pose(formulation, split) {
                    Posed::Problem(problem) => self.sigmoid(trainer, &problem, fitted, settings)?,
                    Posed::Constant(_) => Sigmoid::default(),
                };
                trainer.control.report(|progress| progress.solved += 1);
                Ok(sigmoid)
            },
        )
    }

    fn sigmoid(
        &self,
        trainer: &SetSolver,
        problem: &Problem,
        fitted: &Fitted,
        settings: Settings,
    ) -> Result<Sigmoid> {
        let needed = self.folds_needed(problem);
        let parts = if needed > 0 {
            parallel::map(0..needed, |fold| self.hold_out(trainer, problem, fold, settings))?
        } else {
            // There are too few samples to hold any out. The sigmoid's pseudo-samples keep it modest.
            let weights = problem.samples.iter().map(|&k| self.set.weights[k as usize]).collect();
            vec![(
                trainer.decisions(fitted, &problem.samples)?,
                Problem { weights, ..problem.clone() },
            )]
        };
        let (mut decisions, mut targets, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (values, held) in parts {
            decisions.extend(values);
            targets.extend(held.targets);
            weights.extend(held.weights);
        }
        Ok(Sigmoid::fit(&decisions, &targets, &weights))
    }

    /// The folds that it takes to hold out enough of each side, or all of them. It is zero if some
    /// fold would have none of a side.
    fn folds_needed(&self, problem: &Problem) -> u8 {
        let filled = |sign: f64| -> usize {
            let own = problem.samples.iter().zip(&problem.targets).filter(|own| *own.1 == sign);
            own.map(|(&k, _)| if self.folds[k as usize].is_some() { 1 } else { FOLDS }).sum()
        };
        match filled(1.0).min(filled(-1.0)) / FOLDS {
            0 => 0,
            in_each => ENOUGH_HELD_OUT.div_ceil(in_each).min(FOLDS) as u8,
        }
    }

    /// The share of a sample's weight that a fold holds out.
    fn share(&self, sample: u32, fold: u8) -> f64 {
        self.folds[sample as usize].map_or(1.0 / FOLDS as f64, |own| f64::from(own == fold))
    }

    /// A fold's samples, with the weights that it holds out, and their decision values from a
    /// machine that was fitted from scratch without those.
    fn hold_out(
        &self,
        trainer: &SetSolver,
        problem: &Problem,
        fold: u8,
        settings: Settings,
    ) -> Result<(Vec<f64>, Problem)> {
        let share = |sample: u32| self.share(sample, fold);
        let mut held = problem.subset(|position| share(problem.samples[position]) > 0.0);
        held.weights =
            held.samples.iter().map(|&k| share(k) * self.set.weights[k as usize]).collect();
        let mut rest = problem.subset(|position| share(problem.samples[position]) < 1.0);
        rest.weights
            .iter_mut()
            .zip(&rest.samples)
            .for_each(|(weight, &k)| *weight *= 1.0 - share(k));
        if let Formulation::NuSvc { nu } = rest.formulation {
            rest.formulation =
                Formulation::NuSvc { nu: nu.min(Problem::largest_nu(rest.class_weights())) };
        }
        // A fold may have no margin where the whole set has one, and then it says nothing.
        let fitted = trainer.try_solve(&rest, settings)?.unwrap_or(Fitted::constant(0.0));
        Ok((trainer.decisions(&fitted, &held.samples)?, held))
    }
}

impl LinearTask<'_> {
    /// A sigmoid for each function of the `model` that this task gave, on the folds that a kernel
    /// machine would draw. There are none unless its labels ask for calibration.
    pub fn sigmoids(
        &self,
        model: &Model,
        tol: f64,
        max_iter: Option<u64>,
        control: &Control,
    ) -> Result<Vec<Sigmoid>> {
        let Targets::Classes(labels @ Labels { calibration: Some(_), .. }) = self.targets() else {
            return Ok(Vec::new());
        };
        let task = Task {
            formulation: self.formulation(),
            samples: Samples::Features(
                self.samples,
                &Family::Linear { constant: 0.0 },
                Gamma::Auto,
            ),
            targets: Targets::Classes(Labels { multiclass: Multiclass::OneVsRest, ..labels }),
            weights: self.weights,
            start: None,
        };
        let functions = model.functions().len();
        if let Some((_, Some(sigmoid))) = task.lone_class().filter(|_| functions == 1) {
            return Ok(vec![sigmoid]);
        }
        parallel::run(control, self.operations() * FOLDS as f64, || {
            let backend = task.samples.open(control)?;
            let set = TrainingSet::new(&task, &*backend, control)?;
            let calibrator = Calibrator::new(&task, &*backend, &set).expect("it has a seed");
            let samples = set.sample_of_each_row(self.samples.rows());
            let decide = |model: &Model| {
                model.predict(Queries::Samples(self.samples), Output::Decisions, control)
            };
            let needed = |split| match set.pose(task.formulation, split) {
                Posed::Problem(problem) => calibrator.folds_needed(&problem),
                Posed::Constant(_) => 0,
            };
            let needs = Vec::from_iter(set.splits().into_iter().map(needed));
            let count = needs.iter().map(|&need| if need == 0 { FOLDS as u8 } else { need }).max();
            let by_fold = parallel::map(0..count.unwrap_or(0), |fold| {
                let kept = |(row, sample): (usize, &Option<u32>)| {
                    let weight = self.weights.map_or(1.0, |weights| weights[row]);
                    sample.map_or(0.0, |sample| weight * (1.0 - calibrator.share(sample, fold)))
                };
                let weights = Vec::from_iter(samples.iter().enumerate().map(kept));
                if weights.iter().all(|&weight| weight == 0.0) {
                    return decide(model);
                }
                let rest = LinearTask { weights: Some(&weights), start: None, ..*self };
                decide(&rest.fit(tol.max(LINEAR_FOLD_GAP), max_iter, control)?)
            })?;
            parallel::map(set.splits().into_iter().enumerate(), |(index, split)| {
                let Posed::Problem(problem) = set.pose(task.formulation, split) else {
                    // The function of an absent class is far below zero, and so is its logit.
                    return Ok(Sigmoid { slope: 1.0, offset: 0.0 });
                };
                // With too few samples to hold any out, the model's own decisions serve.
                let own = if needs[index] > 0 { None } else { Some(decide(model)?) };
                let (mut decisions, mut targets, mut weights) =
                    (Vec::new(), Vec::new(), Vec::new());
                for (fold, table) in (0..).zip(&by_fold) {
                    let held = problem.samples.iter().zip(&problem.targets);
                    for (&k, &target) in held.filter(|(k, _)| calibrator.share(**k, fold) > 0.0) {
                        let row = set.rows[k as usize] as usize;
                        decisions.push(own.as_ref().unwrap_or(table)[row * functions + index]);
                        targets.push(target);
                        weights.push(calibrator.share(k, fold) * set.weights[k as usize]);
                    }
                }
                Ok(Sigmoid::fit(&decisions, &targets, &weights))
            })
        })
    }
}
