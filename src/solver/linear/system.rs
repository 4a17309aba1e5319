//! The Newton system (ridge + stiffness × Hessian) step = descent, by the cheapest of three methods.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::cholesky::Cholesky;
use super::cost::Costs;
use super::hessian::Hessian;
use super::loss::Term;
use super::objective::scaled;
use super::space::{Form, Space};
use crate::control::Control;
use crate::data::{dot_products, even_ranges};
use crate::error::Result;
use crate::parallel;
use crate::simd::{Simd, add_scaled, vectorized};

/// A quadratic model of the smoothed loss.
pub(super) struct Quadratic<'a> {
    pub(super) space: &'a Space<'a>,
    /// The curved samples' terms of the Hessian, ordered by outputs and sample.
    pub(super) terms: &'a [Term],
    /// The factor on the terms.
    pub(super) stiffness: f64,
    /// What the penalty, or damping, adds to the diagonal.
    pub(super) ridge: Vec<f64>,
    pub(super) control: &'a Control<'a>,
}

/// What one machine's earlier systems left for the next.
pub(super) struct SystemSolver {
    pub(super) hessian: Hessian,
    /// The iterations that conjugate gradients are expected to need.
    iterations: f64,
    /// The products of whole samples lose small features beside huge ones, such as timestamps.
    rows_are_accurate: bool,
}

impl SystemSolver {
    pub(super) fn new(space: &Space) -> Self {
        let rows_are_accurate =
            matches!(space.form, Form::Gram(_)) || !space.design.is_badly_scaled;
        Self { hessian: Hessian::default(), iterations: 15.0, rows_are_accurate }
    }

    pub(super) fn solve(&mut self, model: &Quadratic, descent: &[f64]) -> Result<Vec<f64>> {
        let Quadratic { space, terms, control, .. } = *model;
        let (costs, outputs) = (Costs::of(space, control), descent.len() / space.width);
        let (count, changes) = (terms.len() as f64, self.hessian.changes(terms));
        // The later steps gain from a Hessian that is up to date, so this one pays only a share.
        let by_columns = costs.by_columns(changes.len() as f64 / 2.0, outputs);
        let by_rows = if self.rows_are_accurate { costs.by_rows(count) } else { f64::INFINITY };
        let affordable = by_columns.min(by_rows) / costs.conjugate_gradient(count, outputs);
        // Its steps are inexact, so more of them are needed, and far more on badly scaled features.
        if affordable > self.iterations * if self.rows_are_accurate { 2.0 } else { 50.0 } {
            control.recorder.path("conjugate gradients");
            let accuracy = if self.rows_are_accurate { 0.02 } else { 1e-5 };
            let (step, iterations) = model.solve_iteratively(descent, accuracy, affordable)?;
            self.iterations = iterations;
            if iterations < affordable {
                return Ok(step);
            }
        }
        if by_rows < by_columns {
            control.recorder.path("system over rows");
            if let Some(step) = model.solve_by_rows(descent)? {
                return Ok(step);
            }
            // The solver then stalls, and starts again on the features.
            if let Form::Gram(_) = space.form {
                return Ok(vec![0.0; descent.len()]);
            }
            self.rows_are_accurate = false;
            return self.solve(model, descent);
        }
        control.recorder.path("system over columns");
        self.hessian.update(model, changes)?;
        let mut step = scaled(descent, 1.0 / model.stiffness);
        model.factor(self.hessian.matrix.as_ref())?.solve(MatMut::from_column_major_slice_mut(
            &mut step,
            descent.len(),
            1,
        ));
        Ok(step)
    }
}

impl Term {
    /// The outputs that it involves, with their signs.
    pub(super) fn signs(&self) -> impl Iterator<Item = (usize, f64)> {
        let (plus, minus) = self.outputs;
        [(plus as usize, 1.0)].into_iter().chain(minus.map(|minus| (minus as usize, -1.0)))
    }

    /// The product of its vector (e_plus − e_minus) ⊗ x with some coefficients.
    #[inline(always)]
    fn dot(&self, simd: impl Simd, space: &Space, coefficients: &[f64]) -> f64 {
        let ((plus, minus), sample) = (self.outputs, self.sample as usize);
        let mut product = space.dot(simd, sample, &coefficients[plus as usize * space.width..]);
        if let Some(minus) = minus {
            product -= space.dot(simd, sample, &coefficients[minus as usize * space.width..]);
        }
        product
    }

    /// Adds a multiple of that vector to `sums`.
    #[inline(always)]
    fn add_to(&self, simd: impl Simd, space: &Space, factor: f64, sums: &mut [f64]) {
        let ((plus, minus), sample) = (self.outputs, self.sample as usize);
        space.add_to(simd, sample, factor, &mut sums[plus as usize * space.width..]);
        if let Some(minus) = minus {
            space.add_to(simd, sample, -factor, &mut sums[minus as usize * space.width..]);
        }
    }
}

