//! One scalar or buffer.

use std::collections::HashSet;
use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::file::read_bounded;
use serde::{Deserialize, Serialize};

use super::document::{FileSpan, FileText, Node};
use crate::buffer::{Difference, Element, Fill, FloatRange, Tolerance, data_file, difference};

/// The most memory that the buffers of all of a file's cases may take together.
pub(super) const MAX_BUFFER_BYTES: usize = 2 << 30;
pub(super) const KEYS: [&str; 10] = [
    "name",
    "type",
    "value",
    "len",
    "fill",
    "modulo",
    "range",
    "file",
    "observe",
    "tolerance",
];
const BUFFER_KEYS: &[&str] = KEYS.split_at(3).1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Observe {
    Output,
    Mask,
    Cycles,
}

#[derive(Clone, Debug)]
pub enum Data {
    Scalar(Vec<u8>),
    Buffer { len: usize, fill: Fill },
}

/// A scalar or a buffer: a whole argument, a field of one, or a variable of the module.
#[derive(Clone, Debug)]
pub struct Argument {
    /// A field's is like `params.out`.
    pub name: String,
    pub element: Element,
    pub data: Data,
    pub observe: Option<Observe>,
    pub tolerance: Option<Tolerance>,
    pub place: ArgumentPlace,
    pub span: FileSpan,
}

/// Where a scalar's bytes or a buffer's address go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentPlace {
    /// So many bytes into one of the kernel's parameters.
    Parameter { index: usize, offset: usize },
    /// The variable of that name is the scalar or buffer. Unless `is_set`, it starts as compiled.
    Global { is_set: bool },
    /// The buffer lies at this address, within the memory of a recorded launch.
    Address(u64),
    /// It counts what changed in the rest of that memory.
    Elsewhere,
}

/// Checks the arguments against each other, and takes the buffers' sizes out of `room`.
pub(super) fn check_all(source: &FileText, arguments: &[Argument], room: &mut usize) -> Result<()> {
    let (mut names, mut has_clock) = (HashSet::new(), false);
    for argument in arguments {
        let error = |message: String| source.error(&argument.span, message);
        if !names.insert(argument.name.to_lowercase()) {
            return Err(error(format!(
                "two arguments are called `{}`",
                argument.name
            )));
        }
        if argument.observe == Some(Observe::Cycles) && std::mem::replace(&mut has_clock, true) {
            return Err(error("only one buffer can hold the cycles".into()));
        }
        if let Data::Buffer { .. } = argument.data {
            *room = room.checked_sub(argument.size()).ok_or_else(|| {
                error(format!(
                    "the buffers together are over the limit of {} GiB",
                    MAX_BUFFER_BYTES >> 30
                ))
            })?;
        }
    }
    Ok(())
}

/// An entry's name, after those of the structs that it lies in.
pub(super) fn read_name(node: Node<'_>, prefix: &str) -> Result<String> {
    let name = node.require("name")?;
    // The name becomes a file's in the bundle.
    let plain = |c: char| c.is_alphanumeric() || "_-".contains(c);
    if !name.text()?.chars().all(plain) || prefix.len() + name.text()?.len() > 200 {
        return Err(name.expected("up to 200 letters, digits, `_` and `-`"));
    }
    Ok(format!("{prefix}{}", name.text()?))
}

/// One entry of `globals`.
pub(super) fn read_global(node: Node<'_>, folder: &Path) -> Result<Argument> {
    let node = node.table(&KEYS)?;
    let is_set = ["value", "fill", "file"]
        .iter()
        .any(|key| node.get(key).is_some());
    read(
        node,
        read_name(node, "")?,
        ArgumentPlace::Global { is_set },
        folder,
    )
}

pub(super) fn read(
    node: Node<'_>,
    name: String,
    place: ArgumentPlace,
    folder: &Path,
) -> Result<Argument> {
    let element = node.require("type")?.variant::<Element>()?;
    let roles = [
        ("output", Observe::Output),
        ("mask", Observe::Mask),
        ("cycles", Observe::Cycles),
    ];
    let observe = node.read("observe", |observe| observe.choice(&roles))?;
    let data = match (
        node.get("value"),
        BUFFER_KEYS.iter().find_map(|key| node.get(key)),
    ) {
        (Some(value), None) => Data::Scalar(scalar(value, element)?),
        (None, Some(_)) => buffer(node, element, observe, folder)?,
        (Some(_), Some(other)) => {
            return Err(other.error(format!(
                "`{}` is for a buffer, but `value` makes a scalar",
                other.key
            )));
        }
        (None, None) => return Err(node.error("give `value` for a scalar, or `len` for a buffer")),
    };
    if element.is_float() && matches!(observe, Some(Observe::Mask | Observe::Cycles)) {
        return Err(node
            .require("type")?
            .error("masks and cycles need an integer type"));
    }
    let tolerance = node.read("tolerance", |tolerance| match observe {
        Some(Observe::Output) => read_tolerance(tolerance),
        _ => Err(tolerance.error("only an `output` buffer can have a tolerance")),
    })?;
    Ok(Argument {
        name,
        place,
        element,
        data,
        observe,
        tolerance,
        span: node.span(),
    })
}

