//! Primal coordinate descent with momentum, for an L1 penalty and a squared loss.
//!
//! Each step moves one weight to the minimum of a parabola that lies above the loss. It needs no
//! Hessian, so it is far quicker than Newton's method where hundreds of weights are not zero.
//!
//! Each sample is scaled by the root of twice its cost. Its loss is then half the square of its
//! *residual*, which is the way from its output to the nearest point of its tube.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Loss;
use super::columns::{SparseColumns, dense_columns};
use super::coordinate::{TIGHTEST_AIM, Unfinished};
use super::cost::Costs;
use super::momentum::{Momentum, extrapolate};
use super::objective::{Objective, Point, Solution};
use super::tube::clamp;
use crate::error::Result;
use crate::simd::{add_scaled, dot, vectorized};

/// The epochs in one iteration, which ends with a certificate. The first of them visits every weight.
const EPOCHS: usize = 10;
/// In the others, a weight is skipped if it is zero and its gradient was below this share of the penalty's.
const IDLE_GRADIENT: f64 = 0.8;

/// Descends until the objective's aim or limit is reached. It gives up once it has used the `budget`,
/// in the units of [`Costs`], or the iteration `last`. What it spends is taken from the budget.
pub(super) fn descend<L: Loss>(
    objective: &Objective<L>,
    start: Unfinished,
    budget: &mut f64,
    last: u64,
) -> Result<ControlFlow<Solution, Unfinished>> {
    let Objective { space, stopping, control, .. } = *objective;
    control.recorder.method("primal coordinate descent");
    let (costs, mut iterations) = (Costs::of(space, control), start.iterations);
    let mut descent = Descent::new(objective, start.point.coefficients)?;
    loop {
        for epoch in 0..EPOCHS {
            descent.go_on();
            let visits = control.recorder.time("descent", || descent.epoch(epoch == 0))?;
            *budget -= costs.primal_epoch(visits);
        }
        control.recorder.update(|stats| stats.rounds += 1);
        iterations += 1;
        let (point, certificate) = objective.certify(descent.point(), iterations)?;
        control.report(|progress| progress.violation = certificate.violation);
        if certificate.violation <= stopping.aim || objective.limit(iterations).is_some() {
            return Ok(Break((point, certificate)));
        }
        if *budget < 0.0 || iterations >= last || certificate.violation <= TIGHTEST_AIM {
            return Ok(Continue(Unfinished { point, iterations }));
        }
    }
}

enum Columns {
    Dense(Vec<f64>),
    Sparse(SparseColumns),
}

/// Weights, the scaled outputs that they give, and the objective there.
#[derive(Clone)]
struct Position {
    weights: Vec<f64>,
    z: Vec<f64>,
    value: f64,
}

struct Descent<'a, L> {
    objective: &'a Objective<'a, L>,
    /// Each sample with its scale.
    rows: Vec<(usize, f64)>,
    /// The scaled ends of each sample's tube.
    tubes: [Vec<f64>; 2],
    columns: Columns,
    /// Each column that is not empty, with its squared length and whether it is idle.
    order: Vec<(usize, f64, bool)>,
    now: Position,
    /// Where the epoch before ended.
    previous: Position,
    momentum: Momentum,
    random: fastrand::Rng,
}

impl<'a, L: Loss> Descent<'a, L> {
    fn new(objective: &'a Objective<'a, L>, weights: Vec<f64>) -> Result<Self> {
        let Objective { space, loss, control, .. } = *objective;
        let (len, all) = (space.len(), Vec::from_iter(0..space.width));
        let rows = Vec::from_iter((0..len).map(|k| (k, (2.0 * loss.cost(k)).sqrt())));
        let tubes = [0, 1].map(|end| {
            let tube = |sample| loss.squared_tube(sample).expect("the loss is a square");
            Vec::from_iter(rows.iter().map(|&(sample, scale)| scale * tube(sample)[end]))
        });
        let columns = match space.is_sparse() {
            true => Columns::Sparse(SparseColumns::new(space, &rows, &all, control)?),
            false => Columns::Dense(dense_columns(space, &rows, control)?),
        };
        let square = |k: usize| match &columns {
            Columns::Dense(values) => dot(&values[k * len..][..len], &values[k * len..]),
            Columns::Sparse(columns) => columns.square(k),
        };
        let order = all.iter().map(|&k| (k, square(k), false)).filter(|k| k.1 > 0.0).collect();
        let mut z = space.outputs(&weights, control)?;
        z.iter_mut().zip(&rows).for_each(|(z, row)| *z *= row.1);
        let now = Position { weights, z, value: f64::INFINITY };
        let (previous, momentum, random) =
            (now.clone(), Momentum::default(), fastrand::Rng::with_seed(0));
        Ok(Self { objective, rows, tubes, columns, order, now, previous, momentum, random })
    }

