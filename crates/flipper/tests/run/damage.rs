//! Every reader notices a bundle that is not as it was written, and names the file.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::bundle::with_finished_fixture;
use crate::*;

const LOG: &str = "bundle/observations.jsonl";

/// A harmless mutant, and one that changes the output.
fn experiment() -> String {
    TWO_WAY.to_owned() + &mutation("0x280", "flip = [73]") + &mutation("0x340", "flip = [33]")
}

/// The files of a bundle, but for those of its report.
fn evidence(lab: &Lab, folder: &str) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(lab.path(folder)).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match name.as_str() {
            "report.html" | "samples.csv" | "figures" | "paper" => {}
            _ if entry.path().is_dir() => files.extend(evidence(lab, &format!("{folder}/{name}"))),
            _ => files.push(format!("{folder}/{name}")),
        }
    }
    files.sort();
    files
}

/// Each command must refuse while the file has these contents, or is missing, and leave it so.
#[track_caller]
fn refused(lab: &Lab, commands: &[&str], file: &str, contents: Option<&[u8]>) {
    let whole = lab.read(file);
    assert_ne!(contents, Some(&whole[..]), "{file}");
    match contents {
        Some(contents) => lab.write(file, contents),
        None => fs::remove_file(lab.path(file)).unwrap(),
    }
    for command in commands {
        let name = file.rsplit('/').next().unwrap();
        lab.flipper(command).fails(1, &[name]);
        assert_eq!(fs::read(lab.path(file)).ok().as_deref(), contents);
    }
    lab.write(file, whole);
}

#[track_caller]
fn refused_edit(lab: &Lab, commands: &[&str], file: &str, [from, to]: [&str; 2]) {
    let text = String::from_utf8(lab.read(file)).unwrap();
    refused(
        lab,
        commands,
        file,
        Some(text.replacen(from, to, 1).as_bytes()),
    );
}

fn with_byte_changed(mut bytes: Vec<u8>, at: usize) -> Vec<u8> {
    bytes[at] ^= 1;
    bytes
}

#[test]
#[ignore = "slow"]
fn one_changed_byte_anywhere_in_an_audit_is_damage_and_not_drift() {
    let lab = Lab::new(Script {
        compiled: Some(repository("cubins/barriers/sm_120.cubin")),
        ..Script::default()
    });
    lab.write("exp.toml", experiment());
    lab.flipper("audit exp.toml --out bundle --json").json(0);
    let readers = [
        "compare bundle bundle",
        "audit exp.toml --baseline bundle --out new",
    ];
    let (files, mut random) = (evidence(&lab, "bundle"), ChaCha8Rng::seed_from_u64(1));
    assert!(files.len() > 15, "{files:?}");
    for file in &files {
        let bytes = lab.read(file);
        for at in [random.random_range(0..bytes.len()), bytes.len() - 1] {
            refused(
                &lab,
                &readers,
                file,
                Some(&with_byte_changed(bytes.clone(), at)),
            );
        }
        refused(&lab, &readers[..1], file, None);
    }
    let log = String::from_utf8(lab.read(LOG)).unwrap();
    let last = log.trim_end().rfind('\n').unwrap();
    refused(&lab, &readers, LOG, Some(&log.as_bytes()[..=last]));
    assert!(!lab.path("new").exists());
    lab.flipper("compare bundle bundle --json").json(0);
}

