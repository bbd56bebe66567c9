//! One table of control-instruction encodings for each architecture.

use crate::chip::CHIPS;
use crate::op::Dialect;
use crate::{Bits, Chip, Control, Field, Offset, Opcode, Target, Word};

/// The encodings of one architecture.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    target: Target,
    chip: &'static Chip,
}

/// One encoding of an opcode.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Form {
    /// The instruction.
    pub opcode: Opcode,
    /// The value of [`Form::CODE`].
    pub code: u16,
    /// The value of [`Form::UNIFORM`], or `None` where the architecture ignores that bit.
    pub uniform: Option<bool>,
    /// The fields besides [`Field::COMMON`].
    pub fields: &'static [Field],
}

impl Form {
    /// The bits that name an instruction and the shape of its operands.
    pub const CODE: Bits = Bits::new(0, 12);
    /// The bit that adds an operand from the uniform register file.
    pub const UNIFORM: Bits = Bits::one(91);

    /// A quick test that every control instruction passes, and few other words.
    pub(crate) const fn may_match(word: Word) -> bool {
        word.get(Form::CODE) & 0x1f0 == 0x140
    }

    /// The plainest legal word of this form.
    pub fn example(&self) -> Word {
        // Unguarded, with a stall of 5 and no scoreboards.
        const BLANK: u128 = 0x000f_ea00_0000_0000_0000_0000_0000_7000;
        let uniform = if self.uniform == ON {
            Form::UNIFORM.mask()
        } else {
            0
        };
        let word = Word(BLANK | uniform | u128::from(self.code));
        self.fields.iter().fold(word, |word, field| {
            word.with(field.bits, field.neutral()).unwrap_or(word)
        })
    }
}

/// Where sm_100 and later keep a barrier's class. Earlier chips ignore these bits.
pub const CLASS_BITS: Bits = CLASS.bits;

const PREDICATE: Field = Field::predicate("predicate", 87, "P");
const BARRIER: Field = Field::number("barrier", 16, 20);
const CLASS: Field = Field::named("class", 72, 74, &["plain", "reliable", "reconvergent"]);
const BREAK_CLASS: Field = Field::named("class", 72, 74, &["plain", "reliable"]);
const JOIN: Field = Field::number("target", 34, 64);
const TARGET: Field = Field::number("target", 34, 82);
const TARGET_LOW: Field = Field::number("target-low", 16, 24);
const MODE: Field = Field::named("mode", 32, 34, &["none", "u", "div", "conv"]);
const MODE_WITH_MASK: Field = Field::named("mode", 32, 34, &["", "", "div", "conv"]);
const MODE_WITH_CONDITION: Field = Field::named("mode", 32, 34, &["", "u"]);
const DEPTH: Field = Field::named("depth", 85, 87, &["none", "inc", "dec"]);
const CONDITION: Field = Field::predicate("condition", 24, "UP");
const ANY: Field = Field::named("any", 84, 85, &["none", "any"]);
const NOT_TID0: Field = Field::named("not-tid0", 83, 84, &["none", "not_tid0"]);
const SYNC: Field = Field::named("sync", 85, 87, &["none", "exclusive", "collective"]);
const SYNC_ALL: Field = Field::named("sync", 85, 87, &["none", "", "collective"]);
const SYNC_AMPERE: Field = Field::named("sync", 86, 87, &["none", "exclusive"]);
const MASK_IMMEDIATE: Field = Field::number("mask", 32, 64);
const MASK_REGISTER_AMPERE: Field = Field::register("mask", 32, 40, "R");
const MASK_UNIFORM_AMPERE: Field = Field::register("mask", 32, 38, "UR");
const BANK: Field = Field::number("bank", 54, 59);
const BANK_REGISTER: Field = Field::register("bank", 32, 38, "UR");
const BANK_INDEX: Field = Field::number("index", 40, 54);

const fn form(opcode: Opcode, code: u16, uniform: Option<bool>, fields: &'static [Field]) -> Form {
    Form {
        opcode,
        code,
        uniform,
        fields,
    }
}

const OFF: Option<bool> = Some(false);
const ON: Option<bool> = Some(true);

