//! Where the training samples are.

pub(crate) mod cluster;
