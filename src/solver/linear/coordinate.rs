//! Dual coordinate descent (Hsieh et al. 2008): each step is the best move of one sample's β.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Loss;
use super::cost::Costs;
use super::momentum::{Momentum, extrapolate};
use super::objective::{Objective, Point, Solution, sample_gap};
use super::tube::clamp;
use crate::error::Result;
use crate::parallel;
use crate::simd::{Simd, vectorized};

/// A sample that does not move is skipped for twice as many epochs each time, up to 2 to this power.
const LONGEST_SKIP: u8 = 4;
/// The epochs over which the rate of progress is measured.
const WINDOW: usize = 6;
/// Descent converges linearly, so a tighter aim than this is left to Newton's method, which then
/// takes over at the second gap.
pub(super) const TIGHTEST_AIM: f64 = 1e-10;
const HANDOVER_GAP: f64 = 1e-3;

/// A point on the way, and the iterations that led to it.
#[derive(Clone, Default)]
pub(super) struct Unfinished {
    pub(super) point: Point,
    pub(super) iterations: u64,
}

/// Descends while it is on course to finish within the `budget`, in the units of [`Costs`]. The
/// weights at the `start` must be the combination of its duals.
pub(super) fn descend<L: Loss>(
    objective: &Objective<L>,
    start: Unfinished,
    budget: f64,
) -> Result<ControlFlow<Solution, Unfinished>> {
    let Objective { space, loss, stopping, control, .. } = *objective;
    control.recorder.method("coordinate descent");
    let (costs, mut iterations) = (Costs::of(space, control), start.iterations);
    let mut descent = Descent::new(objective, start.point);
    let (can_finish, tuning) = (stopping.aim >= TIGHTEST_AIM, &control.tuning.linear);
    let (mut gaps, mut spent, mut next_try, mut wait) = (Vec::new(), 0.0, 0, 1);
    let aim = if can_finish { stopping.aim } else { HANDOVER_GAP };
    // Half of the iterations are kept for Newton's method.
    while iterations < stopping.max_iter / 2 {
        let (gap, visits) =
            control.recorder.time("descent", || descent.epoch(gaps.len() as u32))?;
        control.report(|progress| progress.violation = gap);
        control.recorder.update(|stats| stats.rounds += 1);
        gaps.push(gap);
        iterations += 1;
        let (cost, must_stop) = (costs.epoch(visits, loss), objective.limit(iterations).is_some());
        spent += cost;
        if must_stop || gap <= aim && can_finish && iterations >= next_try {
            let solution = objective.certify(descent.point.clone(), iterations)?;
            if must_stop || solution.1.violation <= stopping.aim {
                return Ok(Break(solution));
            }
            // The estimate misses the skipped samples, so they are all visited again.
            (next_try, wait) = (iterations + wait, wait + wait / 2 + 1);
            descent.next_visits.fill(0);
            spent += costs.epoch(space.len(), loss);
        } else if gap <= aim && !can_finish {
            break;
        }
        let Some(earlier) = gaps.len().checked_sub(WINDOW + 1).map(|epoch| gaps[epoch]) else {
            if spent > budget {
                break;
            }
            continue;
        };
        if gap > tuning.pace_that_starts_momentum * earlier {
            descent.start_momentum();
        }
        // The pace slows as a rule, so the longer it has gone on, the less a forecast is believed.
        let epochs_left = WINDOW as f64 * (gap / aim).ln() / (earlier / gap).ln().max(1e-9);
        let forecast =
            epochs_left.max(1.0) * cost * (1.0 + tuning.forecast_distrust * spent / budget);
        if spent > 2.0 * budget || forecast > budget && spent > tuning.least_descent_share * budget
        {
            break;
        }
    }
    Ok(Continue(Unfinished { point: descent.point, iterations }))
}

