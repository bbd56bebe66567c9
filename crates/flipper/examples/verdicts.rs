//! Runs an experiment on the GPU from Rust: `cargo run --example verdicts EXP.toml DIR`.

use std::error::Error;
use std::process::ExitCode;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    flipper::serve_if_worker();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [experiment, bundle] = &arguments[..] else {
        return Err("usage: verdicts EXP.toml DIR".into());
    };
    let outcome = flipper::Run::new(experiment, bundle).on_gpu()?;
    for mutant in &outcome.mutants {
        println!(
            "{}: {} ({})",
            mutant.mutation, mutant.verdict, mutant.reason
        );
    }
    Ok(outcome.exit_code.into())
}
