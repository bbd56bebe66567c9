//! Figures as SVG. They use attributes and no style sheet, so that any converter draws them alike.

pub mod bits;
pub mod effects;
pub mod forest;
pub mod histogram;
pub mod map;
pub mod sweep;

use maud::{Markup, html};

use crate::words::clip;

/// A name or title is wrapped, and cut only beyond so many characters.
const LONGEST_TEXT: usize = 300;
const INK: &str = "#1c242b";
const SOFT: &str = "#5f6b76";
const GRID: &str = "#e4e8ec";
const BLUE: &str = "#0072b2";
const ORANGE: &str = "#d55e00";
/// The widths of a figure that fills the page, and of one that fits a phone or a paper's column.
const WIDE: f64 = 940.0;
const NARROW: f64 = 360.0;

pub struct Figure {
    /// What a screen reader calls it.
    pub(crate) title: String,
    drawing: Drawing,
    /// The same in less width, for a phone.
    narrow: Option<Drawing>,
    /// Whether it says what it shows and where it is from, and so is worth a file of its own.
    pub(crate) stands_alone: bool,
    /// That file's path from the page, once it is written.
    pub(crate) file: Option<String>,
}

struct Drawing {
    width: f64,
    height: f64,
    body: Markup,
}

impl Figure {
    /// A drawing that only makes sense beside its text.
    fn plain(title: &str, [width, height]: [f64; 2], body: Markup) -> Figure {
        Figure {
            title: title.into(),
            drawing: Drawing {
                width,
                height,
                body,
            },
            narrow: None,
            stands_alone: false,
            file: None,
        }
    }

    /// A drawing that ends at `height`, with its title in the top 24 pixels and its source below it.
    fn titled(title: &str, source: &str, [width, height]: [f64; 2], body: Markup) -> Figure {
        let (title_lines, source_lines) = (wrap(title, width / 7.2), wrap(source, width / 5.2));
        // Each further line of the title moves the drawing down.
        let down = 16.0 * (title_lines.len() - 1) as f64;
        let size = [
            width,
            down + height + 6.0 + 12.0 * source_lines.len() as f64,
        ];
        let body = html! {
            rect width=(width) height=(size[1]) fill="#fff" {}
            g font-size="13" font-weight="bold" { (lines(14.0, 16.0, &title_lines)) }
            g transform={ "translate(0 " (down) ")" } {
                (body)
                g font-size="10" fill=(SOFT) { (lines(height + 13.0, 12.0, &source_lines)) }
            }
        };
        Figure {
            stands_alone: true,
            ..Figure::plain(&clip(title, LONGEST_TEXT), size, body)
        }
    }

    /// Draws it once for a page or a file, and once for a phone.
    fn at_both_widths(draw: impl Fn(f64) -> Figure) -> Figure {
        Figure {
            narrow: Some(draw(NARROW).drawing),
            ..draw(WIDE)
        }
    }

    /// As part of a page.
    pub(crate) fn inline(&self) -> Markup {
        let scrolls = self.narrow.is_none() && self.drawing.width > NARROW;
        html! { figure {
            @if scrolls { p.swipe.aside { "Swipe sideways to see all of this figure." } }
            div.drawing.desktop[self.narrow.is_some()] { (self.svg(&self.drawing, None)) }
            @if let Some(narrow) = &self.narrow { div.phone { (self.svg(narrow, None)) } }
            @if let Some(file) = &self.file { a.file href=(file) { "SVG" } }
        } }
    }

    /// As a file of its own.
    pub(crate) fn document(&self) -> String {
        self.svg(&self.drawing, Some("http://www.w3.org/2000/svg"))
            .into_string()
    }

    fn svg(&self, drawing: &Drawing, namespace: Option<&str>) -> Markup {
        let Drawing {
            width,
            height,
            body,
        } = drawing;
        html! {
            svg xmlns=[namespace] role="img" aria-label=(self.title) width=(width) height=(height)
                viewBox={ "0 0 " (width) " " (height) }
                font-family="Helvetica, Arial, sans-serif" font-size="12" fill=(INK) { (body) }
        }
    }
}

/// A text as lines of at most so many characters. There is always one.
fn wrap(text: &str, characters: f64) -> Vec<String> {
    let text = clip(text, LONGEST_TEXT);
    textwrap::wrap(&text, characters as usize)
        .into_iter()
        .map(String::from)
        .collect()
}

