//! Floating point that is rounded exactly, by LLVM's arithmetic and so not by the model's.
//!
//! Every operation names its rounding, which forbids a compiler to fuse it. A result that is a NaN
//! is open, as the manual does not give its bits.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::compare::TESTS;
use super::{Integer, Table, Values, each_part};
use crate::expressions::types::Type::Predicate;
use crate::expressions::types::{F32, F64, Format, I32, Type, ones};

const FORMATS: [Format; 4] = [Format::F32, Format::F64, Format::F16, Format::Bf16];
const NEAREST: Round = Round::NearestTiesToEven;
const ROUNDINGS: [(&str, Round); 4] = [
    ("rn", NEAREST),
    ("rz", Round::TowardZero),
    ("rm", Round::TowardNegative),
    ("rp", Round::TowardPositive),
];

/// Evaluates `$body` with `$type` as the format's type.
macro_rules! with {
    ($format:expr, $type:ident => $body:expr) => {
        match $format {
            Format::F16 => with!(Half as $type, $body),
            Format::Bf16 => with!(BFloat as $type, $body),
            Format::F32 => with!(Single as $type, $body),
            Format::F64 => with!(Double as $type, $body),
        }
    };
    ($concrete:ty as $type:ident, $body:expr) => {{
        type $type = $concrete;
        $body
    }};
}

#[derive(Clone, Copy, PartialEq)]
enum Arithmetic {
    Add,
    Sub,
    Mul,
    Fma,
    Div,
}

/// What a modifier does to an instruction's operands and result.
#[derive(Clone, Copy, PartialEq)]
enum Modifier {
    Plain,
    Flush,
    Saturate,
    Rectify,
}

/// One float, or two in a word.
#[derive(Clone, Copy)]
struct Shape {
    format: Format,
    is_pair: bool,
}

impl Arithmetic {
    fn apply<F: Float>(self, values: Values, round: Round) -> u64 {
        let [a, b, c, _] = values.map(|bits| F::from_bits(bits.into()));
        let result = match self {
            Arithmetic::Add => a.add_r(b, round),
            Arithmetic::Sub => a.sub_r(b, round),
            Arithmetic::Mul => a.mul_r(b, round),
            Arithmetic::Fma => a.mul_add_r(b, c, round),
            Arithmetic::Div => a.div_r(b, round),
        };
        result.value.to_bits() as u64
    }
}

impl Format {
    fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.infinity()
    }

    pub(super) fn unless_nan(self, bits: u64) -> Option<u64> {
        (!self.is_nan(bits)).then_some(bits)
    }

    /// A number in the order of the floats. The zeros are equal.
    fn rank(self, bits: u64) -> i64 {
        let magnitude = self.magnitude(bits) as i64;
        if bits & self.sign() == 0 {
            magnitude
        } else {
            -magnitude
        }
    }

    fn compare(self, a: u64, b: u64) -> Option<Ordering> {
        Some((self.rank(self.unless_nan(a)?)).cmp(&self.rank(self.unless_nan(b)?)))
    }

    /// A NaN loses to a number, and -0 is less than +0.
    fn extreme(self, a: u64, b: u64, wanted: Ordering) -> u64 {
        match self.compare(a, b).map(|order| order.then(b.cmp(&a))) {
            Some(order) if order == wanted => a,
            None if self.is_nan(b) => a,
            _ => b,
        }
    }

    fn convert(self, to: Format, bits: u64, round: Round) -> u64 {
        with!(self, From => with!(to, To => {
            let converted: To = From::from_bits(bits.into()).convert_r(round, &mut false).value;
            converted.to_bits() as u64
        }))
    }

    fn to_whole(self, bits: u64, round: Round) -> u64 {
        with!(self, F => F::from_bits(bits.into()).round_to_integral(round).value.to_bits() as u64)
    }
}

impl Modifier {
    fn name(self) -> &'static str {
        match self {
            Modifier::Plain => "",
            Modifier::Flush => ".ftz",
            Modifier::Saturate => ".sat",
            Modifier::Rectify => ".relu",
        }
    }

    fn before(self, format: Format, bits: u64) -> u64 {
        match self == Modifier::Flush && format.magnitude(bits) < format.smallest_normal() {
            true => bits & format.sign(),
            false => bits,
        }
    }

    /// The manual does not say whether a result is flushed before it is rounded, nor what a clamp
    /// does to -0.
    fn after(self, format: Format, bits: u64) -> Option<u64> {
        match self {
            Modifier::Saturate if format.is_nan(bits) => Some(0),
            _ if format.is_nan(bits) => None,
            Modifier::Plain => Some(bits),
            Modifier::Flush if format.magnitude(bits) == format.smallest_normal() => None,
            Modifier::Flush => Some(self.before(format, bits)),
            _ if bits == format.sign() => None,
            _ if bits > format.sign() => Some(0),
            Modifier::Saturate => Some(bits.min(format.one())),
            Modifier::Rectify => Some(bits),
        }
    }
}

impl Shape {
    fn name(self) -> String {
        self.format.name().to_owned() + if self.is_pair { "x2" } else { "" }
    }

