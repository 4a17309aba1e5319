//! Every threshold that chooses a path through the code, with the evidence for its value.
//!
//! A threshold changes how long a fit takes, and never what it proves. Tests override them to force
//! each path on a small problem. Times were measured on two cores of an AMD Zen 5.

/// Declares a struct of thresholds with their defaults, and a way to set one by its name.
macro_rules! thresholds {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty = $value:expr,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug)]
        pub(crate) struct $name {
            $($(#[$doc])* pub(crate) $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $value,)* }
            }
        }

        impl $name {
            /// Returns whether it has a threshold of that name.
            #[allow(clippy::unnecessary_cast)]
            pub(super) fn set(&mut self, name: &str, value: f64) -> bool {
                match name {
                    $(stringify!($field) => self.$field = value as $kind,)*
                    _ => return false,
                }
                true
            }
        }
    };
}

mod kernel;
mod linear;

pub(crate) use kernel::KernelTuning;
pub(crate) use linear::LinearTuning;

use crate::error::{Result, ensure};

#[derive(Clone, Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) kernel: KernelTuning,
    pub(crate) linear: LinearTuning,
}

impl Tuning {
    pub(crate) fn set(&mut self, name: &str, value: f64) -> Result<()> {
        let known = self.kernel.set(name, value) || self.linear.set(name, value);
        ensure!(known, "there is no threshold named {name:?}");
        Ok(())
    }
}
