//! The outer loop: select a working set, solve it, update the gradient, shrink; and at the end,
//! reconstruct the whole gradient and certify it.

use super::noise::Noise;
use super::schedule::Schedule;
use super::stall::StallDetector;
use super::stopping::{AIM, Stopping};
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
use crate::solver::qp::Qp;
use crate::tuning::KernelTuning;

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
    Recompute,
    /// Prove the violation, now that every sample is active and no round is left to do.
    Certify,
    /// Give up on a margin, and prove nothing.
    GiveUp,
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
    stopping: Stopping,
    /// The number of variables that each sample has: two in a regression, and otherwise one.
    layers: usize,
    /// Whether the problem is so small that every working set holds all of it.
    is_one_block: bool,
}

impl<'a> Solver<'a> {
    fn new(smo: Smo<'a>, Qp { samples, variables, tol_scale }: Qp) -> Result<Self> {
        let (matrix, tuning, len) = (smo.matrix(), &smo.control.tuning.kernel, samples.len());
        let is_small = len <= tuning.largest_small_problem;
        let precision = if is_small { Precision::Double } else { matrix.rounding().lowest };
        let is_one_block = is_small || variables.len() <= tuning.largest_whole_problem;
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
            stopping: Stopping::new(smo.settings, tol_scale),
            layers,
            is_one_block,
        })
    }

    /// The main loop.
    fn run(&mut self) -> Result<(Certified, Status)> {
        let (control, recorder) = (self.smo.control, &self.smo.control.recorder);
        self.schedule.violation = self.activate_queued()?.violation();
        loop {
            control.check()?;
            let selection = recorder.time("select", || self.select_working_set())?;
            match self.next_step(&selection) {
                Step::Optimise(aim) => self.optimise(selection, aim)?,
                Step::Reconstruct(aim) => self.reconstruct_gradient(aim)?,
                Step::Recompute => _ = self.recompute_gradient(&selection.kkt)?,
                Step::Certify => {
                    if let Some(verdict) = self.verdict(&selection)? {
                        return Ok(verdict);
                    }
                }
                Step::GiveUp => {
                    let proven = KktBounds::UNKNOWN;
                    let unproven = Certified { proven, ..Certified::trusting(selection.kkt) };
                    return Ok((unproven, Status::Stalled));
                }
                Step::Stop(status) => return Ok((Certified::trusting(selection.kkt), status)),
            }
        }
    }

    fn select_working_set(&mut self) -> Result<Selection> {
        let active = self.layers * self.shard.counts().active;
        let mut request = self.working_set.request(active);
        if self.is_one_block {
            request.violators = active;
        }
        let selection = self.shard.select(&request)?;
        let violation = selection.kkt.violation() / self.stopping.scale.at(&selection.kkt);
        self.smo.control.report(|progress| progress.violation = violation);
        Ok(selection)
    }

    fn next_step(&self, Selection { kkt, members }: &Selection) -> Step {
        let (violation, noise) =
            (kkt.violation(), self.noise.at(members, &self.state.coefficients));
        let has_work = self.working_set.rounds == 0 && violation > 0.0;
        // However short the time, a cold start gets one round, so that it has support vectors.
        let is_owed_a_round = has_work && self.state.coefficients.0.is_empty();
        if self.smo.control.out_of_time() && !is_owed_a_round {
            return Step::Stop(Status::TimeLimit);
        }
        let State { coefficients, precision } = &self.state;
        let resolution =
            || (*precision == Precision::Double).then(|| self.noise.resolution(coefficients));
        if self.stopping.margin_has_vanished(kkt, noise, resolution) {
            return Step::GiveUp;
        }
        let mut aim = self.stopping.aim(kkt, noise);
        if self.is_staged() {
            aim = aim.max(self.tuning.stage_share * self.schedule.violation);
        }
        let is_settled = (violation <= aim && !(has_work && self.polishes())) || self.is_stuck();
        if !is_settled && !self.reconstruction_is_due(violation) {
            return Step::Optimise(aim);
        }
        if self.shard.counts().inactive() == 0 {
            return Step::Certify;
        }
        // The rounds after a failed certificate would call for yet another reconstruction.
        // Removing the errors of the few active samples now avoids that.
        if is_settled && self.schedule.reconstructions > 0 && self.stopping.is_too_noisy(kkt, noise)
        {
            return Step::Recompute;
        }
        Step::Reconstruct(aim)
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
            && !self.is_one_block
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

    /// Recomputes in `f64` the active gradient that is in doubt, and gives the bounds that follow.
    fn recompute_gradient(&mut self, kkt: &KktBounds) -> Result<Certified> {
        let (recorder, tolerance) = (&self.smo.control.recorder, self.stopping.tolerance(kkt));
        let certified = recorder.time("certify", || self.shard.certify(tolerance, &self.state))?;
        recorder.update(|stats| stats.rows_recomputed += certified.rows_recomputed as u64);
        self.stopping.record_recomputation(&certified);
        Ok(certified)
    }

    /// The final bounds and status; or `None` if more rounds are needed, perhaps now in `f64`.
    fn verdict(
        &mut self,
        Selection { kkt, members }: &Selection,
    ) -> Result<Option<(Certified, Status)>> {
        let is_quiet =
            self.noise.at(members, &self.state.coefficients) < self.stopping.tolerance(kkt);
        let certified = if is_quiet && !self.smo.settings.certify {
            Certified::trusting(*kkt)
        } else {
            self.recompute_gradient(kkt)?
        };
        if self.stopping.accepts(&certified) {
            return Ok(Some((certified, Status::Converged)));
        }
        if self.inner.is_exhausted() {
            return Ok(Some((certified, Status::IterationLimit)));
        }
        if !self.stopping.record_rejection(&certified) || self.stall.has_stalled() {
            if self.state.precision == Precision::Double && self.stopping.record_failure() {
                return Ok(Some((certified, Status::Stalled)));
            }
            self.state.precision = Precision::Double;
        }
        self.stall.reset();
        Ok(None)
    }

    /// Whether the whole fit, and not just this problem, is small enough to be *polished*: solved on
    /// to machine precision by the active-set method. A fold that nobody keeps does not need that.
    fn polishes(&self) -> bool {
        self.smo.settings.certify
            && self.smo.matrix().rounding().len() <= self.tuning.largest_small_problem
    }

    fn is_staged(&self) -> bool {
        self.shard.counts().pending > 0
    }

    fn is_stuck(&self) -> bool {
        self.stall.has_stalled() || self.inner.is_exhausted()
    }

    fn reconstruction_is_due(&self, violation: f64) -> bool {
        // The coefficients that changed are about those that are free, and a few more.
        let values = self.shard.counts().shrunk * (self.working_set.kept_len() + 64);
        let cost = self.smo.matrix().costs().reuse * values as f64;
        values > 0 && !self.is_staged() && self.schedule.is_due(violation, cost, self.tuning)
    }

    /// How far to solve a working set. A direct solve of the whole problem costs about the same
    /// however far it goes, so it goes all the way.
    fn goals(&self, kkt: &KktBounds, aim: f64, is_whole: bool) -> Goals {
        // The inner gradient is only approximate, so it goes a little past the aim.
        let (violation, aim) = (kkt.violation(), AIM * aim);
        let share = if is_whole {
            self.tuning.whole_problem_share
        } else {
            self.working_set.subproblem_share()
        };
        let by_pairs = if self.is_one_block { aim } else { aim.max(share * violation) };
        let direct = match self.polishes() {
            true => aim.min(1e-14 * self.stopping.scale.at(kkt).max(violation)),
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
