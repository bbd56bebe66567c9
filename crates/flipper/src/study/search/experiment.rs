//! A generated program as an ordinary experiment file. A search runs the text that it writes out.

use flipper_core::Verdict;
use flipper_core::spec::write::{self, inline};
use flipper_programs::{Clock, Program};

use super::flips::Flip;

/// The name of the buffer that the host's evaluation speaks for.
pub const OUT: &str = "out";

/// The file without its mutations. `cubin` lies beside it.
pub fn kernel(program: &Program, clock: Clock, cubin: &str) -> String {
    let (name, lanes) = (program.name(), i64::from(program.lanes()));
    let masks = program.expected().mask_words.max(1) as i64;
    let buffer = |name: &str, element: &str, len: i64, fill: Option<&str>, role: &str| {
        let start = [
            ("name", name.into()),
            ("type", element.into()),
            ("len", len.into()),
        ];
        let fill = fill.map(|fill| ("fill", fill.into()));
        inline(
            start
                .into_iter()
                .chain(fill)
                .chain([("observe", role.into())]),
        )
    };
    let mut buffers = vec![
        buffer(OUT, "u32", lanes, None, "output"),
        buffer("mask", "u32", masks, Some("zero"), "mask"),
    ];
    buffers.extend((clock == Clock::Read).then(|| buffer("cycles", "u64", lanes, None, "cycles")));
    // CUDA events are too coarse for a small margin on so short a kernel.
    let margin = if clock == Clock::Read { 2 } else { 10 };
    let kernel = [
        ("cubin", cubin.into()),
        ("name", (&name).into()),
        ("grid", 1.into()),
        ("block", lanes.into()),
        ("args", write::rows(buffers)),
    ];
    [
        write::line(("name", name.into())) + "\n",
        write::table("kernel", kernel),
        write::table(
            "measure",
            [("margin", inline([("percent", margin.into())]))],
        ),
    ]
    .join("\n")
}

pub fn mutation(flip: &Flip, expect: Option<Verdict>) -> String {
    let entries = [
        ("name", (&flip.change).into()),
        write::select_at(flip.sites.iter().map(|site| site.offset)),
        write::edit(&flip.edit),
    ];
    let expect = expect.map(|verdict| ("expect", verdict.name().into()));
    "\n".to_owned() + &write::mutation(entries.into_iter().chain(expect))
}
