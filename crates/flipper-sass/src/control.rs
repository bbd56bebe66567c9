//! Decoded control instructions: barriers, branches and warp syncs.

use crate::{Field, Form, Offset, Word, legal_stalls};

/// The control instructions that flipper calls sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Opcode {
    /// Records the active lanes in a convergence barrier.
    Bssy,
    /// Waits for the lanes of a convergence barrier.
    Bsync,
    /// Takes lanes out of a convergence barrier.
    Break,
    /// A direct branch.
    Bra,
    /// Waits for the lanes of a mask.
    Warpsync,
}

/// The class of a convergence barrier. Before sm_100 every barrier is plain.
///
/// They are ordered by how much they seem to promise: see [`crate::Contents::against`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// No modifier.
    Plain,
    /// `.RELIABLE`
    Reliable,
    /// `.RECONVERGENT`
    Reconvergent,
}

/// A field that only some control instructions have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ControlField {
    /// A barrier's [`Class`].
    Class,
    /// The number of a convergence barrier.
    Barrier,
    /// The predicate that must hold besides the guard.
    Predicate,
    /// The uniform predicate of a `BRA.U`.
    Condition,
    /// A branch's `.U`, `.DIV` or `.CONV`.
    Mode,
    /// A branch's `.INC` or `.DEC`.
    Depth,
    /// `.ANY`
    Any,
    /// `.NOT_TID0`
    NotTid0,
    /// A warp sync's `.EXCLUSIVE` or `.COLLECTIVE`.
    Sync,
    /// A mask of lanes, or its register.
    Mask,
    /// Whether the mask is inverted.
    Invert,
    /// The constant bank that holds the mask.
    Bank,
    /// The mask's place in that bank.
    Index,
    /// The distance to the target, or its high bits.
    Target,
    /// Its low bits.
    TargetLow,
}

/// A control instruction at its place in a kernel. It displays as nvdisasm prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    form: &'static Form,
    pub(crate) word: Word,
    offset: Offset,
}

/// The value of a predicate field that always holds.
const ALWAYS: u64 = 7;

/// Each field that gives a modifier, with the modifier for each value.
const MODIFIERS: [(ControlField, &[&str]); 6] = [
    (ControlField::Class, &["", "RELIABLE", "RECONVERGENT"]),
    (ControlField::Depth, &["", "INC", "DEC"]),
    (ControlField::Mode, &["", "U", "DIV", "CONV"]),
    (ControlField::Any, &["", "ANY"]),
    (ControlField::NotTid0, &["", "NOT_TID0"]),
    (ControlField::Sync, &["", "EXCLUSIVE", "COLLECTIVE"]),
];
/// The modifiers that a branch ignores unless it is a `BRA.U`.
const UNIFORM_ONLY: [ControlField; 2] = [ControlField::Any, ControlField::NotTid0];

impl Opcode {
    /// Every one of them.
    pub const ALL: [Opcode; 5] = [
        Opcode::Bssy,
        Opcode::Bsync,
        Opcode::Break,
        Opcode::Bra,
        Opcode::Warpsync,
    ];

    /// The name without modifiers.
    pub const fn name(self) -> &'static str {
        match self {
            Opcode::Bssy => "BSSY",
            Opcode::Bsync => "BSYNC",
            Opcode::Break => "BREAK",
            Opcode::Bra => "BRA",
            Opcode::Warpsync => "WARPSYNC",
        }
    }

    /// Whether this is BSSY, BSYNC or BREAK.
    pub const fn is_barrier(self) -> bool {
        matches!(self, Opcode::Bssy | Opcode::Bsync | Opcode::Break)
    }
}

impl Class {
    /// The name that JSON and experiment files use.
    pub const fn name(self) -> &'static str {
        match self {
            Class::Plain => "plain",
            Class::Reliable => "reliable",
            Class::Reconvergent => "reconvergent",
        }
    }
}

impl Control {
    pub(crate) fn new(form: &'static Form, word: Word, offset: Offset) -> Control {
        Control { form, word, offset }
    }

    /// Which instruction this is.
    pub fn opcode(&self) -> Opcode {
        self.form.opcode
    }

