//! Barriers, branches and warp syncs, whose encodings are in [`crate::Table`].

use super::row::Chips;
use super::{Instruction, Operand, Predicate, Register, Sign, Unknown, Value};
use crate::{Control, Field, Opcode, Word};

/// Each field that gives a modifier, with the modifier for each value.
const MODIFIERS: [(&str, &[&str]); 5] = [
    ("class", &["", "RELIABLE", "RECONVERGENT"]),
    ("depth", &["", "INC", "DEC"]),
    ("mode", &["", "U", "DIV", "CONV"]),
    ("sync", &["", "EXCLUSIVE", "COLLECTIVE"]),
    ("any", &["", "ANY"]),
];

pub(super) fn instruction(
    control: &Control,
    word: Word,
    chip: Chips,
) -> Result<Instruction, Unknown> {
    if let Some(reason) = control.illegal() {
        return Err(Unknown::Illegal(reason));
    }
    if control.is_uniform_branch() && control.value("not-tid0") == Some(1) {
        return Err(Unknown::Form("BRA"));
    }
    let guard = Predicate::from_bits(Field::GUARD.get(word), false);
    let mut instruction = Instruction::new(control.opcode().name(), guard);
    instruction.modifiers = MODIFIERS
        .iter()
        .filter_map(|(field, names)| names.get(control.value(field)? as usize).copied())
        .filter(|&name| !name.is_empty() && (name != "ANY" || control.is_uniform_branch()))
        .collect();
    if let Some(bits) = control.value("predicate") {
        let predicate = Predicate::from_bits(bits, false);
        instruction.push(Operand::Predicate(predicate), predicate.is_always());
    }
    if let Some(barrier) = control.value("barrier") {
        instruction.push(Operand::Barrier(barrier as u8), false);
    }
    if let Some(bits) = control.value("condition") {
        instruction.push(Operand::Predicate(Predicate::from_bits(bits, true)), false);
    }
    let uniform = control.opcode() == Opcode::Bra;
    if let Some(bits) = control.value("mask") {
        let width = if uniform { chip.uniform_width() } else { 8 };
        let mask = Operand::Data {
            value: Value::Register(Register::from_bits(bits, width, uniform)),
            sign: match control.value("invert") {
                Some(1) => Sign::Not,
                _ => Sign::Plus,
            },
            absolute: false,
            part: "",
        };
        instruction.push(mask, false);
    } else if control.opcode() == Opcode::Warpsync {
        instruction.modifiers.push("ALL");
    }
    if let Some(target) = control.target() {
        instruction.push(Operand::Target(target), false);
    }
    Ok(instruction)
}
