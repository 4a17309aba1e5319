//! Reads the model files of svm-train.

use super::header::Header;
use super::text::{self, LARGEST_INDEX, Line, Rows, at_line, finite, quoted};
use super::{Extras, zero_is_positive};
use crate::calibration::Sigmoid;
use crate::data::Matrix;
use crate::error::{Result, ensure, invalid};
use crate::model::{
    Basis, Classes, DecisionFunction, Expansion, Model, Multiclass, Support, class_spans, pairs,
};

/// The contents of a model file.
pub struct LibsvmModel {
    /// The file has no C, ν or ε, so those are LIBSVM's defaults, and there is no certificate.
    pub model: Model,
    /// Two classes are numbered in ascending order. More keep the order of the file, because a
    /// tied vote goes to the first; [`Model::renumbered`] can sort them.
    pub extras: Extras,
    /// The labels in the order of the file.
    pub listed_labels: Vec<i32>,
}

/// Reads a model file's text. The file does not say how many features there are, so the model has
/// as many as it uses, or `least_features` if that is more. Unless `zero_based` is given, indices
/// count from zero only if a feature has the index 0.
pub fn parse_model(
    text: &[u8],
    zero_based: Option<bool>,
    least_features: usize,
) -> Result<LibsvmModel> {
    let mut lines = text::lines(text);
    let header = Header::read(&mut lines)?;
    let (formulation, kernel) = (header.formulation()?, header.kernel()?);
    let (class_count, total) = (header.count("nr_class")?, header.count("total_sv")?);
    let classifies = formulation.is_classifier();
    ensure!(
        class_count == 2 || (class_count > 2 && classifies),
        "nr_class is {class_count}, but a classifier has at least 2 classes and the others have 2"
    );
    let machine_count = class_count * (class_count - 1) / 2;
    let rho = header.numbers("rho", machine_count)?;
    let mut vectors = Vectors::read(lines, class_count - 1, total)?;

    let mut extras = Extras::default();
    let (mut classes, mut listed_labels) = (None, Vec::new());
    let mut order = Vec::from_iter(0..total as u32);
    let mut machines = if classifies {
        let (labels, mut counts) = header.classes(class_count, total)?;
        let mut machines = vectors.machines(&counts, &rho, header.sigmoids(machine_count)?)?;
        (extras.labels, listed_labels) = (labels.clone(), labels);
        // A lone machine is positive for the second class here, and for the first in the file.
        if class_count == 2 {
            order.rotate_left(counts[0] as usize);
            rotate_terms(&mut machines[0], counts[1], total as u32);
            extras.labels.reverse();
            counts.reverse();
        }
        let present = vec![true; class_count];
        classes = Some(Classes {
            multiclass: Multiclass::OneVsOne,
            present,
            support_counts: counts,
            tie_order: Vec::new(),
        });
        machines
    } else {
        extras.laplace_scale = header.optional("probA", 1)?.map(|scale| scale[0]);
        extras.density_marks = header.optional("prob_density_marks", 10)?.unwrap_or_default();
        let terms = (0..).zip(vectors.coefficients.drain(..)).collect();
        vec![DecisionFunction { terms, intercept: -rho[0], ..Default::default() }]
    };

    let (expansion, rows, training_rows) = match kernel {
        Some(kernel) => {
            let vectors = features(vectors.rows, zero_based, least_features)?.select(&order)?;
            (Some(Expansion { kernel, vectors }), order, total)
        }
        None => {
            let first = u32::from(zero_based != Some(true));
            let column = |&vector: &u32| Ok(serial_number(&vectors.rows, vector)? - first);
            let support: Vec<u32> = order.iter().map(column).collect::<Result<_>>()?;
            let width = support.iter().max().map_or(0, |&last| last as usize + 1);
            (None, support, width.max(least_features))
        }
    };
    if zero_is_positive(formulation, class_count) {
        machines.iter_mut().for_each(|machine| machine.intercept -= machine.tie_margin());
    }
    let basis =
        expansion.map_or(Ok(Basis::Precomputed), |expansion| Basis::of(expansion, &machines))?;
    let support = Support { rows, training_rows: training_rows.max(1) };
    let mut model = Model::new(formulation, classes, machines, basis, Some(support))?;
    if class_count == 2 && !extras.labels.is_sorted() {
        model = model.renumbered(&[1, 0])?;
        extras.labels.reverse();
    }
    Ok(LibsvmModel { model, extras, listed_labels })
}

