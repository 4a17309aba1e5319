//! The sums of a few dense vectors at sparse queries, whose zeros are never visited.
//!
//! Tiles pack queries in the form of the vectors. A compressed model of text has a few dense
//! centres, so tiles would spend nearly all their time on the queries' zeros.

use crate::control::Control;
use crate::data::{Matrix, PANEL, Packing, Subset};
use crate::error::Result;
use crate::kernel::{Evaluator, Kernel};
use crate::memory;
use crate::simd::vectorized;

/// The vectors whose products one pass over a query keeps in registers.
const GROUP: usize = 8;

pub(super) struct ByFeature {
    /// It measures from zero, since a query less any other origin would not be sparse.
    evaluator: Evaluator,
    /// The vectors' values, indexed by group, then feature, then vector.
    table: Vec<[f64; GROUP]>,
    squared_lengths: Vec<f64>,
}

impl ByFeature {
    /// `None` if the kernel's values at these vectors do not follow from dot products.
    pub(super) fn new(kernel: &Kernel, vectors: Subset, control: &Control) -> Result<Option<Self>> {
        let features = vectors.matrix.columns();
        let packing = Packing::Dense { origin: vec![0.0; features] };
        let (evaluator, _) = Evaluator::with_packing(kernel.clone(), packing, vectors, control)?;
        if !evaluator.follows_from_products() {
            return Ok(None);
        }
        let len = vectors.len().div_ceil(GROUP) * features;
        memory::require(len * size_of::<[f64; GROUP]>())?;
        let (mut table, mut squared_lengths) = (vec![[0.0; GROUP]; len], Vec::new());
        for (k, &row) in vectors.rows.iter().enumerate() {
            let group = &mut table[k / GROUP * features..];
            vectors.matrix.row(row as usize).for_each(|column, x| group[column][k % GROUP] = x);
            squared_lengths.push(squared_length(vectors.matrix, row));
        }
        Ok(Some(Self { evaluator, table, squared_lengths }))
    }

    /// The multiply-adds that one of these queries takes against so many vectors.
    pub(super) fn products(vectors: usize, queries: &Matrix) -> usize {
        vectors.next_multiple_of(GROUP) * queries.row_len()
    }

    /// Sets `sums[function * panel.len() + query]`, given the `terms` of each function.
    pub(super) fn evaluate(
        &self,
        terms: &[Vec<(u32, f64)>],
        panel: Subset,
        sums: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let Subset { matrix, rows } = panel;
        let mut own_lengths = [0.0; PANEL];
        vectorized!(_ => for (length, &row) in own_lengths.iter_mut().zip(rows) {
            *length = squared_length(matrix, row);
        });
        let mut values = vec![[0.0; PANEL]; self.squared_lengths.len()];
        for (group, values) in self.table.chunks(matrix.columns()).zip(values.chunks_mut(GROUP)) {
            control.check()?;
            vectorized!(_ => for (lane, &row) in rows.iter().enumerate() {
                let mut products = [0.0; GROUP];
                matrix.row(row as usize).for_each(#[inline(always)] |column, x| {
                    products.iter_mut().zip(&group[column]).for_each(|(sum, z)| *sum += x * z);
                });
                values.iter_mut().zip(products).for_each(|(lanes, product)| lanes[lane] = product);
            });
        }
        for (lanes, &length) in values.iter_mut().zip(&self.squared_lengths) {
            self.evaluator.map_products(&mut lanes[..rows.len()], length, &own_lengths);
        }
        sums.fill(0.0);
        vectorized!(_ => for (terms, sums) in terms.iter().zip(sums.chunks_mut(rows.len())) {
            for &(k, coefficient) in terms {
                let lanes = &values[k as usize];
                sums.iter_mut().zip(lanes).for_each(|(sum, value)| *sum += coefficient * value);
            }
        });
        Ok(())
    }
}

#[inline(always)]
fn squared_length(matrix: &Matrix, row: u32) -> f64 {
    matrix.row(row as usize).sum(|_, value| value * value)
}
