//! Leave-one-out, where one fit on all rows settles most of them.
//!
//! A solution within `tol` is the exact optimum of a problem whose targets are moved by at most
//! `tol`/2. So facts about exact optima apply to it, and what they show holds for a solution of
//! the fold that is within `tol`, which is all that a refit promises. Let row t have the coefficient
//! β and the decision value f in a C-SVC or an SVR on all rows.
//!
//! 1. If β = 0, the same solution is optimal without t. A free support vector fixes its intercept.
//! 2. Leaving a row out never lowers its loss, so a misclassified row stays misclassified.
//! 3. Suppose that the free support vectors have room to take over β, and that no two rows are
//!    further apart than D in the kernel's feature space. Giving β to them leaves a duality gap of
//!    at most β²D²/2, so w moves by at most |β|D. The intercept follows the rows' margins, so f
//!    moves by at most |β|D². This is the ξα bound of Joachims (2000).
//!
//! The last two give only the sign of f, which is enough where classes vote. All other rows are
//! refitted, from the solution on all rows and to a tolerance that leaves no trace of that start.
//!
//! Under `Gamma::Scale` each fold has a slightly different γ. A solution then serves a *span* of γ
//! if it is within `tol` at both ends, with a margin for the curvature between them.

use super::fold::Training;
use super::kernel::{KernelFolds, KernelSource};
use super::{Fold, Trial};
use crate::data::moments;
use crate::error::{Error, Result};
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::{Family, Kernel};
use crate::model::Output;
use crate::parallel;
use crate::solver::Status;
use crate::solver::smo::Settings;
use crate::train::{Posed, Task, Trainer, TrainingSet};

/// A looser refit could stop at its start, which has seen the row that it is to predict.
const LOOSEST_TOL: f64 = 1e-3;
/// The share of the tolerance to which the fit of a span is solved, and the share that it may
/// reach at the span's ends. The rest allows for the folds' own scales of the tolerance.
const MIDDLE_SHARE: f64 = 0.1;
const END_SHARE: f64 = 0.9;
/// A span costs about as much as this many refits.
const FEWEST_ROWS_IN_SPAN: usize = 5;
/// The most that γ² ∂²/∂γ² exp(−γ r) can be, which is 4/e².
const CURVATURE: f64 = 0.542;

/// Whether the batch is leave-one-out, of a problem whose optimum does not depend on the start.
pub(super) fn applies(folds: &KernelFolds, kernel: Option<&Kernel>) -> bool {
    let is_convex = kernel.is_none_or(|kernel| match kernel.family {
        Family::Polynomial { coef0, .. } => coef0 >= 0.0,
        Family::Linear { .. } | Family::Anova { .. } | Family::Spline => true,
        Family::Tanimoto | Family::Intersection => true,
        _ => decays(kernel),
    });
    let batch = folds.batch;
    is_convex
        && batch.folds.len() > FEWEST_ROWS_IN_SPAN
        && batch.folds.iter().all(|fold| fold.lone_row().is_some())
        && !batch.outputs.contains(&Output::Probabilities)
}

/// Whether the kernel is exp(−γ r) for some distance r. Then D² ≤ 2.
fn decays(kernel: &Kernel) -> bool {
    matches!(kernel.family, Family::Rbf | Family::Laplace { .. } | Family::Chi2)
}

/// The trials by machine, then by fold.
pub(super) fn run(folds: &KernelFolds, source: KernelSource) -> Result<Vec<Trial>> {
    let cases = parallel::map(folds.batch.folds, |fold| Case::new(folds, fold, source))?;
    let settings = Settings { tol: folds.settings.tol.min(LOOSEST_TOL), ..folds.settings };
    let (everything, mut trials) = (folds.rows.training(&Fold::default()), Vec::new());
    let mut whole: Option<Whole> = None;
    for machine in folds.batch.machines() {
        let study = Study { folds, source, machine, settings };
        whole = match study.fit_whole(&everything, whole.as_ref()) {
            // The folds may still be feasible, and if they are not, each says why.
            Err(Error::Invalid(_)) => None,
            other => Some(other?),
        };
        let mut settled = vec![Vec::new(); cases.len()];
        if let Some(whole) = whole.as_ref().filter(|_| study.can_settle()) {
            for (number, decisions) in study.settle_all(&cases, &everything, whole)? {
                settled[number] = decisions;
            }
        }
        trials.extend(parallel::map(folds.batch.folds.iter().zip(settled), |(fold, settled)| {
            let trial = Trial::or_failure(study.trial(fold, &settled, whole.as_ref()));
            folds.control.finish_in_batch(1);
            trial
        })?);
    }
    Ok(trials)
}

