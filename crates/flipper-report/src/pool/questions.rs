//! Each claim and meaning by GPU, on the page and as tables for a paper.

use std::path::Path;

use flipper_base::error::Result;
use flipper_core::claims::{Author, ClaimStatus, HEADLINE, Needs, Statement};
use flipper_core::pool::{MemberAnswer, Pool, Question, Settlement};

use super::{links, marks};
use crate::document::{Block, Row, Section, Table, Text, Tone};
use crate::paper::{self, Csv};
use crate::words::grouped;

const CSV_COLUMNS: [&str; 16] = [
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
    "author",
];

/// What some bundles of one kind of GPU found.
struct Line {
    status: Text,
    place: String,
    bundles: Vec<usize>,
}

pub(super) fn anchor<S>(question: &Question<S>) -> String {
    format!("question-{}", question.id)
}

/// An answer's status, for a person.
#[derive(PartialEq, Eq, Hash)]
struct Label {
    tone: Tone,
    words: String,
}

impl Label {
    fn of<S: Settlement>(answer: &MemberAnswer<S>) -> Label {
        let [agrees, against] = S::SETTLED;
        let (tone, words) = match answer.status {
            _ if !answer.counts => (Tone::Plain, "not counted".into()),
            // One mutant can contradict a claim, but it takes all for it to hold.
            status if status == agrees && answer.partial => {
                (Tone::Open, format!("{status} in part"))
            }
            status if status == agrees => (Tone::Same, status.to_string()),
            status if status == against => (Tone::Changed, status.to_string()),
            // It was measured, and still is not settled.
            _ if !answer.figures.is_empty() => (Tone::Open, "inconclusive".into()),
            _ => (Tone::Plain, "not tested".into()),
        };
        Label { tone, words }
    }
}

/// The answers that count, by GPU and status. Where a GPU has an answer, its bundles that did not
/// test the question get no line.
fn by_gpu<S: Settlement>(question: &Question<S>, pool: &Pool) -> Vec<Line> {
    let place = |answer: &&MemberAnswer<S>| match question.needs {
        Needs::Code => "compiled code".into(),
        _ => pool.member(answer.number).machine(),
    };
    let mut lines = Vec::new();
    for mut answers in grouped(
        question.results.iter().filter(|answer| answer.counts),
        place,
    ) {
        let is_tested = |answer: &&MemberAnswer<S>| Label::of(answer).tone != Tone::Plain;
        if answers.iter().any(is_tested) {
            answers.retain(is_tested);
        }
        lines.extend(
            grouped(answers, |answer| Label::of(answer))
                .iter()
                .map(|alike| {
                    let Label { tone, words } = Label::of(alike[0]);
                    Line {
                        status: Text::status(tone, words),
                        place: place(&alike[0]),
                        bundles: alike.iter().map(|answer| answer.number).collect(),
                    }
                }),
        );
    }
    if lines.is_empty() {
        lines.push(Line {
            status: Text::status(Tone::Plain, "untested"),
            place: match question.needs {
                Needs::Blackwell => "needs a Blackwell GPU".into(),
                _ => "needs a GPU".into(),
            },
            bundles: Vec::new(),
        });
    }
    lines
}

/// A row for each GPU and status. The first has the question, and what each bundle found.
fn rows<S: Settlement>(question: &Question<S>, pool: &Pool) -> Vec<Row> {
    let mut statement = Text::from(&question.statement);
    let is_studys =
        Statement::with_id(&question.id).is_some_and(|claim| claim.author() == Author::Study);
    if let Some(study) = question.study.as_ref().filter(|_| is_studys) {
        statement = statement.with_detail(format!("The study: {study}"));
    }
    statement = statement.with_detail(evidence(question, pool));
    let row = |line: Line| {
        let found = question
            .results
            .iter()
            .filter(|answer| line.bundles.contains(&answer.number));
        let found = grouped(found, |answer| (&answer.ours, &answer.note))
            .into_iter()
            .map(|alike| {
                let words = Text::join([&alike[0].ours, &alike[0].note].map(Text::from), ". ");
                let numbers = Vec::from_iter(alike.iter().map(|answer| answer.number));
                Text::join([links(pool, &numbers), words], " ")
            });
        let place = found.fold(Text::literal(line.place), Text::with_detail);
        Row::of([
            line.status,
            std::mem::replace(&mut statement, "The same".into()),
            place,
        ])
    };
    let mut rows = Vec::from_iter(by_gpu(question, pool).into_iter().map(row));
    rows[0].id = Some(anchor(question));
    rows
}

