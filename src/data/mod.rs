//! Views of the caller's samples, and copies of a few of them laid out for vector code.
//!
//! Kernel values are computed a *tile* at a time. A tile pairs some *packed rows*, whose entries are
//! broadcast one by one, with a *panel* of samples that lie across the lanes of the vectors.

mod bits;
mod block;
mod columns;
mod combination;
mod compact;
mod gram;
mod interleaved;
mod matrix;
mod mirror;
mod packing;
mod row;
mod select;
mod sparse;
mod summary;
#[cfg(feature = "python")]
pub(crate) mod transpose;

pub(crate) use bits::{Bits, WORD};
pub(crate) use block::{Blocks, even_ranges};
pub(crate) use columns::ColumnSet;
pub(crate) use combination::{Twofold, combine_rows, product_with_offsets};
pub(crate) use compact::Compact;
pub(crate) use gram::{dot_product_chain, dot_products, upper_dot_products};
pub(crate) use interleaved::{FEATURE_BLOCK, Interleaved};
pub use matrix::{Matrix, Order, Values};
pub(crate) use matrix::{Subset, zeros};
pub(crate) use mirror::{mirror_panels, mirror_triangle};
pub(crate) use packing::{Origin, Packing, RowSize, common_columns};
pub(crate) use row::Row;
pub(crate) use sparse::{SparsePanel, SparseRows};
pub use summary::RowSummary;
pub(crate) use summary::{RowSummaries, first_copies, moments};

/// The samples in a panel.
pub(crate) const PANEL: usize = 64;
