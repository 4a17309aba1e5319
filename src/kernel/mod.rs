//! Kernels: each is a reduction over the features of two samples, then an elementwise map.

mod bessel;
mod definition;
mod dense;
mod evaluator;
mod reduction;
mod sparse;
mod tiles;
mod weights;

pub use definition::{Family, Gamma, Kernel, Metric};
pub(crate) use evaluator::{CAUTION, Evaluator};
pub(crate) use tiles::{Scratch, Shape, Sources, TILE_ROWS};
pub(crate) use weights::Weights;
