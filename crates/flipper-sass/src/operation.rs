//! What can be told of any instruction from its lowest nine bits, on every architecture.

use crate::{Bits, Word};

/// An instruction's opcode, whatever the shape of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation(u16);

/// Each has its mnemonic's name.
#[allow(missing_docs)]
impl Operation {
    pub const R2P: Operation = Operation(0x004);
    pub const NOP: Operation = Operation(0x118);
    pub const S2R: Operation = Operation(0x119);
    pub const ENDCOLLECTIVE: Operation = Operation(0x11b);
    pub const BAR: Operation = Operation(0x11d);
    pub const CALL_ABS: Operation = Operation(0x143);
    pub const CALL_REL: Operation = Operation(0x144);
    pub const YIELD: Operation = Operation(0x146);
    pub const BRX: Operation = Operation(0x149);
    pub const JMP: Operation = Operation(0x14a);
    pub const JMX: Operation = Operation(0x14c);
    pub const EXIT: Operation = Operation(0x14d);
    pub const RET: Operation = Operation(0x150);
    pub const BRXU: Operation = Operation(0x158);
    pub const JMXU: Operation = Operation(0x159);
    pub const KILL: Operation = Operation(0x15b);
    pub const NANOSLEEP: Operation = Operation(0x15d);
    pub const LD: Operation = Operation(0x180);
    pub const LDG: Operation = Operation(0x181);
    pub const LDL: Operation = Operation(0x183);
    pub const SHFL: Operation = Operation(0x189);
    pub const LDCU: Operation = Operation(0x1ac);
    pub const USETMAXREG: Operation = Operation(0x1c8);
}

impl Word {
    /// The instruction's operation.
    pub const fn operation(self) -> Operation {
        Operation(self.get(Bits::new(0, 9)) as u16)
    }
}

impl Operation {
    pub(crate) const fn number(self) -> u16 {
        self.0
    }

    /// Whether it runs in an arithmetic unit, or is a conversion or a special function.
    pub const fn is_arithmetic(self) -> bool {
        matches!(self.0, 0..0xc0 | 0x100..=0x113)
    }

    /// Whether it is an `ATOM` or an `ATOMG`, in any of their forms.
    pub const fn is_global_atomic(self) -> bool {
        matches!(self.0, 0x18a | 0x18b | 0x1a2 | 0x1a3 | 0x1a8 | 0x1a9)
    }

    /// Whether it belongs to the branch unit. No other operation moves lanes.
    pub const fn is_control(self) -> bool {
        matches!(self.0, 0x140..0x160)
    }

    /// Whether it is arithmetic, an `S2R`, or a plain load or store.
    pub const fn is_plain(self) -> bool {
        let is_load_or_store = matches!(self.0, 0x180..=0x188);
        self.is_arithmetic() || is_load_or_store || matches!(self, Operation::S2R | Operation::LDCU)
    }

    /// Whether its word is known to do the same at any address.
    pub const fn is_movable(self) -> bool {
        use Operation as Op;
        self.is_plain()
            || matches!(
                self,
                Op::BAR | Op::YIELD | Op::EXIT | Op::NANOSLEEP | Op::SHFL
            )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;
    use crate::op::opcodes_named;

    #[test]
    fn the_kinds_agree_with_nvdisasms_names() {
        let all = |name, test: fn(Operation) -> bool| {
            let words = opcodes_named(Target::new(120), name);
            !words.is_empty() && words.iter().all(|word| test(word.operation()))
        };
        for name in ["FADD", "MUFU", "LDS", "STS", "S2R", "BAR", "EXIT", "SHFL"] {
            assert!(all(name, Operation::is_movable), "{name}");
        }
        for name in ["BRA", "CALL", "RET", "LEPC", "BSSY", "USETMAXREG"] {
            assert!(all(name, |operation| !operation.is_movable()), "{name}");
        }
        assert!(all("ATOMG", Operation::is_global_atomic) && all("BRX", Operation::is_control));
        assert!(all("USETMAXREG", |operation| operation == Operation::USETMAXREG));
    }
}
