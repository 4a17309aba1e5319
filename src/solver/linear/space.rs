//! The vectors that the solvers work on, and their products with single samples.
//!
//! One output's coefficients are a vector of `width` numbers, whose last is the weight of the
//! constant feature. What the others mean depends on the space's [`Form`]. The solvers only take
//! products and add multiples of samples, so they run unchanged in each.

use fearless_simd::f64x8;

use super::Design;
use crate::control::Control;
use crate::data::{Order, dot_products};
use crate::error::{Result, ensure};
use crate::simd::{Buffer, Simd, SimdBase, dot, prefetch, sum_lanes, vectorized};
use crate::{memory, parallel};

/// Packed rows are padded to a multiple of this length.
const LANES: usize = 8;

pub(super) enum Form {
    /// The numbers are the weights, and the samples are read from the caller's matrix.
    InPlace,
    /// The numbers are the weights and some zeros. The samples are a copy with the same padding and
    /// the constant, less the origin. Short rows are several times quicker to read like this.
    Packed(Buffer<f64>),
    /// The weights are Σ αᵢ xᵢ, and the numbers are Kα and then α, for this Gram matrix K. Nothing
    /// then depends on the number of features.
    Gram(Vec<f64>),
}

pub(super) struct Space<'a> {
    pub(super) design: &'a Design<'a>,
    pub(super) form: Form,
    pub(super) width: usize,
    /// Each sample's squared length, without the constant.
    pub(super) squares: Vec<f64>,
}

impl<'a> Space<'a> {
    /// For a few passes over all the samples. It costs nothing to make, and has no `squares`.
    pub(super) fn in_place(design: &'a Design<'a>) -> Self {
        Self { design, form: Form::InPlace, width: design.width(), squares: Vec::new() }
    }

    /// The space of the weights, packed if that is quicker.
    pub(super) fn of_features(design: &'a Design<'a>, control: &Control) -> Result<Self> {
        let (matrix, origin) = (design.matrix, design.origin.as_deref());
        let (is_packed, mut squares) = (Self::packs(design, control), memory::zeros(design.len())?);
        let width = design.width().next_multiple_of(if is_packed { LANES } else { 1 });
        let len = parallel::task_len(8 * matrix.row_len() + 64).max(16);
        let zeros = vec![0.0; if origin.is_some() { 0 } else { matrix.columns() }];
        let origin = origin.unwrap_or(&zeros);
        let parts = design.rows.chunks(len).zip(squares.chunks_mut(len));
        if !is_packed {
            parallel::map(parts, |(rows, squares)| {
                vectorized!(_ => for (&row, square) in rows.iter().zip(squares) {
                    let row = matrix.row(row as usize);
                    *square = match (matrix.order(), &design.origin) {
                        (None, None) => row.sum(|_, value| value * value),
                        (None, Some(_)) => row.sum(|k, value| (value - origin[k]).powi(2)),
                        (Some(_), _) => row.squared_distance(origin),
                    };
                });
                control.check()
            })?;
            return Self { design, form: Form::InPlace, width, squares }.checked();
        }
        control.recorder.path("packed samples");
        memory::require(8 * design.len() * width)?;
        let mut values = Buffer::zeros(design.len() * width);
        parallel::map(parts.zip(values.chunks_mut(len * width)), |((rows, squares), out)| {
            vectorized!(simd => {
                for (&row, out) in rows.iter().zip(out.chunks_exact_mut(width)) {
                    matrix.row(row as usize).read(origin, out);
                }
                for (out, square) in out.chunks_exact_mut(width).zip(squares) {
                    *square = padded_dot(simd, out, out);
                    out[width - 1] = design.constant;
                }
            });
            control.check()
        })?;
        Self { design, form: Form::Packed(values), width, squares }.checked()
    }

    /// Whether [`Self::of_features`] copies the samples.
    pub(super) fn packs(design: &Design, control: &Control) -> bool {
        let (matrix, tuning) = (design.matrix, &control.tuning.linear);
        let fits = design.len() * design.width().next_multiple_of(LANES) <= tuning.largest_copy;
        let is_short = matrix.columns() <= tuning.widest_packed_row;
        match matrix.order() {
            // In column order, each value of a long row lies on its own cache line.
            Some(Order::Columns) => fits || !is_short,
            Some(Order::Rows) => fits && is_short,
            None => fits && is_short && matrix.columns() <= LANES * (matrix.row_len() + 2),
        }
    }