/// A link to the plots of the experiments that a claim rests on, if the pool has any.
fn evidence<S>(question: &Question<S>, pool: &Pool) -> Text {
    let experiments = Statement::with_id(&question.id).map_or(&[][..], |claim| claim.experiments);
    let mut mutants = pool
        .mutants
        .iter()
        .filter(|mutant| experiments.contains(&mutant.experiment.as_str()));
    match mutants.any(|mutant| mutant.results.iter().any(|judged| judged.shift.is_some())) {
        true => Text::link("#effects", format!("Plots of {}", experiments.join(", "))),
        false => Text::default(),
    }
}

fn claims_of(pool: &Pool, author: Author) -> Vec<&Question<ClaimStatus>> {
    let mut own = Vec::from_iter(pool.claims.iter().filter(|claim| claim.author() == author));
    own.sort_by_key(|claim| claim.id != HEADLINE);
    own
}

fn table<'a, S: Settlement + 'a>(
    pool: &Pool,
    what: &str,
    all: impl IntoIterator<Item = &'a Question<S>>,
) -> Table {
    Table::new(
        &["Status", what, "On"],
        all.into_iter().flat_map(|question| rows(question, pool)),
    )
}

pub fn sections(pool: &Pool) -> [Section; 3] {
    [
        Section::new("claims", "The study's claims")
            .note(
                "A bundle is the folder of one run, and each has a number here. A claim about classes \
                 takes a Blackwell GPU. One about compiled code takes none: it comes from reading machine \
                 code, or from the CPU model's counts. A claim holds \"in part\" in a bundle that ran only \
                 some of its experiments.",
            )
            .table(table(pool, "Claim", claims_of(pool, Author::Study))),
        Section::new("meanings", "What a class might mean")
            .note(
                "Each is a way in which a class could act while the study saw nothing. Only a Blackwell \
                 GPU can support one or rule it out.",
            )
            .table(table(pool, "Hypothesis", &pool.meanings)),
        Section::new("own-claims", paper::OWN_CLAIMS)
            .table(table(pool, "Claim", claims_of(pool, Author::Flipper))),
    ]
}

fn csv_rows<S: Settlement>(
    question: &Question<S>,
    kind: &str,
    author: Author,
    pool: &Pool,
) -> Vec<[String; 16]> {
    let row = |answer: &MemberAnswer<S>| {
        let member = pool.member(answer.number);
        let cells = [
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
            paper::author(author),
        ];
        cells.map(String::from)
    };
    question.results.iter().map(row).collect()
}

fn latex_table<'a, S: Settlement + 'a>(
    pool: &Pool,
    caption: String,
    all: impl IntoIterator<Item = &'a Question<S>>,
) -> Block {
    let rows = all.into_iter().flat_map(|question| {
        let mut statement = Text::from(&question.statement);
        by_gpu(question, pool).into_iter().map(move |line| {
            let bundles = marks(pool, &line.bundles);
            Row::of([
                std::mem::take(&mut statement),
                Text::literal(line.place),
                line.status,
                bundles.into(),
            ])
        })
    });
    let table = Table::new(&["Statement", "On", "Status", "Bundles"], rows);
    Block::Table(Table {
        caption: Some(caption),
        ..table
    })
}

/// Writes `paper/claims.csv` and `paper/claims.tex`.
pub fn write_tables(pool: &Pool, outcome: &str, folder: &Path) -> Result<()> {
    let claims = pool
        .claims
        .iter()
        .flat_map(|claim| csv_rows(claim, "claim", claim.author(), pool));
    let meanings = pool
        .meanings
        .iter()
        .flat_map(|meaning| csv_rows(meaning, "meaning", Author::Flipper, pool));
    Csv::write(
        folder,
        "claims.csv",
        &CSV_COLUMNS,
        claims.chain(meanings),
        |row, cells| {
            cells.into_iter().fold(row, Csv::text);
        },
    )?;
    let of_study = format!(
        "The claims of arXiv 2607.23402, by GPU, with the numbers of the pool's bundles. {outcome}"
    );
    let tables = [
        latex_table(pool, of_study, claims_of(pool, Author::Study)),
        latex_table(
            pool,
            format!("{}.", paper::OWN_CLAIMS),
            claims_of(pool, Author::Flipper),
        ),
        latex_table(pool, format!("{}.", paper::MEANINGS), &pool.meanings),
    ];
    paper::write_latex(folder, "claims.tex", &tables)
}
