//! Blocks and weighted sums of kernel values, a tile at a time.

use super::dense::{self, DenseTile, STRIP};
use super::sparse::SparseTile;
use super::{Evaluator, TileCoefficients};
use crate::control::Control;
use crate::data::{Encoding, Interleaved, Matrix, PANEL, Packing, SparsePanel, SparseRows};
use crate::error::Result;
use crate::parallel;
use crate::simd::{Buffer, Real, dot, transpose_into, vectorized};

/// The sources in a tile, which then fits the first-level cache.
pub(crate) const TILE_ROWS: usize = 8 * STRIP;

/// The broadcast side of tiles, in the form that the packing calls for.
#[derive(Default)]
pub(crate) struct PackedRows<T> {
    len: usize,
    dense: Vec<Interleaved<T>>,
    sparse: SparseRows<T>,
}

/// The memory that one task reuses from panel to panel.
#[derive(Default)]
pub(crate) struct Scratch<T: Real> {
    dense: Interleaved<T>,
    sparse: SparsePanel<T>,
    spare: [Buffer<T>; 2],
    tile: Buffer<T>,
}

/// The part of a block that is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Rectangle,
    /// The sources are the first columns, and each needs its own panel and the later ones.
    Upper,
}

impl Evaluator {
    pub(crate) fn sources<T: Real>(&self, matrix: &Matrix, rows: &[u32]) -> Result<PackedRows<T>> {
        let mut sources = PackedRows { len: rows.len(), ..PackedRows::default() };
        match &self.packing {
            Packing::Dense { origin } => {
                let len = parallel::task_len(32 * origin.len()).next_multiple_of(TILE_ROWS);
                let parts = parallel::map(rows.chunks(len), |rows| {
                    let mut spare = Default::default();
                    let pack = |rows| {
                        let mut tile = Interleaved::default();
                        tile.pack((matrix, rows), (origin, self.encoding), STRIP, &mut spare);
                        tile
                    };
                    Ok(Vec::from_iter(rows.chunks(TILE_ROWS).map(pack)))
                })?;
                sources.dense = parts.into_iter().flatten().collect();
            }
            Packing::Sparse { common, .. } => {
                let norm = |values: &[T]| self.reduction.norm(values);
                sources.sparse = SparseRows::pack(matrix, rows, common, &norm);
            }
        }
        Ok(sources)
    }

    /// About how many bytes so many sources take.
    pub(crate) fn sources_size<T: Real>(&self, count: usize) -> usize {
        let entries = count * self.packing.terms();
        match self.packing {
            Packing::Dense { .. } => entries * size_of::<T>(),
            Packing::Sparse { .. } => SparseRows::<T>::size(entries, self.features),
        }
    }

    /// How many of the `columns` one task takes against so many sources, in whole panels.
    pub(crate) fn task_len(&self, sources: usize, columns: usize) -> usize {
        parallel::task_len(sources * self.cost()).max(columns / 128).next_multiple_of(PANEL)
    }

