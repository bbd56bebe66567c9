//! The parts of a pool's page that follow its claims.

use std::collections::BTreeMap;

use flipper_base::text::{amount, count};
use maud::{Markup, Render, html};

use super::{
    Change, Disagreement, Ground, Member, Mutant, Pool, Search, Spread, links, mark, marks,
};
use crate::files::Plots;
use crate::plot::forest;
use crate::section::{Cell, Row, Section, Table};
use crate::text::{Tone, prose, rest};

/// How many mutants' spreads are shown, and how many notes of a bundle.
const SHIFTS: usize = 10;
const NOTES: usize = 10;

pub fn all(pool: &Pool, plots: &mut Plots) -> Vec<Markup> {
    let mut parts = vec![disagreements(pool).render(), forests(pool, plots)];
    let sections = [
        Some(spread(pool)),
        Some(chips(pool)),
        searches(pool),
        audits(pool),
    ];
    parts.extend(sections.iter().flatten().map(Render::render));
    parts.push(bundles(pool).render());
    parts
}

/// Such as `holds on sm_90 in #1; differs on sm_90 in #2`.
pub(super) fn sides(pool: &Pool, disagreement: &Disagreement) -> String {
    let sides = disagreement.sides.iter();
    Vec::from_iter(sides.map(|it| format!("{} in {}", it.status, marks(pool, &it.bundles))))
        .join("; ")
}

pub(super) fn change_tone(change: Change) -> Tone {
    match change {
        Change::First => Tone::Plain,
        Change::NoDrift => Tone::Same,
        Change::Inconclusive => Tone::Open,
        Change::Drift | Change::Contradicted => Tone::Changed,
        Change::Void => Tone::Bad,
    }
}

/// Finding nothing is no `no-effect`, so it is never green.
pub(super) fn search_status(search: &Search, ground: Ground) -> (Tone, &'static str) {
    match (search.findings.is_empty(), ground) {
        (false, Ground::Hardware) => (Tone::Changed, "finding"),
        (false, _) => (Tone::Plain, "not hardware"),
        (true, _) if search.is_conclusive => (Tone::Plain, "no finding"),
        (true, _) => (Tone::Open, "inconclusive"),
    }
}

fn disagreements(pool: &Pool) -> Section {
    let row = |it: &Disagreement| {
        let place = match it.across_architectures {
            true => Cell::Status(Tone::Open, "varies".into()),
            false => Cell::Status(Tone::Changed, "disputed".into()),
        };
        Row::of([place, it.subject[..].into(), sides(pool, it).into()])
    };
    let table = Table::new(
        &["Kind", "About", "Sides"],
        pool.disagreements.iter().map(row),
    );
    Section::new("disagreements", "Disagreements", table).saying([
        match pool.disagreements.is_empty() {
            true => "No two bundles settle a claim, a meaning or a mutant in opposite ways.",
            false => "A result \"varies\" between architectures, where both sides may be right, and is \"disputed\" within one. A shift smaller than the margin can be an effect in one run and no effect in another, so see its size in the plots.",
        },
    ])
}

fn forests(pool: &Pool, plots: &mut Plots) -> Markup {
    let mut chips = BTreeMap::<&str, BTreeMap<&str, Vec<&Mutant>>>::new();
    let is_timed = |it: &&Mutant| it.results.iter().any(|it| it.shift.is_some());
    for mutant in pool.mutants.iter().filter(is_timed) {
        let experiments = chips.entry(&mutant.architecture).or_default();
        (experiments.entry(&mutant.experiment).or_default()).push(mutant);
    }
    // The names come from bundles, and go into those of files.
    let safe = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
    html! { section #effects {
        h2 { "Effects against their margins" }
        @if chips.is_empty() { p { "No bundle has a timed mutant of a built-in experiment from a GPU." } } @else {
            p {
                "A mutant is a kernel with chosen bits changed. Each mark is the change in one mutant's typical time, "
                "with its interval, as a multiple of its margin: the smallest change that its run set out to exclude. "
                "An effect on outputs or lane masks, or on only some launches, can lie inside the margin."
            }
        }
        @for (architecture, experiments) in chips {
            h3 { (architecture) }
            @if experiments.values().flatten().any(|it| it.is_negative_control) {
                p { "This chip has no barrier classes. Its class flips only test the method, and say nothing of Blackwell." }
            }
            div style="columns:306px" { @for (experiment, mutants) in experiments {
                @let name = format!("forest-{:.20}-{:.60}", safe(architecture), safe(experiment));
                div style="display:inline-block" { (plots.add_figure(&name, &forest::figure(pool, &mutants))) }
            } }
        }
    } }
}

