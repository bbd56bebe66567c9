//! The `[kernel]` table.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_code::builtin::{self, Kernels};
use flipper_code::compile::{self, Compiled, Recipe};

use super::argument::{self, Argument};
use super::document::{FileSpan, Node};
use super::parameter::{self, Parameter};
use super::recorded::{self, Recorded};

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_CLUSTER: u32 = 16;
const MAX_SHARED_BYTES: u32 = 227 << 10;

/// Where the machine code comes from.
#[derive(Clone, Debug)]
pub enum CodeOrigin {
    /// A file in `folder`, whose name may hold `{arch}`.
    File {
        folder: PathBuf,
        name: String,
    },
    Builtin(&'static Kernels),
    /// Built-in kernels, as a GPU's driver compiled them.
    FromDriver(&'static Kernels, Arc<Compiled>),
    Source(Recipe),
}

#[derive(Debug)]
pub struct Kernel {
    pub code: CodeOrigin,
    pub name: String,
    pub grid: [u32; 3],
    /// Whether `grid` counts blocks for each multiprocessor, see [`Kernel::grid_on`].
    pub(super) per_sm: bool,
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub cluster: Option<[u32; 3]>,
    pub parameters: Vec<Parameter>,
    /// Every scalar and buffer of the parameters, and then the globals.
    pub arguments: Vec<Argument>,
    pub spans: Spans,
    pub recorded: Option<Recorded>,
}

/// Where to point when the cubin disagrees.
#[derive(Debug)]
pub struct Spans {
    pub code: FileSpan,
    pub name: FileSpan,
    pub grid: FileSpan,
    pub block: FileSpan,
    pub cluster: FileSpan,
    pub arguments: FileSpan,
}

impl Spans {
    pub(super) fn all_at(span: FileSpan) -> Spans {
        Spans {
            code: span.clone(),
            name: span.clone(),
            grid: span.clone(),
            block: span.clone(),
            cluster: span.clone(),
            arguments: span,
        }
    }
}

impl Kernel {
    /// The grid on a GPU with so many multiprocessors.
    pub fn grid_on(&self, multiprocessors: u32) -> [u32; 3] {
        let [x, y, z] = self.grid;
        match self.per_sm {
            true => [x.saturating_mul(multiprocessors), y, z],
            false => self.grid,
        }
    }

    pub(super) fn read(node: Node<'_>, folder: &Path, room: &mut usize) -> Result<Kernel> {
        let node = node.table(&[
            "cubin",
            "builtin",
            "source",
            "launch",
            "compiler",
            "flags",
            "include",
            "name",
            "grid",
            "block",
            "shared_bytes",
            "cluster",
            "args",
            "globals",
        ])?;
        if let Some(launch) = node.get("launch") {
            return recorded::read(node, launch, folder, room);
        }
        let code = node.one_of(&["cubin", "builtin", "source"])?;
        let stray = ["compiler", "flags", "include"]
            .iter()
            .find_map(|key| node.get(key));
        if let Some(stray) = stray.filter(|_| code.key != "source") {
            return Err(stray.error(format!("`{}` goes with `source`", stray.key)));
        }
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
        let per_sm = grid.value.get_ref().is_table() && grid.entries().is_ok();
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for (index, entry) in list(node, "args").into_iter().enumerate() {
            parameters.push(parameter::read(entry, index, "", folder, &mut arguments)?);
        }
        for entry in list(node, "globals") {
            arguments.push(argument::read_global(entry, folder)?);
        }
        argument::check_all(node.source, &arguments, room)?;
        Ok(Kernel {
            code: match code.key {
                "cubin" => CodeOrigin::File {
                    folder: folder.to_owned(),
                    name: code.text()?.to_owned(),
                },
                "source" => CodeOrigin::Source(recipe(node, code, folder)?),
                _ => CodeOrigin::Builtin(
                    code.choice(
                        &builtin::KERNELS
                            .each_ref()
                            .map(|kernels| (kernels.folder, kernels)),
                    )?,
                ),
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
            cluster: node.read("cluster", cluster)?,
            parameters,
            arguments,
            recorded: None,
            spans: Spans {
                code: code.span(),
                name: name.span(),
                grid: grid.span(),
                block: block.span(),
                cluster: node.get("cluster").unwrap_or(name).span(),
                arguments: node.get("args").unwrap_or(node).span(),
            },
        })
    }
}

fn list<'a>(node: Node<'a>, key: &'a str) -> Vec<Node<'a>> {
    node.get(key).map(Node::items).unwrap_or_default()
}

fn recipe(node: Node<'_>, source: Node<'_>, folder: &Path) -> Result<Recipe> {
    let mut recipe = Recipe::new(folder.join(source.text()?))
        .ok_or_else(|| source.expected("a .cu or .ptx file; for compiled code, use `cubin`"))?;
    if let Some(compiler) = node.get("compiler") {
        let tools: Vec<_> = recipe
            .tools
            .iter()
            .map(|&tool| (tool.name(), tool))
            .collect();
        recipe.tools = vec![compiler.choice(&tools)?];
    }
    for flag in list(node, "flags") {
        compile::check_flag(flag.text()?).map_err(|cause| flag.error(cause))?;
        recipe.flags.push(flag.text()?.to_owned());
    }
    for include in list(node, "include") {
        recipe.include.push(folder.join(include.text()?));
    }
    Ok(recipe)
}

fn cluster(node: Node<'_>) -> Result<[u32; 3]> {
    let sizes = dimensions(node, [MAX_CLUSTER; 3])?;
    if sizes.iter().product::<u32>() > MAX_CLUSTER {
        return Err(node.error(format!("a cluster has at most {MAX_CLUSTER} blocks")));
    }
    Ok(sizes)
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
