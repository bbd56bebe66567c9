//! Launches that do not finish, and how they are explained.

use flipper_model::{End, Options, Program, Schedule};

use crate::common::{Case, flipped, patched, program, read, reference_cubin, under};

const GUARD_NEGATION: u8 = 15;

fn end(program: &Program, case: &Case) -> End {
    case.run(program, &Options::default()).0.end
}

#[track_caller]
fn assert_says(end: &End, start: &str, parts: &[&str]) {
    let text = end.to_string();
    assert!(text.starts_with(start), "{text}");
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

/// `two_way` for sm_90 with the word at one offset replaced.
fn two_way_with(at: u32, edit: impl Fn(u128) -> u128) -> Program {
    let edit = |offset, word| if offset == at { edit(word) } else { word };
    patched(&reference_cubin(90), "two_way", edit)
}

#[test]
fn lanes_that_leave_a_region_without_their_break_deadlock() {
    for sm in [90, 120] {
        let never = |offset, word| if offset == 0x1d0 { word | 0xf000 } else { word };
        let mutant = patched(&reference_cubin(sm), "nested_break", never);
        for schedule in Schedule::ALL {
            let end = Case::reference(200).run(&mutant, &under(schedule)).0.end;
            let inner = [
                "lanes a2a22a2a wait at 0x2c0 `BSYNC",
                "B1` for lanes 08088080",
            ];
            assert_says(&end, "deadlock: block 0, warp 0", &inner);
            assert_says(
                &end,
                "deadlock",
                &["wait at 0x380", "B0` for lanes a2a22a2a"],
            );
        }
    }
}

#[test]
fn a_warp_that_misses_its_exit_spins_on_the_last_branch() {
    let mutant = flipped(&reference_cubin(90), "two_way", &[0x470], GUARD_NEGATION);
    let case = Case {
        grid: [100_000, 1, 1],
        ..Case::reference(2)
    };
    let (run, _) = case.run(&mutant, &Options::default());
    assert_says(
        &run.end,
        "runaway",
        &["lanes ffffffff run at 0x480 `BRA 0x480`"],
    );
    assert!(run.steps < 10_000);
}

#[test]
fn a_loop_that_has_not_repeated_itself_is_only_out_of_budget() {
    let options = Options {
        budget: 100_000,
        ..Options::default()
    };
    let (run, _) =
        Case::reference(1 << 30).run(&program(&reference_cubin(90), "two_way"), &options);
    assert_says(
        &run.end,
        "out of budget",
        &["100000", "lanes 55555555 are set aside at 0x1c0"],
    );
    assert_eq!(run.steps, options.budget);
}

#[test]
fn a_budget_of_exactly_the_steps_is_enough() {
    let (program, case) = (
        program(&reference_cubin(120), "two_way"),
        Case::reference(5),
    );
    let budget = case.run(&program, &Options::default()).0.steps;
    let options = Options {
        budget,
        ..Options::default()
    };
    assert_eq!(case.run(&program, &options).0.end, End::Finished);
}

#[test]
fn an_overrun_names_the_lane_and_the_buffer() {
    let mut case = Case::reference(2);
    case.buffers[0].1.truncate(124);
    let end = end(&program(&reference_cubin(90), "two_way"), &case);
    assert_says(
        &end,
        "fault",
        &[
            "0x460 `STG.E",
            "lane 31 writes 4 bytes",
            "byte 124 of `out`",
        ],
    );
}

#[test]
fn a_misaligned_store_is_a_fault() {
    let end = end(
        &two_way_with(0x460, |word| word | 2 << 40),
        &Case::reference(2),
    );
    assert_says(&end, "fault", &["misaligned", "of `out`"]);
}

#[test]
fn shared_memory_has_bounds() {
    let case = Case {
        block: [64, 1, 1],
        ..Case::reference(2)
    };
    let case = Case {
        buffers: Vec::from_iter(case.buffers.iter().map(|b| (b.0, vec![1; 1024]))),
        ..case
    };
    let end = end(&program(&reference_cubin(90), "partial_sync"), &case);
    assert_says(
        &end,
        "fault",
        &[
            "warp 1, at 0x240 `STS",
            "shared memory, which has 1152 bytes",
        ],
    );
}

#[test]
fn an_unknown_instruction_matters_only_when_it_is_reached() {
    let matrix_multiply = |word| word & !0xfff | 1 << 91 | 0x9f0;
    let reached = end(&two_way_with(0x360, matrix_multiply), &Case::reference(2));
    assert_says(
        &reached,
        "unmodelled",
        &["at 0x360", "cannot run this HGMMA"],
    );
    let skipped = end(&two_way_with(0x360, matrix_multiply), &Case::reference(0));
    assert_eq!(skipped, End::Finished);
}

#[test]
fn an_unknown_bit_of_a_known_instruction_is_not_ignored() {
    let end = end(
        &two_way_with(0x360, |word| word ^ 1 << 100),
        &Case::reference(2),
    );
    assert_says(&end, "unmodelled", &["at 0x360", "cannot run this IMAD"]);
}

#[test]
fn a_branch_that_counts_call_depth_is_not_taken_for_a_plain_one() {
    let end = end(
        &two_way_with(0xa0, |word| word ^ 1 << 86),
        &Case::reference(2),
    );
    assert_says(&end, "unmodelled", &["BRA.DEC", "call depth"]);
}

#[test]
fn an_illegal_class_is_not_run() {
    let end = end(
        &flipped(&reference_cubin(120), "two_way", &[0x80], 72),
        &Case::reference(2),
    );
    assert_says(&end, "unmodelled", &["at 0x80", "illegal"]);
}

#[test]
fn what_only_the_driver_knows_is_not_guessed() {
    let end = end(
        &two_way_with(0, |word| word ^ 0x100 << 38),
        &Case::reference(2),
    );
    assert_says(&end, "unmodelled", &["c[0x0][0x128]"]);
}

#[test]
fn a_launch_that_the_driver_would_refuse_is_a_fault() {
    let program = program(&reference_cubin(90), "two_way");
    let good = Case::reference(2);
    for (case, cause) in [
        (
            Case {
                block: [1025, 1, 1],
                ..good.clone()
            },
            "not 1025",
        ),
        (
            Case {
                block: [!0; 3],
                ..good.clone()
            },
            "threads",
        ),
        (
            Case {
                grid: [1, 0, 1],
                ..good.clone()
            },
            "empty",
        ),
        (
            Case {
                shared_bytes: !0,
                ..good.clone()
            },
            "shared memory",
        ),
        (
            Case {
                scalars: Vec::new(),
                ..good.clone()
            },
            "36 bytes of parameters, not 32",
        ),
    ] {
        assert_says(
            &end(&program, &case),
            "fault: the launch is invalid",
            &[cause],
        );
    }
}

/// A launch of a kernel of `waiting.cu`.
fn waiting(name: &str, blocks: u32, threads: u32, schedule: Schedule) -> (End, Vec<u32>) {
    let case = Case {
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        shared_bytes: 0,
        buffers: vec![("out", vec![0; 64])],
        scalars: Vec::new(),
    };
    let program = program(&read("tests/probes/waiting.sm_120.cubin"), name);
    let (run, mut buffers) = case.run(&program, &under(schedule));
    (run.end, buffers.remove(0))
}

#[test]
fn threads_that_wait_for_each_other_get_their_turn() {
    for schedule in Schedule::ALL {
        let (end, out) = waiting("spin_lock", 2, 64, schedule);
        assert_eq!((end, out[1]), (End::Finished, 128), "{schedule}");
        let (end, out) = waiting("blocks_in_turn", 5, 32, schedule);
        assert_eq!((end, out[0]), (End::Finished, 5), "{schedule}");
    }
}

#[test]
fn waiting_for_a_flag_that_no_block_sets_is_a_runaway() {
    let (end, _) = waiting("no_flag", 3, 64, Schedule::default());
    assert_says(&end, "runaway", &["warps 0, 1: lanes ffffffff run at"]);
}

#[test]
fn warps_at_different_block_barriers_deadlock() {
    let (end, _) = waiting("crossed_barriers", 1, 64, Schedule::default());
    assert_says(
        &end,
        "deadlock",
        &[
            "warp 0: lanes ffffffff wait at",
            "warp 1:",
            "more warps at barrier 1",
        ],
    );
}
