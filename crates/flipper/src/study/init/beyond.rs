//! Launches that an experiment file cannot describe, and that a capture can.

use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_sass::op::{self, Operand};
use flipper_sass::{Table, Word};

use super::Facts;
use super::declaration::{Declared, TypeKind};

pub(super) const COOPERATIVE: &str = "a cooperative launch";

/// Says that a kernel `needs` what no file can give it, and what to do.
pub(super) fn refusal(needs: &str) -> String {
    format!(
        "the kernel needs {needs}, which an experiment file cannot describe. \
         Record it from a program that launches it, with `flipper capture --out DIR -- COMMAND`"
    )
}

/// A script has no kernel to describe, and launches some that can be recorded.
pub(super) fn refuse_script(path: &Path) -> Result<()> {
    let runner = match path.extension().map(|name| name.to_ascii_lowercase()) {
        Some(value) if value == "py" => "python ",
        Some(value) if value == "sh" => "sh ",
        Some(value) if value == "ipynb" => "jupyter execute ",
        _ => return Ok(()),
    };
    let (path, script) = (path.display(), flipper_base::text::argument(path));
    Err(Error::usage(format!(
        "{path}: it is a script, and `init` takes a kernel's source or code. To test the kernels \
         that it launches, record them: `flipper capture --out DIR -- {runner}{script}`"
    )))
}

/// What the kernel needs of that kind, if anything.
pub(super) fn needs(facts: &Facts<'_>) -> Option<String> {
    let table = facts.parameters.iter().find_map(pointer_table);
    table.or_else(|| syncs_grid(facts).then(|| COOPERATIVE.into()))
}

fn pointer_table(declared: &Declared) -> Option<String> {
    match &declared.kind {
        TypeKind::PointerTable => Some(match &declared.name {
            Some(name) => format!("a table of pointers in `{name}`"),
            None => "a table of pointers".into(),
        }),
        TypeKind::Struct(fields) => fields.iter().find_map(pointer_table),
        _ => None,
    }
}

/// Whether it reads the address that only a cooperative launch sets.
fn syncs_grid(facts: &Facts<'_>) -> bool {
    let (Some(table), Some(bank)) = (
        Table::for_target(facts.target),
        facts.target.chip().launch_bank,
    ) else {
        return false;
    };
    let decoded =
        Word::all(facts.kernel.code).filter_map(|(at, word)| op::decode(&table, word, at).ok());
    let operands = Vec::from_iter(decoded.flat_map(|instruction| instruction.operands));
    let is_read = |place: &i64| {
        (operands.iter())
            .any(|operand| matches!(operand, Operand::Constant { bank: 0, offset, .. } if offset == place))
    };
    bank.grid_barrier.iter().all(is_read)
}