struct Descent<'a, L> {
    objective: &'a Objective<'a, L>,
    point: Point,
    /// The constant feature is in every sample, so it couples them all and slows descent. Its
    /// coefficient therefore follows Σβ only at this share of its natural rate, from a base that
    /// moves after each epoch. That is the proximal point method, which also serves a free intercept.
    intercept_rate: f64,
    /// Σβ for each output.
    totals: Vec<f64>,
    /// For each sample, the epoch of its next visit, and its visits in a row without a move.
    next_visits: Vec<u32>,
    idle_visits: Vec<u8>,
    /// The samples that the last epoch visited.
    order: Vec<u32>,
    /// Where the epoch before it ended, once there is momentum.
    previous: Point,
    momentum: Momentum,
    /// The product of the last epoch's own moves with its whole move. Below zero, it had overshot.
    alignment: f64,
    random: fastrand::Rng,
}

impl<'a, L: Loss> Descent<'a, L> {
    fn new(objective: &'a Objective<'a, L>, point: Point) -> Self {
        let Objective { space, loss, .. } = *objective;
        let (len, constant) = (space.len(), space.design.constant.powi(2));
        // The dual's curvature along one β. A short sample's β crosses its whole range instead.
        let curvature = |k: usize| space.squares[k] + loss.scale() / loss.cost(k);
        let mut curvatures = Vec::from_iter((0..len).step_by(len.div_ceil(64)).map(curvature));
        curvatures.sort_by(f64::total_cmp);
        let limit = if space.design.intercept_is_free { f64::INFINITY } else { 1.0 };
        let rate = 0.02 * curvatures[curvatures.len() / 2] / constant;
        let intercept_rate = if constant > 0.0 { rate.clamp(1e-12, limit) } else { 1.0 };
        let (next_visits, idle_visits) = (vec![0; len], vec![0; len]);
        let total = |output| point.duals.iter().skip(output).step_by(loss.outputs()).sum();
        let totals = (0..loss.outputs()).map(total).collect();
        Self {
            objective,
            point,
            intercept_rate,
            totals,
            next_visits,
            idle_visits,
            order: Vec::new(),
            previous: Point::default(),
            momentum: Momentum::default(),
            alignment: 0.0,
            random: fastrand::Rng::with_seed(0),
        }
    }

    /// Visits the samples that are due, in a random order. Returns an estimate of the relative
    /// duality gap, from each sample's share at its visit, and the number of visits.
    fn epoch(&mut self, epoch: u32) -> Result<(f64, usize)> {
        let Objective { space, loss, control, .. } = *self.objective;
        if !self.previous.duals.is_empty() {
            self.go_on(epoch)?;
        }
        let (mut order, mut due) = (std::mem::take(&mut self.order), 0);
        order.resize(space.len(), 0);
        for (sample, &next) in (0..).zip(&self.next_visits) {
            order[due] = sample;
            due += usize::from(next <= epoch);
        }
        order.truncate(due);
        self.random.shuffle(&mut order);
        let (mut gap, mut stretched_gap) = (0.0, 0.0);
        for samples in order.chunks(parallel::task_len(loss.outputs() * space.row_len() / 4)) {
            let gaps = vectorized!(simd => self.visit(simd, samples, epoch));
            (gap, stretched_gap) = (gap + gaps[0], stretched_gap + gaps[1]);
            control.check()?;
        }
        let Point { coefficients, duals } = &mut self.point;
        let dual = self.objective.dual_loss(duals) - self.objective.penalty_of(coefficients);
        for (weights, total) in coefficients.chunks_mut(space.width).zip(&self.totals) {
            let intercept = &mut weights[space.width - 1];
            let restoring = if space.design.intercept_is_free { 0.0 } else { *intercept };
            *intercept += self.intercept_rate * (space.design.constant * total - restoring);
        }
        let gap = gap.min(stretched_gap);
        self.order = order;
        Ok((gap / dual.abs().max(f64::MIN_POSITIVE), self.order.len()))
    }

    fn start_momentum(&mut self) {
        if self.previous.duals.is_empty() {
            self.objective.control.recorder.path("momentum");
            self.previous = self.point.clone();
        }
    }

