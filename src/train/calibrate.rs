//! Fits a sigmoid to each function's cross-validated decision values.

use super::set::TrainingSet;
use super::{Posed, Task, Trainer};
use crate::backend::Backend;
use crate::calibration::Sigmoid;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::parallel;
use crate::solver::smo::Settings;

const FOLDS: usize = 3;
/// A sigmoid over many decision values does not notice errors of this size in them.
const FOLD_TOLERANCE: f64 = 0.02;
/// A sample is *common* if it has this many times its class's median weight, or else this share of
/// its class's whole weight.
const COMMON_MULTIPLE: f64 = 8.0;
const COMMON_SHARE: f64 = 0.02;

pub(super) struct Calibrator<'a> {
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
    pub(super) fn new(task: &Task, backend: &dyn Backend, set: &'a TrainingSet) -> Option<Self> {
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
    pub(super) fn sigmoids(
        &self,
        trainer: &Trainer,
        formulations: &[Formulation],
        fitted: &[Fitted],
        settings: Settings,
    ) -> Result<Vec<Sigmoid>> {
        let settings =
            Settings { tol: settings.tol.max(FOLD_TOLERANCE), certify: false, ..settings };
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
        trainer: &Trainer,
        problem: &Problem,
        fitted: &Fitted,
        settings: Settings,
    ) -> Result<Sigmoid> {
        let folds_filled = |sign: f64| -> usize {
            let own =
                problem.samples.iter().zip(&problem.targets).filter(|sample| *sample.1 == sign);
            own.map(|(&sample, _)| if self.folds[sample as usize].is_some() { 1 } else { FOLDS })
                .sum()
        };
        let parts = if folds_filled(1.0).min(folds_filled(-1.0)) >= FOLDS {
            parallel::map(0..FOLDS as u8, |fold| self.hold_out(trainer, problem, fold, settings))?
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

    /// A fold's samples, with the weights that it holds out, and their decision values from a
    /// machine that was fitted from scratch without those.
    fn hold_out(
        &self,
        trainer: &Trainer,
        problem: &Problem,
        fold: u8,
        settings: Settings,
    ) -> Result<(Vec<f64>, Problem)> {
        let share = |sample: u32| {
            self.folds[sample as usize].map_or(1.0 / FOLDS as f64, |own| f64::from(own == fold))
        };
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
