//! One patched instruction.

use std::collections::BTreeSet;

use flipper_code::edit::Edit;
use flipper_code::listing;
use flipper_code::source::Source;
use flipper_sass::{CLASS_BITS, Field, Offset, Opcode, Table, Word, op};
use serde::{Deserialize, Serialize};

/// A workload's plan of format 1 has only the offset and the two words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// In bytes from the start of the kernel.
    pub offset: u32,
    #[serde(with = "word")]
    pub before: Word,
    #[serde(with = "word")]
    pub after: Word,
    #[serde(default)]
    pub before_text: String,
    #[serde(default)]
    pub after_text: String,
    #[serde(default)]
    pub changes: BTreeSet<Change>,
    /// Whether the change shows only in lanes for which the instruction's predicates hold.
    #[serde(default)]
    pub gated: bool,
    /// Whether a launch's time takes in this instruction.
    #[serde(default)]
    pub timed: bool,
    #[serde(default, skip_serializing_if = "Source::is_empty")]
    pub source: Source,
}

/// What is known of a changed bit without running it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// A longer stall.
    Stall,
    /// Bit 72 or 73 of a barrier.
    Class,
    /// Besides `Class`: the barrier's region holds something that a meaning could act on.
    Exposed,
    /// Besides `Class`: it leaves its region's BSSY and BSYNC in different classes.
    Unpaired,
    /// A bit that the model acts on.
    Modelled,
    /// A bit whose meaning the model ignores or does not know.
    Unmodelled,
    /// Besides `Modelled`: it names a register that the kernel does not have.
    NoSuchRegister,
}

impl Site {
    pub fn new(table: &Table, offset: Offset, [before, after]: [Word; 2], timed: bool) -> Site {
        let changed = before.0 ^ after.0;
        let is_branch = table
            .decode(after, offset)
            .is_some_and(|c| c.opcode() == Opcode::Bra);
        let acts_on_every_lane = Field::COMMON
            .iter()
            .any(|field| changed & field.bits.mask() != 0);
        Site {
            offset: offset.0,
            before,
            after,
            before_text: listing::text(table, before, offset),
            after_text: listing::text(table, after, offset),
            changes: Change::of(table, offset, before, after),
            gated: !is_branch && !acts_on_every_lane,
            timed,
            source: Source::default(),
        }
    }

    /// The control instruction that the original has here.
    pub fn opcode(&self, table: &Table) -> Option<Opcode> {
        let control = table.decode(self.before, Offset(self.offset));
        control.map(|control| control.opcode())
    }

    /// Whether all that it does is give a sync the guard that holds in no lane.
    pub fn switches_off(&self, table: &Table) -> bool {
        Edit::Off.apply(table, self.before, Offset(self.offset)) == Ok(self.after)
    }

    /// Whether it is a barrier or a sync, which does nothing unless the warp splits.
    pub fn needs_split(&self, table: &Table) -> bool {
        self.opcode(table)
            .is_some_and(|opcode| opcode != Opcode::Bra)
    }
}

impl Change {
    pub fn of(table: &Table, offset: Offset, before: Word, after: Word) -> BTreeSet<Change> {
        let is_barrier = |word| {
            table
                .decode(word, offset)
                .is_some_and(|c| c.opcode().is_barrier())
        };
        // A count of 0 is no short stall: compilers emit it only where it has another meaning.
        let longer = (1..Field::STALL.get(after)).contains(&Field::STALL.get(before));
        let decode = |word| op::decode(table, word, offset).ok();
        let alters =
            |word: Word, bit| decode(word).is_some() && decode(word) != decode(word.flip(bit));
        let kinds = before.differences(after).map(|bit| match bit {
            _ if Field::STALL.bits.contains(bit) && longer => Change::Stall,
            _ if CLASS_BITS.contains(bit) && is_barrier(before) && is_barrier(after) => {
                Change::Class
            }
            // The model has no use for the address that a BSSY names, and does not know what
            // hardware makes of two regions on one barrier.
            _ if is_barrier(before)
                && table
                    .fields(before)
                    .any(|f| ["target", "barrier"].contains(&f.name) && f.bits.contains(bit)) =>
            {
                Change::Unmodelled
            }
            _ if alters(before, bit) && alters(after, bit) => Change::Modelled,
            _ => Change::Unmodelled,
        });
        kinds.collect()
    }
}

/// A word as 32 hex digits.
pub mod word {
    use flipper_sass::Word;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(word: &Word, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(word)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Word, D::Error> {
        let text = String::deserialize(deserializer)?;
        u128::from_str_radix(&text, 16)
            .map(Word)
            .map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use flipper_sass::{Bit, Target};

    use super::Change::{Class, Modelled, Stall, Unmodelled};
    use super::*;

    #[test]
    fn only_class_bits_and_longer_stalls_are_harmless() {
        let table = Table::for_target(Target::new(90)).unwrap();
        let bsync = Word(0x000fea00_03800000_00000000_00007941);
        let bssy = Word(0x000fe600_03800000_00000200_00007945);
        let branch = Word(0x000fea00_03800000_00000000_00440947);
        let imad = Word(0x000fc600_078e020a_00000003_09097424);
        for (word, bits, expected) in [
            (bsync, &[72][..], &[Class][..]),
            (bsync, &[73, 106], &[Stall, Class]),
            (bsync, &[73, 15], &[Class, Modelled]),
            (bsync, &[40], &[Unmodelled]),
            (bsync, &[116], &[Unmodelled]),
            (bssy, &[40], &[Unmodelled]),
            (bssy, &[16], &[Unmodelled]),
            (branch, &[72], &[Modelled]),
            (imad, &[107], &[Stall]),
            (imad, &[105], &[Unmodelled]),
        ] {
            let after = bits
                .iter()
                .fold(word, |word, &bit| word.flip(Bit::new(bit).unwrap()));
            assert_eq!(
                Vec::from_iter(Change::of(&table, Offset(0), word, after)),
                expected,
                "{bits:?}"
            );
        }
    }
}
