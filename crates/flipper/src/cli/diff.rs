//! `flipper diff`: which instructions and fields differ between two files.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_base::text::printable;
use flipper_code::Input;
use flipper_code::diff::{describe, diff};
use flipper_code::filter::Filter;
use flipper_sass::Target;
use serde_json::json;

use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, or any file that holds cubins
    a: PathBuf,
    /// The file to compare it with
    b: PathBuf,
    /// Only the code for this architecture
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let (a, b) = (Input::open(&args.a)?, Input::open(&args.b)?);
    let filter = Filter {
        arch: args.arch,
        ..Filter::default()
    };
    filter.require_cubin(&a)?;
    filter.require_cubin(&b)?;
    let diff = diff(&a, &b, args.arch)?;
    let identical = diff.changes.is_empty() && diff.other.is_empty();
    if json {
        output::json(
            &json!({ "identical": identical, "changes": diff.changes, "other": diff.other }),
        )?;
    } else if identical {
        output::line("The GPU code is identical.")?;
    } else {
        let other: String = diff
            .other
            .iter()
            .map(|line| printable(line) + "\n")
            .collect();
        let (changes, count) = (describe(&diff.changes), diff.changes.len());
        output::line(format!("{changes}{other}Instructions that differ: {count}"))?;
    }
    Ok(Exit::Done)
}
