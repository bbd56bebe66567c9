//! Finding a word for a mnemonic.
//!
//! flipper knows every instruction's opcodes, but not where each keeps its modifiers. So it flips bits
//! one or two at a time, and keeps the word whose text comes nearest to the mnemonic.

use flipper_base::error::{Error, Result};
use flipper_base::text::printable;
use flipper_sass::{Offset, Table, Target, Word, op};

use super::named_words;
use super::nvdisasm::{Nvdisasm, Placed};
use crate::listing;

/// Unguarded, with a stall of 4 and no scoreboards.
const PLAIN: u128 = 0x000f_c800_0000_0000_0000_0000_0000_7000;
/// R4, R8 and R12 in the first three places for a register. A wide operand can start at each.
const REGISTERS: u128 = 4 << 16 | 8 << 24 | 12 << 32;
/// What many instructions have where they write no predicate, and read none.
const NO_PREDICATES: [u128; 5] = [0, 7 << 81, 7 << 87, 0x3f << 81, 0x3ff << 81];
/// Where modifiers lie.
const MODIFIER_BITS: std::ops::Range<u8> = 58..91;
const MOST_ROUNDS: usize = 4;

/// A word, and how far its text is from what is wanted. The fields sort the nearest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    missing_modifiers: usize,
    other_modifiers: usize,
    /// The place of its opcode among the instruction's.
    form: usize,
    text_length: usize,
    set_bits: u32,
    word: u128,
    text: String,
}

/// The plainest word with this mnemonic, such as `FADD` or `IMAD.WIDE.U32`.
pub fn example(tool: &Nvdisasm, target: Target, mnemonic: &str) -> Result<Word> {
    let wanted = printable(&mnemonic.trim().to_ascii_uppercase());
    let name = listing::opcode(&wanted);
    let controls = Table::for_target(target).map(|table| named_words(&table));
    let mut controls = controls.unwrap_or_default();
    controls.retain(|(known, _)| listing::opcode(known) == name);
    if !controls.is_empty() {
        return control(&controls, target, &wanted);
    }
    let opcodes = op::opcodes_named(target, name);
    if opcodes.is_empty() {
        return Err(Error::usage(format!(
            "{target} has no instruction {name}; give a mnemonic as nvdisasm prints it, or a word as 32 hex digits"
        )));
    }
    let mut starts = Vec::new();
    for (form, opcode) in opcodes.into_iter().enumerate() {
        let words = NO_PREDICATES.map(|predicates| opcode.0 | PLAIN | REGISTERS | predicates);
        starts.extend(words.map(|word| (form, word)));
    }
    let mut best: Option<Candidate> = None;
    for _ in 0..MOST_ROUNDS {
        let found = nearest(tool, target, &wanted, &starts)?;
        let Some(found) = found.filter(|found| best.as_ref().is_none_or(|best| found < best))
        else {
            break;
        };
        starts = vec![(found.form, found.word)];
        let is_exact = found.missing_modifiers + found.other_modifiers == 0;
        best = Some(found);
        if is_exact {
            break;
        }
    }
    match best {
        Some(best) if best.missing_modifiers == 0 => Ok(Word(best.word)),
        best => Err(Error::usage(format!(
            "flipper found no word for {wanted} on {target}{}. Give one as 32 hex digits",
            best.map_or(String::new(), |best| format!(
                "; the nearest is `{}`",
                best.text
            ))
        ))),
    }
}

fn control(known: &[(String, Word)], target: Target, wanted: &str) -> Result<Word> {
    let found = known.iter().find(|(name, _)| name == wanted);
    found.map(|&(_, word)| word).ok_or_else(|| {
        let names = Vec::from_iter(known.iter().map(|(name, _)| name.as_str()));
        Error::usage(format!(
            "{target} has no {wanted}, only {}",
            names.join(", ")
        ))
    })
}

/// The best among the words within two flips of a start. Each start comes with its form.
fn nearest(
    tool: &Nvdisasm,
    target: Target,
    wanted: &str,
    starts: &[(usize, u128)],
) -> Result<Option<Candidate>> {
    let pairs = MODIFIER_BITS
        .flat_map(|high| (MODIFIER_BITS.start..=high).map(move |low| 1 << high | 1 << low));
    let flips = Vec::from_iter(pairs.chain([0u128]));
    let tried = starts
        .iter()
        .flat_map(|&(form, word)| flips.iter().map(move |flip| (form, Word(word ^ flip))));
    let (forms, words): (Vec<usize>, Vec<Placed>) = tried
        .map(|(form, word)| {
            (
                form,
                Placed {
                    offset: Offset(0),
                    word,
                },
            )
        })
        .unzip();
    let texts = tool.read(target, &words)?;
    let modifiers =
        |mnemonic: &str| Vec::from_iter(mnemonic.split('.').skip(1).map(str::to_ascii_uppercase));
    let asked = modifiers(wanted);
    let candidates =
        forms
            .into_iter()
            .zip(words)
            .zip(texts)
            .filter_map(|((form, placed), text)| {
                let text = text.filter(|text| listing::opcode(text) == listing::opcode(wanted))?;
                let own = modifiers(listing::mnemonic(&text));
                let shared = shared_in_order(&asked, &own);
                Some(Candidate {
                    missing_modifiers: asked.len() - shared,
                    other_modifiers: own.len() - shared,
                    form,
                    text_length: text.len(),
                    set_bits: placed.word.0.count_ones(),
                    word: placed.word.0,
                    text,
                })
            });
    Ok(candidates.min())
}

/// How many of the modifiers that were asked for a text has. Their order counts, as in `F2F.F16.F32`.
fn shared_in_order(asked: &[String], own: &[String]) -> usize {
    let (mut rest, mut shared) = (own, 0);
    for name in asked {
        if let Some(place) = rest.iter().position(|other| other == name) {
            (rest, shared) = (&rest[place + 1..], shared + 1);
        }
    }
    shared
}
