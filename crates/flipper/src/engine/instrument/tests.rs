//! The instrumented kernels, run in the model and read by nvdisasm.

use flipper_cubin::Cubin;
use flipper_model::{End, Launch, Memory, Options, Program, Run};
use flipper_sass::{Bit, Table, Target};

use flipper_sass::{Offset, Word};

use super::*;
use crate::code::encoding::nvdisasm::Nvdisasm;
use crate::plan::{Binary, Site, Subject, Wanted};
use crate::spec::Spec;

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

/// The run, its outputs and masks, and the scratch word. Lanes take the paths that `paths` allows.
fn launch(subject: &Subject, image: &[u8], paths: u8) -> (Run, Vec<u8>, u64) {
    let cubin = Cubin::parse(image).unwrap();
    let program = Program::new(&cubin, &cubin.kernel(&subject.job.kernel).unwrap().unwrap());
    let addresses = [1, 2, 3, 4].map(|number: u64| 0x7000_0000_0000 + (number << 20));
    let mut memory = Memory::default();
    memory.map("scratch", SCRATCH, vec![0; 8]);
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
    let scratch = u64::from_le_bytes(bytes(SCRATCH).try_into().unwrap());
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
        assert_eq!(locator.instrumented.image.len(), subject.binary.bytes.len());
        assert_eq!(
            locator.address(launch(subject, &locator.instrumented.image, 0xff).2),
            Some(CODE)
        );
        assert_eq!(locator.address(0), None);
    });
}

#[test]
fn a_probe_fires_just_when_its_site_runs_and_changes_nothing_else() {
    with_subjects(|subject| {
        let original = &subject.binary.bytes;
        let prober = Prober::new(subject, original).unwrap();
        let mut outcomes = [0; 2];
        // With 0x17 the BREAK is issued, but its guard holds in no lane.
        for paths in [0xff, 0x17, 0x01] {
            let (run, results, _) = launch(subject, original, paths);
            for (offset, word) in Word::all(subject.original()) {
                let site = Site::new(
                    &subject.table,
                    offset,
                    [word.flip(Bit::new(72).unwrap()), word],
                    true,
                );
                let Some(witness) = prober.witness(&site) else {
                    continue;
                };
                let seen = run.coverage.get(&offset);
                let ran = seen.is_some_and(|seen| if site.gated { seen.enabled } else { seen.issued } > 0);
                let (_, probed, scratch) =
                    launch(subject, &prober.probe(witness, SCRATCH).image, paths);
                assert_eq!(
                    (scratch != 0, &probed),
                    (ran, &results),
                    "{offset} {}",
                    site.after_text
                );
                outcomes[usize::from(ran)] += 1;
            }
        }
        assert!(outcomes[0] > 50 && outcomes[1] > 200, "{outcomes:?}");
    });
}

#[test]
fn planted_stalls_add_up_within_the_timed_code() {
    with_subjects(|subject| {
        let plant = Plant::new(subject, None);
        let in_loop = subject.flow.in_loop();
        assert_eq!(crate::code::clock::reads(subject.original()).len(), 2);
        assert!(
            plant
                .words(20)
                .iter()
                .all(|(offset, _)| !in_loop[offset.index()])
        );
        for stalls in [1, 20, plant.largest()] {
            let added = plant.words(stalls).into_iter().map(|(offset, word)| {
                let before = Word::at(subject.original(), offset).unwrap();
                let stall = flipper_sass::Field::STALL;
                assert_eq!((before.0 ^ word.0) & !stall.bits.mask(), 0);
                assert!(subject.is_timed(offset) && flipper_sass::illegal_stall(word).is_none());
                stall.get(word) - stall.get(before)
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
        ];
        let texts = nvdisasm.disassemble(table.target(), &words).unwrap();
        let texts = texts
            .into_iter()
            .map(|text| text.unwrap().replace(".SYS", ""));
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
        ];
        assert_eq!(texts.collect::<Vec<_>>(), expected, "{}", table.target());
    }
}
