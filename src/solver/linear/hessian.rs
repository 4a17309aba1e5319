//! The loss's Hessian as a dense matrix, kept up to date as samples enter and leave it.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use super::loss::Term;
use super::space::Space;
use super::system::Quadratic;
use crate::control::Control;
use crate::data::even_ranges;
use crate::error::Result;
use crate::simd::vectorized;
use crate::{memory, parallel};

/// The dense samples in one matrix product.
const BATCH: usize = 256;

pub(super) struct Hessian {
    /// Only the lower triangle is set. It is empty until it is first needed.
    pub(super) matrix: Mat<f64>,
    /// What it is the sum of, ordered by outputs and sample.
    terms: Vec<Term>,
}

impl Default for Hessian {
    fn default() -> Self {
        Self { matrix: Mat::new(), terms: Vec::new() }
    }
}

impl Hessian {
    /// What must be added to make it the sum of `terms`. If that would be no less work than to
    /// start afresh, it is the terms themselves.
    pub(super) fn changes(&self, terms: &[Term]) -> Vec<Term> {
        if self.terms.is_empty() || self.terms.len() >= 2 * terms.len() {
            return terms.to_vec();
        }
        let key = |term: &Term| (term.outputs, term.sample);
        let negated = |term: &Term| Term { weight: -term.weight, ..*term };
        let (mut changes, mut old) = (Vec::new(), self.terms.iter().peekable());
        for term in terms {
            if old.next_if_eq(&term).is_some() {
                continue;
            }
            while let Some(gone) = old.next_if(|old| key(old) < key(term)) {
                changes.push(negated(gone));
            }
            let before = old.next_if(|old| key(old) == key(term)).map_or(0.0, |old| old.weight);
            if term.weight != before {
                changes.push(Term { weight: term.weight - before, ..*term });
            }
        }
        changes.extend(old.map(negated));
        if changes.len() < terms.len() { changes } else { terms.to_vec() }
    }

    /// Makes it the sum of the model's terms, given [`Self::changes`].
    pub(super) fn update(&mut self, model: &Quadratic, changes: Vec<Term>) -> Result<()> {
        let Quadratic { space, terms, control, .. } = *model;
        let (width, size) = (space.width, model.ridge.len());
        if changes.len() == terms.len() {
            memory::require(8 * size * size)?;
            self.matrix = Mat::zeros(size, size);
        }
        self.terms.clear();
        self.terms.extend(terms);
        for terms in changes.chunk_by(|a, b| a.outputs == b.outputs) {
            // Each part has its own matrix, which its work must outweigh.
            let work = terms.len() * space.row_len() * (space.row_len() + 64);
            let parts = work / parallel::task_len(1).max(16 * width * width);
            let parts = even_ranges(terms.len(), if parts >= 64 { 4 } else { parts.min(2) });
            for sum in parallel::map(parts, |part| outer_products(space, &terms[part], control))? {
                for (output, _) in terms[0].signs() {
                    let mut block =
                        self.matrix.submatrix_mut(output * width, output * width, width, width);
                    block += &sum;
                }
                if let (plus, Some(minus)) = terms[0].outputs {
                    let [row, column] = [plus, minus].map(|output| output as usize * width);
                    let mut block = self.matrix.submatrix_mut(row, column, width, width);
                    block -= Mat::from_fn(width, width, |i, j| sum[(i.max(j), i.min(j))]);
                }
            }
        }
        Ok(())
    }
}

/// The lower triangle of Σ weight × x xᵀ.
fn outer_products(space: &Space, terms: &[Term], control: &Control) -> Result<Mat<f64>> {
    let width = space.width;
    memory::require(8 * width * (width + BATCH))?;
    let mut sum = Mat::zeros(width, width);
    if control.tuning.linear.dense_column_share * width as f64 > space.row_len() as f64 {
        let mut entries = Vec::new();
        for (count, term) in terms.iter().enumerate() {
            control.check_now_and_then(count)?;
            entries.clear();
            space.for_each(term.sample as usize, |index, value| entries.push((index, value)));
            for (k, &(j, value)) in entries.iter().enumerate() {
                let (column, factor) = (sum.col_as_slice_mut(j), term.weight * value);
                entries[k..].iter().for_each(|&(i, other)| column[i] += factor * other);
            }
        }
        return Ok(sum);
    }
    let mut values = Vec::new();
    for sign in [1.0, -1.0] {
        let terms = Vec::from_iter(terms.iter().filter(|term| term.weight * sign > 0.0));
        for terms in terms.chunks(BATCH) {
            control.check()?;
            values.clear();
            values.resize(terms.len() * width, 0.0);
            vectorized!(simd => for (term, out) in terms.iter().zip(values.chunks_exact_mut(width)) {
                space.add_to(simd, term.sample as usize, term.weight.abs().sqrt(), out);
            });
            let samples = MatRef::from_column_major_slice(&values, width, terms.len());
            let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
            matmul(
                sum.as_mut(),
                lower,
                Accum::Add,
                samples,
                full,
                samples.transpose(),
                full,
                sign,
                Par::Seq,
            );
        }
    }
    Ok(sum)
}
