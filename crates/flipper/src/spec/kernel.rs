//! The `[kernel]` table.

use std::path::{Path, PathBuf};

use super::argument::{self, Argument};
use super::document::{Node, Span};
use crate::builtin::{self, Cubins};
use crate::error::Result;

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_SHARED_BYTES: u32 = 227 << 10;

/// Where the machine code comes from.
#[derive(Clone, Debug)]
pub enum Code {
    /// A file in `folder`, whose name may hold `{arch}`.
    File {
        folder: PathBuf,
        name: String,
    },
    Builtin(Cubins),
}

#[derive(Debug)]
pub struct Kernel {
    pub code: Code,
    pub name: String,
    pub grid: [u32; 3],
    /// Whether `grid` counts blocks for each multiprocessor, until [`Kernel::fit`].
    per_sm: bool,
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub arguments: Vec<Argument>,
    pub spans: Spans,
}

/// Where to point when the cubin disagrees.
#[derive(Debug)]
pub struct Spans {
    pub code: Span,
    pub name: Span,
    pub grid: Span,
    pub block: Span,
    pub arguments: Span,
}

impl Kernel {
    /// Sizes a `per_sm` grid for a GPU.
    pub fn fit(&mut self, multiprocessors: u32) {
        if std::mem::take(&mut self.per_sm) {
            self.grid[0] = self.grid[0].saturating_mul(multiprocessors);
        }
    }

    pub(super) fn read(node: Node<'_>, folder: &Path, room: &mut usize) -> Result<Kernel> {
        let node = node.table(&[
            "cubin",
            "builtin",
            "name",
            "grid",
            "block",
            "shared_bytes",
            "args",
        ])?;
        let code = node.one_of(&["cubin", "builtin"])?;
        let (name, grid, block) = (
            node.require("name")?,
            node.require("grid")?,
            node.require("block")?,
        );
        let threads = dimensions(block, MAX_BLOCK)?;
        if threads.iter().product::<u32>() > MAX_BLOCK[0] {
            return Err(block.error(format!("a block has at most {} threads", MAX_BLOCK[0])));
        }
        let shared_bytes = node.read("shared_bytes", |node| node.integer(0..=MAX_SHARED_BYTES))?;
        let per_sm = grid.entries().is_ok();
        Ok(Kernel {
            code: match code.key {
                "cubin" => Code::File {
                    folder: folder.to_owned(),
                    name: code.text()?.to_owned(),
                },
                _ => Code::Builtin(code.choice(builtin::CUBINS)?),
            },
            name: name.text()?.to_owned(),
            grid: match per_sm {
                true => [
                    grid.table(&["per_sm"])?
                        .require("per_sm")?
                        .integer(1..=1 << 20)?,
                    1,
                    1,
                ],
                false => dimensions(grid, MAX_GRID)?,
            },
            per_sm,
            block: threads,
            shared_bytes: shared_bytes.unwrap_or(0),
            arguments: node
                .read("args", |args| argument::read_all(args, folder, room))?
                .unwrap_or_default(),
            spans: Spans {
                code: code.span(),
                name: name.span(),
                grid: grid.span(),
                block: block.span(),
                arguments: node.get("args").unwrap_or(node).span(),
            },
        })
    }
}

fn dimensions(node: Node<'_>, largest: [u32; 3]) -> Result<[u32; 3]> {
    let items = node.some_items()?;
    if items.len() > 3 {
        return Err(node.expected("a number, or a list of up to three"));
    }
    let mut sizes = [1; 3];
    for (axis, item) in items.into_iter().enumerate() {
        sizes[axis] = item.integer(1..=largest[axis])?;
    }
    Ok(sizes)
}
