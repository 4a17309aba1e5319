//! The workers as a kernel source: they compute the sums, and the coordinator the blocks.

use super::link::{Hand, Link, Needs};
use super::protocol::{Command, Preparation};
use crate::data::{Origin, moments};
use crate::error::Result;
use crate::gram::{Gram, Precision, Source, fill_block};
use crate::kernel::{Evaluator, Family, Kernel};
use crate::simd::Real;

impl<'a> Link<'a> {
    /// Checks the workers' data, and returns the variance of its entries under these weights.
    pub(crate) fn survey(&self, weights: &[f64]) -> Result<f64> {
        let hands = self.deal_all();
        let weights_of = |hand: &Hand| -> Vec<f64> {
            hand.places.iter().map(|&sample| weights[sample as usize]).collect()
        };
        let answers: Vec<(f64, f64)> = self.ask(&hands, Needs::Rows, |hand| Command::Survey {
            rows: hand.rows.clone(),
            weights: weights_of(hand),
        })?;
        let totals = hands.iter().map(|hand| weights_of(hand).iter().sum::<f64>());
        let parts = Vec::from_iter(answers.into_iter().zip(totals).filter(|part| part.1 > 0.0));
        // The law of total variance: the mean of the variances, plus the variance of the means.
        let within = moments(parts.iter().map(|&((_, variance), total)| (variance, total))).0;
        let between = moments(parts.iter().map(|&((mean, _), total)| (mean, total))).1;
        Ok(within + between * between)
    }

    pub(crate) fn source(&'a self, kernel: Kernel) -> Result<Source<'a>> {
        let hands = self.deal_all();
        let prepare = |hand: &Hand| Command::Prepare { kernel, rows: hand.rows.clone() };
        let answers: Vec<Preparation> = self.ask(&hands, Needs::Rows, prepare)?;
        self.remember(kernel);
        let (mut rounding, mut cost, mut suits_single) = (vec![0.0; self.len()], 0, true);
        for (hand, answer) in hands.iter().zip(answers) {
            cost = cost.max(answer.cost);
            suits_single &= answer.suits_single || hand.rows.is_empty();
            for (&sample, factor) in hand.places.iter().zip(answer.rounding) {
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
        self.teach(terms)?;
        let precision = if size_of::<T>() == 4 { Precision::Single } else { Precision::Double };
        let hands = self.deal(columns.iter().copied());
        let answers: Vec<Vec<f64>> = self.ask(&hands, Needs::Kernel, |hand| Command::Sum {
            precision,
            terms: terms.to_vec(),
            rows: hand.rows.clone(),
        })?;
        for (hand, found) in hands.iter().zip(answers) {
            hand.places.iter().zip(found).for_each(|(&place, sum)| sums[place as usize] += sum);
        }
        Ok(())
    }
}
