//! One `[[compare]]`: outputs that come in no fixed order.

use std::path::Path;
use std::sync::Arc;

use flipper_base::error::{Error, Result, nearest};

use super::document::{FileSpan, Node};
use super::workload::words;
use super::{Argument, Data, FileText, Observe};
use crate::buffer::Checker;

#[derive(Debug)]
pub struct Compare {
    pub buffers: Vec<String>,
    pub by: By,
    span: FileSpan,
}

#[derive(Debug)]
pub enum By {
    /// As rows in any order. A row has so many elements of each buffer.
    Set {
        widths: Vec<usize>,
    },
    Checker(Box<Checker>),
}

impl Compare {
    pub(super) fn read_all(root: Node<'_>, path: &Path) -> Result<Arc<[Compare]>> {
        let all = root.get("compare").map(Node::items).unwrap_or_default();
        all.into_iter()
            .map(|node| Compare::read(node, path))
            .collect()
    }

    fn read(node: Node<'_>, path: &Path) -> Result<Compare> {
        let node = node.table(&["buffers", "as", "width", "checker"])?;
        let names = node.require("buffers")?;
        let buffers = names.some_items()?.into_iter();
        let buffers: Vec<String> = buffers
            .map(|node| Ok(node.text()?.into()))
            .collect::<Result<_>>()?;
        let how = node.one_of(&["as", "checker"])?;
        let by = if how.key == "as" {
            how.choice(&[("set", ())])?;
            let widths = node.read("width", |node| widths(node, buffers.len()))?;
            let widths = widths.unwrap_or(vec![1; buffers.len()]);
            By::Set { widths }
        } else if let Some(width) = node.get("width") {
            return Err(width.error("`width` goes with as = \"set\""));
        } else {
            let file = std::path::absolute(path).map_err(|error| Error::file(path, error))?;
            By::Checker(Checker::new(words(how)?, file.parent().unwrap_or(&file)).into())
        };
        let span = names.span();
        Ok(Compare { buffers, by, span })
    }

    /// Holds them against one case's arguments.
    pub(super) fn check_all(
        source: &FileText,
        all: &[Compare],
        arguments: &[Argument],
    ) -> Result<()> {
        let mut taken = Vec::new();
        for compare in all {
            let error = |message: String| source.error(&compare.span, message);
            let mut lengths = Vec::new();
            for name in &compare.buffers {
                if taken.contains(&name) {
                    return Err(error(format!("`{name}` is in `[[compare]]` twice")));
                }
                taken.push(name);
                let (argument, len) = output(arguments, name).map_err(error)?;
                if argument.tolerance.is_some() && matches!(compare.by, By::Checker(_)) {
                    return Err(error(format!(
                        "the checker alone judges `{name}`, so it takes no `tolerance`"
                    )));
                }
                lengths.push(len);
            }
            if let By::Set { widths } = &compare.by {
                let rows = lengths[0] / widths[0];
                if lengths
                    .iter()
                    .zip(widths)
                    .any(|(len, width)| *len != rows * width)
                {
                    return Err(error(format!(
                        "buffers of {lengths:?} elements do not make the same number of rows of {widths:?}; \
                         give `width`, or a `[[compare]]` for each"
                    )));
                }
            }
        }
        Ok(())
    }
}

fn widths(node: Node<'_>, buffers: usize) -> Result<Vec<usize>> {
    let given = node.some_items()?.into_iter();
    let given: Vec<usize> = given
        .map(|node| node.integer(1..=u32::MAX as usize))
        .collect::<Result<_>>()?;
    match given[..] {
        [all] => Ok(vec![all; buffers]),
        _ if given.len() == buffers => Ok(given),
        _ => Err(node.expected("a number, or one for each of `buffers`")),
    }
}

/// The output of that name, and its length.
fn output<'a>(arguments: &'a [Argument], name: &str) -> Result<(&'a Argument, usize), String> {
    let Some(argument) = arguments.iter().find(|argument| argument.name == name) else {
        let near = nearest(name, arguments.iter().map(|argument| &*argument.name));
        let near = near.map(|name| format!("; did you mean `{name}`?"));
        return Err(format!(
            "there is no buffer `{name}`{}",
            near.unwrap_or_default()
        ));
    };
    match argument.data {
        Data::Buffer { len, .. } if argument.observe == Some(Observe::Output) => {
            Ok((argument, len))
        }
        _ => Err(format!(
            "`{name}` must be a buffer with observe = \"output\""
        )),
    }
}
