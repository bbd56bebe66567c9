//! The document of a replication: the study's claims, flipper's own, and what a class might mean.

use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::text::{amount, argument, count};
use flipper_core::claims::{
    Author, Claim, ClaimStatus, Counted, HEADLINE, Margins, MeaningFinding, MeaningSupport,
    Scorecard, Statement, Widened,
};
use flipper_core::plan::Backend;

use crate::document::{
    Block, Document, Item, Level, Next, Row, Section, Summary, Table, Text, Tone,
};
use crate::paper;
use crate::run::{Expecting, RunReport};
use crate::words::{and, counted, numbers};

const QUESTION: &str = "A 2026 study, \"Characterizing Warp Divergence from Pascal to Blackwell\" \
    (arXiv 2607.23402), found that changing the class of a Blackwell GPU's convergence barriers does \
    nothing. Do that and its other claims hold here? To test that, flipper runs each kernel beside \
    mutants: copies with chosen bits changed.";

/// `shown_as` is how commands name the bundle's folder.
pub fn document(run: &RunReport<'_>, scorecard: &Scorecard, shown_as: &Path) -> Document {
    let mut sections = vec![
        Section::new("scorecard", "The study's claims")
            .level(Level::Brief)
            .table(claims(run, scorecard, Author::Study)),
        Section::new("own-claims", paper::OWN_CLAIMS).table(claims(
            run,
            scorecard,
            Author::Flipper,
        )),
        Section::new("meanings", "What a barrier's class might mean")
            .table(meanings(run, scorecard)),
        answers(scorecard),
        census(&scorecard.census),
    ];
    sections.extend(scorecard.margins.iter().map(|own| margins(run, own)));
    sections.extend(search(scorecard));
    sections.extend(run.sections(Expecting::Effects));
    Document {
        summary: summary(run, scorecard, shown_as),
        sections,
    }
}

/// Writes the page, and with the run's files for a paper those of the claims.
pub fn write_page(run: &RunReport<'_>, scorecard: &Scorecard) -> Result<()> {
    paper::write_claims(run, scorecard)?;
    run.write(|| document(run, scorecard, Path::new(crate::HERE)))
}

fn summary(run: &RunReport<'_>, scorecard: &Scorecard, shown_as: &Path) -> Summary {
    let mut summary = run.summary(Expecting::Effects);
    let main = scorecard.claims.iter().find(|claim| claim.id == HEADLINE);
    let others = |author: Author| {
        let own = scorecard
            .claims
            .iter()
            .filter(|claim| claim.author == author && claim.id != HEADLINE);
        Vec::from_iter(own)
    };
    let [of_study, of_flipper] = [Author::Study, Author::Flipper].map(others);
    let warning = match run.results.exit {
        Exit::Void => "Part of this run is void. ",
        _ => run.unfinished_warning(),
    };
    summary.title = "Replication of the warp-divergence study".into();
    summary.question = QUESTION.into();
    summary.outcome = format!(
        "{warning}The study's main claim {}.",
        main_claim(run, scorecard, main)
    );
    summary
        .outcome
        .extend(tally(&of_study, " Of its", "other claim"));
    let mutants = run.tested_sentence();
    let own = tally(&of_flipper, "Of flipper's own", "claim");
    let of_mutants = meanings_sentence(scorecard).into_iter().chain(mutants);
    summary.totals.splice(0..0, of_mutants);
    summary.totals.extend(own);
    summary.attention.splice(0..0, attention(scorecard));
    summary.attention.sort_by_key(|item| item.tone != Tone::Bad);
    let is_widened = |margins: &&Margins| !margins.widened.is_empty();
    summary.other_limits.extend(
        scorecard
            .margins
            .iter()
            .filter(is_widened)
            .map(|own| own.summary.clone()),
    );
    summary.tone = summary.gravest(match main.map(|claim| claim.status) {
        _ if run.results.exit == Exit::Void => Tone::Bad,
        _ if of_study
            .iter()
            .any(|claim| claim.status == ClaimStatus::Differs) =>
        {
            Tone::Changed
        }
        _ if run.results.exit != Exit::Done => Tone::Open,
        Some(ClaimStatus::Holds) => Tone::well(run.results.is_hardware()),
        _ => Tone::Plain,
    });
    // A copy cannot be made from inside the bundle.
    if run.results.is_hardware() && shown_as != Path::new(crate::HERE) {
        let command = format!("flipper publish {} --out public", argument(shown_as));
        summary.next = vec![Next::new("To share it", command)];
    }
    summary
}

