//! Linear machines, at a cost that is linear in the data.
//!
//! They minimise penalty(w) + Σᵢ lossᵢ(w·xᵢ + b), and stop when the duality gap is at most `tol`
//! times that objective. Dual coordinate descent starts, where it is the cheaper way, and goes on
//! while it is on course to finish first. Newton's method takes over from it, on a smoothed loss
//! if the loss has kinks (the augmented Lagrangian method), and does not mind scaling.

mod coordinate;
mod crammer_singer;
mod design;
mod hessian;
mod lasso;
mod line;
mod loss;
mod newton;
mod objective;
mod smoothing;
mod system;
mod tube;

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};

pub(crate) use crammer_singer::CrammerSinger;
pub(crate) use design::Design;
pub use design::Intercept;
pub(crate) use loss::Loss;
pub use objective::Penalty;
pub(crate) use objective::{Point, Stopping};
pub(crate) use tube::{Growth, Tube};

use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::solver::Certificate;
use coordinate::Outcome;
use newton::{Newton, Stage};
use objective::Objective;

/// The memory, in numbers, of the machines that take their Newton steps together.
const GROUP_VALUES: usize = 1 << 24;

/// Solves `count` machines on one design. Those of a group share each pass over the samples.
/// `start` is ignored unless it has the coefficients of them all.
pub(crate) fn solve<L: Loss>(
    design: &Design,
    (count, loss): (usize, impl Fn(usize) -> L + Sync),
    start: &[f64],
    penalty: Penalty,
    stopping: Stopping,
    control: &Control,
) -> Result<Vec<(Point, Certificate)>> {
    let size = 12 * design.len() + 2 * design.width().min(system::DIRECT_LIMIT).pow(2);
    let group = (GROUP_VALUES / size).max(4);
    let columns = lasso::Columns::default();
    let begin = |index: usize| {
        let objective = Objective { design, loss: loss(index), penalty, stopping, control };
        let len = design.width() * objective.loss.outputs();
        let start = (start.len() == count * len).then(|| &start[index * len..][..len]);
        Ok(match coordinate::descend(&objective, start)? {
            (point, Outcome::Finished(certificate)) => Break((point, certificate)),
            (point, Outcome::Unfinished { epochs }) => {
                Continue(Newton::new(objective, point, epochs, &columns)?)
            }
        })
    };
    let mut solved = Vec::new();
    for first in (0..count).step_by(group) {
        let stages = parallel::map(first..count.min(first + group), begin)?;
        solved.extend(finish_together(design, stages, control)?);
        // A lone machine may be only the start of a kernel problem, which has its own count.
        if count > 1 {
            control.report(|progress| progress.solved = solved.len());
        }
    }
    Ok(solved)
}

/// Takes Newton steps until all the machines are solved, and keeps their order.
fn finish_together<L: Loss>(
    design: &Design,
    stages: Vec<Stage<L>>,
    control: &Control,
) -> Result<Vec<(Point, Certificate)>> {
    let (mut stages, mut solved) = (Vec::from_iter((0..).zip(stages)), BTreeMap::<usize, _>::new());
    loop {
        let mut going = Vec::new();
        for (index, stage) in stages {
            match stage {
                Continue(newton) => going.push((index, newton)),
                Break(solution) => drop(solved.insert(index, solution)),
            }
        }
        if going.is_empty() {
            return Ok(solved.into_values().collect());
        }
        let directions = parallel::map(&mut going, |(_, newton)| newton.direction())?;
        let moves = design.project(&directions, control)?;
        let steps = going.into_iter().zip(directions.iter().zip(moves));
        stages = parallel::map(steps, |((index, newton), (direction, moves))| {
            Ok((index, newton.advance(direction, &moves)?))
        })?;
    }
}
