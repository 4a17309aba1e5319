//! Views of the caller's samples, and copies of a few of them laid out for vector code.
//!
//! A tile of kernel values pairs *sources*, whose entries are broadcast, with a *panel* of samples
//! that lie across the vector lanes.

mod frame;
mod interleaved;
mod matrix;
mod row;
mod sparse;
mod summary;

pub(crate) use frame::{Frame, Origin};
pub(crate) use interleaved::{Encoding, Interleaved};
pub(crate) use matrix::zeros;
pub use matrix::{Matrix, Order, Values};
pub(crate) use sparse::{SparsePanel, SparseSources};
pub(crate) use summary::{combine_rows, first_copies, mean_and_variance, moments};

/// The samples in a panel.
pub(crate) const PANEL: usize = 64;
