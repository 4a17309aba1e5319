//! Kernels. A simple one is a reduction over the features of two samples, then a map of the result.
//! A composite one is a formula over simple ones.

mod bessel;
mod bits;
mod coefficients;
mod composite;
mod definition;
mod dense;
mod device;
mod evaluator;
mod parts;
mod reduction;
mod rounding;
mod sparse;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;

pub(crate) use coefficients::TileCoefficients;
pub use composite::{Composite, Part, Symbol};
pub use definition::{Family, FamilyDescription, Gamma, Kernel, Metric, Moments, MomentsOf};
pub use device::DeviceSizes;
pub(crate) use evaluator::Evaluator;
pub(crate) use rounding::{SUM_ROUNDINGS, SumBound};
pub(crate) use tiles::{PackedRows, Scratch, Shape, TILE_ROWS};
