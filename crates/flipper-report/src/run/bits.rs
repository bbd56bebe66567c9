//! The maps of a sweep over bits: for each instruction, what flipping each bit did.

use std::collections::{BTreeMap, HashSet};

use flipper_base::text::{amount, count, ranges, signed};
use flipper_code::encoding::map::Disassembly;
use flipper_code::listing;
use flipper_core::judge::{BitEffect, BitResult, MutantResult, differences};

use super::RunReport;
use crate::document::{Block, Item, Level, Row, Section, Table, Text, Tone};
use crate::plot::map::{self, BitCell};
use crate::words::{and, clip, grouped, rest};

pub const QUESTION: &str = "What does each bit of a GPU instruction do? Each bit is flipped in a \
    mutant of its own: a copy of the kernel that runs beside the original.";

/// An instruction with fewer swept bits than this gets the ordinary rows, and no map.
const FEWEST_BITS: usize = 8;
const MOST_MAPS: usize = 24;
/// How many characters of a reason a row has.
const REASON: usize = 200;

/// A run's maps. Those with a hidden meaning come first.
pub struct Maps<'a> {
    all: Vec<Map<'a>>,
    mutants: HashSet<usize>,
}

/// The swept bits of one instruction, in their order.
struct Map<'a>(Vec<&'a BitResult>);

impl<'a> Maps<'a> {
    pub fn new(bits: &'a [BitResult]) -> Maps<'a> {
        let mut instructions = grouped(bits, |bit| (bit.experiment, bit.swept.offset));
        instructions.retain(|bits| bits.len() >= FEWEST_BITS);
        instructions
            .iter_mut()
            .for_each(|bits| bits.sort_by_key(|bit| bit.swept.bit));
        Maps {
            mutants: instructions
                .iter()
                .flatten()
                .map(|bit| bit.mutant)
                .collect(),
            all: instructions.into_iter().map(Map).collect(),
        }
    }

    /// Whether a map says what became of this mutant.
    pub fn has(&self, mutant: &MutantResult) -> bool {
        self.mutants.contains(&mutant.id)
    }
}

impl Map<'_> {
    fn id(&self) -> String {
        format!("bits-{}-{:x}", self.0[0].experiment, self.0[0].swept.offset)
    }

    /// The instruction and its place.
    fn name(&self, run: &RunReport<'_>) -> String {
        let first = self.0[0];
        let name = format!("`{}` at {:#x}", first.swept.instruction, first.swept.offset);
        match run.originals.len() {
            1 => name,
            _ => format!("{name} in {}", run.originals[first.experiment].title()),
        }
    }

    fn section(&self, run: &RunReport<'_>, level: Level) -> Section {
        let (first, name) = (self.0[0], self.name(run));
        let title = format!("The bits of {}", name.replace('`', ""));
        let reader = match &run.plan.nvdisasm {
            Some(version) => format!("nvdisasm {version}"),
            None => "flipper, with no nvdisasm".into(),
        };
        let source = format!(
            "{}; disassembled by {reader}",
            run.source(&run.originals[first.experiment])
        );
        let cells = Vec::from_iter(self.0.iter().map(|&bit| BitCell {
            bit,
            change: change(bit),
        }));
        let others = run.plan.mutants[first.mutant].swept.len() - 1;
        let together = (others > 0).then(|| {
            format!(
                "Each bit was flipped in {} too, so an effect may come from there. `scope = [\"site\", \"bit\"]` tells them apart.",
                count(others, "other instruction")
            )
        });
        let each_bit = Block::fold(
            "Each bit, with its disassembly",
            self.each_bit(run).into_block(),
        );
        Section::new(self.id(), &title)
            .level(level)
            .paragraphs(together)
            .blocks([Block::Figures(vec![map::figure(&title, &source, &cells)])])
            .table(self.by_result(run))
            .blocks([each_bit])
    }

    /// A row for each hidden meaning, for each field that did something, and for each other result.
    fn by_result(&self, run: &RunReport<'_>) -> Table {
        let mut bits = self.0.clone();
        bits.sort_by_key(|bit| (!bit.hidden, bit.result));
        let is_told_apart =
            |bit: &BitResult| bit.result.is_meaning() || bit.result == BitEffect::PredictedChange;
        let rows = grouped(bits, |bit| {
            let field = is_told_apart(bit).then_some(&bit.swept.field);
            (bit.hidden.then_some(bit.swept.bit), bit.result, field)
        });
        let row = |alike: Vec<&BitResult>| {
            let first = alike[0];
            let gist = match first.result {
                _ if first.hidden => seen(run, first),
                BitEffect::NoEffect => seen(run, first),
                BitEffect::ChangesTime => {
                    distinct(&alike, |bit| time(run, bit).unwrap_or_default())
                }
                _ if is_told_apart(first) => distinct(&alike, change),
                _ => String::new(),
            };
            Row::of([
                status(first),
                numbers(&alike).into(),
                distinct(&alike, field).into(),
                Text::literal(gist),
            ])
        };
        Table::new(
            &["Result", "Bits", "Field", "What changes"],
            rows.into_iter().map(row),
        )
        .without_empty_columns()
    }

