//! Fits a machine together with a sigmoid on its cross-validated decision values.

use super::set::TrainingSet;
use super::{Samples, Task};
use crate::calibration::Sigmoid;
use crate::control::Control;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::matrix::{Precision, Source};
use crate::parallel;
use crate::solver::smo::Settings;

const FOLDS: usize = 3;
/// A sigmoid over many decision values does not notice errors of this size in them.
const FOLD_TOLERANCE: f64 = 0.02;

pub(super) struct Calibrator<'a> {
    /// The fold that holds each sample out.
    folds: Vec<u8>,
    weights: &'a [f64],
}

impl<'a> Calibrator<'a> {
    /// Deals each class's samples to the folds in a random order. Where samples have features, the
    /// order comes from those, so that shuffling the rows changes nothing.
    pub(super) fn new(task: &Task, set: &'a TrainingSet) -> Option<Self> {
        let seed = task.labels()?.calibration?;
        let rank = |&sample: &usize| {
            let identity = match task.samples {
                Samples::Features(matrix, ..) => {
                    matrix.row(set.rows[sample] as usize).fingerprint()
                }
                _ => sample as u64,
            };
            fastrand::Rng::with_seed(seed ^ identity).u64(..)
        };
        let mut folds = vec![0; set.rows.len()];
        for class in 0..set.class_starts.len() - 1 {
            let mut samples = Vec::from_iter(set.samples_of(class));
            samples.sort_by_cached_key(rank);
            samples.into_iter().zip((0..FOLDS as u8).cycle()).for_each(|(k, fold)| folds[k] = fold);
        }
        Some(Self { folds, weights: &set.weights })
    }

    pub(super) fn solve<'s>(
        &self,
        problem: &Problem,
        source: &'s Source<'s>,
        settings: &Settings<'s>,
        control: &'s Control<'s>,
    ) -> Result<(Fitted, Option<Sigmoid>)> {
        let fitted = problem.solve(source, settings, control)?;
        let positives = problem.targets.iter().filter(|&&target| target > 0.0).count();
        let decisions = if positives.min(problem.samples.len() - positives) >= FOLDS {
            let tol = settings.tol.max(FOLD_TOLERANCE);
            self.held_out(problem, source, &Settings { tol, certify: false, ..*settings }, control)?
        } else {
            // Too few to hold any out. The sigmoid's pseudo-samples keep it modest.
            fitted.decisions(source, Precision::Double, &problem.samples)?
        };
        let weights: Vec<f64> = problem.samples.iter().map(|&k| self.weights[k as usize]).collect();
        Ok((fitted, Some(Sigmoid::fit(&decisions, &problem.targets, &weights))))
    }

    /// Each sample's decision value from a machine that was fitted, from scratch, without it.
    fn held_out<'s>(
        &self,
        problem: &Problem,
        source: &'s Source<'s>,
        settings: &Settings<'s>,
        control: &'s Control<'s>,
    ) -> Result<Vec<f64>> {
        let fold_of = |position: usize| self.folds[problem.samples[position] as usize] as usize;
        let mut by_fold = parallel::map(0..FOLDS, |fold| {
            let held = problem.subset(|position| fold_of(position) == fold).samples;
            let mut rest = problem.subset(|position| fold_of(position) != fold);
            rest.start.clear();
            if let Formulation::NuSvc { nu } = rest.formulation {
                let nu = nu.min(Problem::largest_nu(rest.class_weights()));
                rest.formulation = Formulation::NuSvc { nu };
            }
            // A fold may have no margin where the whole set has one; it then says nothing.
            let fitted =
                rest.try_solve(source, settings, control)?.unwrap_or(Fitted::constant(0.0));
            Ok(fitted.decisions(source, fitted.precision, &held)?.into_iter())
        })?;
        Ok((0..problem.samples.len())
            .filter_map(|position| by_fold[fold_of(position)].next())
            .collect())
    }
}
