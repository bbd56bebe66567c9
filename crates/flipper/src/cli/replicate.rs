//! `flipper replicate`: the study's claims, tested on the GPU at hand.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_report::run::RunReport;

use super::options::{CampaignOptions, Options};
use super::{output, summary};
use crate::study::replicate::{Replicated, Replication};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Take the census over this library or fatbin, not flipper's kernels; may be repeated
    #[arg(long = "library", value_name = "FILE")]
    libraries: Vec<PathBuf>,
    /// Run only these built-in experiments, such as cost-laws,occupancy
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// End with a search of this many generated programs [default: 200 or 3 s of them; with --only, none]
    #[arg(long, value_name = "N")]
    programs: Option<u64>,
    /// Also give a BSSY and its BSYNC different classes, which might hang a Blackwell GPU
    #[arg(long)]
    mismatched: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let replication = Replication {
        only: args.only,
        programs: args.programs,
        mismatched: args.mismatched,
        libraries: args.libraries,
    };
    let request = args.options.request(CampaignOptions::default());
    let Replicated {
        scorecard,
        finished,
    } = replication.run(request)?;
    if json {
        output::json(&scorecard)?;
        scorecard.notes.iter().for_each(output::note);
    } else {
        let folder = &finished.folder;
        let run = RunReport::new(folder, &finished.plan, &finished.results);
        summary::show(
            flipper_report::replication::document(&run, &scorecard, folder),
            folder,
        )?;
    }
    Ok(scorecard.exit)
}
