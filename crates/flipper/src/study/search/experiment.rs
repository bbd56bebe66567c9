//! A generated program as an ordinary experiment file. A search runs the text that it writes out.

use flipper_core::Verdict;
use flipper_programs::{Clock, Program};

use super::flips::{Flip, edit_text};
use crate::study::shrink::selection;

/// The name of the buffer that the host's evaluation speaks for.
pub const OUT: &str = "out";

/// The file without its mutations. `cubin` lies beside it.
pub fn kernel(program: &Program, clock: Clock, cubin: &str) -> String {
    let (name, lanes) = (program.name(), program.lanes());
    let masks = program.expected().mask_words.max(1);
    // CUDA events are too coarse for a small margin on so short a kernel.
    let (cycles, margin) = match clock {
        Clock::Unread => (String::new(), 10),
        Clock::Read => {
            let argument = format!(
                r#"{{ name = "cycles", type = "u64", len = {lanes}, observe = "cycles" }}"#
            );
            (format!("  {argument},\n"), 2)
        }
    };
    format!(
        r#"name = "{name}"

[kernel]
cubin = "{cubin}"
name = "{name}"
grid = 1
block = {lanes}
args = [
  {{ name = "{OUT}", type = "u32", len = {lanes}, observe = "output" }},
  {{ name = "mask", type = "u32", len = {masks}, fill = "zero", observe = "mask" }},
{cycles}]

[measure]
margin = {{ percent = {margin} }}
"#
    )
}

pub fn mutation(flip: &Flip, expect: Option<Verdict>) -> String {
    let expect = expect.map(|it| format!("expect = \"{}\"\n", it.name()));
    format!(
        "\n[[mutation]]\nname = {}\n{}\n{}\n{}",
        toml::Value::from(flip.change.as_str()),
        selection(&flip.sites),
        edit_text(&flip.edit),
        expect.unwrap_or_default()
    )
}
