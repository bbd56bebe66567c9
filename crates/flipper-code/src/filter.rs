//! Which cubins, kernels and instructions of a file a command works on.

use flipper_base::error::{Error, Result};
use flipper_cubin::{Code, Entry, Kind};
use flipper_sass::{Offset, Suffix, Table, Target, Word};

use super::Input;
use super::names::Pattern;
use super::site::SiteId;
use super::source::{NEEDS_LINES, SourceLines};
use crate::select::Selector;

/// Conditions that must all hold. With none, it is every control instruction of the file.
#[derive(Default)]
pub struct Filter {
    /// The target that a cubin is built for.
    pub arch: Option<Target>,
    /// An architecture on which a cubin loads.
    pub gpu: Option<Target>,
    /// Whether to leave out the unlinked copies of linked code.
    pub linked: bool,
    pub kernels: Vec<Pattern>,
    pub select: Option<Selector>,
    pub sites: Vec<SiteId>,
    /// Only the cubins with these numbers, which saves unpacking the rest.
    pub cubins: Vec<usize>,
}

/// Says that a selection may be short by `count` instructions.
pub fn undecided_warning(count: usize) -> Option<String> {
    (count > 0).then(|| format!("{count} instructions that flipper cannot decode were not held against `opcode` or `matches`"))
}

impl Filter {
    /// Whether the entry is a cubin that the conditions allow.
    pub fn takes_cubin(&self, entry: &Entry) -> bool {
        let built_for = |arch: Target| {
            let target = entry.target.filter(|target| target.sm == arch.sm);
            target.is_some_and(|target| [Suffix::None, target.suffix].contains(&arch.suffix))
        };
        entry.kind == Kind::Cubin
            && !(self.linked && entry.is_unlinked_copy)
            && (self.cubins.is_empty() || self.cubins.contains(&entry.number))
            && self.arch.is_none_or(built_for)
            && self
                .gpu
                .is_none_or(|gpu| entry.target.is_some_and(|target| target.runs_on(gpu)))
            && (self.sites.is_empty() || self.sites.iter().any(|id| id.cubin == entry.number))
    }

    pub fn takes_kernel(&self, code: &Code<'_>) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|name| name.matches(code.name))
    }

    /// Whether single instructions are asked for.
    pub fn picks_instructions(&self) -> bool {
        self.select.is_some() || !self.sites.is_empty()
    }

    /// The chosen instructions of one code section.
    pub fn words(
        &self,
        entry: &Entry,
        table: &Table,
        code: &Code<'_>,
        lines: &SourceLines,
    ) -> Vec<(Offset, Word)> {
        let (cubin, section) = (entry.number, code.section);
        let is_named = |offset| {
            self.sites.contains(&SiteId {
                cubin,
                section,
                offset,
            })
        };
        let mut chosen = match &self.select {
            Some(select) => select.sites_with(table, code.bytes, &code.indirect_branches(), lines),
            None if self.sites.is_empty() => Selector::default().sites(table, code.bytes),
            None => Word::all(code.bytes).map(|(offset, _)| offset).collect(),
        };
        chosen.retain(|&offset| self.sites.is_empty() || is_named(offset));
        let word = |offset| Some((offset, Word::at(code.bytes, offset)?));
        chosen.into_iter().filter_map(word).collect()
    }

    /// How many instructions of one code section the selector cannot judge.
    pub fn undecided(&self, table: &Table, code: &Code<'_>) -> usize {
        self.select
            .as_ref()
            .map_or(0, |select| select.undecided(table, code.bytes))
    }

    /// An error unless the file has a cubin that the conditions allow.
    pub fn require_cubin(&self, input: &Input<'_>) -> Result<()> {
        let (entries, summary) = (input.container.entries(), || input.container.summary());
        if entries.iter().any(|entry| self.takes_cubin(entry)) {
            Ok(())
        } else if entries.iter().any(|entry| entry.kind == Kind::Cubin) {
            let message = format!("no cubin matches {}; {}", self.conditions(), summary());
            Err(Error::usage(message).within(input.path.display()))
        } else {
            Err(Error::file(input.path, summary()))
        }
    }

    /// The error for conditions that left `kernels` kernels and no instruction.
    pub fn nothing_matches(&self, input: &Input<'_>, kernels: usize) -> Error {
        let message = match kernels {
            0 => format!("no kernel matches {}", self.conditions()),
            _ if self.select.as_ref().is_some_and(Selector::reads_lines) => format!(
                "no instruction matches {} ({NEEDS_LINES})",
                self.conditions()
            ),
            _ => format!("no instruction matches {}", self.conditions()),
        };
        Error::usage(format!(
            "{message}; `flipper scan --sites` lists what there is"
        ))
        .within(input.path.display())
    }

    fn conditions(&self) -> String {
        let mut flags = Vec::new();
        flags.extend(self.arch.map(|arch| format!("--arch {arch}")));
        flags.extend(self.gpu.map(|gpu| format!("--gpu {gpu}")));
        flags.extend(self.linked.then(|| "--linked".into()));
        flags.extend(self.kernels.iter().map(|name| format!("--kernel {name}")));
        flags.extend(
            self.select
                .iter()
                .map(|select| format!("--select {select}")),
        );
        flags.extend(self.sites.iter().map(|id| format!("--site {id}")));
        format!("`{}`", flags.join(" "))
    }
}
