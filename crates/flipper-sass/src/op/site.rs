//! Barriers, branches and warp syncs, whose encodings are in [`crate::Table`]: their operands and text.

use std::fmt::{self, Display, Formatter};

use super::{Instruction, Notation, Operand, Predicate, Register, Sign, Unknown, Value};
use crate::{Control, ControlField, Field};

pub(super) fn instruction(control: &Control) -> Result<Instruction, Unknown> {
    if let Some(reason) = control.illegal() {
        return Err(Unknown::Illegal(reason));
    }
    if control.is_uniform_branch() && control.get(ControlField::NotTid0) == Some(1) {
        return Err(Unknown::Form("BRA"));
    }
    let mut instruction = Instruction::new(control.opcode().name(), control.guard());
    instruction.modifiers = control.modifiers().flatten().collect();
    for (operand, is_hidden) in operands(control) {
        instruction.push(operand, is_hidden);
    }
    Ok(instruction)
}

/// Each operand, with whether nvdisasm leaves it out.
fn operands(control: &Control) -> impl Iterator<Item = (Operand, bool)> {
    let predicate = |which, uniform| Some(Predicate::from_bits(control.get(which)?, uniform));
    let own = predicate(ControlField::Predicate, false);
    let barrier = control.get(ControlField::Barrier);
    let shown = [
        barrier.map(|index| Operand::Barrier(index as u8)),
        predicate(ControlField::Condition, true).map(Operand::Predicate),
        mask(control),
        control.target().map(Operand::Target),
    ];
    let own = own.map(|own| (Operand::Predicate(own), own.is_always()));
    own.into_iter()
        .chain(shown.into_iter().flatten().map(|operand| (operand, false)))
}

/// The lanes that a branch or a sync names, unless [`indirect_mask`] has them.
fn mask(control: &Control) -> Option<Operand> {
    if let Some(bank) = control.field(ControlField::Bank) {
        return bank.is_numeric().then_some(Operand::Constant {
            bank: control.get(ControlField::Bank)? as u8,
            index: None,
            offset: 4 * control
                .word
                .get_signed(control.field(ControlField::Index)?.bits),
        });
    }
    let bits = control.get(ControlField::Mask)?;
    let register = register(control, ControlField::Mask).map(Value::Register);
    Some(Operand::Data {
        value: register.unwrap_or(Value::Immediate(bits, Notation::Unsigned)),
        sign: match control.get(ControlField::Invert) {
            Some(1) => Sign::Not,
            _ => Sign::Plus,
        },
        absolute: false,
        part: "",
    })
}

/// A mask in a constant bank that a register names. Only chips before sm_90 have it, and it is no [`Operand`].
fn indirect_mask(control: &Control) -> Option<String> {
    let bank = register(control, ControlField::Bank)?;
    Some(format!(
        "cx[{bank}][{:#x}]",
        4 * control.get(ControlField::Index)?
    ))
}

fn register(control: &Control, which: ControlField) -> Option<Register> {
    let field = control.field(which)?;
    let is_uniform = field.register_file()? == "UR";
    Some(Register::from_bits(
        control.get(which)?,
        field.bits.width() as u8,
        is_uniform,
    ))
}

impl Display for Control {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let shown = operands(self).filter(|(_, is_hidden)| !is_hidden);
        let shown = shown.map(|(operand, _)| operand.to_string());
        if !self.guard().is_always() {
            write!(f, "@{} ", self.guard())?;
        }
        f.write_str(&self.mnemonic())?;
        for (index, operand) in shown.chain(indirect_mask(self)).enumerate() {
            write!(f, "{}{operand}", if index == 0 { " " } else { ", " })?;
        }
        Ok(())
    }
}

impl Control {
    fn guard(&self) -> Predicate {
        Predicate::from_bits(Field::GUARD.get(self.word), false)
    }
}
