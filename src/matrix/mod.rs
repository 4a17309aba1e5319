//! Kernel matrices: where the solver gets its kernel values from.
//!
//! A matrix is indexed by *sample*, and holds plain values without the signs of any labels. So class
//! pairs, folds, values of C and the doubled variables of regression can all share one.

mod budget;
mod cached;
mod computed;
mod device;
mod diagonal;
mod external;
mod held;
mod packed;
mod primal;
mod rounding;
mod row_cache;
mod squares;
mod store;
mod stored;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use budget::Budget;
use cached::Cached;
use computed::Computed;
pub(crate) use computed::{WeightedRow, fill_block, fused_sums};
pub use device::DeviceKernel;
pub(crate) use device::DeviceMatrix;
pub(crate) use diagonal::diagonal_of;
pub use external::KernelFunction;
pub(crate) use external::{called, precomputed};
pub(crate) use held::sum_rows;
pub(crate) use primal::Primal;
pub(crate) use rounding::Rounding;
use squares::Squares;
pub(crate) use stored::Products;
use stored::Stored;

use crate::control::Control;
use crate::data::{Origin, Packing, Subset};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::simd::Real;

/// Ascending samples, each with its coefficient in a sum.
pub(crate) type Terms = [(u32, f64)];

/// What the solver asks of a kernel matrix. Every list of samples ascends.
pub(crate) trait KernelMatrix: Sync {
    /// Sets `out[i][j]` to K(samples\[i\], samples\[j\]).
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()>;

    /// Σ coefficient × K(column, sample) over the `terms`, for each column. Neither list is empty.
    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums>;

    /// K(sample, sample) for each of the `samples`, in `f64`.
    fn diagonal(&self, samples: &[u32]) -> Result<Sums> {
        let Rounding { factors, relative, .. } = self.rounding();
        let block = |samples: &[u32], out: BlockRows| self.block(samples, out);
        diagonal_of(samples, block, |sample| factors[sample as usize], *relative)
    }

    /// The precisions that it has, and their errors.
    fn rounding(&self) -> &Rounding;

    fn costs(&self) -> Costs;

    /// A bound on the rank of the matrix.
    fn rank(&self) -> usize {
        self.rounding().len()
    }

    /// If its sums go through a weight vector, the one that it uses for these terms. A certificate
    /// is then about that vector, so the model must keep it.
    fn weight_vector(&self, _terms: &Terms) -> Option<Vec<f64>> {
        None
    }
}

/// The precision of kernel values. Coefficients and finished sums are always `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Precision {
    Single,
    Double,
    /// `f64` values, read as a prediction would read them. They are needed once, so none is cached.
    Certified,
}

/// Computed sums, each with a bound on its error that holds for every input. A matrix may give an
/// infinite bound at any precision but [`Precision::Certified`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sums {
    pub(crate) values: Vec<f64>,
    pub(crate) errors: Vec<f64>,
}

impl Sums {
    pub(crate) fn zeros(len: usize) -> Self {
        Self { values: vec![0.0; len], errors: vec![0.0; len] }
    }

    /// Adds entry `k` of `other` to entry `place`. The addition has its own rounding error.
    #[inline(always)]
    pub(crate) fn add(&mut self, place: usize, other: &Self, k: usize) {
        self.values[place] += other.values[k];
        self.errors[place] += other.errors[k] + f64::EPSILON * self.values[place].abs();
    }
}

/// About how many arithmetic operations one kernel value costs in a sum.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Costs {
    /// The first time that its sample is a term.
    pub(crate) first_use: f64,
    /// Every later time.
    pub(crate) reuse: f64,
}

impl Costs {
    /// What reading a value from memory costs.
    pub(crate) const READ: f64 = 8.0;

    pub(crate) fn uniform(cost: f64) -> Self {
        Self { first_use: cost, reuse: cost }
    }

    /// Whether it pays to move as few different samples as possible.
    pub(crate) fn favour_reuse(&self) -> bool {
        self.first_use > self.reuse
    }
}

