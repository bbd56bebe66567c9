//! One recorded launch: `launches/NAME.json`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_base::file::sha256;
use flipper_base::folder::Folder;
use serde::{Deserialize, Serialize};

use super::{Blob, MOST_LAUNCH_BYTES, cubin_name, damaged, is_hash, read_sealed, write_sealed};

/// Regions and outputs start and end at multiples of this.
const ALIGNMENT: u64 = 16;
/// No GPU's address has more bits.
const ADDRESS_BITS: u32 = 57;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedLaunch {
    /// The mangled name.
    pub kernel: String,
    /// The cubin that the driver loaded,
    pub module: Blob,
    /// and the SHA-256 of the one to replay, which may lack the other kernels.
    pub cubin: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub cooperative: bool,
    pub carveout: Option<u32>,
    /// Every launch attribute that the program set, by its number in `cuda.h`.
    pub attributes: Vec<u32>,
    /// The values, in hex, of those that a replay passes on as they are.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attribute_values: BTreeMap<u32, String>,
    /// Random, so that no parameter can be guessed from this file's hash, which a bundle holds.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub salt: String,
    /// The bytes of each, in hex.
    pub parameters: Vec<String>,
    pub variables: Vec<RecordedVariable>,
    /// The memory that it could reach, in order of address.
    pub regions: Vec<RecordedRegion>,
    /// The parts of that which it wrote, likewise.
    pub outputs: Vec<RecordedOutput>,
    /// Memory that it points at and that was not recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<Omission>,
    pub writes: Writes,
    /// `None` until it has been replayed.
    pub replayed: Option<Replayed>,
    /// Its kernel's share of the time of all the program's kernels.
    pub share: Option<f64>,
    /// About how long it takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nanoseconds: Option<f64>,
    /// `None` if the model could not run it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub barriers: Option<BarrierUse>,
}

/// A kernel's convergence barriers, each by the offset of its `BSSY`, as the model saw them in a launch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BarrierUse {
    /// Those that had lanes to rejoin,
    pub split: Vec<u32>,
    /// and the rest.
    pub idle: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedVariable {
    pub name: String,
    pub before: Blob,
    /// `None` for a constant.
    pub after: Option<Blob>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedRegion {
    pub address: u64,
    pub before: Blob,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedOutput {
    pub address: u64,
    /// What a replay starts with: as before the launch, but see [`Writes::Marked`].
    pub start: Blob,
    pub after: Blob,
}

/// An address in memory that was not recorded. A replay that goes there faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Omission {
    /// The host's memory, or other memory that is not the GPU's alone.
    Foreign { address: u64 },
    /// The part of a large allocation next to what was recorded of it.
    Beyond { address: u64 },
}

impl Omission {
    pub fn address(&self) -> u64 {
        let (Omission::Foreign { address } | Omission::Beyond { address }) = *self;
        address
    }
}

/// Whether a replay that left a store out would show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writes {
    /// Yes: each byte that it writes and does not read starts with a wrong value.
    Marked,
    /// Only where the launch changed the memory.
    Changed,
    /// No: it changed no byte.
    Unchanged,
}

/// How a replay compares with what the program computed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Replay {
    Exact,
    /// It is not the same twice.
    Varies,
    Differs,
    /// The launch was not recorded, or cannot be launched as it was.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replayed {
    pub replay: Replay,
    /// Why it is not exact. It holds none of the program's data.
    pub reason: Option<String>,
}

/// A launch that has been read from its capture.
#[derive(Debug)]
pub struct Recording {
    /// The capture's.
    pub folder: PathBuf,
    pub launch: RecordedLaunch,
    pub sha256: String,
}

impl RecordedRegion {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.before.bytes)
    }
}

impl RecordedOutput {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.after.bytes)
    }
}

impl RecordedLaunch {
    /// Where the launch of that name lies in its capture.
    pub fn file(name: &str) -> PathBuf {
        format!("launches/{name}.json").into()
    }

    pub fn write(&self, folder: &Path, name: &str) -> Result<()> {
        write_sealed(folder, &RecordedLaunch::file(name), self)
    }

    pub fn blobs(&self) -> impl Iterator<Item = &Blob> {
        let variables = self
            .variables
            .iter()
            .flat_map(|variable| variable.after.iter().chain([&variable.before]));
        let outputs = self
            .outputs
            .iter()
            .flat_map(|output| [&output.start, &output.after]);
        let regions = self.regions.iter().map(|region| &region.before);
        variables
            .chain(outputs)
            .chain(regions)
            .chain([&self.module])
    }