fn scalar(value: Node<'_>, element: Element) -> Result<Vec<u8>> {
    match (element == Element::Bytes).then(|| value.text()) {
        Some(Ok(text)) => hex::decode(text.replace([' ', '_'], ""))
            .map_err(|_| value.expected("pairs of hex digits, or a list of bytes")),
        _ => elements(value, element),
    }
}

/// A number or a list of numbers, end to end.
fn elements(list: Node<'_>, element: Element) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for item in list.some_items()? {
        bytes.extend(
            element
                .encode(item.number()?)
                .map_err(|cause| item.error(cause))?,
        );
    }
    Ok(bytes)
}

fn buffer(
    node: Node<'_>,
    element: Element,
    observe: Option<Observe>,
    folder: &Path,
) -> Result<Data> {
    let read_len = |len: Node<'_>| len.integer(1..=MAX_BUFFER_BYTES / element.size());
    let is_filled = |name: &str| {
        let fill = node.get("fill").and_then(|fill| fill.text().ok());
        fill.is_some_and(|fill| fill.trim().eq_ignore_ascii_case(name))
    };
    let modulo = node.read("modulo", |modulo| match is_filled("iota") {
        true => modulo.integer(1..=usize::MAX),
        false => Err(modulo.error("`modulo` goes with fill = \"iota\"")),
    })?;
    let range = node.read("range", |range| {
        match is_filled("random") && element.is_float() {
            true => float_range(range, element),
            false => Err(range.error("`range` goes with a float type and fill = \"random\"")),
        }
    })?;
    if node.get("fill").or(node.get("file")).is_none() {
        let poisoned = matches!(observe, Some(Observe::Output | Observe::Mask));
        let fill = if poisoned { Fill::Poison } else { Fill::Zero };
        return Ok(Data::Buffer {
            len: read_len(node.require("len")?)?,
            fill,
        });
    }
    let contents = node.one_of(&["fill", "file"])?;
    let fill = match (contents.key, contents.text()) {
        ("file", name) => Fill::Pattern(file(&folder.join(name?), element)?),
        (_, Ok(_)) => {
            let fills = [
                ("zero", &Fill::Zero),
                ("iota", &Fill::Iota(modulo.unwrap_or(usize::MAX))),
                ("random", &Fill::Random(range.unwrap_or(FloatRange::UNIT))),
                ("edges", &Fill::Edges),
            ];
            contents.choice(&fills)?.clone()
        }
        (_, Err(_)) => Fill::Pattern(elements(contents, element)?),
    };
    if observe == Some(Observe::Cycles) && fill != Fill::Zero {
        return Err(contents.error("a `cycles` buffer starts as zeros"));
    }
    let Fill::Pattern(pattern) = &fill else {
        return Ok(Data::Buffer {
            len: read_len(node.require("len")?)?,
            fill,
        });
    };
    let given = pattern.len() / element.size();
    let len = node.read("len", read_len)?.unwrap_or(given);
    if given > len || (contents.key == "file" && given < len) {
        return Err(contents.error(format!(
            "`{}` has {given} elements, but `len` is {len}",
            contents.key
        )));
    }
    Ok(Data::Buffer { len, fill })
}

fn float_range(range: Node<'_>, element: Element) -> Result<FloatRange> {
    let bytes = elements(range, element)?;
    let ends = bytes
        .chunks(element.size())
        .map(|bytes| element.decode(bytes).to_float());
    match Vec::from_iter(ends)[..] {
        [low, high] if low < high && low.is_finite() && high.is_finite() => {
            Ok(FloatRange { low, high })
        }
        _ => Err(range.expected("two finite numbers with the lower first, such as [-1, 1]")),
    }
}

fn file(path: &Path, element: Element) -> Result<Vec<u8>> {
    let bytes = read_bounded(path, MAX_BUFFER_BYTES as u64)?;
    let is_npy = (path.extension()).is_some_and(|name| name.eq_ignore_ascii_case("npy"));
    let bytes =
        data_file::elements(element, bytes, is_npy).map_err(|why| Error::file(path, why))?;
    if bytes.is_empty() || !bytes.len().is_multiple_of(element.size()) {
        return Err(Error::file(
            path,
            format!("its {} bytes are not an array of {element}", bytes.len()),
        ));
    }
    Ok(bytes)
}

pub fn read_tolerance(node: Node<'_>) -> Result<Tolerance> {
    if node.number().is_ok() {
        return Ok(Tolerance {
            absolute: node.positive()?,
            relative: 0.0,
        });
    }
    node.table(&["absolute", "relative"])?.entries()?;
    Ok(Tolerance {
        absolute: node.read("absolute", Node::positive)?.unwrap_or(0.0),
        relative: node.read("relative", Node::positive)?.unwrap_or(0.0),
    })
}

impl Argument {
    /// How many bytes the scalar or the buffer has.
    pub fn size(&self) -> usize {
        match &self.data {
            Data::Scalar(bytes) => bytes.len(),
            Data::Buffer { len, .. } => len * self.element.size(),
        }
    }

    /// Whether a mutant must leave this buffer as the original does.
    pub fn is_compared(&self) -> bool {
        matches!(self.observe, Some(Observe::Output | Observe::Mask))
    }

    /// How the second of two contents of this buffer differs from the first, beyond its tolerance.
    pub fn difference(&self, both: [&[u8]; 2]) -> Option<Difference> {
        let is_mask = self.observe == Some(Observe::Mask);
        difference(&self.name, self.element, self.tolerance, is_mask, both)
    }
}
