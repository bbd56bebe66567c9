//! Builds the tracer, a shared library that the engine embeds and has a program's driver load.

use std::env;
use std::process::Command;

const SOURCE: &str = "tracer/lib.rs";

fn main() {
    println!("cargo::rerun-if-changed=tracer");
    let cargo = |name: &str| env::var(name).expect("cargo sets it");
    // A cross build's linker also decides which glibc the tracer needs.
    let linker = env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}"));
    let status = Command::new(cargo("RUSTC"))
        .args([SOURCE, "--crate-name=tracer", "--crate-type=cdylib"])
        .args([
            "--edition=2024",
            "-Copt-level=1",
            "-Cpanic=abort",
            "-Cstrip=symbols",
        ])
        .args(["--target", &cargo("TARGET"), "--out-dir", &cargo("OUT_DIR")])
        .args(linker)
        .status();
    assert!(status.expect("rustc starts").success(), "{SOURCE}");
}
