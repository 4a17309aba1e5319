//! Small copies of samples in the layouts that the tile products read.
//!
//! A tile pairs *sources*, whose entries are broadcast, with a *panel* of samples that lie across
//! the vector lanes. Both are packed for each call, so no copy of the whole matrix is kept.

use std::ops::Range;

use foldhash::HashMap;

use super::Matrix;
use crate::simd::{
    Buffer, MAX_LANES, Real, Simd, SimdBase, SimdFloat, Vector, dot, load, splat, store, vectorized,
};

/// The samples in a panel.
pub(crate) const PANEL: usize = 64;
/// The dense sources that one pass over a panel keeps in registers.
pub(crate) const STRIP: usize = 6;

/// The share of nonzero entries below which sparse products are faster.
const SPARSE_DENSITY: f64 = 0.2;
/// Up to this many columns are looked up in an array; more are hashed.
const LISTED_COLUMNS: usize = 1 << 18;
const SURVEYED_ROWS: usize = 31;

/// The panel samples that one pass keeps in registers: AVX-512 has room for four vectors beside
/// each source of a strip, and the other levels for two.
#[inline(always)]
pub(crate) fn lanes_per_strip<S: Simd, T: Real>(_: S) -> usize {
    let lanes = Vector::<T, S>::LEN;
    if lanes * size_of::<T>() == 64 { 4 * lanes } else { 2 * lanes }
}

/// The coordinates in which samples are packed, chosen by their content and not their storage.
#[derive(Clone, Debug)]
pub(crate) enum Frame {
    /// Every feature, measured from `origin`.
    Dense { origin: Vec<f64> },
    /// The nonzero features, of which a typical sample has `nonzeros`.
    Sparse { nonzeros: usize },
}

impl Frame {
    /// With `centred`, the origin is the median of a few rows: an outlier cannot drag it away.
    pub(crate) fn survey(matrix: &Matrix, rows: &[u32], centred: bool) -> Self {
        let step = rows.len().div_ceil(SURVEYED_ROWS).max(1);
        let surveyed: Vec<_> = rows.iter().step_by(step).map(|&i| matrix.row(i as usize)).collect();
        let count: f64 = surveyed.iter().map(|row| row.sum(|_, v| f64::from(v != 0.0))).sum();
        let nonzeros = count / surveyed.len().max(1) as f64;
        let width = matrix.columns();
        if width > 32 && nonzeros < SPARSE_DENSITY * width as f64 {
            return Self::Sparse { nonzeros: nonzeros.ceil() as usize };
        }
        let mut origin = vec![0.0; width];
        if centred && !surveyed.is_empty() {
            let mut values = vec![0.0; surveyed.len()];
            for (column, origin) in origin.iter_mut().enumerate() {
                values.iter_mut().zip(&surveyed).for_each(|(value, row)| *value = row.get(column));
                *origin = *values.select_nth_unstable_by(surveyed.len() / 2, f64::total_cmp).1;
            }
        }
        Self::Dense { origin }
    }

    pub(crate) fn origin(&self) -> Option<&[f64]> {
        match self {
            Self::Dense { origin } => Some(origin),
            Self::Sparse { .. } => None,
        }
    }

    /// The terms in the reduction of a typical pair of samples.
    pub(crate) fn terms(&self) -> usize {
        match self {
            Self::Dense { origin } => origin.len(),
            Self::Sparse { nonzeros } => *nonzeros,
        }
    }

    /// The squared length of a sample in this frame.
    pub(crate) fn squared_norm(&self, matrix: &Matrix, row: u32) -> f64 {
        let row = matrix.row(row as usize);
        match self {
            Self::Sparse { .. } => row.sum(|_, value| value * value),
            Self::Dense { origin } if row.len() == origin.len() => {
                row.sum(|column, value| (value - origin[column]).powi(2))
            }
            Self::Dense { origin } => {
                let mut centred = vec![0.0; origin.len()];
                row.read(origin, &mut centred);
                dot(&centred, &centred)
            }
        }
    }
}

/// The nonzero entries of some samples.
#[derive(Default)]
pub(crate) struct SparseRows<T> {
    columns: Vec<u32>,
    values: Vec<T>,
    starts: Vec<usize>,
}

