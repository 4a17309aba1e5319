//! The whole matrix of a few samples, computed once in `f64`.
//!
//! Most of a few wide samples end as free support vectors, so a certificate would need most of these
//! values anyway. Computing them first, as one mirrored half, saves the whole `f32` pass.

use super::{
    BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms, fill_block, sum_rows,
};
use crate::control::Control;
use crate::data::{
    Origin, Packing, RowSize, Subset, dot_product_chain, mirror_triangle, upper_dot_products, zeros,
};
use crate::error::Result;
use crate::kernel::{Evaluator, Kernel};
use crate::simd::{Real, vectorized};
use crate::{memory, parallel};

/// The dot products of some samples, from which a kernel's values follow for every γ.
#[derive(Clone)]
pub(crate) struct Products {
    /// The upper triangle of a square, row after row.
    values: Vec<f64>,
    packing: Packing,
    /// Each sample's packed entries.
    entries: Vec<usize>,
    features: usize,
}

impl Products {
    /// `None` unless the kernel's values can follow from products that are quick to compute.
    fn new(
        kernel: &Kernel,
        packing: &Packing,
        samples: Subset,
        control: &Control,
    ) -> Result<Option<Self>> {
        let (Subset { matrix, rows }, tuning) = (samples, &control.tuning.kernel);
        let is_quick = match packing {
            Packing::Dense { .. } => matrix.sparsity().is_none(),
            Packing::Sparse { offsets, .. } => {
                matrix.sparsity().is_some()
                    && offsets.is_empty()
                    && rows.len() <= tuning.most_rows_by_table
            }
        };
        if !is_quick || !kernel.may_follow_from_products() {
            return Ok(None);
        }
        let values = upper_dot_products(matrix, rows, packing.origin(), control)?;
        let entries = rows.iter().map(|&row| matrix.row(row as usize).len()).collect();
        Ok(Some(Self { values, packing: packing.clone(), entries, features: matrix.columns() }))
    }

    /// For many fits on the same samples. It pays wherever each would compute its whole matrix, or
    /// where one kernel matrix serves so many `uses` that each value is read again and again.
    pub(crate) fn if_worth_sharing(
        kernel: &Kernel,
        samples: Subset,
        linear_origin: Origin,
        uses: usize,
        control: &Control,
    ) -> Result<Option<Self>> {
        let packing = Packing::survey(samples.matrix, samples.rows, kernel.origin(linear_origin));
        let tuning = &control.tuning.kernel;
        let pays = samples.len() <= tuning.largest_small_problem
            || (uses >= tuning.fewest_uses_of_stored_matrix
                && samples.len() <= tuning.most_reused_rows)
            || Stored::pays(samples.len(), kernel.cost(&packing), control);
        if pays { Self::new(kernel, &packing, samples, control) } else { Ok(None) }
    }

    /// `None` if the products have too few digits for this γ.
    pub(crate) fn kernel_matrix<'a>(
        &self,
        kernel: Kernel,
        control: &'a Control<'a>,
    ) -> Result<Option<Box<dyn KernelMatrix + 'a>>> {
        memory::require(size_of_val(&self.values[..]))?;
        let stored = Stored::from_products(kernel, self.clone(), control)?;
        Ok(stored.map(|stored| Box::new(stored) as _))
    }
}

pub(super) struct Stored<'a> {
    /// Row after row.
    values: Vec<f64>,
    rounding: Rounding,
    control: &'a Control<'a>,
}

impl<'a> Stored<'a> {
    pub(super) fn new(
        kernel: Kernel,
        packing: Packing,
        samples: Subset,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        if let Some(products) = Products::new(&kernel, &packing, samples, control)?
            && let Some(stored) = Self::from_products(kernel.clone(), products, control)?
        {
            return Ok(stored);
        }
        let (evaluator, factors) = Evaluator::with_packing(kernel, packing, samples, control)?;
        let mut values = zeros(samples.len(), samples.len())?;
        fill_block(
            &evaluator,
            samples,
            samples.rows,
            &mut Vec::from_iter(values.chunks_mut(samples.len())),
            control,
        )?;
        Ok(Self { values, rounding: Rounding::of(&evaluator, factors)?, control })
    }

