//! The outer loop: rounds of working sets, shrinking, and the certificate.

use super::reviews::Reviews;
use super::rounding::Rounding;
use super::selection::{Member, Request};
use super::shard::{Local, Round, Shard, ShardStart, State};
use super::stall::StallDetector;
use super::subproblem::{Goals, Subsolver};
use super::working_set::WorkingSet;
use super::{Coefficients, KktBounds, Qp, Settings, Solution, TolScale};
use crate::control::Control;
use crate::error::Result;
use crate::matrix::{Precision, Source};
use crate::solver::Status;

/// A problem of up to this many samples is one working set. If they are all that the fit has, it
/// is solved to machine precision.
const SMALL_PROBLEM: usize = 256;
/// From this many samples, a cold start takes them in by stages.
const STAGED_PROBLEM: usize = 4000;
/// From this many, coarse kernel values save more than their audit costs, while their errors are
/// below this share of the unit.
const COARSE_PROBLEM: usize = 60_000;
const COARSE_NOISE: f64 = 0.01;
/// The share of the tolerance that rounds aim for, which leaves room for rounding.
const AIM: f64 = 0.9;
/// Audits in `f64` that may fail to halve the violation before the solver gives up.
const FAILED_AUDITS: usize = 4;

pub(crate) fn solve<'a>(
    source: &'a Source<'a>,
    program: Qp,
    settings: &Settings<'a>,
    control: &'a Control<'a>,
) -> Result<Solution> {
    let mut solver = Solver::new(source, program, settings, control)?;
    let (kkt, status) = solver.run()?;
    Ok(Solution {
        kkt,
        totals: solver.shard.totals(kkt.multipliers())?,
        resolution: solver.resolution(),
        precision: solver.state.precision,
        coefficients: solver.state.coefficients.0,
        iterations: solver.inner.iterations,
        status,
    })
}

struct Solver<'a> {
    shard: Box<dyn Shard + 'a>,
    state: State,
    source: &'a Source<'a>,
    inner: Subsolver<'a>,
    working_set: WorkingSet,
    rounding: Rounding<'a>,
    reviews: Reviews,
    stall: StallDetector,
    settings: Settings<'a>,
    control: &'a Control<'a>,
    unit: TolScale,
    small: bool,
    /// The violation when the active negative gradients were last recomputed in `f64`.
    recomputed_violation: Option<f64>,
    /// The lowest violation that an audit of every sample has found.
    audited_violation: f64,
    failed_audits: usize,
}

impl<'a> Solver<'a> {
    fn new(
        source: &'a Source<'a>,
        Qp { samples, variables, unit }: Qp,
        settings: &Settings<'a>,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let (len, small) = (samples.len(), samples.len() <= SMALL_PROBLEM);
        let precision = match (&source.coarse, &source.single) {
            (Some(_), _) if len >= COARSE_PROBLEM => Precision::Coarse,
            (_, Some(_)) if !small => Precision::Single,
            _ => Precision::Double,
        };
        let state = State { coefficients: Coefficients::of(&samples, &variables), precision };
        let mut rounding = Rounding::new(&source.rounding);
        rounding.record(&state.coefficients.0, precision);
        let cold = variables.iter().all(|variable| variable.value == 0.0);
        // With a cache, the rows of a stage's passing support vectors would cost more than it saves.
        let staged = cold && settings.shrinking && source.cost.is_some() && len > STAGED_PROBLEM;
        let opening = ShardStart { samples, variables, staged };
        let shard = match settings.host {
            Some(host) => host.open(opening, &state)?,
            None => Box::new(Local::new(source, opening, &state)?),
        };
        Ok(Self {
            shard,
            state,
            source,
            inner: Subsolver::new(source, settings.max_iter, control),
            working_set: WorkingSet::new(len, source.cost.is_none()),
            rounding,
            reviews: Reviews::default(),
            stall: StallDetector::new(),
            settings: *settings,
            control,
            unit,
            small,
            recomputed_violation: None,
            audited_violation: f64::INFINITY,
            failed_audits: 0,
        })
    }

