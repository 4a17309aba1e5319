//! The machines of one fit under an L2 penalty, and the order in which the methods are tried.

use std::ops::ControlFlow::{self, Break, Continue};

use super::coordinate::{Unfinished, descend};
use super::cost::Costs;
use super::newton::Newton;
use super::objective::{DualPoint, Objective, Penalty, Point, Solution, Stopping};
use super::smoothing::Smoothing;
use super::space::{Form, Space};
use super::{Design, Loss};
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::solver::Status;

/// A machine that has stopped, or one that goes on. An empty point stands for zeros.
type Stage = ControlFlow<Solution, Unfinished>;

pub(super) struct Machines<'a, L> {
    pub(super) design: &'a Design<'a>,
    pub(super) count: usize,
    /// Makes each machine's loss, which is kept only while it is in use.
    pub(super) loss: &'a (dyn Fn(usize) -> L + Sync),
    pub(super) penalty: Penalty,
    pub(super) stopping: Stopping,
    pub(super) control: &'a Control<'a>,
}

impl<L: Loss> Machines<'_, L> {
    pub(super) fn objective<'a>(&'a self, space: &'a Space<'a>, loss: &'a L) -> Objective<'a, L> {
        let Self { penalty, stopping, control, .. } = *self;
        Objective { space, loss, penalty, stopping, control }
    }

    pub(super) fn report_solved(&self) {
        // A lone machine may be only the start of a kernel problem, which has its own count.
        if self.count > 1 {
            self.control.report(|progress| progress.solved = self.count.min(progress.solved + 1));
        }
    }

    /// Solves them all. `starts` has each one's earlier coefficients, or nothing.
    pub(super) fn solve(&self, starts: &[&[f64]]) -> Result<Vec<Solution>> {
        let Self { design, count, control, .. } = *self;
        let features =
            || control.recorder.time("preparation", || Space::of_features(design, control));
        let gram_cost = Costs::gram_matrix(design, control);
        let mut stages = vec![Continue(Unfinished::default()); count];
        let (budget, whole) = (gram_cost / count.div_ceil(2) as f64, Space::in_place(design));
        if budget.is_infinite() || budget > Costs::of(&whole, control).newton(&(self.loss)(0)) {
            return self.solve_in(&features()?, stages, starts);
        }
        // An easy problem can be solved in less time than its Gram matrix takes.
        let copies = if Space::packs(design, control) { 2.0 } else { 1.0 };
        if self.is_worth_descending(&whole, &(self.loss)(0), budget / copies) {
            let space = features()?;
            stages = parallel::map(0..count, |index| {
                let (loss, start) = ((self.loss)(index), Unfinished::default());
                let objective = self.objective(&space, &loss);
                let stage = descend(&objective, resume(&objective, start)?, budget)?;
                Ok(stage.map_break(|solution| self.finished(&space, solution)))
            })?;
        }
        if stages.iter().any(Stage::is_continue) {
            stages = self.solve_with_gram_matrix(stages)?;
        }
        if stages.iter().any(Stage::is_continue) {
            control.recorder.path("features after Gram matrix");
            return self.solve_in(&features()?, stages, &[]);
        }
        Ok(stages.into_iter().filter_map(Stage::break_value).collect())
    }

    /// Solves the unfinished machines in the space of the samples, and certifies their weights on the
    /// samples themselves. A machine that the Gram matrix was too coarse for must start again.
    fn solve_with_gram_matrix(&self, mut stages: Vec<Stage>) -> Result<Vec<Stage>> {
        let Self { design, control, .. } = *self;
        let open = Vec::from_iter((0..self.count).filter(|&index| stages[index].is_continue()));
        let space = control.recorder.time("Gram matrix", || Space::of_samples(design, control))?;
        let solutions = self.solve_in(&space, stages.clone(), &[])?;
        let (len, width, whole) = (space.len(), space.width, Space::in_place(design));
        drop(space);
        control.recorder.time("certificate", || {
            // One pass combines the samples into both the weights and the duals' combination.
            let factors = parallel::map(&open, |&index| {
                let Point { coefficients, duals } = &solutions[index].0;
                let outputs = duals.len() / len;
                let alpha = |k: usize| coefficients[k % outputs * width + len + k / outputs];
                let balanced = self.objective(&whole, &(self.loss)(index)).balanced(duals);
                Ok([Vec::from_iter((0..duals.len()).map(alpha)), balanced])
            })?;
            let slices = Vec::from_iter(factors.iter().flatten().map(Vec::as_slice));
            let mut sums = whole.combine_all(&slices, control)?;
            for (&index, weights) in open.iter().zip(sums.iter_mut().step_by(2)) {
                copy_intercepts(&solutions[index].0.coefficients, width, weights, whole.width);
            }
            let weights = Vec::from_iter(sums.iter().step_by(2).map(Vec::as_slice));
            let outputs = whole.outputs_of_all(&weights, control)?;
            let parts = open.iter().zip(factors).zip(sums.chunks_mut(2).zip(outputs));
            let certified = parallel::map(parts, |((&index, [_, duals]), (sums, z))| {
                let (found, iterations) = (&solutions[index].0, solutions[index].1.iterations);
                let point = Point {
                    coefficients: std::mem::take(&mut sums[0]),
                    duals: found.duals.clone(),
                };
                let dual = DualPoint { duals, combination: std::mem::take(&mut sums[1]) };
                self.objective(&whole, &(self.loss)(index))
                    .certify_with(point, z, &dual, iterations)
            })?;
            for (&index, (point, certificate)) in open.iter().zip(certified) {
                stages[index] = match certificate.status {
                    Status::Stalled => Continue(Unfinished {
                        iterations: certificate.iterations,
                        ..Default::default()
                    }),
                    _ => Break((point, certificate)),
                };
            }
            Ok(stages)
        })
    }

    /// Solves the unfinished machines in one space. On large dense samples, a group of them takes its
    /// Newton steps together, so that they share each pass.
    fn solve_in(
        &self,
        space: &Space,
        stages: Vec<Stage>,
        starts: &[&[f64]],
    ) -> Result<Vec<Solution>> {
        let tuning = &self.control.tuning.linear;
        let begin = |(index, stage): (usize, Stage)| match stage {
            Break(solution) => Ok(Break(solution)),
            Continue(start) => self.begin(space, index, start, starts.get(index).copied()),
        };
        let mut stages = stages.into_iter().enumerate();
        let is_large = space.len() * space.row_len() >= tuning.smallest_shared_pass;
        if !is_large || space.for_product(self.count, self.control).is_none() {
            return parallel::map(stages, |stage| match begin(stage)? {
                Break(solution) => Ok(solution),
                Continue((loss, mut newton)) => {
                    Ok(self.finished(space, newton.run(&self.objective(space, &loss), false)?))
                }
            });
        }
        self.control.recorder.path("shared passes");
        let size = 20 * space.len() + space.width.pow(2).min(tuning.largest_square);
        let (group, mut solutions) = ((tuning.largest_copy / size).max(4), Vec::new());
        while stages.len() > 0 {
            let group = parallel::map(stages.by_ref().take(group), begin)?;
            solutions.extend(self.finish_together(space, group)?);
        }
        Ok(solutions)
    }

    /// Runs coordinate descent if that is worth a try, and then sets up Newton's method. Only that can
    /// use the coefficients of a `warm` start.
    fn begin(
        &self,
        space: &Space,
        index: usize,
        start: Unfinished,
        warm: Option<&[f64]>,
    ) -> Result<ControlFlow<Solution, (L, Newton)>> {
        let loss = (self.loss)(index);
        let (objective, budget) =
            (self.objective(space, &loss), Costs::of(space, self.control).newton(&loss));
        let (earlier, mut start) = (start.iterations, resume(&objective, start)?);
        let is_fresh = start.point.duals.iter().all(|&beta| beta == 0.0);
        if self.is_worth_descending(
            space,
            &loss,
            if warm.is_some() { budget / 4.0 } else { budget },
        ) {
            match descend(&objective, start, budget)? {
                Break(solution) => return Ok(Break(self.finished(space, solution))),
                Continue(reached) => start = reached,
            }
        } else if let Some(coefficients) = warm {
            self.control.recorder.path("warm start");
            start.point.coefficients = space.padded(coefficients);
        }
        let Unfinished { point: Point { coefficients, duals }, iterations } = start;
        let epochs = if is_fresh && iterations == earlier { 0 } else { iterations };
        let smoothing = Smoothing::new(&objective, duals, epochs);
        let newton = Newton::new(&objective, coefficients, smoothing, iterations)?;
        Ok(Continue((loss, newton)))
    }

    fn is_worth_descending(&self, space: &Space, loss: &L, budget: f64) -> bool {
        budget > Costs::of(space, self.control).least_descent(space, loss)
    }

    /// Takes Newton steps until all the machines have stopped.
    fn finish_together(
        &self,
        space: &Space,
        mut group: Vec<ControlFlow<Solution, (L, Newton)>>,
    ) -> Result<Vec<Solution>> {
        loop {
            let mut going = Vec::from_iter(group.iter_mut().filter(|stage| stage.is_continue()));
            if going.is_empty() {
                return Ok(group.into_iter().filter_map(ControlFlow::break_value).collect());
            }
            let directions = parallel::map(&mut going, |stage| match &mut **stage {
                Continue((loss, newton)) => newton.direction(&self.objective(space, loss)),
                Break(_) => unreachable!("it is going"),
            })?;
            let directions = Vec::from_iter(directions.iter().map(Vec::as_slice));
            let moves = self
                .control
                .recorder
                .time("outputs", || space.outputs_of_all(&directions, self.control))?;
            parallel::map(
                going.into_iter().zip(directions).zip(moves),
                |((stage, direction), moves)| {
                    if let Continue((loss, newton)) = stage
                        && let Some(solution) =
                            newton.advance(&self.objective(space, loss), direction, &moves)?
                    {
                        *stage = Break(self.finished(space, solution));
                    }
                    Ok(())
                },
            )?;
        }
    }

    /// Counts a machine as solved, and takes the padding out of its weights.
    fn finished(&self, space: &Space, (mut point, certificate): Solution) -> Solution {
        self.report_solved();
        if let Form::Packed(_) = space.form {
            point.coefficients = space.unpadded(&point.coefficients);
        }
        (point, certificate)
    }
}

/// The point in this objective's space that has the duals and intercepts of a point in another.
fn resume(objective: &Objective<impl Loss>, earlier: Unfinished) -> Result<Unfinished> {
    let Objective { space, loss, control, .. } = *objective;
    let Point { coefficients: old, duals } = earlier.point;
    let zeros = |len: usize| vec![0.0; len * loss.outputs()];
    let point = if duals.is_empty() {
        Point { coefficients: zeros(space.width), duals: zeros(space.len()) }
    } else {
        let mut coefficients = space.combine(&duals, control)?;
        copy_intercepts(&old, old.len() / loss.outputs(), &mut coefficients, space.width);
        Point { coefficients, duals }
    };
    Ok(Unfinished { point, ..earlier })
}

fn copy_intercepts(source: &[f64], source_width: usize, target: &mut [f64], target_width: usize) {
    for (source, target) in source.chunks(source_width).zip(target.chunks_mut(target_width)) {
        target[target_width - 1] = source[source_width - 1];
    }
}
