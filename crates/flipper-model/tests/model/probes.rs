//! Replays the probes of single operations and of scheduling. See `tests/probes/README.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use flipper_model::{End, Options, Schedule};

use crate::common::{Case, TARGETS, compile, patched, program, read, under, words};

/// Where the branch of `branch_modes` that the recorder rewrites is.
const BRANCH: u32 = 0x110;

fn case(blocks: u32, scalars: Vec<u32>) -> Case {
    Case {
        grid: [blocks, 1, 1],
        block: [32, 1, 1],
        shared_bytes: 0,
        buffers: vec![
            ("in", read("tests/probes/operands.bin")),
            ("out", vec![0; 2048]),
        ],
        scalars,
    }
}

/// Each group that passed a mark, in order of time.
fn events(out: &[u32]) -> String {
    let marks = out.chunks(64).enumerate().take(7).skip(1);
    let passed: BTreeSet<_> = marks
        .flat_map(|(mark, words)| (0..32).map(move |lane| (words[lane], mark, words[32 + lane])))
        .filter(|&(_, _, mask)| mask != 0)
        .collect();
    Vec::from_iter(
        passed
            .iter()
            .map(|(_, mark, mask)| format!("{mark}:{mask:08x}")),
    )
    .join(" ")
}

#[test]
fn groups_run_and_rejoin_in_the_order_that_hopper_chose() {
    let image = read("tests/probes/scheduling.sm_90.cubin");
    let table = String::from_utf8(read("tests/probes/scheduling.tsv")).unwrap();
    let mut differences = Vec::new();
    for line in table.lines() {
        let [kernel, edit, n, key, recorded] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("{line}");
        };
        let [edit, n, key] = [edit, n, key].map(|hex| u128::from_str_radix(hex, 16).unwrap());
        let program = patched(&image, kernel, |at, word| {
            if at == BRANCH { word ^ edit } else { word }
        });
        for schedule in Schedule::ALL {
            let (run, buffers) =
                case(1, vec![n as u32, key as u32]).run(&program, &under(schedule));
            assert_eq!(run.end, End::Finished, "{line} under {schedule}");
            if schedule == Schedule::default() && events(&buffers[1]) != recorded {
                differences.push(format!("{line}\n  the model gives {}", events(&buffers[1])));
            }
        }
    }
    assert!(table.lines().count() > 300);
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

/// `operations.cu`, compiled for each target.
pub fn operations() -> &'static BTreeMap<u16, Vec<u8>> {
    static CUBINS: OnceLock<BTreeMap<u16, Vec<u8>>> = OnceLock::new();
    CUBINS.get_or_init(|| {
        TARGETS
            .map(|sm| (sm, compile("tests/probes/operations.cu", sm)))
            .into()
    })
}

#[test]
#[ignore = "needs nvcc"]
fn each_operation_gives_on_every_target_what_it_gave_on_hopper() {
    let source = String::from_utf8(read("tests/probes/operations.cu")).unwrap();
    let lines: Vec<_> = source
        .lines()
        .filter(|line| line.starts_with("OP"))
        .collect();
    let recorded = words(&read("tests/probes/operations.bin"));
    assert_eq!(recorded.len(), 32 * lines.len());
    let mut differences = Vec::new();
    for (sm, image) in operations() {
        for (index, (line, recorded)) in lines.iter().zip(recorded.chunks(32)).enumerate() {
            let program = program(image, &format!("op{index}"));
            let (run, buffers) = case(16, vec![0, 0]).run(&program, &Options::default());
            if run.end != End::Finished || buffers[1][..32] != *recorded {
                differences.push(format!("sm_{sm} op{index} {line}: {}", run.end));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
