//! Fast support vector machines that prove their optimum.
//!
//! ```
//! use svmrs::{Matrix, Svm};
//!
//! let x = Matrix::from_rows(&[[0.0, 0.0], [1.0, 1.0], [0.0, 1.0], [1.0, 0.0]])?;
//! let model = Svm::default().c(10.0).classify(&x, &["same", "same", "differ", "differ"])?;
//! assert_eq!(model.predict(&x)?, ["same", "same", "differ", "differ"]);
//! # Ok::<(), svmrs::Error>(())
//! ```
//!
//! [`Svm`] covers the usual cases. [`Task`] and [`LinearTask`] have every setting, and take a
//! [`Control`] with the threads, a time limit and an observer.

mod backend;
mod calibration;
mod control;
mod data;
mod error;
mod formulation;
pub mod io;
mod kernel;
mod matrix;
mod memory;
mod model;
mod parallel;
#[cfg(feature = "python")]
mod python;
mod selection;
mod simd;
mod solver;
mod stats;
mod svm;
mod train;
mod tuning;

pub use backend::cluster::{Cluster, Transport, Worker};
pub use backend::{Device, Samples};
pub use calibration::Sigmoid;
pub use control::{Control, Progress};
pub use data::{Matrix, Order, RowSummary, Values};
pub use error::{Error, Result};
pub use formulation::Formulation;
pub use kernel::{
    Composite, DeviceSizes, Family, FamilyDescription, Gamma, Kernel, Metric, Moments, MomentsOf,
    Part, Symbol,
};
pub use matrix::{BlockRows, DeviceKernel, KernelFunction};
pub use model::{
    Basis, Classes, DecisionFunction, Expansion, Model, Multiclass, Norm, Output, Queries, Split,
    Step, Support,
};
pub use parallel::available_threads;
pub use selection::{Batch, Fold, Learner, Trial};
pub use simd::simd_level;
pub use solver::linear::{Intercept, Penalty};
pub use solver::{Certificate, Status};
pub use stats::Stats;
pub use svm::{Classifier, Svm};
pub use train::{Labels, LinearLoss, LinearTask, Options, Targets, Task};
