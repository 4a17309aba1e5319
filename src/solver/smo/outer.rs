//! The outer loop: select a working set, solve it, update the gradient, shrink; and at the end,
//! reconstruct the whole gradient and certify it.

use super::noise::Noise;
use super::schedule::Schedule;
use super::stall::StallDetector;
use super::subproblem::{Goals, Subsolver};
use super::working_set::WorkingSet;
use super::{
    Certified, Coefficients, KktBounds, Member, Round, Selection, Shard, ShardStart, Solution,
    State, Workspace,
};
use crate::control::Control;
use crate::error::Result;
use crate::matrix::{BlockRows, KernelMatrix, Precision};
use crate::solver::Status;
use crate::solver::qp::{Qp, TolScale};
use crate::tuning::KernelTuning;

/// The share of the tolerance that rounds aim for, which leaves room for rounding.
const AIM: f64 = 0.9;
/// Certificates in `f64` that may fail to halve the violation before the solver gives up.
const FAILED_CERTIFICATES: usize = 4;
/// Under a time limit, a reconstruction looks at the clock after this many operations.
const OPERATIONS_PER_SLICE: f64 = 2e9;

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) tol: f64,
    pub(crate) max_iter: Option<u64>,
    pub(crate) shrinking: bool,
    /// Whether to prove the violation. A fold's machine, which nobody keeps, needs no certificate.
    pub(crate) certify: bool,
}

/// The solver, ready for any QP on one kernel matrix.
#[derive(Clone, Copy)]
pub(crate) struct Smo<'a> {
    pub(crate) workspace: &'a dyn Workspace,
    pub(crate) settings: Settings,
    pub(crate) control: &'a Control<'a>,
}

impl<'a> Smo<'a> {
    pub(crate) fn matrix(&self) -> &'a dyn KernelMatrix {
        self.workspace.matrix()
    }

    /// The kernel values among a few ascending samples.
    pub(crate) fn block(&self, samples: &[u32]) -> Result<Vec<Vec<f64>>> {
        let mut block = vec![vec![0.0; samples.len()]; samples.len()];
        let mut rows = Vec::from_iter(block.iter_mut().map(Vec::as_mut_slice));
        self.matrix().block(samples, BlockRows::Double(&mut rows))?;
        Ok(block)
    }

    /// The same solver, with some of its iterations `spent` already.
    pub(crate) fn after(self, spent: u64) -> Self {
        let max_iter = self.settings.max_iter.map(|limit| limit.saturating_sub(spent));
        Self { settings: Settings { max_iter, ..self.settings }, ..self }
    }

    /// The same solver, but it only certifies the point at which a QP starts.
    pub(crate) fn without_steps(self) -> Self {
        Self { settings: Settings { max_iter: Some(0), ..self.settings }, ..self }
    }

    pub(crate) fn solve(&self, qp: Qp) -> Result<Solution> {
        let mut solver = Solver::new(*self, qp)?;
        let (Certified { kkt, proven, .. }, status) = solver.run()?;
        self.control.recorder.method("SMO");
        self.control.recorder.update(|stats| stats.rounds += solver.working_set.rounds as u64);
        Ok(Solution {
            kkt,
            proven,
            totals: solver.shard.totals(kkt.multipliers())?,
            precision: solver.state.precision,
            coefficients: solver.state.coefficients.0,
            iterations: solver.inner.iterations,
            status,
        })
    }
}

/// What the solver does next with a working set in hand.
enum Step {
    /// Solve it, aiming for this violation in the end.
    Optimise(f64),
    /// Bring inactive samples back.
    Reconstruct(f64),
    /// Remove the rounding errors of the active gradient.
    Refresh,
    /// Prove the violation, now that every sample is active and no round is left to do.
    Certify,
    Stop(Status),
}

/// The state of one solve.
struct Solver<'a> {
    smo: Smo<'a>,
    tuning: &'a KernelTuning,
    shard: Box<dyn Shard + 'a>,
    state: State,
    inner: Subsolver<'a>,
    working_set: WorkingSet<'a>,
    noise: Noise<'a>,
    schedule: Schedule,
    stall: StallDetector,
    tol_scale: TolScale,
    /// The variables that each sample has.
    layers: usize,
    /// Whether every variable is in every working set.
    is_small: bool,
    /// The lowest violation that `f64` outputs have shown, once any have been computed.
    true_violation: Option<f64>,
    /// By how much the last proven violation was above the computed one.
    uncertainty: f64,
    /// The lowest violation that a certificate has found, and the certificates that did not halve it.
    best_certified: f64,
    failed_certificates: usize,
}

