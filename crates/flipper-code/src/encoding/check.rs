//! Holding flipper's tables against nvdisasm.

use flipper_base::error::Result;
use flipper_sass::{Bit, Bits, Field, Form, Offset, Opcode, Table, Target, Word};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use super::named_words;
use super::nvdisasm::{Nvdisasm, is_invalid};
use crate::listing;

/// How many words of random bits are tried for each encoding.
const RANDOM_WORDS: usize = 200;
/// The stall count with the yield bit.
const PACE: Bits = Bits::new(105, 110);
const SCHEDULING: Bits = Bits::new(105, 128);

/// How one target fared.
#[derive(Serialize)]
pub struct CheckedTarget {
    pub target: String,
    /// How many words were compared.
    pub words: usize,
    /// What is wrong with the target as a whole.
    pub problem: Option<&'static str>,
    pub differences: Vec<WordDisagreement>,
}

/// A word that the two read differently.
#[derive(Serialize)]
pub struct WordDisagreement {
    pub word: String,
    pub flipper: String,
    pub nvdisasm: String,
}

impl CheckedTarget {
    pub fn passed(&self) -> bool {
        self.problem.is_none() && self.differences.is_empty()
    }
}

/// Compares the text and legality of every word of [`trials`].
pub fn check(tool: &Nvdisasm, target: Target) -> Result<CheckedTarget> {
    let mut checked = CheckedTarget {
        target: target.to_string(),
        words: 0,
        problem: Some("flipper has no table for this target"),
        differences: Vec::new(),
    };
    let Some(table) = Table::for_target(target) else {
        return Ok(checked);
    };
    let words = trials(&table);
    checked.words = words.len();
    checked.problem = (!table.is_validated())
        .then_some("flipper does not list this chip, and reads it by its family's table");
    let texts = tool.disassemble(target, &words)?;
    for (index, (&word, theirs)) in words.iter().zip(texts).enumerate() {
        let theirs = theirs.filter(|text| !is_invalid(text));
        let control = table.decode(word, Offset::of_index(index));
        let ours = control.filter(|control| control.illegal().is_none());
        let ours = ours.map(|control| control.to_string());
        let is_site = |text: &String| {
            Opcode::ALL
                .iter()
                .any(|o| o.name() == listing::opcode(text))
        };
        if ours != theirs && (control.is_some() || theirs.as_ref().is_some_and(is_site)) {
            let unread = control.map_or("(no control instruction)", |_| "(illegal)");
            checked.differences.push(WordDisagreement {
                word: format!("0x{word}"),
                flipper: ours.unwrap_or(unread.into()),
                nvdisasm: theirs.unwrap_or("(illegal)".into()),
            });
        }
    }
    Ok(checked)
}

/// For each encoding: every value of its small fields, every operand shape, and random bits. Then
/// every flip of every instruction, and every opcode, in case a control instruction has gained one.
fn trials(table: &Table) -> Vec<Word> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut words = Vec::new();
    let with_codes = |word: Word, bits: Bits| {
        let shapes = (0..=bits.max()).filter_map(move |code| word.with(bits, code));
        shapes.flat_map(|word| [word, Word(word.0 ^ Form::UNIFORM.mask())])
    };
    for form in table.forms() {
        let example = form.example();
        words.extend(variations(table, example));
        let paced = (0..=PACE.max()).filter_map(|pace| example.with(PACE, pace));
        words.extend(
            paced.flat_map(|word| (0..8).filter_map(move |n| word.with(Field::REUSE.bits, n))),
        );
        words.extend(with_codes(example, Bits::new(9, 12)));
        let identity = Form::CODE.mask() | Form::UNIFORM.mask();
        let scoreboards = Field::READ_SCOREBOARD.bits.mask() | Field::WRITE_SCOREBOARD.bits.mask();
        for index in 0..RANDOM_WORDS {
            let kept = identity | [SCHEDULING.mask(), scoreboards][index % 2];
            words.push(Word(example.0 & kept | random.random::<u128>() & !kept));
        }
    }
    let named = named_words(table).into_iter().map(|(_, word)| word);
    for word in table.forms().iter().map(Form::example).chain(named) {
        words.extend(Bit::all().map(|bit| word.flip(bit)));
    }
    words.extend(with_codes(table.forms()[0].example(), Form::CODE));
    words
}

/// `word` with each value of each of its fields that has at most 256, legal or not.
fn variations(table: &Table, word: Word) -> impl Iterator<Item = Word> {
    let small = table.fields(word).filter(|field| field.bits.width() <= 8);
    small.flat_map(move |field| {
        (0..=field.bits.max()).filter_map(move |value| word.with(field.bits, value))
    })
}
