//! Writing the experiment file.

use std::collections::HashSet;
use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::text::printable;
use flipper_code::edit::Edit;
use flipper_code::listing;
use flipper_core::buffer::Element;
use flipper_core::spec::{POINTER_BYTES, write};
use flipper_sass::{Table, Word};
use serde::Serialize;

use super::bits::{Edges, Sweep};
use super::classes;
use super::declaration::{Declared, TypeKind};
use super::{Facts, InitRequest, sync_proposals, syncs};

/// Guesses that fit together: a buffer holds the cube of any guessed integer.
const INTEGER: usize = 32;
const LEN: usize = 1 << 16;
const THREADS: u32 = 128;
const SHARED_BYTES: u32 = 16 << 10;
/// How many of a module's variables are suggested.
const GLOBALS: usize = 16;

/// An experiment file's text, and what went into it.
#[derive(Default, Serialize)]
pub struct Page {
    pub kernel: String,
    pub target: String,
    /// What each line that is marked `GUESS` is about.
    pub guesses: Vec<String>,
    pub text: String,
    /// The buffers that it observes, by their paths.
    #[serde(skip)]
    outputs: Vec<String>,
    /// Which buffers of the parameter that is being written get edge values.
    #[serde(skip)]
    edges: Edges,
}

/// A TOML string, which JSON's escapes also make. It keeps to one line, so it can stand in a comment.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text)
        .to_string()
        .replace('\x7f', "\\u007f")
}

/// A path as the experiment file in `folder` must give it.
fn reference(path: &Path, folder: &Path) -> Result<String> {
    let absolute = |path: &Path| {
        std::path::absolute(Path::new(".").join(path)).map_err(|error| Error::file(path, error))
    };
    let whole = absolute(path)?;
    let short = whole.strip_prefix(absolute(folder)?).unwrap_or(&whole);
    let text = short
        .to_str()
        .ok_or_else(|| Error::file(path, "its name is not UTF-8"))?;
    Ok(quoted(if text.is_empty() { "." } else { text }))
}

fn sizes(sizes: [u32; 3]) -> String {
    match sizes {
        [x, 1, 1] => x.to_string(),
        _ => format!("{sizes:?}"),
    }
}

impl Page {
    pub(super) fn new(facts: &Facts<'_>, request: &InitRequest<'_>) -> Result<Page> {
        let folder = request.folder;
        let sweep = request
            .bits
            .map(|wanted| Sweep::new(facts, wanted))
            .transpose()?;
        let mut page = Page {
            kernel: facts.kernel.name.to_owned(),
            target: facts.target.to_string(),
            ..Page::default()
        };
        page.line("# Written by `flipper init`. Check each line marked GUESS before you run this on a GPU:");
        page.line("# a wrong size can fault, and a wrong loop bound can hang.\n\n[kernel]");
        let key = if facts.recipe.is_some() {
            "source"
        } else {
            "cubin"
        };
        page.line(format!("{key} = {}", reference(facts.path, folder)?));
        if let Some(recipe) = facts.recipe {
            let flags = recipe.flags.iter().map(|flag| quoted(flag)).collect();
            let include = recipe.include.iter().map(|path| reference(path, folder));
            let lists: [(&str, Vec<String>); 2] = [
                ("flags", flags),
                ("include", include.collect::<Result<_>>()?),
            ];
            for (key, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
                page.line(format!("{key} = [{}]", list.join(", ")));
            }
        }
        page.line(format!("name = {}", quoted(&facts.name)));
        let blocks = page.shape(facts);
        page.line("# Buffers marked `output` are compared between the original and each mutant.\nargs = [");
        let mut names = HashSet::new();
        for (index, param) in facts.kernel.params.iter().enumerate() {
            let declared = facts.parameters.get(index).cloned().unwrap_or_default();
            let name = unique(&declared, index, &mut names);
            page.edges = sweep
                .as_ref()
                .map(|sweep| sweep.edges(param))
                .unwrap_or_default();
            page.argument(&name, &declared, param.size as usize, blocks, 1);
        }
        page.line("]");
        page.globals(facts);
        page.line(
            "\n[measure]\nmargin = { percent = 2 }  # The smallest change in time that counts",
        );
        match sweep {
            Some(sweep) => page.text += &sweep.text,
            None => page.mutations(facts, request.only_syncs)?,
        }
        Ok(page)
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.push_str(line.as_ref());
        self.text.push('\n');
    }

    fn guess(&mut self, line: String, about: &str, why: &str) {
        self.line(format!("{line}  {} {why}", flipper_core::spec::GUESS));
        self.guesses.push(about.to_owned());
    }

