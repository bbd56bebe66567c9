//! The scorecard now lies in `flipper_core::claims`.

pub use flipper_core::claims::*;
