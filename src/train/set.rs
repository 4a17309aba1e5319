//! The distinct training samples of positive weight, ordered by class.

use std::ops::Range;

use super::{Labels, Targets, Task};
use crate::backend::Backend;
use crate::control::Control;
use crate::data::Twofold;
use crate::error::{Result, ensure};
use crate::formulation::{Formulation, Problem};
use crate::memory;
use crate::model::{Classes, Multiclass};

/// What a training set takes while it is built, in bytes for each row.
const BYTES_PER_ROW: usize = 64;

/// Equal rows with equal targets are one sample, whose weight is the sum of theirs.
#[derive(Clone)]
pub(crate) struct TrainingSet {
    /// The first row of each sample.
    pub(crate) rows: Vec<u32>,
    pub(crate) weights: Vec<f64>,
    pub(super) targets: Vec<f64>,
    /// Each row with its weight, grouped by sample, and where each group starts.
    copies: Vec<(u32, f64)>,
    copy_starts: Vec<u32>,
    /// Where each class's samples start, and the end. Without classes, all are of class 0.
    pub(crate) class_starts: Vec<u32>,
    /// Each class's factor on C.
    pub(super) costs: Vec<f64>,
    /// Without the counts of support vectors.
    pub(crate) classes: Option<Classes>,
}

impl TrainingSet {
    pub(crate) fn new(task: &Task, backend: &dyn Backend, control: &Control) -> Result<Self> {
        let labels = task.labels();
        let class_of = |row: u32| labels.map_or(0, |labels| labels.labels[row as usize] as usize);
        let class_weights = labels.map_or(&[1.0][..], |labels| labels.class_weights);
        let (factors, costs): (Vec<f64>, Vec<f64>) = match task.formulation {
            Formulation::NuSvc { .. } => class_weights.iter().map(|&w| (w, 1.0)).unzip(),
            _ => class_weights.iter().map(|&w| (f64::from(w > 0.0), w)).unzip(),
        };
        let weight =
            |row: u32| task.weights.map_or(1.0, |w| w[row as usize]) * factors[class_of(row)];
        let target = |row: u32| match task.targets {
            Targets::Values(values) => values[row as usize],
            _ => 1.0,
        };
        memory::require(BYTES_PER_ROW * task.samples.len())?;
        let rows = Vec::from_iter((0..task.samples.len() as u32).filter(|&row| weight(row) > 0.0));
        ensure!(!rows.is_empty(), "all sample weights are zero, or those of their class");
        let rows = group(&rows, |k| class_of(rows[k]), costs.len()).0;
        control.check()?;

        let firsts =
            backend.first_copies(&rows, &|row| target(row).to_bits() ^ class_of(row) as u64)?;
        let (copies, mut copy_starts) = group(&rows, |k| firsts[k] as usize, rows.len());
        copy_starts.dedup();
        control.check()?;
        let copies = Vec::from_iter(copies.into_iter().map(|row| (row, weight(row))));
        let rows = Vec::from_iter(copy_starts.windows(2).map(|span| copies[span[0] as usize].0));
        let weights = total_weights(&copies, &copy_starts);
        let start = |class| rows.partition_point(|&row| class_of(row) < class) as u32;
        let class_starts: Vec<u32> = (0..=costs.len()).map(start).collect();
        let classes = labels.map(|labels| classes_at(labels, &class_starts));
        let targets = rows.iter().map(|&row| target(row)).collect();
        let set =
            Self { rows, weights, targets, copies, copy_starts, class_starts, costs, classes };
        set.check_classes(task.formulation)?;
        Ok(set)
    }

    /// The set in which each of so many `rows` is a sample of weight 1, without a target.
    pub(super) fn unmerged(rows: usize, labels: Option<Labels>) -> Self {
        let count = labels.map_or(1, |labels| labels.class_weights.len());
        let class_of = |row: usize| labels.map_or(0, |labels| labels.labels[row] as usize);
        let (ordered, class_starts) = group(&Vec::from_iter(0..rows as u32), class_of, count);
        Self {
            copies: ordered.iter().map(|&row| (row, 1.0)).collect(),
            copy_starts: (0..=rows as u32).collect(),
            rows: ordered,
            weights: vec![1.0; rows],
            targets: vec![1.0; rows],
            costs: vec![1.0; count],
            classes: labels.map(|labels| classes_at(labels, &class_starts)),
            class_starts,
        }
    }