fn main_claim(run: &RunReport<'_>, scorecard: &Scorecard, main: Option<&Claim>) -> String {
    match main {
        Some(claim) if claim.status == ClaimStatus::Holds => match &claim.excludes {
            Some(excluded) => format!(
                "holds, and the run rules out {} of {} that a class might mean",
                excluded.len(),
                count(scorecard.meanings.len(), "thing")
            ),
            None => "holds".into(),
        },
        Some(claim) if claim.status == ClaimStatus::Differs => {
            "does not hold: changing a class had an effect".into()
        }
        Some(claim) if claim.is_inconclusive() => "is inconclusive".into(),
        _ if run.results.backend == Backend::Gpu && run.results.has_classes() => {
            "was not tested".into()
        }
        _ => "is untested: it needs a Blackwell GPU".into(),
    }
}

/// Such as `Of its 9 other claims, 6 hold and 3 differ.`
fn tally(claims: &[&Claim], opening: &str, noun: &str) -> Option<String> {
    let with = |wanted: Tone| claims.iter().filter(|claim| tone(claim) == wanted).count();
    let parts = [
        counted(with(Tone::Same), "holds", "hold"),
        counted(with(Tone::Changed), "differs", "differ"),
        counted(with(Tone::Open), "is inconclusive", "are inconclusive"),
        counted(
            with(Tone::Plain),
            "is not testable here",
            "are not testable here",
        ),
    ];
    let (all, parts) = (count(claims.len(), noun), and(parts.into_iter().flatten()));
    (!claims.is_empty()).then(|| format!("{opening} {all}, {parts}."))
}

/// Nothing, if none was tested.
fn meanings_sentence(scorecard: &Scorecard) -> Option<String> {
    let with = |status| {
        scorecard
            .meanings
            .iter()
            .filter(|each| each.status == status)
            .count()
    };
    let parts = [
        counted(
            with(MeaningSupport::Supported),
            "is supported",
            "are supported",
        ),
        counted(
            with(MeaningSupport::RuledOut),
            "is ruled out",
            "are ruled out",
        ),
        counted(
            with(MeaningSupport::Untested),
            "is untested",
            "are untested",
        ),
    ];
    let (all, parts) = (scorecard.meanings.len(), and(parts.into_iter().flatten()));
    (with(MeaningSupport::Untested) < all).then(|| {
        format!(
            "Of {} that a class might mean, {parts}.",
            count(all, "thing")
        )
    })
}

/// The first screen has the table of the study's claims, so only the main one is repeated here.
fn attention(scorecard: &Scorecard) -> Vec<Item> {
    let is_pressing = |claim: &&Claim| match claim.author {
        Author::Study => claim.id == HEADLINE && tone(claim) > Tone::Same,
        Author::Flipper => claim.status == ClaimStatus::Differs,
    };
    let claims = scorecard
        .claims
        .iter()
        .filter(is_pressing)
        .map(|claim| Item {
            tone: tone(claim),
            status: claim.standing(),
            name: match claim.author {
                Author::Study => format!("The study's claim: {}", claim.claim),
                Author::Flipper => format!("flipper's own claim: {}", claim.claim),
            },
            detail: format!("this run found {}", claim.ours),
            link: Some(format!("#claim-{}", claim.id)),
        });
    let supported = scorecard
        .meanings
        .iter()
        .filter(|each| each.status == MeaningSupport::Supported);
    let meanings = supported.map(|meaning| Item {
        tone: Tone::Changed,
        status: meaning.status.to_string(),
        name: meaning.hypothesis.clone(),
        detail: String::new(),
        link: Some(format!("#meaning-{}", meaning.id)),
    });
    let searches = scorecard
        .search
        .iter()
        .filter(|search| !search.findings.is_empty());
    let findings = searches.map(|search| Item {
        tone: Tone::Changed,
        status: "finding".into(),
        name: format!(
            "The search of generated programs has {}",
            count(search.findings.len(), "finding")
        ),
        detail: String::new(),
        link: Some(format!("search/{}", crate::PAGE)),
    });
    claims.chain(meanings).chain(findings).collect()
}

fn tone(claim: &Claim) -> Tone {
    match claim.status {
        ClaimStatus::Holds => Tone::Same,
        ClaimStatus::Differs => Tone::Changed,
        _ if claim.is_inconclusive() => Tone::Open,
        _ => Tone::Plain,
    }
}

