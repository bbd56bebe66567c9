//! Writing a patched copy of a cubin, or of a file that holds cubins.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;

use flipper_base::error::{Error, Result};
use flipper_base::file::Draft;
use flipper_base::parallel;
use flipper_cubin::{Code, Entry, Fate, MAX_CUBIN_BYTES, Splice, Unpacker};
use flipper_sass::{Offset, Table, Target, Word};
use serde::Serialize;

use super::Input;
use super::diff::ChangedWord;
use super::filter::{Filter, undecided_warning};
use super::other_copies::{self, Patched};
use super::site::{Function, SiteId};
use super::source::LineTable;
use crate::edit::Edit;
use crate::{cupy, listing, sync};

const MB: u64 = 1_000_000;
/// This much code takes about a second to patch.
const LARGE_BYTES: u64 = 32 * MB;

/// A way to change each selected word.
pub trait Rewrite: Sync {
    /// The words of one function to change, if not those that the filter selects.
    fn choose(&self, _: &Entry, _: &Table, _: &Code<'_>) -> Option<Vec<(Offset, Word)>> {
        None
    }

    /// Whether a convergence barrier's other instructions are changed along with a selected one.
    fn takes_regions(&self) -> bool {
        false
    }

    /// The new word, or why there can be none.
    fn rewrite(&self, table: &Table, word: Word, offset: Offset) -> Result<Word, String>;
}

impl Rewrite for Edit {
    fn takes_regions(&self) -> bool {
        *self == Edit::Off
    }

    fn rewrite(&self, table: &Table, word: Word, offset: Offset) -> Result<Word, String> {
        self.apply(table, word, offset)
    }
}

/// What to patch, and how.
pub struct PatchRequest<'a> {
    pub filter: &'a Filter,
    pub edit: &'a dyn Rewrite,
    /// Whether a file at the output's path may be replaced.
    pub overwrite: bool,
    /// Whether to make room by leaving out other architectures before compressing harder.
    pub evict_first: bool,
}

/// What a patch did.
#[derive(Default, Serialize)]
pub struct Report {
    /// The selected instructions. Those that held the new value already are not among the changes.
    pub selected: Vec<SiteId>,
    pub changes: Vec<ChangedWord>,
    /// Entries that the driver could have loaded in place of a patched cubin.
    pub removed: Vec<String>,
    /// Entries that were compressed harder to make room.
    pub recompressed: Vec<String>,
    /// Cubins for other architectures that were left out to make room.
    pub evicted: Vec<String>,
    pub warnings: BTreeSet<String>,
    #[serde(skip)]
    kernels: usize,
    #[serde(skip)]
    undecided: usize,
}

