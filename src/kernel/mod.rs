//! Kernels: each is a reduction over the features of two samples, then an elementwise map.

mod bessel;
mod definition;
mod evaluator;
mod reduction;
mod weights;

pub use definition::{Family, Gamma, Kernel, Metric};
pub(crate) use evaluator::{CAUTION, Evaluator, Scratch, TILE_ROWS};
pub(crate) use weights::Weights;
