//! Kernel values that are computed from the samples each time that they are needed.

use std::sync::Arc;

use super::budget::Budget;
use super::packed::Packed;
use super::row_cache::RowSource;
use super::{BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms};
use crate::control::Control;
use crate::data::{Matrix, PANEL, Packing, Subset, mirror_panels};
use crate::error::Result;
use crate::kernel::{Evaluator, Kernel, Scratch, Shape, SumBound, TILE_ROWS, TileCoefficients};
use crate::parallel;
use crate::simd::Real;

/// The entries in one batch of packed rows, which bounds their memory.
const PACKED_ENTRIES: usize = 1 << 21;

#[derive(Clone)]
pub(super) struct Computed<'a> {
    pub(super) evaluator: Arc<Evaluator>,
    pub(super) samples: Subset<'a>,
    pub(super) rounding: Arc<Rounding>,
    pub(super) control: &'a Control<'a>,
}

impl<'a> Computed<'a> {
    pub(super) fn new(
        kernel: Kernel,
        packing: Packing,
        samples: Subset<'a>,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let (evaluator, factors) = Evaluator::with_packing(kernel, packing, samples, control)?;
        let rounding = Arc::new(Rounding::of(&evaluator, factors)?);
        Ok(Self { evaluator: Arc::new(evaluator), samples, rounding, control })
    }
}

impl KernelMatrix for Computed<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        match out {
            BlockRows::Single(out) => self.fill(samples, samples, out),
            BlockRows::Double(out) => self.fill(samples, samples, out),
        }
    }

    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        let (Subset { matrix, rows }, factors) = (self.samples, &self.rounding.factors);
        let terms = Vec::from_iter(terms.iter().map(|&(sample, coefficient)| WeightedRow {
            row: rows[sample as usize],
            coefficient,
            factor: factors[sample as usize],
        }));
        let (rows, factor) =
            (self.samples.rows_at(columns), |k: usize| factors[columns[k] as usize]);
        fused_sums(
            &self.evaluator,
            precision,
            matrix,
            &terms,
            matrix.subset(&rows),
            factor,
            self.control,
        )
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    fn costs(&self) -> Costs {
        Costs::uniform(self.evaluator.cost() as f64)
    }

    fn rank(&self) -> usize {
        let is_linear = self.evaluator.kernel.linear_constant().is_some();
        if is_linear { self.samples.matrix.columns() + 1 } else { self.samples.len() }
    }
}

impl<'a, T: Real> RowSource<'a, T> for Computed<'a> {
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let (rows, columns) = (self.samples.rows_at(rows), self.samples.rows_at(columns));
        fill_block(&self.evaluator, self.samples.matrix.subset(&rows), &columns, out, self.control)
    }

    fn cost(&self) -> usize {
        self.evaluator.cost()
    }

    fn cost_in_square(&self) -> usize {
        self.evaluator.cost() / 2
    }

    fn pack(&self, columns: &[u32], budget: &Arc<Budget>) -> Result<Option<Packed<'a, T>>> {
        Packed::new(self, columns, budget)
    }
}

/// The rows in a batch of so many packed entries. It is whole tiles and whole panels.
fn batch_len(evaluator: &Evaluator, entries: usize) -> usize {
    (entries / evaluator.packing.entries().max(1)).max(1).next_multiple_of(4 * TILE_ROWS)
}

/// Sets `out[i][j]` to the value between row i of the subset and row `columns[j]` of its matrix.
/// If the two lists are the same, half of the values are mirrored.
pub(crate) fn fill_block<T: Real>(
    evaluator: &Evaluator,
    rows: Subset,
    columns: &[u32],
    out: &mut [&mut [T]],
    control: &Control,
) -> Result<()> {
    let (symmetric, len) = (rows.rows == columns, batch_len(evaluator, PACKED_ENTRIES));
    for (first, (rows, out)) in (0..).step_by(len).zip(rows.chunks(len).zip(out.chunks_mut(len))) {
        let (shape, skipped) =
            if symmetric { (Shape::Upper, first) } else { (Shape::Rectangle, 0) };
        let mut out = Vec::from_iter(out.iter_mut().map(|row| &mut row[skipped..]));
        let packed = evaluator.pack(rows, control)?;
        evaluator.fill(
            &packed,
            rows.matrix.subset(&columns[skipped..]),
            shape,
            &mut out,
            control,
        )?;
    }
    if symmetric {
        mirror_panels(out);
    }
    Ok(())
}

