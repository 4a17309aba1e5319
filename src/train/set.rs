//! The distinct training samples of positive weight, ordered by class, and the problems on them.

use std::ops::Range;
use std::sync::Arc;

use super::{Labels, Samples, Targets, Task};
use crate::backend::cluster::Link;
use crate::control::Control;
use crate::data::{Origin, first_copies, mean_and_variance};
use crate::error::{Result, ensure};
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::Kernel;
use crate::matrix::{Budget, CachePlan, Source};
use crate::model::{ABSENT, Classes, Multiclass};

/// The positive and the negative class of a problem; `None` is all the others.
pub(crate) type Split = (usize, Option<usize>);

/// Equal rows with equal targets are one sample, whose weight is the sum of theirs.
#[derive(Clone)]
pub(crate) struct TrainingSet {
    /// The first row of each sample.
    pub(crate) rows: Vec<u32>,
    pub(crate) weights: Vec<f64>,
    targets: Vec<f64>,
    /// Each row with its weight, grouped by sample, and where each group starts.
    copies: Vec<(u32, f64)>,
    copy_starts: Vec<u32>,
    /// Where each class's samples start, and the end. Without classes, all are of class 0.
    pub(crate) class_starts: Vec<u32>,
    /// Each class's factor on C.
    costs: Vec<f64>,
    /// Without the counts of support vectors.
    pub(crate) classes: Option<Classes>,
}

impl TrainingSet {
    pub(crate) fn new(task: &Task) -> Result<Self> {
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
        let mut rows: Vec<u32> =
            (0..task.samples.len() as u32).filter(|&row| weight(row) > 0.0).collect();
        ensure!(!rows.is_empty(), "all sample weights are zero, or those of their class");
        rows.sort_by_key(|&row| class_of(row));

        if let Samples::Features(matrix, ..) | Samples::Precomputed(matrix) = task.samples {
            matrix.check_finite()?;
        }
        if let Samples::Precomputed(matrix) = task.samples {
            let (rows, columns) = (matrix.rows(), matrix.columns());
            ensure!(rows == columns, "a precomputed kernel must be square, got {rows}x{columns}");
        }
        let firsts = match task.samples {
            Samples::Features(matrix, ..) => {
                first_copies(matrix, &rows, |row| target(row).to_bits() ^ class_of(row) as u64)
            }
            _ => (0..rows.len() as u32).collect(),
        };
        let mut grouped: Vec<(u32, u32)> = firsts.into_iter().zip(rows).collect();
        grouped.sort_by_key(|copy| copy.0);

        let (mut rows, mut weights, mut copy_starts) = (Vec::new(), Vec::new(), vec![0]);
        for copies in grouped.chunk_by(|a, b| a.0 == b.0) {
            rows.push(copies[0].1);
            weights.push(copies.iter().map(|copy| weight(copy.1)).sum());
            copy_starts.push(copy_starts[copy_starts.len() - 1] + copies.len() as u32);
        }
        let start = |class| rows.partition_point(|&row| class_of(row) < class) as u32;
        let class_starts: Vec<u32> = (0..=costs.len()).map(start).collect();
        let classes = labels.map(|labels| Classes {
            multiclass: labels.multiclass,
            present: class_starts.windows(2).map(|span| span[0] < span[1]).collect(),
            support_counts: Vec::new(),
        });
        let targets = rows.iter().map(|&row| target(row)).collect();
        let copies = grouped.into_iter().map(|(_, row)| (row, weight(row))).collect();
        let set =
            Self { rows, weights, targets, copies, copy_starts, class_starts, costs, classes };
        set.check_classes(task.formulation)?;
        Ok(set)
    }

    /// The set of every row, whatever the task's weights.
    pub(crate) fn of_every_row(task: &Task) -> Result<Self> {
        let ones = vec![1.0; task.labels().map_or(0, |labels| labels.class_weights.len())];
        let labels = task.labels().map(|labels| Labels { class_weights: &ones, ..labels });
        Self::new(&Task {
            weights: None,
            targets: labels.map_or(task.targets, Targets::Classes),
            ..*task
        })
    }

    /// The same samples with other weights by row, which may be zero, and other factors on C.
    pub(crate) fn reweighted(&self, weights: &[f64], costs: &[f64]) -> Result<Self> {
        let mut set = Self { costs: costs.to_vec(), ..self.clone() };
        set.copies.iter_mut().for_each(|copy| copy.1 = weights[copy.0 as usize]);
        for (weight, span) in set.weights.iter_mut().zip(self.copy_starts.windows(2)) {
            *weight =
                set.copies[span[0] as usize..span[1] as usize].iter().map(|copy| copy.1).sum();
        }
        let present = (0..costs.len()).filter(|&class| !set.is_absent(class)).count();
        ensure!(present > 0, "all sample weights are zero in a fold");
        ensure!(present > 1 || self.classes.is_none(), "in a fold, {}", super::task::ONE_CLASS);
        Ok(set)
    }

