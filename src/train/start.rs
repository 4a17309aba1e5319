//! Starting points: an earlier model's coefficients, or a linear solver's.

use super::set::TrainingSet;
use super::{Samples, Task};
use crate::control::Control;
use crate::error::Result;
use crate::formulation::{Formulation, Problem, moments};
use crate::kernel::Family;
use crate::linear::{self, Design, Intercept, Penalty, Stopping, Tube};
use crate::model::Parts;
use crate::smo::Settings;

/// From this many samples, a linear solver is quicker than working sets from zero.
const LARGE_LINEAR: usize = 2000;

/// The coefficients that machine number `index` starts from; empty for a cold start.
pub(super) fn coefficients(
    task: &Task,
    set: &TrainingSet,
    problem: &Problem,
    index: usize,
    settings: &Settings,
    control: &Control,
) -> Result<Vec<f64>> {
    let shape =
        |classes: &Option<crate::Classes>| classes.as_ref().map(|c| (c.len(), c.is_paired()));
    let earlier = task.start.map(|model| model.parts()).filter(|parts| {
        shape(&parts.classes) == shape(&set.classes)
            && std::mem::discriminant(&parts.formulation)
                == std::mem::discriminant(&task.formulation)
    });
    match earlier {
        Some(parts) => Ok(from_model(parts, index, set, problem)),
        // `max_iter` counts the steps of one solver.
        None if settings.max_iter.is_some() => Ok(Vec::new()),
        None => from_linear_solver(task, set, problem, control),
    }
}

fn from_model(parts: &Parts, index: usize, set: &TrainingSet, problem: &Problem) -> Vec<f64> {
    let terms = parts.machines[index].terms.iter();
    let by_row: foldhash::HashMap<u32, f64> =
        terms.map(|&(k, c)| (parts.support[k as usize], c)).collect();
    let of_sample =
        |&sample: &u32| set.copies_of(sample).filter_map(|copy| by_row.get(&copy.0)).sum();
    let mut start: Vec<f64> = problem.samples.iter().map(of_sample).collect();
    problem.carry_over(parts.formulation, &mut start);
    start
}

/// The duals of the same problem in the primal, whose cost is linear in the samples. Nearly all of
/// them lie exactly on their bounds, so few rounds are left for the proof.
pub(crate) fn from_linear_solver(
    task: &Task,
    set: &TrainingSet,
    problem: &Problem,
    control: &Control,
) -> Result<Vec<f64>> {
    let Samples::Features(matrix, Family::Linear { .. }, _) = task.samples else {
        return Ok(Vec::new());
    };
    let (Formulation::CSvc { c } | Formulation::Svr { c, .. }) = problem.formulation else {
        return Ok(Vec::new());
    };
    if problem.samples.len() < LARGE_LINEAR || c.is_infinite() || matrix.columns() > 1 << 24 {
        return Ok(Vec::new());
    }
    let samples = || problem.targets.iter().zip(&problem.weights).map(|(&y, w)| (y, c * w));
    let loss = |_| match problem.formulation {
        Formulation::Svr { epsilon, .. } => {
            let centre = moments(samples()).0;
            Tube::regression(samples().map(|(y, cost)| (y - centre, cost)), epsilon, false)
        }
        _ => Tube::hinge(samples(), false),
    };
    let rows: Vec<u32> = problem.samples.iter().map(|&sample| set.rows[sample as usize]).collect();
    let design = Design::new(matrix, &rows, Intercept::Free);
    let stopping = Stopping { tol: 1e-5, aim: 1e-5, max_iter: 300 };
    Ok(linear::solve(&design, (1, loss), Penalty::L2, stopping, control)?.remove(0).0.duals)
}