impl<T: Real> SparseRows<T> {
    fn pack(&mut self, matrix: &Matrix, rows: &[u32]) {
        self.columns.clear();
        self.values.clear();
        self.starts.clear();
        self.starts.push(0);
        for &row in rows {
            matrix.row(row as usize).append_nonzeros(&mut self.columns, &mut self.values);
            self.starts.push(self.values.len());
        }
    }

    #[inline(always)]
    pub(crate) fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> (&[u32], &[T]) {
        (&self.columns[self.span(row)], &self.values[self.span(row)])
    }
}

/// Numbers the columns that some sources use from 1; the others are 0.
#[derive(Default)]
struct Keys {
    listed: Vec<u32>,
    hashed: HashMap<u32, u32>,
    count: u32,
}

impl Keys {
    fn assign(&mut self, column: u32) -> u32 {
        let key = match self.listed.get_mut(column as usize) {
            Some(key) => key,
            None => self.hashed.entry(column).or_default(),
        };
        if *key == 0 {
            self.count += 1;
            *key = self.count;
        }
        *key
    }

    fn get(&self, column: u32) -> usize {
        let key = self.listed.get(column as usize).or_else(|| self.hashed.get(&column));
        key.map_or(0, |&key| key as usize)
    }
}

/// The broadcast side of tiles.
#[derive(Default)]
pub(crate) struct Sources<T> {
    pub(crate) len: usize,
    /// Dense frames: `[strip][feature][source]`.
    pub(crate) strips: Buffer<T>,
    pub(crate) sparse: SparseRows<T>,
    /// The key of each sparse entry's column.
    pub(crate) entry_keys: Vec<u32>,
    keys: Keys,
    /// Each source's reduction against the origin.
    pub(crate) norms: Vec<T>,
}

impl<T: Real> Sources<T> {
    pub(crate) fn pack(frame: &Frame, matrix: &Matrix, rows: &[u32], norm: Norm<T>) -> Self {
        let mut packed = Self { len: rows.len(), ..Self::default() };
        let padded = rows.len().next_multiple_of(STRIP);
        packed.norms.resize(padded + MAX_LANES, T::default());
        match frame {
            Frame::Dense { origin } => {
                let strips = packed.strips.reset(padded * origin.len() + MAX_LANES);
                let out = (strips, &mut packed.norms[..]);
                interleave(matrix, rows, origin, STRIP, out, &mut Buffer::default());
            }
            Frame::Sparse { .. } => {
                packed.sparse.pack(matrix, rows);
                sparse_norms(&packed.sparse, norm, &mut packed.norms);
                packed.keys.listed = vec![0; matrix.columns().min(LISTED_COLUMNS)];
                let columns = packed.sparse.columns.iter();
                packed.entry_keys = columns.map(|&column| packed.keys.assign(column)).collect();
            }
        }
        packed
    }
}

/// Computes a sparse sample's reduction against the origin from its values.
pub(crate) type Norm<'a, T> = &'a dyn Fn(&[T]) -> T;

/// The lane side of tiles: up to [`PANEL`] samples.
#[derive(Default)]
pub(crate) struct Panel<T> {
    pub(crate) len: usize,
    /// The lanes in use, which is `len` padded to whole passes.
    pub(crate) width: usize,
    /// Dense frames: `[pass][feature][lane]`. Sparse frames: `[slot][lane]`, with a slot for each
    /// column that the sources use too, and zeros in slot 0.
    pub(crate) table: Buffer<T>,
    /// The slot of each key of the sources.
    pub(crate) slots: Vec<u32>,
    used_keys: Vec<u32>,
    entry_slots: Vec<u32>,
    centred: Buffer<T>,
    pub(crate) sparse: SparseRows<T>,
    pub(crate) norms: Vec<T>,
}

impl<T: Real> Panel<T> {
    pub(crate) fn pack(
        &mut self,
        frame: &Frame,
        matrix: &Matrix,
        rows: &[u32],
        sources: &Sources<T>,
        norm: Norm<T>,
    ) {
        let lanes = vectorized!(simd => lanes_per_strip::<_, T>(simd));
        self.len = rows.len();
        self.width = rows.len().next_multiple_of(lanes);
        self.norms.resize(PANEL, T::default());
        match frame {
            Frame::Dense { origin } => {
                let table = self.table.reset(self.width * origin.len());
                interleave(
                    matrix,
                    rows,
                    origin,
                    lanes,
                    (table, &mut self.norms),
                    &mut self.centred,
                );
            }
            Frame::Sparse { .. } => {
                self.sparse.pack(matrix, rows);
                sparse_norms(&self.sparse, norm, &mut self.norms);
                self.scatter(&sources.keys);
            }
        }
    }