    pub(crate) fn sample_of_each_row(&self) -> Vec<u32> {
        let mut samples =
            vec![0; self.copies.iter().map(|copy| copy.0 as usize + 1).max().unwrap_or(0)];
        for sample in 0..self.rows.len() as u32 {
            self.copies_of(sample).for_each(|copy| samples[copy.0 as usize] = sample);
        }
        samples
    }

    fn is_absent(&self, class: usize) -> bool {
        self.costs[class] == 0.0 || self.weights[self.samples_of(class)].iter().all(|&w| w == 0.0)
    }

    fn check_classes(&self, formulation: Formulation) -> Result<()> {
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

    /// The built-in kernel, if there is one, with γ settled on these samples.
    pub(crate) fn kernel(&self, samples: Samples, link: Option<&Link>) -> Result<Option<Kernel>> {
        let kernel = match (samples, link) {
            (Samples::Features(matrix, family, gamma), _) => {
                matrix.check_not_vanishing()?;
                let variance = || mean_and_variance(matrix, &self.rows, &self.weights).1;
                let kernel = family.with_gamma(gamma, matrix.columns(), variance);
                kernel.check_domain(matrix).map(|_| kernel)?
            }
            (Samples::Spread(cluster, family, gamma), Some(link)) => {
                let variance = link.survey(&self.weights)?;
                family.with_gamma(gamma, cluster.features, || variance)
            }
            _ => return Ok(None),
        };
        kernel.check().map(|_| Some(kernel))
    }

    pub(crate) fn source<'a>(
        &'a self,
        task: &Task<'a>,
        kernel: Option<Kernel>,
        budget: Arc<Budget>,
        control: &'a Control<'a>,
    ) -> Result<Source<'a>> {
        let segments = match &self.classes {
            Some(classes) if classes.is_paired() => self.class_starts.clone(),
            _ => vec![0, self.rows.len() as u32],
        };
        let plan = CachePlan { segments, budget };
        match task.samples {
            Samples::Features(matrix, ..) => {
                let origin = match task.formulation {
                    Formulation::OneClass { .. } => Origin::Zero,
                    _ => Origin::Central,
                };
                let kernel = kernel.expect("features come with a kernel");
                Source::computed(kernel, (matrix, &self.rows), origin, &plan, control)
            }
            Samples::Spread(..) => unreachable!("a link is the source of samples on workers"),
            Samples::Precomputed(matrix) => Source::precomputed(matrix, &self.rows, control),
            Samples::Function(_, function) => Source::called(function, &self.rows, &plan, control),
        }
    }

    /// One split for each machine of the model.
    pub(crate) fn splits(&self) -> Vec<Split> {
        self.classes.as_ref().map_or(vec![(0, None)], |classes| classes.machines().collect())
    }

    /// A split's problem; or, if a class of it is absent, the constant machine that it loses.
    pub(crate) fn problem(
        &self,
        formulation: Formulation,
        (positive, negative): Split,
    ) -> std::result::Result<Problem, Fitted> {
        let absent = |class: usize| self.is_absent(class);
        let classes = match negative {
            Some(negative) if absent(positive) || absent(negative) => {
                return Err(Fitted::constant(
                    f64::from(absent(negative)) - f64::from(absent(positive)),
                ));
            }
            None if absent(positive) => return Err(Fitted::constant(ABSENT)),
            Some(negative) => vec![positive.min(negative), positive.max(negative)],
            None => (0..self.costs.len()).collect(),
        };
        let mut problem = Problem {
            formulation,
            samples: vec![],
            targets: vec![],
            weights: vec![],
            start: vec![],
        };
        for class in classes {
            let (span, sign) = (self.samples_of(class), if class == positive { 1.0 } else { -1.0 });
            problem.samples.extend(span.start as u32..span.end as u32);
            problem.targets.extend(self.targets[span.clone()].iter().map(|target| sign * target));
            problem.weights.extend(self.weights[span].iter().map(|w| w * self.costs[class]));
        }
        let weighted = |position: usize| problem.weights[position] > 0.0;
        Ok(if problem.weights.contains(&0.0) { problem.subset(weighted) } else { problem })
    }
}
