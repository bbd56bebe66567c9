//! What reaches stdout, stderr and the files for people: failures as JSON, and no control characters.

use std::fs::File;

use crate::*;

/// The most lines and columns of a summary.
const SCREEN: [usize; 2] = [36, 100];

impl Outcome {
    /// What it printed, however that was wrapped.
    pub fn words(&self) -> String {
        Vec::from_iter(self.stdout.split_whitespace()).join(" ")
    }
}

#[test]
fn each_summary_fits_one_screen_and_verbose_has_more() {
    let lab = Lab::without_gpu();
    for fixture in ["format-1", "format-2", "workload-2"] {
        lab.add_recorded(fixture, fixture);
    }
    for words in [
        "run builtin:barrier-class",
        "replicate --only branch-back",
        "report format-1",
        "report format-2",
        "report workload-2",
        "compare format-2 format-2",
        "pool format-1 format-2",
    ] {
        let [brief, verbose] =
            ["", "--verbose"].map(|flag| lab.flipper(&format!("{words} {flag}")).stdout);
        let widest =
            [&brief, &verbose].map(|text| text.lines().map(|line| line.chars().count()).max());
        assert!(
            widest.iter().all(|&width| width <= Some(SCREEN[1])),
            "{verbose}"
        );
        assert!((5..=SCREEN[0]).contains(&brief.lines().count()), "{brief}");
        assert!(verbose.len() > brief.len(), "{words}");
    }
}

#[test]
fn every_failure_is_one_json_document_with_the_message_of_stderr() {
    let lab = Lab::without_gpu();
    lab.add_sample("ptx-only.fatbin");
    lab.add_sample("truncated.cubin");
    lab.write("bad.toml", "[kernel");
    for (words, exit, part) in [
        ("--json", 2, "subcommand"),
        ("run --json", 2, "<EXP.toml>"),
        ("--json run bad.toml --no-such-flag", 2, "--no-such-flag"),
        ("run bad.toml --json", 2, "bad.toml"),
        ("report nowhere --json", 1, "nowhere"),
        ("compare a b --json", 1, "a"),
        ("scan truncated.cubin --json", 1, "truncated.cubin"),
        ("scan truncated.cubin --sites --json", 1, "truncated.cubin"),
        ("scan ptx-only.fatbin --json", 1, "ptx-only.fatbin"),
        (
            "scan sm_90.cubin --kernel no --sites --json",
            2,
            "no kernel",
        ),
    ] {
        let outcome = lab.flipper(words);
        let error = &outcome.json(exit)["error"];
        let message = error["message"].as_str().expect(words);
        assert_eq!(error["exit"], exit, "{words}");
        assert!(message.contains(part), "{words}: {message}");
        assert!(outcome.stderr.contains(message), "{words}");
        let plain = lab.flipper(&words.replace("--json", ""));
        assert_eq!((plain.code, plain.stdout.as_str()), (exit, ""), "{words}");
    }
    let scanned = lab.flipper("scan ptx-only.fatbin --json").json(1);
    assert_eq!(scanned["skipped"].as_array().unwrap().len(), 1);
    assert_eq!(lab.flipper("scan -- --json").stdout, "");
    assert_eq!(lab.flipper("--json --help").code, 0);
}

#[test]
fn a_full_or_closed_stderr_changes_no_exit_code() {
    let lab = Lab::without_gpu();
    lab.add_sample("host.o");
    for (words, exit) in [("scan host.o", 0), ("scan nowhere", 1), ("scan", 2)] {
        let (_, closed) = std::io::pipe().unwrap();
        let full = File::create("/dev/full").unwrap();
        assert_eq!(Outcome::of(lab.command(words).stderr(closed)).code, exit);
        assert_eq!(Outcome::of(lab.command(words).stderr(full)).code, exit);
    }
}

#[track_caller]
fn assert_printable(what: &str, text: &str) {
    let is_bad = |c: &char| (c.is_control() && !"\n\t".contains(*c)) || *c == '\u{ffff}';
    assert_eq!(text.chars().find(is_bad), None, "in {what}");
}

#[test]
fn control_characters_in_names_reach_neither_the_terminal_nor_a_report() {
    const IN_TOML: &str = r"x\u001b]0;y\u0007\r\u007f\u009b\uffff";
    const IN_FILE: &str = "x\u{1b}[2J\u{9b}";
    let lab = Lab::new(Script::default());
    let text = TWO_WAY.to_owned() + &mutation("0x290", "add = { stall = 1 }");
    let text = format!(
        "name = \"{IN_TOML}\"\n{}",
        text.replace("at 0x290", IN_TOML)
    );
    lab.write(&format!("{IN_FILE}.toml"), text);
    for (words, exit) in [
        ("run NAME.toml --dry-run", 0),
        ("run NAME.toml --out NAME", 0),
        ("audit NAME.toml --out audit", 0),
        ("audit NAME.toml --out again --baseline NAME", 0),
        ("report NAME --verbose", 0),
        ("report NAME --json", 0),
        ("compare NAME audit again", 0),
        ("trace NAME.toml", 0),
        ("scan NAME.toml", 1),
        ("scan NAME.toml --json", 1),
        ("NAME", 2),
    ] {
        let outcome = lab.flipper(&words.replace("NAME", IN_FILE));
        assert_eq!(outcome.code, exit, "{words}: {}", outcome.stderr);
        assert_printable(words, &(outcome.stdout + &outcome.stderr));
    }
    let results = lab.flipper("report audit --json").json(0);
    let name = &results["mutants"][0]["mutation"];
    assert_eq!(name, "x\u{1b}]0;y\u{7}\r\u{7f}\u{9b}\u{ffff}");

    let plots = fs::read_dir(lab.path("audit/figures")).unwrap();
    let files = ["report.html", "samples.csv", "junit.xml", "summary.md"];
    let files = files.map(|file| ["audit", "again"].map(|bundle| lab.path(bundle).join(file)));
    for path in plots.map(|plot| plot.unwrap().path()).chain(files.concat()) {
        assert_printable(&format!("{path:?}"), &fs::read_to_string(&path).unwrap());
    }
}