fn spread(pool: &Pool) -> Section {
    let row = |it: &Spread| {
        let (range, relative) = match &it.margin {
            Some((margin, unit)) => (
                format!("{} to {} {unit}", amount(it.low), amount(it.high)),
                format!("{} × its margin", amount((it.high - it.low) / margin)),
            ),
            None => (
                format!("{:.3} to {:.3}", it.low, it.high),
                format!("{:.3}", it.high - it.low),
            ),
        };
        let cards = format!("{} of {}", it.cards.len(), it.architecture);
        Row::of([it.subject.clone(), cards, range, relative])
    };
    let (shifts, figures): (Vec<_>, Vec<_>) =
        pool.spread.iter().partition(|it| it.margin.is_some());
    let shown = figures.iter().chain(shifts.iter().take(SHIFTS));
    let table = Table::new(
        &["Figure", "Cards", "Range", "Width"],
        shown.map(|it| row(it)),
    );
    Section::new("spread", "Spread between cards", table).saying([match pool.spread.is_empty() {
        true => "No figure was measured on two cards of one architecture.".into(),
        false => format!(
            "Each card gives one value, the median over its bundles, and only cards of one architecture are compared. Of the {} timed on several cards, those that vary most against their margins are shown; `pool.json` has all.",
            count(shifts.len(), "mutant")
        ),
    }])
}

fn chips(pool: &Pool) -> Section {
    let rows = pool.chips.iter().map(|chip| {
        Row::of([
            match chip.bundles.is_empty() {
                true => Cell::Status(Tone::Open, "not run".into()),
                false => Cell::Status(Tone::Plain, "run".into()),
            },
            format!("{} ({})", chip.architecture, chip.family).into(),
            Cell::Markup(links(pool, &chip.bundles)),
        ])
    });
    Section::new("chips", "Chips", Table::new(&["Status", "Chip", "Bundles"], rows))
        .saying(["To add one, run `flipper replicate` on it, and share what `flipper publish` makes of the bundle."])
}

fn searches(pool: &Pool) -> Option<Section> {
    let row = |member: &Member| {
        let search = member.search.as_ref()?;
        let (tone, status) = search_status(search, member.ground);
        Some(Row::of([
            Cell::Status(tone, status.into()),
            Cell::Markup(html! { (links(pool, &[member.number])) " " (member.machine()) }),
            format!("{}, seed {}", search.changes, search.seed).into(),
            Cell::Markup(html! {
                (search.summary)
                @for finding in &search.findings { p.aside { (prose(finding)) } }
            }),
        ]))
    };
    let rows = pool.bundles.iter().filter_map(row);
    let table = Table::new(&["Status", "Bundle", "Changes", "Result"], rows);
    (!table.rows.is_empty()).then(|| Section::new("searches", "Searches", table).saying([
        "A search changes generated programs and compares their outputs and masks, never their time. It keeps no samples, so its counts stand as it recorded them. Searches with the same seed try the same programs, so their counts do not add up.",
    ]))
}

fn audits(pool: &Pool) -> Option<Section> {
    let mut rows = Vec::new();
    for history in &pool.histories {
        for audit in &history.audits {
            let member = pool.member(audit.number);
            let tone = match (change_tone(audit.change), member.ground) {
                (Tone::Same, Ground::StandIn) => Tone::Plain,
                (tone, _) => tone,
            };
            rows.push(Row::of([
                Cell::Status(tone, audit.change.to_string()),
                format!("{}, `{}`", member.machine(), history.card).into(),
                Cell::Markup(html! {
                    (audit.driver.as_deref().unwrap_or("unknown")) " " (links(pool, &[audit.number]))
                    p.aside { (member.time.as_deref().unwrap_or_default()) }
                }),
                Cell::Markup(html! {
                    (prose(&audit.summary))
                    @for check in &audit.checks { p.aside { (prose(check)) } }
                }),
            ]));
        }
    }
    let table = Table::new(
        &["Status", "Card", "Driver", "Against the audit before"],
        rows,
    );
    (!table.rows.is_empty()).then(|| Section::new("audits", "Each card's history by driver", table).saying([
        "An audit runs a standard suite on one driver. Drift is a change in results, code or time from the same card's audit before.",
    ]))
}

fn bundles(pool: &Pool) -> Section {
    let row = |member: &Member| {
        let driver = member.driver.iter().map(|it| format!("driver {it}"));
        let facts = driver
            .chain(member.cards.clone())
            .chain(member.time.clone());
        let skipped = member.notes.len().saturating_sub(NOTES);
        let cells = [
            html! { b { (mark(member)) } " " (member.bundle) },
            html! { (member.machine()) p.aside { (Vec::from_iter(facts).join(", ")) } },
            html! {
                (member.kind) " by flipper " (member.flipper)
                @if member.rules.is_some() { ", " (count(member.experiments.len(), "built-in experiment")) }
                @for note in &member.notes[skipped..] { p.aside { (prose(note)) } }
                (rest(member.notes.len(), NOTES, "pool.json"))
            },
        ];
        Row::of(cells.map(Cell::Markup)).named(format!("bundle-{}", member.number))
    };
    let table = Table::new(&["Bundle", "On", "Holds"], pool.bundles.iter().map(row));
    Section::new("bundles", "Bundles", table).saying([
        "Every result is in `pool.json`, and the claims are in `paper/` as CSV and LaTeX.",
    ])
}
