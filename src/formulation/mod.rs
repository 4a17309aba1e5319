//! Each support vector machine as data for the one quadratic program.
//!
//! With sample weights w that sum to W, the variables are:
//!
//! | machine | target t | box | held sums |
//! | --- | --- | --- | --- |
//! | C-SVC (Cortes and Vapnik 1995) | y | y·\[0, C w\] | Σβ = 0 |
//! | ν-SVC (Schölkopf et al. 2000) | 0 | y·\[0, w\] | ±νW/2 by class |
//! | hard margin (nearest points of the two hulls) | 0 | y·\[0, ∞) | ±1 by class |
//! | ε-SVR | y − ε and y + ε | \[0, C w\] and \[−C w, 0\] | Σβ = 0 |
//! | ν-SVR | y and y | the same | ±CνW/2 by layer |
//! | one-class (Schölkopf et al. 2001) | 0 | \[0, w\] | Σβ = νW |

mod margin;
mod problem;
mod program;
mod reading;
mod solving;
mod start;

pub(crate) use problem::Problem;
pub(crate) use reading::Fitted;

use crate::error::{Result, ensure};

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
}

impl Formulation {
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(c) = self.cost() {
            ensure!(c > 0.0, "C must be positive, got {c}");
            let hard = c.is_infinite() && !matches!(self, Self::NuSvr { .. });
            ensure!(c < 1e100 || hard, "C must be below 1e100, got {c:e}");
        }
        if let Self::NuSvc { nu } | Self::NuSvr { nu, .. } | Self::OneClass { nu } = *self {
            ensure!(nu > 0.0 && nu <= 1.0, "nu must be in (0, 1], got {nu}");
        }
        if let Self::Svr { epsilon, .. } = *self {
            ensure!(epsilon >= 0.0 && epsilon.is_finite(), "epsilon must be >= 0, got {epsilon}");
        }
        Ok(())
    }

    /// Whether it classifies.
    pub fn is_classifier(&self) -> bool {
        matches!(self, Self::CSvc { .. } | Self::NuSvc { .. })
    }

    /// C, if it has one.
    fn cost(&self) -> Option<f64> {
        match *self {
            Self::CSvc { c } | Self::Svr { c, .. } | Self::NuSvr { c, .. } => Some(c),
            Self::NuSvc { .. } | Self::OneClass { .. } => None,
        }
    }

    fn is_hard_margin(&self) -> bool {
        *self == Self::CSvc { c: f64::INFINITY }
    }
}
