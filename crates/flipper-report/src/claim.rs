//! The claims now lie in `flipper_core::claims`.

pub use flipper_core::claims::{Claim, Estimate, Status};
