//! Counting and listing the sites of a file.

use std::collections::BTreeMap;

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_cubin::{Code, Entry, Kind, Unpacker};
use flipper_sass::{Control, Histogram, Offset, Table, Target, Word, pascal};
use serde::Serialize;

use super::Input;
use super::features::Features;
use super::filter::Filter;
use super::site::{self, Function, ListedSite};
use super::source::LineTable;

/// How many illegal words are listed. All are counted.
const MAX_ILLEGAL_LISTED: usize = 1000;

/// What the cubins of one target hold.
#[derive(Default, Serialize)]
pub struct Tally {
    pub cubins: usize,
    /// Those among them that are unlinked copies of linked code.
    pub unlinked: usize,
    /// Code sections: kernels and device functions.
    pub functions: usize,
    pub instructions: usize,
    pub illegal: usize,
    /// Instructions that the selector could not judge.
    pub undecided: usize,
    /// Whether the table is checked for this chip, and not borrowed from its family.
    pub validated: bool,
    #[serde(skip)]
    pub counts: BTreeMap<String, usize>,
    /// Only a [`survey`] counts these.
    #[serde(skip)]
    pub features: Features,
}

/// An entry that was not counted.
#[derive(Serialize)]
pub struct Skipped {
    pub entry: String,
    pub kind: String,
    pub target: Option<String>,
    pub reason: &'static str,
}

/// The chosen instructions of one code section.
pub struct Sites {
    function: Function,
    table: Table,
    words: Vec<(Offset, Word)>,
}

/// The counts of a file.
#[derive(Default)]
pub struct Census {
    pub targets: BTreeMap<Target, Tally>,
    pub skipped: Vec<Skipped>,
    /// The first illegal words.
    pub illegal: Vec<Sites>,
}

/// What one cubin adds to a census.
#[derive(Default)]
struct Findings {
    tally: Tally,
    sites: Vec<Sites>,
    illegal: Vec<Sites>,
}

/// Takes the sites of one code section after another.
pub type Lister<'a> = &'a mut dyn FnMut(&Sites) -> Result<()>;

/// Counts the sites in `filter`, and hands them to `list` in the file's order.
pub fn scan(input: &Input<'_>, filter: &Filter, list: Option<Lister<'_>>) -> Result<Census> {
    take(input, filter, list, false)
}

/// Counts every site, and the features too, for which it follows each function's control flow.
pub fn survey(input: &Input<'_>) -> Result<Census> {
    take(input, &Filter::default(), None, true)
}

fn take(
    input: &Input<'_>,
    filter: &Filter,
    mut list: Option<Lister<'_>>,
    surveying: bool,
) -> Result<Census> {
    let mut census = Census::default();
    let listing = list.is_some();
    let mut cubins = Vec::new();
    for entry in input.container.entries() {
        match entry.kind {
            Kind::Cubin => cubins.extend(filter.takes_cubin(entry).then_some(entry)),
            _ if filter.linked && entry.is_unlinked_copy => {}
            Kind::Ptx | Kind::Lto => census.skip(entry, "it is not machine code"),
            _ => census.skip(entry, "flipper does not know its format"),
        }
    }
    let work = |unpacker: &mut Unpacker, &entry| {
        Ok((
            entry,
            read(input, unpacker, entry, filter, listing, surveying)?,
        ))
    };
    parallel::in_order(&cubins, work, |(entry, findings)| {
        match findings {
            Err(reason) => census.skip(entry, reason),
            Ok((target, findings)) => {
                if let Some(list) = &mut list {
                    findings.sites.iter().try_for_each(list)?;
                }
                census.add(target, findings);
            }
        }
        Ok(())
    })?;
    Ok(census)
}