    /// The hidden meanings first. Neighbours share a row if they differ in nothing.
    fn each_bit(&self, run: &RunReport<'_>) -> Table {
        let mut bits = self.0.clone();
        bits.sort_by_key(|bit| !bit.hidden);
        let told = |bit: &BitResult| {
            (
                bit.hidden,
                bit.result,
                field(bit),
                bit.swept.text.clone(),
                seen(run, bit),
            )
        };
        let row = |alike: &[&BitResult]| {
            let first = alike[0];
            let text = match (first.swept.reading, &first.swept.text) {
                (Some(Disassembly::Unchanged), _) => "unchanged".into(),
                (_, Some(text)) => Text::code(text),
                (Some(_), None) => "illegal".into(),
                (None, None) => "not read".into(),
            };
            let link = Text::link(run.anchor(result(run, first)), numbers(alike));
            Row::of([
                status(first),
                link,
                field(first).into(),
                text,
                seen(run, first).into(),
            ])
        };
        let rows = bits
            .chunk_by(|left, right| told(left) == told(right))
            .map(row);
        Table::new(
            &["Result", "Bits", "Field", "After the flip", "What was seen"],
            rows,
        )
    }
}

/// One map has the one screen to itself. Of several, it has a row for each.
pub fn sections(run: &RunReport<'_>) -> Vec<Section> {
    if let [only] = &run.maps.all[..] {
        return vec![only.section(run, Level::Brief)];
    }
    let row = |map: &Map<'_>| {
        let name = Text::link(format!("#{}", map.id()), map.name(run));
        Row::of([name, tally(&map.0).into()])
    };
    let shown = || run.maps.all.iter().take(MOST_MAPS);
    let table = Table::new(&["Instruction", "Its bits"], shown().map(row));
    let overview = Section::new("bits", "The instructions")
        .level(Level::Brief)
        .table(table);
    let overview = overview.blocks(rest(run.maps.all.len(), MOST_MAPS, "verdicts.json"));
    let maps = shown().map(|map| map.section(run, Level::Verbose));
    Vec::from_iter(
        (!run.maps.all.is_empty())
            .then_some(overview)
            .into_iter()
            .chain(maps),
    )
}

/// What the bits that nvdisasm ignores did, and then all of them.
pub fn headline(run: &RunReport<'_>) -> Option<String> {
    let bits = Vec::from_iter(run.maps.all.iter().flat_map(|map| &map.0).copied());
    let subject = match &run.maps.all[..] {
        [] => return None,
        [only] => format!("`{}`", only.0[0].swept.instruction),
        many => count(many.len(), "instruction"),
    };
    let all = format!(
        "Of {} of {subject}, {}.",
        count(bits.len(), "bit"),
        tally(&bits)
    );
    let is_ignored = |bit: &&BitResult| {
        bit.swept.reading == Some(Disassembly::Unchanged) && bit.swept.field.is_none()
    };
    let ignored = Vec::from_iter(bits.iter().copied().filter(is_ignored));
    Some(match bits.iter().filter(|bit| bit.hidden).count() {
        0 if !ignored.iter().any(|bit| bit.result.was_launched()) => all,
        0 => format!(
            "{all} Of the {} that no field explains and nvdisasm ignores, {}.",
            ignored.len(),
            tally(&ignored)
        ),
        1 => format!("1 bit that nvdisasm ignores has an effect. {all}"),
        hidden => format!("{hidden} bits that nvdisasm ignores have an effect. {all}"),
    })
}

/// The hidden meanings, and the flips that failed.
pub fn attention(run: &RunReport<'_>) -> Vec<Item> {
    let mut items = Vec::new();
    for map in &run.maps.all {
        let pressing = map
            .0
            .iter()
            .filter(|bit| bit.hidden || bit.result == BitEffect::Fails);
        items.extend(pressing.map(|bit| {
            Item {
                tone: Tone::of(result(run, bit).verdict),
                status: if bit.hidden {
                    "hidden bit"
                } else {
                    result(run, bit).verdict.name()
                }
                .into(),
                name: format!("Bit {} of {}", bit.swept.bit, map.name(run)),
                detail: match bit.hidden {
                    true => format!("The disassembly stays the same, yet {}.", seen(run, bit)),
                    false => seen(run, bit),
                },
                link: Some(format!("#{}", map.id())),
            }
        }));
    }
    items
}

