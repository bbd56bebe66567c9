//! The parts of a pool's page that follow its claims.

use flipper_base::text::{amount, count};
use flipper_core::pool::{
    Audited, CardHistory, Disagreement, Ground, HistoryStep, Member, Pool, PooledSearch, Spread,
};

use super::{effects, links, mark, marks};
use crate::document::{Row, Section, Table, Text, Tone};

/// How many mutants' spreads are shown, and how many notes of a bundle.
const SHIFTS: usize = 10;
const NOTES: usize = 10;

pub fn all(pool: &Pool) -> [Section; 7] {
    [
        disagreements(pool),
        effects::section(pool),
        spread(pool),
        chips(pool),
        searches(pool),
        audits(pool),
        bundles(pool),
    ]
}

/// Such as `holds on sm_90 in #1; differs on sm_90 in #2`.
pub(super) fn sides(pool: &Pool, disagreement: &Disagreement) -> String {
    let sides = disagreement.sides.iter();
    Vec::from_iter(sides.map(|side| format!("{} in {}", side.status, marks(pool, &side.bundles))))
        .join("; ")
}

pub(super) fn change_tone(change: HistoryStep) -> Tone {
    match change {
        HistoryStep::First => Tone::Plain,
        HistoryStep::NoDrift => Tone::Same,
        HistoryStep::Inconclusive => Tone::Open,
        HistoryStep::Drift | HistoryStep::Contradicted => Tone::Changed,
        HistoryStep::Void => Tone::Bad,
    }
}

/// Finding nothing is no `no-effect`, so it is never green.
pub(super) fn search_status(search: &PooledSearch, ground: Ground) -> (Tone, &'static str) {
    match (search.findings.is_empty(), ground) {
        (false, Ground::Hardware) => (Tone::Changed, "finding"),
        (false, _) => (Tone::Plain, "not hardware"),
        (true, _) if search.is_conclusive => (Tone::Plain, "no finding"),
        (true, _) => (Tone::Open, "inconclusive"),
    }
}

/// A table with its legend, or an empty section if it has no rows.
fn explained(section: Section, legend: &str, table: Table) -> Section {
    match table.rows.is_empty() {
        true => section,
        false => section.note(legend).table(table),
    }
}

fn disagreements(pool: &Pool) -> Section {
    let row = |dispute: &Disagreement| {
        let kind = match dispute.across_architectures {
            true => Text::status(Tone::Open, "varies"),
            false => Text::status(Tone::Changed, "disputed"),
        };
        Row::of([
            kind,
            Text::from(&dispute.subject),
            sides(pool, dispute).into(),
        ])
    };
    let legend = match pool.disagreements.is_empty() {
        true => "No two bundles settle a claim, a meaning or a mutant in opposite ways.",
        false => {
            "A result \"varies\" between architectures, where both sides may be right, and is \"disputed\" \
             within one. A shift smaller than the margin can be an effect in one run and no effect in \
             another, so see its size in the plots."
        }
    };
    let table = Table::new(
        &["Kind", "About", "Sides"],
        pool.disagreements.iter().map(row),
    );
    Section::new("disagreements", "Disagreements")
        .paragraph(legend)
        .table(table)
}

fn spread(pool: &Pool) -> Section {
    let row = |spread: &Spread| {
        let (low, high) = (spread.low, spread.high);
        let [range, width] = match &spread.margin {
            Some((_, unit)) => [
                format!("{} to {} {unit}", amount(low), amount(high)),
                format!("{} × its margin", amount(spread.in_margins())),
            ],
            None => [
                format!("{low:.3} to {high:.3}"),
                format!("{:.3}", high - low),
            ],
        };
        let cards = format!("{} of {}", spread.cards.len(), spread.architecture);
        Row::of([spread.subject.clone(), cards, range, width])
    };
    let (shifts, figures): (Vec<_>, Vec<_>) = pool
        .spread
        .iter()
        .partition(|spread| spread.margin.is_some());
    let legend = match pool.spread.is_empty() {
        true => "No figure was measured on two cards of one architecture.".into(),
        false => format!(
            "Each card gives one value, the median over its bundles, and only cards of one architecture are \
             compared. Of the {} timed on several cards, those that vary most against their margins are \
             shown; `pool.json` has all.",
            count(shifts.len(), "mutant")
        ),
    };
    let shown = figures.into_iter().chain(shifts.into_iter().take(SHIFTS));
    let table = Table::new(&["Figure", "Cards", "Range", "Width"], shown.map(row));
    Section::new("spread", "Spread between cards")
        .paragraph(legend)
        .table(table)
}