#[test]
#[ignore = "slow"]
fn every_reader_refuses_an_edited_plan_log_verdict_or_image() {
    let lab = Lab::new(Script::default());
    lab.run(&experiment(), "--shard 0/1 --out bundle").json(0);
    let readers = [
        "report bundle",
        "compare bundle bundle",
        "merge bundle --out merged",
        "extract bundle 0 -o mutant",
        "run exp.toml --shard 0/1 --out bundle --resume",
    ];
    let edit = |file, edit| refused_edit(&lab, &readers, file, edit);
    edit("bundle/plan.json", ["\"cycles\": 5", "\"cycles\": 50"]);
    edit("bundle/plan.json", ["\"format\": 3", "\"format\": 1"]);
    edit(
        "bundle/verdicts.json",
        ["\"inconclusive\"", "\"no-effect\""],
    );
    edit(LOG, ["\"times\":[", "\"times\":[1"]);
    edit(LOG, ["flipper stand-in", "NVIDIA B200"]);
    let image = &evidence(&lab, "bundle/images")[0];
    refused(&lab, &readers, image, Some(b"junk"));
    refused(&lab, &readers, image, None);

    let log = String::from_utf8(lab.read(LOG)).unwrap();
    let lines: Vec<&str> = log.split_inclusive('\n').collect();
    let refuse =
        |readers, lines: Vec<&str>| refused(&lab, readers, LOG, Some(lines.concat().as_bytes()));
    for at in 0..lines.len() {
        let (before, after) = (&lines[..at], &lines[at + 1..]);
        refuse(&readers[..1], before.to_vec());
        refuse(&readers[..1], [before, after].concat());
        refuse(&readers[..1], [&lines[..], &[lines[at]]].concat());
        let mut swapped = lines.clone();
        swapped.swap(at, (at + 1) % lines.len());
        refuse(&readers[..1], swapped);
    }
    refuse(&readers, [&lines[..], &["{\"record\":"]].concat());
    refuse(&readers, lines[..lines.len() - 1].to_vec());
    assert!(!lab.path("merged").exists());
    for reader in readers {
        lab.flipper(reader).fails(0, &[]);
    }
}

#[test]
fn a_finished_shard_that_was_cut_is_refused_until_it_is_measured_again() {
    let lab = Lab::new(Script::default());
    let shard = |flags: &str| lab.run(&experiment(), &format!("--shard {flags}"));
    shard("0/2 --out 0").json(0);
    shard("1/2 --out 1").json(0);
    let log = String::from_utf8(lab.read("1/observations.jsonl")).unwrap();
    lab.write(
        "1/observations.jsonl",
        &log[..log.find("\"id\":1").unwrap()],
    );
    let advice = ["1/observations.jsonl", "cut short", "remove that file"];
    lab.flipper("merge 0 1").fails(1, &advice);
    shard("1/2 --out 1 --resume").fails(1, &advice);
    fs::remove_file(lab.path("1/verdicts.json")).unwrap();
    shard("1/2 --out 1 --resume").json(0);
    let merged = lab.flipper("merge 0 1 --json").json(0);
    assert_eq!(verdicts(&merged), ["inconclusive", "effect"]);
}

#[test]
fn a_run_killed_after_any_line_or_within_it_resumes() {
    let lab = Lab::without_gpu();
    let flags = "--arch sm_90 --out bundle --resume";
    let whole = lab.run(&experiment(), flags).json(0);
    let files = evidence(&lab, "bundle");
    let log = String::from_utf8(lab.read(LOG)).unwrap();
    let lines: Vec<&str> = log.split_inclusive('\n').collect();
    for (at, torn) in (0..lines.len()).flat_map(|at| [(at, 0), (at, 30), (at, lines[at].len())]) {
        // A file comes just after the line that lists it.
        for line in &lines[at..] {
            if let Some(name) = line.parse::<Value>().unwrap()["name"].as_str() {
                fs::remove_file(lab.path("bundle").join(name)).unwrap();
            }
        }
        lab.write(LOG, lines[..at].concat() + &lines[at][..torn]);
        lab.write("bundle/images/.flipper-draft", "half");
        assert_eq!(lab.run(&experiment(), flags).json(0), whole);
        assert_eq!(lab.flipper("report bundle --json").json(0), whole);
        assert_eq!(evidence(&lab, "bundle"), files);
    }
}

#[test]
fn a_replications_scorecard_is_checked() {
    let lab = Lab::without_gpu();
    lab.flipper("replicate --only class-breaks --arch sm_120 --out bundle --json")
        .json(0);
    refused_edit(
        &lab,
        &["report bundle"],
        "bundle/scorecard.json",
        ["not-testable", "holds"],
    );
    refused(&lab, &["report bundle"], "bundle/scorecard.json", None);
}

