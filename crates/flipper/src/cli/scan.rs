//! `flipper scan`: list and count the sites of a file.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use comfy_table::CellAlignment;
use flipper_base::error::{Error, Exit, Result};
use flipper_base::text::count;
use flipper_code::Input;
use flipper_code::filter::{Filter, undecided_warning};
use flipper_code::scan::{Census, Sites, Skipped, Tally, scan};
use flipper_cubin::Container;
use serde::ser::{Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::cli::filter::FilterArgs;
use crate::cli::output::{self, CommandFailure};

const SITE_COLUMNS: [&str; 12] = [
    "id", "target", "place", "kernel", "mangled", "offset", "mnemonic", "family", "text", "word",
    "illegal", "source",
];
/// How many illegal words are named on stderr.
const ILLEGAL_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, fatbin, object, shared library, executable or archive, or a folder or wheel of them
    file: PathBuf,
    #[command(flatten)]
    filter: FilterArgs,
    /// List each site, as --select, --site and --csv also do
    #[arg(long = "sites")]
    list: bool,
    /// Print only the counts
    #[arg(long, conflicts_with = "list")]
    census: bool,
    /// Print CSV
    #[arg(long)]
    csv: bool,
    /// Also search the file's ordinary data for GPU code, which cuobjdump does not
    #[arg(long)]
    deep: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Table,
    Json,
    Csv,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let format = match (json, args.csv) {
        (true, true) => return Err(Error::usage("choose one of --json and --csv")),
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => Format::Table,
    };
    let filter = &Filter::from(args.filter);
    let input = open(&args.file, filter, args.deep)?;
    let listing = !args.census && (args.list || args.csv || filter.picks_instructions());
    let (census, outcome) = match format {
        Format::Json if listing => stream_json(&input, filter)?,
        _ => print(&input, filter, format, listing)?,
    };
    for warning in warnings(&census) {
        output::note(warning);
    }
    let is_host_file = input
        .container
        .entries()
        .iter()
        .all(|entry| !entry.place.is_empty());
    if is_host_file && !input.is_searched {
        output::note(
            "note: as in cuobjdump, only the fatbin sections were read; --deep searches the rest",
        );
    }
    outcome.map(|()| Exit::Done)
}

/// Opens a file, a folder or a wheel, to be read only.
pub fn open<'a>(path: &'a Path, filter: &Filter, deep: bool) -> Result<Input<'a>> {
    if Container::is_collection(path) {
        let container = Container::open_collection(path, deep);
        Ok(Input {
            path,
            container: container.map_err(|error| Error::file(path, error))?,
            is_searched: deep,
        })
    } else if deep {
        Input::open(path)
    } else {
        Input::open_listed(path, filter)
    }
}

/// The counts, and whether the file had what was asked for.
type Scanned = (Census, Result<()>);

fn print(input: &Input<'_>, filter: &Filter, format: Format, listing: bool) -> Result<Scanned> {
    let mut listed = false;
    // Sites are printed as they are found, so that a library's millions are never held at once.
    let mut list = |sites: &Sites| match format {
        Format::Csv => print_csv(sites, !std::mem::replace(&mut listed, true)),
        _ => print_listing(sites),
    };
    let census = scan(input, filter, listing.then_some(&mut list))?;
    let outcome = require_sites(input, filter, &census);
    match format {
        Format::Json => output::json(&counts(&census))?,
        _ if outcome.is_err() => {}
        Format::Table => output::line(table(&census))?,
        Format::Csv if !listing => print_csv_census(&census)?,
        Format::Csv if !listed => output::csv([SITE_COLUMNS])?,
        Format::Csv => {}
    }
    Ok((census, outcome))
}

/// The list of sites, which scans the file while it is serialized.
struct SiteList<'a> {
    input: &'a Input<'a>,
    filter: &'a Filter,
    census: RefCell<Result<Census>>,
}

impl Serialize for SiteList<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        let mut add = |sites: &Sites| {
            sites.iter().try_for_each(|site| {
                // A raw value keeps each site on one line.
                let line = to_raw_value(&site).map_err(Error::failed)?;
                let added = list.serialize_element(&line);
                added.map_err(|error| Error::failed(error.to_string()))
            })
        };
        *self.census.borrow_mut() = scan(self.input, self.filter, Some(&mut add));
        list.end()
    }
}

fn stream_json(input: &Input<'_>, filter: &Filter) -> Result<Scanned> {
    output::json_stream(|stream| {
        let mut object = stream.serialize_map(None)?;
        let census = RefCell::new(Ok(Census::default()));
        let sites = SiteList {
            input,
            filter,
            census,
        };
        object.serialize_entry("sites", &sites)?;
        let scanned = sites.census.into_inner().map(|census| {
            let outcome = require_sites(input, filter, &census);
            (census, outcome)
        });
        if let Ok((census, _)) = &scanned {
            for (key, value) in counts(census) {
                object.serialize_entry(key, &value)?;
            }
        }
        if let Err(error) | Ok((_, Err(error))) = &scanned {
            let (message, exit) = (error.to_string(), error.exit);
            object.serialize_entry("error", &CommandFailure { message, exit })?;
        }
        SerializeMap::end(object).map(|()| scanned)
    })?
}

fn require_sites(input: &Input<'_>, filter: &Filter, census: &Census) -> Result<()> {
    filter.require_cubin(input)?;
    let tallies = || census.targets.values();
    let kernels = tallies().map(|tally| tally.functions).sum();
    if census.targets.is_empty() {
        Err(Error::file(input.path, "every cubin was skipped"))
    } else if (!filter.kernels.is_empty() && kernels == 0)
        || (filter.picks_instructions() && tallies().all(|tally| tally.counts.is_empty()))
    {
        Err(filter.nothing_matches(input, kernels))
    } else {
        Ok(())
    }
}

