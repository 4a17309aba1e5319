//! File formats, to and from bytes. No input can cause a panic.

mod check;
pub mod libsvm;
mod linear;
mod saved;
mod version1;

pub use saved::{FORMAT_VERSION, Saved};