    /// The sample of each of so many `rows`, if it has any weight.
    pub(crate) fn sample_of_each_row(&self, rows: usize) -> Vec<Option<u32>> {
        let mut samples = vec![None; rows];
        for sample in 0..self.rows.len() as u32 {
            self.copies_of(sample).for_each(|copy| samples[copy.0 as usize] = Some(sample));
        }
        samples
    }

    pub(super) fn is_absent(&self, class: usize) -> bool {
        self.costs[class] == 0.0 || self.weights[self.samples_of(class)].iter().all(|&w| w == 0.0)
    }

    pub(crate) fn check_classes(&self, formulation: Formulation) -> Result<()> {
        let Some(classes) = &self.classes else { return Ok(()) };
        let total = |class| self.weights[self.samples_of(class)].iter().sum::<f64>();
        let totals: Vec<f64> = (0..classes.len()).map(total).filter(|&total| total > 0.0).collect();
        ensure!(totals.len() > 1, "{}", super::task::ONE_CLASS);
        let least = totals.iter().copied().fold(f64::INFINITY, f64::min);
        let opposed = match classes.multiclass {
            Multiclass::OneVsOne => totals.iter().copied().fold(0.0, f64::max),
            Multiclass::OneVsRest => totals.iter().sum::<f64>() - least,
        };
        formulation.check_nu(Problem::largest_nu([least, opposed]))
    }

    pub(crate) fn samples_of(&self, class: usize) -> Range<usize> {
        self.class_starts[class] as usize..self.class_starts[class + 1] as usize
    }

    pub(crate) fn class_of(&self, sample: u32) -> usize {
        self.class_starts.partition_point(|&start| start <= sample) - 1
    }

    /// The rows that a sample stands for, each with its weight times its class's factor on C.
    pub(crate) fn copies_of(&self, sample: u32) -> impl ExactSizeIterator<Item = (u32, f64)> {
        let [start, end] = [0, 1].map(|k| self.copy_starts[sample as usize + k] as usize);
        let cost = self.costs[self.class_of(sample)];
        self.copies[start..end].iter().map(move |&(row, weight)| (row, weight * cost))
    }
}

fn classes_at(labels: Labels, class_starts: &[u32]) -> Classes {
    Classes {
        multiclass: labels.multiclass,
        present: class_starts.windows(2).map(|span| span[0] < span[1]).collect(),
        support_counts: Vec::new(),
        tie_order: Vec::new(),
    }
}

/// Sorts the `items` by a `key` of their place that is below `keys`, keeping the order of equal
/// ones. Also returns where each key's items start, and the end.
fn group(items: &[u32], key: impl Fn(usize) -> usize, keys: usize) -> (Vec<u32>, Vec<u32>) {
    let (mut grouped, mut starts) = (vec![0; items.len()], vec![0u32; keys + 1]);
    (0..items.len()).for_each(|k| starts[key(k)] += 1);
    (0..keys).for_each(|key| starts[key + 1] += starts[key]);
    for (k, &item) in items.iter().enumerate().rev() {
        starts[key(k)] -= 1;
        grouped[starts[key(k)] as usize] = item;
    }
    (grouped, starts)
}

/// Each sample's weight, rounded once however many copies it has.
fn total_weights(copies: &[(u32, f64)], starts: &[u32]) -> Vec<f64> {
    let total = |span: &[u32]| match &copies[span[0] as usize..span[1] as usize] {
        [only] => only.1,
        copies => copies.iter().fold(Twofold::default(), |sum, copy| sum.plus(copy.1, 1.0)).value(),
    };
    starts.windows(2).map(total).collect()
}
