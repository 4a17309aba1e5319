//! Fast support vector machines that prove their optimum.
//!
//! ```
//! use svmrs::*;
//!
//! let values = [0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0, 0.0];
//! let x = Matrix::dense(&values[..], [4, 2], Order::Rows)?;
//! let task = Task {
//!     formulation: Formulation::CSvc { c: 10.0 },
//!     samples: Samples::Features(&x, Family::Rbf, Gamma::Scale),
//!     targets: Targets::Classes(Labels {
//!         labels: &[0, 0, 1, 1],
//!         class_weights: &[1.0, 1.0],
//!         multiclass: Multiclass::OneVsOne,
//!         calibration: None,
//!     }),
//!     weights: None,
//!     start: None,
//! };
//! let control = Control::default();
//! let model = task.fit(&Options::default(), &control)?;
//! let labels = model.predict(Queries::Samples(&x), Output::Labels, &control)?;
//! assert_eq!(labels, [0.0, 0.0, 1.0, 1.0]);
//! # Ok::<(), Error>(())
//! ```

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
mod train;
mod tuning;

pub use backend::cluster::{Cluster, Transport, Worker};
pub use calibration::Sigmoid;
pub use control::{Control, Progress};
pub use data::{Matrix, Order, Values};
pub use error::{Error, Result};
pub use formulation::Formulation;
pub use kernel::{Family, Gamma, Kernel, Metric};
pub use matrix::KernelFunction;
pub use model::{
    Classes, DecisionFunction, LinearModel, Model, Multiclass, Output, Parts, Queries,
};
pub use parallel::available_threads;
pub use selection::{Fold, Search, Trial};
pub use simd::simd_level;
pub use solver::linear::{Intercept, Penalty};
pub use solver::{Certificate, Status};
pub use stats::Stats;
pub use train::{Labels, LinearLoss, LinearTask, Options, Samples, Targets, Task};
