//! Kernel sources: where the solver gets its kernel values from.
//!
//! A source holds unsigned values by sample, so class pairs, folds, values of C and the doubled
//! variables of regression all share one.

mod budget;
mod cache;
mod computed;
mod external;
mod held;
mod packed;
mod primal;
mod store;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use budget::Budget;
use cache::Cached;
use computed::Computed;
pub(crate) use computed::{fill_block, fused_sums};
pub use external::KernelFunction;
use external::{Called, Precomputed};
use primal::Primal;

use crate::control::Control;
use crate::data::{Matrix, Origin};
use crate::error::Result;
use crate::kernel::{Evaluator, Family, Kernel};
use crate::simd::Real;

/// Above this many operations, storing and reading a value is faster than computing it again.
const COST_WORTH_CACHING: usize = 96;
/// The most features for which a linear kernel's weight vector is formed.
const LONGEST_WEIGHTS: usize = 1 << 24;

/// What the solver asks of a kernel matrix, with values of precision `T`. Samples are numbered by
/// the source, and lists of columns ascend.
pub(crate) trait Gram<T: Real>: Sync {
    /// Sets `out[i][j]` to K(samples\[i\], samples\[j\]).
    fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()>;

    /// Adds Σ coefficient × K(sample, columns\[j\]), over the `terms`, to `sums[j]`.
    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()>;
}

/// What a shard asks of a kernel matrix.
pub(crate) trait Sums {
    /// [`Gram::accumulate`] at a precision.
    fn accumulate(
        &self,
        precision: Precision,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()>;

    /// The same in `f64`, for sums that will not be repeated.
    fn accumulate_once(
        &self,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        self.accumulate(Precision::Double, terms, columns, sums)
    }

    /// A column's rounding factor.
    fn rounding(&self, column: u32) -> f64;
}

/// Produces any rectangle of a kernel matrix; [`Cached`] makes a [`Gram`] of it.
trait Blocks<T: Real>: Sync {
    /// Sets `out[i][j]` to K(rows\[i\], columns\[j\]).
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [T]]) -> Result<()>;

    /// About how many arithmetic operations a value takes.
    fn cost(&self) -> usize;

    /// Itself, if its values come from samples that can be packed.
    fn as_computed(&self) -> Option<&Computed<'_>> {
        None
    }
}

/// The precision of kernel values. Coefficients and sums are always `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Precision {
    /// `f32` values of samples that are rounded to 16 bits.
    Coarse,
    Single,
    Double,
}

impl Precision {
    pub(crate) fn roundoff(self) -> f64 {
        match self {
            Self::Coarse => 8.0 * f32::ROUNDOFF,
            Self::Single => f32::ROUNDOFF,
            Self::Double => f64::ROUNDOFF,
        }
    }
}

/// How the cache is divided and how large it may grow.
pub(crate) struct CachePlan {
    /// Ascending sample numbers from 0 to the sample count. Rows are cached by segment, so a
    /// problem on some of the segments computes only those.
    pub(crate) segments: Vec<u32>,
    pub(crate) budget: Arc<Budget>,
}

/// One kernel matrix, in each precision that suits it.
pub(crate) struct Source<'a> {
    pub(crate) coarse: Option<Box<dyn Gram<f32> + 'a>>,
    pub(crate) single: Option<Box<dyn Gram<f32> + 'a>>,
    pub(crate) double: Box<dyn Gram<f64> + 'a>,
    /// For sums that are needed once, where filling cache rows would be waste.
    uncached: Option<Computed<'a>>,
    /// K(i, j) is off by about `rounding[i] * rounding[j]` roundoffs.
    pub(crate) rounding: Vec<f64>,
    /// About how many operations a value in a sum takes, if sums do not come from a cache.
    pub(crate) cost: Option<usize>,
    /// Whether sums go through a linear kernel's weight vector.
    pub(crate) has_weights: bool,
    /// Whether the kernel is known to be of size 1 at most.
    pub(crate) is_bounded: bool,
    /// A bound on the rank of the matrix.
    pub(crate) rank: usize,
    /// The point from which a linear kernel is measured, if it is not the origin.
    pub(crate) centre: Option<Vec<f64>>,
}

