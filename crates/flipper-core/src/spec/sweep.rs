//! The `[sweep]` table. Each case is the file with some of its values replaced.

use flipper_base::error::{Result, nearest};
use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::DeValue;

use super::document::Node;
use crate::buffer::Number;

const MAX_CASES: usize = 4096;
/// Each key that sweeps the `[kernel]` table, and the key that it replaces there.
const KERNEL_KEYS: [(&str, &str); 5] = [
    ("kernel", "name"),
    ("grid", "grid"),
    ("block", "block"),
    ("shared_bytes", "shared_bytes"),
    ("cluster", "cluster"),
];

/// The values that make one case, by their keys in `[sweep]`.
pub type SweptValues = Map<String, Value>;

/// A list's key, and an index into the list.
type Step = (&'static str, usize);

/// One key of `[sweep]`.
struct Axis<'a> {
    label: String,
    /// The way from `[kernel]` to the table whose key it replaces.
    path: Vec<Step>,
    key: &'a str,
    values: Vec<Node<'a>>,
}

/// Every case with its whole document. The last key of `[sweep]` changes fastest.
pub(super) fn cases<'a>(
    root: Node<'a>,
) -> Result<impl Iterator<Item = (SweptValues, Spanned<DeValue<'a>>)>> {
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
    // Each case gets a copy, which leaves out the parts that are long and that no case changes.
    let entries = root.value.get_ref().as_table().into_iter().flatten();
    let base = entries
        .filter(|(key, _)| !matches!(key.get_ref().as_ref(), "sweep" | "mutation"))
        .map(|(key, value)| (key.clone(), value.clone()));
    let base = Spanned::new(root.value.span(), DeValue::Table(base.collect()));
    Ok((0..count).map(move |mut number| {
        let (mut case, mut document) = (Vec::new(), base.clone());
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
    let mut axes = Vec::new();
    for entry in sweep.entries()? {
        add(
            &mut axes,
            entry,
            entry.key.into(),
            root.require("kernel")?,
            &[],
        )?;
    }
    axes.sort_by_key(|axis| axis.values[0].span().start);
    Ok(axes)
}

/// Adds the axes of an entry that names something in `parent`: the kernel or a struct, at `path`.
fn add<'a>(
    axes: &mut Vec<Axis<'a>>,
    entry: Node<'a>,
    label: String,
    parent: Node<'a>,
    path: &[Step],
) -> Result<()> {
    let mut members = Vec::new();
    for list in ["args", "globals", "fields"] {
        let items = parent.get(list).map(Node::items).unwrap_or_default();
        for (index, item) in items.into_iter().enumerate() {
            members.push((
                item.require("name")?.text()?,
                item,
                [path, &[(list, index)]].concat(),
            ));
        }
    }
    let own_keys = if path.is_empty() {
        &KERNEL_KEYS[..]
    } else {
        &[]
    };
    match (
        own_keys.iter().find(|(name, _)| *name == entry.key),
        members.iter().find(|(name, ..)| *name == entry.key),
        entry.entries(),
    ) {
        (_, Some((_, member, path)), Ok(entries)) => {
            for inner in entries {
                let label = format!("{label}.{}", inner.key);
                match member.get("fields") {
                    Some(_) => add(axes, inner, label, *member, path)?,
                    None => axes.push(axis(label, path, inner.key, inner)?),
                }
            }
        }
        (Some((_, key)), ..) => axes.push(axis(label, path, key, entry)?),
        (None, Some((_, member, path)), Err(_)) => {
            let given = ["value", "file", "fields"]
                .into_iter()
                .find(|key| member.get(key).is_some());
            axes.push(axis(label, path, given.unwrap_or("fill"), entry)?);
        }
        (None, None, _) => {
            let names = members.iter().map(|&(name, ..)| name);
            let known = names.chain(own_keys.iter().map(|&(name, _)| name));
            let near = nearest(entry.key, known).unwrap_or_default();
            return Err(entry.error(format!(
                "there is no `{}` to sweep; did you mean `{near}`?",
                entry.key
            )));
        }
    }
    Ok(())
}

fn axis<'a>(label: String, path: &[Step], key: &'a str, list: Node<'a>) -> Result<Axis<'a>> {
    if !list.value.get_ref().is_array() {
        return Err(list.expected("a list of values"));
    }
    Ok(Axis {
        label,
        path: path.to_vec(),
        key,
        values: list.some_items()?,
    })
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
    for &(list, index) in &axis.path {
        place = match child(place, list)? {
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
    match node.value.get_ref() {
        DeValue::Table(_) => (node.entries().into_iter().flatten())
            .map(|entry| (entry.key, json(entry)))
            .collect(),
        DeValue::Array(_) => node.items().into_iter().map(json).collect(),
        DeValue::String(_) => node.text().unwrap_or_default().into(),
        _ => match node.number() {
            Ok(Number::Integer(integer)) => serde_json::Number::from_i128(integer).into(),
            Ok(Number::Float(float)) => float.into(),
            Err(_) => "".into(),
        },
    }
}

/// Such as `block = 64, n = 8`.
pub fn case_label(case: &SweptValues) -> String {
    let each: Vec<String> = case
        .iter()
        .map(|(key, value)| format!("{key} = {value}"))
        .collect();
    each.join(", ")
}
