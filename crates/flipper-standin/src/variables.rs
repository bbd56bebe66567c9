//! A module's variables. Each data section is an allocation, placed where the model looks for it.

use std::ops::Range;

use flipper_cubin::{Cubin, Data};
use flipper_model::{MODULE_GLOBALS, Program};

use crate::machine::{Allocations, SPACING};

/// The constant bank of `__constant__` variables.
const USER_BANK: u8 = 3;

fn sections<'a>(cubin: &Cubin<'a>, kernel: &str) -> Vec<(u64, Data<'a>)> {
    let kernel = cubin.kernel(kernel).ok().flatten();
    let data = kernel.and_then(|kernel| cubin.data(&kernel).ok());
    (MODULE_GLOBALS..)
        .step_by(SPACING as usize)
        .zip(data.unwrap_or_default())
        .filter(|(_, data)| data.bank.is_none_or(|bank| bank == USER_BANK))
        .collect()
}

/// Allocates the sections that a kernel sees, and gives each variable's addresses.
pub fn map(cubin: &Cubin<'_>, kernel: &str, memory: &mut Allocations) -> Vec<(String, Range<u64>)> {
    let mut variables = Vec::new();
    for (address, data) in sections(cubin, kernel) {
        let mut bytes = data.bytes.to_vec();
        bytes.resize(data.size as usize, 0);
        memory.insert(address, bytes);
        let symbols = cubin.symbols().unwrap_or_default().into_iter();
        let own = symbols.filter(|symbol| symbol.section == Some(data.section));
        variables.extend(own.map(|symbol| {
            (
                symbol.name.to_owned(),
                address + symbol.value..address + symbol.value + symbol.size,
            )
        }));
    }
    variables
}

/// The kernel with the constants that `memory` holds now, if it has any.
pub fn with_constants(image: &[u8], kernel: &str, memory: &Allocations) -> Option<Program> {
    let sections = sections(&Cubin::parse(image).ok()?, kernel);
    let (address, data) = sections.iter().find(|(_, data)| data.bank.is_some())?;
    let start = data.bytes.as_ptr().addr() - image.as_ptr().addr();
    let mut image = image.to_vec();
    image[start..][..data.bytes.len()].copy_from_slice(memory.get(address)?);
    let cubin = Cubin::parse(&image).ok()?;
    Some(Program::new(&cubin, &cubin.kernel(kernel).ok()??))
}