impl PatchRequest<'_> {
    /// Writes a copy of `input` with the edit made, of the same size. It appears whole or not at all.
    pub fn write(&self, input: &Input<'_>, output: &Path) -> Result<Report> {
        self.attempt(input, output)?
    }

    /// Like [`Patch::write`], but the error for selecting nothing is the inner one.
    pub fn attempt(&self, input: &Input<'_>, output: &Path) -> Result<Result<Report>> {
        self.filter.require_cubin(input)?;
        self.check_output(input.path, output)?;
        let failed = |error: io::Error| Error::file(output, error);
        let mut copy = copy_of(input.path, output)?;
        let wanted = |group: &&[Entry]| group.iter().any(|entry| self.filter.takes_cubin(entry));
        let (groups, passed): (Vec<_>, Vec<_>) = input.container.groups().partition(wanted);
        let mut report = Report::default();
        let gpu = self.filter.gpu.or(self.filter.arch);
        let unpatched = passed
            .iter()
            .filter(|group| !group[0].is_unlinked_copy)
            .filter_map(|group| group.iter().find(|entry| other_copies::serves(entry, gpu)));
        if let (unpatched @ [first, ..], []) =
            (&Vec::from_iter(unpatched)[..], &self.filter.sites[..])
        {
            report.warn(format!(
                "{} of the fatbins hold no cubin to patch but other code that the GPU can load, such as {first}",
                unpatched.len()
            ));
        }
        let is_sealed = cupy::is_sealed(copy.file()).map_err(failed)?;
        let mut progress = Progress::over(&groups, self.filter);
        let work = |unpacker: &mut Unpacker, group: &&[Entry]| self.fatbin(input, unpacker, group);
        parallel::in_order(&groups, work, |(part, splice)| {
            report.add(part);
            progress.advance();
            copy.file()
                .write_all_at(&splice.bytes, splice.offset)
                .map_err(failed)
        })?;
        if report.selected.is_empty() {
            return Ok(Err(self.filter.nothing_matches(input, report.kernels)));
        }
        if let Some(id) = self
            .filter
            .sites
            .iter()
            .find(|id| !report.selected.contains(id))
        {
            return Err(Error::usage(format!(
                "site {id} is not there, or does not meet the other conditions"
            ))
            .within(input.path.display()));
        }
        report.warnings.extend(undecided_warning(report.undecided));
        if report.changes.is_empty() {
            report.warn("the edit changes nothing, so the copy is identical");
        } else if report
            .changes
            .iter()
            .all(|change| change.function.is_unlinked_copy)
        {
            report.warn("only unlinked copies of linked code were patched, which the driver never loads; choose with --linked");
        }
        if is_sealed {
            cupy::seal(copy.file()).map_err(failed)?;
        }
        copy.file().sync_all().map_err(failed)?;
        match self.overwrite {
            true => copy.replace()?,
            false => copy.create()?,
        }
        Ok(Ok(report))
    }

    fn check_output(&self, input: &Path, output: &Path) -> Result<()> {
        let Ok(existing) = fs::metadata(output) else {
            return Ok(());
        };
        let identity = |file: &fs::Metadata| (file.dev(), file.ino());
        let problem =
            if fs::metadata(input).is_ok_and(|source| identity(&source) == identity(&existing)) {
                "it is the input, which is never changed"
            } else if !existing.is_file() {
                "it is a directory, pipe or device"
            } else if !self.overwrite {
                "it exists; pass --force to replace it"
            } else {
                return Ok(());
            };
        Err(Error::usage(problem).within(output.display()))
    }

    fn fatbin(
        &self,
        input: &Input<'_>,
        unpacker: &mut Unpacker,
        group: &[Entry],
    ) -> Result<(Report, Splice)> {
        let mut report = Report::default();
        let mut fates = vec![Fate::Keep; group.len()];
        let mut patched = Patched::default();
        for (entry, fate) in group.iter().zip(&mut fates) {
            if self.filter.takes_cubin(entry)
                && let Some(bytes) = self.cubin(input, unpacker, entry, &mut report)?
            {
                *fate = Fate::Replace(bytes);
                patched.gpus.extend(self.filter.gpu.or(entry.target));
            }
        }
        let Some(first) = fates
            .iter()
            .position(|fate| matches!(fate, Fate::Replace(_)))
        else {
            return Ok((report, Splice::default()));
        };
        patched.functions.extend(
            report
                .changes
                .iter()
                .map(|change| change.function.mangled.clone()),
        );
        patched.remove_rivals(input, unpacker, group, &mut fates)?;
        let removed = group
            .iter()
            .zip(&fates)
            .filter(|(_, fate)| matches!(fate, Fate::Remove));
        report
            .removed
            .extend(removed.map(|(entry, _)| entry.to_string()));
        if self.filter.gpu.is_none() {
            for Target { sm, .. } in other_copies::preferred(group, &fates) {
                report.warn(format!(
                    "an sm_{sm} GPU loads its own cubins, which are not patched; `--gpu sm_{sm}` patches for it"
                ));
            }
        }
        if group[first].size() > LARGE_BYTES {
            log::info!("Compressing {}", group[first]);
        }
        let splice = input.container.splice_as(group, &fates, self.evict_first);
        let splice = splice.map_err(|error| input.fault(&group[first], error))?;
        report
            .recompressed
            .extend(splice.recompressed.iter().map(Entry::to_string));
        report
            .evicted
            .extend(splice.evicted.iter().map(Entry::to_string));
        Ok((report, splice))
    }

    /// The cubin's patched bytes, if the edit changes any.
    fn cubin(
        &self,
        input: &Input<'_>,
        unpacker: &mut Unpacker,
        entry: &Entry,
        report: &mut Report,
    ) -> Result<Option<Vec<u8>>> {
        if entry.size() > LARGE_BYTES {
            log::info!("Patching {entry}, {} MB", entry.size() / MB);
        }
        let cubin = input.cubin(unpacker, entry)?;
        let target = cubin.target();
        let table = Table::for_target(target).ok_or_else(|| {
            input.fault(
                entry,
                format!("flipper cannot patch {target} code; choose other code with --arch"),
            )
        })?;
        let (mut image, line_table) = (None, LineTable::new(&cubin));
        let sections = cubin.code().map_err(|error| input.fault(entry, error))?;
        for code in sections
            .iter()
            .filter(|code| self.filter.takes_kernel(code))
        {
            report.kernels += 1;
            report.undecided += self.filter.undecided(&table, code);
            let lines = line_table.of(code.section);
            let chosen = self.edit.choose(entry, &table, code);
            let mut sites =
                chosen.unwrap_or_else(|| self.filter.words(entry, &table, code, &lines));
            if sites.is_empty() {
                continue;
            }
            if self.edit.takes_regions() {
                sites = sync::with_regions(&table, code, &sites);
            }
            let function = Arc::new(Function::new(entry, target, code, lines));
            for (offset, before) in sites {
                report.selected.push(function.id(offset));
                let after = self
                    .edit
                    .rewrite(&table, before, offset)
                    .map_err(|reason| {
                        Error::usage(reason)
                            .within(&function)
                            .within(input.place(entry))
                    })?;
                if after == before {
                    continue;
                }
                let image = image.get_or_insert_with(|| cubin.bytes().to_vec());
                image[code.file_offset + offset.0 as usize..][..Word::BYTES]
                    .copy_from_slice(&after.to_bytes());
                report
                    .changes
                    .push(ChangedWord::new(&function, &table, offset, before, after));
                if listing::decoded(&table, after, offset).is_none() {
                    report.warn("flipper cannot tell whether some of the new words are legal; check them with nvdisasm");
                }
            }
        }
        if image.is_some() && cubin.is_relocatable() && !entry.is_unlinked_copy {
            report.warn("relocatable code was patched, and linking can undo the patch; patch the linked file instead");
        }
        if image.is_some() && !table.is_validated() {
            report.warn(format!(
                "{target} is unvalidated, and was patched by its family's table"
            ));
        }
        Ok(image)
    }
}

