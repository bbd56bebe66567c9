//! `flipper completions`: a completion script for a shell.

use clap::CommandFactory;
use clap_complete::Shell;
use flipper_base::error::{Exit, Result};

use super::Cli;
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "flipper", &mut script);
    output::document(json, "script", String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Done)
}
