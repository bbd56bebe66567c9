//! `flipper patch`: write a patched copy of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::text::count;
use flipper_code::Input;
use flipper_code::diff::{ChangedWord, describe};
use flipper_code::edit::{self, Edit};
use flipper_code::filter::Filter;
use flipper_code::patch::{PatchRequest, Report};
use flipper_code::{listing, select};

use crate::cli::filter::FilterArgs;
use crate::cli::output;

/// More changed instructions than this are summed up, as are more than so many moved entries.
const CHANGES_LISTED: usize = 100;
const ENTRIES_LISTED: usize = 10;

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
    /// List every change, however many there are
    #[arg(long = "changes")]
    list: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct EditArgs {
    /// Give fields new values, such as class=reliable
    #[arg(long, value_name = "K=V,...", value_parser = set)]
    set: Option<Edit>,
    /// Invert bits, such as 72,73 or 105-108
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
    Edit::flip(edit::bit_numbers(text)?)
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
    let patch = PatchRequest {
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
            match args.list || report.changes.len() <= CHANGES_LISTED {
                true => describe(&report.changes),
                false => summary(&report.changes),
            },
            rearrangements(&report, args.list),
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

/// How many instructions of each kind became what.
fn summary(changes: &[ChangedWord]) -> String {
    let mut kinds = BTreeMap::<_, usize>::new();
    for change in changes {
        let [before, after] =
            [&change.before, &change.after].map(|instruction| listing::mnemonic(&instruction.text));
        let fields = Vec::from_iter(change.fields.iter().map(|change| change.field)).join(", ");
        *kinds
            .entry((&change.function.target, before, after, fields))
            .or_default() += 1;
    }
    let mut table = output::table(&["target", "before", "after", "fields", "changed"]);
    for ((target, before, after, fields), number) in kinds {
        table.add_row([target, before, after, &fields, &number.to_string()]);
    }
    let functions =
        BTreeSet::from_iter(changes.iter().map(|word| (word.id.cubin, word.id.section)));
    let cubins = BTreeSet::from_iter(functions.iter().map(|place| place.0));
    format!(
        "{}\nIn {} of {}; --changes and --json list every one\n",
        table.trim_fmt(),
        count(functions.len(), "function"),
        count(cubins.len(), "cubin")
    )
}

fn rearrangements(report: &Report, list: bool) -> String {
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
        let named = match list || entries.len() <= ENTRIES_LISTED {
            true => entries.clone(),
            false => vec![format!("{} entries, such as {}", entries.len(), entries[0])],
        };
        named
            .into_iter()
            .map(move |entry| format!("{verb} {entry}{why}\n"))
    });
    lines.collect()
}
