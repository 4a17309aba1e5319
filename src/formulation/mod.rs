//! Each support vector machine, as an instance of the one quadratic program.
//!
//! A formulation is a function that builds its QP, chooses a feasible start, solves it, and reads the
//! decision function out. Below, w is a sample's weight and W the sum of the weights.

mod fitted;
mod one_class;
mod problem;
mod start;
mod svc;
mod svdd;
mod svr;

pub(crate) use fitted::Fitted;
pub(crate) use problem::Problem;

use crate::error::{Result, ensure};
use crate::kernel::Kernel;
use crate::solver::smo::Smo;

/// Which machine to fit, with its parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formulation {
    /// Classification.
    CSvc {
        /// The cost of a unit of slack; infinite for a hard margin.
        c: f64,
    },
    /// Classification.
    NuSvc {
        /// At least the share of margin errors, and at most that of support vectors.
        nu: f64,
    },
    /// Regression.
    Svr {
        /// The cost of a unit of error outside the tube.
        c: f64,
        /// The tube's half-width.
        epsilon: f64,
    },
    /// Regression, with the tube's width found by the fit.
    NuSvr {
        /// The cost of a unit of error outside the tube.
        c: f64,
        /// At least the share of rows outside the tube, and at most that of support vectors.
        nu: f64,
    },
    /// Outlier detection.
    OneClass {
        /// At least the share of outliers, and at most that of support vectors.
        nu: f64,
    },
    /// Outlier detection by the smallest ball that holds the inliers.
    Svdd {
        /// At least the share of outliers, and at most that of support vectors.
        nu: f64,
    },
    /// Regression of a quantile.
    QuantileSvr {
        /// The cost of a unit of pinball loss.
        c: f64,
        /// The share of the targets that should lie below the prediction.
        quantile: f64,
    },
}

impl Formulation {
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(c) = self.cost() {
            ensure!(c > 0.0, "C must be positive, got {c}");
            let hard = c.is_infinite() && matches!(self, Self::CSvc { .. } | Self::Svr { .. });
            ensure!(c < 1e100 || hard, "C must be below 1e100, got {c:e}");
        }
        if let Self::NuSvc { nu }
        | Self::NuSvr { nu, .. }
        | Self::OneClass { nu }
        | Self::Svdd { nu } = *self
        {
            ensure!(nu > 0.0 && nu <= 1.0, "nu must be in (0, 1], got {nu}");
        }
        if let Self::Svr { epsilon, .. } = *self {
            ensure!(epsilon >= 0.0 && epsilon.is_finite(), "epsilon must be >= 0, got {epsilon}");
        }
        if let Self::QuantileSvr { quantile, .. } = *self {
            ensure!(quantile > 0.0 && quantile < 1.0, "quantile must be in (0, 1), got {quantile}");
        }
        Ok(())
    }

    /// Whether it classifies.
    pub fn is_classifier(&self) -> bool {
        matches!(self, Self::CSvc { .. } | Self::NuSvc { .. })
    }

    /// Whether it tells inliers from outliers, and so takes no targets.
    pub fn detects_outliers(&self) -> bool {
        matches!(self, Self::OneClass { .. } | Self::Svdd { .. })
    }

    /// Whether a decision value has a term in K(x, x), under this built-in kernel or another.
    pub(crate) fn has_own_term(&self, kernel: Option<&Kernel>) -> bool {
        matches!(self, Self::Svdd { .. }) && !kernel.is_some_and(Kernel::has_unit_diagonal)
    }

    /// C, if it has one.
    fn cost(&self) -> Option<f64> {
        match *self {
            Self::CSvc { c }
            | Self::Svr { c, .. }
            | Self::NuSvr { c, .. }
            | Self::QuantileSvr { c, .. } => Some(c),
            Self::NuSvc { .. } | Self::OneClass { .. } | Self::Svdd { .. } => None,
        }
    }
}

impl Problem {
    /// `None` if the machine needs a margin and has none.
    pub(crate) fn solve(&self, smo: &Smo) -> Result<Option<Fitted>> {
        match self.formulation {
            Formulation::CSvc { c: f64::INFINITY } => svc::hard_margin(self, smo),
            Formulation::CSvc { c } => svc::c_svc(self, c, smo).map(Some),
            Formulation::NuSvc { nu } => svc::nu_svc(self, nu, smo),
            Formulation::Svr { c: f64::INFINITY, epsilon } => {
                svr::hard_tube(self, epsilon, smo).map(Some)
            }
            Formulation::Svr { c, epsilon } => svr::epsilon_svr(self, c, epsilon, smo).map(Some),
            Formulation::NuSvr { c, nu } => svr::nu_svr(self, c, nu, smo).map(Some),
            Formulation::OneClass { nu } => one_class::one_class(self, nu, smo).map(Some),
            Formulation::Svdd { nu } => svdd::svdd(self, nu, smo).map(Some),
            Formulation::QuantileSvr { c, quantile } => {
                svr::quantile_svr(self, c, quantile, smo).map(Some)
            }
        }
    }
}
