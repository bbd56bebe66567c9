//! Any file that holds GPU code, as a list of entries.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::{self, File};
use std::path::Path;

use flipper_sass::{Suffix, Target};

use crate::source::{Source, Window};
use crate::unpack::check_size;
use crate::{Cubin, Entry, Error, Kind, Unpacker, host, search};

/// The largest file that is opened: 64 GiB.
pub const MAX_FILE_BYTES: u64 = 64 << 30;

/// A cubin, fatbin, object, library, executable or archive. Only its headers are held in memory.
///
/// ```
/// use flipper_cubin::{Container, Cubin};
///
/// let container = Container::open("tests/samples/archive.a".as_ref())?;
/// for image in container.cubins_for("sm_120".parse()?) {
///     let image = image?;
///     println!("{}: {:?}", image.entry, Cubin::parse(&image.bytes)?.kernel_names());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Container<'a> {
    pub(crate) source: Source<'a>,
    length: u64,
    entries: Vec<Entry>,
}

/// An unpacked cubin that has passed [`Cubin::parse`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Image {
    /// Where it lay.
    pub entry: Entry,
    /// The cubin.
    pub bytes: Vec<u8>,
}

impl<'a> Container<'a> {
    /// Lists the entries of a file: the same ones, in the same order, as `cuobjdump -all`.
    pub fn open(path: &Path) -> Result<Container<'static>, Error> {
        Container::of_file(path)?.list()
    }

    /// Lists the entries of a file that is in memory.
    pub fn parse(bytes: &'a [u8]) -> Result<Container<'a>, Error> {
        Container::of_bytes(bytes).list()
    }

    /// Like [`Container::open`], and then searches every other byte for fatbins and cubins.
    ///
    /// Those come last, so the rest keep their numbers. The file may be of any kind.
    pub fn open_deep(path: &Path) -> Result<Container<'static>, Error> {
        Container::of_file(path)?.list_and_search()
    }

    /// Like [`Container::open_deep`], for a file that is in memory.
    pub fn parse_deep(bytes: &'a [u8]) -> Result<Container<'a>, Error> {
        Container::of_bytes(bytes).list_and_search()
    }

    /// Every cubin, and every piece of PTX or other code that flipper cannot read.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Whether the file is one cubin with nothing around it.
    pub fn is_bare_cubin(&self) -> bool {
        matches!(&self.entries[..], [only] if only.kind == Kind::Cubin && only.offset == 0 && only.place.is_empty())
    }

    /// Unpacks, one at a time, the cubins that load on a GPU of architecture `gpu`.
    ///
    /// Linked code comes before relocatable code. Within each, the closest architecture comes first,
    /// and its `a` code before its other code.
    pub fn cubins_for(&self, gpu: Target) -> impl Iterator<Item = Result<Image, Error>> {
        let mut fitting: Vec<_> = self
            .of_kind(Kind::Cubin)
            .filter_map(|entry| Some((entry.target.filter(|t| t.runs_on(gpu))?, entry)))
            .collect();
        fitting
            .sort_by_key(|(target, _)| (Reverse(target.sm), target.suffix != Suffix::Architecture));
        let (mut fitting, mut postponed) = (fitting.into_iter(), VecDeque::new());
        let is_relocatable =
            |image: &Image| Cubin::parse(&image.bytes).is_ok_and(|cubin| cubin.is_relocatable());
        std::iter::from_fn(move || {
            for (_, entry) in fitting.by_ref() {
                match self.image(entry) {
                    Ok(image) if is_relocatable(&image) => postponed.push_back(entry),
                    image => return Some(image),
                }
            }
            postponed.pop_front().map(|entry| self.image(entry))
        })
    }

    /// Unpacks and checks one cubin.
    pub fn image(&self, entry: &Entry) -> Result<Image, Error> {
        let mut unpacker = Unpacker::default();
        let cubin = unpacker.unpack(self, entry).and_then(Cubin::parse);
        Ok(Image {
            bytes: cubin.map_err(|error| error.inside(entry))?.bytes().to_vec(),
            entry: entry.clone(),
        })
    }

    /// An entry's bytes as they lie in the file, compressed or not.
    pub fn stored(&self, entry: &Entry) -> Result<Vec<u8>, Error> {
        check_size(entry.stored_bytes)?;
        self.whole().after(entry.offset).head(entry.stored_bytes)
    }

    /// What the file holds, as a clause for an error about code that is not there: such as
    /// `it holds cubins for sm_80, sm_90`, or that it holds only PTX and how to get a cubin.
    pub fn summary(&self) -> String {
        let targets = |kind| {
            let targets: BTreeSet<_> = self.of_kind(kind).filter_map(|e| e.target).collect();
            let names: Vec<_> = targets.iter().map(Target::to_string).collect();
            Some(names.join(", ")).filter(|names| !names.is_empty())
        };
        match (targets(Kind::Cubin), targets(Kind::Ptx), targets(Kind::Lto)) {
            (Some(cubins), None, _) => format!("it holds cubins for {cubins}"),
            (Some(cubins), Some(ptx), _) => {
                format!("it holds cubins for {cubins}, and PTX for {ptx}")
            }
            (None, Some(ptx), lto) => format!(
                "it holds only PTX (for {ptx}){} and no machine code; to get a cubin, build with \
                 `nvcc -cubin -arch=sm_XX`, or extract the PTX with `cuobjdump -xptx all` and \
                 run `ptxas -arch=sm_XX` on it",
                lto.map_or("", |_| ", LTO IR")
            ),
            (None, None, Some(lto)) => format!(
                "it holds only LTO IR (for {lto}) and no machine code; to get a cubin, link it \
                 with `nvcc -dlto -dlink -cubin -arch=sm_XX`"
            ),
            (None, None, None) => "it holds no GPU code".into(),
        }
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.kind == kind)
    }

    fn of_file(path: &Path) -> Result<Container<'static>, Error> {
        // Opening a pipe would wait for its writer, so this comes first.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Error::Unrecognised("it is a directory, pipe or device"));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(Error::TooLarge {
                what: "a file",
                size: metadata.len(),
                limit: MAX_FILE_BYTES,
            });
        }
        let source = Source::File(File::open(path)?);
        Ok(Container::of_source(source, metadata.len()))
    }

    fn of_bytes(bytes: &'a [u8]) -> Container<'a> {
        Container::of_source(Source::Memory(bytes), bytes.len() as u64)
    }

    pub(crate) fn of_source(source: Source<'a>, length: u64) -> Container<'a> {
        let entries = Vec::new();
        Container {
            source,
            length,
            entries,
        }
    }

    pub(crate) fn whole(&self) -> Window<'_> {
        Window {
            source: &self.source,
            start: 0,
            length: self.length,
        }
    }

    pub(crate) fn list(self) -> Result<Container<'a>, Error> {
        let mut entries = Vec::new();
        host::list_file(self.whole(), &mut entries)?;
        Ok(self.numbered(entries))
    }

    pub(crate) fn list_and_search(self) -> Result<Container<'a>, Error> {
        let mut entries = Vec::new();
        let unrecognised = match host::list_file(self.whole(), &mut entries) {
            Ok(()) => None,
            Err(error @ Error::Unrecognised(_)) => Some(error),
            Err(error) => return Err(error),
        };
        entries.extend(search::search(self.whole(), &entries)?);
        match unrecognised {
            Some(error) if entries.is_empty() => Err(error),
            _ => Ok(self.numbered(entries)),
        }
    }

    pub(crate) fn numbered(self, mut entries: Vec<Entry>) -> Container<'a> {
        let mut counts = HashMap::new();
        for entry in &mut entries {
            let count = counts.entry(entry.kind).or_default();
            *count += 1;
            entry.number = *count;
        }
        Container { entries, ..self }
    }
}
