//! Dual coordinate descent (Hsieh et al. 2008): each step is the best move of one sample's β.

use super::Loss;
use super::objective::{Objective, Penalty, Point, inner};
use super::system::{DIRECT_LIMIT, newton_passes};
use crate::error::Result;
use crate::parallel;
use crate::simd::vectorized;
use crate::solver::Certificate;

/// A sample that does not move rests for twice as many epochs each time, up to 2 to this power.
const LONGEST_REST: u8 = 4;
/// The epochs over which the rate of progress is measured.
const WINDOW: usize = 6;
/// The passes over the data that Newton's method must cost for descent to be worth a try.
const LEAST_BUDGET: f64 = 60.0;
/// Descent converges linearly, so a tighter aim than this is left to Newton's method.
const TIGHTEST_AIM: f64 = 1e-10;

/// How far descent got.
pub(super) enum Outcome {
    Finished(Certificate),
    Unfinished { epochs: u64 },
}

/// Descends while that promises to be quicker than Newton's method, which alone can use the
/// coefficients of a warm `start`.
pub(super) fn descend<L: Loss>(
    objective: &Objective<L>,
    start: Option<&[f64]>,
) -> Result<(Point, Outcome)> {
    let Objective { design, loss, stopping, .. } = objective;
    let zeros = |len: usize| vec![0.0; len * loss.outputs()];
    let point = Point { coefficients: zeros(design.width()), duals: zeros(design.len()) };
    let budget = newton_passes(design, loss);
    let warm_and_direct = start.is_some() && point.coefficients.len() <= DIRECT_LIMIT;
    let newton_is_quicker = budget < LEAST_BUDGET || stopping.aim < TIGHTEST_AIM || warm_and_direct;
    if objective.penalty == Penalty::L1 || newton_is_quicker {
        let coefficients = start.map_or(point.coefficients, <[f64]>::to_vec);
        return Ok((Point { coefficients, ..point }, Outcome::Unfinished { epochs: 0 }));
    }
    let mut descent = Descent::new(objective, point);
    let (mut gaps, mut passes, mut aim) = (Vec::new(), 0.0, stopping.aim);
    while (gaps.len() as u64) < stopping.max_iter / 2 {
        let (gap, pass) = descent.epoch(gaps.len() as u32)?;
        objective.control.report(|progress| progress.violation = gap);
        gaps.push(gap);
        passes += pass;
        let epochs = gaps.len() as u64;
        if gap <= aim || objective.limit(epochs).is_some() {
            let certificate = objective.certify(&descent.point, epochs)?;
            if certificate.violation <= stopping.aim || objective.limit(epochs).is_some() {
                return Ok((descent.point, Outcome::Finished(certificate)));
            }
            aim = gap * (stopping.aim / certificate.violation).clamp(0.1, 0.7);
            descent.wakes.fill(0);
            passes += 2.0;
        } else if let Some(earlier) = gaps.len().checked_sub(WINDOW + 1).map(|epoch| gaps[epoch]) {
            let epochs_left = WINDOW as f64 * (gap / aim).ln() / (earlier / gap).ln().max(1e-9);
            if passes > budget || (epochs_left * pass > budget && passes > budget / 50.0) {
                break;
            }
        }
    }
    Ok((descent.point, Outcome::Unfinished { epochs: gaps.len() as u64 }))
}

struct Descent<'a, L> {
    objective: &'a Objective<'a, L>,
    point: Point,
    /// Each sample's squared length.
    squares: Vec<f64>,
    /// The constant feature is in every sample, so it couples them all and slows descent. Its
    /// coefficient therefore follows Σβ only at this share of its natural rate, from a base that
    /// moves after each epoch: the proximal point method, which also serves a free intercept.
    intercept_rate: f64,
    /// For each sample: the epoch of its next visit, and its visits in a row without a move.
    wakes: Vec<u32>,
    idle: Vec<u8>,
    random: fastrand::Rng,
}

impl<'a, L: Loss> Descent<'a, L> {
    fn new(objective: &'a Objective<'a, L>, point: Point) -> Self {
        let (design, len) = (objective.design, objective.design.len());
        let mut squares = parallel::tabulate(len, design.row_len(), |sample| design.square(sample));
        let constant = design.constant.powi(2);
        let typical = squares.iter().sum::<f64>() / len as f64 - constant;
        let limit = if design.intercept_is_free { f64::INFINITY } else { 1.0 };
        let intercept_rate =
            if constant > 0.0 { (0.02 * typical / constant).clamp(1e-12, limit) } else { 1.0 };
        squares.iter_mut().for_each(|square| *square += (intercept_rate - 1.0) * constant);
        let (wakes, idle, random) = (vec![0; len], vec![0; len], fastrand::Rng::with_seed(0));
        Self { objective, point, squares, intercept_rate, wakes, idle, random }
    }

    /// Visits the samples that are awake, in a random order. Returns an estimate of the relative
    /// duality gap, from each sample's share at its visit, and the work in passes over the data.
    fn epoch(&mut self, epoch: u32) -> Result<(f64, f64)> {
        let Objective { design, loss, control, .. } = self.objective;
        let (outputs, width) = (loss.outputs(), design.width());
        let mut order: Vec<u32> =
            (0..design.len() as u32).filter(|&k| self.wakes[k as usize] <= epoch).collect();
        self.random.shuffle(&mut order);
        let Point { coefficients, duals } = &mut self.point;
        let (mut z, mut before, mut gap) = (vec![0.0; outputs], vec![0.0; outputs], 0.0);
        vectorized!(try for (visit, &sample) in order.iter().enumerate() {
            control.check_now_and_then(visit)?;
            // The order is random, so the processor cannot see what comes next.
            if let Some(&soon) = order.get(visit + 2) {
                design.prefetch(soon as usize);
            }
            let sample = sample as usize;
            let beta = &mut duals[sample * outputs..][..outputs];
            for output in 0..outputs {
                z[output] = design.dot(sample, &coefficients[output * width..]);
                before[output] = beta[output];
            }
            gap += loss.value(sample, &z) - loss.dual(sample, beta) + inner(beta, &z);
            loss.respond(sample, &z, self.squares[sample].max(1e-100), beta);
            let mut moved = false;
            for output in (0..outputs).filter(|&output| beta[output] != before[output]) {
                let change = beta[output] - before[output];
                let weights = &mut coefficients[output * width..];
                design.add_to(sample, change, weights);
                weights[width - 1] += (self.intercept_rate - 1.0) * design.constant * change;
                moved = true;
            }
            self.idle[sample] = if moved { 0 } else { LONGEST_REST.min(self.idle[sample] + 1) };
            self.wakes[sample] = epoch + (1 << self.idle[sample]);
        })?;
        let mut dual = -self.objective.penalty_of(coefficients);
        let mut totals = vec![0.0; outputs];
        for (sample, beta) in duals.chunks_exact(outputs).enumerate() {
            dual += loss.dual(sample, beta);
            totals.iter_mut().zip(beta).for_each(|(total, beta)| *total += beta);
        }
        for (weights, total) in coefficients.chunks_mut(width).zip(totals) {
            let restoring = if design.intercept_is_free { 0.0 } else { weights[width - 1] };
            weights[width - 1] += self.intercept_rate * (design.constant * total - restoring);
        }
        let share = order.len() as f64 / design.len() as f64;
        let passes = 2.0 * share + 2.0 / design.row_len() as f64;
        Ok((gap / (dual.abs() + gap).max(f64::MIN_POSITIVE), passes))
    }
}
