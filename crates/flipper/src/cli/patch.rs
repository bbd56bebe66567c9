//! `flipper patch`: write a patched copy of a file.

use std::path::PathBuf;

use crate::cli::filter::FilterArgs;
use crate::cli::output;
use crate::code::Input;
use crate::code::diff::describe;
use crate::code::edit::Edit;
use crate::code::filter::Filter;
use crate::code::patch::{Patch, Report};
use crate::code::select;
use crate::types::error::{Error, Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, fatbin, object, shared library, executable or archive; it is never changed
    file: PathBuf,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    edit: EditArgs,
    /// Where to write the copy
    #[arg(short, long, value_name = "OUT")]
    out: PathBuf,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct EditArgs {
    /// Give fields new values, such as class=reliable
    #[arg(long, value_name = "K=V,...", value_parser = set)]
    set: Option<Edit>,
    /// Invert bits, such as 72,73
    #[arg(long, value_name = "BITS", value_parser = flip)]
    flip: Option<Edit>,
    /// Add to numeric fields, such as stall=2
    #[arg(long, value_name = "K=N,...", value_parser = add)]
    add: Option<Edit>,
    /// Switch syncs off: a BAR, a WARPSYNC, or the whole region of a convergence barrier
    #[arg(long)]
    off: bool,
}

impl EditArgs {
    pub fn edit(self) -> Option<Edit> {
        let off = self.off.then_some(Edit::Off);
        self.set.or(self.flip).or(self.add).or(off)
    }
}

fn set(text: &str) -> Result<Edit, String> {
    select::pairs(text).map(Edit::Set)
}

fn flip(text: &str) -> Result<Edit, String> {
    Edit::flip(
        text.split(',')
            .map(integer)
            .collect::<Result<Vec<_>, _>>()?,
    )
}

fn add(text: &str) -> Result<Edit, String> {
    let amounts = select::pairs(text)?.into_iter();
    let amounts = amounts.map(|(name, amount)| Ok((name, integer(&amount)?)));
    amounts.collect::<Result<_, _>>().map(Edit::Add)
}

fn integer(text: &str) -> Result<i64, String> {
    text.trim()
        .parse()
        .map_err(|_| format!("`{text}` is not a whole number"))
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let edit = args.edit.edit().expect("clap requires one edit");
    let filter = Filter::from(args.filter);
    if !filter.picks_instructions() {
        return Err(Error::usage(
            "say which instructions to patch, with --select or --site",
        ));
    }
    let patch = Patch {
        filter: &filter,
        edit: &edit,
        evict_first: false,
        overwrite: args.force,
    };
    let report = patch.write(&Input::open(&args.file)?, &args.out)?;
    if json {
        output::json(&report)?;
    } else {
        output::line(format!(
            "{}{}Changed {} of {} selected instructions, and wrote {}",
            describe(&report.changes),
            rearrangements(&report),
            report.changes.len(),
            report.selected.len(),
            args.out.display()
        ))?;
    }
    for warning in &report.warnings {
        log::warn!("{warning}");
    }
    Ok(Exit::Done)
}

fn rearrangements(report: &Report) -> String {
    let kinds = [
        (
            &report.removed,
            "Removed",
            ", which the driver could have loaded instead",
        ),
        (&report.recompressed, "Recompressed", " to make room"),
        (&report.evicted, "Removed", " to make room"),
    ];
    let lines = kinds.into_iter().flat_map(|(entries, verb, why)| {
        entries
            .iter()
            .map(move |entry| format!("{verb} {entry}{why}\n"))
    });
    lines.collect()
}
