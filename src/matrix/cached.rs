//! A built-in kernel whose values cost more to compute again than to keep.

use super::computed::Computed;
use super::row_cache::RowCache;
use super::{BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms, Usage};
use crate::error::Result;

pub(super) struct Cached<'a> {
    computed: Computed<'a>,
    single: RowCache<'a, f32, Computed<'a>>,
    double: RowCache<'a, f64, Computed<'a>>,
}

impl<'a> Cached<'a> {
    pub(super) fn new(computed: Computed<'a>, usage: &Usage) -> Self {
        let single = RowCache::new(computed.clone(), usage, computed.control);
        let double = RowCache::new(computed.clone(), usage, computed.control);
        Self { computed, single, double }
    }
}

impl KernelMatrix for Cached<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        match out {
            BlockRows::Single(out) => self.single.block(samples, out),
            BlockRows::Double(out) => self.double.block(samples, out),
        }
    }

    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        match precision {
            Precision::Single => self.single.sums(self.rounding(), terms, columns),
            Precision::Double => self.double.sums(self.rounding(), terms, columns),
            Precision::Certified => self.computed.sums(precision, terms, columns),
        }
    }

    fn rounding(&self) -> &Rounding {
        self.computed.rounding()
    }

    fn costs(&self) -> Costs {
        Costs { reuse: Costs::READ, ..self.computed.costs() }
    }

    fn rank(&self) -> usize {
        self.computed.rank()
    }
}
