//! The document of a comparison between runs, or of a history of many.

use std::collections::HashMap;
use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::text::{amount, count, signed};
use flipper_core::drift::{Comparison, Described, DriftCheck, DriftKind, History, Status};
use flipper_stats::Contrast;

use crate::document::{Block, Document, Item, Level, Row, Section, Summary, Table, Text, Tone};
use crate::limits::at_most;
use crate::miscompiles;
use crate::words::{and, counted, grouped};

pub(crate) const DRIFT: &str = "The same GPU kernels ran each time, with the same mutants: copies with \
    chosen bits changed. A change in their outputs, lanes, times or code is called drift.";

pub fn document(history: &History) -> Document {
    let mut document = Document {
        summary: summary(history),
        sections: miscompiles::sections(history, false),
    };
    miscompiles::add_to(&mut document.summary, history);
    document.sections.extend(sections(history));
    document
}

pub fn write_page(history: &History, folder: &Path) -> Result<()> {
    crate::write_page(folder, document(history))
}

pub(crate) fn summary(history: &History) -> Summary {
    let is_hardware = history.bundles.iter().all(|bundle| bundle.is_hardware);
    let mixed = history
        .comparisons
        .iter()
        .flat_map(|comparison| &comparison.mixed);
    let mut limits = Vec::from_iter(mixed.map(ToString::to_string));
    let can_be_well = is_hardware && limits.is_empty();
    let share = match history.bundles.iter().any(|bundle| bundle.is_hardware) {
        true => "Not all",
        false => "None",
    };
    limits.extend((!is_hardware).then(|| format!("{share} of this ran on hardware.")));
    limits.extend(later_baseline(history));
    limits.push(tolerance(history));
    limits.extend(same_driver(history));
    limits.extend(history.limits.iter().rev().cloned());
    let (first, last) = (
        &history.bundles[0],
        &history.bundles[history.bundles.len() - 1],
    );
    let dated = |bundle: &Described| {
        format!("{}, {}", bundle.machine, bundle.time)
            .trim_end_matches(", ")
            .to_owned()
    };
    Summary {
        title: "Comparison of runs".into(),
        question: format!(
            "Did anything change since the first of these runs, the baseline? {DRIFT}"
        ),
        subject: format!("{}. The baseline: {}", dated(last), dated(first)),
        outcome: outcome(history),
        tone: tone(history.exit, can_be_well),
        limit: limits.remove(0),
        attention: attention(history),
        totals: match &history.comparisons[..] {
            [only] => totals(&only.checks),
            _ => Vec::new(),
        },
        other_limits: limits,
        next: Vec::new(),
    }
}

fn outcome(history: &History) -> String {
    let all = &history.comparisons;
    if let [only] = &all[..] {
        let wrong = only
            .drift
            .contains(&DriftKind::Result)
            .then_some(" The driver's compiler gave a wrong result.");
        return format!("{}.{}", only.outcome(), wrong.unwrap_or_default());
    }
    let drifting = all.iter().filter(|each| !each.drift.is_empty()).count();
    let open = all
        .iter()
        .filter(|each| each.drift.is_empty() && each.exit != Exit::Done)
        .count();
    let open = (open > 0).then(|| format!(", and no clear answer in {open}"));
    format!(
        "Drift in {drifting} of {}{}.",
        count(all.len(), "later run"),
        open.unwrap_or_default()
    )
}