/// A term of a sum, by its row in a matrix of features.
#[derive(Clone, Copy)]
pub(crate) struct WeightedRow {
    pub(crate) row: u32,
    pub(crate) coefficient: f64,
    /// The row's rounding factor.
    pub(crate) factor: f64,
}

/// The sums of the `terms`, which are rows of `matrix`, at each of the `columns`. No kernel value
/// is stored. `factor(k)` is the rounding factor of column k.
pub(crate) fn fused_sums(
    evaluator: &Evaluator,
    precision: Precision,
    matrix: &Matrix,
    terms: &[WeightedRow],
    columns: Subset,
    factor: impl Fn(usize) -> f64,
    control: &Control,
) -> Result<Sums> {
    let sizes = terms.iter().map(|term| (term.coefficient, term.factor));
    let (bound, sum): (_, fn(_, _, _, _, _) -> _) = match precision {
        Precision::Single => (SumBound::new::<f32>(sizes), sum_batch::<f32>),
        _ => (SumBound::new::<f64>(sizes), sum_batch::<f64>),
    };
    // With few columns, it is the terms that the threads must share.
    let entries =
        if 4 * columns.len() < terms.len() { PACKED_ENTRIES / 16 } else { PACKED_ENTRIES };
    let len = batch_len(evaluator, entries).max(8 * TILE_ROWS);
    let batches =
        parallel::map(terms.chunks(len), |terms| sum(evaluator, matrix, terms, columns, control))?;
    let totals = batches.into_iter().reduce(|mut totals, batch| {
        totals
            .as_flattened_mut()
            .iter_mut()
            .zip(batch.as_flattened())
            .for_each(|(total, sum)| *total += sum);
        totals
    });
    let (totals, relative) = (totals.unwrap_or_default(), evaluator.errors_are_relative());
    let values = Vec::from_iter(totals.iter().map(|total| total[0]));
    let error = |(k, total): (usize, &[f64; 2])| bound.at(factor(k), relative.then_some(total[1]));
    Kernel::check_finite(&values)?;
    Ok(Sums { values, errors: totals.iter().enumerate().map(error).collect() })
}

/// For each column: the sum, and under relative errors Σ |coefficient| × factor × value.
fn sum_batch<T: Real>(
    evaluator: &Evaluator,
    matrix: &Matrix,
    terms: &[WeightedRow],
    columns: Subset,
    control: &Control,
) -> Result<Vec<[f64; 2]>> {
    let rows = Vec::from_iter(terms.iter().map(|term| term.row));
    let packed = evaluator.pack::<T>(matrix.subset(&rows), control)?;
    let numbered =
        |value: fn(&WeightedRow) -> f64| Vec::from_iter((0..).zip(terms.iter().map(value)));
    let mut lists = vec![numbered(|term| term.coefficient)];
    if evaluator.errors_are_relative() {
        lists.push(numbered(|term| term.coefficient.abs() * term.factor));
    }
    let coefficients = TileCoefficients::new(rows.len(), &lists);
    let (mut totals, len) =
        (vec![[0.0; 2]; columns.len()], evaluator.task_len(rows.len(), columns.len()));
    parallel::map(columns.chunks(len).zip(totals.chunks_mut(len)), |(columns, totals)| {
        let (mut scratch, mut sums) = (Scratch::default(), [0.0; 2 * PANEL]);
        for (panel, totals) in columns.chunks(PANEL).zip(totals.chunks_mut(PANEL)) {
            let sums = &mut sums[..2 * panel.len()];
            evaluator.weighted_sums(&packed, &coefficients, panel, sums, &mut scratch, control)?;
            totals
                .iter_mut()
                .enumerate()
                .for_each(|(k, total)| *total = [sums[k], sums[panel.len() + k]]);
        }
        Ok(())
    })?;
    Ok(totals)
}
