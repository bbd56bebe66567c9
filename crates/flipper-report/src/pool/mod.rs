//! A pool's folder: `pool.json`, and the page, plots and tables that are drawn from it alone.

mod front;
mod questions;
mod sections;

use std::fs;
use std::path::Path;

use maud::{Markup, Render, html};
use serde::Deserialize;

pub use flipper_core::pool::*;
pub use front::front;
pub use questions::by_gpu;

use super::files::Plots;
use super::frame;
use flipper_base::error::{Error, Result};
use flipper_base::file;

const FILE: &str = "pool.json";
const MAX_BYTES: u64 = 1 << 30;

/// The one that a folder holds, if any.
pub fn read(folder: &Path) -> Result<Option<Pool>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let path = folder.join(FILE);
    if !path.exists() {
        return Ok(None);
    }
    let bytes = file::read_bounded(&path, MAX_BYTES)?;
    let refuse = |cause: String| Error::file(&path, format!("not a pool: {cause}"));
    let damaged = |error: serde_json::Error| refuse(error.to_string());
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if format != FORMAT {
        let cause = format!("it has format {format}, and this flipper reads {FORMAT}");
        return Err(Error::file(&path, cause));
    }
    let pool: Pool = serde_json::from_slice(&bytes).map_err(damaged)?;
    let unknown = || refuse("it cites a bundle that it does not list".into());
    pool.is_whole().then_some(Some(pool)).ok_or_else(unknown)
}

/// Writes a new pool, and draws it.
pub fn write(pool: &Pool, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
    let text = serde_json::to_string_pretty(pool).map_err(Error::failed)?;
    file::create(&folder.join(FILE), text + "\n")?;
    write_page(pool, folder)
}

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
