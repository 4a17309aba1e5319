//! One path of machines on one fold, where each fit starts from the one before it.

use super::{Search, Trial};
use crate::error::Result;
use crate::formulation::{Fitted, Formulation};
use crate::parallel;
use crate::solver::smo::Settings;
use crate::train::{Posed, Trainer, TrainingSet};

/// What the folds and paths of one γ share.
pub(super) struct Runner<'a> {
    pub(super) search: &'a Search<'a>,
    pub(super) trainer: &'a Trainer<'a>,
    /// The sample of each row.
    pub(super) samples: &'a [u32],
    pub(super) settings: Settings,
}

impl Runner<'_> {
    /// A trial for each step of the path.
    pub(super) fn follow(
        &self,
        set: &TrainingSet,
        path: &[Formulation],
        held_out: &[u32],
    ) -> Result<Vec<Trial>> {
        let samples = || held_out.iter().map(|&row| self.samples[row as usize]);
        let mut distinct = Vec::from_iter(samples());
        distinct.sort_unstable();
        distinct.dedup();
        let places = Vec::from_iter(samples().map(|own| distinct.partition_point(|&k| k < own)));

        let by_machine = parallel::map(set.splits(), |split| {
            let (mut steps, mut earlier) = (Vec::new(), None);
            for &formulation in path {
                let fitted = match set.pose(formulation, split) {
                    Posed::Problem(mut problem) => {
                        if let Some((before, fitted)) = &earlier {
                            problem
                                .start_from(*before, |sample| Fitted::coefficient(fitted, sample));
                        }
                        self.trainer.solve(&problem, self.settings)?
                    }
                    Posed::Constant(value) => Fitted::constant(value),
                };
                let decisions = self.trainer.decisions(&fitted, &distinct)?;
                steps.push((decisions, fitted.certificate));
                earlier = Some((formulation, fitted));
            }
            Ok(steps)
        })?;
        self.trainer.control.report(|progress| progress.solved += path.len());

        let trial = |step: usize| {
            let machines = by_machine.iter().map(|steps| &steps[step]);
            let decisions = Vec::from_iter(machines.clone().map(|(decisions, _)| &decisions[..]));
            let certificate = machines.map(|&(_, certificate)| certificate).sum();
            self.search.trial(set.classes.as_ref(), &decisions, &places, certificate)
        };
        Ok((0..path.len()).map(trial).collect())
    }
}
