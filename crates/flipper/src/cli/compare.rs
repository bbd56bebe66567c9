//! `flipper compare`: what changed between bundles, with no GPU.

use std::path::PathBuf;

use serde::Serialize;

use crate::cli::output;
use crate::study::audit::{self, Comparison, Mixing, Reading, text};
use crate::types::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// The bundle that the others are held against
    #[arg(value_name = "A")]
    baseline: PathBuf,
    /// Later bundles; several make a history
    #[arg(required = true, value_name = "B")]
    bundles: Vec<PathBuf>,
    #[command(flatten)]
    mixing: Mixing,
}

#[derive(Serialize)]
struct History<'a> {
    exit: Exit,
    bundles: &'a [Reading],
    comparisons: &'a [Comparison],
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let folders = [&args.baseline].into_iter().chain(&args.bundles);
    let bundles = &folders
        .map(|folder| Reading::open(folder))
        .collect::<Result<Vec<_>>>()?;
    let compare = |later| audit::compare([&bundles[0], later], &args.mixing);
    let comparisons = &bundles[1..]
        .iter()
        .map(compare)
        .collect::<Result<Vec<_>>>()?;
    let met = |exit: &Exit| {
        comparisons
            .iter()
            .any(|comparison| comparison.exit == *exit)
    };
    let gravest = [Exit::Void, Exit::Contradicted, Exit::Inconclusive]
        .into_iter()
        .find(met);
    let exit = gravest.unwrap_or(Exit::Done);
    match &comparisons[..] {
        _ if json => output::json(&History {
            exit,
            bundles,
            comparisons,
        }),
        [only] => text::comparison(only),
        _ => text::history(bundles, comparisons),
    }?;
    Ok(exit)
}
