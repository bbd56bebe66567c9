//! Each experiment's shifts in time, in all the bundles of one architecture.

use flipper_base::text::{amount, count, signed};
use flipper_core::pool::{Judged, Pool, PooledMutant, Shift};

use super::mark;
use crate::document::{Block, Level, Section, Tone};
use crate::plot::Figure;
use crate::plot::forest::{Forest, ForestRow, Mark};
use crate::run::outline::Role;
use crate::words::grouped;

const LEGEND: &str = "A mutant is a copy of a kernel with chosen bits changed. Each mark is the change in \
    one mutant's typical time, with its interval, against its margin: the smallest change that its run set \
    out to exclude. An effect on outputs or lane masks, or on only some launches, can lie inside the margin. \
    A positive control is expected to have an effect, which shows that the run can see one.";
const NO_CLASSES: &str = "This chip has no barrier classes. Its flips of their bits are negative controls: \
    they only test the method, and say nothing of Blackwell.";

/// One mutant's time in one bundle.
struct Timed<'a> {
    mutant: &'a PooledMutant,
    judged: &'a Judged,
    shift: &'a Shift,
}

pub fn section(pool: &Pool) -> Section {
    let timed = pool.mutants.iter().flat_map(|mutant| {
        let results = mutant.results.iter();
        results.filter_map(move |judged| {
            Some(Timed {
                mutant,
                judged,
                shift: judged.shift.as_ref()?,
            })
        })
    });
    let chips = grouped(timed, |each| &each.mutant.architecture);
    let mut blocks = vec![Block::paragraph(match chips.is_empty() {
        true => "No bundle has a timed mutant of a built-in experiment from a GPU.",
        false => LEGEND,
    })];
    for timed in chips {
        blocks.push(Block::Heading(timed[0].mutant.architecture.clone()));
        if timed.iter().any(|each| each.mutant.is_negative_control) {
            blocks.push(Block::paragraph(NO_CLASSES));
        }
        let experiments = grouped(timed, |each| &each.mutant.experiment);
        blocks.push(Block::Figures(
            experiments
                .into_iter()
                .map(|timed| figure(pool, timed))
                .collect(),
        ));
    }
    Section::new("effects", "Effects against their margins")
        .level(Level::Page)
        .blocks(blocks)
}

fn role(mutant: &PooledMutant) -> Role {
    match (mutant.is_positive_control, mutant.is_negative_control) {
        (true, _) => Role::PositiveControl,
        (_, true) => Role::NegativeControl,
        _ => Role::Test,
    }
}

/// A row for each bundle, role and verdict of one experiment.
fn figure(pool: &Pool, mut timed: Vec<Timed<'_>>) -> Figure {
    timed.sort_by_key(|each| each.judged.number);
    let PooledMutant {
        architecture,
        title,
        ..
    } = timed[0].mutant;
    let rows = grouped(timed, |each| {
        (
            each.judged.number,
            role(each.mutant),
            each.judged.verdict.name(),
        )
    });
    let forest = Forest {
        title: format!("Shifts on {architecture}: {title}"),
        source: format!("Measured on {architecture} only"),
        rows: rows.iter().map(|alike| row(pool, alike)).collect(),
    };
    forest.narrow_figure()
}

fn row(pool: &Pool, alike: &[Timed<'_>]) -> ForestRow {
    let first = &alike[0];
    let (member, tone) = (
        pool.member(first.judged.number),
        Tone::of(first.judged.verdict),
    );
    let margins = || alike.iter().map(|each| each.shift.margin);
    let range = match [
        margins().fold(f64::MAX, f64::min),
        margins().fold(0.0, f64::max),
    ]
    .map(amount)
    {
        [least, most] if least == most => least,
        [least, most] => format!("{least} to {most}"),
    };
    let mark_of = |Timed {
                       mutant,
                       judged,
                       shift,
                   }: &Timed<'_>| Mark {
        estimate: shift.estimate,
        interval: shift.interval,
        margin: shift.margin,
        unit: shift.unit.clone(),
        tone,
        name: Some(format!(
            "Mutant {}, {}: {} {}",
            judged.mutant,
            mutant.name,
            signed(shift.estimate),
            shift.unit
        )),
    };
    ForestRow {
        name: format!(
            "{} {}: {}",
            mark(member),
            member.gpu,
            count(alike.len(), role(first.mutant).noun())
        ),
        figures: format!("margin {range} {}", first.shift.unit),
        status: first.judged.verdict.name().into(),
        tone,
        marks: alike.iter().map(mark_of).collect(),
    }
}
