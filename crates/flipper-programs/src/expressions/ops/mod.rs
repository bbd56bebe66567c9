//! The PTX operations of the series, each with its meaning by the PTX manual.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
mod packed;

use std::collections::HashMap;
use std::sync::LazyLock;

use super::types::{Type, number, ones};

pub const MOST_OPERANDS: usize = 4;
/// How a text names the operands. The result is `$d`.
pub const PLACES: [&str; MOST_OPERANDS] = ["$a", "$b", "$c", "$e"];

pub type Values = [u64; MOST_OPERANDS];

/// One instruction, or a few that belong together.
pub struct Op {
    /// No other has it.
    pub name: String,
    /// What it shares with its variants, such as `minmax32`. Kinds of bug are named by these.
    pub family: String,
    pub result: Type,
    pub operands: Vec<Type>,
    /// Its instructions, a line for each. Only the last writes the result.
    pub text: String,
    /// Whether a constant may be written in place of a register.
    pub takes_immediates: bool,
    /// Whether it only moves, widens or narrows an integer.
    pub is_plumbing: bool,
    /// `None` where the manual leaves the result open.
    meaning: Box<dyn Fn(Values) -> Option<u64> + Send + Sync>,
}

/// Operations that differ only in signedness, rounding and the like.
pub struct Family {
    /// How often it is chosen, beside the others.
    pub weight: u32,
    pub ops: Vec<Op>,
    name: String,
}

#[derive(Default)]
struct Table(Vec<Family>);

/// An integer type as an instruction names it.
#[derive(Clone, Copy, PartialEq)]
struct Integer {
    bits: u32,
    is_signed: bool,
}

pub static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let mut table = Table::default();
    integer::add_to(&mut table);
    bits::add_to(&mut table);
    compare::add_to(&mut table);
    convert::add_to(&mut table);
    packed::add_to(&mut table);
    float::add_to(&mut table);
    table.0
});

static BY_NAME: LazyLock<HashMap<&str, &Op>> =
    LazyLock::new(|| Op::all().map(|op| (&op.name[..], op)).collect());

impl Op {
    pub fn all() -> impl Iterator<Item = &'static Op> {
        FAMILIES.iter().flat_map(|family| &family.ops)
    }

    /// The name must be in the table.
    pub fn named(name: &str) -> &'static Op {
        BY_NAME[name]
    }

    /// The plain move of this width.
    pub fn copy(bits: u32) -> &'static Op {
        match bits {
            1 => Op::named("mov.pred"),
            _ => Op::named(&format!("mov.b{bits}")),
        }
    }

    pub fn is_copy(&self) -> bool {
        self.family == "move"
    }

    pub fn apply(&self, values: Values) -> Option<u64> {
        Some((self.meaning)(values)? & ones(self.result.bits()))
    }

    /// Gives it a text of its own, whose operands are all registers.
    fn written(&mut self, text: impl Into<String>) -> &mut Op {
        self.text = text.into();
        self.in_registers()
    }

    fn in_registers(&mut self) -> &mut Op {
        self.takes_immediates = false;
        self
    }

    fn plumbing(&mut self) -> &mut Op {
        self.is_plumbing = true;
        self.in_registers()
    }
}

impl PartialEq for Op {
    fn eq(&self, other: &Op) -> bool {
        std::ptr::eq(self, other)
    }
}

impl std::fmt::Debug for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Table {
    /// Finds a family, or starts it.
    fn family(&mut self, name: impl Into<String>, weight: u32) -> &mut Family {
        let name = name.into();
        let place = self.0.iter().position(|family| family.name == name);
        let place = place.unwrap_or_else(|| {
            let ops = Vec::new();
            self.0.push(Family { weight, ops, name });
            self.0.len() - 1
        });
        &mut self.0[place]
    }
}

impl Family {
    fn add<R: Into<Option<u64>>>(
        &mut self,
        name: impl Into<String>,
        result: Type,
        operands: &[Type],
        meaning: impl Fn(Values) -> R + Send + Sync + 'static,
    ) -> &mut Op {
        let name = name.into();
        self.ops.push(Op {
            text: format!("{name} $d, {};", PLACES[..operands.len()].join(", ")),
            name,
            family: self.name.clone(),
            result,
            operands: operands.to_vec(),
            takes_immediates: true,
            is_plumbing: false,
            meaning: Box::new(move |values| meaning(values).into()),
        });
        let last = self.ops.len() - 1;
        &mut self.ops[last]
    }
}

impl Integer {
    /// The signed and the unsigned type of a width.
    fn both(bits: u32) -> [Integer; 2] {
        [true, false].map(|is_signed| Integer { bits, is_signed })
    }

    fn of(self, value: u64) -> i128 {
        number(value, self.bits, self.is_signed)
    }

    fn clamp(self, value: i128) -> u64 {
        let limit = 1i128 << (self.bits - u32::from(self.is_signed));
        value.clamp(if self.is_signed { -limit } else { 0 }, limit - 1) as u64
    }

    /// A byte lies in a register of 16 bits.
    fn register(self) -> Type {
        Type::Int(self.bits.max(16))
    }

    fn letter(self) -> char {
        if self.is_signed { 's' } else { 'u' }
    }
}

impl std::fmt::Display for Integer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.letter(), self.bits)
    }
}

/// Applies a function to each part of `bits` bits in the words.
fn each_part(bits: u32, words: Values, part: impl Fn(Values) -> Option<u64>) -> Option<u64> {
    (0..32).step_by(bits as usize).try_fold(0, |word, shift| {
        let value = part(words.map(|word| word >> shift & ones(bits)))?;
        Some(word | (value & ones(bits)) << shift)
    })
}
