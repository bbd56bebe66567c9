//! A replication's first screen, and its scorecard on the page.

use std::collections::HashSet;

use flipper_base::error::Exit;
use flipper_base::text::count;
use flipper_core::judge::Results;
use flipper_core::plan::Backend;
use maud::{Markup, Render, html};

use super::conclusion;
use super::front::{Front, Item};
use super::scorecard::{Claim, Counted, Finding, HEADLINE, Scorecard, Status, Support, Widened};
use super::section::{Cell, Row, Section, Table};
use super::text::{self, Tone, prose};

const QUESTION: &str = "A 2026 study, \"Characterizing Warp Divergence from Pascal to Blackwell\" \
    (arXiv 2607.23402), found that changing the class of a Blackwell GPU's convergence barriers does \
    nothing. Do that and its other claims hold here?";

pub fn front(scorecard: &Scorecard, results: &Results) -> Front {
    let (mut run, mut attention) = (conclusion::front(results).expecting_effects(), Vec::new());
    let claims = scorecard.claims.iter().enumerate();
    let mut claims = Vec::from_iter(claims.filter(|(_, it)| tone(it) > Tone::Same));
    claims.sort_by_key(|(_, it)| (it.id != HEADLINE, it.is_inconclusive()));
    attention.extend(claims.into_iter().map(|(index, it)| Item {
        tone: tone(it),
        status: it.standing(),
        name: it.claim.clone(),
        detail: format!("This run: {}.", it.ours),
        link: Some(format!("#claim-{index}")),
    }));
    let supported = scorecard
        .meanings
        .iter()
        .filter(|it| it.status == Support::Supported);
    attention.extend(supported.map(|it| Item {
        tone: Tone::Changed,
        status: it.status.to_string(),
        name: it.hypothesis.clone(),
        detail: String::new(),
        link: Some(format!("#meaning-{}", it.id)),
    }));
    let findings = scorecard.search.as_ref().map_or(0, |it| it.findings.len());
    attention.extend((findings > 0).then(|| Item {
        tone: Tone::Changed,
        status: "finding".into(),
        name: format!(
            "The search of generated programs has {}",
            count(findings, "finding")
        ),
        detail: String::new(),
        link: Some(format!("search/{}", super::PAGE)),
    }));
    attention.append(&mut run.attention);
    attention.sort_by_key(|it| it.tone != Tone::Bad);
    let main = scorecard.claims.iter().find(|it| it.id == HEADLINE);
    let calm = match main.map(|it| it.status) {
        _ if results.exit == Exit::Void => Tone::Bad,
        Some(Status::Holds) => Tone::well(results.is_hardware()),
        _ => Tone::Plain,
    };
    let widened = scorecard.margins.iter().filter(|it| !it.widened.is_empty());
    run.other_limits
        .splice(0..0, widened.map(|it| it.summary.clone()));
    Front {
        title: "Replication of the warp-divergence study".into(),
        question: QUESTION.into(),
        outcome: outcome(scorecard, main, results),
        tone: attention.iter().map(|it| it.tone).fold(calm, Tone::max),
        attention,
        ..run
    }
}

fn outcome(scorecard: &Scorecard, main: Option<&Claim>, results: &Results) -> String {
    let excluded = main.and_then(|it| it.excludes.as_ref()).map(Vec::len);
    let main = match main.map(|it| (it.status, it.is_inconclusive())) {
        Some((Status::Holds, _)) => match excluded {
            Some(excluded) => format!(
                "holds, and {excluded} of {} that a class might mean are ruled out",
                count(scorecard.meanings.len(), "thing")
            ),
            None => "holds".into(),
        },
        Some((Status::Differs, _)) => "does not hold: changing a class had an effect".into(),
        Some((_, true)) => "is inconclusive".into(),
        _ if results.backend == Backend::Gpu && results.has_classes() => "was not tested".into(),
        _ => "is untested: it needs a Blackwell GPU".into(),
    };
    let others = || scorecard.claims.iter().filter(|it| it.id != HEADLINE);
    let with = |tone: Tone| others().filter(|it| self::tone(it) == tone).count();
    let parts = [
        (Tone::Same, "holds", "hold"),
        (Tone::Changed, "differs", "differ"),
        (Tone::Open, "is inconclusive", "are inconclusive"),
        (Tone::Plain, "is not testable here", "are not testable here"),
    ];
    let parts = parts
        .into_iter()
        .filter_map(|(tone, one, many)| match with(tone) {
            0 => None,
            1 => Some(format!("1 {one}")),
            number => Some(format!("{number} {many}")),
        });
    let void = match results.exit {
        Exit::Void => "Part of this run is void. ",
        _ => "",
    };
    format!(
        "{void}The main claim {main}. Of {}, {}.",
        count(others().count(), "other claim"),
        text::and(&Vec::from_iter(parts))
    )
}