impl<'a> Solver<'a> {
    fn run(&mut self) -> Result<(Certified, Status)> {
        let (control, recorder) = (self.smo.control, &self.smo.control.recorder);
        self.schedule.violation = self.activate_queued()?.violation();
        loop {
            control.check()?;
            let selection = recorder.time("select", || self.select_working_set())?;
            match self.next_step(&selection) {
                Step::Optimise(aim) => self.optimise(selection, aim)?,
                Step::Reconstruct(aim) => self.reconstruct_gradient(aim)?,
                Step::Refresh => drop(self.prove(&selection.kkt)?),
                Step::Certify => {
                    if let Some(verdict) = self.certify(&selection)? {
                        return Ok(verdict);
                    }
                }
                Step::Stop(status) => return Ok((Certified::trusting(selection.kkt), status)),
            }
        }
    }

    fn new(smo: Smo<'a>, Qp { samples, variables, tol_scale }: Qp) -> Result<Self> {
        let (matrix, tuning, len) = (smo.matrix(), &smo.control.tuning.kernel, samples.len());
        let is_small = len <= tuning.largest_small_problem;
        let precision = if is_small { Precision::Double } else { matrix.rounding().lowest };
        let is_small = is_small || variables.len() <= tuning.largest_whole_problem;
        let state = State { coefficients: Coefficients::of(&samples, &variables), precision };
        let mut noise = Noise::new(matrix.rounding());
        noise.record(&state.coefficients.0, precision);
        // A stage's support vectors are mostly replaced later, so a cache would fill with rows
        // that are of no further use.
        let staged = variables.iter().all(|variable| variable.value == 0.0)
            && smo.settings.shrinking
            && !matrix.costs().favour_reuse()
            && len > tuning.smallest_staged_problem;
        let (layers, largest_first_stage) =
            (variables.len() / len, if staged { tuning.largest_first_stage } else { len });
        let start = ShardStart { samples, variables, largest_first_stage };
        Ok(Self {
            smo,
            tuning,
            shard: smo.workspace.open_shard(start, &state)?,
            state,
            inner: Subsolver::new(matrix, smo.settings.max_iter, smo.control),
            working_set: WorkingSet::new(len, matrix.costs(), tuning),
            noise,
            schedule: Schedule::default(),
            stall: StallDetector::new(),
            tol_scale,
            layers,
            is_small,
            true_violation: None,
            uncertainty: 0.0,
            best_certified: f64::INFINITY,
            failed_certificates: 0,
        })
    }

    fn select_working_set(&mut self) -> Result<Selection> {
        let active = self.layers * self.shard.counts().active;
        let mut request = self.working_set.request(active);
        if self.is_small {
            request.violators = active;
        }
        let selection = self.shard.select(&request)?;
        let violation = selection.kkt.violation() / self.tol_scale.at(&selection.kkt);
        self.smo.control.report(|progress| progress.violation = violation);
        Ok(selection)
    }

    fn next_step(&self, Selection { kkt, members }: &Selection) -> Step {
        let (violation, noise, counts) = (
            kkt.violation(),
            self.noise.at(members, &self.state.coefficients),
            self.shard.counts(),
        );
        let is_first = self.working_set.rounds == 0;
        // A cold start is given one round, so that even the shortest fit has support vectors.
        if self.smo.control.out_of_time()
            && !(is_first && self.state.coefficients.0.is_empty() && violation > 0.0)
        {
            return Step::Stop(Status::TimeLimit);
        }
        // Under a nearly constant kernel, it is only `f32` that sees no margin.
        if matches!(self.tol_scale, TolScale::Margin { floor } if kkt.margin().abs() + violation < floor && noise < 1e3 * floor)
        {
            return Step::Stop(Status::Stalled);
        }
        let aim = self.aim(kkt, noise);
        let needs_polish = self.polishes() && is_first && violation > 0.0;
        let is_settled = (violation <= aim && !needs_polish) || self.is_stuck();
        if !is_settled && !self.reconstruction_is_due(violation) {
            return Step::Optimise(aim);
        }
        if counts.inactive() == 0 {
            return Step::Certify;
        }
        // If rounding alone would fail the first certificate, the rounds after it would call for
        // yet another reconstruction. Correcting the few active samples now avoids that.
        let would_fail = self.true_violation.is_none() && noise > 0.3 * self.tolerance(kkt);
        if is_settled && would_fail && self.schedule.reconstructions > 0 {
            Step::Refresh
        } else {
            Step::Reconstruct(aim)
        }
    }

