//! Semismooth Newton steps on the smoothed objective.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Loss;
use super::hessian::Hessian;
use super::lasso::Columns;
use super::line::Line;
use super::objective::{Objective, Penalty, Point};
use super::smoothing::Smoothing;
use super::system::{DIRECT_LIMIT, Quadratic};
use crate::error::Result;
use crate::simd::{add_scaled, dot};
use crate::solver::Certificate;

/// Steps that may pass without lowering the objective or the gap before the solver gives up.
const PATIENCE: usize = 25;
/// The same once the gap is within `tol`, and the steps only polish.
const POLISHING_PATIENCE: usize = 3;

/// A machine that is solved, or has more steps to take.
pub(super) type Stage<'a, L> = ControlFlow<(Point, Certificate), Newton<'a, L>>;

pub(super) struct Newton<'a, L> {
    objective: Objective<'a, L>,
    columns: &'a Columns,
    point: Point,
    /// The samples' outputs.
    z: Vec<f64>,
    /// Σ βᵢ xᵢ.
    pull: Vec<f64>,
    /// The objective at the point.
    value: f64,
    smoothing: Smoothing,
    hessian: Option<Hessian>,
    damping: Damping,
    idleness: Idleness,
    iterations: u64,
}

impl<'a, L: Loss> Newton<'a, L> {
    /// Takes over from some `epochs` of coordinate descent.
    pub(super) fn new(
        objective: Objective<'a, L>,
        Point { coefficients, duals }: Point,
        epochs: u64,
        columns: &'a Columns,
    ) -> Result<Self> {
        let Objective { design, ref loss, control, .. } = objective;
        let z = if coefficients.iter().all(|&value| value == 0.0) {
            vec![0.0; duals.len()]
        } else {
            design.outputs(&coefficients, control)?
        };
        let damping = Damping::new(&objective);
        let reach = damping.squares.iter().sum::<f64>() / design.len() as f64;
        let smoothing = Smoothing::new(loss, duals, epochs, reach);
        let (duals, size) = (smoothing.responses(loss, &z), coefficients.len());
        Ok(Self {
            pull: objective.pull(&duals)?,
            value: objective.losses(&z, &duals)[0] + objective.penalty_of(&coefficients),
            objective,
            columns,
            point: Point { coefficients, duals },
            z,
            smoothing,
            hessian: (size <= DIRECT_LIMIT).then(|| Hessian::new(size)),
            damping,
            idleness: Idleness {
                lowest_value: f64::INFINITY,
                lowest_gap: f64::INFINITY,
                idle_steps: 0,
            },
            iterations: epochs,
        })
    }

    /// The Newton direction of the coefficients.
    pub(super) fn direction(&mut self) -> Result<Vec<f64>> {
        let Objective { design, ref loss, penalty, control, .. } = self.objective;
        let mut terms = Vec::new();
        for (sample, beta) in self.point.duals.chunks_exact(loss.outputs()).enumerate() {
            control.check_now_and_then(sample)?;
            loss.curvature(sample, beta, &mut terms);
        }
        if let Some(hessian) = &mut self.hessian {
            if loss.outputs() > 1 {
                terms.sort_by_key(|term| term.outputs);
            }
            hessian.update(design, &terms, control)?;
        }
        let (weights, stiffness) = (&self.point.coefficients, self.smoothing.stiffness());
        let is_curved = |k: usize| penalty == Penalty::L2 && !design.is_free(k);
        let ridge = |k| if is_curved(k) { 1.0 } else { self.damping.of(k, stiffness) };
        let ridge = (0..weights.len()).map(ridge).collect();
        let model = Quadratic { design, terms: &terms, stiffness, ridge, control };
        if penalty == Penalty::L1 {
            return model.solve_lasso(self.hessian.as_ref(), self.columns, weights, &self.pull);
        }
        let descent = |k: usize| self.pull[k] - if design.is_free(k) { 0.0 } else { weights[k] };
        let descent: Vec<f64> = (0..weights.len()).map(descent).collect();
        match &self.hessian {
            Some(hessian) => model.solve_directly(hessian, &descent),
            None => model.solve_iteratively(&descent),
        }
    }

    /// Steps along the direction, which `moves` the outputs, and decides what comes next.
    pub(super) fn advance(mut self, direction: &[f64], moves: &[f64]) -> Result<Stage<'a, L>> {
        if self.is_at_limit() {
            let certificate = self.objective.certify(&self.point, self.iterations)?;
            return Ok(Break((self.point, certificate)));
        }
        let (length, gain) = self.step(direction, moves)?;

        let Objective { stopping, control, .. } = self.objective;
        let [loss, excess] = self.objective.losses(&self.z, &self.point.duals);
        let value = loss + self.objective.penalty_of(&self.point.coefficients);
        let imbalance = self.objective.imbalance(&self.point.coefficients, &self.pull);
        let gap = (excess + imbalance) / value.max(f64::MIN_POSITIVE);
        control.report(|progress| progress.violation = gap);
        self.value = value;
        self.idleness.record(value, gap, gain);

