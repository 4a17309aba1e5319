//! The quadratic program (QP) of every kernel machine, and its optimality conditions.
//!
//! The QP minimises ½ βᵀKβ − tᵀβ. Each βᵥ lies in a box, and the sum over each of one or two *groups*
//! keeps its starting value. A variable's *negative gradient* is tᵥ − (Kβ)ᵥ.
//!
//! By the Karush-Kuhn-Tucker (KKT) conditions, a point is optimal if in each group no variable that
//! can rise has a higher negative gradient than one that can fall. LIBSVM calls those two sets I_up
//! and I_low, and their extremes m and M. The *violation* is the largest m − M.

use serde::{Deserialize, Serialize};

/// One coefficient of the program.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Variable {
    pub(crate) value: f64,
    pub(crate) lower: f64,
    pub(crate) upper: f64,
    /// Its linear term t.
    pub(crate) target: f64,
    /// 0 or 1: the equality constraint that it is in.
    pub(crate) group: usize,
}

impl Variable {
    /// A variable at zero, whose box reaches from zero to `bound` on either side.
    pub(crate) fn up_to(bound: f64, target: f64, group: usize) -> Self {
        Self { value: 0.0, lower: bound.min(0.0), upper: bound.max(0.0), target, group }
    }

    #[inline(always)]
    pub(crate) fn can_rise(&self) -> bool {
        self.value < self.upper
    }

    #[inline(always)]
    pub(crate) fn can_fall(&self) -> bool {
        self.value > self.lower
    }

    #[inline(always)]
    pub(crate) fn is_free(&self) -> bool {
        self.can_rise() && self.can_fall()
    }

    /// How far it can move in the direction of `sign`.
    #[inline(always)]
    pub(crate) fn room(&self, sign: f64) -> f64 {
        if sign > 0.0 { self.upper - self.value } else { self.value - self.lower }
    }

    /// Moves by `step`, landing exactly on a bound that it reaches within rounding.
    #[inline(always)]
    pub(crate) fn shift(&mut self, step: f64) {
        let bound = if step > 0.0 { self.upper } else { self.lower };
        let slack = 8.0 * f64::EPSILON * self.value.abs().max(step.abs());
        let reaches = step != 0.0 && self.room(step) - step.abs() <= slack;
        self.value = if reaches { bound } else { self.value + step };
    }
}

/// What `tol` is a share of, so that it tightens with the problem's own scale.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TolScale {
    Fixed(f64),
    /// The [margin](KktBounds::margin). Once that is known to be below `floor`, the solver gives up.
    Margin {
        floor: f64,
    },
    /// The size of the multiplier, but at least `floor` and at most 1.
    Multiplier {
        floor: f64,
    },
}

impl TolScale {
    pub(crate) fn at(self, kkt: &KktBounds) -> f64 {
        match self {
            Self::Fixed(unit) => unit,
            Self::Margin { .. } => kkt.margin().abs(),
            Self::Multiplier { floor } => kkt.multiplier(0).abs().max(floor).min(1.0),
        }
    }
}

/// The data of one problem, with a feasible starting point.
#[derive(Clone, Debug)]
pub(crate) struct Qp {
    /// Ascending samples of the kernel matrix.
    pub(crate) samples: Vec<u32>,
    /// One or two layers, each with a variable per sample. A sample's coefficient is their sum.
    pub(crate) variables: Vec<Variable>,
    pub(crate) tol_scale: TolScale,
}

/// For each group: m, the highest negative gradient in I_up, and M, the lowest in I_low.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct KktBounds {
    pub(crate) up: [f64; 2],
    pub(crate) low: [f64; 2],
}

impl KktBounds {
    pub(crate) const EMPTY: Self = Self { up: [f64::NEG_INFINITY; 2], low: [f64::INFINITY; 2] };
    pub(crate) const UNKNOWN: Self = Self { up: Self::EMPTY.low, low: Self::EMPTY.up };

    #[inline(always)]
    pub(crate) fn include(&mut self, variable: &Variable, neg_gradient: f64) {
        let (rise, fall) = (&mut self.up[variable.group], &mut self.low[variable.group]);
        if variable.can_rise() & (neg_gradient > *rise) {
            *rise = neg_gradient;
        }
        if variable.can_fall() & (neg_gradient < *fall) {
            *fall = neg_gradient;
        }
    }

    /// The kkt of two sets of variables together.
    pub(crate) fn join(self, other: Self) -> Self {
        let up = [0, 1].map(|group| self.up[group].max(other.up[group]));
        Self { up, low: [0, 1].map(|group| self.low[group].min(other.low[group])) }
    }

    pub(crate) fn violation(&self) -> f64 {
        (self.up[0] - self.low[0]).max(self.up[1] - self.low[1]).max(0.0)
    }

    /// The multiplier of a group's equality constraint: the negative gradient of its free variables.
    pub(crate) fn multiplier(&self, group: usize) -> f64 {
        match (self.up[group], self.low[group]) {
            (rise, fall) if rise.is_finite() && fall.is_finite() => rise.midpoint(fall),
            (level, _) | (_, level) if level.is_finite() => level,
            _ => 0.0,
        }
    }

    pub(crate) fn multipliers(&self) -> [f64; 2] {
        [self.multiplier(0), self.multiplier(1)]
    }

    /// Half the distance from the multiplier of group 0 up to that of group 1.
    pub(crate) fn margin(&self) -> f64 {
        (self.multiplier(1) - self.multiplier(0)) / 2.0
    }

    /// How far the variable's negative gradient is from being one of the bounds.
    #[inline(always)]
    pub(crate) fn clearance(&self, variable: &Variable, neg_gradient: f64) -> f64 {
        let below = if variable.can_rise() {
            self.up[variable.group] - neg_gradient
        } else {
            f64::INFINITY
        };
        let above = if variable.can_fall() {
            neg_gradient - self.low[variable.group]
        } else {
            f64::INFINITY
        };
        below.min(above)
    }
}
