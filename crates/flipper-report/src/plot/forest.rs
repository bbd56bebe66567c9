//! One experiment's shifts in many bundles of one architecture, each against its own margin.

use std::collections::{BTreeMap, BTreeSet};

use flipper_base::text::{amount, count, signed};
use flipper_core::Verdict;
use maud::{Markup, html};

use super::{Figure, GRID, SOFT, Scale, key, label, stroke, x_axis};
use crate::pool::{Judged, Mutant, Pool, Shift};
use crate::text::{Tone, clip};

/// It fits a phone, and three fit the page.
const WIDTH: f64 = 306.0;
const SIDES: [f64; 2] = [14.0, WIDTH - 14.0];
/// The room for a bundle's name, and for each of its mutants, unless they must share the most.
const NAME: f64 = 30.0;
const LINE: f64 = 7.0;
const MOST: f64 = 84.0;
/// The axis ends at so many powers of ten, at most.
const DECADES: f64 = 9.0;

type Mark<'a> = (&'a Mutant, &'a Judged, &'a Shift);

/// Linear within the margin, with as much room for each power of ten beyond it.
fn warp(margins: f64) -> f64 {
    match margins.abs() <= 1.0 {
        true => margins,
        false => (1.0 + margins.abs().log10().min(DECADES)).copysign(margins),
    }
}

/// `mutants` are of one experiment and architecture, and there is at least one.
pub fn figure(pool: &Pool, mutants: &[&Mutant]) -> Figure {
    let mut bundles = BTreeMap::<usize, Vec<Mark<'_>>>::new();
    for &mutant in mutants {
        for judged in &mutant.results {
            if let Some(shift) = &judged.shift {
                (bundles.entry(judged.number).or_default()).push((mutant, judged, shift));
            }
        }
    }
    let all = || bundles.values().flatten();
    let ends = all().flat_map(|(_, _, it)| it.interval.map(|end| warp(end / it.margin)));
    let [low, high] = super::extent(ends.chain([-1.3, 1.3]));
    let whole = |end: f64| {
        if end.abs() > 1.3 {
            end.abs().ceil().copysign(end)
        } else {
            end
        }
    };
    let scale = Scale {
        values: [low, high].map(whole),
        pixels: SIDES,
    };
    let (mut y, mut rows) = (40.0, Vec::new());
    for (&number, marks) in &bundles {
        let height = (LINE * marks.len() as f64).min(MOST) + LINE;
        let member = pool.member(number);
        let name = format!("{} {}", crate::pool::mark(member), member.gpu);
        rows.push(html! {
            (label(0.0, y + 12.0, "start", &clip(&name, 48)))
            g font-size="10" fill=(SOFT) { (label(0.0, y + 24.0, "start", &margins(marks))) }
            (band(marks, scale, y + NAME, height))
        });
        y += NAME + height + 2.0;
    }
    let verdicts = BTreeSet::from_iter(all().map(|it| it.1.verdict));
    let legend = |(index, verdict): (usize, &Verdict)| {
        let colour = Tone::of(*verdict).colour();
        key(100.0 * index as f64, 32.0, colour, verdict.name())
    };
    let body = html! {
        @for entry in verdicts.iter().enumerate() { (legend(entry)) }
        @for row in rows { (row) }
        (x_axis(SIDES, y, &ticks(scale), "change in time ÷ margin (log scale beyond ±1)"))
    };
    let first = mutants[0];
    let source = match mutants.iter().any(|it| it.is_negative_control) {
        true => format!(
            "{} has no classes: its class flips are negative controls",
            first.architecture
        ),
        false => format!("Measured on {} only", first.architecture),
    };
    let title = format!("Shifts on {}: {}", first.architecture, first.title);
    Figure::titled(&title, &source, [WIDTH, y + 36.0], body)
}

/// Such as `5 mutants, margin 5 to 12 cycles`.
fn margins(marks: &[Mark<'_>]) -> String {
    let [low, high] = super::extent(marks.iter().map(|it| it.2.margin)).map(amount);
    let range = if low == high {
        low
    } else {
        format!("{low} to {high}")
    };
    let (mutants, unit) = (count(marks.len(), "mutant"), &marks[0].2.unit);
    format!("{mutants}, margin {range} {unit}")
}

/// One bundle's marks, over the shaded margin.
fn band(marks: &[Mark<'_>], scale: Scale, top: f64, height: f64) -> Markup {
    let [left, zero, right] = [-1.0, 0.0, 1.0].map(|it| scale.at(it));
    let step = height / (marks.len() + 1) as f64;
    html! {
        rect x=(left) y=(top) width=(super::round(right - left)) height=(height) fill=(GRID) {}
        (stroke(SOFT, 0.5, &format!("M{zero} {top}v{height}")))
        @for (index, (mutant, judged, shift)) in marks.iter().enumerate() {
            @let y = super::round(top + step * (index + 1) as f64);
            @let at = |value: f64| scale.at(warp(value / shift.margin));
            @let colour = Tone::of(judged.verdict).colour();
            (stroke(colour, 1.5, &format!("M{} {y}H{}", at(shift.interval[0]), at(shift.interval[1]))))
            circle cx=(at(shift.estimate)) cy=(y) r="2.5" fill=(colour) {
                title {
                    "Mutant " (judged.mutant) ", " (clip(&mutant.name, 120)) ": "
                    (judged.verdict.name()) ", " (signed(shift.estimate)) " " (clip(&shift.unit, 20))
                }
            }
        }
    }
}

fn ticks(scale: Scale) -> Vec<(f64, String)> {
    let [low, high] = scale.values.map(|it| it as i32);
    let tick = |step: i32| {
        let size = match step.abs() {
            0 => "0".into(),
            power @ 1..=4 => 10u32.pow(power as u32 - 1).to_string(),
            power => format!("1e{}", power - 1),
        };
        let sign = if step < 0 { "−" } else { "" };
        (scale.at(step.into()), format!("{sign}{size}"))
    };
    let every = 1 + (high - low) / 8;
    (low..=high)
        .filter(|it| it % every == 0)
        .map(tick)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_axis_is_linear_within_the_margin_and_logarithmic_beyond() {
        let places = [0.5, -1.0, 10.0, -1000.0, f64::INFINITY].map(super::warp);
        assert_eq!(places, [0.5, -1.0, 2.0, -4.0, 10.0]);
    }
}