impl Report {
    fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.insert(warning.into());
    }

    fn add(&mut self, part: Report) {
        self.selected.extend(part.selected);
        self.changes.extend(part.changes);
        self.removed.extend(part.removed);
        self.recompressed.extend(part.recompressed);
        self.evicted.extend(part.evicted);
        self.warnings.extend(part.warnings);
        self.kernels += part.kernels;
        self.undecided += part.undecided;
    }
}

/// Says how far a large patch has come, in lines that a log file can take too.
struct Progress {
    /// The unpacked bytes of each fatbin that is still to come.
    sizes: std::vec::IntoIter<u64>,
    done: u64,
    total: u64,
}

impl Progress {
    fn over(fatbins: &[&[Entry]], filter: &Filter) -> Progress {
        let sizes = Vec::from_iter(fatbins.iter().map(|entries| {
            let taken = entries.iter().filter(|entry| filter.takes_cubin(entry));
            taken.map(|entry| entry.size().min(MAX_CUBIN_BYTES)).sum()
        }));
        Progress {
            total: sizes.iter().sum(),
            sizes: sizes.into_iter(),
            done: 0,
        }
    }

    fn advance(&mut self) {
        let before = self.done;
        self.done += self.sizes.next().unwrap_or(0);
        let step = LARGE_BYTES.max(self.total / 10);
        if self.done / step > before / step {
            log::info!(
                "{} of {} MB of cubins done",
                self.done / MB,
                self.total / MB
            );
        }
    }
}

/// A draft of `output` with the bytes and permissions of `input`.
fn copy_of(input: &Path, output: &Path) -> Result<Draft> {
    let unread = |error| Error::file(input, error);
    let mut source = File::open(input).map_err(unread)?;
    let mode = source.metadata().map_err(unread)?.mode() & 0o777 | 0o200;
    let mut copy = Draft::with_mode(output, mode)?;
    io::copy(&mut source, copy.file()).map_err(|error| Error::file(output, error))?;
    Ok(copy)
}