impl<'a> Source<'a> {
    /// A kernel on some `rows` of a matrix; sample k is `rows[k]`. A linear kernel is measured from
    /// `linear_origin`, which changes only the intercept if the coefficients sum to zero.
    pub(crate) fn computed(
        kernel: Kernel,
        (matrix, rows): (&'a Matrix<'a>, &'a [u32]),
        linear_origin: Origin,
        plan: &CachePlan,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let (evaluator, rounding) = Evaluator::new(kernel, matrix, rows, linear_origin);
        let cached = evaluator.cost() >= COST_WORTH_CACHING;
        let computed = Computed { evaluator: Arc::new(evaluator), matrix, rows, control };
        let mut source = Self::with(computed.clone(), rounding)?;
        let evaluator = &computed.evaluator;
        source.cost = Some(evaluator.cost());
        source.is_bounded = kernel.is_bounded();
        let linear =
            if let Family::Linear { constant } = kernel.family { Some(constant) } else { None };
        if linear.is_some() {
            source.rank = matrix.columns() + 1;
            source.centre = evaluator.packing.origin().map(<[f64]>::to_vec);
        }
        // A weight vector is quicker than cached rows, unless the samples are few beside their length.
        let problem_size = rows.len() / (plan.segments.len() / 2).max(1);
        let by_weights =
            problem_size > 3 * evaluator.packing.terms() && matrix.columns() <= LONGEST_WEIGHTS;
        if let Some(constant) = linear.filter(|_| by_weights) {
            (source.cost, source.has_weights) = (Some(1), true);
            let balanced = linear_origin == Origin::Central;
            source.double = Box::new(Primal { computed, constant, balanced });
            return Ok(source);
        }
        if cached {
            source.cost = None;
            source.double = Box::new(Cached::new(computed.clone(), plan, control));
            let single = || Box::new(Cached::new(computed.clone(), plan, control)) as _;
            source.single = evaluator.suits_single.then(single);
            source.uncached = Some(computed);
        } else {
            let with = |evaluator| Box::new(Computed { evaluator, ..computed.clone() }) as _;
            source.single = evaluator.suits_single.then(|| with(evaluator.clone()));
            source.coarse = evaluator.quantised().map(Arc::new).map(with);
        }
        Ok(source)
    }

    /// Some `rows`, and the same columns, of a square kernel matrix, read in place.
    pub(crate) fn precomputed(
        matrix: &'a Matrix<'a>,
        rows: &'a [u32],
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let plan = CachePlan { segments: vec![0, rows.len() as u32], budget: Budget::new(Some(0)) };
        Self::external(Precomputed { matrix, rows }, rows, &plan, control)
    }

    /// The caller's kernel function on some of its samples.
    pub(crate) fn called(
        function: KernelFunction<'a>,
        rows: &'a [u32],
        plan: &CachePlan,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        Self::external(Called { function, rows }, rows, plan, control)
    }

    fn external(
        blocks: impl Blocks<f64> + 'a,
        rows: &[u32],
        plan: &CachePlan,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let rounding = external::survey(&blocks, rows)?;
        Self::with(Cached::new(blocks, plan, control), rounding)
    }

    pub(crate) fn with(double: impl Gram<f64> + 'a, rounding: Vec<f64>) -> Result<Self> {
        // The solver squares the factors, and adds many of them up.
        Kernel::check_finite(&Vec::from_iter(rounding.iter().map(|factor| 1e8 * factor * factor)))?;
        Ok(Self {
            coarse: None,
            single: None,
            double: Box::new(double),
            uncached: None,
            rank: rounding.len(),
            rounding,
            centre: None,
            cost: None,
            has_weights: false,
            is_bounded: false,
        })
    }

    /// The `f32` form of the matrix that is nearest to a precision, unless that calls for `f64`.
    pub(crate) fn in_single(&self, precision: Precision) -> Option<&dyn Gram<f32>> {
        match precision {
            Precision::Coarse => self.coarse.as_deref().or(self.single.as_deref()),
            Precision::Single => self.single.as_deref(),
            Precision::Double => None,
        }
    }
}

impl Sums for Source<'_> {
    fn accumulate(
        &self,
        precision: Precision,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        match self.in_single(precision) {
            _ if terms.is_empty() || columns.is_empty() => return Ok(()),
            Some(single) => single.accumulate(terms, columns, sums),
            None => self.double.accumulate(terms, columns, sums),
        }?;
        Kernel::check_finite(sums)
    }

    fn accumulate_once(
        &self,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        match &self.uncached {
            Some(uncached) => {
                uncached.accumulate_once(terms, columns, sums).and(Kernel::check_finite(sums))
            }
            None => self.accumulate(Precision::Double, terms, columns, sums),
        }
    }

    fn rounding(&self, column: u32) -> f64 {
        self.rounding[column as usize]
    }
}

/// The matrix rows of some samples.
fn rows_of(rows: &[u32], samples: &[u32]) -> Vec<u32> {
    samples.iter().map(|&sample| rows[sample as usize]).collect()
}
