//! The values and the error bounds of a composite kernel, from those of its parts.

use super::composite::Operand;
use super::rounding::{FIRST_ORDER, SINGLE_RANGE, UNDERFLOW, ValueBound};
use super::{Composite, Evaluator, Kernel, Symbol};
use crate::control::Control;
use crate::data::{Matrix, Origin, Packing, Subset};
use crate::error::Result;
use crate::simd::{Real, vectorized};

/// One part of a composite kernel, prepared for its own columns of the samples.
#[derive(Clone, Debug)]
pub(super) struct PartEvaluator {
    pub(super) evaluator: Evaluator,
    columns: Option<Vec<u32>>,
}

/// Calls `work` on some columns of the samples, or on all.
fn with_columns<R>(samples: Subset, columns: Option<&[u32]>, work: impl FnOnce(Subset) -> R) -> R {
    let Some(columns) = columns else { return work(samples) };
    let chosen = samples.select_columns(columns);
    work(chosen.subset(&chosen.row_numbers()))
}

impl PartEvaluator {
    /// Calls `work` on the samples as this part sees them.
    pub(super) fn on<R>(&self, samples: Subset, work: impl FnOnce(&Evaluator, Subset) -> R) -> R {
        with_columns(samples, self.columns.as_deref(), |own| work(&self.evaluator, own))
    }

    fn bound(&self, matrix: &Matrix, row: u32) -> ValueBound {
        self.on(matrix.subset(&[row]), |evaluator, own| {
            evaluator.bound_of(evaluator.measure(own.matrix, own.rows[0]))
        })
    }
}

impl Evaluator {
    /// [`Self::with_packing`] for a composite kernel.
    pub(super) fn of_composite(
        kernel: &Kernel,
        composite: &Composite,
        packing: Packing,
        samples: Subset,
        control: &Control,
    ) -> Result<(Self, Vec<f64>)> {
        let (mut parts, mut bounds) = (Vec::new(), Vec::new());
        for part in composite.parts() {
            let (kernel, columns) = (part.kernel(kernel.gamma), part.columns.clone());
            let evaluator = with_columns(samples, columns.as_deref(), |own| -> Result<Self> {
                let packing = Packing::survey(own.matrix, own.rows, kernel.origin(Origin::Zero));
                // No part goes by norms, since the errors of a sum must all be absolute.
                let (evaluator, sizes) = Self::of_simple(kernel, packing, own, 0.0, control)?;
                bounds.push(Vec::from_iter(sizes.iter().map(|&size| evaluator.bound_of(size))));
                Ok(evaluator)
            })?;
            parts.push(PartEvaluator { evaluator, columns });
        }
        let in_range = |symbol: &Symbol| match symbol {
            Symbol::Scale(weight) => SINGLE_RANGE.contains(weight),
            _ => true,
        };
        let mut suits_single = parts.iter().all(|part| part.evaluator.suits_single())
            && composite.formula().iter().all(in_range);
        let mut factors = Vec::with_capacity(samples.len());
        for sample in 0..samples.len() {
            let whole = composite.evaluate(bounds.iter().map(|own| Propagated::new(own[sample])));
            suits_single &= whole.peak < SINGLE_RANGE.end
                && f32::ROUNDOFF * whole.bound.error <= FIRST_ORDER * whole.bound.size;
            factors.push(whole.bound.factor());
        }
        let plain = Self::plain(kernel.clone(), packing, samples.matrix.columns());
        Ok((Self { parts, suits_single, ..plain }, factors))
    }

    /// [`Self::rounding_factor`] for a composite kernel.
    pub(super) fn composite_factor(&self, composite: &Composite, matrix: &Matrix, row: u32) -> f64 {
        let bounds = self.parts.iter().map(|part| Propagated::new(part.bound(matrix, row)));
        composite.evaluate(bounds).bound.factor()
    }
}

/// The bound on a value within a formula, and the largest size on the way to it.
struct Propagated {
    bound: ValueBound,
    peak: f64,
}

impl Propagated {
    /// Any step may underflow, and a later one may magnify that, so it counts as an error here.
    fn new(ValueBound { error, size }: ValueBound) -> Self {
        let floor = UNDERFLOW / f32::ROUNDOFF;
        Self { bound: ValueBound { error: error + floor, size: size + floor }, peak: size }
    }

    /// The result of a step, which takes this `error` from its operands and then rounds once.
    fn step(error: f64, size: f64, peak: f64) -> Self {
        Self { peak: peak.max(size), ..Self::new(ValueBound { error: error + size, size }) }
    }
}

impl Operand for Propagated {
    fn add(self, other: Self) -> Self {
        let (a, b) = (self.bound, other.bound);
        Self::step(a.error + b.error, a.size + b.size, self.peak.max(other.peak))
    }

    fn multiply(self, other: Self) -> Self {
        let (a, b) = (self.bound, other.bound);
        Self::step(a.error * b.size + b.error * a.size, a.size * b.size, self.peak.max(other.peak))
    }

    /// The weight itself is rounded too.
    fn scale(self, weight: f64) -> Self {
        let ValueBound { error, size } = self.bound;
        Self::step(weight * (error + size), weight * size, self.peak)
    }
}

/// A tile of values. Each step writes over one of its operands.
impl<T: Real> Operand for &mut [T] {
    fn add(self, other: Self) -> Self {
        vectorized!(_ => self.iter_mut().zip(other).for_each(|(a, b)| *a += *b));
        self
    }

    fn multiply(self, other: Self) -> Self {
        vectorized!(_ => self.iter_mut().zip(other).for_each(|(a, b)| *a *= *b));
        self
    }

    fn scale(self, weight: f64) -> Self {
        vectorized!(_ => self.iter_mut().for_each(|value| *value *= T::of(weight)));
        self
    }
}
