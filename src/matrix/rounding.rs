//! The rounding errors of one kernel matrix.

use super::{Precision, Sums, Terms};
use crate::error::Result;
use crate::kernel::{Evaluator, Kernel, SUM_ROUNDINGS, SumBound};
use crate::simd::Real;

/// The factors of [`SumBound`] for every sample.
pub(crate) struct Rounding {
    pub(super) factors: Vec<f64>,
    /// Whether each error is in proportion to its value.
    pub(super) relative: bool,
    /// Under relative errors, the root of a typical value; otherwise 1.
    magnitude: f64,
    /// The lowest precision that is offered.
    pub(crate) lowest: Precision,
    /// If `f32` values are offered without any bound, the roundoff that they were seen to have.
    pub(crate) unbounded_single: Option<f64>,
}

/// Sums, and beside them Σ |coefficient| × factor × |value|, which bounds relative errors.
pub(crate) struct RawSums {
    pub(super) values: Vec<f64>,
    pub(super) weighted: Vec<f64>,
}

impl RawSums {
    pub(super) fn zeros(len: usize) -> Self {
        Self { values: vec![0.0; len], weighted: vec![0.0; len] }
    }
}

impl Rounding {
    pub(crate) fn new(factors: Vec<f64>, relative: bool, suits_single: bool) -> Result<Self> {
        // The solver squares the factors, and adds many of them up.
        Kernel::check_finite(&[factors
            .iter()
            .map(|factor| 1e8 * factor * factor)
            .fold(0.0, f64::max)])?;
        let lowest = if suits_single { Precision::Single } else { Precision::Double };
        Ok(Self { factors, relative, magnitude: 1.0, lowest, unbounded_single: None })
    }

    pub(super) fn of(evaluator: &Evaluator, factors: Vec<f64>) -> Result<Self> {
        Self::new(factors, evaluator.errors_are_relative(), evaluator.suits_single())
    }

    /// For `len` samples whose values are given, of about this `size`. Only their sums round.
    pub(super) fn of_given_values(len: usize, size: f64) -> Result<Self> {
        Kernel::check_finite(&[1e8 * size])?;
        Ok(Self {
            magnitude: size.sqrt(),
            ..Self::new(vec![SUM_ROUNDINGS.sqrt(); len], true, false)?
        })
    }

    /// The same bounds, for a matrix that offers no `f32` values.
    pub(super) fn in_double(&self) -> Self {
        Self { factors: self.factors.clone(), lowest: Precision::Double, ..*self }
    }

    /// Offers `f32` values whose errors have no bound, but are usually those of this `roundoff`.
    pub(super) fn admit_unbounded_single(&mut self, roundoff: f64) {
        (self.lowest, self.unbounded_single) = (Precision::Single, Some(roundoff));
    }

    /// The number of samples.
    pub(crate) fn len(&self) -> usize {
        self.factors.len()
    }

    /// An estimate and not a bound: K(i, j) is usually off by about `typical(i) * typical(j)`
    /// roundoffs. It guides the solver, and decides nothing about a certificate.
    #[inline(always)]
    pub(crate) fn typical(&self, sample: u32) -> f64 {
        self.factors[sample as usize] * self.magnitude / 3.0
    }

    /// The error bounds of sums that were computed in precision `T`.
    pub(super) fn bound<T: Real>(
        &self,
        raw: RawSums,
        terms: &Terms,
        columns: &[u32],
    ) -> Result<Sums> {
        Kernel::check_finite(&raw.values)?;
        if self.unbounded_single.is_some() && size_of::<T>() == 4 {
            return Ok(Sums { values: raw.values, errors: vec![f64::INFINITY; columns.len()] });
        }
        let bound = SumBound::new::<T>(terms.iter().map(|&(k, c)| (c, self.factors[k as usize])));
        let error = |(&column, weighted): (&u32, f64)| {
            bound.at(self.factors[column as usize], self.relative.then_some(weighted))
        };
        Ok(Sums {
            values: raw.values,
            errors: columns.iter().zip(raw.weighted).map(error).collect(),
        })
    }
}
