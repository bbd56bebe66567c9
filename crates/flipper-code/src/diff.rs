//! The instructions and fields in which two files differ.

use std::fmt;
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_base::pair::pair;
use flipper_base::parallel;
use flipper_cubin::{Code, Cubin, Entry, Kind, Unpacker};
use flipper_sass::{Bit, Field, Offset, Table, Target, Word};
use serde::Serialize;

use super::Input;
use super::names::demangle;
use super::site::{Function, SiteId};
use super::source::{LineTable, Source};
use crate::listing;

/// One instruction, before and after.
#[derive(Serialize)]
pub struct ChangedWord {
    pub id: SiteId,
    #[serde(flatten)]
    pub function: Arc<Function>,
    pub offset: u32,
    pub before: Instruction,
    pub after: Instruction,
    /// The words of `before` and `after`.
    #[serde(skip)]
    pub words: [Word; 2],
    pub bits: Vec<u8>,
    /// The fields that hold those bits, as far as flipper knows them.
    pub fields: Vec<FieldChange>,
    pub source: Source,
}

#[derive(Serialize)]
pub struct Instruction {
    pub text: String,
    pub word: String,
}

#[derive(Serialize)]
pub struct FieldChange {
    pub field: &'static str,
    pub before: String,
    pub after: String,
}

/// All that differs between two files.
#[derive(Default, Serialize)]
pub struct Diff {
    pub changes: Vec<ChangedWord>,
    /// What differs besides single instructions.
    pub other: Vec<String>,
}

impl ChangedWord {
    pub fn new(
        function: &Arc<Function>,
        table: &Table,
        offset: Offset,
        before: Word,
        after: Word,
    ) -> ChangedWord {
        let instruction = |word| Instruction {
            text: listing::text(table, word, offset),
            word: format!("0x{word}"),
        };
        let value = |field: &Field, word| {
            let value = field.get(word);
            field.value_name(value).unwrap_or_else(|| value.to_string())
        };
        let shared = table
            .fields(before)
            .filter(|field| table.fields(after).any(|other| other == *field));
        let changed = shared.filter(|field| field.get(before) != field.get(after));
        ChangedWord {
            id: function.id(offset),
            function: function.clone(),
            offset: offset.0,
            before: instruction(before),
            after: instruction(after),
            words: [before, after],
            bits: before.differences(after).map(Bit::number).collect(),
            fields: changed
                .map(|field| FieldChange {
                    field: field.name,
                    before: value(&field, before),
                    after: value(&field, after),
                })
                .collect(),
            source: function.lines.at(offset),
        }
    }
}

impl fmt::Display for ChangedWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:18} {}  ->  {}  (",
            self.id, self.before.text, self.after.text
        )?;
        for FieldChange {
            field,
            before,
            after,
        } in &self.fields
        {
            write!(f, "{field} {before} -> {after}; ")?;
        }
        let bits: Vec<String> = self.bits.iter().map(u8::to_string).collect();
        write!(
            f,
            "bit{} {}){}",
            if bits.len() == 1 { "" } else { "s" },
            bits.join(", "),
            self.source.after("  ")
        )
    }
}

/// The changes under a heading for each function.
pub fn describe(changes: &[ChangedWord]) -> String {
    let mut text = String::new();
    for run in changes.chunk_by(|a, b| Arc::ptr_eq(&a.function, &b.function)) {
        text += &format!("{}\n", run[0].function);
        text.extend(run.iter().map(|change| format!("  {change}\n")));
    }
    text
}

