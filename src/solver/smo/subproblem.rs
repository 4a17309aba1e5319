//! Solves a working set on its own kernel block: by pairs while that is quick, else directly.

use super::KktBounds;
use super::active_set::ActiveSet;
use super::block::Block;
use super::pairwise::Pairwise;
use super::selection::Member;
use crate::control::Control;
use crate::error::Result;
use crate::matrix::{KernelMatrix, Precision, Sums, Terms};
use crate::simd::Real;

impl KktBounds {
    pub(super) fn of(members: &[Member]) -> Self {
        let mut kkt = Self::EMPTY;
        members.iter().for_each(|member| kkt.include(&member.variable, member.neg_gradient));
        kkt
    }
}

/// The violations at which the two inner methods stop.
#[derive(Clone, Copy)]
pub(super) struct Goals {
    pub(super) by_pairs: f64,
    pub(super) direct: f64,
    /// Whether the direct method runs even if the pairs reach their goal.
    pub(super) polish: bool,
}

/// The inner solver, and what it has received about the problem in earlier rounds.
pub(super) struct Subsolver<'a> {
    matrix: &'a dyn KernelMatrix,
    control: &'a Control<'a>,
    single: Block<f32>,
    double: Block<f64>,
    /// Which of them the last solve ended on.
    ended_in_double: bool,
    /// The multiply-adds that the last direct solve took; zero if its basis stayed small.
    direct_cost: Option<f64>,
    /// Pair steps and pivots so far.
    pub(super) iterations: u64,
    limit: u64,
}

impl<'a> Subsolver<'a> {
    pub(super) fn new(
        matrix: &'a dyn KernelMatrix,
        limit: Option<u64>,
        control: &'a Control<'a>,
    ) -> Self {
        Self {
            matrix,
            control,
            single: Block::default(),
            double: Block::default(),
            ended_in_double: false,
            direct_cost: None,
            iterations: 0,
            limit: limit.unwrap_or(u64::MAX),
        }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.iterations >= self.limit
    }

    /// Lowers the members' violation: by pairs on values of `precision`, then directly on `f64`
    /// values if the pairs stall or a polish is asked for. Returns the steps taken.
    pub(super) fn solve(
        &mut self,
        members: &mut [Member],
        precision: Precision,
        goals: Goals,
    ) -> Result<u64> {
        let start = self.iterations;
        let (mut single, mut double) =
            (std::mem::take(&mut self.single), std::mem::take(&mut self.double));
        let (matrix, control) = (self.matrix, self.control);
        let finished = match precision {
            _ if self.direct_cost == Some(0.0) => false,
            Precision::Single => {
                self.by_pairs(single.load(matrix, members, control)?, members, goals.by_pairs)?
            }
            _ => self.by_pairs(double.load(matrix, members, control)?, members, goals.by_pairs)?,
        };
        let direct = !finished || goals.polish;
        if direct {
            self.directly(double.load(matrix, members, control)?, members, goals.direct)?;
        }
        self.ended_in_double = direct || precision != Precision::Single;
        control.recorder.path(if precision == Precision::Single { "float32" } else { "float64" });
        (self.single, self.double) = (single, double);
        Ok(self.iterations - start)
    }

    /// [`Block::sums`] on the block of the last solve.
    pub(super) fn block_sums(&self, changes: &Terms) -> Result<Sums> {
        if self.ended_in_double {
            self.double.sums(self.matrix, changes, self.control)
        } else {
            self.single.sums(self.matrix, changes, self.control)
        }
    }

    /// About how many operations a solve took: a pair step passes over the members twice, and each
    /// value of the block is computed or copied.
    pub(super) fn work(members: usize, steps: u64) -> f64 {
        members as f64 * (46.0 * steps as f64 + 30.0 * members as f64)
    }

    /// Takes pair steps toward the goal. Returns false if it gave up, which it does once the
    /// steps have cost about as much as a direct solve would.
    fn by_pairs<T: Real>(
        &mut self,
        block: &Block<T>,
        members: &mut [Member],
        goal: f64,
    ) -> Result<bool> {
        let (len, mut steps) = (members.len() as u64, 0);
        let mut solver = Pairwise::new(block, members);
        loop {
            let free = solver.members().iter().filter(|member| member.variable.is_free()).count();
            let basis = free.min(self.matrix.rank()) as u64;
            let patience = match self.direct_cost {
                Some(cost) => (cost / (4.0 * len as f64)) as u64,
                None => {
                    self.control.tuning.kernel.pair_steps_per_variable * (len + basis * basis / 128)
                }
            };
            if steps >= patience {
                return Ok(false);
            }
            let limit = (2 * len + 64).min(self.limit - self.iterations);
            let taken = self.control.recorder.time("pair steps", || solver.run(goal, limit));
            steps += taken;
            self.iterations += taken;
            self.control.check()?;
            if taken == 0 || self.control.out_of_time() {
                return Ok(true);
            }
        }
    }

    fn directly(&mut self, block: &Block<f64>, members: &mut [Member], goal: f64) -> Result<()> {
        let mut solver = ActiveSet::new(block, members);
        let (control, limit) = (self.control, self.limit - self.iterations);
        control.recorder.path("active set");
        self.iterations += control.recorder.time("pivots", || solver.run(goal, limit, control))?;
        let is_cheap = solver.largest_basis <= control.tuning.kernel.largest_cheap_basis;
        self.direct_cost = Some(if is_cheap { 0.0 } else { solver.work });
        Ok(())
    }
}