#[test]
#[ignore = "slow"]
fn format_1_is_held_to_its_hashes_and_its_verdicts() {
    let lab = with_finished_fixture("format-1");
    let readers = ["report bundle", "compare bundle bundle"];
    for file in evidence(&lab, "bundle") {
        let bytes = lab.read(&file);
        refused(&lab, &readers[..1], &file, Some(&bytes[..bytes.len() - 4]));
        if file != "bundle/verdicts.json" {
            refused(&lab, &readers[..1], &file, None);
        }
        if file.ends_with(".cubin") || file.ends_with("out.npy") {
            let changed = with_byte_changed(bytes.clone(), bytes.len() - 9);
            refused(&lab, &readers[1..], &file, Some(&changed));
        }
    }
    let edit = |file, edit| refused_edit(&lab, &readers, file, edit);
    edit("bundle/plan.json", ["\"cycles\": 5", "\"cycles\": 50"]);
    edit("bundle/plan.json", ["f941", "e941"]);
    edit(
        "bundle/verdicts.json",
        ["\"verdict\": \"effect", "\"verdict\": \"no-effect"],
    );
    edit(LOG, ["H100", "B200"]);
    let log = String::from_utf8(lab.read(LOG)).unwrap();
    refused(
        &lab,
        &readers,
        LOG,
        Some(log.replace("2517.0", "2516.0").as_bytes()),
    );
    let cut = log.rfind("{\"record\":\"mutant\"").unwrap();
    refused(&lab, &readers, LOG, Some(&log.as_bytes()[..cut]));
    refused(&lab, &readers, "bundle/verdicts.json", Some(b"{}"));
}

#[test]
fn a_workload_of_format_1_is_held_to_its_hashes_and_its_verdicts() {
    let lab = with_finished_fixture("workload-1");
    let edit = |file, edit| refused_edit(&lab, &["report bundle"], file, edit);
    edit("bundle/baseline/stdout", ["42", "43"]);
    edit(
        "bundle/workload.json",
        ["\"margin_percent\": 1", "\"margin_percent\": 2"],
    );
    edit(
        "bundle/verdicts.json",
        ["\"inconclusive\"", "\"no-effect\""],
    );
    edit(LOG, ["flipper stand-in", "a GPU"]);
    refused(&lab, &["report bundle"], "bundle/baseline/values.npy", None);
    lab.flipper("report bundle --json").json(0);
}

#[test]
fn a_workloads_bundle_is_checked() {
    let lab = workload::lab();
    let text = workload::WORKLOAD.replace("steady", "differ");
    lab.run(&text, "--out bundle").json(0);
    let files = evidence(&lab, "bundle");
    assert!(files.contains(&"bundle/mutants/0/values.npy".into()));
    for file in files {
        let bytes = lab.read(&file);
        let changed = with_byte_changed(bytes.clone(), bytes.len() / 2);
        refused(&lab, &["report bundle"], &file, Some(&changed));
    }
    lab.flipper("report bundle --json").json(0);
}

#[test]
fn shards_of_format_1_merge_into_a_bundle_that_checks_itself_and_keeps_their_verdicts() {
    let lab = with_finished_fixture("format-1");
    for file in ["bundle/plan.json", "bundle/verdicts.json"] {
        let mut document: Value = serde_json::from_slice(&lab.read(file)).unwrap();
        document["shard"] = serde_json::json!({"index": 0, "count": 1});
        lab.write(file, document.to_string());
    }
    let old = lab.flipper("report bundle --json").json(0);
    lab.flipper("merge bundle --out merged --json").json(0);
    let merged = lab.flipper("report merged --json").json(0);
    assert_eq!(merged["mutants"], old["mutants"]);
    let edit = ["\"reason\": \"", "\"reason\": \"not "];
    refused_edit(&lab, &["report merged"], "merged/verdicts.json", edit);
}
