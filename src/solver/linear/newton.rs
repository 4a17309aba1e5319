//! Semismooth Newton steps on the smoothed objective.

use super::Loss;
use super::line::{self, Trial};
use super::objective::{Objective, Penalty, Point, Solution, difference, scaled};
use super::smoothing::{Response, Smoothing};
use super::system::{Quadratic, SystemSolver};
use crate::error::Result;
use crate::simd::{add_scaled, dot};
use crate::tuning::LinearTuning;

/// Steps that may pass without lowering the objective or the gap before the solver gives up.
const PATIENCE: usize = 25;
/// The same once the gap is within `tol`, and the steps only polish.
const POLISHING_PATIENCE: usize = 3;

pub(super) struct Newton {
    coefficients: Vec<f64>,
    /// The samples' outputs.
    z: Vec<f64>,
    response: Response,
    /// Σ βᵢ xᵢ, which is the negative gradient of the smoothed loss.
    neg_gradient: Vec<f64>,
    /// The objective, without smoothing.
    value: f64,
    smoothing: Smoothing,
    solver: SystemSolver,
    damping: Damping,
    best: Best,
    /// The length of the last step, over that of its direction.
    last_length: f64,
    /// Its own steps, and those with the work before them.
    steps: u64,
    iterations: u64,
}

/// How far a step went along its direction, and what the quadratic model expected it to gain.
#[derive(Clone, Copy, Default)]
struct Step {
    length: f64,
    gain: f64,
}

impl Newton {
    /// Starts from these coefficients, after some `iterations` of earlier work.
    pub(super) fn new(
        objective: &Objective<impl Loss>,
        coefficients: Vec<f64>,
        smoothing: Smoothing,
        iterations: u64,
    ) -> Result<Self> {
        let Objective { space, loss, control, .. } = *objective;
        control.recorder.method("Newton");
        let z = if coefficients.iter().all(|&value| value == 0.0) {
            vec![0.0; space.len() * loss.outputs()]
        } else {
            space.outputs(&coefficients, control)?
        };
        let response = smoothing.response(loss, &z);
        let value = objective.total_loss(&z) + objective.penalty_of(&coefficients);
        Ok(Self {
            neg_gradient: space.combine(&response.duals, control)?,
            best: Best::new(&coefficients, &response.duals, value),
            coefficients,
            z,
            response,
            value,
            smoothing,
            solver: SystemSolver::new(space),
            damping: Damping::new(objective)?,
            last_length: 1.0,
            steps: 0,
            iterations,
        })
    }

    /// Goes on in another space, from the coefficients there that give the same outputs.
    pub(super) fn moved(
        self,
        objective: &Objective<impl Loss>,
        coefficients: Vec<f64>,
        iterations: u64,
    ) -> Result<Self> {
        let mut moved = Self::new(objective, coefficients, self.smoothing, iterations)?;
        (moved.damping.share, moved.steps) = (self.damping.share, self.steps);
        Ok(moved)
    }

    /// Whether, under an L1 penalty, its steps are many, or short and costly.
    fn is_crawling(&self, tuning: &LinearTuning) -> bool {
        let support = self.coefficients.iter().filter(|&&weight| weight != 0.0).count();
        let is_short = self.last_length < 0.3;
        self.steps >= tuning.most_lasso_steps || is_short && support >= tuning.largest_lasso_support
    }

    /// The latest point, which need not be the best.
    pub(super) fn point(&self) -> Point {
        Point { coefficients: self.coefficients.clone(), duals: self.response.duals.clone() }
    }

    /// Takes steps until it stops. If it `may_give_up`, it also stops where the interior-point method
    /// would be quicker.
    pub(super) fn run(
        &mut self,
        objective: &Objective<impl Loss>,
        may_give_up: bool,
    ) -> Result<Solution> {
        let Objective { space, control, .. } = *objective;
        loop {
            let direction = self.direction(objective)?;
            let moves = control.recorder.time("outputs", || space.outputs(&direction, control))?;
            if let Some(solution) = self.advance(objective, &direction, &moves)? {
                return Ok(solution);
            }
            if may_give_up && self.is_crawling(&control.tuning.linear) {
                return objective.certify(self.best.point(), self.iterations);
            }
        }
    }