/// Such as `3 change outputs and 1 is illegal`.
fn tally(bits: &[&BitResult]) -> String {
    let mut counts = BTreeMap::<BitEffect, usize>::new();
    for bit in bits {
        *counts.entry(bit.result).or_default() += 1;
    }
    and(counts.into_iter().map(|(effect, number)| {
        let [one, many] = match effect {
            BitEffect::Fails => ["faults or hangs", "fault or hang"],
            BitEffect::ChangesOutputs => ["changes outputs", "change outputs"],
            BitEffect::ChangesTime => ["changes time", "change time"],
            BitEffect::NoEffect => ["has no effect", "have no effect"],
            BitEffect::Inconclusive => ["is inconclusive", "are inconclusive"],
            BitEffect::NotTried => ["was not tried", "were not tried"],
            BitEffect::Illegal => ["is illegal", "are illegal"],
            predicted => return format!("{number} {predicted}"),
        };
        format!("{number} {}", if number == 1 { one } else { many })
    }))
}

fn result<'a>(run: &RunReport<'a>, bit: &BitResult) -> &'a MutantResult {
    run.results
        .mutant(bit.mutant)
        .expect("the map is made from the results")
}

fn status(bit: &BitResult) -> Text {
    let tone = match bit.result {
        BitEffect::Fails | BitEffect::PredictedFailure => Tone::Bad,
        BitEffect::ChangesOutputs | BitEffect::ChangesTime | BitEffect::PredictedChange => {
            Tone::Changed
        }
        BitEffect::NoEffect => Tone::Same,
        BitEffect::Inconclusive => Tone::Open,
        BitEffect::PredictedSame | BitEffect::NotTried | BitEffect::Illegal => Tone::Plain,
    };
    let hidden = if bit.hidden { "hidden: " } else { "" };
    Text::status(tone, format!("{hidden}{}", bit.result))
}

fn field(bit: &BitResult) -> String {
    bit.swept.field.clone().unwrap_or("unknown".into())
}

fn time(run: &RunReport<'_>, bit: &BitResult) -> Option<String> {
    let estimate = result(run, bit).timing.as_ref()?.estimate;
    Some(format!(
        "{} {}",
        signed(estimate),
        run.originals[bit.experiment].unit
    ))
}

/// The evidence for a bit's result, or why it has none.
fn seen(run: &RunReport<'_>, bit: &BitResult) -> String {
    let mutant = result(run, bit);
    match (bit.result, &mutant.bound) {
        (BitEffect::Illegal, _) => String::new(),
        (_, Some(bound)) => format!(
            "the same outputs, and a time within ±{} {}",
            amount(bound.margin),
            bound.unit
        ),
        (BitEffect::ChangesOutputs | BitEffect::PredictedChange, _)
            if !mutant.differences.is_empty() =>
        {
            clip(&differences(&mutant.differences), REASON)
        }
        (BitEffect::ChangesTime, _) => format!("the time changes: {}", mutant.reason),
        // What follows the first sentence is how to launch it even so.
        _ => clip(mutant.reason.split(". ").next().unwrap_or_default(), REASON),
    }
}

/// The part of the instruction's text that a flip changes, such as `.SAT` or `-R8`.
fn change(bit: &BitResult) -> String {
    let (before, Some(after)) = (bit.swept.instruction.as_str(), bit.swept.text.as_deref()) else {
        return String::new();
    };
    let (old, new) = (listing::mnemonic(before), listing::mnemonic(after));
    if listing::opcode(before) != listing::opcode(after) {
        return listing::opcode(after).into();
    }
    let lacking = |from: &'_ str, among: &'_ str| {
        let mut modifiers = from.split('.');
        modifiers
            .find(|name| among.split('.').all(|other| other != *name))
            .map(str::to_owned)
    };
    if let Some(added) = lacking(new, old) {
        return format!(".{added}");
    }
    if let Some(removed) = lacking(old, new) {
        return format!("no .{removed}");
    }
    let mut parts = before
        .split([' ', ','])
        .chain([""; 2])
        .zip(after.split([' ', ',']));
    let changed = parts.find(|(old, new)| old != new && !new.is_empty());
    changed.map_or(String::new(), |(_, new)| new.into())
}

fn distinct(bits: &[&BitResult], words: impl Fn(&BitResult) -> String) -> String {
    let all = grouped(
        bits.iter()
            .map(|bit| words(bit))
            .filter(|words| !words.is_empty()),
        String::clone,
    );
    Vec::from_iter(all.iter().map(|same| same[0].as_str())).join(", ")
}

fn numbers(bits: &[&BitResult]) -> String {
    ranges(bits.iter().map(|bit| bit.swept.bit))
}
