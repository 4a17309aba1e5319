//! The loss's Hessian as a dense matrix, kept up to date as samples enter and leave it.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::Design;
use super::loss::Term;
use crate::control::Control;
use crate::error::Result;
use crate::parallel;

/// The dense samples in one matrix product.
const BATCH: usize = 256;

pub(super) struct Hessian {
    /// Only the lower triangle is set.
    pub(super) matrix: Mat<f64>,
    /// What it is the sum of, ordered by outputs and sample.
    terms: Vec<Term>,
}

impl Hessian {
    pub(super) fn new(size: usize) -> Self {
        Self { matrix: Mat::zeros(size, size), terms: Vec::new() }
    }

    /// Makes it the sum of `terms`: by their difference from the last ones, if that is less work.
    pub(super) fn update(
        &mut self,
        design: &Design,
        terms: &[Term],
        control: &Control,
    ) -> Result<()> {
        let mut changes = difference(terms, &self.terms);
        if changes.len() >= terms.len() {
            self.matrix.fill(0.0);
            changes = terms.to_vec();
        }
        self.terms.clear();
        self.terms.extend(terms);
        let width = design.width();
        for terms in changes.chunk_by(|a, b| a.outputs == b.outputs) {
            let len = parallel::task_len(design.row_len().pow(2) + 64 * design.row_len())
                .max(terms.len() / 2 + 1)
                .max(width);
            for gram in parallel::map(terms.chunks(len), |terms| gram(design, terms, control))? {
                let (plus, minus) = terms[0].outputs;
                let at = |output: u32| output as usize * width;
                for output in [Some(plus), minus].into_iter().flatten() {
                    let mut block = self.matrix.submatrix_mut(at(output), at(output), width, width);
                    block += &gram;
                }
                if let Some(minus) = minus {
                    let mut block = self.matrix.submatrix_mut(at(plus), at(minus), width, width);
                    block -= Mat::from_fn(width, width, |i, j| gram[(i.max(j), i.min(j))]);
                }
            }
        }
        Ok(())
    }
}

/// The terms that turn the sum of `old` into that of `new`.
fn difference(new: &[Term], old: &[Term]) -> Vec<Term> {
    let (key, negated) =
        (|t: &Term| (t.outputs, t.sample), |t: &Term| Term { weight: -t.weight, ..*t });
    let (mut changes, mut old) = (Vec::new(), old.iter().peekable());
    for term in new {
        while let Some(gone) = old.next_if(|old| key(old) < key(term)) {
            changes.push(negated(gone));
        }
        let weight =
            term.weight - old.next_if(|old| key(old) == key(term)).map_or(0.0, |old| old.weight);
        if weight != 0.0 {
            changes.push(Term { weight, ..*term });
        }
    }
    changes.extend(old.map(negated));
    changes
}

/// The lower triangle of Σ weight × x xᵀ.
fn gram(design: &Design, terms: &[Term], control: &Control) -> Result<Mat<f64>> {
    let width = design.width();
    let mut gram = Mat::zeros(width, width);
    if 5 * design.row_len() < width {
        let mut entries = Vec::new();
        for (count, term) in terms.iter().enumerate() {
            control.check_now_and_then(count)?;
            entries.clear();
            design.for_each(term.sample as usize, |index, value| entries.push((index, value)));
            for (k, &(j, value)) in entries.iter().enumerate() {
                let (column, factor) = (gram.col_as_slice_mut(j), term.weight * value);
                entries[k..].iter().for_each(|&(i, other)| column[i] += factor * other);
            }
        }
        return Ok(gram);
    }
    for sign in [1.0, -1.0] {
        let terms: Vec<&Term> = terms.iter().filter(|term| term.weight * sign > 0.0).collect();
        for terms in terms.chunks(BATCH) {
            control.check()?;
            let samples = design
                .gather(terms.iter().map(|term| (term.sample as usize, term.weight.abs().sqrt())));
            add_square(
                gram.as_mut(),
                MatRef::from_column_major_slice(&samples, width, terms.len()),
                sign,
            );
        }
    }
    Ok(gram)
}

fn add_square(lower: MatMut<f64>, columns: MatRef<f64>, sign: f64) {
    let (triangle, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(lower, triangle, Accum::Add, columns, full, columns.transpose(), full, sign, Par::Seq);
}
