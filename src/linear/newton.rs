//! Semismooth Newton steps, inside an augmented Lagrangian loop if the loss has kinks.
//!
//! A kink is smoothed by letting each β respond to its outputs with a drag toward an anchor. When
//! the smoothed problem is nearly solved, the anchors move to the current β and the drag falls.

use super::Loss;
use super::coordinate::Outcome;
use super::hessian::Hessian;
use super::lasso::Columns;
use super::objective::{Objective, PART, Penalty, Point};
use super::system::{DIRECT_LIMIT, Model};
use crate::error::Result;
use crate::formulation::Proof;
use crate::parallel;
use crate::simd::{add_scaled, dot, vectorized};

/// Steps that may pass without lowering the objective or the gap before the solver gives up.
const PATIENCE: usize = 25;

pub(super) struct Newton<'a, L> {
    objective: Objective<'a, L>,
    columns: &'a Columns,
    point: Point,
    /// The samples' outputs, and Σ βᵢ xᵢ. They are empty until the first step.
    z: Vec<f64>,
    pull: Vec<f64>,
    anchors: Vec<f64>,
    /// The range of outputs over which a kink is smoothed; zero if there is none.
    band: f64,
    hessian: Option<Hessian>,
    /// Coefficients without a penalty's curvature get this share of their feature's weighted sum of
    /// squares instead. Under an L1 penalty it rises while steps have to be cut short.
    damping: f64,
    squares: Vec<f64>,
    /// How far the duals moved between the last two anchors, in units of the objective.
    last_drift: f64,
    iterations: u64,
    steps_since_anchoring: usize,
    /// The lowest objective and estimated gap so far, and the steps since either fell.
    records: [f64; 2],
    idle_steps: usize,
    proof: Option<Proof>,
}

impl<'a, L: Loss> Newton<'a, L> {
    pub(super) fn new(
        objective: Objective<'a, L>,
        point: Point,
        start: Outcome,
        columns: &'a Columns,
    ) -> Self {
        Self {
            band: 0.0,
            objective,
            columns,
            point,
            z: Vec::new(),
            pull: Vec::new(),
            anchors: Vec::new(),
            hessian: None,
            damping: 1e-13,
            squares: Vec::new(),
            last_drift: f64::INFINITY,
            iterations: start.err().unwrap_or(0),
            steps_since_anchoring: 0,
            records: [f64::INFINITY; 2],
            idle_steps: 0,
            proof: start.ok(),
        }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.proof.is_some()
    }

    pub(super) fn finish(self) -> (Point, Proof) {
        (self.point, self.proof.expect("only a finished machine is taken"))
    }

    fn start(&mut self) -> Result<()> {
        let Objective { design, ref loss, penalty, control, .. } = self.objective;
        self.squares = vec![0.0; design.width()];
        let stride = if penalty == Penalty::L1 { 1 } else { design.len().div_ceil(256) };
        for sample in (0..design.len()).step_by(stride) {
            let cost = stride as f64 * loss.cost(sample);
            design.for_each(sample, |k, x| self.squares[k] += cost * x * x);
        }
        if loss.has_kinks() {
            // A sample that could move its own output across many bands makes the first steps stiff.
            let reach = self.squares.iter().sum::<f64>() / design.len() as f64;
            self.band =
                (loss.scale() * if self.iterations == 0 { 1.0 } else { 0.3 }).max(reach / 100.0);
        }
        self.z = match self.point.coefficients.iter().all(|&value| value == 0.0) {
            true => vec![0.0; self.point.duals.len()],
            false => design.project(&[&self.point.coefficients], control)?.remove(0),
        };
        let size = self.point.coefficients.len();
        self.hessian = (size <= DIRECT_LIMIT).then(|| Hessian::new(size));
        self.anchors = self.point.duals.clone();
        self.point.duals = self.responses();
        self.pull = self.objective.pull(&self.point.duals)?;
        Ok(())
    }

