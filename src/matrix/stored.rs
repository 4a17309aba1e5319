//! The whole matrix of a few wide samples, computed once in `f64`.
//!
//! Most of such samples end as free support vectors, so a certificate would need most of these
//! values anyway. Computing them first, as one mirrored half, saves the whole `f32` pass.

use super::{
    BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms, fill_block, sum_rows,
};
use crate::control::Control;
use crate::data::{Packing, RowSize, Subset, dot_product_chain, dot_products, zeros};
use crate::error::Result;
use crate::kernel::{Evaluator, Kernel};
use crate::parallel;
use crate::simd::{Real, vectorized};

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
        if let Some(stored) = Self::from_products(kernel.clone(), &packing, samples, control)? {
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

    /// By one matrix product, which also gives the samples' lengths, if the kernel allows it.
    fn from_products(
        kernel: Kernel,
        packing: &Packing,
        samples: Subset,
        control: &'a Control<'a>,
    ) -> Result<Option<Self>> {
        let (len, features) = (samples.len(), samples.matrix.columns());
        if packing.origin().is_none()
            || samples.matrix.sparsity().is_some()
            || !kernel.may_follow_from_products()
        {
            return Ok(None);
        }
        let mut values = dot_products(samples.matrix, samples.rows, packing.origin(), control)?;
        let squares = Vec::from_iter(values.iter().copied().step_by(len + 1));
        let sizes =
            Vec::from_iter(squares.iter().map(|&square| RowSize { square, entries: features }));
        let farthest = control.tuning.kernel.farthest_by_stored_norms;
        let (evaluator, mut factors) =
            Evaluator::of_sizes(kernel, packing.clone(), features, &sizes, farthest);
        if !evaluator.follows_from_products() {
            return Ok(None);
        }
        // The product sums in longer chains than a tile, and a squared factor is at most linear in that.
        let growth = (dot_product_chain(features) as f64 / evaluator.dense_chain()).max(1.0).sqrt();
        factors.iter_mut().for_each(|factor| *factor *= growth);
        let step = parallel::task_len(32 * len);
        parallel::for_each(
            values.chunks_mut(step * len).zip(squares.chunks(step)),
            |(rows, own)| {
                rows.chunks_mut(len)
                    .zip(own)
                    .for_each(|(row, &square)| evaluator.map_products(row, square, &squares));
            },
        );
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
