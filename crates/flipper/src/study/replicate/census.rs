//! Counting the three families and the reconvergence points, target by target.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flipper_cubin::{Cubin, Kind, Unpacker};
use flipper_sass::{Class, Control, Flow, Opcode, Table, Target, Word, pascal};
use serde::{Serialize, Serializer};

use crate::code::Input;
use crate::code::builtin;
use crate::code::filter::Filter;
use crate::types::error::{Error, Result};
use crate::types::parallel;

/// What is counted. The names are the JSON's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Functions,
    /// Pascal's SSY, SYNC, PBK and BRK.
    Stack,
    Plain,
    Reliable,
    Reconvergent,
    UniformBranches,
    /// The BRA.U that test a uniform predicate.
    UniformPredicates,
    FullSyncs,
    /// A WARPSYNC whose mask is a register, or a constant short of the whole warp.
    PartialSyncs,
    /// Branches that may split a warp,
    Branches,
    /// those of them that a BSYNC rejoins,
    Rejoined,
    /// and those that it rejoins after their immediate post-dominator.
    Late,
}

#[derive(Default, Serialize)]
pub struct Counts(BTreeMap<Item, usize>);

#[derive(Default, Serialize)]
pub struct Census {
    /// The files; none means flipper's own kernels.
    pub libraries: Vec<String>,
    #[serde(serialize_with = "by_name")]
    pub targets: BTreeMap<Target, Counts>,
}

fn by_name<S: Serializer>(targets: &BTreeMap<Target, Counts>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(
        targets
            .iter()
            .map(|(target, counts)| (target.to_string(), counts)),
    )
}

impl Census {
    /// Counts over some files, or with none over the built-in kernels.
    pub fn take(libraries: &[PathBuf]) -> Result<Census> {
        let mut census = Census::default();
        let own = builtin::CUBINS.iter().flat_map(|(_, cubins)| *cubins);
        for (_, bytes) in own.filter(|_| libraries.is_empty()) {
            census.add(
                Cubin::parse(bytes)
                    .and_then(|cubin| count(&cubin))
                    .map_err(Error::failed)?,
            );
        }
        for path in libraries {
            let input = Input::open(path)?;
            Filter::default().require_cubin(&input)?;
            let entries = input.container.entries().iter();
            let cubins: Vec<_> = entries.filter(|entry| entry.kind == Kind::Cubin).collect();
            let work = |unpacker: &mut Unpacker, &entry| {
                count(&input.cubin(unpacker, entry)?).map_err(|error| input.fault(entry, error))
            };
            parallel::in_order(&cubins, work, |counted| {
                census.add(counted);
                Ok(())
            })?;
            census.libraries.push(path.display().to_string());
        }
        Ok(census)
    }

    fn add(&mut self, (target, counts): (Target, Counts)) {
        for (item, count) in counts.0 {
            self.targets.entry(target).or_default().add(item, count);
        }
    }
}

impl Counts {
    pub fn get(&self, item: Item) -> usize {
        self.0.get(&item).copied().unwrap_or(0)
    }

    fn add(&mut self, item: Item, count: usize) {
        *self.0.entry(item).or_default() += count;
    }
}

/// A target that flipper cannot read gives no counts.
fn count(cubin: &Cubin<'_>) -> Result<(Target, Counts), flipper_cubin::Error> {
    let (target, mut counts) = (cubin.target(), Counts::default());
    for code in cubin.code()? {
        let Some(table) = Table::for_target(target) else {
            if pascal::covers(target) {
                counts.add(Item::Functions, 1);
                counts.add(Item::Stack, pascal::stack_instructions(code.bytes).count());
            }
            continue;
        };
        counts.add(Item::Functions, 1);
        for control in Word::all(code.bytes).filter_map(|(at, word)| table.decode(word, at)) {
            items(control).iter().for_each(|&item| counts.add(item, 1));
        }
        let kernel = cubin
            .kernel(code.name)?
            .filter(|kernel| kernel.section == code.section);
        let indirect = kernel
            .map(|kernel| kernel.indirect_branches)
            .unwrap_or_default();
        for branch in Flow::new(&table, code.bytes, &indirect).reconvergence() {
            counts.add(Item::Branches, 1);
            counts.add(Item::Rejoined, branch.join.is_some().into());
            counts.add(Item::Late, branch.late.into());
        }
    }
    Ok((target, counts))
}

fn items(control: Control) -> &'static [Item] {
    match (control.opcode(), control.class()) {
        (_, Some(Class::Plain)) => &[Item::Plain],
        (_, Some(Class::Reliable)) => &[Item::Reliable],
        (_, Some(Class::Reconvergent)) => &[Item::Reconvergent],
        (Opcode::Bra, _) if control.value("condition").is_some() => {
            &[Item::UniformBranches, Item::UniformPredicates]
        }
        (Opcode::Bra, _) if control.is_uniform_branch() => &[Item::UniformBranches],
        (Opcode::Warpsync, _) => match control.value("mask").or(control.value("bank")) {
            None | Some(0xffff_ffff) => &[Item::FullSyncs],
            Some(_) => &[Item::PartialSyncs],
        },
        _ => &[],
    }
}
