//! A capture's first screen and its page.

use std::collections::HashSet;
use std::path::Path;

use flipper_base::error::Result;
use flipper_base::text::{amount, count};
use flipper_core::judge::record::STAND_IN;
use flipper_core::judge::replay::tally;
use flipper_core::plan::Backend;
use flipper_core::recording::{Barriers, Entry, Index, Replay, Writes};
use flipper_report::front::{Front, Item};
use flipper_report::section::{Row, Section, Table};
use flipper_report::{Tone, frame, launches};

pub const HOLDS_DATA: &str = "A capture holds the program's data: its inputs, its weights and all else in the memory that its launches could reach. Share it as you would that data.";

pub const COLUMNS: [&str; 7] = [
    "time",
    "kernel",
    "replay",
    "barriers",
    "ran",
    "split",
    "experiment",
];
const LEGEND: &str = "`time` is the share of all kernels' time that kernels of this name took in the program. \
    `barriers` counts the kernel's convergence barriers, `ran` those that this launch reached in the CPU model, \
    and `split` those at which its lanes had come apart.";

pub fn row(entry: &Entry) -> [String; 7] {
    let known = entry.barriers.filter(|it| it.total > 0 && it.unknown == 0);
    let number = |it: Option<usize>| it.map_or(String::new(), |it| it.to_string());
    [
        launches::share(entry.share),
        entry.name.clone(),
        entry.replay.map_or("not tried".into(), |it| it.to_string()),
        number(entry.barriers.map(|it| it.total)),
        number(known.map(|it| it.ran)),
        number(known.map(|it| it.met_split)),
        entry
            .experiment
            .iter()
            .map(|it| it.display().to_string())
            .collect(),
    ]
}

pub fn front(index: &Index) -> Front {
    let with = |replay| index.kernels.iter().filter(move |it| it.replay == replay);
    let kinds = [
        (Some(Replay::Varies), "varied"),
        (Some(Replay::Differs), "differed"),
        (Some(Replay::Refused), "could not be recorded"),
        (None, "went untried"),
    ];
    let mut outcome = format!(
        "Of the launches of {}, {} replayed exactly",
        count(
            HashSet::<&String>::from_iter(index.kernels.iter().map(|it| &it.mangled)).len(),
            "kernel"
        ),
        with(Some(Replay::Exact)).count()
    );
    for (number, what) in kinds.map(|(replay, what)| (with(replay).count(), what)) {
        outcome.extend((number > 0).then(|| format!(", {number} {what}")));
    }
    let barriers: Barriers = index.kernels.iter().flat_map(|it| it.barriers).sum();
    outcome.push('.');
    outcome.extend((barriers.total > 0).then(|| format!(" {}", tally(barriers, Backend::Model))));

    let attention = Vec::from_iter(index.kernels.iter().enumerate().filter_map(item));
    let is_hardware = index
        .gpu
        .as_ref()
        .is_some_and(|it| !it.starts_with(STAND_IN));
    let mut limits = vec![
        "A capture tests nothing by itself. `flipper run` on its folder gives the verdicts."
            .to_owned(),
    ];
    limits.extend(
        (!index.finished)
            .then(|| "It was interrupted, and holds what had been recorded by then.".into()),
    );
    limits.extend(index.marked.then(|| {
        "Only the marked parts were recorded. The shares of time are of the whole program.".into()
    }));
    limits.extend(
        (index.gpu.is_some() && !is_hardware)
            .then(|| "The driver is a stand-in. Nothing here is a hardware result.".into()),
    );
    Front {
        title: format!("Capture of {}", index.command.join(" ")),
        question: "Can this program's GPU launches be run again on their own, with the results that they had in it? Those that can are ready to be tested.".into(),
        subject: format!("{}; {} MiB on disk", index.gpu.as_deref().unwrap_or("no GPU yet"), amount(index.bytes as f64 / f64::from(1 << 20))),
        outcome,
        tone: match attention.is_empty() {
            true => Tone::well(is_hardware),
            false => Tone::Open,
        },
        limit: HOLDS_DATA.into(),
        attention,
        foreseen: Vec::new(),
        other_limits: limits,
    }
}

fn item((place, entry): (usize, &Entry)) -> Option<Item> {
    let (status, why) = match (entry.replay, &entry.reason, entry.writes) {
        (Some(replay), Some(why), _) => (replay.to_string(), &why[..]),
        (None, ..) => ("not tried".into(), "it has not been replayed"),
        (_, _, Some(Writes::Unchanged)) => (
            "no evidence".into(),
            "it changed no byte, so a mutant that writes nothing would pass",
        ),
        _ => return None,
    };
    Some(Item {
        tone: Tone::Open,
        status,
        name: entry.name.clone(),
        detail: why.into(),
        link: Some(format!("#launch-{place}")),
    })
}

pub fn write_page(index: &Index, folder: &Path) -> Result<()> {
    let rows = index.kernels.iter().enumerate();
    let rows = rows.map(|(place, it)| Row::of(row(it)).named(format!("launch-{place}")));
    let section = Section::new(
        "launches",
        "Launches, by share of GPU time",
        Table::new(&COLUMNS, rows),
    );
    frame::write(folder, &front(index), &[section.saying([LEGEND])])
}
