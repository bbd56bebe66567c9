//! `flipper scan`: list and count the sites of a file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use comfy_table::CellAlignment;
use serde_json::{Value, json};

use crate::cli::filter::FilterArgs;
use crate::cli::output;
use crate::code::Input;
use crate::code::filter::{Filter, undecided_warning};
use crate::code::scan::{Census, Sites, Skipped, Tally, scan};
use crate::types::error::{Error, Exit, Result};

const SITE_COLUMNS: [&str; 11] = [
    "id", "target", "place", "kernel", "mangled", "offset", "mnemonic", "family", "text", "word",
    "illegal",
];
/// How many illegal words are named on stderr.
const ILLEGAL_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, fatbin, object, shared library, executable or archive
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
    let input = if args.deep {
        Input::open(&args.file)?
    } else {
        Input::open_listed(&args.file)?
    };
    let listing = !args.census && (args.list || args.csv || filter.picks_instructions());
    let mut listed = false;
    let mut list =
        |sites: &Sites| print_sites(sites, format, !std::mem::replace(&mut listed, true));
    let census = scan(&input, filter, listing.then_some(&mut list))?;
    let outcome = filter
        .require_cubin(&input)
        .and_then(|()| require_sites(&input, filter, &census));
    match format {
        Format::Json => print_json(&census, listing, listed)?,
        _ if outcome.is_err() => {}
        Format::Table => output::line(table(&census))?,
        Format::Csv if !listing => print_csv_census(&census)?,
        Format::Csv if !listed => output::csv([SITE_COLUMNS])?,
        Format::Csv => {}
    }
    for warning in warnings(&census) {
        output::note(warning);
    }
    let is_host_file = input
        .container
        .entries()
        .iter()
        .all(|entry| !entry.place.is_empty());
    if is_host_file && !args.deep {
        output::note(
            "note: as in cuobjdump, only the fatbin sections were read; --deep searches the rest",
        );
    }
    outcome.map(|()| Exit::Done)
}

fn require_sites(input: &Input<'_>, filter: &Filter, census: &Census) -> Result<()> {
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

/// Sites are printed as they are found, so that a library's millions are never held at once.
fn print_sites(sites: &Sites, format: Format, first: bool) -> Result<()> {
    match format {
        Format::Table => {
            let mut text = sites.function().to_string();
            for site in sites.iter() {
                text += &format!("\n  {:18} {}", site.id, site.text);
                text.extend(site.illegal.map(|reason| format!("  (illegal: {reason})")));
            }
            output::line(text + "\n")
        }
        Format::Json => {
            let lines: serde_json::Result<Vec<String>> = sites
                .iter()
                .map(|site| serde_json::to_string(&site))
                .collect();
            let opening = if first { "{\n  \"sites\": [" } else { "," };
            output::text(format!(
                "{opening}\n    {}",
                lines.map_err(Error::failed)?.join(",\n    ")
            ))
        }
        Format::Csv => {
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
                ]
            })))
        }
    }
}

fn print_json(census: &Census, listing: bool, listed: bool) -> Result<()> {
    let by_target = |part: fn(&Tally) -> Value| -> BTreeMap<String, Value> {
        let targets = census.targets.iter();
        targets
            .map(|(target, tally)| (target.to_string(), part(tally)))
            .collect()
    };
    let mut document = json!({
        "totals": by_target(|tally| json!(tally.counts)),
        "targets": by_target(|tally| json!(tally)),
        "illegal": census.illegal.iter().flat_map(Sites::iter).collect::<Vec<_>>(),
        "skipped": census.skipped,
    });
    if listed {
        // The object and its list of sites are open already.
        return output::line(format!("{document:#}").replacen('{', "\n  ],", 1));
    }
    if listing {
        document["sites"] = json!([]);
    }
    output::json(&document)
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
    row("functions", &|tally| tally.functions);
    row("instructions", &|tally| tally.instructions);
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

fn warnings(census: &Census) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<&Skipped>> = BTreeMap::new();
    for it in &census.skipped {
        groups.entry((&it.kind, it.reason)).or_default().push(it);
    }
    let skipped = groups.into_iter().map(|((kind, reason), group)| {
        let targets: BTreeSet<&str> = group
            .iter()
            .map(|it| it.target.as_deref().unwrap_or("no target"))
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
    skipped
        .chain(undecided)
        .chain(borrowed)
        .chain(illegal)
        .collect()
}
