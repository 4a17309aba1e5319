//! From decision values to probabilities.

mod coupling;
mod platt;

pub(crate) use coupling::couple;
pub use platt::Sigmoid;