/// Lines at the left edge, the first of them at `y`.
fn lines(y: f64, pitch: f64, lines: &[String]) -> Markup {
    html! { @for (number, line) in lines.iter().enumerate() {
        (label(0.0, y + pitch * number as f64, "start", line))
    } }
}

/// A linear map from values to pixels.
#[derive(Clone, Copy)]
pub struct Scale {
    values: [f64; 2],
    pixels: [f64; 2],
}

impl Scale {
    fn at(self, value: f64) -> f64 {
        let ([low, high], [from, to]) = (self.values, self.pixels);
        let share = if high > low {
            (value - low) / (high - low)
        } else {
            0.5
        };
        round(from + share * (to - from))
    }

    /// At most `most + 1` round values, each with its pixel and its label.
    fn ticks(self, most: u32) -> Vec<(f64, String)> {
        let [low, high] = self.values;
        let step = round_step((high - low) / f64::from(most));
        let decimals = (-step.log10().floor()).clamp(0.0, 9.0) as usize;
        let values = (0..=most).map(|n| ((low / step).ceil() + f64::from(n)) * step + 0.0);
        values
            .filter(|&value| value <= high + step * 1e-9)
            .map(|value| (self.at(value), format!("{value:.decimals$}")))
            .collect()
    }
}

/// The least of 1, 2, 5, 10, 20 and so on, or their tenths, that is at least `least`.
fn round_step(least: f64) -> f64 {
    if !least.is_normal() {
        return 1.0;
    }
    let power = 10f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

/// The least and the greatest.
fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
    values.into_iter().fold([f64::MAX, f64::MIN], widen)
}

fn round(pixel: f64) -> f64 {
    (pixel * 10.0).round() / 10.0
}

fn label(x: f64, y: f64, anchor: &str, text: &str) -> Markup {
    html! { text x=(round(x)) y=(round(y)) text-anchor=(anchor) { (clip(text, LONGEST_TEXT)) } }
}

fn stroke(colour: &str, width: f64, path: &str) -> Markup {
    html! { path d=(path) fill="none" stroke=(colour) stroke-width=(width) {} }
}

/// A horizontal axis at `y`. Its ticks and name take 36 pixels below that.
fn x_axis([left, right]: [f64; 2], y: f64, ticks: &[(f64, String)], name: &str) -> Markup {
    let marks: String = ticks.iter().map(|(x, _)| format!("M{x} {y}v4")).collect();
    html! {
        (stroke(SOFT, 1.0, &format!("M{left} {y}H{right}{marks}")))
        @for (x, text) in ticks { (label(*x, y + 16.0, "middle", text)) }
        (label(left.midpoint(right), y + 32.0, "middle", name))
    }
}

/// Grid lines from `left` to `right`, with their values and the axis's name on the left.
fn y_axis([left, right]: [f64; 2], scale: Scale, ticks: &[(f64, String)], name: &str) -> Markup {
    let lines: String = ticks
        .iter()
        .map(|(y, _)| format!("M{left} {y}H{right}"))
        .collect();
    let middle = scale.pixels[0].midpoint(scale.pixels[1]);
    html! {
        (stroke(GRID, 1.0, &lines))
        @for (y, text) in ticks { (label(left - 6.0, y + 4.0, "end", text)) }
        g transform="rotate(-90)" { (label(-middle, 11.0, "middle", name)) }
    }
}

/// One entry of a legend.
fn key(x: f64, y: f64, colour: &str, text: &str) -> Markup {
    html! {
        rect x=(x) y=(y - 9.0) width="10" height="10" fill=(colour) {}
        (label(x + 15.0, y, "start", text))
    }
}

#[cfg(test)]
mod tests {
    use super::Scale;

    #[test]
    fn ticks_are_round_and_inside_the_range() {
        let labels = |values| {
            let ticks = Scale {
                values,
                pixels: [0.0, 100.0],
            }
            .ticks(5);
            ticks.into_iter().map(|(_, text)| text).collect::<Vec<_>>()
        };
        assert_eq!(
            labels([2541.5, 2551.0]),
            ["2542", "2544", "2546", "2548", "2550"]
        );
        assert_eq!(labels([-0.05, 0.3]), ["0.0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels([7.0, 7.0]), ["7"]);
    }
}
