//! The primal and dual objectives, and the certificate that they give.

use super::{Design, Loss};
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::parallel;
use crate::simd::{dot, vectorized};
use crate::solver::Certificate;
use crate::solver::Status;

/// The samples in one task of a pass that reads no features.
pub(super) const PART: usize = 4096;

/// The penalty on a linear machine's weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Penalty {
    /// ½ ‖w‖².
    L2,
    /// ‖w‖₁, which sets many weights to zero.
    L1,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopping {
    /// The duality gap, over the objective, that counts as converged.
    pub(crate) tol: f64,
    /// The same for going on while progress is cheap; at most `tol`.
    pub(crate) aim: f64,
    pub(crate) max_iter: u64,
}

/// A primal and a dual point.
pub(crate) struct Point {
    /// By output, then by feature.
    pub(crate) coefficients: Vec<f64>,
    /// By sample, then by output.
    pub(crate) duals: Vec<f64>,
}

pub(super) struct Objective<'a, L> {
    pub(super) design: &'a Design<'a>,
    pub(super) loss: L,
    pub(super) penalty: Penalty,
    pub(super) stopping: Stopping,
    pub(super) control: &'a Control<'a>,
}

impl<L: Loss> Objective<'_, L> {
    /// The penalised ones of some coefficients.
    pub(super) fn penalised<'v>(
        &self,
        values: &'v [f64],
    ) -> impl Iterator<Item = &'v [f64]> + use<'v, L> {
        let (width, free) = (self.design.width(), usize::from(self.design.intercept_is_free));
        values.chunks(width).map(move |output| &output[..width - free])
    }

    pub(super) fn penalty_of(&self, coefficients: &[f64]) -> f64 {
        let of_output = |weights: &[f64]| match self.penalty {
            Penalty::L2 => dot(weights, weights) / 2.0,
            Penalty::L1 => weights.iter().map(|weight| weight.abs()).sum(),
        };
        self.penalised(coefficients).map(of_output).sum()
    }

    /// Σ βᵢ xᵢ.
    pub(super) fn pull(&self, duals: &[f64]) -> Result<Vec<f64>> {
        let factor = |sample, output| duals[sample * self.loss.outputs() + output];
        self.design.combine(self.loss.outputs(), factor, self.control)
    }

    /// The largest size of a penalised entry, or 1: under L1, duals divided by it are feasible.
    fn largest_pull(&self, pull: &[f64]) -> f64 {
        self.penalised(pull).flatten().fold(1.0, |largest, pull| pull.abs().max(largest))
    }

    /// The total loss at the outputs `z`, and its excess over what the `duals` account for.
    pub(super) fn losses(&self, z: &[f64], duals: &[f64]) -> [f64; 2] {
        let len = PART * self.loss.outputs();
        let parts = (0..).step_by(PART).zip(z.chunks(len).zip(duals.chunks(len)));
        parallel::sum(parts, |(first, (z, duals))| {
            vectorized!(_ => {
                let (outputs, mut total, mut excess) = (self.loss.outputs(), 0.0, 0.0);
                let samples = z.chunks_exact(outputs).zip(duals.chunks_exact(outputs));
                for (sample, (z, beta)) in (first..).zip(samples) {
                    let value = self.loss.value(sample, z);
                    total += value;
                    excess += value - self.loss.dual(sample, beta) + inner(beta, z);
                }
                [total, excess]
            })
        })
    }

    /// The part of the duality gap that comes from the coefficients not matching the duals' `pull`.
    pub(super) fn imbalance(&self, coefficients: &[f64], pull: &[f64]) -> f64 {
        let pairs = self.penalised(coefficients).flatten().zip(self.penalised(pull).flatten());
        let free = pull.chunks(self.design.width()).filter(|_| self.design.intercept_is_free);
        let intercepts =
            self.loss.scale() * free.map(|pull| pull[pull.len() - 1].abs()).sum::<f64>();
        match self.penalty {
            Penalty::L2 => {
                intercepts + pairs.map(|(w, pull)| (w - pull).powi(2) / 2.0).sum::<f64>()
            }
            Penalty::L1 => {
                let top = self.largest_pull(pull);
                let slack: f64 = pairs.map(|(w, pull)| w.abs() - w * pull / top).sum();
                intercepts + (top - 1.0).powi(2) + slack
            }
        }
    }

    /// The certificate for a point, from fresh outputs. Its duals are first made feasible.
    pub(super) fn certify(&self, point: &Point, iterations: u64) -> Result<Certificate> {
        let z = self.design.outputs(&point.coefficients, self.control)?;
        let mut duals = point.duals.clone();
        if self.design.intercept_is_free {
            self.loss.balance(&mut duals);
        }
        let pull = self.pull(&duals)?;
        let (factor, mut dual) = match self.penalty {
            Penalty::L2 => (1.0, -self.penalty_of(&pull)),
            Penalty::L1 => (1.0 / self.largest_pull(&pull), 0.0),
        };
        let (outputs, mut objective) = (self.loss.outputs(), self.penalty_of(&point.coefficients));
        for (sample, (z, beta)) in z.chunks(outputs).zip(duals.chunks_mut(outputs)).enumerate() {
            beta.iter_mut().for_each(|beta| *beta *= factor);
            objective += self.loss.value(sample, z);
            dual += self.loss.dual(sample, beta);
        }
        ensure!(
            (objective - dual).is_finite(),
            "the fit overflows float64; scale X and y, or lower C"
        );
        // No loss is negative, so zero is a lower bound too.
        let duality_gap = (objective - dual.max(0.0)).max(0.0);
        let violation = if duality_gap > 0.0 { duality_gap / objective } else { 0.0 };
        let status = match self.limit(iterations) {
            _ if violation <= self.stopping.tol => Status::Converged,
            limit => limit.unwrap_or(Status::Stalled),
        };
        Ok(Certificate { violation, objective, duality_gap, iterations, status })
    }

    /// The limit that has been reached, if any. There is always time for one iteration.
    pub(super) fn limit(&self, iterations: u64) -> Option<Status> {
        if iterations >= self.stopping.max_iter {
            return Some(Status::IterationLimit);
        }
        (iterations > 0 && self.control.out_of_time()).then_some(Status::TimeLimit)
    }
}

/// The dot product of one sample's few outputs.
#[inline(always)]
pub(super) fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
