//! The experiment file, read and checked as far as that takes no cubin.

mod arch;
mod argument;
mod compare;
mod document;
mod kernel;
pub mod labels;
mod measure;
mod mutation;
mod parameter;
mod pinned;
mod received;
mod recorded;
mod room;
mod sweep;
pub mod workload;
pub mod write;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub use argument::{Argument, ArgumentPlace, Data, Observe, read_tolerance};
pub use compare::{By, Compare};
pub use document::{FileText, Node};
pub use kernel::{CodeOrigin, Kernel};
pub use measure::{Margin, Measure, TIMEOUTS};
pub use mutation::{MAX_MUTANTS, Mutation, Scope};
pub use parameter::POINTER_BYTES;
pub use pinned::{CHECKERS, PinnedChecker};
pub use sweep::{SweptValues, case_label};
pub use workload::Workload;

use crate::recording::Index;
use flipper_base::error::{Error, Result};
use flipper_base::file::read_bounded;
use flipper_base::folder::Folder;
use flipper_code::builtin;
use room::Room;

/// How `init` marks a line whose value it cannot know.
pub const GUESS: &str = "# GUESS:";

const MAX_FILE_BYTES: u64 = 16 << 20;

/// One case of an experiment file.
#[derive(Debug)]
pub struct Spec {
    pub source: Arc<FileText>,
    pub name: String,
    pub case: SweptValues,
    pub kernel: Kernel,
    pub measure: Measure,
    pub mutations: Arc<[Mutation]>,
    pub compare: Arc<[Compare]>,
    /// The name and text of each built-in experiment that is to run with it.
    pub also: Vec<(&'static str, &'static str)>,
}

/// What one run is asked to do.
pub enum Experiments {
    Kernels(Vec<Spec>),
    Workload(Box<Workload>),
}

impl Experiments {
    /// Reads some files, captures, or `builtin:NAME`.
    pub fn load(paths: &[PathBuf]) -> Result<Experiments> {
        let (sources, mut room, mut specs) = (sources(paths)?, Room::default(), Vec::new());
        let is_alone = sources.len() == 1;
        for (source, path) in sources {
            match Experiments::parse(source, &path)? {
                Experiments::Kernels(cases) => room.take(&cases).map(|()| specs.extend(cases))?,
                workload if is_alone => return Ok(workload),
                _ => return Err(Error::usage("a workload runs on its own").within(path.display())),
            }
        }
        with_companions(specs).map(Experiments::Kernels)
    }

    /// Reads a text as if it lay at `path`.
    pub fn parse(source: FileText, path: &Path) -> Result<Experiments> {
        // Most files need not be parsed for this, which counts when they are long.
        if source.text.contains("workload") && source.parse()?.get_ref().get("workload").is_some() {
            return Ok(Experiments::Workload(Workload::read(&source, path)?.into()));
        }
        Spec::parse(source, path).map(Experiments::Kernels)
    }
}

impl FileText {
    fn load(path: &Path) -> Result<FileText> {
        let name = path.display().to_string();
        let text = match name.strip_prefix("builtin:") {
            Some(wanted) => embedded(wanted)?.to_owned(),
            None if name == "-" => standard_input()?,
            None => match received::folder_of(path) {
                Some(folder) => return FileText::load_received(path, &folder),
                None => read(path)?,
            },
        };
        Ok(FileText { name, text })
    }

    fn load_received(path: &Path, folder: &Folder) -> Result<FileText> {
        let bytes = folder.read_bounded(path.file_name().unwrap_or_default(), MAX_FILE_BYTES)?;
        let (name, text) = (path.display().to_string(), text(path, bytes)?);
        let source = FileText { name, text };
        received::check(&source, folder).map(|()| source)
    }
}

impl Spec {
    /// Reads every case of some files, or of `builtin:NAME`, and then of the built-in experiments
    /// that they ask for with `also`.
    pub fn load_all(paths: &[impl AsRef<Path>]) -> Result<Vec<Spec>> {
        let (mut room, mut specs) = (Room::default(), Vec::new());
        for (source, path) in sources(paths)? {
            let cases = Spec::parse(source, &path)?;
            room.take(&cases)?;
            specs.extend(cases);
        }
        with_companions(specs)
    }

