//! A kernel, prepared for some samples: how its values are computed, at what cost and error.

use super::bessel::Bessel;
use super::parts::PartEvaluator;
use super::reduction::Reduction;
use super::rounding::{FIRST_ORDER, SINGLE_RANGE, ValueBound, lift};
use super::sparse::CANCELLED;
use super::{Family, Kernel, Shape, bits};
use crate::control::Control;
use crate::data::{FEATURE_BLOCK, Matrix, Origin, Packing, RowSize, Subset, common_columns, zeros};
use crate::error::{Result, ensure};
use crate::simd::{MAX_LANES, Real, all_finite, vectorized};
use crate::{memory, parallel};

/// A kernel, prepared for samples like the ones that it was built from.
#[derive(Clone, Debug)]
pub(crate) struct Evaluator {
    pub(crate) kernel: Kernel,
    pub(crate) packing: Packing,
    /// Under a sparse packing, its [`common_columns`].
    pub(super) common: Vec<u32>,
    pub(super) features: usize,
    pub(super) reduction: Reduction,
    pub(super) bessel: Bessel,
    /// Under a reduction by norms, a typical sample's [`Self::exponent_error`].
    pub(super) typical_exponent_error: f64,
    pub(super) suits_single: bool,
    /// Whether samples are packed as bits wherever their values allow it.
    pub(super) by_bits: bool,
    /// The parts of a composite kernel, in order. A simple kernel has none.
    pub(super) parts: Vec<PartEvaluator>,
}

