//! The samples as the linear solvers see them: in place, with a last feature for the intercept.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use crate::control::Control;
use crate::data::{Matrix, Origin, Packing};
use crate::error::Result;
use crate::parallel;
use crate::simd::{add_scaled, dot, vectorized};

/// How a linear machine finds its intercept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intercept {
    /// It has none.
    Zero,
    /// Without a penalty, as in the textbook.
    Free,
    /// As the penalised weight of a constant feature of this value, as in LIBLINEAR.
    Penalised(f64),
}

pub(crate) struct Design<'a> {
    matrix: &'a Matrix<'a>,
    rows: &'a [u32],
    /// A free intercept makes up for any shift, so dense samples are measured from their middle.
    origin: Option<Vec<f64>>,
    /// The last feature.
    pub(super) constant: f64,
    pub(super) intercept_is_free: bool,
}

impl<'a> Design<'a> {
    pub(crate) fn new(matrix: &'a Matrix<'a>, rows: &'a [u32], intercept: Intercept) -> Self {
        let intercept_is_free = intercept == Intercept::Free;
        let centred = intercept_is_free && matrix.sparsity().is_none();
        let packing = centred.then(|| Packing::survey(matrix, rows, Origin::Central));
        let origin = packing.and_then(|packing| packing.origin().map(<[f64]>::to_vec));
        let constant = match intercept {
            Intercept::Zero => 0.0,
            Intercept::Free => 1.0,
            Intercept::Penalised(value) => value,
        };
        Self { matrix, rows, origin, constant, intercept_is_free }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The coefficients of one output: the weights, then that of the constant.
    pub(crate) fn width(&self) -> usize {
        self.matrix.columns() + 1
    }

    /// Whether coefficient `index`, counted across outputs, is an intercept without a penalty.
    pub(super) fn is_free(&self, index: usize) -> bool {
        self.intercept_is_free && (index + 1).is_multiple_of(self.width())
    }

    /// The intercept that one output's coefficients amount to on the caller's samples.
    pub(crate) fn intercept(&self, coefficients: &[f64]) -> f64 {
        let shift = self.origin.as_ref().map_or(0.0, |origin| dot(origin, coefficients));
        self.constant * coefficients[self.width() - 1] - shift
    }

    /// The coefficients that amount to these weights and this intercept.
    pub(crate) fn coefficients(&self, weights: &[f64], intercept: f64) -> Vec<f64> {
        let mut coefficients = [weights, &[0.0]].concat();
        if self.constant != 0.0 {
            coefficients[weights.len()] =
                (intercept - self.intercept(&coefficients)) / self.constant;
        }
        coefficients
    }

    /// Visits the index and value of each stored feature of a sample, then of the constant.
    #[inline(always)]
    pub(super) fn for_each(&self, sample: usize, mut visit: impl FnMut(usize, f64)) {
        let row = self.matrix.row(self.rows[sample] as usize);
        match &self.origin {
            Some(origin) => row.for_each(|k, value| visit(k, value - origin[k])),
            None => row.for_each(&mut visit),
        }
        visit(self.matrix.columns(), self.constant);
    }

    #[inline(always)]
    pub(super) fn dot(&self, sample: usize, coefficients: &[f64]) -> f64 {
        let row = self.matrix.row(self.rows[sample] as usize);
        row.dot_from(self.origin.as_deref(), coefficients)
            + self.constant * coefficients[self.matrix.columns()]
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, sample: usize) {
        self.matrix.row(self.rows[sample] as usize).prefetch();
    }

    /// The squared length of a sample.
    pub(super) fn square(&self, sample: usize) -> f64 {
        let row = self.matrix.row(self.rows[sample] as usize);
        let centred = |k: usize, value: f64| value - self.origin.as_ref().map_or(0.0, |o| o[k]);
        row.sum(|k, value| centred(k, value).powi(2)) + self.constant * self.constant
    }

    /// sums += factor × sample.
    #[inline(always)]
    pub(super) fn add_to(&self, sample: usize, factor: f64, sums: &mut [f64]) {
        self.matrix.row(self.rows[sample] as usize).add_from(self.origin.as_deref(), factor, sums);
        sums[self.matrix.columns()] += factor * self.constant;
    }

    /// Some samples, each times a factor, one after another as dense vectors.
    pub(super) fn gather(&self, samples: impl ExactSizeIterator<Item = (usize, f64)>) -> Vec<f64> {
        let mut values = vec![0.0; samples.len() * self.width()];
        let outs = values.chunks_exact_mut(self.width());
        vectorized!(_ => for ((sample, factor), out) in samples.zip(outs) {
            self.add_to(sample, factor, out);
        });
        values
    }

    /// Σ factor(sample, output) × sample, for each of the outputs.
    pub(super) fn combine(
        &self,
        outputs: usize,
        factor: impl Fn(usize, usize) -> f64 + Sync,
        control: &Control,
    ) -> Result<Vec<f64>> {
        // Each part has its own sums, so they are few, and fewer if the sums are long.
        let len = self
            .len()
            .div_ceil(8)
            .max(self.part_len(outputs))
            .max(8 * self.width() / self.row_len());
        let parts = parallel::map((0..self.len()).step_by(len), |first| {
            let mut sums = vec![0.0; outputs * self.width()];
            vectorized!(try for sample in first..self.len().min(first + len) {
                control.check_now_and_then(sample)?;
                for output in 0..outputs {
                    let factor = factor(sample, output);
                    if factor != 0.0 {
                        self.add_to(sample, factor, &mut sums[output * self.width()..]);
                    }
                }
            })?;
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            add_scaled(&mut total, 1.0, &part);
            total
        });
        Ok(total.unwrap_or_default())
    }

    /// One machine's outputs, by sample.
    pub(crate) fn outputs(&self, coefficients: &[f64], control: &Control) -> Result<Vec<f64>> {
        Ok(self.project(&[coefficients], control)?.remove(0))
    }

    /// For each machine's coefficients, its outputs by sample: all in one pass over the samples.
    pub(super) fn project(
        &self,
        machines: &[impl AsRef<[f64]> + Sync],
        control: &Control,
    ) -> Result<Vec<Vec<f64>>> {
        let outputs = machines[0].as_ref().len() / self.width();
        let mut results = vec![vec![0.0; self.len() * outputs]; machines.len()];
        let len = self.part_len(outputs * machines.len()).max(32);
        // Each part is a run of samples, with every machine's place for their outputs.
        let mut parts: Vec<_> =
            (0..self.len()).step_by(len).map(|first| (first, Vec::new())).collect();
        for result in &mut results {
            for ((_, outs), out) in parts.iter_mut().zip(result.chunks_mut(len * outputs)) {
                outs.push(out);
            }
        }
        let by_product = outputs * machines.len() >= 3 && self.matrix.sparsity().is_none();
        let stacked: Option<Vec<f64>> =
            by_product.then(|| machines.iter().flat_map(AsRef::as_ref).copied().collect());
        parallel::map(parts, |(first, outs)| {
            if let Some(stacked) = &stacked {
                self.project_by_product(stacked, first..self.len().min(first + len), outs);
            } else {
                for (machine, out) in machines.iter().zip(outs) {
                    self.project_by_dots(machine.as_ref(), first, out);
                }
            }
            control.check()
        })?;
        Ok(results)
    }

    /// One machine's outputs, for the samples from `first` on.
    fn project_by_dots(&self, coefficients: &[f64], first: usize, out: &mut [f64]) {
        let outputs = coefficients.len() / self.width();
        for (output, coefficients) in coefficients.chunks(self.width()).enumerate() {
            let out = out[output..].iter_mut().step_by(outputs);
            vectorized!(_ => for (sample, out) in (first..).zip(out) {
                *out = self.dot(sample, coefficients);
            });
        }
    }

    /// The outputs of all machines, whose coefficients are `stacked`, by one matrix product.
    fn project_by_product(&self, stacked: &[f64], samples: Range<usize>, outs: Vec<&mut [f64]>) {
        let (rows, count) = (samples.len(), stacked.len() / self.width());
        let outputs = count / outs.len();
        let samples = self.gather(samples.map(|sample| (sample, 1.0)));
        let samples = MatRef::from_row_major_slice(&samples, rows, self.width());
        let coefficients = MatRef::from_column_major_slice(stacked, self.width(), count);
        let mut products = Mat::zeros(rows, count);
        matmul(&mut products, Accum::Replace, samples, coefficients, 1.0, Par::Seq);
        for (machine, out) in outs.into_iter().enumerate() {
            for output in 0..outputs {
                let found = products.col_as_slice(machine * outputs + output);
                let out = out[output..].iter_mut().step_by(outputs);
                out.zip(found).for_each(|(out, found)| *out = *found);
            }
        }
    }

    /// The mean number of stored values in a sample.
    pub(super) fn row_len(&self) -> usize {
        self.matrix.row_len() + 1
    }

    fn part_len(&self, outputs: usize) -> usize {
        parallel::task_len(4 * outputs * (self.row_len() + 8))
    }
}
