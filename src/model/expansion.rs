//! A model's decision functions, in the form that evaluates them fastest.

use std::sync::OnceLock;

use super::Parts;
use super::classes::Lanes;
use crate::control::Control;
use crate::data::{Matrix, Sources, first_copies};
use crate::error::Result;
use crate::kernel::{Evaluator, Family, Kernel, Scratch, Weights};
use crate::simd::{Real, vectorized};

/// The most numbers that the weight vectors of a linear model may take.
const HYPERPLANE_VALUES: usize = 1 << 25;

pub(super) enum Expansion {
    /// A weight vector and a constant for each machine.
    Linear(Vec<(Vec<f64>, f64)>),
    Kernel(Box<KernelExpansion>),
}

/// Sums over the distinct support vectors.
pub(super) struct KernelExpansion {
    pub(super) evaluator: Evaluator,
    vectors: Vec<u32>,
    sums: Vec<Vec<(u32, f64)>>,
    /// For each sum: the norm of its coefficients, each times its vector's rounding factor.
    pub(super) spreads: Vec<f64>,
    pub(super) single: OnceLock<(Sources<f32>, Weights<f32>)>,
    pub(super) double: OnceLock<(Sources<f64>, Weights<f64>)>,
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
        let (evaluator, rounding) = Evaluator::new(kernel, vectors, &distinct, false);
        let square = |&(k, coefficient): &(u32, f64)| (coefficient * rounding[k as usize]).powi(2);
        let spreads = sums.iter().map(|sum| sum.iter().map(square).sum::<f64>().sqrt()).collect();
        let (single, double) = Default::default();
        Self::Kernel(Box::new(KernelExpansion {
            evaluator,
            vectors: distinct,
            sums,
            spreads,
            single,
            double,
        }))
    }

    /// About how many arithmetic operations one query takes.
    pub(super) fn cost(&self, queries: &Matrix) -> usize {
        match self {
            Self::Linear(planes) => 8 * planes.len() * (queries.row_len() + 8),
            Self::Kernel(kernel) => {
                kernel.vectors.len() * kernel.evaluator.cost() + 16 * kernel.sums.len()
            }
        }
    }

    /// Sets `sums[machine][lane]` to the decision value less the intercept, for a panel of `rows`.
    pub(super) fn evaluate(
        &self,
        vectors: &Matrix,
        (queries, rows): (&Matrix, &[u32]),
        sums: &mut [Lanes],
        scratch: &mut Scratch<f64>,
        control: &Control,
    ) -> Result<()> {
        match self {
            Self::Kernel(kernel) => {
                let terms = kernel.packed(&kernel.double, vectors);
                kernel.evaluator.weighted_sums(terms, queries, rows, sums, scratch, control)
            }
            Self::Linear(planes) => {
                vectorized!(_ => for ((weights, constant), sums) in planes.iter().zip(sums) {
                    for (&row, sum) in rows.iter().zip(sums) {
                        *sum = queries.row(row as usize).dot_from(None, weights) + constant;
                    }
                });
                Ok(())
            }
        }
    }
}

impl KernelExpansion {
    /// The support vectors and coefficients in one precision, packed on first use.
    pub(super) fn packed<'a, T: Real>(
        &self,
        cell: &'a OnceLock<(Sources<T>, Weights<T>)>,
        vectors: &Matrix,
    ) -> (&'a Sources<T>, &'a Weights<T>) {
        let (sources, weights) = cell.get_or_init(|| {
            let weights = Weights::new(self.vectors.len(), self.sums.iter().map(Vec::as_slice));
            (self.evaluator.sources(vectors, &self.vectors), weights)
        });
        (sources, weights)
    }
}
