//! `flipper trace`: a warp splitting and rejoining in the model, the original beside a mutant.

use std::path::PathBuf;

use comfy_table::ContentArrangement;
use flipper_model::{Meaning, Options, Schedule};
use flipper_sass::Target;
use serde::Serialize;

use crate::cli::output::{self, line};
use crate::engine::model::{Model, ending};
use crate::judge::record::Ending;
use crate::plan::{Backend, Mutant, Plan, Prepared, Settings, Site};
use crate::spec::Spec;
use crate::study::trace::{Stretch, Then, side_by_side, stretches};
use crate::types::error::{Error, Exit, Result, nearest};

const WARP: u32 = 32;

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

#[derive(Serialize)]
struct Trace<'a> {
    backend: Backend,
    target: String,
    schedule: String,
    meaning: Option<String>,
    mutation: Option<&'a str>,
    sites: &'a [Site],
    original: Path,
    mutant: Option<Path>,
}

#[derive(Serialize)]
struct Path {
    stretches: Vec<Stretch>,
    /// Whether `--limit` cut it short.
    cut: bool,
    end: Ending,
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
    let cases = Spec::load_all(&[&args.experiment])?;
    let last = cases.len() - 1;
    let spec = cases.into_iter().nth(args.case);
    let spec = spec.ok_or_else(|| Error::usage(format!("the experiment has cases 0 to {last}")))?;
    let blocks: u128 = spec
        .kernel
        .grid
        .iter()
        .map(|&size| u128::from(size))
        .product();
    let warps = spec.kernel.block.iter().product::<u32>().div_ceil(WARP);
    if u128::from(args.block) >= blocks || args.warp >= warps {
        return Err(Error::usage(format!(
            "the launch has blocks 0 to {} and warps 0 to {}",
            blocks - 1,
            warps - 1
        )));
    }
    let settings = Settings {
        arch: args.arch,
        meaning: args.meaning,
        ..Settings::default()
    };
    let prepared = Prepared::kernels(vec![spec], &settings, None)?;
    let subject = &prepared.kernel_subjects()[0];
    let mutant = choose(&prepared.plan, args.mutant.as_deref())?;

    let model = Model::new(subject, args.model_budget);
    let follow = |sites: &[Site]| -> Result<Path> {
        let image = subject.patched(sites);
        let trace = Some((args.block, args.warp));
        let options = Options {
            schedule: args.schedule,
            budget: args.model_budget,
            trace,
            ..Options::default()
        };
        let (run, _) = model.run(&model.program(&image)?, options);
        let stretches = stretches(
            &run.trace,
            &subject.table,
            subject.code(&image),
            sites,
            args.limit,
        );
        let cut = stretches.last().is_some_and(|last| last.then != Then::End);
        Ok(Path {
            stretches,
            cut,
            end: ending(run.end),
        })
    };
    let trace = Trace {
        backend: Backend::Model,
        target: subject.table.target().to_string(),
        schedule: args.schedule.to_string(),
        meaning: args.meaning.map(|it| it.to_string()),
        mutation: mutant.map(|mutant| mutant.mutation.as_str()),
        sites: mutant.map_or(&[], |mutant| &mutant.sites),
        original: follow(&[])?,
        mutant: mutant.map(|mutant| follow(&mutant.sites)).transpose()?,
    };
    if json {
        output::json(&trace)?;
    } else {
        let meaning = args.meaning.map(|it| format!(", meaning `{it}`"));
        line(format!(
            "`{}` for {}: warp {} of block {} in the CPU model, schedule `{}`{}",
            subject.spec.kernel.name,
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

fn choose<'a>(plan: &'a Plan, wanted: Option<&str>) -> Result<Option<&'a Mutant>> {
    let Some(wanted) = wanted else {
        return Ok(plan.applying(0).next());
    };
    let named = |mutant: &&Mutant| mutant.is_called(wanted);
    match plan
        .mutants
        .iter()
        .filter(named)
        .min_by_key(|mutant| mutant.skipped.is_some())
    {
        Some(Mutant {
            skipped: Some(why), ..
        }) => Err(Error::usage(format!(
            "`{wanted}` is skipped: {why}. Choose an --arch"
        ))),
        Some(mutant) => Ok(Some(mutant)),
        None => {
            let near = nearest(
                wanted,
                plan.mutants.iter().map(|mutant| mutant.mutation.as_str()),
            );
            let hint = near.map_or(String::new(), |near| format!("; did you mean `{near}`?"));
            Err(Error::usage(format!("there is no mutant `{wanted}`{hint}")))
        }
    }
}

fn show(trace: &Trace<'_>) -> Result<()> {
    for site in trace.sites {
        line(format!(
            "* {:#x}: {} -> {}",
            site.offset, site.before_text, site.after_text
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
                format!("{then}{}", stretch.last),
            ]
        })
    };
    let sides = 1 + usize::from(trace.mutant.is_some());
    let header = [
        "original",
        "runs",
        "then",
        "",
        trace.mutation.unwrap_or_default(),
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
