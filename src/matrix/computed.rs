//! Kernel values computed from the samples each time that they are needed.

use std::sync::Arc;

use super::{Blocks, Gram, rows_of};
use crate::control::Control;
use crate::data::{Matrix, PANEL};
use crate::error::Result;
use crate::kernel::{Evaluator, Scratch, Shape, TILE_ROWS, TileCoefficients};
use crate::parallel;
use crate::simd::{Real, add_scaled, transpose_into};

/// The values in one batch of packed sources, which bounds their memory. A batch is whole panels.
const PACKED_VALUES: usize = 1 << 21;

#[derive(Clone)]
pub(super) struct Computed<'a> {
    pub(super) evaluator: Arc<Evaluator>,
    pub(super) matrix: &'a Matrix<'a>,
    /// The matrix row of each sample.
    pub(super) rows: &'a [u32],
    pub(super) control: &'a Control<'a>,
}

fn batch_len(evaluator: &Evaluator) -> usize {
    (PACKED_VALUES / evaluator.packing.terms().max(1)).max(1).next_multiple_of(4 * TILE_ROWS)
}

impl<T: Real> Blocks<T> for Computed<'_> {
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let (rows, columns) = (rows_of(self.rows, rows), rows_of(self.rows, columns));
        fill_block(&self.evaluator, self.matrix, (&rows, &columns), out, self.control)
    }

    fn as_computed(&self) -> Option<&Computed<'_>> {
        Some(self)
    }

    fn cost(&self) -> usize {
        self.evaluator.cost()
    }
}

impl<T: Real> Gram<T> for Computed<'_> {
    fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        self.fill(samples, samples, out)
    }

    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()> {
        let Self { evaluator, matrix, rows, control } = self;
        let terms: Vec<_> = terms.iter().map(|&(sample, c)| (rows[sample as usize], c)).collect();
        fused_sums::<T>(
            evaluator,
            (matrix, &terms),
            (matrix, &rows_of(rows, columns)),
            sums,
            control,
        )
    }
}

impl Computed<'_> {
    /// [`Gram::accumulate`] for sums that are needed once. PackedRows are packed into memory and
    /// panels only into the processor's cache, so whichever samples are fewer are the sources.
    pub(super) fn accumulate_once(
        &self,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        if columns.len() >= terms.len().min(batch_len(&self.evaluator)) {
            return Gram::<f64>::accumulate(self, terms, columns, sums);
        }
        let Self { evaluator, matrix, rows, control } = self;
        let sources = evaluator.sources(matrix, &rows_of(rows, columns))?;
        let len = terms.len().div_ceil(32).next_multiple_of(PANEL);
        let parts = parallel::map(terms.chunks(len), |terms| {
            let (mut scratch, mut part) = (Scratch::default(), vec![0.0; columns.len()]);
            for terms in terms.chunks(PANEL) {
                let (samples, coefficients): (Vec<u32>, Vec<f64>) = terms.iter().copied().unzip();
                let panel = ((*matrix, &rows_of(rows, &samples)[..]), &coefficients[..]);
                evaluator.add_panel_sums(&sources, panel, &mut part, &mut scratch, control)?;
            }
            Ok(part)
        })?;
        parts.iter().for_each(|part| add_scaled(sums, 1.0, part));
        Ok(())
    }
}

/// Sets `out[i][j]` to the value between `rows[i]` and `columns[j]` of the matrix. If those are the
/// same, half of the values are mirrored.
pub(crate) fn fill_block<T: Real>(
    evaluator: &Evaluator,
    matrix: &Matrix,
    (rows, columns): (&[u32], &[u32]),
    out: &mut [&mut [T]],
    control: &Control,
) -> Result<()> {
    let symmetric = rows == columns;
    let len = batch_len(evaluator);
    for (first, (rows, out)) in (0..).step_by(len).zip(rows.chunks(len).zip(out.chunks_mut(len))) {
        let (shape, skipped) =
            if symmetric { (Shape::Upper, first) } else { (Shape::Rectangle, 0) };
        let mut out = Vec::from_iter(out.iter_mut().map(|row| &mut row[skipped..]));
        let sources = evaluator.sources(matrix, rows)?;
        evaluator.fill(&sources, (matrix, &columns[skipped..]), shape, &mut out, control)?;
    }
    if symmetric {
        mirror(out);
    }
    Ok(())
}

/// Completes a symmetric square, of which each row has its own panel and the later ones.
fn mirror<T: Real>(square: &mut [&mut [T]]) {
    let (mut lower, mut upper) = (Vec::new(), Vec::<&[T]>::new());
    for (i, row) in square.iter_mut().enumerate() {
        let (before, rest) = row.split_at_mut(i / PANEL * PANEL);
        lower.push(before);
        upper.push(rest);
    }
    parallel::for_each(lower.chunks_mut(PANEL).enumerate().skip(1).rev(), |(panel, out)| {
        let from_panel = |j: usize| &upper[j][(panel - j / PANEL) * PANEL..];
        transpose_into(&Vec::from_iter((0..panel * PANEL).map(from_panel)), out, 0);
    });
}

/// Adds the weighted sum of some rows' kernel values, at some rows of another matrix, to `sums`.
pub(crate) fn fused_sums<T: Real>(
    evaluator: &Evaluator,
    (sources, terms): (&Matrix, &[(u32, f64)]),
    (matrix, columns): (&Matrix, &[u32]),
    sums: &mut [f64],
    control: &Control,
) -> Result<()> {
    for terms in terms.chunks(batch_len(evaluator)) {
        let rows: Vec<u32> = terms.iter().map(|term| term.0).collect();
        let numbered: Vec<_> = (0..).zip(terms.iter().map(|term| term.1)).collect();
        let sources = evaluator.sources::<T>(sources, &rows)?;
        let weights = TileCoefficients::new(rows.len(), [&numbered[..]].into_iter());
        let len = evaluator.task_len(rows.len(), columns.len());
        parallel::map(columns.chunks(len).zip(sums.chunks_mut(len)), |(columns, sums)| {
            let (mut scratch, mut found) = (Scratch::default(), [[0.0; PANEL]]);
            for (columns, sums) in columns.chunks(PANEL).zip(sums.chunks_mut(PANEL)) {
                let (terms, panel) = ((&sources, &weights), (matrix, columns));
                evaluator.weighted_sums(terms, panel, &mut found, &mut scratch, control)?;
                sums.iter_mut().zip(found[0]).for_each(|(sum, found)| *sum += found);
            }
            Ok(())
        })?;
    }
    Ok(())
}
