//! Linear machines, at a cost that is linear in the data.
//!
//! They minimise penalty(w) + Σᵢ lossᵢ(w·xᵢ + b), and stop when the duality gap is at most `tol`
//! times that objective. The *outputs* zᵢ are w·xᵢ + b, and the *duals* βᵢ give w = Σ βᵢ xᵢ at the
//! optimum of an L2 penalty. A sample is *curved* where its loss has a second derivative above zero.
//!
//! Dual coordinate descent is quickest on easy problems. Newton's method takes over from it on hard
//! ones, since it does not mind how the features are scaled. Both run on the features, or on the
//! Gram matrix if the samples are few. `cost` chooses among them.

mod cholesky;
mod columns;
mod constant;
mod coordinate;
mod cost;
mod crammer_singer;
mod design;
mod hessian;
mod interior;
mod lasso;
mod line;
mod loss;
mod machines;
mod momentum;
mod newton;
mod objective;
mod passes;
mod primal_descent;
mod smoothing;
mod space;
mod system;
mod tube;
mod working_set;

pub(crate) use crammer_singer::CrammerSinger;
pub(crate) use design::Design;
pub use design::Intercept;
pub(crate) use loss::Loss;
pub use objective::Penalty;
pub(crate) use objective::{Point, Stopping};
pub(crate) use tube::{Growth, Tube};

use crate::control::Control;
use crate::error::Result;
use crate::solver::{Certificate, Status};
use crate::{memory, parallel};
use machines::Machines;
use space::Space;

/// Solves `count` machines on one design. `start` is ignored unless it has the coefficients of them
/// all. Values that are not finite are an error.
pub(crate) fn solve<L: Loss>(
    design: &Design,
    (count, loss): (usize, impl Fn(usize) -> L + Sync),
    start: &[f64],
    penalty: Penalty,
    stopping: Stopping,
    control: &Control,
) -> Result<Vec<(Point, Certificate)>> {
    memory::require(40 * design.len())?;
    let outputs = loss(0).outputs();
    let len = design.width() * outputs;
    // Every machine keeps its point, and one that is being solved has about 20 such vectors.
    memory::require(8 * (20 + count) * (design.len() * outputs + len))?;
    let starts = Vec::from_iter(start.chunks(len).filter(|_| start.len() == count * len));
    let machines = Machines { design, count, loss: &loss, penalty, stopping, control };
    let whole = Space::in_place(design);
    let solutions = match penalty {
        Penalty::L2 => machines.solve(&starts)?,
        Penalty::L1 => {
            design.matrix.check_finite()?;
            parallel::map(0..count, |index| {
                let start =
                    starts.get(index).map_or_else(|| vec![0.0; len], |start| start.to_vec());
                let solution = working_set::solve(&machines.objective(&whole, &loss(index)), start);
                machines.report_solved();
                solution
            })?
        }
    };
    let checked =
        solutions.into_iter().enumerate().map(|(index, solution)| match solution.1.status {
            Status::Converged => Ok(solution),
            _ => constant::or_constant(&machines.objective(&whole, &loss(index)), solution),
        });
    checked.collect()
}
