//! One sample, whatever its precision and layout.

use super::WORD;
use crate::simd::{self, prefetch, vectorized};

/// A type in which a matrix stores its values.
pub(crate) trait Entry: bytemuck::Pod + Default + PartialEq + Send + Sync {
    /// The nearest entry.
    fn of(value: f64) -> Self;
    /// The same value as an `f64`.
    fn wide(self) -> f64;
}

impl<T: simd::Real> Entry for T {
    #[inline(always)]
    fn of(value: f64) -> Self {
        simd::Real::of(value)
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        simd::Real::wide(self)
    }
}

impl Entry for u8 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as u8
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self.into()
    }
}

/// The stored entries of a row.
#[derive(Clone, Copy)]
pub(crate) enum Entries<'a, V> {
    Contiguous(&'a [V]),
    /// Every n-th value.
    Strided(&'a [V], usize),
    /// Ascending columns, and their values.
    Sparse(&'a [u32], &'a [V]),
}

#[derive(Clone, Copy)]
pub(crate) enum Row<'a> {
    F32(Entries<'a, f32>),
    F64(Entries<'a, f64>),
    U8(Entries<'a, u8>),
}

/// Evaluates the body on the row's entries, in whichever precision they have.
macro_rules! with_entries {
    ($row:expr, $entries:ident => $body:expr) => {
        match $row {
            Row::F32($entries) => $body,
            Row::F64($entries) => $body,
            Row::U8($entries) => $body,
        }
    };
}

impl Row<'_> {
    /// Visits the column and value of each stored entry, in order.
    #[inline(always)]
    pub(crate) fn for_each(self, mut visit: impl FnMut(usize, f64)) {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => {
                for (column, value) in values.iter().enumerate() {
                    visit(column, value.wide());
                }
            }
            Entries::Strided(values, stride) => {
                for (column, value) in values.iter().step_by(stride).enumerate() {
                    visit(column, value.wide());
                }
            }
            Entries::Sparse(columns, values) => {
                for (&column, value) in columns.iter().zip(values) {
                    visit(column as usize, value.wide());
                }
            }
        })
    }

    /// The value in one column.
    #[inline(always)]
    pub(crate) fn get(self, column: usize) -> f64 {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => values[column].wide(),
            Entries::Strided(values, stride) => values[column * stride].wide(),
            Entries::Sparse(columns, values) => {
                columns.binary_search(&(column as u32)).map_or(0.0, |k| values[k].wide())
            }
        })
    }

    /// Writes the whole row less `origin`.
    #[inline(always)]
    pub(crate) fn read<T: Entry>(self, origin: &[f64], out: &mut [T]) {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => {
                for ((out, value), origin) in out.iter_mut().zip(values).zip(origin) {
                    *out = T::of(value.wide() - origin);
                }
                return;
            }
            Entries::Sparse(..) => {
                out.iter_mut().zip(origin).for_each(|(out, origin)| *out = T::of(-origin));
            }
            Entries::Strided(..) => {}
        });
        self.for_each(|column, value| out[column] = T::of(value - origin[column]));
    }

    /// Writes as many values as `out` holds, from the column `first` on.
    #[inline(always)]
    pub(crate) fn read_from(self, first: usize, out: &mut [f64]) {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => {
                out.iter_mut().zip(&values[first..]).for_each(|(out, value)| *out = value.wide());
            }
            Entries::Strided(values, stride) => {
                (first..).zip(out).for_each(|(k, out)| *out = values[k * stride].wide());
            }
            Entries::Sparse(columns, values) => {
                out.fill(0.0);
                let start = columns.partition_point(|&column| (column as usize) < first);
                for (&column, value) in columns[start..].iter().zip(&values[start..]) {
                    let Some(out) = out.get_mut(column as usize - first) else { break };
                    *out = value.wide();
                }
            }
        })
    }

    /// Writes the row as bits, and returns whether all its values were 0 or 1.
    #[inline(always)]
    pub(crate) fn read_bits(self, words: &mut [u32]) -> bool {
        with_entries!(self, entries => if let Entries::Contiguous(values) = entries {
            for_each_word(values, #[inline(always)] |word, bits| words[word] = bits);
            return are_binary(values);
        });
        let mut is_binary = true;
        words.fill(0);
        self.for_each(
            #[inline(always)]
            |column, value| {
                is_binary &= (value == 0.0) | (value == 1.0);
                words[column / WORD] |= u32::from(value != 0.0) << (column % WORD);
            },
        );
        is_binary
    }

    /// Appends the entries that a sparse row stores, or the nonzero ones of a dense row.
    pub(crate) fn append_nonzeros<T: Entry>(self, columns: &mut Vec<u32>, values: &mut Vec<T>) {
        with_entries!(self, entries => match entries {
            Entries::Sparse(own_columns, own_values) => {
                columns.extend_from_slice(own_columns);
                return values.extend(own_values.iter().map(|value| T::of(value.wide())));
            }
            Entries::Contiguous(own) => return append_contiguous_nonzeros(own, columns, values),
            Entries::Strided(..) => {}
        });
        // Every entry is written, and the end moves on past the nonzero ones: no branch.
        let mut end = values.len();
        columns.resize(end + self.len(), 0);
        values.resize(end + self.len(), T::default());
        self.for_each(|column, value| {
            (columns[end], values[end]) = (column as u32, T::of(value));
            end += usize::from(value != 0.0);
        });
        columns.truncate(end);
        values.truncate(end);
    }

    /// [`Self::append_nonzeros`] for the row less a sparse origin, whose entries are the `offsets`.
    pub(crate) fn append_less<T: Entry>(
        self,
        offsets: &[(u32, f64)],
        columns: &mut Vec<u32>,
        values: &mut Vec<T>,
    ) {
        if offsets.is_empty() {
            return self.append_nonzeros(columns, values);
        }
        let mut offsets = offsets.iter().peekable();
        let mut push = |column: u32, value: f64| {
            if value != 0.0 {
                columns.push(column);
                values.push(T::of(value));
            }
        };
        self.for_each(|column, value| {
            while let Some(&(earlier, offset)) = offsets.next_if(|o| (o.0 as usize) < column) {
                push(earlier, -offset);
            }
            push(
                column as u32,
                value - offsets.next_if(|o| o.0 as usize == column).map_or(0.0, |o| o.1),
            );
        });
        offsets.for_each(|&(column, offset)| push(column, -offset));
    }

    /// Σ term(column, value) over the stored entries, in several chains so that it vectorises.
    #[inline(always)]
    pub(crate) fn sum(self, term: impl Fn(usize, f64) -> f64) -> f64 {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => sum_contiguous(values, &term),
            Entries::Strided(values, stride) => sum_of(self.len(), |k| term(k, values[k * stride].wide())),
            Entries::Sparse(columns, values) => {
                let columns = &columns[..values.len()];
                sum_of(values.len(), |k| term(columns[k] as usize, values[k].wide()))
            }
        })
    }

    /// (row − origin)·weights. An origin is for dense rows only.
    #[inline(always)]
    pub(crate) fn dot_from(self, origin: Option<&[f64]>, weights: &[f64]) -> f64 {
        with_entries!(self, entries => match (entries, origin) {
            (Entries::Contiguous(values), None) => sum_pairs(values, weights, weights, |x, w, _| x * w),
            (Entries::Contiguous(values), Some(origin)) => sum_pairs(values, weights, origin, |x, w, o| (x - o) * w),
            (_, None) => self.sum(|column, value| value * weights[column]),
            (_, Some(origin)) => self.sum(|column, value| (value - origin[column]) * weights[column]),
        })
    }

    /// ‖row − origin‖², for a row that stores every column.
    #[inline(always)]
    pub(crate) fn squared_distance(self, origin: &[f64]) -> f64 {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => sum_pairs(values, origin, origin, |x, o, _| (x - o).powi(2)),
            _ => self.sum(|column, value| (value - origin[column]).powi(2)),
        })
    }

    /// sums += factor × (row − origin). An origin is for dense rows only.
    #[inline(always)]
    pub(crate) fn add_from(self, origin: Option<&[f64]>, factor: f64, sums: &mut [f64]) {
        with_entries!(self, entries => match (entries, origin) {
            (Entries::Contiguous(values), None) => {
                sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value.wide());
            }
            (Entries::Contiguous(values), Some(origin)) => {
                for ((sum, value), origin) in sums.iter_mut().zip(values).zip(origin) {
                    *sum += factor * (value.wide() - origin);
                }
            }
            (_, None) => self.for_each(|column, value| sums[column] += factor * value),
            (_, Some(origin)) => self.for_each(|k, value| sums[k] += factor * (value - origin[k])),
        })
    }

    /// Starts loading the row, which will be read soon.
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) => prefetch(values),
            Entries::Strided(..) => {}
            Entries::Sparse(columns, values) => {
                prefetch(columns);
                prefetch(values);
            }
        })
    }

    /// The number of stored entries.
    pub(crate) fn len(self) -> usize {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) | Entries::Sparse(_, values) => values.len(),
            Entries::Strided(values, stride) => values.len().div_ceil(stride),
        })
    }

    /// The number of entries that are not zero.
    pub(crate) fn nonzeros(self) -> usize {
        let mut count = 0;
        vectorized!(_ => self.for_each(#[inline(always)] |_, value| count += usize::from(value != 0.0)));
        count
    }

    /// A hash of the nonzero entries, so the same for dense and sparse copies of a row. It uses
    /// only operations that vectors have.
    #[inline(always)]
    pub(crate) fn fingerprint(self) -> u64 {
        let mut hash = 0u64;
        self.for_each(
            #[inline(always)]
            |column, value| {
                let (key, bits) = (
                    (column as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15),
                    (value + 0.0).to_bits(),
                );
                hash = hash.wrapping_add((bits ^ bits >> 32).wrapping_mul((key ^ key >> 29) | 1));
            },
        );
        hash
    }

    pub(crate) fn equals(self, other: Self) -> bool {
        let mut equal = true;
        self.for_each(|column, value| equal &= value == other.get(column));
        other.for_each(|column, value| equal &= value == self.get(column));
        equal
    }
}

#[inline(always)]
fn are_binary<V: Entry>(values: &[V]) -> bool {
    let (zero, one) = (V::of(0.0), V::of(1.0));
    values.iter().fold(true, |all, &value| all & ((value == zero) | (value == one)))
}

/// It finds the nonzero values by whole vectors, so that the zeros cost next to nothing.
fn append_contiguous_nonzeros<V: Entry, T: Entry>(
    row: &[V],
    columns: &mut Vec<u32>,
    values: &mut Vec<T>,
) {
    let start = columns.len();
    vectorized!(_ => for_each_word(row, #[inline(always)] |word, mut bits| {
        while bits != 0 {
            columns.push((word * WORD) as u32 + bits.trailing_zeros());
            bits &= bits - 1;
        }
    }));
    values.extend(columns[start..].iter().map(|&column| T::of(row[column as usize].wide())));
}

