//! The mutants that a search makes of one program.

use std::cmp::Reverse;

use flipper_base::error::{Error, Result};
use flipper_code::edit::Edit;
use flipper_code::select::Selector;
use flipper_core::plan::promise::{self, PromiseShift};
use flipper_core::plan::{Site, Subject};
use flipper_core::spec::write;
use flipper_sass::{Class, Offset, Opcode, Word};

use super::survey::Survey;
use crate::study::shrink::units;

const MOST_FLIPS: usize = 48;
const CLASSES: [Class; 3] = [Class::Reconvergent, Class::Reliable, Class::Plain];
const CLASS_BITS: [i64; 2] = [72, 73];

/// What a search changes.
#[derive(Clone)]
pub enum Changes {
    /// Each barrier's class, or before sm_100 the bits that would hold it.
    Classes,
    Edit(Box<Selector>, Edit),
}

/// One mutant.
#[derive(Clone)]
pub struct Flip {
    /// Such as `plain to reliable`. It says nothing of where, so it holds for a shrunk program too.
    pub change: String,
    pub edit: Edit,
    pub sites: Vec<Site>,
    /// What it does to its regions' promises, at worst.
    pub shift: Option<PromiseShift>,
}

impl Changes {
    pub fn describe(&self) -> String {
        match self {
            Changes::Classes => flipper_core::search::CLASSES.into(),
            Changes::Edit(selector, edit) => {
                format!("{} on {selector}", write::line(write::edit(edit)))
            }
        }
    }

    /// The model ignores class bits, but for those that a supposed meaning reads.
    pub fn can_show_in_model(&self, subject: &Subject) -> bool {
        matches!(self, Changes::Edit(..))
            || (subject.meaning.is_some() && subject.table.has_classes())
    }

    /// Each region or site alone, with false promises first, and then all of them together.
    pub fn flips(&self, subject: &Subject, survey: &Survey) -> Result<Vec<Flip>> {
        let (mut alone, mut together) = (Vec::new(), Vec::new());
        for Rule {
            name,
            edit,
            offsets,
            to,
        } in self.rules(subject, survey)?
        {
            let flip = |change, sites: Vec<Site>| {
                let promises = promise::changed(&subject.table, &subject.flow, &sites);
                Flip {
                    change,
                    edit: edit.clone(),
                    shift: promises.iter().map(|promise| promise.change).max(),
                    sites,
                }
            };
            let sites = sites(subject, &offsets, &edit)?;
            let units = units(&subject.flow, &sites);
            if units.len() > 1 {
                together.push(flip(name.clone(), sites));
            }
            for unit in units {
                let from = survey
                    .region_of(&[Offset(unit[0].offset)])
                    .and_then(|region| region.class);
                let change = from
                    .zip(to)
                    .map(|(from, to)| format!("{} to {}", from.name(), to.name()));
                alone.push(flip(change.unwrap_or(name.clone()), unit));
            }
        }
        alone.sort_by_key(|flip| {
            let is_watched = survey
                .region_of(&flip.offsets())
                .is_some_and(|region| region.is_watched);
            Reverse((flip.shift == Some(PromiseShift::False), is_watched))
        });
        alone.truncate(MOST_FLIPS - together.len());
        Ok([alone, together].concat())
    }

    fn rules(&self, subject: &Subject, survey: &Survey) -> Result<Vec<Rule>> {
        let barriers = || {
            survey
                .regions
                .iter()
                .flat_map(|region| region.members.iter().copied())
        };
        let to_class = |class: Class| {
            let is_break = |at| {
                subject
                    .flow
                    .control_of(at)
                    .is_some_and(|control| control.opcode() == Opcode::Break)
            };
            // A BREAK cannot be RECONVERGENT.
            let offsets = barriers().filter(|&at| class != Class::Reconvergent || !is_break(at));
            Rule {
                name: format!("all to {}", class.name()),
                edit: Edit::Set(vec![("class".into(), class.name().into())]),
                offsets: offsets.collect(),
                to: Some(class),
            }
        };
        let of_bit = |bit| {
            Ok(Rule {
                name: format!("bit {bit}"),
                edit: Edit::flip([bit]).map_err(Error::usage)?,
                offsets: barriers().collect(),
                to: None,
            })
        };
        match self {
            Changes::Classes if subject.table.has_classes() => Ok(CLASSES.map(to_class).into()),
            Changes::Classes => CLASS_BITS.into_iter().map(of_bit).collect(),
            Changes::Edit(selector, edit) => Ok(vec![Rule {
                name: self.describe(),
                edit: edit.clone(),
                offsets: selector.sites_with(
                    &subject.table,
                    subject.original(),
                    &subject.indirect_branches,
                    &subject.binary.lines,
                ),
                to: None,
            }]),
        }
    }
}

/// An edit, and all that it applies to.
struct Rule {
    name: String,
    edit: Edit,
    offsets: Vec<Offset>,
    /// The class that it gives.
    to: Option<Class>,
}

impl Flip {
    pub fn offsets(&self) -> Vec<Offset> {
        self.sites.iter().map(|site| Offset(site.offset)).collect()
    }
}

/// The instructions that the edit changes, in order.
fn sites(subject: &Subject, offsets: &[Offset], edit: &Edit) -> Result<Vec<Site>> {
    let mut sites = Vec::new();
    for (at, before) in Word::all(subject.original()).filter(|(at, _)| offsets.contains(at)) {
        let after = edit.apply(&subject.table, before, at);
        let after = after.map_err(|why| Error::usage(why).within(&subject.job.kernel))?;
        if after != before {
            sites.push(Site::new(&subject.table, at, [before, after], false));
        }
    }
    Ok(sites)
}
