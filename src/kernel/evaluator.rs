//! Computes blocks and weighted sums of kernel values, a tile at a time.

use super::bessel::Bessel;
use super::reduction::Reduction;
use super::{Family, Kernel, Weights};
use crate::control::Control;
use crate::data::{Frame, Matrix, PANEL, Panel, STRIP, Sources, zeros};
use crate::error::{Result, ensure};
use crate::parallel;
use crate::simd::{Buffer, Real, vectorized};

/// The sources in a tile, which then fits the first-level cache.
pub(crate) const TILE_ROWS: usize = 8 * STRIP;

/// Rounding errors are taken to stay within this multiple of their typical size.
pub(crate) const CAUTION: f64 = 16.0;

/// Beyond this γ ‖x‖², RBF distances by norms would lose more than two digits.
const FAR_FROM_ORIGIN: f64 = 256.0;

/// A kernel, prepared for samples like the ones that it was built from.
#[derive(Clone, Debug)]
pub(crate) struct Evaluator {
    pub(crate) kernel: Kernel,
    pub(crate) frame: Frame,
    features: usize,
    reduction: Reduction,
    bessel: Bessel,
    /// Whether the samples' squares and the kernel's values keep five digits in `f32`.
    pub(crate) suits_single: bool,
}

/// The memory that one task reuses from panel to panel.
#[derive(Default)]
pub(crate) struct Scratch<T> {
    panel: Panel<T>,
    tile: Buffer<T>,
}

impl Evaluator {
    /// Returns the evaluator, and [`Self::rounding`] for each of the `rows`. With `may_centre`, a
    /// linear kernel is measured from a central sample; distance kernels always are.
    pub(crate) fn new(
        kernel: Kernel,
        matrix: &Matrix,
        rows: &[u32],
        may_centre: bool,
    ) -> (Self, Vec<f64>) {
        let mut reduction = kernel.reduction();
        let linear = matches!(kernel.family, Family::Linear { .. });
        let frame = Frame::survey(matrix, rows, reduction.is_distance() || (linear && may_centre));
        let squares = parallel::tabulate(rows.len(), frame.terms(), |k| {
            reduction.square(&frame, matrix, rows[k])
        });
        let largest = squares.iter().copied().fold(0.0, f64::max);
        if kernel.family == Family::Rbf && kernel.gamma * largest < FAR_FROM_ORIGIN {
            reduction = Reduction::SquaredDistanceByNorms;
        }
        let bessel = match kernel.family {
            Family::Bessel { order, .. } => Bessel::new(order),
            _ => Bessel::default(),
        };
        let features = matrix.columns();
        let mut evaluator =
            Self { kernel, frame, features, reduction, bessel, suits_single: false };
        let worst = evaluator.rounding_at(largest).powi(2);
        let gamma = if linear { 1.0 } else { kernel.gamma };
        evaluator.suits_single =
            [largest, gamma, worst].iter().all(|size| (1e-15..1e15).contains(size))
                && (!kernel.is_bounded() || worst < 1e4);
        let rounding = squares.into_iter().map(|square| evaluator.rounding_at(square)).collect();
        (evaluator, rounding)
    }

    /// A sample's factor e: the value for samples i and j is off by about eᵢ eⱼ roundoffs.
    pub(crate) fn rounding(&self, matrix: &Matrix, row: u32) -> f64 {
        self.rounding_at(self.reduction.square(&self.frame, matrix, row))
    }

    fn rounding_at(&self, square: f64) -> f64 {
        let by_norms = self.reduction == Reduction::SquaredDistanceByNorms;
        let terms = self.frame.terms() as f64;
        self.kernel.rounding(square, self.features as f64, terms, by_norms).sqrt()
    }

    /// About how many arithmetic operations one value takes.
    pub(crate) fn cost(&self) -> usize {
        let per_term = match (self.reduction, &self.frame) {
            (Reduction::Gaussians { .. }, _) => 12,
            (Reduction::Spline, _) => 4,
            (Reduction::Manhattan, _) | (_, Frame::Sparse { .. }) => 2,
            _ => 1,
        };
        let map = if matches!(self.kernel.family, Family::Bessel { .. }) { 80 } else { 16 };
        per_term * self.frame.terms() + map
    }

    pub(crate) fn sources<T: Real>(&self, matrix: &Matrix, rows: &[u32]) -> Sources<T> {
        let norm = |values: &[T]| self.reduction.norm(values);
        Sources::pack(&self.frame, matrix, rows, &norm)
    }

    /// How many of the `columns` one task takes against so many sources, in whole panels.
    pub(crate) fn task_len(&self, sources: usize, columns: usize) -> usize {
        parallel::task_len(sources * self.cost()).max(columns / 128).next_multiple_of(PANEL)
    }