    /// Sets `out[s][k]` to the value between source `s` and row `columns[k]` of the matrix.
    pub(crate) fn fill<T: Real>(
        &self,
        sources: &PackedRows<T>,
        (matrix, columns): (&Matrix, &[u32]),
        shape: Shape,
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        let reach = |end: usize| match shape {
            Shape::Rectangle => sources.len,
            Shape::Upper => sources.len.min(end),
        };
        // Each task holds a slice of every output row, so there are few of them.
        let count = columns.len();
        let len = self.task_len(sources.len, 4 * count);
        let task = |first| (first, Vec::with_capacity(reach(first + len)));
        let mut tasks: Vec<_> = (0..count).step_by(len).map(task).collect();
        for (source, row) in out.iter_mut().enumerate() {
            let parts = tasks.iter_mut().zip(row[..count].chunks_mut(len));
            parts
                .filter(|(task, _)| source < reach(task.0 + len))
                .for_each(|(task, part)| task.1.push(part));
        }
        parallel::map(tasks.into_iter().rev(), |(first, mut out)| {
            let mut scratch = Scratch::default();
            for (start, columns) in (0..len).step_by(PANEL).zip(columns[first..].chunks(PANEL)) {
                let copy = |index: usize, tile: &[T], width: usize| {
                    for (row, values) in out[index * TILE_ROWS..].iter_mut().zip(tile.chunks(width))
                    {
                        match (row[start..].first_chunk_mut::<PANEL>(), values.first_chunk()) {
                            (Some(out), Some(values)) => *out = *values,
                            _ => row[start..].copy_from_slice(&values[..columns.len()]),
                        }
                    }
                };
                let sources = (sources, reach(first + start + PANEL));
                self.tiles(sources, (matrix, columns), &mut scratch, control, copy)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Sets `out[k][s]` to the value between row `k` of one panel and source `s`.
    pub(crate) fn fill_transposed<T: Real>(
        &self,
        sources: &PackedRows<T>,
        panel: (&Matrix, &[u32]),
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        let scratch = &mut Scratch::default();
        self.tiles((sources, sources.len), panel, scratch, control, |index, tile, width| {
            transpose_into(&Vec::from_iter(tile.chunks(width)), out, index * TILE_ROWS);
        })
    }

    /// Sets `sums[output][k]` to that weighted sum of the sources' values at row `k` of one panel.
    /// No value is stored.
    pub(crate) fn weighted_sums<T: Real>(
        &self,
        (sources, weights): (&PackedRows<T>, &TileCoefficients<T>),
        panel: (&Matrix, &[u32]),
        sums: &mut [[f64; PANEL]],
        scratch: &mut Scratch<T>,
        control: &Control,
    ) -> Result<()> {
        sums.fill([0.0; PANEL]);
        self.tiles((sources, sources.len), panel, scratch, control, |index, tile, width| {
            weights.add_tile(index, tile, width, sums);
        })
    }

    /// Adds to `sums[source]` its values at the rows of one panel, times their `coefficients`.
    pub(crate) fn add_panel_sums(
        &self,
        sources: &PackedRows<f64>,
        (panel, coefficients): ((&Matrix, &[u32]), &[f64]),
        sums: &mut [f64],
        scratch: &mut Scratch<f64>,
        control: &Control,
    ) -> Result<()> {
        self.tiles((sources, sources.len), panel, scratch, control, |index, tile, width| {
            for (sum, values) in sums[index * TILE_ROWS..].iter_mut().zip(tile.chunks(width)) {
                *sum += dot(coefficients, values);
            }
        })
    }

    /// Hands `consume` the number, the values and the width of each tile of the first `count`
    /// sources against one panel.
    fn tiles<T: Real>(
        &self,
        (sources, count): (&PackedRows<T>, usize),
        panel: (&Matrix, &[u32]),
        Scratch { dense, sparse, spare, tile }: &mut Scratch<T>,
        control: &Control,
        mut consume: impl FnMut(usize, &[T], usize),
    ) -> Result<()> {
        let lanes = dense::pass_len::<T>();
        let width = panel.1.len().next_multiple_of(lanes);
        match &self.packing {
            Packing::Dense { origin } => dense.pack(panel, (origin, self.encoding), lanes, spare),
            Packing::Sparse { .. } => {
                sparse.pack(panel, width, &sources.sparse, &|values| self.reduction.norm(values));
            }
        }
        let tile = tile.reset(TILE_ROWS * width);
        for (index, first) in (0..count).step_by(TILE_ROWS).enumerate() {
            if index % 32 == 0 {
                control.check()?;
            }
            let rows = first..count.min(first + TILE_ROWS);
            let len = rows.len() * width;
            if let Some(strips) = sources.dense.get(index) {
                let pairs = DenseTile::new(strips, dense, width);
                let tile = &mut tile[..rows.len().next_multiple_of(STRIP) * width];
                match self.encoding {
                    Encoding::Floats => pairs.reduce(self.reduction, tile),
                    Encoding::Quantised => pairs.reduce_quantised(tile),
                }
            } else {
                let (sources, rare) = (&sources.sparse, &mut spare[0]);
                SparseTile { sources, panel: sparse, width, rare }.reduce(
                    self.reduction,
                    rows,
                    tile,
                );
            }
            let values = &mut tile[..len];
            self.map(values);
            consume(index, values, width);
        }
        Ok(())
    }

    fn map<T: Real>(&self, values: &mut [T]) {
        vectorized!(simd => self.kernel.map(simd, self.features, &self.bessel, values))
    }
}
