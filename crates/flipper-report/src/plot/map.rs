//! The map of one instruction: a cell for each of its 128 bits, under the name of its field.

use flipper_core::judge::{BitEffect, BitResult};
use maud::{Markup, html};

use super::{BLUE, Figure, INK, NARROW, ORANGE, SOFT, label, round, stroke};

const BITS: usize = 128;
const TOP: f64 = 30.0;
/// A row has the fields' names, and then the cells.
const NAMES_HEIGHT: f64 = 19.0;
const CELL_HEIGHT: f64 = 31.0;
const ROW_HEIGHT: f64 = NAMES_HEIGHT + CELL_HEIGHT + 6.0;
/// About how wide a character is, for each pixel of its font's size.
const CHARACTER: f64 = 0.56;
const WHITE: &str = "#fff";
const EDGE: &str = "#b8c0c8";

/// A swept bit, and the part of the instruction's text that it changes.
pub struct BitCell<'a> {
    pub bit: &'a BitResult,
    pub change: String,
}

/// Each result has a letter too, for print without colour.
struct Style {
    fill: &'static str,
    ink: &'static str,
    letter: &'static str,
}

fn style(effect: BitEffect) -> Style {
    let (fill, ink, letter) = match effect {
        BitEffect::Fails => ("#7a0c2e", WHITE, "F"),
        BitEffect::ChangesOutputs => (ORANGE, WHITE, "O"),
        BitEffect::ChangesTime => (BLUE, WHITE, "T"),
        BitEffect::NoEffect => ("#cfe9df", INK, "="),
        BitEffect::Inconclusive => ("#f6ecc2", INK, "?"),
        BitEffect::PredictedFailure => ("#ecc3cf", INK, "f"),
        BitEffect::PredictedChange => ("#f7c59f", INK, "o"),
        BitEffect::PredictedSame => ("#e3edf5", INK, "s"),
        BitEffect::NotTried => (WHITE, SOFT, ""),
        BitEffect::Illegal => ("#d3d8dd", SOFT, "×"),
    };
    Style { fill, ink, letter }
}

/// `cells` are in the order of their bits.
pub fn figure(title: &str, source: &str, cells: &[BitCell<'_>]) -> Figure {
    Figure::at_both_widths(|width| {
        let columns = if width > NARROW { 32 } else { 8 };
        let grid = Grid {
            columns,
            pitch: (width - 2.0) / columns as f64,
        };
        let below = TOP + ROW_HEIGHT * (BITS / columns) as f64;
        let (legend, bottom) = legend(cells, width, below + 6.0);
        let is_same_field = |left: &BitCell<'_>, right: &BitCell<'_>| {
            let next = usize::from(right.bit.swept.bit);
            left.bit.swept.field == right.bit.swept.field
                && usize::from(left.bit.swept.bit) + 1 == next
                && next % columns != 0
        };
        let (hidden, others): (Vec<_>, Vec<_>) = cells.iter().partition(|cell| cell.bit.hidden);
        let body = html! {
            g font-size="10" {
                @for field in cells.chunk_by(is_same_field) { (grid.name(field)) }
                @for cell in others.into_iter().chain(hidden) { (grid.cell(cell)) }
            }
            g font-size="11" { (legend) }
        };
        Figure::titled(title, source, [width, bottom], body)
    })
}

struct Grid {
    columns: usize,
    pitch: f64,
}

impl Grid {
    /// The top left corner of a bit's cell.
    fn corner(&self, cell: &BitCell<'_>) -> [f64; 2] {
        let bit = usize::from(cell.bit.swept.bit);
        let (row, column) = (bit / self.columns, bit % self.columns);
        [
            1.0 + self.pitch * column as f64,
            TOP + ROW_HEIGHT * row as f64 + NAMES_HEIGHT,
        ]
    }

    /// A bracket over the cells of one field, with as much of its name as fits.
    fn name(&self, cells: &[BitCell<'_>]) -> Markup {
        let ([left, top], width) = (self.corner(&cells[0]), self.pitch * cells.len() as f64);
        let name = cells[0].bit.swept.field.as_deref().unwrap_or("unknown");
        let brief = name
            .replace("operand ", "op ")
            .replace("-scoreboard", " sb")
            .replace("opcode", "opc");
        let fits = |name: &&str| name.len() as f64 * 10.0 * CHARACTER <= width + 1.0;
        let bracket = format!(
            "M{} {}v-3h{}v3",
            round(left + 2.0),
            top - 2.0,
            round(width - 4.0)
        );
        html! {
            (stroke(SOFT, 0.8, &bracket))
            (label(left + width / 2.0, top - 8.0, "middle", [name, &brief, "?"].into_iter().find(fits).unwrap_or_default()))
        }
    }

    fn cell(&self, cell: &BitCell<'_>) -> Markup {
        let ([left, top], style) = (self.corner(cell), style(cell.bit.result));
        let size = (self.pitch - 2.0) / (cell.change.chars().count() as f64 * 0.62);
        html! {
            (square([left, top], [self.pitch, CELL_HEIGHT], style.fill, cell.bit.hidden))
            g fill=(style.ink) {
                g font-size="9" {
                    (label(left + 2.0, top + 11.0, "start", &cell.bit.swept.bit.to_string()))
                    g font-weight="bold" { (label(left + self.pitch - 2.0, top + 11.0, "end", style.letter)) }
                }
                @if size >= 7.0 && !cell.change.is_empty() {
                    g font-size=(round(size.min(10.0))) { (label(left + self.pitch / 2.0, top + 25.0, "middle", &cell.change)) }
                }
            }
        }
    }
}

fn square([left, top]: [f64; 2], [width, height]: [f64; 2], fill: &str, is_hidden: bool) -> Markup {
    html! {
        rect x=(round(left)) y=(top) width=(round(width)) height=(height) fill=(fill)
            stroke=(if is_hidden { "#000" } else { EDGE }) stroke-width=(if is_hidden { 2.5 } else { 0.6 }) {}
    }
}

/// A key for each result that some bit has, and where the keys end.
fn legend(cells: &[BitCell<'_>], width: f64, mut top: f64) -> (Markup, f64) {
    let mut effects = Vec::from_iter(cells.iter().map(|cell| cell.bit.result));
    effects.sort();
    let key = |same: &[BitEffect]| {
        (
            style(same[0]),
            format!("{} ({})", same[0], same.len()),
            false,
        )
    };
    let hidden = cells.iter().filter(|cell| cell.bit.hidden).count();
    let hidden = (hidden > 0).then(|| {
        (
            style(BitEffect::NotTried),
            format!("hidden from nvdisasm ({hidden})"),
            true,
        )
    });
    let (mut left, mut keys) = (2.0, Vec::new());
    for (style, words, is_hidden) in hidden
        .into_iter()
        .chain(effects.chunk_by(PartialEq::eq).map(key))
    {
        let length = 32.0 + words.len() as f64 * 11.0 * CHARACTER;
        if left + length > width {
            (left, top) = (2.0, top + 20.0);
        }
        keys.push(html! {
            (square([left, top], [15.0, 15.0], style.fill, is_hidden))
            g fill=(style.ink) font-weight="bold" { (label(left + 7.5, top + 11.5, "middle", style.letter)) }
            (label(left + 20.0, top + 11.5, "start", &words))
        });
        left += length;
    }
    (html! { @for key in keys { (key) } }, top + 20.0)
}
