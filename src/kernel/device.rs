//! The kernels that a device can compute from a matrix product, and the errors of its `f64` values.

use super::evaluator::ErrorInputs;
use super::rounding::{ValueBound, lift};
use super::{Family, Kernel, Metric};

/// What a library's exp, tanh or pow may be off by, in roundoffs. It is the 16 units in the last
/// place that OpenCL allows pow; CUDA's functions are within 2.
const LIBRARY_ROUNDINGS: f64 = 32.0;
/// A squared distance that comes from two norms has cancelled by at most this factor.
const MOST_CANCELLATION: f64 = 64.0;

/// What the rounding errors of a device's kernel values depend on.
#[derive(Clone, Debug)]
pub struct DeviceSizes {
    /// Each sample's ‖x‖². A distance kernel may measure the samples from any one point.
    pub squares: Vec<f64>,
    /// Whether RBF takes every r² as ‖x‖² + ‖z‖² − 2 x·z. Otherwise, and under Laplace, an r² below
    /// a 64th of ‖x‖² + ‖z‖² must be computed again from the differences.
    pub by_norms_alone: bool,
}

impl Family {
    pub(crate) fn runs_on_device(&self) -> bool {
        matches!(
            self,
            Self::Linear { .. }
                | Self::Polynomial { .. }
                | Self::Sigmoid { .. }
                | Self::Rbf
                | Self::Laplace { metric: Metric::Euclidean }
        )
    }
}

impl Kernel {
    /// Each sample's rounding factor. The order of a device's additions is unknown, so a feature's
    /// term may pass through as many roundings as there are features.
    pub(crate) fn device_factors(&self, sizes: &DeviceSizes, features: usize) -> Vec<f64> {
        let features = features as f64;
        let exponent_error = |square: f64| (features + 7.0) * self.gamma * square;
        let mean_square = sizes.squares.iter().sum::<f64>() / sizes.squares.len() as f64;
        let typical = exponent_error(mean_square).max(1.0);
        let value_bound = |square: f64| {
            let chain = match self.family {
                Family::Rbf if sizes.by_norms_alone => {
                    let error = 4.0 * lift(exponent_error(square), typical);
                    return ValueBound { error, size: 1.0 };
                }
                Family::Rbf | Family::Laplace { .. } => MOST_CANCELLATION * (2.0 * features + 8.0),
                _ => features,
            };
            self.value_bound(ErrorInputs { square, chain, entries: features, features })
        };
        let factor = |ValueBound { error, size }| {
            ValueBound { error: error + LIBRARY_ROUNDINGS * size, size }.factor()
        };
        sizes.squares.iter().map(|&square| factor(value_bound(square))).collect()
    }
}
