use std::collections::BTreeSet;
use std::convert::Infallible;

use sha2::{Digest, Sha256};

use super::ops::Op;
use super::syntax::Statement;
use super::*;

fn programs(count: u64) -> impl Iterator<Item = Expressions> {
    (0..count).map(|number| Expressions::generate(0, number))
}

/// Kinds are known or new by the programs that each audit tried, so these may never change.
#[test]
fn a_seed_gives_the_programs_that_it_always_gave() {
    let mut hasher = Sha256::new();
    for case in programs(40).map(|program| program.case()) {
        hasher.update(format!("{case:?}"));
    }
    assert_eq!(hex::encode(&hasher.finalize()[..8]), "c2b8a06b4449e450");
}

#[test]
fn programs_are_well_formed_use_most_families_and_have_few_open_values() {
    let mut unused = BTreeSet::from_iter(Op::all().map(|op| &op.family));
    assert_eq!(
        BTreeSet::from_iter(Op::all().map(|op| &op.name)).len(),
        Op::all().count()
    );
    for program in programs(250) {
        assert!(program.is_well_formed());
        for statement in program.statements() {
            if let Statement::Compute(compute) = statement {
                unused.remove(&compute.op.family);
            }
        }
    }
    assert!(10 * unused.len() < super::ops::FAMILIES.len(), "{unused:?}");
    let outputs = programs(20).flat_map(|program| program.case().outputs);
    let values = Vec::from_iter(outputs.flat_map(|output| output.right));
    assert!(10 * values.iter().filter(|value| value.is_none()).count() < values.len());
}

#[test]
fn what_the_manual_leaves_open_has_no_value() {
    const MIN: u64 = 0x8000_0000;
    const NAN: u64 = 0x7fc0_0000;
    const ONE: u64 = 0x3f80_0000;
    for (name, values, right) in [
        ("div.s32", [MIN, 0xffff_ffff, 0, 0], None),
        ("div.u32", [1, 0, 0, 0], None),
        ("rem.s32", [MIN, 3, 0, 0], None),
        ("bfe.u32", [1, 256, 1, 0], None),
        ("bfe.s32", [MIN, 40, 1, 0], Some(0xffff_ffff)),
        ("mul24.lo.u32", [1 << 24, 1, 0, 0], None),
        ("add.rn.f32", [NAN, ONE, 0, 0], None),
        ("add.rn.sat.f32", [NAN, ONE, 0, 0], Some(0)),
        ("selp.f32", [NAN, ONE, 1, 0], None),
        ("min.f32", [NAN, ONE, 0, 0], Some(ONE)),
        ("min.f32", [0, MIN, 0, 0], Some(MIN)),
        ("cvt.rzi.s32.f32", [NAN, 0, 0, 0], None),
        ("shl.b32", [1, 32, 0, 0], Some(0)),
        ("neg.s16", [0x8000, 0, 0, 0], Some(0x8000)),
    ] {
        assert_eq!(Op::named(name).apply(values), right, "{name}");
    }
}

/// A compiler that gets the first output wrong wherever the program has this instruction.
fn failing(instruction: &str) -> impl FnMut(&Case) -> Result<Option<Symptom>, Infallible> {
    move |case| {
        let mismatch = Mismatch {
            output: 0,
            lane: 0,
            right: 0,
            found: 1,
        };
        Ok(case
            .ptx
            .contains(instruction)
            .then_some(Symptom::Value(mismatch)))
    }
}

#[test]
fn programs_with_one_bug_shrink_to_one_kind_which_is_then_avoided() {
    let instruction = "popc.b32";
    let wrong = programs(200).filter(|program| program.case().ptx.contains(instruction));
    let wrong = Vec::from_iter(wrong.take(4));
    let mut avoided = Avoided::default();
    for program in &wrong[..3] {
        let mut test = failing(instruction);
        let Ok(shrunk) = program.shrink(Symptom::Ending, &mut test);
        assert_eq!(shrunk.kind, "popc32");
        assert!(shrunk.case.ptx.lines().count() < 24, "{}", shrunk.case.ptx);
        shrunk
            .pattern
            .iter()
            .for_each(|pattern| avoided.add(pattern));
    }
    let mut other = wrong[3].clone();
    other.avoid(&avoided);
    assert!(other.is_well_formed() && !other.case().ptx.contains(instruction));
    assert_eq!(other.case().outputs.len(), wrong[3].case().outputs.len());
}
