//! Recording a program's launches, so that each can be tested as an experiment of its own.
//!
//! `program` runs the command under the tracer, and `recorder` talks to each of its processes.
//! `shelf` writes each launch down as soon as it has ended. `finish` then replays them all.

mod choice;
mod experiment;
mod finish;
mod link;
mod modules;
mod outputs;
mod page;
mod program;
mod reach;
mod recorder;
mod shelf;
mod variables;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

pub use choice::Choice;
pub use page::{COLUMNS, HOLDS_DATA, front, row, write_page};

use flipper_base::error::{Error, Result};
use flipper_core::recording::Index;
use flipper_engine::{Event, Monitor};
use flipper_store::bundle::Bundle;
use shelf::Shelf;

pub struct Request {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub out: PathBuf,
    pub choice: Choice,
    /// Whether the experiment files also switch each sync off.
    pub syncs: bool,
    /// The most that the capture may take on disk.
    pub most_bytes: u64,
    /// How long a launch may take, and the work before it.
    pub timeout: Duration,
    /// The GPU to replay on.
    pub device: u32,
    /// Gives the place for what the program prints.
    pub stdout: fn() -> Stdio,
    pub monitor: Monitor,
}

pub struct Captured {
    pub index: Index,
    /// How the program failed, if it did. What it had launched is kept.
    pub failure: Option<String>,
}

pub fn run(request: &Request) -> Result<Captured> {
    Bundle::check_free(&request.out)?;
    let shelf = Shelf::new(request);
    request.monitor.tell(Event::Step("the program runs"));
    let ended = program::run(request, &shelf);
    let stopped = shelf.wait().and(request.monitor.check());
    let ended = ended.and_then(|it| stopped.map(|()| it));
    let kept = |error: Error| match Index::is_in(&request.out) {
        true => {
            let message = format!(
                "{error}\nWhat had been recorded is in {}",
                request.out.display()
            );
            Error { message, ..error }
        }
        false => error,
    };
    let ended = ended.map_err(kept)?;
    let index = finish::run(request, &shelf, &ended).map_err(kept)?;
    Ok(Captured {
        index,
        failure: ended.failure,
    })
}
