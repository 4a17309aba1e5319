//! The sums of an expansion at a panel of queries: exactly, or in `f32` with error bounds.

use std::sync::OnceLock;

use super::sparse_queries::ByFeature;
use super::{DecisionFunction, Expansion};
use crate::control::Control;
use crate::data::{Matrix, Origin, Packing, Subset, first_copies};
use crate::error::Result;
use crate::kernel::{Evaluator, PackedRows, Scratch, SumBound, TileCoefficients};
use crate::simd::{Real, vectorized};
use crate::{memory, parallel};

pub(super) struct KernelSums {
    evaluator: Evaluator,
    /// The rows of the distinct vectors, and their rounding factors.
    vectors: Vec<u32>,
    factors: Vec<f64>,
    /// Each function's terms, by distinct vector.
    sums: Vec<Vec<(u32, f64)>>,
    /// Each precision is packed on its first use.
    exact: OnceLock<Packed<f64>>,
    rough: OnceLock<(Packed<f32>, Vec<SumBound>)>,
    by_feature: OnceLock<Option<ByFeature>>,
}

pub(super) struct Packed<T> {
    rows: PackedRows<T>,
    coefficients: TileCoefficients<T>,
}

impl KernelSums {
    pub(super) fn new(
        Expansion { kernel, vectors: matrix }: &Expansion,
        functions: &[DecisionFunction],
        control: &Control,
    ) -> Result<Self> {
        memory::require(48 * functions.iter().map(|function| function.terms.len()).sum::<usize>())?;
        let hashes = parallel::tabulate(
            matrix.rows(),
            matrix.row_len(),
            |row| vectorized!(_ => matrix.row(row).fingerprint()),
        );
        let firsts =
            first_copies(matrix, &matrix.row_numbers(), |row| (hashes[row as usize], 0), control)?;
        let (mut vectors, mut numbers) = (Vec::new(), Vec::new());
        for (vector, first) in (0..).zip(firsts) {
            numbers.push(if first == vector {
                vectors.len() as u32
            } else {
                numbers[first as usize]
            });
            vectors.extend((first == vector).then_some(vector));
        }
        let merged = |function: &DecisionFunction| -> Vec<(u32, f64)> {
            let mut terms =
                Vec::from_iter(function.terms.iter().map(|&(k, c)| (numbers[k as usize], c)));
            terms.sort_by_key(|term| term.0);
            let copies = terms.chunk_by(|a, b| a.0 == b.0);
            copies.map(|copies| (copies[0].0, copies.iter().map(|term| term.1).sum())).collect()
        };
        let (evaluator, factors) =
            Evaluator::new(kernel.clone(), matrix.subset(&vectors), Origin::Zero, control)?;
        let sums = functions.iter().map(merged).collect();
        Ok(Self {
            evaluator,
            vectors,
            factors,
            sums,
            exact: OnceLock::new(),
            rough: OnceLock::new(),
            by_feature: OnceLock::new(),
        })
    }

    /// Each function's terms, by distinct vector.
    pub(super) fn terms(&self) -> &[Vec<(u32, f64)>] {
        &self.sums
    }

    /// The form that skips the zeros of these queries, and the operations that one of them then
    /// takes, if that is cheaper than tiles.
    pub(super) fn by_feature(
        &self,
        matrix: &Matrix,
        queries: &Matrix,
        control: &Control,
    ) -> Result<Option<(&ByFeature, usize)>> {
        let Evaluator { kernel, packing, .. } = &self.evaluator;
        let (tuning, count) = (&control.tuning.kernel, self.vectors.len());
        let cost = ByFeature::products(count, queries).saturating_mul(tuning.sparse_product_cost);
        let pays = queries.sparsity().is_some()
            && matches!(packing, Packing::Dense { .. })
            && kernel.may_follow_from_products()
            && cost < queries.columns() * count.saturating_add(tuning.feature_packing_cost);
        if !pays {
            return Ok(None);
        }
        let make = || ByFeature::new(kernel, matrix.subset(&self.vectors), control);
        let form = super::predict::once(&self.by_feature, make)?;
        Ok(form.as_ref().map(|form| (form, cost + 16 * (count + self.sums.len()))))
    }

    /// About how many arithmetic operations one query takes in tiles.
    pub(super) fn cost(&self) -> usize {
        self.vectors.len() * self.evaluator.cost() + 16 * self.sums.len()
    }

    fn pack<T: Real>(
        &self,
        matrix: &Matrix,
        sums: &[Vec<(u32, f64)>],
        control: &Control,
    ) -> Result<Packed<T>> {
        let rows = self.evaluator.pack(matrix.subset(&self.vectors), control)?;
        Ok(Packed { rows, coefficients: TileCoefficients::new(self.vectors.len(), sums) })
    }

    /// The form for `f64` sums, given the expansion's vectors.
    pub(super) fn exact(&self, matrix: &Matrix, control: &Control) -> Result<&Packed<f64>> {
        super::predict::once(&self.exact, || self.pack(matrix, &self.sums, control))
    }

    /// The form for `f32` sums, if that suits the kernel.
    ///
    /// It has one more sum than there are functions. Under relative errors, that one weighs each
    /// kernel value by the largest error that any function could take from it.
    pub(super) fn rough(
        &self,
        matrix: &Matrix,
        control: &Control,
    ) -> Result<Option<&(Packed<f32>, Vec<SumBound>)>> {
        let pack = || {
            let mut largest = Vec::from_iter((0..self.vectors.len() as u32).map(|k| (k, 0f64)));
            for &(k, coefficient) in self.sums.iter().flatten() {
                let size = &mut largest[k as usize].1;
                *size = size.max(coefficient.abs() * self.factors[k as usize]);
            }
            largest.retain(|_| self.evaluator.errors_are_relative());
            let bound = |sum: &Vec<(u32, f64)>| {
                SumBound::new::<f32>(sum.iter().map(|&(k, c)| (c, self.factors[k as usize])))
            };
            Ok((
                self.pack(matrix, &[&self.sums[..], &[largest]].concat(), control)?,
                self.sums.iter().map(bound).collect(),
            ))
        };
        self.evaluator.suits_single().then(|| super::predict::once(&self.rough, pack)).transpose()
    }

    /// Sets `sums[function * panel.len() + query]`.
    pub(super) fn evaluate<T: Real>(
        &self,
        packed: &Packed<T>,
        panel: Subset,
        sums: &mut [f64],
        scratch: &mut Scratch<T>,
        control: &Control,
    ) -> Result<()> {
        self.evaluator.weighted_sums(
            &packed.rows,
            &packed.coefficients,
            panel,
            sums,
            scratch,
            control,
        )
    }

    /// Bounds on the errors of a panel's rough sums, laid out as those are. `weighted` is the last sum.
    pub(super) fn error_bounds(
        &self,
        bounds: &[SumBound],
        panel: Subset,
        weighted: &[f64],
    ) -> Vec<f64> {
        let factors = Vec::from_iter(
            panel.rows.iter().map(|&row| self.evaluator.rounding_factor(panel.matrix, row)),
        );
        let (relative, mut errors) =
            (self.evaluator.errors_are_relative(), vec![0.0; bounds.len() * panel.len()]);
        vectorized!(_ => for (bound, errors) in bounds.iter().zip(errors.chunks_mut(panel.len())) {
            for ((error, &factor), &weighted) in errors.iter_mut().zip(&factors).zip(weighted) {
                *error = bound.at(factor, relative.then_some(weighted.min(bound.size())));
            }
        });
        errors
    }
}
