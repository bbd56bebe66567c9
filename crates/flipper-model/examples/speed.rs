//! Measures the model's speed on one core: `cargo run --release -p flipper-model --example speed`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use flipper_cubin::Cubin;
use flipper_model::{End, Launch, Memory, Options, Program, run};

const REPEATS: usize = 25;

/// The least time that `work` takes, in seconds, and what it gave.
fn fastest<T>(mut work: impl FnMut() -> T) -> (f64, T) {
    let times = [(); REPEATS].map(|()| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    });
    (times.into_iter().fold(f64::INFINITY, f64::min), work())
}

/// Runs a reference kernel with `n` trips of its loop, and gives the warp instructions issued.
fn launch(program: &Program, n: u32) -> u64 {
    let mut memory = Memory::default();
    let mut params = Vec::new();
    for (index, name) in (0..).zip(["out", "in", "mask", "cycles"]) {
        let address: u64 = 0x7000_0000_0000 + (index << 32);
        memory.map(
            name,
            address,
            (0..64u32).flat_map(u32::to_le_bytes).collect(),
        );
        params.extend(address.to_le_bytes());
    }
    params.extend(n.to_le_bytes());
    let launch = Launch {
        grid: [1; 3],
        block: [32, 1, 1],
        shared_bytes: 0,
        params,
    };
    let run = run(program, &launch, &mut memory, &Options::default());
    assert_eq!(run.end, End::Finished);
    run.steps
}

fn main() -> Result<(), Box<dyn Error>> {
    for target in ["sm_90", "sm_120"] {
        let root = env!("CARGO_MANIFEST_DIR");
        let image = std::fs::read(format!("{root}/../../experiments/reference/{target}.cubin"))?;
        let cubin = Cubin::parse(&image)?;
        for (name, shape, n) in [
            ("k_way_flat", "converged", 200_000),
            ("k_way", "32 paths", 5_000),
        ] {
            let kernel = cubin.kernel(name)?.ok_or("a reference kernel is missing")?;
            let program = Program::new(&cubin, &kernel);
            let (seconds, steps) = fastest(|| launch(&program, n));
            let (start_up, _) = fastest(|| launch(&Program::new(&cubin, &kernel), 1));
            println!(
                "{target} {name} ({shape}, {} words): {:.0} million warp instructions a second; \
                 {:.0} microseconds to decode and run one trip",
                kernel.code.len() / 16,
                steps as f64 / seconds / 1e6,
                start_up * 1e6
            );
        }
    }
    Ok(())
}
