//! A model's decision functions, in the form that evaluates them fastest.

use std::f64::consts::SQRT_2;
use std::sync::OnceLock;

use super::classes::Lanes;
use super::{DecisionFunction, Parts};
use crate::control::Control;
use crate::data::{Matrix, Origin, PANEL, first_copies};
use crate::error::Result;
use crate::kernel::{CAUTION, Evaluator, Family, Kernel, PackedRows, Scratch, TileCoefficients};
use crate::simd::{Real, vectorized};

/// The most numbers that the weight vectors of a linear model may take.
const HYPERPLANE_VALUES: usize = 1 << 25;

/// Sets `sums[machine][lane]` to the decision value less the intercept, for a panel of queries.
pub(super) type Summer<'a, T> =
    Box<dyn Fn((&Matrix, &[u32]), &mut [Lanes], &mut Scratch<T>) -> Result<()> + Sync + 'a>;

pub(super) enum Expansion {
    /// A weight vector and a constant for each machine.
    Linear(Vec<(Vec<f64>, f64)>),
    Kernel(Box<KernelExpansion>),
}

/// Sums over the distinct support vectors.
pub(super) struct KernelExpansion {
    exact: Form<f64>,
    /// For screening, where `f32` suits the kernel.
    pub(super) rough: Option<Form<f32>>,
    vectors: Vec<u32>,
    sums: Vec<Vec<(u32, f64)>>,
    /// For each sum: the norm of its coefficients, each times its vector's rounding factor; and a
    /// bound on ‖w‖, which at an optimum is the root of Σ coefficient × output.
    sizes: Vec<[f64; 2]>,
}

/// A way to evaluate the sums, with the vectors and coefficients packed on first use.
pub(super) struct Form<T> {
    evaluator: Evaluator,
    packed: OnceLock<(PackedRows<T>, TileCoefficients<T>)>,
}

impl Expansion {
    pub(super) fn new(parts: &Parts, kernel: Kernel, vectors: &Matrix) -> Self {
        if let Family::Linear { constant } = kernel.family
            && parts.machines.len() * vectors.columns() <= HYPERPLANE_VALUES
        {
            let totals = parts.machines.iter().map(|m| m.terms.iter().map(|t| t.1).sum::<f64>());
            return Self::Linear(parts.hyperplanes().zip(totals.map(|t| constant * t)).collect());
        }
        let all = Vec::from_iter(0..vectors.rows() as u32);
        let (mut distinct, mut numbers) = (Vec::new(), Vec::new());
        for (vector, first) in (0..).zip(first_copies(vectors, &all, |_| 0)) {
            numbers.push(if first == vector {
                distinct.len() as u32
            } else {
                numbers[first as usize]
            });
            distinct.extend((first == vector).then_some(vector));
        }
        let merged = |terms: &[(u32, f64)]| -> Vec<(u32, f64)> {
            let mut terms: Vec<_> = terms.iter().map(|&(k, c)| (numbers[k as usize], c)).collect();
            terms.sort_by_key(|term| term.0);
            let copies = terms.chunk_by(|a, b| a.0 == b.0);
            copies.map(|copies| (copies[0].0, copies.iter().map(|term| term.1).sum())).collect()
        };
        let sums: Vec<_> = parts.machines.iter().map(|machine| merged(&machine.terms)).collect();
        let (evaluator, rounding) = Evaluator::new(kernel, vectors, &distinct, Origin::Zero);
        let square = |&(k, coefficient): &(u32, f64)| (coefficient * rounding[k as usize]).powi(2);
        let size = |(sum, machine): (&Vec<(u32, f64)>, &DecisionFunction)| {
            let total: f64 = sum.iter().map(|term| term.1.abs()).sum();
            [sum.iter().map(square).sum(), total * (1.0 + machine.intercept.abs())].map(f64::sqrt)
        };
        let sizes: Vec<_> = sums.iter().zip(&parts.machines).map(size).collect();
        // Each close call costs more than rounded samples save, and they save more the wider they are.
        let factor = rounding.iter().sum::<f64>() / rounding.len() as f64;
        let widest = (0.003 * vectors.columns() as f64).min(0.15);
        let few_close_calls = |quantised: &Evaluator| {
            let bound = |&size| quantisation_bound(quantised.grain(), size, factor);
            sizes.iter().map(bound).sum::<f64>() < widest * sizes.len() as f64
        };
        let single = evaluator.suits_single.then(|| evaluator.clone());
        let rough = evaluator.quantised().filter(few_close_calls).or(single);
        let rough = rough.map(|evaluator| Form { evaluator, packed: OnceLock::new() });
        let exact = Form { evaluator, packed: OnceLock::new() };
        Self::Kernel(Box::new(KernelExpansion { exact, rough, vectors: distinct, sums, sizes }))
    }

