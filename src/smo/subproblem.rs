//! Solves a working set on its own kernel block: by pairs while that is quick, else directly.

use super::Levels;
use super::active_set::ActiveSet;
use super::pairwise::Pairwise;
use super::selection::Member;
use crate::control::Control;
use crate::error::Result;
use crate::gram::{Gram, Precision, Source};
use crate::simd::{Buffer, MAX_LANES, Real};

/// Up to this many basic variables, a pivot costs hardly more than a pair step.
const SMALL_BASIS: usize = 24;

/// The kernel values among the members of a working set.
#[derive(Default)]
pub(super) struct Block<T> {
    samples: Vec<u32>,
    values: Buffer<T>,
    pub(super) diagonal: Buffer<T>,
    /// The length of a row, with its padding of zeros.
    pub(super) stride: usize,
    /// A positive number far below the block's entries.
    pub(super) smallest: f64,
}

impl<T: Real> Block<T> {
    fn load(&mut self, gram: &dyn Gram<T>, members: &[Member]) -> Result<&Self> {
        let samples = Vec::from_iter(members.iter().map(|member| member.sample));
        if samples != self.samples {
            self.fill(samples.len(), |rows| gram.block(&samples, rows))?;
            self.samples = samples;
        }
        Ok(self)
    }

    /// Makes it a square of side `len`, whose rows `write` sets.
    pub(super) fn fill(
        &mut self,
        len: usize,
        write: impl FnOnce(&mut [&mut [T]]) -> Result<()>,
    ) -> Result<()> {
        self.stride = len.next_multiple_of(2 * MAX_LANES);
        let mut rows: Vec<_> =
            self.values.reset(len * self.stride).chunks_mut(self.stride).collect();
        write(&mut rows)?;
        let diagonal = self.diagonal.reset(self.stride);
        diagonal.fill(T::default());
        for (k, row) in rows.iter_mut().enumerate() {
            diagonal[k] = row[k];
            row[len..].fill(T::default());
        }
        let largest =
            diagonal.iter().fold(0.0f64, |largest, value| largest.max(value.wide().abs()));
        self.smallest = T::ROUNDOFF.powi(2) * if largest > 0.0 { largest } else { 1.0 };
        Ok(())
    }

    #[inline(always)]
    pub(super) fn row(&self, k: usize) -> &[T] {
        &self.values[k * self.stride..][..self.stride]
    }
}

impl Levels {
    pub(super) fn of(members: &[Member]) -> Self {
        let mut levels = Self::EMPTY;
        members.iter().for_each(|member| levels.include(&member.variable, member.score));
        levels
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

/// The inner solver, and what it has learnt about the problem in earlier rounds.
pub(super) struct Subsolver<'a> {
    source: &'a Source<'a>,
    control: &'a Control<'a>,
    single: Block<f32>,
    double: Block<f64>,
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
        let finished = match &self.source.single {
            _ if self.direct_cost == Some(0.0) => false,
            Some(gram) if precision == Precision::Single => {
                self.by_pairs(single.load(&**gram, members)?, members, goals.by_pairs)?
            }
            _ => {
                self.by_pairs(double.load(&*self.source.double, members)?, members, goals.by_pairs)?
            }
        };
        if !finished || goals.polish {
            self.directly(double.load(&*self.source.double, members)?, members, goals.direct)?;
        }
        (self.single, self.double) = (single, double);
        Ok(self.iterations - start)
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
                None => 16 * len + basis * basis / 6,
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