fn tone(claim: &Claim) -> Tone {
    match claim.status {
        Status::Holds => Tone::Same,
        Status::Differs => Tone::Changed,
        Status::NotTestable if claim.is_inconclusive() => Tone::Open,
        Status::NotTestable => Tone::Plain,
    }
}

/// `shown` has the mutants that the page has in full.
pub fn sections(scorecard: &Scorecard, shown: &HashSet<usize>) -> Vec<Markup> {
    let mut claims = Vec::from_iter(scorecard.claims.iter().enumerate());
    claims.sort_by_key(|(_, it)| it.id != HEADLINE);
    let claims = claims.into_iter().map(|(index, it)| {
        let cells = [
            Cell::Status(tone(it), it.standing()),
            noted(&it.claim, &it.note, &links(&it.by, shown)),
            it.study.as_str().into(),
            it.ours.as_str().into(),
        ];
        Row::of(cells).named(format!("claim-{index}"))
    });
    let claims = Table::new(&["Status", "Claim", "The study", "This run"], claims);
    let meanings = scorecard.meanings.iter().map(|it| meaning(it, shown));
    let meanings = Table::new(&["Status", "Meaning", "Hypothesis"], meanings);
    let answers = scorecard.answers.iter();
    let answers = answers.map(|it| Row::of([&*it.question, &*it.answer]));
    let answers = Table::new(&["Question", "Answer"], answers);
    let mut sections = vec![
        Section::new("scorecard", "Scorecard", claims),
        Section::new("meanings", "What a barrier's class might mean", meanings),
        Section::new("answers", "Questions from practice", answers),
        census(&scorecard.census),
    ];
    sections.retain(|it| !it.table.rows.is_empty());
    sections.extend(scorecard.margins.iter().map(|it| {
        let rows = it.widened.iter().map(|case| Row::of(case.cells()));
        let said = [&it.summary].into_iter().chain(&it.advice);
        Section::new("margins", "Margins", Table::new(&Widened::TITLES, rows)).saying(said)
    }));
    let search = scorecard.search.iter().map(|it| {
        html! {
            section #search {
                h2 { "Generated programs" }
                p {
                    a href={ "search/" (super::PAGE) } { "A short search" } " of "
                    (count(it.programs, "program")) " had " (count(it.findings.len(), "finding"))
                    ". A split warp came to " (count(it.joins_split, "join")) " in them."
                }
            }
        }
    });
    sections.iter().map(Render::render).chain(search).collect()
}

fn meaning(finding: &Finding, shown: &HashSet<usize>) -> Row {
    let tone = match finding.status {
        Support::RuledOut => Tone::Same,
        Support::Supported => Tone::Changed,
        Support::Untested => Tone::Plain,
    };
    let mutants = links(&[&finding.by[..], &finding.controls].concat(), shown);
    let cells = [
        Cell::Status(tone, finding.status.to_string()),
        format!("`{}`", finding.id).into(),
        noted(&finding.hypothesis, &finding.note, &mutants),
    ];
    Row::of(cells).named(format!("meaning-{}", finding.id))
}

fn census(counted: &Counted) -> Section {
    let source = match &counted.libraries[..] {
        [] => "flipper's own kernels".into(),
        libraries => libraries.join(", "),
    };
    let table = Table::new(&Counted::titles(), counted.rows().map(Row::of));
    let section = Section::new("census", "Instructions by architecture", table);
    Section {
        folded: true,
        ..section.saying([format!("Counted in {source}, with no GPU.")])
    }
}

fn noted(text: &str, note: &str, mutants: &Markup) -> Cell {
    Cell::Markup(html! { (prose(text)) div.aside { (prose(note)) " " (mutants) } })
}

fn links(ids: &[usize], shown: &HashSet<usize>) -> Markup {
    html! { @for (place, id) in ids.iter().enumerate() {
        @if place == 0 { "Mutants: " } @else { ", " }
        @if shown.contains(id) { a href={ "#mutant-" (id) } { (id) } } @else { (id) }
    } }
}
