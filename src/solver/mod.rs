//! The optimisers: SMO for the quadratic program of a kernel machine, and the linear solvers.

mod certificate;
pub(crate) mod linear;
pub(crate) mod qp;
pub(crate) mod smo;

pub use certificate::{Certificate, Status};
