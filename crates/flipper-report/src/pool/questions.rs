//! Each claim and meaning by GPU, on the page and as tables for a paper.

use std::collections::BTreeMap;
use std::path::Path;

use flipper_base::error::Result;
use maud::{Markup, html};

use super::{Answer, Needs, Pool, Question, Settlement, Side, front, links, marks};
use crate::paper::table::{Csv, Latex};
use crate::paper::{make_folder, plain};
use crate::section::{Cell, Row, Section, Table};
use crate::text::{Tone, prose};

/// What some bundles of one kind of GPU found.
pub struct Line {
    pub tone: Tone,
    pub status: String,
    pub place: String,
    pub bundles: Vec<usize>,
}

pub(super) fn anchor<S: Settlement>(question: &Question<S>) -> String {
    format!("question-{}", question.id)
}

/// The answers that count, by GPU and status. A GPU that settled it has no line for the rest.
pub fn by_gpu<S: Settlement>(question: &Question<S>, pool: &Pool) -> Vec<Line> {
    let mut places = BTreeMap::<String, Vec<Side<(S, bool)>>>::new();
    for answer in question.results.iter().filter(|it| it.counts) {
        let place = match question.needs {
            Needs::Code => "compiled code".into(),
            _ => pool.member(answer.number).machine(),
        };
        let status = (answer.status, is_partial(answer));
        let (sides, bundles) = (places.entry(place).or_default(), vec![answer.number]);
        match sides.iter_mut().find(|it| it.status == status) {
            Some(side) => side.bundles.extend(bundles),
            None => sides.push(Side { status, bundles }),
        }
    }
    let mut lines = Vec::new();
    for (place, mut sides) in places {
        if sides.iter().any(|it| it.status.0 != S::SILENT) {
            sides.retain(|it| it.status.0 != S::SILENT);
        }
        lines.extend(sides.into_iter().map(|Side { status, bundles }| {
            let (tone, status) = label(status.0, status.1);
            let place = place.clone();
            Line {
                tone,
                status,
                place,
                bundles,
            }
        }));
    }
    if lines.is_empty() {
        lines.push(Line {
            tone: Tone::Open,
            status: "untested".into(),
            place: match question.needs {
                Needs::Blackwell => "needs a Blackwell GPU".into(),
                _ => "needs a GPU".into(),
            },
            bundles: Vec::new(),
        });
    }
    lines
}

fn row<S: Settlement>(question: &Question<S>, pool: &Pool) -> Row {
    let [_, against] = S::SETTLED;
    let statement = html! {
        div style="min-width:20em" { (prose(&question.statement)) }
        @if let Some(study) = &question.study { p.aside { "The study: " (study) } }
    };
    let found = html! {
        @for line in by_gpu(question, pool) {
            p { (line.tone.chip(&line.status)) " " (line.place) " " (links(pool, &line.bundles)) }
        }
        details open[question.results.iter().any(|it| it.status == against)] {
            summary.aside { "Each bundle's result" }
            (details(question, pool))
        }
    };
    Row::of([statement, found].map(Cell::Markup)).named(anchor(question))
}

/// Bundles that say the same share a paragraph.
fn details<S: Settlement>(question: &Question<S>, pool: &Pool) -> Markup {
    let mut said = Vec::<(String, Vec<usize>)>::new();
    for answer in &question.results {
        let status = match answer.counts {
            true => label(answer.status, is_partial(answer)).1,
            false => "not counted".into(),
        };
        let ours = Some(&answer.ours).filter(|it| !it.is_empty());
        let ours = ours.map(|it| format!(": {it}")).unwrap_or_default();
        let text = format!("{status}{ours}. {}", answer.note);
        match said.iter_mut().find(|it| it.0 == text) {
            Some((_, bundles)) => bundles.push(answer.number),
            None => said.push((text, vec![answer.number])),
        }
    }
    html! { @for (text, bundles) in said { p.aside { (links(pool, &bundles)) " " (prose(&text)) } } }
}

