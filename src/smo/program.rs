//! The quadratic program, and how far a point is from its optimum.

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
    #[inline(always)]
    pub(super) fn can_rise(&self) -> bool {
        self.value < self.upper
    }

    #[inline(always)]
    pub(super) fn can_fall(&self) -> bool {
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
pub(crate) enum Unit {
    Fixed(f64),
    /// Half the distance between the two groups' thresholds. Below `floor`, the solver gives up.
    Margin {
        floor: f64,
    },
    /// The size of the threshold, but at least `floor` and at most 1.
    Threshold {
        floor: f64,
    },
}

impl Unit {
    pub(crate) fn at(self, levels: &Levels) -> f64 {
        match self {
            Self::Fixed(unit) => unit,
            Self::Margin { .. } => levels.margin().abs(),
            Self::Threshold { floor } => levels.threshold(0).abs().max(floor).min(1.0),
        }
    }
}

/// The data of one problem, with a feasible starting point.
#[derive(Clone, Debug)]
pub(crate) struct Program {
    /// Ascending samples of the kernel source.
    pub(crate) samples: Vec<u32>,
    /// One or two layers, each with a variable per sample. A sample's coefficient is their sum.
    pub(crate) variables: Vec<Variable>,
    pub(crate) unit: Unit,
}

/// For each group: the highest score that can rise, and the lowest that can fall.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Levels {
    pub(crate) rise: [f64; 2],
    pub(crate) fall: [f64; 2],
}

impl Levels {
    pub(crate) const EMPTY: Self = Self { rise: [f64::NEG_INFINITY; 2], fall: [f64::INFINITY; 2] };

    #[inline(always)]
    pub(super) fn include(&mut self, variable: &Variable, score: f64) {
        let (rise, fall) = (&mut self.rise[variable.group], &mut self.fall[variable.group]);
        if variable.can_rise() & (score > *rise) {
            *rise = score;
        }
        if variable.can_fall() & (score < *fall) {
            *fall = score;
        }
    }

    /// The levels of two sets of variables together.
    pub(crate) fn join(self, other: Self) -> Self {
        let rise = [0, 1].map(|group| self.rise[group].max(other.rise[group]));
        Self { rise, fall: [0, 1].map(|group| self.fall[group].min(other.fall[group])) }
    }

    pub(crate) fn violation(&self) -> f64 {
        (self.rise[0] - self.fall[0]).max(self.rise[1] - self.fall[1]).max(0.0)
    }

    /// The multiplier of a group's equality constraint: the score of its free variables.
    pub(crate) fn threshold(&self, group: usize) -> f64 {
        match (self.rise[group], self.fall[group]) {
            (rise, fall) if rise.is_finite() && fall.is_finite() => rise.midpoint(fall),
            (level, _) | (_, level) if level.is_finite() => level,
            _ => 0.0,
        }
    }

    pub(crate) fn thresholds(&self) -> [f64; 2] {
        [self.threshold(0), self.threshold(1)]
    }

    /// Half the distance from the threshold of group 0 up to that of group 1.
    pub(crate) fn margin(&self) -> f64 {
        (self.threshold(1) - self.threshold(0)) / 2.0
    }

    /// How far the variable's score is from setting a level.
    #[inline(always)]
    pub(super) fn clearance(&self, variable: &Variable, score: f64) -> f64 {
        let below =
            if variable.can_rise() { self.rise[variable.group] - score } else { f64::INFINITY };
        let above =
            if variable.can_fall() { score - self.fall[variable.group] } else { f64::INFINITY };
        below.min(above)
    }
}
