//! `flipper replicate`: the study's claims, tested on the GPU at hand.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_report::scorecard::{Answer, Counted, Margins, Scorecard, Widened};

use super::options::{Options, Scale};
use super::output::{self, line};
use super::summary;
use crate::study::replicate::Replication;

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
    let (scorecard, front, exit) = replication.run(args.options.request(Scale::default()))?;
    if json {
        output::json(&scorecard)?;
        scorecard.notes.iter().for_each(output::note);
    } else {
        summary::front(&front)?;
        show(&scorecard)?;
    }
    Ok(exit)
}

fn show(scorecard: &Scorecard) -> Result<()> {
    for claim in &scorecard.claims {
        line(format!("{:<13}{}", claim.standing(), claim.claim))?;
        details(&[
            ("study", &claim.study),
            ("ours", &claim.ours),
            ("note", &claim.note),
        ])?;
    }
    line("\nWhat a barrier's class might mean\n")?;
    for it in &scorecard.meanings {
        line(format!("{:<13}{}: {}", it.status, it.id, it.hypothesis))?;
        details(&[("mutants", &it.mutants()), ("note", &it.note)])?;
    }
    show_census(&scorecard.census)?;
    for Answer { question, answer } in &scorecard.answers {
        line(format!("{question}\n    {answer}"))?;
    }
    scorecard.margins.iter().try_for_each(show_margins)?;
    line(format!("\nBundle: {}", scorecard.bundle))?;
    summary::page(scorecard.bundle.as_ref())?;
    scorecard.notes.iter().try_for_each(line)
}

fn details(labelled: &[(&str, &str)]) -> Result<()> {
    let mut given = labelled.iter().filter(|(_, text)| !text.is_empty());
    given.try_for_each(|(label, text)| line(format!("{label:>18}: {text}")))
}

fn show_margins(margins: &Margins) -> Result<()> {
    line(format!("\n{}", margins.summary))?;
    if !margins.widened.is_empty() {
        let mut table = output::table(&Widened::TITLES);
        table.add_rows(margins.widened.iter().map(Widened::cells));
        line(format!("\n{}\n", table.trim_fmt()))?;
    }
    margins.advice.iter().try_for_each(line)
}

fn show_census(counted: &Counted) -> Result<()> {
    let mut table = output::table(&Counted::titles());
    table.add_rows(counted.rows());
    line(format!("\n{}\n", table.trim_fmt()))
}
