//! The page's evidence: a section for each experiment, or for all the cases of one sweep.

use flipper_base::parallel;
use flipper_base::text::count;
use flipper_core::Verdict;

use super::outline::{Group, counts};
use super::samples::{Of, Samples};
use super::{RunReport, masks, mutant, program, rows, setup};
use crate::document::{Block, Fold, FoldState, Level, Row, Section, Table};
use crate::plot::{Figure, effects, histogram, sweep};
use crate::words;

pub fn sections(run: &RunReport<'_>, samples: &Samples) -> Vec<Section> {
    let mut sections = Vec::new();
    if run.groups.len() > 1 {
        let row = |(number, group): (usize, &Group<'_>)| {
            let applying = group
                .mutants
                .iter()
                .filter(|mutant| mutant.verdict != Verdict::Skipped);
            let cases = count(group.cases.len(), "case").into();
            Row::of([run.group_link(number), cases, counts(applying.copied())])
        };
        let table = Table::new(
            &["Experiment", "Cases", "Mutants"],
            run.groups.iter().enumerate().map(row),
        );
        sections.push(
            Section::new("experiments", "Experiments")
                .level(Level::Page)
                .table(table),
        );
    }
    for (number, group) in run.groups.iter().enumerate() {
        let section = Section::new(format!("experiment-{number}"), run.group_name(number));
        sections.push(
            section
                .level(Level::Page)
                .blocks(evidence(run, samples, group)),
        );
    }
    sections
}

fn evidence(run: &RunReport<'_>, samples: &Samples, group: &Group<'_>) -> Vec<Block> {
    let applying = group
        .mutants
        .iter()
        .filter(|mutant| mutant.verdict != Verdict::Skipped)
        .count();
    let mut figures = sweep::figures(run, group);
    figures.extend(effects::figures(run, group));
    let mut blocks = vec![Block::Figures(figures)];
    if applying > 0 {
        blocks.push(Block::Heading("Mutants".into()));
        blocks.extend(parallel::map(&group.detailed, |each| {
            mutant::fold(run, samples, each)
        }));
        blocks.extend(words::rest(applying, group.detailed.len(), "verdicts.json"));
    }
    let skipped = rows::skipped(group.mutants.iter().copied()).into_block();
    blocks.extend(skipped.map(|table| Block::fold("Skipped mutations", [table])));
    blocks.push(Block::Heading("The original".into()));
    blocks.push(Block::Table(setup::originals(run, group.cases.clone())));
    let (first, optional) = (group.cases.start, |heading: &str, blocks: Vec<Block>| {
        Block::Fold(Fold {
            id: None,
            heading: heading.into(),
            state: FoldState::Optional,
            blocks,
        })
    });
    if let Some(planned) = &run.plan.workload {
        blocks.extend(program::setup(planned));
        return blocks;
    }
    let pictures = pictures(run, samples, first);
    if !pictures.is_empty() {
        blocks.push(optional(
            "Pictures of its launch times and lane masks",
            vec![Block::Figures(pictures)],
        ));
    }
    blocks.push(Block::fold(
        "Kernel and arguments",
        setup::launch(run, first),
    ));
    blocks.extend(
        run.file_text(first)
            .map(|text| optional("Experiment file", vec![Block::code(text)])),
    );
    blocks
}

/// Of one experiment's original.
fn pictures(run: &RunReport<'_>, samples: &Samples, index: usize) -> Vec<Figure> {
    let (original, unit) = (&run.originals[index], run.plan.experiments[index].unit());
    let draw = |trial: Of, title: &str, other_arm: &str| {
        let title = format!("{}: {}", original.title(), title.to_lowercase());
        let times = samples.times.get(&trial)?;
        histogram::figure(
            &title,
            ["original", other_arm],
            times,
            unit,
            &run.source(original),
        )
    };
    let alone = draw(
        Of::Quiet(index),
        "The original against itself",
        "original again",
    )
    .or_else(|| draw(Of::Baseline(index), "The original", ""));
    let planted = draw(Of::Planted(index), original.plant_name(), "planted");
    alone
        .into_iter()
        .chain(planted)
        .chain(masks::of_original(run, index))
        .collect()
}
