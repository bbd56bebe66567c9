//! Flipping each bit of a word and reading what nvdisasm prints.

use flipper_base::error::{Error, Result};
use flipper_sass::{Bit, Form, Offset, Table, Target, Word};
use serde::Serialize;

use super::nvdisasm::{Nvdisasm, is_invalid};
use crate::listing;

/// The 128 flips of one word.
#[derive(Serialize)]
pub struct Map {
    pub word: String,
    /// The word's own text, as at address 0.
    pub text: String,
    pub bits: Vec<Flip>,
}

/// What flipping one bit does.
#[derive(Serialize)]
pub struct Flip {
    pub bit: u8,
    /// The field in flipper's table, or else the part of the text that the bit changes.
    pub field: Option<String>,
    pub result: Outcome,
    /// The flipped word's text, as at address 0.
    pub text: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Changed,
    Unchanged,
    Illegal,
}

/// Maps each of `words`, all in one batch.
pub fn map(tool: &Nvdisasm, target: Target, words: &[Word]) -> Result<Vec<Map>> {
    let with_flips =
        |&word: &Word| std::iter::once(word).chain(Bit::all().map(move |b| word.flip(b)));
    let twice: Vec<Word> = words
        .iter()
        .flat_map(with_flips)
        .flat_map(|w| [w, w])
        .collect();
    let texts = tool.disassemble(target, &twice)?;
    let mut texts = texts.chunks(2).enumerate().map(|(index, pair)| {
        let text = at_zero(
            pair[0].as_ref()?,
            pair[1].as_ref()?,
            Offset::of_index(2 * index),
        );
        Some(text).filter(|text| !is_invalid(text))
    });
    let table = Table::for_target(target);
    let mut maps = Vec::new();
    for &word in words {
        let original = texts
            .next()
            .flatten()
            .ok_or_else(|| Error::usage(format!("0x{word} is itself illegal on {target}")))?;
        let bits = Bit::all().zip(&mut texts).map(|(bit, text)| Flip {
            bit: bit.number(),
            field: table
                .and_then(|table| field_name(&table, word, bit).map(str::to_owned))
                .or_else(|| changed_part(&original, text.as_ref()?)),
            result: match &text {
                None => Outcome::Illegal,
                Some(text) if *text == original => Outcome::Unchanged,
                Some(_) => Outcome::Changed,
            },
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

/// The name that flipper's table has for the place of `bit` in `word`.
pub fn field_name(table: &Table, word: Word, bit: Bit) -> Option<&'static str> {
    if Form::CODE.contains(bit) || Form::UNIFORM.contains(bit) {
        return Some("opcode");
    }
    let field = table.fields(word).find(|field| field.bits.contains(bit));
    field.map(|field| field.name)
}

/// A word's text as at address 0, from its text at `offset` and at the next address. What differs
/// between those two is an address.
fn at_zero(here: &str, next: &str, offset: Offset) -> String {
    let rebased = here.split(' ').zip(next.split(' ')).map(|(part, moved)| {
        let address = i128::from_str_radix(&part.replacen("0x", "", 1), 16).ok();
        match address
            .filter(|_| part != moved)
            .map(|at| at - i128::from(offset.0))
        {
            Some(address @ ..0) => format!("-{:#x}", -address),
            Some(address) => format!("{address:#x}"),
            None => part.to_owned(),
        }
    });
    rebased.collect::<Vec<_>>().join(" ")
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
            let with = |outcome| run.iter().filter(move |flip| flip.result == outcome);
            let first_change = with(Outcome::Changed).next();
            [
                ranges(run.iter().map(|flip| flip.bit)),
                run[0].field.clone().unwrap_or("unknown".into()),
                ranges(with(Outcome::Illegal).map(|flip| flip.bit)),
                ranges(with(Outcome::Unchanged).map(|flip| flip.bit)),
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

/// Rising bit numbers as half-open ranges, such as `0, 5..8`.
fn ranges(bits: impl Iterator<Item = u8>) -> String {
    let bits: Vec<u8> = bits.collect();
    let runs = bits.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}..{}", last + 1),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_are_moved_to_zero() {
        let moved = |here, next| at_zero(here, next, Offset(0x40));
        assert_eq!(moved("BSSY B0, 0x60", "BSSY B0, 0x70"), "BSSY B0, 0x20");
        assert_eq!(moved("BRA 0x10", "BRA 0x20"), "BRA -0x30");
        assert_eq!(moved("BRA -0x10", "BRA 0x0"), "BRA -0x50");
        assert_eq!(moved("MOV R1, 0x60", "MOV R1, 0x60"), "MOV R1, 0x60");
    }

    #[test]
    fn the_changed_part_of_a_text_is_named() {
        let part = |after| changed_part("@P0 FADD R1, R2, R3", after);
        assert_eq!(part("@P0 FMUL R1, R2, R3").unwrap(), "opcode");
        assert_eq!(part("@P0 FADD.FTZ R1, R2, R3").unwrap(), "modifier");
        assert_eq!(part("@P0 FADD R1, -R2, R3").unwrap(), "operand 2");
        assert_eq!(part("@P0 FADD R1, R2, R3"), None);
    }

    #[test]
    fn ranges_are_half_open() {
        assert_eq!(
            ranges([0, 5, 6, 7, 126, 127].into_iter()),
            "0, 5..8, 126..128"
        );
    }
}
