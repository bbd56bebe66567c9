//! `flipper explain`: hold each barrier's class against what its region holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use comfy_table::{CellAlignment, ContentArrangement};
use flipper_base::error::{Error, Exit, Result};
use flipper_base::text::count;
use flipper_code::Input;
use flipper_code::explain::{Explained, ExplainedSection, Explanation, explain};
use flipper_code::filter::Filter;
use flipper_code::site::{Function, SiteId, target_name};
use flipper_code::source::Source;
use flipper_sass::{Class, Hold, Holds};
use serde::Serialize;

use super::filter::FilterArgs;
use super::output;

/// With no more regions than this, all are listed.
const FEW_REGIONS: usize = 40;
/// With more, this many of those that differ from the prediction are.
const EXCEPTIONS_SHOWN: usize = 5;
/// A template's name can fill a screen.
const NAME_CHARACTERS: usize = 120;
/// The weakest promise first.
const CLASSES: [Class; 3] = [Class::Plain, Class::Reliable, Class::Reconvergent];

#[derive(clap::Args)]
pub struct Args {
    /// A cubin, fatbin, object, shared library, executable or archive, or a folder or wheel of them
    file: PathBuf,
    #[command(flatten)]
    filter: FilterArgs,
    /// List every region, however many there are
    #[arg(long = "regions")]
    list: bool,
    /// Also search the file's ordinary data for GPU code, which cuobjdump does not
    #[arg(long)]
    deep: bool,
}

#[derive(Default, Serialize)]
struct Score {
    total: usize,
    agree: usize,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    score: Score,
    targets: BTreeMap<String, Score>,
    functions: Vec<&'a Function>,
    regions: Vec<Region<'a>>,
}

#[derive(Serialize)]
struct Region<'a> {
    id: SiteId,
    target: &'a str,
    class: Option<&'static str>,
    predicted: &'static str,
    holds: Vec<&'static str>,
    because: Vec<&'static str>,
    because_at: Option<u32>,
    source: Source,
    because_source: Source,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let filter = &Filter::from(args.filter);
    let input = super::scan::open(&args.file, filter, args.deep)?;
    filter.require_cubin(&input)?;
    let explanation = explain(&input, filter)?;
    require_regions(&input, filter, &explanation)?;
    if json {
        output::json_stream(|stream| document(&explanation).serialize(stream))?;
    } else {
        print(&explanation, args.list)?;
    }
    if explanation
        .sections
        .iter()
        .any(|section| section.function.is_unlinked_copy)
    {
        output::note(
            "note: unlinked copies of linked code are counted too; --linked leaves them out",
        );
    }
    if !explanation.skipped.is_empty() {
        let targets: BTreeSet<_> = explanation.skipped.iter().flatten().collect();
        let targets: Vec<String> = targets
            .into_iter()
            .map(|&target| target_name(target))
            .collect();
        output::note(format!(
            "note: skipped {} with no barrier classes that flipper knows ({})",
            count(explanation.skipped.len(), "cubin"),
            targets.join(", ")
        ));
    }
    Ok(Exit::Done)
}

fn require_regions(input: &Input<'_>, filter: &Filter, explanation: &Explanation) -> Result<()> {
    if explanation.cubins == 0 {
        let cause = "flipper knows the barriers of none of these cubins; it needs sm_70 or later";
        Err(Error::file(input.path, cause))
    } else if !filter.kernels.is_empty() && explanation.kernels == 0 {
        Err(filter.nothing_matches(input, 0))
    } else if filter.picks_instructions() && explanation.sections.is_empty() {
        let cause = "no BSSY, BREAK or BSYNC of a barrier region matches; `flipper explain --regions` lists what there is";
        Err(Error::usage(cause).within(input.path.display()))
    } else {
        Ok(())
    }
}

impl Score {
    fn add(&mut self, region: &Explained) {
        self.total += 1;
        self.agree += usize::from(region.agrees());
    }
}

