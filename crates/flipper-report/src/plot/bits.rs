//! Bits as rows of cells: instruction words and lane masks.

use flipper_sass::Word;
use maud::{Markup, html};

use super::{BLUE, Figure, ORANGE, SOFT, WIDE, key, label};

/// How many elements of a mask buffer one picture holds.
pub const COLUMNS: usize = 128;
const CLEAR: &str = "#dde2e7";
const CLEARED: &str = "#f7c59f";
const LEFT: f64 = 44.0;
/// A cell's width, with the gap after it.
const PITCH: f64 = 6.75;

/// Part of a mask buffer.
pub struct Masks {
    pub values: Vec<u64>,
    pub lanes: usize,
    /// The index of the first value, and the length of the whole buffer.
    pub start: usize,
    pub len: usize,
}

fn colour(set: bool, changed: bool) -> &'static str {
    match (set, changed) {
        (true, false) => BLUE,
        (false, false) => CLEAR,
        (true, true) => ORANGE,
        (false, true) => CLEARED,
    }
}

/// A grid of cells, coloured by row and column. Each run of one colour is a single dashed line.
fn grid(
    [left, top]: [f64; 2],
    [rows, columns]: [usize; 2],
    height: f64,
    cell: impl Fn(usize, usize) -> &'static str,
) -> Markup {
    let mut paths = [CLEAR, BLUE, CLEARED, ORANGE].map(|colour| (colour, String::new()));
    for row in 0..rows {
        let cells: Vec<&str> = (0..columns).map(|column| cell(row, column)).collect();
        let (mut x, y) = (left, top + height * (row as f64 + 0.5));
        for run in cells.chunk_by(|a, b| a == b) {
            let length = PITCH * run.len() as f64;
            for (_, path) in paths.iter_mut().filter(|(colour, _)| *colour == run[0]) {
                *path += &format!("M{x} {y}h{}", length - 0.75);
            }
            x += length;
        }
    }
    html! {
        g fill="none" stroke-width=(height - 1.0) stroke-dasharray={ (PITCH - 0.75) " 0.75" } {
            @for (colour, path) in paths.iter().filter(|(_, path)| !path.is_empty()) {
                path d=(path) stroke=(colour) {}
            }
        }
    }
}

/// The middle of a column's cell.
fn centre(column: usize) -> f64 {
    LEFT + PITCH * (column as f64 + 0.5)
}

/// A word before and after, bit 127 first.
pub fn word(before: Word, after: Word) -> Figure {
    let cell = |row: usize, column: usize| {
        let bit = |word: u128| (word >> (127 - column)) & 1 == 1;
        colour(bit([before, after][row].0), bit(before.0 ^ after.0))
    };
    let body = html! {
        (grid([LEFT, 2.0], [2, 128], 12.0, cell))
        g font-size="10" fill=(SOFT) {
            (label(0.0, 11.0, "start", "before"))
            (label(0.0, 23.0, "start", "after"))
            @for bit in (0..128).step_by(16).chain([127]) {
                (label(centre(127 - bit), 37.0, "middle", &bit.to_string()))
            }
        }
    };
    let title = "The word's 128 bits before and after, with the changed ones in orange";
    Figure::plain(title, [centre(129), 42.0], body)
}

/// The masks that a site ran with, lane 31 first as in their hex.
pub fn lanes(masks: &[u32], place: &str) -> Figure {
    let cell = |row: usize, column: usize| colour((masks[row] << column) >> 31 == 1, false);
    let body = html! {
        (grid([LEFT, 0.0], [masks.len(), 32], 12.0, cell))
        g font-size="10" fill=(SOFT) {
            (label(0.0, 9.0, "start", "lanes"))
            @for (row, mask) in masks.iter().enumerate() {
                @let text = format!("{} active {place}: {mask:#010x}", mask.count_ones());
                (label(centre(33), 9.0 + 12.0 * row as f64, "start", &text))
            }
        }
    };
    let title = format!("The active lanes at this site, {place}");
    Figure::plain(&title, [centre(64), 12.0 * masks.len() as f64], body)
}

/// A column for each element and a row for each lane, with any difference from the original marked.
pub fn buffer(title: &str, masks: &Masks, original: Option<&Masks>, source: &str) -> Figure {
    let (top, height, columns) = (42.0, 5.0, masks.values.len());
    let cell = |lane: usize, column: usize| {
        let value = masks.values[column];
        let before = original
            .and_then(|masks| masks.values.get(column))
            .unwrap_or(&value);
        colour(
            (value >> lane) & 1 == 1,
            ((value ^ before) >> lane) & 1 == 1,
        )
    };
    let keys = [
        (BLUE, "active"),
        (CLEAR, "inactive"),
        (ORANGE, "active only in the mutant"),
        (CLEARED, "active only in the original"),
    ];
    let keys = keys.iter().zip([0.0, 70.0, 150.0, 320.0]);
    let bottom = top + height * masks.lanes as f64;
    let body = html! {
        (grid([LEFT, top], [masks.lanes, columns], height, cell))
        g font-size="11" {
            @for ((colour, text), x) in keys.take(if original.is_some() {
                4 } else { 2 }) { (key(LEFT + x, 33.0, colour, text))
            }
            @for lane in (0..masks.lanes).step_by(8) {
                (label(LEFT - 5.0, top + height * lane as f64 + 6.0, "end", &lane.to_string()))
            }
            @for column in (0..columns).step_by(16) {
                (label(centre(column), bottom + 12.0, "middle", &(masks.start + column).to_string()))
            }
            g transform="rotate(-90)" { (label(-top.midpoint(bottom), 11.0, "middle", "lane")) }
            (label(centre(columns / 2), bottom + 26.0, "middle", "element"))
        }
    };
    let title = match columns < masks.len {
        true => format!(
            "{title} (only elements {} to {} of {})",
            masks.start,
            masks.start + columns - 1,
            masks.len
        ),
        false => title.into(),
    };
    Figure::titled(&title, source, [WIDE, bottom + 28.0], body)
}
