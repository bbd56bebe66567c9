//! Scan and patch, held against NVIDIA's own tools.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::json;

use crate::patch::patch;
use crate::{SM_120, Scratch, flipper, run, sample};

pub fn library() -> String {
    std::env::var("FLIPPER_NVJPEG").expect("FLIPPER_NVJPEG should name libnvjpeg.so.13")
}

pub fn tool(program: &str, words: &str, files: &[&str]) -> String {
    let outcome = run(program, words, files);
    outcome.expect(0, "");
    outcome.stdout
}

/// Patches RECONVERGENT to RELIABLE, and checks that the tool's instructions show that and no more.
fn check_class_swap(program: &str, words: &str, input: &str, output: &str) {
    let flags = "--arch sm_120 --select class=reconvergent --set class=reliable";
    let report = patch(flags, input, output).json();
    let instruction = Regex::new(r"/\*[0-9a-f]{4,}\*/.*;").unwrap();
    let [before, after] = [input, output].map(|file| {
        let listing = tool(program, words, &[file]);
        let lines: Vec<&str> = instruction
            .find_iter(&listing)
            .map(|line| line.as_str())
            .collect();
        lines.join("\n")
    });
    assert_eq!(
        before.matches(".RECONVERGENT").count(),
        report["changes"].as_array().unwrap().len()
    );
    assert!(
        before != after && before.replace(".RECONVERGENT", ".RELIABLE") == after,
        "{input}"
    );
}

#[test]
#[ignore = "needs nvdisasm and cuobjdump"]
fn nvidias_tools_show_just_the_intended_change() {
    let scratch = Scratch::new();
    for name in [SM_120, "relocatable.cubin", "required-block.cubin"] {
        check_class_swap("nvdisasm", "-c", &sample(name), &scratch.path(name));
    }
    for name in ["lz4.fatbin", "zstd.fatbin", "host.o", "archive.a"] {
        check_class_swap(
            "cuobjdump",
            "-sass -all",
            &sample(name),
            &scratch.path(name),
        );
    }
}

#[test]
#[ignore = "needs nvcc and cuobjdump"]
fn a_patched_executable_still_runs() {
    let scratch = Scratch::new();
    let kernels = include_str!("../../../../experiments/reference/kernels.cu");
    let source = scratch.write(
        "main.cu",
        format!("{kernels}\nint main() {{ return 7; }}\n"),
    );
    let (built, patched) = (scratch.path("built"), scratch.path("patched"));
    let toolkit = tool("sh", "-c", &["dirname \"$(command -v nvcc)\""]);
    let libraries = format!("-L{}/../lib", toolkit.trim());
    tool(
        "nvcc",
        "-arch=sm_120 -Xfatbin -compress-all -o",
        &[&built, &libraries, &source],
    );
    check_class_swap("cuobjdump", "-sass", &built, &patched);
    assert!(!tool("cuobjdump", "-lptx", &[&patched]).contains("PTX file"));
    assert_eq!(run(&patched, "", &[]).code, 7);
}

#[test]
#[ignore = "needs cuobjdump and nvJPEG"]
fn all_of_nvjpegs_barriers_are_patched_in_one_command() {
    let scratch = Scratch::new();
    check_class_swap(
        "cuobjdump",
        "-sass -arch sm_120",
        &library(),
        &scratch.path("out"),
    );
}

#[test]
#[ignore = "needs cuobjdump and nvJPEG"]
fn every_target_of_nvjpeg_counts_as_in_cuobjdump() {
    let line =
        r"(?-u)code for (\w+)|\*/\s+(?:@!?\w+ +)?((?:BSSY|BSYNC|BREAK|BRA|WARPSYNC)\b[\w.]*)";
    let listing = tool("cuobjdump", "-sass -all", &[&library()]);
    let mut totals: BTreeMap<&str, BTreeMap<&str, u32>> = BTreeMap::new();
    let mut target = "";
    for found in Regex::new(line).unwrap().captures_iter(&listing) {
        match (found.get(1), found.get(2)) {
            (Some(name), _) => target = name.as_str(),
            (_, name) => {
                *totals
                    .entry(target)
                    .or_default()
                    .entry(name.unwrap().as_str())
                    .or_default() += 1
            }
        }
    }
    let scan = flipper("scan --json", &[&library()]).json();
    assert_eq!(
        (&scan["totals"], &scan["illegal"]),
        (&json!(totals), &json!([]))
    );
}
