//! Starting points: an earlier model's coefficients, or a linear solver's.

use std::mem::discriminant;

use foldhash::HashMap;

use super::set::TrainingSet;
use super::{Samples, Task};
use crate::control::Control;
use crate::data::moments;
use crate::error::Result;
use crate::formulation::{Formulation, Problem};
use crate::matrix::Source;
use crate::model::{Classes, Model};
use crate::solver::linear::{self, Design, Growth, Intercept, Penalty, Stopping, Tube};
use crate::solver::smo::Settings;

/// From this many samples, a linear solver is quicker than working sets from zero.
const LARGE_LINEAR: usize = 2000;

/// Sets the problem's start: a linear solver's duals where that is quicker, or else each sample's
/// coefficient in an `earlier` fit, if there is one.
pub(crate) fn choose_start(
    task: &Task,
    (set, source): (&TrainingSet, &Source),
    problem: &mut Problem,
    earlier: Option<(Formulation, impl Fn(u32) -> f64)>,
    settings: &Settings,
    control: &Control,
) -> Result<()> {
    problem.start = linear_start(task, (set, source), problem, settings, control)?;
    if let Some((formulation, coefficient)) = earlier.filter(|_| problem.start.is_empty()) {
        problem.start_from(formulation, coefficient);
    }
    Ok(())
}

/// Machine number `index` of the task's earlier model, if that has the same machines.
pub(super) fn earlier_machine(
    task: &Task,
    set: &TrainingSet,
    index: usize,
) -> Option<(Formulation, impl Fn(u32) -> f64)> {
    let shape = |classes: &Option<Classes>| classes.as_ref().map(|c| (c.len(), c.is_paired()));
    let parts = task.start.map(Model::parts).filter(|parts| {
        shape(&parts.classes) == shape(&set.classes)
            && discriminant(&parts.formulation) == discriminant(&task.formulation)
    })?;
    let terms = parts.machines[index].terms.iter();
    let by_row: HashMap<u32, f64> = terms.map(|&(k, c)| (parts.support[k as usize], c)).collect();
    let of_sample =
        move |sample| set.copies_of(sample).filter_map(|copy| by_row.get(&copy.0)).sum();
    Some((parts.formulation, of_sample))
}

/// For a large problem with a linear kernel: its duals from the linear solver, whose cost is linear
/// in the samples. Nearly all lie exactly on their bounds, so few rounds are left for the certificate.
fn linear_start(
    task: &Task,
    (set, source): (&TrainingSet, &Source),
    problem: &Problem,
    settings: &Settings,
    control: &Control,
) -> Result<Vec<f64>> {
    let Samples::Features(matrix, ..) = task.samples else {
        return Ok(Vec::new());
    };
    let (Formulation::CSvc { c } | Formulation::Svr { c, .. }) = problem.formulation else {
        return Ok(Vec::new());
    };
    // `max_iter` counts the steps of one solver.
    if settings.max_iter.is_some()
        || problem.samples.len() < LARGE_LINEAR
        || c.is_infinite()
        || !source.has_weights
    {
        return Ok(Vec::new());
    }
    let samples = || problem.targets.iter().zip(&problem.weights).map(|(&y, w)| (y, c * w));
    let loss = |_| match problem.formulation {
        Formulation::Svr { epsilon, .. } => {
            let centre = moments(samples()).0;
            Tube::regression(samples().map(|(y, cost)| (y - centre, cost)), epsilon, Growth::Linear)
        }
        _ => Tube::hinge(samples(), Growth::Linear),
    };
    let rows: Vec<u32> = problem.samples.iter().map(|&sample| set.rows[sample as usize]).collect();
    let design = Design::new(matrix, &rows, Intercept::Free);
    let stopping = Stopping { tol: 1e-5, aim: 1e-5, max_iter: 300 };
    Ok(linear::solve(&design, (1, loss), &[], Penalty::L2, stopping, control)?.remove(0).0.duals)
}
