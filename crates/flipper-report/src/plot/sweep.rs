//! The original's time, slowdown and active lanes against a sweep's numeric keys.

use std::collections::{HashMap, HashSet};

use flipper_core::judge::ExperimentResult;
use flipper_core::judge::record::Ending;
use flipper_core::spec::labels::{Labels, labels};
use maud::html;
use serde_json::Value;

use super::{
    BLUE, Figure, NARROW, ORANGE, Scale, extent, key, lines, stroke, wrap, x_axis, y_axis,
};
use crate::run::RunReport;
use crate::run::original::case_label;
use crate::run::outline::Group;
use crate::words::{self, clip};

/// One for each series; further series are left out. Okabe and Ito's colours come first.
const COLOURS: [&str; 12] = [
    BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999", "#6a3d9a",
    "#8c510a", "#a6c00c", "#c2185b",
];

/// One line of a plot.
struct Series {
    name: String,
    points: Vec<[f64; 2]>,
}

/// One plot against a swept key.
struct Plot<'a> {
    what: &'a str,
    y_name: String,
    source: String,
    series: Vec<Series>,
    /// How many points it would have if every case were drawn.
    possible: usize,
}

pub fn figures(run: &RunReport<'_>, group: &Group<'_>) -> Vec<Figure> {
    let cases = run
        .results
        .experiments
        .get(group.cases.clone())
        .unwrap_or_default();
    let sound = Vec::from_iter(cases.iter().filter(|case| case.void.is_none()));
    let [first, _, ..] = sound[..] else {
        return Vec::new();
    };
    let labels = run
        .file_text(group.cases.start)
        .map(|text| labels(text))
        .unwrap_or_default();
    let lanes = |case: &ExperimentResult| {
        let model = case.model.as_ref()?;
        (model.end == Ending::Finished && model.active_lanes > 0.0).then_some(model.active_lanes)
    };
    let measured = format!("{}; {} code", words::place(run.results), first.target);
    let mut figures = Vec::new();
    for key in keys(&sound, &labels) {
        let x_name = labels.get(key).and_then(|label| label.text.clone());
        let x_name = x_name.unwrap_or_else(|| axis_name(key, &first.case[key]));
        let times = series(&sound, key, &labels, |case| case.time);
        let slowdown = Plot {
            what: "slowdown",
            y_name: "ratio of median times".into(),
            source: measured.clone(),
            series: Vec::from_iter(ratio(&times)),
            possible: cases.len() / 2,
        };
        let time = Plot {
            what: "time",
            y_name: format!("median time, {}", first.unit.unwrap_or_default()),
            source: measured.clone(),
            series: times,
            possible: cases.len(),
        };
        let efficiency = Plot {
            what: "lane efficiency",
            y_name: "active lanes per instruction".into(),
            source: format!(
                "Counted by the CPU model, not by hardware; {} code",
                first.target
            ),
            series: series(&sound, key, &labels, lanes),
            possible: cases.len(),
        };
        let plots = [time, slowdown, efficiency]
            .into_iter()
            .filter(|plot| !plot.series.is_empty());
        figures.extend(plots.map(|plot| draw(&plot, &first.name, &x_name)));
    }
    figures
}

/// For a key that `[labels]` does not name.
fn axis_name(key: &str, value: &Value) -> String {
    let parts = value.as_object().into_iter().flat_map(|table| table.keys());
    let name = parts.fold(key.to_owned(), |name, part| name + "." + part);
    match (name.as_str(), name.strip_suffix(".modulo")) {
        ("block", _) => "threads a block".into(),
        ("grid", _) => "blocks".into(),
        ("grid.per_sm", _) => "blocks a multiprocessor".into(),
        (_, Some(buffer)) => format!("distinct values in buffer {buffer}"),
        _ => name,
    }
}

/// A number, or a table with one number such as `{ per_sm = 2 }`.
fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Object(table) if table.len() == 1 => table.values().next()?.as_f64(),
        _ => value.as_f64(),
    }
}

/// The numeric keys with three values or more, or else one with two. Masks are no quantities.
fn keys<'a>(cases: &[&'a ExperimentResult], labels: &Labels) -> Vec<&'a str> {
    let with = |least: usize| {
        let keys = cases[0].case.keys().map(String::as_str);
        let keys = keys.filter(|&key| !labels.get(key).is_some_and(|label| label.is_mask));
        keys.filter(move |&key| {
            let values = cases
                .iter()
                .map(|case| Some(number(case.case.get(key)?)?.to_bits()));
            values
                .collect::<Option<HashSet<u64>>>()
                .is_some_and(|values| values.len() >= least)
        })
    };
    match Vec::from_iter(with(3)) {
        keys if keys.is_empty() => with(2).take(1).collect(),
        keys => keys,
    }
}

