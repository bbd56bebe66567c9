//! Comparisons, selects and predicates.

use std::cmp::Ordering;

use super::{Integer, Table};
use crate::expressions::types::Type::Predicate;
use crate::expressions::types::{F32, Format, I16, I32, I64, Type};

/// A comparison, by whether it holds for less, equal and greater.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub name: &'static str,
    holds: [bool; 3],
}

#[rustfmt::skip]
pub(super) const TESTS: [Test; 6] = [
    Test { name: "eq", holds: [false, true, false] },
    Test { name: "ne", holds: [true, false, true] },
    Test { name: "lt", holds: [true, false, false] },
    Test { name: "le", holds: [true, true, false] },
    Test { name: "gt", holds: [false, false, true] },
    Test { name: "ge", holds: [false, true, true] },
];

type Logic = fn(u64, u64) -> u64;
const LOGIC: [(&str, Logic); 3] = [
    ("and", |a, b| a & b),
    ("or", |a, b| a | b),
    ("xor", |a, b| a ^ b),
];

impl Test {
    pub fn holds(self, order: Ordering) -> bool {
        self.holds[(order as i8 + 1) as usize]
    }
}

#[rustfmt::skip]
pub(super) fn add_to(table: &mut Table) {
    let select = |[a, b, c, _]: [u64; 4]| if c == 1 { a } else { b };
    table.family("move", 0).add("mov.pred", Predicate, &[Predicate], |[a, ..]| a).plumbing();
    table.family("predicate", 8).add("not.pred", Predicate, &[Predicate], |[a, ..]| !a);
    for (name, logic) in LOGIC {
        table.family("predicate", 8).add(format!("{name}.pred"), Predicate, &[Predicate; 2], move |[a, b, ..]| logic(a, b));
    }
    for format in [Format::F32, Format::F64] {
        let (bits, float) = (format.bits(), Type::Float(format));
        table.family(format!("select{bits}"), 12)
            .add(format!("selp.f{bits}"), float, &[float, float, Predicate], move |values| format.unless_nan(select(values)));
    }
    for int in [I16, I32, I64] {
        let bits = int.bits();
        table.family("move", 0).add(format!("mov.b{bits}"), int, &[int], |[a, ..]| a).is_plumbing = true;
        table.family(format!("select{bits}"), 12).add(format!("selp.b{bits}"), int, &[int, int, Predicate], select);
        table.family(format!("slct{bits}"), 2)
            .add(format!("slct.b{bits}.s32"), int, &[int, int, I32], |[a, b, c, _]| if c >> 31 == 0 { a } else { b });
        for (t, test) in Integer::both(bits).into_iter().flat_map(|t| TESTS.map(|test| (t, test))) {
            let name = test.name;
            let holds = move |a, b| u64::from(test.holds(t.of(a).cmp(&t.of(b))));
            table.family(format!("compare{bits}"), 12)
                .add(format!("setp.{name}.{t}"), Predicate, &[int; 2], move |[a, b, ..]| holds(a, b));
            let family = table.family(format!("set{bits}"), 4);
            family.add(format!("set.{name}.u32.{t}"), I32, &[int; 2], move |[a, b, ..]| holds(a, b).wrapping_neg());
            family.add(format!("set.{name}.f32.{t}"), F32, &[int; 2], move |[a, b, ..]| holds(a, b) * Format::F32.one());
            for (join, logic) in LOGIC {
                let operands: &[Type] = &[int, int, Predicate];
                let family = table.family(format!("compareand{bits}"), 4);
                family.add(format!("setp.{name}.{join}.{t}"), Predicate, operands, move |[a, b, c, _]| logic(holds(a, b), c));
                family.add(format!("setp.second.{name}.{join}.{t}"), Predicate, operands, move |[a, b, c, _]| logic(!holds(a, b), !c))
                    .written(format!(".reg .pred t;\nsetp.{name}.{join}.{t} t|$d, $a, $b, !$c;"));
            }
        }
    }
}
