//! The Newton step under an L1 penalty: by the direct method if the Hessian is formed, and
//! otherwise by coordinate descent while that converges.

use std::sync::OnceLock;

use super::Design;
use super::hessian::Hessian;
use super::system::{DIRECT_LIMIT, Quadratic};
use crate::error::Result;
use crate::solver::smo::{Variable, minimise_in_box};

/// The samples by feature, built when a machine first needs them.
#[derive(Default)]
pub(super) struct Columns(OnceLock<Vec<Vec<(u32, f64)>>>);

impl Columns {
    fn of(&self, design: &Design) -> &[Vec<(u32, f64)>] {
        self.0.get_or_init(|| {
            let mut counts = vec![0; design.width()];
            (0..design.len()).for_each(|sample| {
                design.for_each(sample, |k, x| counts[k] += usize::from(x != 0.0))
            });
            let mut columns: Vec<_> = counts.into_iter().map(Vec::with_capacity).collect();
            for sample in 0..design.len() {
                design.for_each(sample, |k, x| {
                    columns[k].extend((x != 0.0).then_some((sample as u32, x)))
                });
            }
            columns
        })
    }
}

impl Quadratic<'_> {
    /// The step from the weights `start` that minimises the model plus the L1 penalty. The loss's
    /// gradient is minus `pull`.
    pub(super) fn solve_lasso(
        &self,
        hessian: Option<&Hessian>,
        columns: &Columns,
        start: &[f64],
        pull: &[f64],
    ) -> Result<Vec<f64>> {
        // Of the weights that are zero, the most strongly pulled are let in; the rest wait.
        let (mut candidates, mut zeros): (Vec<usize>, Vec<usize>) =
            (0..start.len()).partition(|&k| start[k] != 0.0 || self.design.is_free(k));
        zeros.retain(|&k| pull[k].abs() >= 0.95);
        zeros.sort_by(|&a, &b| pull[b].abs().total_cmp(&pull[a].abs()));
        zeros.truncate(candidates.len().max(self.design.len() / 16).max(32));
        candidates.extend(zeros);
        candidates.sort_unstable();
        let weights = if let Some(Hessian { matrix, .. }) = hessian {
            let entry =
                |i: usize, j: usize| self.stiffness * matrix[(candidates[i], candidates[j])];
            self.by_active_set(entry, &candidates, start, pull)?
        } else {
            let columns = columns.of(self.design);
            match self.by_coordinates(columns, &candidates, start, pull)? {
                (_, false) if candidates.len() <= DIRECT_LIMIT => {
                    let rows = self.lower_triangle(columns, &candidates)?;
                    self.by_active_set(|i, j| rows[i][j], &candidates, start, pull)?
                }
                (weights, _) => weights,
            }
        };
        Ok(weights.iter().zip(start).map(|(weight, start)| weight - start).collect())
    }

    /// The slope of the penalty on a weight.
    fn threshold(&self, k: usize) -> f64 {
        f64::from(!self.design.is_free(k))
    }

    /// Each weight stays on one side of zero, where the penalty is linear, so it changes sign in
    /// two Newton steps. The variables are scaled to a unit diagonal.
    /// `lower(i, j)`, for j ≤ i, is the Hessian between two candidates.
    fn by_active_set(
        &self,
        lower: impl Fn(usize, usize) -> f64,
        candidates: &[usize],
        start: &[f64],
        pull: &[f64],
    ) -> Result<Vec<f64>> {
        let scales: Vec<f64> = candidates
            .iter()
            .enumerate()
            .map(|(i, &k)| (lower(i, i) + self.ridge[k]).sqrt())
            .collect();
        let variable = |(&k, scale): (&usize, &f64)| {
            let (side, free) =
                (if start[k] == 0.0 { pull[k] } else { start[k] }.signum(), self.design.is_free(k));
            Variable {
                value: start[k] * scale,
                lower: if side < 0.0 || free { f64::NEG_INFINITY } else { 0.0 },
                upper: if side > 0.0 || free { f64::INFINITY } else { 0.0 },
                target: (pull[k] - side * self.threshold(k)) / scale,
                group: 0,
            }
        };
        let variables: Vec<_> = candidates.iter().zip(&scales).map(variable).collect();
        let scaled = |i: usize, j: usize| {
            if i == j { 1.0 } else { lower(i.max(j), i.min(j)) / scales[i] / scales[j] }
        };
        let values = minimise_in_box(scaled, &variables, 1e-3, self.control)?;
        let mut weights = start.to_vec();
        (0..candidates.len()).for_each(|i| weights[candidates[i]] = values[i] / scales[i]);
        Ok(weights)
    }

    /// Each sample's weight in the Hessian.
    fn sample_weights(&self) -> Vec<f64> {
        let mut weights = vec![0.0; self.design.len()];
        self.terms
            .iter()
            .for_each(|term| weights[term.sample as usize] = self.stiffness * term.weight);
        weights
    }

    fn lower_triangle(
        &self,
        columns: &[Vec<(u32, f64)>],
        candidates: &[usize],
    ) -> Result<Vec<Vec<f64>>> {
        let (weights, mut spread) = (self.sample_weights(), vec![0.0; self.design.len()]);
        let row = |(count, &k): (usize, &usize)| {
            self.control.check()?;
            columns[k].iter().for_each(|&(i, x)| spread[i as usize] = weights[i as usize] * x);
            let entry = |&j: &usize| columns[j].iter().map(|&(i, x)| spread[i as usize] * x).sum();
            let row = candidates[..=count].iter().map(entry).collect();
            columns[k].iter().for_each(|&(i, _)| spread[i as usize] = 0.0);
            Ok(row)
        };
        candidates.iter().enumerate().map(row).collect()
    }

    /// The weights, and whether the sweeps converged.
    fn by_coordinates(
        &self,
        columns: &[Vec<(u32, f64)>],
        candidates: &[usize],
        start: &[f64],
        pull: &[f64],
    ) -> Result<(Vec<f64>, bool)> {
        // Each sample's weight, and that times the step's change to its output.
        let mut samples: Vec<_> =
            self.sample_weights().into_iter().map(|weight| (weight, 0.0)).collect();
        let diagonal =
            |k: usize| columns[k].iter().map(|&(i, x)| samples[i as usize].0 * x * x).sum::<f64>();
        let mut order: Vec<_> =
            candidates.iter().map(|&k| (k, diagonal(k) + self.ridge[k])).collect();
        let (mut weights, mut random, mut total) =
            (start.to_vec(), fastrand::Rng::with_seed(0), 0.0);
        for sweep in 1..=(candidates.len() / 4).clamp(30, 1000) {
            random.shuffle(&mut order);
            let mut gain = 0.0;
            for (count, &(k, diagonal)) in order.iter().enumerate() {
                self.control.check_now_and_then(count)?;
                let response: f64 =
                    columns[k].iter().map(|&(i, x)| samples[i as usize].1 * x).sum();
                let slope = pull[k] - response - self.ridge[k] * (weights[k] - start[k]);
                let (free, threshold) = (weights[k] * diagonal + slope, self.threshold(k));
                let weight = (free - free.clamp(-threshold, threshold)) / diagonal;
                let change = weight - std::mem::replace(&mut weights[k], weight);
                gain += diagonal * change * change;
                if change == 0.0 {
                    continue;
                }
                for &(i, x) in &columns[k] {
                    let (weight, weighted) = &mut samples[i as usize];
                    *weighted += *weight * change * x;
                }
            }
            total += gain;
            if sweep as f64 * gain <= 0.02 * total {
                return Ok((weights, true));
            }
        }
        Ok((weights, false))
    }
}
