//! Checking in the SASS that the cost laws' kernels are what their source says.

use crate::plan::Experiment;
use flipper_code::builtin::Kernels;
use flipper_cubin::Cubin;
use flipper_sass::{Field, Opcode, Table, Word};

use super::cases::Cases;
use super::fit::PATHS;
use super::{Claim, ClaimStatus};

const KERNELS: [&str; 3] = ["branched", "folded", "predicated"];

/// What a kernel's loops hold.
#[derive(Debug, Default)]
struct Shape {
    loops: usize,
    /// Conditional branches inside them, besides their own.
    branches: usize,
    /// Other instructions inside them that have a guard.
    guarded: usize,
}

pub fn test(claim: Claim, cases: &Cases<'_>) -> Claim {
    judge(claim, cubin(cases).as_deref())
}

/// The code that the cost laws ran, or with none of them run, the built-in code for the target.
fn cubin(cases: &Cases<'_>) -> Option<Vec<u8>> {
    let is_cost = |case: &Experiment| KERNELS.contains(&case.kernel.as_str());
    if let Some(index) = cases.plan.experiments.iter().position(is_cost) {
        return cases.files.cubin(index);
    }
    let (_, built) = Kernels::named("costs")?.cubin(cases.target()?, Default::default())?;
    Some(built.into())
}

fn judge(claim: Claim, cubin: Option<&[u8]>) -> Claim {
    let shapes = KERNELS.map(|kernel| shape(cubin?, kernel));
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
    claim.found(ClaimStatus::of(kept), ours)
}

fn shape(cubin: &[u8], kernel: &str) -> Option<Shape> {
    let cubin = Cubin::parse(cubin).ok()?;
    let code = cubin.kernel(kernel).ok()??.code;
    let table = Table::for_target(cubin.target())?;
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
    use flipper_gpu::Builder::{Cuda12, Cuda13};

    use super::*;
    use crate::claims::Statement;

    #[test]
    fn every_build_keeps_its_paths() {
        let builds =
            [Cuda12, Cuda13].map(|builder| Kernels::named("costs").unwrap().built_by(builder));
        for (sm, cubin) in builds.into_iter().flatten().filter(|&(sm, _)| sm != 61) {
            let claim = judge(
                Claim::open(Statement::with_id("code-kept").unwrap()),
                Some(cubin),
            );
            assert_eq!(claim.status, ClaimStatus::Holds, "sm_{sm}: {}", claim.ours);
        }
    }
}
