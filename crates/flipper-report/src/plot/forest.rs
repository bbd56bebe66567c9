//! Shifts in time with their intervals, each against its margin.

use flipper_base::text::amount;
use maud::{Markup, html};

use super::{
    Figure, GRID, NARROW, SOFT, Scale, WIDE, extent, label, lines, round, stroke, wrap, x_axis,
};
use crate::document::Tone;
use crate::words::clip;

pub const BAND: &str = "#e1f1eb";
/// The height of a line of text,
const PITCH: f64 = 15.0;
/// of one of a row's marks, and of all of them at most.
const MARK: f64 = 6.0;
const MARKS: f64 = 72.0;
/// The least room for a tick's label.
const TICK: f64 = 42.0;
/// In a wide plot, the names end, the marks lie, and the figures start here.
const NAMES_END: f64 = 330.0;
const WIDE_MARKS: [f64; 2] = [350.0, 620.0];
const FIGURES_START: f64 = 640.0;

pub struct Forest {
    pub title: String,
    pub source: String,
    pub rows: Vec<ForestRow>,
}

pub struct ForestRow {
    pub name: String,
    /// Its shift in figures, or its margin.
    pub figures: String,
    pub status: String,
    pub tone: Tone,
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub estimate: f64,
    pub interval: [f64; 2],
    pub margin: f64,
    pub unit: String,
    pub tone: Tone,
    /// What pointing at it shows.
    pub name: Option<String>,
}

/// An axis that is linear within the margin and logarithmic beyond, so that one large effect hides
/// no small one.
pub struct Axis {
    pub scale: Scale,
    pub ticks: Vec<(f64, String)>,
    /// That of the marks if they share a margin, and otherwise margins.
    pub unit: String,
}

impl Mark {
    /// The interval's low end, the estimate and the high end, as places on the axis.
    pub fn places(&self) -> [f64; 3] {
        let [low, high] = self.interval;
        [low, self.estimate, high].map(|time| place(time / self.margin))
    }
}

fn place(margins: f64) -> f64 {
    match margins.abs() {
        ..=1.0 => margins,
        size => (1.0 + size.min(1e9).log10()).copysign(margins),
    }
}

impl Axis {
    pub fn new(marks: &[&Mark], pixels: [f64; 2]) -> Axis {
        let [low, high] = extent(marks.iter().flat_map(|mark| mark.places()));
        let values = [low.min(-1.0) - 0.3, high.max(1.0) + 0.3];
        let scale = Scale { values, pixels };
        let shared = marks.first().filter(|first| {
            marks
                .iter()
                .all(|mark| mark.margin == first.margin && mark.unit == first.unit)
        });
        let (margin, unit) = shared.map_or((1.0, "margins"), |mark| (mark.margin, &mark.unit));
        let tick = |place: i32| {
            let size = amount(margin * 10f64.powi(place.abs() - 1));
            let text = match place {
                ..0 => format!("−{size}"),
                0 => "0".into(),
                1.. => format!("+{size}"),
            };
            (scale.at(place.into()), text)
        };
        let [first, last] = [values[0].ceil(), values[1].floor()].map(|end| end as i32);
        let every = 1 + (TICK * f64::from(last - first) / (pixels[1] - pixels[0]).abs()) as i32;
        let places = (first..=last).filter(|place| place % every == 0);
        Axis {
            scale,
            ticks: places.map(tick).collect(),
            unit: unit.into(),
        }
    }
}

impl Forest {
    /// With the names beside the marks, or on a phone above them.
    pub fn figure(&self) -> Figure {
        Figure::at_both_widths(|width| self.draw(width))
    }

    /// With the names above the marks, so that several fit side by side.
    pub fn narrow_figure(&self) -> Figure {
        self.draw(NARROW)
    }

    fn draw(&self, width: f64) -> Figure {
        let is_wide = width > NARROW;
        let pixels = if is_wide {
            WIDE_MARKS
        } else {
            [16.0, NARROW - 16.0]
        };
        let axis = Axis::new(
            &Vec::from_iter(self.rows.iter().flat_map(|row| &row.marks)),
            pixels,
        );
        let (mut y, mut rows) = (if is_wide { 40.0 } else { 24.0 }, Vec::new());
        for row in &self.rows {
            let name = wrap(&row.name, if is_wide { NAMES_END } else { NARROW } / 6.2);
            let name_height = PITCH * name.len() as f64;
            let marks_height = (MARK * (row.marks.len() + 1) as f64).clamp(PITCH, MARKS);
            let (figures_x, figures_y, marks_top, marks_height) = match is_wide {
                true => (FIGURES_START, y, y, marks_height.max(name_height) + 4.0),
                false => (
                    0.0,
                    y + name_height,
                    y + name_height + PITCH + 1.0,
                    marks_height,
                ),
            };
            rows.push(html! {
                (lines(y + 13.0, PITCH, &name))
                g font-size="11" {
                    (label(figures_x, figures_y + 13.0, "start", &row.figures))
                    g fill=(row.tone.colour()) { (label(width, figures_y + 13.0, "end", &row.status)) }
                }
                (band(&row.marks, &axis, marks_top, marks_height))
            });
            y = marks_top + marks_height + if is_wide { 0.0 } else { 4.0 };
        }
        let name = format!("mutant − original, {} (log beyond the margin)", axis.unit);
        let body = html! {
            @if is_wide { g fill=(SOFT) font-size="11" {
                (label(axis.scale.at(0.0), 35.0, "middle", "margin"))
                (label(FIGURES_START, 35.0, "start", "shift [interval]"))
                (label(WIDE, 35.0, "end", "verdict"))
            } }
            @for row in rows { (row) }
            (x_axis(pixels, y, &axis.ticks, &name))
        };
        Figure::titled(&self.title, &self.source, [width, y + 36.0], body)
    }
}

/// One row's marks, over the shaded margin.
fn band(marks: &[Mark], axis: &Axis, top: f64, height: f64) -> Markup {
    let [left, zero, right] = [-1.0, 0.0, 1.0].map(|place| axis.scale.at(place));
    let grid = String::from_iter(
        axis.ticks
            .iter()
            .map(|(x, _)| format!("M{x} {top}v{height}")),
    );
    let step = height / (marks.len() + 1) as f64;
    html! {
        (stroke(GRID, 1.0, &grid))
        rect x=(left) y=(top) width=(round(right - left)) height=(height) fill=(BAND) {}
        (stroke(SOFT, 0.7, &format!("M{zero} {top}v{height}")))
        @for (index, mark) in marks.iter().enumerate() {
            @let y = round(top + step * (index + 1) as f64);
            @let [low, estimate, high] = mark.places().map(|place| axis.scale.at(place));
            (stroke(mark.tone.colour(), 1.5, &format!("M{low} {y}H{high}")))
            circle cx=(estimate) cy=(y) r="3" fill=(mark.tone.colour()) {
                @if let Some(name) = &mark.name { title { (clip(name, 200)) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_axis_is_linear_within_the_margin_and_gives_a_step_to_each_tenfold() {
        let places = [-100.0, -1.0, 0.0, 0.4, 10.0, f64::INFINITY].map(super::place);
        assert_eq!(places, [-3.0, -1.0, 0.0, 0.4, 2.0, 10.0]);
    }
}
