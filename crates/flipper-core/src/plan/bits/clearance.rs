//! Whether a change of bits is certain to end, without running it.
//!
//! It is if the instruction only computes, stays the same operation, and nothing that decides how the
//! kernel ends depends on its result. That rests on one assumption: a bit that nvdisasm ignores may
//! change the result or the time, but not which registers are written or where the warp goes.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use flipper_code::listing;
use flipper_cubin::Kernel;
use flipper_model::{Disturbance, Influence, Skeleton, Usage};
use flipper_sass::{Field, Flow, Offset, Table, Word, op};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Risk;
use super::swept::own_text;
use super::texts::{FlippedText, Texts};
use crate::plan::{Change, Site, Subject};
use crate::spec::{ArgumentPlace, Data, POINTER_BYTES};

/// The value of a scoreboard field that names none.
const NO_SCOREBOARD: u64 = 7;
/// The bits from the stall count to the reuse flags, which decide when an instruction runs.
const SCHEDULING: u128 = (1 << 126) - (1 << 105);
/// The bits that flipper's decoder never looks at, and that nvdisasm may refuse.
const LAST_BITS: u128 = u128::MAX << 122;

static NAMED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bU?[RP]([0-9]+|Z|T)\b|\bcx?\["));
static WIDE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.([A-Z]*(64|128)|WIDE|F32x2)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

/// A mutant that has neither is left to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clearance {
    Cleared,
    Refused(Risk),
}

/// Examines the mutants of one experiment.
pub struct Examiner<'a> {
    subject: &'a Subject,
    texts: &'a Texts,
    influence: OnceLock<Option<Influence>>,
}

/// An edited instruction whose results can be followed.
struct Followed {
    disturbance: Disturbance,
    only_computes: bool,
    /// Whether a run of the model shows what the GPU will compute.
    is_modelled: bool,
    added_waits: u64,
}

/// How values travel in a kernel whose parameters hold the addresses of separate buffers at these
/// offsets. `None` if flipper cannot follow its code.
pub fn influence(table: &Table, kernel: &Kernel<'_>, pointers: &[usize]) -> Option<Influence> {
    // What the loader writes into the code could be where a call goes.
    if !kernel.relocations.is_empty() {
        return None;
    }
    let regions = Flow::new(table, kernel.code, &kernel.indirect_branches).regions();
    let place = |&offset: &usize| -> Range<i64> {
        let start = i64::from(kernel.param_base) + offset as i64;
        start..start + POINTER_BYTES as i64
    };
    let buffers = Vec::from_iter(pointers.iter().map(place));
    Some(Influence::new(
        Skeleton::new(table, kernel.code, &regions)?,
        &buffers,
    ))
}

/// Whether only nvdisasm can tell that an edit of a computing instruction is legal.
pub fn needs_nvdisasm(table: &Table, site: &Site) -> bool {
    let (at, changed) = (Offset(site.offset), site.before.0 ^ site.after.0);
    site.changes.contains(&Change::Unmodelled)
        && Usage::of(table, site.before, at).is_some_and(|usage| usage.only_computes())
        && (op::decode(table, site.after, at).is_err()
            || changed & LAST_BITS != 0
            || changes_reuse(site))
}

/// The yield bit decides what the reuse flags mean.
fn changes_reuse(site: &Site) -> bool {
    let differs = |field: Field| field.get(site.before) != field.get(site.after);
    Field::REUSE.get(site.after) != 0 && (differs(Field::REUSE) || differs(Field::YIELD))
}