        let patience = if gap <= stopping.tol { POLISHING_PATIENCE } else { PATIENCE };
        let must_stop = self.idleness.idle_steps >= patience || self.is_at_limit();
        if must_stop || gap <= stopping.aim {
            let certificate = self.objective.certify(&self.point, self.iterations)?;
            if must_stop || certificate.violation <= stopping.aim {
                return Ok(Break((self.point, certificate)));
            }
            // The estimate was too low, perhaps from rounding in the running sum.
            self.pull = self.objective.pull(&self.point.duals)?;
        }
        if self.smoothing.band > 0.0 && excess > 0.3 * stopping.aim * value {
            self.anchor_if_due(length, gain)?;
        }
        Ok(Continue(self))
    }

    fn is_at_limit(&self) -> bool {
        self.objective.limit(self.iterations).is_some()
    }

    /// Moves as far as the objective falls. Returns the length and the expected gain.
    fn step(&mut self, direction: &[f64], moves: &[f64]) -> Result<(f64, f64)> {
        let mut duals = self.point.duals.clone();
        let line = Line::new(&self.objective, (&self.point.coefficients, self.value), direction);
        let (length, gain) = line.search(dot(&duals, moves), |length| {
            self.smoothing.respond(&self.objective.loss, &self.z, length, moves, &mut duals)
        });
        if self.objective.penalty == Penalty::L1 && gain != 0.0 {
            self.damping.adapt(length);
        }
        add_scaled(&mut self.point.coefficients, length, direction);
        add_scaled(&mut self.z, length, moves);
        self.set_duals(duals)?;
        self.iterations += 1;
        Ok((length, gain))
    }

    /// Moves the anchors once what the last step left of the subproblem is small beside the move of
    /// the duals (Rockafellar 1976).
    fn anchor_if_due(&mut self, length: f64, gain: f64) -> Result<()> {
        let loss = &self.objective.loss;
        let left = gain * if (0.7..1.5).contains(&length) { 0.1 } else { length.max(1.0) };
        let drift = self.smoothing.drift(loss, &self.point.duals);
        if left <= 0.1 * drift {
            // Narrowing a band that is wider than the outputs is progress that no objective shows.
            if self.smoothing.band > loss.scale() {
                self.idleness.idle_steps = self.idleness.idle_steps.saturating_sub(1);
            }
            self.smoothing.anchor(loss, &self.point.duals, drift, self.iterations);
            self.set_duals(self.smoothing.responses(loss, &self.z))?;
        }
        Ok(())
    }

    fn set_duals(&mut self, duals: Vec<f64>) -> Result<()> {
        let Objective { design, ref loss, control, .. } = self.objective;
        let change = |sample: usize, output: usize| {
            let k = sample * loss.outputs() + output;
            duals[k] - self.point.duals[k]
        };
        add_scaled(&mut self.pull, 1.0, &design.combine(loss.outputs(), change, control)?);
        self.point.duals = duals;
        Ok(())
    }
}

/// The curvature of a coefficient whose penalty has none: a share of its feature's sum of squares.
struct Damping {
    share: f64,
    /// By feature, weighted by the samples' costs.
    squares: Vec<f64>,
}

impl Damping {
    /// Under an L2 penalty only the size of the squares matters, so a few samples estimate them.
    fn new(objective: &Objective<impl Loss>) -> Self {
        let Objective { design, loss, penalty, .. } = objective;
        let mut squares = vec![0.0; design.width()];
        let stride = if *penalty == Penalty::L1 { 1 } else { design.len().div_ceil(256) };
        for sample in (0..design.len()).step_by(stride) {
            let cost = stride as f64 * loss.cost(sample);
            design.for_each(sample, |k, x| squares[k] += cost * x * x);
        }
        Self { share: 1e-13, squares }
    }

    /// For coefficient `index`, counted across outputs.
    fn of(&self, index: usize, stiffness: f64) -> f64 {
        (self.share * stiffness * self.squares[index % self.squares.len()]).max(1e-200)
    }

    /// Rises while steps have to be cut short, and falls while they are whole.
    fn adapt(&mut self, length: f64) {
        self.share = match length {
            ..0.3 => (self.share * (0.5 / length).min(1e3)).min(1e-2),
            0.9.. => (self.share / 10.0).max(1e-18),
            _ => self.share,
        };
    }
}

/// Counts the steps since the objective or the estimated gap last fell.
struct Idleness {
    lowest_value: f64,
    lowest_gap: f64,
    idle_steps: usize,
}

impl Idleness {
    fn record(&mut self, value: f64, gap: f64, gain: f64) {
        let progressed = gain > 1e-6 * value
            || value < self.lowest_value * (1.0 - 1e-9)
            || gap < 0.9 * self.lowest_gap;
        self.lowest_value = value.min(self.lowest_value);
        self.lowest_gap = gap.min(self.lowest_gap);
        self.idle_steps = if progressed { 0 } else { self.idle_steps + 1 };
    }
}