    fn operand(self) -> Type {
        match self.is_pair {
            true => Type::Floats(self.format),
            false => Type::Float(self.format),
        }
    }

    /// Applies a function of single floats, after the modifier has had its way with them.
    fn each(
        self,
        modifier: Modifier,
        function: impl Fn(Values) -> Option<u64>,
    ) -> impl Fn(Values) -> Option<u64> {
        move |values| {
            let one =
                |values: Values| function(values.map(|bits| modifier.before(self.format, bits)));
            match self.is_pair {
                true => each_part(16, values, one),
                false => one(values),
            }
        }
    }

    fn modifiers(self) -> &'static [Modifier] {
        match self.format {
            Format::F32 | Format::F16 => &[Modifier::Plain, Modifier::Flush],
            Format::F64 | Format::Bf16 => &[Modifier::Plain],
        }
    }
}

pub(super) fn add_to(table: &mut Table) {
    for format in FORMATS {
        for is_pair in [false, true] {
            if !is_pair || format.bits() == 16 {
                let shape = Shape { format, is_pair };
                arithmetic(table, shape);
                signs_and_order(table, shape);
            }
        }
        conversions(table, format);
    }
    scalars(table);
}

#[rustfmt::skip]
fn arithmetic(table: &mut Table, shape: Shape) {
    use Arithmetic::{Add, Div, Fma, Mul, Sub};
    let (format, t, float) = (shape.format, shape.name(), shape.operand());
    let is_half = format.bits() == 16;
    let all = [("add", Add, 8), ("sub", Sub, 5), ("mul", Mul, 8), ("fma", Fma, 8), ("div", Div, 1)];
    for (name, arithmetic, weight) in all.into_iter().filter(|row| row.1 != Div || !is_half) {
        let mut modifiers = shape.modifiers().to_vec();
        modifiers.extend((modifiers.len() > 1 && arithmetic != Div).then_some(Modifier::Saturate));
        modifiers.extend((is_half && arithmetic == Fma).then_some(Modifier::Rectify));
        for &(rounding, round) in &ROUNDINGS[..if is_half || arithmetic == Div { 1 } else { 4 }] {
            for &modifier in modifiers.iter().filter(|&&modifier| round == NEAREST || modifier == Modifier::Plain) {
                let meaning = move |values| modifier.after(format, with!(format, F => arithmetic.apply::<F>(values, round)));
                let operands = &[float; 3][..if arithmetic == Fma { 3 } else { 2 }];
                table.family(format!("{name}.{t}"), weight)
                    .add(format!("{name}.{rounding}{}.{t}", modifier.name()), float, operands, shape.each(modifier, meaning));
            }
        }
    }
}

#[rustfmt::skip]
fn signs_and_order(table: &mut Table, shape: Shape) {
    let (format, t, float) = (shape.format, shape.name(), shape.operand());
    for &modifier in shape.modifiers() {
        let flush = modifier.name();
        table.family(format!("neg.{t}"), 7)
            .add(format!("neg{flush}.{t}"), float, &[float], shape.each(modifier, move |[a, ..]| format.unless_nan(a ^ format.sign())));
        table.family(format!("abs.{t}"), 6)
            .add(format!("abs{flush}.{t}"), float, &[float], shape.each(modifier, move |[a, ..]| format.unless_nan(format.magnitude(a))));
        for (name, wanted) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
            let family = table.family(format!("minmax.{t}"), 8);
            let extreme = move |a, b| format.unless_nan(format.extreme(a, b, wanted));
            family.add(format!("{name}{flush}.{t}"), float, &[float; 2], shape.each(modifier, move |[a, b, ..]| extreme(a, b)));
            if format != Format::F64 && modifier == Modifier::Plain {
                family.add(format!("{name}.NaN.{t}"), float, &[float; 2], shape.each(modifier, move |[a, b, ..]| {
                    extreme(format.unless_nan(a)?, format.unless_nan(b)?)
                }));
                family.add(format!("{name}.xorsign.abs.{t}"), float, &[float; 2], shape.each(modifier, move |[a, b, ..]| {
                    Some(extreme(format.magnitude(a), format.magnitude(b))? | (a ^ b) & format.sign())
                }));
            }
        }
        for (test, unordered) in TESTS.into_iter().flat_map(|test| [(test, ""), (test, "u")]) {
            let name = format!("{}{unordered}{flush}", test.name);
            let holds = move |a, b| format.compare(a, b).map_or(unordered == "u", |order| test.holds(order));
            let truth = |value: u64| shape.each(modifier, move |[a, b, ..]| Some(if holds(a, b) { value } else { 0 }));
            if !shape.is_pair {
                table.family(format!("compare.{t}"), 10).add(format!("setp.{name}.{t}"), Predicate, &[float; 2], truth(1));
            }
            let family = table.family(format!("set.{t}"), 3);
            family.add(format!("set.{name}.u32.{t}"), I32, &[float; 2], truth(u64::MAX));
            if format != Format::F64 && (shape.is_pair || format != Format::Bf16) {
                family.add(format!("set.{name}.{t}.{t}"), float, &[float; 2], truth(format.one()));
            }
        }
    }
}