impl<'a> Examiner<'a> {
    pub fn new(subject: &'a Subject, texts: &'a Texts) -> Examiner<'a> {
        Examiner {
            subject,
            texts,
            influence: OnceLock::new(),
        }
    }

    pub fn clearance(&self, sites: &[Site]) -> Option<Clearance> {
        match self.is_certain_to_end(sites) {
            Ok(is_certain) => is_certain.then_some(Clearance::Cleared),
            Err(risk) => Some(Clearance::Refused(risk)),
        }
    }

    /// `false` leaves the question to the model.
    fn is_certain_to_end(&self, sites: &[Site]) -> Result<bool, Risk> {
        let is_harmless = |site: &&Site| {
            site.changes
                .is_subset(&[Change::Class, Change::Stall].into())
        };
        let (mut followed, mut all_compute) = (Vec::new(), true);
        for site in sites.iter().filter(|site| !is_harmless(site)) {
            let edit = self.followed(site)?;
            all_compute &= edit.as_ref().is_some_and(|edit| edit.only_computes)
                && !site.changes.contains(&Change::NoSuchRegister);
            followed.extend(edit);
        }
        if followed.is_empty() {
            return Ok(false);
        }
        match self.follow(&followed) {
            Ok(()) => Ok(all_compute),
            Err(_) if followed.iter().all(|edit| edit.is_modelled) => Ok(false),
            Err(risk) => Err(risk),
        }
    }

    fn follow(&self, edits: &[Followed]) -> Result<(), Risk> {
        let influence = self.influence.get_or_init(|| self.influence());
        let influence = influence.as_ref().ok_or(Risk::NotFollowed)?;
        let added_waits = edits.iter().fold(0, |all, edit| all | edit.added_waits);
        let mut awaited =
            (0..NO_SCOREBOARD).filter(|scoreboard| added_waits >> scoreboard & 1 == 1);
        if let Some(holder) = awaited.find_map(|scoreboard| influence.holder_of(scoreboard)) {
            return Err(Risk::AddsWait { at: holder.0 });
        }
        let disturbances = Vec::from_iter(edits.iter().map(|edit| edit.disturbance));
        influence
            .of_edits(&disturbances)
            .map_or(Ok(()), |dependent| Err(dependent.into()))
    }

    /// Only an experiment file's buffers are known to be separate. A recorded launch has none.
    fn influence(&self) -> Option<Influence> {
        let Subject {
            binary,
            spec,
            params,
            table,
            ..
        } = self.subject;
        let pointers = spec.kernel.arguments.iter().filter_map(|argument| {
            match (argument.place, &argument.data) {
                (ArgumentPlace::Parameter { index, offset }, Data::Buffer { .. }) => {
                    Some(params.get(index)?.offset as usize + offset)
                }
                _ => None,
            }
        });
        let (_, kernel) = binary.parse(&binary.bytes).ok()?;
        influence(table, &kernel, &Vec::from_iter(pointers))
    }

    /// `None` for an edit that the model runs as the GPU does, and that is not of a computation.
    fn followed(&self, site: &Site) -> Result<Option<Followed>, Risk> {
        let (table, at) = (&self.subject.table, Offset(site.offset));
        let original = Usage::of(table, site.before, at);
        let only_computes = original.is_some_and(|usage| usage.only_computes());
        let is_unmodelled = site.changes.contains(&Change::Unmodelled);
        if only_computes || is_unmodelled {
            self.check_operation(site)?;
            check_scheduling(site)?;
        }
        let usage = match original {
            Some(original) if only_computes => self.usage_after(site, original)?,
            _ if is_unmodelled => return Err(unmodelled_risk(table, site)),
            _ => match Usage::of(table, site.after, at) {
                Some(usage)
                    if original.is_some_and(|original| {
                        original.handles_data() && usage.is_rewired(&original)
                    }) =>
                {
                    usage
                }
                _ => return Ok(None),
            },
        };
        Ok(Some(Followed {
            disturbance: Disturbance {
                at,
                usage,
                changes_results: (site.before.0 ^ site.after.0) & !SCHEDULING != 0,
                caches_operands: changes_reuse(site),
            },
            only_computes,
            is_modelled: !is_unmodelled
                && original.is_some_and(|original| !usage.is_rewired(&original)),
            added_waits: Field::WAIT.get(site.after) & !Field::WAIT.get(site.before),
        }))
    }

    fn check_operation(&self, site: &Site) -> Result<(), Risk> {
        let table = &self.subject.table;
        let own = own_text(table, Offset(site.offset), site.before, site.after);
        if own == FlippedText::Illegal
            || *self.texts.get(table, site.offset, site.after) == FlippedText::Illegal
        {
            return Err(Risk::Illegal);
        }
        let operation = |word: Word| (word.operation(), op::mnemonic(table.target(), word));
        match operation(site.before) == operation(site.after) {
            true => Ok(()),
            false => Err(Risk::OtherOperation),
        }
    }

    /// What a computing instruction names after the edit.
    fn usage_after(&self, site: &Site, original: Usage) -> Result<Usage, Risk> {
        let (table, at) = (&self.subject.table, Offset(site.offset));
        let texts = [site.before, site.after].map(|word| self.texts.get(table, site.offset, word));
        if needs_nvdisasm(table, site) && texts.contains(&&FlippedText::Unknown) {
            return Err(Risk::NeedsNvdisasm);
        }
        if op::decode(table, site.after, at).is_ok() {
            let registers = |word| names(&listing::text(table, word, at));
            return Usage::of(table, site.after, at).ok_or_else(|| {
                match registers(site.before) == registers(site.after) {
                    true => Risk::OtherOperands,
                    false => Risk::Misaligned,
                }
            });
        }
        match texts {
            [FlippedText::Legal(before), FlippedText::Legal(after)]
                if has_same_operands(before, after) =>
            {
                Ok(original)
            }
            _ => Err(Risk::OtherOperands),
        }
    }
}

