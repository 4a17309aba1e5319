//! The multiclass hinge loss of Crammer and Singer (2001): maxₖ (zₖ + \[k ≠ y\]) − z_y.
//!
//! Its duals are β = cost × (e_y − p), with p on the probability simplex.

use std::ops::{Deref, Range};

use super::loss::{Loss, Term};
use crate::simd::add_scaled;

pub(crate) struct CrammerSinger<Samples = Vec<(usize, f64)>> {
    /// Each sample's class and cost.
    pub(crate) samples: Samples,
    pub(crate) classes: usize,
}

impl<Samples: Deref<Target = [(usize, f64)]> + Send + Sync> Loss for CrammerSinger<Samples> {
    fn outputs(&self) -> usize {
        self.classes
    }

    fn part(&self, samples: Range<usize>) -> impl Loss {
        CrammerSinger { samples: &self.samples[samples], classes: self.classes }
    }

    fn cost(&self, sample: usize) -> f64 {
        self.samples[sample].1
    }

    fn scale(&self) -> f64 {
        1.0
    }

    fn has_kinks(&self) -> bool {
        true
    }

    fn value(&self, sample: usize, z: &[f64]) -> f64 {
        let (own, cost) = self.samples[sample];
        let rivals = z.iter().enumerate().filter(|rival| rival.0 != own);
        cost * rivals.map(|(_, rival)| 1.0 + rival - z[own]).fold(0.0, f64::max)
    }

    fn dual(&self, sample: usize, beta: &[f64]) -> f64 {
        beta[self.samples[sample].0]
    }

    fn bounds(&self, sample: usize, output: usize) -> [f64; 2] {
        let (own, cost) = self.samples[sample];
        if output == own { [0.0, cost] } else { [-cost, 0.0] }
    }

    fn respond(&self, sample: usize, z: &[f64], proximal: f64, beta: &mut [f64]) {
        // Each rival takes its height above a common level, which rises until the total is what
        // the sample's own class would settle for, or its whole cost.
        let ((own, cost), anchor) = (self.samples[sample], beta[self.samples[sample].0]);
        for (height, value) in beta.iter_mut().zip(z) {
            *height = (1.0 + value - z[own]) / proximal - *height;
        }
        beta[own] = f64::NEG_INFINITY;
        let (mut level, mut saturated) = (-anchor, false);
        loop {
            let above = beta.iter().filter(|&&height| height > level);
            let (count, sum) =
                above.fold((0.0, 0.0), |(count, sum), height| (count + 1.0, sum + height));
            let (settled, capped) = ((sum - anchor) / (count + 1.0), (sum - cost) / count);
            if settled.max(capped) <= level || sum.is_nan() {
                break;
            }
            (level, saturated) = (settled.max(capped), capped >= settled);
        }
        beta.iter_mut().for_each(|height| *height = -(*height - level).max(0.0));
        beta[own] = if saturated { cost } else { cost.min(-beta.iter().sum::<f64>()) };
    }

    /// On the s classes with p > 0 the derivative is I − 11ᵀ/s, a sum over their pairs. Of many
    /// classes, only pairs a power of two apart are taken: a close match, from s log s terms.
    fn curvature(&self, sample: usize, beta: &[f64], terms: &mut Vec<Term>) {
        let (own, cost) = self.samples[sample];
        let tied: Vec<u32> = (0..self.classes)
            .filter(|&k| beta[k] < if k == own { cost } else { 0.0 })
            .map(|k| k as u32)
            .collect();
        let gaps = (1..tied.len()).filter(|gap| tied.len() <= 12 || gap.is_power_of_two());
        let pairs: usize = gaps.clone().map(|gap| tied.len() - gap).sum();
        let weight = cost * (tied.len() as f64 - 1.0) / (2 * pairs) as f64;
        for gap in gaps {
            let term = |(&minus, &plus)| Term {
                outputs: (plus, Some(minus)),
                sample: sample as u32,
                weight,
            };
            terms.extend(tied.iter().zip(&tied[gap..]).map(term));
        }
    }

    /// Each class's samples are scaled alike, until it gives the others as much as it gets.
    fn balance(&self, duals: &mut [f64]) {
        let classes = self.classes;
        let mut totals = vec![0.0; classes * classes];
        for (&(own, _), beta) in self.samples.iter().zip(duals.chunks(classes)) {
            add_scaled(&mut totals[own * classes..][..classes], 1.0, beta);
        }
        for (k, row) in totals.chunks_mut(classes).enumerate() {
            row[k] = 0.0;
            row[k] = -row.iter().sum::<f64>();
        }
        let (mut factors, mut balanced) = (vec![1.0; classes], false);
        for _ in 0..10_000 {
            balanced = true;
            for k in 0..classes {
                let surplus: f64 = (0..classes).map(|j| factors[j] * totals[j * classes + k]).sum();
                if surplus > 1e-13 * totals[k * classes + k] && totals[k * classes + k] > 0.0 {
                    factors[k] -= surplus / totals[k * classes + k];
                    balanced = false;
                }
            }
            if balanced {
                break;
            }
        }
        for (&(own, _), beta) in self.samples.iter().zip(duals.chunks_mut(classes)) {
            beta.iter_mut().for_each(|beta| *beta *= if balanced { factors[own] } else { 0.0 });
        }
    }
}
