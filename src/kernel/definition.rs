//! Everything that is particular to a kernel. A new kernel is added here and nowhere else.

use std::f64::consts::LOG2_E;

use serde::{Deserialize, Serialize};

use super::bessel::Bessel;
use super::reduction::Reduction;
use crate::data::Matrix;
use crate::error::{Result, ensure, invalid};
use crate::simd::{Math, Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store};

/// The distance in a Laplace kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    /// ‖x − z‖₂.
    Euclidean,
    /// ‖x − z‖₁.
    Manhattan,
}

/// A kernel's formula and its parameters other than γ. Below, r = ‖x − z‖.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant's formula defines its fields")]
pub enum Family {
    /// x·z + constant.
    Linear { constant: f64 },
    /// (γ x·z + coef0)^degree.
    Polynomial { degree: u32, coef0: f64 },
    /// exp(−γ r²).
    Rbf,
    /// tanh(γ x·z + coef0).
    Sigmoid { coef0: f64 },
    /// exp(−γ r), with r in the metric.
    Laplace { metric: Metric },
    /// [Γ(order + 1) (2/t)^order J_order(t)]^degree, with t = γ r.
    Bessel { order: f64, degree: u32 },
    /// (Σₖ exp(−γ (xₖ − zₖ)²))^degree.
    Anova { degree: u32 },
    /// Πₖ [1 + xz + xz m − (x + z) m²/2 + m³/3], with m = min(xₖ, zₖ), for x, z ≥ 0.
    Spline,
}

/// How γ is chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gamma {
    /// From the variance of the data, so that the kernel does not depend on its unit.
    Scale,
    /// One over the number of features.
    Auto,
    /// This number.
    Value(f64),
}

/// A kernel with all its parameters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// The formula.
    pub family: Family,
    /// γ in the formula, where it has one.
    pub gamma: f64,
}

impl Family {
    /// The family with a name of the Python package. It takes the parameters that it has.
    pub fn named(name: &str, degree: u32, coef0: f64, order: f64) -> Result<Self> {
        Ok(match name {
            "linear" => Self::Linear { constant: coef0 },
            "poly" => Self::Polynomial { degree, coef0 },
            "rbf" => Self::Rbf,
            "sigmoid" => Self::Sigmoid { coef0 },
            "laplace" => Self::Laplace { metric: Metric::Euclidean },
            "laplace_l1" => Self::Laplace { metric: Metric::Manhattan },
            "bessel" => Self::Bessel { order, degree },
            "anova" => Self::Anova { degree },
            "spline" => Self::Spline,
            _ => return Err(invalid!("there is no kernel named {name:?}")),
        })
    }

    /// Settles γ. `variance` is called for the variance of all entries of the data, if needed.
    pub fn with_gamma(self, gamma: Gamma, features: usize, variance: impl Fn() -> f64) -> Kernel {
        let features = features as f64;
        let gamma = match gamma {
            Gamma::Value(gamma) => gamma,
            Gamma::Auto => 1.0 / features,
            Gamma::Scale => match (self, variance()) {
                (_, 0.0) => 1.0,
                (Self::Laplace { metric: Metric::Manhattan }, v) => 1.0 / (features * v.sqrt()),
                (Self::Laplace { .. } | Self::Bessel { .. }, v) => 1.0 / (features * v).sqrt(),
                (Self::Anova { .. }, v) => 1.0 / v,
                (_, v) => 1.0 / (features * v),
            },
        };
        Kernel { family: self, gamma }
    }
}

impl Kernel {
    pub(crate) fn check(&self) -> Result<()> {
        let gamma = self.gamma;
        ensure!(gamma.is_finite() && gamma >= 0.0, "gamma must be finite and >= 0, got {gamma}");
        match self.family {
            Family::Linear { constant: coef0 }
            | Family::Polynomial { coef0, .. }
            | Family::Sigmoid { coef0 } => {
                ensure!(coef0.is_finite(), "coef0 must be finite, got {coef0}");
            }
            Family::Bessel { order, .. } => {
                ensure!((0.0..=100.0).contains(&order), "order must be in [0, 100], got {order}");
            }
            _ => {}
        }
        Ok(())
    }

