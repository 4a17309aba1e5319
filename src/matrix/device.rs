//! Kernel values that a device computes.
//!
//! A device's `f32` product may round like TF32 or worse, so those values have no error bound. They
//! guide the rounds, and the certificate recomputes every sample in `f64`.

use super::computed::Computed;
use super::rounding::RawSums;
use super::{BlockElement, BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms};
use crate::control::Control;
use crate::data::{Origin, Packing, Subset};
use crate::error::{Result, ensure};
use crate::kernel::{DeviceSizes, Kernel, SumBound};
use crate::parallel;
use crate::simd::Real;

/// The samples on whose block the device's `f32` errors are measured.
const PROBES: usize = 64;
/// Rounds run in `f64` if an `f32` value is off by more than this share of the largest value.
const COARSEST_SINGLE: f64 = 0.05;
/// An estimate of the device's multiply-adds in the time that one thread here does one.
const DEVICE_PACE: f64 = 32.0;

/// A kernel on some samples of a [`Device`](crate::Device). Every list of samples ascends.
///
/// A certificate relies on how the `f64` results are computed. They must come from IEEE arithmetic
/// in any order, with functions such as exp that are within 16 units in the last place, and with
/// distances as [`DeviceSizes`] describes them.
pub trait DeviceKernel: Sync {
    /// What the rounding errors of the `f64` values depend on.
    fn sizes(&self) -> Result<DeviceSizes>;

    /// Sets `out[i][j]` to K(samples\[i\], samples\[j\]).
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()>;

    /// K(sample, sample) for each of the `samples`, in `f64`.
    fn diagonal(&self, samples: &[u32]) -> Result<Vec<f64>>;

    /// Σ coefficient × K(column, sample) over the `terms`, for each column, in `f64`. Terms must be
    /// added in pairs, within tiles of at least 48.
    fn sums(&self, terms: &[(u32, f64)], columns: &[u32]) -> Result<Vec<f64>>;

    /// The same sums, as quickly as the device can and to any accuracy.
    fn rough_sums(&self, terms: &[(u32, f64)], columns: &[u32]) -> Result<Vec<f64>>;
}

pub(crate) struct DeviceMatrix<'a> {
    device: Box<dyn DeviceKernel + 'a>,
    /// Where the `f64` values come from, if not from the device.
    host: Option<Computed<'a>>,
    rounding: Rounding,
    features: usize,
    rank: usize,
}

impl<'a> DeviceMatrix<'a> {
    pub(crate) fn new(
        kernel: Kernel,
        device: Box<dyn DeviceKernel + 'a>,
        features: usize,
        host: Option<Subset<'a>>,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        control.recorder.path("device");
        let is_linear = kernel.linear_constant().is_some();
        let (rounding, host) = match host {
            None => (
                Rounding::new(kernel.device_factors(&device.sizes()?, features), false, false)?,
                None,
            ),
            Some(samples) => {
                control.recorder.path("float64 on the host");
                let origin = kernel.origin(Origin::Zero);
                let packing = Packing::survey(samples.matrix, samples.rows, origin);
                let host = Computed::new(kernel, packing, samples, control)?;
                (host.rounding.in_double(), Some(host))
            }
        };
        let rank = if is_linear { rounding.len().min(features + 1) } else { rounding.len() };
        let mut this = Self { device, host, rounding, features, rank };
        if this.rounding.len() > control.tuning.kernel.largest_small_problem
            && let Some(roundoff) = this.measure_single()?
        {
            this.rounding.admit_unbounded_single(roundoff);
        }
        Ok(this)
    }

    /// The roundoff that would explain the errors of a few `f32` values, unless those are useless.
    /// It only guides the solver.
    fn measure_single(&self) -> Result<Option<f64>> {
        let (len, typical) = (self.rounding.len(), |sample| self.rounding.typical(sample));
        let mut samples = Vec::from_iter((0..len as u32).step_by(len.div_ceil(PROBES)));
        // The largest sample is the first to overflow, and sums need room above the values.
        let largest = (0..len as u32).max_by(|&a, &b| typical(a).total_cmp(&typical(b)));
        if largest.is_some_and(|sample| typical(sample).powi(2) > f64::from(f32::MAX).sqrt()) {
            return Ok(None);
        }
        samples.extend(largest);
        samples.sort_unstable();
        let (single, double) = (self.square::<f32>(&samples)?, self.square::<f64>(&samples)?);
        let size = double.iter().flatten().fold(0.0, |top, value| value.abs().max(top));
        let mut roundoff = 0f64;
        for (i, &row) in samples.iter().enumerate() {
            for (j, &column) in samples.iter().enumerate() {
                // An exact value still rounds in a sum.
                let value = double[i][j];
                let error = (single[i][j].wide() - value).abs() + f32::ROUNDOFF * value.abs();
                if error.is_nan() || error > COARSEST_SINGLE * size {
                    return Ok(None);
                }
                if error > 0.0 {
                    roundoff = roundoff.max(error / (typical(row) * typical(column)));
                }
            }
        }
        Ok(Some(roundoff))
    }

    fn square<T: BlockElement>(&self, samples: &[u32]) -> Result<Vec<Vec<T>>> {
        let mut square = vec![vec![T::default(); samples.len()]; samples.len()];
        let mut rows = Vec::from_iter(square.iter_mut().map(Vec::as_mut_slice));
        self.block(samples, T::rows(&mut rows))?;
        Ok(square)
    }
}

/// The fit runs on the caller's thread for the device's sake, so the host's `values` get the other
/// threads just while they are computed.
fn on_host<T: Send>(
    host: &Computed,
    values: usize,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    parallel::with_threads(host.control, values as f64 * host.costs().first_use, work)
}

fn checked(values: Vec<f64>, expected: usize) -> Result<Vec<f64>> {
    ensure!(values.len() == expected, "the device gave {} values, not {expected}", values.len());
    Kernel::check_finite(&values).map(|()| values)
}

impl KernelMatrix for DeviceMatrix<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        match (&self.host, &out) {
            (Some(host), BlockRows::Double(_)) => {
                on_host(host, samples.len().pow(2), || host.block(samples, out))
            }
            _ => self.device.block(samples, out),
        }
    }

    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        let len = columns.len();
        let raw_sums = |values| {
            checked(values, len).map(|values| RawSums { values, weighted: vec![0.0; len] })
        };
        if precision == Precision::Single {
            let raw = raw_sums(self.device.rough_sums(terms, columns)?)?;
            return self.rounding.bound::<f32>(raw, terms, columns);
        }
        if let Some(host) = &self.host {
            return on_host(host, terms.len() * len, || host.sums(precision, terms, columns));
        }
        self.rounding.bound::<f64>(raw_sums(self.device.sums(terms, columns)?)?, terms, columns)
    }

    fn diagonal(&self, samples: &[u32]) -> Result<Sums> {
        if let Some(host) = &self.host {
            return host.diagonal(samples);
        }
        // A value is a sum of one term, whose coefficient is 1.
        let error = |&sample: &u32| {
            let factor = self.rounding.factors[sample as usize];
            SumBound::new::<f64>([(1.0, factor)].into_iter()).at(factor, None)
        };
        let values = checked(self.device.diagonal(samples)?, samples.len())?;
        Ok(Sums { values, errors: samples.iter().map(error).collect() })
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    /// Since reuse is cheaper, the solver takes large working sets and no stages, and so makes few
    /// calls.
    fn costs(&self) -> Costs {
        let reuse = 1.0;
        Costs { first_use: reuse + (self.features + 16) as f64 / DEVICE_PACE, reuse }
    }

    fn rank(&self) -> usize {
        self.rank
    }
}