/// Compares the n-th entry for each target in one file with the n-th in the other. Ids are `a`'s.
pub fn diff(a: &Input<'_>, b: &Input<'_>, arch: Option<Target>) -> Result<Diff> {
    let entries = |input: &'_ Input<'_>| -> Vec<Entry> {
        let wanted =
            |entry: &&Entry| arch.is_none_or(|arch| entry.target.is_some_and(|t| t.sm == arch.sm));
        input
            .container
            .entries()
            .iter()
            .filter(wanted)
            .cloned()
            .collect()
    };
    let (in_a, in_b) = (entries(a), entries(b));
    let key = |entry: &Entry| {
        (
            entry.kind,
            entry.target.map(super::site::target_name),
            entry.size(),
        )
    };
    let (mut pairs, rest_a, rest_b) = pair(in_a, in_b, key);
    // A patch keeps a cubin's size, which pairs it rightly even if an earlier one was removed.
    let (rebuilt, only_a, only_b) = pair(rest_a, rest_b, |entry| (key(entry).0, key(entry).1));
    pairs.extend(rebuilt);
    pairs.sort_by_key(|(entry, _)| entry.offset);

    let mut all = Diff::default();
    let work = |(for_a, for_b): &mut (Unpacker, Unpacker), (old, new): &(Entry, Entry)| {
        let mut diff = Diff::default();
        if old.kind == Kind::Cubin {
            let cubins = [a.cubin(for_a, old)?, b.cubin(for_b, new)?];
            let code = [
                cubins[0].code().map_err(|error| a.fault(old, error))?,
                cubins[1].code().map_err(|error| b.fault(new, error))?,
            ];
            diff.compare(old, &cubins, code);
        } else if a
            .container
            .stored(old)
            .map_err(|error| a.fault(old, error))?
            != b.container
                .stored(new)
                .map_err(|error| b.fault(new, error))?
        {
            diff.other
                .push(format!("{old} is stored as different bytes"));
        }
        Ok(diff)
    };
    parallel::in_order(&pairs, work, |diff| {
        all.changes.extend(diff.changes);
        all.other.extend(diff.other);
        Ok(())
    })?;
    for (input, alone) in [(a, only_a), (b, only_b)] {
        all.other.extend(
            alone
                .iter()
                .map(|entry| format!("{entry} is only in {}", input.path.display())),
        );
    }
    Ok(all)
}

impl Diff {
    fn compare(&mut self, entry: &Entry, cubins: &[Cubin<'_>; 2], code: [Vec<Code<'_>>; 2]) {
        if cubins[0].bytes() == cubins[1].bytes() {
            return;
        }
        if without_code(&cubins[0], &code[0]) != without_code(&cubins[1], &code[1]) {
            self.other
                .push(format!("{entry} differs outside its instructions"));
        }
        let target = cubins[0].target();
        let [in_a, in_b] = code;
        let (pairs, only_a, only_b) = pair(in_a, in_b, |code| code.name);
        for (side, alone) in [("first", only_a), ("second", only_b)] {
            let names = alone.iter().map(|code| demangle(code.name));
            self.other
                .extend(names.map(|name| format!("{entry}: {name} is only in the {side} file")));
        }
        let lines = LineTable::new(&cubins[0]);
        for (old, new) in pairs.iter().filter(|(old, new)| old.bytes != new.bytes) {
            let function = Arc::new(Function::new(entry, target, old, lines.of(old.section)));
            let (sizes, name) = ((old.bytes.len(), new.bytes.len()), &function.kernel);
            let known = self.changes.len();
            if let Some(table) = Table::for_target(target).filter(|_| sizes.0 == sizes.1) {
                let words = Word::all(old.bytes).zip(Word::all(new.bytes));
                let changed = words.filter(|(old, new)| old != new);
                self.changes.extend(changed.map(|((at, old), (_, new))| {
                    ChangedWord::new(&function, &table, at, old, new)
                }));
            }
            if self.changes.len() == known {
                self.other.push(format!(
                    "{entry}: {name} differs ({} and {} bytes) and cannot be compared word by word",
                    sizes.0, sizes.1
                ));
            }
        }
    }
}

/// The cubin with its code zeroed, and without the padding that a fatbin adds.
fn without_code(cubin: &Cubin<'_>, code: &[Code<'_>]) -> Vec<u8> {
    let mut bytes = cubin.bytes().to_vec();
    for section in code {
        bytes[section.file_offset..][..section.bytes.len()].fill(0);
    }
    bytes.truncate(
        bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |last| last + 1),
    );
    bytes
}
