//! Dense samples in groups, each stored feature by feature.

use super::{Matrix, PANEL};
use crate::simd::{
    Buffer, Bytes, MAX_LANES, Math, Real, Simd, SimdBase, SimdFloat, Vector, load, splat, store,
    transpose, vectorized,
};

/// The largest length of a quantised sample: the dot product of two then fits an `i32`.
const LONGEST: f64 = 46_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Encoding {
    Floats,
    /// For `f32` only. A sample is rounded to `i16` multiples of its own step, and each word of the
    /// table holds two features.
    Quantised,
}

/// Up to [`PANEL`] samples. Whole vectors are written, in such an order that what one spills past
/// its group is overwritten later, so each array has [`MAX_LANES`] spare values at its end.
pub(crate) struct Interleaved<T> {
    /// `[group][word][lane]`. The last group is padded with zeros.
    pub(crate) table: Buffer<T>,
    pub(crate) words: usize,
    /// The squared length of each sample, as it is stored.
    pub(crate) norms: [T; PANEL + MAX_LANES],
    /// The step of each quantised sample.
    pub(crate) steps: [T; PANEL + MAX_LANES],
}

impl<T: Real> Default for Interleaved<T> {
    fn default() -> Self {
        let zeros = [T::default(); PANEL + MAX_LANES];
        Self { table: Buffer::default(), words: 0, norms: zeros, steps: zeros }
    }
}

impl<T: Real> Interleaved<T> {
    /// Packs some rows, measured from `origin`, in groups of `lanes`.
    pub(crate) fn pack(
        &mut self,
        (matrix, rows): (&Matrix, &[u32]),
        (origin, encoding): (&[f64], Encoding),
        lanes: usize,
        [centred, floats]: &mut [Buffer<T>; 2],
    ) {
        let features = origin.len();
        self.words = if encoding == Encoding::Floats { features } else { features.div_ceil(2) };
        let table = self.table.reset(rows.len().next_multiple_of(lanes) * self.words + MAX_LANES);
        vectorized!(simd => for (first, rows) in (0..).step_by(lanes).zip(rows.chunks(lanes)) {
            let (table, norms) = (&mut table[first * self.words..], &mut self.norms[first..]);
            if encoding == Encoding::Floats {
                interleave(simd, (matrix, rows), origin, lanes, (table, norms), centred);
                continue;
            }
            let floats = floats.reset(lanes * features + MAX_LANES);
            interleave(simd, (matrix, rows), origin, lanes, (floats, norms), centred);
            let out = [table, norms, &mut self.steps[first..]].map(bytemuck::cast_slice_mut);
            quantise(simd, bytemuck::cast_slice(floats), (features, lanes), out);
        })
    }
}

/// Writes one group of rows, and their squared lengths.
#[inline(always)]
fn interleave<S: Simd, T: Real>(
    simd: S,
    (matrix, rows): (&Matrix, &[u32]),
    origin: &[f64],
    lanes: usize,
    (out, norms): (&mut [T], &mut [T]),
    scratch: &mut Buffer<T>,
) {
    let (side, features) = (Vector::<T, S>::LEN, origin.len());
    let stride = features.next_multiple_of(side);
    let centred = scratch.reset(side * stride);
    for first in (0..lanes).step_by(side).rev() {
        for (lane, centred) in (first..).zip(centred.chunks_exact_mut(stride)) {
            match rows.get(lane) {
                Some(&row) => matrix.row(row as usize).read(origin, centred),
                None => centred.fill(T::default()),
            }
        }
        let mut squares = splat(simd, T::default());
        for start in (0..features).step_by(side) {
            let columns = transpose(simd, |k| &centred[k * stride + start..]);
            for (k, column) in columns.into_iter().enumerate().take(side) {
                if start + k < features {
                    store(column, &mut out[(start + k) * lanes + first..], 0);
                    squares = column.mul_add(column, squares);
                }
            }
        }
        store(squares, &mut norms[first..], 0);
    }
}

/// Quantises one interleaved group, given the squared lengths of its samples.
#[inline(always)]
fn quantise<S: Simd>(
    simd: S,
    floats: &[f32],
    (features, lanes): (usize, usize),
    [words, norms, steps]: [&mut [f32]; 3],
) {
    let zero = splat(simd, 0f32);
    // Adding this rounds to an integer, and leaves it in the low bits.
    let shift = zero.constant(1.5 * (1 << 23) as f64);
    for first in (0..lanes).step_by(S::f32s::LEN).rev() {
        let mut largest = load(simd, &norms[first..], 0).sqrt() * zero.constant(32_767.0 / LONGEST);
        for feature in 0..features {
            largest = largest.max(load(simd, &floats[feature * lanes + first..], 0).abs());
        }
        let step = largest.max(zero.constant(1e-15)) * zero.constant(1.0 / 32_767.0);
        let (per_step, mut squares, mut excess) = (zero.constant(1.0) / step, zero, zero);
        for word in 0..features.div_ceil(2) {
            let mut halves = [shift; 2];
            for (feature, half) in (2 * word..features).zip(&mut halves) {
                let exact = load(simd, &floats[feature * lanes + first..], 0) * per_step;
                *half = exact + shift;
                let rounded = *half - shift;
                squares = rounded.mul_add(rounded, squares);
                excess = rounded.mul_add(exact - rounded, excess);
            }
            let [low, high]: [S::u32s; 2] = [halves[0].bitcast(), halves[1].bitcast()];
            let both: S::f32s = (low & 0xffff | high << 16).bitcast();
            store(both, &mut words[word * lanes + first..], 0);
        }
        // Equal features round alike, and would stretch the sample. The least-squares step undoes that.
        let step = step.mul_add(excess / squares.max(zero.constant(1.0)), step);
        store(step, &mut steps[first..], 0);
        store(squares * step * step, &mut norms[first..], 0);
    }
}
