//! LIBSVM's text formats for data and for models. Errors name the line and the cause.

mod data;
mod read_model;
mod text;
mod write_model;

pub use data::{Dataset, format_data};
pub use read_model::{LibsvmModel, parse_model};
pub use text::{Digits, Rows};
pub use write_model::format_model;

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
