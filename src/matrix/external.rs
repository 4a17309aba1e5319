//! Kernel values that the caller supplies, as a matrix or as a function.
//!
//! They may be slightly asymmetric. A prediction reads K(query, support vector), so a certificate
//! must read them that way round too.

use super::rounding::RawSums;
use super::row_cache::{RowCache, RowSource};
use super::{BlockRows, Budget, Costs, KernelMatrix, Precision, Rounding, Sums, Terms, Usage};
use crate::control::Control;
use crate::data::{Origin, Subset};
use crate::error::{Result, ensure};
use crate::kernel::TILE_ROWS;
use crate::parallel;

/// The most values that one call of a kernel function is asked for.
const VALUES_PER_CALL: usize = 1 << 20;
const SURVEY_BLOCK: usize = 64;

/// Given two lists of sample numbers, returns the kernel values between them, row after row.
pub type KernelFunction<'a> = &'a (dyn Fn(&[u32], &[u32]) -> Result<Vec<f64>> + Sync);

/// Some rows, and the same columns, of a square kernel matrix, which is read in place.
pub(crate) fn precomputed<'a>(
    samples: Subset<'a>,
    control: &'a Control<'a>,
) -> Result<impl KernelMatrix + 'a> {
    let (segments, budget) = (vec![0, samples.len() as u32], Budget::new(Some(0)));
    let usage = Usage { segments, budget, linear_origin: Origin::Zero, is_reused: false };
    External::new(Precomputed(samples), samples.rows, &usage, control)
}

/// The caller's kernel function on some of its rows.
pub(crate) fn called<'a>(
    function: KernelFunction<'a>,
    rows: &'a [u32],
    usage: &Usage,
    control: &'a Control<'a>,
) -> Result<impl KernelMatrix + 'a> {
    External::new(Called { function, rows }, rows, usage, control)
}

/// A source of the caller's values.
trait Supplier<'a>: RowSource<'a, f64> + Copy {
    /// The sums, given a cache of this supplier's rows.
    fn sums(
        matrix: &External<'a, Self>,
        precision: Precision,
        terms: &Terms,
        columns: &[u32],
    ) -> Result<Sums>;
}

struct External<'a, S> {
    supplier: S,
    cache: RowCache<'a, f64, S>,
    rounding: Rounding,
    control: &'a Control<'a>,
}

impl<'a, S: Supplier<'a>> External<'a, S> {
    fn new(supplier: S, rows: &[u32], usage: &Usage, control: &'a Control<'a>) -> Result<Self> {
        control.recorder.path("external matrix");
        let rounding = Rounding::of_given_values(rows.len(), survey(&supplier, rows)?)?;
        Ok(Self { supplier, cache: RowCache::new(supplier, usage, control), rounding, control })
    }
}

impl<'a, S: Supplier<'a>> KernelMatrix for External<'a, S> {
    fn block(&self, samples: &[u32], out: BlockRows) -> Result<()> {
        let BlockRows::Double(out) = out else { unreachable!("its lowest precision is f64") };
        self.cache.block(samples, out)
    }

    fn sums(&self, precision: Precision, terms: &Terms, columns: &[u32]) -> Result<Sums> {
        S::sums(self, precision, terms, columns)
    }

    fn rounding(&self) -> &Rounding {
        &self.rounding
    }

    fn costs(&self) -> Costs {
        Costs { first_use: Costs::READ + self.supplier.cost() as f64, reuse: Costs::READ }
    }
}

#[derive(Clone, Copy)]
struct Precomputed<'a>(Subset<'a>);

impl RowSource<'_, f64> for Precomputed<'_> {
    fn cost(&self) -> usize {
        0
    }

    /// Reads along whichever axis lies together in memory, as if the matrix were symmetric.
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [f64]]) -> Result<()> {
        let (rows, columns) = (self.0.rows_at(rows), self.0.rows_at(columns));
        let len = parallel::task_len(16 * columns.len());
        parallel::for_each(rows.chunks(len).zip(out.chunks_mut(len)), |(rows, out)| {
            for (&row, out) in rows.iter().zip(out) {
                let line = self.0.matrix.contiguous_line(row as usize);
                out.iter_mut()
                    .zip(&columns)
                    .for_each(|(out, &column)| *out = line.get(column as usize));
            }
        });
        Ok(())
    }
}

