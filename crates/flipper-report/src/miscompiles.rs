//! What a compiler gets wrong: the kinds of an audit, and which release has which.

use std::collections::BTreeSet;

use flipper_base::text::count;
use flipper_core::drift::{Described, History};
use flipper_core::miscompile::{
    Gate, KindStanding, Miscompile, MiscompileRecord, Searched, Witness,
};

use crate::document::{Block, Level, Row, Section, Summary, Table, Text, Tone};
use crate::words::{and, grouped};

pub(crate) const MODEL_ONLY: &str = "No GPU ran this code: flipper's CPU model did, and it blames the \
    compiler only where the unoptimised code is right in the model too.";
pub(crate) const SAMPLE: &str =
    "Only these programs and inputs were tried, so the compiler may have other bugs.";
const KINDS: &str = "A kind is named for the operations that its shrunk program needs. One bug can \
    show as several kinds. Each kind's folder has the program, its inputs and the wrong machine code.";

fn witness(shown_by: Witness) -> &'static str {
    match shown_by {
        Witness::Gpu => "GPU",
        Witness::Model => "model",
    }
}

fn tone(status: KindStanding) -> Tone {
    match status {
        KindStanding::New => Tone::Bad,
        KindStanding::Known => Tone::Open,
        KindStanding::Fixed => Tone::Plain,
    }
}

fn totals(record: &MiscompileRecord, searched: &Searched) -> Vec<String> {
    let (name, target) = (&record.compiler.name, &searched.target);
    let unchecked = searched.unchecked_programs();
    let parts = [
        format!("{} right", searched.right),
        format!("{} wrong", searched.wrong),
    ];
    let parts = parts
        .into_iter()
        .chain((unchecked > 0).then(|| format!("{unchecked} with no result")));
    let mut all = vec![format!(
        "For {target}, {name} compiled {} in {:.0} s: {}.",
        count(searched.programs as usize, "program"),
        searched.seconds,
        and(parts)
    )];
    all.extend(searched.gpu.as_ref().map(|gpu| {
        let (agreed, all) = (
            gpu.expressions - gpu.differed.min(gpu.expressions),
            gpu.expressions,
        );
        format!("The GPU and the model agreed on {agreed} of {all} expressions.")
    }));
    all
}

/// Puts what the last run's compiler gets wrong on the first screen.
pub(crate) fn add_to(summary: &mut Summary, history: &History) {
    let Some(Described {
        expressions: Some(record),
        gate: Some(gate),
        ..
    }) = history
        .bundles
        .last()
        .filter(|_| history.bundles.len() <= 2)
    else {
        return;
    };
    summary.outcome = format!("{}. {}", gate.sentence(), summary.outcome)
        .trim_end()
        .into();
    if gate
        .miscompiles
        .iter()
        .any(|row| row.status != KindStanding::Fixed)
    {
        summary.tone = summary.tone.max(Tone::Open);
        let files = "The audit's `miscompiles/` has a small program for each kind.";
        summary.totals.push(files.into());
    }
    (summary.totals).extend(
        record
            .targets
            .iter()
            .flat_map(|searched| totals(record, searched)),
    );
    summary.other_limits.extend(gate.notes.iter().cloned());
}

/// `has_files` says whether the page lies in the last run's folder.
pub(crate) fn sections(history: &History, has_files: bool) -> Vec<Section> {
    let mut sections = Vec::new();
    if let Some(last) = history
        .bundles
        .last()
        .filter(|_| history.bundles.len() <= 2)
        && let (Some(record), Some(gate)) = (&last.expressions, &last.gate)
    {
        sections.extend([kinds(gate, has_files), unchecked(record)]);
    }
    sections.push(by_release(history));
    sections
}

