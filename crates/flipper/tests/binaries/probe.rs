use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::{Scratch, flipper};

fn bits_where(map: &Value, key: &str, value: &str) -> Vec<u64> {
    let bits = map["bits"].as_array().unwrap().iter();
    bits.filter(|flip| flip[key] == value)
        .map(|flip| flip["bit"].as_u64().unwrap())
        .collect()
}

#[test]
fn a_missing_nvdisasm_is_explained() {
    let absent = Scratch::new().path("nvdisasm");
    flipper("probe --nvdisasm", &[&absent]).expect(1, "pip install nvidia-cuda-nvdisasm");
    flipper("probe --nvdisasm true", &[]).expect(1, "does not answer as nvdisasm");
}

#[test]
#[ignore = "needs nvdisasm"]
fn the_tables_agree_with_nvdisasm_on_every_target() {
    let outcome = flipper("probe --check", &[]);
    assert_eq!(outcome.code, 0, "{}{}", outcome.stdout, outcome.stderr);
    assert!(outcome.stdout.contains("sm_75") && outcome.stdout.contains("sm_121f"));
}

#[test]
#[ignore = "needs nvdisasm"]
fn a_toolkit_that_reads_differently_or_knows_a_new_chip_exits_3() {
    let scratch = Scratch::new();
    let script =
        "#!/bin/bash\nset -o pipefail\nnvdisasm \"$@\" | sed 's/RELIABLE/STEADY/; s/SM88/SM130/'\n";
    let tool = scratch.write("nvdisasm", script);
    fs::set_permissions(&tool, Permissions::from_mode(0o755)).unwrap();
    for (arch, code, says) in [
        ("90", 0, "1 of 1"),
        ("120", 3, "BSSY.STEADY"),
        ("130", 3, "no table"),
    ] {
        let outcome = flipper("probe --check --arch", &[arch, "--nvdisasm", &tool]);
        assert!(
            outcome.code == code && outcome.stdout.contains(says),
            "{}",
            outcome.stdout
        );
    }
}

#[test]
#[ignore = "needs nvdisasm"]
fn the_class_bits_mean_something_on_blackwell_only() {
    let probe = |flags| flipper(flags, &[]).json()["encodings"][0].take();
    let map = probe("probe --json BREAK --arch sm_120");
    assert_eq!(bits_where(&map, "field", "class"), [72, 73]);
    assert_eq!(map["bits"][72]["text"], "BREAK.RELIABLE B0");
    assert_eq!(map["bits"][73]["result"], "illegal");
    let map = probe("probe --json BSSY --arch sm_90");
    assert!(
        [72, 73]
            .iter()
            .all(|bit| bits_where(&map, "result", "unchanged").contains(bit))
    );
}

#[test]
#[ignore = "needs nvdisasm"]
fn any_word_is_mapped_by_its_text() {
    let mov = flipper("probe --json 0x000fe20000000f000000000300027202", &[]).json();
    assert_eq!(mov["encodings"][0]["text"], "MOV R2, R3");
    assert_eq!(
        bits_where(&mov["encodings"][0], "field", "operand 1"),
        Vec::from_iter(16..24)
    );
    flipper("probe", &[&"0".repeat(32)]).expect(2, "itself illegal");
    flipper("probe BSSY.RELIABLE --arch sm_90", &[]).expect(2, "sm_90 has no BSSY.RELIABLE");
}

#[test]
#[ignore = "needs nvdisasm"]
fn a_mnemonic_stands_for_its_plainest_word() {
    let probe = |name, arch| flipper("probe --json", &[name, "--arch", arch]);
    let map = probe("fadd", "sm_90").json()["encodings"][0].take();
    assert_eq!(map["text"], "FADD R4, R8, R12");
    assert_eq!(map["bits"][77]["text"], "FADD.SAT R4, R8, R12");
    for (name, arch) in [("IMAD.WIDE.U32", "sm_120"), ("LDG.E.64", "sm_80")] {
        let map = probe(name, arch).json()["encodings"][0].take();
        assert!(
            map["text"]
                .as_str()
                .unwrap()
                .starts_with(&format!("{name} "))
        );
    }
    probe("FADD.WIDE", "sm_90").expect(2, "the nearest is `FADD R4, R8, R12`");
    probe("FADDER", "sm_90").expect(2, "sm_90 has no instruction FADDER");
}

#[test]
#[ignore = "needs nvdisasm 13.4.92"]
fn the_encodings_page_is_current() {
    let page = include_str!("../../../../docs/encodings.md");
    let current = flipper("probe --markdown", &[]).stdout == page;
    assert!(
        current,
        "run `flipper probe --markdown > docs/encodings.md`"
    );
}