/// How large a change in time had to be to count, beside the largest that was seen.
fn tolerance(history: &History) -> String {
    let checks = history
        .comparisons
        .iter()
        .flat_map(|comparison| &comparison.checks);
    let costs = checks.filter(|check| check.kind == Some(DriftKind::Cost));
    let overheads = costs.clone().filter_map(|check| check.finding.overhead_ns);
    let overhead = overheads.map(f32::abs).reduce(f32::max).map(|most| {
        format!(
            ", apart from up to {} ns of launch overhead, which does not count as drift",
            amount(most.ceil().into())
        )
    });
    let costs = costs.filter_map(|check| check.finding.contrast.as_ref());
    let costs = Vec::from_iter(costs.filter(|cost| cost.before > 0.0));
    let most_percent = |of: fn(&Contrast) -> f64| {
        costs
            .iter()
            .map(|cost| 100.0 * of(cost) / cost.before)
            .reduce(f64::max)
    };
    let ranges = history
        .comparisons
        .iter()
        .filter_map(|comparison| comparison.tolerance_percent);
    let tolerance = match ranges.max_by(|one, other| one.most.total_cmp(&other.most)) {
        Some(range) => Some(range.to_string()),
        None => most_percent(|cost| cost.tolerance).map(|most| {
            format!(
                "The tolerance on a kernel's time is at most {}%.",
                amount(at_most(most))
            )
        }),
    };
    let largest = most_percent(|cost| (cost.after - cost.before).abs());
    let largest = largest.map(|percent| {
        format!(
            "No original's time changed by more than {}%{}.",
            amount(at_most(percent)),
            overhead.unwrap_or_default()
        )
    });
    let covers = "It covers only the kernels that were run, and times only beyond their tolerance."
        .to_owned();
    Vec::from_iter([covers].into_iter().chain(tolerance).chain(largest)).join(" ")
}

/// Bundles that a shell has sorted by name may be in the wrong order.
fn later_baseline(history: &History) -> Option<String> {
    let (baseline, others) = history.bundles.split_first()?;
    // Times are in UTC, so they sort as text.
    let is_earlier = |other: &Described| !other.time.is_empty() && other.time < baseline.time;
    others.iter().any(is_earlier).then(|| {
        "The baseline was made after a run that is held against it. If that is a mistake, name the \
        older run first, or a new bug will be called fixed."
            .into()
    })
}

fn same_driver(history: &History) -> Option<String> {
    let first = history.bundles[0].driver_sha256.as_ref()?;
    let is_same = history
        .bundles
        .iter()
        .all(|bundle| bundle.driver_sha256.as_ref() == Some(first));
    is_same.then(|| {
        "The driver's library was the same in each run, so this says nothing of an update.".into()
    })
}

/// Checks are counted apart from the whole cases and mutants that had none.
pub(crate) fn totals(checks: &[DriftCheck]) -> Vec<String> {
    let (single, whole): (Vec<&DriftCheck>, Vec<&DriftCheck>) =
        checks.iter().partition(|check| check.kind.is_some());
    let parts = |checks: &[&DriftCheck]| {
        let mut by_status = grouped(checks, |check| check.finding.status.name());
        by_status.sort_by_key(|alike| alike[0].finding.status);
        and(by_status.iter().filter_map(|alike| {
            let [one, many] = match alike[0].finding.status {
                Status::Drift => ["found drift"; 2].map(String::from),
                Status::Same => ["found no change"; 2].map(String::from),
                Status::Unmatched => {
                    ["is", "are"].map(|verb| format!("{verb} in only one of the runs"))
                }
                Status::Unmeasured => ["had nothing to measure"; 2].map(String::from),
                Status::NotRun => ["was", "were"].map(|verb| format!("{verb} not run")),
                other => ["was", "were"].map(|verb| format!("{verb} {}", other.name())),
            };
            counted(alike.len(), &one, &many)
        }))
    };
    let compared = (!single.is_empty())
        .then(|| format!("Of {}, {}.", count(single.len(), "check"), parts(&single)));
    let left_out = (!whole.is_empty()).then(|| {
        format!(
            "Some cases or mutants were not compared at all: {}.",
            parts(&whole)
        )
    });
    compared.into_iter().chain(left_out).collect()
}

