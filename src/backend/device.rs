//! Training on samples that lie in the memory of a device, such as a GPU.
//!
//! The device computes kernel values and their sums. The gradient and the solver stay in this
//! process, so a round moves only its block and a few vectors.

use foldhash::HashMap;

use super::Backend;
use crate::control::Control;
use crate::data::{Matrix, RowSummaries, RowSummary, first_copies};
use crate::error::{Result, ensure};
use crate::kernel::{Family, Gamma, Kernel, Moments};
use crate::matrix::{DeviceKernel, DeviceMatrix, Usage};
use crate::solver::smo::{LocalWorkspace, Workspace};

/// Rows of features on a device. Every method is called on the thread that calls the fit.
pub trait Device: Sync {
    /// The numbers of rows and of features.
    fn shape(&self) -> [usize; 2];

    /// If it has not, the rows are copied to this process, which does all the work in `f64`.
    fn has_float64(&self) -> bool;

    /// A summary of each row, computed in `f64`.
    fn summaries(&self) -> Result<Vec<RowSummary>>;

    /// An exact copy of some rows.
    fn rows(&self, rows: &[u32]) -> Result<Matrix<'static>>;

    /// The kernel on the samples, where sample k is `rows[k]`. The ascending `segments` run from 0
    /// to the number of samples, and each problem has the samples of one or two of them.
    fn kernel(
        &self,
        kernel: &Kernel,
        rows: &[u32],
        segments: &[u32],
    ) -> Result<Box<dyn DeviceKernel + '_>>;
}

pub(super) struct DeviceBackend<'a> {
    device: &'a dyn Device,
    /// A copy of all rows, if the device cannot compute with them in `f64`.
    host: Option<Matrix<'static>>,
    summaries: RowSummaries,
    /// For each row, the first row that has the same features.
    originals: Vec<u32>,
    family: &'a Family,
    gamma: Gamma,
    control: &'a Control<'a>,
}

impl<'a> DeviceBackend<'a> {
    pub(super) fn new(
        device: &'a dyn Device,
        family: &'a Family,
        gamma: Gamma,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let name = family.description().name;
        ensure!(family.runs_on_device(), "the {name} kernel cannot run on a device");
        let (summaries, host) = control.recorder.time("read", || read(device, control))?;
        let originals = control.recorder.time("read", || originals(device, &summaries, control))?;
        Ok(Self { device, host, summaries, originals, family, gamma, control })
    }
}

/// The rows' summaries, and a copy of the rows if the device's own summaries will not do. That
/// includes data at the edge of the range of `f64`, which then meets the usual checks.
fn read(device: &dyn Device, control: &Control) -> Result<(RowSummaries, Option<Matrix<'static>>)> {
    let [rows, features] = device.shape();
    if device.has_float64() {
        let summaries = device.summaries()?;
        check_count(summaries.len(), rows)?;
        if let Some(summaries) = RowSummaries::if_in_range(summaries, features) {
            return Ok((summaries, None));
        }
    }
    let host = copy(device, &Vec::from_iter(0..rows as u32))?;
    Ok((RowSummaries::new(&host, control)?, Some(host)))
}

/// Only the rows that share a fingerprint are fetched and compared.
fn originals(device: &dyn Device, summaries: &RowSummaries, control: &Control) -> Result<Vec<u32>> {
    let mut originals = Vec::from_iter(0..device.shape()[0] as u32);
    let mut counts = HashMap::<u64, u32>::default();
    originals.iter().for_each(|&row| *counts.entry(summaries.fingerprint(row)).or_default() += 1);
    let mut suspects = originals.clone();
    suspects.retain(|&row| counts[&summaries.fingerprint(row)] > 1);
    if !suspects.is_empty() {
        let matrix = copy(device, &suspects)?;
        let key = |k: u32| (matrix.row(k as usize).fingerprint(), 0);
        let firsts = first_copies(&matrix, &matrix.row_numbers(), key, control)?;
        for (&row, first) in suspects.iter().zip(firsts) {
            originals[row as usize] = suspects[first as usize];
        }
    }
    Ok(originals)
}

fn copy(device: &dyn Device, rows: &[u32]) -> Result<Matrix<'static>> {
    let matrix = device.rows(rows)?;
    check_count(matrix.rows(), rows.len()).map(|()| matrix)
}

fn check_count(found: usize, expected: usize) -> Result<()> {
    ensure!(found == expected, "the device gave {found} rows, not {expected}");
    Ok(())
}

impl Backend for DeviceBackend<'_> {
    fn first_copies(&self, rows: &[u32], tag: &dyn Fn(u32) -> u64) -> Result<Vec<u32>> {
        let mut seen = HashMap::default();
        let first = |(k, &row): (u32, &u32)| {
            *seen.entry((self.originals[row as usize], tag(row))).or_insert(k)
        };
        Ok((0..).zip(rows).map(first).collect())
    }

    fn fingerprint(&self, row: u32) -> Option<u64> {
        Some(self.summaries.fingerprint(row))
    }

    fn kernel(&self, rows: &[u32], weights: &[f64]) -> Result<Option<Kernel>> {
        let (mean, variance) = self.summaries.mean_and_variance(rows, weights);
        let moments = |_: Option<&[u32]>| Ok(Moments { mean, variance });
        self.family.with_gamma(self.gamma, self.device.shape()[1], &moments).map(Some)
    }

    fn workspace<'s>(
        &'s self,
        kernel: Option<Kernel>,
        rows: &'s [u32],
        usage: &Usage,
    ) -> Result<Box<dyn Workspace + 's>> {
        let (kernel, control) = (kernel.expect("a device has a built-in kernel"), self.control);
        let values = self.device.kernel(&kernel, rows, &usage.segments)?;
        let host = self.host.as_ref().map(|host| host.subset(rows));
        let matrix = DeviceMatrix::new(kernel, values, self.device.shape()[1], host, control)?;
        Ok(Box::new(LocalWorkspace { matrix: Box::new(matrix), control }))
    }

    fn vectors(&self, rows: &[u32]) -> Result<Option<Matrix<'static>>> {
        copy(self.device, rows).map(Some)
    }
}
