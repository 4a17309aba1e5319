//! The augmented Lagrangian method, seen as a smoothing of the loss.
//!
//! A sample's smoothed loss is the maximum over β of dual(β) − β·z − μ ‖β − anchor‖² / (2 cost). That
//! rounds each kink off over a range μ of outputs. When the smoothed problem is nearly solved, the
//! anchors move to the maximisers and μ falls. The anchors converge to the optimal duals for any μ.

use super::Loss;
use super::objective::{BATCH, Objective, PART, of, sum_over};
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
        let (len, mu) = (PART.next_multiple_of(loss.outputs()), self.mu);
        let parts = (0..).step_by(len).zip(response.duals.chunks_mut(len));
        let [rate, total] = parallel::sum(parts, |(start, duals)| {
            let span = start..start + duals.len();
            let (mut z, anchors) = (z[span.clone()].to_vec(), &self.anchors[span.clone()]);
            add_scaled(&mut z, length, &moves[span.clone()]);
            let total = vectorized!(_ => respond_in_part(loss, start, mu, &z, anchors, duals));
            [dot(duals, &moves[span]), total - dot(duals, &z)]
        });
        response.loss = total;
        rate
    }

    /// How far the duals are from the anchors, in units of the objective.
    pub(super) fn distance(&self, objective: &Objective<impl Loss>, duals: &[f64]) -> f64 {
        let (loss, anchors, mu) = (objective.loss, &self.anchors[..], self.mu);
        objective.sum(
            #[inline(always)]
            move |k| proximal_term(mu / loss.cost(k), of(loss, duals, k), of(loss, anchors, k)),
        )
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

/// Sets `duals`, which begin at number `start`, to the response. Returns the
/// smoothed loss without its term β·z.
#[inline(always)]
fn respond_in_part(
    loss: &impl Loss,
    start: usize,
    mu: f64,
    z: &[f64],
    anchors: &[f64],
    duals: &mut [f64],
) -> f64 {
    let (outputs, first) = (loss.outputs(), start / loss.outputs());
    if outputs == 1 {
        // As in `sum_over`, a local array lets the loop vectorise.
        for (done, duals) in (0..).step_by(BATCH).zip(duals.chunks_mut(BATCH)) {
            let (mut betas, len) = ([0.0; BATCH], duals.len());
            betas[..len].copy_from_slice(&anchors[done..][..len]);
            for (k, (z, beta)) in
                z[done..].chunks_exact(1).zip(betas[..len].chunks_exact_mut(1)).enumerate()
            {
                loss.respond(first + done + k, z, mu / loss.cost(first + done + k), beta);
            }
            duals.copy_from_slice(&betas[..len]);
        }
    } else {
        duals.copy_from_slice(anchors);
        for (sample, (z, beta)) in (first..).zip(z.chunks(outputs).zip(duals.chunks_mut(outputs))) {
            loss.respond(sample, z, mu / loss.cost(sample), beta);
        }
    }
    sum_over(
        0..z.len() / outputs,
        #[inline(always)]
        |k| {
            let (beta, proximal) = (of(loss, duals, k), mu / loss.cost(first + k));
            loss.dual(first + k, beta) - proximal_term(proximal, beta, of(loss, anchors, k))
        },
    )
}

#[inline(always)]
fn proximal_term(weight: f64, beta: &[f64], anchor: &[f64]) -> f64 {
    weight / 2.0 * beta.iter().zip(anchor).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()
}