    /// Moves the weights in a random order. Returns the number that it visited.
    fn epoch(&mut self, visits_all: bool) -> Result<usize> {
        let (&Objective { space, control, .. }, mut visits) = (self.objective, 0);
        self.random.shuffle(&mut self.order);
        for place in 0..self.order.len() {
            let (k, square, is_idle) = self.order[place];
            let weight = self.now.weights[k];
            if is_idle && weight == 0.0 && !visits_all {
                continue;
            }
            control.check_now_and_then(visits)?;
            visits += 1;
            let threshold = f64::from(!space.is_free(k));
            let target = weight * square + self.neg_gradient(k);
            self.order[place].2 = target.abs() < IDLE_GRADIENT * threshold;
            self.now.weights[k] = (target - clamp(target, -threshold, threshold)) / square;
            match (&self.columns, self.now.weights[k] - weight, &mut self.now.z) {
                (_, 0.0, _) => {}
                (Columns::Dense(values), change, z) => {
                    let column = &values[k * z.len()..];
                    add_scaled(z, change, column);
                }
                (Columns::Sparse(columns), change, z) => columns.add_to(k, change, z),
            }
        }
        Ok(visits)
    }

    /// The product of column `k` with the residuals.
    fn neg_gradient(&self, k: usize) -> f64 {
        const LANES: usize = 16;
        let (z, len) = (&self.now.z[..], self.now.z.len());
        let (low, high) = (&self.tubes[0][..len], &self.tubes[1][..len]);
        let residual = |row: usize| clamp(z[row], low[row], high[row]) - z[row];
        let column = match &self.columns {
            Columns::Sparse(columns) => return columns.dot(k, residual),
            Columns::Dense(values) => &values[k * len..][..len],
        };
        let rest: f64 = (len / LANES * LANES..len).map(|row| residual(row) * column[row]).sum();
        let [z, low, high, column] = [z, low, high, column].map(|all| all.as_chunks::<LANES>().0);
        vectorized!(_ => {
            let mut sums = [0.0; LANES];
            for ((z, x), (low, high)) in z.iter().zip(column).zip(low.iter().zip(high)) {
                (0..LANES).for_each(|k| sums[k] += (clamp(z[k], low[k], high[k]) - z[k]) * x[k]);
            }
            rest + sums.iter().sum::<f64>()
        })
    }

    fn residuals(&self) -> impl Iterator<Item = f64> {
        let tubes = self.tubes[0].iter().zip(&self.tubes[1]);
        self.now.z.iter().zip(tubes).map(|(&z, (&low, &high))| clamp(z, low, high) - z)
    }

    /// Goes on beyond the end of the last epoch, unless that raised the objective.
    fn go_on(&mut self) {
        let loss = self.residuals().map(|residual| residual * residual).sum::<f64>() / 2.0;
        let value = self.objective.penalty_of(&self.now.weights) + loss;
        let share = self.momentum.next_share(value > self.previous.value);
        self.previous.value = value;
        extrapolate(&mut self.now.weights, &mut self.previous.weights, share);
        extrapolate(&mut self.now.z, &mut self.previous.z, share);
    }

    fn point(&self) -> Point {
        let duals = self.residuals().zip(&self.rows).map(|(residual, row)| residual * row.1);
        Point { coefficients: self.now.weights.clone(), duals: duals.collect() }
    }
}
