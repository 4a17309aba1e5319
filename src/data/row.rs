//! One sample, whatever its precision and layout.

use crate::simd::Real;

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
}

/// Evaluates the body on the row's entries, in whichever precision they have.
macro_rules! with_entries {
    ($row:expr, $entries:ident => $body:expr) => {
        match $row {
            Row::F32($entries) => $body,
            Row::F64($entries) => $body,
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
    pub(crate) fn read<T: Real>(self, origin: &[f64], out: &mut [T]) {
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

    /// Appends the entries that a sparse row stores, or the nonzero ones of a dense row.
    pub(crate) fn append_nonzeros<T: Real>(self, columns: &mut Vec<u32>, values: &mut Vec<T>) {
        with_entries!(self, entries => if let Entries::Sparse(own_columns, own_values) = entries {
            columns.extend_from_slice(own_columns);
            return values.extend(own_values.iter().map(|value| T::of(value.wide())));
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

    /// Σ term(column, value) over the stored entries, in several chains so that it vectorises.
    #[inline(always)]
    pub(crate) fn sum(self, term: impl Fn(usize, f64) -> f64) -> f64 {
        let mut total = 0.0;
        with_entries!(self, entries => if let Entries::Contiguous(values) = entries {
            let (chunks, tail) = values.as_chunks::<8>();
            let mut sums = [0.0; 8];
            for (k, chunk) in chunks.iter().enumerate() {
                for lane in 0..8 {
                    sums[lane] += term(8 * k + lane, chunk[lane].wide());
                }
            }
            for (k, value) in tail.iter().enumerate() {
                total += term(8 * chunks.len() + k, value.wide());
            }
            return total + sums.iter().sum::<f64>();
        });
        self.for_each(|column, value| total += term(column, value));
        total
    }

    #[inline(always)]
    pub(crate) fn dot(self, weights: &[f64]) -> f64 {
        self.sum(|column, value| value * weights[column])
    }

    /// sums += factor × row.
    #[inline(always)]
    pub(crate) fn add_to(self, sums: &mut [f64], factor: f64) {
        self.for_each(|column, value| sums[column] += factor * value);
    }

    /// The number of stored entries.
    pub(crate) fn len(self) -> usize {
        with_entries!(self, entries => match entries {
            Entries::Contiguous(values) | Entries::Sparse(_, values) => values.len(),
            Entries::Strided(values, stride) => values.len().div_ceil(stride),
        })
    }

    /// A hash of the nonzero entries, so the same for dense and sparse copies of a row.
    pub(crate) fn fingerprint(self) -> u64 {
        let mut hash = 0u64;
        self.for_each(|column, value| {
            let key = (2 * column as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let product = u128::from((value + 0.0).to_bits()) * u128::from(key);
            hash = hash.wrapping_add(product as u64 ^ (product >> 64) as u64);
        });
        hash
    }

    pub(crate) fn equals(self, other: Self) -> bool {
        let mut equal = true;
        self.for_each(|column, value| equal &= value == other.get(column));
        other.for_each(|column, value| equal &= value == self.get(column));
        equal
    }
}