fn check_scheduling(site: &Site) -> Result<(), Risk> {
    let values = |field: Field| [site.before, site.after].map(|word| field.get(word));
    for [before, after] in [Field::WRITE_SCOREBOARD, Field::READ_SCOREBOARD].map(values) {
        match before {
            _ if before == after => {}
            NO_SCOREBOARD => return Err(Risk::SetsScoreboard),
            _ => return Err(Risk::LeavesScoreboard),
        }
    }
    let ([stall, new_stall], [waits, new_waits]) = (values(Field::STALL), values(Field::WAIT));
    if stall != new_stall && !site.changes.contains(&Change::Stall) {
        return Err(Risk::ShorterStall);
    }
    match waits & !new_waits {
        0 => Ok(()),
        _ => Err(Risk::DropsWait),
    }
}

/// The risk of a bit that the model ignores, in an instruction that is not known only to compute.
fn unmodelled_risk(table: &Table, site: &Site) -> Risk {
    let (at, changed) = (Offset(site.offset), site.before.0 ^ site.after.0);
    let Some(control) = table.decode(site.before, at) else {
        return match Usage::of(table, site.before, at) {
            Some(usage) if usage.handles_data() => Risk::NotOnlyComputing,
            Some(_) => Risk::InControl,
            None => Risk::NotFollowed,
        };
    };
    let mut own_fields = control.form().fields.iter();
    match control.opcode().is_barrier()
        && own_fields.any(|field| field.is_numeric() && changed & field.bits.mask() != 0)
    {
        true => Risk::OtherBarrier,
        false => Risk::InControl,
    }
}

/// The registers, predicates and banks of constants in an instruction's text.
fn names(text: &str) -> Vec<String> {
    NAMED
        .find_iter(text)
        .map(|name| name.as_str().to_owned())
        .collect()
}

/// Whether two of nvdisasm's texts read and write the same. A modifier can widen an operand.
fn has_same_operands(before: &str, after: &str) -> bool {
    let keeps_widths = before == after || !(WIDE.is_match(before) || WIDE.is_match(after));
    listing::opcode(before) == listing::opcode(after)
        && names(before) == names(after)
        && keeps_widths
}
