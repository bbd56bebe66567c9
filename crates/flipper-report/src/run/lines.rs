//! A kernel's divergence and syncs, by the lines of the user's own source.

use flipper_base::text::{count, printable};
use flipper_code::source::Frame;
use flipper_core::judge::races::{FreeSyncs, Line};

use super::RunReport;
use super::syncs::{AlikeSyncs, Answered};
use crate::document::{Row, Table, Text, Tone};

/// What one row says of a line's syncs.
#[derive(Default)]
struct SyncCells {
    sync: Text,
    answer: Text,
    cost: Text,
}

pub fn of<'a>(run: &RunReport<'a>, experiment: usize) -> &'a [Line] {
    let analysis = run.results.experiments[experiment].analysis.as_ref();
    analysis.map_or(&[], |analysis| &analysis.lines)
}

/// The lines that split a warp or hold a sync.
pub fn table(run: &RunReport<'_>, experiment: usize, syncs: &[AlikeSyncs<'_>]) -> Table {
    let mut rows = Vec::new();
    for line in of(run, experiment) {
        let mut cells = sync_cells(run, line, syncs);
        if cells.is_empty() && line.splits > Some(0) {
            cells.push(SyncCells::default());
        }
        for (number, SyncCells { sync, answer, cost }) in cells.into_iter().enumerate() {
            let figures = if number == 0 {
                figures(line)
            } else {
                Default::default()
            };
            rows.push(Row::of(figures.into_iter().chain([sync, answer, cost])));
        }
    }
    Table::new(&["Line", "Lanes", "Splits", "Sync", "Answer", "Time"], rows).without_empty_columns()
}

/// Every line that has code, with its text. `None` if the source was not at hand.
pub fn beside_source(
    run: &RunReport<'_>,
    experiment: usize,
    syncs: &[AlikeSyncs<'_>],
) -> Option<Table> {
    let row = |line: &Line| {
        let each = sync_cells(run, line, syncs).into_iter().map(|cells| {
            let parts = [cells.answer, cells.cost].into_iter();
            Text::join(parts.filter(|part| !part.is_empty()), ", ")
        });
        let source = Text::code(printable(&line.source_text.replace('\t', "    ")));
        Row::of(
            figures(line)
                .into_iter()
                .chain([source, Text::join(each, "; ")]),
        )
    };
    let lines = of(run, experiment);
    let header = ["Line", "Lanes", "Splits", "Source", "Syncs"];
    let has_text = lines.iter().any(|line| !line.source_text.is_empty());
    has_text.then(|| Table::new(&header, lines.iter().map(row)))
}

fn figures(line: &Line) -> [Text; 3] {
    let frame = Frame {
        file: line.file.clone(),
        line: line.line,
    };
    let lanes = line.lanes.map(|lanes| format!("{lanes:.1}"));
    let splits = line
        .splits
        .filter(|_| lanes.is_some())
        .map(|splits| splits.to_string());
    [
        frame.to_string(),
        lanes.unwrap_or_default(),
        splits.unwrap_or_default(),
    ]
    .map(Text::literal)
}

fn sync_cells(run: &RunReport<'_>, line: &Line, syncs: &[AlikeSyncs<'_>]) -> Vec<SyncCells> {
    let cells = |alike: &AlikeSyncs<'_>| SyncCells {
        sync: Text::link(run.anchor(alike.first().mutant), Text::literal(name(alike)))
            .with_detail(alike.detail()),
        answer: alike.first().status(run),
        cost: alike.cost(),
    };
    let here = syncs
        .iter()
        .filter(|alike| line.syncs.contains(&alike.first().mutant.id));
    here.map(cells)
        .chain(line.free_syncwarps.map(free))
        .collect()
}

/// Such as `3 block barriers, from line 40`.
fn name(alike: &AlikeSyncs<'_>) -> String {
    let Answered { mutant, .. } = alike.first();
    let source = mutant.sites.first().map(|result| &result.site.source);
    let callers = source
        .into_iter()
        .flat_map(|source| source.own_frames().skip(1));
    let caller = callers
        .last()
        .map(|frame| format!(", from line {}", frame.line));
    alike.subject() + &caller.unwrap_or_default()
}

fn free(syncs: FreeSyncs) -> SyncCells {
    SyncCells {
        sync: match syncs.count {
            1 => "`__syncwarp()`".into(),
            copies => format!("`__syncwarp()`, {}", count(copies, "time")).into(),
        },
        answer: match syncs.needed {
            Some(true) => Text::status(Tone::Changed, "the source needs it"),
            Some(false) => Text::status(Tone::Plain, "no race without it"),
            None => Text::status(Tone::Open, "undecided"),
        },
        cost: "free: it is a NOP".into(),
    }
}