/// A cubin's target and findings, or why it is skipped.
fn read(
    input: &Input<'_>,
    unpacker: &mut Unpacker,
    entry: &Entry,
    filter: &Filter,
    listing: bool,
    surveying: bool,
) -> Result<Result<(Target, Findings), &'static str>> {
    let cubin = input.cubin(unpacker, entry)?;
    let target = cubin.target();
    let table = Table::for_target(target);
    if table.is_none() && !pascal::covers(target) {
        return Ok(Err("flipper has no table for this target"));
    }
    if table.is_none() && (listing || filter.picks_instructions()) {
        return Ok(Err(
            "before sm_70, instructions are counted but not listed or selected",
        ));
    }
    let mut findings = Findings::default();
    findings.tally.unlinked = entry.is_unlinked_copy.into();
    findings.tally.validated = table.is_none_or(|table| table.is_validated());
    let mut sections = cubin.code().map_err(|error| input.fault(entry, error))?;
    sections.retain(|code| filter.takes_kernel(code));
    findings.tally.functions = sections.len();
    for code in sections.iter().filter(|_| surveying) {
        findings.tally.features.read(table, code);
    }
    let Some(table) = table else {
        for code in &sections {
            findings.tally.instructions += pascal::count(code.bytes);
            pascal::stack_instructions(code.bytes).for_each(|name| findings.tally.count(name, 1));
        }
        return Ok(Ok((target, findings)));
    };
    findings.tally.instructions = sections
        .iter()
        .map(|code| code.bytes.len() / Word::BYTES)
        .sum();
    let only_counts = !listing && !filter.picks_instructions();
    match only_counts
        .then(|| legal_counts(table, &sections))
        .flatten()
    {
        Some(counts) => counts
            .iter()
            .for_each(|(name, count)| findings.tally.count(name, *count)),
        None => {
            let line_table = LineTable::new(&cubin);
            for code in &sections {
                let lines = line_table.of(code.section);
                findings.tally.undecided += filter.undecided(&table, code);
                let function = || Function::new(entry, target, code, lines.clone());
                let words = filter.words(entry, &table, code, &lines);
                findings.read_sites(table, function, words, listing);
            }
        }
    }
    Ok(Ok((target, findings)))
}

/// The quick way to count, which cannot say where an illegal word lies and gives up if it meets one.
fn legal_counts(table: Table, sections: &[Code<'_>]) -> Option<Vec<(String, usize)>> {
    let mut histogram = Histogram::new(table);
    sections.iter().for_each(|code| histogram.add(code.bytes));
    let named = |(kind, count): (Control, usize)| {
        kind.illegal().is_none().then(|| (kind.mnemonic(), count))
    };
    histogram.kinds().map(named).collect()
}

impl Findings {
    fn read_sites(
        &mut self,
        table: Table,
        function: impl Fn() -> Function,
        words: Vec<(Offset, Word)>,
        listing: bool,
    ) {
        let mut illegal = Vec::new();
        for &(offset, word) in &words {
            self.tally.count(&site::mnemonic(&table, word, offset), 1);
            if table
                .decode(word, offset)
                .is_some_and(|control| control.illegal().is_some())
            {
                self.tally.illegal += 1;
                illegal
                    .extend((self.tally.illegal <= MAX_ILLEGAL_LISTED).then_some((offset, word)));
            }
        }
        let sites = |words: Vec<_>| {
            (!words.is_empty()).then(|| Sites {
                function: function(),
                table,
                words,
            })
        };
        self.illegal.extend(sites(illegal));
        if listing {
            self.sites.extend(sites(words));
        }
    }
}

impl Tally {
    fn count(&mut self, name: &str, count: usize) {
        match self.counts.get_mut(name) {
            Some(known) => *known += count,
            None => drop(self.counts.insert(name.to_owned(), count)),
        }
    }
}

impl Sites {
    pub fn iter(&self) -> impl Iterator<Item = ListedSite<'_>> {
        let words = self.words.iter();
        words.map(|&(offset, word)| ListedSite::new(&self.function, &self.table, offset, word))
    }

    pub fn function(&self) -> &Function {
        &self.function
    }
}

impl Census {
    fn skip(&mut self, entry: &Entry, reason: &'static str) {
        self.skipped.push(Skipped {
            entry: entry.to_string(),
            kind: entry.kind.to_string(),
            target: entry.target.map(site::target_name),
            reason,
        });
    }

    fn add(&mut self, target: Target, findings: Findings) {
        let listed: usize = self.illegal.iter().map(|sites| sites.words.len()).sum();
        let mut room = MAX_ILLEGAL_LISTED - listed;
        for mut sites in findings.illegal {
            sites.words.truncate(room);
            room -= sites.words.len();
            self.illegal
                .extend((!sites.words.is_empty()).then_some(sites));
        }
        let (sum, part) = (self.targets.entry(target).or_default(), findings.tally);
        sum.cubins += 1;
        sum.unlinked += part.unlinked;
        sum.functions += part.functions;
        sum.instructions += part.instructions;
        sum.illegal += part.illegal;
        sum.undecided += part.undecided;
        sum.features.merge(part.features);
        sum.validated = part.validated;
        for (name, count) in part.counts {
            sum.count(&name, count);
        }
    }
}
