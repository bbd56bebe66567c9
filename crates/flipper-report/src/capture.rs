//! The document of a capture.

use std::collections::HashSet;
use std::path::Path;

use flipper_base::error::Result;
use flipper_base::text::{amount, argument, count};
use flipper_code::names::demangle;
use flipper_core::judge::record::STAND_IN;
use flipper_core::judge::replay::tally;
use flipper_core::plan::Backend;
use flipper_core::recording::{Barriers, Index, IndexEntry, Replay, Writes};

use crate::document::{Document, Item, Level, Next, Row, Section, Summary, Table, Text, Tone};
use crate::run::share;
use crate::words::{and, counted, grouped};

pub const HOLDS_DATA: &str = "A capture holds the program's data: its inputs, its weights and all \
    else in the memory that its launches could reach. Share it as you would that data.";

const QUESTION: &str = "Can this program's GPU launches be run again on their own, with the results \
    that they had in it? Those that can are ready to be tested.";
const LEGEND: &str = "The share is of all kernels' time in the program, for the kernels of this name. Of \
    the kernel's convergence barriers, so many ran when the CPU model followed this launch, and at so \
    many a warp was split.";

/// `shown_as` is how commands name the capture's folder.
pub fn document(index: &Index, shown_as: &Path) -> Document {
    let rows = index.kernels.iter().enumerate();
    let rows = rows.map(|(place, entry)| row(entry).with_id(format!("launch-{place}")));
    let table = Table::new(
        &["Share", "Kernel", "Replay", "Barriers", "Ran", "Split"],
        rows,
    );
    let launches = Section::new("launches", "Launches, by share of GPU time").level(Level::Brief);
    Document {
        summary: summary(index, shown_as),
        sections: vec![launches.table(table).note(LEGEND)],
    }
}

pub fn write_page(index: &Index, folder: &Path) -> Result<()> {
    crate::write_page(folder, document(index, Path::new(crate::HERE)))
}

/// The name of the program's file. Its arguments may be secret.
fn program(index: &Index) -> String {
    let name = index
        .command
        .first()
        .and_then(|path| Path::new(path).file_name());
    name.unwrap_or_default().to_string_lossy().into()
}

fn summary(index: &Index, shown_as: &Path) -> Summary {
    let with = |replay| {
        index
            .kernels
            .iter()
            .filter(|entry| entry.replay == replay)
            .count()
    };
    let parts = [
        Some(format!("{} replayed exactly", with(Some(Replay::Exact)))),
        counted(with(Some(Replay::Varies)), "varied", "varied"),
        counted(with(Some(Replay::Differs)), "differed", "differed"),
        counted(
            with(Some(Replay::Refused)),
            "could not be recorded",
            "could not be recorded",
        ),
        counted(with(None), "was not tried", "were not tried"),
    ];
    let kernels = HashSet::<&String>::from_iter(index.kernels.iter().map(|entry| &entry.mangled));
    let barriers: Barriers = index.kernels.iter().flat_map(|entry| entry.barriers).sum();
    let is_hardware = index
        .gpu
        .as_ref()
        .is_some_and(|name| !name.starts_with(STAND_IN));
    let limits = [
        (
            !index.finished,
            "It was interrupted, and holds what had been recorded by then.",
        ),
        (
            index.gpu.is_some() && !is_hardware,
            "The driver is a stand-in. Nothing here is a hardware result.",
        ),
        (
            index.cut_short,
            "A process ended abruptly, so its last launches are missing from the shares of time.",
        ),
        (
            index.marked,
            "Only the marked parts were recorded. The shares of time are of the whole program.",
        ),
    ];
    let can_run = index.kernels.iter().any(|entry| entry.experiment.is_some());
    let test = format!("flipper run {}", argument(shown_as));
    let mut summary = Summary {
        title: format!("Capture of {}", program(index)),
        question: QUESTION.into(),
        subject: format!(
            "{}; {} MiB on disk",
            index.gpu.as_deref().unwrap_or("no GPU yet"),
            amount(index.bytes as f64 / f64::from(1 << 20))
        ),
        outcome: format!(
            "Of the launches of {}, {}.",
            count(kernels.len(), "kernel"),
            and(parts.into_iter().flatten())
        ),
        tone: Tone::Plain,
        limit: HOLDS_DATA.into(),
        attention: attention(index),
        totals: Vec::from_iter((barriers.total > 0).then(|| tally(barriers, Backend::Model))),
        other_limits: limits
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|&(_, limit)| limit.into())
            .collect(),
        next: Vec::from_iter(
            can_run.then(|| Next::new("Nothing is tested yet. To test these launches", test)),
        ),
    };
    summary.tone = summary.gravest(Tone::well(is_hardware));
    summary
}

/// Why a launch is of less use than it might be.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Flaw<'a> {
    status: String,
    why: &'a str,
}

fn flaw(entry: &IndexEntry) -> Option<Flaw<'_>> {
    let (status, why) = match (entry.replay, &entry.reason, entry.writes) {
        (Some(replay), Some(why), _) => (replay.to_string(), &why[..]),
        (None, ..) => ("not tried".into(), "it has not been replayed"),
        (_, _, Some(Writes::Unchanged)) => (
            "no evidence".into(),
            "it changed no byte, so a mutant that writes nothing would pass",
        ),
        _ => return None,
    };
    Some(Flaw { status, why })
}

fn attention(index: &Index) -> Vec<Item> {
    let launches = grouped(index.kernels.iter().enumerate(), |(_, entry)| flaw(entry));
    let item = |alike: Vec<(usize, &IndexEntry)>| {
        let (place, first) = alike[0];
        let flaw = flaw(first)?;
        Some(Item {
            tone: Tone::Open,
            status: flaw.status,
            name: match alike.len() - 1 {
                0 => first.name.clone(),
                more => format!("{}, and {more} more", first.name),
            },
            detail: flaw.why.into(),
            link: Some(format!("#launch-{place}")),
        })
    };
    launches.into_iter().filter_map(item).collect()
}

fn row(entry: &IndexEntry) -> Row {
    let known = entry
        .barriers
        .filter(|barriers| barriers.total > 0 && barriers.unknown == 0);
    let number = |number: Option<usize>| {
        Text::from(number.map_or(String::new(), |number| number.to_string()))
    };
    let mut kernel = Text::literal(&entry.name);
    let full_name = demangle(&entry.mangled).to_string();
    if full_name != entry.name {
        kernel = kernel.with_detail(Text::code(full_name));
    }
    if let Some(file) = entry
        .experiment
        .as_ref()
        .map(|file| file.display().to_string())
    {
        kernel = kernel.with_detail(Text::link(&file, Text::literal(&file)));
    }
    if !entry.left_out.is_empty() {
        kernel = kernel.with_detail(format!(
            "A replay leaves out these launch attributes: {}.",
            and(&entry.left_out)
        ));
    }
    let replay = Text::from(
        entry
            .replay
            .map_or("not tried".into(), |replay| replay.to_string()),
    );
    Row::of([
        share(entry.share).into(),
        kernel,
        replay.with_detail(flaw(entry).map_or("", |flaw| flaw.why)),
        number(entry.barriers.map(|barriers| barriers.total)),
        number(known.map(|barriers| barriers.ran)),
        number(known.map(|barriers| barriers.met_split)),
    ])
}
