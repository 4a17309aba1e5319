//! Blocks and weighted sums of kernel values, a tile at a time.

use std::ops::Range;
use std::sync::OnceLock;

use super::bits::{self, BitTile};
use super::dense::{self, DenseTile, STRIP};
use super::reduction::Reduction;
use super::sparse::SparseTile;
use super::{Evaluator, Family, TileCoefficients};
use crate::control::Control;
use crate::data::{Bits, Interleaved, PANEL, Packing, SparsePanel, SparseRows, Subset};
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
    /// Takes the place of those two if the rows are all zeros and ones.
    bits: Option<Bits<T>>,
    /// Those bits as numbers, once they have met a panel that has other values.
    unpacked: OnceLock<Box<Self>>,
    /// The rows as each part of a composite kernel has packed them.
    parts: Vec<Self>,
}

/// The memory that one task reuses from panel to panel.
#[derive(Default)]
pub(crate) struct Scratch<T: Real> {
    dense: Interleaved<T>,
    sparse: SparsePanel<T>,
    bits: Bits<T>,
    /// Whether the current panel is in `bits`.
    by_bits: bool,
    parts: Vec<Self>,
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
        let (mut packed, mut bits) = (PackedRows::default(), Bits::default());
        if self.reduction == Reduction::ByParts {
            for part in &self.parts {
                packed.parts.push(part.on(rows, |own, rows| own.pack(rows, control))?);
            }
        } else if self.by_bits && bits.pack(rows, STRIP) {
            packed.bits = Some(bits);
        } else {
            return self.pack_numbers(rows, control);
        }
        Ok(PackedRows { len: rows.len(), ..packed })
    }

    fn pack_numbers<T: Real>(&self, rows: Subset, control: &Control) -> Result<PackedRows<T>> {
        let mut packed = PackedRows { len: rows.len(), ..PackedRows::default() };
        match &self.packing {
            Packing::Dense { origin } => {
                let len = parallel::task_len(32 * origin.len()).next_multiple_of(TILE_ROWS);
                let parts = parallel::map(rows.chunks(len), |rows| {
                    let mut spare = Buffer::default();
                    let pack = |rows| {
                        let mut tile = Interleaved::default();
                        self.interleave(&mut tile, rows, origin, STRIP, &mut spare);
                        tile
                    };
                    control.check().map(|()| Vec::from_iter(rows.chunks(TILE_ROWS).map(pack)))
                })?;
                packed.dense = parts.into_iter().flatten().collect();
            }
            Packing::Sparse { offsets, .. } => {
                let norm = |values: &[T]| self.reduction.norm(values);
                packed.sparse = SparseRows::pack(rows, &self.common, offsets, &norm);
            }
        }
        Ok(packed)
    }

    fn interleave<T: Real>(
        &self,
        out: &mut Interleaved<T>,
        samples: Subset,
        origin: &[f64],
        lanes: usize,
        spare: &mut Buffer<T>,
    ) {
        out.pack(samples, origin, lanes, spare);
        if self.reduction == Reduction::MinMax {
            out.use_sums_as_norms(lanes);
        }
    }

    /// About how many bytes so many packed rows take.
    pub(crate) fn packed_size<T: Real>(&self, count: usize) -> usize {
        let entries = count * self.packing.entries();
        match self.packing {
            _ if self.reduction == Reduction::ByParts => {
                self.parts.iter().map(|part| part.evaluator.packed_size::<T>(count)).sum()
            }
            _ if self.by_bits => count * (self.features / 8 + 16),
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
        scratch: &mut Scratch<T>,
        control: &Control,
        mut consume: impl FnMut(usize, &[T], usize),
    ) -> Result<()> {
        // Bits, which a composite's parts may be too, take only whole passes.
        let least = if self.by_bits || !self.parts.is_empty() { PANEL } else { panel.len() };
        let width = panel.len().next_multiple_of(dense::pass_len::<T>(least));
        self.pack_panel(packed, panel, width, scratch, control)?;
        control.recorder.count_kernel_values(count * panel.len());
        for (index, first) in (0..count).step_by(TILE_ROWS).enumerate() {
            if index % 32 == 0 {
                control.check()?;
            }
            let rows = first..count.min(first + TILE_ROWS);
            consume(index, self.tile(packed, rows, width, scratch), width);
        }
        Ok(())
    }

    /// Packs a panel into `width` lanes of the scratch, in a form that matches the packed rows.
    fn pack_panel<T: Real>(
        &self,
        mut packed: &PackedRows<T>,
        panel: Subset,
        width: usize,
        scratch: &mut Scratch<T>,
        control: &Control,
    ) -> Result<()> {
        if self.reduction == Reduction::ByParts {
            scratch.parts.resize_with(self.parts.len(), Scratch::default);
            let mut parts = self.parts.iter().zip(&packed.parts).zip(&mut scratch.parts);
            return parts.try_for_each(|((part, packed), scratch)| {
                part.on(panel, |own, panel| own.pack_panel(packed, panel, width, scratch, control))
            });
        }
        scratch.tile.reset(TILE_ROWS * width);
        if let Some(rows) = &packed.bits {
            scratch.by_bits = scratch.bits.pack(panel, bits::pass_len());
            if scratch.by_bits {
                return Ok(());
            }
            packed = self.unpack(rows, &packed.unpacked, control)?;
        }
        let Scratch { dense, sparse, spare, .. } = scratch;
        match &self.packing {
            Packing::Dense { origin } => {
                self.interleave(dense, panel, origin, dense::pass_len::<T>(width), spare);
            }
            Packing::Sparse { offsets, .. } => {
                sparse.pack(panel, offsets, width, &packed.sparse, &|values| {
                    self.reduction.norm(values)
                });
            }
        }
        Ok(())
    }

    /// Packs bits as numbers, unless the `cell` has them already. Packing shares its work among
    /// threads, so it must not run under the cell's lock, which one of those might wait for.
    fn unpack<'p, T: Real>(
        &self,
        bits: &Bits<T>,
        cell: &'p OnceLock<Box<PackedRows<T>>>,
        control: &Control,
    ) -> Result<&'p PackedRows<T>> {
        if let Some(numbers) = cell.get() {
            return Ok(numbers);
        }
        control.recorder.path("unpacked bits");
        let matrix = bits.unpack()?;
        memory::require(matrix.rows() * self.packing.entries() * size_of::<T>())?;
        let numbers = self.pack_numbers(matrix.subset(&matrix.row_numbers()), control)?;
        Ok(cell.get_or_init(|| Box::new(numbers)))
    }

    /// The values of one tile's packed `rows` against the panel that is in the scratch.
    fn tile<'s, T: Real>(
        &self,
        mut packed: &PackedRows<T>,
        rows: Range<usize>,
        width: usize,
        scratch: &'s mut Scratch<T>,
    ) -> &'s mut [T] {
        let Scratch { dense, sparse, bits, by_bits, parts, spare, tile } = scratch;
        if let Family::Composite(composite) = &self.kernel.family {
            let parts = self.parts.iter().zip(&packed.parts).zip(parts);
            return composite.evaluate(parts.map(|((part, packed), scratch)| {
                part.evaluator.tile(packed, rows.clone(), width, scratch)
            }));
        }
        if packed.bits.is_some() && !*by_bits {
            packed = packed.unpacked.get().expect("the panel had them unpacked");
        }
        let len = rows.len() * width;
        if let Some(packed) = &packed.bits {
            BitTile { rows: packed, panel: bits, width }.reduce(self.reduction, rows, tile);
        } else if let Some(strips) = packed.dense.get(rows.start / TILE_ROWS) {
            let tile = &mut tile[..rows.len().next_multiple_of(STRIP) * width];
            DenseTile { rows: strips, panel: dense, width }.reduce(self.reduction, tile);
        } else {
            let mut pairs =
                SparseTile { packed: &packed.sparse, panel: sparse, width, rare: spare };
            pairs.reduce(self.reduction, rows, tile);
        }
        let values = &mut tile[..len];
        self.map(values);
        values
    }

    /// Turns reductions into kernel values. Their number is a multiple of `MAX_LANES`.
    pub(super) fn map<T: Real>(&self, values: &mut [T]) {
        vectorized!(simd => self.kernel.map(simd, self.features, &self.bessel, values))
    }
}
