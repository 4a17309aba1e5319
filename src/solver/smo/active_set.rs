//! A direct method on a dense block, whose pace does not depend on the block's conditioning.
//!
//! It is a primal active-set method. Each group has an *anchor*, a free variable that absorbs the
//! others' moves, which removes the equality constraints. The *basis* holds further free variables
//! whose reduced Hessian is positive definite, with its Cholesky factor. A pivot moves one more
//! variable while the basis stays optimal, until it becomes optimal too or some variable meets a
//! bound. Flat and concave directions simply end at a bound, so the block may be singular or
//! indefinite, and every bound is met exactly.

use super::KktBounds;
use super::block::Block;
use super::cholesky::Cholesky;
use super::selection::Member;
use crate::control::Control;
use crate::error::Result;
use crate::parallel;
use crate::simd::{add_combination, dot};

/// A variable joins the basis if its pivot exceeds this share of its diagonal entries.
const INDEPENDENT: f64 = 1e-14;

/// A basis that grows to this size is taken to go on growing, and the waiting variables are factored
/// together; but only so many that it takes about a tenth of a second.
const GROWING_BASIS: usize = 32;
const FACTORED_TOGETHER: usize = 2048;

/// How near the basic variables are to their own optimum.
#[derive(Clone, Copy, PartialEq)]
enum BasisState {
    Unsolved,
    /// The last move was a whole Newton step, so another would only chase rounding.
    Solved,
    /// Later moves have kept it optimal, but for rounding.
    Drifting,
}

pub(super) struct ActiveSet<'a> {
    block: &'a Block<f64>,
    members: &'a mut [Member],
    anchors: [Option<usize>; 2],
    basis: Vec<usize>,
    factor: Cholesky,
    /// Free variables that have yet to be tried for the basis.
    waiting: Vec<usize>,
    /// The variable whose move a basic variable blocked.
    entering: Option<usize>,
    basis_state: BasisState,
    pub(super) largest_basis: usize,
    smallest_shared_pivot: usize,
    /// Multiply-adds so far.
    pub(super) work: f64,
}

impl<'a> ActiveSet<'a> {
    pub(super) fn new(block: &'a Block<f64>, members: &'a mut [Member]) -> Self {
        let waiting = (0..members.len()).filter(|&k| members[k].variable.is_free()).collect();
        let mut solver = Self {
            block,
            members,
            anchors: [None; 2],
            basis: Vec::new(),
            factor: Cholesky::default(),
            waiting,
            entering: None,
            basis_state: BasisState::Unsolved,
            largest_basis: 0,
            smallest_shared_pivot: usize::MAX,
            work: 0.0,
        };
        solver.choose_anchors();
        solver
    }

    /// Takes up to `limit` pivots, until the violation is at most `goal`. Returns their number.
    pub(super) fn run(&mut self, goal: f64, limit: u64, control: &Control) -> Result<u64> {
        self.smallest_shared_pivot = control.tuning.kernel.smallest_shared_pivot;
        // Far more pivots than variables would only be chasing rounding.
        let (limit, mut pivots) = (limit.min(10 * self.members.len() as u64 + 100), 0);
        while pivots < limit && !control.out_of_time() {
            control.check()?;
            if self.basis.len() == GROWING_BASIS && self.waiting.len() >= GROWING_BASIS {
                self.admit_many();
            } else if let Some(k) = self.waiting.pop() {
                let row = self.factor_row(k);
                self.admit(k, &row);
            } else if self.pivot(goal) {
                pivots += 1;
            } else {
                break;
            }
            self.largest_basis = self.largest_basis.max(self.basis.len());
        }
        self.snap_to_bounds(goal);
        Ok(pivots)
    }

    /// A variable that rounding left beside its bound would count as free, and pin the multiplier.
    fn snap_to_bounds(&mut self, goal: f64) {
        let largest = self.members.iter().fold(0.0, |top, m| m.variable.value.abs().max(top));
        for (Member { variable, .. }, diagonal) in
            self.members.iter_mut().zip(&*self.block.diagonal)
        {
            for bound in [variable.lower, variable.upper] {
                let distance = (variable.value - bound).abs();
                if distance <= 1e-14 * largest && distance * diagonal.abs() <= 100.0 * goal {
                    variable.value = bound;
                }
            }
        }
    }