    /// The Newton direction of the coefficients.
    pub(super) fn direction(&mut self, objective: &Objective<impl Loss>) -> Result<Vec<f64>> {
        objective.control.recorder.time("Newton system", || {
            let Objective { space, loss, penalty, control, .. } = *objective;
            let mut terms = Vec::with_capacity(space.len());
            for (sample, beta) in self.response.duals.chunks_exact(loss.outputs()).enumerate() {
                loss.curvature(sample, beta, &mut terms);
            }
            if loss.outputs() > 1 {
                terms.sort_by_key(|term| term.outputs);
            }
            let (weights, stiffness) = (&self.coefficients, self.smoothing.stiffness(loss));
            let mut ridge = vec![1.0; weights.len()];
            if penalty == Penalty::L1 {
                ridge
                    .iter_mut()
                    .enumerate()
                    .for_each(|(k, r)| *r = self.damping.ridge(k, stiffness));
            }
            let mut descent = difference(&self.neg_gradient, weights);
            for k in
                (space.width - 1..weights.len()).step_by(space.width).filter(|&k| space.is_free(k))
            {
                // With no curved sample, nothing else would bound the step of a free intercept.
                let radius = 10.0 * loss.scale() + weights[k].abs();
                descent[k] = self.neg_gradient[k];
                ridge[k] = self.damping.ridge(k, stiffness).max(descent[k].abs() / radius);
            }
            let model = Quadratic { space, terms: &terms, stiffness, ridge, control };
            match penalty {
                Penalty::L1 => self.solver.solve_lasso(&model, weights, &self.neg_gradient),
                Penalty::L2 => self.solver.solve(&model, &descent),
            }
        })
    }

    /// Steps along the direction, which `moves` the outputs. Returns the solution if it stops.
    pub(super) fn advance(
        &mut self,
        objective: &Objective<impl Loss>,
        direction: &[f64],
        moves: &[f64],
    ) -> Result<Option<Solution>> {
        let Objective { space, stopping, control, .. } = *objective;
        if objective.limit(self.iterations).is_some() {
            return objective.certify(self.best.point(), self.iterations).map(Some);
        }
        let step =
            control.recorder.time("line search", || self.step(objective, direction, moves))?;

        self.value = objective.total_loss(&self.z) + objective.penalty_of(&self.coefficients);
        let mut loss_gap = objective.loss_gap(&self.z, &self.response.duals);
        if objective.loss.has_kinks() && objective.penalty_of(&self.coefficients) > 0.9 * self.value
        {
            let stretched = scaled(&self.z, objective.stretch());
            loss_gap = loss_gap.min(objective.loss_gap(&stretched, &self.response.duals));
        }
        let penalty_gap = objective.penalty_gap(&self.coefficients, &self.neg_gradient);
        let mut gap = (loss_gap + penalty_gap) / self.value.max(f64::MIN_POSITIVE);
        if gap <= stopping.aim {
            let solution = objective.certify(self.point(), self.iterations)?;
            if solution.1.violation <= stopping.aim {
                return Ok(Some(solution));
            }
            // The estimate was too low, perhaps from rounding in the running sum.
            gap = solution.1.violation;
            self.neg_gradient = space.combine(&self.response.duals, control)?;
        }
        control.report(|progress| progress.violation = gap);
        self.best.record(&self.coefficients, &self.response.duals, self.value, gap, step.gain);

        let patience = if self.best.gap <= stopping.tol { POLISHING_PATIENCE } else { PATIENCE };
        if self.best.idle_steps >= patience || objective.limit(self.iterations).is_some() {
            return objective.certify(self.best.point(), self.iterations).map(Some);
        }
        let is_smoothing_felt = loss_gap > 0.3 * stopping.aim * self.value;
        if self.smoothing.mu > 0.0
            && is_smoothing_felt
            && self.anchor_if_due(objective, step, penalty_gap < loss_gap)
            || objective.penalty == Penalty::L2
                && step.length < control.tuning.linear.shortest_unsmoothed_step
                && step.gain > 1e-6 * self.value
                && self.smoothing.begin(objective, self.iterations)
        {
            self.set_response(objective, self.smoothing.response(objective.loss, &self.z))?;
        }
        Ok(None)
    }

    /// Moves as far as the smoothed objective falls.
    fn step(
        &mut self,
        objective: &Objective<impl Loss>,
        direction: &[f64],
        moves: &[f64],
    ) -> Result<Step> {
        (self.steps, self.iterations) = (self.steps + 1, self.iterations + 1);
        objective.control.recorder.update(|stats| stats.rounds += 1);
        // Along the line, the penalty changes by rate × length + bend × length² / 2.
        let (weights, size) = (&self.coefficients, objective.penalty_of(direction));
        let (rate, bend, longest) = match objective.penalty {
            Penalty::L2 => (objective.inner(weights, direction), 2.0 * size, 1e4),
            // An L1 penalty lies below its chord, and a whole step keeps the zeros exact. A flat
            // model can give a vast step, but no better point has a penalty above the objective.
            Penalty::L1 => {
                let pairs = objective.penalised(weights).zip(objective.penalised(direction));
                let chord = pairs.map(|(w, d)| (w + d).abs() - w.abs()).sum();
                (chord, 0.0, (4.0 * self.value / size).min(1.0))
            }
        };
        let (penalty, slope) =
            (objective.penalty_of(weights), rate - dot(&self.response.duals, moves));
        // A step whose gain is below the rounding of the objective cannot be judged along the line.
        // It is taken whole, since a huge feature can make it matter to the duality gap.
        let is_tiny = slope.abs() <= 1e-14 * self.value && longest >= 1.0;
        if !is_tiny && (slope >= 0.0 || slope.is_nan()) {
            return Ok(Step::default());
        }
        let start = Trial { length: 0.0, value: penalty + self.response.loss, slope };
        let mut response = Response { duals: vec![0.0; moves.len()], loss: 0.0 };
        let mut trial_at = |length| {
            objective.control.check()?;
            let fall =
                self.smoothing.respond(objective.loss, &self.z, length, moves, &mut response);
            let value = penalty + length * (rate + length * bend / 2.0) + response.loss;
            Ok(Trial { length, value, slope: rate + length * bend - fall })
        };
        let length =
            if is_tiny { trial_at(1.0)?.length } else { line::search(start, longest, trial_at)? };
        if objective.penalty == Penalty::L1 {
            self.damping.adapt(length);
        }
        self.last_length = length;
        add_scaled(&mut self.coefficients, length, direction);
        add_scaled(&mut self.z, length, moves);
        self.set_response(objective, response)?;
        Ok(Step { length, gain: slope.abs() / 2.0 })
    }

