//! How a classifier's machines relate to its classes.

use std::ops::Range;

use super::DecisionFunction;
use crate::calibration::couple;
use crate::data::PANEL;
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
    /// The number of support vectors of each.
    pub support_counts: Vec<u32>,
}

/// A number for each query of a panel.
pub(super) type Lanes = [f64; PANEL];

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

    /// The positive and the negative class of each machine, where `None` is all the others.
    pub fn machines(&self) -> Box<dyn Iterator<Item = (usize, Option<usize>)>> {
        let len = self.len();
        match self.multiclass {
            _ if len == 2 => Box::new([(1, Some(0))].into_iter()),
            Multiclass::OneVsRest => Box::new((0..len).map(|class| (class, None))),
            Multiclass::OneVsOne => Box::new(pairs(len).map(|(a, b)| (a, Some(b)))),
        }
    }

    /// A score for each class, such that the first of the highest wins. Pairs give their votes
    /// and, with `confidence`, less than a third of a vote for the size of their decisions.
    ///
    /// Each decision is first moved by `lean(machine, lane)` in favour of the class being scored.
    #[inline(always)]
    pub(crate) fn scores(
        &self,
        decisions: &[Lanes],
        confidence: bool,
        lean: impl Fn(usize, usize) -> f64,
    ) -> Vec<Lanes> {
        let mut scores = vec![[0.0; PANEL]; self.len()];
        let mut sizes = vec![[0.0; PANEL]; if confidence { self.len() } else { 0 }];
        let machines = self.machines().zip(decisions).enumerate();
        vectorized!(_ => for (k, ((positive, negative), values)) in machines {
            let sides = [Some((positive, 1.0)), negative.map(|negative| (negative, -1.0))];
            for (class, sign) in sides.into_iter().flatten() {
                for (lane, score) in scores[class].iter_mut().enumerate() {
                    let value = sign * values[lane] + lean(k, lane);
                    *score += if negative.is_some() { f64::from(value > 0.0) } else { value };
                }
                if confidence && negative.is_some() {
                    for (size, value) in sizes[class].iter_mut().zip(values) {
                        *size += sign * value;
                    }
                }
            }
            // A tied pair votes for its lower class.
            if let Some(negative) = negative {
                for (lane, score) in scores[positive.min(negative)].iter_mut().enumerate() {
                    *score += f64::from((values[lane] == 0.0) & (lean(k, lane) == 0.0));
                }
            }
        });
        for (score, size) in scores.as_flattened_mut().iter_mut().zip(sizes.as_flattened()) {
            *score += size / (3.0 * (size.abs() + 1.0));
        }
        scores
    }

    /// The class probabilities of the query in one lane. Every machine must be calibrated.
    pub(super) fn probabilities(
        &self,
        machines: &[DecisionFunction],
        (decisions, lane): (&[Lanes], usize),
        out: &mut [f64],
    ) {
        let positive =
            |k: usize| machines[k].sigmoid.unwrap_or_default().probability(decisions[k][lane]);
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

/// The pairs a < b of `len` classes, in the order of their machines.
pub(crate) fn pairs(len: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).flat_map(move |a| (a + 1..len).map(move |b| (a, b)))
}

/// The support vectors of each class, which lie together, from their `counts`.
pub(crate) fn class_spans(counts: &[u32]) -> Vec<Range<u32>> {
    let span = |end: &mut u32, &count| Some(std::mem::replace(end, *end + count)..*end);
    counts.iter().scan(0, span).collect()
}

/// The first class with the highest score in a lane.
pub(crate) fn winner(scores: &[Lanes], lane: usize) -> usize {
    (1..scores.len()).fold(0, |best, k| if scores[k][lane] > scores[best][lane] { k } else { best })
}