    /// Sets `out[s][k]` to the value between source `s` and row `columns[k]` of the matrix.
    pub(crate) fn fill<T: Real>(
        &self,
        sources: &Sources<T>,
        matrix: &Matrix,
        columns: &[u32],
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        // Each task holds a slice of every output row, so there are few of them.
        let len = self.task_len(sources.len, 4 * columns.len());
        let mut tasks: Vec<_> = columns.chunks(len).map(|columns| (columns, Vec::new())).collect();
        for row in out {
            for (task, part) in tasks.iter_mut().zip(row[..columns.len()].chunks_mut(len)) {
                task.1.push(part);
            }
        }
        parallel::map(tasks, |(columns, mut out)| {
            let mut scratch = Scratch::default();
            for (start, columns) in (0..).step_by(PANEL).zip(columns.chunks(PANEL)) {
                self.tiles(
                    sources,
                    matrix,
                    columns,
                    &mut scratch,
                    control,
                    |index, tile, width| {
                        for (row, values) in
                            out[index * TILE_ROWS..].iter_mut().zip(tile.chunks(width))
                        {
                            match (row[start..].first_chunk_mut::<PANEL>(), values.first_chunk()) {
                                (Some(out), Some(values)) => *out = *values,
                                _ => row[start..].copy_from_slice(&values[..columns.len()]),
                            }
                        }
                    },
                )?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Sets `sums[output][k]` to that weighted sum of the sources' values at row `columns[k]`,
    /// for one panel of columns. No value is stored.
    pub(crate) fn weighted_sums<T: Real>(
        &self,
        (sources, weights): (&Sources<T>, &Weights<T>),
        matrix: &Matrix,
        columns: &[u32],
        sums: &mut [[f64; PANEL]],
        scratch: &mut Scratch<T>,
        control: &Control,
    ) -> Result<()> {
        sums.fill([0.0; PANEL]);
        self.tiles(sources, matrix, columns, scratch, control, |index, tile, width| {
            weights.add_tile(index, tile, width, sums);
        })
    }

    /// Hands `consume` the number, the values and the width of each tile of one panel.
    fn tiles<T: Real>(
        &self,
        sources: &Sources<T>,
        matrix: &Matrix,
        columns: &[u32],
        Scratch { panel, tile }: &mut Scratch<T>,
        control: &Control,
        mut consume: impl FnMut(usize, &[T], usize),
    ) -> Result<()> {
        let norm = |values: &[T]| self.reduction.norm(values);
        panel.pack(&self.frame, matrix, columns, sources, &norm);
        let tile = tile.reset(sources.len.next_multiple_of(STRIP).min(TILE_ROWS) * panel.width);
        for (index, first) in (0..sources.len).step_by(TILE_ROWS).enumerate() {
            if index % 32 == 0 {
                control.check()?;
            }
            let rows = first..sources.len.min(first + TILE_ROWS);
            let len = rows.len() * panel.width;
            match self.frame {
                Frame::Dense { .. } => self.reduction.dense(sources, rows, panel, tile),
                Frame::Sparse { .. } => self.reduction.sparse(sources, rows, panel, tile),
            }
            let values = &mut tile[..len];
            vectorized!(simd => self.kernel.map(simd, self.features, &self.bessel, values));
            consume(index, values, panel.width);
        }
        Ok(())
    }
}

impl Kernel {
    /// The matrix of values between the rows of `x` and the rows of `z`, row after row.
    pub fn gram(&self, x: &Matrix, z: &Matrix, control: &Control) -> Result<Vec<f64>> {
        self.check()?;
        let (features, other) = (x.columns(), z.columns());
        ensure!(features == other, "X has {features} features, but Z has {other}");
        let mut values = zeros(x.rows(), z.rows())?;
        parallel::run(control, values.len() as f64 * (16 + x.row_len()) as f64, || {
            for matrix in [x, z] {
                matrix.check_finite()?;
                self.check_domain(matrix)?;
            }
            let [rows, columns] = [x, z].map(|matrix| Vec::from_iter(0..matrix.rows() as u32));
            let (evaluator, _) = Evaluator::new(*self, x, &rows, false);
            let mut out: Vec<_> = values.chunks_mut(columns.len().max(1)).collect();
            evaluator.fill(&evaluator.sources(x, &rows), z, &columns, &mut out, control)
        })?;
        ensure!(values.iter().all(|value| value.is_finite()), "{}", Self::OVERFLOW);
        Ok(values)
    }

    pub(crate) const OVERFLOW: &str = "the kernel overflows float64 on this data; scale the columns of X, or lower gamma or degree";
}