impl<'a> Supplier<'a> for Precomputed<'a> {
    /// Nothing bounds the asymmetry, so only the sums that read as a prediction does have a bound.
    fn sums(
        this: &External<'a, Self>,
        precision: Precision,
        terms: &Terms,
        columns: &[u32],
    ) -> Result<Sums> {
        if precision != Precision::Certified {
            let values = this.cache.sums(&this.rounding, terms, columns)?.values;
            return Ok(Sums { values, errors: vec![f64::INFINITY; columns.len()] });
        }
        let (Subset { matrix, rows }, factors) = (this.supplier.0, &this.rounding.factors);
        let parts =
            parallel::map(columns.chunks(parallel::task_len(16 * terms.len())), |columns| {
                let sum_at = |&column: &u32| {
                    let (row, mut total, mut weighted) =
                        (matrix.row(rows[column as usize] as usize), 0.0, 0.0);
                    for tile in terms.chunks(TILE_ROWS) {
                        let products =
                            tile.iter().map(|&(k, c)| c * row.get(rows[k as usize] as usize));
                        total += products.inspect(|product| weighted += product.abs()).sum::<f64>();
                    }
                    (total, weighted * factors[0])
                };
                this.control.check().map(|()| Vec::from_iter(columns.iter().map(sum_at)))
            })?;
        let (values, weighted) = parts.into_iter().flatten().unzip();
        this.rounding.bound::<f64>(RawSums { values, weighted }, terms, columns)
    }
}

#[derive(Clone, Copy)]
struct Called<'a> {
    function: KernelFunction<'a>,
    rows: &'a [u32],
}

impl RowSource<'_, f64> for Called<'_> {
    fn cost(&self) -> usize {
        u32::MAX as usize
    }

    /// The `rows` are the terms of a sum, so they are the function's second argument.
    fn fill(&self, rows: &[u32], columns: &[u32], out: &mut [&mut [f64]]) -> Result<()> {
        let numbers =
            |samples: &[u32]| Vec::from_iter(samples.iter().map(|&k| self.rows[k as usize]));
        let (rows, columns) = (numbers(rows), numbers(columns));
        let len = (VALUES_PER_CALL / columns.len()).max(1);
        for (rows, out) in rows.chunks(len).zip(out.chunks_mut(len)) {
            let values = (self.function)(&columns, rows)?;
            let (found, expected) = (values.len(), rows.len() * columns.len());
            ensure!(found == expected, "the kernel returned {found} values, not {expected}");
            for (j, (column, values)) in columns.iter().zip(values.chunks(rows.len())).enumerate() {
                for ((row, out), &value) in rows.iter().zip(&mut *out).zip(values) {
                    ensure!(value.is_finite(), "the kernel is {value} for rows {column} and {row}");
                    out[j] = value;
                }
            }
        }
        Ok(())
    }
}

impl<'a> Supplier<'a> for Called<'a> {
    fn sums(
        this: &External<'a, Self>,
        _: Precision,
        terms: &Terms,
        columns: &[u32],
    ) -> Result<Sums> {
        this.cache.sums(&this.rounding, terms, columns)
    }
}

/// The mean size of the diagonal, from blocks along it. A clearly asymmetric block is refused,
/// since such a matrix has no optimum to find.
fn survey<'a>(supplier: &impl Supplier<'a>, rows: &[u32]) -> Result<f64> {
    let (mut size, mut values) = (0.0, [[0.0; SURVEY_BLOCK]; SURVEY_BLOCK]);
    // Each block takes samples from all over, so that it spans the classes.
    let stride = rows.len().div_ceil(SURVEY_BLOCK);
    for first in 0..stride as u32 {
        let samples: Vec<u32> = (first..rows.len() as u32).step_by(stride).collect();
        let mut out: Vec<_> = values.iter_mut().map(|row| &mut row[..samples.len()]).collect();
        supplier.fill(&samples, &samples, &mut out[..samples.len()])?;
        let largest = out[..samples.len()].iter().flat_map(|row| row.iter()).map(|v| v.abs());
        let largest = largest.fold(0.0, f64::max);
        for (i, &sample) in samples.iter().enumerate() {
            size += out[i][i].abs() / rows.len() as f64;
            for (j, &other) in samples[..i].iter().enumerate() {
                let (a, b) = (rows[sample as usize], rows[other as usize]);
                ensure!(
                    (out[i][j] - out[j][i]).abs() <= 1e-4 * largest,
                    "the kernel is not symmetric: it is {} and {} between rows {a} and {b}; use \
                     (K + K.T) / 2",
                    out[i][j],
                    out[j][i]
                );
            }
        }
    }
    Ok(size)
}
