//! Builds the tracer, a shared library that `flipper` embeds and has a workload's driver load.

use std::env;
use std::process::Command;

const SOURCE: &str = "tracer/lib.rs";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let cargo = |name: &str| env::var(name).expect("cargo sets it");
    let linker = env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}"));
    let status = Command::new(cargo("RUSTC"))
        .args([SOURCE, "--crate-name=tracer", "--crate-type=cdylib"])
        .args(["--edition=2024", "-Cpanic=abort", "-Cstrip=symbols"])
        .args(["--target", &cargo("TARGET"), "--out-dir", &cargo("OUT_DIR")])
        .args(linker)
        .status();
    assert!(status.expect("rustc starts").success(), "{SOURCE}");
}
