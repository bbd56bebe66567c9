//! What a plot calls a swept key: the `[labels]` table, and whether the key's values are masks.

use std::collections::BTreeMap;

use flipper_base::error::Result;
use toml::de::DeValue;

use super::document::{FileText, Node};

#[derive(Default)]
pub struct Label {
    pub text: Option<String>,
    /// Whether every value is written in hex or binary, and so is no quantity.
    pub is_mask: bool,
}

/// By the keys of a case, such as `in.modulo`.
pub type Labels = BTreeMap<String, Label>;

/// Those of a file's text. One that cannot be read has none.
pub fn labels(text: &str) -> Labels {
    let (name, text) = (String::new(), text.to_owned());
    let source = FileText { name, text };
    let read = source.parse().and_then(|document| {
        read(Node {
            source: &source,
            key: "the file",
            value: &document,
        })
    });
    read.unwrap_or_default()
}

pub(super) fn read(root: Node<'_>) -> Result<Labels> {
    let is_mask = |node: &Node<'_>| matches!(node.value.get_ref(), DeValue::Integer(integer) if integer.radix() != 10);
    let mut labels = Labels::new();
    for (key, list) in leaves(root.get("sweep")) {
        let (text, is_mask) = (None, list.items().iter().all(is_mask));
        labels.insert(key, Label { text, is_mask });
    }
    for (key, text) in leaves(root.read("labels", |node| node.entries().map(|_| node))?) {
        let label = labels.get_mut(&key);
        let label = label.ok_or_else(|| text.error(format!("`{key}` is not in [sweep]")))?;
        label.text = Some(text.text()?.into());
    }
    Ok(labels)
}

/// The values of a table and of the tables within it, by their dotted keys.
fn leaves(table: Option<Node<'_>>) -> Vec<(String, Node<'_>)> {
    let mut found = Vec::new();
    for entry in table
        .and_then(|node| node.entries().ok())
        .unwrap_or_default()
    {
        match entry.value.get_ref().is_table() {
            true => {
                let inner = leaves(Some(entry)).into_iter();
                found.extend(inner.map(|(key, node)| (format!("{}.{key}", entry.key), node)))
            }
            false => found.push((entry.key.to_owned(), entry)),
        }
    }
    found
}