fn attention(history: &History) -> Vec<Item> {
    let mut all = Vec::new();
    for (number, comparison) in history.comparisons.iter().enumerate() {
        let contradicted = comparison.contradicted.iter().map(|name| Item {
            tone: Tone::Bad,
            status: "contradicted".into(),
            name: name.clone(),
            detail: "It met its expectation in the baseline.".into(),
            link: Some("#bundles".into()),
        });
        for mut item in items(&comparison.checks, &format!("check-{number}"))
            .into_iter()
            .chain(contradicted)
        {
            if history.comparisons.len() > 1 {
                item.name = format!("Run {}: {}", number + 1, item.name);
            }
            all.push(item);
        }
    }
    all.sort_by_key(|item| std::cmp::Reverse(item.tone));
    all
}

pub(crate) fn tone(exit: Exit, can_be_well: bool) -> Tone {
    match exit {
        Exit::Done => Tone::well(can_be_well),
        Exit::Inconclusive => Tone::Open,
        _ => Tone::Bad,
    }
}

fn status_tone(status: Status) -> Tone {
    match status {
        Status::Drift => Tone::Bad,
        Status::Unmatched | Status::Unmeasured | Status::Same => Tone::Plain,
        _ => Tone::Open,
    }
}

fn status(status: Status) -> Text {
    Text::status(status_tone(status), status.name())
}

/// Links to the rows of [`findings`]. Checks that found the very same share an item.
pub(crate) fn items(checks: &[DriftCheck], id: &str) -> Vec<Item> {
    let findings = DriftCheck::findings(checks).into_iter().enumerate();
    // Kinds of miscompile have a table of their own.
    let pressing = findings.filter(|(_, check)| match check.finding.status {
        Status::Drift => check.kind != Some(DriftKind::Miscompiles),
        status => status != Status::Unmeasured,
    });
    let alike = grouped(pressing, |(_, check)| {
        (
            check.finding.status.name(),
            check.kind,
            &check.finding.detail,
        )
    });
    let item = |alike: Vec<(usize, &DriftCheck)>| {
        let (row, first) = alike[0];
        let kind = first.kind.map(|kind| format!("{}: ", kind.name()));
        let more = (alike.len() > 1).then(|| format!(", and {} more", alike.len() - 1));
        Item {
            tone: status_tone(first.finding.status),
            status: match (first.finding.status, first.kind) {
                // It needs no baseline.
                (Status::Drift, Some(DriftKind::Result)) => "wrong".into(),
                (status, _) => status.name().into(),
            },
            name: kind.unwrap_or_default() + &first.subject + &more.unwrap_or_default(),
            detail: first.finding.detail.clone(),
            link: Some(format!("#{id}-{row}")),
        }
    };
    alike.into_iter().map(item).collect()
}

/// The checks that are not `same`.
pub(crate) fn findings(checks: &[DriftCheck], id: &str, title: &str) -> Section {
    let row = |(index, check): (usize, &DriftCheck)| {
        let test = check.finding.contrast.as_ref().map(|test| {
            format!(
                "Mann-Whitney test: p = {:.1e} for beyond the tolerance, against a threshold of {:.1e}; p = {:.1e} for within it",
                test.p_beyond, test.threshold, test.p_within
            )
        });
        let why = Text::from(&check.finding.detail).with_detail(test.unwrap_or_default());
        let cells = [
            status(check.finding.status),
            check.kind_name().into(),
            Text::literal(&check.subject),
            why,
        ];
        Row::of(cells).with_id(format!("{id}-{index}"))
    };
    let rows = DriftCheck::findings(checks)
        .into_iter()
        .enumerate()
        .map(row);
    Section::new(id, title).table(Table::new(&["Status", "Kind", "Subject", "Why"], rows))
}

pub(crate) fn sections(history: &History) -> Vec<Section> {
    let mut sections = Vec::new();
    for (number, comparison) in history.comparisons.iter().enumerate() {
        let title = format!(
            "What is not the same in run {}, {}",
            number + 1,
            comparison.bundle
        );
        sections.push(findings(
            &comparison.checks,
            &format!("check-{number}"),
            &title,
        ));
    }
    sections.push(runs(history));
    let table = figures(history);
    if let rows @ 1.. = table.rows.len() {
        let legend = "A cost is an original's time, and an effect is a mutant's time less its original's. \
            A figure has drifted if it moved by more than its tolerance.";
        let fold = Block::fold(count(rows, "figure"), [Block::Table(table)]);
        sections.push(
            Section::new("figures", "Each time, by run")
                .note(legend)
                .blocks([fold]),
        );
    }
    sections
}

