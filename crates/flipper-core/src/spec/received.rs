//! Experiment files that lie in a capture, a search or an audit, and so may be a stranger's.
//!
//! Such a file is read only within its own folder, and may name no command, unless the user trusts
//! that folder.

use std::path::{self, Path};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_base::text::{printable, quoted};

use super::document::{FileText, Node};
use super::sweep;
use crate::recording::Index;

/// The folders that the user trusts, as a list like `PATH`.
const TRUST: &str = "FLIPPER_TRUST";
/// The name of a finding's experiment file, and how far above it the result's own files can lie.
const FINDING: &str = "experiment.toml";
const DEPTH: usize = 5;
const RESULT_FILES: [&str; 3] = ["flipper.json", "search.json", "audit.json"];

/// The folder that holds an experiment file, if that is part of a result which the user does not trust.
pub(super) fn folder_of(file: &Path) -> Option<Folder> {
    let whole = path::absolute(file).ok()?;
    let own = whole.parent()?;
    let is_result = |folder: &Path| RESULT_FILES.iter().any(|name| folder.join(name).exists());
    let is_finding = file.ends_with(FINDING) && own.ancestors().take(DEPTH).any(is_result);
    if !is_finding && !Index::is_in(own) {
        return None;
    }
    let (real, trusted) = (own.canonicalize().ok()?, std::env::var_os(TRUST));
    let trusted = trusted.iter().flat_map(std::env::split_paths);
    let mut trusted = trusted.filter_map(|folder| folder.canonicalize().ok());
    let is_trusted = trusted.any(|folder| real.starts_with(folder));
    (!is_trusted).then(|| Folder::at(file.parent().unwrap_or(own)))
}

/// Refuses a file that would start a program or read outside `folder`, and shows where it would.
pub(super) fn check(source: &FileText, folder: &Folder) -> Result<()> {
    let mut wishes = Vec::new();
    each_value(source, &mut |node| {
        let leads_out = |name: &str| {
            // A launch takes its memory from the folder above its own.
            let depth = Path::new(name).components().count();
            folder.locate(name).is_err()
                || name.contains('{')
                || (node.key == "launch" && depth < 2)
        };
        let wish = match node.key {
            "command" | "locate" | "checker" => "start a program",
            "source" => "start a compiler",
            "cubin" | "file" | "launch" if node.text().is_ok_and(leads_out) => "read outside it",
            _ => return,
        };
        let text = printable(source.text.get(node.span()).unwrap_or_default());
        let wish = format!("\n  {wish}: {} = {text}", node.key);
        if !wishes.contains(&wish) {
            wishes.push(wish);
        }
    })?;
    if wishes.is_empty() {
        return Ok(());
    }
    let folder = Path::new(".").join(folder.path());
    Err(Error::usage(format!(
        "{}: it lies in a folder that anyone could have written, and it would{}\n\
         Nothing was run. If you trust the folder, put {TRUST}={} before the command.",
        source.name,
        wishes.concat(),
        quoted(&folder.to_string_lossy()),
    )))
}

/// Visits each value of each case of a file, but for its mutations.
pub(super) fn each_value(source: &FileText, visit: &mut dyn FnMut(Node<'_>)) -> Result<()> {
    fn walk(node: Node<'_>, visit: &mut dyn FnMut(Node<'_>)) {
        visit(node);
        let value = node.value.get_ref();
        let is_table = |item: &Node<'_>| item.value.get_ref().is_table();
        let inner = match value.as_table() {
            Some(table) if !table.is_empty() => node.entries().unwrap_or_default(),
            None if value.is_array() => node.items().into_iter().filter(is_table).collect(),
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|node| walk(node, visit));
    }
    let (document, key) = (source.parse()?, "the file");
    let value = &document;
    for (_, value) in sweep::cases(Node { source, key, value })? {
        let value = &value;
        walk(Node { source, key, value }, visit);
    }
    Ok(())
}
