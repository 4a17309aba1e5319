//! Sequential minimal optimisation on a dense block, with the second-order choice of pairs of
//! Fan, Chen and Lin (2005).

use super::KktBounds;
use super::block::Block;
use super::selection::Member;
use crate::simd::{
    Buffer, Bytes, Math, Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store, vectorized,
};

/// A search carries each lane's index in this many low bits of its key, so one maximum finds both.
const INDEX_BITS: u32 = 13;
/// Added to or taken from a negative gradient to rule its variable out.
const BARRED: f64 = 1e30;

/// Going past each pair's minimum, as in successive over-relaxation, saves about a sixth of the steps.
const OVERSHOOT: f64 = 1.3;

pub(super) struct Pairwise<'a, T> {
    block: &'a Block<T>,
    members: &'a mut [Member],
    groups: usize,
    /// The members' negative gradients less their group's multiplier, over `unit`. Being small and of order one,
    /// they keep their digits in `f32` and beside the index bits.
    neg_gradients: Buffer<T>,
    multipliers: [f64; 2],
    unit: f64,
    /// For each group: 0 where a member of it can rise or fall, and [`BARRED`] elsewhere.
    rise_bars: [Buffer<T>; 2],
    fall_bars: [Buffer<T>; 2],
}

impl<'a, T: Real> Pairwise<'a, T> {
    pub(super) fn new(block: &'a Block<T>, members: &'a mut [Member]) -> Self {
        assert!(block.stride <= 1 << INDEX_BITS);
        let barred = || {
            let mut bars = Buffer::zeros(block.stride);
            bars.fill(T::of(BARRED));
            bars
        };
        let mut solver = Self {
            block,
            groups: 1 + members.iter().map(|member| member.variable.group).max().unwrap_or(0),
            members,
            neg_gradients: Buffer::zeros(block.stride),
            multipliers: [0.0; 2],
            unit: 1.0,
            rise_bars: [barred(), barred()],
            fall_bars: [barred(), barred()],
        };
        (0..solver.members.len()).for_each(|k| solver.set_bars(k));
        solver
    }

    pub(super) fn members(&self) -> &[Member] {
        self.members
    }

    /// Takes up to `limit` steps, until the violation is at most `goal`. Returns their number.
    pub(super) fn run(&mut self, goal: f64, limit: u64) -> u64 {
        let kkt = KktBounds::of(self.members);
        if kkt.violation() <= goal {
            return 0;
        }
        self.multipliers = kkt.multipliers();
        self.unit = kkt.violation();
        for (neg_gradient, member) in self.neg_gradients.iter_mut().zip(&*self.members) {
            let relative =
                (member.neg_gradient - self.multipliers[member.variable.group]) / self.unit;
            *neg_gradient = T::of(relative.clamp(-1e15, 1e15));
        }
        let start = self.neg_gradients.to_vec();
        // Beyond this factor the negative gradients need centring again.
        let goal = (goal / self.unit).max(1.0 / 256.0);
        let steps = vectorized!(simd => self.steps(simd, goal, limit));
        for ((member, neg_gradient), start) in
            self.members.iter_mut().zip(&*self.neg_gradients).zip(start)
        {
            member.neg_gradient += (neg_gradient.wide() - start.wide()) * self.unit;
        }
        steps
    }

    #[inline(always)]
    fn steps<S: Simd>(&mut self, simd: S, goal: f64, limit: u64) -> u64 {
        let (mut steps, mut group, mut settled_groups) = (0, 0, 0);
        let mut rising = self.update_and_find_rising(simd, (0, 0, T::default()), group);
        while steps < limit && settled_groups < self.groups {
            let mut moved = (0, 0, T::default());
            settled_groups += 1;
            if let Some(i) = rising
                && let Some(j) = self.find_partner(simd, i, group, goal)
            {
                moved = (i, j, self.step(i, j));
                (steps, settled_groups) = (steps + 1, 0);
            }
            group = (group + 1) % self.groups;
            rising = self.update_and_find_rising(simd, moved, group);
        }
        steps
    }

    /// Raises member `i` and lowers member `j` alike; returns the step over `unit`.
    #[inline(always)]
    fn step(&mut self, i: usize, j: usize) -> T {
        let [own, other] = [i, j].map(|k| self.block.diagonal[k].wide());
        let curvature = own + other - 2.0 * self.block.row(i)[j].wide();
        // Flat and concave directions go as far as the box allows, within what rounding can tell.
        let floor = T::ROUNDOFF * (own.abs() + other.abs()) + f64::MIN_POSITIVE;
        let slope = (self.neg_gradients[i] - self.neg_gradients[j]).wide() * self.unit;
        let room = self.members[i].variable.room(1.0).min(self.members[j].variable.room(-1.0));
        let step = (OVERSHOOT * slope / curvature.max(floor)).min(room);
        self.members[i].variable.shift(step);
        self.members[j].variable.shift(-step);
        self.set_bars(i);
        self.set_bars(j);
        T::of(step / self.unit)
    }

