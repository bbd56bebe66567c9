//! What a kernel uses of its module: variables, and functions that the driver supplies.
//!
//! Each variable costs two copies in every replayed launch, and a library's module may have hundreds.

use std::collections::HashSet;

use flipper_core::plan::Global;
use flipper_cubin::{Cubin, Kernel};
use flipper_sass::op::{self, Operand};
use flipper_sass::{Table, Word};

/// The constant banks of `__constant__` variables, and of the addresses of all variables.
const USER_BANK: u8 = 3;
const ADDRESS_BANK: u8 = 4;
/// The longest name that a file can have.
const LONGEST_NAME: usize = 200;

pub struct ModuleVariable {
    pub name: String,
    pub is_constant: bool,
}

pub struct ModuleUse {
    /// The variables that the kernel can reach and whose contents can be set.
    pub variables: Vec<ModuleVariable>,
    /// Something that it may do and that restoring memory would not undo, as the end of a sentence.
    pub side_effect: Option<&'static str>,
}

/// The symbols whose addresses a kernel's code loads.
struct Named<'a> {
    symbols: HashSet<&'a str>,
    reads_constants: bool,
}

pub fn used_by(cubin: &Cubin<'_>, kernel: &Kernel<'_>) -> Result<ModuleUse, String> {
    let mut globals = Global::all(cubin, kernel)?;
    let named = named(cubin, kernel);
    if let Some(named) = &named {
        let is_named = |global: &Global| named.symbols.contains(&global.name[..]);
        // One that holds an address leads to others.
        if !globals
            .iter()
            .any(|global| is_named(global) && global.holds_address)
        {
            globals
                .retain(|global| is_named(global) || global.is_constant && named.reads_constants);
        }
    }
    let can_be_set = |global: &Global| {
        !global.holds_address && global.name.len() <= LONGEST_NAME && !global.name.contains('/')
    };
    let (settable, others): (Vec<_>, Vec<_>) = globals.into_iter().partition(can_be_set);

    let symbols = cubin.symbols().map_err(|error| error.to_string())?;
    let may_call = |name: &str| {
        named
            .as_ref()
            .is_none_or(|named| named.symbols.contains(name))
    };
    let call = symbols.iter().find_map(|symbol| match symbol.name {
        "vprintf" if may_call(symbol.name) => Some("it may print"),
        // Another kernel of the module may have left it a pointer into that heap.
        "malloc" => Some("it may use the GPU's own heap"),
        name if name.contains("LaunchDevice") => Some("it may launch other kernels"),
        _ => None,
    });
    let unsaved = (others.iter().any(|global| !global.is_constant))
        .then_some("it may use a variable that flipper cannot save");
    let variable = |global: Global| ModuleVariable {
        name: global.name,
        is_constant: global.is_constant,
    };
    Ok(ModuleUse {
        variables: settable.into_iter().map(variable).collect(),
        side_effect: call.or(unsaved),
    })
}

/// `None` if the kernel could get an address in another way.
fn named<'a>(cubin: &Cubin<'a>, kernel: &Kernel<'a>) -> Option<Named<'a>> {
    let table = Table::for_target(cubin.target()).filter(Table::decodes_all)?;
    let calls_elsewhere = cubin.code().ok()?.len() > cubin.kernel_names().len();
    if calls_elsewhere || !kernel.relocations.is_empty() {
        return None;
    }
    let sections = cubin.data(kernel).ok()?.into_iter();
    let addresses = sections.filter(|section| section.bank == Some(ADDRESS_BANK));
    let slots = Vec::from_iter(addresses.flat_map(|section| section.relocations));
    let mut named = Named {
        symbols: HashSet::new(),
        reads_constants: false,
    };
    let decoded = Word::all(kernel.code).filter_map(|(at, word)| op::decode(&table, word, at).ok());
    for operand in decoded.flat_map(|instruction| instruction.operands) {
        let Operand::Constant {
            bank,
            index,
            offset,
        } = operand
        else {
            continue;
        };
        named.reads_constants |= bank == USER_BANK;
        if bank != ADDRESS_BANK {
            continue;
        }
        if index.is_some_and(|register| register.index.is_some()) {
            return None;
        }
        // A load may take in two addresses, or half of one.
        for slot in &slots {
            if (-4..16).contains(&(slot.offset as i64 - offset)) {
                // A section's address leads to all that it holds.
                if slot.symbol.name.starts_with('.') {
                    return None;
                }
                named.symbols.insert(slot.symbol.name);
            }
        }
    }
    Some(named)
}