/// The lines after `SV`: for each support vector, its coefficients and then its features.
#[derive(Default)]
struct Vectors {
    coefficients: Vec<f64>,
    rows: Rows,
}

impl Vectors {
    fn read<'a>(
        lines: impl Iterator<Item = (usize, Line<'a>)>,
        width: usize,
        total: usize,
    ) -> Result<Self> {
        let mut vectors = Self::default();
        for (number, mut line) in lines {
            for _ in 0..width {
                let word = line.next().unwrap_or_default();
                vectors.coefficients.push(finite(word).ok_or_else(|| {
                    invalid!("line {number}: expected {width} coefficients, found {}", quoted(word))
                })?);
            }
            vectors.rows.push(number, line).map_err(at_line(number))?;
        }
        let found = vectors.rows.starts.len() - 1;
        let hint = if found < total { "; the file is truncated" } else { "" };
        ensure!(found == total, "total_sv is {total}, but {found} support vectors follow{hint}");
        Ok(vectors)
    }

    /// A machine for each pair of classes. A vector has a coefficient for each class but its own.
    fn machines(
        &self,
        counts: &[u32],
        rho: &[f64],
        sigmoids: Vec<Option<Sigmoid>>,
    ) -> Result<Vec<DecisionFunction>> {
        let len = counts.len();
        let members = class_spans(counts);
        let side = |class: usize, slot: usize| {
            let term = move |k: u32| (k, self.coefficients[k as usize * (len - 1) + slot]);
            members[class].clone().map(term).filter(|term| term.1 != 0.0)
        };
        let machine = |(((a, b), &rho), sigmoid): (((usize, usize), &f64), _)| {
            let terms: Vec<_> = side(a, b - 1).chain(side(b, a)).collect();
            ensure!(
                len == 2 || terms.iter().all(|term| (term.1 > 0.0) == members[a].contains(&term.0)),
                "a support vector's coefficient has the sign of another class"
            );
            Ok(DecisionFunction { terms, intercept: -rho, sigmoid, ..Default::default() })
        };
        pairs(len).zip(rho).zip(sigmoids).map(machine).collect()
    }
}

/// Renumbers the terms after the `total` support vectors have been rotated right by `shift`.
fn rotate_terms(machine: &mut DecisionFunction, shift: u32, total: u32) {
    machine.terms.iter_mut().for_each(|term| term.0 = (term.0 + shift) % total);
    machine.terms.sort_by_key(|term| term.0);
}

fn features(mut rows: Rows, zero_based: Option<bool>, least: usize) -> Result<Matrix<'static>> {
    if let (Some(false), Some(number)) = (zero_based, rows.line_with_zero) {
        return Err(invalid!("line {number}: there is an index 0, but zero_based is False"));
    }
    let first = u32::from(!zero_based.unwrap_or(rows.line_with_zero.is_some()));
    rows.indices.iter_mut().for_each(|index| *index -= first);
    let width = ((rows.largest_index + 1 - first) as usize).max(least).max(1);
    let shape = [rows.starts.len() - 1, width];
    Matrix::sparse(rows.values, rows.indices, rows.starts, shape)
}

/// With a precomputed kernel a support vector is `0:n`, for the n-th training row.
fn serial_number(rows: &Rows, vector: u32) -> Result<u32> {
    let span = rows.starts[vector as usize]..rows.starts[vector as usize + 1];
    match (&rows.indices[span.clone()], &rows.values[span]) {
        ([0], &[n]) if n.fract() == 0.0 && (1.0..=LARGEST_INDEX.into()).contains(&n) => {
            Ok(n as u32)
        }
        _ => Err(invalid!("support vector {} is not `0:n` for a training row n", vector + 1)),
    }
}
