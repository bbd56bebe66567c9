//! Clearances, with nvdisasm's texts from a recording so that no toolkit is needed.

use std::path::{Path, PathBuf};

use flipper_code::encoding::nvdisasm::{Nvdisasm, Placed};
use flipper_sass::{Bit, Offset, Target, Word, op};

use super::texts::{FlippedText, Texts};
use super::{Clearance, Examiner, Risk};
use crate::plan::{Binary, Settings, Subject, Wanted};
use crate::spec::{FileText, Spec};

const FADD: Offset = Offset(0x100);
const CLEARED: Option<Clearance> = Some(Clearance::Cleared);

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../flipper/tests/fixtures/bits")
}

fn subject(text: String) -> Subject {
    let source = FileText {
        name: "test".into(),
        text,
    };
    let spec = Spec::parse(source, &fixtures().join("test.toml"))
        .unwrap()
        .remove(0);
    let binary = Binary::find(&spec, Wanted::default()).unwrap();
    Subject::new(spec, binary.into(), &Settings::default(), 1).unwrap()
}

fn fadd() -> Subject {
    subject(std::fs::read_to_string(fixtures().join("fadd.toml")).unwrap())
}

/// A kernel of `channels.cu`, and the place of its FADD.
fn channel(sm: u16, name: &str) -> (Subject, Offset) {
    let buffer = |name| format!("{{ name = '{name}', type = 'u32', len = 64 }}");
    let buffers = ["out", "in", "index", "scratch"].map(buffer).join(", ");
    let subject = subject(format!(
        "[kernel]\ncubin = 'sm_{sm}.cubin'\nname = '{name}'\ngrid = 1\nblock = 32\n\
         args = [{buffers}, {{ name = 'n', type = 'i32', value = 3 }}]"
    ));
    let is_sum = |&(_, word): &(Offset, Word)| op::mnemonic(Target::new(sm), word) == Some("FADD");
    let (at, _) = Word::all(subject.original()).find(is_sum).unwrap();
    (subject, at)
}

fn flipped(subject: &Subject, at: Offset, bit: u8) -> [Word; 2] {
    let word = Word::at(subject.original(), at).unwrap();
    [word, word.flip(Bit::new(bit).unwrap())]
}

fn clearance(subject: &Subject, texts: &Texts, at: Offset, bit: u8) -> Option<Clearance> {
    Examiner::new(subject, texts).clearance(&[subject.site(at, flipped(subject, at, bit))])
}

/// What nvdisasm 13.4.92 prints for each flip of the FADD.
fn recorded() -> Vec<FlippedText> {
    let lines = std::fs::read_to_string(fixtures().join("fadd-flips.tsv")).unwrap();
    let text = |line: &str| match line.split_once('\t').unwrap().1 {
        "illegal" => FlippedText::Illegal,
        text => FlippedText::Legal(text.into()),
    };
    lines.lines().map(text).collect()
}

/// Texts by which nvdisasm reads one flip as `after`.
fn reading(subject: &Subject, at: Offset, bit: u8, [before, after]: [FlippedText; 2]) -> Texts {
    let (mut texts, words) = (Texts::default(), flipped(subject, at, bit));
    texts.set(&subject.table, at.0, words[0], before);
    texts.set(&subject.table, at.0, words[1], after);
    texts
}

fn legal(text: &str) -> FlippedText {
    FlippedText::Legal(text.into())
}

#[test]
fn each_bit_of_an_fadd_is_cleared_or_has_its_own_risk() {
    let subject = fadd();
    for (bit, text) in (0..).zip(recorded()) {
        let texts = reading(&subject, FADD, bit, [legal("FADD R9, R8, R9"), text]);
        let expected = match bit {
            0 | 5..=9 | 11 | 91 => Some(Risk::Illegal),
            1..=4 => Some(Risk::OtherOperation),
            10 => Some(Risk::OtherOperands),
            107 => Some(Risk::ShorterStall),
            110..=115 => Some(Risk::SetsScoreboard),
            119 => Some(Risk::DropsWait),
            // A longer stall needs no clearance.
            105 | 106 | 108 => continue,
            _ => None,
        };
        let found = clearance(&subject, &texts, FADD, bit);
        assert_eq!(
            found,
            expected.map(Clearance::Refused).or(CLEARED),
            "bit {bit}"
        );
    }
}

#[test]
fn without_nvdisasm_only_what_flipper_reads_is_cleared() {
    let (subject, texts) = (fadd(), Texts::default());
    for bit in [12, 24, 63, 77, 109, 116] {
        assert_eq!(clearance(&subject, &texts, FADD, bit), CLEARED, "bit {bit}");
    }
    for bit in [40, 85, 122, 127] {
        let refused = Some(Clearance::Refused(Risk::NeedsNvdisasm));
        assert_eq!(clearance(&subject, &texts, FADD, bit), refused, "bit {bit}");
    }
}

