//! The primal and dual objectives, and the certificate that they give.

use std::ops::Range;

use super::Loss;
use super::space::Space;
use crate::control::Control;
use crate::error::{Result, ensure};
use crate::parallel;
use crate::simd::vectorized;
use crate::solver::{Certificate, Status};

/// The samples in one task of a pass that reads no features.
pub(super) const PART: usize = 8192;
/// The samples in one vectorised loop.
pub(super) const BATCH: usize = 512;

/// `sum_over_samples!(objective, |loss, k, a, b| term)` adds up the term over all the samples. In it,
/// `loss` has the sample at number `k`, and the slices `a` and `b` stand for just that sample's entries.
macro_rules! sum_over_samples {
    ($objective:expr, |$loss:ident, $k:ident $(, $values:ident)*| $term:expr) => {
        $objective.sum_batches(
            #[inline(always)]
            |samples: std::ops::Range<usize>| {
                let $loss = &$objective.loss.part(samples.clone());
                $(let $values = $crate::solver::linear::objective::of_all($loss, $values, samples.clone());)*
                $crate::solver::linear::objective::sum_batch(samples.len(), #[inline(always)] |$k| {
                    $(let $values = $crate::solver::linear::objective::of($loss, $values, $k);)*
                    $term
                })
            },
        )
    };
}
pub(super) use sum_over_samples;

/// The penalty on a linear machine's weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Penalty {
    /// ½ ‖w‖².
    L2,
    /// ‖w‖₁, which sets many weights to zero.
    L1,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopping {
    /// The duality gap, over the objective, that counts as converged.
    pub(crate) tol: f64,
    /// The same for going on while progress is cheap; at most `tol`.
    pub(crate) aim: f64,
    pub(crate) max_iter: u64,
}

/// A primal and a dual point.
#[derive(Clone, Default)]
pub(crate) struct Point {
    /// By output, then by feature.
    pub(crate) coefficients: Vec<f64>,
    /// By sample, then by output.
    pub(crate) duals: Vec<f64>,
}

/// The point at which a machine stopped, and what is proven about it.
pub(crate) type Solution = (Point, Certificate);

/// Duals that satisfy a free intercept's constraint, and their combination Σ βᵢ xᵢ.
pub(super) struct DualPoint {
    pub(super) duals: Vec<f64>,
    pub(super) combination: Vec<f64>,
}

pub(super) struct Objective<'a, L> {
    pub(super) space: &'a Space<'a>,
    pub(super) loss: &'a L,
    pub(super) penalty: Penalty,
    pub(super) stopping: Stopping,
    pub(super) control: &'a Control<'a>,
}

