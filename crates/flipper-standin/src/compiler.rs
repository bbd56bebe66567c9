//! The stand-in's PTX compiler.

use std::fs;
use std::process::Command;

use crate::machine::{Machine, Outcome};

const INVALID_PTX: i32 = 218;
const JIT_COMPILER_NOT_FOUND: i32 = 221;

pub fn compile(machine: &Machine) -> Outcome<Vec<u8>> {
    let script = &machine.script;
    if !script.ptxas {
        let path = script.compiled.as_ref().ok_or(JIT_COMPILER_NOT_FOUND)?;
        return Ok(fs::read(path).expect("the test's cubin"));
    }
    let ptx = match &script.miscompiles {
        Some((right, wrong)) => machine.ptx.replace(right, wrong),
        None => machine.ptx.clone(),
    };
    let folder = tempfile::tempdir().expect("a temporary folder");
    fs::write(folder.path().join("in.ptx"), ptx).expect("room for the PTX");
    let mut ptxas = Command::new("ptxas");
    ptxas.arg(format!("-arch=sm_{}", machine.sm()));
    ptxas
        .args(["in.ptx", "-o", "out.cubin"])
        .current_dir(&folder);
    ptxas.output().expect("ptxas on the path");
    fs::read(folder.path().join("out.cubin")).map_err(|_| INVALID_PTX)
}
