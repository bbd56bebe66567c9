//! Each change in time and its interval, against the margin.

use std::collections::BTreeSet;

use flipper_base::text::{amount, count};
use flipper_core::Verdict;
use flipper_core::judge::{Measure, MutantResult, Results, shift};
use flipper_stats::Timing;
use maud::{Markup, html};

use super::{Figure, GRID, SOFT, Scale, WIDE, extent, key, label, stroke, x_axis, y_axis};
use crate::decision::Measured;
use crate::outline::{Attention, Group, Original};
use crate::text::{self, Tone, clip};

/// How many mutants get a row each.
pub const ROWS: usize = 40;
const BAND: &str = "#e1f1eb";

/// One comparison, by the measure that decides it.
type Row<'a> = Measured<'a>;

impl<'a> Row<'a> {
    fn new(timing: Option<&'a Timing>, original: &Original<'a>) -> Option<Row<'a>> {
        Some(Row {
            measure: None,
            timing: timing?,
            margin: original.margin.filter(|&margin| margin > 0.0)?,
            unit: original.unit,
        })
    }

    fn of(results: &'a Results, mutant: &'a MutantResult) -> Option<Row<'a>> {
        mutant.timing.as_ref()?;
        let all = Measured::all(mutant, &Original::of(results, mutant.experiment));
        all.into_iter().next().filter(|it| it.margin > 0.0)
    }

    /// The interval's low end, the estimate and the high end, as places on the axis.
    fn places(&self) -> [f64; 3] {
        let [low, high] = self.timing.interval;
        [low, self.timing.estimate, high].map(|time| place(time / self.margin))
    }
}

/// Linear within the margin and logarithmic beyond, so that one large effect hides no small one.
fn place(margins: f64) -> f64 {
    match margins.abs() {
        ..=1.0 => margins,
        size => (1.0 + size.min(1e12).log10()).copysign(margins),
    }
}

/// The axis for these rows, of which there are some: its scale, its ticks and its unit.
fn axis<'a>(rows: &[&Row<'a>], pixels: [f64; 2]) -> (Scale, Vec<(f64, String)>, &'a str) {
    let [low, high] = extent(rows.iter().flat_map(|row| row.places()));
    let values = [low.min(-1.0) - 0.3, high.max(1.0) + 0.3];
    let scale = Scale { values, pixels };
    let (margin, unit) = match rows
        .iter()
        .all(|row| (row.margin, row.unit) == (rows[0].margin, rows[0].unit))
    {
        true => (rows[0].margin, rows[0].unit),
        false => (1.0, "margins"),
    };
    let tick = |place: i32| {
        let size = amount(margin * 10f64.powi(place.abs() - 1));
        let text = match place {
            ..0 => format!("−{size}"),
            0 => "0".into(),
            1.. => format!("+{size}"),
        };
        (scale.at(place.into()), text)
    };
    let places = values[0].ceil() as i32..=values[1].floor() as i32;
    (scale, places.map(tick).collect(), unit)
}

/// A row for each control and for the mutants that most need one.
pub fn forest(results: &Results, group: &Group<'_>) -> Option<Figure> {
    const PITCH: f64 = 19.0;
    let first = Original::of(results, group.cases.start);
    let timed = group.mutants.iter();
    let timed = timed.filter_map(|mutant| Some((mutant, Row::of(results, mutant)?)));
    let mut timed: Vec<_> = timed.collect();
    let all = timed.len();
    // The most pressing, and among equals the largest changes.
    timed.sort_by(|(a, first), (b, second)| {
        let size = |row: &Row<'_>| row.places()[1].abs();
        (Attention::of(a).cmp(&Attention::of(b))).then(size(second).total_cmp(&size(first)))
    });
    timed.truncate(ROWS);
    timed.sort_by_key(|(mutant, _)| mutant.id);
    let mut title = format!(
        "{}: change in time against the margin",
        clip(first.name, 80)
    );
    if timed.len() < all {
        title += &format!(", for the {} most notable of {all} mutants", timed.len());
    }
    let mut rows = Vec::new();
    if group.cases.len() == 1 {
        for (name, timing) in [
            ("The original against itself", first.quiet),
            (first.plant_name(), first.planted),
        ] {
            rows.extend(
                Row::new(timing, &first)
                    .map(|row| (name.into(), "control".into(), Tone::Plain, row)),
            );
        }
    }
    for (mutant, row) in timed {
        let name = match Original::of(results, mutant.experiment).case {
            case if case.is_empty() => format!("#{} {}", mutant.id, clip(&mutant.mutation, 52)),
            case => format!(
                "#{} {} · {}",
                mutant.id,
                clip(&mutant.mutation, 28),
                clip(&case, 30)
            ),
        };
        let name = match row.measure {
            None => name,
            Some(Measure::Element { index }) => format!("{} (element {index})", clip(&name, 50)),
            Some(Measure::WholeKernel) => format!("{} (whole kernel)", clip(&name, 50)),
            Some(Measure::Total) => format!("{} (all steps)", clip(&name, 50)),
        };
        let verdict = match &mutant.channels[..] {
            [] => mutant.verdict.name().into(),
            channels => format!(
                "{}: {}",
                mutant.verdict.name(),
                Vec::from_iter(channels.iter().map(ToString::to_string)).join(", ")
            ),
        };
        rows.push((name, verdict, Tone::of(mutant.verdict), row));
    }
    let longest = rows.iter().map(|(name, ..)| name.chars().count()).max()?;
    let (pixels, top) = ([6.0 * longest as f64 + 20.0, 630.0], 38.0);
    let (x, ticks, unit) = axis(&Vec::from_iter(rows.iter().map(|(.., row)| row)), pixels);
    let bottom = top + PITCH * rows.len() as f64;
    let grid: String = ticks
        .iter()
        .map(|(x, _)| format!("M{x} {top}V{bottom}"))
        .collect();
    let body = html! {
        (stroke(GRID, 1.0, &grid))
        (stroke(BAND, bottom - top, &format!("M{} {}H{}", x.at(-1.0), top.midpoint(bottom), x.at(1.0))))
        (stroke(SOFT, 0.7, &format!("M{} {top}V{bottom}", x.at(0.0))))
        g fill=(SOFT) font-size="11" {
            (label(x.at(0.0), top - 5.0, "middle", "margin"))
            (label(645.0, top - 5.0, "start", "median [interval]"))
            (label(WIDE, top - 5.0, "end", "verdict"))
        }
        @for (index, (name, verdict, tone, row)) in rows.iter().enumerate() {
            @let y = top + PITCH * (index as f64 + 0.5);
            @let [low, estimate, high] = row.places().map(|place| x.at(place));
            (label(0.0, y + 4.0, "start", name))
            (stroke(tone.colour(), 1.5, &format!("M{low} {y}H{high}m0 -4v8M{low} {y}m0 -4v8")))
            (label(645.0, y + 4.0, "start", &shift(row.timing, row.unit)))
            g fill=(tone.colour()) {
                circle cx=(estimate) cy=(y) r="3" {}
                (label(WIDE, y + 4.0, "end", verdict))
            }
        }
        @let name = format!("mutant − original, {unit} (logarithmic beyond the margin)");
        (x_axis(pixels, bottom, &ticks, &name))
    };
    Some(Figure::titled(
        &title,
        &source(results, group),
        [WIDE, bottom + 36.0],
        body,
    ))
}

