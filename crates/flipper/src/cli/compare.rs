//! `flipper compare`: what changed between bundles, with no GPU.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use flipper_base::error::{Exit, Result};
use serde::Serialize;

use crate::cli::{output, summary};
use crate::study::audit::{Comparison, Mix, Mixing, OpenedRun, history};

#[derive(clap::Args)]
pub struct Args {
    /// The bundle that the others are held against
    #[arg(value_name = "A")]
    baseline: PathBuf,
    /// Later bundles; several make a history
    #[arg(required = true, value_name = "B")]
    bundles: Vec<PathBuf>,
    /// Also write the comparison and its page to this new or empty folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    mixing: MixingArgs,
}

#[derive(clap::Args)]
pub struct MixingArgs {
    /// Compare bundles that differ in these ways, and label the result [alone: in any way]
    #[arg(long, value_parser = mix(), value_name = "WHAT", value_delimiter = ',', num_args = 0..,
          require_equals = true, default_missing_values = ["gpus", "cubins", "backends"])]
    pub allow_mixed: Vec<Mix>,
}

fn mix() -> impl TypedValueParser<Value = Mix> {
    PossibleValuesParser::new([
        PossibleValue::new("gpus").help("Another card, of the same model or not"),
        PossibleValue::new("cubins").help("The same kernel and launch from another cubin"),
        PossibleValue::new("backends").help("The model's predictions and hardware results"),
    ])
    .try_map(|name| name.parse::<Mix>())
}

#[derive(Serialize)]
struct Printed<'a> {
    exit: Exit,
    bundles: &'a [OpenedRun],
    comparisons: &'a [Comparison],
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let folders = [&args.baseline].into_iter().chain(&args.bundles);
    let bundles = &folders
        .map(|folder| OpenedRun::open(folder))
        .collect::<Result<Vec<_>>>()?;
    let mixing = Mixing(args.mixing.allow_mixed);
    let history = history::of(&Vec::from_iter(bundles), &mixing)?;
    let (exit, comparisons) = (history.exit, &history.comparisons);
    args.out
        .iter()
        .try_for_each(|out| history::write(&history, out))?;
    if json {
        let printed = Printed {
            exit,
            bundles,
            comparisons,
        };
        return output::json(&printed).map(|()| exit);
    }
    let document = flipper_report::comparison::document(&history);
    match &args.out {
        Some(out) => summary::show(document, out),
        None => output::show(&document),
    }?;
    Ok(exit)
}
