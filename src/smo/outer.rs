//! The outer loop: rounds of working sets, shrinking, and the proof.

use serde::{Deserialize, Serialize};

use super::selection::{Member, Request};
use super::shard::{Host, Local, Shard, State, Totals};
use super::subproblem::{Goals, Subsolver};
use super::watch::Watch;
use super::working_set::WorkingSet;
use super::{Coefficients, Levels, Program, Unit, Variable};
use crate::control::Control;
use crate::error::Result;
use crate::gram::{Precision, Source};

/// Problems of up to this many samples are solved whole, to machine precision.
const SMALL_PROBLEM: usize = 256;
/// From this many samples, a cold start takes them in by stages.
const STAGED_PROBLEM: usize = 4000;
/// The share of the tolerance that rounds aim for, which leaves room for rounding.
const AIM: f64 = 0.9;
/// The fall in the violation after which the next stage is admitted, or shrinking is reviewed.
const REVIEW: f64 = 0.1;
/// Audits in `f64` that may fail to halve the violation before the solver gives up.
const FAILED_AUDITS: usize = 4;
/// Reviews that may find no progress before shrinking stops.
const FAILED_REVIEWS: usize = 8;

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    /// The optimum is proven to within the tolerance.
    #[default]
    Converged,
    /// `f64` arithmetic brought it no nearer.
    Stalled,
    /// It used the iterations that it was allowed.
    IterationLimit,
    /// It used the time that it was allowed.
    TimeLimit,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) tol: f64,
    pub(crate) max_iter: Option<u64>,
    pub(crate) shrinking: bool,
    /// Whether the violation must be proven in `f64`, or only if rounding may well exceed `tol`.
    pub(crate) certify: bool,
    /// Where the scores are kept, if not in this process.
    pub(crate) host: Option<&'a dyn Host>,
}

pub(crate) struct Solution {
    /// The nonzero coefficients, by ascending sample.
    pub(crate) coefficients: Vec<(u32, f64)>,
    pub(crate) levels: Levels,
    pub(crate) totals: Totals,
    /// Differences of scores below this are rounding.
    pub(crate) resolution: f64,
    pub(crate) precision: Precision,
    pub(crate) iterations: u64,
    pub(crate) status: Status,
}

pub(crate) fn solve<'a>(
    source: &'a Source<'a>,
    Program { samples, variables, unit }: Program,
    settings: &Settings<'a>,
    control: &'a Control<'a>,
) -> Result<Solution> {
    let small = samples.len() <= SMALL_PROBLEM;
    let single = source.single.is_some() && !small;
    let precision = if single { Precision::Single } else { Precision::Double };
    let mut coefficients = Coefficients::default();
    let sum =
        |k: usize| variables[k..].iter().step_by(samples.len()).map(|v: &Variable| v.value).sum();
    coefficients.set(&Vec::from_iter(
        samples
            .iter()
            .enumerate()
            .map(|(k, &sample)| (sample, sum(k)))
            .filter(|term| term.1 != 0.0),
    ));
    let cold = variables.iter().all(|variable| variable.value == 0.0);
    // With a cache, the rows of a stage's passing support vectors would cost more than it saves.
    let staged =
        cold && settings.shrinking && source.cost.is_some() && samples.len() > STAGED_PROBLEM;
    let (opening, state) = ((samples, variables, staged), State { coefficients, precision });
    let shard = match settings.host {
        Some(host) => host.open(opening, &state)?,
        None => Box::new(Local::new(source, opening, &state)?),
    };
    let mut solver = Solver {
        shard,
        churn: (precision.roundoff() * spread(&source.rounding, &state.coefficients.0)).powi(2),
        state,
        source,
        inner: Subsolver::new(source, settings.max_iter, control),
        working_set: WorkingSet::new(source.cost.is_none()),
        watch: Watch::new(),
        settings: Settings { shrinking: settings.shrinking && !small, ..*settings },
        control,
        unit,
        small,
        value_cost: source.cost.unwrap_or(8) as f64,
        reviewed_violation: None,
        work_since_review: 0.0,
        failed_reviews: 0,
        audited_violation: None,
        failed_audits: 0,
    };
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
    /// Σ (roundoff × rounding factor × change)² over all updates. Rounding errors add like a
    /// random walk, so its root times a sample's own factor is the typical error of an output.
    churn: f64,
    inner: Subsolver<'a>,
    working_set: WorkingSet,
    watch: Watch,
    settings: Settings<'a>,
    control: &'a Control<'a>,
    unit: Unit,
    small: bool,
    /// The operations that a kernel value costs in an update.
    value_cost: f64,
    /// The violation when samples last joined the active set, and the operations since then.
    reviewed_violation: Option<f64>,
    work_since_review: f64,
    failed_reviews: usize,
    /// The lowest violation that an audit has found.
    audited_violation: Option<f64>,
    failed_audits: usize,
}