    /// The space of combinations of the samples.
    pub(super) fn of_samples(design: &'a Design<'a>, control: &Control) -> Result<Self> {
        control.recorder.path("Gram matrix");
        let gram = dot_products(design.matrix, design.rows, design.origin.as_deref(), control)?;
        let squares = gram.iter().step_by(design.len() + 1).copied().collect();
        Self { design, form: Form::Gram(gram), width: 2 * design.len() + 1, squares }.checked()
    }

    /// NaN and infinity carry through to the squares, so clean samples need no pass of their own.
    fn checked(self) -> Result<Self> {
        let origin = self.design.origin.iter().flatten().map(|value| value * value);
        if !self.squares.iter().copied().chain(origin).fold(true, |ok, x| ok & (x < 1e300)) {
            self.design.matrix.check_finite()?;
            ensure!(self.squares.iter().all(|x| x.is_finite()), "X overflows float64; scale it");
        }
        Ok(self)
    }

    pub(super) fn len(&self) -> usize {
        self.design.len()
    }

    /// The mean count of the numbers that adding a sample changes.
    pub(super) fn row_len(&self) -> usize {
        match self.form {
            Form::InPlace => self.design.matrix.row_len() + 1,
            Form::Packed(_) => self.width,
            Form::Gram(_) => self.len(),
        }
    }

    pub(super) fn is_sparse(&self) -> bool {
        matches!(self.form, Form::InPlace) && self.design.matrix.sparsity().is_some()
    }

    /// Whether coefficient `index`, counted across outputs, is an intercept without a penalty.
    pub(super) fn is_free(&self, index: usize) -> bool {
        self.design.intercept_is_free && (index + 1).is_multiple_of(self.width)
    }

    /// The inner product of two sets of coefficients, with or without their `intercepts`.
    pub(super) fn inner(&self, a: &[f64], b: &[f64], intercepts: bool) -> f64 {
        let last = self.width - 1;
        let of_output = |(a, b): (&[f64], &[f64])| {
            let weights = match self.form {
                Form::Gram(_) => dot(&a[..self.len()], &b[self.len()..]),
                _ => dot(&a[..last], b),
            };
            weights + if intercepts { a[last] * b[last] } else { 0.0 }
        };
        a.chunks(self.width).zip(b.chunks(self.width)).map(of_output).sum()
    }

    /// Visits the index and value of each feature that a sample stores, and of the constant. In the
    /// space of the samples, only the constant has a coefficient of its own.
    #[inline(always)]
    pub(super) fn for_each(&self, sample: usize, mut visit: impl FnMut(usize, f64)) {
        let Design { matrix, rows, ref origin, constant, .. } = *self.design;
        match (&self.form, origin) {
            (Form::InPlace, None) => matrix.row(rows[sample] as usize).for_each(&mut visit),
            (Form::InPlace, Some(origin)) => {
                matrix.row(rows[sample] as usize).for_each(|k, x| visit(k, x - origin[k]));
            }
            (Form::Packed(values), _) => {
                let row = &values[sample * self.width..][..self.width - 1];
                row.iter().enumerate().for_each(|(k, &x)| visit(k, x));
            }
            (Form::Gram(_), _) => {}
        }
        visit(self.width - 1, constant);
    }

    /// The output of a sample.
    #[inline(always)]
    pub(super) fn dot(&self, simd: impl Simd, sample: usize, coefficients: &[f64]) -> f64 {
        let Design { matrix, rows, ref origin, constant, .. } = *self.design;
        let weighted = match &self.form {
            Form::InPlace => {
                matrix.row(rows[sample] as usize).dot_from(origin.as_deref(), coefficients)
            }
            Form::Packed(values) => {
                return padded_dot(
                    simd,
                    &values[sample * self.width..][..self.width],
                    coefficients,
                );
            }
            Form::Gram(_) => coefficients[sample],
        };
        weighted + constant * coefficients[self.width - 1]
    }