    /// Makes one move; false if the violation is at most `goal` or no move gains anything.
    fn pivot(&mut self, goal: f64) -> bool {
        let kkt = KktBounds::of(self.members);
        if kkt.violation() <= goal {
            return false;
        }
        let residuals: Vec<f64> = self.basis.iter().map(|&k| self.reduced_gradient(k)).collect();
        if self.basis_state == BasisState::Unsolved && !residuals.is_empty() {
            self.solve_basis(residuals);
            return true;
        }
        let unfinished = self.entering.take().filter(|&k| self.reduced_gradient(k).abs() > goal);
        let candidate = unfinished.or_else(|| self.price(&kkt));
        let pull = candidate.map_or(0.0, |k| self.reduced_gradient(k).abs());
        let drifting = self.basis_state == BasisState::Drifting && !residuals.is_empty();
        let drifted = drifting && residuals.iter().any(|residual| residual.abs() > 0.25 * pull);
        let entered = !drifted && pull > 0.25 * goal && candidate.is_some_and(|k| self.enter(k));
        if !entered && drifting {
            self.solve_basis(residuals);
        }
        entered || drifting
    }

    /// A Newton step on the basis, as far as the bounds allow.
    fn solve_basis(&mut self, mut residuals: Vec<f64>) {
        self.factor.forward(&mut residuals);
        self.factor.backward(&mut residuals);
        self.advance(&residuals, None);
        self.basis_state =
            if self.drop_bounded() { BasisState::Unsolved } else { BasisState::Solved };
    }

    /// Moves `k` while the basis stays optimal; false if that is no descent.
    fn enter(&mut self, k: usize) -> bool {
        let (sign, row) = (self.reduced_gradient(k).signum(), self.factor_row(k));
        let mut direction: Vec<f64> = row.iter().map(|value| -sign * value).collect();
        self.factor.backward(&mut direction);
        if !self.advance(&direction, Some((k, sign))) {
            return false;
        }
        self.basis_state = BasisState::Drifting;
        let blocked = self.drop_bounded();
        if self.members[k].variable.is_free() {
            if !blocked {
                self.admit(k, &row);
            } else if self.anchors[self.members[k].variable.group].is_some() {
                self.entering = Some(k);
            } else {
                self.waiting.push(k);
                self.choose_anchors();
            }
        }
        true
    }

    /// The variable outside the basis with the most to gain.
    fn price(&mut self, kkt: &KktBounds) -> Option<usize> {
        // A group with no free variable starts from its most violating pair.
        let worst = usize::from(kkt.up[1] - kkt.low[1] > kkt.up[0] - kkt.low[0]);
        let anchorless = self.anchors[worst].is_none();
        if anchorless {
            self.anchors[worst] = self.members.iter().position(|member| {
                let variable = &member.variable;
                variable.group == worst
                    && variable.can_fall()
                    && member.neg_gradient == kkt.low[worst]
            });
        }
        let base = [0, 1].map(|group| match self.anchors[group] {
            Some(anchor) if !anchorless || group == worst => self.members[anchor].neg_gradient,
            _ => f64::NAN,
        });
        let mut best = (0.0, None);
        for (k, Member { variable, neg_gradient, .. }) in self.members.iter().enumerate() {
            let pull = neg_gradient - base[variable.group];
            let open = if pull > 0.0 { variable.can_rise() } else { variable.can_fall() };
            let open = open & (!anchorless | (pull > 0.0));
            if open & (pull.abs() > best.0) && !self.basis.contains(&k) {
                best = (pull.abs(), Some(k));
            }
        }
        best.1
    }

    fn anchor_of(&self, k: usize) -> usize {
        self.anchors[self.members[k].variable.group].expect("a moving variable has an anchor")
    }

    fn reduced_gradient(&self, k: usize) -> f64 {
        self.members[k].neg_gradient - self.members[self.anchor_of(k)].neg_gradient
    }

    /// The curvature between moving `i` and moving `j`, each against its anchor.
    fn hessian(&self, i: usize, j: usize) -> f64 {
        let (row, anchor_row) = (self.block.row(i), self.block.row(self.anchor_of(i)));
        let anchor = self.anchor_of(j);
        (row[j] - row[anchor]) - (anchor_row[j] - anchor_row[anchor])
    }

    /// The row that `k` would have in the Cholesky factor.
    fn factor_row(&mut self, k: usize) -> Vec<f64> {
        let mut row: Vec<f64> = self.basis.iter().map(|&j| self.hessian(k, j)).collect();
        self.factor.forward(&mut row);
        self.work += (row.len() * (row.len() / 2 + 16)) as f64;
        row
    }

    fn admit(&mut self, k: usize, row: &[f64]) {
        let pivot = self.hessian(k, k) - dot(row, row);
        if pivot > INDEPENDENT * self.size(k) {
            self.factor.push(row, pivot);
            self.basis.push(k);
        }
    }

