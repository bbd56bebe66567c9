//! Decoded control instructions: barriers, branches and warp syncs.

use std::fmt;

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

/// A control instruction at its place in a kernel. It displays as nvdisasm prints it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    form: &'static Form,
    word: Word,
    offset: Offset,
}

/// The value of a predicate field that always holds.
const ALWAYS: u64 = 7;

/// The modifiers that a branch ignores unless it is a `BRA.U`.
const UNIFORM_ONLY: [&str; 2] = ["any", "not-tid0"];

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

    /// The value of the field of this form with that name.
    pub fn value(&self, name: &str) -> Option<u64> {
        Some(self.field(name)?.get(self.word))
    }

    /// The barrier's class; `None` for other instructions and for an illegal class.
    pub fn class(&self) -> Option<Class> {
        if !self.opcode().is_barrier() {
            return None;
        }
        match self.value("class") {
            None | Some(0) => Some(Class::Plain),
            Some(1) => Some(Class::Reliable),
            Some(2) if self.opcode() != Opcode::Break => Some(Class::Reconvergent),
            Some(_) => None,
        }
    }

    /// Whether this is a `BRA.U`.
    pub fn is_uniform_branch(&self) -> bool {
        self.value("mode") == Some(1)
    }

    /// Whether this is a `WARPSYNC.COLLECTIVE`.
    pub fn is_collective(&self) -> bool {
        self.value("sync") == Some(2)
    }

    /// Whether the instruction applies to every lane that comes to it, whatever the registers hold.
    pub fn is_unconditional(&self) -> bool {
        Field::GUARD.get(self.word) == ALWAYS
            && self.value("predicate") == Some(ALWAYS)
            && self
                .value("condition")
                .is_none_or(|condition| condition == ALWAYS)
            && self.value("mode").is_none_or(|mode| mode < 2)
            && !(self.is_uniform_branch() && self.value("not-tid0") == Some(1))
    }

    /// The address that a BSSY, BRA or `WARPSYNC.COLLECTIVE` names, from the start of the section.
    pub fn target(&self) -> Option<i64> {
        if self.opcode() == Opcode::Warpsync && !self.is_collective() {
            return None;
        }
        let mut distance = self.word.get_signed(self.field("target")?.bits);
        if let Some(low) = self.field("target-low") {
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
        for field in ["class", "depth", "mode", "any", "not-tid0", "sync"]
            .into_iter()
            .filter(|name| self.is_uniform_branch() || !UNIFORM_ONLY.contains(name))
            .filter_map(|name| self.field(name))
        {
            let value = field.get(self.word);
            match field.value_name(value).as_deref() {
                Some("none" | "plain") => {}
                Some(name) => text += &format!(".{}", name.to_uppercase()),
                None => text += &format!(".INVALID{value}"),
            }
        }
        if self.opcode() == Opcode::Warpsync && self.mask().is_none() {
            text += ".ALL";
        }
        text
    }

    fn field(&self, name: &str) -> Option<&'static Field> {
        self.form.fields.iter().find(|field| field.name == name)
    }

    fn value_name(&self, name: &str) -> Option<String> {
        let field = self.field(name)?;
        field.value_name(field.get(self.word))
    }

    pub(crate) fn mask(&self) -> Option<String> {
        if let (Some(bank), Some(index)) = (self.field("bank"), self.field("index")) {
            return Some(if bank.is_numeric() {
                format!(
                    "c[{:#x}][{}]",
                    bank.get(self.word),
                    hex(4 * self.word.get_signed(index.bits))
                )
            } else {
                format!(
                    "cx[{}][{:#x}]",
                    self.value_name("bank")?,
                    4 * index.get(self.word)
                )
            });
        }
        let mask = self.field("mask")?;
        if mask.is_numeric() {
            return Some(format!("{:#x}", mask.get(self.word)));
        }
        let invert = if self.value("invert") == Some(1) {
            "~"
        } else {
            ""
        };
        Some(format!("{invert}{}", self.value_name("mask")?))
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

fn hex(value: i64) -> String {
    format!(
        "{}{:#x}",
        if value < 0 { "-" } else { "" },
        value.unsigned_abs()
    )
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(guard) = Field::GUARD
            .value_name(Field::GUARD.get(self.word))
            .filter(|name| name != "PT")
        {
            write!(f, "@{guard} ")?;
        }
        f.write_str(&self.mnemonic())?;
        let operands = [
            self.value_name("predicate").filter(|name| name != "PT"),
            self.value("barrier").map(|barrier| format!("B{barrier}")),
            self.value_name("condition"),
            self.mask(),
            self.target().map(hex),
        ];
        for (index, operand) in operands.iter().flatten().enumerate() {
            write!(f, "{}{operand}", if index == 0 { " " } else { ", " })?;
        }
        Ok(())
    }
}
