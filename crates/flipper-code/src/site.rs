//! One instruction of a file: its id, and what is reported about it.

use std::fmt;
use std::str::FromStr;

use flipper_cubin::{Code, Entry};
use flipper_sass::{Offset, Suffix, Table, Target, Word, op};
use serde::{Serialize, Serializer};

use super::names;
use super::source::{Source, SourceLines};
use crate::listing;
use crate::select::{self, Family};

/// Such as `c3.s12.0x1a0`: the file's third cubin, its section 12, and the offset in that.
///
/// Names are not unique even within a cubin, so an id holds none. No filter changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteId {
    pub cubin: usize,
    pub section: usize,
    pub offset: Offset,
}

impl fmt::Display for SiteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!(
            "c{}.s{}.{}",
            self.cubin, self.section, self.offset
        ))
    }
}

impl Serialize for SiteId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for SiteId {
    type Err = String;

    fn from_str(text: &str) -> Result<SiteId, String> {
        let parse = || {
            let (cubin, rest) = text.strip_prefix('c')?.split_once(".s")?;
            let (section, offset) = rest.split_once('.')?;
            Some(SiteId {
                cubin: cubin.parse().ok()?,
                section: section.parse().ok()?,
                offset: select::offset(offset).ok()?,
            })
        };
        parse()
            .ok_or("a site's id is like c3.s12.0x1a0, as `flipper scan --sites` prints it".into())
    }
}

/// A target's name as in cuobjdump's "code for" lines, which leave out the `f`.
pub fn target_name(target: Target) -> String {
    match target.suffix {
        Suffix::Family => Target::new(target.sm).to_string(),
        _ => target.to_string(),
    }
}

/// A code section, as reports name it.
#[derive(Serialize)]
pub struct Function {
    pub target: String,
    pub cubin: usize,
    pub section: usize,
    /// The archive member and host section that hold the cubin.
    pub place: String,
    /// Whether that cubin is an unlinked copy of linked code.
    #[serde(skip)]
    pub is_unlinked_copy: bool,
    /// The demangled name.
    pub kernel: String,
    pub mangled: String,
    #[serde(skip)]
    pub lines: SourceLines,
}

impl Function {
    pub fn new(entry: &Entry, target: Target, code: &Code<'_>, lines: SourceLines) -> Function {
        Function {
            target: target_name(target),
            cubin: entry.number,
            section: code.section,
            place: entry.place.to_string(),
            is_unlinked_copy: entry.is_unlinked_copy,
            kernel: names::demangle(code.name),
            mangled: code.name.to_owned(),
            lines,
        }
    }

    pub fn id(&self, offset: Offset) -> SiteId {
        SiteId {
            cubin: self.cubin,
            section: self.section,
            offset,
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}{}",
            self.target,
            flipper_base::text::printable(&self.kernel),
            if self.is_unlinked_copy {
                " (unlinked copy)"
            } else {
                ""
            }
        )
    }
}

/// An instruction with the function that holds it.
#[derive(Serialize)]
pub struct ListedSite<'a> {
    pub id: SiteId,
    #[serde(flatten)]
    pub function: &'a Function,
    pub offset: u32,
    pub mnemonic: String,
    pub family: Option<&'static str>,
    pub text: String,
    pub word: String,
    /// Why the encoding is illegal.
    pub illegal: Option<String>,
    pub source: Source,
}

impl<'a> ListedSite<'a> {
    pub fn new(
        function: &'a Function,
        table: &Table,
        offset: Offset,
        word: Word,
    ) -> ListedSite<'a> {
        let control = table.decode(word, offset);
        ListedSite {
            id: function.id(offset),
            function,
            offset: offset.0,
            mnemonic: mnemonic(table, word, offset),
            family: Family::of(table, word).map(Family::name),
            text: listing::text(table, word, offset),
            word: format!("0x{word}"),
            illegal: control.and_then(|control| control.illegal()),
            source: function.lines.at(offset),
        }
    }
}

/// The name under which an instruction is counted.
pub fn mnemonic(table: &Table, word: Word, offset: Offset) -> String {
    if let Some(control) = table.decode(word, offset) {
        return control.mnemonic();
    }
    let text = listing::decoded(table, word, offset);
    let name = || op::mnemonic(table.target(), word);
    let mnemonic = text.as_deref().map(listing::mnemonic).or_else(name);
    mnemonic.unwrap_or("(other)").to_owned()
}
