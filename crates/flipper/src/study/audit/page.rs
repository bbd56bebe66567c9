//! The pages of an audit, a comparison and a history.

use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::text::count;
use flipper_report::front::{Front, Item};
use flipper_report::section::{Cell, Row, Section, Table};
use flipper_report::{Study, Tone};

use super::{Audit, Check, Comparison, Described, History, Status, class_rule};

const COMPARED: &str = "The same patched GPU kernels ran each time. A change in their outputs, lanes, \
    times or code is called drift.";
const LIMIT: &str =
    "It covers only the kernels that were run, and times only beyond each check's tolerance.";
const NO_BASELINE: &str =
    "With no earlier audit to compare, this says nothing of drift. Keep it as a baseline.";

impl Audit {
    pub fn front(&self) -> Front {
        let (history, results) = (&self.history, &self.reading.results);
        let mut front = front(history);
        front.title = "Driver audit".into();
        front.outcome = self.headline();
        front.attention.splice(0..0, flipper_report::voids(results));
        if history.comparisons.is_empty() {
            let run = flipper_report::front(results).expecting_effects();
            front.question =
                "Does this GPU driver pass flipper's suite of patched kernels, and does \
                the code that it compiles give the right results?"
                    .into();
            let checks = self.reading.result_checks();
            front.attention = items(&checks, OWN).chain(run.attention).collect();
            (front.subject, front.foreseen) = (run.subject, run.foreseen);
            front.limit = NO_BASELINE.into();
            front.other_limits = [run.limit].into_iter().chain(run.other_limits).collect();
            front.tone = tone(self.exit, false);
        } else {
            front.question = format!(
                "Did the GPU driver change anything since an earlier audit, the baseline? {COMPARED}"
            );
        }
        let warning = class_rule::warning(&self.reading).map(|it| ("compiler", it));
        let differs = history.mercury.iter().any(|it| it.exit != Exit::Done);
        let mercury = self
            .mercury_headline()
            .filter(|_| differs)
            .map(|it| ("Mercury", it));
        for (status, name) in warning.into_iter().chain(mercury) {
            front.tone = front.tone.max(Tone::Open);
            front.attention.push(Item {
                tone: Tone::Open,
                status: status.into(),
                name,
                detail: String::new(),
                link: Some("#driver".into()),
            });
        }
        front
    }

    pub fn write_page(&self) -> Result<()> {
        let reading = &self.reading;
        let mut sections = match self.history.comparisons.is_empty() {
            true => Vec::from_iter(findings(
                &reading.result_checks(),
                OWN,
                "Results of the driver's code",
            )),
            false => sections(&self.history),
        };
        let facts = reading.facts().into_iter();
        let facts = Table::new(&[], facts.map(|(name, value)| Row::of([name, &value])));
        let said = [
            self.programs_headline(),
            class_rule::warning(reading),
            self.mercury_headline(),
        ];
        sections
            .push(Section::new("driver", "This driver", facts).saying(said.into_iter().flatten()));
        let mercury = self.history.mercury.iter();
        sections.extend(
            mercury.flat_map(|it| findings(&it.checks, "mercury", "Without Mercury sections")),
        );
        let study = Study {
            front: self.front(),
            sections,
        };
        flipper_report::write(
            &reading.folder,
            &reading.plan,
            &reading.results,
            Some(study),
        )
    }
}

/// How the ids of the checks that need no baseline start.
const OWN: &str = "result";

pub fn front(history: &History) -> Front {
    let is_hardware = history.bundles.iter().all(|it| it.is_hardware);
    let is_mixed = history.comparisons.iter().any(|it| !it.mixed.is_empty());
    let mut attention = Vec::new();
    for (number, comparison) in history.comparisons.iter().enumerate() {
        let (id, start) = (format!("check-{number}"), attention.len());
        attention.extend(items(&comparison.checks, &id));
        attention.extend(comparison.contradicted.iter().map(|name| Item {
            tone: Tone::Bad,
            status: "contradicted".into(),
            name: name.clone(),
            detail: "It met its expectation in the baseline.".into(),
            link: Some("#bundles".into()),
        }));
        for item in attention[start..]
            .iter_mut()
            .filter(|_| history.bundles.len() > 2)
        {
            item.name = format!("Bundle {}: {}", number + 1, item.name);
        }
    }
    attention.sort_by_key(|it| std::cmp::Reverse(it.tone));
    let mixed = history.comparisons.iter().flat_map(|it| &it.mixed);
    let mut limits = Vec::from_iter(mixed.map(ToString::to_string));
    limits.extend((!is_hardware).then(|| "Not all of this ran on hardware.".into()));
    limits.push(LIMIT.into());
    limits.extend(history.limits.iter().rev().cloned());
    let drifting = history.comparisons.iter().filter(|it| !it.drift.is_empty());
    let (first, last) = (
        &history.bundles[0],
        &history.bundles[history.bundles.len() - 1],
    );
    Front {
        title: "Comparison of runs".into(),
        question: format!(
            "Did anything change since the first of these runs, the baseline? {COMPARED}"
        ),
        subject: format!("{}. The baseline: {}", dated(last), dated(first)),
        outcome: match &history.comparisons[..] {
            [only] => only.summary.clone(),
            all => format!(
                "Drift in {} of {}, and no clear answer in {}.",
                drifting.count(),
                count(all.len(), "later run"),
                all.iter()
                    .filter(|it| it.drift.is_empty() && it.exit != Exit::Done)
                    .count(),
            ),
        },
        tone: tone(history.exit, is_hardware && !is_mixed),
        limit: limits.remove(0),
        attention,
        foreseen: Vec::new(),
        other_limits: limits,
    }
}