/// The rows of a block that is to be filled, in either precision.
#[allow(missing_docs, reason = "the names say it all")]
pub enum BlockRows<'a, 'b> {
    Single(&'a mut [&'b mut [f32]]),
    Double(&'a mut [&'b mut [f64]]),
}

/// A type in which a block can be asked for.
pub(crate) trait BlockElement: Real {
    fn rows<'a, 'b>(rows: &'a mut [&'b mut [Self]]) -> BlockRows<'a, 'b>;
}

impl BlockElement for f32 {
    fn rows<'a, 'b>(rows: &'a mut [&'b mut [f32]]) -> BlockRows<'a, 'b> {
        BlockRows::Single(rows)
    }
}

impl BlockElement for f64 {
    fn rows<'a, 'b>(rows: &'a mut [&'b mut [f64]]) -> BlockRows<'a, 'b> {
        BlockRows::Double(rows)
    }
}

/// How a matrix will be used.
#[derive(Clone)]
pub(crate) struct Usage {
    /// Ascending sample numbers from 0 to the sample count, which cut the samples into *segments*.
    /// Each problem has one or two of them, so the cache keeps each segment of a row on its own.
    pub(crate) segments: Vec<u32>,
    pub(crate) budget: Arc<Budget>,
    /// The point from which a linear kernel may be measured.
    pub(crate) linear_origin: Origin,
    /// Whether it serves the folds of a batch, which read each value again and again.
    pub(crate) is_reused: bool,
}

impl Usage {
    /// The samples of the two largest segments.
    fn largest_problem(&self) -> usize {
        let mut lens =
            Vec::from_iter(self.segments.windows(2).map(|span| (span[1] - span[0]) as usize));
        lens.sort_unstable();
        lens.iter().rev().take(2).sum()
    }

    /// The samples of a typical problem.
    fn problem_size(&self) -> usize {
        let (samples, count) = (self.segments[self.segments.len() - 1], self.segments.len() - 1);
        samples as usize * count.min(2) / count
    }
}

/// The matrix of a built-in kernel on some samples, in the form that should be quickest.
pub(crate) fn of_kernel<'a>(
    kernel: Kernel,
    samples: Subset<'a>,
    usage: &Usage,
    control: &'a Control<'a>,
) -> Result<Box<dyn KernelMatrix + 'a>> {
    let tuning = &control.tuning.kernel;
    let packing = Packing::survey(samples.matrix, samples.rows, kernel.origin(usage.linear_origin));
    let (cost, entries, len) = (kernel.cost(&packing), packing.entries(), samples.len());
    let by_weights = kernel.linear_constant().is_some()
        && usage.problem_size() as f64 > tuning.primal_rows_per_entry * entries as f64;
    let worth_keeping = cost >= tuning.cheapest_cached_value;
    // If every pair of several classes is one working set, then every value is needed.
    let pairs_are_whole =
        usage.segments.len() > 3 && usage.largest_problem() <= tuning.largest_whole_problem;
    let keeps_pairs = usage.is_reused && worth_keeping;
    let stores_pairs = pairs_are_whole && (keeps_pairs || len <= tuning.most_stored_rows_of_pairs);
    // A small problem needs every value in `f64` as well, and most of them more than once.
    let stores_all = len <= tuning.largest_small_problem
        || Stored::pays(len, cost, control)
            && usage.problem_size() <= tuning.largest_stored_problem;
    if len <= tuning.most_stored_rows
        && (stores_pairs || stores_all && (pairs_are_whole || !by_weights))
    {
        control.recorder.path("stored matrix");
        return Ok(Box::new(Stored::new(kernel, packing, samples, control)?));
    }
    let computed = Computed::new(kernel, packing, samples, control)?;
    let (path, matrix): (_, Box<dyn KernelMatrix>) = if by_weights {
        ("primal matrix", Box::new(Primal::new(computed)))
    } else if pairs_are_whole && !keeps_pairs {
        ("class squares", Box::new(Squares::new(computed, &usage.segments)?))
    } else if worth_keeping {
        ("cached matrix", Box::new(Cached::new(computed, usage)))
    } else {
        ("computed matrix", Box::new(computed))
    };
    control.recorder.path(path);
    Ok(matrix)
}
