//! An interior-point method (Mehrotra 1992) for an L1 penalty and a loss of one output.
//!
//! Where neither the penalty nor the loss has much curvature, Newton's method crawls from kink to
//! kink. This method takes some 20 iterations whatever the problem, though each costs more.
//!
//! It solves the dual: maximise Σ dual(βᵢ), where v = Σ βᵢ xᵢ lies in [−1, 1] in each penalised entry
//! and is zero at a free intercept. The weights are the multipliers of the equations that define v.

use faer::MatMut;

use super::Loss;
use super::cholesky::Cholesky;
use super::hessian::Hessian;
use super::loss::Term;
use super::objective::{Objective, Point, Solution};
use super::system::Quadratic;
use crate::error::Result;
use crate::memory;
use crate::simd::add_scaled;
use crate::solver::Certificate;

/// The share of the way to the nearest bound that a step may go.
const STEP_SHARE: f64 = 0.995;
/// The iterations that are taken after the method's own gap has become negligible.
const PATIENCE: usize = 3;
const MOST_ITERATIONS: u64 = 150;

/// What a variable measures.
#[derive(Clone, Copy)]
enum Role {
    /// The size of a sample's β on the side of this sign.
    Dual { sample: usize, sign: f64 },
    /// One more than this entry of v.
    Entry(usize),
}

/// A variable x ≥ 0 that adds curvature × x² / 2 − gain × x to what is minimised.
struct Variable {
    role: Role,
    gain: f64,
    curvature: f64,
    /// Its distances from its lower and its upper bound, and their multipliers. Where it has no upper
    /// bound, that distance is infinite and the multiplier is zero.
    slacks: [f64; 2],
    multipliers: [f64; 2],
}

/// The changes in a variable's slacks and multipliers.
#[derive(Clone, Copy, Default)]
struct Move {
    slacks: [f64; 2],
    multipliers: [f64; 2],
}

struct InteriorPoint<'a, L> {
    objective: &'a Objective<'a, L>,
    variables: Vec<Variable>,
    weights: Vec<f64>,
    /// How far a unit of each weight moves a typical output, over the loss's scale.
    effects: Vec<f64>,
}

/// Solves from scratch, after some `iterations` of earlier work.
pub(super) fn solve(objective: &Objective<impl Loss>, mut iterations: u64) -> Result<Solution> {
    let Objective { stopping, control, .. } = *objective;
    control.recorder.method("interior point");
    let (mut method, last) = (InteriorPoint::new(objective)?, iterations + MOST_ITERATIONS);
    let (mut best, mut idle) = (None::<Solution>, 0);
    loop {
        control.recorder.time("interior point", || method.step())?;
        control.recorder.update(|stats| stats.rounds += 1);
        iterations += 1;
        let mut solution =
            objective.best_of(best, objective.certify(method.sparse_point(), iterations)?);
        let Certificate { objective: value, duality_gap, violation, .. } = solution.1;
        control.report(|progress| progress.violation = violation);
        // Once the method's own gap is negligible, only rounding is left.
        let own_gap = method.complementarity(|_| Move::default()).0;
        let penalty = objective.penalty_of(&method.weights);
        idle += usize::from(own_gap < 1e-12 * penalty.max(value - duality_gap));
        let must_stop =
            idle > PATIENCE || iterations == last || objective.limit(iterations).is_some();
        if must_stop && violation > stopping.tol {
            // The weights may be better without their zeros.
            let dense = Point { coefficients: method.weights.clone(), ..method.sparse_point() };
            solution = objective.best_of(Some(solution), objective.certify(dense, iterations)?);
        }
        if must_stop || violation <= stopping.aim {
            return Ok(solution);
        }
        best = Some(solution);
    }
}