    /// Writes the launch's sizes, and gives the number of blocks.
    fn shape(&mut self, facts: &Facts<'_>) -> usize {
        let (kernel, triton) = (facts.kernel, facts.triton.as_ref());
        let volume = |sizes: [u32; 3]| {
            sizes
                .iter()
                .fold(1u32, |all, &size| all.saturating_mul(size))
        };
        let known = kernel
            .cluster
            .or(triton.and_then(|triton| triton.cluster()));
        let cluster = known.or(kernel.explicit_cluster.then_some([2, 1, 1]));
        let grid = cluster.unwrap_or([1; 3]);
        let why = match cluster {
            Some(_) => "the number of blocks, a multiple of `cluster`",
            None => "the number of blocks",
        };
        self.guess(format!("grid = {}", sizes(grid)), "grid", why);
        match kernel
            .required_block
            .or(triton.map(|triton| [32 * u32::from(triton.num_warps), 1, 1]))
        {
            Some(block) => self.line(format!("block = {}  # As it was compiled", sizes(block))),
            None => {
                let threads = kernel.max_block.map_or(THREADS, volume).min(THREADS);
                self.guess(format!("block = {threads}"), "block", "threads in a block");
            }
        }
        match (known, cluster) {
            (Some(size), _) => {
                self.line(format!("cluster = {}  # As it was compiled", sizes(size)))
            }
            (None, Some(size)) => self.guess(
                format!("cluster = {}", sizes(size)),
                "cluster",
                "blocks in a cluster",
            ),
            (None, None) => {}
        }
        match (triton, facts.has_dynamic_shared) {
            (Some(triton), _) => {
                self.line(format!("shared_bytes = {}  # From Triton", triton.shared))
            }
            (None, Some(false)) => {}
            (None, uses) => {
                let bytes = uses.map_or(0, |_| SHARED_BYTES);
                self.guess(
                    format!("shared_bytes = {bytes}"),
                    "shared_bytes",
                    "`extern __shared__` memory",
                );
            }
        }
        volume(grid) as usize
    }

    fn argument(
        &mut self,
        name: &str,
        declared: &Declared,
        size: usize,
        blocks: usize,
        depth: usize,
    ) {
        let indent = "  ".repeat(depth);
        let entry = |kind: &dyn std::fmt::Display, rest: String| {
            format!("{indent}{{ name = \"{name}\", type = \"{kind}\", {rest} }},")
        };
        let is_known = declared
            .kind
            .layout()
            .is_some_and(|(known, _)| known == size);
        let kind = match (is_known, size) {
            (true, _) => declared.kind.clone(),
            (_, POINTER_BYTES) => TypeKind::Pointer {
                element: None,
                is_const: false,
            },
            (_, 4) => TypeKind::scalar(Element::U32),
            (_, 2) => TypeKind::scalar(Element::U16),
            (_, 1) => TypeKind::scalar(Element::U8),
            _ => TypeKind::Unknown,
        };
        let (line, why) = match kind {
            TypeKind::Scratch(0) => {
                return self.line(
                    entry(&Element::U64, "value = 0".into()) + "  # Triton's own, and unused",
                );
            }
            TypeKind::Scratch(bytes) => (
                entry(&Element::Bytes, format!("len = {}", bytes * blocks)),
                format!("Triton's own; {bytes} bytes for each block of the grid"),
            ),
            TypeKind::Struct(fields) => {
                self.line(format!(
                    "{indent}{{ name = \"{name}\", type = \"struct\", fields = ["
                ));
                let (mut names, earlier) = (HashSet::new(), self.outputs.len());
                for (index, field) in fields.iter().enumerate() {
                    let size = field.kind.layout().map_or(0, |(size, _)| size);
                    self.argument(
                        &unique(field, index, &mut names),
                        field,
                        size,
                        blocks,
                        depth + 1,
                    );
                }
                for field in &mut self.outputs[earlier..] {
                    *field = format!("{name}.{field}");
                }
                return self.line(format!("{indent}] }},"));
            }
            TypeKind::Scalar(element, count, alignment) => {
                let one = if element.is_float() {
                    "1.0".into()
                } else if element.size() == 1 {
                    "1".into()
                } else {
                    INTEGER.to_string()
                };
                let mut rest = match count {
                    1 => format!("value = {one}"),
                    _ => format!("value = [{}]", vec![one; count].join(", ")),
                };
                if alignment != element.size() {
                    rest += &format!(", align = {alignment}");
                }
                (
                    entry(&element, rest),
                    if is_known { "value" } else { "type and value" }.into(),
                )
            }
            TypeKind::Pointer {
                element: known,
                is_const,
            } => {
                let element = known.unwrap_or(Element::U32);
                // Small integers are safe as indices and counts. An output may be read too, so it
                // is filled, but not with its indices, which a kernel might well write there.
                let mut rest = match (element.is_float(), is_const) {
                    _ if self.edges.suit(element) => format!("len = {LEN}, fill = \"edges\""),
                    (true, _) => format!("len = {LEN}, fill = \"random\", range = [-1, 1]"),
                    (false, true) => format!("len = {LEN}, fill = \"iota\", modulo = {INTEGER}"),
                    (false, false) => format!("len = {LEN}, fill = [3, 1, 4, 1, 5, 9, 2]"),
                };
                if !is_const {
                    rest += ", observe = \"output\"";
                    self.outputs.push(name.to_owned());
                }
                let why = match (is_known, known) {
                    (false, _) => "all of it; these 8 bytes could be a scalar",
                    (true, None) => "type, len and fill",
                    (true, Some(_)) => "len and fill",
                };
                (entry(&element, rest), why.into())
            }
            TypeKind::Unknown | TypeKind::PointerTable => (
                entry(
                    &Element::Bytes,
                    format!("value = \"{}\"", "00".repeat(size)),
                ),
                format!("{size} bytes; for a struct, write type = \"struct\" and its `fields`"),
            ),
        };
        let note = declared
            .note
            .as_ref()
            .map_or(String::new(), |note| format!(" ({note})"));
        self.guess(line, name, &(why + &note));
    }

