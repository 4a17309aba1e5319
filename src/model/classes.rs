//! How a classifier's decision functions relate to its classes.

use std::ops::Range;

use super::DecisionFunction;
use crate::calibration::couple;
use crate::simd::vectorized;

/// How more than two classes are split into two-class problems.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Multiclass {
    /// A machine for each pair of classes; they vote.
    OneVsOne,
    /// A machine for each class against all others; the highest wins.
    OneVsRest,
}

/// The classes of a classifier, numbered from zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Classes {
    /// How they are split.
    pub multiclass: Multiclass,
    /// Whether each had any weight in training. An absent class is never predicted.
    pub present: Vec<bool>,
    /// The number of vectors of each. It is empty if the vectors belong to no class.
    pub support_counts: Vec<u32>,
    /// The classes in the order in which they win a tie. If it is empty, the lowest wins.
    pub tie_order: Vec<u32>,
}

/// The two sides of one decision function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Split {
    /// The class that a positive value stands for.
    pub positive: usize,
    /// The class that it is set against, or `None` for all the others.
    pub negative: Option<usize>,
}

impl Classes {
    pub(crate) fn len(&self) -> usize {
        self.present.len()
    }

    pub(crate) fn is_paired(&self) -> bool {
        self.multiclass == Multiclass::OneVsOne && self.len() > 2
    }

    /// The place of the classes a < b among the [`pairs`].
    pub(super) fn pair_number(&self, a: usize, b: usize) -> usize {
        a * (2 * self.len() - a - 1) / 2 + b - a - 1
    }

    /// The split of each decision function.
    pub fn splits(&self) -> Box<dyn Iterator<Item = Split>> {
        let (len, pair) =
            (self.len(), |(positive, negative)| Split { positive, negative: Some(negative) });
        match self.multiclass {
            _ if len == 2 => Box::new([pair((1, 0))].into_iter()),
            Multiclass::OneVsRest => {
                Box::new((0..len).map(|positive| Split { positive, negative: None }))
            }
            Multiclass::OneVsOne => Box::new(pairs(len).map(pair)),
        }
    }

    /// From a table of decision values with so many `lanes`, one of each class's votes. Against the
    /// rest, a class's "votes" are its decision value.
    ///
    /// The decision at each place in the table is first moved by `lean(place)` in favour of the
    /// class whose votes are being counted.
    #[inline(always)]
    pub(crate) fn votes(
        &self,
        decisions: &[f64],
        lanes: usize,
        lean: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let mut votes = vec![0.0; self.len() * lanes];
        let functions = (0..).step_by(lanes).zip(self.splits().zip(decisions.chunks_exact(lanes)));
        vectorized!(_ => for (first, (Split { positive, negative }, values)) in functions {
            let Some(negative) = negative else {
                for (lane, (votes, value)) in votes[positive * lanes..].iter_mut().zip(values).enumerate() {
                    *votes = value + lean(first + lane);
                }
                continue;
            };
            // A tied pair votes for its lower class.
            let sign = if positive < negative { 1.0 } else { -1.0 };
            for (lane, (votes, value)) in votes[positive.min(negative) * lanes..].iter_mut().zip(values).enumerate() {
                *votes += f64::from(sign * value + lean(first + lane) >= 0.0);
            }
            for (lane, (votes, value)) in votes[positive.max(negative) * lanes..].iter_mut().zip(values).enumerate() {
                *votes += f64::from(lean(first + lane) - sign * value > 0.0);
            }
        });
        votes
    }

    /// The [`Self::votes`], where pairs also add less than a third of a vote for the size of their
    /// decisions. That breaks ties, and changes no other order.
    pub(crate) fn scores(&self, decisions: &[f64], lanes: usize) -> Vec<f64> {
        let (mut scores, mut sizes) =
            (self.votes(decisions, lanes, |_| 0.0), vec![0.0; self.len() * lanes]);
        vectorized!(_ => for (Split { positive, negative }, values) in self.splits().zip(decisions.chunks_exact(lanes)) {
            for (class, sign) in negative.into_iter().flat_map(|negative| [(positive, 1.0), (negative, -1.0)]) {
                sizes[class * lanes..].iter_mut().zip(values).for_each(|(size, value)| *size += sign * value);
            }
        });
        scores
            .iter_mut()
            .zip(sizes)
            .for_each(|(score, size): (_, f64)| *score += size / (3.0 * (size.abs() + 1.0)));
        scores
    }

    /// The winner in one lane of a table of votes or scores.
    pub(crate) fn winner(&self, scores: &[f64], lanes: usize, lane: usize) -> usize {
        self.first_highest(|class| scores[class * lanes + lane])
    }

    /// Of the classes with the highest score, the first in the tie order.
    #[inline(always)]
    pub(super) fn first_highest(&self, score: impl Fn(usize) -> f64) -> usize {
        let class = |rank: usize| self.tie_order.get(rank).map_or(rank, |&class| class as usize);
        (1..self.len())
            .map(class)
            .fold(class(0), |best, class| if score(class) > score(best) { class } else { best })
    }

    /// The class probabilities of one query, given its `decision` by each calibrated function.
    pub(super) fn probabilities(
        &self,
        functions: &[DecisionFunction],
        decision: impl Fn(usize) -> f64,
        out: &mut [f64],
    ) {
        let positive = |k: usize| functions[k].sigmoid.unwrap_or_default().probability(decision(k));
        let len = self.len();
        if len == 2 {
            return out.copy_from_slice(&[1.0 - positive(0), positive(0)]);
        }
        let present: Vec<usize> = (0..len).filter(|&class| self.present[class]).collect();
        let shares = if self.is_paired() {
            couple(present.len(), |i, j| positive(self.pair_number(present[i], present[j])))
        } else {
            present.iter().map(|&class| positive(class).max(f64::MIN_POSITIVE)).collect()
        };
        let total: f64 = shares.iter().sum();
        present.iter().zip(shares).for_each(|(&class, share)| out[class] = share / total);
    }
}

/// The pairs a < b of `len` classes, in the order of their functions.
pub(crate) fn pairs(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).flat_map(move |a| (a + 1..len).map(move |b| (a, b)))
}

/// The support vectors of each class, which lie together, from their `counts`.
pub(crate) fn class_spans(counts: &[u32]) -> Vec<Range<u32>> {
    let span = |end: &mut u32, &count| Some(std::mem::replace(end, *end + count)..*end);
    counts.iter().scan(0, span).collect()
}