    /// Starts the basis afresh, with many of the waiting variables.
    fn admit_many(&mut self) {
        let mut joining = std::mem::take(&mut self.basis);
        joining.extend(
            self.waiting.drain(self.waiting.len().saturating_sub(FACTORED_TOGETHER)..).rev(),
        );
        // Scaled to the size of its diagonal entries, each pivot has the same multiplier.
        let sizes =
            Vec::from_iter(joining.iter().map(|&k| (self.size(k) + f64::MIN_POSITIVE).sqrt()));
        let mut hessian = faer::Mat::zeros(joining.len(), joining.len());
        for (j, &k) in joining.iter().enumerate() {
            for (i, entry) in hessian.col_as_slice_mut(j).iter_mut().enumerate().skip(j) {
                *entry = self.hessian(k, joining[i]) / (sizes[i] * sizes[j]);
            }
        }
        let kept;
        (self.factor, kept) = Cholesky::of(hessian, INDEPENDENT);
        self.factor.scale_rows(&Vec::from_iter(kept.iter().map(|&i| sizes[i])));
        self.basis = kept.into_iter().map(|i| joining[i]).collect();
        self.work += (joining.len().pow(2) * (joining.len() / 48 + 8)) as f64;
    }

    /// What a variable's pivot is small or large against.
    fn size(&self, k: usize) -> f64 {
        self.block.diagonal[k].abs() + self.block.diagonal[self.anchor_of(k)].abs()
    }

    /// Minimises along a direction of the basis and one `extra` variable. False if it is no descent.
    fn advance(&mut self, direction: &[f64], extra: Option<(usize, f64)>) -> bool {
        let mut moves: Vec<_> = self.basis.iter().copied().zip(direction.iter().copied()).collect();
        moves.extend(extra);
        let slope: f64 = moves.iter().map(|&(k, rate)| rate * self.reduced_gradient(k)).sum();
        for (group, anchor) in self.anchors.iter().enumerate() {
            let in_group = moves.iter().filter(|&&(k, _)| self.members[k].variable.group == group);
            let absorbed = -in_group.map(|&(_, rate)| rate).sum::<f64>();
            moves.extend(anchor.map(|anchor| (anchor, absorbed)));
        }
        let mut response = vec![0.0; self.block.stride];
        let parts = if moves.len() * response.len() > self.smallest_shared_pivot { 2 } else { 1 };
        let len = response.len() / parts;
        parallel::for_each(
            (0..).step_by(len).zip(response.chunks_mut(len)),
            |(first, response)| {
                let rows = moves.iter().map(|&(k, rate)| (rate, &self.block.row(k)[first..]));
                add_combination(response, &Vec::from_iter(rows));
            },
        );
        self.work += (moves.len() * (response.len() + moves.len()) + 32 * response.len()) as f64;
        let curvature: f64 = moves.iter().map(|&(k, rate)| rate * response[k]).sum();
        let room = moves.iter().map(|&(k, rate)| self.members[k].variable.room(rate) / rate.abs());
        let step =
            room.fold(if curvature > 0.0 { slope / curvature } else { f64::INFINITY }, f64::min);
        if !(slope > 0.0 && step > 0.0 && step.is_finite()) {
            return false;
        }
        moves.iter().for_each(|&(k, rate)| self.members[k].variable.shift(step * rate));
        self.members
            .iter_mut()
            .zip(response)
            .for_each(|(member, rate)| member.neg_gradient -= step * rate);
        true
    }

    /// Takes the variables that met a bound out of the basis and the anchors; true if any did.
    fn drop_bounded(&mut self) -> bool {
        let before = self.basis.len();
        for position in (0..before).rev() {
            if !self.members[self.basis[position]].variable.is_free() {
                self.basis.remove(position);
                self.factor.remove(position);
            }
        }
        let bounded = |anchor: &mut usize| !self.members[*anchor].variable.is_free();
        let lost = self.anchors.iter_mut().filter_map(|anchor| anchor.take_if(bounded)).count() > 0;
        if lost {
            self.choose_anchors();
        }
        lost || self.basis.len() < before
    }

    /// Anchors each group at its most central free variable, and starts the basis afresh.
    fn choose_anchors(&mut self) {
        self.waiting.append(&mut self.basis);
        self.waiting.extend(self.anchors.iter().flatten());
        self.factor = Cholesky::default();
        let depth =
            |k: usize| self.members[k].variable.room(1.0).min(self.members[k].variable.room(-1.0));
        self.waiting.sort_by(|&a, &b| depth(a).total_cmp(&depth(b)));
        for group in 0..2 {
            let found = self.waiting.iter().rposition(|&k| self.members[k].variable.group == group);
            self.anchors[group] = found.map(|position| self.waiting.remove(position));
        }
    }
}
