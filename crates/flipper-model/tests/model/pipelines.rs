//! What goes wrong when a kernel with asynchronous copies, mbarriers or matrices loses a wait.

use flipper_model::{End, Options, Program, Schedule};
use flipper_sass::{Field, Target, Word, op};

use crate::common::{Case, patched, program, read, under};

fn image(module: &str) -> Vec<u8> {
    read(&format!("tests/corpus/cubins/{module}.sm_90.cubin"))
}

fn case(threads: u32) -> Case {
    Case {
        grid: [1; 3],
        block: [threads, 1, 1],
        shared_bytes: 0,
        buffers: vec![
            ("in", read("tests/corpus/inputs/uniform.bin")),
            ("out", vec![0; 2048]),
        ],
        scalars: vec![256, 7],
    }
}

/// A kernel of `pipelines.cu` without those instructions of a name whose number among them passes a test.
fn without(kernel: &str, name: &str, is_chosen: impl Fn(u32) -> bool) -> Program {
    let seen = std::cell::Cell::new(0);
    patched(&image("pipelines"), kernel, |_, word| {
        let is_named = op::mnemonic(Target::new(90), Word(word)) == Some(name);
        match is_named && is_chosen(seen.replace(seen.get() + 1)) {
            true => word | Field::GUARD.bits.mask(),
            false => word,
        }
    })
}

/// The schedules under which a mutant of `three_stages` writes something else.
fn exposing(mutant: &Program) -> Vec<String> {
    let original = program(&image("pipelines"), "three_stages");
    let expected = case(64).run(&original, &Options::default()).1;
    let differs = |&schedule: &Schedule| {
        let (run, buffers) = case(64).run(mutant, &under(schedule));
        assert_eq!(run.end, End::Finished);
        buffers != expected
    };
    Vec::from_iter(
        Schedule::ALL
            .into_iter()
            .filter(differs)
            .map(|it| it.to_string()),
    )
}

#[test]
fn a_copy_that_is_not_waited_for_has_not_landed() {
    assert_eq!(
        exposing(&without("three_stages", "DEPBAR", |_| true)),
        ["hopper", "reversed"]
    );
}

#[test]
fn a_copy_can_overwrite_what_another_warp_has_yet_to_read() {
    let schedules = exposing(&without("three_stages", "BAR", |n| n % 2 == 1));
    assert!(schedules.contains(&"patient".to_owned()), "{schedules:?}");
    assert!(!schedules.contains(&"hopper".to_owned()), "{schedules:?}");
}

#[test]
fn an_arrival_that_the_mbarrier_does_not_expect_is_a_fault() {
    let mut case = case(1);
    case.scalars[0] = 5;
    let (run, _) = case.run(
        &program(&image("mbarrier"), "barrier_bits"),
        &Options::default(),
    );
    assert!(
        matches!(&run.end, End::Fault(text) if text.contains("expects no more")),
        "{}",
        run.end
    );
}

#[test]
fn a_matrix_instruction_of_part_of_a_warp_is_not_guessed() {
    let (run, _) = case(48).run(
        &program(&image("matrices"), "integer_bytes"),
        &Options::default(),
    );
    assert!(
        matches!(&run.end, End::Unmodelled(text) if text.contains("only lanes 0000ffff")),
        "{}",
        run.end
    );
}

#[test]
fn a_product_is_approximate_only_if_its_sums_lose_bits() {
    let is_approximate = |kernel| {
        let program = program(&image("matrices"), kernel);
        case(128).run(&program, &Options::default()).0.approximate
    };
    assert_eq!(
        ["float_bytes", "integer_bytes", "near_halves"].map(is_approximate),
        [false, false, true]
    );
}

#[test]
fn a_fault_in_a_linked_function_names_it() {
    let (run, _) = case(96).run(
        &program(&image("linked"), "calls_apart"),
        &Options::default(),
    );
    assert!(
        matches!(&run.end, End::Fault(text) if text.contains("at _Z9neighbourj+0x")),
        "{}",
        run.end
    );
}
