//! `flipper publish`: a copy of a bundle that says nothing of whose it is.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use flipper_base::error::{Exit, Result};
use flipper_store::publish::{PublishRequest, Remaining};

use super::output::{self, line};
use crate::study::publish::publish;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a run, a replication, an audit, a search, a comparison or a pool
    #[arg(value_name = "DIR")]
    bundle: PathBuf,
    /// Write the copy to this new or empty folder; nothing is uploaded
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Take this word out too, such as another host's name; may be repeated
    #[arg(long, value_name = "WORD", value_parser = NonEmptyStringValueParser::new())]
    hide: Vec<String>,
    /// Make the copy even if its code or data still holds a name or a path
    #[arg(long)]
    allow_remaining: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let published = publish(&PublishRequest {
        source: &args.bundle,
        out: &args.out,
        words: &args.hide,
        allows_remaining: args.allow_remaining,
    })?;
    for Remaining { file, words } in &published.remaining {
        let words = words.join(", ");
        log::warn!("{file} still holds {words}");
    }
    if json {
        return output::json(&published).map(|()| Exit::Done);
    }
    line(format!("Copy: {}", published.out))?;
    for (label, list) in [
        ("In place of each UUID", &published.cards),
        ("Left out", &published.left_out),
    ] {
        if !list.is_empty() {
            line(format!("{label}: {}", list.join(", ")))?;
        }
    }
    line("The copy still holds your kernels, their outputs and your experiment's text.")?;
    Ok(Exit::Done)
}
