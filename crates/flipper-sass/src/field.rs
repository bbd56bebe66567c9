//! Named bit ranges of an instruction, and the names of their values.

use crate::{Bits, Word};

/// A named range of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The name that experiment files use.
    pub name: &'static str,
    /// Where it lies.
    pub bits: Bits,
    values: Values,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Values {
    Number,
    /// One name for each legal value, from 0 up. An empty name marks an illegal value.
    Names(&'static [&'static str]),
    /// Three bits of index and one of negation, in the register file with this prefix.
    Predicate(&'static str),
    /// A register of the file with this prefix. The largest number is the zero register.
    Register(&'static str),
}

impl Field {
    /// The predicate that decides which lanes execute the instruction.
    pub const GUARD: Field = Field::predicate("guard", 12, "P");
    /// How many cycles the warp waits before its next instruction.
    pub const STALL: Field = Field::number("stall", 105, 109);
    /// Set when the scheduler should stay with this warp.
    pub const YIELD: Field = Field::number("yield", 109, 110);
    /// The scoreboard released when the result is written; 7 is none.
    pub const WRITE_SCOREBOARD: Field = Field::number("write-scoreboard", 110, 113);
    /// The scoreboard released when the operands have been read; 7 is none.
    pub const READ_SCOREBOARD: Field = Field::number("read-scoreboard", 113, 116);
    /// The scoreboards that the instruction waits for.
    pub const WAIT: Field = Field::number("wait", 116, 122);
    /// The operands to keep in the reuse cache.
    pub const REUSE: Field = Field::number("reuse", 122, 126);

    /// The fields that every instruction has.
    pub const COMMON: [Field; 7] = [
        Field::GUARD,
        Field::STALL,
        Field::YIELD,
        Field::WRITE_SCOREBOARD,
        Field::READ_SCOREBOARD,
        Field::WAIT,
        Field::REUSE,
    ];

    const fn new(name: &'static str, start: u8, end: u8, values: Values) -> Field {
        Field {
            name,
            bits: Bits::new(start, end),
            values,
        }
    }

    pub(crate) const fn number(name: &'static str, start: u8, end: u8) -> Field {
        Field::new(name, start, end, Values::Number)
    }

    pub(crate) const fn named(
        name: &'static str,
        start: u8,
        end: u8,
        names: &'static [&'static str],
    ) -> Field {
        Field::new(name, start, end, Values::Names(names))
    }

    pub(crate) const fn predicate(name: &'static str, start: u8, file: &'static str) -> Field {
        Field::new(name, start, start + 4, Values::Predicate(file))
    }

    pub(crate) const fn register(
        name: &'static str,
        start: u8,
        end: u8,
        file: &'static str,
    ) -> Field {
        Field::new(name, start, end, Values::Register(file))
    }

    /// The field's value in `word`.
    pub const fn get(&self, word: Word) -> u64 {
        word.get(self.bits)
    }

    /// Whether the values are quantities, to which one can add.
    pub const fn is_numeric(&self) -> bool {
        matches!(self.values, Values::Number)
    }

    /// Whether the field is a part of the instruction's name, as a barrier's class is.
    pub const fn is_modifier(&self) -> bool {
        matches!(self.values, Values::Names(_))
    }

    /// The value that does least: the first legal one, or the predicate that always holds.
    pub(crate) fn neutral(&self) -> u64 {
        match self.values {
            Values::Names(names) => names.iter().take_while(|name| name.is_empty()).count() as u64,
            Values::Predicate("P") => 7,
            _ => 0,
        }
    }

    /// The name of `value`, such as `reliable`, `!P0` or `R7`; `None` if it is illegal here.
    pub fn value_name(&self, value: u64) -> Option<String> {
        match self.values {
            Values::Number => Some(value.to_string()),
            Values::Names(names) => {
                let name = names.get(value as usize).filter(|name| !name.is_empty())?;
                Some((*name).to_owned())
            }
            Values::Predicate(file) => {
                let not = if value & 8 == 0 { "" } else { "!" };
                Some(match value & 7 {
                    7 => format!("{not}{file}T"),
                    index => format!("{not}{file}{index}"),
                })
            }
            Values::Register(file) if value == self.bits.max() => Some(format!("{file}Z")),
            Values::Register(file) => Some(format!("{file}{value}")),
        }
    }

    /// Every legal value with its name. Empty for a numeric field.
    pub fn named_values(&self) -> Vec<(u64, String)> {
        if self.is_numeric() {
            return Vec::new();
        }
        (0..=self.bits.max())
            .filter_map(|value| Some((value, self.value_name(value)?)))
            .collect()
    }

    /// `R` or `UR`, if it names a register.
    pub(crate) fn register_file(&self) -> Option<&'static str> {
        match self.values {
            Values::Register(file) => Some(file),
            _ => None,
        }
    }

    /// Whether `word` holds a legal value here.
    pub(crate) fn is_legal(&self, word: Word) -> bool {
        match self.values {
            Values::Names(names) => names
                .get(self.get(word) as usize)
                .is_some_and(|name| !name.is_empty()),
            _ => true,
        }
    }
}

/// The stall counts that `word` may have, given its yield bit.
pub fn legal_stalls(word: Word) -> std::ops::RangeInclusive<u64> {
    if Field::YIELD.get(word) == 1 {
        1..=11
    } else {
        0..=15
    }
}