    /// Whether to store the matrix of `len` samples, where one value costs so many operations.
    pub(super) fn pays(len: usize, cost: usize, control: &Control) -> bool {
        let tuning = &control.tuning.kernel;
        cost >= tuning.cheapest_cached_value
            && len as f64 <= tuning.stored_rows_per_operation * cost as f64
            && len <= tuning.most_stored_rows
    }

    /// From the dot products, which also give the samples' lengths, if they have the digits for it.
    fn from_products(
        kernel: Kernel,
        products: Products,
        control: &'a Control<'a>,
    ) -> Result<Option<Self>> {
        let Products { mut values, packing, entries, features } = products;
        let len = entries.len();
        let squares = Vec::from_iter(values.iter().copied().step_by(len + 1));
        let sizes = Vec::from_iter(
            squares.iter().zip(entries).map(|(&square, entries)| RowSize { square, entries }),
        );
        let farthest = control.tuning.kernel.farthest_by_stored_norms;
        let (evaluator, mut factors) =
            Evaluator::of_sizes(kernel, packing, features, &sizes, farthest);
        if !evaluator.follows_from_products() {
            return Ok(None);
        }
        // A dense product sums in longer chains than a tile, and a squared factor is at most linear in
        // that. A sparse one has no more roundings than terms, as in a tile.
        let growth = (dot_product_chain(features) as f64 / evaluator.dense_chain()).max(1.0).sqrt();
        factors.iter_mut().for_each(|factor| *factor *= growth);
        let step = parallel::task_len(32 * len);
        parallel::for_each(
            (0..).step_by(step).zip(values.chunks_mut(step * len)),
            |(first, rows)| {
                for (i, row) in (first..).zip(rows.chunks_mut(len)) {
                    evaluator.map_products(&mut row[i..], squares[i], &squares[i..]);
                }
            },
        );
        mirror_triangle(&mut values, len);
        control.recorder.count_kernel_values(len * (len + 1) / 2);
        control.recorder.path("matrix product");
        Ok(Some(Self { values, rounding: Rounding::of(&evaluator, factors)?, control }))
    }

    fn row(&self, sample: u32) -> &[f64] {
        let len = self.rounding().len();
        &self.values[sample as usize * len..][..len]
    }

    fn gather<T: Real>(&self, samples: &[u32], out: &mut [&mut [T]]) {
        // Whole classes lie side by side, and runs of values are far quicker to copy than single ones.
        let runs = Vec::from_iter(samples.chunk_by(|a, b| a + 1 == *b));
        let len = parallel::task_len(8 * samples.len());
        parallel::for_each(samples.chunks(len).zip(out.chunks_mut(len)), |(rows, out)| {
            vectorized!(_ => for (&row, out) in rows.iter().zip(out) {
                let (row, mut out) = (self.row(row), &mut out[..]);
                if 8 * runs.len() > samples.len() {
                    out.iter_mut().zip(samples).for_each(|(out, &column)| *out = T::of(row[column as usize]));
                    continue;
                }
                for run in &runs {
                    let part = out.split_off_mut(..run.len()).expect("a place for each sample");
                    part.iter_mut().zip(&row[run[0] as usize..]).for_each(|(out, &value)| *out = T::of(value));
                }
            })
        });
    }
}

impl KernelMatrix for Stored<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        match out {
            BlockRows::Single(out) => self.gather(samples, out),
            BlockRows::Double(out) => self.gather(samples, out),
        }
        Ok(())
    }

    fn sums(&self, _: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        let control = self.control;
        control.recorder.update(|stats| stats.cache_hits += (terms.len() * columns.len()) as u64);
        sum_rows(self.rounding(), terms, |sample| self.row(sample), columns, columns, control)
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    fn costs(&self) -> Costs {
        Costs::uniform(Costs::READ)
    }
}
