//! The few instructions that flipper writes. Their encodings hold from sm_75 to sm_121.

use flipper_sass::{Field, Form, Offset, Table, Word};

/// The guard that always holds.
pub const ALWAYS: u64 = 7;
const NO_SCOREBOARDS: u128 = 0x3f << 110;

/// An unguarded instruction that stalls long enough for any fixed-latency result.
const fn slow(code: u128) -> u128 {
    code | (ALWAYS as u128) << 12 | 15 << 105 | NO_SCOREBOARDS
}

/// An unguarded jump or exit, scheduled as compilers schedule them.
const fn control(code: u128) -> u128 {
    code | (ALWAYS as u128) << 12 | (ALWAYS as u128) << 87 | 5 << 105 | 1 << 109 | NO_SCOREBOARDS
}

pub const NOP: Word = Word(slow(0x918));
pub const EXIT: Word = Word(control(0x94d));

/// `LEPC`: this instruction's address, into a pair of registers.
pub fn program_counter(pair: u32) -> Word {
    Word(slow(0x34e) | u128::from(pair) << 16)
}

/// Two `MOV`s of a constant into a pair of registers.
pub fn constant(pair: u32, value: u64) -> [Word; 2] {
    [(pair, value as u32), (pair + 1, (value >> 32) as u32)].map(|(register, half)| {
        Word(slow(0x802) | u128::from(register) << 16 | u128::from(half) << 32 | 0xf << 72)
    })
}

/// `STG.E.64`, in the form that needs no descriptor and so no uniform register.
pub fn store(table: &Table, address: u32, data: u32, guard: u64, wait: u64) -> Word {
    let scope = if table.target().sm < 80 { 7 << 77 } else { 0 };
    let operands = u128::from(address) << 24 | u128::from(data) << 32;
    let word = Word(slow(0x386) | operands | 1 << 72 | 5 << 73 | scope | 1 << 84);
    set(set(word, &Field::GUARD, guard), &Field::WAIT, wait)
}

/// A `BRA` that lies at `from`.
pub fn jump(table: &Table, from: Offset, to: Offset) -> Word {
    let mut word = Word(control(0x947));
    let mut distance = (i64::from(to.0) - i64::from(from.next().0)) / 4;
    for name in ["target-low", "target"] {
        if let Some(field) = table.fields(word).find(|field| field.name == name) {
            word = set(word, &field, distance as u64);
            distance >>= field.bits.width();
        }
    }
    word
}

/// `word` with the low bits of `value` in `field`.
pub fn set(word: Word, field: &Field, value: u64) -> Word {
    word.with(field.bits, value & field.bits.max())
        .unwrap_or(word)
}

pub fn is_nop(word: Word) -> bool {
    word.get(Form::CODE) == NOP.get(Form::CODE)
}