    fn run(&mut self) -> Result<(KktBounds, Status)> {
        loop {
            self.control.check()?;
            let (kkt, members) = self.shard.offer(&self.request())?;
            let (violation, started) = (kkt.violation(), self.working_set.rounds > 0);
            self.control.report(|progress| progress.violation = violation / self.unit.at(&kkt));
            if started && self.control.out_of_time() {
                return Ok((kkt, Status::TimeLimit));
            }
            if self.margin_has_vanished(&kkt) {
                return Ok((kkt, Status::Stalled));
            }
            self.reviews.violation.get_or_insert(violation);
            let noise = self.rounding.noise(members.iter().map(|member| member.sample));
            if noise > COARSE_NOISE * self.unit.at(&kkt).max(0.1 * violation) {
                self.leave_coarse();
            }
            let aim = self.aim(&kkt, noise);
            let unpolished = self.polishes() && !started && violation > 0.0;
            let settled = (violation <= aim && !unpolished) || self.is_stuck();
            let counts = self.shard.counts();
            if !settled && !self.review_is_due(violation) {
                self.round(&kkt, members, aim)?;
            } else if counts.shrunk + counts.pending == 0 {
                if let Some(verdict) = self.audit(&kkt, noise)? {
                    return Ok(verdict);
                }
            } else if settled && self.audit_would_fail(&kkt, noise) {
                self.recompute(&kkt)?;
            } else {
                self.review(aim)?;
            }
        }
    }

    fn request(&self) -> Request {
        let active = self.shard.counts().active_variables;
        let request = self.working_set.request(active);
        if self.small { Request { violators: active, ..request } } else { request }
    }

    /// Whether the margin is known to be too narrow to be worth finding.
    fn margin_has_vanished(&self, kkt: &KktBounds) -> bool {
        matches!(self.unit, TolScale::Margin { floor } if kkt.margin().abs() + kkt.violation() < floor)
    }

    fn polishes(&self) -> bool {
        self.source.rounding.len() <= SMALL_PROBLEM
    }

    fn is_staged(&self) -> bool {
        self.shard.counts().pending > 0
    }

    fn is_stuck(&self) -> bool {
        self.stall.has_stalled() || self.inner.is_exhausted()
    }

    fn leave_coarse(&mut self) {
        self.state.precision = self.state.precision.max(Precision::Single);
    }

    fn resolution(&self) -> f64 {
        self.rounding.resolution(&self.state.coefficients)
    }

    fn tolerance(&self, kkt: &KktBounds) -> f64 {
        self.settings.tol * self.unit.at(kkt)
    }

    /// The operations that a kernel value costs in an update.
    fn value_cost(&self) -> f64 {
        self.source.cost.unwrap_or(8) as f64
    }

    /// The violation at which rounds stop: the tolerance, unless rounding would hide that, or
    /// more samples are yet to come.
    fn aim(&self, kkt: &KktBounds, noise: f64) -> f64 {
        let floor = match (self.reviews.violation, self.recomputed_violation) {
            (Some(violation), _) if self.is_staged() => 0.1 * violation,
            (_, Some(violation)) => 1e-3 * violation,
            _ => 0.1 * noise,
        };
        floor.max(AIM * self.tolerance(kkt))
    }

    /// Solving a part much further than the `whole` is waste. A direct solve costs the same however
    /// far it goes.
    fn goals(&self, kkt: &KktBounds, aim: f64, whole: bool) -> Goals {
        let (violation, aim) = (kkt.violation(), AIM * aim);
        let share = if whole { 0.03 } else { 0.15 };
        let by_pairs = if self.small { aim } else { aim.max(share * violation) };
        let direct = match self.polishes() {
            true => aim.min(1e-14 * self.unit.at(kkt).max(violation)),
            false if whole => aim,
            false => by_pairs,
        };
        Goals { by_pairs, direct, polish: self.polishes() }
    }

    fn round(&mut self, kkt: &KktBounds, before: Vec<Member>, aim: f64) -> Result<()> {
        let (violation, len, counts) = (kkt.violation(), before.len(), self.shard.counts());
        let (whole, mut members) = (len == counts.active_variables, before.clone());
        let steps =
            self.inner.solve(&mut members, self.state.precision, self.goals(kkt, aim, whole))?;
        let gain = gain(&before, &members, kkt.multipliers());
        self.stall.record(violation, gain, whole || violation < 100.0 * self.resolution());
        self.working_set.update(&members, steps);

        let changes = self.state.coefficients.adopt(&members);
        self.rounding.record(&changes, self.state.precision);
        // Summing the block's rows is quicker than computing them again, though on one thread.
        let computed = self.source.cost.is_some() && !self.source.has_weights;
        let rescores = computed && self.settings.host.is_none() && 5 * len > counts.active_samples;
        let updated =
            if rescores { self.inner.update_gradients(before, &changes) } else { Vec::new() };
        self.shard.apply(
            Round { members: &members, updated: &updated, changes: &changes },
            &self.state,
        )?;
        self.reviews.work += self.value_cost() * (changes.len() * counts.active_samples) as f64
            + len as f64 * (46.0 * steps as f64 + 30.0 * len as f64);
        if self.working_set.rounds.is_multiple_of(2) {
            self.shrink(0.1 * violation);
        }
        Ok(())
    }