/// What the rounding errors of a sample's kernel values depend on.
#[derive(Clone, Copy)]
pub(super) struct ErrorInputs {
    /// The sample's squared distance from the origin, or what [`Reduction::measure`] puts for it.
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
        if let Family::Composite(composite) = &kernel.family {
            return Self::of_composite(&kernel, composite, packing, samples, control);
        }
        let farthest = control.tuning.kernel.farthest_by_norms;
        let (this, sizes) = Self::of_simple(kernel, packing, samples, farthest, control)?;
        let factors = this.factors_of(&sizes);
        Ok((this, factors))
    }

    /// Returns the evaluator of a simple kernel, and the size of each sample.
    pub(super) fn of_simple(
        kernel: Kernel,
        packing: Packing,
        samples: Subset,
        farthest: f64,
        control: &Control,
    ) -> Result<(Self, Vec<RowSize>)> {
        let mut this = Self::plain(kernel, packing, samples.matrix.columns());
        if this.packing.origin().is_none() {
            this.common = common_columns(samples);
        }
        let len = parallel::task_len(8 * this.packing.entries() + 32);
        let chunks = parallel::map(samples.chunks(len), |chunk| {
            let sizes = chunk.rows.iter().map(|&row| this.measure(chunk.matrix, row));
            control.check().map(|()| Vec::from_iter(sizes))
        })?;
        let sizes = chunks.concat();
        this.adapt(&sizes, farthest);
        this.by_bits = bits::pay_off(this.reduction, &this.packing, samples);
        if this.by_bits {
            control.recorder.path("bits");
        }
        Ok((this, sizes))
    }

    /// For a simple kernel, on samples that have been measured.
    pub(crate) fn of_sizes(
        kernel: Kernel,
        packing: Packing,
        features: usize,
        sizes: &[RowSize],
        farthest: f64,
    ) -> (Self, Vec<f64>) {
        let mut this = Self::plain(kernel, packing, features);
        this.adapt(sizes, farthest);
        let factors = this.factors_of(sizes);
        (this, factors)
    }

    /// An evaluator that takes none of the shortcuts that depend on the samples.
    pub(super) fn plain(kernel: Kernel, packing: Packing, features: usize) -> Self {
        let bessel = match kernel.family {
            Family::Bessel { order, .. } => Bessel::new(order),
            _ => Bessel::default(),
        };
        Self {
            reduction: kernel.reduction(),
            kernel,
            packing,
            common: Vec::new(),
            features,
            bessel,
            typical_exponent_error: 1.0,
            suits_single: false,
            by_bits: false,
            parts: Vec::new(),
        }
    }

    /// Takes the shortcuts that samples of these sizes allow: `f32`, and for RBF the reduction by
    /// norms, up to the `farthest` γ ‖x‖².
    fn adapt(&mut self, sizes: &[RowSize], farthest: f64) {
        let largest = |value: &dyn Fn(RowSize) -> f64| {
            sizes.iter().fold(0.0, |top, &size| value(size).max(top))
        };
        let square = largest(&|size| size.square);
        if self.kernel.family == Family::Rbf && self.kernel.gamma * square < farthest {
            self.reduction = Reduction::SquaredDistanceByNorms;
            let errors = || sizes.iter().map(|&size| self.exponent_error(size));
            let mean = errors().sum::<f64>() / sizes.len().max(1) as f64;
            self.typical_exponent_error =
                errors().fold(mean.max(1.0), |top, error| top.max(error / 16.0));
        }
        let worst = largest(&|size| self.bound_of(size).squared_factor());
        let gamma = if self.kernel.family.has_gamma() { self.kernel.gamma } else { 1.0 };
        let roundings =
            if self.kernel.is_bounded() { worst } else { largest(&|size| 16.0 * self.chain(size)) };
        // A ratio does not shrink with its samples, so underflow matters in even the smallest one.
        let ratio_underflows = self.reduction == Reduction::MinMax
            && sizes.iter().any(|size| size.square < SINGLE_RANGE.start);
        self.suits_single = [square, gamma, worst].iter().all(|size| SINGLE_RANGE.contains(size))
            && f32::ROUNDOFF * roundings <= FIRST_ORDER
            && !ratio_underflows;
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
        if self.kernel.linear_constant() == Some(0.0) {
            return;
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

    /// The most roundings that a term passes through in a tile, if all features are packed.
    pub(crate) fn dense_chain(&self) -> f64 {
        self.chain(RowSize { square: 0.0, entries: self.features })
    }

    /// A sample's factor in the bounds of [`super::rounding`].
    pub(crate) fn rounding_factor(&self, matrix: &Matrix, row: u32) -> f64 {
        match &self.kernel.family {
            Family::Composite(composite) => self.composite_factor(composite, matrix, row),
            _ => self.bound_of(self.measure(matrix, row)).factor(),
        }
    }

    pub(super) fn measure(&self, matrix: &Matrix, row: u32) -> RowSize {
        self.reduction.measure(&self.packing, matrix, row)
    }

    fn factors_of(&self, sizes: &[RowSize]) -> Vec<f64> {
        sizes.iter().map(|&size| self.bound_of(size).factor()).collect()
    }

    pub(super) fn bound_of(&self, size: RowSize) -> ValueBound {
        if self.errors_are_relative() {
            let exponent = 4.0 * lift(self.exponent_error(size), self.typical_exponent_error);
            return ValueBound { error: exponent + f32::EXP2_ROUNDINGS, size: 1.0 };
        }
        let (own, features) = (size.entries as f64, self.features as f64);
        let longer = || lift(own, self.packing.entries() as f64);
        let (chain, entries) = match self.reduction {
            _ if self.packing.origin().is_some() => (self.chain(size), own),
            // These have a term only where both sparse samples are nonzero.
            Reduction::Dot | Reduction::Spline | Reduction::Minimum => (own, own),
            // The longest sum here is the norm of the longer sample.
            Reduction::MinMax => (longer(), own),
            // The rest have a term wherever either sample is nonzero. A sum of Gaussians has terms
            // of at most 1, and its error counts against the number of features.
            Reduction::Gaussians { .. } => {
                let either = 2.0 * longer();
                ((1.5 * either + 80.0) * either / features, either)
            }
            // A distance is taken from the two norms, unless that cancels by over a fixed factor.
            _ => ((2.0 * longer() + 8.0) / CANCELLED, 2.0 * longer()),
        };
        self.kernel.value_bound(ErrorInputs { square: size.square, chain, entries, features })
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
        match self.reduction {
            Reduction::ByParts => self.parts.iter().map(|part| part.evaluator.cost()).sum(),
            _ if self.by_bits => bits::cost(self.features),
            _ => self.kernel.cost(&self.packing),
        }
    }
}

impl Kernel {
    /// The point from which samples are measured. A distance does not depend on it, and a linear
    /// kernel changes only its intercept if the coefficients sum to zero.
    pub(crate) fn origin(&self, linear_origin: Origin) -> Origin {
        match self.reduction() {
            _ if self.linear_constant().is_some() => linear_origin,
            reduction if reduction.ignores_origin() => Origin::Central,
            _ => Origin::Zero,
        }
    }

    /// Whether its values can follow from dot products alone, at least near the origin.
    pub(crate) fn may_follow_from_products(&self) -> bool {
        self.reduction() == Reduction::Dot || self.family == Family::Rbf
    }

    /// About how many arithmetic operations one value takes.
    pub(crate) fn cost(&self, packing: &Packing) -> usize {
        let cost = |kernel: &Self, entries: usize| {
            kernel.reduction().cost(packing) * entries + kernel.map_cost()
        };
        let Family::Composite(composite) = &self.family else {
            return cost(self, packing.entries());
        };
        let costs = composite.parts().map(|part| {
            let columns = part.columns.as_ref().map_or(usize::MAX, Vec::len);
            cost(&part.kernel(self.gamma), packing.entries().min(columns))
        });
        costs.sum()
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
            let (evaluator, _) =
                Evaluator::new(self.clone(), x.subset(&rows), Origin::Zero, control)?;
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
