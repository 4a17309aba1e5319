//! LIBSVM's text formats for data and for models. Errors name the line and the cause.

mod data;
mod header;
mod print;
mod read_model;
mod text;
mod write_model;

pub use data::{Dataset, format_data};
pub use print::Digits;
pub use read_model::{LibsvmModel, parse_model};
pub use text::Rows;
pub use write_model::format_model;

use crate::formulation::Formulation;

/// What a model file holds that a [`Model`](crate::Model) does not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    /// The label of each class number.
    pub labels: Vec<i32>,
    /// The scale of a Laplace distribution fitted to a regression's errors.
    pub laplace_scale: Option<f64>,
    /// The quantiles of decision values that later releases of LIBSVM keep for one class.
    pub density_marks: Vec<f64>,
}

/// The value of `svm_type`. A machine that LIBSVM lacks has the type that predicts in the same way.
fn type_name(formulation: Formulation) -> &'static str {
    match formulation {
        Formulation::CSvc { .. } => "c_svc",
        Formulation::NuSvc { .. } => "nu_svc",
        Formulation::OneClass { .. } | Formulation::Svdd { .. } => "one_class",
        Formulation::Svr { .. } | Formulation::QuantileSvr { .. } => "epsilon_svr",
        Formulation::NuSvr { .. } => "nu_svr",
    }
}

/// Whether the model counts a decision of exactly zero as positive. LIBSVM never does, so the
/// intercepts of such a model move by their tie margins on the way into and out of a file.
fn zero_is_positive(formulation: Formulation, classes: usize) -> bool {
    formulation.detects_outliers() || classes > 2
}
