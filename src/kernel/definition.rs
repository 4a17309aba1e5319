//! Everything that is particular to a simple kernel.
//!
//! To add one, give it a variant of [`Family`] and a name in [`Family::named`], and follow the
//! compiler through the other matches here. If no [`Reduction`] suits it, add one of those too.

use std::f64::consts::{E, LOG2_E};

use serde::{Deserialize, Serialize};

use super::bessel::Bessel;
use super::composite::Composite;
use super::evaluator::ErrorInputs;
use super::reduction::Reduction;
use super::rounding::ValueBound;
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// Σₖ min(xₖ, zₖ) / Σₖ max(xₖ, zₖ), for x, z ≥ 0. It is 1 if both samples are all zeros.
    Tanimoto,
    /// Σₖ min(xₖ, zₖ), for x, z ≥ 0.
    Intersection,
    /// exp(−γ Σₖ (xₖ − zₖ)² / (xₖ + zₖ)), for x, z ≥ 0.
    Chi2,
    /// A formula over kernels of the other families.
    Composite(Composite),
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
    /// From the moments of the data, so that the kernel does not depend on its unit.
    Scale,
    /// As in scikit-learn: one over the number of features, but 1 for the χ² kernel.
    Auto,
    /// This number.
    Value(f64),
}

/// The mean and the variance of all entries of some data.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Moments {
    pub mean: f64,
    pub variance: f64,
}

/// Gives the moments of some ascending columns of the data, or of all.
pub type MomentsOf<'a> = &'a dyn Fn(Option<&[u32]>) -> Result<Moments>;

