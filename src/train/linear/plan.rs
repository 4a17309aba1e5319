//! From a linear task to losses for the solver, and from its solutions to the functions.

use super::{LinearLoss, LinearTask};
use crate::control::Control;
use crate::data::{Matrix, Order, moments};
use crate::error::{Result, ensure};
use crate::model::{ABSENT, Basis, DecisionFunction, Model};
use crate::solver::Certificate;
use crate::solver::linear::{self, CrammerSinger, Design, Growth, Intercept, Loss, Stopping, Tube};
use crate::train::task::{Labels, ONE_CLASS};
use crate::{memory, parallel};

/// A checked task, on its rows of positive weight.
pub(super) struct Plan<'a> {
    pub(super) task: &'a LinearTask<'a>,
    pub(super) rows: &'a [u32],
    /// The number that each of the design's columns has in the task's samples.
    pub(super) columns: &'a [u32],
    pub(super) design: Design<'a>,
    pub(super) stopping: Stopping,
    pub(super) control: &'a Control<'a>,
}

/// Decision functions, with weights for the design's columns.
#[derive(Default)]
struct Functions {
    weights: Vec<Vec<f64>>,
    intercepts: Vec<f64>,
    certificates: Vec<Certificate>,
}

impl Plan<'_> {
    pub(super) fn fit(&self) -> Result<Model> {
        let Functions { weights, intercepts, certificates } = self.functions()?;
        let shape = [weights.len(), self.task.samples.columns()];
        // The weights of empty columns are never written, so their memory is never touched.
        let mut values: Vec<f64> = memory::sparse_zeros(shape[0] * shape[1], self.columns.len())?;
        let len = (shape[1] / 8 + 1).max(parallel::task_len(8 * shape[0]));
        parallel::map(
            (0..).step_by(len).zip(values.chunks_mut(len * shape[0])),
            |(first, out)| {
                let [start, end] = [first, first + len]
                    .map(|edge| self.columns.partition_point(|&k| (k as usize) < edge));
                for (k, &column) in (start..).zip(&self.columns[start..end]) {
                    self.control.check_now_and_then(k)?;
                    let out = &mut out[(column as usize - first) * shape[0]..];
                    out.iter_mut().zip(&weights).for_each(|(out, weights)| *out = weights[k]);
                }
                Ok(())
            },
        )?;
        let certificate = |k| Some(certificates.get(k).copied().unwrap_or_default());
        let weights = Matrix::dense(values, shape, Order::Columns)?;
        Ok(Model::primal(self.task.formulation(), weights, &intercepts, certificate))
    }

    fn functions(&self) -> Result<Functions> {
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

    fn regress(&self, values: &[f64], epsilon: f64, growth: Growth) -> Result<Functions> {
        let samples = || self.rows.iter().map(|&row| (values[row as usize], self.task.cost(row)));
        let centre =
            if self.task.intercept == Intercept::Free { moments(samples()).0 } else { 0.0 };
        let centred = || samples().map(|(target, cost)| (target - centre, cost));
        let mut functions =
            self.solve(1, centre, |_| Tube::regression(centred(), epsilon, growth))?;
        functions.intercepts[0] += centre;
        Ok(functions)
    }

    /// `fit` takes the ascending classes that have any weight, and gives a function for each; of
    /// two classes in all, it may give only the second's.
    fn classify(
        &self,
        labels: Labels,
        fit: impl FnOnce(&[usize]) -> Result<Functions>,
    ) -> Result<Functions> {
        let (classes, features) = (labels.class_weights.len(), self.columns.len());
        ensure!(classes > 1, "{ONE_CLASS}");
        let mut seen = vec![false; classes];
        self.rows.iter().for_each(|&row| seen[labels.labels[row as usize] as usize] = true);
        let (present, absent): (Vec<usize>, Vec<usize>) = (0..classes).partition(|&k| seen[k]);
        let mut functions = match present[..] {
            // Bagging can leave one class all the weight; the best machine then always predicts it.
            [only] => {
                self.task.samples.check_finite()?;
                Functions {
                    weights: vec![vec![0.0; features]],
                    intercepts: vec![if classes == 2 && only == 0 { -1.0 } else { 1.0 }],
                    certificates: vec![Certificate::default()],
                }
            }
            _ => fit(&present)?,
        };
        if classes > 2 {
            // An absent class gets a function that never wins.
            for class in absent {
                functions.weights.insert(class, memory::zeros(features)?);
                functions.intercepts.insert(class, ABSENT);
            }
        } else if let [first, second] = functions.intercepts[..] {
            // Two classes share one function.
            let pairs = functions.weights[1].iter().zip(&functions.weights[0]);
            functions.weights = vec![pairs.map(|(b, a)| b - a).collect()];
            functions.intercepts = vec![second - first];
        }
        Ok(functions)
    }

    fn one_vs_rest(&self, labels: Labels, present: &[usize], growth: Growth) -> Result<Functions> {
        let is_binary = labels.class_weights.len() == 2;
        let positives = if is_binary { &[1] } else { present };
        self.control.report(|progress| progress.problems = positives.len());
        let samples = Vec::from_iter(
            self.rows.iter().map(|&row| (labels.labels[row as usize], self.task.cost(row))),
        );
        self.solve(positives.len(), 0.0, |machine| {
            let positive = positives[machine];
            // As in LIBLINEAR, "the rest" of many classes has no class weight.
            let rest = if is_binary { labels.class_weights[0] } else { 1.0 };
            let sides = [(-1.0, rest), (1.0, labels.class_weights[positive])];
            let sample = |&(class, cost): &(u32, f64)| {
                let (sign, weight) = sides[usize::from(class as usize == positive)];
                (sign, cost * weight)
            };
            Tube::hinge(samples.iter().map(sample), growth)
        })
    }

    fn crammer_singer(&self, labels: Labels, present: &[usize]) -> Result<Functions> {
        let sample = |&row: &u32| {
            let class = labels.labels[row as usize] as usize;
            let cost = self.task.cost(row) * labels.class_weights[class];
            (present.partition_point(|&other| other < class), cost)
        };
        let samples = || Vec::from_iter(self.rows.iter().map(sample));
        self.solve(1, 0.0, |_| CrammerSinger { samples: samples(), classes: present.len() })
    }

    /// Solves `count` machines, whose targets are measured from `centre`.
    fn solve<L: Loss>(
        &self,
        count: usize,
        centre: f64,
        loss: impl Fn(usize) -> L + Sync,
    ) -> Result<Functions> {
        let Self { task, ref design, stopping, control, .. } = *self;
        let start = self.start(centre);
        let solved = linear::solve(design, (count, loss), &start, task.penalty, stopping, control)?;
        let mut functions = Functions::default();
        for (point, certificate) in solved {
            for coefficients in point.coefficients.chunks(design.width()) {
                functions.weights.push(coefficients[..design.width() - 1].to_vec());
                functions.intercepts.push(design.intercept(coefficients));
            }
            functions.certificates.push(certificate);
        }
        Ok(functions)
    }

    /// The earlier model's coefficients, if they are of use.
    fn start(&self, centre: f64) -> Vec<f64> {
        let Some((model, Basis::Primal { weights, .. })) =
            self.task.start.map(|model| (model, model.basis()))
        else {
            return Vec::new();
        };
        let functions = model.functions();
        if weights.columns() != self.task.samples.columns()
            || functions.iter().any(|function| function.intercept == ABSENT)
        {
            return Vec::new();
        }
        let of_function = |(k, function): (usize, &DecisionFunction)| {
            let used = self.columns.iter().map(|&column| weights.row(k).get(column as usize));
            self.design.coefficients(&Vec::from_iter(used), function.intercept - centre)
        };
        functions.iter().enumerate().flat_map(of_function).collect()
    }
}