impl Solver<'_> {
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
            self.reviewed_violation.get_or_insert(violation);
            let noise = self.churn.sqrt() * self.typical_rounding(members.iter().map(|m| m.sample));
            let aim = self.aim(&levels, noise);
            let unpolished = self.small && !started && violation > 0.0;
            let settled = (violation <= aim && !unpolished) || self.is_stuck();
            let census = self.shard.census();
            if census.resting + census.pending > 0 && (settled || self.review_is_due(violation)) {
                self.review(aim)?;
            } else if !settled {
                self.round(&levels, members, aim)?;
            } else if let Some(verdict) = self.audit(&levels, noise)? {
                return Ok(verdict);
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

    fn is_staged(&self) -> bool {
        self.shard.census().pending > 0
    }

    fn typical_rounding(&self, samples: impl ExactSizeIterator<Item = u32>) -> f64 {
        let count = samples.len().max(1) as f64;
        samples.map(|sample| self.source.rounding[sample as usize]).sum::<f64>() / count
    }

    /// The least difference of outputs that `f64` can resolve at the current coefficients.
    fn resolution(&self) -> f64 {
        let terms = &self.state.coefficients.0;
        Precision::Double.roundoff()
            * spread(&self.source.rounding, terms)
            * self.typical_rounding(terms.iter().map(|term| term.0))
    }

    fn is_stuck(&self) -> bool {
        self.watch.has_stalled() || self.inner.is_exhausted()
    }

    fn tolerance(&self, levels: &Levels) -> f64 {
        self.settings.tol * self.unit.at(levels)
    }

    /// The violation at which rounds stop: the tolerance, unless rounding would hide that, or
    /// more samples are yet to come.
    fn aim(&self, levels: &Levels, noise: f64) -> f64 {
        let floor = match (self.reviewed_violation, self.audited_violation) {
            (Some(violation), _) if self.is_staged() => REVIEW * violation,
            (_, Some(violation)) => 1e-3 * violation,
            _ => 0.1 * noise,
        };
        floor.max(AIM * self.tolerance(levels))
    }

    fn round(&mut self, levels: &Levels, mut members: Vec<Member>, aim: f64) -> Result<()> {
        let (violation, len) = (levels.violation(), members.len());
        let whole = len == self.shard.census().active_variables;
        // Solving a part much further than the whole is waste. A direct solve costs the same
        // however far it goes.
        let by_pairs = (violation * if whole { 0.03 } else { 0.1 }).max(AIM * aim);
        let goals = if self.small {
            let direct = (1e-14 * self.unit.at(levels).max(violation)).min(AIM * aim);
            Goals { by_pairs: AIM * aim, direct, polish: true }
        } else {
            Goals { by_pairs, direct: if whole { AIM * aim } else { by_pairs }, polish: false }
        };
        let before = members.clone();
        let steps = self.inner.solve(&mut members, self.state.precision, goals)?;
        self.watch.record(
            violation,
            gain(&before, &members, levels.thresholds()),
            whole || violation < 100.0 * self.resolution(),
        );
        let values = self.apply(&members)? * self.shard.census().active_samples;
        self.work_since_review += self.value_cost * values as f64;
        self.work_since_review += len as f64 * (46.0 * steps as f64 + 30.0 * len as f64);
        self.working_set.update(&members, steps);
        if self.working_set.rounds.is_multiple_of(2) {
            self.shrink(0.1 * violation);
        }
        Ok(())
    }

    /// Hands the members' new values to the shard, and returns how many samples moved.
    fn apply(&mut self, members: &[Member]) -> Result<usize> {
        let coefficient = |twins: &[Member]| {
            let other = twins.get(1).map_or(twins[0].twin, |twin| twin.variable.value);
            (twins[0].sample, twins[0].variable.value + other)
        };
        let values: Vec<_> =
            members.chunk_by(|a, b| a.sample == b.sample).map(coefficient).collect();
        let changes = self.state.coefficients.set(&values);
        self.churn +=
            (self.state.precision.roundoff() * spread(&self.source.rounding, &changes)).powi(2);
        self.shard.apply(members, &changes, &self.state)?;
        Ok(changes.len())
    }

    fn shrink(&mut self, distance: f64) {
        if let Some(thresholds) = self.working_set.thresholds().filter(|_| self.settings.shrinking)
        {
            self.shard.shrink(thresholds, distance, &self.state);
        }
    }

    /// Converging on the wrong samples is waste too, so the shrunk ones are looked at again once
    /// the rounds have cost a few times what that will.
    fn review_is_due(&self, violation: f64) -> bool {
        let values = self.shard.census().resting * (self.working_set.kept_len() + 64);
        !self.is_staged()
            && self.reviewed_violation.is_some_and(|reviewed| violation < REVIEW / 2.0 * reviewed)
            && self.work_since_review > 2.0 * self.value_cost * values as f64
    }

    /// Admits the next stage, or else the shrunk samples, and shrinks again if there is more to do.
    fn review(&mut self, aim: f64) -> Result<()> {
        let staged = self.is_staged();
        let violation = self.shard.widen(&self.state)?.violation();
        let idle = std::mem::take(&mut self.work_since_review) == 0.0;
        // Samples that keep coming back no better mean that shrinking goes in circles.
        let earlier = self.reviewed_violation.replace(violation).unwrap_or(f64::INFINITY);
        self.failed_reviews += usize::from(!staged && violation > 0.9 * earlier);
        self.settings.shrinking &= self.failed_reviews < FAILED_REVIEWS;
        if staged || !self.watch.has_stalled() {
            self.watch.reset();
        }
        if violation > aim && !idle && !self.is_stuck() {
            self.shrink(violation * if staged { 0.05 } else { 0.3 });
        }
        Ok(())
    }

    /// Finds the true violation. Returns the verdict, or prepares for more rounds.
    fn audit(&mut self, levels: &Levels, noise: f64) -> Result<Option<(Levels, Status)>> {
        let tolerance = self.tolerance(levels);
        let trusted = !self.settings.certify && noise < tolerance;
        let expected = self.churn.sqrt()
            + self.state.precision.roundoff()
                * spread(&self.source.rounding, &self.state.coefficients.0);
        let levels =
            if trusted { *levels } else { self.shard.audit(expected, tolerance, &self.state)? };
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
        let best = self.audited_violation.unwrap_or(f64::INFINITY);
        if violation > 0.5 * best || self.watch.has_stalled() {
            self.failed_audits += usize::from(self.state.precision == Precision::Double);
            self.state.precision = Precision::Double;
        }
        self.audited_violation = Some(violation.min(best));
        self.watch.reset();
        Ok((self.failed_audits == FAILED_AUDITS).then_some((levels, Status::Stalled)))
    }
}

/// The Euclidean norm of some coefficients, each weighted by its sample's rounding factor.
fn spread(rounding: &[f64], terms: &[(u32, f64)]) -> f64 {
    terms
        .iter()
        .map(|&(sample, value)| (rounding[sample as usize] * value).powi(2))
        .sum::<f64>()
        .sqrt()
}

/// The fall in the objective: being quadratic, it is the step times the mean of the two scores.
fn gain(before: &[Member], after: &[Member], thresholds: [f64; 2]) -> f64 {
    let gains = before.iter().zip(after).map(|(old, new)| {
        let score = new.score.midpoint(old.score) - thresholds[new.variable.group];
        (new.variable.value - old.variable.value) * score
    });
    gains.sum()
}
