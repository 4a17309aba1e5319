//! The linear kernel on many samples. A weighted sum of its rows is one weight vector, so a sum
//! costs a pass over the terms and a pass over the columns, and not their product.

use super::computed::Computed;
use super::{BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms};
use crate::control::Control;
use crate::data::{Packing, Subset, Twofold, combine_rows};
use crate::error::Result;
use crate::kernel::Kernel;
use crate::simd::{Real, vectorized};
use crate::{memory, parallel};

pub(crate) struct Primal<'a> {
    computed: Computed<'a>,
    rounding: Rounding,
    /// The nonzero columns of the origin.
    offsets: Vec<(u32, f64)>,
    /// If set, every sum uses this vector, whatever its terms.
    fixed: Option<Vec<f64>>,
}

impl<'a> Primal<'a> {
    pub(super) fn new(computed: Computed<'a>) -> Self {
        // Sums are cheap, so the error of f32 blocks would cost more rounds than it saves.
        let rounding = computed.rounding.in_double();
        Self { offsets: computed.evaluator.packing.offsets(), rounding, computed, fixed: None }
    }

    /// A matrix with which the solver can certify weights that another method found.
    pub(crate) fn with_weights(
        kernel: Kernel,
        packing: Packing,
        samples: Subset<'a>,
        weights: Vec<f64>,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        Ok(Self {
            fixed: Some(weights),
            ..Self::new(Computed::new(kernel, packing, samples, control)?)
        })
    }

    fn weights(&self, terms: &Terms) -> Vec<f64> {
        let Subset { matrix, rows } = self.computed.samples;
        let by_row = || Vec::from_iter(terms.iter().map(|&(sample, c)| (rows[sample as usize], c)));
        self.fixed.clone().unwrap_or_else(|| combine_rows(matrix, &by_row(), &self.offsets))
    }
}

impl KernelMatrix for Primal<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        self.computed.block(samples, out)
    }

    /// The model keeps the weights, so only their product with a sample can be in error. But the
    /// weights of a sum of changes are not the sum of their weights, and so those have no bound.
    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        let Computed { evaluator, samples: Subset { matrix, rows }, control, .. } = &self.computed;
        memory::require(16 * matrix.columns())?;
        let weights = self.weights(terms);
        // The origin is taken from each value of a dense row, and from the product of a sparse one.
        let origin = evaluator.packing.origin().filter(|_| matrix.sparsity().is_none());
        let offsets = if origin.is_some() { &[] } else { &self.offsets[..] };
        let constant = evaluator.kernel.linear_constant().unwrap_or(0.0);
        let products = offsets.iter().map(|&(column, offset)| (-offset, weights[column as usize]));
        let products = products.chain(terms.iter().map(|term| (constant, term.1)));
        let shift = products.fold(Twofold::default(), |sum, (a, b)| sum.plus(a, b)).value();

        let mut sums =
            Sums { values: vec![0.0; columns.len()], errors: vec![f64::INFINITY; columns.len()] };
        let len = parallel::task_len(8 * matrix.row_len() + 32);
        let parts = sums.values.chunks_mut(len).zip(sums.errors.chunks_mut(len));
        parallel::map(columns.chunks(len).zip(parts), |(columns, (values, errors))| {
            vectorized!(_ => for ((&column, value), error) in columns.iter().zip(values).zip(errors) {
                let row = matrix.row(rows[column as usize] as usize);
                *value = shift + row.dot_from(origin, &weights);
                if precision == Precision::Certified {
                    let size = row.sum(|k, x| ((x - origin.map_or(0.0, |o| o[k])) * weights[k]).abs());
                    // The product is summed in at least four chains.
                    *error = f64::ROUNDOFF * ((row.len() / 4 + 24) as f64 * size + 4.0 * shift.abs());
                }
            });
            control.check()
        })?;
        Kernel::check_finite(&sums.values).map(|()| sums)
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    fn costs(&self) -> Costs {
        Costs::uniform(1.0)
    }

    fn rank(&self) -> usize {
        self.computed.rank()
    }

    fn weight_vector(&self, terms: &Terms) -> Option<Vec<f64>> {
        Some(self.weights(terms))
    }
}
