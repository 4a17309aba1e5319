//! The augmented Lagrangian method, as a smoothing of the loss's kinks.
//!
//! Each β responds to its outputs with a drag toward an anchor. When the smoothed problem is nearly
//! solved, the anchors move to the current β and the drag falls.

use super::Loss;
use super::objective::PART;
use crate::parallel;
use crate::simd::{add_scaled, dot, vectorized};

/// The narrowest band, over the loss's scale.
const NARROWEST: f64 = 1e-5;

pub(super) struct Smoothing {
    anchors: Vec<f64>,
    /// The range of outputs over which a kink is smoothed; zero if there is none.
    pub(super) band: f64,
    /// The iteration at which the anchors last moved, and by what drift.
    anchored_at: u64,
    last_drift: Option<f64>,
}

impl Smoothing {
    /// Anchored at the `duals` that some `epochs` of descent found. `reach` is the mean of the
    /// samples' squared lengths times their costs.
    pub(super) fn new(loss: &impl Loss, duals: Vec<f64>, epochs: u64, reach: f64) -> Self {
        let width = loss.scale() * if epochs == 0 { 1.0 } else { 0.3 };
        // A sample that could move its own output across many bands makes the first steps stiff.
        let band = if loss.has_kinks() { width.max(reach / 100.0) } else { 0.0 };
        Self { anchors: duals, band, anchored_at: epochs, last_drift: None }
    }

    /// The factor on the loss's curvature.
    pub(super) fn stiffness(&self) -> f64 {
        if self.band > 0.0 { 1.0 / self.band } else { 1.0 }
    }

    /// The duals for the outputs `z`.
    pub(super) fn responses(&self, loss: &impl Loss, z: &[f64]) -> Vec<f64> {
        let mut duals = vec![0.0; z.len()];
        self.respond(loss, z, 0.0, z, &mut duals);
        duals
    }

    /// Sets the duals for the outputs z + length × moves, and returns their product with `moves`.
    pub(super) fn respond(
        &self,
        loss: &impl Loss,
        z: &[f64],
        length: f64,
        moves: &[f64],
        duals: &mut [f64],
    ) -> f64 {
        let len = PART * loss.outputs();
        let parts = (0..).step_by(len).zip(duals.chunks_mut(len));
        parallel::sum(parts, |(first, duals)| {
            let (outputs, span) = (loss.outputs(), first..first + duals.len());
            let mut z = z[span.clone()].to_vec();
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

    /// How far the duals are from the anchors, in units of the objective: Σ drag ‖β − anchor‖² / 2.
    pub(super) fn drift(&self, loss: &impl Loss, duals: &[f64]) -> f64 {
        let samples =
            duals.chunks_exact(loss.outputs()).zip(self.anchors.chunks_exact(loss.outputs()));
        let share = |(sample, (beta, anchor)): (usize, (&[f64], &[f64]))| {
            beta.iter().zip(anchor).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / loss.cost(sample)
        };
        samples.enumerate().map(share).sum::<f64>() * self.band / 2.0
    }

    /// Moves the anchors to duals that lie `drift` from them. Unless they are converging fast
    /// already, the band narrows by as much as the last subproblem's ease suggests.
    pub(super) fn anchor(&mut self, loss: &impl Loss, duals: &[f64], drift: f64, iteration: u64) {
        let factor = match iteration - self.anchored_at {
            _ if self.last_drift.is_some_and(|last| drift < 0.01 * last) => 1.0,
            ..=3 => 0.2,
            4..=12 => 0.4,
            _ => 0.8,
        };
        self.band = (NARROWEST * loss.scale()).max(self.band * factor);
        self.anchors.copy_from_slice(duals);
        (self.anchored_at, self.last_drift) = (iteration, Some(drift));
    }
}
