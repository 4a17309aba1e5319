//! The problems on a training set: one for each decision function of the model.

use super::set::TrainingSet;
use crate::formulation::{Formulation, Problem};
use crate::model::{ABSENT, Split};

/// What there is to do for one decision function.
pub(crate) enum Posed {
    Problem(Problem),
    /// A class of the split has no weight, so the function is this constant, by which it loses.
    Constant(f64),
}

impl TrainingSet {
    pub(crate) fn splits(&self) -> Vec<Split> {
        let only = Split { positive: 0, negative: None };
        self.classes.as_ref().map_or(vec![only], |classes| classes.splits().collect())
    }

    pub(crate) fn pose(
        &self,
        formulation: Formulation,
        Split { positive, negative }: Split,
    ) -> Posed {
        let absent = |class: usize| self.is_absent(class);
        let classes = match negative {
            Some(negative) if absent(positive) || absent(negative) => {
                return Posed::Constant(f64::from(absent(negative)) - f64::from(absent(positive)));
            }
            None if absent(positive) => return Posed::Constant(ABSENT),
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
        Posed::Problem(if problem.weights.contains(&0.0) {
            problem.subset(weighted)
        } else {
            problem
        })
    }
}
