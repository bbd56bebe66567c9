use flipper_cubin::{Container, Kind};
use goblin::archive::Archive;
use goblin::elf::Elf;
use serde_json::{Value, json};

use crate::{Outcome, SM_120, Scratch, column, flipper, read, sample};

const UNCLASS: &str = "--select class=reliable --set class=plain";

/// Runs `patch`, and has goblin re-read what it wrote: the outer file and each cubin in it.
pub fn patch(flags: &str, input: &str, output: &str) -> Outcome {
    let outcome = flipper(&format!("patch --json {flags} -o"), &[output, input]);
    if outcome.code == 0 {
        let (old, new) = (read(input), read(output));
        assert_eq!(old.len(), new.len());
        assert_eq!(layout(&old), layout(&new));
        let container = Container::parse(&new).unwrap();
        for entry in container
            .entries()
            .iter()
            .filter(|entry| entry.kind == Kind::Cubin)
        {
            let image = container.image(entry).unwrap();
            assert_eq!(Elf::parse(&image.bytes).unwrap().header.e_machine, 190);
        }
    }
    outcome
}

fn layout(bytes: &[u8]) -> String {
    if bytes.starts_with(b"\x7fELF") {
        let elf = Elf::parse(bytes).unwrap();
        format!("{:?} {:?}", elf.section_headers, elf.syms.to_vec())
    } else if bytes.starts_with(b"!<arch>") {
        format!("{:?}", Archive::parse(bytes).unwrap().members())
    } else {
        String::new()
    }
}

fn diff(a: &str, b: &str) -> Value {
    flipper("diff --json", &[a, b]).json()
}

#[test]
fn only_the_chosen_bits_of_a_cubin_change() {
    let (scratch, input) = (Scratch::new(), sample(SM_120));
    let (old, output) = (read(&input), scratch.path("out"));
    let report = patch("--select class=reconvergent --flip 72,73", &input, &output).json();
    let elf = Elf::parse(&old).unwrap();
    let mut expected = old.clone();
    for change in report["changes"].as_array().unwrap() {
        let section = &elf.section_headers[change["section"].as_u64().unwrap() as usize];
        expected[(section.sh_offset + change["offset"].as_u64().unwrap()) as usize + 9] ^= 3;
        let field = json!({ "field": "class", "before": "reconvergent", "after": "reliable" });
        assert_eq!(
            (&change["fields"], &change["bits"]),
            (&json!([field]), &json!([72, 73]))
        );
    }
    assert_eq!(report["changes"].as_array().unwrap().len(), 42);
    assert!(read(&output) == expected && read(&input) == old);
}

#[test]
fn every_container_is_patched_and_diff_finds_the_same_changes() {
    for name in [
        SM_120,
        "lz4.fatbin",
        "zstd.fatbin",
        "four-targets.fatbin",
        "host.o",
        "archive.a",
    ] {
        let (scratch, input) = (Scratch::new(), sample(name));
        let output = scratch.path("out");
        let report = patch(UNCLASS, &input, &output).json();
        let diff = diff(&input, &output);
        assert_eq!(diff["changes"], report["changes"], "{name}");
        assert_eq!(
            diff["other"].as_array().unwrap().len(),
            report["removed"].as_array().unwrap().len()
        );
        flipper("scan --select class=reliable", &[&output]).expect(2, "no instruction matches");
    }
}

#[test]
fn nothing_is_left_that_the_gpu_could_load_instead() {
    let scratch = Scratch::new();
    let (input, output) = (sample("four-targets.fatbin"), scratch.path("out"));
    let with = |flag| patch(&format!("{UNCLASS} --force {flag}"), &input, &output).json();
    assert_eq!(
        with("--arch sm_103")["removed"],
        json!(["cubin 1 (sm_100)"])
    );
    assert_eq!(with("--gpu sm_103")["removed"], json!([]));
    assert!(
        with("--arch sm_100")["warnings"][0]
            .as_str()
            .unwrap()
            .starts_with("an sm_103 GPU")
    );

    let has_ptx = |file: &str| flipper("scan", &[file]).stderr.contains("skipped PTX");
    let (input, output) = (sample("host.o"), scratch.path("host.o"));
    patch(UNCLASS, &input, &output).expect(0, "");
    assert!(has_ptx(&input) && !has_ptx(&output));
}

#[test]
fn an_empty_patch_is_byte_identical() {
    for name in [SM_120, "zstd.fatbin"] {
        let (scratch, input) = (Scratch::new(), sample(name));
        let output = scratch.path("out");
        patch(
            "--select class=reliable --set class=reliable",
            &input,
            &output,
        )
        .expect(0, "changes nothing");
        assert!(read(&output) == read(&input));
        assert_eq!(diff(&input, &output)["identical"], true);
    }
}

