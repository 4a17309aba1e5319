//! From a gradient with error bounds to KKT bounds and a duality gap that hold for certain.

use super::gradient::SumFn;
use super::shrinking::Cohort;
use super::{Certified, Gradient, KktBounds, State, Totals, Variable};
use crate::error::Result;
use crate::matrix::{Precision, Sums};

/// An error bound below this share of the tolerance is added to the violation, and not removed.
const NEGLIGIBLE: f64 = 1e-5;
/// A support vector whose error bound is this many tolerances is recomputed, however far it is from
/// the KKT bounds. Its real error, which is some hundred times less, could show in the objective.
const HARMFUL: f64 = 1e3;

impl Gradient {
    /// Recomputes in `f64` every active output that could, within its error bound, be the one that
    /// sets a KKT bound. The bounds that follow hold whatever the errors really are.
    pub(crate) fn certify(
        &mut self,
        sum: SumFn,
        tolerance: f64,
        state: &State,
    ) -> Result<Certified> {
        let (earlier, earlier_outputs) = std::mem::take(&mut self.recomputed);
        // Once the rounds are in f64, what is left to remove is the error that their many updates
        // added up. So every sum then starts again from zero.
        let reusable =
            if state.precision == Precision::Single { &earlier.positions[..] } else { &[] };
        let mut is_recomputed = vec![false; self.len()];
        // Recomputing moves the bounds a little, which would bring a few more outputs into doubt.
        // So the first pass also takes those within a tolerance of being doubtful.
        let mut reach = tolerance;
        loop {
            let doubtful = self.doubtful(&is_recomputed, reach, tolerance);
            if doubtful.is_empty() {
                break;
            }
            let (mut known, mut unknown) = (Vec::new(), Vec::new());
            for position in doubtful {
                let at = position as usize;
                (is_recomputed[at], self.outputs.values[at], self.outputs.errors[at]) =
                    (true, 0.0, 0.0);
                if let Ok(k) = reusable.binary_search(&position) {
                    self.outputs.add(at, &earlier_outputs, k);
                    known.push(position);
                } else {
                    unknown.push(position);
                }
            }
            self.add_changes(
                sum,
                Precision::Certified,
                &state.coefficients.since(&earlier.coefficients),
                &known,
            )?;
            self.add_changes(sum, Precision::Certified, &state.coefficients.0, &unknown)?;
            reach = 0.0;
        }
        let positions =
            Vec::from_iter((0..self.len() as u32).filter(|&at| is_recomputed[at as usize]));
        let pick = |values: &[f64]| Vec::from_iter(positions.iter().map(|&at| values[at as usize]));
        let outputs =
            Sums { values: pick(&self.outputs.values), errors: pick(&self.outputs.errors) };
        let rows_recomputed = positions.len();
        self.recomputed = (Cohort { positions, coefficients: state.coefficients.clone() }, outputs);
        Ok(Certified { kkt: self.kkt(), proven: self.proven_kkt(), rows_recomputed })
    }

    /// The most that a variable's negative gradient is off by: its output's error, and the
    /// roundings of the target and of the difference.
    #[inline(always)]
    fn error(&self, id: u32, variable: &Variable, neg_gradient: f64) -> f64 {
        self.outputs.errors[self.position(id)]
            + 2.0 * f64::EPSILON * (variable.target.abs() + neg_gradient.abs())
    }

    /// The ascending active positions that are not yet recomputed, and that their error could bring within
    /// `reach` of a KKT bound.
    fn doubtful(&self, is_recomputed: &[bool], reach: f64, tolerance: f64) -> Vec<u32> {
        let (kkt, mut is_doubtful) = (self.kkt(), vec![false; self.len()]);
        self.scan(&self.partition.active).for_each(|(id, variable, neg_gradient)| {
            let (at, error) = (self.position(id), self.outputs.errors[self.position(id)]);
            let near = kkt.clearance(variable, neg_gradient) <= error + reach;
            let harmful = variable.value != 0.0 && error > HARMFUL * tolerance;
            is_doubtful[at] |=
                !is_recomputed[at] && error > NEGLIGIBLE * tolerance && (near || harmful);
        });
        self.partition.active.iter().copied().filter(|&at| is_doubtful[at as usize]).collect()
    }

    fn proven_kkt(&self) -> KktBounds {
        let mut kkt = KktBounds::EMPTY;
        self.scan(&self.partition.active).for_each(|(id, variable, neg_gradient)| {
            let error = self.error(id, variable, neg_gradient);
            kkt.include(variable, neg_gradient + error);
            kkt.include(variable, neg_gradient - error);
        });
        kkt
    }

    /// By weak duality, each variable adds to the gap its distance from its multiplier, times the
    /// room that it has to move that way.
    pub(crate) fn totals(&self, multipliers: [f64; 2]) -> Totals {
        let mut totals = Totals::default();
        self.scan(&Vec::from_iter(0..self.len() as u32)).for_each(
            |(id, variable, neg_gradient)| {
                totals.quadratic += variable.value * (variable.target - neg_gradient);
                totals.linear += variable.value * variable.target;
                let share = |excess: f64| {
                    // Without a bound, a violated margin is priced at the variable's own size.
                    let room = Some(variable.room(excess)).filter(|room| room.is_finite());
                    Some(room.unwrap_or(variable.value.abs()))
                        .filter(|&room| room > 0.0)
                        .map_or(0.0, |room| room * excess.abs())
                };
                let (excess, error) = (
                    neg_gradient - multipliers[variable.group],
                    self.error(id, variable, neg_gradient),
                );
                totals.gap += share(excess);
                totals.gap_bound += share(excess + error).max(share(excess - error));
            },
        );
        // Nothing is known about an output that is out of date.
        if self.counts().inactive() > 0 {
            totals.gap_bound = f64::INFINITY;
        }
        totals
    }
}
