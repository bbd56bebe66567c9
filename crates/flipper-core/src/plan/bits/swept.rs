//! One bit of one instruction, in a sweep over bits.

use flipper_code::edit::Edit;
use flipper_code::encoding::map::{Disassembly, field_of};
use flipper_code::listing;
use flipper_sass::{Bit, Offset, Table, Word, op};
use serde::{Deserialize, Serialize};

use super::texts::{FlippedText, Texts};
use crate::plan::{Subject, hex_word};
use crate::spec::Mutation;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SweptBit {
    pub offset: u32,
    /// The original's word and text.
    #[serde(with = "hex_word")]
    pub word: Word,
    pub instruction: String,
    pub bit: u8,
    pub field: Option<String>,
    /// `None` if there was no nvdisasm, and flipper cannot read the flipped word.
    pub reading: Option<Disassembly>,
    /// The instruction after the flip, unless it is illegal or unread.
    pub text: Option<String>,
}

impl SweptBit {
    /// One for each of these instructions if the mutation is a bit of a sweep, so far without texts.
    pub(in crate::plan) fn all(
        subject: &Subject,
        mutation: &Mutation,
        offsets: &[Offset],
    ) -> Vec<SweptBit> {
        let (Edit::Flip(bits), true) = (&mutation.edit, mutation.is_one_of_bits) else {
            return Vec::new();
        };
        let unread = |&offset: &Offset| {
            Some(SweptBit {
                offset: offset.0,
                word: Word::at(subject.original(), offset)?,
                instruction: String::new(),
                bit: bits.first()?.number(),
                field: None,
                reading: None,
                text: None,
            })
        };
        offsets.iter().filter_map(unread).collect()
    }

    /// Before and after the flip.
    pub(super) fn words(&self) -> [Word; 2] {
        [
            self.word,
            Bit::new(self.bit).map_or(self.word, |bit| self.word.flip(bit)),
        ]
    }

    /// Takes nvdisasm's texts, or failing those flipper's own.
    pub(super) fn read(&mut self, table: &Table, texts: &Texts) {
        let (offset, [before, after]) = (Offset(self.offset), self.words());
        self.instruction = match texts.get(table, self.offset, before) {
            FlippedText::Legal(text) => text.clone(),
            _ => listing::text(table, before, offset),
        };
        let flipped = match texts.get(table, self.offset, after) {
            FlippedText::Unknown => own_text(table, offset, before, after),
            text => text.clone(),
        };
        let is_read = flipped != FlippedText::Unknown;
        if let FlippedText::Legal(text) = flipped {
            self.text = Some(text);
        }
        let text = self.text.as_deref();
        self.reading = is_read.then(|| Disassembly::of(&self.instruction, text));
        self.field = Bit::new(self.bit)
            .and_then(|bit| field_of(table, before, bit, &self.instruction, text));
    }
}

/// What flipper's tables can tell of an edited word.
pub(super) fn own_text(table: &Table, offset: Offset, before: Word, after: Word) -> FlippedText {
    let has_name = |word| op::mnemonic(table.target(), word).is_some();
    let edit = Edit::Flip(before.differences(after).collect());
    if edit.apply(table, before, offset).is_err() || (has_name(before) && !has_name(after)) {
        return FlippedText::Illegal;
    }
    listing::decoded(table, after, offset).map_or(FlippedText::Unknown, FlippedText::Legal)
}
