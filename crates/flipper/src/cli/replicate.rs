//! `flipper replicate`: the study's claims, tested on the GPU at hand.

use std::path::PathBuf;

use flipper_sass::Target;

use super::options::{Options, Scale};
use crate::cli::output;
use crate::report;
use crate::spec::Experiments;
use crate::study::campaign::Campaign;
use crate::study::replicate::{self, Census, Scorecard};
use crate::types::error::{Exit, Result};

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
    /// Also give a BSSY and its BSYNC different classes, which might hang a Blackwell GPU
    #[arg(long)]
    mismatched: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let request = args.options.request(Scale::default());
    let arch = request.settings.arch;
    let mut specs = replicate::specs(&args.only, args.mismatched)?;
    let mut campaign = Campaign::open(request)?;
    let census = Census::take(&args.libraries)?;
    if let Some(target) = arch.or(campaign
        .engine
        .device()
        .map(|device| Target::new(device.sm)))
    {
        replicate::keep_built(&mut specs, target);
    }
    let finished = campaign.run(Experiments::Kernels(specs))?;
    drop(campaign);
    let scorecard = Scorecard::new(&finished, census)?;
    scorecard.write(&finished.folder)?;
    // Again, now that there is a scorecard to show.
    report::write_or_warn(&finished.folder, &finished.plan, &finished.results);
    if json {
        output::json(&scorecard)?;
        scorecard.notes.iter().for_each(|note| eprintln!("{note}"));
    } else {
        scorecard.print()?;
    }
    Ok(finished.results.exit)
}
