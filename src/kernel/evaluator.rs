//! A kernel, prepared for some samples: how its values are computed, at what cost and error.

use super::bessel::Bessel;
use super::reduction::Reduction;
use super::rounding::{FIRST_ORDER, SUM_ROUNDINGS, lift};
use super::sparse::CANCELLED;
use super::{Family, Kernel, Shape};
use crate::control::Control;
use crate::data::{FEATURE_BLOCK, Matrix, Origin, Packing, RowSize, Subset, zeros};
use crate::error::{Result, ensure};
use crate::simd::{MAX_LANES, Real, all_finite, vectorized};
use crate::{memory, parallel};

/// A kernel, prepared for samples like the ones that it was built from.
#[derive(Clone, Debug)]
pub(crate) struct Evaluator {
    pub(crate) kernel: Kernel,
    pub(crate) packing: Packing,
    pub(super) features: usize,
    pub(super) reduction: Reduction,
    pub(super) bessel: Bessel,
    /// Under a reduction by norms, a typical sample's [`Self::exponent_error`].
    typical_exponent_error: f64,
    suits_single: bool,
}

/// What the rounding errors of a sample's kernel values depend on.
#[derive(Clone, Copy)]
pub(super) struct ErrorInputs {
    /// The sample's squared distance from the origin; for the spline, its k(x, x).
    pub(super) square: f64,
    /// The most roundings that one feature's term passes through in the reduction.
    pub(super) chain: f64,
    /// The most features that have a term.
    pub(super) entries: f64,
    pub(super) features: f64,
}

impl Evaluator {
    /// Returns the evaluator, and the [`Self::rounding_factor`] of each sample. A linear kernel is
    /// measured from `linear_origin`, and distance kernels always from a central one.
    pub(crate) fn new(
        kernel: Kernel,
        samples: Subset,
        linear_origin: Origin,
        control: &Control,
    ) -> Result<(Self, Vec<f64>)> {
        let packing = Packing::survey(samples.matrix, samples.rows, kernel.origin(linear_origin));
        Self::with_packing(kernel, packing, samples, control)
    }

    /// [`Self::new`] for samples that have been surveyed already.
    pub(crate) fn with_packing(
        kernel: Kernel,
        packing: Packing,
        samples: Subset,
        control: &Control,
    ) -> Result<(Self, Vec<f64>)> {
        memory::require(64 * samples.len())?;
        let reduction = kernel.reduction();
        let parts = parallel::map(
            samples.chunks(parallel::task_len(8 * packing.entries() + 32)),
            |part| {
                let sizes =
                    part.rows.iter().map(|&row| reduction.measure(&packing, part.matrix, row));
                control.check().map(|()| Vec::from_iter(sizes))
            },
        )?;
        let farthest = control.tuning.kernel.farthest_by_norms;
        Ok(Self::of_sizes(kernel, packing, samples.matrix.columns(), &parts.concat(), farthest))
    }

    /// For samples that have been measured. RBF goes by norms up to the `farthest` γ ‖x‖².
    pub(crate) fn of_sizes(
        kernel: Kernel,
        packing: Packing,
        features: usize,
        sizes: &[RowSize],
        farthest: f64,
    ) -> (Self, Vec<f64>) {
        let largest = |value: &dyn Fn(RowSize) -> f64| {
            sizes.iter().fold(0.0, |top, &size| value(size).max(top))
        };
        let square = largest(&|size| size.square);
        let by_norms = kernel.family == Family::Rbf && kernel.gamma * square < farthest;
        let reduction =
            if by_norms { Reduction::SquaredDistanceByNorms } else { kernel.reduction() };
        let bessel = match kernel.family {
            Family::Bessel { order, .. } => Bessel::new(order),
            _ => Bessel::default(),
        };
        let (typical_exponent_error, suits_single) = (1.0, false);
        let mut this = Self {
            kernel,
            packing,
            features,
            reduction,
            bessel,
            typical_exponent_error,
            suits_single,
        };
        if by_norms {
            let errors = || sizes.iter().map(|&size| this.exponent_error(size));
            let mean = errors().sum::<f64>() / sizes.len().max(1) as f64;
            this.typical_exponent_error =
                errors().fold(mean.max(1.0), |top, error| top.max(error / 16.0));
        }
        let factors = Vec::from_iter(sizes.iter().map(|&size| this.factor_of(size)));
        let worst = factors.iter().fold(0.0, |top, factor| (factor * factor).max(top));
        let gamma = if matches!(kernel.family, Family::Linear { .. }) { 1.0 } else { kernel.gamma };
        let roundings =
            if kernel.is_bounded() { worst } else { largest(&|size| 16.0 * this.chain(size)) };
        this.suits_single = [square, gamma, worst].iter().all(|size| (1e-15..1e15).contains(size))
            && f32::ROUNDOFF * roundings <= FIRST_ORDER;
        (this, factors)
    }

    /// Whether the samples and the kernel's values are in the range where `f32` has error bounds.
    pub(crate) fn suits_single(&self) -> bool {
        self.suits_single
    }

    /// Whether the error of a value is in proportion to the value. If so, no value is negative.
    pub(crate) fn errors_are_relative(&self) -> bool {
        self.reduction == Reduction::SquaredDistanceByNorms
    }

