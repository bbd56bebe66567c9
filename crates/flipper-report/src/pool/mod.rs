//! A pool's page, plots and tables, which are drawn from `pool.json` alone.

mod front;
mod questions;
mod sections;

use std::path::Path;

use maud::{Markup, Render, html};

pub use flipper_core::pool::*;
pub use front::front;
pub use questions::by_gpu;

use super::files::Plots;
use super::frame;
use flipper_base::error::Result;

/// Writes the page, plots and tables, in place of any earlier ones.
pub fn write_page(pool: &Pool, folder: &Path) -> Result<()> {
    let mut plots = Plots::default();
    let mut parts = Vec::from_iter(questions::sections(pool).iter().map(Render::render));
    parts.extend(sections::all(pool, &mut plots));
    plots.write(folder)?;
    questions::tables(pool, folder)?;
    frame::write(folder, &front(pool), &parts)
}

/// Links to some bundles, such as `#1, #3`.
fn links(pool: &Pool, numbers: &[usize]) -> Markup {
    html! { @for (index, number) in numbers.iter().enumerate() {
        @if index > 0 { ", " }
        a href={ "#bundle-" (number) } { (mark(pool.member(*number))) }
    } }
}

/// The same as text.
pub fn marks(pool: &Pool, numbers: &[usize]) -> String {
    Vec::from_iter(numbers.iter().map(|&it| mark(pool.member(it)))).join(", ")
}

/// Its number, which never stands without the warning that older rules judged it.
pub fn mark(member: &Member) -> String {
    match member.has_older_rules() {
        true => format!("#{} (old rules)", member.number),
        false => format!("#{}", member.number),
    }
}