    /// Moves the anchors once what the last step left of the smoothed problem is small beside the
    /// move of the duals (Rockafellar 1976). Returns whether they moved. The smoothed problem
    /// `is_resolved` if its own gap is below what the smoothing adds.
    fn anchor_if_due(
        &mut self,
        objective: &Objective<impl Loss>,
        step: Step,
        is_resolved: bool,
    ) -> bool {
        let is_whole = (0.7..1.5).contains(&step.length);
        let left = step.gain * if is_whole { 0.1 } else { step.length.max(1.0) };
        let distance = self.smoothing.distance(objective, &self.response.duals);
        if left > 0.1 * distance {
            return false;
        }
        // While μ is larger than the outputs, lowering it is progress that no objective shows.
        if self.smoothing.mu > objective.loss.scale() {
            self.best.idle_steps = self.best.idle_steps.saturating_sub(1);
        }
        self.smoothing.anchor(
            objective.loss,
            &self.response.duals,
            distance,
            is_resolved,
            self.iterations,
        );
        true
    }

    /// Only the samples whose duals changed are read.
    fn set_response(&mut self, objective: &Objective<impl Loss>, response: Response) -> Result<()> {
        let changes = difference(&response.duals, &self.response.duals);
        let change = objective.space.combine(&changes, objective.control)?;
        add_scaled(&mut self.neg_gradient, 1.0, &change);
        self.response = response;
        Ok(())
    }
}

/// Levenberg-Marquardt damping, for coefficients whose penalty has no curvature.
struct Damping {
    /// The share of its feature's sum of squares that each is given as curvature.
    share: f64,
    /// Those sums. Under an L2 penalty there is only the constant's.
    squares: Vec<f64>,
}

impl Damping {
    /// A share that only keeps the systems from being singular.
    const SLIGHT: f64 = 1e-13;

    fn new(objective: &Objective<impl Loss>) -> Result<Self> {
        let squares = match objective.penalty {
            Penalty::L1 => objective.column_squares()?,
            Penalty::L2 => vec![objective.total_cost()],
        };
        Ok(Self { share: Self::SLIGHT, squares })
    }

    /// For coefficient `index`, counted across outputs.
    fn ridge(&self, index: usize, stiffness: f64) -> f64 {
        let square = self.squares[index % self.squares.len()];
        (self.share * stiffness * square).max(1e-200)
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

/// The best coefficients and duals so far. The true objective can rise while the smoothed one falls.
struct Best {
    coefficients: Vec<f64>,
    value: f64,
    duals: Vec<f64>,
    /// The estimated relative gap when the duals were current.
    gap: f64,
    /// The steps since there was any progress.
    idle_steps: usize,
}

impl Best {
    fn new(coefficients: &[f64], duals: &[f64], value: f64) -> Self {
        let (coefficients, duals) = (coefficients.to_vec(), duals.to_vec());
        Self { coefficients, value, duals, gap: f64::INFINITY, idle_steps: 0 }
    }

    fn record(&mut self, coefficients: &[f64], duals: &[f64], value: f64, gap: f64, gain: f64) {
        let progressed =
            gain > 1e-6 * value || value < self.value * (1.0 - 1e-9) || gap < 0.9 * self.gap;
        self.idle_steps = if progressed { 0 } else { self.idle_steps + 1 };
        // Values that differ by rounding alone are told apart by their gaps.
        if value < self.value * (1.0 + if gap < self.gap { 1e-13 } else { -1e-13 }) {
            self.coefficients.copy_from_slice(coefficients);
            self.value = value;
        }
        if gap < self.gap {
            self.duals.copy_from_slice(duals);
            self.gap = gap;
        }
    }

    fn point(&self) -> Point {
        Point { coefficients: self.coefficients.clone(), duals: self.duals.clone() }
    }
}
