//! The name of every instruction, whether or not the tables can read its operands.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use foldhash::HashMap;

use crate::{Form, Target, Word};

/// Written by `scripts/mnemonics.py`. A line has a mnemonic, its opcodes with bit 91 as their
/// thirteenth, a mask and the value that it must leave of bits 60 and up, and the architectures.
const TABLE: &str = include_str!("mnemonics.tsv");

struct Entry {
    name: &'static str,
    mask: u128,
    value: u128,
    sms: Vec<u16>,
}

static ENTRIES: LazyLock<HashMap<u64, Vec<Entry>>> = LazyLock::new(|| {
    let hex = |text| u64::from_str_radix(text, 16).expect("the table holds numbers");
    let mut entries = HashMap::<_, Vec<_>>::default();
    for line in TABLE.lines() {
        let [name, codes, mask, value, sms] = Vec::from_iter(line.split('\t'))[..] else {
            unreachable!("a line of the table has five columns");
        };
        for code in codes.split(' ') {
            entries.entry(hex(code)).or_default().push(Entry {
                name,
                mask: u128::from(hex(mask)) << 60,
                value: u128::from(hex(value)) << 60,
                sms: sms.split(' ').flat_map(str::parse).collect(),
            });
        }
    }
    entries
});

/// The instruction's name as nvdisasm prints it, without modifiers. `None` if the architecture has
/// no such opcode. A chip that nvdisasm does not know is read as the nearest of its family.
pub fn mnemonic(target: Target, word: Word) -> Option<&'static str> {
    let sm = nearest_listed(target)?;
    let entries = ENTRIES.get(&(word.get(Form::CODE) | word.get(Form::UNIFORM) << 12))?;
    let fits = |entry: &&Entry| word.0 & entry.mask == entry.value && entry.sms.contains(&sm);
    Some(entries.iter().find(fits)?.name)
}

/// For each encoding of an instruction, a word with only the bits that name it. The forms that take
/// registers come first.
pub fn opcodes_named(target: Target, name: &str) -> Vec<Word> {
    let sm = nearest_listed(target);
    let mut words = Vec::new();
    for (&code, entries) in ENTRIES.iter() {
        let opcode = u128::from(code & 0xfff) | (u128::from(code >> 12) * Form::UNIFORM.mask());
        let named = entries.iter().filter(|entry| entry.name == name);
        let own = named.filter(|entry| sm.is_some_and(|sm| entry.sms.contains(&sm)));
        words.extend(own.map(|entry| Word(opcode | entry.value)));
    }
    words.sort_by_key(|word| (word.get(Form::UNIFORM), word.get(Form::CODE), word.0));
    words
}

fn nearest_listed(target: Target) -> Option<u16> {
    static LISTED: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let sms = ENTRIES.values().flatten().flat_map(|entry| &entry.sms);
        Vec::from_iter(BTreeSet::from_iter(sms.copied()))
    });
    let family = LISTED
        .iter()
        .copied()
        .filter(|sm| sm / 10 == target.sm / 10);
    family.min_by_key(|sm| sm.abs_diff(target.sm))
}
