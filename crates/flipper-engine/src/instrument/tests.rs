//! The instrumented kernels, run in the model and read by nvdisasm.

use std::collections::{BTreeSet, HashMap};

use flipper_code::encoding::nvdisasm::Nvdisasm;
use flipper_core::plan::{Binary, Site, Subject, Wanted};
use flipper_core::spec::Spec;
use flipper_cubin::Cubin;
use flipper_gpu::SCRATCH_BYTES;
use flipper_model::{End, Launch, Memory, Options, Program, Run};
use flipper_sass::{Bit, Field, Operation, Table, Target, emit};

use super::*;

const TARGETS: [u16; 6] = [90, 100, 103, 110, 120, 121];
const SCRATCH: u64 = 0x7123_4567_8000;
const CODE: u64 = 0x7f00_1234_5600;

fn with_subjects(test: impl Fn(&Subject)) {
    for sm in TARGETS {
        let spec = Spec::load_all(&["builtin:barrier-class"])
            .unwrap()
            .remove(0);
        let wanted = Wanted {
            arch: Some(Target::new(sm)),
            ..Wanted::default()
        };
        let binary = Binary::find(&spec, wanted).unwrap();
        test(&Subject::new(spec, binary.into(), &Default::default(), 1).unwrap());
    }
}

/// The run, its outputs and masks, and the scratch bytes. Lanes take the paths that `paths` allows.
fn launch(subject: &Subject, copy: &Altered, paths: u8) -> (Run, Vec<u8>, Vec<u8>) {
    let mut image = subject.with_registers(copy.registers).into_owned();
    let code = subject.code_range.clone();
    image[code.clone()].copy_from_slice(&subject.with_words(copy.words.clone())[code]);
    let cubin = Cubin::parse(&image).unwrap();
    let program = Program::new(&cubin, &cubin.kernel(&subject.job.kernel).unwrap().unwrap());
    let addresses = [1, 2, 3, 4].map(|number: u64| 0x7000_0000_0000 + (number << 20));
    let mut memory = Memory::default();
    memory.map("scratch", SCRATCH, vec![0; SCRATCH_BYTES]);
    for (buffer, address) in subject.job.buffers.iter().zip(addresses) {
        memory.map(
            &buffer.name,
            address,
            buffer.initial.iter().map(|byte| byte & paths).collect(),
        );
    }
    let params = [addresses.map(u64::to_le_bytes).concat(), vec![3, 0, 0, 0]].concat();
    let launch = Launch {
        grid: [1; 3],
        block: [32, 1, 1],
        shared_bytes: 0,
        params,
    };
    let options = Options {
        code_address: CODE,
        ..Options::default()
    };
    let run = flipper_model::run(&program, &launch, &mut memory, &options);
    assert!(matches!(run.end, End::Finished), "{:?}", run.end);
    let bytes = |address| memory.bytes(address).unwrap();
    let scratch = bytes(SCRATCH).to_vec();
    (
        run,
        [bytes(addresses[0]), bytes(addresses[2])].concat(),
        scratch,
    )
}

#[test]
fn a_locator_reports_the_kernels_address() {
    with_subjects(|subject| {
        let locator = Locator::new(subject, SCRATCH).unwrap();
        let (.., scratch) = launch(subject, &locator.copy, 0xff);
        let stored = u64::from_le_bytes(*scratch.first_chunk().unwrap());
        assert_eq!(locator.address(stored), Some(CODE));
        assert_eq!(locator.address(0), None);
    });
}

#[test]
fn a_reporter_reports_the_address_keeps_its_patch_in_place_and_changes_no_result() {
    with_subjects(|subject| {
        let (_, results, _) = launch(subject, &Altered::default(), 0xff);
        for (offset, word) in Word::all(subject.original()).take(4) {
            let patch = (offset, emit::stalled(word, emit::stall_room(word)));
            let reporter =
                Locator::within(&Instrumenter::new(subject, vec![patch]), SCRATCH).unwrap();
            let (_, same, scratch) = launch(subject, &reporter.copy, 0xff);
            let stored = u64::from_le_bytes(*scratch.first_chunk().unwrap());
            assert_eq!((reporter.address(stored), &same), (Some(CODE), &results));
            assert!(reporter.copy.words.contains(&patch));
        }
    });
}

#[test]
fn a_probe_fires_just_when_its_site_runs_and_changes_nothing_else() {
    with_subjects(|subject| {
        let code = Instrumenter::new(subject, Vec::new());
        let mut outcomes = [0; 2];
        // With 0x17 the BREAK is issued, but its guard holds in no lane.
        for paths in [0xff, 0x17, 0x01] {
            let (run, results, _) = launch(subject, &Altered::default(), paths);
            let mut fired = HashMap::new();
            for (offset, word) in
                Word::all(subject.original()).filter(|(_, word)| word.operation() != Operation::NOP)
            {
                let words = [word.flip(Bit::new(72).unwrap()), word];
                let site = Site::new(&subject.table, offset, words, true);
                let Some(probe) = Probe::of_site(&code, &site) else {
                    // Only the closing branch to itself has no probe.
                    assert!(
                        !run.coverage.contains_key(&offset),
                        "{offset} {}",
                        site.after_text
                    );
                    continue;
                };
                let fired = *fired.entry(probe).or_insert_with(|| {
                    let (_, probed, scratch) =
                        launch(subject, &probe.install(&code, SCRATCH).unwrap(), paths);
                    assert_eq!(probed, results);
                    !probe.read(&scratch, 32).masks.is_empty()
                });
                let seen = run.coverage.get(&offset);
                let ran = seen.is_some_and(|seen| if site.gated { seen.enabled } else { seen.issued } > 0);
                assert_eq!(fired, ran, "{offset} {}", site.after_text);
                outcomes[usize::from(ran)] += 1;
            }
        }
        assert!(outcomes[0] > 50 && outcomes[1] > 200, "{outcomes:?}");
    });
}

