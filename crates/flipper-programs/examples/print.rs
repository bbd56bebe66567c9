//! Prints one program's PTX: `cargo run -p flipper-programs --example print SEED NUMBER`.

use flipper_programs::{Clock, Programs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    let [seed, number] = numbers.collect::<Result<Vec<u64>, _>>()?[..] else {
        return Err("give a seed and a program's number".into());
    };
    let program = Programs::new(seed, number)
        .next()
        .ok_or("no such program")?;
    print!("{}", program.ptx(Clock::Unread));
    println!("// out = {:?}", program.expected().out);
    Ok(())
}
