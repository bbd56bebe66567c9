//! What is proven from the code must hold in every run of the corpus.

use flipper_cubin::Cubin;
use flipper_model::{End, Options, Schedule, Skeleton};
use flipper_sass::{Bit, Field, Flow, Offset, Table, Word, op};

use crate::common::{Case, patched, read};
use crate::corpus;

/// One flip in so many is tried.
const FLIP_STRIDE: usize = 1201;

#[derive(Debug, Default)]
struct Counts {
    proven: usize,
    unproven: usize,
    /// Those among the unproven that hang, which shows that the mutants are not all tame.
    hanging: usize,
}

fn off(code: &[u8], at: Offset) -> (Offset, Word) {
    let word = Word::at(code, at).unwrap();
    (at, word.with(Field::GUARD.bits, 0xf).unwrap())
}

/// Each region, WARPSYNC and BAR switched off; each member of a region alone; and some flips.
fn mutants(table: &Table, code: &[u8], flow: &Flow) -> Vec<Vec<(Offset, Word)>> {
    let off = |at| off(code, at);
    let is_sync = |&(at, word): &(Offset, Word)| {
        let syncs = ["BAR", "WARPSYNC", "BSSY", "BSYNC", "BREAK"];
        op::decode(table, word, at).is_ok_and(|it| syncs.contains(&it.name))
    };
    let alone = Word::all(code).filter(is_sync).map(|(at, _)| vec![off(at)]);
    let regions = flow.regions().into_iter();
    let regions = regions.map(|it| it.members.into_iter().map(off).collect());
    let flips = Word::all(code).flat_map(|(at, word)| {
        (0..96).map(move |bit| vec![(at, word.flip(Bit::new(bit).unwrap()))])
    });
    alone
        .chain(regions)
        .chain(flips.step_by(FLIP_STRIDE))
        .collect()
}

fn check(image: &[u8], name: &str, case: &Case, counts: &mut Counts) {
    let cubin = Cubin::parse(image).unwrap();
    let kernel = cubin.kernel(name).unwrap().unwrap();
    let table = Table::for_target(cubin.target()).unwrap();
    let flow = Flow::new(&table, kernel.code, &kernel.indirect_branches);
    let Some(skeleton) = Skeleton::new(&table, kernel.code, &flow.regions()) else {
        return;
    };
    let steps = case
        .run(&patched(image, name, |_, it| it), &Options::default())
        .0
        .steps;
    for words in mutants(&table, kernel.code, &flow) {
        let proof = skeleton.prove(&words);
        // Once some have hung, the unproven have shown all that they can.
        if proof.is_none() && counts.hanging >= 10 {
            counts.unproven += 1;
            continue;
        }
        let program = patched(image, name, |at, word| {
            let new = words.iter().find(|(place, _)| place.0 == at);
            new.map_or(word, |(_, new)| new.0)
        });
        let ends = Schedule::ALL.map(|schedule| {
            let options = Options {
                schedule,
                budget: 64 * steps,
                ..Options::default()
            };
            case.run(&program, &options).0.end
        });
        let hangs =
            |it: &End| matches!(it, End::Deadlock(_) | End::Runaway(_) | End::OutOfBudget(_));
        let faults = |it: &End| matches!(it, End::Fault(_));
        let Some(proof) = proof else {
            counts.unproven += 1;
            counts.hanging += usize::from(ends.iter().any(hangs));
            continue;
        };
        counts.proven += 1;
        let breaks = |it| hangs(it) || (proof.keeps_addresses && faults(it));
        assert!(!ends.iter().any(breaks), "{name} with {words:x?}: {ends:?}");
    }
}

#[test]
fn no_proven_mutant_of_the_corpus_hangs() {
    for sm in [90, 120] {
        let mut counts = Counts::default();
        corpus::each_launch(sm, |image, name, case| {
            check(image, name, case, &mut counts)
        });
        println!("sm_{sm}: {counts:?}");
        assert!(counts.proven > 200 && counts.hanging >= 10, "{counts:?}");
    }
}

/// With the first such instruction of a kernel off, whether its addresses are proven to stay, if it
/// is proven to end.
fn without_first(mnemonic: &str, name: &str) -> Option<bool> {
    let image = read("tests/proofs/kernels.cubin");
    let cubin = Cubin::parse(&image).unwrap();
    let code = cubin.kernel(name).unwrap().unwrap().code;
    let table = Table::for_target(cubin.target()).unwrap();
    let skeleton = Skeleton::new(&table, code, &Flow::new(&table, code, &[]).regions());
    let is_wanted =
        |&(at, word): &_| op::decode(&table, word, at).is_ok_and(|it| it.name == mnemonic);
    let (at, _) = Word::all(code).find(is_wanted).unwrap();
    let proof = skeleton.unwrap().prove(&[off(code, at)]);
    proof.map(|it| it.keeps_addresses)
}

#[test]
fn a_barrier_can_go_where_nothing_that_it_guards_steers_a_loop_or_a_wait() {
    for (kernel, expected) in [
        ("counted", Some(true)),
        ("divided", Some(true)),
        ("indexed", Some(false)),
        ("wgmma_counted", Some(false)),
        ("trips_from_memory", None),
        ("trips_from_a_branch", None),
        ("trips_from_wgmma", None),
        ("barrier_from_memory", None),
        ("barriers_by_thread", None),
        ("part_of_a_block", None),
    ] {
        assert_eq!(without_first("BAR", kernel), expected, "{kernel}");
    }
}

#[test]
fn a_join_cannot_go_before_a_shuffle_that_steers_a_loop_nor_its_bssy_alone() {
    assert_eq!(without_first("BSYNC", "trips_from_a_shuffle"), None);
    assert!(without_first("BSYNC", "divided").is_some());
    assert_eq!(without_first("BSSY", "divided"), None);
}
