//! A capture on disk: its limit, its checks, and what an interruption leaves.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::{FIXTURES, entry, lab, replays};
use crate::{Lab, repository, says, verdicts};

#[test]
fn a_launch_past_the_limit_is_refused_and_later_ones_are_kept() {
    let lab = lab();
    let capture = lab.capture("--max-mib 1", "large table").json(0);
    assert_eq!(
        replays(&capture),
        ["clamp 1 refused", "through_table 1 exact"]
    );
    says(
        &entry(&capture, "clamp")["reason"],
        "past its limit of 1 MiB",
    );
    let pages = fs::read_dir(lab.path("it/pages")).unwrap();
    assert!(
        pages
            .map(|it| it.unwrap().metadata().unwrap().len())
            .sum::<u64>()
            < 100_000
    );
}

#[test]
fn a_program_that_fails_leaves_what_it_had_launched() {
    let lab = lab();
    let outcome = lab.capture("", "table fail");
    outcome.fails(1, &["exit status: 7"]);
    assert_eq!(replays(&outcome.json(1)), ["through_table 1 exact"]);
}

#[test]
fn an_interrupted_capture_keeps_what_it_finished() {
    for signal in [Signal::INT, Signal::KILL] {
        let lab = lab();
        let mut command = lab.command("capture --out it -- ./program kernels.cubin table linger");
        let mut flipper = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .env("TMPDIR", lab.path(""))
            .spawn()
            .unwrap();
        let is_listed = || {
            fs::read_to_string(lab.path("it/capture.json"))
                .is_ok_and(|it| it.contains("through_table.toml"))
        };
        while !lab.path("lingering").exists() || !is_listed() {
            assert!(flipper.try_wait().unwrap().is_none());
            sleep(Duration::from_millis(10));
        }
        kill_process(Pid::from_child(&flipper), signal).unwrap();
        assert!(!flipper.wait().unwrap().success());
        assert_eq!(lab.flipper("report it --json").json(0)["finished"], false);
        let results = lab.flipper("run it --out run --json").json(0);
        assert_eq!(results["experiments"][0]["replayed"]["replay"], "exact");
    }
}

/// A lab with a copy of the first format's capture as `it`.
fn with_fixture() -> Lab {
    let (lab, fixture) = (lab(), repository(FIXTURES).join("format-1"));
    let copied = std::process::Command::new("cp")
        .arg("-r")
        .args([fixture, lab.path("it")])
        .status();
    assert!(copied.unwrap().success());
    lab
}

#[test]
fn a_capture_of_format_1_opens_whole_however_its_text_was_saved() {
    let lab = with_fixture();
    for name in ["capture.json", "launches/diverge.json", "diverge.toml"] {
        let text = fs::read_to_string(lab.path("it").join(name)).unwrap();
        lab.write(
            &format!("it/{name}"),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        );
    }
    let capture = lab.flipper("report it --json").json(0);
    assert_eq!(
        replays(&capture),
        [
            "await 1 refused",
            "diverge 1 exact",
            "through_table 1 exact",
            "with_variables 1 exact"
        ]
    );
    let results = lab.flipper("run it --screen --out run --json").json(0);
    assert_eq!(verdicts(&results), ["inconclusive"]);
    let experiments = results["experiments"].as_array().unwrap();
    assert_eq!(
        experiments
            .iter()
            .filter(|it| it["replayed"]["replay"] == "exact")
            .count(),
        3
    );
}

#[test]
fn a_change_to_any_file_but_an_experiment_is_named() {
    let lab = with_fixture();
    let within = |folder: &str| {
        fs::read_dir(lab.path(folder))
            .unwrap()
            .map(|it| it.unwrap().path())
    };
    let files = ["it/pages", "it/cubins", "it/launches"]
        .into_iter()
        .flat_map(within);
    for file in files.chain([lab.path("it/capture.json")]) {
        let (bytes, name) = (
            fs::read(&file).unwrap(),
            file.file_name().unwrap().to_str().unwrap(),
        );
        let mut changed = bytes.clone();
        // In a text it is a digit, and so leaves the JSON whole.
        let at = bytes
            .iter()
            .rposition(|it| name.ends_with(".json") && it.is_ascii_digit());
        changed[at.unwrap_or(bytes.len() - 1)] ^= 1;
        for damaged in [&changed[..], &bytes[..bytes.len() / 2]] {
            fs::write(&file, damaged).unwrap();
            lab.flipper("run it --dry-run")
                .fails(1, &[name, "the capture is damaged"]);
        }
        fs::remove_file(&file).unwrap();
        assert_eq!(lab.flipper("run it --dry-run").code, 1);
        fs::write(&file, bytes).unwrap();
    }
    let index = fs::read_to_string(lab.path("it/capture.json")).unwrap();
    lab.write(
        "it/capture.json",
        index.replace("\"format\": 1", "\"format\": 2"),
    );
    lab.flipper("run it")
        .fails(1, &["format 2", "later release"]);
}

#[test]
fn mistakes_point_the_way() {
    let lab = with_fixture();
    let text = "[kernel]\nlaunch = \"it/launches/diverge.json\"\ngrid = 2\n";
    lab.run(text, "")
        .fails(2, &["`grid` comes from the recorded `launch`"]);
    lab.flipper("run driver")
        .fails(1, &["not one that `flipper capture` wrote"]);
    lab.write("Model.PY", "import torch\n");
    lab.flipper("init Model.PY")
        .fails(2, &["flipper capture --out DIR -- python Model.PY"]);
}