    /// One round.
    fn optimise(&mut self, Selection { kkt, members: before }: Selection, aim: f64) -> Result<()> {
        let (recorder, violation, active) =
            (&self.smo.control.recorder, kkt.violation(), self.shard.counts().active);
        let (is_whole, mut members) = (before.len() == self.layers * active, before.clone());
        let goals = self.goals(&kkt, aim, is_whole);
        let steps = self.inner.solve(&mut members, self.state.precision, goals)?;
        let near_rounding = violation < 100.0 * self.noise.resolution(&self.state.coefficients);
        self.stall.record(
            violation,
            gain(&before, &members, kkt.multipliers()),
            is_whole || near_rounding,
        );
        self.working_set.update(&members, steps);

        let changes = self.state.coefficients.adopt(&members);
        self.noise.record(&changes, self.state.precision);
        let block_sums = || self.inner.block_sums(&changes);
        let round = Round { members: &members, changes: &changes, block_sums: &block_sums };
        recorder.time("update", || self.shard.update(round, &self.state))?;

        let update_work = self.smo.matrix().costs().reuse * (changes.len() * active) as f64;
        self.schedule.work += update_work + Subsolver::work(members.len(), steps);
        if self.working_set.rounds.is_multiple_of(2) {
            self.shrink(self.tuning.shrinking_distance * violation);
        }
        Ok(())
    }

    fn shrink(&mut self, distance: f64) {
        let shrinks = self.smo.settings.shrinking
            && !self.is_small
            && !self.schedule.shrinking_is_fruitless();
        if let Some(multipliers) = self.working_set.multipliers().filter(|_| shrinks) {
            self.smo
                .control
                .recorder
                .time("shrink", || self.shard.shrink(multipliers, distance, &self.state));
        }
    }

    /// Activates the next stage, or else the shrunk samples, and shrinks again if there is more to do.
    fn reconstruct_gradient(&mut self, aim: f64) -> Result<()> {
        let (is_stage, was_idle) = (self.is_staged(), self.schedule.work == 0.0);
        self.smo.control.recorder.path(if is_stage { "stage" } else { "unshrinking" });
        self.shard.queue_inactive();
        let violation = self.activate_queued()?.violation();
        if is_stage {
            self.schedule.record_stage(violation);
        } else {
            self.schedule.record_reconstruction(violation);
        }
        if is_stage || !self.stall.has_stalled() {
            self.stall.reset();
        }
        if violation > aim && !was_idle && !self.is_stuck() {
            // A new stage has many violators, so its violation overstates how far things will move.
            self.shrink(
                violation * self.tuning.shrinking_distance * if is_stage { 0.5 } else { 3.0 },
            );
        }
        Ok(())
    }

    /// Brings the queued samples up to date, as far as time allows.
    fn activate_queued(&mut self) -> Result<KktBounds> {
        let (control, cost) = (self.smo.control, self.smo.matrix().costs().first_use);
        let most_values =
            if control.has_time_limit() { OPERATIONS_PER_SLICE / cost } else { f64::MAX };
        control.recorder.time("reconstruct", || {
            loop {
                let kkt = self.shard.reconstruct(most_values, &self.state)?;
                if self.shard.counts().queued == 0 || control.out_of_time() {
                    return Ok(kkt);
                }
            }
        })
    }

    /// Proves the KKT bounds of the active samples.
    fn prove(&mut self, kkt: &KktBounds) -> Result<Certified> {
        let (recorder, tolerance) = (&self.smo.control.recorder, self.tolerance(kkt));
        let certified = recorder.time("certify", || self.shard.certify(tolerance, &self.state))?;
        recorder.update(|stats| stats.rows_recomputed += certified.rows_recomputed as u64);
        self.true_violation = Some(certified.kkt.violation());
        self.uncertainty = certified.proven.violation() - certified.kkt.violation();
        Ok(certified)
    }

