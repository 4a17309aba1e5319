//! Views of the caller's samples, and copies of a few of them laid out for vector code.
//!
//! A tile of kernel values pairs *sources*, whose entries are broadcast, with a *panel* of samples
//! that lie across the vector lanes.

mod block;
mod columns;
mod gram;
mod interleaved;
mod matrix;
mod packing;
mod row;
mod sparse;
mod summary;

#[allow(unused_imports)]
pub(crate) use gram::dot_products;
pub(crate) use interleaved::{Encoding, Interleaved};
pub(crate) use matrix::zeros;
pub use matrix::{Matrix, Order, Values};
pub(crate) use packing::{Origin, Packing};
pub(crate) use sparse::{SparsePanel, SparseRows};
pub(crate) use summary::{combine_rows, first_copies, mean_and_variance, moments};

/// The samples in a panel.
pub(crate) const PANEL: usize = 64;
