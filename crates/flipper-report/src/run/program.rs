//! What a page has of a workload: the program, and the kernels that a mutant patched.

use flipper_code::names::demangle;
use flipper_core::plan::Mutant;
use flipper_core::plan::workload::Program;

use crate::document::{Block, Row, Table, Text};
use crate::words::{clip, rest};

/// How many of a mutant's kernels are listed.
const KERNELS: usize = 20;

pub fn setup(program: &Program) -> [Block; 2] {
    let command = Row::fact("Command", Text::code(format!("{:?}", program.command)));
    let libraries = program.libraries.iter().map(|library| {
        let words = format!("{}, SHA-256 {}", library.path.display(), library.sha256);
        Row::fact("Library", Text::literal(words))
    });
    [
        Block::Table(Table::facts([command].into_iter().chain(libraries))),
        Block::fold("Experiment file", [Block::code(&program.source)]),
    ]
}

pub fn kernels(mutant: &Mutant) -> impl Iterator<Item = Block> {
    let kernels = mutant.kernels();
    let rows = kernels.iter().take(KERNELS).map(|kernel| {
        Row::of([
            kernel.words.len().to_string(),
            clip(&demangle(&kernel.mangled), 200),
        ])
    });
    let table = Table::new(&["Patched words", "Kernel"], rows).into_block();
    table
        .into_iter()
        .chain(rest(kernels.len(), KERNELS, "workload.json"))
}