    /// Returns the verdict, or prepares for more rounds.
    fn certify(
        &mut self,
        Selection { kkt, members }: &Selection,
    ) -> Result<Option<(Certified, Status)>> {
        let trusted = !self.smo.settings.certify
            && self.noise.at(members, &self.state.coefficients) < self.tolerance(kkt);
        let certified = if trusted { Certified::trusting(*kkt) } else { self.prove(kkt)? };
        let violation =
            if self.smo.settings.certify { certified.proven } else { certified.kkt }.violation();
        // A tolerance that tightened with the problem's own scale need not go below rounding.
        let attainable = match self.tol_scale {
            TolScale::Margin { .. } => 0.0,
            _ => self.smo.settings.tol.min(2.0 * self.uncertainty),
        };
        if violation <= self.tolerance(&certified.kkt).max(attainable) {
            return Ok(Some((certified, Status::Converged)));
        }
        if self.inner.is_exhausted() {
            return Ok(Some((certified, Status::IterationLimit)));
        }
        if violation > 0.5 * self.best_certified || self.stall.has_stalled() {
            self.failed_certificates += usize::from(self.state.precision == Precision::Double);
            self.state.precision = Precision::Double;
        }
        self.best_certified = violation.min(self.best_certified);
        self.stall.reset();
        Ok((self.failed_certificates == FAILED_CERTIFICATES)
            .then_some((certified, Status::Stalled)))
    }

    /// Whether the whole fit is small enough to be solved to machine precision.
    fn polishes(&self) -> bool {
        self.smo.matrix().rounding().len() <= self.tuning.largest_small_problem
    }

    fn is_staged(&self) -> bool {
        self.shard.counts().pending > 0
    }

    fn is_stuck(&self) -> bool {
        self.stall.has_stalled() || self.inner.is_exhausted()
    }

    fn tolerance(&self, kkt: &KktBounds) -> f64 {
        self.smo.settings.tol * self.tol_scale.at(kkt)
    }

    fn reconstruction_is_due(&self, violation: f64) -> bool {
        // The coefficients that changed are about those that are free, and a few more.
        let values = self.shard.counts().shrunk * (self.working_set.kept_len() + 64);
        let cost = self.smo.matrix().costs().reuse * values as f64;
        values > 0 && !self.is_staged() && self.schedule.is_due(violation, cost, self.tuning)
    }

    /// The violation at which rounds stop. It is just under the tolerance, unless more samples are
    /// yet to come, or the gradient is too noisy to show a violation that small.
    fn aim(&self, kkt: &KktBounds, noise: f64) -> f64 {
        let floor = match self.true_violation {
            _ if self.is_staged() => 0.1 * self.schedule.violation,
            Some(violation) => 1e-3 * violation.min(self.best_certified),
            None => 0.1 * noise,
        };
        let tolerance = self.tolerance(kkt);
        floor.max(AIM * (tolerance - self.uncertainty).max(0.1 * tolerance))
    }

    /// How far to solve a working set. A direct solve of the whole problem costs about the same
    /// however far it goes, so it goes all the way.
    fn goals(&self, kkt: &KktBounds, aim: f64, is_whole: bool) -> Goals {
        let (violation, aim) = (kkt.violation(), AIM * aim);
        let share =
            if is_whole { self.tuning.whole_problem_share } else { self.tuning.subproblem_share };
        let by_pairs = if self.is_small { aim } else { aim.max(share * violation) };
        let direct = match self.polishes() {
            true => aim.min(1e-14 * self.tol_scale.at(kkt).max(violation)),
            false if is_whole => aim,
            false => by_pairs,
        };
        Goals { by_pairs, direct, polish: self.polishes() }
    }
}

/// The fall in the objective. For a quadratic, that is the step times the mean of the two gradients.
fn gain(before: &[Member], after: &[Member], multipliers: [f64; 2]) -> f64 {
    let gains = before.iter().zip(after).map(|(old, new)| {
        let slope = new.neg_gradient.midpoint(old.neg_gradient) - multipliers[new.variable.group];
        (new.variable.value - old.variable.value) * slope
    });
    gains.sum()
}