fn runs(history: &History) -> Section {
    let outcomes = history.comparisons.iter().map(Comparison::outcome);
    let outcomes = ["the baseline".to_owned()].into_iter().chain(outcomes);
    let row = |(number, (bundle, outcome)): (usize, (&Described, String))| {
        let library = bundle
            .driver_sha256
            .as_ref()
            .map(|hash| format!("library `{hash:.12}`"));
        Row::of([
            Text::literal(format!("{number}: {}", bundle.bundle)).with_detail(&bundle.time),
            Text::literal(&bundle.machine).with_detail(library.unwrap_or_default()),
            outcome.into(),
        ])
    };
    let rows = history.bundles.iter().zip(outcomes).enumerate().map(row);
    // A comparison's notes end with the limits, which the first screen has.
    let notes = history
        .comparisons
        .iter()
        .flat_map(|comparison| &comparison.notes);
    let changes = notes.filter(|note| !history.limits.contains(note));
    let level = if history.comparisons.len() > 1 {
        Level::Brief
    } else {
        Level::Verbose
    };
    Section::new("bundles", "The runs")
        .level(level)
        .table(Table::new(&["Run", "On", "Against the baseline"], rows))
        .blocks(changes.map(Block::note))
}

/// One time, from run to run.
struct Trend<'a> {
    /// In the first run that has it.
    first: &'a DriftCheck,
    contrast: &'a Contrast,
    /// One for each later run.
    later: Vec<Option<&'a DriftCheck>>,
}

/// A row for each time that was compared, the gravest first.
fn figures(history: &History) -> Table {
    let (mut trends, mut places) = (Vec::<Trend<'_>>::new(), HashMap::new());
    for (column, comparison) in history.comparisons.iter().enumerate() {
        let mut repeats = HashMap::<_, usize>::new();
        for check in &comparison.checks {
            let Some(contrast) = &check.finding.contrast else {
                continue;
            };
            let key = (&check.subject, check.kind);
            let repeat = *repeats
                .entry(key)
                .and_modify(|seen| *seen += 1)
                .or_default();
            let place = *places.entry((key, repeat)).or_insert(trends.len());
            if place == trends.len() {
                let later = vec![None; history.comparisons.len()];
                trends.push(Trend {
                    first: check,
                    contrast,
                    later,
                });
            }
            trends[place].later[column] = Some(check);
        }
    }
    trends.sort_by_key(|trend| {
        trend
            .later
            .iter()
            .flatten()
            .map(|check| check.finding.status)
            .min()
    });
    let mut header = Vec::from(["Subject", "Kind", "Tolerance", "Baseline"].map(String::from));
    header.extend((1..history.bundles.len()).map(|number| format!("Run {number}")));
    Table::new(&header, trends.iter().map(Trend::row))
}

impl Trend<'_> {
    fn row(&self) -> Row {
        let unit = self
            .first
            .finding
            .unit
            .as_ref()
            .map_or(String::new(), |unit| format!(" {unit}"));
        let figure = |time: f64| match self.first.kind {
            Some(DriftKind::Effect) => Text::from(signed(time) + &unit),
            _ => Text::from(amount(time) + &unit),
        };
        let later = self.later.iter().map(|&check| {
            let finding = &check?.finding;
            let after = figure(finding.contrast.as_ref()?.after);
            Some(match finding.status {
                Status::Same => after,
                other => after + " " + status(other),
            })
        });
        let cells = [
            Text::literal(&self.first.subject),
            self.first.kind_name().into(),
            format!("±{}{unit}", amount(self.contrast.tolerance)).into(),
            figure(self.contrast.before),
        ];
        Row::of(
            cells
                .into_iter()
                .chain(later.map(Option::unwrap_or_default)),
        )
    }
}
