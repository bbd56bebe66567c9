//! Flipping each bit of a word and reading what nvdisasm prints.

use std::iter;

use flipper_base::error::{Error, Result};
use flipper_base::text::ranges;
use flipper_sass::{Bit, Form, Offset, Table, Target, Word};
use serde::{Deserialize, Serialize};

use super::nvdisasm::{Nvdisasm, Placed};
use crate::listing;

/// The 128 flips of one word.
#[derive(Serialize)]
pub struct Map {
    pub word: String,
    /// The word's own text, as at address 0.
    pub text: String,
    pub bits: Vec<BitFlip>,
}

/// What flipping one bit does to a word's text.
#[derive(Serialize)]
pub struct BitFlip {
    pub bit: u8,
    pub field: Option<String>,
    pub result: Disassembly,
    /// The flipped word's text, as at address 0.
    pub text: Option<String>,
}

/// What the disassembler makes of a flipped word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disassembly {
    Changed,
    Unchanged,
    Illegal,
}

impl Disassembly {
    /// From the texts before and after the flip. An illegal word has none.
    pub fn of(before: &str, after: Option<&str>) -> Disassembly {
        match after {
            None => Disassembly::Illegal,
            Some(after) if after == before => Disassembly::Unchanged,
            Some(_) => Disassembly::Changed,
        }
    }
}

/// Maps each of `words`, all in one batch.
pub fn map(tool: &Nvdisasm, target: Target, words: &[Word]) -> Result<Vec<Map>> {
    let with_flips =
        |&word: &Word| iter::once(word).chain(Bit::all().map(move |bit| word.flip(bit)));
    let at_zero = |word| Placed {
        offset: Offset(0),
        word,
    };
    let asked = Vec::from_iter(words.iter().flat_map(with_flips).map(at_zero));
    let mut texts = tool.read(target, &asked)?.into_iter();
    let table = Table::for_target(target).unwrap_or(Table::opaque(target));
    let mut maps = Vec::new();
    for &word in words {
        let original = texts
            .next()
            .flatten()
            .ok_or_else(|| Error::usage(format!("0x{word} is itself illegal on {target}")))?;
        let bits = Bit::all().zip(&mut texts).map(|(bit, text)| BitFlip {
            bit: bit.number(),
            field: field_of(&table, word, bit, &original, text.as_deref()),
            result: Disassembly::of(&original, text.as_deref()),
            text,
        });
        maps.push(Map {
            word: format!("0x{word}"),
            bits: bits.collect(),
            text: original,
        });
    }
    Ok(maps)
}

/// The field that holds a bit: its name in flipper's table, or else the part of the text that the
/// flip changes.
pub fn field_of(
    table: &Table,
    word: Word,
    bit: Bit,
    before: &str,
    after: Option<&str>,
) -> Option<String> {
    let named = field_name(table, word, bit).map(str::to_owned);
    named.or_else(|| changed_part(before, after?))
}

/// The name that flipper's table has for the place of `bit` in `word`.
pub fn field_name(table: &Table, word: Word, bit: Bit) -> Option<&'static str> {
    if Form::CODE.contains(bit) || Form::UNIFORM.contains(bit) {
        return Some("opcode");
    }
    let field = table.fields(word).find(|field| field.bits.contains(bit));
    field.map(|field| field.name)
}

/// The first part in which two texts differ: `opcode`, `modifier` or `operand N`.
fn changed_part(before: &str, after: &str) -> Option<String> {
    if listing::opcode(before) != listing::opcode(after) {
        return Some("opcode".into());
    }
    let parts = |text: &str| -> Vec<String> {
        let name = listing::mnemonic(text);
        let operands = text
            .split_once(name)
            .map_or("", |(_, rest)| rest)
            .split(',');
        std::iter::once(name)
            .chain(operands)
            .map(str::to_owned)
            .collect()
    };
    let (before, after) = (parts(before), parts(after));
    match (0..before.len().max(after.len())).find(|&at| before.get(at) != after.get(at))? {
        0 => Some("modifier".into()),
        number => Some(format!("operand {number}")),
    }
}

impl Map {
    /// The columns of [`Map::rows`].
    pub const HEADER: [&str; 5] = ["Bits", "Field", "Illegal", "No change", "First change"];

    /// One row for each run of bits that belong to the same field.
    pub fn rows(&self) -> Vec<[String; 5]> {
        let runs = self.bits.chunk_by(|a, b| a.field == b.field);
        runs.map(|run| {
            let with = |reading| run.iter().filter(move |flip| flip.result == reading);
            let first_change = with(Disassembly::Changed).next();
            [
                ranges(run.iter().map(|flip| flip.bit)),
                run[0].field.clone().unwrap_or("unknown".into()),
                ranges(with(Disassembly::Illegal).map(|flip| flip.bit)),
                ranges(with(Disassembly::Unchanged).map(|flip| flip.bit)),
                first_change.map_or(String::new(), |flip| {
                    format!(
                        "{}: `{}`",
                        flip.bit,
                        flip.text.as_deref().unwrap_or_default()
                    )
                }),
            ]
        })
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changed_part_of_a_text_is_named() {
        let part = |after| changed_part("@P0 FADD R1, R2, R3", after);
        assert_eq!(part("@P0 FMUL R1, R2, R3").unwrap(), "opcode");
        assert_eq!(part("@P0 FADD.FTZ R1, R2, R3").unwrap(), "modifier");
        assert_eq!(part("@P0 FADD R1, -R2, R3").unwrap(), "operand 2");
        assert_eq!(part("@P0 FADD R1, R2, R3"), None);
    }
}
