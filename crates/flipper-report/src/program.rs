//! What a page has of a workload: the program, and the kernels that a mutant patched.

use flipper_base::text::amount;
use flipper_code::names::demangle;
use flipper_core::judge::{WorkloadResult, shift};
use flipper_core::plan::Mutant;
use flipper_core::plan::workload::Program;
use maud::{Markup, html};

use super::section::{Row, Table};
use super::setup::row;
use super::text::{self, prose};

/// How many of a mutant's kernels are listed.
const KERNELS: usize = 20;

pub fn original(program: &Program, result: &WorkloadResult) -> Markup {
    let unit = &result.unit;
    html! {
        table.facts.cards #case-0 {
            @if let Some(why) = &result.void { tr { th { "Void" } td { (prose(why)) } } }
            (row("Command", format!("{:?}", program.command)))
            (row("Runs", result.runs))
            @if let Some((time, margin)) = result.time.zip(result.margin) {
                (row("Typical step", format!("{} {unit}", amount(time))))
                (row("Margin", format!("±{} {unit}", amount(margin))))
            }
            @if let Some(quiet) = &result.quiet { (row("Against itself", shift(quiet, unit))) }
            @for library in &program.libraries {
                (row("Library", format!("{}, SHA-256 {}", library.path.display(), library.sha256)))
            }
        }
        details { summary { "Experiment file" } pre.file { (program.source) } }
    }
}

pub fn kernels(mutant: &Mutant) -> Markup {
    let kernels = mutant.kernels();
    let rows = kernels.iter().take(KERNELS).map(|it| {
        Row::of([
            it.words.len().to_string(),
            text::clip(&demangle(&it.mangled), 200),
        ])
    });
    html! {
        (Table::new(&["Patched words", "Kernel"], rows))
        (text::rest(kernels.len(), KERNELS, "workload.json"))
    }
}
