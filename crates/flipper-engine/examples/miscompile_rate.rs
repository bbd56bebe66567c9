//! How fast programs are checked, beside how fast the compiler alone compiles them, on every core:
//! `cargo run --release -p flipper-engine --example miscompile_rate COMPILER sm_100a 4000`.

use std::error::Error;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;
use std::{env, thread};

use flipper_engine::Monitor;
use flipper_engine::miscompile::{Compiler, Hunt, Optimisation, Progress};
use flipper_programs::expressions::Expressions;
use flipper_sass::Target;

/// The seconds that it takes to compile texts that are ready.
fn compile_alone(compiler: &Compiler, target: Target, texts: &[String]) -> f64 {
    let (next, start) = (AtomicUsize::new(0), Instant::now());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                let mut session = compiler.session();
                while let Some(ptx) = texts.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let built = session.compile(ptx, target, Optimisation::Optimised);
                    drop(built.expect("the compiler starts"));
                }
            });
        }
    });
    start.elapsed().as_secs_f64()
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let [compiler, target, programs] = &arguments[..] else {
        return Err("give a compiler, a target and a number of programs".into());
    };
    // A compiler's library runs in a copy of this program.
    if compiler == "worker" {
        return Ok(flipper_gpu::serve_compiler(programs.as_ref())?);
    }
    let compiler = Compiler::find(compiler.as_ref())?;
    let (target, programs): (Target, u64) = (target.parse()?, programs.parse()?);
    compiler.check(target)?;
    let texts = (0..programs).map(|number| Expressions::generate(0, number).case().ptx);
    let alone = compile_alone(&compiler, target, &Vec::from_iter(texts));
    let hunt = Hunt {
        compiler: &compiler,
        target,
        seed: 0,
        shard: None,
        programs: Some(programs),
        time: None,
        kept: &[],
        monitor: &Monitor::default(),
    };
    let mut progress = Progress::new(target);
    hunt.run(&mut progress, None, &mut |_| Ok(()))?;
    let (searched, name) = (progress.searched, &compiler.identity.name);
    let checked = (searched.right + searched.wrong) as f64 / searched.seconds;
    let compiled = programs as f64 / alone;
    println!("{name}, {target}, {programs} programs");
    println!("compiled alone: {compiled:.1} a second");
    println!(
        "generated, compiled, run and checked, with {} shrunk: {checked:.1} a second",
        searched.wrong
    );
    println!("ratio: {:.2}", checked / compiled);
    Ok(())
}
