//! The same classifier with its classes numbered in another order.

use super::{Classes, DecisionFunction, Model, Parts, class_spans, pairs};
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
    /// Every pair votes as before, even on a decision of zero. A tie between the totals of the
    /// votes goes to the lowest of the new numbers.
    pub fn renumbered(&self, order: &[usize]) -> Result<Self> {
        let old = self.parts();
        let classes = old.classes.as_ref().filter(|c| c.len() == 2 || c.is_paired());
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
        let machine = |(a, b): (usize, usize)| {
            let (a, b) = (order[a], order[b]);
            let mut machine = old.machines[classes.pair_number(a.min(b), a.max(b))].clone();
            machine.terms.iter_mut().for_each(|term| term.0 = places[term.0 as usize]);
            machine.terms.sort_by_key(|term| term.0);
            if a > b {
                machine.negate();
                machine.intercept -= tied_side * machine.tie_margin();
            }
            machine
        };
        Ok(Self::new(Parts {
            classes: Some(Classes {
                multiclass: classes.multiclass,
                present: order.iter().map(|&class| classes.present[class]).collect(),
                support_counts: order.iter().map(|&class| classes.support_counts[class]).collect(),
            }),
            support: vectors.iter().map(|&vector| old.support[vector as usize]).collect(),
            basis: old.basis.as_ref().map(|(kernel, matrix)| (*kernel, matrix.select(&vectors))),
            machines: pairs(len).map(machine).collect(),
            ..*old
        }))
    }
}
