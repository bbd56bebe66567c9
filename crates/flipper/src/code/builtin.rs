//! The experiments and kernels that are embedded in the binary.
//!
//! `embedded/` links to the repository's `experiments/` and `cubins/`, so that a package holds them.

macro_rules! experiment {
    ($name:literal) => {
        (
            $name,
            include_str!(concat!("../../embedded/", $name, ".toml")),
        )
    };
}

/// Each experiment's name and text.
pub const EXPERIMENTS: &[(&str, &str)] = &[
    experiment!("cost-laws"),
    experiment!("predication"),
    experiment!("occupancy"),
    experiment!("barrier-class"),
    experiment!("class-kernel"),
    experiment!("class-warps"),
    experiment!("class-load"),
    experiment!("class-breaks"),
    experiment!("class-calls"),
    experiment!("class-waits"),
    experiment!("class-joins"),
    experiment!("class-strains"),
    experiment!("class-leaving"),
    experiment!("class-syncs"),
    experiment!("branch-uniform"),
    experiment!("branch-divergent"),
    experiment!("branch-back"),
    experiment!("branch-warps"),
    experiment!("branch-load"),
    experiment!("warp-sync"),
    experiment!("warp-sync-collective"),
    experiment!("warp-sync-warps"),
    experiment!("warp-sync-load"),
    experiment!("half-warp"),
    experiment!("needless-barriers"),
    experiment!("constant-count"),
    experiment!("syncwarp-cost"),
    experiment!("coalesced-threads"),
    experiment!("block-barriers"),
];

/// Kept out of [`EXPERIMENTS`], as nobody knows that its mutants end.
pub const MISMATCHED: (&str, &str) = experiment!("class-mismatch");

/// A cubin for each of several architectures.
pub type Cubins = &'static [(u16, &'static [u8])];

macro_rules! cubins {
    ($name:literal: $($sm:literal)*) => {
        ($name, &[$(($sm, include_bytes!(concat!("../../embedded/", $name, "/sm_", $sm, ".cubin")))),*])
    };
}

/// Each folder of `cubins/` that an experiment can name.
pub const CUBINS: &[(&str, Cubins)] = &[
    cubins!("barriers": 75 80 90 100 103 110 120 121),
    cubins!("costs": 61 75 80 90 100 103 110 120 121),
    cubins!("flips": 75 80 90 100 103 110 120 121),
    cubins!("meanings": 75 80 90 100 103 110 120 121),
    cubins!("questions": 75 80 90 100 103 110 120 121),
];
