//! Kernels: each is a reduction over the features of two samples, then an elementwise map.

mod bessel;
mod coefficients;
mod definition;
mod dense;
mod evaluator;
mod reduction;
mod sparse;
mod tiles;

pub(crate) use coefficients::TileCoefficients;
pub use definition::{Family, Gamma, Kernel, Metric};
pub(crate) use evaluator::{CAUTION, Evaluator};
pub(crate) use tiles::{PackedRows, Scratch, Shape, TILE_ROWS};