    /// Reads every case of a text that lies at `path`.
    pub fn parse(source: FileText, path: &Path) -> Result<Vec<Spec>> {
        let source = Arc::new(source);
        let document = source.parse()?;
        let root = Node {
            source: &source,
            key: "the file",
            value: &document,
        }
        .table(&[
            "name", "also", "kernel", "measure", "compare", "mutation", "sweep", "labels",
        ])?;
        let name = match root.read("name", Node::text)? {
            Some(name) => name.to_owned(),
            None => path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        };
        let also = root.get("also").map(Node::items).unwrap_or_default();
        let also: Vec<_> = also.into_iter().map(companion).collect::<Result<_>>()?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut room = argument::MAX_BUFFER_BYTES;
        let mutations = root.get("mutation").map(Node::items).unwrap_or_default();
        let mutations: Arc<[Mutation]> = Mutation::read_all(mutations)?.into();
        let compare = Compare::read_all(root, path)?;
        let cases = sweep::cases(root)?.map(|(case, document)| {
            let root = Node {
                source: &source,
                key: root.key,
                value: &document,
            };
            let kernel = Kernel::read(root.require("kernel")?, folder, &mut room)?;
            Compare::check_all(&source, &compare, &kernel.arguments)?;
            Ok(Spec {
                source: source.clone(),
                name: name.clone(),
                case,
                kernel,
                compare: compare.clone(),
                measure: root.read("measure", Measure::read)?.unwrap_or_default(),
                mutations: mutations.clone(),
                also: also.clone(),
            })
        });
        let cases = cases.collect::<Result<_>>()?;
        labels::read(root).map(|_| cases)
    }
}

/// The text and path of each experiment file, unless their data files are too large together.
fn sources(paths: &[impl AsRef<Path>]) -> Result<Vec<(FileText, PathBuf)>> {
    let mut room = Room::default();
    let load = |path: PathBuf| {
        let source = FileText::load(&path)?;
        room.foresee(&source, &path).map(|()| (source, path))
    };
    files(paths)?.into_iter().map(load).collect()
}

/// These paths, with each capture's experiment files in place of its folder.
fn files(paths: &[impl AsRef<Path>]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if Index::is_in(path) {
            files.extend(Index::open(path)?.experiments(path)?);
        } else if path.is_dir() {
            return Err(Error::file(
                path,
                "it is a folder, and not one that `flipper capture` wrote",
            ));
        } else if is_code(path) {
            let cause = "it is code, not an experiment file; `flipper init` writes one for it";
            return Err(Error::usage(cause).within(path.display()));
        } else {
            files.push(path.to_owned());
        }
    }
    Ok(files)
}

fn is_code(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (["cu", "ptx"].iter()).any(|known| extension.eq_ignore_ascii_case(known))
}

/// Adds each built-in experiment that `also` names, unless it is there already.
fn with_companions(mut specs: Vec<Spec>) -> Result<Vec<Spec>> {
    let wanted: Vec<_> = specs.iter().flat_map(|spec| spec.also.clone()).collect();
    for (name, text) in wanted {
        let is_it = |spec: &Spec| spec.source.text.lines().eq(text.lines());
        if !specs.iter().any(is_it) {
            let source = FileText {
                name: format!("builtin:{name}"),
                text: text.into(),
            };
            specs.extend(Spec::parse(source, Path::new(name))?);
        }
    }
    Ok(specs)
}

fn companion(node: Node<'_>) -> Result<(&'static str, &'static str)> {
    let choices = builtin::EXPERIMENTS
        .iter()
        .map(|&experiment| (experiment.0, experiment));
    node.choice(&Vec::from_iter(choices))
}

fn embedded(wanted: &str) -> Result<&'static str> {
    let found = builtin::experiments().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
    found.map(|(_, text)| text).ok_or_else(|| {
        let names: Vec<&str> = builtin::experiments().map(|(name, _)| name).collect();
        Error::usage(format!(
            "there is no builtin:{wanted}; there is builtin:{}",
            names.join(", builtin:")
        ))
    })
}

/// The experiment `-`. It can be read only once, and may be asked for again.
fn standard_input() -> Result<String> {
    static TEXT: OnceLock<String> = OnceLock::new();
    if let Some(text) = TEXT.get() {
        return Ok(text.clone());
    }
    let text = read(Path::new("/dev/stdin"))?;
    Ok(TEXT.get_or_init(|| text).clone())
}

fn read(path: &Path) -> Result<String> {
    text(path, read_bounded(path, MAX_FILE_BYTES)?)
}

fn text(path: &Path, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| {
        Error::file(
            path,
            "it is not UTF-8 text, which an experiment file must be",
        )
    })
}
