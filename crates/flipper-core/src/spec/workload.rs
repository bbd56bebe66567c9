//! An experiment file with a `[workload]` table.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use flipper_base::error::{Error, Result};
use flipper_code::names::Pattern;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use toml::de::DeValue;

use crate::buffer::Tolerance;
use crate::spec::{self, FileText, Margin, Measure, Mutation, Node, Scope};

/// The name of the program's standard output among what is compared.
pub const STDOUT: &str = "stdout";
/// Stands in the command for a run's own empty folder.
pub const OUT: &str = "{out}";
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BUDGET: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_TOGETHER: usize = 64;
/// Each is a copy of the libraries.
const MAX_MUTATIONS: usize = 64;

pub struct Workload {
    pub source: FileText,
    pub name: String,
    /// The experiment file's folder, where commands run.
    pub folder: PathBuf,
    pub command: Vec<String>,
    /// A command that prints the folder that `libraries` are relative to.
    pub locate: Option<Vec<String>>,
    pub libraries: Vec<String>,
    pub compare: Vec<Output>,
    /// Finds the times in stdout. `None` is the wall clock.
    pub pattern: Option<Regex>,
    pub unit: String,
    /// How many runs start at once and then take turns.
    pub together: Option<usize>,
    pub budget: Duration,
    pub timeout: Duration,
    pub margin_percent: f64,
    pub seed: u64,
    pub wrong_one_in: Option<u64>,
    /// Each with the kernels that it patches.
    pub mutations: Vec<(Mutation, Vec<Pattern>)>,
}

/// Stdout, or a file in a run's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub tolerance: Option<Tolerance>,
}

impl Workload {
    pub(super) fn read(source: &FileText, path: &Path) -> Result<Workload> {
        let document = source.parse()?;
        let root = Node {
            source,
            key: "the file",
            value: &document,
        };
        root.one_of(&["workload", "kernel"])?;
        root.table(&["name", "workload", "measure", "mutation"])?;
        let table = root.require("workload")?.table(&[
            "command",
            "locate",
            "libraries",
            "kernels",
            "compare",
            "time",
            "together",
            "budget",
        ])?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let file = std::path::absolute(path).map_err(|error| Error::file(path, error))?;
        let measure = root.read("measure", Measure::read)?.unwrap_or_default();
        let Margin::Percent(margin_percent) = measure.margin else {
            let margin = root.require("measure")?.require("margin")?;
            return Err(margin.expected("like { percent = 1 } for a workload"));
        };
        let timeout = root.get("measure").and_then(|node| node.get("timeout"));
        let (pattern, unit) = table.read("time", time)?.unwrap_or((None, WALL_UNIT));
        let kernels = table.read("kernels", patterns)?.unwrap_or_default();
        let mutations = root.get("mutation").map(Node::items).unwrap_or_default();
        if let Some(extra) = mutations.get(MAX_MUTATIONS) {
            return Err(extra.error(format!("a workload has at most {MAX_MUTATIONS} mutations")));
        }
        let command = words(table.require("command")?)?;
        let has_folder = command.iter().any(|word| word.contains(OUT));
        Ok(Workload {
            source: source.clone(),
            name: root.read("name", Node::text)?.unwrap_or(&stem).to_owned(),
            folder: file.parent().unwrap_or(&file).to_owned(),
            command,
            locate: table.read("locate", words)?,
            libraries: each(table.require("libraries")?, |node| {
                Ok(node.text()?.to_owned())
            })?,
            compare: each(table.require("compare")?, |node| output(node, has_folder))?,
            pattern,
            unit: unit.to_owned(),
            together: table.read("together", |node| node.integer(1..=MAX_TOGETHER))?,
            budget: budget(table.require("budget")?)?,
            timeout: timeout.map_or(TIMEOUT, |_| measure.timeout),
            margin_percent,
            seed: measure.seed,
            wrong_one_in: measure.wrong_one_in,
            mutations: mutations
                .into_iter()
                .map(|node| mutation(node, &kernels))
                .collect::<Result<_>>()?,
        })
    }
}

fn each<'a, T>(node: Node<'a>, read: impl Fn(Node<'a>) -> Result<T>) -> Result<Vec<T>> {
    node.some_items()?.into_iter().map(read).collect()
}

pub(super) fn words(node: Node<'_>) -> Result<Vec<String>> {
    let wrong = |node: Node<'_>| {
        node.expected("a list of strings, like [\"python3\", \"infer.py\"]; no shell reads it")
    };
    node.value.get_ref().as_array().ok_or_else(|| wrong(node))?;
    each(node, |word| {
        let text = word.value.get_ref().as_str();
        text.map(str::to_owned).ok_or_else(|| wrong(word))
    })
}

fn patterns(node: Node<'_>) -> Result<Vec<Pattern>> {
    each(node, |node| {
        node.text()?.parse().map_err(|cause| node.error(cause))
    })
}

fn output(node: Node<'_>, has_folder: bool) -> Result<Output> {
    let (name, tolerance) = match node.text() {
        Ok(name) => (name, None),
        Err(_) => (
            node.table(&["file", "tolerance"])?
                .require("file")?
                .text()?,
            node.read("tolerance", spec::read_tolerance)?,
        ),
    };
    let is_inside = |part| matches!(part, Component::Normal(_));
    if name != STDOUT && !(has_folder && Path::new(name).components().all(is_inside)) {
        return Err(node.error(format!(
            "a compared file must lie inside {OUT}, which the command must name"
        )));
    }
    if tolerance.is_some() && !name.ends_with(".npy") {
        return Err(node.error("only a .npy file can have a tolerance"));
    }
    Ok(Output {
        name: name.to_owned(),
        tolerance,
    })
}

const WALL_UNIT: &str = "ms";

fn time(node: Node<'_>) -> Result<(Option<Regex>, &str)> {
    match node.text() {
        Ok("wall") => return Ok((None, WALL_UNIT)),
        Ok(_) => return Err(node.expected("\"wall\", or a table with `pattern` and `unit`")),
        Err(_) => node.table(&["pattern", "unit"])?,
    };
    let pattern = node.require("pattern")?;
    let regex = RegexBuilder::new(pattern.text()?).multi_line(true).build();
    let regex = regex.map_err(|cause| pattern.error(cause))?;
    if regex.captures_len() != 2 {
        return Err(pattern.expected("a regular expression with one group, around the time"));
    }
    Ok((Some(regex), node.require("unit")?.text()?))
}

fn budget(node: Node<'_>) -> Result<Duration> {
    let budget = node.text().ok().map(humantime::parse_duration);
    budget
        .and_then(Result::ok)
        .filter(|budget| !budget.is_zero() && *budget <= MAX_BUDGET)
        .ok_or_else(|| node.expected("a time of up to 30 days, like \"10m\""))
}

/// A kernel's mutation, which may also name its own `kernels`.
fn mutation(node: Node<'_>, kernels: &[Pattern]) -> Result<(Mutation, Vec<Pattern>)> {
    let mut rest = node.value.clone();
    if let DeValue::Table(table) = rest.get_mut() {
        table.remove("kernels");
    }
    let mutation = Mutation::read(Node {
        value: &rest,
        ..node
    })?;
    if mutation.scope != Scope::All || mutation.is_one_of_bits {
        return Err(node.require("scope")?.expected("\"all\" for a workload"));
    }
    let own = node.read("kernels", patterns)?;
    Ok((mutation, own.unwrap_or_else(|| kernels.to_vec())))
}
