//! The outer loop: rounds of working sets, shrinking, and the proof.

use super::reviews::Reviews;
use super::rounding::Rounding;
use super::selection::{Member, Request};
use super::shard::{Local, Opening, Round, Shard, State};
use super::subproblem::{Goals, Subsolver};
use super::watch::Watch;
use super::working_set::WorkingSet;
use super::{Coefficients, Levels, Program, Settings, Solution, Status, Unit};
use crate::control::Control;
use crate::error::Result;
use crate::gram::{Precision, Source};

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
    program: Program,
    settings: &Settings<'a>,
    control: &'a Control<'a>,
) -> Result<Solution> {
    let mut solver = Solver::new(source, program, settings, control)?;
    let (levels, status) = solver.run()?;
    Ok(Solution {
        levels,
        totals: solver.shard.totals(levels.thresholds())?,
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
    watch: Watch,
    settings: Settings<'a>,
    control: &'a Control<'a>,
    unit: Unit,
    small: bool,
    /// The violation when the active scores were last recomputed in `f64`.
    recomputed_violation: Option<f64>,
    /// The lowest violation that an audit of every sample has found.
    audited_violation: f64,
    failed_audits: usize,
}

impl<'a> Solver<'a> {
    fn new(
        source: &'a Source<'a>,
        Program { samples, variables, unit }: Program,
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
        let opening = Opening { samples, variables, staged };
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
            watch: Watch::new(),
            settings: *settings,
            control,
            unit,
            small,
            recomputed_violation: None,
            audited_violation: f64::INFINITY,
            failed_audits: 0,
        })
    }

    fn run(&mut self) -> Result<(Levels, Status)> {
        loop {
            self.control.check()?;
            let (levels, members) = self.shard.offer(&self.request())?;
            let (violation, started) = (levels.violation(), self.working_set.rounds > 0);
            self.control.report(|progress| progress.violation = violation / self.unit.at(&levels));
            if started && self.control.out_of_time() {
                return Ok((levels, Status::TimeLimit));
            }
            if self.margin_has_vanished(&levels) {
                return Ok((levels, Status::Stalled));
            }
            self.reviews.violation.get_or_insert(violation);
            let noise = self.rounding.noise(members.iter().map(|member| member.sample));
            if noise > COARSE_NOISE * self.unit.at(&levels).max(0.1 * violation) {
                self.leave_coarse();
            }
            let aim = self.aim(&levels, noise);
            let unpolished = self.polishes() && !started && violation > 0.0;
            let settled = (violation <= aim && !unpolished) || self.is_stuck();
            let census = self.shard.census();
            if !settled && !self.review_is_due(violation) {
                self.round(&levels, members, aim)?;
            } else if census.resting + census.pending == 0 {
                if let Some(verdict) = self.audit(&levels, noise)? {
                    return Ok(verdict);
                }
            } else if settled && self.audit_would_fail(&levels, noise) {
                self.recompute(&levels)?;
            } else {
                self.review(aim)?;
            }
        }
    }

    fn request(&self) -> Request {
        let active = self.shard.census().active_variables;
        let request = self.working_set.request(active);
        if self.small { Request { violators: active, ..request } } else { request }
    }

    /// Whether the margin is known to be too narrow to be worth finding.
    fn margin_has_vanished(&self, levels: &Levels) -> bool {
        matches!(self.unit, Unit::Margin { floor } if levels.margin().abs() + levels.violation() < floor)
    }

    fn polishes(&self) -> bool {
        self.source.rounding.len() <= SMALL_PROBLEM
    }

    fn is_staged(&self) -> bool {
        self.shard.census().pending > 0
    }

    fn is_stuck(&self) -> bool {
        self.watch.has_stalled() || self.inner.is_exhausted()
    }

    fn leave_coarse(&mut self) {
        self.state.precision = self.state.precision.max(Precision::Single);
    }

    fn resolution(&self) -> f64 {
        self.rounding.resolution(&self.state.coefficients)
    }

    fn tolerance(&self, levels: &Levels) -> f64 {
        self.settings.tol * self.unit.at(levels)
    }

    /// The operations that a kernel value costs in an update.
    fn value_cost(&self) -> f64 {
        self.source.cost.unwrap_or(8) as f64
    }

    /// The violation at which rounds stop: the tolerance, unless rounding would hide that, or
    /// more samples are yet to come.
    fn aim(&self, levels: &Levels, noise: f64) -> f64 {
        let floor = match (self.reviews.violation, self.recomputed_violation) {
            (Some(violation), _) if self.is_staged() => 0.1 * violation,
            (_, Some(violation)) => 1e-3 * violation,
            _ => 0.1 * noise,
        };
        floor.max(AIM * self.tolerance(levels))
    }

    /// Solving a part much further than the `whole` is waste. A direct solve costs the same however
    /// far it goes.
    fn goals(&self, levels: &Levels, aim: f64, whole: bool) -> Goals {
        let (violation, aim) = (levels.violation(), AIM * aim);
        let share = if whole { 0.03 } else { 0.15 };
        let by_pairs = if self.small { aim } else { aim.max(share * violation) };
        let direct = match self.polishes() {
            true => aim.min(1e-14 * self.unit.at(levels).max(violation)),
            false if whole => aim,
            false => by_pairs,
        };
        Goals { by_pairs, direct, polish: self.polishes() }
    }

    fn round(&mut self, levels: &Levels, before: Vec<Member>, aim: f64) -> Result<()> {
        let (violation, len, census) = (levels.violation(), before.len(), self.shard.census());
        let (whole, mut members) = (len == census.active_variables, before.clone());
        let steps =
            self.inner.solve(&mut members, self.state.precision, self.goals(levels, aim, whole))?;
        let gain = gain(&before, &members, levels.thresholds());
        self.watch.record(violation, gain, whole || violation < 100.0 * self.resolution());
        self.working_set.update(&members, steps);

        let changes = self.state.coefficients.adopt(&members);
        self.rounding.record(&changes, self.state.precision);
        // Summing the block's rows is quicker than computing them again, though on one thread.
        let computed = self.source.cost.is_some() && !self.source.has_weights;
        let rescores = computed && self.settings.host.is_none() && 5 * len > census.active_samples;
        let rescored = if rescores { self.inner.rescore(before, &changes) } else { Vec::new() };
        self.shard.apply(
            Round { members: &members, rescored: &rescored, changes: &changes },
            &self.state,
        )?;
        self.reviews.work += self.value_cost() * (changes.len() * census.active_samples) as f64
            + len as f64 * (46.0 * steps as f64 + 30.0 * len as f64);
        if self.working_set.rounds.is_multiple_of(2) {
            self.shrink(0.1 * violation);
        }
        Ok(())
    }

    fn shrink(&mut self, distance: f64) {
        let shrinks = self.settings.shrinking && !self.small && !self.reviews.go_in_circles();
        if let Some(thresholds) = self.working_set.thresholds().filter(|_| shrinks) {
            self.shard.shrink(thresholds, distance, &self.state);
        }
    }

    fn review_is_due(&self, violation: f64) -> bool {
        let values = self.shard.census().resting * (self.working_set.kept_len() + 64);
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
        if staged || !self.watch.has_stalled() {
            self.watch.reset();
        }
        if violation > aim && !idle && !self.is_stuck() {
            self.shrink(violation * if staged { 0.05 } else { 0.3 });
        }
        Ok(())
    }

    /// Whether rounding alone would fail the first audit. It is then cheaper to correct the active
    /// scores now, than after a review that would have to be repeated.
    fn audit_would_fail(&self, levels: &Levels, noise: f64) -> bool {
        self.reviews.count > 0
            && self.recomputed_violation.is_none()
            && noise > 0.3 * self.tolerance(levels)
    }

    /// The true levels of the active samples.
    fn recompute(&mut self, levels: &Levels) -> Result<Levels> {
        let expected = self.rounding.expected(&self.state.coefficients, self.state.precision);
        let levels = self.shard.audit(expected, self.tolerance(levels), &self.state)?;
        self.recomputed_violation = Some(levels.violation());
        Ok(levels)
    }

    /// Finds the true violation. Returns the verdict, or prepares for more rounds.
    fn audit(&mut self, levels: &Levels, noise: f64) -> Result<Option<(Levels, Status)>> {
        let trusted = !self.settings.certify && noise < self.tolerance(levels);
        let levels = if trusted { *levels } else { self.recompute(levels)? };
        let violation = levels.violation();
        // A tolerance that tightened with the problem's scale need not go below rounding.
        let attainable = match self.unit {
            Unit::Margin { .. } => 0.0,
            _ => self.settings.tol.min(16.0 * self.resolution()),
        };
        let tolerance = self.tolerance(&levels).max(attainable);
        if violation <= tolerance {
            // Sums of huge kernel values that are this uncertain would come out otherwise in a prediction.
            let proven = self.source.has_weights
                || self.source.is_bounded
                || self.resolution() <= 4.0 * tolerance;
            return Ok(Some((levels, if proven { Status::Converged } else { Status::Stalled })));
        }
        if self.inner.is_exhausted() {
            return Ok(Some((levels, Status::IterationLimit)));
        }
        self.leave_coarse();
        if violation > 0.5 * self.audited_violation || self.watch.has_stalled() {
            self.failed_audits += usize::from(self.state.precision == Precision::Double);
            self.state.precision = Precision::Double;
        }
        self.audited_violation = violation.min(self.audited_violation);
        self.recomputed_violation = Some(self.audited_violation);
        self.watch.reset();
        Ok((self.failed_audits == FAILED_AUDITS).then_some((levels, Status::Stalled)))
    }
}

/// The fall in the objective: being quadratic, it is the step times the mean of the two scores.
fn gain(before: &[Member], after: &[Member], thresholds: [f64; 2]) -> f64 {
    let gains = before.iter().zip(after).map(|(old, new)| {
        let score = new.score.midpoint(old.score) - thresholds[new.variable.group];
        (new.variable.value - old.variable.value) * score
    });
    gains.sum()
}