const BSSY: Form = form(Opcode::Bssy, 0x945, OFF, &[BARRIER, JOIN, PREDICATE]);
const BSYNC: Form = form(Opcode::Bsync, 0x941, OFF, &[BARRIER, PREDICATE]);
const BREAK: Form = form(Opcode::Break, 0x942, OFF, &[BARRIER, PREDICATE]);
const SYNC_IMMEDIATE: Form = form(Opcode::Warpsync, 0x948, OFF, &[MASK_IMMEDIATE, PREDICATE]);
const SYNC_CONSTANT: Form = form(Opcode::Warpsync, 0xb48, OFF, &[BANK_INDEX, BANK, PREDICATE]);
const SYNC_INDEXED: Form = form(
    Opcode::Warpsync,
    0xb48,
    ON,
    &[BANK_REGISTER, BANK_INDEX, PREDICATE],
);
const SYNC_UNIFORM: Form = form(
    Opcode::Warpsync,
    0xd48,
    ON,
    &[MASK_UNIFORM_AMPERE, PREDICATE],
);
const BRA: Form = form(
    Opcode::Bra,
    0x947,
    OFF,
    &[TARGET_LOW, MODE, TARGET, ANY, DEPTH, PREDICATE],
);
const BRA_CONDITION: Form = form(
    Opcode::Bra,
    0x547,
    ON,
    &[
        TARGET_LOW,
        CONDITION,
        MODE_WITH_CONDITION,
        TARGET,
        ANY,
        DEPTH,
        PREDICATE,
    ],
);
const SYNC_REGISTER: Form = form(
    Opcode::Warpsync,
    0x348,
    OFF,
    &[
        TARGET_LOW,
        Field::register("mask", 24, 32, "R"),
        TARGET,
        SYNC,
        PREDICATE,
    ],
);
const SYNC_EVERY_LANE: Form = form(
    Opcode::Warpsync,
    0x948,
    OFF,
    &[TARGET_LOW, TARGET, SYNC_ALL, PREDICATE],
);

#[rustfmt::skip]
pub(crate) const VOLTA: &[Form] = &[
    Form { uniform: None, ..BSSY },
    Form { uniform: None, ..BSYNC },
    Form { uniform: None, ..BREAK },
    form(Opcode::Bra, 0x947, None, &[MODE, TARGET, DEPTH, PREDICATE]),
    form(Opcode::Warpsync, 0x348, None, &[MASK_REGISTER_AMPERE, PREDICATE]),
    Form { uniform: None, ..SYNC_IMMEDIATE },
    Form { uniform: None, ..SYNC_CONSTANT },
];

#[rustfmt::skip]
pub(crate) const TURING: &[Form] = &[
    Form { uniform: None, ..BSSY },
    Form { uniform: None, ..BSYNC },
    Form { uniform: None, ..BREAK },
    form(Opcode::Bra, 0x947, None, &[MODE, TARGET, DEPTH, PREDICATE]),
    form(Opcode::Warpsync, 0x348, OFF, &[MASK_REGISTER_AMPERE, PREDICATE]),
    SYNC_IMMEDIATE, SYNC_CONSTANT, SYNC_INDEXED, SYNC_UNIFORM,
];

#[rustfmt::skip]
pub(crate) const AMPERE: &[Form] = &[
    BSSY, BSYNC, BREAK,
    form(Opcode::Bra, 0x947, OFF, &[MODE, TARGET, DEPTH, PREDICATE]),
    form(Opcode::Bra, 0x947, ON, &[
        Field::register("mask", 24, 30, "UR"), Field::number("invert", 30, 31),
        MODE_WITH_MASK, TARGET, DEPTH, PREDICATE,
    ]),
    form(Opcode::Bra, 0x547, ON, &[CONDITION, MODE_WITH_CONDITION, TARGET, DEPTH, PREDICATE]),
    form(Opcode::Warpsync, 0x348, OFF, &[MASK_REGISTER_AMPERE, SYNC_AMPERE, PREDICATE]),
    SYNC_IMMEDIATE, SYNC_CONSTANT, SYNC_INDEXED, SYNC_UNIFORM,
];