/// Visits the number and the bits of each word, in which a bit is set if its value is not zero.
#[inline(always)]
fn for_each_word<V: Entry>(values: &[V], mut visit: impl FnMut(usize, u32)) {
    let (chunks, tail) = values.as_chunks::<WORD>();
    for (word, chunk) in chunks.iter().enumerate() {
        visit(word, nonzero_bits(chunk));
    }
    if !tail.is_empty() {
        let mut last = [V::default(); WORD];
        last[..tail.len()].copy_from_slice(tail);
        visit(chunks.len(), nonzero_bits(&last));
    }
}

#[inline(always)]
fn nonzero_bits<V: Entry>(values: &[V; WORD]) -> u32 {
    (0..WORD).fold(
        0,
        #[inline(always)]
        |bits, k| bits | u32::from(values[k] != V::default()) << k,
    )
}

/// Σ term(k) for k below `len`, in four chains.
#[inline(always)]
fn sum_of(len: usize, term: impl Fn(usize) -> f64) -> f64 {
    let mut sums = [0.0; 4];
    for first in (0..len / 4).map(|chunk| 4 * chunk) {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum += term(first + lane);
        }
    }
    for k in len / 4 * 4..len {
        sums[0] += term(k);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}

/// Σ term(k, valuesₖ), in whole vectors as far as they go.
#[inline(always)]
fn sum_contiguous<V: Entry>(values: &[V], term: impl Fn(usize, f64) -> f64) -> f64 {
    let (chunks, tail) = values.as_chunks::<16>();
    let mut total = 0.0;
    if !chunks.is_empty() {
        let mut sums = [0.0; 16];
        for (chunk, values) in chunks.iter().enumerate() {
            for k in 0..16 {
                sums[k] += term(16 * chunk + k, values[k].wide());
            }
        }
        total = sum_of(16, |k| sums[k]);
    }
    total + sum_of(tail.len(), |k| term(16 * chunks.len() + k, tail[k].wide()))
}

/// Σ term(valuesₖ, aₖ, bₖ), in whole vectors as far as they go.
#[inline(always)]
fn sum_pairs<V: Entry>(
    values: &[V],
    a: &[f64],
    b: &[f64],
    term: impl Fn(f64, f64, f64) -> f64,
) -> f64 {
    let (a, b) = (a[..values.len()].as_chunks::<8>(), b[..values.len()].as_chunks::<8>());
    let (chunks, tail) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for ((values, a), b) in chunks.iter().zip(a.0).zip(b.0) {
        for k in 0..8 {
            sums[k] += term(values[k].wide(), a[k], b[k]);
        }
    }
    let mut total =
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    for ((value, &a), &b) in tail.iter().zip(a.1).zip(b.1) {
        total += term(value.wide(), a, b);
    }
    total
}