    /// Goes on beyond the end of the last epoch, each sample as far as its bounds allow.
    fn go_on(&mut self, epoch: u32) -> Result<()> {
        let Objective { space, loss, control, .. } = *self.objective;
        let share = self.momentum.next_share(std::mem::take(&mut self.alignment) < 0.0);
        let (outputs, width, Point { coefficients, duals }) =
            (loss.outputs(), space.width, &mut self.point);
        let mut intercepts = Vec::from_iter(coefficients.chunks(width).map(|own| own[width - 1]));
        let intercept_rate = self.intercept_rate * space.design.constant;
        extrapolate(coefficients, &mut self.previous.coefficients, share);
        vectorized!(simd => for &sample in &self.order {
            let (sample, span) = (sample as usize, sample as usize * outputs..(sample as usize + 1) * outputs);
            let (beta, previous) = (&mut duals[span.clone()], &mut self.previous.duals[span]);
            let mut reach = share;
            for (output, (&beta, &previous)) in beta.iter().zip(&*previous).enumerate() {
                let ([lower, upper], change) = (loss.bounds(sample, output), beta - previous);
                if !(lower..=upper).contains(&(beta + reach * change)) && change != 0.0 {
                    reach = ((if change > 0.0 { upper } else { lower } - beta) / change).max(0.0);
                }
            }
            for (output, (beta, previous)) in beta.iter_mut().zip(previous).enumerate() {
                let ([lower, upper], change) = (loss.bounds(sample, output), *beta - *previous);
                *previous = *beta;
                if change == 0.0 {
                    continue;
                }
                *beta = clamp(*beta + reach * change, lower, upper);
                if reach < share {
                    let weights = &mut coefficients[output * width..];
                    space.add_to(simd, sample, (reach - share) * change, weights);
                }
                self.totals[output] += reach * change;
                intercepts[output] += intercept_rate * reach * change;
                self.next_visits[sample] = epoch;
            }
        });
        coefficients.chunks_mut(width).zip(intercepts).for_each(|(own, b)| own[width - 1] = b);
        control.check()
    }

    /// Moves the samples' duals in turn. Returns the sum of their shares of the gap, as the point is
    /// and as the certificate would stretch it.
    #[inline(always)]
    fn visit(&mut self, simd: impl Simd, samples: &[u32], epoch: u32) -> [f64; 2] {
        let Objective { space, loss, .. } = *self.objective;
        let (outputs, width, constant) = (loss.outputs(), space.width, space.design.constant);
        let (stretch, slowing) = (self.objective.stretch(), (self.intercept_rate - 1.0) * constant);
        let Point { coefficients, duals } = &mut self.point;
        // The intercepts move at their natural rate in this loop, and `changes` corrects for that.
        let [mut z, mut stretched, mut before, mut changes] = [(); 4].map(|()| vec![0.0; outputs]);
        let [z, stretched, before, changes] =
            [&mut z, &mut stretched, &mut before, &mut changes].map(|v| &mut v[..outputs]);
        let mut gaps = [0.0; 2];
        for (visit, &sample) in samples.iter().enumerate() {
            // The order is random, so the processor cannot see what comes next.
            if let Some(&soon) = samples.get(visit + 2) {
                space.prefetch(soon as usize);
            }
            let sample = sample as usize;
            let beta = &mut duals[sample * outputs..][..outputs];
            for output in 0..outputs {
                z[output] = space.dot(simd, sample, &coefficients[output * width..])
                    + constant * slowing * changes[output];
                (stretched[output], before[output]) = (stretch * z[output], beta[output]);
            }
            gaps[0] += sample_gap(loss, sample, z, beta);
            gaps[1] += sample_gap(loss, sample, stretched, beta);
            let curvature = space.squares[sample] + self.intercept_rate * constant * constant;
            loss.respond(sample, z, curvature + 1e-100, beta);
            let mut moved = false;
            for output in (0..outputs).filter(|&output| beta[output] != before[output]) {
                let change = beta[output] - before[output];
                space.add_to(simd, sample, change, &mut coefficients[output * width..]);
                changes[output] += change;
                if let Some(previous) = self.previous.duals.get(sample * outputs + output) {
                    self.alignment += change * (beta[output] - previous);
                }
                moved = true;
            }
            let idle = if moved { 0 } else { LONGEST_SKIP.min(self.idle_visits[sample] + 1) };
            (self.idle_visits[sample], self.next_visits[sample]) = (idle, epoch + (1 << idle));
        }
        for ((weights, total), change) in
            coefficients.chunks_mut(width).zip(&mut self.totals).zip(changes)
        {
            weights[width - 1] += slowing * *change;
            *total += *change;
        }
        gaps
    }
}
