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
mod loss;
mod newton;
mod objective;
mod system;

pub(crate) use crammer_singer::CrammerSinger;
pub(crate) use design::Design;
pub use design::Intercept;
pub(crate) use loss::{Loss, Tube};
pub use objective::Penalty;
pub(crate) use objective::{Point, Stopping};

use crate::control::Control;
use crate::error::Result;
use crate::formulation::Proof;
use crate::parallel;
use newton::Newton;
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
) -> Result<Vec<(Point, Proof)>> {
    let size = 12 * design.len() + 2 * design.width().min(system::DIRECT_LIMIT).pow(2);
    let group = (GROUP_VALUES / size).max(4);
    let columns = lasso::Columns::default();
    let mut solved = Vec::new();
    for first in (0..count).step_by(group) {
        let mut machines = parallel::map(first..count.min(first + group), |index| {
            let objective = Objective { design, loss: loss(index), penalty, stopping, control };
            let len = design.width() * objective.loss.outputs();
            let (point, proof) = coordinate::descend(
                &objective,
                start.get(index * len..(index + 1) * len).filter(|_| start.len() == count * len),
            )?;
            Ok(Newton::new(objective, point, proof, &columns))
        })?;
        loop {
            let mut going: Vec<_> = machines.iter_mut().filter(|m| !m.is_finished()).collect();
            if going.is_empty() {
                break;
            }
            let directions = parallel::map(&mut going, |machine| machine.direction())?;
            let moves = design.project(&directions, control)?;
            let steps = going.into_iter().zip(directions).zip(moves);
            parallel::map(steps, |((machine, direction), moves)| {
                machine.advance(&direction, &moves)
            })?;
        }
        solved.extend(machines.into_iter().map(Newton::finish));
        if count > 1 {
            control.report(|progress| progress.solved = solved.len());
        }
    }
    Ok(solved)
}
