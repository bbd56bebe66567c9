//! Proposing to switch off each sync of a kernel.

use std::collections::BTreeSet;

use flipper_code::listing;
use flipper_code::source::SourceLines;
use flipper_code::sync::{self, SyncKind};
use flipper_cubin::Kernel;
use flipper_sass::{Flow, Offset, Table, Word};

/// How many syncs the comment lists.
const LISTED: usize = 64;

/// The instructions that also make threads wait, and that `off` does not take, with the reason.
const OTHERS: [(&str, &str); 4] = [
    ("UCGABAR_WAIT", "other blocks count on a cluster's barrier"),
    ("SYNCS", "threads spin on an mbarrier, and might never stop"),
    ("DEPBAR", "it waits for a thread's own copies and loads"),
    (
        "MEMBAR",
        "a fence orders memory, which the model does not reorder",
    ),
];

const MUTATION: &str = r#"[[mutation]]
name = "sync off"
select = { family = ["block-barrier", "warp-sync", "barrier"] }  # `line = 12` or `at` picks some
off = true
scope = "site"  # A mutant for each sync
"#;

/// The text of a `[[mutation]]` that switches off each sync in turn, after a comment that lists them.
/// `None` if the kernel has no sync to switch off.
pub fn sync_proposals(table: &Table, kernel: &Kernel<'_>, lines: &SourceLines) -> Option<String> {
    let code = kernel.code;
    let in_syncs = Word::all(code).filter(|&(_, word)| sync::is_on(table, word));
    let offsets = Vec::from_iter(in_syncs.map(|(at, _)| at));
    let syncs = sync::whole(&Flow::new(table, code, &kernel.indirect_branches), &offsets);
    let describe = |members: &Vec<Offset>| {
        let (at, word) = (members[0], Word::at(code, members[0])?);
        let risk = sync::risk(table, code, word).map(|why| format!(". It will be withheld: {why}"));
        let (noun, source) = (SyncKind::of(table, word)?.noun(), lines.at(at));
        let source = (!source.is_empty()).then(|| format!(", {}", source.brief()));
        let source = source.unwrap_or_default();
        Some(format!(
            "#   {noun} at {at}{source}{}\n",
            risk.unwrap_or_default()
        ))
    };
    let mut text = format!(
        "# Is each sync needed? The code for {} has these:\n",
        table.target()
    );
    text.extend(syncs.iter().take(LISTED).filter_map(describe));
    if syncs.len() > LISTED {
        text += &format!("#   and {} more\n", syncs.len() - LISTED);
    }
    // Left to itself the model would compile a source for Blackwell, where the syncs are other ones.
    let arch = if table.has_classes() {
        ""
    } else {
        "arch = \"<sm_100\"\n"
    };
    (!syncs.is_empty()).then(|| text + &left_alone(table, code) + MUTATION + arch)
}

/// A line of comment for each other kind of wait that the kernel has.
pub(super) fn left_alone(table: &Table, code: &[u8]) -> String {
    let opcodes = opcodes(table, code);
    let present = OTHERS.iter().filter(|(name, _)| opcodes.contains(*name));
    present
        .map(|(name, why)| format!("# {name} is not switched off: {why}.\n"))
        .collect()
}

pub(super) fn opcodes(table: &Table, code: &[u8]) -> BTreeSet<String> {
    let texts = Word::all(code).filter_map(|(at, word)| listing::decoded(table, word, at));
    texts
        .map(|text| listing::opcode(&text).to_owned())
        .collect()
}
