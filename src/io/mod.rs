//! File formats, to and from bytes. No input can cause a panic.

pub mod libsvm;
mod saved;
mod version1;
mod version2;

pub use saved::{FORMAT_VERSION, Saved};
#[cfg(feature = "python")]
pub(crate) use version1::mirror;
