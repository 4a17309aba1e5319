//! Fitting a linear machine, and predicting with one.

use super::task::{Labels, check_values, check_weights};
use crate::control::Control;
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::formulation::{Formulation, Proof};
use crate::linear::{self, CrammerSinger, Design, Intercept, Penalty, Point, Stopping, Tube};
use crate::model::{ABSENT, LinearModel};
use crate::parallel;

/// Problems with up to this many stored values are solved to machine precision.
const SMALL_PROBLEM: usize = 8192;
/// The most weights that a model may have, over all classes.
const MOST_WEIGHTS: usize = 1 << 29;

/// What a linear machine is to predict, and at what loss.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each variant's formula defines its fields")]
pub enum LinearLoss<'a> {
    /// max(0, 1 − y z), or its square, for each class against the rest.
    Hinge { labels: Labels<'a>, squared: bool },
    /// maxₖ (zₖ + \[k ≠ y\]) − z_y, for all classes at once. Its penalty must be L2.
    CrammerSinger { labels: Labels<'a> },
    /// max(0, |y − z| − ε), or its square.
    Tube { values: &'a [f64], epsilon: f64, squared: bool },
}

/// A linear model to fit: it minimises penalty(w) + C Σ weight × loss.
#[derive(Clone, Copy)]
pub struct LinearTask<'a> {
    /// The samples.
    pub samples: &'a Matrix<'a>,
    /// Their targets and loss. Only the labels and class weights of [`Labels`] are used.
    pub loss: LinearLoss<'a>,
    /// Weight k is k copies of a sample, and weight 0 is its absence.
    pub weights: Option<&'a [f64]>,
    /// The cost of a unit of loss.
    pub c: f64,
    /// The penalty on the weights.
    pub penalty: Penalty,
    /// How the intercept is found.
    pub intercept: Intercept,
    /// An earlier model to start from, where that helps. It is ignored if its shape differs.
    pub start: Option<&'a LinearModel>,
}

impl LinearTask<'_> {
    /// Trains until each machine's duality gap is at most `tol` times its objective.
    pub fn fit(&self, tol: f64, max_iter: Option<u64>, control: &Control) -> Result<LinearModel> {
        self.check(tol)?;
        let stored = self.samples.rows() * self.samples.row_len();
        parallel::run(control, 50.0 * stored as f64, || {
            self.samples.check_finite()?;
            let rows: Vec<u32> =
                (0..self.samples.rows() as u32).filter(|&row| self.cost(row) > 0.0).collect();
            ensure!(!rows.is_empty(), "all sample weights are zero, or those of their class");
            let design = Design::new(self.samples, &rows, self.intercept);
            let aim = if stored <= SMALL_PROBLEM { tol.min(1e-14) } else { tol };
            let stopping = Stopping { tol, aim, max_iter: max_iter.unwrap_or(u64::MAX) };
            match self.loss {
                LinearLoss::Tube { values, epsilon, squared } => {
                    self.regress(&design, &rows, (values, epsilon, squared), stopping, control)
                }
                LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels } => {
                    self.classify(&design, &rows, labels, stopping, control)
                }
            }
        })
    }

    fn check(&self, tol: f64) -> Result<()> {
        let rows = self.samples.rows();
        ensure!(tol > 0.0 && tol.is_finite(), "tol must be positive, got {tol}");
        ensure!(rows > 0, "X has 0 samples, but a fit needs at least 1");
        self.weights.map_or(Ok(()), |weights| check_weights("sample_weight", weights, rows))?;
        if let Intercept::Penalised(value) = self.intercept {
            ensure!(
                value > 0.0 && value < 1e100,
                "intercept_scaling must be positive, got {value}"
            );
        }
        let (epsilon, outputs) = match self.loss {
            LinearLoss::Tube { values, epsilon, .. } => {
                (check_values(values, rows).map(|_| epsilon)?, 1)
            }
            LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels } => {
                labels.check(rows)?;
                (0.0, Some(labels.class_weights.len()).filter(|&classes| classes > 2).unwrap_or(1))
            }
        };
        let joint = matches!(self.loss, LinearLoss::CrammerSinger { .. });
        ensure!(!joint || self.penalty == Penalty::L2, "Crammer-Singer needs the L2 penalty");
        let size = self.samples.columns().max(if joint { 4 * rows } else { 0 });
        ensure!(
            outputs * size <= MOST_WEIGHTS,
            "X and y need {outputs} x {size} coefficients, and the limit is {MOST_WEIGHTS}; drop \
             empty columns, or if y is a quantity use a regressor such as LinearSVR"
        );
        ensure!(self.c.is_finite(), "C must be finite, got {}", self.c);
        Formulation::Svr { c: self.c, epsilon }.check()
    }

    /// C times a row's weight; zero if its class has no weight.
    fn cost(&self, row: u32) -> f64 {
        let present = match self.loss {
            LinearLoss::Tube { .. } => true,
            LinearLoss::Hinge { labels, .. } | LinearLoss::CrammerSinger { labels } => {
                labels.class_weights[labels.labels[row as usize] as usize] > 0.0
            }
        };
        self.c * f64::from(present) * self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    /// The earlier model's coefficients, for targets measured from `centre`.
    fn start(&self, design: &Design, centre: f64) -> Vec<f64> {
        let features = self.samples.columns();
        let usable = self.start.filter(|model| {
            model.weights.len() == model.intercepts.len() * features
                && !model.intercepts.contains(&ABSENT)
        });
        let outputs = usable
            .into_iter()
            .flat_map(|model| model.weights.chunks(features).zip(&model.intercepts));
        outputs
            .flat_map(|(weights, intercept)| design.coefficients(weights, intercept - centre))
            .collect()
    }

    fn regress(
        &self,
        design: &Design,
        rows: &[u32],
        (values, epsilon, squared): (&[f64], f64, bool),
        stopping: Stopping,
        control: &Control,
    ) -> Result<LinearModel> {
        let samples = || rows.iter().map(|&row| (values[row as usize], self.cost(row)));
        let centre = if self.intercept == Intercept::Free {
            crate::formulation::moments(samples()).0
        } else {
            0.0
        };
        let loss =
            |_| Tube::regression(samples().map(|(y, cost)| (y - centre, cost)), epsilon, squared);
        let mut model = read(
            design,
            linear::solve(
                design,
                (1, loss),
                &self.start(design, centre),
                self.penalty,
                stopping,
                control,
            )?,
        );
        model.intercepts[0] += centre;
        Ok(model)
    }

    fn classify(
        &self,
        design: &Design,
        rows: &[u32],
        Labels { labels, class_weights, .. }: Labels,
        stopping: Stopping,
        control: &Control,
    ) -> Result<LinearModel> {
        let (classes, class_of) = (class_weights.len(), |row: u32| labels[row as usize] as usize);
        let mut seen = vec![false; classes];
        rows.iter().for_each(|&row| seen[class_of(row)] = true);
        let present: Vec<usize> = (0..classes).filter(|&class| seen[class]).collect();
        ensure!(classes > 1, "{}", super::task::ONE_CLASS);
        // Bagging can leave one class all the weight; the best machine then always predicts it.
        if let [only] = present[..] {
            let (weights, proofs) = (vec![0.0; self.samples.columns()], vec![Proof::default()]);
            let model = LinearModel {
                weights,
                intercepts: vec![if classes == 2 && only == 0 { -1.0 } else { 1.0 }],
                proofs,
            };
            return Ok(if classes == 2 { model } else { arrange(model, &seen) });
        }
        let weighted = |row: u32| self.cost(row) * class_weights[class_of(row)];
        let model = if let LinearLoss::Hinge { squared, .. } = self.loss {
            let positives = if classes == 2 { &[1] } else { &present[..] };
            control.report(|progress| progress.problems = positives.len());
            // As in LIBLINEAR, "the rest" has no class weight.
            let sample = |row: u32, positive: usize| match class_of(row) == positive {
                true => (1.0, weighted(row)),
                false => (-1.0, if classes == 2 { weighted(row) } else { self.cost(row) }),
            };
            let loss =
                |k: usize| Tube::hinge(rows.iter().map(|&row| sample(row, positives[k])), squared);
            read(
                design,
                linear::solve(
                    design,
                    (positives.len(), loss),
                    &self.start(design, 0.0),
                    self.penalty,
                    stopping,
                    control,
                )?,
            )
        } else {
            let sample =
                |&row: &u32| (present.partition_point(|&k| k < class_of(row)), weighted(row));
            let loss = |_| CrammerSinger {
                samples: rows.iter().map(sample).collect(),
                classes: present.len(),
            };
            read(
                design,
                linear::solve(
                    design,
                    (1, loss),
                    &self.start(design, 0.0),
                    self.penalty,
                    stopping,
                    control,
                )?,
            )
        };
        Ok(arrange(model, &seen))
    }
}

fn read(design: &Design, solved: Vec<(Point, Proof)>) -> LinearModel {
    let mut model = LinearModel::default();
    for (point, proof) in solved {
        for coefficients in point.coefficients.chunks(design.width()) {
            model.weights.extend(&coefficients[..design.width() - 1]);
            model.intercepts.push(design.intercept(coefficients));
        }
        model.proofs.push(proof);
    }
    model
}

/// Gives two classes one decision function, and an absent class one that never wins.
fn arrange(mut model: LinearModel, present: &[bool]) -> LinearModel {
    let features = model.weights.len() / model.intercepts.len();
    if let (2, &[first, second]) = (present.len(), &model.intercepts[..]) {
        let (firsts, seconds) = model.weights.split_at(features);
        model.weights = seconds.iter().zip(firsts).map(|(second, first)| second - first).collect();
        model.intercepts = vec![second - first];
    }
    for class in (0..present.len()).filter(|&class| !present[class]) {
        model.weights.splice(class * features..class * features, vec![0.0; features]);
        model.intercepts.insert(class, ABSENT);
    }
    model
}
