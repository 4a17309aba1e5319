//! When the rounds have gone far enough, and what a certificate then says.
//!
//! The *tolerance* is the violation that the caller accepts. The *aim* is the one at which rounds
//! pause for a certificate, and it is a little lower.

use super::{Certified, KktBounds, Settings};
use crate::solver::qp::TolScale;

/// The share of the tolerance that rounds aim for. The rest is left for rounding errors.
pub(super) const AIM: f64 = 0.9;
/// Certificates in `f64` that may fail to halve the violation before the solver gives up.
const FAILED_CERTIFICATES: usize = 4;
/// Once the gradient has been recomputed, rounds can lower the violation by this factor before
/// their own rounding errors show again.
const REFINEMENT: f64 = 1e-3;

pub(super) struct Stopping {
    settings: Settings,
    pub(super) scale: TolScale,
    /// The violation after the gradient was last recomputed in `f64`, if it has been.
    recomputed_violation: Option<f64>,
    /// What the error bounds then added to that violation.
    rounding_allowance: f64,
    /// The lowest violation that a certificate has found.
    best_certified: f64,
    /// The certificates that failed to halve it, although the rounds were in `f64`.
    failures: usize,
}

impl Stopping {
    pub(super) fn new(settings: Settings, scale: TolScale) -> Self {
        Self {
            settings,
            scale,
            recomputed_violation: None,
            rounding_allowance: 0.0,
            best_certified: f64::INFINITY,
            failures: 0,
        }
    }

    pub(super) fn tolerance(&self, kkt: &KktBounds) -> f64 {
        self.settings.tol * self.scale.at(kkt)
    }

    /// It is just under the tolerance, unless the gradient's `noise` would hide a violation so small.
    pub(super) fn aim(&self, kkt: &KktBounds, noise: f64) -> f64 {
        let visible = match self.recomputed_violation {
            Some(violation) => REFINEMENT * violation.min(self.best_certified),
            None => 0.1 * noise,
        };
        let tolerance = self.tolerance(kkt);
        visible.max(AIM * (tolerance - self.rounding_allowance).max(0.1 * tolerance))
    }

    /// Whether a ν-SVC's margin is already known to be below its floor, so that it has no solution.
    ///
    /// If the `noise` dwarfs the floor, the kernel is nearly constant, and the margin may only be
    /// too small for `f32` to see. A margin near the `resolution` of rounds in `f64` is below the error
    /// bounds, so no further round could prove it.
    pub(super) fn margin_has_vanished(
        &self,
        kkt: &KktBounds,
        noise: f64,
        resolution: impl Fn() -> Option<f64>,
    ) -> bool {
        let TolScale::Margin { floor } = self.scale else { return false };
        let widest = kkt.margin().abs() + kkt.violation();
        widest < floor && noise < 1e3 * floor
            || resolution().is_some_and(|least| widest < 10.0 * least)
    }

    /// Whether the gradient's `noise` alone is likely to fail the first certificate.
    pub(super) fn is_too_noisy(&self, kkt: &KktBounds, noise: f64) -> bool {
        self.recomputed_violation.is_none() && noise > 0.3 * self.tolerance(kkt)
    }

    pub(super) fn record_recomputation(&mut self, certified: &Certified) {
        self.recomputed_violation = Some(certified.kkt.violation());
        self.rounding_allowance = certified.proven.violation() - certified.kkt.violation();
    }

    fn violation(&self, certified: &Certified) -> f64 {
        if self.settings.certify { certified.proven } else { certified.kkt }.violation()
    }

    /// On small targets or offsets the tolerance is below `tol`. Where rounding puts that out of
    /// reach, `tol` itself is enough. A margin has no such excuse, since its model is scaled up.
    pub(super) fn accepts(&self, certified: &Certified) -> bool {
        let reachable = match self.scale {
            TolScale::Margin { .. } => 0.0,
            _ => self.settings.tol.min(2.0 * self.rounding_allowance),
        };
        self.violation(certified) <= self.tolerance(&certified.kkt).max(reachable)
    }

    /// Records a certificate that was not accepted. Returns whether it halved the best violation.
    pub(super) fn record_rejection(&mut self, certified: &Certified) -> bool {
        let violation = self.violation(certified);
        let halved = violation <= 0.5 * self.best_certified;
        self.best_certified = violation.min(self.best_certified);
        halved
    }

    /// Records that rounds in `f64` made no progress. Returns whether it is time to give up.
    pub(super) fn record_failure(&mut self) -> bool {
        self.failures += 1;
        self.failures == FAILED_CERTIFICATES
    }
}
