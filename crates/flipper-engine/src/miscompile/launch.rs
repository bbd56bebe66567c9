//! Launching one compiled program, in the model or on a GPU.

use std::time::Duration;

use flipper_base::error::{Error, Result};
use flipper_core::miscompile::{Cause, Obstacle};
use flipper_cubin::Cubin;
use flipper_gpu::{Argument, Buffer, Extras, Gpu, Job, Load, Poison, StopKind, TimeSource};
use flipper_model::{End, Launch, Memory, Options, Program};
use flipper_programs::expressions::Case;

const OUTPUT_ADDRESS: u64 = 0x7000_0000_0000;
const INPUT_ADDRESS: u64 = 0x7001_0000_0000;
/// The longest programs issue a hundredth as many instructions.
const BUDGET: u64 = 20_000_000;
const BLOCK: [u32; 3] = [Case::LANES as u32, 1, 1];
const TIMEOUT: Duration = Duration::from_secs(10);

/// What came of a launch.
pub enum Ran {
    /// With the output buffer.
    Finished(Vec<u8>),
    /// It faulted or did not end, as the text says.
    Failed(String),
    Unchecked(Obstacle),
}

pub fn in_model(case: &Case, image: &[u8]) -> Ran {
    let unchecked = |cause, why: &str| Ran::Unchecked(Obstacle::new(cause, why));
    let program = Cubin::parse(image).ok().and_then(|cubin| {
        let kernel = cubin.kernel(Case::KERNEL).ok()??;
        Some(Program::new(&cubin, &kernel))
    });
    let Some(program) = program else {
        return unchecked(
            Cause::Refused,
            "the compiler's output is no cubin with the kernel",
        );
    };
    let mut memory = Memory::default();
    memory.map("out", OUTPUT_ADDRESS, case.blank());
    memory.map("in", INPUT_ADDRESS, case.input.clone());
    let values = [OUTPUT_ADDRESS, INPUT_ADDRESS]
        .iter()
        .chain(&case.parameters);
    let launch = Launch {
        grid: [1; 3],
        block: BLOCK,
        shared_bytes: 0,
        params: values.flat_map(|value| value.to_le_bytes()).collect(),
    };
    let options = Options {
        budget: BUDGET,
        // Zeros would hide most code that uses a register before writing it.
        poison: Some(Poison::default().word()),
        ..Options::default()
    };
    match flipper_model::run(&program, &launch, &mut memory, &options).end {
        End::Finished => Ran::Finished(memory.bytes(OUTPUT_ADDRESS).unwrap_or_default().to_vec()),
        // Its place is left out, so that programs with one obstacle are counted together.
        End::Unmodelled(why) => {
            unchecked(Cause::Unmodelled, why.rsplit(": ").next().unwrap_or(&why))
        }
        end => Ran::Failed(end.to_string()),
    }
}

/// The model must have seen this code end.
pub fn on_gpu(gpu: &mut Gpu, case: &Case, image: &[u8]) -> Result<Ran> {
    let pointers = [0, 1].map(|buffer| Argument {
        bytes: vec![0; 8],
        pointers: vec![(0, buffer)],
    });
    let values = case.parameters.iter().map(|value| Argument {
        bytes: value.to_le_bytes().into(),
        pointers: Vec::new(),
    });
    let buffer = |name: &str, initial, observed| Buffer {
        name: name.into(),
        initial,
        observed,
        poisoned: false,
    };
    gpu.prepare(
        Job {
            kernel: Case::KERNEL.into(),
            grid: [1; 3],
            block: BLOCK,
            shared_bytes: 0,
            cluster: None,
            is_tile: false,
            variables: Vec::new(),
            arguments: pointers.into_iter().chain(values).collect(),
            buffers: vec![
                buffer("out", case.blank(), true),
                buffer("in", case.input.clone(), false),
            ],
            clock: TimeSource::Events,
            timeout: TIMEOUT,
        },
        Vec::new(),
    );
    let load = Load {
        image,
        patches: vec![Vec::new()],
        launches: 1,
        registers: 0,
        read_back: None,
    };
    // As in the model, so that code which uses an unwritten register gives one result in both.
    let extras = Extras {
        poison_registers: true,
        ..Extras::default()
    };
    let mut output = Vec::new();
    let stop = gpu.load(load, &extras, |loaded, _| {
        output = loaded.launches[0].buffers[0].to_vec()
    })?;
    Ok(match stop {
        None => Ran::Finished(output),
        Some(stop) if stop.kind == StopKind::Fault => Ran::Failed(stop.cause),
        Some(stop) if stop.kind == StopKind::Hang => {
            return Err(Error::failed(format!(
                "a generated program that ends in the model hung the GPU, so nothing more is launched: {}",
                stop.cause
            )));
        }
        Some(stop) => Ran::Unchecked(Obstacle::new(Cause::Unsteady, stop.cause)),
    })
}