impl<'a, L: Loss> InteriorPoint<'a, L> {
    fn new(objective: &'a Objective<'a, L>) -> Result<Self> {
        let Objective { space, loss, .. } = *objective;
        memory::require(500 * (space.len() + space.width))?;
        let (mut variables, scale) = (Vec::new(), loss.scale());
        for (sample, sign) in (0..space.len()).flat_map(|sample| [(sample, 1.0), (sample, -1.0)]) {
            // The response to a far output shows whether β can lie on this side of zero.
            let (cost, mut beta) = (loss.cost(sample), [0.0]);
            loss.respond(sample, &[-sign * 1e100], 1.0 / cost, &mut beta);
            if beta[0] == 0.0 {
                continue;
            }
            let (curvature, room) =
                if loss.has_kinks() { (0.0, cost / 2.0) } else { (0.5 / cost, f64::INFINITY) };
            let gain = loss.dual(sample, &[sign * cost]) / cost + curvature * cost / 2.0;
            let upper = if room.is_finite() { gain.max(0.0) + scale } else { 0.0 };
            let (role, multipliers) =
                (Role::Dual { sample, sign }, [(-gain).max(0.0) + scale, upper]);
            variables.push(Variable {
                role,
                gain,
                curvature,
                slacks: [cost / 2.0, room],
                multipliers,
            });
        }
        let total_cost = objective.total_cost();
        let typical = scale * total_cost / space.len() as f64;
        variables.extend((0..space.width).filter(|&k| !space.is_free(k)).map(|k| Variable {
            role: Role::Entry(k),
            gain: 0.0,
            curvature: 0.0,
            slacks: [1.0; 2],
            multipliers: [typical; 2],
        }));
        let effect = |square: f64| (square / total_cost).sqrt() / scale;
        let effects = objective.column_squares()?.into_iter().map(effect).collect();
        Ok(Self { objective, variables, weights: vec![0.0; space.width], effects })
    }

    /// A predictor and a corrector step.
    fn step(&mut self) -> Result<()> {
        let factor = self.factor()?;
        let gradients = self.apply_transpose(&self.weights)?;
        let (predictor, _) = self.direction(&factor, &gradients, |_, _| 0.0)?;
        let lengths = self.step_lengths(&predictor, 1.0);
        let (now, bounds) = self.complementarity(|_| Move::default());
        let predicted = self.complementarity(|j| predictor[j].scaled(lengths)).0;
        let centre = (predicted / now).powi(3) * now / bounds;
        let target = |j: usize, side: usize| {
            centre - predictor[j].slacks[side] * predictor[j].multipliers[side]
        };
        let (corrector, step) = self.direction(&factor, &gradients, target)?;
        let lengths = self.step_lengths(&corrector, STEP_SHARE);
        if step.iter().all(|change| change.is_finite()) {
            add_scaled(&mut self.weights, lengths[1], &step);
        }
        for (variable, change) in self.variables.iter_mut().zip(corrector) {
            let Move { slacks, multipliers } = change.scaled(lengths);
            for side in (0..2).filter(|&side| (slacks[side] + multipliers[side]).is_finite()) {
                variable.slacks[side] += slacks[side];
                variable.multipliers[side] += multipliers[side];
            }
        }
        Ok(())
    }

    /// The current point, with exact zeros for the weights that tend to zero.
    fn sparse_point(&self) -> Point {
        let Objective { space, loss, .. } = *self.objective;
        let (mut coefficients, mut duals) = (self.weights.clone(), vec![0.0; space.len()]);
        for Variable { role, slacks, .. } in &self.variables {
            match *role {
                Role::Dual { sample, sign } => {
                    let limit = if loss.has_kinks() { loss.cost(sample) } else { f64::INFINITY };
                    duals[sample] += sign * slacks[0].min(limit);
                }
                // Of a weight and the slack of its entry, one tends to zero: the smaller.
                Role::Entry(k)
                    if coefficients[k].abs() * self.effects[k] < slacks[0].min(slacks[1]) =>
                {
                    coefficients[k] = 0.0
                }
                Role::Entry(_) => {}
            }
        }
        Point { coefficients, duals }
    }

    /// The factor of the normal equations A Θ Aᵀ, where A x = 0 defines v and Θ has the mobilities.
    fn factor(&self) -> Result<Cholesky> {
        let Objective { space, control, .. } = *self.objective;
        let term = |sample| Term { outputs: (0, None), sample, weight: 0.0 };
        let (mut terms, mut ridge) =
            (Vec::from_iter((0..space.len() as u32).map(term)), vec![0.0; space.width]);
        for variable in &self.variables {
            match variable.role {
                Role::Dual { sample, .. } => terms[sample].weight += variable.mobility(),
                Role::Entry(k) => ridge[k] = variable.mobility(),
            }
        }
        let (model, mut hessian) = (
            Quadratic { space, terms: &terms, stiffness: 1.0, ridge, control },
            Hessian::default(),
        );
        hessian.update(&model, terms.clone())?;
        model.factor(hessian.matrix.as_ref())
    }