#[rustfmt::skip]
pub(crate) const HOPPER: &[Form] = &[
    BSSY, BSYNC, BREAK, BRA, BRA_CONDITION,
    form(Opcode::Bra, 0x947, ON, &[
        TARGET_LOW, Field::register("mask", 24, 30, "UR"), Field::number("invert", 30, 31),
        MODE_WITH_MASK, TARGET, DEPTH, PREDICATE,
    ]),
    SYNC_REGISTER, SYNC_EVERY_LANE,
];

#[rustfmt::skip]
pub(crate) const BLACKWELL: &[Form] = &[
    form(Opcode::Bssy, 0x945, OFF, &[BARRIER, JOIN, CLASS, PREDICATE]),
    form(Opcode::Bsync, 0x941, OFF, &[BARRIER, CLASS, PREDICATE]),
    form(Opcode::Break, 0x942, OFF, &[BARRIER, BREAK_CLASS, PREDICATE]),
    form(Opcode::Bra, 0x947, OFF, &[TARGET_LOW, MODE, TARGET, NOT_TID0, ANY, DEPTH, PREDICATE]),
    BRA_CONDITION,
    form(Opcode::Bra, 0x947, ON, &[
        TARGET_LOW, Field::register("mask", 24, 32, "UR"), MODE_WITH_MASK, TARGET,
        Field::number("invert", 82, 83), DEPTH, PREDICATE,
    ]),
    SYNC_REGISTER, SYNC_EVERY_LANE,
];

impl Table {
    /// The table for `target`. A chip with none of its own is read by its family's.
    pub fn for_target(target: Target) -> Option<Table> {
        let chip = target.chip();
        let is_family = chip.sms[0] / 10 == target.sm / 10;
        (is_family && chip.has_long_words()).then_some(Table { target, chip })
    }

    /// A table that decodes nothing, for code that is only launched.
    pub fn opaque(target: Target) -> Table {
        Table {
            target,
            chip: &CHIPS[0],
        }
    }

    /// The table of every chip that has one.
    pub fn all() -> impl Iterator<Item = Table> {
        let listed = CHIPS.iter().flat_map(|chip| chip.sms);
        listed.filter_map(|&sm| Table::for_target(Target::new(sm)))
    }

    /// The target that this table was asked for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether the table is checked for this very chip, and not merely borrowed from its family.
    pub fn is_validated(&self) -> bool {
        self.chip.has_long_words() && self.chip.sms.contains(&self.target.sm)
    }

    /// Whether [`op::decode`](crate::op::decode) reads other instructions than the control ones.
    pub fn decodes_all(&self) -> bool {
        self.dialect().is_some()
    }

    pub(crate) fn dialect(&self) -> Option<Dialect> {
        self.chip.dialect.filter(|_| self.is_validated())
    }

    /// Whether barriers have a class here.
    pub fn has_classes(&self) -> bool {
        self.chip
            .forms
            .iter()
            .any(|form| form.fields.contains(&CLASS))
    }

    /// Every encoding of the control instructions.
    pub fn forms(&self) -> &'static [Form] {
        self.chip.forms
    }

    /// Decodes `word` if it is a BSSY, BSYNC, BREAK, BRA or WARPSYNC, legal or not.
    #[inline]
    pub fn decode(&self, word: Word, offset: Offset) -> Option<Control> {
        if !Form::may_match(word) {
            return None;
        }
        self.look_up(word, offset)
    }

    fn look_up(&self, word: Word, offset: Offset) -> Option<Control> {
        let code = word.get(Form::CODE) as u16;
        let uniform = word.get(Form::UNIFORM) == 1;
        let mut forms = self.chip.forms.iter().filter(|form| form.code == code);
        let exact = forms.clone().find(|form| form.uniform != Some(!uniform));
        Some(Control::new(exact.or_else(|| forms.next())?, word, offset))
    }

    /// The fields of `word`: those of its form, if it is a control instruction, then the common ones.
    pub fn fields(&self, word: Word) -> impl Iterator<Item = Field> + use<> {
        let own = self
            .decode(word, Offset(0))
            .map_or(&[][..], |control| control.form().fields);
        own.iter().copied().chain(Field::COMMON)
    }
}
