//! The augmented Lagrangian method, seen as a smoothing of the loss.
//!
//! A sample's smoothed loss is the maximum over β of dual(β) − β·z − μ ‖β − anchor‖² / (2 cost). That
//! rounds each kink off over a range μ of outputs. When the smoothed problem is nearly solved, the
//! anchors move to the maximisers and μ falls. The anchors converge to the optimal duals for any μ.

use std::ops::Range;

use super::Loss;
use super::objective::{BATCH, Objective, PART, of, of_all, sum_batch, sum_over_samples};
use crate::parallel;
use crate::simd::{add_scaled, dot, vectorized};

/// The duals carry the outputs' errors divided by μ. So below this share of the loss's scale, μ falls
/// only while those errors are too small to matter, and never below the second share.
const SMALL_MU: f64 = 1e-4;
const SMALLEST_MU: f64 = 1e-11;

/// The duals that maximise the smoothed loss at some outputs, and that loss.
#[derive(Default)]
pub(super) struct Response {
    pub(super) duals: Vec<f64>,
    pub(super) loss: f64,
}

pub(super) struct Smoothing {
    anchors: Vec<f64>,
    /// Zero for no smoothing, which only a squared loss allows.
    pub(super) mu: f64,
    /// The iteration at which the anchors last moved, and how far they moved.
    anchored_at: u64,
    last_distance: Option<f64>,
}

impl Smoothing {
    /// Anchored at the `duals` that some `epochs` of coordinate descent found.
    pub(super) fn new(objective: &Objective<impl Loss>, duals: Vec<f64>, epochs: u64) -> Self {
        let Objective { loss, control, .. } = objective;
        let mu = match (loss.has_kinks(), epochs) {
            (true, 0) => loss.scale().max(Self::gentle_mu(objective)),
            (true, _) => (0.3 * loss.scale()).max(Self::gentle_mu(objective)),
            (false, 0) => 0.0,
            (false, _) => Self::gentle_mu(objective),
        };
        if mu > 0.0 {
            control.recorder.path("augmented Lagrangian");
        }
        Self { anchors: duals, mu, anchored_at: epochs, last_distance: None }
    }

    /// A sample's dual can move its own output by cost × ‖x‖². Where that is many times μ, the kinks
    /// act as walls, and each Newton step ends at the first one.
    fn gentle_mu(objective: &Objective<impl Loss>) -> f64 {
        let Objective { space, loss, control, .. } = objective;
        let moves = space.squares.iter().enumerate().map(|(k, square)| loss.cost(k) * square);
        let mu = moves.sum::<f64>() / space.len() as f64 / control.tuning.linear.first_stiffness;
        if loss.has_kinks() || mu > 1.0 { mu } else { 0.0 }
    }

    /// Starts to smooth a squared loss, once in a fit. Returns whether that changed anything.
    pub(super) fn begin(&mut self, objective: &Objective<impl Loss>, iteration: u64) -> bool {
        if self.mu > 0.0 || self.last_distance.is_some() {
            return false;
        }
        *self = Self::new(objective, vec![0.0; self.anchors.len()], iteration);
        self.mu > 0.0
    }

    /// The factor on the curvature that the loss reports.
    pub(super) fn stiffness(&self, loss: &impl Loss) -> f64 {
        if loss.has_kinks() { 1.0 / self.mu } else { 1.0 / (1.0 + 2.0 * self.mu) }
    }

    pub(super) fn response(&self, loss: &impl Loss, z: &[f64]) -> Response {
        let mut response = Response { duals: vec![0.0; z.len()], loss: 0.0 };
        self.respond(loss, z, 0.0, z, &mut response);
        response
    }

    /// Sets the response to the outputs z + length × moves. Returns its duals' product with `moves`,
    /// which is the rate at which the smoothed loss falls there.
    pub(super) fn respond(
        &self,
        loss: &impl Loss,
        z: &[f64],
        length: f64,
        moves: &[f64],
        response: &mut Response,
    ) -> f64 {
        let (outputs, mu) = (loss.outputs(), self.mu);
        let len = (4 * PART).div_ceil(outputs);
        let parts = (0..).step_by(len).zip(response.duals.chunks_mut(len * outputs));
        let [rate, total] = parallel::sum(parts, |(first, duals)| {
            let (mut sums, mut moved) = ([0.0; 2], Vec::new());
            for (first, duals) in (first..).step_by(BATCH).zip(duals.chunks_mut(BATCH * outputs)) {
                let samples = first..first + duals.len() / outputs;
                let [z, moves, anchors] =
                    [z, moves, &self.anchors].map(|all| of_all(loss, all, samples.clone()));
                z.clone_into(&mut moved);
                add_scaled(&mut moved, length, moves);
                duals.copy_from_slice(anchors);
                sums[1] +=
                    vectorized!(_ => respond_in_batch(loss, samples, mu, &moved, anchors, duals));
                sums[0] += dot(duals, moves);
                sums[1] -= dot(duals, &moved);
            }
            sums
        });
        response.loss = total;
        rate
    }

    /// How far the duals are from the anchors, in units of the objective.
    pub(super) fn distance(&self, objective: &Objective<impl Loss>, duals: &[f64]) -> f64 {
        let (anchors, mu) = (&self.anchors[..], self.mu);
        sum_over_samples!(objective, |loss, k, duals, anchors| {
            proximal_term(mu / loss.cost(k), duals, anchors)
        })
    }

    /// Moves the anchors to duals at this `distance` from them. Unless they are converging fast
    /// already, μ falls, and by more the fewer steps the last smoothed problem took.
    pub(super) fn anchor(
        &mut self,
        loss: &impl Loss,
        duals: &[f64],
        distance: f64,
        is_resolved: bool,
        iteration: u64,
    ) {
        let factor = match iteration - self.anchored_at {
            _ if self.last_distance.is_some_and(|last| distance < 0.01 * last) => 1.0,
            _ if loss.has_kinks() && self.mu < SMALL_MU * loss.scale() && !is_resolved => 1.0,
            ..=3 => 0.25,
            4..=12 => 0.5,
            _ => 0.8,
        };
        self.mu = match factor * self.mu {
            mu if loss.has_kinks() => mu.max(SMALLEST_MU * loss.scale()),
            // This much smoothing no longer changes a squared loss's curvature.
            ..0.1 => 0.0,
            mu => mu,
        };
        self.anchors.copy_from_slice(duals);
        (self.anchored_at, self.last_distance) = (iteration, Some(distance));
    }
}

/// Turns the `duals` from the anchors into the response. Returns the smoothed loss without its term β·z.
#[inline(always)]
fn respond_in_batch(
    loss: &impl Loss,
    samples: Range<usize>,
    mu: f64,
    z: &[f64],
    anchors: &[f64],
    duals: &mut [f64],
) -> f64 {
    let (outputs, len, loss) = (loss.outputs(), samples.len(), &loss.part(samples));
    let (z, anchors, duals) =
        (&z[..len * outputs], &anchors[..len * outputs], &mut duals[..len * outputs]);
    sum_batch(
        len,
        #[inline(always)]
        |k| {
            let (beta, proximal) = (&mut duals[k * outputs..(k + 1) * outputs], mu / loss.cost(k));
            loss.respond(k, of(loss, z, k), proximal, beta);
            loss.dual(k, beta) - proximal_term(proximal, beta, of(loss, anchors, k))
        },
    )
}

#[inline(always)]
fn proximal_term(weight: f64, beta: &[f64], anchor: &[f64]) -> f64 {
    weight / 2.0 * beta.iter().zip(anchor).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
}
