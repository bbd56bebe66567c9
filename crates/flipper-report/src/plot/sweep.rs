//! The original's time, slowdown and active lanes against a sweep's numeric keys.

use std::collections::{HashMap, HashSet};

use flipper_core::judge::ExperimentResult;
use flipper_core::judge::record::Ending;
use flipper_core::spec::case_label;
use flipper_core::spec::labels::{Labels, labels};
use maud::html;
use serde_json::Value;

use super::{BLUE, Figure, NARROW, ORANGE, Scale, extent, key, stroke, x_axis, y_axis};
use crate::Report;
use crate::outline::Original;
use crate::text::{self, clip};

/// One for each series; further series are left out. Okabe and Ito's colours come first.
const COLOURS: [&str; 12] = [
    BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999", "#6a3d9a",
    "#8c510a", "#a6c00c", "#c2185b",
];

type Series = (String, Vec<[f64; 2]>);

/// Each figure, with a name for its file.
pub fn figures(
    report: &Report<'_>,
    start: usize,
    cases: &[ExperimentResult],
) -> Vec<(String, Figure)> {
    let sound: Vec<&ExperimentResult> = cases.iter().filter(|case| case.void.is_none()).collect();
    let [first, _, ..] = sound[..] else {
        return Vec::new();
    };
    let labels = report.file(start).map(|it| labels(it)).unwrap_or_default();
    let lanes = |case: &ExperimentResult| {
        let model = case.model.as_ref()?;
        (model.end == Ending::Finished && model.active_lanes > 0.0).then_some(model.active_lanes)
    };
    let mut figures = Vec::new();
    for (index, key) in keys(&sound, &labels).into_iter().enumerate() {
        let x_name = labels.get(key).and_then(|it| it.text.clone());
        let x_name = x_name.unwrap_or_else(|| axis_name(key, &first.case[key]));
        let mut add = |name: &str, title: &str, y_name: &str, source: &str, series: Vec<Series>| {
            if !series.is_empty() {
                let drawn = series.iter().take(COLOURS.len());
                let drawn: usize = drawn.map(|(_, points)| points.len()).sum();
                let all = cases.len() / if name == "ratio" { 2 } else { 1 };
                let mut title = format!(
                    "{}: {title} against {}",
                    clip(&first.name, 40),
                    clip(&x_name, 32)
                );
                if drawn < all {
                    title += &format!(" ({drawn} of {all} points)");
                }
                figures.push((
                    format!("{name}-{index}"),
                    lines(&title, [&x_name, y_name], &series, source),
                ));
            }
        };
        let (times, source) = (
            series(&sound, key, |case| case.time),
            text::source(
                report.results,
                &Original {
                    void: None,
                    ..Original::of(report.results, start)
                },
            ),
        );
        let ratio = Vec::from_iter(ratio(&times));
        add(
            "time",
            "time",
            &format!("median time, {}", first.unit.unwrap_or_default()),
            &source,
            times,
        );
        add("ratio", "slowdown", "ratio of median times", &source, ratio);
        add(
            "lanes",
            "lane efficiency",
            "active lanes per instruction",
            &format!(
                "Counted by the CPU model, not by hardware; {} code",
                first.target
            ),
            series(&sound, key, lanes),
        );
    }
    figures
}

/// For a key that `[labels]` does not name.
fn axis_name(key: &str, value: &Value) -> String {
    let parts = value.as_object().into_iter().flat_map(|it| it.keys());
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
        let keys = keys.filter(|&key| !labels.get(key).is_some_and(|it| it.is_mask));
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
            .entry(case_label(&others))
            .or_insert_with_key(|name| {
                series.push((name.clone(), Vec::new()));
                series.len() - 1
            });
        series[place].1.push([x, y]);
    }
    for (_, points) in &mut series {
        points.sort_by(|a, b| a[0].total_cmp(&b[0]));
    }
    series
}

/// Of exactly two series, the slower over the faster.
fn ratio(series: &[Series]) -> Option<Series> {
    let [a, b] = series else {
        return None;
    };
    let total = |(_, points): &Series| points.iter().map(|[_, y]| y).sum::<f64>();
    let (slow, fast) = if total(a) < total(b) { (b, a) } else { (a, b) };
    let points = slow.1.iter().filter_map(|&[x, y]| {
        let at = fast
            .1
            .binary_search_by(|point| point[0].total_cmp(&x))
            .ok()?;
        Some([x, y / fast.1[at][1]]).filter(|[_, ratio]| ratio.is_finite())
    });
    let points: Vec<_> = points.collect();
    (!points.is_empty()).then(|| (format!("{} over {}", slow.0, fast.0), points))
}

fn lines(title: &str, [x_name, y_name]: [&str; 2], all: &[Series], source: &str) -> Figure {
    let series = &all[..all.len().min(COLOURS.len())];
    let points = || series.iter().flat_map(|(_, points)| points);
    let (pixels, bottom) = ([76.0, NARROW - 16.0], 250.0);
    let [low, high] = extent(points().map(|[x, _]| *x));
    let spare = (high - low) * 0.035;
    let x = Scale {
        values: [low - spare, high + spare],
        pixels,
    };
    let [_, most] = extent(points().map(|[_, y]| *y));
    let y = Scale {
        values: [0.0, most * 1.05],
        pixels: [bottom, 30.0],
    };
    let named = series.iter().filter(|(name, _)| !name.is_empty()).count();
    let columns = if series.iter().all(|(name, _)| name.len() <= 34) {
        2
    } else {
        1
    };
    let place = |point: &[f64; 2]| format!("{} {}", x.at(point[0]), y.at(point[1]));
    let body = html! {
        (y_axis(pixels, y, &y.ticks(7), y_name))
        (x_axis(pixels, bottom, &x.ticks(8), &clip(x_name, 60)))
        @for (index, ((name, points), colour)) in series.iter().zip(COLOURS).enumerate() {
            @let places = Vec::from_iter(points.iter().map(place));
            (stroke(colour, 1.5, &format!("M{}", places.join("L"))))
            g stroke-linecap="round" {
                (stroke(colour, 5.0, &format!("M{}h.1", places.join("h.1M"))))
            }
            @if !name.is_empty() {
                @let (row, column) = ((index / columns) as f64, (index % columns) as f64);
                (key(column * NARROW / 2.0, bottom + 50.0 + 16.0 * row, colour, &clip(name, 72)))
            }
        }
    };
    let height = bottom + 38.0 + 16.0 * named.div_ceil(columns) as f64;
    Figure::titled(title, source, [NARROW, height], body)
}
