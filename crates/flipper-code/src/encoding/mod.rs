//! What the installed nvdisasm makes of each bit of an encoding.

pub mod check;
pub mod example;
pub mod map;
pub mod nvdisasm;
pub mod page;

use flipper_sass::{Field, Form, Offset, Table, Word};

/// `word` with every combination of its modifiers.
fn with_modifiers(table: &Table, word: Word) -> Vec<Word> {
    let modifiers = table.fields(word).filter(Field::is_modifier);
    modifiers.fold(vec![word], |words, field| {
        let with = |value| {
            words
                .iter()
                .filter_map(move |word| word.with(field.bits, value))
        };
        (0..=field.bits.max()).flat_map(with).collect()
    })
}

/// A word for each control instruction of `table`, with its name. The plainest come first.
fn named_words(table: &Table) -> Vec<(String, Word)> {
    let examples = table.forms().iter().map(Form::example);
    let varied = examples
        .clone()
        .flat_map(|word| with_modifiers(table, word));
    let mut named: Vec<(String, Word)> = Vec::new();
    for word in examples.chain(varied) {
        let control = table.decode(word, Offset(0));
        if let Some(name) = control
            .filter(|c| c.illegal().is_none())
            .map(|c| c.mnemonic())
            && named.iter().all(|(known, _)| *known != name)
        {
            named.push((name, word));
        }
    }
    named
}
