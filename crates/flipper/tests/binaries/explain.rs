//! `explain`, and choosing regions by what they hold.

use serde_json::{Value, json};

use crate::patch::patch;
use crate::{Scratch, column, flipper, read, sample};

fn builtin(family: &str, arch: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    format!("{root}/../../cubins/{family}/{arch}.cubin")
}

fn explain(flags: &str, file: &str) -> Value {
    flipper(&format!("explain --json {flags}"), &[file]).json()
}

/// Checks that clearing every class bit changes the classes and no prediction.
fn check_blind(arch: &str, file: &str) {
    let scratch = Scratch::new();
    let (arch, cleared) = (format!("--arch {arch}"), scratch.path("cleared"));
    let flags = format!("{arch} --select family=barrier --set class=plain");
    patch(&flags, file, &cleared).json();
    let [before, after] = [file, &cleared].map(|file| explain(&arch, file));
    for key in ["predicted", "holds", "because"] {
        assert_eq!(
            column(&before["regions"], key),
            column(&after["regions"], key)
        );
    }
    assert!(
        column(&after["regions"], "class")
            .iter()
            .all(|&class| class == "plain")
    );
    assert!(after["agree"].as_u64() < before["agree"].as_u64());
}

#[test]
fn every_built_in_barrier_has_the_class_that_its_region_predicts() {
    for arch in ["sm_100", "sm_103", "sm_110", "sm_120", "sm_121"] {
        for family in ["barriers", "flips", "costs", "questions", "meanings"] {
            let file = builtin(family, arch);
            let explained = explain("", &file);
            assert_eq!(explained["agree"], explained["total"], "{file}");
            let bssys = flipper("scan --json --select opcode=BSSY", &[&file]).json();
            assert_eq!(
                column(&explained["regions"], "id"),
                column(&bssys["sites"], "id")
            );
        }
    }
}

#[test]
fn predictions_do_not_read_the_class_bits() {
    check_blind("sm_120", &builtin("barriers", "sm_120"));
}

#[test]
fn any_member_chooses_its_region() {
    let file = builtin("barriers", "sm_120");
    let by_break = explain("--kernel three_classes --select opcode=BREAK", &file);
    let [region] = &by_break["regions"].as_array().unwrap()[..] else {
        panic!("{by_break}");
    };
    assert_eq!(
        [&region["class"], &region["holds"]],
        [&json!("reliable"), &json!(["break"])]
    );
    let id = region["id"].as_str().unwrap();
    assert_eq!(explain(&format!("--site {id}"), &file), by_break);
    assert_eq!(
        explain("--kernel three_classes --select holds=break", &file),
        by_break
    );
    flipper("explain --select opcode=BRA", &[&file]).expect(2, "no BSSY, BREAK or BSYNC");
    flipper("explain --kernel none", &[&file]).expect(2, "no kernel matches");
    flipper("explain --arch sm_90", &[&file]).expect(2, "no cubin matches");
}

#[test]
fn a_patch_by_what_regions_hold_shows_as_an_exception() {
    let scratch = Scratch::new();
    let (file, patched) = (builtin("barriers", "sm_120"), scratch.path("patched"));
    patch("--select holds=break --set class=plain", &file, &patched).json();
    for region in explain("", &patched)["regions"].as_array().unwrap() {
        let breaks = region["holds"]
            .as_array()
            .unwrap()
            .contains(&json!("break"));
        assert_eq!(region["class"] != region["predicted"], breaks, "{region}");
    }
    let text = flipper("explain", &[&patched]).stdout;
    assert!(
        text.contains("holds break  (predicted: reliable)"),
        "{text}"
    );
}

#[test]
fn code_with_no_classes_is_read_only_where_there_is_no_other() {
    let mut fatbin = read(&sample("four-targets.fatbin"));
    // The SM number of its first entry.
    fatbin[44] = 90;
    let scratch = Scratch::new();
    let mixed = flipper("explain --json", &[&scratch.write("mixed.fatbin", fatbin)]);
    mixed.expect(0, "skipped 1 cubin");
    assert_eq!(mixed.json()["targets"].as_object().unwrap().len(), 3);
    let hopper = flipper("explain", &[&builtin("barriers", "sm_90")]).stdout;
    assert!(
        hopper.contains("holds break") && hopper.contains("no class before sm_100"),
        "{hopper}"
    );
    flipper("explain", &[&builtin("costs", "sm_61")]).expect(1, "needs sm_70 or later");
}

#[test]
#[ignore = "needs nvJPEG"]
fn the_rule_fits_nvjpeg() {
    let library = crate::toolkit::library();
    for (arch, agree, total) in [("sm_100", 689, 692), ("sm_120", 665, 668)] {
        let explained = explain(&format!("--arch {arch}"), &library);
        assert_eq!([&explained["agree"], &explained["total"]], [agree, total]);
        check_blind(arch, &library);
    }
    let text = flipper("explain", &[&library]).stdout;
    assert!(text.lines().count() < 50, "{text}");
}
