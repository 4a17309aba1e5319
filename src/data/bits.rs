//! Samples whose features are all 0 or 1, packed 32 features to a word.

use super::{Matrix, Subset};
use crate::error::Result;
use crate::simd::{Real, vectorized};

/// The features in a word.
pub(crate) const WORD: usize = u32::BITS as usize;

/// Samples in groups, each stored word by word.
#[derive(Default)]
pub(crate) struct Bits<T> {
    /// Indexed by group, then word, then lane. The last group is padded with zeros.
    pub(crate) table: Vec<u32>,
    /// The number of ones in each sample, padded in the same way.
    pub(crate) ones: Vec<T>,
    len: usize,
    features: usize,
    lanes: usize,
}

impl<T: Real> Bits<T> {
    /// Packs some samples in groups of `lanes`. It gives up, and returns false, at a value that is
    /// neither 0 nor 1.
    pub(crate) fn pack(&mut self, Subset { matrix, rows }: Subset, lanes: usize) -> bool {
        (self.len, self.features, self.lanes) = (rows.len(), matrix.columns(), lanes);
        let (padded, mut words) = (rows.len().next_multiple_of(lanes), vec![0; self.words()]);
        self.table.clear();
        self.table.resize(padded * words.len(), 0);
        self.ones.clear();
        self.ones.resize(padded, T::default());
        vectorized!(_ => {
            for (sample, &row) in rows.iter().enumerate() {
                if !matrix.row(row as usize).read_bits(&mut words) {
                    return false;
                }
                let ones: u32 = words.iter().map(|word| word.count_ones()).sum();
                self.ones[sample] = T::of(ones.into());
                let first = self.first_word(sample);
                for (place, &word) in self.table[first..].chunks_mut(lanes).zip(&words) {
                    place[0] = word;
                }
            }
            true
        })
    }

    /// The words in a sample.
    pub(crate) fn words(&self) -> usize {
        self.features.div_ceil(WORD)
    }

    fn first_word(&self, sample: usize) -> usize {
        sample / self.lanes * self.lanes * self.words() + sample % self.lanes
    }

    /// The samples as a sparse matrix.
    pub(crate) fn unpack(&self) -> Result<Matrix<'static>> {
        let (mut columns, mut starts) = (Vec::new(), vec![0]);
        for first in (0..self.len).map(|sample| self.first_word(sample)) {
            let is_set =
                |k: &usize| self.table[first + k / WORD * self.lanes] >> (k % WORD) & 1 == 1;
            columns.extend((0..self.features).filter(is_set).map(|k| k as u32));
            starts.push(columns.len());
        }
        Matrix::sparse(vec![1u8; columns.len()], columns, starts, [self.len, self.features])
    }
}
