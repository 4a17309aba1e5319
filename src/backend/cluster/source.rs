//! The workers as a kernel source: they compute the sums, and the coordinator the blocks.

use super::link::{Assignment, Link, Needs};
use super::protocol::{Command, Preparation};
use crate::data::{Origin, moments};
use crate::error::Result;
use crate::kernel::{Evaluator, Family, Kernel};
use crate::matrix::{Gram, Precision, Source, fill_block};
use crate::simd::Real;

impl<'a> Link<'a> {
    /// Checks the workers' data, and returns the variance of its entries under these weights.
    pub(crate) fn survey(&self, weights: &[f64]) -> Result<f64> {
        let assignments = self.assign_all();
        let weights_of = |assignment: &Assignment| -> Vec<f64> {
            assignment.places.iter().map(|&sample| weights[sample as usize]).collect()
        };
        let answers: Vec<(f64, f64)> = self.ask(&assignments, Needs::Rows, |assignment| {
            Command::Survey { rows: assignment.rows.clone(), weights: weights_of(assignment) }
        })?;
        let totals =
            assignments.iter().map(|assignment| weights_of(assignment).iter().sum::<f64>());
        let parts = Vec::from_iter(answers.into_iter().zip(totals).filter(|part| part.1 > 0.0));
        // The law of total variance: the mean of the variances, plus the variance of the means.
        let within = moments(parts.iter().map(|&((_, variance), total)| (variance, total))).0;
        let between = moments(parts.iter().map(|&((mean, _), total)| (mean, total))).1;
        Ok(within + between * between)
    }

    pub(crate) fn source(&'a self, kernel: Kernel) -> Result<Source<'a>> {
        let assignments = self.assign_all();
        let prepare =
            |assignment: &Assignment| Command::Prepare { kernel, rows: assignment.rows.clone() };
        let answers: Vec<Preparation> = self.ask(&assignments, Needs::Rows, prepare)?;
        self.remember(kernel);
        let (mut rounding, mut cost, mut suits_single) = (vec![0.0; self.len()], 0, true);
        for (assignment, answer) in assignments.iter().zip(answers) {
            cost = cost.max(answer.cost);
            suits_single &= answer.suits_single || assignment.rows.is_empty();
            for (&sample, factor) in assignment.places.iter().zip(answer.rounding) {
                rounding[sample as usize] = factor;
            }
        }
        let mut source = Source::with(self, rounding)?;
        (source.cost, source.is_bounded) = (Some(cost), kernel.is_bounded());
        source.single = suits_single.then(|| Box::new(self) as _);
        source.coarse = (suits_single && kernel.family == Family::Rbf).then(|| Box::new(self) as _);
        Ok(source)
    }
}

impl<T: Real> Gram<T> for &Link<'_> {
    fn block(&self, samples: &[u32], out: &mut [&mut [T]]) -> Result<()> {
        let (features, rows) = (self.features(samples)?, Vec::from_iter(0..samples.len() as u32));
        let evaluator = Evaluator::new(self.kernel(), &features, &rows, Origin::Zero).0;
        fill_block(&evaluator, &features, (&rows, &rows), out, self.control)
    }

    fn accumulate(&self, terms: &[(u32, f64)], columns: &[u32], sums: &mut [f64]) -> Result<()> {
        self.broadcast(terms)?;
        let precision = if size_of::<T>() == 4 { Precision::Single } else { Precision::Double };
        let assignments = self.assign(columns.iter().copied());
        let answers: Vec<Vec<f64>> = self.ask(&assignments, Needs::Kernel, |assignment| {
            Command::Sum { precision, terms: terms.to_vec(), rows: assignment.rows.clone() }
        })?;
        for (assignment, found) in assignments.iter().zip(answers) {
            assignment
                .places
                .iter()
                .zip(found)
                .for_each(|(&place, sum)| sums[place as usize] += sum);
        }
        Ok(())
    }
}
