//! Barriers, branches and warp syncs, whose encodings are in [`crate::Table`].

use super::row::Chips;
use super::{Instruction, Operand, Predicate, Register, Sign, Unknown, Value};
use crate::{Control, ControlField, Field, Opcode, Word};

pub(super) fn instruction(
    control: &Control,
    word: Word,
    chip: Chips,
) -> Result<Instruction, Unknown> {
    if let Some(reason) = control.illegal() {
        return Err(Unknown::Illegal(reason));
    }
    if control.is_uniform_branch() && control.get(ControlField::NotTid0) == Some(1) {
        return Err(Unknown::Form("BRA"));
    }
    let guard = Predicate::from_bits(Field::GUARD.get(word), false);
    let mut instruction = Instruction::new(control.opcode().name(), guard);
    instruction.modifiers = control.modifiers().flatten().collect();
    if let Some(bits) = control.get(ControlField::Predicate) {
        let predicate = Predicate::from_bits(bits, false);
        instruction.push(Operand::Predicate(predicate), predicate.is_always());
    }
    if let Some(barrier) = control.get(ControlField::Barrier) {
        instruction.push(Operand::Barrier(barrier as u8), false);
    }
    if let Some(bits) = control.get(ControlField::Condition) {
        instruction.push(Operand::Predicate(Predicate::from_bits(bits, true)), false);
    }
    let uniform = control.opcode() == Opcode::Bra;
    if let Some(bits) = control.get(ControlField::Mask) {
        let width = if uniform { chip.uniform_width() } else { 8 };
        let mask = Operand::Data {
            value: Value::Register(Register::from_bits(bits, width, uniform)),
            sign: match control.get(ControlField::Invert) {
                Some(1) => Sign::Not,
                _ => Sign::Plus,
            },
            absolute: false,
            part: "",
        };
        instruction.push(mask, false);
    }
    if let Some(target) = control.target() {
        instruction.push(Operand::Target(target), false);
    }
    Ok(instruction)
}