fn chips(pool: &Pool) -> Section {
    let rows = pool.chips.iter().map(|chip| {
        let status = match chip.bundles.is_empty() {
            true => Text::status(Tone::Open, "not run"),
            false => Text::status(Tone::Plain, "run"),
        };
        let name = format!("{} ({})", chip.architecture, chip.family);
        Row::of([status, name.into(), links(pool, &chip.bundles)])
    });
    let legend = "To add one, run `flipper replicate` on it, and share what `flipper publish` makes of the bundle.";
    explained(
        Section::new("chips", "Chips"),
        legend,
        Table::new(&["Status", "Chip", "Bundles"], rows),
    )
}

fn searches(pool: &Pool) -> Section {
    let row = |member: &Member| {
        let search = member.search.as_ref()?;
        let (tone, status) = search_status(search, member.ground);
        Some(Row::of([
            Text::status(tone, status),
            links(pool, &[member.number]) + " " + Text::literal(member.machine()),
            format!("{}, seed {}", search.changes, search.seed).into(),
            search
                .findings
                .iter()
                .fold(Text::from(&search.summary), Text::with_detail),
        ]))
    };
    let legend = "A search changes generated programs and compares their outputs and masks, never their \
        time. Its counts stand as it recorded them. Searches with the same seed try the same programs, \
        so their counts do not add up.";
    let table = Table::new(
        &["Status", "Bundle", "Changes", "Result"],
        pool.bundles.iter().filter_map(row),
    );
    explained(Section::new("searches", "Searches"), legend, table)
}

fn audits(pool: &Pool) -> Section {
    let row = |history: &CardHistory, audit: &Audited| {
        let member = pool.member(audit.number);
        let tone = match (change_tone(audit.change), member.ground) {
            (Tone::Same, Ground::StandIn) => Tone::Plain,
            (tone, _) => tone,
        };
        let driver = Text::literal(audit.driver.as_deref().unwrap_or("unknown"));
        Row::of([
            Text::status(tone, audit.change.to_string()),
            Text::literal(member.machine()) + ", " + Text::code(&history.card),
            (driver + " " + links(pool, &[audit.number]))
                .with_detail(member.time.as_deref().unwrap_or_default()),
            audit
                .checks
                .iter()
                .fold(Text::from(&audit.summary), Text::with_detail),
        ])
    };
    let rows = pool
        .histories
        .iter()
        .flat_map(|history| history.audits.iter().map(move |audit| row(history, audit)));
    let legend = "An audit runs a standard suite on one driver. Drift is a change in results, code or time \
        from the same card's audit before.";
    let table = Table::new(
        &["Status", "Card", "Driver", "Against the audit before"],
        rows,
    );
    explained(
        Section::new("audits", "Each card's history by driver"),
        legend,
        table,
    )
}

fn bundles(pool: &Pool) -> Section {
    let row = |member: &Member| {
        let driver = member
            .driver
            .iter()
            .map(|release| format!("driver {release}"));
        let facts = Vec::from_iter(
            driver
                .chain(member.cards.clone())
                .chain(member.time.clone()),
        );
        let mut holds = format!("{} by flipper {}", member.kind, member.flipper);
        if member.rules.is_some() {
            holds += &format!(
                ", {}",
                count(member.experiments.len(), "built-in experiment")
            );
        }
        let left_out = member.notes.len().saturating_sub(NOTES);
        let mut holds = member.notes[left_out..]
            .iter()
            .fold(Text::literal(holds), Text::with_detail);
        if left_out > 0 {
            holds = holds.with_detail(format!("{left_out} more notes are in `pool.json`."));
        }
        let cells = [
            Text::strong(mark(member)) + " " + Text::literal(&member.bundle),
            Text::literal(member.machine()).with_detail(Text::literal(facts.join(", "))),
            holds,
        ];
        Row::of(cells).with_id(format!("bundle-{}", member.number))
    };
    let legend = "Every result is in `pool.json`, and the claims are in `paper/` as CSV and LaTeX.";
    let table = Table::new(&["Bundle", "On", "Holds"], pool.bundles.iter().map(row));
    explained(Section::new("bundles", "Bundles"), legend, table)
}
