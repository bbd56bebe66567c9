//! What every page has: its head, its first screen and its foot.

use std::path::Path;

use flipper_base::error::Result;
use flipper_base::file;
use flipper_base::text::printable_lines;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use super::front::Front;
use super::{PAGE, text};

/// Even if some text did become markup, the browser would run and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Writes a folder's page, in place of any earlier one.
pub fn write(folder: &Path, front: &Front, parts: &[impl Render]) -> Result<()> {
    let page = page(front, parts).into_string();
    file::replace(&folder.join(PAGE), printable_lines(&page).as_bytes())
}

fn page(front: &Front, parts: &[impl Render]) -> Markup {
    let title = text::clip(&front.title, 200);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · flipper report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (title) }
                main { (front) @for part in parts { (part) } }
                footer.aside {
                    "Made by flipper, which changes bits of a GPU's machine code and tests for an effect. "
                    code { "flipper report" } " draws this page again from its folder, with no GPU."
                }
            }
        }
    }
}
