//! One entry of `args`, laid out as a C compiler would.

use std::path::Path;

use flipper_base::error::Result;

use super::argument::{self, Argument, ArgumentPlace, Data};
use super::document::{FileSpan, Node};

pub const POINTER_BYTES: usize = 8;
const MAX_ALIGNMENT: usize = 256;

/// What is passed for one of the kernel's parameters.
#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub size: usize,
    /// What it is, for messages.
    pub what: String,
    pub span: FileSpan,
    alignment: usize,
}

impl Parameter {
    pub(super) fn recorded(name: &str, size: usize, span: &FileSpan) -> Parameter {
        Parameter {
            name: name.into(),
            size,
            what: "the recorded one".into(),
            span: span.clone(),
            alignment: 1,
        }
    }
}

/// Reads the `index`-th parameter, or a field of it, and adds its scalars and buffers to `leaves`.
pub(super) fn read(
    node: Node<'_>,
    index: usize,
    prefix: &str,
    folder: &Path,
    leaves: &mut Vec<Argument>,
) -> Result<Parameter> {
    let node = node.table(&[&argument::KEYS[..], &["fields", "align"]].concat())?;
    let name = argument::read_name(node, prefix)?;
    let kind = node.require("type")?;
    let is_struct = kind
        .text()
        .is_ok_and(|word| word.trim().eq_ignore_ascii_case("struct"));
    let (size, natural, what) = if is_struct {
        let fields = node
            .table(&["name", "type", "fields", "align"])?
            .require("fields")?;
        let (mut end, mut widest) = (0usize, 1);
        for field in fields.some_items()? {
            let first = leaves.len();
            let field = read(field, index, &format!("{name}."), folder, leaves)?;
            let start = end.next_multiple_of(field.alignment);
            for leaf in &mut leaves[first..] {
                if let ArgumentPlace::Parameter { offset, .. } = &mut leaf.place {
                    *offset += start;
                }
            }
            (end, widest) = (start + field.size, widest.max(field.alignment));
        }
        (end, widest, "this struct".to_owned())
    } else if node.get("fields").is_some() {
        return Err(kind.error("`fields` goes with type = \"struct\""));
    } else {
        let place = ArgumentPlace::Parameter { index, offset: 0 };
        let leaf = argument::read(node, name.clone(), place, folder)?;
        let element = leaf.element;
        let layout = match leaf.data {
            Data::Scalar(_) => (leaf.size(), element.size(), format!("this {element} value")),
            Data::Buffer { .. } => (POINTER_BYTES, POINTER_BYTES, "a buffer's address".into()),
        };
        leaves.push(leaf);
        layout
    };
    let alignment = node.read("align", read_alignment)?.unwrap_or(natural);
    Ok(Parameter {
        name,
        size: if is_struct {
            size.next_multiple_of(alignment)
        } else {
            size
        },
        what,
        span: node.span(),
        alignment,
    })
}

fn read_alignment(node: Node<'_>) -> Result<usize> {
    let alignment = node.integer(1..=MAX_ALIGNMENT).ok();
    alignment
        .filter(|alignment| alignment.is_power_of_two())
        .ok_or_else(|| node.expected(format!("a power of two up to {MAX_ALIGNMENT}")))
}
