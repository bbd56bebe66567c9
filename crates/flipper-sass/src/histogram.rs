//! Counting control instructions without decoding each of them.

use foldhash::HashMap;

use crate::{Bits, Control, Field, Form, Offset, Table, Word};

/// How many words are sifted at a time. A power of two, which spares a bounds check.
const BATCH: usize = 256;
/// The bits besides a form's modifiers that decide whether a word is legal.
const SCHEDULING: u128 = Bits::new(105, 116).mask() | Field::REUSE.bits.mask();

/// How often each kind of control instruction occurs. A kind has one mnemonic and one legality.
pub struct Histogram {
    table: Table,
    /// For each [`shape`], the bits that tell its kinds apart.
    masks: [u128; 256],
    counts: HashMap<u128, usize>,
}

/// The bits in which the opcodes of control instructions differ.
fn shape(word: Word) -> usize {
    (word.get(Bits::new(0, 4)) | word.get(Bits::new(9, 12)) << 4 | word.get(Form::UNIFORM) << 7)
        as usize
}

impl Histogram {
    /// An empty histogram.
    pub fn new(table: Table) -> Histogram {
        let opcode = Form::CODE.mask() | Form::UNIFORM.mask();
        let mut masks = [opcode; 256];
        for form in table.forms() {
            for uniform in [0, Form::UNIFORM.mask()] {
                let word = Word(u128::from(form.code) | uniform);
                let modifiers = table.fields(word).filter(Field::is_modifier);
                masks[shape(word)] =
                    modifiers.fold(opcode | SCHEDULING, |mask, field| mask | field.bits.mask());
            }
        }
        Histogram {
            table,
            masks,
            counts: HashMap::default(),
        }
    }

    /// Counts the control instructions of a code section.
    pub fn add(&mut self, code: &[u8]) {
        let mut sifted = [Word(0); BATCH];
        for batch in code.chunks(BATCH * Word::BYTES) {
            // A branch on the opcode would be mispredicted at nearly every control instruction.
            let mut kept = 0;
            for (_, word) in Word::all(batch) {
                sifted[kept % BATCH] = word;
                kept += usize::from(Form::may_match(word));
            }
            for &word in &sifted[..kept] {
                *self
                    .counts
                    .entry(word.0 & self.masks[shape(word)])
                    .or_default() += 1;
            }
        }
    }

    /// An instruction of each kind with its count, in no order. Its operands mean nothing.
    pub fn kinds(&self) -> impl Iterator<Item = (Control, usize)> {
        let counts = self.counts.iter();
        counts
            .filter_map(|(&word, &count)| Some((self.table.decode(Word(word), Offset(0))?, count)))
    }
}
