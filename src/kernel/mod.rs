//! Kernels. Each is a reduction over the features of two samples, then a map of the result.

mod bessel;
mod coefficients;
mod definition;
mod dense;
mod evaluator;
mod reduction;
mod rounding;
mod sparse;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;

pub(crate) use coefficients::TileCoefficients;
pub use definition::{Family, FamilyDescription, Gamma, Kernel, Metric};
pub(crate) use evaluator::Evaluator;
pub(crate) use rounding::{SUM_ROUNDINGS, SumBound};
pub(crate) use tiles::{PackedRows, Scratch, Shape, TILE_ROWS};
