//! The crate's one error type.

/// Why a call gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data or a parameter cannot be used. The message names the cause.
    #[error("{0}")]
    Invalid(String),
    /// This many more bytes were needed, and the system refused them.
    #[error("could not allocate {:.0} MB", *.0 as f64 / 1e6)]
    OutOfMemory(usize),
    /// The work was cancelled by its [`Control`](crate::Control).
    #[error("interrupted")]
    Interrupted,
    /// The caller's own code, such as a kernel function, failed with this error.
    #[error(transparent)]
    Caller(Box<dyn std::error::Error + Send + Sync>),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Builds an [`Error::Invalid`] from a format string.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::error::Error::Invalid(format!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}

pub(crate) use {ensure, invalid};
