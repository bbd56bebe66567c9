//! The control flow of a workload's patched kernels, read from the original library.

use std::path::Path;

use flipper_base::error::Result;
use flipper_code::Input;
use flipper_cubin::{Kind, Unpacker};
use flipper_sass::{Flow, Table, Target};

use super::Site;
use super::workload::PatchedKernel;

/// Visits the kernels of one library, if a class changes in any of them.
pub fn with_new_classes(
    path: &Path,
    gpu: Target,
    kernels: &mut [PatchedKernel],
    visit: impl Fn(&Table, &Flow, &mut PatchedKernel),
) -> Result<()> {
    let mut sites = kernels.iter().flat_map(|kernel| &kernel.words);
    let lacks_classes = Table::for_target(gpu).is_some_and(|table| !table.has_classes());
    if lacks_classes || !sites.any(Site::changes_class) {
        return Ok(());
    }
    let (input, mut unpacker) = (Input::open(path)?, Unpacker::default());
    let entries = input.container.entries().iter();
    for entry in entries.filter(|entry| entry.kind == Kind::Cubin) {
        let mut own = Vec::from_iter(
            kernels
                .iter_mut()
                .filter(|kernel| kernel.cubin == entry.number),
        );
        if own.is_empty() {
            continue;
        }
        let cubin = input.cubin(&mut unpacker, entry)?;
        let table = Table::for_target(cubin.target());
        for code in cubin.code().map_err(|error| input.fault(entry, error))? {
            let kernel = own.iter_mut().find(|kernel| kernel.section == code.section);
            if let Some((kernel, table)) = kernel.zip(table) {
                let flow = Flow::new(&table, code.bytes, &code.indirect_branches());
                visit(&table, &flow, kernel);
            }
        }
    }
    Ok(())
}