#[test]
fn one_site_is_patched_by_its_id() {
    let (scratch, input) = (Scratch::new(), sample("archive.a"));
    let scan = flipper("scan --json --select opcode=BSYNC", &[&input]).json();
    let id = scan["sites"][3]["id"].as_str().unwrap();
    let report = patch(
        &format!("--site {id} --add stall=1"),
        &input,
        &scratch.path("a"),
    )
    .json();
    assert_eq!(column(&report["changes"], "id"), [id]);
    assert_eq!(report["changes"][0]["fields"][0]["field"], "stall");
    let flags = format!("--site {id},c9.s1.0x0 --add stall=1");
    patch(&flags, &input, &scratch.path("b")).expect(2, "site c9.s1.0x0 is not there");
}

#[test]
fn relocatable_code_draws_a_warning() {
    let scratch = Scratch::new();
    let flags = "--select family=barrier --set class=reliable";
    patch(flags, &sample("relocatable.cubin"), &scratch.path("out")).expect(0, "linking can undo");
}

#[test]
fn a_refused_patch_leaves_no_file() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    let (good, output) = (sample(SM_120), scratch.path("out"));
    for (flags, input, code, cause) in [
        (
            "--select family=barrier --set class=reconvergent",
            &good,
            2,
            "BREAK cannot be RECONVERGENT",
        ),
        (
            "--select family=barrier --kernel plain --flip 72",
            &good,
            2,
            "no instruction matches",
        ),
        ("--select family=barrier --flip 128", &good, 2, "no bit 128"),
        ("--select family=barrier", &good, 2, "--set"),
        ("--flip 72", &good, 2, "--select"),
        (UNCLASS, &sample("truncated.cubin"), 1, "truncated"),
        (UNCLASS, &sample("ptx-only.fatbin"), 1, "only PTX"),
        (UNCLASS, &other.retargeted(61), 1, "cannot patch sm_61"),
    ] {
        patch(flags, input, &output).expect(code, cause);
        assert_eq!(std::fs::read_dir(&scratch.0).unwrap().count(), 0);
    }
}

#[test]
fn no_file_is_overwritten_unasked_and_the_input_never() {
    let scratch = Scratch::new();
    let original = read(&sample(SM_120));
    let (input, taken, link) = (
        scratch.write("in", &original),
        scratch.write("taken", "mine"),
        scratch.path("link"),
    );
    std::os::unix::fs::symlink(&input, &link).unwrap();
    patch(UNCLASS, &input, &taken).expect(2, "--force");
    for output in [&input, &link] {
        patch(&format!("{UNCLASS} --force"), &input, output).expect(2, "it is the input");
    }
    assert!(read(&input) == original && read(&taken) == b"mine");
}

#[test]
fn diff_reports_what_it_cannot_compare_word_by_word() {
    let other = |a, b| diff(&sample(a), &sample(b))["other"].to_string();
    assert!(other(SM_120, "unknown-attribute.cubin").contains("differs outside its instructions"));
    assert!(other(SM_120, "ptxas13.0-sm_90.cubin").contains("cubin 1 (sm_90) is only in"));
    assert!(other(SM_120, "relocatable.cubin").contains("plain is only in the first file"));
    let text = flipper("diff", &[&sample(SM_120), &sample("illegal-class.cubin")]).stdout;
    assert!(text.contains("(class reconvergent -> 3; bit 72)"), "{text}");
}

#[test]
fn code_that_no_table_lists_is_patched_too() {
    let scratch = Scratch::new();
    let hidden = [read(&sample("host.o")), read(&sample("zstd.fatbin"))].concat();
    let (input, output) = (scratch.write("in", hidden), scratch.path("out"));
    let report = patch(UNCLASS, &input, &output).json();
    assert!(column(&report["changes"], "place").contains(&&json!("unlisted data")));
    flipper("scan --deep --select class=reliable", &[&output]).expect(2, "no instruction matches");
}

#[test]
fn a_fatbin_that_has_only_ptx_to_offer_draws_a_warning() {
    let scratch = Scratch::new();
    let both = [
        read(&sample("ptx-only.fatbin")),
        read(&sample("zstd.fatbin")),
    ]
    .concat();
    patch(UNCLASS, &scratch.write("in", both), &scratch.path("out"))
        .expect(0, "such as PTX 1 (sm_120)");
}
