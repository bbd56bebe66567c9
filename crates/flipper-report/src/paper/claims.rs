//! A replication's `claims.csv` and `claims.tex`. The study's claims stand apart from flipper's own.

use flipper_base::error::Result;
use flipper_core::claims::{Author, Claim, Scorecard};

use super::Csv;
use crate::document::{Block, Row, Table, Text};
use crate::run::RunReport;

pub const OWN_CLAIMS: &str = "Further claims, which are flipper's own and not the study's";
pub const MEANINGS: &str =
    "What a barrier's class might mean: hypotheses of flipper's, not of the study";

const COLUMNS: [&str; 9] = [
    "kind",
    "id",
    "statement",
    "study",
    "ours",
    "status",
    "note",
    "on",
    "author",
];

/// As JSON and CSV have it.
pub fn author(author: Author) -> &'static str {
    match author {
        Author::Study => "study",
        Author::Flipper => "flipper",
    }
}

pub fn write(run: &RunReport<'_>, scorecard: &Scorecard) -> Result<()> {
    let on = &scorecard.machine;
    let claims = scorecard.claims.iter().map(|claim| {
        let (status, author) = (claim.status.to_string(), author(claim.author));
        [
            "claim",
            &claim.id,
            &claim.claim,
            &claim.study,
            &claim.ours,
            &status,
            &claim.note,
            on,
            author,
        ]
        .map(String::from)
    });
    let meanings = scorecard.meanings.iter().map(|meaning| {
        let (status, author) = (meaning.status.to_string(), author(Author::Flipper));
        [
            "meaning",
            &meaning.id,
            &meaning.hypothesis,
            "",
            "",
            &status,
            &meaning.note,
            on,
            author,
        ]
        .map(String::from)
    });
    Csv::write(
        run.folder,
        "claims.csv",
        &COLUMNS,
        claims.chain(meanings),
        |row, cells| {
            cells.into_iter().fold(row, Csv::text);
        },
    )?;

    let of = |author: Author| {
        scorecard
            .claims
            .iter()
            .filter(move |claim| claim.author == author)
    };
    let found = |claim: &Claim| Text::join([&claim.ours, &claim.note].map(Text::from), ". ");
    let of_study = of(Author::Study).map(|claim| {
        Row::of([
            Text::from(&claim.claim),
            Text::from(&claim.study),
            found(claim),
            claim.standing().into(),
        ])
    });
    let of_flipper = of(Author::Flipper).map(|claim| {
        Row::of([
            Text::from(&claim.claim),
            found(claim),
            claim.standing().into(),
        ])
    });
    let meanings = scorecard
        .meanings
        .iter()
        .map(|each| Row::of([&each.hypothesis, &each.note, &each.status.to_string()]));
    let tables = [
        (
            "The claims of arXiv 2607.23402",
            Table::new(&["Claim", "The study", "This run", "Status"], of_study),
        ),
        (
            OWN_CLAIMS,
            Table::new(&["Claim", "This run", "Status"], of_flipper),
        ),
        (
            MEANINGS,
            Table::new(&["Hypothesis", "This run", "Status"], meanings),
        ),
    ];
    let captioned = tables.into_iter().filter_map(|(title, table)| {
        let caption = Some(format!("{}{title}, on {on}.", super::warning(run)));
        Table { caption, ..table }.into_block()
    });
    super::write_latex(
        run.folder,
        "claims.tex",
        &Vec::<Block>::from_iter(captioned),
    )
}
