//! The `[sweep]` table. Each case is the file with some of its values replaced.

use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::DeValue;

use super::document::Node;
use crate::buffer::Number;
use crate::error::{Result, nearest};

const MAX_CASES: usize = 4096;
/// Each key that sweeps the `[kernel]` table, and the key that it replaces there.
const KERNEL_KEYS: [(&str, &str); 4] = [
    ("kernel", "name"),
    ("grid", "grid"),
    ("block", "block"),
    ("shared_bytes", "shared_bytes"),
];

/// The values that make one case, by their keys in `[sweep]`.
pub type Case = Map<String, Value>;

/// One key of `[sweep]`.
struct Axis<'a> {
    label: String,
    /// The argument whose key it replaces, or none for the kernel's.
    argument: Option<usize>,
    key: &'a str,
    values: Vec<Node<'a>>,
}

/// Every case with its whole document. The last key of `[sweep]` changes fastest.
pub(super) fn cases<'a>(
    root: Node<'a>,
) -> Result<impl Iterator<Item = (Case, Spanned<DeValue<'a>>)>> {
    let axes = root
        .read("sweep", |sweep| axes(sweep, root))?
        .unwrap_or_default();
    let count = axes.iter().fold(1usize, |count, axis| {
        count.saturating_mul(axis.values.len())
    });
    if count > MAX_CASES {
        return Err(root
            .require("sweep")?
            .error(format!("{count} cases are over the limit of {MAX_CASES}")));
    }
    Ok((0..count).map(move |mut number| {
        let (mut case, mut document) = (Vec::new(), root.value.clone());
        for axis in axes.iter().rev() {
            let value = axis.values[number % axis.values.len()];
            number /= axis.values.len();
            replace(&mut document, axis, value.value);
            case.push((axis.label.clone(), json(value)));
        }
        (case.into_iter().rev().collect(), document)
    }))
}

fn axes<'a>(sweep: Node<'a>, root: Node<'a>) -> Result<Vec<Axis<'a>>> {
    let arguments = root
        .require("kernel")?
        .get("args")
        .map(Node::items)
        .unwrap_or_default();
    let names: Vec<&str> = arguments
        .iter()
        .map(|a| a.require("name")?.text())
        .collect::<Result<_>>()?;
    let mut axes = Vec::new();
    for entry in sweep.entries()? {
        let mut add = |label: String, argument, key, list: Node<'a>| -> Result<()> {
            if !list.value.get_ref().is_array() {
                return Err(list.expected("a list of values"));
            }
            axes.push(Axis {
                label,
                argument,
                key,
                values: list.some_items()?,
            });
            Ok(())
        };
        let of_kernel = KERNEL_KEYS.iter().find(|(name, _)| *name == entry.key);
        match (
            of_kernel,
            names.iter().position(|name| *name == entry.key),
            entry.entries(),
        ) {
            (_, Some(index), Ok(keys)) => {
                for list in keys {
                    add(
                        format!("{}.{}", entry.key, list.key),
                        Some(index),
                        list.key,
                        list,
                    )?;
                }
            }
            (Some((_, key)), ..) => add(entry.key.into(), None, key, entry)?,
            (None, Some(index), Err(_)) => {
                let given = ["value", "file"]
                    .into_iter()
                    .find(|key| arguments[index].get(key).is_some());
                add(
                    entry.key.into(),
                    Some(index),
                    given.unwrap_or("fill"),
                    entry,
                )?;
            }
            (None, None, _) => {
                let known = names
                    .iter()
                    .copied()
                    .chain(KERNEL_KEYS.map(|(name, _)| name));
                let near = nearest(entry.key, known).unwrap_or_default();
                return Err(entry.error(format!(
                    "there is no `{}` to sweep; did you mean `{near}`?",
                    entry.key
                )));
            }
        }
    }
    axes.sort_by_key(|axis| axis.values[0].span().start);
    Ok(axes)
}

/// The value keeps its span, so a complaint about it points into `[sweep]`.
fn replace<'a>(
    document: &mut Spanned<DeValue<'a>>,
    axis: &Axis<'a>,
    value: &Spanned<DeValue<'a>>,
) -> Option<()> {
    fn child<'d, 'a>(parent: &'d mut DeValue<'a>, key: &str) -> Option<&'d mut DeValue<'a>> {
        let DeValue::Table(table) = parent else {
            return None;
        };
        Some(table.get_mut(key)?.get_mut())
    }
    let mut place = child(document.get_mut(), "kernel")?;
    if let Some(index) = axis.argument {
        place = match child(place, "args")? {
            DeValue::Array(arguments) => arguments.get_mut(index)?.get_mut(),
            only => only,
        };
    }
    let DeValue::Table(table) = place else {
        return None;
    };
    table.insert(Spanned::new(value.span(), axis.key.into()), value.clone());
    Some(())
}

fn json(node: Node<'_>) -> Value {
    match (node.number(), node.entries()) {
        (Ok(Number::Integer(integer)), _) => serde_json::Number::from_i128(integer).into(),
        (Ok(Number::Float(float)), _) => float.into(),
        (_, Ok(entries)) => entries
            .into_iter()
            .map(|entry| (entry.key, json(entry)))
            .collect(),
        _ if node.value.get_ref().is_array() => node.items().into_iter().map(json).collect(),
        _ => node.text().unwrap_or_default().into(),
    }
}

/// Such as `block = 64, n = 8`.
pub fn case_label(case: &Case) -> String {
    let each: Vec<String> = case
        .iter()
        .map(|(key, value)| format!("{key} = {value}"))
        .collect();
    each.join(", ")
}
