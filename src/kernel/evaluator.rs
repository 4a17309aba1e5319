//! A kernel, prepared for some samples: how its values are computed, at what cost and error.

use super::bessel::Bessel;
use super::reduction::Reduction;
use super::{Family, Kernel, Shape};
use crate::control::Control;
use crate::data::{Encoding, Matrix, Origin, Packing, zeros};
use crate::error::{Result, ensure};
use crate::parallel;
use crate::simd::{all_finite, multiplies_pairs_quickly};

/// Rounding errors are taken to stay within this multiple of their typical size.
pub(crate) const CAUTION: f64 = 16.0;

/// Beyond this γ ‖x‖², RBF distances by norms would lose more than two digits.
const FAR_FROM_ORIGIN: f64 = 256.0;

/// The features for which quantised samples are quicker, and their products cannot overflow.
const QUANTISED_FEATURES: std::ops::RangeInclusive<usize> = 6..=1 << 18;
/// The deviation of a quantised feature's error is at most this share of its sample's length.
const GRAIN: f64 = 0.289 / 32_767.0;

/// A kernel, prepared for samples like the ones that it was built from.
#[derive(Clone, Debug)]
pub(crate) struct Evaluator {
    pub(crate) kernel: Kernel,
    pub(crate) packing: Packing,
    pub(super) features: usize,
    pub(super) reduction: Reduction,
    pub(super) bessel: Bessel,
    pub(super) encoding: Encoding,
    /// Whether the samples' squares and the kernel's values keep five digits in `f32`.
    pub(crate) suits_single: bool,
}

impl Evaluator {
    /// Returns the evaluator, and [`Self::rounding`] for each of the `rows`. A linear kernel is
    /// measured from `linear_origin`; distance kernels always are from a central one.
    pub(crate) fn new(
        kernel: Kernel,
        matrix: &Matrix,
        rows: &[u32],
        linear_origin: Origin,
    ) -> (Self, Vec<f64>) {
        let mut reduction = kernel.reduction();
        let linear = matches!(kernel.family, Family::Linear { .. });
        let origin = match reduction {
            _ if linear => linear_origin,
            Reduction::Dot | Reduction::Spline => Origin::Zero,
            _ => Origin::Central,
        };
        let packing = Packing::survey(matrix, rows, origin);
        let squares = parallel::tabulate(rows.len(), packing.terms(), |k| {
            reduction.square(&packing, matrix, rows[k])
        });
        let largest = squares.iter().copied().fold(0.0, f64::max);
        if kernel.family == Family::Rbf && kernel.gamma * largest < FAR_FROM_ORIGIN {
            reduction = Reduction::SquaredDistanceByNorms;
        }
        let bessel = match kernel.family {
            Family::Bessel { order, .. } => Bessel::new(order),
            _ => Bessel::default(),
        };
        let (features, encoding) = (matrix.columns(), Encoding::Floats);
        let mut evaluator =
            Self { kernel, packing, features, reduction, bessel, encoding, suits_single: false };
        let worst = evaluator.rounding_at(largest).powi(2);
        let gamma = if linear { 1.0 } else { kernel.gamma };
        evaluator.suits_single =
            [largest, gamma, worst].iter().all(|size| (1e-15..1e15).contains(size))
                && (!kernel.is_bounded() || worst < 1e4);
        let rounding = squares.into_iter().map(|square| evaluator.rounding_at(square)).collect();
        (evaluator, rounding)
    }

    /// The same RBF kernel on samples rounded to 16 bits, if that is quicker. Its values are `f32`.
    pub(crate) fn quantised(&self) -> Option<Self> {
        let suits = self.suits_single
            && self.reduction == Reduction::SquaredDistanceByNorms
            && self.packing.origin().is_some()
            && QUANTISED_FEATURES.contains(&self.features)
            && multiplies_pairs_quickly();
        suits.then(|| Self { encoding: Encoding::Quantised, ..self.clone() })
    }

    /// A bound on √γ times the deviation of a feature's error, per unit of its sample's
    /// [`Self::rounding`], whose square is over 2 γ ‖x‖² (√features + 2). Zero unless quantised.
    pub(crate) fn grain(&self) -> f64 {
        match self.encoding {
            Encoding::Floats => 0.0,
            Encoding::Quantised => GRAIN / (2.0 * (self.features as f64).sqrt() + 4.0).sqrt(),
        }
    }

    /// A sample's factor e: the value for samples i and j is off by about eᵢ eⱼ roundoffs.
    pub(crate) fn rounding(&self, matrix: &Matrix, row: u32) -> f64 {
        self.rounding_at(self.reduction.square(&self.packing, matrix, row))
    }

    fn rounding_at(&self, square: f64) -> f64 {
        let by_norms = self.reduction == Reduction::SquaredDistanceByNorms;
        let terms = self.packing.terms() as f64;
        self.kernel.rounding(square, self.features as f64, terms, by_norms).sqrt()
    }

    /// About how many arithmetic operations one value takes.
    pub(crate) fn cost(&self) -> usize {
        let per_term = match (self.reduction, &self.packing) {
            (Reduction::Gaussians { .. }, _) => 12,
            (Reduction::Spline, _) => 4,
            (Reduction::Manhattan, _) | (_, Packing::Sparse { .. }) => 2,
            _ => 1,
        };
        let map = if matches!(self.kernel.family, Family::Bessel { .. }) { 80 } else { 16 };
        per_term * self.packing.terms() + map
    }
}

impl Kernel {
    /// The matrix of values between the rows of `x` and the rows of `z`, row after row.
    pub fn gram(&self, x: &Matrix, z: &Matrix, control: &Control) -> Result<Vec<f64>> {
        self.check()?;
        let (features, other) = (x.columns(), z.columns());
        ensure!(features == other, "X has {features} features, but Z has {other}");
        let mut values = zeros(x.rows(), z.rows())?;
        parallel::run(control, values.len() as f64 * (16 + x.row_len()) as f64, || {
            for matrix in [x, z] {
                matrix.check_finite()?;
                self.check_domain(matrix)?;
            }
            let [rows, columns] = [x, z].map(|matrix| Vec::from_iter(0..matrix.rows() as u32));
            let (evaluator, _) = Evaluator::new(*self, x, &rows, Origin::Zero);
            let mut out: Vec<_> = values.chunks_mut(columns.len().max(1)).collect();
            let sources = evaluator.sources(x, &rows)?;
            evaluator.fill(&sources, (z, &columns), Shape::Rectangle, &mut out, control)
        })?;
        Self::check_finite(&values).map(|()| values)
    }

    /// Refuses kernel values, or sums of them, that overflowed.
    pub(crate) fn check_finite(values: &[f64]) -> Result<()> {
        ensure!(
            all_finite(values),
            "the kernel overflows float64 on this data; scale the columns of X, or lower gamma or \
             degree"
        );
        Ok(())
    }
}