    fn globals(&mut self, facts: &Facts<'_>) {
        let settable = facts.globals.iter().filter(|global| !global.holds_address);
        let lines: Vec<String> = settable
            .take(GLOBALS)
            .map(|global| {
                let rest = if global.is_constant {
                    "fill = \"zero\""
                } else {
                    "observe = \"output\""
                };
                format!(
                    "#   {{ name = {}, type = \"bytes\", len = {}, {rest} }},",
                    quoted(&global.name),
                    global.size
                )
            })
            .collect();
        if !lines.is_empty() {
            self.line(
                "# The module's variables start every launch as compiled. To set or compare them:",
            );
            self.line(format!("# globals = [\n{}\n# ]", lines.join("\n")));
        }
    }

    fn mutations(&mut self, facts: &Facts<'_>, only_syncs: bool) -> Result<()> {
        let (code, target) = (facts.kernel.code, facts.target);
        let Some(table) = Table::for_target(target) else {
            self.line(format!(
                "\n# flipper cannot patch code for {target}, so only the original runs."
            ));
            return Ok(());
        };
        if syncs::opcodes(&table, code)
            .iter()
            .any(|mnemonic| mnemonic.starts_with("ATOM"))
        {
            self.line(format!(
                "\n# The kernel has atomics. If they leave outputs in no fixed order, compare those as a set:\n\
                 # [[compare]]\n# buffers = {:?}  # Keep those whose elements make up a row\n# as = \"set\"",
                self.outputs
            ));
        }
        let proposals = sync_proposals(&table, facts.kernel, &facts.lines);
        if !only_syncs {
            self.first_change(table, code, proposals.is_some());
        }
        let others = syncs::left_alone(&table, code);
        match proposals {
            Some(text) => self.text += &format!("\n{text}"),
            None if only_syncs => {
                let none = format!(
                    "the code for {target} has no BAR, WARPSYNC or convergence barrier to switch off; any __syncwarp() in it compiled to a NOP. Without --syncs, a run still reports a race that changes its outputs\n{others}"
                );
                return Err(Error::file(facts.path, none.replace("# ", "").trim_end()));
            }
            None => self.text += &others,
        }
        Ok(())
    }

    /// Writes the study's change of barrier bits, or a longer stall where there is no sync at all.
    fn first_change(&mut self, table: Table, code: &[u8], has_syncs: bool) {
        let stall = Edit::Add(vec![("stall".into(), 1)]);
        let delay = || {
            let mut words = Word::all(code).filter(|_| !has_syncs);
            let (offset, word) =
                words.find(|&(offset, word)| stall.apply(&table, word, offset).is_ok())?;
            Some(classes::mutation(
                &format!(
                    "The kernel has no sync to switch off, so this delays `{}` by a cycle.",
                    printable(&listing::text(&table, word, offset))
                ),
                "one more stall cycle",
                &format!("sm_{}", table.target().sm),
                write::select_at([offset.0]),
                write::edit(&stall),
            ))
        };
        let Some(text) = classes::class_changes(&table, code)
            .into_iter()
            .next()
            .or_else(delay)
        else {
            return;
        };
        self.line(format!("\n{text}"));
        self.line("# scope = \"site\"        # A mutant for each instruction, not one for all\n# expect = \"no-effect\"  # Exit with 3 if the GPU says otherwise");
    }
}

/// A name that the file can hold, and that no sibling has.
fn unique(declared: &Declared, index: usize, taken: &mut HashSet<String>) -> String {
    let given = declared
        .name
        .clone()
        .filter(|name| name.len() < 60 && name.is_ascii());
    let mut name = given.unwrap_or(format!("arg{index}"));
    while !taken.insert(name.to_lowercase()) {
        name.push('_');
    }
    name
}
