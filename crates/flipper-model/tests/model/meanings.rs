//! What each meaning does to the kernels that were written to tell them apart.

use flipper_model::{End, Meaning, Schedule};
use flipper_sass::Class;

use crate::common::{Case, TARGETS, patched, read, under};

const BSYNC: u128 = 0x941;
const YIELD: u128 = 0x946;
const NANOSLEEP: u128 = 0x35d;
const CLASSES: [Class; 3] = [Class::Plain, Class::Reliable, Class::Reconvergent];
const KERNELS: [&str; 10] = [
    "if_else",
    "yielder",
    "sleeper",
    "marathon",
    "both_load",
    "recursion",
    "exits",
    "breaks",
    "inner_sync",
    "crossed_sync",
];

/// The masks of one launch, or `None` if it deadlocks.
fn masks(
    sm: u16,
    kernel: &str,
    meaning: Option<Meaning>,
    schedule: Schedule,
    edit: impl Fn(u32, u128) -> u128,
) -> Option<Vec<u32>> {
    let cubin = read(&format!("../../cubins/meanings/sm_{sm}.cubin"));
    let mut program = patched(&cubin, kernel, edit);
    program.assume(meaning);
    let turns = if kernel == "yielder" { 128 } else { 2 };
    let (run, mut buffers) = Case::reference(turns).run(&program, &under(schedule));
    match run.end {
        End::Finished => Some(buffers.swap_remove(2)),
        End::Deadlock(_) => None,
        end => panic!("sm_{sm} {kernel}: {end}"),
    }
}

fn as_compiled(_: u32, word: u128) -> u128 {
    word
}

/// Gives every BSYNC a class.
fn with_class(class: Class) -> impl Fn(u32, u128) -> u128 {
    move |_, word| match word & 0xfff {
        BSYNC => word & !(3 << 72) | (class as u128) << 72,
        _ => word,
    }
}

#[test]
fn each_meaning_changes_only_the_kernels_that_strain_it() {
    for meaning in Meaning::all() {
        let (strained, hangs): (&[&str], bool) = match meaning.hypothesis().id() {
            "holds-yielded" => (&["yielder"], false),
            "holds-sleeping" => (&["sleeper"], false),
            "holds-syncing" => (&["crossed_sync"], true),
            "fixed-members" => (&["exits", "breaks"], true),
            _ => (&KERNELS, false),
        };
        for (kernel, schedule) in KERNELS.iter().flat_map(|k| Schedule::ALL.map(|s| (k, s))) {
            let plain = masks(120, kernel, None, schedule, as_compiled);
            for class in CLASSES {
                let seen = masks(120, kernel, Some(meaning), schedule, with_class(class));
                let acts = meaning.covers(class) && strained.contains(kernel);
                // Where the syncing lanes run first, a plain barrier has already stopped waiting.
                let is_open =
                    *kernel == "crossed_sync" && !hangs && schedule != Schedule::default();
                if acts && is_open {
                    continue;
                }
                let place = format!("{meaning}, {kernel}, {class:?}, {schedule}");
                assert_eq!(seen != plain, acts, "{place}");
                assert_eq!(seen.is_none(), acts && hangs, "{place}");
            }
        }
    }
}

#[test]
fn a_barrier_that_holds_lanes_acts_as_if_they_had_not_given_way() {
    for (kernel, id, opcode) in [
        ("yielder", "holds-yielded", YIELD),
        ("sleeper", "holds-sleeping", NANOSLEEP),
    ] {
        let switched_off = |_, word: u128| word ^ u128::from(word & 0xfff == opcode) << 15;
        let schedule = Schedule::default();
        let twin = masks(90, kernel, None, schedule, switched_off).unwrap();
        assert_eq!(twin[..32], [u32::MAX; 32]);
        let early = masks(90, kernel, None, schedule, as_compiled).unwrap();
        assert_eq!(early[..2], [0x1111_1111, 0xeeee_eeee]);
        for &sm in &TARGETS[1..] {
            let classed = with_class(Class::Reliable);
            let held = masks(sm, kernel, id.parse().ok(), schedule, classed);
            assert_eq!(held.as_ref(), Some(&twin), "sm_{sm} {kernel}");
        }
    }
}

#[test]
fn a_meaning_is_named_by_its_id_and_class() {
    for meaning in Meaning::all() {
        assert_eq!(meaning.to_string().to_uppercase().parse(), Ok(meaning));
    }
    let covered = |text: &str| CLASSES.map(|class| text.parse::<Meaning>().unwrap().covers(class));
    assert_eq!(covered("no-wait"), [false, true, true]);
    assert_eq!(covered("no-wait:reliable"), [false, true, false]);
    assert_eq!(covered("fixed-members"), [false, false, true]);
    assert_eq!(covered("fixed-members:both"), [false, true, true]);
    for text in ["", "waits", "no-wait:plain", "no-wait:"] {
        let error = text.parse::<Meaning>().unwrap_err().to_string();
        assert!(error.contains("holds-yielded"), "{error}");
    }
}
