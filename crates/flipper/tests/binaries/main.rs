//! `scan`, `patch`, `diff`, `probe` and `completions`, run as a user runs them.

#[path = "../common/mod.rs"]
mod common;
mod explain;
mod layouts;
mod lines;
mod patch;
mod probe;
mod scan;
mod toolkit;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use common::Outcome;

const SM_120: &str = "ptxas13.4-sm_120.cubin";

impl Outcome {
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.code, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    fn expect(&self, code: i32, on_stderr: &str) {
        assert_eq!(self.code, code, "{}", self.stderr);
        assert!(self.stderr.contains(on_stderr), "{}", self.stderr);
    }
}

fn run(program: &str, words: &str, files: &[&str]) -> Outcome {
    Outcome::of(
        Command::new(program)
            .args(words.split_whitespace())
            .args(files),
    )
}

/// Runs flipper with `words`, split at spaces, and then `files`.
fn flipper(words: &str, files: &[&str]) -> Outcome {
    run(env!("CARGO_BIN_EXE_flipper"), words, files)
}

fn sample(name: &str) -> String {
    format!(
        "{}/../flipper-cubin/tests/samples/{name}",
        env!("CARGO_MANIFEST_DIR")
    )
}

fn read(path: &str) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

/// A directory for one test's files.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Scratch {
        Scratch(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// The sm_120 sample, marked as being for another chip.
    fn retargeted(&self, sm: u8) -> String {
        let mut bytes = read(&sample(SM_120));
        bytes[49] = sm;
        self.write("retargeted.cubin", bytes)
    }
}

/// The value of `key` in each object of `list`.
fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| &item[key])
        .collect()
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = flipper("completions", &[shell]).stdout;
        assert!(
            script.contains("probe") && script.contains("census"),
            "{shell}"
        );
        assert_eq!(
            flipper("completions --json", &[shell]).json()["script"],
            script.trim_end()
        );
    }
}
