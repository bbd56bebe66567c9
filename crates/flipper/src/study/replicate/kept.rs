//! Checking in the SASS that the cost laws' kernels are what their source says.

use flipper_cubin::Cubin;
use flipper_sass::{Field, Opcode, Table, Target, Word};

use super::claim::{Claim, Status};
use super::fit::PATHS;
use crate::code::builtin;

/// What a kernel's loops hold.
#[derive(Debug, Default)]
struct Shape {
    loops: usize,
    /// Conditional branches inside them, besides their own.
    branches: usize,
    /// Other instructions inside them that have a guard.
    guarded: usize,
}

pub fn claim(target: Option<Target>) -> Claim {
    let claim = Claim::new(
        "code-kept",
        "The compiler kept the branches and predicates that the cost laws measure",
        "not stated",
    );
    let shapes = ["branched", "folded", "predicated"].map(|kernel| shape(target?, kernel));
    let [Some(branched), Some(folded), Some(predicated)] = shapes else {
        return claim.note("flipper does not decode this target's branches.");
    };
    let straight = |shape: &Shape| shape.loops == 1 && shape.branches == 0;
    let kept = branched.loops == PATHS
        && straight(&folded)
        && straight(&predicated)
        && predicated.guarded >= PATHS;
    let ours = format!(
        "branched has {} loops, folded {} and predicated {}; the last two hold {} branches, and the last {} guarded instructions",
        branched.loops,
        folded.loops,
        predicated.loops,
        folded.branches + predicated.branches,
        predicated.guarded,
    );
    claim.found(Status::of(kept), ours)
}

fn shape(target: Target, kernel: &str) -> Option<Shape> {
    let (_, cubins) = builtin::CUBINS
        .iter()
        .find(|(folder, _)| *folder == "costs")?;
    let (_, bytes) = cubins.iter().find(|(sm, _)| *sm == target.sm)?;
    let code = Cubin::parse(bytes).ok()?.kernel(kernel).ok()??.code;
    let table = Table::for_target(target)?;
    let branch = |(offset, word)| {
        let control = table.decode(word, offset)?;
        control
            .target()
            .filter(|_| control.opcode() == Opcode::Bra && !control.is_unconditional())
    };
    let mut shape = Shape::default();
    for (end, word) in Word::all(code) {
        let Some(start) = branch((end, word)).filter(|&start| start < end.0.into()) else {
            continue;
        };
        shape.loops += 1;
        for (at, word) in
            Word::all(code).filter(|(at, _)| (start..end.0.into()).contains(&at.0.into()))
        {
            match branch((at, word)) {
                Some(_) => shape.branches += 1,
                None => shape.guarded += usize::from(Field::GUARD.get(word) & 7 != 7),
            }
        }
    }
    Some(shape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_build_keeps_its_paths() {
        for sm in [75, 80, 90, 100, 103, 110, 120, 121] {
            let claim = claim(Some(Target::new(sm)));
            assert_eq!(claim.status, Status::Holds, "sm_{sm}: {}", claim.ours);
        }
    }
}
