//! An entry of Triton's cache: a folder with `NAME.cubin`, `NAME.json` and `NAME.ttir`.

use std::fs;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::read_bounded;
use flipper_code::names::Pattern;
use flipper_core::buffer::Element;
use serde::Deserialize;

use super::beyond;
use super::declaration::{Declared, TypeKind, items, regex};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Triton cuts a kernel's name to this length for its files.
const MAX_STEM: usize = 150;

/// What Triton's launcher takes from `NAME.json`.
#[derive(Deserialize)]
pub struct Metadata {
    pub num_warps: u8,
    pub shared: u32,
    num_ctas: Option<u32>,
    /// Earlier releases give a cluster's three sizes.
    cluster_dims: Option<[u32; 3]>,
    /// A release that knows one of these passes a pointer for it, even if it is 0.
    global_scratch_size: Option<u32>,
    profile_scratch_size: Option<u32>,
    #[serde(default)]
    launch_cooperative_grid: bool,
    tensordesc_meta: Option<Vec<serde_json::Value>>,
}

/// The cubin that a path means, if it names an entry, a whole cache, or an entry's JSON file.
pub fn locate(path: &Path, kernel: Option<&str>) -> Result<PathBuf> {
    if has_extension(path, "json") {
        return Metadata::read(path).map(|_| path.with_extension("cubin"));
    }
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let list = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    let pattern = kernel.unwrap_or("*").parse::<Pattern>();
    let pattern = pattern.map_err(Error::usage)?;
    let is_wanted = |stem: &str| {
        pattern.matches(stem)
            || (stem.len() == MAX_STEM && kernel.is_some_and(|name| name.starts_with(stem)))
    };
    let mut cubins: Vec<PathBuf> = list(path)
        .chain(list(path).flat_map(|folder| list(&folder)))
        .filter(|file| has_extension(file, "cubin") && is_in_entry(file))
        .filter(|file| is_wanted(&file.file_stem().unwrap_or_default().to_string_lossy()))
        .collect();
    cubins.sort_by_cached_key(|file| fs::metadata(file).and_then(|file| file.modified()).ok());
    let what = kernel.map_or(String::new(), |kernel| format!(" for `{kernel}`"));
    let cause = match &cubins[..] {
        [only] => return Ok(only.clone()),
        [] => format!("it is a folder, and holds no Triton cache entry{what}"),
        _ => {
            let names: Vec<String> = cubins
                .iter()
                .map(|file| file.display().to_string())
                .collect();
            format!(
                "it holds several entries{what}; name one (the newest is last):\n  {}",
                names.join("\n  ")
            )
        }
    };
    Err(Error::usage(cause).within(path.display()))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Whether a cubin has Triton's other files beside it, even if only a link to one is left.
fn is_in_entry(cubin: &Path) -> bool {
    let is_there = |extension| cubin.with_extension(extension).symlink_metadata().is_ok();
    ["json", "ttir"].into_iter().any(is_there)
}

impl Metadata {
    fn read(path: &Path) -> Result<Metadata> {
        let metadata = Metadata::deserialize(json(path)?);
        metadata.map_err(|error| unreadable(path, error))
    }

    /// The metadata beside a cubin, if Triton wrote any.
    pub fn beside(cubin: &Path) -> Result<Option<Metadata>> {
        let path = cubin.with_extension("json");
        if !is_in_entry(cubin) {
            return Ok(None);
        }
        // A file of the user's own may have that name too.
        let is_tritons = match json(&path) {
            Ok(json) => ["num_warps", "triton_version"]
                .iter()
                .any(|key| json.get(key).is_some()),
            Err(_) => has_extension(cubin, "cubin"),
        };
        if !is_tritons && !cubin.with_extension("ttir").exists() {
            return Ok(None);
        }
        let metadata = Metadata::read(&path)?;
        let needs = match () {
            () if metadata.launch_cooperative_grid => beyond::COOPERATIVE,
            () if metadata.tensordesc_meta.iter().flatten().next().is_some() => {
                "tensor descriptors made on the host"
            }
            () => return Ok(Some(metadata)),
        };
        Err(Error::file(&path, beyond::refusal(needs)))
    }

    pub fn cluster(&self) -> Option<[u32; 3]> {
        let size = self
            .cluster_dims
            .unwrap_or([self.num_ctas.unwrap_or(1), 1, 1]);
        (size != [1; 3]).then_some(size)
    }

    /// All `count` parameters: those of the Python function that survive, then the hidden ones.
    pub fn parameters(&self, cubin: &Path, count: usize) -> Vec<Declared> {
        let hidden = [
            ("global_scratch", self.global_scratch_size),
            ("profile_scratch", self.profile_scratch_size),
        ];
        let hidden: Vec<Declared> = hidden
            .into_iter()
            .filter_map(|(name, size)| {
                Some(Declared {
                    name: Some(name.into()),
                    kind: TypeKind::Scratch(size? as usize),
                    note: None,
                })
            })
            .collect();
        let ttir = read_bounded(&cubin.with_extension("ttir"), MAX_FILE_BYTES).unwrap_or_default();
        let mut own = from_ttir(&String::from_utf8_lossy(&ttir));
        if own.len() + hidden.len() != count {
            own = vec![Declared::default(); count.saturating_sub(hidden.len())];
        }
        [own, hidden].concat()
    }
}

fn json(path: &Path) -> Result<serde_json::Value> {
    let bytes = read_bounded(path, MAX_FILE_BYTES)?;
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(unreadable(path, "it is UTF-16; save it as UTF-8"));
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(text).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::file(
        path,
        format!("this JSON should give a Triton kernel's launch, but cannot be read: {cause}"),
    )
}

/// Reads a list such as `%out: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32`.
fn from_ttir(ttir: &str) -> Vec<Declared> {
    let Some(head) = regex(r"tt\.func public @[^(]+\(").find(ttir) else {
        return Vec::new();
    };
    let argument = regex(r"^%([\w.$-]+): (!tt\.ptr<)?(\w+)(?:.*tt\.divisibility = (\d+))?");
    let declare = |item: &str| {
        let found = argument.captures(item)?;
        let element = match &found[3] {
            name if name == "i1" || name.starts_with("f8") => Some(Element::U8),
            name => name.parse().ok(),
        };
        let is_pointer = found.get(2).is_some();
        Some(Declared {
            name: Some(found[1].replace(['.', '$'], "_")),
            kind: match is_pointer {
                true => TypeKind::Pointer {
                    element,
                    is_const: false,
                },
                false => element.map_or(TypeKind::Unknown, TypeKind::scalar),
            },
            note: found
                .get(4)
                .filter(|_| !is_pointer)
                .map(|step| format!("compiled for multiples of {}", step.as_str())),
        })
    };
    items(&ttir[head.end()..])
        .into_iter()
        .map(|item| declare(item).unwrap_or_default())
        .collect()
}