    #[inline(always)]
    fn set_bars(&mut self, k: usize) {
        let variable = &self.members[k].variable;
        let bar = |open| T::of(if open { 0.0 } else { BARRED });
        self.rise_bars[variable.group][k] = bar(variable.can_rise());
        self.fall_bars[variable.group][k] = bar(variable.can_fall());
    }

    /// Applies a step to the negative gradients, and finds the highest of a group that can rise.
    #[inline(always)]
    fn update_and_find_rising<S: Simd>(
        &mut self,
        simd: S,
        (i, j, step): (usize, usize, T),
        group: usize,
    ) -> Option<usize> {
        let width = 2 * Vector::<T, S>::LEN;
        let rows = self.block.row(i).chunks_exact(width).zip(self.block.row(j).chunks_exact(width));
        let own = self
            .neg_gradients
            .chunks_exact_mut(width)
            .zip(self.rise_bars[group].chunks_exact(width));
        let (step, mut best) = (splat(simd, step), Best::<S, T>::new(simd));
        for ((row_i, row_j), (neg_gradients, bars)) in rows.zip(own) {
            for half in 0..2 {
                let change = load(simd, row_j, half) - load(simd, row_i, half);
                let neg_gradient = change.mul_add(step, load(simd, neg_gradients, half));
                store(neg_gradient, neg_gradients, half);
                best.offer(half, neg_gradient - load(simd, bars, half));
            }
        }
        Some(best.index()).filter(|&k| self.rise_bars[group][k] == T::default())
    }

    /// The member that gains most by falling while `i` rises, unless none violates by over `goal`.
    #[inline(always)]
    fn find_partner<S: Simd>(&self, simd: S, i: usize, group: usize, goal: f64) -> Option<usize> {
        let width = 2 * Vector::<T, S>::LEN;
        let kernel =
            self.block.row(i).chunks_exact(width).zip(self.block.diagonal.chunks_exact(width));
        let own =
            self.neg_gradients.chunks_exact(width).zip(self.fall_bars[group].chunks_exact(width));
        let (top, own_diagonal) =
            (splat(simd, self.neg_gradients[i]), splat(simd, self.block.diagonal[i]));
        let floor =
            top.constant(T::ROUNDOFF * (own_diagonal[0].wide().abs() + self.block.smallest));
        let (mut widest, mut best) = ([top.constant(0.0); 2], Best::<S, T>::new(simd));
        for ((row, diagonal), (neg_gradients, bars)) in kernel.zip(own) {
            for (half, widest) in widest.iter_mut().enumerate() {
                let slope = top - load(simd, neg_gradients, half) - load(simd, bars, half);
                let slope = slope.max(top.constant(0.0));
                let diagonals = own_diagonal + load(simd, diagonal, half);
                let curvature = load(simd, row, half).mul_add(top.constant(-2.0), diagonals);
                *widest = widest.max(slope);
                best.offer(half, slope * slope / curvature.max(floor));
            }
        }
        let j = best.index();
        let violated = widest[0].max(widest[1]).reduce_max().wide() > goal;
        let usable = self.fall_bars[group][j] == T::default()
            && self.neg_gradients[j] < self.neg_gradients[i];
        (violated && usable).then_some(j)
    }
}

/// The running maximum of keys that arrive two vectors at a time, in order.
struct Best<S: Simd, T: Real> {
    keys: [Vector<T, S>; 2],
    indices: Bits<S, T>,
    stride: Bits<S, T>,
    key_mask: Bits<S, T>,
}

type Bits<S, T> = <Vector<T, S> as SimdFloat<S>>::Bits;

impl<S: Simd, T: Real> Best<S, T> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self {
            keys: [splat(simd, T::of(-2.0 * BARRED)); 2],
            indices: Vector::<T, S>::from_fn(simd, |lane| T::from_pattern(lane as u64)).bitcast(),
            stride: splat(simd, T::from_pattern(Vector::<T, S>::LEN as u64)).bitcast(),
            key_mask: splat(simd, T::from_pattern(u64::MAX << INDEX_BITS)).bitcast(),
        }
    }

    #[inline(always)]
    fn offer(&mut self, half: usize, key: Vector<T, S>) {
        let tagged: Vector<T, S> =
            (key.bitcast::<Bits<S, T>>() & self.key_mask | self.indices).bitcast();
        self.keys[half] = tagged.max(self.keys[half]);
        self.indices += self.stride;
    }

    /// The index of the highest key. If no key was a number, it is of no particular member.
    #[inline(always)]
    fn index(&self) -> usize {
        let key = self.keys[0].max(self.keys[1]).reduce_max();
        let found = key.wide() > -1.5 * BARRED;
        if found { key.pattern() as usize & ((1 << INDEX_BITS) - 1) } else { 0 }
    }
}