    /// Refuses samples on which the kernel is not defined.
    pub(crate) fn check_domain(&self, matrix: &Matrix) -> Result<()> {
        if self.family == Family::Spline
            && let Some((row, column, value)) = matrix.find(|value| value >= 0.0)
        {
            return Err(invalid!(
                "Negative values in data: the spline kernel is defined for X >= 0, but X has \
                 {value} at row {row}, column {column}; scale X to [0, 1]"
            ));
        }
        Ok(())
    }

    /// Whether its values reach about 1, and never exceed that.
    pub(crate) fn is_bounded(&self) -> bool {
        matches!(
            self.family,
            Family::Rbf | Family::Laplace { .. } | Family::Bessel { .. } | Family::Sigmoid { .. }
        )
    }

    pub(super) fn reduction(&self) -> Reduction {
        match self.family {
            Family::Linear { .. } | Family::Polynomial { .. } | Family::Sigmoid { .. } => {
                Reduction::Dot
            }
            Family::Laplace { metric: Metric::Manhattan } => Reduction::Manhattan,
            Family::Rbf | Family::Laplace { .. } | Family::Bessel { .. } => {
                Reduction::SquaredDistance
            }
            Family::Anova { .. } => Reduction::Gaussians { gamma: self.gamma },
            Family::Spline => Reduction::Spline,
        }
    }

    /// Turns reductions over `features` features into kernel values, in place.
    #[inline(always)]
    pub(super) fn map<S: Simd, T: Real>(
        &self,
        simd: S,
        features: usize,
        bessel: &Bessel,
        values: &mut [T],
    ) {
        macro_rules! each {
            ($r:ident => $value:expr) => {
                for chunk in values.chunks_exact_mut(Vector::<T, S>::LEN) {
                    let $r = load(simd, chunk, 0);
                    store($value, chunk, 0);
                }
            };
        }
        let gamma = splat(simd, T::of(self.gamma));
        let decay = splat(simd, T::of(-self.gamma * LOG2_E));
        match self.family {
            Family::Linear { constant } => each!(r => r + T::of(constant)),
            Family::Polynomial { degree, coef0 } => {
                each!(r => r.mul_add(gamma, T::of(coef0)).powi(degree));
            }
            Family::Sigmoid { coef0 } => each!(r => r.mul_add(gamma, T::of(coef0)).tanh()),
            Family::Rbf | Family::Laplace { metric: Metric::Manhattan } => {
                each!(r => (r * decay).exp2());
            }
            Family::Laplace { .. } => each!(r => (r.sqrt() * decay).exp2()),
            Family::Bessel { degree, .. } => each!(r => bessel.at(r * gamma * gamma).powi(degree)),
            Family::Anova { degree } => each!(r => (r + T::of(features as f64)).powi(degree)),
            Family::Spline => {}
        }
    }

    /// The typical rounding error, in units of one roundoff, of the value between two samples
    /// of about this squared length (for the spline, this k(x, x)). `terms` of the `features` enter
    /// each reduction, and with `by_norms` distances are computed as ‖x‖² + ‖z‖² − 2 x·z.
    pub(super) fn rounding(&self, square: f64, features: f64, terms: f64, by_norms: bool) -> f64 {
        let (gamma, sum) = (self.gamma, terms.sqrt() + 2.0);
        match self.family {
            Family::Linear { constant } => sum * square + constant.abs(),
            Family::Polynomial { degree, coef0 } => {
                f64::from(degree) * sum * (gamma * square + coef0.abs()).powf(degree.into())
            }
            Family::Sigmoid { coef0 } => sum * gamma * square + 4.0 * coef0.abs().min(1.0),
            Family::Rbf if by_norms => sum * (1.0 + 2.0 * gamma * square),
            Family::Rbf => sum + (gamma * square).sqrt(),
            Family::Laplace { .. } => sum + gamma * (terms * square).sqrt(),
            Family::Bessel { degree, .. } => {
                f64::from(degree) * (8.0 * sum + gamma * square.sqrt())
            }
            Family::Anova { degree } => {
                f64::from(degree) * features.powf(degree.into()) * (sum + (gamma * square).sqrt())
            }
            Family::Spline => sum * square,
        }
    }
}
