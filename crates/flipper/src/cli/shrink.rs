//! `flipper shrink`: which of a mutant's sites cause its effect.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_base::text::count;
use flipper_core::Verdict;
use flipper_core::plan::{Backend, Site};

use super::options::{Options, Scale};
use super::output::{self, line};
use crate::study::shrink::{self, Shrunk};

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, or builtin:NAME
    #[arg(required = true, value_name = "EXP.toml")]
    experiments: Vec<PathBuf>,
    /// The mutant's number, or its mutation's name [default: the only one]
    #[arg(long, value_name = "N|NAME")]
    mutant: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let request = args.options.request(Scale::default());
    let shrunk = shrink::run(&args.experiments, args.mutant.as_deref(), request)?;
    match json {
        true => output::json(&shrunk),
        false => show(&shrunk),
    }?;
    Ok(shrunk.exit)
}

fn show(shrunk: &Shrunk) -> Result<()> {
    let name = format!("Mutant {}, `{}`", shrunk.id, shrunk.mutation);
    let result = format!("{}: {}", shrunk.verdict.name(), shrunk.reason);
    let Some(bundle) = &shrunk.bundle else {
        let why = match shrunk.verdict {
            Verdict::Hang => "hung the GPU, so only --allow-unsafe shrinks it",
            _ => "shows no effect to shrink",
        };
        return line(format!("{name}, {why}.\n{result}"));
    };
    let (left, before) = (shrunk.sites.len(), count(shrunk.sites_before, "site"));
    line(format!(
        "{name}: {left} of its {before} left, after {} tried.\n",
        count(shrunk.tried, "subset")
    ))?;
    sites(&shrunk.sites)?;
    line(format!("\n{result}\n{}", shrunk.select))?;
    if shrunk.exit != Exit::Done {
        line("The whole test of those sites did not show the effect again.")?;
    }
    if shrunk.undecided > 0 {
        let subsets = count(shrunk.undecided, "subset");
        line(format!(
            "{subsets} had no clear result or might not end, so fewer sites may do."
        ))?;
    }
    if shrunk.backend == Backend::Model {
        line("This is the CPU model's prediction, not a hardware result.")?;
    }
    line(format!("Bundle: {bundle}"))
}

pub fn sites(sites: &[Site]) -> Result<()> {
    let each = |it: &Site| {
        line(format!(
            "  {:#06x}  {}  ->  {}{}",
            it.offset,
            it.before_text,
            it.after_text,
            it.source.after("  ")
        ))
    };
    sites.iter().try_for_each(each)
}
