//! The document of a search.

use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::folder::Folder;
use flipper_base::text::{amount, argument, count};
use flipper_core::Ground;
use flipper_core::plan::{Backend, Site};
use flipper_core::search::{Cell, EXPERIMENT, PTX, SearchFinding, SearchResult, Setup};

use crate::document::{
    Block, Document, Item, Level, Next, Row, Section, Summary, Table, Text, Tone,
};

const COLUMNS: [&str; 8] = [
    "Change",
    "The region holds",
    "Compared",
    "Split",
    "Watched",
    "Broken",
    "Differed",
    "Withheld",
];
const LEGEND: &str = "Of the mutants that were compared with their original, \"split\" counts those that \
    changed a place where the warp had diverged, \"watched\" those whose join shows in the results, and \
    \"broken\" those whose new class makes a promise that the run broke. Those withheld might not end, \
    and were not launched.";
/// The page shows a shrunk program of up to this size.
const PROGRAM_BYTES: u64 = 64 << 10;

/// `shown_as` is how commands name the search's folder.
pub fn document(search: &SearchResult, shown_as: &Path) -> Document {
    let state = &search.state;
    let mut sections = Vec::from_iter(
        state
            .findings
            .iter()
            .map(|each| finding(each, &state.setup, shown_as)),
    );
    let cells = state
        .coverage
        .cells
        .iter()
        .filter(|cell| cell.compared + cell.withheld > 0);
    let covered = Table::new(&COLUMNS, cells.map(covered));
    sections.push(
        Section::new("covered", "What was covered")
            .table(covered)
            .note(LEGEND),
    );
    Document {
        summary: summary(search, shown_as),
        sections,
    }
}

/// Writes the page, which also has each finding's shrunk program.
pub fn write_page(search: &SearchResult, folder: &Path) -> Result<()> {
    let mut document = document(search, Path::new(crate::HERE));
    for (section, finding) in document.sections.iter_mut().zip(&search.state.findings) {
        // The section links to the file, so one that is too long to show is no loss.
        if let Ok(ptx) =
            Folder::at(folder).read_bounded(Path::new(&finding.program).join(PTX), PROGRAM_BYTES)
        {
            section
                .blocks
                .push(Block::code(&String::from_utf8_lossy(&ptx)));
        }
    }
    crate::write_page(folder, document)
}

fn summary(search: &SearchResult, shown_as: &Path) -> Summary {
    let (state, setup) = (&search.state, &search.state.setup);
    let findings = state.findings.iter().map(|finding| Item {
        tone: Tone::Changed,
        status: finding
            .verdict
            .map_or("wrong result", |verdict| verdict.name())
            .into(),
        name: format!(
            "{}: {}",
            finding.program,
            finding.change.as_deref().unwrap_or("unchanged")
        ),
        detail: finding.reason.clone(),
        link: Some(format!("#{}", finding.program)),
    });
    let unconfirmed = state.unconfirmed.iter().map(|program| Item {
        tone: Tone::Open,
        status: "unconfirmed".into(),
        name: program.clone(),
        detail: "It differed, but not in the whole test.".into(),
        link: Some("#covered".into()),
    });
    let is_hardware = setup.machine().ground() == Ground::Hardware;
    // The notes end with the one that bears on the whole search.
    let mut limits = Vec::from_iter(search.notes.iter().rev().map(ToString::to_string));
    let supposed = setup
        .meaning
        .as_ref()
        .map(|meaning| format!(" The model supposed that classes mean `{meaning}`."));
    let changed = match setup.changes_classes() {
        true if setup.has_classes() => "The mutants had other barrier classes.".into(),
        true => "The mutants had flips of the bits that hold a class on Blackwell.".into(),
        false => format!("The mutants had the edit `{}`.", setup.changes),
    } + &supposed.unwrap_or_default();
    let seconds = amount(state.seconds + state.shrink_seconds);
    let confirm = state
        .findings
        .iter()
        .find_map(|finding| command(finding, setup, shown_as));
    Summary {
        title: "Search of generated kernels".into(),
        question: "Does changing bits of a generated kernel alter its outputs, or the lanes that run together \
            in it? Each changed copy, a mutant, runs beside the original."
            .into(),
        subject: format!("{}; seed {}, compiled by {} for {}", setup.machine, setup.seed, setup.compiler, setup.target),
        outcome: search.summary.clone(),
        tone: match search.exit {
            Exit::Done => Tone::well(is_hardware),
            Exit::Inconclusive => Tone::Open,
            Exit::Contradicted => Tone::Changed,
            _ => Tone::Bad,
        },
        limit: limits.remove(0),
        attention: findings.chain(unconfirmed).collect(),
        totals: vec![changed, format!("That took {seconds} s.")],
        other_limits: limits,
        next: Vec::from_iter(confirm.map(|command| Next::new("To confirm the first finding", command))),
    }
}

/// The run that shows a difference again.
fn command(finding: &SearchFinding, setup: &Setup, shown_as: &Path) -> Option<String> {
    finding.experiment.as_ref().and(finding.verdict)?;
    let flags = match (&setup.meaning, setup.backend) {
        (Some(meaning), _) => format!(" --meaning {}", argument(meaning)),
        (None, Backend::Model) => " --backend model".into(),
        (None, Backend::Gpu) if setup.allow_unsafe => " --allow-unsafe".into(),
        (None, Backend::Gpu) => String::new(),
    };
    Some(format!(
        "flipper run {}{flags}",
        argument(shown_as.join(&finding.program).join(EXPERIMENT))
    ))
}

fn finding(finding: &SearchFinding, setup: &Setup, shown_as: &Path) -> Section {
    let decided = match finding.verdict {
        Some(_) => "the whole test of `flipper run`.",
        None => "comparing its outputs with those worked out on the host.",
    };
    let ptx = format!("{}/{PTX}", finding.program);
    let lanes = count(finding.lanes as usize, "lane");
    let shrunk = format!(
        "It was shrunk from {} lines of PTX to {}, on {lanes}: ",
        finding.lines_before, finding.lines
    );
    let repeats = (finding.repeats > 0).then(|| {
        format!(
            "{} showed the same.",
            count(finding.repeats, "later program")
        )
    });
    let confirm = command(finding, setup, shown_as)
        .map(|command| Text::from("To confirm it: ") + Text::code(command));
    Section::new(&finding.program, &finding.program)
        .level(Level::Verbose)
        .paragraph(&finding.reason)
        .paragraph(Text::strong("Decided by: ") + decided)
        .table(changed_words(&finding.sites))
        .paragraphs(repeats)
        .paragraphs(confirm)
        .paragraph(Text::from(shrunk) + Text::link(&ptx, Text::literal(&ptx)))
}

/// Each patched instruction, before and after.
pub fn changed_words(sites: &[Site]) -> Table {
    let row = |site: &Site| {
        let at = Text::literal(format!("{:#x}{}", site.offset, site.source.after(", ")));
        Row::of([
            at,
            Text::code(&site.before_text),
            Text::code(&site.after_text),
        ])
    };
    Table::new(&["At", "Before", "After"], sites.iter().map(row))
}

fn covered(cell: &Cell) -> Row {
    let counts = [
        cell.compared,
        cell.split,
        cell.watched,
        cell.broken,
        cell.differed,
        cell.withheld,
    ];
    Row::of(
        [cell.change.clone(), cell.region.clone()]
            .into_iter()
            .chain(counts.map(|number| number.to_string())),
    )
}
