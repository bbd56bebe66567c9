//! Compilation targets such as `sm_90` and `sm_120a`.

use std::fmt;
use std::str::FromStr;

/// A GPU architecture as nvcc and cuobjdump name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// Ten times the major version plus the minor one: 90 for `sm_90`.
    pub sm: u16,
    /// How far the code is tied to that chip.
    pub suffix: Suffix,
}

/// The letter after a target's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    /// No letter.
    None,
    /// `a`: the code runs on this chip alone.
    Architecture,
    /// `f`: the code uses features of this chip's family.
    Family,
}

/// A text that names no target.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a target; write one like sm_90 or sm_120a")]
pub struct TargetError(String);

impl Target {
    /// The target with this number and no suffix.
    pub const fn new(sm: u16) -> Target {
        Target {
            sm,
            suffix: Suffix::None,
        }
    }

    /// Whether a cubin built for this target loads on a GPU of architecture `gpu`.
    pub const fn runs_on(self, gpu: Target) -> bool {
        match self.suffix {
            Suffix::Architecture => self.sm == gpu.sm,
            Suffix::None | Suffix::Family => self.sm / 10 == gpu.sm / 10 && self.sm <= gpu.sm,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Architecture => "a",
            Suffix::Family => "f",
        };
        f.pad(&format!("sm_{}{suffix}", self.sm))
    }
}

/// Reads `sm_120a`, `SM120a` and `120a` alike.
impl FromStr for Target {
    type Err = TargetError;

    fn from_str(text: &str) -> Result<Target, TargetError> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = lower
            .strip_prefix("sm_")
            .or(lower.strip_prefix("sm"))
            .unwrap_or(&lower);
        let (number, suffix) = match (bare.strip_suffix('a'), bare.strip_suffix('f')) {
            (Some(number), _) => (number, Suffix::Architecture),
            (_, Some(number)) => (number, Suffix::Family),
            _ => (bare, Suffix::None),
        };
        match number.parse() {
            Ok(sm @ 10..1000) => Ok(Target { sm, suffix }),
            _ => Err(TargetError(text.to_owned())),
        }
    }
}
