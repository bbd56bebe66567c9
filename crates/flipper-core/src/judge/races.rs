//! What the model finds in an original whose syncs are switched off: its own races, and what it
//! does on each line of its source.

use std::fmt;
use std::sync::Arc;

use flipper_code::source::Frame;
use serde::{Deserialize, Serialize};

use super::record::Sampled;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Analysis {
    /// One for each pair of source lines, or of instructions that have none, between the threads that
    /// are furthest apart. `None` if the model
    /// could not look.
    pub races: Option<Vec<Race>>,
    /// The blocks that it looked at, if not all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub analysed: Option<Sampled>,
    /// In the order of the source. Empty for code that was built without lines.
    pub lines: Vec<Line>,
}

/// A line of the user's own source. An instruction falls on the innermost of its lines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub file: Arc<str>,
    pub line: u32,
    /// The mean number of active lanes of its instructions, if the model ran any.
    pub lanes: Option<f64>,
    /// How often a branch here sent a warp's lanes different ways, if the model ran the kernel.
    pub splits: Option<u64>,
    /// How many warp instructions ran.
    pub instructions: u64,
    /// The mutants that switch its syncs off.
    pub syncs: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub free_syncwarps: Option<FreeSyncs>,
    /// Empty if the file was not at hand, and in a published copy.
    pub source_text: String,
}

/// The `__syncwarp()`s of one line that compiled to NOPs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FreeSyncs {
    pub count: usize,
    /// Whether the source would have a race without them, if the model could tell.
    pub needed: Option<bool>,
}

impl Analysis {
    pub fn found(&self) -> &[Race] {
        self.races.as_deref().unwrap_or_default()
    }
}

/// Two accesses to the same bytes, one of them a write, that nothing puts in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    /// In address order.
    pub first: RacePlace,
    pub second: RacePlace,
    pub between: Between,
    pub memory: Memory,
}

/// An instruction, with its innermost line in the user's own source if that is known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RacePlace {
    pub offset: u32,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
    pub opcode: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Between {
    Lanes,
    Warps,
    Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Memory {
    Shared,
    Global,
}

impl RacePlace {
    pub fn frame(&self) -> Option<Frame> {
        let (file, line) = self.file.clone().zip(self.line)?;
        Some(Frame { file, line })
    }

    /// Its line, or failing that its offset.
    pub fn name(&self) -> String {
        (self.frame()).map_or_else(|| format!("{:#x}", self.offset), |frame| frame.to_string())
    }

    fn is_like(&self, other: &RacePlace) -> bool {
        self.frame() == other.frame() && (self.line.is_some() || self.offset == other.offset)
    }
}

impl Race {
    /// Whether a reader of the source would take the two for one.
    pub fn repeats(&self, other: &Race) -> bool {
        let [first, second] = [&self.first, &self.second];
        let is_at = |one, another| first.is_like(one) && second.is_like(another);
        self.memory == other.memory
            && (is_at(&other.first, &other.second) || is_at(&other.second, &other.first))
    }
}

impl fmt::Display for Between {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Between::Lanes => "lanes of a warp",
            Between::Warps => "warps",
            Between::Blocks => "blocks",
        })
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Memory::Shared => "shared memory",
            Memory::Global => "global memory",
        })
    }
}

/// Such as `STS at 0x1a0 (sort.cu:12)`.
impl fmt::Display for RacePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}", self.opcode, self.offset)?;
        self.frame().map_or(Ok(()), |frame| write!(f, " ({frame})"))
    }
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Race {
            first,
            second,
            between,
            memory,
        } = self;
        write!(
            f,
            "two {between} touch the same {memory}, and nothing orders {first} and {second}"
        )
    }
}
