//! `flipper search`: generated kernels, each with its classes flipped or with an edit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use flipper_base::error::{Error, Exit, Result};
use flipper_code::select::Selector;
use flipper_core::plan::Shard;

use super::options::{CampaignOptions, Options};
use super::patch::EditArgs;
use super::{output, summary};
use crate::study::audit::SecondSeries;
use crate::study::search::compiler::Maker;
use crate::study::search::{Changes, Search, expressions};

const PROGRAMS: u64 = 1000;
const SHRINK_TIME: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
#[command(
    mut_arg("out", |arg| arg.help("Write to this new or empty folder [default: flipper-runs/TIME]")),
    mut_arg("seed", |arg| arg.help("Search this seed's programs [default: 0]")),
    mut_arg("device", |arg| arg.help("Use this GPU [default: 0]")),
    mut_arg("arch", |arg| arg.help("Compile for this architecture [default: the GPU's, or sm_120]")),
    mut_group("EditArgs", |group| group.required(false)),
)]
pub struct Args {
    /// Search the first N programs [default: 1000, or with --time no limit]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    programs: Option<u64>,
    /// Stop after about this long, such as 90s or 10min; a bare number is seconds
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    time: Option<Duration>,
    /// Edit the instructions that meet these conditions, and not the classes: family, opcode, class, matches, holds, lacks
    #[arg(long, value_name = "K=V,...")]
    select: Option<Selector>,
    #[command(flatten)]
    edit: EditArgs,
    /// Go on after a finding
    #[arg(long)]
    keep_going: bool,
    /// Which programs to search [default: control-flow, or with a compiler's path expressions]
    #[arg(long, value_enum, ignore_case = true)]
    series: Option<Programs>,
    /// What compiles them: driver, ptxas, or the path of a driver's compiler library, its folder or a ptxas [default: the driver, or with no GPU ptxas]
    #[arg(long, value_name = "PATH")]
    compiler: Option<PathBuf>,
    /// Go on with the search at --out, or start it
    #[arg(long, requires = "out")]
    resume: bool,
    /// Search only every N-th program, starting with number I
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Programs {
    /// Divergent branches, whose barriers are changed
    ControlFlow,
    /// Arithmetic, which looks for a compiler's bugs
    Expressions,
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let named =
        || humantime::parse_duration(&text.to_lowercase()).map_err(|error| error.to_string());
    seconds.map_or_else(named, Ok)
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let changes = match (args.select, args.edit.edit()) {
        (None, None) => Changes::Classes,
        (Some(selector), Some(edit)) => Changes::Edit(selector.into(), edit),
        _ => {
            return Err(Error::usage(
                "an edit takes --select, and one of --set, --flip and --add",
            ));
        }
    };
    let mut request = args.options.request(CampaignOptions::default());
    request.resume = args.resume;
    let seed = request.settings.seed.take().unwrap_or_default();
    let programs = args.programs.or(args.time.is_none().then_some(PROGRAMS));
    let is_word = |word| {
        (args.compiler.as_ref()).is_some_and(|path| path.as_os_str().eq_ignore_ascii_case(word))
    };
    let file = args.compiler.clone().filter(|_| !is_word("driver"));
    let has_mutants = !matches!(changes, Changes::Classes) || request.settings.meaning.is_some();
    let is_compiler_search = match args.series {
        Some(series) => series == Programs::Expressions,
        None => file.is_some() && !is_word("ptxas") && !has_mutants,
    };
    if is_compiler_search {
        if has_mutants {
            return Err(Error::usage(
                "the series of expressions takes no edit and no --meaning",
            ));
        }
        let series = SecondSeries {
            compiler: file,
            targets: Vec::from_iter(request.settings.arch),
            seed,
            shard: args.shard,
            programs,
            time: args.time,
        };
        return super::audit::show(&expressions::run(series, request)?, json);
    }
    let search = Search {
        seed,
        programs,
        time: args.time,
        shrink_time: SHRINK_TIME,
        shard: args.shard,
        changes,
        maker: file
            .map(Maker::File)
            .or(is_word("driver").then_some(Maker::Driver)),
        keep_going: args.keep_going,
    };
    let outcome = search.run(request)?;
    let folder = Path::new(&outcome.folder);
    match json {
        true => output::json(&outcome),
        false => summary::show(flipper_report::search::document(&outcome, folder), folder),
    }?;
    Ok(outcome.exit)
}
