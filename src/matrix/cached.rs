//! A built-in kernel whose values cost more to compute again than to keep.

use super::computed::Computed;
use super::row_cache::RowCache;
use super::stored::Stored;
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

    /// Where most support vectors are free, the terms and the columns are nearly the same samples.
    /// Half of their square then has all the values that are needed.
    fn certified_sums(&self, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        let Computed { evaluator, samples, control, .. } = &self.computed;
        let mut both =
            Vec::from_iter(terms.iter().map(|term| term.0).chain(columns.iter().copied()));
        both.sort();
        both.dedup();
        let (len, tuning) = (both.len(), &control.tuning.kernel);
        let share = (len * len / 2) as f64 / (terms.len() * columns.len()) as f64;
        if share > tuning.share_that_stores_certificate
            || len > tuning.most_stored_rows
            || evaluator.cost() < tuning.cheapest_stored_certificate
        {
            return self.computed.sums(Precision::Certified, terms, columns);
        }
        control.recorder.path("symmetric certificate");
        let (rows, place) =
            (samples.rows_at(&both), |k: u32| both.partition_point(|&other| other < k) as u32);
        let (kernel, packing) = (evaluator.kernel.clone(), evaluator.packing.clone());
        let square = Stored::new(kernel, packing, samples.matrix.subset(&rows), control)?;
        let terms = Vec::from_iter(terms.iter().map(|&(sample, c)| (place(sample), c)));
        square.sums(
            Precision::Certified,
            &terms,
            &Vec::from_iter(columns.iter().map(|&k| place(k))),
        )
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
            Precision::Certified => self.certified_sums(terms, columns),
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