    /// Whether its replays can be held to what the program computed.
    pub fn is_checkable(&self) -> bool {
        self.replayed
            .as_ref()
            .is_none_or(|replayed| replayed.replay == Replay::Exact)
    }

    fn flaw(&self) -> Option<&'static str> {
        let regions = Vec::from_iter(self.regions.iter().map(RecordedRegion::range));
        let outputs = Vec::from_iter(self.outputs.iter().map(RecordedOutput::range));
        let is_placed = |range: &Range<u64>| {
            let is_aligned = [range.start, range.end]
                .iter()
                .all(|end| end.is_multiple_of(ALIGNMENT));
            is_aligned
                && 0 < range.start
                && range.start < range.end
                && range.end >> ADDRESS_BITS == 0
        };
        let are_apart = |all: &[Range<u64>]| {
            all.iter().all(is_placed) && all.is_sorted_by(|a, b| a.end <= b.start)
        };
        let is_held = |range: &Range<u64>| {
            regions
                .iter()
                .any(|all| all.start <= range.start && range.end <= all.end)
        };
        let is_astray = |omission: &Omission| omission.address() >> ADDRESS_BITS != 0;
        let is_plain =
            |name: &str| !name.is_empty() && name.len() <= 200 && !name.contains(['/', '\0']);
        let bytes = self
            .blobs()
            .map(|blob| blob.bytes)
            .fold(0, u64::saturating_add);
        let mut sizes = self
            .grid
            .iter()
            .chain(&self.block)
            .chain(self.cluster.iter().flatten());
        [
            (
                !is_hash(&self.cubin) || !self.blobs().all(Blob::is_sound),
                "a hash is missing or malformed",
            ),
            (
                bytes > 4 * MOST_LAUNCH_BYTES,
                "its memory is over the limit",
            ),
            (
                sizes.any(|&size| size == 0),
                "its grid, block or cluster is empty",
            ),
            (
                !are_apart(&regions) || !are_apart(&outputs) || self.omitted.iter().any(is_astray),
                "its memory is not laid out in order",
            ),
            (
                !outputs.iter().all(is_held),
                "an output lies outside its memory",
            ),
            (
                self.outputs
                    .iter()
                    .any(|output| output.start.bytes != output.after.bytes),
                "an output has two sizes",
            ),
            (
                !self
                    .variables
                    .iter()
                    .all(|variable| is_plain(&variable.name)),
                "a variable's name is malformed",
            ),
            (
                self.parameters
                    .iter()
                    .any(|parameter| hex::decode(parameter).is_err()),
                "a parameter is not in hex",
            ),
        ]
        .into_iter()
        .find_map(|(holds, flaw)| holds.then_some(flaw))
    }
}

impl Recording {
    /// Reads `launches/NAME.json`, and checks it and its cubin. Pages are checked as they are read.
    pub fn open(path: &Path) -> Result<Recording> {
        let (own, file) = (
            path.parent().unwrap_or(path),
            path.file_name().unwrap_or_default(),
        );
        let (folder, (launch, hash)): (_, (RecordedLaunch, String)) =
            match own.parent().zip(own.file_name()) {
                Some((folder, own)) => (
                    folder.to_owned(),
                    read_sealed(folder, &Path::new(own).join(file))?,
                ),
                None => (own.join(".."), read_sealed(own, file.as_ref())?),
            };
        if let Some(flaw) = launch.flaw() {
            return Err(damaged(path, flaw));
        }
        let name = cubin_name(&launch.cubin);
        let (cubin, limit) = (folder.join(&name), flipper_cubin::MAX_CUBIN_BYTES);
        if sha256(&Folder::at(&folder).read_bounded(name, limit)?) != launch.cubin {
            return Err(damaged(
                &cubin,
                "this file does not have the SHA-256 that was recorded",
            ));
        }
        Ok(Recording {
            folder,
            launch,
            sha256: hash,
        })
    }

    /// The regions as they were before the launch.
    pub fn memory(&self) -> Result<Arc<[flipper_gpu::Region]>> {
        let read = |region: &RecordedRegion| {
            let (address, bytes) = (region.address, region.before.read(&self.folder)?);
            Ok(flipper_gpu::Region { address, bytes })
        };
        self.launch.regions.iter().map(read).collect()
    }
}
