//! The Newton step under an L1 penalty, which is a lasso problem on the quadratic model.
//!
//! Coordinate descent comes near its solution quickly. Where it is slow to finish, or where finishing
//! is cheap, the active-set method takes over, whose pace does not depend on the conditioning.

use faer::{Mat, MatRef};

use super::columns::SparseColumns;
use super::cost::Costs;
use super::system::{Quadratic, SystemSolver};
use crate::error::Result;
use crate::memory;
use crate::simd::add_scaled;
use crate::solver::smo::{Variable, minimise_in_box};

impl SystemSolver {
    /// The step from the weights `start` that minimises the model plus the L1 penalty.
    pub(super) fn solve_lasso(
        &mut self,
        model: &Quadratic,
        start: &[f64],
        neg_gradient: &[f64],
    ) -> Result<Vec<f64>> {
        let Quadratic { space, terms, control, .. } = *model;
        let (costs, changes) = (Costs::of(space, control), self.hessian.changes(terms));
        let mut lasso = Lasso::new(model, start, neg_gradient);
        let (size, sweep) = (lasso.columns.len() as f64, costs.column_sweep(terms.len() as f64));
        let exact = control.tuning.linear.active_set_factorisations * costs.factorisation(size);
        let with_hessian = costs.by_columns(changes.len() as f64 / 2.0, 1);
        let is_sparse = space.is_sparse() && with_hessian > 20.0 * sweep;
        if is_sparse {
            control.recorder.path("lasso by columns");
            let sweeps = ((with_hessian + exact) / sweep).min(1000.0);
            let converged =
                lasso.descend(&mut SparseFactor::new(model, &lasso.columns)?, sweeps)?;
            if converged || with_hessian.is_infinite() {
                return Ok(lasso.step(start));
            }
        }
        control.recorder.path("lasso by Hessian");
        self.hessian.update(model, changes)?;
        let mut block = HessianBlock::new(self.hessian.matrix.as_ref(), &lasso)?;
        // Descent gets a third of the time that the active-set method would take.
        let sweeps = (0.3 * exact / (size * (size / 8.0 + 10.0))).min(1000.0);
        let converged = !is_sparse && lasso.descend(&mut block, sweeps)?;
        if !converged || exact < 20.0 * sweep {
            control.recorder.path("active set");
            lasso.finish(&block)?;
        }
        Ok(lasso.step(start))
    }
}

/// The model's Hessian between the candidates, times the step so far.
trait Curvature {
    fn diagonal(&self, k: usize) -> f64;
    /// Entry `k` of the product.
    fn product(&self, k: usize) -> f64;
    /// Records a change in entry `k` of the step.
    fn shift(&mut self, k: usize, change: f64);
}

/// The weights that may move, and how far they have moved.
struct Lasso<'a> {
    model: &'a Quadratic<'a>,
    /// The candidates, ascending. The vectors below have one entry for each.
    columns: Vec<usize>,
    start: Vec<f64>,
    neg_gradient: Vec<f64>,
    weights: Vec<f64>,
}

impl<'a> Lasso<'a> {
    /// Of the weights that are zero, only those with the steepest gradients are let in.
    fn new(model: &'a Quadratic<'a>, start: &[f64], neg_gradient: &[f64]) -> Self {
        let (mut columns, mut zeros): (Vec<usize>, Vec<usize>) =
            (0..start.len()).partition(|&k| start[k] != 0.0 || model.space.is_free(k));
        zeros.retain(|&k| neg_gradient[k].abs() >= 0.95);
        zeros.sort_by(|&a, &b| neg_gradient[b].abs().total_cmp(&neg_gradient[a].abs()));
        zeros.truncate(columns.len().max(model.space.len() / 16).max(32));
        columns.extend(zeros);
        columns.sort_unstable();
        let [start, neg_gradient] =
            [start, neg_gradient].map(|all| Vec::from_iter(columns.iter().map(|&k| all[k])));
        Self { model, columns, weights: start.clone(), start, neg_gradient }
    }

    /// The step of all the coefficients.
    fn step(&self, start: &[f64]) -> Vec<f64> {
        let mut step = vec![0.0; start.len()];
        self.columns.iter().zip(&self.weights).for_each(|(&k, weight)| step[k] = weight - start[k]);
        step
    }

    fn ridge(&self, k: usize) -> f64 {
        self.model.ridge[self.columns[k]]
    }

    /// The slope of the penalty on a weight.
    fn threshold(&self, k: usize) -> f64 {
        f64::from(!self.model.space.is_free(self.columns[k]))
    }

    /// The model's negative gradient at the current weights.
    fn residual(&self, curvature: &impl Curvature, k: usize) -> f64 {
        self.neg_gradient[k]
            - curvature.product(k)
            - self.ridge(k) * (self.weights[k] - self.start[k])
    }