    /// Turns a sample's dot products with others into kernel values, given the squared length of
    /// itself and of each other. The kernel must be one that [follows from those](Self::follows_from_products).
    pub(crate) fn map_products(&self, products: &mut [f64], square: f64, squares: &[f64]) {
        if self.reduction == Reduction::SquaredDistanceByNorms {
            vectorized!(_ => for (product, other) in products.iter_mut().zip(squares) {
                *product = (square + other) - 2.0 * *product;
            });
        }
        let (whole, rest) = products.split_at_mut(products.len() / MAX_LANES * MAX_LANES);
        let mut padded = [0.0; MAX_LANES];
        padded[..rest.len()].copy_from_slice(rest);
        self.map(whole);
        self.map(&mut padded);
        rest.copy_from_slice(&padded[..rest.len()]);
    }

    /// Whether its values are computed from dot products alone.
    pub(crate) fn follows_from_products(&self) -> bool {
        matches!(self.reduction, Reduction::Dot | Reduction::SquaredDistanceByNorms)
    }

    /// The most roundings that a term passes through in the reduction of a dense sample.
    pub(crate) fn dense_chain(&self) -> f64 {
        self.chain(RowSize { square: 0.0, entries: self.features })
    }

    /// A sample's factor in the bounds of [`super::rounding`].
    pub(crate) fn rounding_factor(&self, matrix: &Matrix, row: u32) -> f64 {
        self.factor_of(self.reduction.measure(&self.packing, matrix, row))
    }

    fn factor_of(&self, size: RowSize) -> f64 {
        if self.errors_are_relative() {
            let exponent = 4.0 * lift(self.exponent_error(size), self.typical_exponent_error);
            return (exponent + f32::EXP2_ROUNDINGS + SUM_ROUNDINGS).sqrt();
        }
        let (mut chain, mut entries) = (self.chain(size), size.entries as f64);
        if self.packing.origin().is_none()
            && !matches!(self.reduction, Reduction::Dot | Reduction::Spline)
        {
            // A sparse distance has a term wherever either sample is nonzero. It is taken from the
            // two norms, unless that would cancel by more than a fixed factor. A sum of Gaussians
            // has terms of at most 1, and its error counts against the number of features.
            entries = 2.0 * lift(entries, self.packing.entries() as f64);
            chain = match self.reduction {
                Reduction::Gaussians { .. } => {
                    (1.5 * entries + 80.0) * entries / self.features as f64
                }
                _ => (entries + 8.0) / CANCELLED,
            };
        }
        let inputs =
            ErrorInputs { square: size.square, chain, entries, features: self.features as f64 };
        self.kernel.squared_rounding_factor(inputs).sqrt()
    }

    fn chain(&self, size: RowSize) -> f64 {
        match self.packing {
            Packing::Dense { .. } => {
                (size.entries.min(FEATURE_BLOCK) + size.entries / FEATURE_BLOCK) as f64
            }
            Packing::Sparse { .. } => size.entries as f64,
        }
    }

    /// With pᵢ this value, γ (‖xᵢ‖² + ‖xⱼ‖² − 2 xᵢ·xⱼ) is off by at most (√pᵢ + √pⱼ)² roundoffs.
    fn exponent_error(&self, size: RowSize) -> f64 {
        (self.chain(size) + 7.0) * self.kernel.gamma * size.square
    }

    /// About how many arithmetic operations one value takes.
    pub(crate) fn cost(&self) -> usize {
        self.kernel.cost(&self.packing)
    }
}

impl Kernel {
    /// The point from which samples are measured. A distance does not depend on it, and a linear
    /// kernel changes only its intercept if the coefficients sum to zero.
    pub(crate) fn origin(&self, linear_origin: Origin) -> Origin {
        match self.reduction() {
            _ if self.linear_constant().is_some() => linear_origin,
            Reduction::Dot | Reduction::Spline => Origin::Zero,
            _ => Origin::Central,
        }
    }

    /// Whether its values can follow from dot products alone, at least near the origin.
    pub(crate) fn may_follow_from_products(&self) -> bool {
        self.reduction() == Reduction::Dot || self.family == Family::Rbf
    }

    /// About how many arithmetic operations one value takes.
    pub(crate) fn cost(&self, packing: &Packing) -> usize {
        let per_entry = match (self.reduction(), packing) {
            (Reduction::Gaussians { .. }, _) => 12,
            (Reduction::Spline, _) => 4,
            (Reduction::Manhattan, _) | (_, Packing::Sparse { .. }) => 2,
            _ => 1,
        };
        let map = if matches!(self.family, Family::Bessel { .. }) { 80 } else { 16 };
        per_entry * packing.entries() + map
    }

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
            let [rows, columns] = [x, z].map(Matrix::row_numbers);
            let (evaluator, _) = Evaluator::new(*self, x.subset(&rows), Origin::Zero, control)?;
            let mut out: Vec<_> = values.chunks_mut(columns.len().max(1)).collect();
            let packed = evaluator.pack(x.subset(&rows), control)?;
            evaluator.fill(&packed, z.subset(&columns), Shape::Rectangle, &mut out, control)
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