fn print_listing(sites: &Sites) -> Result<()> {
    let mut text = sites.function().to_string();
    for site in sites.iter() {
        text += &match site.source.is_empty() {
            true => format!("\n  {:18} {}", site.id, site.text),
            false => format!("\n  {:18} {:32}  {}", site.id, site.text, site.source),
        };
        text.extend(site.illegal.map(|reason| format!("  (illegal: {reason})")));
    }
    output::line(text + "\n")
}

fn print_csv(sites: &Sites, first: bool) -> Result<()> {
    let header = first.then(|| SITE_COLUMNS.map(str::to_owned));
    output::csv(header.into_iter().chain(sites.iter().map(|site| {
        [
            site.id.to_string(),
            site.function.target.clone(),
            site.function.place.clone(),
            site.function.kernel.clone(),
            site.function.mangled.clone(),
            site.id.offset.to_string(),
            site.mnemonic,
            site.family.unwrap_or_default().to_owned(),
            site.text,
            site.word,
            site.illegal.unwrap_or_default(),
            site.source.to_string(),
        ]
    })))
}

/// The JSON document, but for its sites.
fn counts(census: &Census) -> BTreeMap<&'static str, Value> {
    let by_target = |part: fn(&Tally) -> Value| -> BTreeMap<String, Value> {
        let targets = census.targets.iter();
        targets
            .map(|(target, tally)| (target.to_string(), part(tally)))
            .collect()
    };
    let illegal: Vec<_> = census.illegal.iter().flat_map(Sites::iter).collect();
    BTreeMap::from([
        ("totals", json!(by_target(|tally| json!(tally.counts)))),
        ("targets", json!(by_target(|tally| json!(tally)))),
        ("illegal", json!(illegal)),
        ("skipped", json!(census.skipped)),
    ])
}

fn print_csv_census(census: &Census) -> Result<()> {
    let rows = census.targets.iter().flat_map(|(target, tally)| {
        let counts = tally.counts.iter();
        counts.map(|(name, count)| [target.to_string(), name.clone(), count.to_string()])
    });
    output::csv(std::iter::once(["target", "mnemonic", "count"].map(str::to_owned)).chain(rows))
}

/// A column for each target, and a row for each instruction.
fn table(census: &Census) -> String {
    let titles = census.targets.iter();
    let titles: Vec<String> = titles
        .map(|(target, tally)| format!("{target}{}", if tally.validated { "" } else { "?" }))
        .collect();
    let header: Vec<&str> = [""]
        .into_iter()
        .chain(titles.iter().map(String::as_str))
        .collect();
    let mut table = output::table(&header);
    table.set_content_arrangement(comfy_table::ContentArrangement::Disabled);
    let mut row = |title: &str, count: &dyn Fn(&Tally) -> usize| {
        let counts = census
            .targets
            .values()
            .map(|tally| count(tally).to_string());
        table.add_row(std::iter::once(title.to_owned()).chain(counts));
    };
    let names: BTreeSet<&String> = census
        .targets
        .values()
        .flat_map(|tally| tally.counts.keys())
        .collect();
    for name in names {
        row(name, &|tally| tally.counts.get(name).copied().unwrap_or(0));
    }
    if !census.illegal.is_empty() {
        row("illegal words", &|tally| tally.illegal);
    }
    row("cubins", &|tally| tally.cubins);
    if census.targets.values().any(|tally| tally.unlinked > 0) {
        row("  unlinked copies", &|tally| tally.unlinked);
    }
    row("functions", &|tally| tally.functions);
    row("instructions", &|tally| tally.instructions);
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

fn warnings(census: &Census) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<&Skipped>> = BTreeMap::new();
    for entry in &census.skipped {
        groups
            .entry((&entry.kind, entry.reason))
            .or_default()
            .push(entry);
    }
    let skipped = groups.into_iter().map(|((kind, reason), group)| {
        let targets: BTreeSet<&str> = group
            .iter()
            .map(|skipped| skipped.target.as_deref().unwrap_or("no target"))
            .collect();
        let targets = Vec::from_iter(targets).join(", ");
        match group[..] {
            [only] => format!("skipped {}: {reason}", only.entry),
            _ => format!(
                "skipped {kind}, {} times ({targets}): {reason}",
                group.len()
            ),
        }
    });
    let borrowed = census.targets.iter().filter(|(_, tally)| !tally.validated);
    let borrowed = borrowed.map(|(target, _)| {
        format!("warning: {target} is unvalidated, and was read by its family's table")
    });
    let illegal = census
        .illegal
        .iter()
        .flat_map(Sites::iter)
        .take(ILLEGAL_SHOWN);
    let illegal = illegal.map(|site| {
        let reason = site.illegal.unwrap_or_default();
        format!(
            "warning: {} in {} is illegal: {reason}",
            site.id, site.function
        )
    });
    let undecided = undecided_warning(census.targets.values().map(|tally| tally.undecided).sum());
    let undecided = undecided.map(|warning| format!("warning: {warning}"));
    let unlinked = census.targets.values().map(|tally| tally.unlinked).sum();
    let unlinked = (unlinked > 0).then(|| {
        format!(
            "note: code is counted twice, as in cuobjdump -all: beside its linked code the file keeps {} in \
             __nv_relfatbin, which the driver never loads; --linked leaves those out",
            count(unlinked, "unlinked cubin")
        )
    });
    skipped
        .chain(unlinked)
        .chain(undecided)
        .chain(borrowed)
        .chain(illegal)
        .collect()
}