/// What a fold's problem has of its own, beside lacking its row.
struct Case {
    row: usize,
    gamma: f64,
    class_weights: Vec<f64>,
    lacks_class: bool,
}

impl Case {
    fn new(folds: &KernelFolds, fold: &Fold, source: KernelSource) -> Result<Self> {
        let (training, rows) = (folds.rows.training(fold), &folds.shared.set.rows);
        let mut gamma = source.kernel.map_or(0.0, |kernel| kernel.gamma);
        if source.trainer.is_none() {
            let weights = Vec::from_iter(rows.iter().map(|&row| training.weights[row as usize]));
            gamma = folds.backend.kernel(rows, &weights)?.map_or(0.0, |kernel| kernel.gamma);
        }
        folds.control.check()?;
        Ok(Self {
            row: fold.lone_row().expect("each fold leaves one row out"),
            gamma,
            lacks_class: training.lacks_class(),
            class_weights: training.class_weights.into_owned(),
        })
    }
}

/// A fit on all rows.
struct Whole {
    set: TrainingSet,
    /// The set's sample of each row that has any weight.
    samples: Vec<Option<u32>>,
    machine: Formulation,
    fitted: Vec<Fitted>,
}

impl Whole {
    /// Starts a problem on the samples of another `set` from function number `index`.
    fn start(&self, problem: &mut Problem, set: &TrainingSet, index: usize) {
        problem.start_from(self.machine, |sample| {
            let own = self.samples[set.rows[sample as usize] as usize];
            own.map_or(0.0, |own| self.fitted[index].coefficient(own))
        });
    }
}

/// The number of a fold, and each function's decision value if it is settled. Where only signs
/// matter, it may have no more than the right sign.
type Settled = (usize, Vec<Option<f64>>);

/// Leave-one-out of one machine.
struct Study<'a> {
    folds: &'a KernelFolds<'a>,
    source: KernelSource<'a>,
    machine: Formulation,
    settings: Settings,
}

