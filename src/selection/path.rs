//! One path of machines on one fold, where each fit starts from the one before it.

use super::{Search, Trial};
use crate::control::Control;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::matrix::Source;
use crate::parallel;
use crate::solver::smo::Settings;
use crate::train::{TrainingSet, choose_start};

/// What the folds and paths of one γ share.
pub(super) struct Runner<'a> {
    pub(super) search: &'a Search<'a>,
    pub(super) source: &'a Source<'a>,
    /// The sample of each row.
    pub(super) samples: &'a [u32],
    pub(super) settings: Settings<'a>,
    pub(super) control: &'a Control<'a>,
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
                let fitted = match set.problem(formulation, split) {
                    Ok(problem) => self.solve(set, problem, earlier.as_ref())?,
                    Err(constant) => constant,
                };
                let decisions = fitted.decisions(self.source, fitted.precision, &distinct)?;
                steps.push((decisions, fitted.certificate));
                earlier = Some((formulation, fitted));
            }
            Ok(steps)
        })?;
        self.control.report(|progress| progress.solved += path.len());

        let trial = |step: usize| {
            let machines = by_machine.iter().map(|steps| &steps[step]);
            let decisions = Vec::from_iter(machines.clone().map(|(decisions, _)| &decisions[..]));
            let certificate = machines.map(|&(_, certificate)| certificate).sum();
            self.search.trial(set.classes.as_ref(), &decisions, &places, certificate)
        };
        Ok((0..path.len()).map(trial).collect())
    }

    fn solve(
        &self,
        set: &TrainingSet,
        mut problem: Problem,
        earlier: Option<&(Formulation, Fitted)>,
    ) -> Result<Fitted> {
        let Self { search, source, settings, control, .. } = *self;
        let earlier =
            earlier.map(|(formulation, fitted)| (*formulation, |k| fitted.coefficient(k)));
        choose_start(&search.task, (set, source), &mut problem, earlier, &settings, control)?;
        problem.solve(source, &settings, control)
    }
}
