//! What holds of every seed's programs. flipper's own tests hold their outputs against compiled code.

use flipper_programs::{Clock, Program, Programs};
use sha2::{Digest, Sha256};

fn digest(seed: u64, first: u64) -> String {
    let mut hasher = Sha256::new();
    for program in Programs::new(seed, first).take(300) {
        hasher.update(program.ptx(Clock::Unread) + &program.ptx(Clock::Read));
        let words = program.expected().out;
        words
            .iter()
            .for_each(|word| hasher.update(word.to_le_bytes()));
    }
    let bytes = hasher.finalize();
    bytes[..8].iter().map(|it| format!("{it:02x}")).collect()
}

/// Users' baselines and bug reports name programs by seed and number, so these may never change.
#[test]
fn a_seed_gives_the_programs_that_it_always_gave() {
    assert_eq!(
        [digest(0, 0), digest(u64::MAX, 1000)],
        ["50dd7efa0582c516", "b71ffd61a3112d09"]
    );
}

#[test]
fn a_program_is_the_same_from_wherever_the_series_starts() {
    let all = Vec::from_iter(Programs::new(7, 0).take(1030));
    for first in [1, 500, 1023, 1024, 1029] {
        assert_eq!(
            Programs::new(7, first).next().as_ref(),
            Some(&all[first as usize])
        );
    }
    assert_ne!(
        Programs::new(8, 0).next().unwrap().expected(),
        all[0].expected()
    );
}

#[test]
fn a_few_dozen_programs_have_every_kind_of_control_flow() {
    let texts = Programs::new(0, 0).take(48).map(|it| it.ptx(Clock::Unread));
    let text: String = texts.collect();
    for part in [
        "ELSE",
        "brx.idx",
        "bra LOOP",
        "bra POLL",
        "@%p bra END",
        "@%p bra NEXT",
        "bra STAY",
        "call (",
        "ld.volatile",
        "nanosleep",
        "bar.warp.sync 0xffffffff",
        "bar.warp.sync %m",
        "shfl.sync.idx",
        "shfl.sync.bfly",
        "vote.sync",
        "activemask",
    ] {
        assert!(text.contains(part), "{part}");
    }
    let is_partial = |line: &str| line.contains("bar.warp.sync 0x") && !line.contains("ffffffff");
    assert!(text.lines().any(is_partial));
}

#[test]
fn shrinking_ends_whichever_way_it_goes_and_leaves_no_jump_without_its_label() {
    let check = |program: &Program| {
        let ptx = program.ptx(Clock::Unread);
        for (_, label) in ptx.lines().filter_map(|line| line.split_once("bra ")) {
            assert!(ptx.contains(&label.replace(';', ":")), "{label} in {ptx}");
        }
        assert_eq!(program.expected().out.len(), program.lanes() as usize);
    };
    for (turn, mut program) in Programs::new(3, 0).take(12).enumerate() {
        let mut steps = 0;
        while let simpler @ [_, ..] = &program.simpler()[..] {
            program = simpler[(simpler.len() - 1) * (turn % 4) / 4].clone();
            check(&program);
            steps += 1;
            assert!(steps < 1000);
        }
        assert!(program.ptx(Clock::Unread).lines().count() < 16);
    }
}