fn claims(run: &RunReport<'_>, scorecard: &Scorecard, author: Author) -> Table {
    let mut own = Vec::from_iter(
        scorecard
            .claims
            .iter()
            .filter(|claim| claim.author == author),
    );
    own.sort_by_key(|claim| claim.id != HEADLINE);
    let row = |claim: &Claim| {
        let mut statement = Text::from(&claim.claim);
        if author == Author::Study {
            statement = statement.with_detail(format!("The study: {}", claim.study));
        }
        let statement = statement.with_detail(format!("This run: {}", claim.ours));
        let statement = statement
            .with_detail(&claim.note)
            .with_detail(evidence(run, claim));
        Row::of([Text::status(tone(claim), claim.standing()), statement])
            .with_id(format!("claim-{}", claim.id))
    };
    Table::new(&["Status", "Claim"], own.into_iter().map(row))
}

/// Links to the experiments or the census that a claim rests on, and to its mutants.
fn evidence(run: &RunReport<'_>, claim: &Claim) -> Text {
    let Some(statement) = Statement::with_id(&claim.id) else {
        return Text::default();
    };
    let is_cited = |&group: &usize| {
        let experiment = run.plan.experiments.get(run.groups[group].cases.start);
        let builtin = experiment.and_then(|experiment| experiment.built_in());
        builtin.is_some_and(|name| statement.experiments.contains(&name))
    };
    let mut links = Vec::from_iter(
        (0..run.groups.len())
            .filter(is_cited)
            .map(|group| run.group_link(group)),
    );
    if statement.experiments.is_empty() {
        links.push(Text::link("#census", "the count of instructions"));
    }
    links.extend((!claim.by.is_empty()).then(|| format!("mutants {}", numbers(&claim.by)).into()));
    match links.is_empty() {
        true => Text::default(),
        false => Text::from("Evidence: ") + Text::join(links, "; "),
    }
}

fn meanings(run: &RunReport<'_>, scorecard: &Scorecard) -> Table {
    let row = |finding: &MeaningFinding| {
        let tone = match finding.status {
            MeaningSupport::RuledOut => Tone::Same,
            MeaningSupport::Supported => Tone::Changed,
            MeaningSupport::Untested => Tone::Plain,
        };
        let ids = finding.by.iter().chain(&finding.controls);
        let mutants = ids.filter_map(|&id| run.results.mutant(id));
        let links =
            mutants.map(|mutant| Text::link(run.anchor(mutant), format!("mutant {}", mutant.id)));
        let cells = [
            Text::status(tone, finding.status.to_string()),
            Text::code(&finding.id),
            Text::from(&finding.hypothesis)
                .with_detail(&finding.note)
                .with_detail(Text::join(links, ", ")),
        ];
        Row::of(cells).with_id(format!("meaning-{}", finding.id))
    };
    Table::new(
        &["Status", "Meaning", "Hypothesis"],
        scorecard.meanings.iter().map(row),
    )
}

fn answers(scorecard: &Scorecard) -> Section {
    let rows = scorecard
        .answers
        .iter()
        .map(|each| Row::of([&each.question, &each.answer]));
    Section::new("answers", "Questions from practice")
        .table(Table::new(&["Question", "Answer"], rows))
}

fn census(counted: &Counted) -> Section {
    let source = match &counted.libraries[..] {
        [] => "flipper's own kernels".into(),
        libraries => libraries.join(", "),
    };
    Section::new("census", "Instructions by architecture")
        .paragraph(Text::literal(format!("Counted in {source}, with no GPU.")))
        .table(Table::new(&Counted::titles(), counted.rows().map(Row::of)))
}

fn margins(run: &RunReport<'_>, margins: &Margins) -> Section {
    let row = |case: &Widened| {
        let name = run
            .originals
            .get(case.experiment)
            .map(|original| original.title());
        Row::of([
            name.unwrap_or_else(|| case.name.clone()),
            match case.margin == case.usual {
                true => format!("{}, as usual", case.usual),
                false => format!("widened from {} to {}", case.usual, case.margin),
            },
            format!("{}%", amount(case.whole_kernel_percent)),
        ])
    };
    let header = [
        "Case",
        "Margin of the typical time",
        "Margin of the whole kernel's time",
    ];
    Section::new("margins", "Margins")
        .paragraphs([&margins.summary].into_iter().chain(&margins.advice))
        .table(Table::new(&header, margins.widened.iter().map(row)))
}

fn search(scorecard: &Scorecard) -> Option<Section> {
    let search = scorecard.search.as_ref()?;
    let found = format!(
        " of {} had {}. A split warp came to {} in them.",
        count(search.programs, "program"),
        count(search.findings.len(), "finding"),
        count(search.joins_split, "join")
    );
    let link = Text::link(format!("search/{}", crate::PAGE), "A short search");
    Some(Section::new("search", "Generated programs").blocks([Block::Paragraph(link + found)]))
}
