//! Several training sets on one kernel matrix: the folds of a batch, or the targets of one fit.

use super::{Labels, Trainer, TrainingSet};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::formulation::{Fitted, Formulation, Problem};
use crate::solver::smo::Settings;

/// Every row as a sample of its own, since rows that one set merges may differ in another.
pub(crate) struct SharedRows {
    /// What a [`Trainer`] is built on.
    pub(crate) set: TrainingSet,
    /// The sample of each row.
    samples: Vec<u32>,
}

impl SharedRows {
    /// If all sets have the same `labels`, each class's rows lie together, as a cache prefers.
    pub(crate) fn new(rows: usize, labels: Option<Labels>) -> Self {
        let (set, mut samples) = (TrainingSet::unmerged(rows, labels), vec![0; rows]);
        (0..).zip(&set.rows).for_each(|(sample, &row)| samples[row as usize] = sample);
        Self { set, samples }
    }

    pub(crate) fn sample_of(&self, row: u32) -> u32 {
        self.samples[row as usize]
    }

    /// Solves the problems of a `set` with a trainer that was built on these rows.
    pub(crate) fn solver<'a>(&self, trainer: &'a Trainer<'a>, set: &TrainingSet) -> SetSolver<'a> {
        let places = set.rows.iter().map(|&row| self.sample_of(row)).collect();
        SetSolver { places: Some(places), ..SetSolver::new(trainer) }
    }
}

/// A [`Trainer`], for problems and functions that are numbered by the samples of one training set.
pub(crate) struct SetSolver<'a> {
    trainer: &'a Trainer<'a>,
    /// The trainer's sample for each of the set's, unless they are the same.
    places: Option<Vec<u32>>,
    pub(crate) control: &'a Control<'a>,
}

impl<'a> SetSolver<'a> {
    /// For the set that the trainer was built on.
    pub(crate) fn new(trainer: &'a Trainer<'a>) -> Self {
        Self { trainer, places: None, control: trainer.control }
    }

    /// `None` if the machine needs a margin and has none.
    pub(crate) fn try_solve(
        &self,
        problem: &Problem,
        settings: Settings,
    ) -> Result<Option<Fitted>> {
        let Some((moved, order)) = self.moved(problem) else {
            return self.trainer.try_solve(problem, settings);
        };
        let mut fitted = self.trainer.try_solve(&moved, settings)?;
        if let Some(start) = fitted.as_ref().and_then(|fitted| without_residues(&moved, fitted)) {
            self.control.recorder.path("rounding residue");
            fitted = self.trainer.try_solve(&Problem { start, ..moved.clone() }, settings)?;
        }
        if let Some(Fitted { terms, .. }) = &mut fitted {
            let mut positions = moved.samples.iter().zip(order);
            for term in terms.iter_mut() {
                let (_, position) = positions.find(|own| *own.0 == term.0).expect("both ascend");
                term.0 = problem.samples[position];
            }
            terms.sort_unstable_by_key(|term| term.0);
        }
        Ok(fitted)
    }

    pub(crate) fn solve(&self, problem: &Problem, settings: Settings) -> Result<Fitted> {
        self.try_solve(problem, settings)?.ok_or_else(|| self.no_margin(problem, settings))
    }

    /// Why [`Self::try_solve`] found no solution.
    pub(crate) fn no_margin(&self, problem: &Problem, settings: Settings) -> Error {
        let moved = self.moved(problem);
        moved.as_ref().map_or(problem, |own| &own.0).no_margin(&self.trainer.smo(settings))
    }

    /// A function's decision values at some of the set's samples.
    pub(crate) fn decisions(&self, fitted: &Fitted, samples: &[u32]) -> Result<Vec<f64>> {
        self.shared_decisions(fitted, &Vec::from_iter(samples.iter().map(|&k| self.place(k))))
    }

    /// The same at any of the trainer's samples, in any order.
    pub(crate) fn shared_decisions(&self, fitted: &Fitted, samples: &[u32]) -> Result<Vec<f64>> {
        let mut terms = Vec::from_iter(fitted.terms.iter().map(|&(k, c)| (self.place(k), c)));
        terms.sort_unstable_by_key(|term| term.0);
        let mut distinct = samples.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let values = self.trainer.decisions(fitted, &terms, &distinct)?;
        Ok(samples.iter().map(|&own| values[distinct.partition_point(|&k| k < own)]).collect())
    }

    fn place(&self, sample: u32) -> u32 {
        self.places.as_ref().map_or(sample, |places| places[sample as usize])
    }

    /// The problem on the trainer's samples, and the position that each of them came from.
    fn moved(&self, problem: &Problem) -> Option<(Problem, Vec<usize>)> {
        self.places.as_ref()?;
        let mut order = Vec::from_iter(0..problem.samples.len());
        order.sort_by_key(|&position| self.place(problem.samples[position]));
        let mut moved = problem.at(&order);
        moved.samples.iter_mut().for_each(|sample| *sample = self.place(*sample));
        Some((moved, order))
    }
}

/// The coefficients exactly on their bounds, if only rounding keeps some from them and none is free.
///
/// The optimal intercepts then form an interval, whose middle a fit takes. A coefficient that looks
/// free would pull it to one end, and which end would depend on where the solver started.
fn without_residues(problem: &Problem, fitted: &Fitted) -> Option<Vec<f64>> {
    let (Formulation::CSvc { c } | Formulation::Svr { c, .. }) = problem.formulation else {
        return None;
    };
    let (mut start, mut has_residue) = (Vec::new(), false);
    for (&sample, weight) in problem.samples.iter().zip(&problem.weights) {
        let (value, bound) = (fitted.coefficient(sample), c * weight);
        let nearest = if 2.0 * value.abs() > bound { bound.copysign(value) } else { 0.0 };
        if (value - nearest).abs() > 1e-11 * bound {
            return None;
        }
        has_residue |= value != nearest;
        start.push(nearest);
    }
    // Under a huge C, every coefficient is tiny beside its bound without being a residue.
    (has_residue && start.iter().any(|&value| value != 0.0)).then_some(start)
}
