//! The experiments and kernels that are embedded in the binary.
//!
//! `embedded/` links to the repository's `experiments/` and `cubins/`, so that a package holds them.

use flipper_base::file::sha256;
use flipper_gpu::Builder;
use flipper_sass::Target;

macro_rules! experiment {
    ($name:literal) => {
        ($name, include_str!(concat!("../embedded/", $name, ".toml")))
    };
}

/// The name and text of each experiment that a replication runs.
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

/// How long a sleep lasts varies, and so does the time of any mutant that waits for this kernel's.
pub const SLEEPING_KERNEL: &str = "sleeper";

/// Every experiment that `builtin:NAME` can name. A replication has no use for the map of bits.
pub fn experiments() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXPERIMENTS
        .iter()
        .copied()
        .chain([experiment!("instruction-bits")])
}

/// The target of the kernels' PTX, which later chips can compile too.
const PTX_SM: u16 = 75;

/// A cubin for each of several architectures.
type Cubins = &'static [(u16, &'static [u8])];

/// A folder of `cubins/`.
pub struct Kernels {
    pub folder: &'static str,
    /// From CUDA 13.0, but for Pascal's.
    pub cubins: Cubins,
    /// From CUDA 12.8, as is the PTX.
    older: Cubins,
    pub ptx: &'static str,
}

macro_rules! cubins {
    ($name:literal, $within:literal: $($sm:literal)*) => {
        &[$(($sm, include_bytes!(concat!("../embedded/", $name, $within, "/sm_", $sm, ".cubin")))),*]
    };
}

macro_rules! kernels {
    ($name:literal: $($sm:literal)*) => {
        Kernels {
            folder: $name,
            cubins: cubins!($name, "": $($sm)*),
            older: cubins!($name, "/12.8": 75 80 90 100 120),
            ptx: include_str!(concat!("../embedded/", $name, "/12.8/compute_75.ptx")),
        }
    };
}

/// Each folder that an experiment can name.
pub static KERNELS: [Kernels; 5] = [
    kernels!("barriers": 75 80 90 100 103 110 120 121),
    kernels!("costs": 61 75 80 90 100 103 110 120 121),
    kernels!("flips": 75 80 90 100 103 110 120 121),
    kernels!("meanings": 75 80 90 100 103 110 120 121),
    kernels!("questions": 75 80 90 100 103 110 120 121),
];

impl Kernels {
    pub fn named(folder: &str) -> Option<&'static Kernels> {
        KERNELS.iter().find(|kernels| kernels.folder == folder)
    }

    /// What `builder` made. For a chip too old for the PTX, there is only one choice.
    pub fn built_by(&self, builder: Builder) -> impl Iterator<Item = (u16, &'static [u8])> {
        let chosen = match builder {
            Builder::Cuda12 => self.older,
            Builder::Cuda13 => self.cubins,
            _ => &[],
        };
        let pascal = self.cubins.iter().filter(|(sm, _)| *sm < PTX_SM);
        pascal
            .chain(chosen.iter().filter(|(sm, _)| *sm >= PTX_SM))
            .copied()
    }

    /// The cubin that `target` runs word for word, and the target that it was built for.
    pub fn cubin(&self, target: Target, builder: Builder) -> Option<(u16, &'static [u8])> {
        let fits = |&(sm, _): &(u16, _)| match target.chip().rewrites_older_code {
            true => sm == target.sm,
            false => Target::new(sm).runs_on(target),
        };
        self.built_by(builder).filter(fits).last()
    }

    /// Whether a GPU can have them, from a cubin or from its driver's compiler.
    pub fn serves(&self, gpu: Target) -> bool {
        gpu.sm >= PTX_SM || self.cubin(gpu, Builder::default()).is_some()
    }
}

impl std::fmt::Debug for Kernels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.folder)
    }
}

/// The SHA-256 of each cubin and each PTX text from CUDA 12.8.
pub fn older_hashes() -> impl Iterator<Item = String> {
    KERNELS.iter().flat_map(|kernels| {
        let cubins = kernels.older.iter().map(|&(_, cubin)| cubin);
        cubins.chain([kernels.ptx.as_bytes()]).map(sha256)
    })
}
