//! The samples of a linear problem, with a last feature for the intercept.

use crate::data::{Blocks, Matrix, Row};
use crate::parallel;
use crate::simd::dot;

/// How a linear machine finds its intercept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intercept {
    /// It has none.
    Zero,
    /// Without a penalty, as in the textbook.
    Free,
    /// As the penalised weight of a constant feature of this value, as in LIBLINEAR.
    Penalised(f64),
}

pub(crate) struct Design<'a> {
    pub(super) matrix: &'a Matrix<'a>,
    pub(super) rows: &'a [u32],
    /// A free intercept makes up for any shift, so the samples are then measured from their middle.
    /// That keeps a column of timestamps from being nearly parallel to the constant. The origin is
    /// zero in every column that some sparse sample leaves out.
    pub(super) origin: Option<Vec<f64>>,
    /// The last feature.
    pub(super) constant: f64,
    pub(super) intercept_is_free: bool,
    /// Whether a few features dwarf the others, which the samples' dot products would then lose.
    pub(super) is_badly_scaled: bool,
}

impl<'a> Design<'a> {
    /// The `rows` must not be empty.
    pub(crate) fn new(matrix: &'a Matrix<'a>, rows: &'a [u32], intercept: Intercept) -> Self {
        let intercept_is_free = intercept == Intercept::Free;
        let origin = if intercept_is_free { middle(matrix, rows) } else { None };
        let constant = match intercept {
            Intercept::Zero => 0.0,
            Intercept::Free => 1.0,
            Intercept::Penalised(value) => value,
        };
        let spaced =
            (0..3).map(|third| matrix.row(rows[(2 * third + 1) * rows.len() / 6] as usize));
        let is_badly_scaled =
            spaced.filter(|&row| has_dominant_values(row, origin.as_deref())).count() >= 2;
        Self { matrix, rows, origin, constant, intercept_is_free, is_badly_scaled }
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The coefficients of one output: the weights, then that of the constant.
    pub(crate) fn width(&self) -> usize {
        self.matrix.columns() + 1
    }

    /// The samples without their constant, if they are dense.
    pub(super) fn blocks(&self) -> Option<Blocks<'_>> {
        let Self { matrix, rows, ref origin, .. } = *self;
        matrix.order().map(|_| Blocks { matrix, rows, origin: origin.as_deref() })
    }

    /// The intercept that one output's coefficients amount to on the caller's samples.
    pub(crate) fn intercept(&self, coefficients: &[f64]) -> f64 {
        let shift = self.origin.as_ref().map_or(0.0, |origin| dot(origin, coefficients));
        self.constant * coefficients[self.width() - 1] - shift
    }

    /// The coefficients that amount to these weights and this intercept.
    pub(crate) fn coefficients(&self, weights: &[f64], intercept: f64) -> Vec<f64> {
        let mut coefficients = [weights, &[0.0]].concat();
        if self.constant != 0.0 {
            coefficients[weights.len()] =
                (intercept - self.intercept(&coefficients)) / self.constant;
        }
        coefficients
    }
}

/// Whether the length of a row is over 10⁵ times the size of a quarter of its nonzero values.
fn has_dominant_values(row: Row, origin: Option<&[f64]>) -> bool {
    let square = |k: usize, value: f64| (value - origin.map_or(0.0, |origin| origin[k])).powi(2);
    let small = 1e-10 * row.sum(square);
    let vote =
        |square: f64| 4.0 * f64::from((square > 0.0) & (square < small)) - f64::from(square > 0.0);
    row.sum(|k, value| vote(square(k, value))) > 0.0
}

/// A point near the middle of the rows, in the columns that all of them store. It is the mean of
/// the medians of a few triples, which costs little and which scattered outliers do not move.
fn middle(matrix: &Matrix, rows: &[u32]) -> Option<Vec<f64>> {
    let triples = (rows.len() / 32).clamp(5, 32);
    let spaced = |k: usize| matrix.row(rows[k * rows.len() / (3 * triples)] as usize);
    let triples = Vec::from_iter((0..triples).map(|k| [0, 1, 2].map(|j| spaced(k + j * triples))));
    let of_column = |column: usize| {
        let mut medians = triples.iter().map(|[a, b, c]| {
            let (a, b, c) = (a.get(column), b.get(column), c.get(column));
            let (low, high) = if a < b { (a, b) } else { (b, a) };
            let capped = if c < high { c } else { high };
            if capped > low { capped } else { low }
        });
        // Measured from the first median, a constant column has exactly its own value.
        let first = medians.next().unwrap_or_default();
        first + medians.map(|median| median - first).sum::<f64>() / triples.len() as f64
    };
    let Some((columns, starts)) = matrix.sparsity() else {
        return Some(parallel::tabulate(matrix.columns(), 8 * triples.len(), of_column));
    };
    let stored = |row: u32| &columns[starts[row as usize]..starts[row as usize + 1]];
    let mut full = stored(rows[0]).to_vec();
    for columns in rows.iter().map(|&row| stored(row)).filter(|c| c.len() < matrix.columns()) {
        full.retain(|column| columns.binary_search(column).is_ok());
        if full.is_empty() {
            return None;
        }
    }
    let mut origin = vec![0.0; matrix.columns()];
    full.into_iter().for_each(|column| origin[column as usize] = of_column(column as usize));
    Some(origin)
}
