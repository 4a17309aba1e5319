//! From machines on distinct samples to a model on the caller's rows.

use super::set::TrainingSet;
use super::{Samples, Task};
use crate::backend::cluster::Link;
use crate::calibration::Sigmoid;
use crate::error::Result;
use crate::formulation::Fitted;
use crate::kernel::Kernel;
use crate::model::{Classes, DecisionFunction, Model, Parts};
use crate::simd::dot;

/// `centre` is the point from which a linear kernel was measured.
pub(super) fn model(
    task: &Task,
    set: &TrainingSet,
    (kernel, link): (Option<Kernel>, Option<&Link>),
    centre: Option<Vec<f64>>,
    solved: Vec<(Fitted, Option<Sigmoid>)>,
) -> Result<Model> {
    let machine = |(fitted, sigmoid): (Fitted, _)| {
        let terms = share_among_copies(set, &fitted);
        DecisionFunction {
            terms,
            intercept: fitted.intercept,
            sigmoid,
            certificate: fitted.certificate,
        }
    };
    let mut machines: Vec<DecisionFunction> = solved.into_iter().map(machine).collect();

    let labels = task.labels().map(|labels| labels.labels);
    let class_of = |row: u32| labels.map_or(0, |labels| labels[row as usize] as usize);
    let mut supports = vec![false; task.samples.len()];
    machines.iter().flat_map(|m| &m.terms).for_each(|term| supports[term.0 as usize] = true);
    let mut support: Vec<u32> =
        (0..).zip(supports).filter_map(|(row, is)| is.then_some(row)).collect();
    support.sort_by_key(|&row| class_of(row));
    let mut numbers = vec![0; task.samples.len()];
    (0..).zip(&support).for_each(|(number, &row)| numbers[row as usize] = number);
    for DecisionFunction { terms, .. } in &mut machines {
        terms.iter_mut().for_each(|term| term.0 = numbers[term.0 as usize]);
        terms.sort_by_key(|term| term.0);
    }

    let classes = set.classes.clone().map(|classes| {
        let mut support_counts = vec![0; classes.len()];
        support.iter().for_each(|&row| support_counts[class_of(row)] += 1);
        Classes { support_counts, ..classes }
    });
    let vectors = match (task.samples, link) {
        (Samples::Features(matrix, ..), _) => Some(matrix.select(&support)),
        (_, Some(link)) => {
            let samples = set.sample_of_each_row();
            Some(link.features(&Vec::from_iter(support.iter().map(|&row| samples[row as usize])))?)
        }
        _ => None,
    };
    let basis = kernel.zip(vectors);
    let (formulation, training_rows) = (task.formulation, task.samples.len());
    let mut parts = Parts { formulation, classes, training_rows, support, basis, machines };
    if let Some(centre) = centre {
        let shifts: Vec<f64> = parts.hyperplanes().map(|weights| dot(&weights, &centre)).collect();
        parts
            .machines
            .iter_mut()
            .zip(shifts)
            .for_each(|(machine, shift)| machine.intercept -= shift);
    }
    Ok(Model::new(parts))
}

/// The machine's terms by row. A sample's copies are filled to their bounds one after another, so
/// that as few as possible are support vectors.
fn share_among_copies(set: &TrainingSet, fitted: &Fitted) -> Vec<(u32, f64)> {
    let mut terms = Vec::with_capacity(fitted.terms.len());
    for &(sample, coefficient) in &fitted.terms {
        let copies = set.copies_of(sample);
        let residue = 4.0 * f64::EPSILON * copies.len() as f64 * coefficient.abs();
        let mut left = coefficient.abs();
        for (row, weight) in copies {
            let bound = fitted.capacity * weight;
            let share = if bound <= left + residue { bound } else { left };
            terms.push((row, share.copysign(coefficient)));
            left -= share;
            if left <= residue {
                break;
            }
        }
    }
    terms
}