impl<L: Loss> Objective<'_, L> {
    /// The penalised ones of some coefficients, in a space of features.
    pub(super) fn penalised<'v>(
        &self,
        values: &'v [f64],
    ) -> impl Iterator<Item = &'v f64> + use<'v, L> {
        let (width, free) = (self.space.width, usize::from(self.space.design.intercept_is_free));
        values.chunks(width).flat_map(move |output| &output[..width - free])
    }

    /// The inner product of the penalised coefficients.
    pub(super) fn inner(&self, a: &[f64], b: &[f64]) -> f64 {
        self.space.inner(a, b, !self.space.design.intercept_is_free)
    }

    pub(super) fn penalty_of(&self, coefficients: &[f64]) -> f64 {
        match self.penalty {
            Penalty::L2 => self.inner(coefficients, coefficients).abs() / 2.0,
            Penalty::L1 => self.penalised(coefficients).map(|weight| weight.abs()).sum(),
        }
    }

    /// Under L1, duals are feasible if no penalised entry of their combination exceeds 1 in size.
    /// Dividing them by this number makes it so.
    fn infeasibility(&self, combination: &[f64]) -> f64 {
        self.penalised(combination).fold(1.0, |largest, entry| entry.abs().max(largest))
    }

    /// The total loss at the outputs `z`.
    pub(super) fn total_loss(&self, z: &[f64]) -> f64 {
        sum_over_samples!(self, |loss, k, z| loss.value(k, z))
    }

    /// The loss's share of the duality gap: its excess over what the `duals` account for.
    pub(super) fn loss_gap(&self, z: &[f64], duals: &[f64]) -> f64 {
        sum_over_samples!(self, |loss, k, z, duals| sample_gap(loss, k, z, duals))
    }

    /// The loss's share of the dual objective.
    pub(super) fn dual_loss(&self, duals: &[f64]) -> f64 {
        sum_over_samples!(self, |loss, k, duals| loss.dual(k, duals))
    }

    pub(super) fn total_cost(&self) -> f64 {
        sum_over_samples!(self, |loss, k| loss.cost(k))
    }

    /// The penalty's share of the duality gap, which is zero when the coefficients match the duals'
    /// `combination`. It is an estimate where the duals are not quite feasible.
    pub(super) fn penalty_gap(&self, coefficients: &[f64], combination: &[f64]) -> f64 {
        let free =
            combination.chunks(self.space.width).filter(|_| self.space.design.intercept_is_free);
        let imbalance: f64 = free.map(|output| output[output.len() - 1].abs()).sum();
        let gap = match self.penalty {
            Penalty::L2 => self.penalty_of(&difference(coefficients, combination)),
            Penalty::L1 => {
                let factor = self.infeasibility(combination);
                let slack =
                    self.penalty_of(coefficients) - self.inner(coefficients, combination) / factor;
                (factor - 1.0).powi(2) + slack
            }
        };
        gap + self.loss.scale() * imbalance
    }

    /// The duals, made to sum to zero if the intercept is free.
    pub(super) fn balanced(&self, duals: &[f64]) -> Vec<f64> {
        let mut duals = duals.to_vec();
        if self.space.design.intercept_is_free {
            self.loss.balance(&mut duals);
        }
        duals
    }

    pub(super) fn dual_point(&self, duals: &[f64]) -> Result<DualPoint> {
        let duals = self.balanced(duals);
        Ok(DualPoint { combination: self.space.combine(&duals, self.control)?, duals })
    }

    /// Certifies a point, from fresh passes over the samples.
    pub(super) fn certify(&self, point: Point, iterations: u64) -> Result<Solution> {
        self.control.recorder.time("certificate", || {
            let z = self.space.outputs(&point.coefficients, self.control)?;
            let dual = self.dual_point(&point.duals)?;
            self.certify_with(point, z, &dual, iterations)
        })
    }

    /// Certifies a point whose outputs are `z`. It is first stretched, if that is needed and helps.
    pub(super) fn certify_with(
        &self,
        mut point: Point,
        z: Vec<f64>,
        dual: &DualPoint,
        iterations: u64,
    ) -> Result<Solution> {
        let DualPoint { duals, combination } = dual;
        let bound = match self.penalty {
            Penalty::L2 => self.dual_loss(duals) - self.penalty_of(combination),
            Penalty::L1 => self.dual_loss(&scaled(duals, 1.0 / self.infeasibility(combination))),
        };
        let mut objective = self.penalty_of(&point.coefficients) + self.total_loss(&z);
        ensure!(
            (objective - bound).is_finite(),
            "the fit overflows float64; scale X and y, or lower C"
        );
        if objective - bound > self.stopping.aim * objective {
            let [coefficients, z] = [&point.coefficients, &z].map(|v| scaled(v, self.stretch()));
            let stretched = self.penalty_of(&coefficients) + self.total_loss(&z);
            if stretched < objective {
                (point.coefficients, objective) = (coefficients, stretched);
            }
        }
        Ok((point, self.certificate(objective, bound, iterations)))
    }

    /// A factor on the coefficients that uses up part of the gap that is aimed at. On separable
    /// samples it lifts margins that fall just short of 1, which a large C would make expensive.
    pub(super) fn stretch(&self) -> f64 {
        1.0 + 0.35 * self.stopping.aim.min(0.1)
    }

    /// The certificate of a point with this `objective`, given a lower `bound` on the optimum.
    pub(super) fn certificate(&self, objective: f64, bound: f64, iterations: u64) -> Certificate {
        // No loss is negative, so zero is a lower bound too.
        let duality_gap = (objective - bound.max(0.0)).max(0.0);
        let violation = if duality_gap > 0.0 { duality_gap / objective } else { 0.0 };
        let status = match self.limit(iterations) {
            _ if violation <= self.stopping.tol => Status::Converged,
            limit => limit.unwrap_or(Status::Stalled),
        };
        Certificate { violation, objective, duality_gap, iterations, status }
    }

    /// The coefficients with the lower objective, and the duals with the higher bound.
    pub(super) fn best_of(&self, earlier: Option<Solution>, latest: Solution) -> Solution {
        let Some((earlier, old)) = earlier else { return latest };
        let (mut point, new) = latest;
        let [old_bound, new_bound] = [old, new].map(|found| found.objective - found.duality_gap);
        if old.objective < new.objective {
            point.coefficients = earlier.coefficients;
        }
        if old_bound > new_bound {
            point.duals = earlier.duals;
        }
        let (objective, bound) = (old.objective.min(new.objective), old_bound.max(new_bound));
        (point, self.certificate(objective, bound, new.iterations))
    }

    /// The limit that has been reached, if any. There is always time for one iteration.
    pub(super) fn limit(&self, iterations: u64) -> Option<Status> {
        if iterations >= self.stopping.max_iter {
            return Some(Status::IterationLimit);
        }
        (iterations > 0 && self.control.out_of_time()).then_some(Status::TimeLimit)
    }

    /// Each feature's sum of squares, weighted by the samples' costs.
    pub(super) fn column_squares(&self) -> Result<Vec<f64>> {
        let mut squares = vec![0.0; self.space.width];
        for sample in 0..self.space.len() {
            self.control.check_now_and_then(sample)?;
            let cost = self.loss.cost(sample);
            self.space.for_each(sample, |k, x| squares[k] += cost * x * x);
        }
        Ok(squares)
    }

    /// Adds up what `batch` gives for each range of at most [`BATCH`] samples.
    pub(super) fn sum_batches(&self, batch: impl Fn(Range<usize>) -> f64 + Sync) -> f64 {
        let (len, step) = (self.space.len(), 4 * PART / self.loss.outputs() + 1);
        let part = |first: usize| {
            let (end, mut total) = (len.min(first + step), 0.0);
            vectorized!(_ => for first in (first..end).step_by(BATCH) {
                total += batch(first..end.min(first + BATCH));
            });
            [total]
        };
        parallel::sum((0..len).step_by(step), part)[0]
    }
}

