//! The nonzero coefficients of a machine.

use serde::{Deserialize, Serialize};

use super::{Member, Variable};

/// Ascending samples with their coefficients, none of which is zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Coefficients(pub(crate) Vec<(u32, f64)>);

impl Coefficients {
    /// Each of the `samples` has the sum of its variables, which lie in layers.
    pub(super) fn of(samples: &[u32], variables: &[Variable]) -> Self {
        let sum = |k: usize| variables[k..].iter().step_by(samples.len()).map(|v| v.value).sum();
        let terms = samples.iter().enumerate().map(|(k, &sample)| (sample, sum(k)));
        Self(terms.filter(|term| term.1 != 0.0).collect())
    }

    /// Takes the values of a working set, and returns the changes.
    pub(super) fn adopt(&mut self, members: &[Member]) -> Vec<(u32, f64)> {
        let coefficient = |twins: &[Member]| {
            let other = twins.get(1).map_or(twins[0].twin, |twin| twin.variable.value);
            (twins[0].sample, twins[0].variable.value + other)
        };
        self.set(&Vec::from_iter(members.chunk_by(|a, b| a.sample == b.sample).map(coefficient)))
    }

    /// Sets the coefficients of some ascending samples, and returns the changes.
    pub(crate) fn set(&mut self, values: &[(u32, f64)]) -> Vec<(u32, f64)> {
        let (mut kept, mut changes) = (Vec::with_capacity(self.0.len() + values.len()), Vec::new());
        merge(&self.0, values, |sample, old, new| {
            let value = new.unwrap_or(old);
            kept.extend((value != 0.0).then_some((sample, value)));
            changes.extend((value != old).then_some((sample, value - old)));
        });
        self.0 = kept;
        changes
    }

    /// What has changed since they were `earlier`.
    pub(super) fn since(&self, earlier: &Self) -> Vec<(u32, f64)> {
        let mut changes = Vec::new();
        merge(&earlier.0, &self.0, |sample, old, new| {
            changes
                .extend(Some((sample, new.unwrap_or(0.0) - old)).filter(|change| change.1 != 0.0));
        });
        changes
    }

    pub(crate) fn get(&self, sample: u32) -> f64 {
        self.0.binary_search_by_key(&sample, |term| term.0).map_or(0.0, |k| self.0[k].1)
    }
}

/// Visits each sample of either list, with its old value or zero, and its new one if it has one.
fn merge(old: &[(u32, f64)], new: &[(u32, f64)], mut visit: impl FnMut(u32, f64, Option<f64>)) {
    let mut old = old.iter().peekable();
    for &(sample, value) in new {
        while let Some(&(earlier, kept)) = old.next_if(|term| term.0 < sample) {
            visit(earlier, kept, None);
        }
        visit(sample, old.next_if(|term| term.0 == sample).map_or(0.0, |term| term.1), Some(value));
    }
    old.for_each(|&(sample, kept)| visit(sample, kept, None));
}
