//! Files as other tools lay them out: clang, CuPy, `fatbinary --concat`, a device link and `sstrip`.

use serde_json::json;
use sha1::{Digest, Sha1};

use crate::patch::patch;
use crate::toolkit::tool;
use crate::{Scratch, column, flipper, read, sample};

const SWAP: &str = "--select class=reconvergent --set class=reliable";

#[test]
fn code_is_found_and_patched_with_no_flag() {
    for (name, count) in [
        ("clang-rdc.o", 2),
        ("sectionless.so", 2),
        ("cupy-cache.cubin", 2),
        ("concat.fatbin", 5),
    ] {
        let (scratch, input) = (Scratch::new(), sample(name));
        let totals =
            |file: &str| flipper("scan --json --arch sm_120", &[file]).json()["totals"].take();
        assert_eq!(
            totals(&input)["sm_120"]["BSSY.RECONVERGENT"],
            count,
            "{name}"
        );
        flipper("explain", &[&input]).expect(0, "");
        let output = scratch.path("out");
        flipper(&format!("patch {SWAP} -o"), &[&output, &input]).expect(0, "");
        assert!(totals(&output)["sm_120"]["BSSY.RECONVERGENT"].is_null());
    }
}

#[test]
fn a_patched_copy_of_cupys_cache_has_its_own_hash() {
    let (scratch, input) = (Scratch::new(), sample("cupy-cache.cubin"));
    patch(SWAP, &input, &scratch.path("out")).expect(0, "");
    let copy = read(&scratch.path("out"));
    assert_eq!(
        &copy[..40],
        hex::encode(Sha1::digest(&copy[40..])).as_bytes()
    );
    assert_ne!(copy[..40], read(&input)[..40]);
}

#[test]
fn an_unlinked_copy_is_told_from_the_linked_code() {
    let (scratch, input) = (Scratch::new(), sample("unlinked-first.so"));
    let both = flipper("scan --json", &[&input]);
    both.expect(0, "counted twice");
    assert_eq!(both.json()["targets"]["sm_120"]["unlinked"], 1);
    let linked = flipper("scan --json --sites --linked", &[&input]);
    assert!(!linked.stderr.contains("twice"));
    let sites = linked.json()["sites"].take();
    assert!(column(&sites, "place").iter().all(|it| *it == ".nv_fatbin"));

    let report = patch(SWAP, &input, &scratch.path("a")).json();
    assert_eq!(report["warnings"], json!([]));
    let flags = format!("--site {} --add stall=1", report["changes"][0]["id"]).replace('"', "");
    patch(&flags, &input, &scratch.path("b")).expect(0, "only unlinked copies");
}

/// Patches one part of a concatenated entry. Gives the report, and the targets that are left.
fn patch_part(name: &str, flags: &str, output: &str) -> (serde_json::Value, Vec<String>) {
    let report = patch(&format!("{flags} {SWAP} --force"), &sample(name), output).json();
    let diff = flipper("diff --json", &[&sample(name), output]).json();
    assert_eq!(diff["changes"], report["changes"]);
    assert!(!diff["other"].to_string().contains("outside"));
    let scan = flipper("scan --json", &[output]).json();
    let targets = scan["targets"].as_object().unwrap().keys().cloned();
    (report, targets.collect())
}

#[test]
fn a_concatenated_entry_is_patched_part_by_part() {
    let scratch = Scratch::new();
    let output = &scratch.path("out");
    let (report, targets) = patch_part("concat.fatbin", "--arch sm_103", output);
    assert_eq!(report["removed"], json!(["cubin 1 (sm_100)"]));
    assert_eq!(targets, ["sm_103", "sm_120"]);
    let (report, targets) = patch_part("concat-ptx.fatbin", "--arch sm_100", output);
    assert_eq!(report["removed"], json!(["PTX 1 (sm_100)"]));
    assert_eq!(targets, ["sm_100", "sm_120"]);
    flipper("scan", &[output]).expect(0, "skipped PTX 1 (sm_120)");
}

#[test]
#[ignore = "needs cuobjdump"]
fn cuobjdump_reads_what_is_left_of_a_concatenated_entry() {
    let scratch = Scratch::new();
    let output = &scratch.path("out");
    for (name, flags, ptx) in [
        ("concat.fatbin", "--arch sm_103", 0),
        ("concat.fatbin", "--arch sm_120", 0),
        ("concat-ptx.fatbin", "--arch sm_100", 1),
    ] {
        let (report, targets) = patch_part(name, flags, output);
        let [before, after] = [&sample(name), output]
            .map(|file| tool("cuobjdump", &format!("-sass {}", &flags[1..]), &[file]));
        let changes = report["changes"].as_array().unwrap().len();
        let count = |listing: &str| listing.matches(".RELIABLE").count();
        assert_eq!(count(&after), count(&before) + changes, "{name} {flags}");
        let all = tool("cuobjdump", "-sass -ptx", &[output]);
        assert_eq!(all.matches("code for").count(), targets.len());
        assert_eq!(all.matches(".address_size").count(), ptx);
    }
}

#[test]
fn many_changes_are_summed_up() {
    let (scratch, input) = (Scratch::new(), sample("four-targets.fatbin"));
    let said = |flags: &str| {
        let words = format!("patch --select family=barrier,branch --flip 116-117 {flags} -o");
        flipper(&words, &[&scratch.path("out"), &input]).stdout
    };
    let (summary, list) = (said(""), said("--changes --force"));
    assert!(
        summary.lines().count() < 40 && summary.contains("--changes"),
        "{summary}"
    );
    assert!(list.matches("bits 116, 117").count() > 100);
    assert_eq!(summary.lines().last(), list.lines().last());
}
