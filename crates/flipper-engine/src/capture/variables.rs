//! Which of its module's variables a kernel can reach. Each costs two copies in every replayed launch,
//! and a library's module may have hundreds.

use std::collections::HashSet;

use flipper_core::plan::Global;
use flipper_cubin::{Cubin, Kernel};
use flipper_sass::op::{self, Operand};
use flipper_sass::{Table, Word};

/// The constant banks of `__constant__` variables, and of the addresses of all variables.
const USER_BANK: u8 = 3;
const ADDRESS_BANK: u8 = 4;
/// The first architecture whose every instruction flipper decodes.
const DECODED_SM: u16 = 90;
/// The longest name that a file can have.
const LONGEST_NAME: usize = 200;

/// Those whose contents can be set, each with whether it is constant.
pub fn reachable(cubin: &Cubin<'_>, kernel: &Kernel<'_>) -> Result<Vec<(String, bool)>, String> {
    let mut globals = Global::all(cubin, kernel)?;
    if let Some((names, reads_constants)) = named(cubin, kernel) {
        let is_named = |it: &Global| names.contains(&it.name[..]);
        // One that holds an address leads to others.
        if !globals.iter().any(|it| is_named(it) && it.holds_address) {
            globals.retain(|it| is_named(it) || (it.is_constant && reads_constants));
        }
    }
    globals
        .retain(|it| !it.holds_address && it.name.len() <= LONGEST_NAME && !it.name.contains('/'));
    Ok(globals
        .into_iter()
        .map(|it| (it.name, it.is_constant))
        .collect())
}

/// The symbols whose addresses the code loads, and whether it reads any `__constant__`. `None` if it
/// could get an address in another way.
fn named<'a>(cubin: &Cubin<'a>, kernel: &Kernel<'a>) -> Option<(HashSet<&'a str>, bool)> {
    let table = Table::for_target(cubin.target()).filter(|it| it.target().sm >= DECODED_SM)?;
    let calls_elsewhere = cubin.code().ok()?.len() > cubin.kernel_names().len();
    if calls_elsewhere || !kernel.relocations.is_empty() {
        return None;
    }
    let sections = cubin.data(kernel).ok()?.into_iter();
    let slots = Vec::from_iter(
        sections
            .filter(|it| it.bank == Some(ADDRESS_BANK))
            .flat_map(|it| it.relocations),
    );
    let (mut names, mut reads_constants) = (HashSet::new(), false);
    let decoded = Word::all(kernel.code).filter_map(|(at, word)| op::decode(&table, word, at).ok());
    for operand in decoded.flat_map(|it| it.operands) {
        match operand {
            Operand::Constant {
                bank: USER_BANK, ..
            } => reads_constants = true,
            Operand::Constant {
                bank: ADDRESS_BANK,
                index,
                offset,
            } => {
                // A load may take in two addresses, or half of one.
                let near = slots
                    .iter()
                    .filter(|it| (-4..16).contains(&(it.offset as i64 - offset)));
                if index.is_some_and(|it| it.index.is_some())
                    || near.clone().any(|it| it.symbol.name.starts_with('.'))
                {
                    return None;
                }
                names.extend(near.map(|it| it.symbol.name));
            }
            _ => {}
        }
    }
    Some((names, reads_constants))
}
