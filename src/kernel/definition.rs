//! Everything that is particular to a kernel. A new kernel is added here and nowhere else.

use std::f64::consts::{E, LOG2_E};

use serde::{Deserialize, Serialize};

use super::bessel::Bessel;
use super::evaluator::ErrorInputs;
use super::reduction::Reduction;
use super::rounding::SUM_ROUNDINGS;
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

/// A [`Family`] by name. Saved files and the bindings use it, so they need no list of kernels.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formulas of `Family` define the fields")]
pub struct FamilyDescription<'a> {
    pub name: &'a str,
    pub degree: u32,
    pub coef0: f64,
    pub order: f64,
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
    /// The family with this name, such as `"rbf"`. It takes those of the parameters that it has.
    pub fn named(description: FamilyDescription<'_>) -> Result<Self> {
        let FamilyDescription { name, degree, coef0, order } = description;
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

    /// The name and the parameters that [`Self::named`] would take, with defaults for the rest.
    pub fn description(self) -> FamilyDescription<'static> {
        let plain = |name| FamilyDescription { name, degree: 3, coef0: 0.0, order: 1.0 };
        match self {
            Self::Linear { constant } => FamilyDescription { coef0: constant, ..plain("linear") },
            Self::Polynomial { degree, coef0 } => {
                FamilyDescription { degree, coef0, ..plain("poly") }
            }
            Self::Rbf => plain("rbf"),
            Self::Sigmoid { coef0 } => FamilyDescription { coef0, ..plain("sigmoid") },
            Self::Laplace { metric: Metric::Euclidean } => plain("laplace"),
            Self::Laplace { metric: Metric::Manhattan } => plain("laplace_l1"),
            Self::Bessel { order, degree } => {
                FamilyDescription { degree, order, ..plain("bessel") }
            }
            Self::Anova { degree } => FamilyDescription { degree, ..plain("anova") },
            Self::Spline => plain("spline"),
        }
    }

    /// Settles γ, given the variance of all entries of the data.
    pub fn with_gamma(self, gamma: Gamma, features: usize, variance: f64) -> Kernel {
        let features = features as f64;
        let gamma = match gamma {
            Gamma::Value(gamma) => gamma,
            Gamma::Auto => 1.0 / features,
            Gamma::Scale => match (self, variance) {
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

    /// The constant of a linear kernel, whose machine is a weight vector; `None` for the others.
    pub(crate) fn linear_constant(&self) -> Option<f64> {
        if let Family::Linear { constant } = self.family { Some(constant) } else { None }
    }

    /// Whether a column that is zero in every sample leaves its values as they are.
    pub(crate) fn ignores_empty_columns(family: Family) -> bool {
        !matches!(family, Family::Anova { .. })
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

    /// The square of a sample's factor in the bounds of [`super::rounding`]: at least the worst
    /// error of k(x, x), in roundoffs, once it has passed through a sum.
    ///
    /// `docs/architecture.md` derives each line, and the unit tests check them on hard inputs.
    pub(super) fn squared_rounding_factor(&self, inputs: ErrorInputs) -> f64 {
        let (ErrorInputs { square, chain, entries, features }, gamma) = (inputs, self.gamma);
        // The errors of a decaying kernel: 1/e is the most that t exp(−t) can be.
        let decay = |length: f64| (chain + 10.0) / E + 2.0 * length + f32::EXP2_ROUNDINGS;
        // The error of one value, and a bound on the value itself.
        let (error, size) = match self.family {
            Family::Linear { constant } => {
                ((chain + 3.0) * (square + constant.abs()), square + constant.abs())
            }
            Family::Polynomial { degree, coef0 } => {
                let base = (gamma * square + coef0.abs()) * (1.0 + (chain + 6.0) * f32::ROUNDOFF);
                let size = base.powf(degree.into());
                (f64::from(degree) * (chain + 6.0) * size, size)
            }
            Family::Sigmoid { coef0 } => {
                let base = gamma * square + coef0.abs();
                ((chain + 24.0) * base, base)
            }
            Family::Rbf => (decay((gamma * square).sqrt()), 1.0),
            Family::Laplace { metric: Metric::Euclidean } => (decay(gamma * square.sqrt()), 1.0),
            Family::Laplace { .. } => (decay(gamma * (entries * square).sqrt()), 1.0),
            Family::Bessel { degree, .. } => {
                let error = (chain + 12.0) * (1.0 + gamma * square.sqrt()) + Bessel::ROUNDINGS;
                (f64::from(degree) * error, 1.0)
            }
            Family::Anova { degree } => {
                let size = features.powf(degree.into());
                (f64::from(degree) * (chain + 26.0 + 2.0 * (gamma * square).sqrt()) * size, size)
            }
            Family::Spline => (12.0 * entries * square, square),
        };
        error + SUM_ROUNDINGS * size
    }
}