    /// The Newton step toward the point where each slack times its multiplier is `target(j, side)`.
    /// Returns the moves of the variables and of the weights.
    fn direction(
        &self,
        factor: &Cholesky,
        gradients: &[f64],
        target: impl Fn(usize, usize) -> f64,
    ) -> Result<(Vec<Move>, Vec<f64>)> {
        let Objective { space, control, .. } = *self.objective;
        let barrier = |j: usize, side: usize| target(j, side) / self.variables[j].slacks[side];
        let (mut duals, mut step) = (vec![0.0; space.len()], vec![0.0; space.width]);
        let mut free_moves = Vec::with_capacity(self.variables.len());
        for (j, variable) in self.variables.iter().enumerate() {
            let gradient = gradients[j] - variable.gain + variable.curvature * variable.slacks[0];
            free_moves.push(variable.mobility() * (barrier(j, 0) - barrier(j, 1) - gradient));
            match variable.role {
                Role::Dual { sample, sign } => {
                    duals[sample] += sign * (variable.slacks[0] + free_moves[j])
                }
                Role::Entry(k) => step[k] = 1.0 - variable.slacks[0] - free_moves[j],
            }
        }
        add_scaled(&mut step, 1.0, &space.combine(&duals, control)?);
        factor.solve(MatMut::from_column_major_slice_mut(&mut step, space.width, 1));
        let changes = self.apply_transpose(&step)?;
        let of_variable = |(j, variable): (usize, &Variable)| {
            let change = free_moves[j] - variable.mobility() * changes[j];
            let slacks = [change, -change];
            let multiplier = |side: usize| {
                barrier(j, side)
                    - variable.multipliers[side] * (1.0 + slacks[side] / variable.slacks[side])
            };
            Move { slacks, multipliers: [multiplier(0), multiplier(1)] }
        };
        Ok((self.variables.iter().enumerate().map(of_variable).collect(), step))
    }

    /// Aᵀ times some weights.
    fn apply_transpose(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let z = self.objective.space.outputs(weights, self.objective.control)?;
        let entry = |variable: &Variable| match variable.role {
            Role::Dual { sample, sign } => sign * z[sample],
            Role::Entry(k) => -weights[k],
        };
        Ok(self.variables.iter().map(entry).collect())
    }

    /// The lengths for the slacks and for the multipliers that go this `share` of the way to zero.
    fn step_lengths(&self, moves: &[Move], share: f64) -> [f64; 2] {
        let mut fastest = [share; 2];
        for (variable, change) in self.variables.iter().zip(moves) {
            for side in 0..2 {
                fastest[0] = fastest[0].max(-change.slacks[side] / variable.slacks[side]);
                fastest[1] = fastest[1].max(-change.multipliers[side] / variable.multipliers[side]);
            }
        }
        // Curvature ties the two together.
        let least = if self.objective.loss.has_kinks() { 0.0 } else { fastest[0].max(fastest[1]) };
        fastest.map(|rate| share / rate.max(least))
    }

    /// The sum of slack times multiplier after some moves, which is the method's duality gap, and the
    /// number of bounds.
    fn complementarity(&self, moves: impl Fn(usize) -> Move) -> (f64, f64) {
        let (mut sum, mut bounds) = (0.0, 0.0);
        for (j, Variable { slacks, multipliers, .. }) in self.variables.iter().enumerate() {
            let change = moves(j);
            for side in (0..2).filter(|&side| slacks[side].is_finite()) {
                sum += (slacks[side] + change.slacks[side])
                    * (multipliers[side] + change.multipliers[side]);
                bounds += 1.0;
            }
        }
        (sum, bounds)
    }
}

impl Variable {
    /// One over its curvature, with that of the barrier.
    fn mobility(&self) -> f64 {
        1.0 / (self.curvature
            + self.multipliers[0] / self.slacks[0]
            + self.multipliers[1] / self.slacks[1])
    }
}

impl Move {
    fn scaled(self, lengths: [f64; 2]) -> Self {
        Self {
            slacks: self.slacks.map(|x| lengths[0] * x),
            multipliers: self.multipliers.map(|x| lengths[1] * x),
        }
    }
}