impl Study<'_> {
    /// The bounds of the other machines depend on the number of rows, or are infinite.
    fn can_settle(&self) -> bool {
        matches!(self.machine, Formulation::CSvc { c } | Formulation::Svr { c, .. } if c.is_finite())
    }

    fn with_gamma<T>(&self, gamma: f64, work: impl FnOnce(&Trainer) -> Result<T>) -> Result<T> {
        match self.source.trainer {
            Some(trainer) => work(trainer),
            None => work(&self.folds.trainer(self.folds.task.samples.kernel_at(gamma))?),
        }
    }

    fn fit_whole(&self, everything: &Training, start: Option<&Whole>) -> Result<Whole> {
        let gamma = self.source.kernel.map_or(0.0, |kernel| kernel.gamma);
        self.fit(&self.folds.task_of(everything, self.machine), gamma, start)
    }

    fn fit(&self, task: &Task, gamma: f64, start: Option<&Whole>) -> Result<Whole> {
        let set = TrainingSet::new(task, self.folds.backend, self.folds.control)?;
        let settings = Settings { tol: MIDDLE_SHARE * self.settings.tol, ..self.settings };
        let (_, fitted) = self.with_gamma(gamma, |trainer| {
            task.solve_all(
                &set,
                &self.folds.shared.solver(trainer, &set),
                settings,
                |problem, k| {
                    start.into_iter().for_each(|start| start.start(problem, &set, k));
                },
            )
        })?;
        let samples = set.sample_of_each_row(self.folds.rows.count);
        Ok(Whole { set, samples, machine: self.machine, fitted })
    }

    /// Folds that have the same class weights can share a fit.
    fn settle_all(&self, cases: &[Case], all: &Training, whole: &Whole) -> Result<Vec<Settled>> {
        let mut numbered =
            Vec::from_iter(cases.iter().enumerate().filter(|own| !own.1.lacks_class));
        numbered.sort_by(|(_, a), (_, b)| {
            let by_weights =
                a.class_weights.iter().zip(&b.class_weights).map(|(a, b)| a.total_cmp(b));
            by_weights
                .chain([a.gamma.total_cmp(&b.gamma)])
                .fold(std::cmp::Ordering::Equal, |a, b| a.then(b))
        });
        let groups = numbered.chunk_by(|a, b| a.1.class_weights == b.1.class_weights);
        let by_group = parallel::map(groups, |group| {
            let task = self.folds.task_of(all, self.machine);
            self.settle(&task.with_class_weights(&group[0].1.class_weights), group, whole)
        })?;
        Ok(by_group.concat())
    }

    /// Settles what it can of the `cases`, which ascend by γ. A span that is too wide is cut up.
    fn settle(&self, task: &Task, cases: &[(usize, &Case)], start: &Whole) -> Result<Vec<Settled>> {
        let (low, high) = (cases[0].1.gamma, cases[cases.len() - 1].1.gamma);
        let has_bound = low == high || (low > 0.0 && self.source.kernel.is_some_and(decays));
        if cases.len() < FEWEST_ROWS_IN_SPAN || !has_bound {
            return Ok(Vec::new());
        }
        let whole = self.fit(task, low.midpoint(high), Some(start))?;
        if whole.fitted.iter().any(|own| own.certificate.status != Status::Converged) {
            return Ok(Vec::new());
        }
        let rows = Vec::from_iter(cases.iter().map(|(_, case)| case.row as u32));
        let lower = self.read_at(low, &whole, &rows)?;
        let upper = if low == high { lower.clone() } else { self.read_at(high, &whole, &rows)? };
        let width = if low == high { 0.0 } else { (high - low) / low };
        // Between the ends, an output is within this distance of the line that joins them.
        let size = |own: &Fitted| own.terms.iter().map(|term| term.1.abs()).sum::<f64>();
        let bend =
            CURVATURE * width * width / 8.0 * whole.fitted.iter().map(size).fold(0.0, f64::max);
        let allowed = END_SHARE * self.settings.tol * tol_scale(task);
        let excess = [lower.violation.max(upper.violation) / allowed, 2.0 * bend / allowed];
        if excess[0] + excess[1] <= 1.0 {
            self.folds.control.recorder.path("leave-one-out span");
            let rules = Rules::of(self, &whole);
            let settle = |(place, &(number, case)): (usize, &(usize, &Case))| {
                let share = if low == high { 0.0 } else { (case.gamma - low) / (high - low) };
                let ends = lower.decisions.iter().zip(&upper.decisions);
                let values = ends.map(|(a, b)| a[place] + share * (b[place] - a[place]));
                let settle = |(rules, value): (&Rules, f64)| rules.settle(case.row, value, bend);
                (number, rules.iter().zip(values).map(settle).collect())
            };
            return Ok(cases.iter().enumerate().map(settle).collect());
        }
        if low == high {
            return Ok(Vec::new());
        }
        // The violation grows with the width, and the bend with its square.
        let parts = (1.25 * excess[0].max(excess[1].sqrt())).ceil().clamp(2.0, 1e9);
        let part =
            |case: &Case| ((case.gamma - low) / (high - low) * parts).floor().min(parts - 1.0);
        let spans = cases.chunk_by(|a, b| part(a.1) == part(b.1));
        Ok(parallel::map(spans, |span| self.settle(task, span, &whole))?.concat())
    }

    /// How a fit fares under another γ, with its coefficients unchanged.
    fn read_at(&self, gamma: f64, whole: &Whole, rows: &[u32]) -> Result<Reading> {
        let (shared, set) = (self.folds.shared, &whole.set);
        let samples = Vec::from_iter(rows.iter().map(|&row| shared.sample_of(row)));
        let without_steps = Settings { max_iter: Some(0), ..self.settings };
        let parts = self.with_gamma(gamma, |trainer| {
            let solver = shared.solver(trainer, set);
            parallel::map(set.splits().into_iter().enumerate(), |(index, split)| {
                let fitted = match set.pose(self.machine, split) {
                    Posed::Problem(mut problem) => {
                        whole.start(&mut problem, set, index);
                        solver.solve(&problem, without_steps)?
                    }
                    Posed::Constant(value) => Fitted::constant(value),
                };
                Ok((fitted.certificate.violation, solver.shared_decisions(&fitted, &samples)?))
            })
        })?;
        let violation = parts.iter().map(|part| part.0).fold(0.0, f64::max);
        Ok(Reading { violation, decisions: parts.into_iter().map(|part| part.1).collect() })
    }

    /// Refits the functions that are not `settled`.
    fn trial(&self, fold: &Fold, settled: &[Option<f64>], whole: Option<&Whole>) -> Result<Trial> {
        let folds = self.folds;
        if let Some((whole, table)) = whole.zip(settled.iter().copied().collect::<Option<Vec<_>>>())
            && !table.is_empty()
        {
            return Ok(Trial {
                outputs: folds.outputs(&whole.set, table, &[])?,
                ..Trial::default()
            });
        }
        folds.control.recorder.path("leave-one-out refit");
        let training = folds.rows.training(fold);
        if let Some(trial) = folds.lone_class(&training, fold) {
            return Ok(trial);
        }
        let task = folds.task_of(&training, self.machine);
        let set = TrainingSet::new(&task, folds.backend, folds.control)?;
        let held_out = [folds.shared.sample_of(fold.held_out[0])];
        let known = |index: usize| settled.get(index).copied().flatten();
        let parts = folds.with_trainer(self.source, &set, |trainer| {
            let solver = folds.shared.solver(trainer, &set);
            let start = |problem: &mut Problem, index: usize| {
                whole.into_iter().for_each(|whole| whole.start(problem, &set, index));
            };
            let fitted = if settled.is_empty() {
                task.solve_all(&set, &solver, self.settings, start)?.1
            } else {
                parallel::map(set.splits().into_iter().enumerate(), |(index, split)| match known(
                    index,
                )
                .map_or_else(|| set.pose(self.machine, split), Posed::Constant)
                {
                    Posed::Problem(mut problem) => {
                        start(&mut problem, index);
                        solver.solve(&problem, self.settings)
                    }
                    Posed::Constant(value) => Ok(Fitted::constant(value)),
                })?
            };
            let read =
                |own: &Fitted| Ok((solver.shared_decisions(own, &held_out)?[0], own.certificate));
            fitted.iter().map(read).collect::<Result<Vec<_>>>()
        })?;
        Ok(Trial {
            outputs: folds.outputs(&set, parts.iter().map(|part| part.0).collect(), &[])?,
            certificate: parts.iter().map(|part| part.1).sum(),
            lacks_class: training.lacks_class(),
            failure: None,
        })
    }
}

