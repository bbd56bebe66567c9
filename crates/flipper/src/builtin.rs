//! The experiments and kernels that are embedded in the binary.
//!
//! `embedded/` links to the repository's `experiments/` and `cubins/`, so that a package holds them.

/// Each experiment's name and text.
pub const EXPERIMENTS: &[(&str, &str)] = &[(
    "barrier-class",
    include_str!("../embedded/barrier-class.toml"),
)];

/// A cubin for each of several architectures.
pub type Cubins = &'static [(u16, &'static [u8])];

macro_rules! cubins {
    ($name:literal: $($sm:literal)*) => {
        ($name, &[$(($sm, include_bytes!(concat!("../embedded/", $name, "/sm_", $sm, ".cubin")))),*])
    };
}

/// Each folder of `cubins/` that an experiment can name.
pub const CUBINS: &[(&str, Cubins)] = &[cubins!("barriers": 90 100 103 110 120 121)];