/// One series for each combination of the other keys, named for those that vary.
fn series(
    cases: &[&ExperimentResult],
    key: &str,
    labels: &Labels,
    y: impl Fn(&ExperimentResult) -> Option<f64>,
) -> Vec<Series> {
    let mut fixed = cases[0].case.clone();
    fixed.retain(|name, value| cases.iter().all(|case| case.case.get(name) == Some(value)));
    let (mut series, mut places) = (Vec::<Series>::new(), HashMap::new());
    for case in cases {
        let (Some(x), Some(y)) = (case.case.get(key).and_then(number), y(case)) else {
            continue;
        };
        let mut others = case.case.clone();
        others.retain(|name, _| name != key && !fixed.contains_key(name));
        let place = *places
            .entry(case_label(&others, labels))
            .or_insert_with_key(|name| {
                series.push(Series {
                    name: name.clone(),
                    points: Vec::new(),
                });
                series.len() - 1
            });
        series[place].points.push([x, y]);
    }
    for Series { points, .. } in &mut series {
        points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    }
    series
}

/// Of exactly two series, the slower over the faster.
fn ratio(series: &[Series]) -> Option<Series> {
    let [a, b] = series else {
        return None;
    };
    let total = |series: &Series| series.points.iter().map(|[_, y]| y).sum::<f64>();
    let (slow, fast) = if total(a) < total(b) { (b, a) } else { (a, b) };
    let points = slow.points.iter().filter_map(|&[x, y]| {
        let at = fast
            .points
            .binary_search_by(|point| point[0].total_cmp(&x))
            .ok()?;
        Some([x, y / fast.points[at][1]]).filter(|[_, ratio]| ratio.is_finite())
    });
    let (name, points) = (
        format!("{} over {}", slow.name, fast.name),
        Vec::from_iter(points),
    );
    (!points.is_empty()).then_some(Series { name, points })
}

fn draw(plot: &Plot<'_>, experiment: &str, x_name: &str) -> Figure {
    const BOTTOM: f64 = 230.0;
    let series = &plot.series[..plot.series.len().min(COLOURS.len())];
    let points = || series.iter().flat_map(|line| &line.points);
    let mut title = format!("{experiment}: {} against {x_name}", plot.what);
    if points().count() < plot.possible {
        title += &format!(" ({} of {} points)", points().count(), plot.possible);
    }
    let pixels = [72.0, NARROW - 16.0];
    let [low, high] = extent(points().map(|[x, _]| *x));
    let spare = (high - low) * 0.035;
    let x = Scale {
        values: [low - spare, high + spare],
        pixels,
    };
    let [_, most] = extent(points().map(|[_, y]| *y));
    let y = Scale {
        values: [0.0, most * 1.05],
        pixels: [BOTTOM, 30.0],
    };
    let (mut height, mut legend) = (BOTTOM + 38.0, Vec::new());
    for (line, colour) in series
        .iter()
        .zip(COLOURS)
        .filter(|(line, _)| !line.name.is_empty())
    {
        let name = wrap(&line.name, NARROW / 6.5);
        legend.push(html! {
            (key(0.0, height + 12.0, colour, ""))
            g transform="translate(15 0)" { (lines(height + 12.0, 15.0, &name)) }
        });
        height += 15.0 * name.len() as f64;
    }
    let place = |point: &[f64; 2]| format!("{} {}", x.at(point[0]), y.at(point[1]));
    let body = html! {
        (y_axis(pixels, y, &y.ticks(7), &plot.y_name))
        (x_axis(pixels, BOTTOM, &x.ticks(6), &clip(x_name, 48)))
        @for (line, colour) in series.iter().zip(COLOURS) {
            @let places = Vec::from_iter(line.points.iter().map(place));
            (stroke(colour, 1.5, &format!("M{}", places.join("L"))))
            g stroke-linecap="round" { (stroke(colour, 5.0, &format!("M{}h.1", places.join("h.1M")))) }
        }
        @for entry in legend { (entry) }
    };
    Figure::titled(&title, &plot.source, [NARROW, height], body)
}
