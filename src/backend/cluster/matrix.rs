//! The workers as a kernel matrix: they compute the sums, and the coordinator the blocks.

use super::link::{Assignment, Link, Needs};
use super::protocol::{Command, Preparation};
use crate::data::Origin;
use crate::error::Result;
use crate::kernel::{Evaluator, Kernel};
use crate::matrix::{
    BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms, diagonal_of, fill_block,
};

pub(super) struct RemoteMatrix<'a> {
    pub(super) link: Link<'a>,
    /// Only a guide for the solver. Each worker bounds the errors of its own sums.
    rounding: Rounding,
    costs: Costs,
}

impl<'a> RemoteMatrix<'a> {
    pub(super) fn new(link: Link<'a>, kernel: Kernel) -> Result<Self> {
        let assignments = link.assign_all();
        let prepare =
            |own: &Assignment| Command::Prepare { kernel: kernel.clone(), rows: own.rows.clone() };
        let answers: Vec<Preparation> = link.ask(&assignments, Needs::Rows, prepare)?;
        link.remember(kernel);
        let (mut factors, mut cost, mut suits_single) = (vec![0.0; link.len()], 0f64, true);
        for (own, answer) in assignments.iter().zip(answers).filter(|part| !part.0.rows.is_empty())
        {
            cost = cost.max(answer.costs.reuse);
            suits_single &= answer.suits_single;
            own.places
                .iter()
                .zip(answer.rounding)
                .for_each(|(&sample, factor)| factors[sample as usize] = factor);
        }
        Ok(Self {
            link,
            rounding: Rounding::new(factors, false, suits_single)?,
            costs: Costs::uniform(cost),
        })
    }
}

impl KernelMatrix for RemoteMatrix<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        let (features, control) = (self.link.features(samples)?, self.link.control);
        let rows = features.row_numbers();
        let evaluator =
            Evaluator::new(self.link.kernel(), features.subset(&rows), Origin::Zero, control)?.0;
        match out {
            BlockRows::Single(out) => {
                fill_block(&evaluator, features.subset(&rows), &rows, out, control)
            }
            BlockRows::Double(out) => {
                fill_block(&evaluator, features.subset(&rows), &rows, out, control)
            }
        }
    }

    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        self.link.broadcast(terms)?;
        let assignments = self.link.assign(columns.iter().copied());
        let question = |own: &Assignment| Command::Sum {
            precision,
            terms: terms.to_vec(),
            rows: own.rows.clone(),
        };
        let answers: Vec<Sums> = self.link.ask(&assignments, Needs::Kernel, question)?;
        let mut sums = Sums::zeros(columns.len());
        for (own, found) in assignments.iter().zip(answers) {
            own.places
                .iter()
                .enumerate()
                .for_each(|(k, &place)| sums.add(place as usize, &found, k));
        }
        Ok(sums)
    }

    /// The coordinator computes these, so the workers' rounding factors do not apply.
    fn diagonal(&self, samples: &[u32]) -> Result<Sums> {
        let (features, control) = (self.link.features(samples)?, self.link.control);
        let rows = features.row_numbers();
        let (evaluator, factors) =
            Evaluator::new(self.link.kernel(), features.subset(&rows), Origin::Zero, control)?;
        let block = |rows: &[u32], out: BlockRows| {
            let BlockRows::Double(out) = out else { unreachable!("a diagonal is in f64") };
            fill_block(&evaluator, features.subset(rows), rows, out, control)
        };
        diagonal_of(&rows, block, |row| factors[row as usize], evaluator.errors_are_relative())
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    fn costs(&self) -> Costs {
        self.costs
    }
}
