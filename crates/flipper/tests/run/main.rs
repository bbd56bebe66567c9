//! `run`, `trace`, `report` and `doctor`, run as a user runs them.

mod api;
mod audit;
mod bad_input;
mod bits;
mod bundle;
mod campaign;
mod capture;
mod chips;
mod class_rule;
#[path = "../common/mod.rs"]
mod common;
mod compare;
mod compilers;
mod damage;
mod delivery;
mod evidence;
mod folders;
mod hidden;
mod interrupt;
mod layouts;
mod lines;
mod loader;
mod machines;
mod meanings;
mod miscompile;
mod model;
mod names;
mod noise;
mod nulls;
mod own;
mod paper;
mod pool;
mod promise;
mod publish;
mod replicate;
mod report;
mod schema;
mod search;
mod shrink;
mod sizes;
mod syncs;
mod terminal;
mod unordered;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flipper_standin::{Action, Script};
use serde_json::Value;
use tempfile::TempDir;

use common::Outcome;

/// The reference `two_way` kernel with short loops, to which a test adds mutations.
const TWO_WAY: &str = r#"
[kernel]
cubin = "{arch}.cubin"
name = "two_way"
grid = 1
block = 32
args = [
  { name = "out", type = "u32", len = 32, observe = "output" },
  { name = "in", type = "u32", len = 32, fill = "iota" },
  { name = "mask", type = "u32", len = 64, fill = "zero", observe = "mask" },
  { name = "cycles", type = "u64", len = 32, observe = "cycles" },
  { name = "n", type = "u32", value = 20 },
]

[measure]
margin = { cycles = 5 }
"#;

/// A mutation for sm_90 of the instructions at these offsets.
fn mutation(at: &str, rest: &str) -> String {
    format!(
        "\n[[mutation]]\nname = \"at {at}\"\narch = \"sm_90\"\nselect = {{ at = [{at}] }}\n{rest}\n"
    )
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

impl Outcome {
    #[track_caller]
    fn json(&self, code: i32) -> Value {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    fn fails(&self, code: i32, parts: &[&str]) {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "no `{part}` in {}", self.stderr);
        }
    }
}

fn verdicts(results: &Value) -> Vec<&str> {
    let mutants = results["mutants"].as_array().unwrap().iter();
    mutants
        .map(|mutant| mutant["verdict"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn says(text: &Value, part: &str) {
    assert!(text.to_string().contains(part), "no `{part}` in {text}");
}

/// A folder with the reference files, where flipper meets the stand-in driver.
struct Lab {
    folder: TempDir,
    /// `None` leaves flipper the machine's own driver.
    script: Option<Script>,
}

impl Lab {
    fn new(script: Script) -> Lab {
        let lab = Lab {
            folder: TempDir::new().unwrap(),
            script: Some(script),
        };
        for file in fs::read_dir(repository("experiments/reference"))
            .unwrap()
            .map(Result::unwrap)
        {
            fs::copy(file.path(), lab.folder.path().join(file.file_name())).unwrap();
        }
        let library = std::env::current_exe()
            .unwrap()
            .with_file_name("libflipper_standin.so");
        assert!(library.exists(), "{library:?}");
        fs::create_dir(lab.path("driver")).unwrap();
        std::os::unix::fs::symlink(library, lab.path("driver/libcuda.so")).unwrap();
        lab
    }

    fn without_gpu() -> Lab {
        Lab::new(Script {
            init: 100,
            ..Script::default()
        })
    }

    /// A driver that mistreats every image with this word.
    fn mistreating(word: u128, action: Action) -> Lab {
        Lab::new(Script {
            rules: vec![(word, action)],
            ..Script::default()
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A bundle's observations of one kind.
    fn records(&self, bundle: &str, kind: &str) -> Vec<Value> {
        let lines = self.read(&format!("{bundle}/observations.jsonl"));
        let records = serde_json::Deserializer::from_slice(&lines).into_iter::<Value>();
        records
            .map(Result::unwrap)
            .filter(|record| record["record"] == kind)
            .map(|mut record| {
                record["check"].take();
                record
            })
            .collect()
    }

    fn add_sample(&self, name: &str) {
        fs::copy(
            repository("crates/flipper-cubin/tests/samples").join(name),
            self.path(name),
        )
        .unwrap();
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flipper"));
        command
            .args(words.split_whitespace())
            .current_dir(self.folder.path());
        if let Some(script) = &self.script {
            command.env("LD_LIBRARY_PATH", self.path("driver"));
            command.env("FLIPPER_SYSROOT", self.path("root"));
            command.env(
                flipper_standin::VARIABLE,
                serde_json::to_string(script).unwrap(),
            );
        }
        command
    }

    fn flipper(&self, words: &str) -> Outcome {
        Outcome::of(&mut self.command(words))
    }

    /// Runs an experiment with this text.
    fn run(&self, text: &str, flags: &str) -> Outcome {
        self.write("exp.toml", text);
        self.flipper(&format!("run exp.toml --json {flags}"))
    }

    /// The elements of a `uint32` array.
    fn npy(&self, name: &str) -> Vec<u32> {
        npyz::NpyFile::new(&self.read(name)[..])
            .unwrap()
            .into_vec()
            .unwrap()
    }
}
