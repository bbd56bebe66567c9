//! Which memory a kernel reads and writes.

use std::ops::Range;

use flipper_cubin::Kernel;
use flipper_sass::op::{self, Operand};
use flipper_sass::{Bits, Flow, Operation, Table, Target, Word};

/// Whether it may read local memory: with LDL, through a generic address with LD, or in a function
/// that lies elsewhere.
pub fn reads_local(code: &[u8]) -> bool {
    let reading = [Operation::LD, Operation::LDL, Operation::CALL_ABS];
    Word::all(code).any(|(_, word)| reading.contains(&word.operation()))
}

/// Whether it could wait for a write from elsewhere: a loop has a load that sees such writes, or an
/// atomic that gives its result back. Code that it calls elsewhere does not count.
pub fn may_poll(code: &[u8], flow: &Flow) -> bool {
    const LOADS: [Operation; 2] = [Operation::LD, Operation::LDG];
    /// From sm_80 on, a load's order, with the values of a plain load and of one of constant data.
    const ORDER: Bits = Bits::new(77, 81);
    const WEAK: [u64; 2] = [0, 4];
    let in_loop = flow.in_loop();
    Word::all(code).any(|(at, word)| {
        let operation = word.operation();
        let is_strong = LOADS.contains(&operation) && !WEAK.contains(&word.get(ORDER));
        in_loop[at.index()] && (is_strong || operation.is_global_atomic())
    })
}

/// Whether it writes to a CUDA array through a surface, whose handle is no address.
pub fn writes_surface(target: Target, code: &[u8]) -> bool {
    let mut names = Word::all(code).filter_map(|(_, word)| op::mnemonic(target, word));
    names.any(|name| ["SUST", "SUATOM", "SURED"].contains(&name))
}

/// The bytes of its parameters that a kernel may read, counted from the first parameter. `None` if
/// it might read any: by an index, through their address, or in code that flipper cannot decode.
pub fn parameters_read(table: &Table, kernel: &Kernel<'_>) -> Option<Vec<Range<u64>>> {
    // The rest of the driver's part of bank 0 includes the parameters' own address.
    let harmless = &table.target().chip().launch_bank?.apart_from_params;
    let mut read = Vec::new();
    for (at, word) in Word::all(kernel.code) {
        let instruction = op::decode(table, word, at).ok()?;
        if instruction.name == "CALL" && instruction.has("ABS") {
            return None;
        }
        let width = if instruction.has("128") { 16 } else { 8 };
        for operand in &instruction.operands {
            let &Operand::Constant {
                bank: 0,
                index,
                offset,
            } = operand
            else {
                continue;
            };
            if index.is_some_and(|register| register.index.is_some()) {
                return None;
            }
            match u64::try_from(offset - i64::from(kernel.param_base)) {
                Ok(start) => read.push(start..start + width),
                Err(_) if harmless.iter().any(|range| range.contains(&offset)) => {}
                Err(_) => return None,
            }
        }
    }
    Some(read)
}