/// Σ term(k) for k < `len`, which is at most [`BATCH`]. The terms go through a local array, because
/// the compiler vectorises their loop only if it can see that the stores change nothing else.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "a plain range shows that k is in bounds")]
pub(super) fn sum_batch(len: usize, mut term: impl FnMut(usize) -> f64) -> f64 {
    assert!(len <= BATCH);
    let (mut terms, mut sums) = ([0.0; BATCH], [0.0; 16]);
    for k in 0..len {
        terms[k] = term(k);
    }
    for terms in &terms.as_chunks::<16>().0[..len.div_ceil(16)] {
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
    sums.iter().sum()
}

/// Some samples' outputs or duals, among those of all samples.
#[inline(always)]
pub(super) fn of_all<'v>(loss: &impl Loss, values: &'v [f64], samples: Range<usize>) -> &'v [f64] {
    &values[samples.start * loss.outputs()..][..samples.len() * loss.outputs()]
}

/// The same for one sample.
#[inline(always)]
pub(super) fn of<'v>(loss: &impl Loss, values: &'v [f64], sample: usize) -> &'v [f64] {
    &values[sample * loss.outputs()..(sample + 1) * loss.outputs()]
}

/// A sample's share of the duality gap, which is never negative.
#[inline(always)]
pub(super) fn sample_gap(loss: &impl Loss, sample: usize, z: &[f64], beta: &[f64]) -> f64 {
    let product: f64 = beta.iter().zip(z).map(|(beta, z)| beta * z).sum();
    loss.value(sample, z) - loss.dual(sample, beta) + product
}

pub(super) fn scaled(values: &[f64], factor: f64) -> Vec<f64> {
    values.iter().map(|value| factor * value).collect()
}

pub(super) fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}
