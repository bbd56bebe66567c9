//! What the second series of programs found in a compiler, and what that means beside a baseline.

mod gate;

use flipper_sass::Target;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::plan::Shard;
pub use gate::{Gate, KindStanding, KnownKinds, Miscompile};

/// A kind's files, in its folder.
pub const PTX: &str = "program.ptx";
pub const LAUNCH: &str = "launch.json";
pub const WRONG_SASS: &str = "wrong.sass";
pub const WRONG_CUBIN: &str = "wrong.cubin";
pub const UNOPTIMISED_SASS: &str = "unoptimised.sass";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MiscompileRecord {
    pub compiler: CompilerIdentity,
    pub seed: u64,
    pub shard: Option<Shard>,
    pub targets: Vec<Searched>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompilerIdentity {
    /// Such as `driver 595.45.04` or `ptxas 13.0.88`.
    pub name: String,
    pub file: String,
    pub sha256: String,
}

/// The programs that were compiled for one target.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Searched {
    /// Such as `sm_120a`.
    pub target: String,
    /// Each is right, wrong or among the unchecked.
    pub programs: u64,
    pub right: u64,
    pub wrong: u64,
    /// The outputs that were checked, each on the inputs of 32 lanes.
    pub expressions: u64,
    pub seconds: f64,
    pub unchecked: Vec<Unchecked>,
    /// If the programs were launched on a GPU too.
    pub gpu: Option<ModelAgreement>,
    pub kinds: Vec<MiscompileKind>,
}

/// How the GPU's outputs compared with the model's, for the same code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelAgreement {
    pub expressions: u64,
    pub differed: u64,
    /// The numbers of the programs in which some did.
    pub programs: Vec<u64>,
}

/// Programs that have no result, all for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unchecked {
    #[serde(flatten)]
    pub obstacle: Obstacle,
    pub programs: u64,
    /// The first of them, within the folder.
    pub ptx: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    pub cause: Cause,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// The compiler gave an error.
    Refused,
    Crashed,
    Hung,
    /// The model cannot run the code.
    Unmodelled,
    /// The unoptimised code is wrong in the model too, so the fault may be the model's.
    Unconfirmed,
    /// The GPU would not run the code, or ran it differently each time.
    Unsteady,
}

/// A bug, as far as its shrunk program tells it from others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MiscompileKind {
    /// The families of the operations that it takes, such as `minmax32+neg32`.
    pub name: String,
    /// Where its files are, within the audit's or the search's folder.
    pub folder: String,
    /// The right value and the wrong one, or in its place how the code ended.
    pub expected: String,
    pub found: String,
    pub shown_by: Witness,
    /// Whether this compiler has it. One that it lacks is a baseline's, whose program it got right.
    pub is_present: bool,
    /// Why a baseline's program had no result this time. The kind then counts as present.
    pub doubt: Option<Obstacle>,
    /// How many generated programs were shrunk to it, and the number of the first.
    pub programs: u64,
    pub first: Option<u64>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Witness {
    Gpu,
    Model,
}

impl MiscompileRecord {
    pub fn target(&self, target: &str) -> Option<&Searched> {
        self.targets.iter().find(|own| own.target == target)
    }
}

impl Searched {
    pub fn new(target: Target) -> Searched {
        Searched {
            target: target.to_string(),
            ..Searched::default()
        }
    }

    pub fn kind(&self, name: &str) -> Option<&MiscompileKind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    pub fn present(&self) -> impl Iterator<Item = &MiscompileKind> {
        self.kinds.iter().filter(|kind| kind.is_present)
    }

    pub fn unchecked_programs(&self) -> u64 {
        self.unchecked.iter().map(|group| group.programs).sum()
    }
}

impl MiscompileKind {
    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }
}

impl Obstacle {
    pub fn new(cause: Cause, detail: impl ToString) -> Obstacle {
        let detail = detail.to_string();
        Obstacle { cause, detail }
    }
}
