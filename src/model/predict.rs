//! Decision values, labels and probabilities, streamed a panel of queries at a time.

use super::Model;
use super::classes::{Lanes, winner};
use super::expansion::{Expansion, Summer};
use crate::control::Control;
use crate::data::{Matrix, PANEL, zeros};
use crate::error::{Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::kernel::{Kernel, Scratch};
use crate::parallel;
use crate::simd::Real;

/// What to predict for.
#[derive(Clone, Copy)]
pub enum Queries<'a> {
    /// Samples, for a model with its own kernel.
    Samples(&'a Matrix<'a>),
    /// Each query's kernel values against every training row.
    AgainstTraining(&'a Matrix<'a>),
    /// Each query's kernel values against the support vectors.
    AgainstSupport(&'a Matrix<'a>),
}

/// What to compute for each query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    /// Each machine's decision value, which is also a regression's prediction.
    Decisions,
    /// A score for each class: the votes of pairs and their confidence, or one-vs-rest decisions.
    Scores,
    /// The class number; for one class, 1 inside and −1 outside. A tied vote goes to the lowest.
    Labels,
    /// The class number with the highest score.
    HighestScore,
    /// The probability of each class.
    Probabilities,
}

impl Model {
    /// The numbers that [`Self::predict`] gives for each query.
    pub fn width(&self, output: Output) -> Result<usize> {
        let one_class = matches!(self.parts.formulation, Formulation::OneClass { .. });
        let calibrated = self.parts.machines.iter().all(|machine| machine.sigmoid.is_some());
        match (output, &self.parts.classes) {
            (Output::Decisions, _) => Ok(self.parts.machines.len()),
            (Output::Labels, None) if one_class => Ok(1),
            (Output::Labels | Output::HighestScore, Some(_)) => Ok(1),
            (Output::Scores, Some(classes)) => Ok(classes.len()),
            (Output::Probabilities, Some(classes)) if calibrated => Ok(classes.len()),
            _ => Err(invalid!("this model was not fitted to give {output:?}")),
        }
    }

    /// The `output` of each query, row after row. Values have the accuracy of `f64`.
    pub fn predict(&self, queries: Queries, output: Output, control: &Control) -> Result<Vec<f64>> {
        let (Queries::Samples(matrix)
        | Queries::AgainstTraining(matrix)
        | Queries::AgainstSupport(matrix)) = queries;
        let (found, expected) = (matrix.columns(), self.query_width(queries)?);
        ensure!(found == expected, "X has {found} features, but the model expects {expected}");
        let (rows, width) = (Vec::from_iter(0..matrix.rows() as u32), self.width(output)?);
        let mut out = zeros(rows.len(), width)?;
        let terms = || self.parts.machines.iter().map(|machine| machine.terms.len()).sum::<usize>();
        let basis = self.parts.basis.as_ref().filter(|_| matches!(queries, Queries::Samples(_)));
        let expansion = basis.map(|(kernel, vectors)| {
            (self.expansion.get_or_init(|| Expansion::new(&self.parts, *kernel, vectors)), vectors)
        });
        let cost = expansion.map_or_else(|| 16 * terms(), |(expansion, _)| expansion.cost(matrix));
        let job = Job { model: self, queries, matrix, expansion, output, width, cost, control };
        let threads_help = rows.len() > PANEL;
        parallel::run(
            control,
            if threads_help { (rows.len() * cost) as f64 } else { 0.0 },
            || {
                matrix.check_finite()?;
                basis.map_or(Ok(()), |(kernel, _)| kernel.check_domain(matrix))?;
                job.run(&rows, &mut out)
            },
        )?;
        Ok(out)
    }

    fn query_width(&self, queries: Queries) -> Result<usize> {
        match (queries, &self.parts.basis) {
            (Queries::Samples(_), Some((_, vectors))) => Ok(vectors.columns()),
            (Queries::Samples(_), None) => Err(invalid!("this model needs kernel values")),
            (Queries::AgainstTraining(_), _) => Ok(self.parts.training_rows),
            (Queries::AgainstSupport(_), _) => Ok(self.parts.support.len().max(1)),
        }
    }
}

struct Job<'a> {
    model: &'a Model,
    queries: Queries<'a>,
    matrix: &'a Matrix<'a>,
    expansion: Option<(&'a Expansion, &'a Matrix<'a>)>,
    output: Output,
    width: usize,
    cost: usize,
    control: &'a Control<'a>,
}