    fn shrink(&mut self, distance: f64) {
        let shrinks = self.settings.shrinking && !self.small && !self.reviews.go_in_circles();
        if let Some(multipliers) = self.working_set.multipliers().filter(|_| shrinks) {
            self.shard.shrink(multipliers, distance, &self.state);
        }
    }

    fn review_is_due(&self, violation: f64) -> bool {
        let values = self.shard.counts().shrunk * (self.working_set.kept_len() + 64);
        values > 0
            && !self.is_staged()
            && self.reviews.is_due(violation, self.value_cost() * values as f64)
    }

    /// Admits the next stage, or else the shrunk samples, and shrinks again if there is more to do.
    fn review(&mut self, aim: f64) -> Result<()> {
        let (staged, idle) = (self.is_staged(), self.reviews.work == 0.0);
        let violation = self.shard.widen(&self.state)?.violation();
        if staged {
            self.reviews.record_stage(violation)
        } else {
            self.reviews.record(violation)
        }
        if staged || !self.stall.has_stalled() {
            self.stall.reset();
        }
        if violation > aim && !idle && !self.is_stuck() {
            self.shrink(violation * if staged { 0.05 } else { 0.3 });
        }
        Ok(())
    }

    /// Whether rounding alone would fail the first audit. It is then cheaper to correct the active
    /// negative gradients now, than after a review that would have to be repeated.
    fn audit_would_fail(&self, kkt: &KktBounds, noise: f64) -> bool {
        self.reviews.count > 0
            && self.recomputed_violation.is_none()
            && noise > 0.3 * self.tolerance(kkt)
    }

    /// The true kkt of the active samples.
    fn recompute(&mut self, kkt: &KktBounds) -> Result<KktBounds> {
        let expected = self.rounding.expected(&self.state.coefficients, self.state.precision);
        let kkt = self.shard.audit(expected, self.tolerance(kkt), &self.state)?;
        self.recomputed_violation = Some(kkt.violation());
        Ok(kkt)
    }

    /// Finds the true violation. Returns the verdict, or prepares for more rounds.
    fn audit(&mut self, kkt: &KktBounds, noise: f64) -> Result<Option<(KktBounds, Status)>> {
        let trusted = !self.settings.certify && noise < self.tolerance(kkt);
        let kkt = if trusted { *kkt } else { self.recompute(kkt)? };
        let violation = kkt.violation();
        // A tolerance that tightened with the problem's scale need not go below rounding.
        let attainable = match self.unit {
            TolScale::Margin { .. } => 0.0,
            _ => self.settings.tol.min(16.0 * self.resolution()),
        };
        let tolerance = self.tolerance(&kkt).max(attainable);
        if violation <= tolerance {
            // Sums of huge kernel values that are this uncertain would come out otherwise in a prediction.
            let proven = self.source.has_weights
                || self.source.is_bounded
                || self.resolution() <= 4.0 * tolerance;
            return Ok(Some((kkt, if proven { Status::Converged } else { Status::Stalled })));
        }
        if self.inner.is_exhausted() {
            return Ok(Some((kkt, Status::IterationLimit)));
        }
        self.leave_coarse();
        if violation > 0.5 * self.audited_violation || self.stall.has_stalled() {
            self.failed_audits += usize::from(self.state.precision == Precision::Double);
            self.state.precision = Precision::Double;
        }
        self.audited_violation = violation.min(self.audited_violation);
        self.recomputed_violation = Some(self.audited_violation);
        self.stall.reset();
        Ok((self.failed_audits == FAILED_AUDITS).then_some((kkt, Status::Stalled)))
    }
}

/// The fall in the objective: being quadratic, it is the step times the mean of the two negative gradients.
fn gain(before: &[Member], after: &[Member], multipliers: [f64; 2]) -> f64 {
    let gains = before.iter().zip(after).map(|(old, new)| {
        let neg_gradient =
            new.neg_gradient.midpoint(old.neg_gradient) - multipliers[new.variable.group];
        (new.variable.value - old.variable.value) * neg_gradient
    });
    gains.sum()
}