#[test]
fn a_modifier_that_only_nvdisasm_knows_is_cleared_if_the_operands_stay() {
    let subject = fadd();
    for (after, risk) in [
        ("FADD.NEW R9, R8, R9", None),
        ("FADD.64 R9, R8, R9", Some(Risk::OtherOperands)),
        ("FADD R9, P0, R8, R9", Some(Risk::OtherOperands)),
        ("FADD R9, R8, UR9", Some(Risk::OtherOperands)),
        ("FNEW R9, R8, R9", Some(Risk::OtherOperands)),
    ] {
        let texts = reading(&subject, FADD, 85, ["FADD R9, R8, R9", after].map(legal));
        let found = clearance(&subject, &texts, FADD, 85);
        assert_eq!(found, risk.map(Clearance::Refused).or(CLEARED), "{after}");
    }
}

#[test]
fn a_result_is_followed_through_every_channel() {
    let names = std::fs::read_to_string(fixtures().join("channels.cu")).unwrap();
    let names = names.split("\nKERNEL(").skip(1);
    let names = Vec::from_iter(names.map(|rest| rest.split_once(')').unwrap().0));
    assert_eq!(names.len(), 19);
    for (sm, name) in [90, 120]
        .into_iter()
        .flat_map(|sm| names.iter().map(move |name| (sm, name)))
    {
        let (subject, at) = channel(sm, name);
        let texts = reading(&subject, at, 95, ["FADD R0, R0, R1"; 2].map(legal));
        let reaches = match clearance(&subject, &texts, at, 95) {
            CLEARED => "to_output",
            Some(Clearance::Refused(Risk::ReachesLoop { .. })) => "to_loop",
            Some(Clearance::Refused(Risk::ReachesAddress { .. })) => "to_address",
            Some(Clearance::Refused(Risk::ReachesBranch { .. })) => "to_branch",
            Some(Clearance::Refused(Risk::ReachesWait { .. })) => "to_wait",
            other => panic!("{name} for sm_{sm}: {other:?}"),
        };
        assert!(name.starts_with(reaches), "{name} for sm_{sm}: {reaches}");
    }
}

#[test]
fn only_a_flip_that_the_model_computes_exactly_is_left_to_it() {
    let (subject, at) = channel(90, "to_loop");
    let found = |bit| clearance(&subject, &Texts::default(), at, bit);
    assert_eq!(found(77), None);
    // Another source may not be ready, and the model has no time.
    assert!(matches!(
        found(25),
        Some(Clearance::Refused(Risk::ReachesLoop { .. }))
    ));
    // An added wait changes no value.
    assert_eq!(found(121), CLEARED);
}

#[test]
fn a_new_destination_is_in_doubt_before_the_instruction_too() {
    // `IADD3 R10, ..` now writes R2, which an earlier load may not have read as its address yet.
    let found = clearance(&fadd(), &Texts::default(), Offset(0xf0), 19);
    assert_eq!(
        found,
        Some(Clearance::Refused(Risk::ReachesAddress { at: 0x80 }))
    );
}

#[test]
fn what_does_more_than_compute_is_never_cleared() {
    let (subject, texts) = (fadd(), Texts::default());
    let [load, shuffle, exit] = [0x80, 0x110, 0x1d0].map(Offset);
    for at in [load, shuffle, exit] {
        assert!(
            (0..128).all(|bit| clearance(&subject, &texts, at, bit) != CLEARED),
            "{at}"
        );
    }
    for (at, bit, risk) in [
        (load, 100, Risk::NotOnlyComputing),
        (load, 110, Risk::LeavesScoreboard),
        (load, 26, Risk::ReachesAddress { at: 0x80 }),
        (exit, 100, Risk::InControl),
        // `IMAD.WIDE R3, ..`
        (Offset(0x60), 16, Risk::Misaligned),
    ] {
        assert_eq!(
            clearance(&subject, &texts, at, bit),
            Some(Clearance::Refused(risk)),
            "{at}, bit {bit}"
        );
    }
}

#[test]
fn a_kept_operand_is_in_doubt_from_then_on() {
    // `IADD3 R4, P0, -R2, R4, RZ` gives a stored value, and R2 later holds an address.
    let (subject, at) = (fadd(), Offset(0x190));
    let same = ["IADD3 R4, P0, -R2, R4, RZ"; 2].map(legal);
    let found = |bit| clearance(&subject, &reading(&subject, at, bit, same.clone()), at, bit);
    assert_eq!(found(100), CLEARED);
    assert_eq!(
        found(122),
        Some(Clearance::Refused(Risk::ReachesAddress { at: 0x1c0 }))
    );
}

#[test]
#[ignore = "needs nvdisasm 13.4.92"]
fn the_recording_is_what_nvdisasm_prints() {
    let (subject, tool) = (fadd(), Nvdisasm::new("nvdisasm".into()).unwrap());
    let placed = |bit| Placed {
        offset: FADD,
        word: flipped(&subject, FADD, bit)[1],
    };
    let texts = tool
        .read(Target::new(90), &Vec::from_iter((0..128).map(placed)))
        .unwrap();
    let texts = texts
        .into_iter()
        .map(|text| text.map_or(FlippedText::Illegal, FlippedText::Legal));
    assert_eq!(Vec::from_iter(texts), recorded());
}