impl Job<'_> {
    fn run(&self, rows: &[u32], out: &mut [f64]) -> Result<()> {
        let Some((Expansion::Kernel(kernel), vectors)) = self.expansion else {
            return self.exactly(rows, out);
        };
        let screens = self.output == Output::Labels && rows.len() >= 8;
        let Some(rough) = kernel.rough.as_ref().filter(|_| screens) else {
            return self.exactly(rows, out);
        };
        let sum = kernel.summer(rough, vectors, self.control)?;
        self.for_each_panel(rows, out, |rows, sums, scratch, out| {
            let panel = (self.matrix, rows);
            sum(panel, sums, scratch)?;
            self.screen(&kernel.error_bounds(rough, panel, sums), sums, out);
            Ok(())
        })?;
        let close: Vec<u32> =
            rows.iter().copied().filter(|&row| out[row as usize].is_nan()).collect();
        let mut labels = vec![0.0; close.len()];
        self.exactly(&close, &mut labels)?;
        close.iter().zip(labels).for_each(|(&row, label)| out[row as usize] = label);
        Ok(())
    }

    fn for_each_panel<T: Real>(
        &self,
        rows: &[u32],
        out: &mut [f64],
        work: impl Fn(&[u32], &mut [Lanes], &mut Scratch<T>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        let len = parallel::task_len(self.cost).max(rows.len() / 64).next_multiple_of(PANEL);
        parallel::map(rows.chunks(len).zip(out.chunks_mut(len * self.width)), |(rows, out)| {
            let mut scratch = Scratch::default();
            let mut sums = vec![[0.0; PANEL]; self.model.parts.machines.len()];
            for (rows, out) in rows.chunks(PANEL).zip(out.chunks_mut(PANEL * self.width)) {
                self.control.check()?;
                work(rows, &mut sums, &mut scratch, out)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    fn exactly(&self, rows: &[u32], out: &mut [f64]) -> Result<()> {
        let sum: Summer<f64> = match self.expansion {
            _ if rows.is_empty() => return Ok(()),
            Some((expansion, vectors)) => expansion.summer(vectors, self.control)?,
            None => Box::new(|(_, rows), sums, _| {
                self.sum_kernel_values(rows, sums);
                Ok(())
            }),
        };
        self.for_each_panel(rows, out, |rows, sums, scratch, out| {
            sum((self.matrix, rows), sums, scratch)?;
            self.add_intercepts(sums);
            sums.iter().try_for_each(|values| Kernel::check_finite(&values[..rows.len()]))?;
            self.read(sums, out)
        })
    }

    fn sum_kernel_values(&self, rows: &[u32], sums: &mut [Lanes]) {
        let parts = &self.model.parts;
        let column = |vector: u32| match self.queries {
            Queries::AgainstTraining(_) => parts.support[vector as usize] as usize,
            _ => vector as usize,
        };
        for (lane, &row) in rows.iter().enumerate() {
            let row = self.matrix.row(row as usize);
            for (machine, sums) in parts.machines.iter().zip(&mut *sums) {
                sums[lane] = machine.terms.iter().map(|&(k, c)| c * row.get(column(k))).sum();
            }
        }
    }

    fn add_intercepts(&self, sums: &mut [Lanes]) {
        for (machine, sums) in self.model.parts.machines.iter().zip(sums) {
            sums.iter_mut().for_each(|sum| *sum += machine.intercept);
        }
    }

    /// Turns a panel's decision values into its output.
    fn read(&self, decisions: &[Lanes], out: &mut [f64]) -> Result<()> {
        let parts = &self.model.parts;
        let scores = match (&parts.classes, self.output) {
            (None, _) | (_, Output::Decisions | Output::Probabilities) => Vec::new(),
            (Some(classes), output) => {
                classes.scores(decisions, output != Output::Labels, |_, _| 0.0)
            }
        };
        for (lane, out) in out.chunks_mut(self.width).enumerate() {
            let mut copy = |table: &[Lanes]| {
                out.iter_mut().zip(table).for_each(|(out, values)| *out = values[lane]);
            };
            match (self.output, &parts.classes) {
                (Output::Decisions, _) => copy(decisions),
                (Output::Scores, _) => copy(&scores),
                (Output::Probabilities, Some(classes)) => {
                    self.control.check()?;
                    classes.probabilities(&parts.machines, (decisions, lane), out);
                }
                (_, Some(_)) => out[0] = winner(&scores, lane) as f64,
                (_, None) => out[0] = if decisions[0][lane] >= 0.0 { 1.0 } else { -1.0 },
            }
        }
        Ok(())
    }

    /// Writes the labels that hold whichever way the `f32` sums were rounded, and NaN for the rest.
    fn screen(&self, bounds: &[Lanes], sums: &mut [Lanes], out: &mut [f64]) {
        self.add_intercepts(sums);
        let Some(classes) = &self.model.parts.classes else {
            for ((out, decision), bound) in out.iter_mut().zip(sums[0]).zip(bounds[0]) {
                *out = if decision.abs() > bound { decision.signum() } else { f64::NAN };
            }
            return;
        };
        let least = classes.scores(sums, false, |machine, lane| -bounds[machine][lane]);
        let most = classes.scores(sums, false, |machine, lane| bounds[machine][lane]);
        for (lane, out) in out.iter_mut().enumerate() {
            let best = winner(&least, lane);
            let beaten = |class: usize| match class.cmp(&best) {
                std::cmp::Ordering::Less => most[class][lane] < least[best][lane],
                std::cmp::Ordering::Equal => true,
                std::cmp::Ordering::Greater => most[class][lane] <= least[best][lane],
            };
            let sure = bounds.iter().all(|bounds| bounds[lane].is_finite());
            *out = if sure && (0..classes.len()).all(beaten) { best as f64 } else { f64::NAN };
        }
    }
}