    fn scatter(&mut self, keys: &Keys) {
        for key in self.used_keys.drain(..) {
            self.slots[key as usize] = 0;
        }
        self.slots.resize(keys.count as usize + 1, 0);
        // A key is listed at every meeting, and the count moves on only at the first: no branch.
        self.used_keys.resize(self.sparse.columns.len() + 1, 0);
        self.entry_slots.resize(self.sparse.columns.len(), 0);
        let mut used = 0;
        for (entry_slot, &column) in self.entry_slots.iter_mut().zip(&self.sparse.columns) {
            let key = keys.get(column);
            let is_new = u32::from((key != 0) & (self.slots[key] == 0));
            self.used_keys[used as usize] = key as u32;
            used += is_new;
            self.slots[key] += is_new * used;
            *entry_slot = self.slots[key];
        }
        self.used_keys.truncate(used as usize);
        let table = self.table.reset((used as usize + 1) * self.width);
        table.fill(T::default());
        for lane in 0..self.len {
            let slots = &self.entry_slots[self.sparse.span(lane)];
            for (&slot, &value) in slots.iter().zip(self.sparse.row(lane).1) {
                table[slot as usize * self.width + lane] = value;
            }
        }
        table[..self.width].fill(T::default());
    }
}

/// Writes groups of `lanes` rows feature by feature; the last group is padded with zeros. Each
/// row's squared length goes to `norms`.
///
/// Whole vectors are written, and what one spills past its `lanes` is overwritten later, so unless
/// `lanes` are whole vectors, `out` and `norms` need [`MAX_LANES`] spare values at the end.
fn interleave<T: Real>(
    matrix: &Matrix,
    rows: &[u32],
    origin: &[f64],
    lanes: usize,
    (out, norms): (&mut [T], &mut [T]),
    scratch: &mut Buffer<T>,
) {
    vectorized!(simd => interleave_at(simd, matrix, rows, origin, lanes, (out, norms), scratch))
}

#[inline(always)]
fn interleave_at<S: Simd, T: Real>(
    simd: S,
    matrix: &Matrix,
    rows: &[u32],
    origin: &[f64],
    lanes: usize,
    (out, norms): (&mut [T], &mut [T]),
    scratch: &mut Buffer<T>,
) {
    let (side, features) = (Vector::<T, S>::LEN, origin.len());
    let stride = features.next_multiple_of(side);
    let centred = scratch.reset(side * stride);
    for (group, rows) in rows.chunks(lanes).enumerate() {
        let out = &mut out[group * lanes * features..];
        for first in (0..lanes).step_by(side).rev() {
            for (lane, centred) in (first..).zip(centred.chunks_exact_mut(stride)) {
                match rows.get(lane) {
                    Some(&row) => matrix.row(row as usize).read(origin, centred),
                    None => centred.fill(T::default()),
                }
            }
            let mut squares = splat(simd, T::default());
            for start in (0..features).step_by(side) {
                let columns = transpose(simd, &centred[start..], stride);
                for (k, column) in columns.into_iter().enumerate().take(side) {
                    if start + k < features {
                        store(column, &mut out[(start + k) * lanes + first..], 0);
                        squares = column.mul_add(column, squares);
                    }
                }
            }
            store(squares, &mut norms[group * lanes + first..], 0);
        }
    }
}

/// The columns of the square, a vector on each side, whose rows start `stride` apart.
#[inline(always)]
fn transpose<S: Simd, T: Real>(simd: S, rows: &[T], stride: usize) -> [Vector<T, S>; MAX_LANES] {
    let side = Vector::<T, S>::LEN;
    let mut vectors = [splat(simd, T::default()); MAX_LANES];
    for (k, vector) in vectors.iter_mut().enumerate().take(side) {
        *vector = load(simd, &rows[k * stride..], 0);
    }
    for _ in 0..side.ilog2() {
        let before = vectors;
        for k in 0..side / 2 {
            (vectors[2 * k], vectors[2 * k + 1]) = before[k].interleave(before[k + side / 2]);
        }
    }
    vectors
}

fn sparse_norms<T: Real>(rows: &SparseRows<T>, norm: Norm<T>, norms: &mut [T]) {
    (0..rows.starts.len() - 1).for_each(|row| norms[row] = norm(rows.row(row).1));
}
