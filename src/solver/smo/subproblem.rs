//! Solves a working set on its own kernel block: by pairs while that is quick, else directly.

use super::KktBounds;
use super::active_set::ActiveSet;
use super::block::Block;
use super::pairwise::Pairwise;
use super::selection::Member;
use crate::control::Control;
use crate::error::Result;
use crate::matrix::{Precision, Source};
use crate::simd::Real;

/// Up to this many basic variables, a pivot costs hardly more than a pair step.
const SMALL_BASIS: usize = 24;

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
    source: &'a Source<'a>,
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
        source: &'a Source<'a>,
        limit: Option<u64>,
        control: &'a Control<'a>,
    ) -> Self {
        Self {
            source,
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
        let (exact, rough) = (&*self.source.double, self.source.in_single(precision));
        let finished = match rough {
            _ if self.direct_cost == Some(0.0) => false,
            Some(gram) => {
                self.by_pairs(single.load(gram, precision, members)?, members, goals.by_pairs)?
            }
            None => self.by_pairs(
                double.load(exact, Precision::Double, members)?,
                members,
                goals.by_pairs,
            )?,
        };
        let direct = !finished || goals.polish;
        if direct {
            self.directly(double.load(exact, Precision::Double, members)?, members, goals.direct)?;
        }
        self.ended_in_double = direct || rough.is_none();
        (self.single, self.double) = (single, double);
        Ok(self.iterations - start)
    }

    /// [`Block::update_gradients`] for the members of the last solve, as they were before it.
    pub(super) fn update_gradients(
        &self,
        before: Vec<Member>,
        changes: &[(u32, f64)],
    ) -> Vec<Member> {
        if self.ended_in_double {
            self.double.update_gradients(before, changes)
        } else {
            self.single.update_gradients(before, changes)
        }
    }

    /// False once the steps have cost about as much as a direct solve would.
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
            let basis = free.min(self.source.rank) as u64;
            let patience = match self.direct_cost {
                Some(cost) => (cost / (4.0 * len as f64)) as u64,
                None => 16 * len + basis * basis / 8,
            };
            if steps >= patience {
                return Ok(false);
            }
            let taken = solver.run(goal, (2 * len + 64).min(self.limit - self.iterations));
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
        self.iterations += solver.run(goal, self.limit - self.iterations, self.control)?;
        self.direct_cost =
            Some(if solver.largest_basis <= SMALL_BASIS { 0.0 } else { solver.work });
        Ok(())
    }
}
