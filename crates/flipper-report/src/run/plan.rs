//! What `--dry-run` prints: every word that a plan changes, before and after.

use flipper_base::text::{count, ranges};
use flipper_code::encoding::map::Disassembly;
use flipper_code::names::demangle;
use flipper_core::plan::{Mutant, Plan, Site};

use crate::document::{Block, Row, Section, Table, Text};
use crate::words::{grouped, rest};

/// How many of a workload's patched kernels are listed for each mutant.
const KERNELS: usize = 10;

pub fn sections(plan: &Plan) -> Vec<Section> {
    let mut sections = Vec::new();
    if let Some(program) = &plan.workload {
        let title = format!(
            "{}: {:?} on {}",
            program.name, program.command, program.target
        );
        let libraries = program.libraries.iter();
        let libraries = libraries.map(|library| format!("Library: {}", library.path.display()));
        let mutants = plan.mutants.iter().flat_map(patched_libraries);
        sections.push(
            Section::new("workload", title)
                .paragraphs(libraries)
                .blocks(mutants),
        );
    }
    for (index, experiment) in plan.experiments.iter().enumerate() {
        let title = format!(
            "{}: {} for {}, from {}",
            experiment.name, experiment.kernel, experiment.target, experiment.cubin
        );
        let own = plan
            .mutants
            .iter()
            .filter(|mutant| mutant.experiment == index);
        let (swept, others): (Vec<_>, Vec<_>) = own.partition(|mutant| mutant.swept.len() == 1);
        let instructions = grouped(swept, |mutant| mutant.swept[0].offset);
        sections.push(
            Section::new(index.to_string(), title)
                .blocks(others.into_iter().flat_map(patched_words))
                .blocks(instructions.iter().flat_map(|all| swept_bits(all))),
        );
    }
    sections.extend(withheld(plan));
    let applying = plan
        .mutants
        .iter()
        .filter(|mutant| mutant.skipped.is_none());
    let withheld = applying
        .clone()
        .filter(|mutant| mutant.withheld.is_some())
        .count();
    let withheld = (withheld > 0).then(|| format!(", of which {withheld} would be withheld"));
    let (total, withheld) = (
        count(applying.count(), "mutant"),
        withheld.unwrap_or_default(),
    );
    sections.push(Section::new(
        "total",
        format!("{total} planned{withheld}. Nothing was launched or written."),
    ));
    sections
}

/// The mutants that a GPU would not be given, by reason.
fn withheld(plan: &Plan) -> Option<Section> {
    let withheld = plan
        .mutants
        .iter()
        .filter(|mutant| mutant.withheld.is_some());
    let row = |alike: Vec<&Mutant>| {
        let ids = ranges(alike.iter().map(|mutant| mutant.id));
        Row::of([ids, alike[0].withheld.clone().unwrap_or_default()])
    };
    let rows = grouped(withheld, |mutant| &mutant.withheld)
        .into_iter()
        .map(row);
    let table = Table::new(&["Mutants", "Why"], rows).into_block()?;
    Some(Section::new("withheld", "What a run on a GPU would withhold").blocks([table]))
}

fn promise(mutant: &Mutant) -> Option<Block> {
    mutant
        .shift()
        .map(|(_, words)| Block::paragraph(words + "."))
}

/// The word of its experiment's author that it ends, on which it is launched without proof.
pub(super) fn assumption(mutant: &Mutant) -> Option<String> {
    let why = mutant.assume_terminates.as_ref()?;
    (mutant.skipped.is_none()).then(|| format!("Assumed to end, as {why}."))
}

fn patched_words(mutant: &Mutant) -> Vec<Block> {
    let skipped = mutant
        .skipped
        .as_ref()
        .map(|why| format!(": skipped, as {why}"))
        .or(mutant
            .withheld
            .as_ref()
            .map(|_| ": would be withheld".into()));
    let name = format!(
        "{} {}{}",
        mutant.id,
        mutant.mutation,
        skipped.unwrap_or_default()
    );
    let mut blocks = vec![Block::Heading(name)];
    blocks.extend(promise(mutant));
    blocks.extend(assumption(mutant).map(Block::paragraph));
    blocks.extend(mutant.sites.iter().map(|each| site(mutant, each)));
    blocks
}

/// A line for each of these mutants, which all flip one bit of the same instruction.
fn swept_bits(mutants: &[&Mutant]) -> [Block; 2] {
    let first = &mutants[0].swept[0];
    let heading = format!("{:#x}: {}  {}", first.offset, first.word, first.instruction);
    let line = |mutant: &&Mutant| {
        let (id, swept) = (mutant.id, &mutant.swept[0]);
        let own_text = mutant.sites.first().map(|site| &site.after_text);
        let after = match swept.reading {
            Some(Disassembly::Illegal) => "an illegal word",
            _ => swept.text.as_ref().or(own_text).map_or("", String::as_str),
        };
        let fate = match (&mutant.skipped, &mutant.withheld) {
            (Some(why), _) => format!("skipped, as {why}"),
            (None, Some(_)) => format!("{after} (would be withheld)"),
            (None, None) => after.into(),
        };
        Text::literal(format!("mutant {id:<3}  bit {:<3}  {fate}", swept.bit))
    };
    [
        Block::Heading(heading),
        Block::Code(mutants.iter().map(line).collect()),
    ]
}

fn site(mutant: &Mutant, site: &Site) -> Block {
    let swept = mutant
        .swept
        .iter()
        .find(|swept| swept.offset == site.offset);
    let after = swept
        .and_then(|swept| swept.text.as_ref())
        .unwrap_or(&site.after_text);
    let bits = Vec::from_iter(
        site.before
            .differences(site.after)
            .map(|bit| bit.to_string()),
    );
    let untimed = if site.timed {
        ""
    } else {
        ", outside the timed code"
    };
    let lines = [
        format!(
            "{:#x}, bit {}{untimed}{}",
            site.offset,
            bits.join(", "),
            site.source.after(": ")
        ),
        format!("  - {}  {}", site.before, site.before_text),
        format!("  + {}  {after}", site.after),
    ];
    Block::Code(lines.map(Text::literal).into())
}

fn patched_libraries(mutant: &Mutant) -> Vec<Block> {
    let kernels = mutant.kernels();
    let words = count(
        kernels.iter().map(|kernel| kernel.words.len()).sum(),
        "word",
    );
    let name = format!(
        "{}: {words} in {}",
        mutant.mutation,
        count(kernels.len(), "kernel")
    );
    let mut blocks = vec![Block::Heading(name)];
    blocks.extend(
        mutant
            .unrun()
            .map(|(verdict, why)| Block::paragraph(format!("{}: {why}", verdict.name()))),
    );
    blocks.extend(promise(mutant));
    blocks.extend(assumption(mutant).map(Block::paragraph));
    let rows = kernels.iter().take(KERNELS);
    let rows = rows.map(|kernel| {
        Row::of([
            kernel.words.len().to_string(),
            demangle(&kernel.mangled).to_string(),
        ])
    });
    blocks.extend(Table::new(&["Words", "Kernel"], rows).into_block());
    blocks.extend(rest(kernels.len(), KERNELS, "--json"));
    let warnings = mutant
        .libraries
        .iter()
        .flat_map(|library| &library.warnings);
    blocks.extend(warnings.map(|warning| Block::paragraph(format!("warning: {warning}"))));
    blocks
}