#[test]
fn a_joins_probe_sees_a_split_just_when_the_model_has_lanes_to_rejoin() {
    with_subjects(|subject| {
        let code = Instrumenter::new(subject, Vec::new());
        let mut outcomes = [0; 2];
        for paths in [0xff, 0x01, 0x02, 0x00] {
            let (run, ..) = launch(subject, &Altered::default(), paths);
            for (&offset, seen) in run.coverage.iter().filter(|(at, _)| code.is_join(**at)) {
                let probe = Probe::of_join(&code, offset).unwrap();
                let (.., scratch) = launch(subject, &probe.install(&code, SCRATCH).unwrap(), paths);
                assert_eq!(
                    probe.read(&scratch, 32).split,
                    seen.joined > 0,
                    "{offset} with {paths:#x}"
                );
                outcomes[usize::from(seen.joined > 0)] += 1;
            }
        }
        assert!(outcomes[0] > 8 && outcomes[1] > 8, "{outcomes:?}");
    });
}

#[test]
fn a_delay_lies_in_its_stretch_takes_its_time_and_changes_nothing_else() {
    with_subjects(|subject| {
        let code = Instrumenter::new(subject, Vec::new());
        let (run, results, _) = launch(subject, &Altered::default(), 0xff);
        let stretches = BTreeSet::from_iter(run.coverage.keys().map(|&at| code.stretch(at)));
        assert!(stretches.len() > 20);
        for stretch in stretches {
            let (short, cycles) = code.delayed(&stretch, 2).unwrap();
            assert!(cycles == 2 && short.words.iter().all(|(at, _)| stretch.contains(at)));

            let (long, cycles) = code.delayed(&stretch, 900).unwrap();
            let (delayed, same, _) = launch(subject, &long, 0xff);
            assert_eq!((cycles, same), (900, results.clone()));
            // A turn has two instructions, and the detour three more or two.
            let passes = run.coverage[&stretch[0]].issued;
            assert!(
                (60 * passes..=61 * passes).contains(&(delayed.steps - run.steps)),
                "{}",
                stretch[0]
            );
        }
    });
}

#[test]
fn planted_stalls_add_up_within_the_timed_code() {
    with_subjects(|subject| {
        let plant = Plant::anywhere(subject, None);
        let in_loop = subject.flow.in_loop();
        assert_eq!(flipper_code::clock::reads(subject.original()).len(), 2);
        assert!(
            plant
                .stalled(20)
                .words
                .iter()
                .all(|(offset, _)| !in_loop[offset.index()])
        );
        for stalls in [1, 20, plant.largest()] {
            let added = plant
                .stalled(stalls)
                .words
                .into_iter()
                .map(|(offset, word)| {
                    let before = Word::at(subject.original(), offset).unwrap();
                    assert_eq!((before.0 ^ word.0) & !Field::STALL.bits.mask(), 0);
                    assert!(
                        subject.is_timed(offset) && flipper_sass::illegal_stall(word).is_none()
                    );
                    Field::STALL.get(word) - Field::STALL.get(before)
                });
            assert_eq!(added.sum::<u64>(), stalls);
        }
    });
}

#[test]
#[ignore = "needs nvdisasm"]
fn nvdisasm_reads_every_emitted_instruction_on_every_target() {
    let nvdisasm = Nvdisasm::new("nvdisasm".into()).unwrap();
    for table in Table::all().filter(|table| nvdisasm.targets.contains(&table.target())) {
        let [low, high] = emit::constant(2, SCRATCH);
        let words = [
            emit::program_counter(0),
            low,
            high,
            emit::store(&table, 2, 0, emit::ALWAYS, 0),
            emit::store(&table, 40, 40, 9, 5),
            emit::jump(&table, Offset(0x50), Offset(0x12340)),
            emit::jump(&table, Offset(0x60), Offset(0x10)),
            emit::NOP,
            emit::EXIT,
            emit::active_lanes(40),
            emit::barrier_lanes(41, 11),
            emit::absent_lanes(41, 40, Some(41)),
            emit::absent_lanes(41, 40, None),
            emit::count_bits(42, 41),
            emit::slot_address(42, SCRATCH as u32),
            emit::count_down(40, 6),
            emit::aimed(
                &table,
                Word(0x000fe600_03800000_00000200_00007945),
                Offset(0x100),
                0x20,
            ),
        ];
        let texts = nvdisasm.disassemble(table.target(), &words).unwrap();
        let texts = texts
            .into_iter()
            .map(|text| text.unwrap().replace(".SYS", "").replace("P6, PT,", "P6,"));
        let expected = [
            "LEPC R0",
            "MOV R2, 0x45678000",
            "MOV R3, 0x7123",
            "STG.E.64 [R2], R0",
            "@!P1 STG.E.64 [R40], R40",
            "BRA 0x12340",
            "BRA 0x10",
            "NOP",
            "EXIT",
            "VOTE.ANY R40, PT, PT",
            "BMOV.32 R41, B11",
            "LOP3.LUT R41, R40, R41, RZ, 0xc, !PT",
            "LOP3.LUT R41, R40, RZ, RZ, 0xf, !PT",
            "POPC R42, R41",
            "LEA R42, R42, 0x45678000, 0x3",
            "IADD3 R40, P6, R40, -0x1, RZ",
            "BSSY B0, 0x20",
        ];
        assert_eq!(texts.collect::<Vec<_>>(), expected, "{}", table.target());
    }
}
