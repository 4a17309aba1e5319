//! The Newton system (ridge + stiffness × Hessian) step = descent: by Cholesky if it is small, and
//! otherwise by conjugate gradients.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::{MatMut, Par};

use super::hessian::Hessian;
use super::loss::Term;
use super::{Design, Loss};
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::simd::{add_scaled, dot, vectorized};

/// The most coefficients for which the Hessian is formed.
pub(super) const DIRECT_LIMIT: usize = 2048;

/// About how many passes over the data Newton's method takes from start to finish.
pub(super) fn newton_passes(design: &Design, loss: &impl Loss) -> f64 {
    let (size, row_len) = ((design.width() * loss.outputs()) as f64, design.row_len() as f64);
    let steps = if loss.has_kinks() { 25.0 } else { 8.0 };
    if size > DIRECT_LIMIT as f64 {
        return 80.0 * steps;
    }
    // A multiply-add in a matrix product costs about a tenth of one in a pass.
    let pass = design.len() as f64 * (row_len + 8.0) * loss.outputs() as f64;
    steps * (2.0 + size.powi(3) / 40.0 / pass) + row_len / 20.0
}

/// A quadratic model of the smoothed loss.
pub(super) struct Quadratic<'a> {
    pub(super) design: &'a Design<'a>,
    pub(super) terms: &'a [Term],
    /// The factor on the terms.
    pub(super) stiffness: f64,
    /// What the penalty, or damping, adds to the diagonal.
    pub(super) ridge: Vec<f64>,
    pub(super) control: &'a Control<'a>,
}

impl Quadratic<'_> {
    /// Rounding can leave a singular system indefinite; its diagonal is then raised until it is
    /// not. If that fails too, the step is along `descent`.
    pub(super) fn solve_directly(&self, hessian: &Hessian, descent: &[f64]) -> Result<Vec<f64>> {
        let (size, mut step) = (descent.len(), descent.to_vec());
        let scratch = factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, Default::default());
        let mut memory = MemBuffer::new(scratch);
        let stack = MemStack::new(&mut memory);
        for raise in (0..8).map(|attempt| 1.0 + 1e-15 * 100f64.powi(attempt)) {
            self.control.check()?;
            let mut system = hessian.matrix.clone();
            for (k, ridge) in self.ridge.iter().enumerate() {
                system[(k, k)] = raise * system[(k, k)].abs() + ridge / self.stiffness;
            }
            let (unregularised, defaults) = (Default::default(), Default::default());
            if factor::cholesky_in_place(system.as_mut(), unregularised, Par::Seq, stack, defaults)
                .is_ok()
            {
                let right = MatMut::from_column_major_slice_mut(&mut step, size, 1);
                solve::solve_in_place(system.as_ref(), right, Par::Seq, stack);
                break;
            }
        }
        Ok(step.into_iter().map(|value| value / self.stiffness).collect())
    }

    /// Stops when an iteration adds little to the model's gain (Nash and Sofer 1990).
    pub(super) fn solve_iteratively(&self, descent: &[f64]) -> Result<Vec<f64>> {
        let scales = self.preconditioner();
        let scaled = |values: &[f64]| -> Vec<f64> {
            values.iter().zip(&scales).map(|(v, s)| v / s).collect()
        };
        let (mut step, mut residual) = (vec![0.0; descent.len()], descent.to_vec());
        let mut direction = scaled(&residual);
        let (mut size, mut gain) = (dot(&residual, &direction), 0.0);
        for iteration in 1..=2000 {
            let response = self.multiply(&direction)?;
            let length = size / dot(&direction, &response);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            add_scaled(&mut step, length, &direction);
            add_scaled(&mut residual, -length, &response);
            gain += length * size;
            if f64::from(iteration) * length * size < 0.02 * gain || self.control.out_of_time() {
                break;
            }
            let mut next = scaled(&residual);
            let earlier = std::mem::replace(&mut size, dot(&residual, &next));
            add_scaled(&mut next, size / earlier, &direction);
            direction = next;
        }
        Ok(step)
    }

    /// The ridge, with a little of the Hessian's diagonal: the whole of it would spread the many
    /// eigenvalues that the ridge keeps together.
    fn preconditioner(&self) -> Vec<f64> {
        let (mut scales, width) = (self.ridge.clone(), self.design.width());
        let share = 0.01 * self.stiffness;
        for &Term { outputs: (plus, minus), sample, weight } in self.terms {
            for output in [Some(plus), minus].into_iter().flatten() {
                let scales = &mut scales[output as usize * width..];
                self.design.for_each(sample as usize, |k, x| scales[k] += share * weight * x * x);
            }
        }
        scales
    }

    fn multiply(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let (design, at) = (self.design, |output: u32| output as usize * self.design.width());
        let len = (self.terms.len() / 4 + 1).max(8 * vector.len() / design.row_len());
        let parts = parallel::map(self.terms.chunks(len), |terms| {
            let mut sums = vec![0.0; vector.len()];
            vectorized!(try for (count, term) in terms.iter().enumerate() {
                let Term { outputs: (plus, minus), sample, weight } = *term;
                self.control.check_now_and_then(count)?;
                let sample = sample as usize;
                let mut factor = design.dot(sample, &vector[at(plus)..]);
                if let Some(minus) = minus {
                    factor -= design.dot(sample, &vector[at(minus)..]);
                    design.add_to(sample, -weight * factor, &mut sums[at(minus)..]);
                }
                design.add_to(sample, weight * factor, &mut sums[at(plus)..]);
            })?;
            Ok(sums)
        })?;
        let mut product: Vec<f64> =
            vector.iter().zip(&self.ridge).map(|(v, ridge)| v * ridge).collect();
        parts.iter().for_each(|part| add_scaled(&mut product, self.stiffness, part));
        Ok(product)
    }
}