/// Every timed mutant, if the forest cannot hold them all.
pub fn overview(results: &Results, group: &Group<'_>) -> Option<Figure> {
    let timed = group.mutants.iter();
    let timed: Vec<_> = timed
        .filter_map(|mutant| Some((mutant, Row::of(results, mutant)?)))
        .collect();
    if timed.len() <= ROWS {
        return None;
    }
    let (pixels, bottom) = ([70.0, WIDE - 20.0], 260.0);
    let (y, ticks, unit) = axis(
        &Vec::from_iter(timed.iter().map(|(_, row)| row)),
        [bottom, 40.0],
    );
    let [first, last] = extent(timed.iter().map(|(mutant, _)| mutant.id as f64));
    let x = Scale {
        values: [first - 1.0, last + 1.0],
        pixels,
    };
    let verdicts: BTreeSet<Verdict> = timed.iter().map(|(mutant, _)| mutant.verdict).collect();
    let mut verdicts = Vec::from_iter(verdicts);
    verdicts.sort_by_key(|&verdict| Tone::of(verdict));
    // Marks that fall on the same pixels are drawn once.
    let layer = |verdict: Verdict| -> Markup {
        let (mut bars, mut dots) = (BTreeSet::new(), BTreeSet::new());
        for (mutant, row) in timed.iter().filter(|(mutant, _)| mutant.verdict == verdict) {
            let x = x.at(mutant.id as f64).round();
            let [low, estimate, high] = row.places().map(|place| y.at(place).round());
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
        (y_axis(pixels, y, &ticks, &format!("mutant − original, {unit} (log beyond the margin)")))
        (stroke(BAND, y.at(-1.0) - y.at(1.0), &format!("M{} {}H{}", pixels[0], y.at(0.0), pixels[1])))
        (key(pixels[0], 33.0, BAND, "margin"))
        @for (index, &verdict) in verdicts.iter().enumerate() {
            (layer(verdict))
            @let left = pixels[0] + 100.0 * (index + 1) as f64;
            (key(left, 33.0, Tone::of(verdict).colour(), verdict.name()))
        }
        (x_axis(pixels, bottom, &x.ticks(10), "mutant"))
    };
    let title = format!(
        "{}: change in time of all {}",
        clip(Original::of(results, group.cases.start).name, 80),
        count(timed.len(), "timed mutant")
    );
    let source = source(results, group);
    Some(Figure::titled(&title, &source, [WIDE, bottom + 36.0], body))
}

fn source(results: &Results, group: &Group<'_>) -> String {
    let mut cases = group.cases.clone().map(|it| Original::of(results, it));
    let void = cases.find(|it| it.void.is_some());
    text::source(
        results,
        &void.unwrap_or(Original::of(results, group.cases.start)),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_axis_is_linear_within_the_margin_and_gives_a_step_to_each_tenfold() {
        let places = [-100.0, -1.0, 0.0, 0.4, 1.0, 10.0].map(super::place);
        assert_eq!(places, [-3.0, -1.0, 0.0, 0.4, 1.0, 2.0]);
    }
}
