//! Tiles of dense samples, whose totals stay in registers from the first feature to the last.

use bytemuck::{cast_slice, cast_slice_mut};

use super::reduction::{Reduction, Term, finish, with_term};
use crate::data::Interleaved;
use crate::simd::{
    Bytes, Real, Simd, SimdBase, SimdFloat, SimdInt, SimdIntWiden, Vector, load, splat, store,
    vectorized,
};

/// The sources that one pass over a panel keeps in registers.
pub(super) const STRIP: usize = 6;

/// The panel samples in a pass.
pub(super) fn pass_len<T: Real>() -> usize {
    vectorized!(simd => pass_len_at::<_, T>(simd))
}

/// AVX-512 has room for four vectors beside each source of a strip, and the other levels for two.
#[inline(always)]
fn pass_len_at<S: Simd, T: Real>(_: S) -> usize {
    Vector::<T, S>::LEN * if S::u8s::LEN == 64 { 4 } else { 2 }
}

/// The sources of one tile, and a panel of `width` lanes.
#[derive(Clone, Copy)]
pub(super) struct DenseTile<'a, T> {
    /// The table, the norms and the steps of each.
    sources: [&'a [T]; 3],
    panel: [&'a [T]; 3],
    words: usize,
    width: usize,
}

impl<'a, T: Real> DenseTile<'a, T> {
    pub(super) fn new(
        sources: &'a Interleaved<T>,
        panel: &'a Interleaved<T>,
        width: usize,
    ) -> Self {
        let parts = |side: &'a Interleaved<T>| [&side.table[..], &side.norms, &side.steps];
        Self { sources: parts(sources), panel: parts(panel), words: panel.words, width }
    }

    /// Sets `tile[source][lane]` to the reductions, for as many whole strips as it holds.
    pub(super) fn reduce(self, reduction: Reduction, tile: &mut [T]) {
        with_term!(reduction, term => self.fill(Floats(term), tile))
    }

    /// The same for quantised samples, whose reduction is the squared distance.
    pub(super) fn reduce_quantised(self, tile: &mut [T]) {
        let Self { words, width, .. } = self;
        let (sources, panel) = (self.sources.map(cast_slice), self.panel.map(cast_slice));
        DenseTile::<f32> { sources, panel, words, width }.fill(Quantised, cast_slice_mut(tile));
    }

    fn fill(self, arithmetic: impl Arithmetic<T>, tile: &mut [T]) {
        vectorized!(simd => self.fill_at(simd, arithmetic, tile))
    }

    #[inline(always)]
    fn fill_at<S: Simd>(self, simd: S, arithmetic: impl Arithmetic<T>, tile: &mut [T]) {
        if pass_len_at::<S, T>(simd) == 4 * Vector::<T, S>::LEN {
            self.fill_by::<S, 4>(simd, arithmetic, tile);
        } else {
            self.fill_by::<S, 2>(simd, arithmetic, tile);
        }
    }

    #[inline(always)]
    fn fill_by<S: Simd, const N: usize>(self, simd: S, how: impl Arithmetic<T>, tile: &mut [T]) {
        let (Self { sources, panel, words, width }, lanes) = (self, N * Vector::<T, S>::LEN);
        for (first, out) in (0..).step_by(STRIP).zip(tile.chunks_exact_mut(STRIP * width)) {
            let strip = sources[0][first * words..][..STRIP * words].as_chunks::<STRIP>().0;
            let (norms, steps) = (&sources[1][first..][..STRIP], &sources[2][first..][..STRIP]);
            // Cut once, so that the stores below share one check of their bounds.
            let mut rest = out;
            let lines = [(); STRIP].map(|()| rest.split_off_mut(..width).expect("a strip"));
            for start in (0..width).step_by(lanes) {
                let pass = panel[0][start * words..][..lanes * words].chunks_exact(lanes);
                let mut totals = [[splat(simd, T::of(how.start())); N]; STRIP];
                for (x, z) in strip.iter().zip(pass) {
                    for (totals, &x) in totals.iter_mut().zip(x) {
                        for (k, total) in totals.iter_mut().enumerate() {
                            *total = how.add::<S>(*total, splat(simd, x), load(simd, z, k));
                        }
                    }
                }
                let own = [&panel[1][start..][..lanes], &panel[2][start..][..lanes]];
                macro_rules! finish_rows {
                    ($($row:literal)+) => {$(
                        let out = &mut lines[$row][start..][..lanes];
                        how.finish(simd, totals[$row], [norms[$row], steps[$row]], own, out);
                    )+};
                }
                // A loop this long is not unrolled, and would move the totals to memory.
                finish_rows!(0 1 2 3 4 5);
            }
        }
    }
}

/// What a tile does with the words of its samples.
trait Arithmetic<T: Real>: Copy {
    fn start(self) -> f64;

    fn add<S: Simd>(self, total: Vector<T, S>, x: Vector<T, S>, z: Vector<T, S>) -> Vector<T, S>;

    /// Stores one source's results, given its norm and step, and the panel's.
    fn finish<S: Simd, const N: usize>(
        self,
        simd: S,
        totals: [Vector<T, S>; N],
        source: [T; 2],
        panel: [&[T]; 2],
        out: &mut [T],
    );
}

#[derive(Clone, Copy)]
struct Floats<F>(F);

impl<T: Real, F: Term> Arithmetic<T> for Floats<F> {
    #[inline(always)]
    fn start(self) -> f64 {
        F::START
    }

    #[inline(always)]
    fn add<S: Simd>(self, total: Vector<T, S>, x: Vector<T, S>, z: Vector<T, S>) -> Vector<T, S> {
        self.0.add(total, x, z)
    }

    #[inline(always)]
    fn finish<S: Simd, const N: usize>(
        self,
        simd: S,
        totals: [Vector<T, S>; N],
        [norm, _]: [T; 2],
        [norms, _]: [&[T]; 2],
        out: &mut [T],
    ) {
        finish::<S, T, F, N>(simd, totals, (norm, norms), out);
    }
}

/// Exact products of `i16` pairs, summed in the bits of the totals.
#[derive(Clone, Copy)]
struct Quantised;

impl Arithmetic<f32> for Quantised {
    #[inline(always)]
    fn start(self) -> f64 {
        0.0
    }

    #[inline(always)]
    fn add<S: Simd>(self, total: S::f32s, x: S::f32s, z: S::f32s) -> S::f32s {
        let products = x.bitcast::<S::i16s>().pairwise_dot_product(z.bitcast::<S::i16s>());
        (total.bitcast::<S::i32s>() + products).bitcast()
    }

    #[inline(always)]
    fn finish<S: Simd, const N: usize>(
        self,
        simd: S,
        totals: [S::f32s; N],
        [norm, step]: [f32; 2],
        [norms, steps]: [&[f32]; 2],
        out: &mut [f32],
    ) {
        for (k, total) in totals.into_iter().enumerate() {
            let product: S::f32s = total.bitcast::<S::i32s>().to_float();
            let lengths = load(simd, norms, k) + norm;
            store(product.mul_add(load(simd, steps, k) * (-2.0 * step), lengths), out, k);
        }
    }
}
