//! An experiment's changes in time: a row for each mutant, and an overview if there are many.

use std::collections::BTreeSet;

use flipper_base::text::count;
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, shift};
use flipper_stats::Timing;
use maud::{Markup, html};

use super::forest::{Axis, BAND, Forest, ForestRow, Mark};
use super::{Figure, Scale, extent, key, stroke, x_axis, y_axis};
use crate::document::Tone;
use crate::run::outline::{Attention, Group, Role};
use crate::run::{MeasureRow, RunReport};

/// How many mutants get a row each.
const ROWS: usize = 40;

/// A mutant that was timed.
struct Timed<'a> {
    mutant: &'a MutantResult,
    /// Its typical time, and then another measure if that decided its verdict.
    measures: Vec<MeasureRow<'a>>,
}

pub fn figures<'a>(run: &RunReport<'a>, group: &Group<'a>) -> Vec<Figure> {
    let timed = group.mutants.iter().map(|&mutant| {
        let mut measures = MeasureRow::all(mutant, run.original_of(mutant));
        measures.retain(|each| (each.measure.is_none() || each.decides) && each.margin > 0.0);
        Timed { mutant, measures }
    });
    let timed = Vec::from_iter(timed.filter(|each| !each.measures.is_empty()));
    let originals = &run.originals[group.cases.clone()];
    let void = originals.iter().find(|original| original.void.is_some());
    let source = run.source(void.unwrap_or(&originals[0]));
    let mut figures = Vec::new();
    if timed.len() > ROWS {
        let mutants = count(timed.len(), "timed mutant");
        let title = format!(
            "{}: change in typical time of all {mutants}",
            originals[0].name
        );
        figures.push(Figure::at_both_widths(|width| {
            overview(&timed, &title, &source, width)
        }));
    }
    let forest = forest(run, group, timed, source);
    figures.extend((!forest.rows.is_empty()).then(|| forest.figure()));
    figures
}

fn mark(timing: &Timing, margin: f64, unit: &str, tone: Tone) -> Mark {
    Mark {
        estimate: timing.estimate,
        interval: timing.interval,
        margin,
        unit: unit.into(),
        tone,
        name: None,
    }
}

/// A row for each control, and for the mutants that most need one.
fn forest(
    run: &RunReport<'_>,
    group: &Group<'_>,
    mut timed: Vec<Timed<'_>>,
    source: String,
) -> Forest {
    let first = &run.originals[group.cases.start];
    let mut title = format!("{}: change in time against the margin", first.name);
    if timed.len() > ROWS {
        title += &format!(", for the {ROWS} most notable of {} mutants", timed.len());
        // The most pressing, and among equals the largest changes.
        let size =
            |each: &Timed<'_>| (each.measures[0].timing.estimate / each.measures[0].margin).abs();
        timed.sort_by(|one, other| {
            let by_attention = Attention::of(one.mutant).cmp(&Attention::of(other.mutant));
            by_attention.then(size(other).total_cmp(&size(one)))
        });
        timed.truncate(ROWS);
        timed.sort_by_key(|each| each.mutant.id);
    }
    let margin = first
        .margin
        .filter(|&margin| margin > 0.0 && group.cases.len() == 1);
    let control = |(name, timing): (&str, Option<&Timing>)| {
        Some(ForestRow {
            name: name.into(),
            figures: shift(timing?, first.unit),
            status: "control".into(),
            tone: Tone::Plain,
            marks: vec![mark(timing?, margin?, first.unit, Tone::Plain)],
        })
    };
    let controls = [
        ("The original against itself", first.quiet),
        (first.plant_name(), first.planted),
    ];
    let mut rows = Vec::from_iter(controls.into_iter().filter_map(control));
    for Timed { mutant, measures } in &timed {
        rows.extend(measures.iter().map(|measured| row(run, mutant, measured)));
    }
    Forest {
        title,
        source,
        rows,
    }
}

fn row(run: &RunReport<'_>, mutant: &MutantResult, measured: &MeasureRow<'_>) -> ForestRow {
    let mut name = format!("#{} {}", mutant.id, mutant.mutation);
    let case = &run.original_of(mutant).case;
    if !case.is_empty() {
        name += &format!(" · {case}");
    }
    if measured.measure.is_some() {
        name = format!("#{} again, in {}", mutant.id, measured.name());
    }
    let channels = Vec::from_iter(mutant.channels.iter().map(ToString::to_string)).join(", ");
    let verdict = mutant.verdict.name();
    let status = match run.role(mutant) {
        Role::PositiveControl if mutant.met == Some(true) => format!("{verdict}, as expected"),
        _ if channels.is_empty() => verdict.into(),
        _ => format!("{verdict}: {channels}"),
    };
    let tone = Tone::of(mutant.verdict);
    ForestRow {
        name,
        figures: shift(measured.timing, measured.unit),
        status,
        tone,
        marks: vec![mark(measured.timing, measured.margin, measured.unit, tone)],
    }
}

/// Every timed mutant, by its number.
fn overview(timed: &[Timed<'_>], title: &str, source: &str, width: f64) -> Figure {
    const BOTTOM: f64 = 270.0;
    let marks = Vec::from_iter(timed.iter().map(|Timed { mutant, measures }| {
        mark(
            measures[0].timing,
            measures[0].margin,
            measures[0].unit,
            Tone::of(mutant.verdict),
        )
    }));
    let axis = Axis::new(&Vec::from_iter(&marks), [BOTTOM, 44.0]);
    let (y, pixels) = (axis.scale, [70.0, width - 16.0]);
    let [first, last] = extent(timed.iter().map(|each| each.mutant.id as f64));
    let x = Scale {
        values: [first - 1.0, last + 1.0],
        pixels,
    };
    let mut verdicts = Vec::from_iter(BTreeSet::from_iter(
        timed.iter().map(|each| each.mutant.verdict),
    ));
    verdicts.sort_by_key(|&verdict| Tone::of(verdict));
    // Marks that fall on the same pixels are drawn once.
    let layer = |verdict: Verdict| -> Markup {
        let (mut bars, mut dots) = (BTreeSet::new(), BTreeSet::new());
        for (each, mark) in timed
            .iter()
            .zip(&marks)
            .filter(|(each, _)| each.mutant.verdict == verdict)
        {
            let x = x.at(each.mutant.id as f64).round();
            let [low, estimate, high] = mark.places().map(|place| y.at(place).round());
            bars.insert(format!("M{x} {low}V{high}"));
            dots.insert(format!("M{x} {estimate}h.1"));
        }
        let colour = Tone::of(verdict).colour();
        html! {
            g opacity="0.5" { (stroke(colour, 1.0, &String::from_iter(bars))) }
            g stroke-linecap="round" { (stroke(colour, 4.0, &String::from_iter(dots))) }
        }
    };
    let body = html! {
        (y_axis(pixels, y, &axis.ticks, &format!("shift, {} (log beyond the margin)", axis.unit)))
        (stroke(BAND, y.at(-1.0) - y.at(1.0), &format!("M{} {}H{}", pixels[0], y.at(0.0), pixels[1])))
        (key(0.0, 33.0, BAND, "margin"))
        @for (index, &verdict) in verdicts.iter().enumerate() {
            (layer(verdict))
            (key(70.0 + 95.0 * index as f64, 33.0, Tone::of(verdict).colour(), verdict.name()))
        }
        (x_axis(pixels, BOTTOM, &x.ticks((width / 70.0) as u32), "mutant"))
    };
    Figure::titled(title, source, [width, BOTTOM + 36.0], body)
}
