//! From functions on distinct samples to a model on the caller's rows.

use super::Task;
use super::linear_kernel::LinearKernel;
use super::set::TrainingSet;
use crate::backend::Backend;
use crate::calibration::Sigmoid;
use crate::data::Twofold;
use crate::error::Result;
use crate::formulation::Fitted;
use crate::kernel::Kernel;
use crate::model::{
    Basis, Classes, DecisionFunction, Expansion, Model, Support, keeps_weights, weight_matrix,
};
use crate::{memory, parallel};

/// There are no `sigmoids` unless the model is calibrated.
pub(super) fn model(
    task: &Task,
    backend: &dyn Backend,
    set: &TrainingSet,
    kernel: Option<Kernel>,
    linear: Option<LinearKernel>,
    mut fitted: Vec<Fitted>,
    sigmoids: &[Sigmoid],
) -> Result<Model> {
    let weights =
        linear.as_ref().map(|linear| take_weights(linear, &mut fitted)).transpose()?.flatten();
    memory::require(
        32 * task.samples.len() + 16 * fitted.iter().map(|one| one.terms.len()).sum::<usize>(),
    )?;
    let function = |(index, fitted): (usize, Fitted)| DecisionFunction {
        terms: share_among_copies(set, &fitted),
        intercept: fitted.intercept,
        sigmoid: sigmoids.get(index).copied(),
        epsilon: fitted.epsilon,
        certificate: Some(fitted.certificate),
    };
    let mut functions = Vec::from_iter(fitted.into_iter().enumerate().map(function));

    let labels = task.labels().map(|labels| labels.labels);
    let class_of = |row: u32| labels.map_or(0, |labels| labels[row as usize] as usize);
    let rows = number_support(&mut functions, task.samples.len(), class_of);
    let classes = set.classes.clone().map(|classes| {
        let mut support_counts = vec![0; classes.len()];
        rows.iter().for_each(|&row| support_counts[class_of(row)] += 1);
        Classes { support_counts, ..classes }
    });
    let expansion =
        kernel.zip(backend.vectors(&rows)?).map(|(kernel, vectors)| Expansion { kernel, vectors });
    let basis = match (expansion, weights) {
        (Some(expansion), Some(weights)) => {
            let columns = linear.and_then(|linear| linear.columns);
            Basis::Primal {
                weights: weight_matrix(weights, columns, expansion.vectors.columns())?,
                expansion: Some(expansion),
            }
        }
        (Some(expansion), None) => Basis::of(expansion, &functions)?,
        (None, _) => Basis::Precomputed,
    };
    Ok(Model::trusted(
        task.formulation,
        classes,
        functions,
        basis,
        Some(Support { rows, training_rows: task.samples.len() }),
    ))
}

/// Moves each intercept to the caller's origin. Returns the weights, if they are few enough to keep.
fn take_weights(linear: &LinearKernel, fitted: &mut [Fitted]) -> Result<Option<Vec<Vec<f64>>>> {
    let kept = keeps_weights(fitted.len(), linear.width())
        || fitted.iter().any(|one| one.weights.is_some());
    if !kept && !linear.has_origin() {
        return Ok(None);
    }
    memory::require(16 * linear.width() * if kept { fitted.len() } else { 1 })?;
    let weights =
        parallel::map(fitted, |fitted| Ok(Some(linear.take_weights(fitted)).filter(|_| kept)))?;
    Ok(weights.into_iter().collect())
}

/// Returns the rows that are support vectors, by class, and makes the terms refer to that list.
fn number_support(
    functions: &mut [DecisionFunction],
    rows: usize,
    class_of: impl Fn(u32) -> usize,
) -> Vec<u32> {
    let mut is_support = vec![false; rows];
    functions
        .iter()
        .flat_map(|function| &function.terms)
        .for_each(|term| is_support[term.0 as usize] = true);
    let mut support = Vec::from_iter((0..rows as u32).filter(|&row| is_support[row as usize]));
    support.sort_by_key(|&row| class_of(row));
    let mut numbers = vec![0; rows];
    (0..).zip(&support).for_each(|(number, &row)| numbers[row as usize] = number);
    for DecisionFunction { terms, .. } in functions {
        terms.iter_mut().for_each(|term| term.0 = numbers[term.0 as usize]);
        terms.sort_by_key(|term| term.0);
    }
    support
}

/// The function's terms by row. A sample's copies are filled to their bounds one after another, so
/// that as few as possible are support vectors. Their sum is within a few roundings of the sample's
/// coefficient, which the certificate allows for.
pub(super) fn share_among_copies(set: &TrainingSet, fitted: &Fitted) -> Vec<(u32, f64)> {
    let mut terms = Vec::with_capacity(fitted.terms.len());
    for &(sample, coefficient) in &fitted.terms {
        let residue = 4.0 * f64::EPSILON * coefficient.abs();
        let mut left = Twofold::default().plus(coefficient.abs(), 1.0);
        for (row, weight) in set.copies_of(sample) {
            let bound = fitted.capacity(coefficient) * weight;
            let share = if bound <= left.value() + residue { bound } else { left.value() };
            terms.push((row, share.copysign(coefficient)));
            left = left.plus(share, -1.0);
            if left.value() <= residue {
                break;
            }
        }
    }
    terms
}
