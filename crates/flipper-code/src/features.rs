//! The features of compiled code that the study counts from one generation to the next.

use std::collections::BTreeMap;

use flipper_cubin::Code;
use flipper_sass::{Class, Control, ControlField, Flow, Opcode, Table, Word};
use serde::{Deserialize, Serialize};

/// What is counted. The names are the JSON's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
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

#[derive(Default, Serialize, Deserialize)]
pub struct Features(BTreeMap<Feature, usize>);

impl Features {
    pub fn get(&self, feature: Feature) -> usize {
        self.0.get(&feature).copied().unwrap_or(0)
    }

    pub fn add(&mut self, feature: Feature, count: usize) {
        *self.0.entry(feature).or_default() += count;
    }

    pub fn merge(&mut self, other: Features) {
        for (feature, count) in other.0 {
            self.add(feature, count);
        }
    }

    /// Counts one function. Code with no table is Pascal's.
    pub fn read(&mut self, table: Option<Table>, code: &Code<'_>) {
        self.add(Feature::Functions, 1);
        let Some(table) = table else {
            let stack = flipper_sass::pascal::stack_instructions(code.bytes);
            return self.add(Feature::Stack, stack.count());
        };
        for control in Word::all(code.bytes).filter_map(|(at, word)| table.decode(word, at)) {
            of(control).iter().for_each(|&feature| self.add(feature, 1));
        }
        for branch in Flow::new(&table, code.bytes, &code.indirect_branches()).reconvergence() {
            self.add(Feature::Branches, 1);
            self.add(Feature::Rejoined, branch.join.is_some().into());
            self.add(Feature::Late, branch.late.into());
        }
    }
}

fn of(control: Control) -> &'static [Feature] {
    match (control.opcode(), control.class()) {
        (_, Some(Class::Plain)) => &[Feature::Plain],
        (_, Some(Class::Reliable)) => &[Feature::Reliable],
        (_, Some(Class::Reconvergent)) => &[Feature::Reconvergent],
        (Opcode::Bra, _) if control.get(ControlField::Condition).is_some() => {
            &[Feature::UniformBranches, Feature::UniformPredicates]
        }
        (Opcode::Bra, _) if control.is_uniform_branch() => &[Feature::UniformBranches],
        (Opcode::Warpsync, _) => match control
            .get(ControlField::Mask)
            .or(control.get(ControlField::Bank))
        {
            None | Some(0xffff_ffff) => &[Feature::FullSyncs],
            Some(_) => &[Feature::PartialSyncs],
        },
        _ => &[],
    }
}