/// A kernel with all its parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
            "tanimoto" => Self::Tanimoto,
            "intersection" => Self::Intersection,
            "chi2" => Self::Chi2,
            _ => return Err(invalid!("there is no kernel named {name:?}")),
        })
    }

    /// The name and the parameters that [`Self::named`] would take, with defaults for the rest.
    /// A composite kernel cannot be built from its name.
    pub fn description(&self) -> FamilyDescription<'static> {
        let plain = |name| FamilyDescription { name, degree: 3, coef0: 0.0, order: 1.0 };
        match *self {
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
            Self::Tanimoto => plain("tanimoto"),
            Self::Intersection => plain("intersection"),
            Self::Chi2 => plain("chi2"),
            Self::Composite(_) => plain("composite"),
        }
    }

    /// Settles γ for data with so many features.
    pub fn with_gamma(&self, gamma: Gamma, features: usize, moments: MomentsOf) -> Result<Kernel> {
        let gamma = match (gamma, self) {
            (Gamma::Value(gamma), _) => gamma,
            (_, Self::Composite(composite)) => {
                return composite.with_rule(gamma, features, moments);
            }
            (Gamma::Auto, Self::Chi2) => 1.0,
            (Gamma::Auto, _) => 1.0 / features as f64,
            (Gamma::Scale, _) => match self.typical_argument(features as f64, moments(None)?) {
                argument if argument > 0.0 => 1.0 / argument,
                _ => 1.0,
            },
        };
        Ok(Kernel { family: self.clone(), gamma })
    }

    /// The usual size of what γ multiplies. A family without γ reports that of RBF.
    fn typical_argument(&self, features: f64, Moments { mean, variance }: Moments) -> f64 {
        match self {
            Self::Polynomial { .. } | Self::Rbf | Self::Sigmoid { .. } => features * variance,
            Self::Laplace { metric: Metric::Manhattan } => features * variance.sqrt(),
            Self::Laplace { .. } | Self::Bessel { .. } => (features * variance).sqrt(),
            Self::Anova { .. } => variance,
            Self::Chi2 => features * mean,
            Self::Linear { .. }
            | Self::Spline
            | Self::Tanimoto
            | Self::Intersection
            | Self::Composite(_) => features * variance,
        }
    }

    /// Whether γ is in its formula, or in that of a part that has no γ of its own.
    pub fn has_gamma(&self) -> bool {
        match self {
            Self::Linear { .. } | Self::Spline | Self::Tanimoto | Self::Intersection => false,
            Self::Composite(composite) => {
                composite.parts().any(|part| part.gamma.is_none() && part.family.has_gamma())
            }
            _ => true,
        }
    }

    /// Whether the columns that are zero in every sample can be dropped without changing a value.
    pub(crate) fn ignores_empty_columns(&self) -> bool {
        match self {
            Self::Composite(composite) => composite
                .parts()
                .all(|part| part.columns.is_none() && part.family.ignores_empty_columns()),
            _ => !matches!(self, Self::Anova { .. }),
        }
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
            Family::Composite(ref composite) => {
                composite.parts().try_for_each(|part| part.kernel(gamma).check())?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Refuses samples on which the kernel is not defined.
    pub(crate) fn check_domain(&self, matrix: &Matrix) -> Result<()> {
        let Family::Composite(composite) = &self.family else {
            return self.check_signs(matrix, None);
        };
        composite.check_width(matrix.columns())?;
        composite.parts().try_for_each(|part| {
            part.kernel(self.gamma).check_signs(matrix, part.columns.as_deref())
        })
    }

    fn check_signs(&self, matrix: &Matrix, columns: Option<&[u32]>) -> Result<()> {
        if self.reduction().needs_nonnegative()
            && let Some((row, column, value)) = matrix.find_in(columns, |value| value >= 0.0)
        {
            let advice = if self.family == Family::Spline { "; scale X to [0, 1]" } else { "" };
            return Err(invalid!(
                "Negative values in data: the {} kernel is defined for X >= 0, but X has {value} \
                 at row {row}, column {column}{advice}",
                self.family.description().name
            ));
        }
        Ok(())
    }

    /// The constant of a linear kernel, whose machine is a weight vector; `None` for the others.
    pub(crate) fn linear_constant(&self) -> Option<f64> {
        if let Family::Linear { constant } = self.family { Some(constant) } else { None }
    }

    /// Whether K(x, x) is 1 for every x. Saved SVDD models rely on a kernel's answer never changing.
    pub(crate) fn has_unit_diagonal(&self) -> bool {
        matches!(
            self.family,
            Family::Rbf | Family::Laplace { .. } | Family::Bessel { .. } | Family::Chi2
        )
    }

    /// Whether its values reach about 1, and never exceed that.
    pub(crate) fn is_bounded(&self) -> bool {
        match self.family {
            Family::Rbf
            | Family::Laplace { .. }
            | Family::Bessel { .. }
            | Family::Sigmoid { .. }
            | Family::Tanimoto
            | Family::Chi2 => true,
            Family::Linear { .. }
            | Family::Polynomial { .. }
            | Family::Anova { .. }
            | Family::Spline
            | Family::Intersection
            | Family::Composite(_) => false,
        }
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
            Family::Tanimoto => Reduction::MinMax,
            Family::Intersection => Reduction::Minimum,
            Family::Chi2 => Reduction::ChiSquare,
            Family::Composite(_) => Reduction::ByParts,
        }
    }

    /// About how many arithmetic operations [`Self::map`] takes for one value.
    pub(super) fn map_cost(&self) -> usize {
        if matches!(self.family, Family::Bessel { .. }) { 80 } else { 16 }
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
            Family::Rbf | Family::Laplace { metric: Metric::Manhattan } | Family::Chi2 => {
                each!(r => (r * decay).exp2());
            }
            Family::Laplace { .. } => each!(r => (r.sqrt() * decay).exp2()),
            Family::Bessel { degree, .. } => each!(r => bessel.at(r * gamma * gamma).powi(degree)),
            Family::Anova { degree } => each!(r => (r + T::of(features as f64)).powi(degree)),
            Family::Spline | Family::Tanimoto | Family::Intersection | Family::Composite(_) => {}
        }
    }

    /// What a sample contributes to the bounds on its values, under a simple kernel.
    ///
    /// `docs/architecture.md` derives each line, and the unit tests check them on hard inputs.
    pub(super) fn value_bound(&self, inputs: ErrorInputs) -> ValueBound {
        let (ErrorInputs { square, chain, entries, features }, gamma) = (inputs, self.gamma);
        // The errors of a decaying kernel: 1/e is the most that t exp(−t) can be.
        let decay = |length: f64| (chain + 10.0) / E + 2.0 * length + f32::EXP2_ROUNDINGS;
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
            Family::Tanimoto => (4.0 * chain + 8.0, 1.0),
            Family::Intersection => ((chain + 1.0) * square, square),
            Family::Chi2 => (decay((gamma * square).sqrt()), 1.0),
            Family::Composite(_) => unreachable!("its bounds follow from those of its parts"),
        };
        ValueBound { error, size }
    }
}
