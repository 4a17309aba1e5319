//! The same classifier with its classes numbered in another order.

use super::{Basis, Classes, DecisionFunction, Expansion, Model, Support, class_spans, pairs};
use crate::error::{Result, ensure, invalid};

impl DecisionFunction {
    /// How far the intercept must move to put a decision of exactly zero on one side, whatever
    /// program computes it. It is as small as the rounding of the decision itself.
    ///
    /// At a tie the sum of the terms cancels the intercept, so the margin is a few dozen roundoffs
    /// of the intercept. If that is zero, the margin is a term whose kernel value just underflows
    /// here, and may not elsewhere. Moving by it one way and then back restores the intercept.
    pub(crate) fn tie_margin(&self) -> f64 {
        const UNDERFLOW: f64 = f64::MIN_POSITIVE * (1u64 << 39) as f64;
        let largest = self.terms.iter().map(|term| term.1.abs()).fold(0.0, f64::max);
        let rounding = 64.0 * f64::EPSILON * self.intercept.abs();
        rounding.max(UNDERFLOW * largest).max(f64::MIN_POSITIVE)
    }

    /// Exchanges its positive and its negative class.
    fn negate(&mut self) {
        self.terms.iter_mut().for_each(|term| term.1 = -term.1);
        self.intercept = -self.intercept;
        if let Some(sigmoid) = &mut self.sigmoid {
            sigmoid.offset = -sigmoid.offset;
        }
    }
}

impl Model {
    /// The one-vs-one classifier whose class k is this one's class `order[k]`.
    ///
    /// It predicts the same classes, ties included.
    pub fn renumbered(&self, order: &[usize]) -> Result<Self> {
        let classes = self
            .classes()
            .filter(|c| (c.len() == 2 || c.is_paired()) && !c.support_counts.is_empty());
        let classes = classes.ok_or_else(|| invalid!("it is not a one-vs-one classifier"))?;
        let len = classes.len();
        ensure!(
            order.len() == len && (0..len).all(|class| order.contains(&class)),
            "the order must list each of the {len} classes once"
        );
        let spans = class_spans(&classes.support_counts);
        let vectors = Vec::from_iter(order.iter().flat_map(|&class| spans[class].clone()));
        let mut places = vec![0; vectors.len()];
        (0..).zip(&vectors).for_each(|(place, &vector)| places[vector as usize] = place);

        // A zero goes to the lower class, which is the positive one unless there are only two.
        let tied_side = if len == 2 { -1.0 } else { 1.0 };
        let function = |(a, b): (usize, usize)| {
            let (a, b) = (order[a], order[b]);
            let mut function = self.functions[classes.pair_number(a.min(b), a.max(b))].clone();
            function.terms.iter_mut().for_each(|term| term.0 = places[term.0 as usize]);
            function.terms.sort_by_key(|term| term.0);
            if a > b {
                function.negate();
                function.intercept -= tied_side * function.tie_margin();
            }
            function
        };
        let functions = Vec::from_iter(pairs(len).map(function));
        let new_number = |rank: usize| {
            let class = classes.tie_order.get(rank).map_or(rank, |&class| class as usize);
            order.iter().take_while(|&&other| other != class).count() as u32
        };
        // Two classes cannot tie in their votes.
        let tie_order = Some(Vec::from_iter((0..len).map(new_number)))
            .filter(|order| len > 2 && !order.is_sorted());
        let classes = Classes {
            multiclass: classes.multiclass,
            present: order.iter().map(|&class| classes.present[class]).collect(),
            support_counts: order.iter().map(|&class| classes.support_counts[class]).collect(),
            tie_order: tie_order.unwrap_or_default(),
        };
        let basis = match self.basis.expansion() {
            Some(old) => Basis::of(
                Expansion { kernel: old.kernel.clone(), vectors: old.vectors.select(&vectors)? },
                &functions,
            )?,
            None => Basis::Precomputed,
        };
        let rows =
            |old: &Support| vectors.iter().map(|&vector| old.rows[vector as usize]).collect();
        let support = self.support().map(|old| Support { rows: rows(old), ..*old });
        Self::new(self.formulation, Some(classes), functions, basis, support)?
            .after(self.steps.clone())
    }
}