    /// Which of the opcode's encodings it has.
    pub fn form(&self) -> &'static Form {
        self.form
    }

    /// The value of a field, if this form has it.
    pub fn get(&self, which: ControlField) -> Option<u64> {
        self.value(which.into())
    }

    /// The same, for a name that is not known until the program runs.
    pub fn value(&self, name: &str) -> Option<u64> {
        Some(self.field_named(name)?.get(self.word))
    }

    /// The barrier's class; `None` for other instructions and for an illegal class.
    pub fn class(&self) -> Option<Class> {
        if !self.opcode().is_barrier() {
            return None;
        }
        match self.get(ControlField::Class) {
            None | Some(0) => Some(Class::Plain),
            Some(1) => Some(Class::Reliable),
            Some(2) if self.opcode() != Opcode::Break => Some(Class::Reconvergent),
            Some(_) => None,
        }
    }

    /// Whether this is a `BRA.U`.
    pub fn is_uniform_branch(&self) -> bool {
        self.get(ControlField::Mode) == Some(1)
    }

    /// Whether this is a `WARPSYNC.COLLECTIVE`.
    pub fn is_collective(&self) -> bool {
        self.get(ControlField::Sync) == Some(2)
    }

    /// Whether the instruction applies to every lane that comes to it, whatever the registers hold.
    pub fn is_unconditional(&self) -> bool {
        Field::GUARD.get(self.word) == ALWAYS
            && self.get(ControlField::Predicate) == Some(ALWAYS)
            && self
                .get(ControlField::Condition)
                .is_none_or(|condition| condition == ALWAYS)
            && self.get(ControlField::Mode).is_none_or(|mode| mode < 2)
            && !(self.is_uniform_branch() && self.get(ControlField::NotTid0) == Some(1))
    }

    /// The address that a BSSY, BRA or `WARPSYNC.COLLECTIVE` names, from the start of the section.
    pub fn target(&self) -> Option<i64> {
        if self.opcode() == Opcode::Warpsync && !self.is_collective() {
            return None;
        }
        let mut distance = self.word.get_signed(self.field(ControlField::Target)?.bits);
        if let Some(low) = self.field(ControlField::TargetLow) {
            distance = distance << low.bits.width() | low.get(self.word) as i64;
        }
        Some(i64::from(self.offset.next().0) + 4 * distance)
    }

    /// Why the encoding is illegal, if it is.
    pub fn illegal(&self) -> Option<String> {
        let name = self.opcode().name();
        if let Some(field) = self
            .form
            .fields
            .iter()
            .find(|field| !field.is_legal(self.word))
        {
            return Some(match (self.opcode(), field.name, field.get(self.word)) {
                (Opcode::Break, "class", 2) => "a BREAK cannot be RECONVERGENT".to_owned(),
                (_, field, value) => format!("this form of {name} has no {field} {value}"),
            });
        }
        let uniform = self.word.get(Form::UNIFORM) == 1;
        if self.form.uniform == Some(!uniform) {
            return Some(format!(
                "this form of {name} cannot have bit 91 {}",
                if uniform { "set" } else { "clear" }
            ));
        }
        if [Field::READ_SCOREBOARD, Field::WRITE_SCOREBOARD]
            .iter()
            .any(|field| field.get(self.word) != 7)
        {
            return Some(format!("a {name} cannot set a scoreboard"));
        }
        // Only the low three reuse bits are decoded here.
        let reuse = Field::REUSE.get(self.word) & 7;
        let drains = Field::YIELD.get(self.word) == 0 && Field::STALL.get(self.word) == 0;
        if reuse > 5 || (drains && reuse != 0) {
            return Some(format!("this {name} cannot have {reuse} in bits 122..125"));
        }
        illegal_stall(self.word)
    }

    /// The name with its modifiers, such as `BSSY.RELIABLE`.
    pub fn mnemonic(&self) -> String {
        let mut text = self.opcode().name().to_owned();
        for modifier in self.modifiers() {
            match modifier {
                Ok(name) => text.extend([".", name]),
                Err(value) => text += &format!(".INVALID{value}"),
            }
        }
        text
    }

    /// Each modifier, or the illegal value that stands in its place.
    pub(crate) fn modifiers(&self) -> impl Iterator<Item = Result<&'static str, u64>> {
        let counts =
            |which: &ControlField| self.is_uniform_branch() || !UNIFORM_ONLY.contains(which);
        let named = MODIFIERS.into_iter().filter_map(move |(which, names)| {
            let field = self.field(which).filter(|_| counts(&which))?;
            let value = field.get(self.word);
            let name = names
                .get(value as usize)
                .filter(|_| field.is_legal(self.word));
            Some(name.copied().ok_or(value))
        });
        let is_all = self.opcode() == Opcode::Warpsync && !self.has_mask();
        named
            .filter(|name| *name != Ok(""))
            .chain(is_all.then_some(Ok("ALL")))
    }

    pub(crate) fn field(&self, which: ControlField) -> Option<&'static Field> {
        self.field_named(which.into())
    }

    fn field_named(&self, name: &str) -> Option<&'static Field> {
        self.form.fields.iter().find(|field| field.name == name)
    }

    /// Whether it names its lanes, in a register, a number or a constant.
    pub(crate) fn has_mask(&self) -> bool {
        self.field(ControlField::Mask).is_some() || self.field(ControlField::Bank).is_some()
    }
}

/// Why the stall count of any instruction is illegal, if it is.
pub fn illegal_stall(word: Word) -> Option<String> {
    let (stall, legal) = (Field::STALL.get(word), legal_stalls(word));
    (!legal.contains(&stall)).then(|| {
        format!(
            "with bit 109 set the stall count must be {} to {}, not {stall}",
            legal.start(),
            legal.end()
        )
    })
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::ControlField;
    use crate::{Table, Target};

    #[test]
    fn every_control_field_is_in_some_form() {
        let tables = [75, 80, 90, 120].map(|sm| Table::for_target(Target::new(sm)).unwrap());
        for &which in ControlField::VARIANTS {
            let mut fields = tables
                .iter()
                .flat_map(Table::forms)
                .flat_map(|form| form.fields);
            assert!(
                fields.any(|field| field.name == <&str>::from(which)),
                "{which:?}"
            );
        }
    }
}