fn document(explanation: &Explanation) -> Document<'_> {
    let names = |holds: Holds| holds.iter().map(Hold::name).collect();
    let mut document = Document {
        score: Score::default(),
        targets: BTreeMap::new(),
        functions: explanation
            .sections
            .iter()
            .map(|section| &section.function)
            .collect(),
        regions: Vec::new(),
    };
    for ExplainedSection {
        function, regions, ..
    } in &explanation.sections
    {
        let score = document.targets.entry(function.target.clone()).or_default();
        for region in regions {
            score.add(region);
            document.score.add(region);
            document.regions.push(Region {
                id: function.id(region.bssy),
                target: &function.target,
                class: region.class.map(Class::name),
                predicted: region.predicted.name(),
                holds: names(region.holds),
                because: names(region.because),
                because_at: region.because_at.map(|at| at.0),
                source: function.lines.at(region.bssy),
                because_source: region
                    .because_at
                    .map(|at| function.lines.at(at))
                    .unwrap_or_default(),
            });
        }
    }
    document
}

fn print(explanation: &Explanation, list: bool) -> Result<()> {
    let total = explanation.regions().count();
    if total == 0 {
        return output::line(format!(
            "No barrier regions in {}.",
            count(explanation.kernels, "function")
        ));
    }
    if list || total <= FEW_REGIONS {
        print_regions(explanation.regions())?;
    } else {
        let exceptions = || explanation.regions().filter(|(_, region)| !region.agrees());
        if let differing @ 1.. = exceptions().count() {
            output::line(format!(
                "Not as predicted ({} of {differing}; --regions lists every region):\n",
                differing.min(EXCEPTIONS_SHOWN)
            ))?;
            print_regions(exceptions().take(EXCEPTIONS_SHOWN))?;
        }
    }
    let mut scores = BTreeMap::<_, Score>::new();
    for (section, region) in explanation.regions() {
        scores.entry(section.target).or_default().add(region);
    }
    if !explanation.has_classes {
        return output::line(format!(
            "{}, all plain: barriers have no class before sm_100.",
            count(total, "region")
        ));
    }
    output::line(reasons(explanation) + "\n")?;
    for (target, Score { total, agree }) in scores {
        // Rounded down, so that only all of them make 100%.
        let share = (agree * 10_000 / total) as f64 / 100.0;
        let regions = count(total, "region");
        output::line(format!(
            "{target}: {agree} of {regions} as predicted ({share}%)"
        ))?;
    }
    Ok(())
}

fn print_regions<'a>(
    regions: impl Iterator<Item = (&'a ExplainedSection, &'a Explained)>,
) -> Result<()> {
    let regions: Vec<_> = regions.collect();
    for group in regions.chunk_by(|a, b| std::ptr::eq(a.0, b.0)) {
        let function = &group[0].0.function;
        let mut text = function.to_string();
        if let Some((end, _)) = text.char_indices().nth(NAME_CHARACTERS) {
            text.replace_range(end.., "...");
        }
        for (_, region) in group {
            let class = region.class.map_or("illegal", Class::name);
            text += &format!(
                "\n  {:18} {class:12}  holds {}",
                function.id(region.bssy),
                region.holds
            );
            if !region.agrees() {
                text += &format!("  (predicted: {})", region.predicted.name());
            }
            text += &function.lines.at(region.bssy).after("  ");
        }
        output::line(text + "\n")?;
    }
    Ok(())
}

/// A row for each prediction and its reason, and a column for each class that the regions have.
fn reasons(explanation: &Explanation) -> String {
    let mut rows = BTreeMap::<_, [usize; 3]>::new();
    for (_, region) in explanation.regions() {
        let row = rows.entry((region.predicted, region.because)).or_default();
        if let Some(class) = region.class {
            row[class as usize] += 1;
        }
    }
    let mut table =
        output::table(&[&["predicted", "because of"], &CLASSES.map(Class::name)[..]].concat());
    table.set_content_arrangement(ContentArrangement::Disabled);
    for ((predicted, because), counts) in rows {
        let titles = [predicted.name().to_owned(), because.to_string()];
        table.add_row(titles.into_iter().chain(counts.map(|n| n.to_string())));
    }
    for column in table.column_iter_mut().skip(2) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}
