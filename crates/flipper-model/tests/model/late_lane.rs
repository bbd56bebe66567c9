//! The model against what others saw on a GB300 (sm_103a), in kernels of the same shape.
//!
//! The rows are those of meta-pytorch/ptxv, `probes/mbar_init_diverge/results.txt` at commit 1d410825.

use flipper_model::{End, Meaning, Schedule};
use flipper_sass::Class;

use crate::common::{Case, patched, read, under};

const BSSY: u128 = 0x945;
const BSYNC: u128 = 0x941;
const NOP: u128 = 0x000fc000_00000000_00000000_00007918;

#[derive(Clone, Copy, Debug)]
enum Join {
    AsCompiled,
    Removed,
    MadeReconvergent,
}

/// How many lanes read the note before the late lane has posted it.
fn early_lanes(kernel: &str, join: Join, meaning: Option<Meaning>) -> usize {
    let edit = |_, word: u128| match join {
        _ if ![BSSY, BSYNC].contains(&(word & 0xfff)) => word,
        Join::AsCompiled => word,
        Join::Removed => NOP,
        Join::MadeReconvergent => word & !(3 << 72) | (Class::Reconvergent as u128) << 72,
    };
    let mut program = patched(&read("tests/late_lane/sm_103a.cubin"), kernel, edit);
    program.assume(meaning);
    let case = Case {
        grid: [1; 3],
        block: [32, 1, 1],
        shared_bytes: 0,
        buffers: vec![("out", vec![0; 128])],
        scalars: vec![if kernel == "spins" { 2000 } else { 5 }],
    };
    let (run, buffers) = case.run(&program, &under(Schedule::default()));
    assert!(matches!(run.end, End::Finished), "{}", run.end);
    buffers[0].iter().filter(|&&note| note == 1).count()
}

#[test]
fn the_hopper_schedule_gives_each_row() {
    for (kernel, join, early) in [
        ("spins", Join::AsCompiled, 0),
        ("spins", Join::Removed, 0),
        ("sleeps", Join::AsCompiled, 31),
        ("sleeps", Join::Removed, 31),
        ("sleeps_and_syncs", Join::AsCompiled, 0),
        ("sleeps", Join::MadeReconvergent, 31),
    ] {
        assert_eq!(early_lanes(kernel, join, None), early, "{kernel}, {join:?}");
    }
}

#[test]
fn if_reconvergent_held_sleeping_lanes_the_last_row_would_differ() {
    let meaning = "holds-sleeping".parse().ok();
    assert_eq!(early_lanes("sleeps", Join::MadeReconvergent, meaning), 0);
}
