//! The command line. Each command is one file, with its `Args` and a `run(args, json)`.

mod audit;
mod capture;
mod compare;
mod completions;
mod diff;
mod doctor;
mod explain;
mod extract;
mod filter;
mod help;
mod init;
mod merge;
mod options;
pub mod output;
mod patch;
mod pool;
mod probe;
mod progress;
mod publish;
mod replicate;
mod report;
mod run;
mod scan;
mod schema;
mod search;
mod shrink;
mod signals;
pub mod summary;
mod trace;
mod worker;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use flipper_base::error::{Error, Exit, Result};

use crate::cli::output::CommandFailure;

/// Flip bits in NVIDIA machine code and test for a runtime effect.
#[derive(Parser)]
#[command(name = "flipper", version, max_term_width = 100)]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print every row, reason and limit, and not just a summary
    #[arg(long, short, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run experiments: test a kernel beside its mutants, which are its patched copies
    Run(run::Args),
    /// Write an experiment file for a kernel, from source, a cubin or Triton's cache
    Init(init::Args),
    /// Record a program's kernel launches, as experiments for `run` and `audit`
    Capture(capture::Args),
    /// Test each claim of the warp-divergence study on this GPU
    Replicate(replicate::Args),
    /// Look for a generated kernel in which flipping a barrier's class makes a difference
    Search(search::Args),
    /// Find which of a mutant's sites cause its effect
    Shrink(shrink::Args),
    /// Show a warp splitting and rejoining in the CPU model, the original beside a mutant
    Trace(trace::Args),
    /// Summarise a bundle, the folder that a run leaves, and write its page again
    Report(report::Args),
    /// Write a mutant's cubin out of a bundle
    Extract(extract::Args),
    /// Join the shards of a large run into one bundle
    Merge(merge::Args),
    /// Test a driver and its compiler, and report what changed since an earlier audit
    Audit(audit::Args),
    /// Report what changed between two or more runs
    Compare(compare::Args),
    /// Join replications, searches and audits from many GPUs into one page
    Pool(pool::Args),
    /// Copy a bundle without its GPU's UUID, host and user names, and paths
    Publish(publish::Args),
    /// List and count the control instructions in a cubin, fatbin, library or archive
    Scan(scan::Args),
    /// Show why each convergence barrier has its class
    Explain(explain::Args),
    /// Write a copy of a file with chosen instructions changed
    Patch(patch::Args),
    /// Show the instructions and fields in which two files differ
    Diff(diff::Args),
    /// Map what each bit of an encoding means to the installed nvdisasm
    Probe(probe::Args),
    /// Show what driver, GPUs and tools were found, and what can run
    Doctor(doctor::Args),
    /// Print the JSON Schema of experiment files, for editors
    Schema,
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Serve a supervisor's requests to the GPU
    #[command(hide = true)]
    Worker(worker::Args),
}

fn dispatch(cli: Cli) -> Result<Exit> {
    output::set_verbose(cli.verbose);
    let json = cli.json;
    match cli.command {
        Command::Run(args) => run::run(args, json),
        Command::Init(args) => init::run(args, json),
        Command::Capture(args) => capture::run(args, json),
        Command::Replicate(args) => replicate::run(args, json),
        Command::Search(args) => search::run(args, json),
        Command::Shrink(args) => shrink::run(args, json),
        Command::Trace(args) => trace::run(args, json),
        Command::Report(args) => report::run(args, json),
        Command::Extract(args) => extract::run(args, json),
        Command::Merge(args) => merge::run(args, json),
        Command::Audit(args) => audit::run(args, json),
        Command::Compare(args) => compare::run(args, json),
        Command::Pool(args) => pool::run(args, json),
        Command::Publish(args) => publish::run(args, json),
        Command::Doctor(args) => doctor::run(args, json),
        Command::Scan(args) => scan::run(args, json),
        Command::Explain(args) => explain::run(args, json),
        Command::Patch(args) => patch::run(args, json),
        Command::Diff(args) => diff::run(args, json),
        Command::Probe(args) => probe::run(args, json),
        Command::Schema => schema::run(),
        Command::Completions(args) => completions::run(args, json),
        Command::Worker(args) => worker::run(args),
    }
}

fn parse_and_run() -> anyhow::Result<Exit> {
    let matches = help::grouped(Cli::command()).try_get_matches();
    match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => {
            // A worker is its supervisor's to clean up after.
            if !matches!(cli.command, Command::Worker(_)) {
                signals::catch()?;
            }
            Ok(dispatch(cli)?)
        }
        Err(error) if error.use_stderr() => Err(error.into()),
        // It is the help or the version.
        Err(answer) => {
            let _ = answer.print();
            Ok(Exit::Done)
        }
    }
}

/// Tells of an error on stderr, and gives it as `--json` does.
fn tell(error: anyhow::Error) -> CommandFailure {
    let text = error.to_string();
    if error.is::<clap::Error>() {
        output::note(text.trim_end());
        let message = text.trim_start_matches("error: ").trim_end().to_owned();
        let exit = Exit::Usage;
        return CommandFailure { message, exit };
    }
    output::note(format_args!("error: {text}"));
    let own = error.downcast_ref::<Error>();
    CommandFailure {
        message: text,
        exit: own.map_or(Exit::Failed, |error| error.exit),
    }
}

/// Runs the `flipper` command with this process's arguments.
pub fn main() -> ExitCode {
    if log::set_logger(&output::Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    // Clap cannot say so for a command line that it refuses.
    let mut flags = std::env::args_os().skip(1).take_while(|word| word != "--");
    let json = flags.any(|word| word == "--json");
    let outcome = parse_and_run().map_err(tell);
    let printed = output::finish_json(outcome.as_ref().err().filter(|_| json));
    let outcome =
        outcome.and_then(|exit| printed.map(|()| exit).map_err(|error| tell(error.into())));
    signals::end_if_caught();
    ExitCode::from(outcome.unwrap_or_else(|failure| failure.exit) as u8)
}
