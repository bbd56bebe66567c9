//! An assembler for the few instructions that flipper writes. Their encodings hold from sm_75 to sm_121.

use crate::{Field, Offset, Table, Word, legal_stalls};

/// The guard that always holds.
pub const ALWAYS: u64 = 7;
/// The register that reads as zero.
pub const ZERO: u32 = 255;
const NO_SCOREBOARDS: u128 = 0x3f << 110;
/// The scoreboard that added code counts its slow instructions on. Sharing it with the kernel can
/// only make a wait longer.
const SCOREBOARD: u64 = 5;

/// An unguarded instruction that stalls long enough for any fixed-latency result.
const fn slow(code: u128) -> u128 {
    code | (ALWAYS as u128) << 12 | 15 << 105 | NO_SCOREBOARDS
}

/// An unguarded jump or exit, scheduled as compilers schedule them.
const fn control(code: u128) -> u128 {
    code | (ALWAYS as u128) << 12 | (ALWAYS as u128) << 87 | 5 << 105 | 1 << 109 | NO_SCOREBOARDS
}

/// `NOP`
pub const NOP: Word = Word(slow(0x918));
/// `EXIT`
pub const EXIT: Word = Word(control(0x94d));

/// `LEPC`: this instruction's address, into a pair of registers.
pub fn program_counter(pair: u32) -> Word {
    Word(slow(0x34e) | u128::from(pair) << 16)
}

/// `MOV` of a constant.
pub fn number(register: u32, value: u32) -> Word {
    Word(slow(0x802) | u128::from(register) << 16 | u128::from(value) << 32 | 0xf << 72)
}

/// Two `MOV`s of a constant into a pair of registers.
pub fn constant(pair: u32, value: u64) -> [Word; 2] {
    [
        number(pair, value as u32),
        number(pair + 1, (value >> 32) as u32),
    ]
}

/// `VOTE.ANY`: the mask of the lanes that run it together.
pub fn active_lanes(to: u32) -> Word {
    Word(slow(0x806) | u128::from(to) << 16 | 1 << 72 | 7 << 81 | 7 << 87)
}

/// `BMOV`: the mask of a barrier's lanes. The barrier stays as it is.
pub fn barrier_lanes(to: u32, barrier: u64) -> Word {
    counted(Word(
        slow(0x355) | u128::from(to) << 16 | u128::from(barrier) << 24,
    ))
}

/// `LOP3`: the lanes of `among`, or of the whole warp, that `present` lacks.
pub fn absent_lanes(to: u32, present: u32, among: Option<u32>) -> Word {
    let (among, truth_table) = among.map_or((ZERO, 0x0f), |among| (among, 0x0c));
    let operands = u128::from(to) << 16 | u128::from(present) << 24 | u128::from(among) << 32;
    waiting(Word(
        slow(0x212) | operands | 0xff << 64 | truth_table << 72 | 7 << 81 | 0xf << 87,
    ))
}

/// `POPC`
pub fn count_bits(to: u32, of: u32) -> Word {
    counted(Word(
        slow(0x309) | u128::from(to) << 16 | u128::from(of) << 32,
    ))
}

/// `LEA`: from an index to the address of that 8-byte slot after `base`.
pub fn slot_address(register: u32, base: u32) -> Word {
    let operands = u128::from(register) << 16 | u128::from(register) << 24 | u128::from(base) << 32;
    waiting(Word(
        slow(0x811) | operands | 0xff << 64 | 3 << 75 | 7 << 81 | 0xf << 87,
    ))
}

/// `IADD3`: takes 1 from a register, and sets the predicate unless that was 0.
pub fn count_down(register: u32, predicate: u64) -> Word {
    let operands =
        u128::from(register) << 16 | u128::from(register) << 24 | 0xffff_ffff << 32 | 0xff << 64;
    let carries = 0xf << 77 | u128::from(predicate) << 81 | 7 << 84 | 0xf << 87;
    Word(slow(0x810) | operands | carries)
}

/// `STG.E.64`, in the form that needs no descriptor and so no uniform register.
pub fn store(table: &Table, address: u32, data: u32, guard: u64, wait: u64) -> Word {
    let scope = if table.target().chip().stores_name_scope {
        7 << 77
    } else {
        0
    };
    let operands = u128::from(address) << 24 | u128::from(data) << 32;
    let word = Word(slow(0x386) | operands | 1 << 72 | 5 << 73 | scope | 1 << 84);
    let word = set(word, &Field::READ_SCOREBOARD, SCOREBOARD);
    set(set(word, &Field::GUARD, guard), &Field::WAIT, wait)
}

/// A `BRA` that lies at `from`.
pub fn jump(table: &Table, from: Offset, to: Offset) -> Word {
    aimed(table, Word(control(0x947)), from, to.0.into())
}

/// A branch or a `BSSY` that lies at `from`, made to name `target`.
pub fn aimed(table: &Table, mut word: Word, from: Offset, target: i64) -> Word {
    let mut distance = (target - i64::from(from.next().0)) / 4;
    for name in ["target-low", "target"] {
        if let Some(field) = table.fields(word).find(|field| field.name == name) {
            word = set(word, &field, distance as u64);
            distance >>= field.bits.width();
        }
    }
    word
}

fn counted(word: Word) -> Word {
    set(word, &Field::WRITE_SCOREBOARD, SCOREBOARD)
}

/// `word`, which also waits for the slow instructions of added code.
pub fn waiting(word: Word) -> Word {
    set(word, &Field::WAIT, Field::WAIT.get(word) | 1 << SCOREBOARD)
}

/// How many cycles longer an instruction can stall. A count of 0 is no short stall: compilers emit
/// it only where it has another meaning.
pub fn stall_room(word: Word) -> u64 {
    match Field::STALL.get(word) {
        0 => 0,
        stall => legal_stalls(word).end().saturating_sub(stall),
    }
}

/// `word` with a stall that is so many cycles longer.
pub fn stalled(word: Word, more: u64) -> Word {
    set(word, &Field::STALL, Field::STALL.get(word) + more)
}

/// `word` with the low bits of `value` in `field`.
pub fn set(word: Word, field: &Field, value: u64) -> Word {
    word.with(field.bits, value & field.bits.max())
        .unwrap_or(word)
}