pub fn write_page(history: &History, folder: &Path) -> Result<()> {
    flipper_report::frame::write(folder, &front(history), &sections(history))
}

fn sections(history: &History) -> Vec<Section> {
    let mut sections = Vec::new();
    for (number, it) in history.comparisons.iter().enumerate() {
        let title = format!("What is not the same, in the bundle \"{}\"", it.bundle);
        sections.extend(findings(&it.checks, &format!("check-{number}"), &title));
    }
    let bundles = Table::new(&Described::TITLES, history.outcomes().map(Row::of));
    // A comparison's remarks end with the limits, which the first screen has.
    let remarks = history.comparisons.iter().flat_map(Comparison::remarks);
    let remarks = remarks.filter(|it| !history.limits.contains(it));
    sections.push(Section::new("bundles", "The runs", bundles).saying(remarks));
    let trends = Table {
        header: history.trend_titles(),
        rows: history
            .trends()
            .into_iter()
            .map(|it| Row::of(it.cells))
            .collect(),
    };
    let said =
        "A cost is an original's time, and an effect is a mutant's time less its original's.";
    sections.push(Section {
        folded: true,
        ..Section::new("figures", "Each figure, by run", trends).saying([said])
    });
    sections
}

fn dated(bundle: &Described) -> String {
    format!("{}, {}", bundle.machine, bundle.time)
        .trim_end_matches(", ")
        .into()
}

fn tone(exit: Exit, can_be_well: bool) -> Tone {
    match exit {
        Exit::Done => Tone::well(can_be_well),
        Exit::Inconclusive => Tone::Open,
        _ => Tone::Bad,
    }
}

fn status_tone(status: Status) -> Tone {
    match status {
        Status::Drift => Tone::Bad,
        Status::NotRun | Status::Inconclusive => Tone::Open,
        Status::Unmatched | Status::Unmeasured | Status::Same => Tone::Plain,
    }
}

/// Links to the rows of [`findings`].
fn items<'a>(checks: &'a [Check], id: &'a str) -> impl Iterator<Item = Item> {
    let findings = Check::findings(checks).into_iter().enumerate();
    findings.map(move |(index, it)| Item {
        tone: status_tone(it.finding.status),
        status: it.finding.status.name().into(),
        name: match it.kind {
            Some(kind) => format!("{}: {}", kind.name(), it.subject),
            None => it.subject.clone(),
        },
        detail: it.finding.detail.clone(),
        link: Some(format!("#{id}-{index}")),
    })
}

/// The checks that are not `same`, if there are any.
fn findings(checks: &[Check], id: &str, title: &str) -> Option<Section> {
    let rows = Check::findings(checks).into_iter().enumerate().map(|(index, it)| {
        let (status, contrast) = (it.finding.status, it.finding.contrast.as_ref());
        let test = contrast.map_or(String::new(), |it| {
            format!(
                "Mann-Whitney: p = {:.1e} for beyond the tolerance, against a threshold of {:.1e}; p = {:.1e} for within it",
                it.p_beyond, it.threshold, it.p_within
            )
        });
        let texts = [it.kind_name(), &it.subject, &it.finding.detail, &test].map(Cell::from);
        let status = Cell::Status(status_tone(status), status.name().into());
        Row::of([status].into_iter().chain(texts)).named(format!("{id}-{index}"))
    });
    let table = Table::new(&["Status", "Kind", "Subject", "Why", "Test"], rows);
    (!table.rows.is_empty()).then(|| Section::new(id, title, table))
}