    /// If the samples are packed, sets the outputs of those from `first` on, eight at a time.
    /// Returns how many it has set.
    pub(super) fn packed_outputs(
        &self,
        first: usize,
        coefficients: &[f64],
        z: &mut [f64],
    ) -> usize {
        let Form::Packed(values) = &self.form else { return 0 };
        let (z, width) = (z.as_chunks_mut::<LANES>().0, self.width);
        vectorized!(simd => for (z, rows) in z.iter_mut().zip(values[first * width..].chunks(LANES * width)) {
            let mut sums = [f64x8::splat(simd, 0.0); LANES];
            for (start, weights) in (0..width).step_by(LANES).zip(coefficients.chunks_exact(LANES)) {
                for (k, sum) in sums.iter_mut().enumerate() {
                    let values = f64x8::from_slice(simd, &rows[k * width + start..][..LANES]);
                    *sum += values * f64x8::from_slice(simd, weights);
                }
            }
            *z = sum_lanes(sums);
        });
        z.len() * LANES
    }

    /// sums += factor × sample.
    #[inline(always)]
    pub(super) fn add_to(&self, simd: impl Simd, sample: usize, factor: f64, sums: &mut [f64]) {
        let Design { matrix, rows, ref origin, constant, .. } = *self.design;
        match &self.form {
            Form::InPlace => {
                matrix.row(rows[sample] as usize).add_from(origin.as_deref(), factor, sums);
            }
            Form::Packed(values) => {
                return add_row(simd, &values[sample * self.width..][..self.width], factor, sums);
            }
            Form::Gram(gram) => {
                add_row(simd, &gram[sample * self.len()..][..self.len()], factor, sums);
                sums[self.len() + sample] += factor;
            }
        }
        sums[self.width - 1] += factor * constant;
    }

    /// Starts loading a sample that will be read soon.
    #[inline(always)]
    pub(super) fn prefetch(&self, sample: usize) {
        match &self.form {
            Form::InPlace => self.design.matrix.row(self.design.rows[sample] as usize).prefetch(),
            Form::Packed(values) => prefetch(&values[sample * self.width..][..self.width]),
            Form::Gram(_) => {}
        }
    }

    /// Coefficients of the design, as this space of features lays them out.
    pub(super) fn padded(&self, coefficients: &[f64]) -> Vec<f64> {
        resize_outputs(coefficients, self.design.width(), self.width)
    }

    /// The reverse of [`Self::padded`].
    pub(super) fn unpadded(&self, coefficients: &[f64]) -> Vec<f64> {
        resize_outputs(coefficients, self.width, self.design.width())
    }
}

/// Changes each output's width, and keeps its intercept last.
fn resize_outputs(coefficients: &[f64], old_width: usize, new_width: usize) -> Vec<f64> {
    let mut resized = vec![0.0; coefficients.len() / old_width * new_width];
    let weights = old_width.min(new_width) - 1;
    for (old, new) in coefficients.chunks(old_width).zip(resized.chunks_mut(new_width)) {
        new[..weights].copy_from_slice(&old[..weights]);
        new[new_width - 1] = old[old_width - 1];
    }
    resized
}

/// The product with a row whose length is a multiple of [`LANES`].
#[inline(always)]
fn padded_dot<S: Simd>(simd: S, row: &[f64], other: &[f64]) -> f64 {
    let mut sums = f64x8::splat(simd, 0.0);
    for (a, b) in row.chunks_exact(LANES).zip(other.chunks_exact(LANES)) {
        sums += f64x8::from_slice(simd, a) * f64x8::from_slice(simd, b);
    }
    sums.reduce_sum()
}

/// sums += factor × row, without the set-up of a general loop, which short rows would feel.
#[inline(always)]
fn add_row<S: Simd>(simd: S, row: &[f64], factor: f64, sums: &mut [f64]) {
    let (sums, row) = (sums[..row.len()].as_chunks_mut::<LANES>(), row.as_chunks::<LANES>());
    for (sums, row) in sums.0.iter_mut().zip(row.0) {
        (f64x8::from_slice(simd, sums) + f64x8::from_slice(simd, row) * factor).store_slice(sums);
    }
    sums.1.iter_mut().zip(row.1).for_each(|(sum, value)| *sum += factor * value);
}
