//! Replays the recordings of ordinary kernels. `tests/corpus/README.md` gives their format.

use flipper_model::{End, Schedule};
use serde::Deserialize;

use crate::common::{Case, compile_with, program, read, under, words};

#[derive(Deserialize)]
struct Manifest {
    out_words: usize,
    inputs: Vec<Input>,
    modules: Vec<Module>,
}

#[derive(Deserialize)]
struct Input {
    name: String,
    n: u32,
    key: u32,
}

#[derive(Deserialize)]
struct Module {
    name: String,
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    name: String,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    approximate: bool,
}

fn is_close(a: u32, b: u32) -> bool {
    let (a, b) = (f32::from_bits(a), f32::from_bits(b));
    (a - b).abs() <= 1e-5 * b.abs().max(1.0)
}

/// What is wrong with one run, if anything.
fn judge(
    kernel: &Kernel,
    run: &flipper_model::Run,
    out: &[u32],
    recorded: &[u32],
) -> Option<String> {
    let differs = |&n: &usize| {
        out[n] != recorded[n] && !(kernel.approximate && is_close(out[n], recorded[n]))
    };
    if run.end != End::Finished {
        return Some(run.end.to_string());
    }
    if let Some(n) = (0..out.len()).find(differs) {
        return Some(format!("word {n} is {:#x}, not {:#x}", out[n], recorded[n]));
    }
    (out != recorded && !run.approximate).then(|| "inexact, but not called approximate".into())
}

fn manifest() -> Manifest {
    let mut manifest: Manifest =
        serde_json::from_slice(&read("tests/corpus/manifest.json")).unwrap();
    let triton: Vec<Module> = serde_json::from_slice(&read("tests/corpus/triton.json")).unwrap();
    manifest.modules.extend(triton);
    manifest
}

fn stored(module: &str, sm: u16) -> Vec<u8> {
    read(&format!("tests/corpus/cubins/{module}.sm_{sm}.cubin"))
}

fn case(manifest: &Manifest, kernel: &Kernel, input: &Input) -> Case {
    Case {
        grid: kernel.grid,
        block: kernel.block,
        shared_bytes: kernel.shared_bytes,
        buffers: vec![
            (
                "in",
                read(&format!("tests/corpus/inputs/{}.bin", input.name)),
            ),
            ("out", vec![0; 4 * manifest.out_words]),
        ],
        // Triton adds two pointers.
        scalars: vec![input.n, input.key, 0, 0, 0, 0],
    }
}

/// Visits each kernel of one target, with its cubin and its launch on the first input.
pub fn each_launch(sm: u16, mut visit: impl FnMut(&[u8], &str, &Case)) {
    let manifest = manifest();
    for module in &manifest.modules {
        let image = stored(&module.name, sm);
        for kernel in &module.kernels {
            visit(
                &image,
                &kernel.name,
                &case(&manifest, kernel, &manifest.inputs[0]),
            );
        }
    }
}

/// Every cubin of the corpus.
pub fn images() -> Vec<Vec<u8>> {
    let modules = manifest().modules;
    modules
        .iter()
        .flat_map(|module| [90, 100, 120].map(|sm| stored(&module.name, sm)))
        .collect()
}

/// Runs every kernel of the cubin that `build` gives for each module's name, if it gives one.
fn replay(build: impl Fn(&str) -> Option<Vec<u8>>) {
    let manifest = manifest();
    let (mut kernels, mut failures) = (0, Vec::new());
    for module in &manifest.modules {
        let Some(image) = build(&module.name) else {
            continue;
        };
        let recordings = words(&read(&format!(
            "tests/corpus/recordings/{}.bin",
            module.name
        )));
        let mut recordings = recordings.chunks(manifest.out_words);
        for kernel in &module.kernels {
            let program = program(&image, &kernel.name);
            kernels += 1;
            for input in &manifest.inputs {
                let recorded = recordings.next().unwrap();
                let case = case(&manifest, kernel, input);
                failures.extend(Schedule::ALL.into_iter().find_map(|schedule| {
                    let (run, buffers) = case.run(&program, &under(schedule));
                    let failure = judge(kernel, &run, &buffers[1], recorded)?;
                    Some(format!(
                        "{} on {} under {schedule}: {failure}",
                        kernel.name, input.name
                    ))
                }));
            }
        }
    }
    assert!(kernels >= 40);
    assert!(
        failures.is_empty(),
        "of {kernels} kernels:\n{}",
        failures.join("\n")
    );
}

#[test]
fn sm_90_builds_write_what_hopper_wrote() {
    replay(|module| Some(stored(module, 90)));
}

#[test]
fn sm_100_builds_write_the_same() {
    replay(|module| Some(stored(module, 100)));
}

#[test]
fn sm_120_builds_write_the_same() {
    replay(|module| Some(stored(module, 120)));
}

#[test]
#[ignore = "needs nvcc"]
fn builds_for_the_other_targets_write_the_same() {
    for sm in [103, 110, 121] {
        replay(|module| build(module, sm, module == "linked"));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn builds_that_are_linked_from_relocatable_code_write_the_same() {
    let calling = ["control", "floats", "library", "memory", "pipelines"];
    replay(|module| {
        calling
            .contains(&module)
            .then(|| build(module, 120, true))?
    });
}

fn build(module: &str, sm: u16, is_linked: bool) -> Option<Vec<u8>> {
    let arch = format!(
        "-arch=sm_{sm}{}",
        if module == "formats" { "a" } else { "" }
    );
    let link: &[_] = if is_linked {
        &["-rdc=true", "-dlink", "-w"]
    } else {
        &[]
    };
    let path = format!("tests/corpus/kernels/{module}.cu");
    (!module.starts_with("triton")).then(|| compile_with(&path, &[&[&arch[..]], link].concat()))
}
