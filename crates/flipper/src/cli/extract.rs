//! `flipper extract`: one mutant's cubin, from a bundle's original and the patched words.

use std::path::PathBuf;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::file;
use flipper_store::bundle;

use super::output;

#[derive(clap::Args)]
pub struct Args {
    /// A bundle's folder
    #[arg(value_name = "DIR")]
    bundle: PathBuf,
    /// The mutant's number
    #[arg(value_name = "N")]
    mutant: usize,
    /// Write the cubin to this new file
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let bundle = bundle::open(&args.bundle)?;
    let (id, mutants) = (args.mutant, &bundle.plan.mutants);
    let absent = || format!("its plan has {} mutants, numbered from 0", mutants.len());
    let mutant = mutants.get(id);
    let mutant = mutant.ok_or_else(|| Error::usage(absent()).within(args.bundle.display()))?;
    file::create(&args.out, bundle.image(mutant)?)?;
    let out = args.out.display().to_string();
    match json {
        true => output::json(&serde_json::json!({
            "id": id, "mutation": mutant.mutation, "out": out, "sha256": mutant.sha256,
        })),
        false => output::line(format!(
            "Wrote mutant {id}, `{}`, to {out}",
            mutant.mutation
        )),
    }?;
    Ok(Exit::Done)
}