impl Quadratic<'_> {
    /// The factor of the system's matrix divided by the stiffness, given the sum of its terms.
    pub(super) fn factor(&self, hessian: MatRef<f64>) -> Result<Cholesky> {
        let fill = |mut system: MatMut<f64>| {
            system.copy_from_triangular_lower(hessian);
            for (k, ridge) in self.ridge.iter().enumerate() {
                system[(k, k)] = system[(k, k)].abs() + ridge / self.stiffness;
            }
        };
        Cholesky::new(self.ridge.len(), fill, self.control)
    }

    /// Solves for u, the fall in each term's dual, by the Woodbury identity. Let X hold the terms'
    /// features, E their constants and D their weights, let R be the intercepts' ridge, and split the
    /// step (s, t) and the descent (g, h) into weights and intercepts. Then s = g − Xᵀu, where
    ///
    /// (D⁻¹ + X Xᵀ) u = X g + E t  and  Eᵀu + R t = h.
    ///
    /// Returns `None` if rounding has spoilt the step.
    fn solve_by_rows(&self, descent: &[f64]) -> Result<Option<Vec<f64>>> {
        let Self { space, terms, stiffness, control, .. } = *self;
        let (outputs, last) = (descent.len() / space.width, |k| (k + 1) * space.width - 1);
        let mut step = descent.to_vec();
        (0..outputs).for_each(|k| step[last(k)] = 0.0);
        // The columns are E and then X g.
        let (mut given, products) = (Mat::zeros(terms.len(), outputs + 1), self.products(&step)?);
        for (i, (term, product)) in terms.iter().zip(products).enumerate() {
            term.signs().for_each(|(k, sign)| given[(i, k)] = sign * space.design.constant);
            given[(i, outputs)] = product;
        }
        let mut solved = given.clone();
        self.factor_rows()?.solve(solved.as_mut());

        let reduced = given.subcols(0, outputs).transpose() * &solved;
        let mut intercepts =
            Mat::from_fn(outputs, 1, |k, _| descent[last(k)] - reduced[(k, outputs)]);
        let fill = |mut system: MatMut<f64>| {
            system.copy_from(reduced.subcols(0, outputs));
            (0..outputs).for_each(|k| system[(k, k)] += self.ridge[last(k)]);
        };
        Cholesky::new(outputs, fill, control)?.solve(intercepts.as_mut());
        let falls = solved.col(outputs) + solved.subcols(0, outputs) * intercepts.col(0);
        let change = self.accumulate(step.len(), |part, sums| {
 vectorized!(simd => for i in part { terms[i].add_to(simd, space, falls[i], sums); })
})?;
        add_scaled(&mut step, -1.0, &change);
        (0..outputs).for_each(|k| step[last(k)] = intercepts[(k, 0)]);

        // At the solution, the model's curvature along the step equals its slope.
        let moves = self.products(&step)?.into_iter().zip(terms);
        let curvature = space.inner(&step, &self.times_ridge(&step), true)
            + stiffness * moves.map(|(change, term)| term.weight * change * change).sum::<f64>();
        let slope = space.inner(&step, descent, true);
        Ok(((curvature - slope).abs() <= 0.2 * slope).then_some(step))
    }

    /// The factor of D⁻¹ + X Xᵀ.
    fn factor_rows(&self) -> Result<Cholesky> {
        let Self { space, terms, stiffness, control, .. } = *self;
        let (design, samples) = (space.design, terms.iter().map(|term| term.sample));
        let computed;
        let (gram, side, places) = if let Form::Gram(gram) = &space.form {
            (gram, space.len(), Vec::from_iter(samples))
        } else {
            let rows = Vec::from_iter(samples.map(|sample| design.rows[sample as usize]));
            computed = dot_products(design.matrix, &rows, design.origin.as_deref(), control)?;
            (&computed, terms.len(), Vec::from_iter(0..terms.len() as u32))
        };
        let fill = |system: MatMut<f64>| {
            let mut columns = Vec::from_iter(system.col_iter_mut().zip(terms).enumerate());
            parallel::for_each(
                columns.chunks_mut(parallel::task_len(16 * terms.len())),
                |columns| {
                    for &mut (j, (ref mut column, term)) in columns {
                        let column =
                            column.as_mut().try_as_col_major_mut().expect("it is contiguous");
                        let (column, row) =
                            (&mut column.as_slice_mut()[j..], &gram[places[j] as usize * side..]);
                        column
                            .iter_mut()
                            .zip(&places[j..])
                            .for_each(|(out, &i)| *out = row[i as usize]);
                        if term.outputs.1.is_some() {
                            column
                                .iter_mut()
                                .zip(&terms[j..])
                                .for_each(|(out, other)| *out *= overlap(term, other));
                        }
                        column[0] += 1.0 / (stiffness * term.weight);
                    }
                },
            );
        };
        Cholesky::new(terms.len(), fill, control)
    }

    /// Conjugate gradients, until an iteration adds under this share, the `accuracy`, to the mean gain (Nash and Sofer
    /// 1990) or their number reaches the `limit`. Returns the step and that number.
    fn solve_iteratively(
        &self,
        descent: &[f64],
        accuracy: f64,
        limit: f64,
    ) -> Result<(Vec<f64>, f64)> {
        let (space, scales) = (self.space, self.preconditioner()?);
        let scaled =
            |values: &[f64]| Vec::from_iter(values.iter().zip(&scales).map(|(v, s)| v / s));
        let (mut step, mut residual) = (vec![0.0; descent.len()], descent.to_vec());
        let mut direction = scaled(&residual);
        let (mut size, mut gain, mut iterations) =
            (space.inner(&residual, &direction, true), 0.0, 0.0);
        while iterations < limit.min(2000.0) {
            iterations += 1.0;
            let mut response = self.accumulate(step.len(), |part, sums| {
                vectorized!(simd => for term in &self.terms[part] {
                    let factor = self.stiffness * term.weight * term.dot(simd, space, &direction);
                    term.add_to(simd, space, factor, sums);
                })
            })?;
            add_scaled(&mut response, 1.0, &self.times_ridge(&direction));
            let length = size / space.inner(&direction, &response, true);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut step, length, &direction);
            add_scaled(&mut residual, -length, &response);
            gain += length * size;
            if iterations * length * size < accuracy * gain || self.control.out_of_time() {
                break;
            }
            let mut next = scaled(&residual);
            let earlier = std::mem::replace(&mut size, space.inner(&residual, &next, true));
            add_scaled(&mut next, size / earlier, &direction);
            direction = next;
        }
        Ok((step, iterations))
    }

    /// The ridge, with a little of the Hessian's diagonal. The whole of it would spread the many
    /// eigenvalues that the ridge keeps together.
    fn preconditioner(&self) -> Result<Vec<f64>> {
        let (space, mut scales) = (self.space, self.ridge.clone());
        let share = 0.01 * self.stiffness;
        let diagonal = self.accumulate(scales.len(), |part, sums| {
            for term in &self.terms[part] {
                for (output, _) in term.signs() {
                    let (sums, weight) = (&mut sums[output * space.width..], term.weight);
                    space.for_each(term.sample as usize, |k, x| sums[k] += weight * x * x);
                }
            }
        })?;
        add_scaled(&mut scales, share, &diagonal);
        Ok(scales)
    }

    fn times_ridge(&self, vector: &[f64]) -> Vec<f64> {
        vector.iter().zip(&self.ridge).map(|(value, ridge)| value * ridge).collect()
    }

    /// Each term's product with some coefficients.
    fn products(&self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let mut products = vec![0.0; self.terms.len()];
        let len = parallel::task_len(4 * self.space.row_len());
        parallel::map(self.terms.chunks(len).zip(products.chunks_mut(len)), |(terms, out)| {
            vectorized!(simd => for (term, out) in terms.iter().zip(out) {
                *out = term.dot(simd, self.space, coefficients);
            });
            self.control.check()
        })?;
        Ok(products)
    }

    /// Lets each range of terms `add` to a vector of this length.
    fn accumulate(
        &self,
        len: usize,
        add: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let (row_len, mut total) = (self.space.row_len(), vec![0.0; len]);
        let parts = self.terms.len() * row_len / parallel::task_len(16).max(4 * len);
        let parts =
            parallel::map(even_ranges(self.terms.len(), 1 << parts.clamp(1, 4).ilog2()), |part| {
                let (mut sums, step) = (vec![0.0; len], parallel::task_len(row_len));
                for first in part.clone().step_by(step) {
                    add(first..part.end.min(first + step), &mut sums);
                    self.control.check()?;
                }
                Ok(sums)
            })?;
        parts.iter().for_each(|part| add_scaled(&mut total, 1.0, part));
        Ok(total)
    }
}

/// The product of two terms' vectors e_plus − e_minus.
fn overlap(a: &Term, b: &Term) -> f64 {
    let with = |(k, sign): (usize, f64)| {
        b.signs().filter(move |other| other.0 == k).map(move |other| sign * other.1)
    };
    a.signs().flat_map(with).sum()
}
