//! The matrix of many small classes, too large to store whole.
//!
//! Each pair of classes is one working set. Its block is the two classes' own squares, which all
//! their pairs share and so are kept, and the rectangle between them, which no other pair needs.

use std::ops::Range;

use super::computed::Computed;
use super::row_cache::RowSource;
use super::{BlockRows, Costs, KernelMatrix, Precision, Rounding, Sums, Terms};
use crate::data::zeros;
use crate::error::Result;
use crate::kernel::{PackedRows, Shape};
use crate::parallel;
use crate::simd::transpose_into;

pub(super) struct Squares<'a> {
    computed: Computed<'a>,
    rounding: Rounding,
    segments: Vec<Segment>,
}

struct Segment {
    samples: Range<u32>,
    /// Its own square, row after row.
    square: Vec<f64>,
    packed: PackedRows<f64>,
}

impl<'a> Squares<'a> {
    pub(super) fn new(computed: Computed<'a>, bounds: &[u32]) -> Result<Self> {
        let segments = parallel::map(bounds.windows(2).filter(|span| span[0] < span[1]), |span| {
            let (samples, len) = (Vec::from_iter(span[0]..span[1]), (span[1] - span[0]) as usize);
            let mut square = zeros(len, len)?;
            computed.fill(&samples, &samples, &mut Vec::from_iter(square.chunks_mut(len)))?;
            let rows = computed.samples.rows_at(&samples);
            let packed =
                computed.evaluator.pack(computed.samples.matrix.subset(&rows), computed.control)?;
            Ok(Segment { samples: span[0]..span[1], square, packed })
        })?;
        // Half of such a block is free, so a certificate would recompute most of an f32 one.
        Ok(Self { rounding: computed.rounding.in_double(), computed, segments })
    }

    /// The two segments that the ascending `samples` consist of, if they are just two whole ones.
    fn pair(&self, samples: &[u32]) -> Option<[&Segment; 2]> {
        let of = |sample: &u32| {
            &self.segments[self.segments.partition_point(|own| own.samples.end <= *sample)]
        };
        let (first, second) = (of(samples.first()?), of(samples.last()?));
        let both = first.samples.clone().chain(second.samples.clone());
        both.eq(samples.iter().copied()).then_some([first, second])
    }
}

impl KernelMatrix for Squares<'_> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        let (out, [first, second]) = match (out, self.pair(samples)) {
            (BlockRows::Double(out), Some(pair)) => (out, pair),
            (out, _) => return self.computed.block(samples, out),
        };
        let Computed { evaluator, samples: all, control, .. } = &self.computed;
        let (len, other_len) = (first.samples.len(), second.samples.len());
        let (upper, lower) = out.split_at_mut(len);
        upper
            .iter_mut()
            .zip(first.square.chunks(len))
            .for_each(|(out, row)| out[..len].copy_from_slice(row));
        lower
            .iter_mut()
            .zip(second.square.chunks(other_len))
            .for_each(|(out, row)| out[len..][..other_len].copy_from_slice(row));
        let mut between = Vec::from_iter(upper.iter_mut().map(|row| &mut row[len..][..other_len]));
        let columns = all.rows_at(&samples[len..]);
        evaluator.fill(
            &first.packed,
            all.matrix.subset(&columns),
            Shape::Rectangle,
            &mut between,
            control,
        )?;
        transpose_into(&Vec::from_iter(between.iter().map(|row| &**row)), lower, 0);
        control
            .recorder
            .update(|stats| stats.cache_hits += (len * len + other_len * other_len) as u64);
        Ok(())
    }

    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        self.computed.sums(precision, terms, columns)
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    fn costs(&self) -> Costs {
        self.computed.costs()
    }

    fn rank(&self) -> usize {
        self.computed.rank()
    }
}
