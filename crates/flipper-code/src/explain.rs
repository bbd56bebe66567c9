//! Each barrier region of a file: what it holds, the class that this predicts, and the class it has.

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_cubin::{Code, Entry, Unpacker};
use flipper_sass::{Class, Flow, Holds, Offset, Opcode, Table, Target, Word};

use super::Input;
use super::filter::Filter;
use super::site::Function;
use super::source::LineTable;

/// The region of one BSSY.
pub struct Explained {
    pub bssy: Offset,
    /// `None` where its class bits are illegal.
    pub class: Option<Class>,
    pub predicted: Class,
    pub holds: Holds,
    /// What speaks against the next stronger class than the predicted one, and where it first does.
    pub because: Holds,
    pub because_at: Option<Offset>,
}

/// The regions of one code section.
pub struct ExplainedSection {
    pub target: Target,
    pub function: Function,
    pub regions: Vec<Explained>,
}

/// The regions of a file.
#[derive(Default)]
pub struct Explanation {
    /// Those that have a region, in the file's order.
    pub sections: Vec<ExplainedSection>,
    /// Whether the code that was read has barrier classes.
    pub has_classes: bool,
    /// How many cubins and code sections were read.
    pub cubins: usize,
    pub kernels: usize,
    /// The cubins that flipper has no table for, or that have no classes where others have.
    pub skipped: Vec<Option<Target>>,
}

impl Explained {
    pub fn agrees(&self) -> bool {
        self.class == Some(self.predicted)
    }
}

impl Explanation {
    pub fn regions(&self) -> impl Iterator<Item = (&ExplainedSection, &Explained)> {
        let sections = self.sections.iter();
        sections.flat_map(|section| section.regions.iter().map(move |region| (section, region)))
    }
}

/// Explains the regions in `filter`: those with a member that it chooses.
///
/// Code from before sm_100 agrees with any rule, so it is read only if there is no other.
pub fn explain(input: &Input<'_>, filter: &Filter) -> Result<Explanation> {
    let entries = input.container.entries().iter();
    let cubins: Vec<&Entry> = entries.filter(|entry| filter.takes_cubin(entry)).collect();
    let table = |entry: &Entry| Table::for_target(entry.target?);
    let has_classes = |entry: &Entry| table(entry).is_some_and(|table| table.has_classes());
    let any_has_classes = cubins.iter().any(|entry| has_classes(entry));
    let (read, skipped): (Vec<&Entry>, Vec<&Entry>) = cubins
        .into_iter()
        .partition(|entry| table(entry).is_some() && has_classes(entry) == any_has_classes);

    let mut explanation = Explanation {
        has_classes: any_has_classes,
        cubins: read.len(),
        skipped: skipped.iter().map(|entry| entry.target).collect(),
        ..Explanation::default()
    };
    let work = |unpacker: &mut Unpacker, entry: &&Entry| read_cubin(input, unpacker, entry, filter);
    parallel::in_order(&read, work, |(kernels, sections)| {
        explanation.kernels += kernels;
        explanation.sections.extend(sections);
        Ok(())
    })?;
    Ok(explanation)
}

/// How many of a cubin's code sections the filter takes, and those among them with regions.
fn read_cubin(
    input: &Input<'_>,
    unpacker: &mut Unpacker,
    entry: &Entry,
    filter: &Filter,
) -> Result<(usize, Vec<ExplainedSection>)> {
    let cubin = input.cubin(unpacker, entry)?;
    let target = cubin.target();
    let table = Table::for_target(target)
        .ok_or_else(|| input.fault(entry, format!("flipper has no table for {target}")))?;
    let mut codes = cubin.code().map_err(|error| input.fault(entry, error))?;
    codes.retain(|code| filter.takes_kernel(code));
    let line_table = LineTable::new(&cubin);
    let section = |code: &Code<'_>| {
        let lines = line_table.of(code.section);
        let picked = filter.picks_instructions();
        let picked = picked.then(|| filter.words(entry, &table, code, &lines));
        let is_picked = |member: &Offset| {
            let among = |words: &Vec<_>| words.binary_search_by_key(member, |&(at, _)| at).is_ok();
            picked.as_ref().is_none_or(among)
        };
        let regions = regions(&table, code, is_picked);
        (!regions.is_empty()).then(|| ExplainedSection {
            target,
            function: Function::new(entry, target, code, lines),
            regions,
        })
    };
    Ok((codes.len(), codes.iter().filter_map(section).collect()))
}

/// The regions of one code section that have a picked member.
pub fn regions(
    table: &Table,
    code: &Code<'_>,
    is_picked: impl Fn(&Offset) -> bool,
) -> Vec<Explained> {
    let bssy = |at: Offset| {
        let control = table.decode(Word::at(code.bytes, at)?, at)?;
        (control.opcode() == Opcode::Bssy).then_some((at, control))
    };
    if !Word::all(code.bytes).any(|(at, _)| bssy(at).is_some()) {
        return Vec::new();
    }
    let flow = Flow::new(table, code.bytes, &code.indirect_branches());
    let mut explained = Vec::new();
    for region in flow.regions() {
        if !region.members.iter().any(&is_picked) {
            continue;
        }
        let contents = flow.contents(&region);
        let (predicted, because) = match contents.predicted() {
            _ if !table.has_classes() => (Class::Plain, Vec::new()),
            Class::Plain => (Class::Plain, contents.against(Class::Reliable)),
            class => (class, contents.against(Class::Reconvergent)),
        };
        let entries = region.members.iter().filter_map(|&at| bssy(at));
        explained.extend(entries.map(|(at, control)| Explained {
            bssy: at,
            class: control.class(),
            predicted,
            holds: contents.holds(),
            because: because.iter().map(|&(_, hold)| hold).collect(),
            because_at: because.first().map(|&(at, _)| at),
        }));
    }
    explained
}
