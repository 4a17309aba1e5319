//! From a linear task to losses for the solver, and from its solutions to the model.

use super::{LinearLoss, LinearTask};
use crate::control::Control;
use crate::data::moments;
use crate::error::{Result, ensure};
use crate::model::{ABSENT, Basis, DecisionFunction, LinearModel};
use crate::solver::Certificate;
use crate::solver::linear::{self, CrammerSinger, Design, Growth, Intercept, Loss, Stopping, Tube};
use crate::train::task::{Labels, ONE_CLASS};

/// A checked task, on its rows of positive weight.
pub(super) struct Plan<'a> {
    pub(super) task: &'a LinearTask<'a>,
    pub(super) rows: &'a [u32],
    pub(super) design: Design<'a>,
    pub(super) stopping: Stopping,
    pub(super) control: &'a Control<'a>,
}

impl Plan<'_> {
    pub(super) fn fit(&self) -> Result<LinearModel> {
        let growth = |squared| if squared { Growth::Quadratic } else { Growth::Linear };
        match self.task.loss {
            LinearLoss::Tube { values, epsilon, squared } => {
                self.regress(values, epsilon, growth(squared))
            }
            LinearLoss::Hinge { labels, squared } => {
                self.classify(labels, |present| self.one_vs_rest(labels, present, growth(squared)))
            }
            LinearLoss::CrammerSinger { labels } => {
                self.classify(labels, |present| self.crammer_singer(labels, present))
            }
        }
    }

    fn regress(&self, values: &[f64], epsilon: f64, growth: Growth) -> Result<LinearModel> {
        let samples = || self.rows.iter().map(|&row| (values[row as usize], self.task.cost(row)));
        let centre =
            if self.task.intercept == Intercept::Free { moments(samples()).0 } else { 0.0 };
        let centred = || samples().map(|(target, cost)| (target - centre, cost));
        let mut model = self.solve(1, centre, |_| Tube::regression(centred(), epsilon, growth))?;
        model.intercepts[0] += centre;
        Ok(model)
    }

    /// `fit` takes the ascending classes that have any weight, and gives a function for each; of
    /// two classes in all, it may give only the second's.
    fn classify(
        &self,
        labels: Labels,
        fit: impl FnOnce(&[usize]) -> Result<LinearModel>,
    ) -> Result<LinearModel> {
        let (classes, features) = (labels.class_weights.len(), self.task.samples.columns());
        ensure!(classes > 1, "{ONE_CLASS}");
        let mut seen = vec![false; classes];
        self.rows.iter().for_each(|&row| seen[labels.labels[row as usize] as usize] = true);
        let (present, absent): (Vec<usize>, Vec<usize>) = (0..classes).partition(|&k| seen[k]);
        let mut model = match present[..] {
            // Bagging can leave one class all the weight; the best machine then always predicts it.
            [only] => LinearModel {
                weights: vec![0.0; features],
                intercepts: vec![if classes == 2 && only == 0 { -1.0 } else { 1.0 }],
                certificates: vec![Certificate::default()],
            },
            _ => fit(&present)?,
        };
        if classes > 2 {
            // An absent class gets a function that never wins.
            for class in absent {
                model.weights.splice(class * features..class * features, vec![0.0; features]);
                model.intercepts.insert(class, ABSENT);
            }
        } else if let [first, second] = model.intercepts[..] {
            // Two classes share one function.
            let (firsts, seconds) = model.weights.split_at(features);
            model.weights = seconds.iter().zip(firsts).map(|(b, a)| b - a).collect();
            model.intercepts = vec![second - first];
        }
        Ok(model)
    }

    /// A row's class, and its cost with that class's weight.
    fn class_and_cost(&self, labels: Labels, row: u32) -> (usize, f64) {
        let class = labels.labels[row as usize] as usize;
        (class, self.task.cost(row) * labels.class_weights[class])
    }

    fn one_vs_rest(
        &self,
        labels: Labels,
        present: &[usize],
        growth: Growth,
    ) -> Result<LinearModel> {
        let is_binary = labels.class_weights.len() == 2;
        let positives = if is_binary { &[1] } else { present };
        self.control.report(|progress| progress.problems = positives.len());
        let sample = |row: u32, positive: usize| match self.class_and_cost(labels, row) {
            (class, cost) if class == positive => (1.0, cost),
            (_, cost) if is_binary => (-1.0, cost),
            // As in LIBLINEAR, "the rest" has no class weight.
            _ => (-1.0, self.task.cost(row)),
        };
        self.solve(positives.len(), 0.0, |machine| {
            Tube::hinge(self.rows.iter().map(|&row| sample(row, positives[machine])), growth)
        })
    }

    fn crammer_singer(&self, labels: Labels, present: &[usize]) -> Result<LinearModel> {
        let sample = |&row: &u32| {
            let (class, cost) = self.class_and_cost(labels, row);
            (present.partition_point(|&other| other < class), cost)
        };
        let samples = || self.rows.iter().map(sample).collect();
        self.solve(1, 0.0, |_| CrammerSinger { samples: samples(), classes: present.len() })
    }

    /// Solves `count` machines, whose targets are measured from `centre`.
    fn solve<L: Loss>(
        &self,
        count: usize,
        centre: f64,
        loss: impl Fn(usize) -> L + Sync,
    ) -> Result<LinearModel> {
        let Self { task, ref design, stopping, control, .. } = *self;
        let start = self.start(centre);
        let solved = linear::solve(design, (count, loss), &start, task.penalty, stopping, control)?;
        let mut model = LinearModel::default();
        for (point, certificate) in solved {
            for coefficients in point.coefficients.chunks(design.width()) {
                model.weights.extend(&coefficients[..design.width() - 1]);
                model.intercepts.push(design.intercept(coefficients));
            }
            model.certificates.push(certificate);
        }
        Ok(model)
    }

    /// The earlier model's coefficients, if they are of use.
    fn start(&self, centre: f64) -> Vec<f64> {
        let Some((model, Basis::Primal { weights, .. })) =
            self.task.start.map(|model| (model, model.basis()))
        else {
            return Vec::new();
        };
        let (functions, features) = (model.functions(), self.task.samples.columns());
        if weights.columns() != features
            || functions.iter().any(|function| function.intercept == ABSENT)
        {
            return Vec::new();
        }
        let of_function = |(k, function): (usize, &DecisionFunction)| {
            let mut own = vec![0.0; features];
            weights.row(k).for_each(|column, weight| own[column] = weight);
            self.design.coefficients(&own, function.intercept - centre)
        };
        functions.iter().enumerate().flat_map(of_function).collect()
    }
}