#[rustfmt::skip]
fn conversions(table: &mut Table, format: Format) {
    let (t, float) = (format.name(), Type::Float(format));
    for (rounding, round) in ROUNDINGS {
        table.family(format!("round.{t}"), 3)
            .add(format!("cvt.{rounding}i.{t}.{t}"), float, &[float], move |[a, ..]| format.unless_nan(format.to_whole(a, round)))
            .in_registers();
        let widths = [8, 16, 32, 64].into_iter().filter(|&bits| bits > 8 || format != Format::Bf16);
        for int in widths.flat_map(Integer::both) {
            table.family(format!("toint.{t}"), 7).add(format!("cvt.{rounding}i.{int}.{t}"), int.register(), &[float], move |[a, ..]| {
                let whole = format.convert(Format::F64, format.to_whole(format.unless_nan(a)?, round), NEAREST);
                Some(int.clamp(f64::from_bits(whole) as i128))
            }).in_registers();
            table.family(format!("fromint.{t}"), 7).add(format!("cvt.{rounding}.{t}.{int}"), float, &[int.register()], move |[a, ..]| {
                with!(format, F => F::from_i128_r(int.of(a), round).value.to_bits() as u64)
            }).in_registers();
        }
    }
    for to in FORMATS.into_iter().filter(|to| to.bits() != format.bits()) {
        let is_exact = to.bits() > format.bits();
        for &(rounding, round) in &ROUNDINGS[..if is_exact { 1 } else { 4 }] {
            let rounding = if is_exact { String::new() } else { format!(".{rounding}") };
            table.family(format!("cvt.{}.{t}", to.name()), 8)
                .add(format!("cvt{rounding}.{}.{t}", to.name()), Type::Float(to), &[float], move |[a, ..]| to.unless_nan(format.convert(to, a, round)))
                .in_registers();
        }
    }
    if format.bits() == 16 {
        let pair = Type::Floats(format);
        for (&(rounding, round), modifier) in ROUNDINGS[..2].iter().flat_map(|row| [(row, Modifier::Plain), (row, Modifier::Rectify)]) {
            let narrow = move |bits| modifier.after(format, Format::F32.convert(format, bits, round));
            table.family(format!("cvt.{t}x2.f32"), 8)
                .add(format!("cvt.{rounding}{}.{t}x2.f32", modifier.name()), pair, &[F32; 2], move |[a, b, ..]| Some(narrow(a)? << 16 | narrow(b)?))
                .in_registers();
        }
        table.family("pack32", 6)
            .add(format!("pack.{t}"), pair, &[float; 2], |[a, b, ..]| b << 16 | a)
            .written("mov.b32 $d, {$a, $b};")
            .plumbing();
        for (name, shift, parts) in [("low", 0, "$d, t"), ("high", 16, "t, $d")] {
            table.family("unpack32", 8)
                .add(format!("{name}.{t}"), float, &[pair], move |[a, ..]| a >> shift & ones(16))
                .written(format!(".reg .b16 t;\nmov.b32 {{{parts}}}, $a;"))
                .plumbing();
        }
    }
}

/// What only single and double precision have.
#[rustfmt::skip]
fn scalars(table: &mut Table) {
    for format in [Format::F32, Format::F64] {
        let (t, float) = (format.name(), Type::Float(format));
        table.family(format!("copysign.{t}"), 3)
            .add(format!("copysign.{t}"), float, &[float; 2], move |[a, b, ..]| format.unless_nan(format.unless_nan(a)? & format.sign() | format.magnitude(b)));
        table.family(format!("clamp.{t}"), 3)
            .add(format!("cvt.sat.{t}.{t}"), float, &[float], move |[a, ..]| Modifier::Saturate.after(format, a))
            .in_registers();
        let classes = [
            ("finite", 0..format.infinity()),
            ("infinite", format.infinity()..format.infinity() + 1),
            ("number", 0..format.infinity() + 1),
            ("notanumber", format.infinity() + 1..format.sign()),
            ("subnormal", 1..format.smallest_normal()),
        ];
        for (class, magnitudes) in classes {
            table.family(format!("testp.{t}"), 2)
                .add(format!("testp.{class}.{t}"), Predicate, &[float], move |[a, ..]| u64::from(magnitudes.contains(&format.magnitude(a))));
        }
    }
    table.family("sqrt.f32", 1).add("sqrt.rn.f32", F32, &[F32], |[a, ..]| Format::F32.unless_nan(f32::from_bits(a as u32).sqrt().to_bits().into()));
    table.family("sqrt.f64", 1).add("sqrt.rn.f64", F64, &[F64], |[a, ..]| Format::F64.unless_nan(f64::from_bits(a).sqrt().to_bits()));
    table.family("slct32", 2)
        .add("slct.f32.f32", F32, &[F32; 3], |[a, b, c, _]| if Format::F32.compare(c, 0).is_some_and(Ordering::is_ge) { a } else { b });
}
