//! A folder from a stranger, or from an earlier release, as every reader takes it.

mod commands;
mod every_file;
mod privacy;
mod releases;
mod searches;
mod sizes;

use std::os::unix::fs::symlink;

use crate::publish::files;
use crate::*;

/// A lab with the folders of release 0.1.2 in `0.1.2`, on a driver that can replay a capture.
fn released() -> Lab {
    let lab = Lab::new(Script {
        reaches_all: true,
        ..Script::default()
    });
    lab.add_release("0.1.2");
    lab
}

#[test]
fn no_page_figure_or_table_is_written_through_a_link() {
    let lab = released();
    fs::create_dir(lab.path("mine")).unwrap();
    for name in ["methods.tex", "verdicts.csv", "claims.csv", "report.html"] {
        lab.write(&format!("mine/{name}"), "my own");
    }
    let before = files(&lab.path("mine"));
    for folder in ["0.1.2/run", "0.1.2/pool"] {
        for name in ["paper", "plots", "figures"] {
            symlink("../../mine", lab.path(folder).join(name)).unwrap();
        }
        symlink(
            "../../mine/report.html",
            lab.path(folder).join("report.html"),
        )
        .unwrap();
        lab.flipper(&format!("report {folder}"))
            .fails(1, &["is a link"]);
    }
    assert!(files(&lab.path("mine")) == before);
}

#[test]
fn no_file_is_read_through_a_link() {
    let lab = released();
    for (name, reader) in [
        (
            "search/program_0_0/program.ptx",
            "publish 0.1.2/search --out out",
        ),
        (
            "searched-replication/search",
            "pool 0.1.2/searched-replication --out out",
        ),
        (
            "later-audit/programs",
            "compare 0.1.2/audit 0.1.2/later-audit",
        ),
        ("capture/diverge.toml", "run 0.1.2/capture --dry-run"),
        ("capture/pages", "report 0.1.2/capture"),
    ] {
        let (path, outside) = (lab.path("0.1.2").join(name), lab.path("outside"));
        fs::rename(&path, &outside).unwrap();
        symlink(&outside, &path).unwrap();
        lab.flipper(reader).fails(1, &[name, "is a link"]);
        fs::remove_file(&path).unwrap();
        fs::rename(&outside, &path).unwrap();
    }
    assert!(!lab.path("out").exists());
}

#[test]
fn a_reader_that_does_not_take_a_kind_names_it() {
    let lab = released();
    for (reader, kind) in [
        ("publish 0.1.2/capture --out out", "it is a capture"),
        ("pool 0.1.2/capture --out out", "it is a capture"),
        ("pool 0.1.2/comparison --out out", "it is a comparison"),
        ("compare 0.1.2/run 0.1.2/search", "it is a search"),
        ("merge 0.1.2/pool --out out", "it is a pool"),
        ("extract 0.1.2/search 0 -o out", "it is a search"),
    ] {
        lab.flipper(reader).fails(2, &[kind]);
    }
}

#[test]
fn a_printed_command_can_be_pasted() {
    let lab = Lab::without_gpu();
    let mut init = lab.command("init sm_90.cubin --kernel two_way --out");
    let said = Outcome::of(init.arg("my run's.toml")).stdout;
    let mut quoted = said.split('`');
    let hint = quoted
        .find(|part| part.starts_with("flipper run"))
        .expect(&said);
    let line = format!("flipper() {{ printf '%s\\n' \"$@\"; }}; {hint}");
    let words = Outcome::of(Command::new("sh").args(["-c", &line])).stdout;
    assert!(words.lines().any(|word| word == "my run's.toml"), "{words}");
}
