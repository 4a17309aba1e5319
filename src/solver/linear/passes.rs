//! Passes over all the samples: their outputs X w, and their combinations Σ βᵢ xᵢ.

use faer::{Mat, MatMut, MatRef};

use super::space::{Form, Space};
use crate::control::Control;
use crate::data::{Blocks, Order, even_ranges};
use crate::error::Result;
use crate::simd::{add_combination, add_scaled, vectorized};
use crate::{memory, parallel};

impl Space<'_> {
    /// One machine's outputs, by sample and then by output.
    pub(super) fn outputs(&self, coefficients: &[f64], control: &Control) -> Result<Vec<f64>> {
        let outputs = coefficients.len() / self.width;
        if self.for_product(outputs, control).is_some() {
            return Ok(self.outputs_of_all(&[coefficients], control)?.remove(0));
        }
        let row_len = if let Form::Gram(_) = self.form { 0 } else { self.row_len() };
        let len = parallel::task_len(4 * outputs * (row_len + 8));
        let mut z = vec![0.0; self.len() * outputs];
        parallel::map((0..).step_by(len).zip(z.chunks_mut(len * outputs)), |(first, z)| {
            for (output, coefficients) in coefficients.chunks(self.width).enumerate() {
                let done =
                    if outputs == 1 { self.packed_outputs(first, coefficients, z) } else { 0 };
                vectorized!(simd => for (sample, z) in (first..).zip(z.chunks_exact_mut(outputs)).skip(done) {
                    z[output] = self.dot(simd, sample, coefficients);
                });
            }
            control.check()
        })?;
        Ok(z)
    }

    /// [`Self::outputs`] for several machines, in one pass if the samples are dense.
    pub(super) fn outputs_of_all(
        &self,
        machines: &[&[f64]],
        control: &Control,
    ) -> Result<Vec<Vec<f64>>> {
        let outputs = machines[0].len() / self.width;
        let count = outputs * machines.len();
        let Some(blocks) = self.for_product(count, control) else {
            return parallel::map(machines, |coefficients| self.outputs(coefficients, control));
        };
        memory::require(8 * count * (self.width + 2 * self.len()))?;
        let (stacked, mut products) = (machines.concat(), vec![0.0; self.len() * count]);
        let weights = MatRef::from_column_major_slice(&stacked, self.width, count);
        let out = MatMut::from_column_major_slice_mut(&mut products, self.len(), count);
        blocks.multiply(weights.subrows(0, blocks.matrix.columns()), out, control)?;
        let parts = products.chunks(self.len() * outputs).zip(machines);
        parallel::map(parts, |(products, coefficients)| {
            let mut z = vec![0.0; products.len()];
            for (output, products) in products.chunks(self.len()).enumerate() {
                let intercept = self.design.constant * coefficients[(output + 1) * self.width - 1];
                let pairs = z.chunks_exact_mut(outputs).zip(products);
                pairs.for_each(|(z, product)| z[output] = product + intercept);
            }
            Ok(z)
        })
    }

    /// Σ βᵢ xᵢ for each output of one machine. Samples whose β is zero are not read.
    pub(super) fn combine(&self, duals: &[f64], control: &Control) -> Result<Vec<f64>> {
        let outputs = duals.len() / self.len();
        if self.for_product(1, control).is_some() {
            return Ok(self.combine_all(&[duals], control)?.remove(0));
        }
        // Each part has its own sums, so they are few, and fewer if the sums are long.
        let used = duals.iter().filter(|&&beta| beta != 0.0).count();
        let work = used * (self.row_len() + 8) + duals.len();
        let parts = (work / parallel::task_len(8).max(8 * outputs * self.width)).min(8);
        let parts = parallel::map(even_ranges(self.len(), parts), |samples| {
            let mut sums = vec![0.0; outputs * self.width];
            let mut terms = [(0, 0.0); 256];
            let len = parallel::task_len(self.row_len() / 8).min(terms.len());
            for first in samples.clone().step_by(len) {
                for (output, sums) in sums.chunks_mut(self.width).enumerate() {
                    // The nonzero terms are picked out without a branch.
                    let mut count = 0;
                    for sample in first..samples.end.min(first + len) {
                        let beta = duals[sample * outputs + output];
                        terms[count] = (sample, beta);
                        count += usize::from(beta != 0.0);
                    }
                    self.add_all(&terms[..count], sums);
                }
                control.check()?;
            }
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            add_scaled(&mut total, 1.0, &part);
            total
        });
        Ok(total.unwrap_or_default())
    }

    /// Adds multiples of some samples to `sums`.
    fn add_all(&self, terms: &[(usize, f64)], sums: &mut [f64]) {
        if let Form::Packed(values) = &self.form {
            let row = |&(sample, factor): &(usize, f64)| (factor, &values[sample * self.width..]);
            return add_combination(sums, &Vec::from_iter(terms.iter().map(row)));
        }
        vectorized!(simd => for &(sample, factor) in terms {
            self.add_to(simd, sample, factor, sums);
        })
    }

    /// [`Self::combine`] for several machines, in one pass if the samples are dense.
    pub(super) fn combine_all(
        &self,
        machines: &[&[f64]],
        control: &Control,
    ) -> Result<Vec<Vec<f64>>> {
        let outputs = machines[0].len() / self.len();
        let count = outputs * machines.len();
        memory::require(8 * count * (2 * self.width + self.len()))?;
        let Some(blocks) = self.for_product(count, control) else {
            return parallel::map(machines, |duals| self.combine(duals, control));
        };
        let dual = |sample, k: usize| machines[k / outputs][sample * outputs + k % outputs];
        let (duals, mut sums) =
            (Mat::from_fn(self.len(), count, dual), vec![0.0; count * self.width]);
        let out = MatMut::from_column_major_slice_mut(&mut sums, self.width, count);
        let weights = out.subrows_mut(0, blocks.matrix.columns());
        blocks.multiply_transposed(duals.as_ref(), weights, control)?;
        for (k, sums) in sums.chunks_mut(self.width).enumerate() {
            sums[self.width - 1] = self.design.constant * duals.col_as_slice(k).iter().sum::<f64>();
        }
        Ok(sums.chunks(outputs * self.width).map(<[f64]>::to_vec).collect())
    }

    /// The samples as blocks, if a pass for `count` vectors is best made as a matrix product.
    pub(super) fn for_product(&self, count: usize, control: &Control) -> Option<Blocks<'_>> {
        let is_strided = self.design.matrix.order() == Some(Order::Columns);
        let are_many = count >= control.tuning.linear.fewest_product_vectors;
        self.design.blocks().filter(|_| match self.form {
            Form::InPlace => are_many || is_strided,
            Form::Packed(_) => are_many && self.width > control.tuning.linear.widest_packed_row,
            Form::Gram(_) => false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;
    use crate::solver::linear::{Design, Intercept};

    /// Small integers, whose sums are exact in any order.
    fn integers(len: usize, seed: usize) -> Vec<f64> {
        (0..len).map(|k| ((k * k + seed * k) % 11) as f64 - 5.0).collect()
    }

    #[test]
    fn every_form_agrees_with_plain_loops() {
        let control = Control::default();
        for (height, width, outputs) in [(1, 1, 1), (37, 7, 1), (300, 8, 4), (41, 1100, 3)] {
            for order in [Order::Rows, Order::Columns] {
                let matrix =
                    Matrix::dense(integers(height * width, 3), [height, width], order).unwrap();
                let rows = Vec::from_iter((0..height as u32).filter(|row| row % 7 != 5));
                let design = Design::new(&matrix, &rows, Intercept::Penalised(2.0));
                let x = |i: usize, k: usize| {
                    if k == width { 2.0 } else { matrix.row(rows[i] as usize).get(k) }
                };
                let (samples, duals) = (0..rows.len(), integers(rows.len() * outputs, 5));
                let weight = |output, k| {
                    samples.clone().map(|i| duals[i * outputs + output] * x(i, k)).sum()
                };
                let weights: Vec<f64> = (0..outputs)
                    .flat_map(|output| (0..=width).map(move |k| weight(output, k)))
                    .collect();
                let output = |i, w: &[f64]| (0..=width).map(|k| w[k] * x(i, k)).sum::<f64>();
                let z = Vec::from_iter(
                    samples
                        .clone()
                        .flat_map(|i| weights.chunks(width + 1).map(move |w| output(i, w))),
                );

                let features = Space::of_features(&design, &control).unwrap();
                let gram = Space::of_samples(&design, &control).unwrap();
                for space in [Space::in_place(&design), features, gram] {
                    let sum = space.combine(&duals, &control).unwrap();
                    assert!(space.combine_all(&[&duals[..]; 3], &control).unwrap()[2] == sum);
                    assert!(space.outputs(&sum, &control).unwrap() == z);
                    assert!(space.outputs_of_all(&[&sum[..]; 3], &control).unwrap()[2] == z);
                    assert_eq!(
                        space.inner(&sum, &sum, true),
                        weights.iter().map(|w| w * w).sum::<f64>()
                    );
                }
            }
        }
    }
}