fn paper_rows<S: Settlement>(
    question: &Question<S>,
    kind: &str,
    pool: &Pool,
) -> impl Iterator<Item = [String; 15]> {
    question.results.iter().map(move |answer| {
        let member = pool.member(answer.number);
        [
            kind,
            &question.id,
            &question.statement,
            &member.bundle,
            &member.ground.to_string(),
            &member.gpu,
            &member.architecture,
            &member.cards.join(" "),
            member.driver.as_deref().unwrap_or_default(),
            &member.flipper,
            &answer.status.to_string(),
            &answer.counts.to_string(),
            &answer.partial.to_string(),
            &answer.ours,
            &answer.note,
        ]
        .map(String::from)
    })
}

fn latex_rows<S: Settlement>(
    question: &Question<S>,
    prefix: &str,
    pool: &Pool,
) -> impl Iterator<Item = [String; 4]> {
    let mut statement = plain(&format!("{prefix}{}", question.statement));
    by_gpu(question, pool).into_iter().map(move |line| {
        let bundles = marks(pool, &line.bundles);
        [
            std::mem::take(&mut statement),
            line.place,
            line.status,
            bundles,
        ]
    })
}

/// One mutant can contradict a claim, but it takes all for it to hold.
fn is_partial<S: Settlement>(answer: &Answer<S>) -> bool {
    answer.partial && answer.status == S::SETTLED[0]
}

fn tone<S: Settlement>(status: S) -> Tone {
    match S::SETTLED.map(|settled| settled == status) {
        [true, _] => Tone::Same,
        [_, true] => Tone::Changed,
        _ => Tone::Plain,
    }
}

fn label<S: Settlement>(status: S, is_partial: bool) -> (Tone, String) {
    match is_partial {
        true => (Tone::Open, format!("{status} in part")),
        false => (tone(status), status.to_string()),
    }
}

pub fn sections(pool: &Pool) -> [Section; 4] {
    let claims = |needs| {
        let own = pool.claims.iter().filter(|it| it.needs == needs);
        Table::new(&["Claim", "Result"], own.map(|it| row(it, pool)))
    };
    let meanings = pool.meanings.iter().map(|it| row(it, pool));
    [
        Section::new("classes", "Claims about barrier classes", claims(Needs::Blackwell))
            .saying(["A bundle is the folder of one run, and each has a number here. Only those from a Blackwell GPU count toward these claims."]),
        Section::new("meanings", "What a class might mean", Table::new(&["Hypothesis", "Result"], meanings))
            .saying(["Each is a way in which a class could act while the study saw nothing. Only a Blackwell GPU can support one or rule it out."]),
        Section::new("claims", "Claims that any GPU can test", claims(Needs::Gpu))
            .saying(["A claim holds \"in part\" in a bundle that ran only some of its experiments."]),
        Section::new("code", "Claims about compiled code", claims(Needs::Code))
            .saying(["These come from reading machine code, or from the CPU model's counts. No GPU takes part."]),
    ]
}

pub fn tables(pool: &Pool, folder: &Path) -> Result<()> {
    const COLUMNS: [&str; 15] = [
        "kind",
        "id",
        "statement",
        "bundle",
        "ground",
        "gpu",
        "architecture",
        "cards",
        "driver",
        "flipper",
        "status",
        "counts",
        "partial",
        "ours",
        "note",
    ];
    let (folder, claims, meanings) = (make_folder(folder)?, &pool.claims, &pool.meanings);
    let rows = (claims.iter().flat_map(|it| paper_rows(it, "claim", pool))).chain(
        meanings
            .iter()
            .flat_map(|it| paper_rows(it, "meaning", pool)),
    );
    Csv::write(&folder.join("claims.csv"), &COLUMNS, rows, |row, cells| {
        cells.into_iter().fold(row, Csv::text);
    })?;
    let rows = (claims.iter().flat_map(|it| latex_rows(it, "", pool))).chain(
        meanings
            .iter()
            .flat_map(|it| latex_rows(it, "Hypothesis: ", pool)),
    );
    let table = Latex {
        caption: &format!(
            "The claims of arXiv 2607.23402, by GPU, with the numbers of the pool's bundles. {}",
            front(pool).outcome
        ),
        columns: [
            ("Claim", 0.42),
            ("On", 0.28),
            ("Status", 0.15),
            ("Bundles", 0.15),
        ],
        rows: rows.collect(),
    };
    table.write(&folder.join("claims.tex"))
}