    /// About how many arithmetic operations one query takes.
    pub(super) fn cost(&self, queries: &Matrix) -> usize {
        match self {
            Self::Linear(planes) => 8 * planes.len() * (queries.row_len() + 8),
            Self::Kernel(kernel) => {
                kernel.vectors.len() * kernel.exact.evaluator.cost() + 16 * kernel.sums.len()
            }
        }
    }

    /// The sums in `f64`.
    pub(super) fn summer<'a>(
        &'a self,
        vectors: &Matrix,
        control: &'a Control,
    ) -> Result<Summer<'a, f64>> {
        match self {
            Self::Kernel(kernel) => kernel.summer(&kernel.exact, vectors, control),
            Self::Linear(planes) => Ok(Box::new(move |(queries, rows), sums, _| {
                vectorized!(_ => for ((weights, constant), sums) in planes.iter().zip(sums) {
                    for (&row, sum) in rows.iter().zip(sums) {
                        *sum = queries.row(row as usize).dot_from(None, weights) + constant;
                    }
                });
                Ok(())
            })),
        }
    }
}

impl KernelExpansion {
    /// The sums in one of this expansion's forms.
    pub(super) fn summer<'a, T: Real>(
        &self,
        Form { evaluator, packed }: &'a Form<T>,
        vectors: &Matrix,
        control: &'a Control,
    ) -> Result<Summer<'a, T>> {
        // Not `get_or_init`, which would hold a lock while the pool packs.
        if packed.get().is_none() {
            let weights =
                TileCoefficients::new(self.vectors.len(), self.sums.iter().map(Vec::as_slice));
            drop(packed.set((evaluator.sources(vectors, &self.vectors)?, weights)));
        }
        let (sources, weights) = packed.wait();
        Ok(Box::new(move |panel, sums, scratch| {
            evaluator.weighted_sums((sources, weights), panel, sums, scratch, control)
        }))
    }

    /// Bounds on the errors of a panel's `sums` in the `rough` form.
    pub(super) fn error_bounds(
        &self,
        rough: &Form<f32>,
        (queries, rows): (&Matrix, &[u32]),
        sums: &[Lanes],
    ) -> Vec<Lanes> {
        let mut factors = [0.0; PANEL];
        for (factor, &row) in factors.iter_mut().zip(rows) {
            *factor = rough.evaluator.rounding(queries, row);
        }
        let (mut bounds, grain) = (sums.to_vec(), rough.evaluator.grain());
        for (bounds, &[spread, w]) in bounds.iter_mut().zip(&self.sizes) {
            for (bound, factor) in bounds.iter_mut().zip(factors) {
                // The terms' own errors add like a random walk; the query's rounding scales their sum.
                let floats =
                    f32::ROUNDOFF * factor * (CAUTION * spread + 4.0 * factor * bound.abs());
                *bound = floats + quantisation_bound(grain, [spread, w], factor);
            }
        }
        bounds
    }
}

/// Eight deviations of a sum's error from rounded samples, at a query with this rounding `factor`.
/// It uses ‖∇K‖ < √γ for a support vector, and ‖∇f‖ ≤ √(2γ) ‖w‖ for the query.
fn quantisation_bound(grain: f64, [spread, w]: [f64; 2], factor: f64) -> f64 {
    8.0 * grain * (spread + SQRT_2 * w * factor)
}
