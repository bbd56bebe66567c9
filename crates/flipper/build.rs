//! Builds the tracer, a shared library that `flipper` embeds and has a workload's driver load, and
//! sets `FLIPPER_COMMIT` to the commit that is being built.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "tracer/lib.rs";

fn main() {
    build_tracer();
    let commit = commit().unwrap_or_default();
    println!("cargo::rustc-env=FLIPPER_COMMIT={commit}");
}

fn build_tracer() {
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

/// `None` without git, or in a copy of the crate, which may lie in someone else's repository.
fn commit() -> Option<String> {
    git(&["rev-parse", "--show-prefix"]).filter(|prefix| prefix == "crates/flipper/")?;
    // A packed branch has no file, but its moves are logged.
    let branch = git(&["symbolic-ref", "--quiet", "HEAD"]);
    for name in ["HEAD", "logs/HEAD"].into_iter().chain(branch.as_deref()) {
        let path = git(&["rev-parse", "--git-path", name])?;
        // Cargo takes a missing file for a changed one, on every build.
        if Path::new(&path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "--verify", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim_end().to_owned())
}
