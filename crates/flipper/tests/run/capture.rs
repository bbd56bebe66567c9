//! `capture`, and `run` and `audit` on what it wrote, with a program on the stand-in driver.

mod folder;
mod machines;
mod recording;
mod verdicts;
mod whole;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use flipper_cubin::Cubin;
use flipper_standin::Script;
use serde_json::Value;

use super::common::Outcome;
use super::{Lab, repository};

const LOAD: u128 = 0x981;
const STORE: u128 = 0x986;
const FIXTURES: &str = "crates/flipper/tests/fixtures/capture";

/// A lab with the program of `capture/program.c`, whose driver also stands in for CUPTI.
fn lab_with(script: Script) -> Lab {
    let sm = script.sm.unwrap_or(90);
    let lab = Lab::new(Script {
        reaches_all: true,
        ..script
    });
    lab.stand_in_for_cupti();
    let cubin = repository(FIXTURES).join(format!("sm_{sm}.cubin"));
    fs::copy(cubin, lab.path("kernels.cubin")).unwrap();
    let built = Command::new("cc")
        .arg(repository("crates/flipper/tests/run/capture/program.c"))
        .args(["-o", "program", "-Ldriver", "-lcuda", "-ldl"])
        .current_dir(lab.path(""))
        .status();
    assert!(built.unwrap().success());
    lab
}

pub fn lab() -> Lab {
    lab_with(Script::default())
}

impl Lab {
    /// Gives the driver the names under which the tracer looks for it and for CUPTI.
    pub fn stand_in_for_cupti(&self) {
        for name in ["libcuda.so.1", "libcupti.so.13"] {
            symlink("libcuda.so", self.path("driver").join(name)).unwrap();
        }
    }

    /// Captures these steps of the program into the folder `it`.
    fn capture(&self, flags: &str, steps: &str) -> Outcome {
        self.flipper(&format!(
            "capture --json --out it {flags} -- ./program kernels.cubin {steps}"
        ))
    }

    /// What the program prints on its own.
    fn alone(&self, steps: &str) -> String {
        let flipper = self.command("");
        let mut program = Command::new(self.path("program"));
        program
            .arg("kernels.cubin")
            .args(steps.split(' '))
            .current_dir(self.path(""));
        program.envs(
            flipper
                .get_envs()
                .map(|(name, value)| (name, value.unwrap())),
        );
        let outcome = Outcome::of(&mut program);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        outcome.stdout
    }

    fn json_file(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The first word of one of the program's kernels that has this opcode.
    fn word(&self, kernel: &str, opcode: u128) -> u128 {
        let bytes = self.read("kernels.cubin");
        let kernel = Cubin::parse(&bytes)
            .unwrap()
            .kernel(kernel)
            .unwrap()
            .unwrap();
        let mut words = kernel
            .code
            .as_chunks()
            .0
            .iter()
            .map(|it| u128::from_le_bytes(*it));
        words.find(|it| it & 0xfff == opcode).unwrap()
    }
}

/// The first entry of a kernel.
#[track_caller]
fn entry<'a>(capture: &'a Value, name: &str) -> &'a Value {
    let mut kernels = capture["kernels"].as_array().unwrap().iter();
    kernels
        .find(|it| it["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {capture}"))
}

/// Each entry as `name launch replay`, in the order of the alphabet.
fn replays(capture: &Value) -> Vec<String> {
    let kernels = capture["kernels"].as_array().unwrap().iter();
    let mut all =
        Vec::from_iter(kernels.map(|it| {
            format!("{} {} {}", it["name"], it["launch"], it["replay"]).replace('"', "")
        }));
    all.sort();
    all
}
