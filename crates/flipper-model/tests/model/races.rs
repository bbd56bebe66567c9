//! The happens-before analysis, on each way of ordering accesses.

use flipper_cubin::Cubin;
use flipper_model::Between::{self, Blocks, Lanes, Warps};
use flipper_model::{End, Program, Races, Schedule};
use flipper_sass::{Offset, Table, Word, op};

use crate::common::{Case, patched, program, read, under};

fn races(program: &Program, muted: &[Offset]) -> Races {
    let case = Case {
        grid: [3, 1, 1],
        block: [64, 1, 1],
        shared_bytes: 0,
        buffers: vec![("out", vec![0; 1024]), ("g", vec![0; 1024])],
        scalars: Vec::new(),
    };
    let mut all = Races::default();
    for schedule in Schedule::ALL {
        if schedule.suits_a_search() {
            let found = case.search(program, under(schedule), muted);
            assert_eq!(found.run.end, End::Finished);
            all.merge(found.races.unwrap());
        }
    }
    all
}

fn images() -> [Vec<u8>; 2] {
    [90, 120].map(|sm| read(&format!("tests/races/sm_{sm}.cubin")))
}

#[test]
fn an_original_races_only_where_nothing_orders_it() {
    let cases: &[(&str, Option<Between>)] = &[
        ("no_syncwarp", Some(Lanes)),
        ("free_syncwarp", None),
        ("syncwarp_across_warps", Some(Warps)),
        ("half_syncwarp", None),
        ("wrong_half_syncwarp", Some(Lanes)),
        ("shuffle_orders_nothing", Some(Lanes)),
        ("neighbouring_bytes", None),
        ("one_value", None),
        ("many_values", Some(Warps)),
        ("exit_is_an_arrival", None),
        ("across_blocks", Some(Blocks)),
        ("guarded_load_dropped", None),
        ("guarded_load_used", Some(Warps)),
        ("selected_load_dropped", None),
        ("selected_load_used", Some(Warps)),
        ("shuffled_load_used", Some(Warps)),
        ("arrive_then_sync", None),
        ("arrive_learns_nothing", Some(Warps)),
        ("add_ticket", None),
        ("own_loop_scales", None),
        ("atomic_for_one_block", Some(Blocks)),
        ("no_fence", Some(Blocks)),
        ("narrow_fence", Some(Blocks)),
        ("fence", None),
        ("lock", None),
        ("volatile_flag", None),
        ("released_flag", None),
        ("mbarrier_after_write", None),
        ("mbarrier_before_write", Some(Warps)),
        ("own_copy", None),
        ("copy_not_awaited", Some(Lanes)),
        ("copy_then_barrier", None),
        ("barrier_then_copy", Some(Warps)),
    ];
    for image in images() {
        let found = cases.iter().map(|&(name, _)| {
            let races = races(&program(&image, name), &[]);
            let unmeant = races.iter().filter(|race| !race.is_meant);
            (name, unmeant.map(|race| race.between).max())
        });
        let wrong = found.zip(cases).filter(|(found, right)| found != *right);
        assert_eq!(Vec::from_iter(wrong), []);
    }
}

fn nth(image: &[u8], kernel: &str, mnemonic: &str, number: usize) -> Offset {
    let cubin = Cubin::parse(image).unwrap();
    let table = Table::for_target(cubin.target()).unwrap();
    let is_wanted = |&(at, word): &(Offset, Word)| {
        op::decode(&table, word, at).is_ok_and(|instruction| instruction.name == mnemonic)
    };
    let code = cubin.kernel(kernel).unwrap().unwrap().code;
    Word::all(code).filter(is_wanted).nth(number).unwrap().0
}

#[test]
fn a_sync_guards_a_race_whether_it_is_switched_off_or_muted() {
    let cases = [
        ("half_syncwarp", "WARPSYNC", 0, true),
        ("unused_word", "BAR", 1, false),
        ("add_add", "BAR", 0, true),
        ("add_add", "BAR", 1, false),
        ("add_add", "BAR", 2, true),
        ("add_max", "BAR", 1, true),
        ("add_exchange", "BAR", 1, true),
        ("add_ticket", "BAR", 1, true),
        ("wide_adds", "BAR", 1, false),
        ("own_loop_adds", "BAR", 1, false),
        ("own_loop_scales", "BAR", 1, true),
        ("volatile_flag", "BAR", 0, true),
        ("flag_and_barrier", "BAR", 1, false),
        ("copy_then_barrier", "BAR", 0, true),
    ];
    for image in images() {
        let mut wrong = Vec::new();
        for case @ (name, mnemonic, number, guards) in cases {
            let (at, original) = (nth(&image, name, mnemonic, number), program(&image, name));
            let off = patched(&image, name, |offset, word| {
                word | (u128::from(offset == at.0) * 0xf000)
            });
            let known = races(&original, &[]);
            let when_off = races(&off, &[]).first_unlike(&known);
            let when_muted = races(&original, &[at]).first_added_to(&known);
            if [when_off.is_some(), when_muted.is_some()] != [guards; 2] {
                wrong.push((case, when_off, when_muted));
            }
        }
        assert_eq!(wrong, []);
    }
}

#[test]
fn a_syncwarp_that_is_a_nop_can_be_muted() {
    for image in images() {
        let program = program(&image, "free_syncwarp");
        let free = Vec::from_iter(program.free_syncs());
        let race = races(&program, &free).iter().next();
        assert_eq!(race.map(|race| race.between), Some(Lanes));
    }
}
