//! One split of the rows, and the weights and targets that it trains on.

use std::borrow::Cow;

use crate::error::{Result, ensure};
use crate::train::{Labels, Targets};

/// One split of the rows.
#[derive(Clone, Copy, Default)]
pub struct Fold<'a> {
    /// The rows to train on, which count as often as they are listed. `None` is all but the held-out.
    pub training: Option<&'a [u32]>,
    /// The rows to predict.
    pub held_out: &'a [u32],
    /// For a permutation test: row i has the target of row `permutation[i]`.
    pub permutation: Option<&'a [u32]>,
}

impl Fold<'_> {
    pub(super) fn check(&self, rows: usize) -> Result<()> {
        let lists = [self.training, Some(self.held_out), self.permutation].into_iter().flatten();
        ensure!(
            lists.flatten().all(|&row| (row as usize) < rows),
            "cv names a row beyond the {rows} of X"
        );
        ensure!(
            self.permutation.is_none_or(|order| order.len() == rows),
            "a permutation must list all {rows} rows"
        );
        Ok(())
    }

    /// The one row that it leaves out, if it is a fold of leave-one-out.
    pub(super) fn lone_row(&self) -> Option<usize> {
        match (self.training, self.held_out, self.permutation) {
            (None, &[row], None) => Some(row as usize),
            _ => None,
        }
    }

    fn permuted<'v, T: Copy>(&self, values: &'v [T]) -> Cow<'v, [T]> {
        let pick = |order: &[u32]| order.iter().map(|&row| values[row as usize]).collect();
        self.permutation.map_or(Cow::Borrowed(values), pick)
    }
}

/// The targets and weights of all rows, from which each fold takes its own.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) count: usize,
    pub(super) targets: Targets<'a>,
    pub(super) weights: Option<&'a [f64]>,
    /// Whether a fold's class weights are those that balance it.
    pub(super) balanced: bool,
}

/// What a fold trains on. It has every row, and the held-out ones have no weight.
pub(super) struct Training<'a> {
    all: Targets<'a>,
    pub(super) weights: Vec<f64>,
    labels: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
    pub(super) class_weights: Cow<'a, [f64]>,
    /// The weight of each class's rows, before its class weight.
    totals: Vec<f64>,
}

impl<'a> Rows<'a> {
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub(super) fn training(&self, fold: &Fold) -> Training<'a> {
        let mut weights = vec![f64::from(fold.training.is_none()); self.count];
        match fold.training {
            Some(rows) => rows.iter().for_each(|&row| weights[row as usize] += 1.0),
            None => fold.held_out.iter().for_each(|&row| weights[row as usize] = 0.0),
        }
        weights.iter_mut().zip(self.weights.unwrap_or_default()).for_each(|(own, w)| *own *= w);
        let (labels, class_weights, values) = match self.targets {
            Targets::Classes(own) => (fold.permuted(own.labels), own.class_weights, Cow::default()),
            Targets::Values(values) => (Cow::default(), &[][..], fold.permuted(values)),
            _ => Default::default(),
        };
        let mut totals = vec![0.0; class_weights.len()];
        labels.iter().zip(&weights).for_each(|(&label, w)| totals[label as usize] += w);
        let class_weights =
            if self.balanced { balance(&totals).into() } else { class_weights.into() };
        Training { all: self.targets, weights, labels, values, class_weights, totals }
    }
}

impl Training<'_> {
    pub(super) fn targets(&self) -> Targets<'_> {
        match self.all {
            Targets::Classes(all) => Targets::Classes(Labels {
                labels: &self.labels,
                class_weights: &self.class_weights,
                ..all
            }),
            Targets::Values(_) => Targets::Values(&self.values),
            other => other,
        }
    }

    /// Each class that has any weight, with the weight of its rows.
    pub(super) fn present_classes(&self) -> impl Iterator<Item = (usize, f64)> {
        let totals = self.totals.iter().copied().enumerate();
        totals.filter(|&(class, total)| total * self.class_weights[class] > 0.0)
    }

    pub(super) fn lacks_class(&self) -> bool {
        self.present_classes().count() < self.totals.len()
    }
}

/// The class weights that bring each of these `totals` to their mean.
fn balance(totals: &[f64]) -> Vec<f64> {
    let present = totals.iter().filter(|&&total| total > 0.0).count();
    let mean = totals.iter().sum::<f64>() / present as f64;
    totals.iter().map(|&total| if total > 0.0 { mean / total } else { 1.0 }).collect()
}