fn kinds(gate: &Gate, has_files: bool) -> Section {
    let row = |row: &Miscompile| {
        let kind = match has_files {
            true => Text::link(&row.ptx, Text::literal(&row.kind)),
            false => Text::literal(&row.kind),
        };
        Row::of([
            Text::status(tone(row.status), <&str>::from(row.status)),
            kind.with_detail(Text::code(&row.ptx)),
            Text::literal(&row.target),
            Text::literal(&row.expected),
            Text::literal(&row.found),
            witness(row.shown_by).into(),
        ])
    };
    let mut rows = Vec::from_iter(&gate.miscompiles);
    // The news comes first.
    rows.sort_by_key(|row| row.status == KindStanding::Known);
    let header = ["Status", "Kind", "Target", "Right", "Found", "Seen in"];
    let section = Section::new("miscompiles", "Miscompiles").level(Level::Brief);
    let legend = (!rows.is_empty()).then(|| Block::note(KINDS));
    section
        .table(Table::new(&header, rows.into_iter().map(row)))
        .blocks(legend)
}

fn unchecked(record: &MiscompileRecord) -> Section {
    let rows = record.targets.iter().flat_map(|searched| {
        searched.unchecked.iter().map(|group| {
            Row::of([
                Text::status(Tone::Open, <&str>::from(group.obstacle.cause)),
                Text::literal(&searched.target),
                group.programs.to_string().into(),
                Text::literal(&group.obstacle.detail).with_detail(Text::code(&group.ptx)),
            ])
        })
    });
    let table = Table::new(&["Cause", "Target", "Programs", "Why"], rows);
    Section::new("unchecked", "Programs with no result").table(table)
}

/// A row for each kind and a column for each compiler. Audits of one compiler share a column.
fn by_release(history: &History) -> Section {
    let section = Section::new("releases", "Miscompiles by release and chip");
    let records = history
        .bundles
        .iter()
        .filter_map(|bundle| bundle.expressions.as_ref());
    let releases = grouped(records, |record| &record.compiler.sha256);
    let targets = releases.iter().flatten().flat_map(|record| &record.targets);
    let names = BTreeSet::from_iter(
        targets
            .flat_map(Searched::present)
            .map(|kind| &kind.name[..]),
    );
    if history.bundles.len() < 2 || names.is_empty() {
        return section;
    }
    let mut header = vec!["Kind".to_owned()];
    header.extend(
        releases
            .iter()
            .map(|records| records[0].compiler.name.clone()),
    );
    let row = |name: &str| {
        let cells = releases.iter().map(|records| chips(records, name));
        Row::of([Text::literal(name)].into_iter().chain(cells))
    };
    let level = if history.bundles.len() > 2 {
        Level::Brief
    } else {
        Level::Verbose
    };
    let legend = "A chip is marked \"GPU\" where a GPU showed the kind; the rest is from the model. \"Right\" \
        means that another release's shrunk program was compiled, and \"not seen\" that it was not.";
    section
        .level(level)
        .table(Table::new(&header, names.into_iter().map(row)))
        .note(legend)
}

/// The chips on which one compiler has a kind, and those on which it was shown not to.
fn chips(records: &[&MiscompileRecord], name: &str) -> Text {
    let targets = records.iter().flat_map(|record| &record.targets);
    let met = targets.filter_map(|searched| Some((&searched.target, searched.kind(name)?)));
    let (mut wrong, mut right) = (Vec::new(), Vec::new());
    for alike in grouped(
        met.filter(|(_, kind)| kind.doubt.is_none()),
        |(target, _)| *target,
    ) {
        let present = alike.iter().filter(|(_, kind)| kind.is_present);
        let target = alike[0].0.clone();
        match present.map(|(_, kind)| kind.shown_by).min() {
            Some(Witness::Gpu) => wrong.push(target + " (GPU)"),
            Some(Witness::Model) => wrong.push(target),
            None => right.push(target),
        }
    }
    let wrong = (!wrong.is_empty()).then(|| {
        Text::status(Tone::Bad, "wrong") + Text::literal(format!(" on {}", wrong.join(", ")))
    });
    let right =
        (!right.is_empty()).then(|| Text::literal(format!("right on {}", right.join(", "))));
    match (&wrong, &right) {
        (None, None) => "not seen".into(),
        _ => Text::join(wrong.into_iter().chain(right), "; "),
    }
}
