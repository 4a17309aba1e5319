//! Blocks and weighted sums of kernel values, a tile at a time.

use super::dense::{self, DenseTile, STRIP};
use super::sparse::SparseTile;
use super::{Evaluator, TileCoefficients};
use crate::control::Control;
use crate::data::{Interleaved, PANEL, Packing, SparsePanel, SparseRows, Subset};
use crate::error::Result;
use crate::simd::{Buffer, Real, transpose_into, vectorized};
use crate::{memory, parallel};

/// The packed rows in a tile, which then fits the first-level cache.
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
    spare: Buffer<T>,
    tile: Buffer<T>,
}

/// The part of a block that is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Rectangle,
    /// The packed rows are the first columns, and each needs its own panel and the later ones.
    Upper,
}

impl Evaluator {
    pub(crate) fn pack<T: Real>(&self, rows: Subset, control: &Control) -> Result<PackedRows<T>> {
        memory::require(self.packed_size::<T>(rows.len()))?;
        let mut packed = PackedRows { len: rows.len(), ..PackedRows::default() };
        match &self.packing {
            Packing::Dense { origin } => {
                let len = parallel::task_len(32 * origin.len()).next_multiple_of(TILE_ROWS);
                let parts = parallel::map(rows.chunks(len), |rows| {
                    let mut spare = Buffer::default();
                    let pack = |rows| {
                        let mut tile = Interleaved::default();
                        tile.pack(rows, origin, STRIP, &mut spare);
                        tile
                    };
                    control.check().map(|()| Vec::from_iter(rows.chunks(TILE_ROWS).map(pack)))
                })?;
                packed.dense = parts.into_iter().flatten().collect();
            }
            Packing::Sparse { common, offsets, .. } => {
                let norm = |values: &[T]| self.reduction.norm(values);
                packed.sparse = SparseRows::pack(rows, common, offsets, &norm);
            }
        }
        Ok(packed)
    }

    /// About how many bytes so many packed rows take.
    pub(crate) fn packed_size<T: Real>(&self, count: usize) -> usize {
        let entries = count * self.packing.entries();
        match self.packing {
            Packing::Dense { .. } => entries * size_of::<T>(),
            Packing::Sparse { .. } => SparseRows::<T>::size(entries, self.features),
        }
    }

    /// How many of the `columns` one task takes against so many packed rows, in whole panels.
    pub(crate) fn task_len(&self, packed: usize, columns: usize) -> usize {
        parallel::task_len(packed * self.cost()).max(columns / 128).next_multiple_of(PANEL)
    }

    /// Sets `out[s][k]` to the value between packed row `s` and row `columns[k]` of the matrix.
    pub(crate) fn fill<T: Real>(
        &self,
        packed: &PackedRows<T>,
        Subset { matrix, rows: columns }: Subset,
        shape: Shape,
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        let reach = |end: usize| match shape {
            Shape::Rectangle => packed.len,
            Shape::Upper => packed.len.min(end),
        };
        // Each task holds a slice of every output row, so there are few of them.
        let count = columns.len();
        let len = self.task_len(packed.len, 4 * count);
        let task = |first| (first, Vec::with_capacity(reach(first + len)));
        let mut tasks: Vec<_> = (0..count).step_by(len).map(task).collect();
        for (index, row) in out.iter_mut().enumerate() {
            let parts = tasks.iter_mut().zip(row[..count].chunks_mut(len));
            parts
                .filter(|(task, _)| index < reach(task.0 + len))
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
                let count = reach(first + start + PANEL);
                self.tiles(packed, count, matrix.subset(columns), &mut scratch, control, copy)?;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Sets `out[k][s]` to the value between row `k` of one panel and packed row `s`.
    pub(crate) fn fill_transposed<T: Real>(
        &self,
        packed: &PackedRows<T>,
        panel: Subset,
        out: &mut [&mut [T]],
        control: &Control,
    ) -> Result<()> {
        let scratch = &mut Scratch::default();
        self.tiles(packed, packed.len, panel, scratch, control, |index, tile, width| {
            transpose_into(&Vec::from_iter(tile.chunks(width)), out, index * TILE_ROWS);
        })
    }

    /// Sets `sums[output * panel.len() + k]` to that weighted sum of the packed rows' values at row `k` of one panel.
    /// No value is stored.
    pub(crate) fn weighted_sums<T: Real>(
        &self,
        packed: &PackedRows<T>,
        coefficients: &TileCoefficients<T>,
        panel: Subset,
        sums: &mut [f64],
        scratch: &mut Scratch<T>,
        control: &Control,
    ) -> Result<()> {
        sums.fill(0.0);
        self.tiles(packed, packed.len, panel, scratch, control, |index, tile, width| {
            coefficients.add_tile(index, tile, width, sums, panel.len());
        })
    }

    /// Hands `consume` the number, the values and the width of each tile of the first `count`
    /// packed rows against one panel.
    fn tiles<T: Real>(
        &self,
        packed: &PackedRows<T>,
        count: usize,
        panel: Subset,
        Scratch { dense, sparse, spare, tile }: &mut Scratch<T>,
        control: &Control,
        mut consume: impl FnMut(usize, &[T], usize),
    ) -> Result<()> {
        let lanes = dense::pass_len::<T>();
        let width = panel.len().next_multiple_of(lanes);
        match &self.packing {
            Packing::Dense { origin } => dense.pack(panel, origin, lanes, spare),
            Packing::Sparse { offsets, .. } => {
                sparse.pack(panel, offsets, width, &packed.sparse, &|values| {
                    self.reduction.norm(values)
                });
            }
        }
        let tile = tile.reset(TILE_ROWS * width);
        control.recorder.count_kernel_values(count * panel.len());
        for (index, first) in (0..count).step_by(TILE_ROWS).enumerate() {
            if index % 32 == 0 {
                control.check()?;
            }
            let rows = first..count.min(first + TILE_ROWS);
            let len = rows.len() * width;
            if let Some(strips) = packed.dense.get(index) {
                let tile = &mut tile[..rows.len().next_multiple_of(STRIP) * width];
                DenseTile { rows: strips, panel: dense, width }.reduce(self.reduction, tile);
            } else {
                let mut pairs =
                    SparseTile { packed: &packed.sparse, panel: sparse, width, rare: spare };
                pairs.reduce(self.reduction, rows, tile);
            }
            let values = &mut tile[..len];
            self.map(values);
            consume(index, values, width);
        }
        Ok(())
    }

    /// Turns reductions into kernel values. Their number is a multiple of `MAX_LANES`.
    pub(super) fn map<T: Real>(&self, values: &mut [T]) {
        vectorized!(simd => self.kernel.map(simd, self.features, &self.bessel, values))
    }
}
