//! `flipper trace`: a warp splitting and rejoining in the model, the original beside a mutant.

use std::collections::BTreeMap;
use std::path::PathBuf;

use comfy_table::ContentArrangement;
use flipper_base::error::{Exit, Result};
use flipper_core::judge::record::Ending;
use flipper_model::{Meaning, Schedule};
use flipper_sass::Target;

use crate::cli::output::{self, line};
use crate::study::trace::{self, Stretch, Then, Trace, TraceRequest, side_by_side};

#[derive(clap::Args)]
pub struct Args {
    /// An experiment file, or builtin:NAME
    #[arg(value_name = "EXP.toml")]
    experiment: PathBuf,
    /// A mutant's number in the table of `run`, or a mutation's name [default: the first]
    #[arg(long, visible_alias = "mutation", value_name = "N|NAME")]
    mutant: Option<String>,
    /// The case of a sweep, counting from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    case: usize,
    /// Use the code for this architecture
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
    /// Follow a warp of this block, counting along x first
    #[arg(long, value_name = "N", default_value_t = 0)]
    block: u32,
    /// Follow this warp
    #[arg(long, value_name = "N", default_value_t = 0)]
    warp: u32,
    /// The order in which split lanes run
    #[arg(long, value_name = "NAME", default_value_t = Schedule::default(), value_parser = schedule)]
    schedule: Schedule,
    /// Suppose that the barrier classes mean this, such as holds-yielded or no-wait:reliable
    #[arg(long, value_name = "ID")]
    meaning: Option<Meaning>,
    /// Show at most so many stretches of each path
    #[arg(long, value_name = "N", default_value_t = 200)]
    limit: usize,
    /// Warp instructions that the model may spend on each launch
    #[arg(long, value_name = "N", default_value_t = 20_000_000)]
    model_budget: u64,
}

fn schedule(name: &str) -> Result<Schedule, String> {
    let found = Schedule::ALL
        .into_iter()
        .find(|schedule| schedule.to_string().eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        format!(
            "choose from {}",
            Schedule::ALL
                .map(|schedule| schedule.to_string())
                .join(", ")
        )
    })
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let trace = trace::run(&TraceRequest {
        experiment: args.experiment,
        case: args.case,
        mutant: args.mutant,
        arch: args.arch,
        block: args.block,
        warp: args.warp,
        schedule: args.schedule,
        meaning: args.meaning,
        limit: args.limit,
        model_budget: args.model_budget,
    })?;
    if json {
        output::json(&trace)?;
    } else {
        let meaning = args.meaning.map(|meaning| format!(", meaning `{meaning}`"));
        line(format!(
            "`{}` for {}: warp {} of block {} in the CPU model, schedule `{}`{}",
            trace.kernel,
            trace.target,
            args.warp,
            args.block,
            trace.schedule,
            meaning.unwrap_or_default()
        ))?;
        show(&trace)?;
    }
    Ok(Exit::Done)
}

/// The table has room for an instruction's own line. This gives the calls that it was inlined at.
fn inlined(trace: &Trace) -> Result<()> {
    let paths = [&trace.original].into_iter().chain(&trace.mutant);
    let stretches = paths.flat_map(|path| &path.stretches);
    let inlined = stretches.filter(|stretch| stretch.source.0.len() > 1);
    let sources = BTreeMap::from_iter(inlined.map(|stretch| (stretch.to, &stretch.source)));
    let lines = sources
        .iter()
        .map(|(at, source)| format!("{at:#x}: {source}\n"));
    match lines.collect::<String>() {
        text if text.is_empty() => Ok(()),
        text => line(text),
    }
}

fn show(trace: &Trace) -> Result<()> {
    for site in &trace.sites {
        line(format!(
            "* {:#x}: {} -> {}{}",
            site.offset,
            site.before_text,
            site.after_text,
            site.source.after("  ")
        ))?;
    }
    let cells = |stretch: Option<&Stretch>| {
        stretch.map_or([String::new(), String::new(), String::new()], |stretch| {
            let then = match stretch.then {
                Then::Split => "split at ",
                Then::Rejoin => "rejoin at ",
                Then::Switch if stretch.last.contains("SYNC") => "wait at ",
                Then::Switch | Then::End => "",
            };
            let star = if stretch.patched { " *" } else { "" };
            [
                stretch.picture(),
                format!("{:#x}-{:#x}{star}", stretch.from, stretch.to),
                format!(
                    "{then}{}{}",
                    stretch.last,
                    stretch
                        .source
                        .0
                        .iter()
                        .take(1)
                        .map(|frame| format!("  {frame}"))
                        .collect::<String>()
                ),
            ]
        })
    };
    let sides = 1 + usize::from(trace.mutant.is_some());
    let header = [
        "original",
        "runs",
        "then",
        "",
        trace.mutation.as_deref().unwrap_or_default(),
        "runs",
        "then",
    ];
    let mut table = output::table(&header[..4 * sides - 1]);
    table.set_content_arrangement(ContentArrangement::Disabled);
    let right = trace
        .mutant
        .as_ref()
        .map_or(&[][..], |path| &path.stretches);
    for [left, right] in side_by_side(&trace.original.stretches, right) {
        let mark = if left.map(Stretch::key) == right.map(Stretch::key) {
            " "
        } else {
            "≠"
        };
        table.add_row(
            cells(left)
                .into_iter()
                .chain([mark.to_owned()])
                .chain(cells(right))
                .take(4 * sides - 1),
        );
    }
    line(format!("\n{}\n", table.trim_fmt()))?;
    inlined(trace)?;
    for (name, path) in [
        ("original", Some(&trace.original)),
        ("mutant", trace.mutant.as_ref()),
    ] {
        let Some(path) = path else { continue };
        let cut = if path.cut {
            " Its path is cut short; see --limit."
        } else {
            ""
        };
        line(match &path.end {
            Ending::Finished => format!("The {name} finishes.{cut}"),
            Ending::Hang(cause) => format!("The {name} hangs: {cause}.{cut}"),
            Ending::Fault(cause) => format!("The {name} faults: {cause}.{cut}"),
            Ending::Unmodelled(cause) => format!("The {name} is unmodelled: {cause}.{cut}"),
        })?;
    }
    line("Lane 0 is on the left. This is the model's prediction, not a hardware result.")
}