/// What `tol` is a share of: a regression's follows the spread of its targets.
fn tol_scale(task: &Task) -> f64 {
    let (crate::train::Targets::Values(values), Some(weights)) = (task.targets, task.weights)
    else {
        return 1.0;
    };
    moments(values.iter().copied().zip(weights.iter().copied())).1.min(1.0)
}

#[derive(Clone)]
struct Reading {
    /// The largest over the functions.
    violation: f64,
    /// Each function's values at some rows.
    decisions: Vec<Vec<f64>>,
}

/// The three rules at the head of this file, for one function.
struct Rules<'a> {
    study: &'a Study<'a>,
    whole: &'a Whole,
    fitted: &'a Fitted,
    /// How far the free coefficients can rise in all, and how far they can fall.
    room: [f64; 2],
    needs_only_sign: bool,
}

impl<'a> Rules<'a> {
    fn of(study: &'a Study<'a>, whole: &'a Whole) -> Vec<Self> {
        let votes = whole.set.classes.as_ref().is_some_and(|own| own.len() == 2 || own.is_paired());
        let needs_only_sign = votes && study.folds.batch.outputs == [Output::Labels];
        let of_function = |fitted: &'a Fitted| {
            let rooms = fitted.terms.iter().map(|&(sample, _)| room(whole, fitted, sample));
            let room = rooms.fold([0.0; 2], |sum, own| [sum[0] + own[0], sum[1] + own[1]]);
            Self { study, whole, fitted, room, needs_only_sign }
        };
        whole.fitted.iter().map(of_function).collect()
    }

    /// The decision value of a row that is left out, given its `value`, within `error`, when it is not.
    fn settle(&self, row: usize, value: f64, error: f64) -> Option<f64> {
        let Some(sample) = self.whole.samples[row] else { return Some(value) };
        let coefficient = self.fitted.coefficient(sample);
        // The row's copies keep as much of their joint coefficient as their bounds allow.
        let others = self.whole.set.copies_of(sample).filter(|copy| copy.0 as usize != row);
        let surplus = coefficient.abs()
            - self.fitted.capacity(coefficient) * others.map(|copy| copy.1).sum::<f64>();
        let own = room(self.whole, self.fitted, sample);
        let side = usize::from(coefficient < 0.0);
        let (room, margin) = (self.room[side] - own[side], coefficient.signum() * value);
        let fixes_intercept = room > surplus.max(0.0) + 1e-9 * self.fitted.capacity(coefficient);
        let is_settled = if surplus <= 0.0 {
            fixes_intercept
        } else {
            let decays = self.study.source.kernel.is_some_and(decays);
            let stays_right = decays && fixes_intercept && margin - error > 2.0 * surplus;
            self.needs_only_sign && (margin + error < 0.0 || stays_right)
        };
        is_settled.then_some(value)
    }
}

/// How far a sample's coefficient can rise and fall, if it is free.
fn room(whole: &Whole, fitted: &Fitted, sample: u32) -> [f64; 2] {
    let coefficient = fitted.coefficient(sample);
    let bound =
        fitted.capacity(coefficient) * whole.set.copies_of(sample).map(|copy| copy.1).sum::<f64>();
    let (outward, inward) = (bound - coefficient.abs(), coefficient.abs());
    match coefficient {
        _ if inward.min(outward) <= 1e-9 * bound => [0.0; 2],
        0.0.. => [outward, inward],
        _ => [inward, outward],
    }
}
