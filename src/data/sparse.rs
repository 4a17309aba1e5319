//! Sparse samples, packed in two parts. The few common columns are a dense table on the panel's
//! side. The many rare ones are an inverted index on the packed rows' side, so that only the pairs of
//! samples that share one cost anything.

use std::ops::Range;

use foldhash::HashMap;

use super::{PANEL, Subset};
use crate::simd::{Buffer, Real};

/// Up to this many columns are looked up in an array; more are hashed.
const LISTED_COLUMNS: usize = 1 << 18;

/// Computes a sparse sample's reduction against the origin from its values.
pub(crate) type Norm<'a, T> = &'a dyn Fn(&[T]) -> T;

/// Lists of numbered values, one after another.
#[derive(Default)]
pub(crate) struct Lists<T> {
    numbers: Vec<u32>,
    values: Vec<T>,
    starts: Vec<usize>,
}

impl<T: Real> Lists<T> {
    /// Makes each list the entries of a row less the `offsets`, but for a dense row's zeros.
    fn pack(&mut self, Subset { matrix, rows }: Subset, offsets: &[(u32, f64)]) {
        self.numbers.clear();
        self.values.clear();
        self.starts.clear();
        self.starts.push(0);
        for &row in rows {
            matrix.row(row as usize).append_less(offsets, &mut self.numbers, &mut self.values);
            self.starts.push(self.values.len());
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    fn span(&self, list: usize) -> Range<usize> {
        self.starts[list]..self.starts[list + 1]
    }

    #[inline(always)]
    pub(crate) fn at(&self, span: Range<usize>) -> (&[u32], &[T]) {
        (&self.numbers[span.clone()], &self.values[span])
    }

    #[inline(always)]
    pub(crate) fn get(&self, list: usize) -> (&[u32], &[T]) {
        self.at(self.span(list))
    }
}

/// Numbers some columns from 1; the others are 0.
#[derive(Default)]
struct Keys {
    listed: Vec<u32>,
    hashed: HashMap<u32, u32>,
    count: u32,
}

impl Keys {
    #[inline(always)]
    fn assign(&mut self, column: u32) -> u32 {
        let key = match self.listed.get_mut(column as usize) {
            Some(key) => key,
            None => self.hashed.entry(column).or_default(),
        };
        self.count += u32::from(*key == 0);
        *key = if *key == 0 { self.count } else { *key };
        *key
    }

    #[inline(always)]
    fn get(&self, column: u32) -> usize {
        let key = self.listed.get(column as usize).or_else(|| self.hashed.get(&column));
        key.map_or(0, |&key| key as usize)
    }
}

#[derive(Default)]
pub(crate) struct SparseRows<T> {
    /// Each packed row's columns and values.
    pub(crate) rows: Lists<T>,
    /// Each packed row's keys and values in the common columns.
    pub(crate) common: Lists<T>,
    /// Each key's ascending packed rows and their values; none for the common columns.
    pub(crate) postings: Lists<T>,
    pub(crate) norms: Vec<T>,
    /// The common columns have the keys from 1 to `common_keys`.
    keys: Keys,
    common_keys: usize,
}

impl<T: Real> SparseRows<T> {
    /// About how many bytes it takes: each entry is kept twice, and may have a key of its own.
    pub(crate) fn size(entries: usize, columns: usize) -> usize {
        entries * (2 * size_of::<T>() + 16) + 4 * columns.min(LISTED_COLUMNS)
    }

    pub(crate) fn pack(
        rows: Subset,
        columns: &[u32],
        offsets: &[(u32, f64)],
        norm: Norm<T>,
    ) -> Self {
        let mut own = Lists::default();
        own.pack(rows, offsets);
        let listed = vec![0; rows.matrix.columns().min(LISTED_COLUMNS)];
        let mut keys = Keys { listed, ..Keys::default() };
        let all = columns.iter().chain(&own.numbers);
        let assigned: Vec<u32> = all.map(|&column| keys.assign(column)).collect();
        let (entry_keys, common_keys) = (&assigned[columns.len()..], columns.len());

        // A counting sort, where `starts[key + 1]` is the place of the key's next entry.
        let (mut starts, mut total) = (vec![0; keys.count as usize + 2], 0);
        entry_keys.iter().for_each(|&key| starts[key as usize + 1] += 1);
        starts[..common_keys + 2].fill(0);
        starts.iter_mut().for_each(|start| total += std::mem::replace(start, total));
        let (numbers, values) = (vec![0; total], vec![T::default(); total]);
        let mut postings = Lists { numbers, values, starts };
        let mut common = Lists { starts: vec![0], ..Lists::default() };
        for row in 0..rows.len() {
            for (&key, &value) in entry_keys[own.span(row)].iter().zip(own.get(row).1) {
                if key as usize <= common_keys {
                    common.numbers.push(key);
                    common.values.push(value);
                } else {
                    let place = &mut postings.starts[key as usize + 1];
                    (postings.numbers[*place], postings.values[*place]) = (row as u32, value);
                    *place += 1;
                }
            }
            common.starts.push(common.values.len());
        }
        let norms = (0..rows.len()).map(|row| norm(own.get(row).1)).collect();
        Self { rows: own, common, postings, norms, keys, common_keys }
    }
}

/// A panel's entry in a rare column that some packed rows use too.
#[derive(Clone, Default)]
pub(crate) struct SharedEntry<T> {
    pub(crate) lane: u32,
    pub(crate) value: T,
    /// The column's postings that have yet to be met.
    pub(crate) postings: Range<usize>,
}

#[derive(Default)]
pub(crate) struct SparsePanel<T> {
    /// Each lane's columns and values.
    pub(crate) rows: Lists<T>,
    /// `[key][lane]` for the common columns.
    pub(crate) table: Buffer<T>,
    /// By lane, and then by column.
    pub(crate) shared_entries: Vec<SharedEntry<T>>,
    pub(crate) norms: Vec<T>,
}

impl<T: Real> SparsePanel<T> {
    /// Packs some rows into `width` lanes, to be paired with these packed rows.
    pub(crate) fn pack(
        &mut self,
        rows: Subset,
        offsets: &[(u32, f64)],
        width: usize,
        packed: &SparseRows<T>,
        norm: Norm<T>,
    ) {
        self.rows.pack(rows, offsets);
        self.norms.resize(PANEL, T::default());
        let table = self.table.reset((packed.common_keys + 1) * width);
        table.fill(T::default());
        self.shared_entries.resize(self.rows.values.len(), SharedEntry::default());
        let mut met = 0;
        for lane in 0..rows.len() {
            let (columns, values) = self.rows.get(lane);
            self.norms[lane] = norm(values);
            // To avoid branches, every entry is written to both places. A rare entry lands under
            // the unread key 0 of the table, and one that no packed row shares is overwritten.
            for (&column, &value) in columns.iter().zip(values) {
                let key = packed.keys.get(column);
                table[if key <= packed.common_keys { key } else { 0 } * width + lane] = value;
                let postings = packed.postings.span(key);
                self.shared_entries[met] =
                    SharedEntry { lane: lane as u32, value, postings: postings.clone() };
                met += usize::from(!postings.is_empty());
            }
        }
        self.shared_entries.truncate(met);
    }
}
