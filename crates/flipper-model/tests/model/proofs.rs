//! What is proven from the code must hold in every run: of the corpus, and of generated kernels.

use std::process::Command;

use flipper_cubin::Cubin;
use flipper_model::{End, Options, Program, Run, Schedule, Skeleton, lacks_register};
use flipper_sass::{Bit, Field, Flow, Offset, Table, Word, op};

use crate::common::{Case, bytes, patched, program, read, under};
use crate::corpus;
use crate::generated::{self, Random};

type Edit = Vec<(Offset, Word)>;

#[derive(Debug, Default)]
struct Counts {
    kernels: usize,
    /// Neither to hang nor to fault,
    proven: usize,
    /// or only not to hang.
    cannot_hang: usize,
    unproven: usize,
    /// Some of those that do hang or fault, which shows that the mutants are not all tame.
    hanging: usize,
    faulting: usize,
}

fn off(code: &[u8], at: Offset) -> (Offset, Word) {
    let word = Word::at(code, at).unwrap();
    (at, word.with(Field::GUARD.bits, 0xf).unwrap())
}

/// Each region, WARPSYNC and BAR switched off; each member of a region alone; all of them together;
/// and so many flips.
fn edits(table: &Table, code: &[u8], flow: &Flow, flips: usize, random: &mut Random) -> Vec<Edit> {
    let off = |at| off(code, at);
    let name = |&(at, word): &(Offset, Word)| op::decode(table, word, at).map(|found| found.name);
    let is_sync = |word: &(Offset, Word)| {
        matches!(
            name(word),
            Ok("BAR" | "WARPSYNC" | "BSSY" | "BSYNC" | "BREAK")
        )
    };
    let syncs = Vec::from_iter(Word::all(code).filter(is_sync).map(|(at, _)| off(at)));
    let regions = flow.regions().into_iter();
    let regions = regions.map(|region| region.members.into_iter().map(off).collect());
    let words = Vec::from_iter(Word::all(code).filter(|word| name(word) != Ok("NOP")));
    let flips = (0..flips).map(|_| {
        let (at, word) = random.pick(&words);
        vec![(at, word.flip(Bit::new(random.below(96) as u8).unwrap()))]
    });
    let alone = syncs.iter().map(|&sync| vec![sync]);
    (alone.chain(regions).chain([syncs.clone()]).chain(flips)).collect()
}

fn splits_at_barrier(program: &Program, run: &Run) -> bool {
    let mut seen = program
        .block_barriers()
        .filter_map(|at| run.coverage.get(&at));
    seen.any(|seen| seen.split > 0 && seen.enabled > 0)
}

fn check(image: &[u8], name: &str, case: &Case, flips: usize, counts: &mut Counts) {
    let cubin = Cubin::parse(image).unwrap();
    let kernel = cubin.kernel(name).unwrap().unwrap();
    let table = Table::for_target(cubin.target()).unwrap();
    let flow = Flow::new(&table, kernel.code, &kernel.indirect_branches);
    let Some(skeleton) = Skeleton::new(&table, kernel.code, &flow.regions()) else {
        return;
    };
    let original = program(image, name);
    let runs = Schedule::ALL.map(|schedule| case.run(&original, &under(schedule)).0);
    if runs.iter().any(|run| run.end != End::Finished) {
        return;
    }
    let was_split = runs.iter().any(|run| splits_at_barrier(&original, run));
    let races = case
        .search(&original, Options::default(), &[])
        .races
        .unwrap();
    counts.kernels += 1;
    let random = &mut Random(counts.kernels as u64);
    for words in edits(&table, kernel.code, &flow, flips, random) {
        let is_withheld = |&(at, after): &(Offset, Word)| {
            let before = Word::at(kernel.code, at).unwrap();
            lacks_register(&table, kernel.registers, at, [before, after])
        };
        let narrow = skeleton.prove_for_launch(&words, |load| races.reads_only_inputs(load));
        let proof = narrow.or_else(|| skeleton.prove(&words));
        let proof = proof.filter(|_| !words.iter().any(is_withheld));
        // Once some have hung, the unproven have shown all that they can.
        if proof.is_none() && counts.hanging >= 10 {
            counts.unproven += 1;
            continue;
        }
        let mutant = patched(image, name, |at, word| {
            let new = words.iter().find(|(place, _)| place.0 == at);
            new.map_or(word, |(_, new)| new.0)
        });
        let budget = 64 * runs[0].steps;
        let own = Schedule::ALL.map(|schedule| {
            let options = Options {
                budget,
                ..under(schedule)
            };
            case.run(&mutant, &options).0
        });
        let hangs = own.iter().any(|run| {
            matches!(
                run.end,
                End::Deadlock(_) | End::Runaway(_) | End::OutOfBudget(_)
            )
        });
        let faults = own.iter().any(|run| matches!(run.end, End::Fault(_)));
        let splits = !was_split && own.iter().any(|run| splits_at_barrier(&mutant, run));
        counts.hanging += usize::from(hangs);
        counts.faulting += usize::from(faults);
        let (count, is_broken) = match proof {
            None => (&mut counts.unproven, false),
            Some(proof) if proof.keeps_addresses => (&mut counts.proven, hangs || splits || faults),
            Some(_) => (&mut counts.cannot_hang, hangs),
        };
        *count += 1;
        let ends = own.map(|run| run.end);
        assert!(!is_broken, "{name} with {words:x?}, {proof:?}: {ends:?}");
    }
}

#[test]
#[ignore = "slow"]
fn no_proven_mutant_of_the_corpus_hangs_or_faults() {
    for sm in [90, 120] {
        let mut counts = Counts::default();
        corpus::each_launch(sm, |image, name, case| {
            check(image, name, case, 8, &mut counts)
        });
        println!("sm_{sm}: {counts:?}");
        assert!(counts.proven > 100 && counts.hanging >= 10, "{counts:?}");
    }
}

/// `FLIPPER_PROOF_SEEDS=FIRST..END` tries other seeds. Each gives 20 kernels.
#[test]
#[ignore = "needs ptxas"]
fn no_proven_mutant_of_a_generated_kernel_hangs_or_faults() {
    const KERNELS: usize = 20;
    let seeds = std::env::var("FLIPPER_PROOF_SEEDS").unwrap_or("0..30".into());
    let (first, end) = seeds.split_once("..").unwrap();
    let case = Case {
        grid: [3, 1, 1],
        block: [64, 1, 1],
        shared_bytes: 0,
        buffers: vec![
            ("out", vec![0; 768]),
            ("in", bytes((0..64).map(|at| at * 20 % 16))),
        ],
        scalars: vec![7],
    };
    let (folder, mut counts) = (tempfile::tempdir().unwrap(), Counts::default());
    let [ptx, cubin] = ["k.ptx", "k.cubin"].map(|name| folder.path().join(name));
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let sm = [90, 100, 120][seed as usize % 3];
        println!("seed {seed}, for sm_{sm}");
        std::fs::write(&ptx, generated::module(&mut Random(seed), KERNELS, sm)).unwrap();
        let mut ptxas = Command::new("ptxas");
        let ptxas = ptxas.arg(format!("-arch=sm_{sm}")).arg(&ptx).arg("-o");
        assert!(ptxas.arg(&cubin).status().unwrap().success());
        let image = std::fs::read(&cubin).unwrap();
        for number in 0..KERNELS {
            check(&image, &format!("k{number}"), &case, 24, &mut counts);
        }
    }
    println!("{counts:?}");
    let has_teeth = counts.hanging >= 10 && counts.faulting >= 10;
    assert!(counts.proven > counts.kernels && has_teeth, "{counts:?}");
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
