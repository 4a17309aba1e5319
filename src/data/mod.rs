//! Views of the caller's samples, and copies of a few of them laid out for vector code.

mod matrix;
mod packing;
mod row;
mod summary;

pub(crate) use matrix::zeros;
pub use matrix::{Matrix, Order, Values};
pub(crate) use packing::{Frame, PANEL, Panel, STRIP, Sources, lanes_per_strip};
pub(crate) use summary::{combine_rows, first_copies, mean_and_variance};