    /// Coordinate descent, until a sweep adds little to the gain. Returns whether it got that far.
    fn descend(&mut self, curvature: &mut impl Curvature, sweeps: f64) -> Result<bool> {
        let entry = |k| (k, curvature.diagonal(k) + self.ridge(k), self.threshold(k));
        let mut order = Vec::from_iter((0..self.columns.len()).map(entry));
        let (mut random, mut total) = (fastrand::Rng::with_seed(0), 0.0);
        for sweep in 1..=sweeps as usize {
            random.shuffle(&mut order);
            let mut gain = 0.0;
            for (count, &(k, diagonal, threshold)) in order.iter().enumerate() {
                self.model.control.check_now_and_then(count)?;
                let target = self.weights[k] * diagonal + self.residual(curvature, k);
                let weight = (target - target.clamp(-threshold, threshold)) / diagonal;
                let change = weight - std::mem::replace(&mut self.weights[k], weight);
                if change != 0.0 {
                    gain += diagonal * change * change;
                    curvature.shift(k, change);
                }
            }
            total += gain;
            if sweep as f64 * gain <= 0.02 * total {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The active-set method. Each weight stays on one side of zero, where the penalty is linear, so
    /// it takes another Newton step to change its sign. The variables are scaled to a unit diagonal.
    fn finish(&mut self, block: &HessianBlock) -> Result<()> {
        let len = self.columns.len();
        let scales =
            Vec::from_iter((0..len).map(|k| 1.0 / (block.diagonal(k) + self.ridge(k)).sqrt()));
        let variable = |k: usize| {
            let (weight, residual, threshold) =
                (self.weights[k], self.residual(block, k), self.threshold(k));
            let side = if weight == 0.0 { residual } else { weight }.signum();
            Variable {
                value: weight / scales[k],
                lower: if side < 0.0 || threshold == 0.0 { f64::NEG_INFINITY } else { 0.0 },
                upper: if side > 0.0 || threshold == 0.0 { f64::INFINITY } else { 0.0 },
                target: (residual - side * threshold) * scales[k],
                group: 0,
            }
        };
        let scaled = |i: usize, j: usize| {
            if i == j { 1.0 } else { block.matrix[(j, i)] * scales[i] * scales[j] }
        };
        memory::require(24 * len * len)?;
        let variables = Vec::from_iter((0..len).map(variable));
        let values = minimise_in_box(scaled, &variables, 1e-3, self.model.control)?;
        self.weights = values.iter().zip(&scales).map(|(value, scale)| value * scale).collect();
        Ok(())
    }
}

/// The Hessian between the candidates, in full.
struct HessianBlock {
    matrix: Mat<f64>,
    products: Vec<f64>,
}

impl HessianBlock {
    fn new(lower: MatRef<f64>, lasso: &Lasso) -> Result<Self> {
        let (columns, len) = (&lasso.columns, lasso.columns.len());
        memory::require(8 * len * len)?;
        let mut matrix = Mat::zeros(len, len);
        for (j, &column) in columns.iter().enumerate() {
            let (out, lower) = (&mut matrix.col_as_slice_mut(j)[j..], lower.col(column));
            out.iter_mut()
                .zip(&columns[j..])
                .for_each(|(out, &i)| *out = lasso.model.stiffness * lower[i]);
            (j + 1..len).for_each(|i| matrix[(j, i)] = matrix[(i, j)]);
        }
        let mut block = Self { matrix, products: vec![0.0; len] };
        (0..len).for_each(|k| block.shift(k, lasso.weights[k] - lasso.start[k]));
        Ok(block)
    }
}

impl Curvature for HessianBlock {
    /// Removing terms can leave rounding errors of either sign where none are left.
    fn diagonal(&self, k: usize) -> f64 {
        self.matrix[(k, k)].abs()
    }

    fn product(&self, k: usize) -> f64 {
        self.products[k]
    }

    fn shift(&mut self, k: usize, change: f64) {
        add_scaled(&mut self.products, change, self.matrix.col_as_slice(k));
    }
}

/// The Hessian as AᵀA, where A has the curved samples times the roots of their weights.
struct SparseFactor {
    columns: SparseColumns,
    /// A times the step.
    moves: Vec<f64>,
}

impl SparseFactor {
    fn new(model: &Quadratic, columns: &[usize]) -> Result<Self> {
        let Quadratic { space, terms, stiffness, control, .. } = *model;
        let rows =
            terms.iter().map(|term| (term.sample as usize, (stiffness * term.weight).sqrt()));
        let columns = SparseColumns::new(space, &Vec::from_iter(rows), columns, control)?;
        Ok(Self { columns, moves: vec![0.0; terms.len()] })
    }
}

impl Curvature for SparseFactor {
    fn diagonal(&self, k: usize) -> f64 {
        self.columns.square(k)
    }

    fn product(&self, k: usize) -> f64 {
        self.columns.dot(k, |row| self.moves[row])
    }

    fn shift(&mut self, k: usize, change: f64) {
        self.columns.add_to(k, change, &mut self.moves);
    }
}