    /// The Newton direction of the coefficients.
    pub(super) fn direction(&mut self) -> Result<Vec<f64>> {
        if self.z.is_empty() {
            self.start()?;
        }
        let Objective { design, ref loss, penalty, control, .. } = self.objective;
        let mut terms = Vec::new();
        for (sample, beta) in self.point.duals.chunks_exact(loss.outputs()).enumerate() {
            control.check_now_and_then(sample)?;
            loss.curvature(sample, beta, &mut terms);
        }
        if loss.outputs() > 1 && self.hessian.is_some() {
            terms.sort_by_key(|term| term.outputs);
        }
        if let Some(hessian) = &mut self.hessian {
            hessian.update(design, &terms, control)?;
        }
        let stiffness = if self.band > 0.0 { 1.0 / self.band } else { 1.0 };
        let damping =
            |k: usize| (self.damping * stiffness * self.squares[k % design.width()]).max(1e-200);
        let weights = &self.point.coefficients;
        let ridge = |k| if penalty == Penalty::L1 || design.is_free(k) { damping(k) } else { 1.0 };
        let ridge = (0..weights.len()).map(ridge).collect();
        let model = Model { design, terms: &terms, stiffness, ridge, control };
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
    pub(super) fn advance(&mut self, direction: &[f64], moves: &[f64]) -> Result<()> {
        if self.objective.limit(self.iterations).is_some() {
            return self.certify(true);
        }
        let (length, gain, duals) = self.search_line(direction, moves);
        self.damping = match length {
            _ if gain == 0.0 || self.objective.penalty == Penalty::L2 => self.damping,
            ..0.3 => (self.damping * (0.5 / length).min(1e3)).min(1e-2),
            0.9.. => (self.damping / 10.0).max(1e-18),
            _ => self.damping,
        };
        add_scaled(&mut self.point.coefficients, length, direction);
        add_scaled(&mut self.z, length, moves);
        self.set_duals(duals)?;
        self.iterations += 1;
        self.steps_since_anchoring += 1;

        let [loss, excess] = self.objective.losses(&self.z, &self.point.duals);
        let value = loss + self.objective.penalty_of(&self.point.coefficients);
        let imbalance = self.imbalance();
        let gap = (excess + imbalance) / value.max(f64::MIN_POSITIVE);
        self.objective.control.report(|progress| progress.violation = gap);
        let progressed = gain > 1e-6 * value
            || value < self.records[0] * (1.0 - 1e-9)
            || gap < 0.9 * self.records[1];
        self.records = [value.min(self.records[0]), gap.min(self.records[1])];
        self.idle_steps = if progressed { 0 } else { self.idle_steps + 1 };
        let stopping = self.objective.stopping;
        let patience = if gap <= stopping.tol { 3 } else { PATIENCE };
        let last = self.idle_steps >= patience || self.objective.limit(self.iterations).is_some();
        if last || gap <= stopping.aim {
            self.certify(last)?;
        }
        if self.band > 0.0 && !self.is_finished() && excess > 0.3 * stopping.aim * value {
            // What is left of the subproblem must be small beside the move of the duals (Rockafellar 1976).
            let left = gain * if (0.7..1.5).contains(&length) { 0.1 } else { length.max(1.0) };
            let drift = self.drift();
            if left <= 0.1 * drift {
                self.anchor(drift)?;
            }
        }
        Ok(())
    }

    /// The part of the duality gap that comes from the coefficients not matching the duals.
    fn imbalance(&self) -> f64 {
        let objective = &self.objective;
        let weights = objective.penalised(&self.point.coefficients).flatten();
        let pairs = weights.zip(objective.penalised(&self.pull).flatten());
        let intercepts = self
            .pull
            .chunks(objective.design.width())
            .filter(|_| objective.design.intercept_is_free);
        let unbalanced =
            objective.loss.scale() * intercepts.map(|pull| pull[pull.len() - 1].abs()).sum::<f64>();
        if objective.penalty == Penalty::L2 {
            return unbalanced
                + pairs.map(|(weight, pull)| (weight - pull).powi(2) / 2.0).sum::<f64>();
        }
        let top = objective.largest_pull(&self.pull);
        unbalanced
            + (top - 1.0).powi(2)
            + pairs.map(|(weight, pull)| weight.abs() - weight * pull / top).sum::<f64>()
    }

    /// Proves the gap from fresh outputs, and finishes if it is small enough or this is the `last`.
    fn certify(&mut self, last: bool) -> Result<()> {
        let Objective { design, stopping, control, .. } = self.objective;
        let z = design.project(&[&self.point.coefficients], control)?.remove(0);
        let proof = self.objective.certify(&self.point, &z, self.iterations)?;
        if last || proof.violation <= stopping.aim {
            self.proof = Some(proof);
            (self.hessian, self.z, self.anchors) = Default::default();
        } else {
            self.pull = self.objective.pull(&self.point.duals)?;
        }
        Ok(())
    }

    /// Σ drag ‖β − anchor‖² / 2.
    fn drift(&self) -> f64 {
        let loss = &self.objective.loss;
        let samples = self
            .point
            .duals
            .chunks_exact(loss.outputs())
            .zip(self.anchors.chunks_exact(loss.outputs()));
        let square = |(beta, anchor): (&[f64], &[f64])| {
            beta.iter().zip(anchor).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
        };
        samples
            .map(square)
            .enumerate()
            .map(|(sample, square)| square / loss.cost(sample))
            .sum::<f64>()
            * self.band
            / 2.0
    }

    /// Moves the anchors and, unless they are converging fast already, narrows the band by as much
    /// as the last subproblem's ease suggests.
    fn anchor(&mut self, drift: f64) -> Result<()> {
        let scale = self.objective.loss.scale();
        let converging = drift < 0.01 * self.last_drift && self.last_drift.is_finite();
        let factor = match std::mem::take(&mut self.steps_since_anchoring) {
            _ if converging => 1.0,
            ..=3 => 0.2,
            4..=12 => 0.4,
            _ => 0.8,
        };
        self.last_drift = drift;
        self.idle_steps = self.idle_steps.saturating_sub(usize::from(self.band > scale));
        let narrowest = 1e-5 * scale;
        self.band = narrowest.max(self.band * factor);
        self.anchors.copy_from_slice(&self.point.duals);
        self.set_duals(self.responses())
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

    fn responses(&self) -> Vec<f64> {
        let mut duals = vec![0.0; self.z.len()];
        self.respond(0.0, &self.z, &mut duals);
        duals
    }

    /// Sets the duals for the outputs z + length × moves, and returns their product with `moves`.
    fn respond(&self, length: f64, moves: &[f64], duals: &mut [f64]) -> f64 {
        let (loss, len) = (&self.objective.loss, PART * self.objective.loss.outputs());
        let parts = (0..).step_by(len).zip(duals.chunks_mut(len));
        parallel::sum(parts, |(first, duals)| {
            let (outputs, span) = (loss.outputs(), first..first + duals.len());
            let mut z = self.z[span.clone()].to_vec();
            add_scaled(&mut z, length, &moves[span.clone()]);
            duals.copy_from_slice(&self.anchors[span.clone()]);
            let samples = z.chunks_exact(outputs).zip(duals.chunks_exact_mut(outputs));
            vectorized!(_ => for (sample, (z, beta)) in (first / outputs..).zip(samples) {
                let drag = if loss.has_kinks() { self.band / loss.cost(sample) } else { 0.0 };
                loss.respond(sample, z, drag, beta);
            });
            [dot(duals, &moves[span])]
        })[0]
    }

    /// A length at which the objective's slope along the direction is nearly zero, what the model
    /// expected to gain, and the duals there. The slope is piecewise linear and rises, so secants find it.
    fn search_line(&self, direction: &[f64], moves: &[f64]) -> (f64, f64, Vec<f64>) {
        let (objective, weights) = (&self.objective, &self.point.coefficients);
        let pairs = || objective.penalised(weights).zip(objective.penalised(direction));
        // An L1 penalty lies below its chord, and a whole step keeps the zeros exact.
        let (base, bend, longest) = match objective.penalty {
            Penalty::L2 => {
                (pairs().map(|(w, d)| dot(w, d)).sum(), 2.0 * objective.penalty_of(direction), 1e9)
            }
            Penalty::L1 => {
                let entries = pairs().flat_map(|(w, d)| w.iter().zip(d));
                (entries.map(|(w, d)| (w + d).abs() - w.abs()).sum::<f64>(), 0.0, 1.0)
            }
        };
        let mut duals = self.point.duals.clone();
        let initial = base - dot(&duals, moves);
        if initial >= 0.0 || initial.is_nan() {
            return (0.0, 0.0, duals);
        }
        let (mut low, mut high, mut length) = ((0.0, initial), None, 1.0);
        for trial in 1.. {
            let slope = base + length * bend - self.respond(length, moves, &mut duals);
            if slope.abs() <= -0.1 * initial || (slope < 0.0 && length >= longest) || trial == 60 {
                break;
            }
            if slope < 0.0 {
                low = (length, slope)
            } else {
                high = Some((length, slope))
            }
            length = match high {
                None => length * (initial / (initial - slope)).clamp(1.5, 4.0),
                Some(high) if trial % 3 == 0 => low.0.max(1e-4 * high.0).sqrt() * high.0.sqrt(),
                Some(high) => low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1),
            };
        }
        (length, -initial / 2.0, duals)
    }
}
