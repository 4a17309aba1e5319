//! The cost model, which chooses among the methods by their estimated times.
//!
//! Times are in nanoseconds on one thread. They depend on the data alone, so the same fit takes the
//! same path on every machine. Where two methods cost the same, either will do, so no size is a cliff.

use super::space::{Form, Space};
use super::{Design, Loss};
use crate::control::Control;
use crate::tuning::LinearTuning;

pub(super) struct Costs<'a> {
    tuning: &'a LinearTuning,
    samples: f64,
    /// The coefficients of one output.
    width: f64,
    /// Taking one sample's product with some coefficients.
    dot: f64,
    /// Adding one sample to some coefficients.
    add: f64,
    /// Adding one sample to the Hessian.
    outer_product: f64,
    /// Finding the product of two samples, among many.
    pair: f64,
}

impl<'a> Costs<'a> {
    pub(super) fn of(space: &Space, control: &'a Control) -> Self {
        let (tuning, row_len) = (&control.tuning.linear, space.row_len() as f64);
        let (width, dense_row) = (space.width as f64, tuning.dense_value_ns * row_len);
        let product = tuning.product_ns * width;
        let dense = Self {
            tuning,
            samples: space.len() as f64,
            width,
            dot: tuning.row_ns + dense_row,
            add: tuning.row_ns + dense_row,
            outer_product: tuning.row_ns + dense_row + product * (width + 32.0) / 2.0,
            pair: product,
        };
        match space.form {
            Form::Gram(_) => Self { dot: 1.0, outer_product: f64::INFINITY, pair: 0.0, ..dense },
            _ if space.is_sparse() => {
                let row = 2.0 * tuning.row_ns + tuning.sparse_value_ns * row_len;
                // Two samples share more columns than if their values were spread evenly.
                let pair = (3.0 * tuning.sparse_value_ns * row_len * row_len / width).min(product);
                let outer_product = (row * row_len / 2.0).min(dense.outer_product);
                Self { dot: row, add: row, outer_product, pair, ..dense }
            }
            _ => dense,
        }
    }

    /// Making the Gram matrix and getting the weights back from it, in a fit that has two threads,
    /// over the share of the solvers' time that it saves. It is infinite if it saves none.
    pub(super) fn gram_matrix(design: &'a Design, control: &'a Control) -> f64 {
        let Self { tuning, samples, dot, add, pair, .. } =
            Self::of(&Space::in_place(design), control);
        let saving = dot + add - (tuning.row_ns + tuning.dense_value_ns * samples);
        if (saving <= 0.0 || design.is_badly_scaled) && tuning.gram_bias > 0.0
            || !fits(samples, tuning)
        {
            return f64::INFINITY;
        }
        // Many sparse samples are first sorted by column, which takes as long as 16 passes.
        let passes = match design.matrix.order() {
            Some(_) => 2.0,
            None if design.len() <= control.tuning.kernel.most_rows_by_table => 6.0,
            None => 16.0,
        };
        let cost = samples * (samples * (pair / 3.0 + 3.0) + passes * dot);
        tuning.gram_bias * cost * (dot + add) / saving.max(1e-9)
    }

    /// An epoch of coordinate descent that visits this many samples.
    pub(super) fn epoch(&self, visits: usize, loss: &impl Loss) -> f64 {
        let visit = self.dot * loss.outputs() as f64 + self.add + 4.0 * self.tuning.row_ns;
        self.tuning.descent_bias * (visits as f64 * visit + self.samples + self.width / 4.0)
    }

    /// The least time in which coordinate descent can hope to finish. It needs more epochs the farther
    /// a sample's dual can move its own output, which is cost × ‖x‖².
    pub(super) fn least_descent(&self, space: &Space, loss: &impl Loss) -> f64 {
        let mut moves = [0, 1, 2].map(|third| {
            let (sample, mut square) = (third * space.len() / 3, 0.0);
            match space.squares.get(sample) {
                Some(&known) => square = known,
                None => space.for_each(sample, |_, x| square += x * x),
            }
            loss.cost(sample) * square / loss.scale()
        });
        moves.sort_by(f64::total_cmp);
        self.tuning.fewest_epochs * (1.0 + moves[1].ln_1p() / 2.0) * self.epoch(space.len(), loss)
    }

    /// Newton's method from start to finish, if about half of the samples are curved.
    pub(super) fn newton(&self, loss: &impl Loss) -> f64 {
        let (steps, outputs) = (if loss.has_kinks() { 20.0 } else { 8.0 }, loss.outputs());
        let curved = self.samples / 2.0;
        let direct = self.by_columns(4.0 * curved / steps, outputs).min(self.by_rows(curved));
        let system = direct.min(30.0 * self.conjugate_gradient(curved, outputs));
        let passes =
            outputs as f64 * self.samples * (self.dot + self.add / 2.0 + self.tuning.row_ns);
        steps * (system + passes)
    }

    /// A Newton system over the coefficients, when this many terms of the Hessian have changed.
    pub(super) fn by_columns(&self, changes: f64, outputs: usize) -> f64 {
        let size = self.width * outputs as f64;
        let cost = self.hessian_update(changes) + self.factorisation(size);
        if cost.is_finite() { self.tuning.columns_bias * cost } else { cost }
    }

    pub(super) fn hessian_update(&self, changes: f64) -> f64 {
        (changes + 1.0) * self.outer_product + self.width * self.width / 2.0
    }

    /// A Newton system over the Hessian's terms.
    pub(super) fn by_rows(&self, terms: f64) -> f64 {
        let cost = terms * (terms * (self.pair + 1.0) / 2.0 + 2.0 * (self.dot + self.add));
        let cost = cost + self.factorisation(terms) + self.width;
        if cost.is_finite() { self.tuning.rows_bias * cost } else { cost }
    }

    /// One iteration of conjugate gradients.
    pub(super) fn conjugate_gradient(&self, terms: f64, outputs: usize) -> f64 {
        let vectors = 2.0 * self.width * outputs as f64;
        self.tuning.iterative_bias * (terms * (self.dot + self.add) + vectors)
    }

    /// A sweep of coordinate descent over the columns of this many samples.
    pub(super) fn column_sweep(&self, terms: f64) -> f64 {
        self.tuning.iterative_bias * (terms * self.dot + self.width * self.tuning.row_ns)
    }

    /// An epoch of primal coordinate descent that visits this many weights.
    pub(super) fn primal_epoch(&self, visits: usize) -> f64 {
        let column = self.samples * (self.dot + self.add - 2.0 * self.tuning.row_ns) / self.width;
        let epoch = visits as f64 * (column + 8.0 * self.tuning.row_ns) + 2.0 * self.samples;
        self.tuning.descent_bias * epoch
    }

    /// Newton's method under an L1 penalty from start to finish, if all goes well.
    pub(super) fn lasso_newton(&self) -> f64 {
        // Hardly more weights than samples can be other than zero.
        let support = self.width.min(self.samples);
        let exact = self.tuning.active_set_factorisations * self.factorisation(support);
        10.0 * (self.hessian_update(self.samples / 4.0) + exact)
    }

    /// A Cholesky factorisation, which is infinite if the matrix is too large to hold.
    pub(super) fn factorisation(&self, size: f64) -> f64 {
        if !fits(size, self.tuning) {
            return f64::INFINITY;
        }
        size * size * (1.5 + self.tuning.product_ns * size / 6.0)
    }
}

fn fits(side: f64, tuning: &LinearTuning) -> bool {
    side * side <= tuning.largest_square as f64
}
