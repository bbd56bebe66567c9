//! `flipper capture`: record a program's launches as experiments.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use flipper_base::error::{Error, Exit, Result};
use flipper_code::names::Pattern;
use flipper_core::recording::{FORMAT, Index};
use flipper_core::spec::TIMEOUTS;
use flipper_engine::capture::{CaptureOptions, LaunchChoice};
use flipper_report::capture::{HOLDS_DATA, document};

use super::output;
use super::{progress, summary};
use crate::study::capture::{self, Wishes};

/// The most launches of one kernel that can be chosen.
const MOST_LAUNCHES: u64 = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// Write the capture to this new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Record only kernels with this name, in which * stands for any text; may be repeated
    #[arg(long, value_name = "NAME")]
    kernel: Vec<Pattern>,
    /// Which of each kernel's launches to record, such as 3 or 1,10-12
    #[arg(long, value_name = "N", default_value = "1", value_parser = launches)]
    launch: BTreeSet<u64>,
    /// Record nothing before the program's first mark; without this, that is recorded and then dropped
    #[arg(long)]
    marked: bool,
    /// Have the experiment files switch off each sync too
    #[arg(long)]
    syncs: bool,
    /// Refuse each launch that would take the capture past so many MiB
    #[arg(long, value_name = "N", default_value_t = 4096)]
    max_mib: u32,
    /// Of an allocation too large to record whole, record so many MiB after each pointer
    #[arg(long, value_name = "N", default_value_t = 256)]
    window_mib: u32,
    /// How long a launch may take on its own, and the work before it
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = timeout)]
    timeout: Duration,
    /// Replay on this GPU
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// The program and its arguments
    #[arg(required = true, last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn launches(text: &str) -> Result<BTreeSet<u64>, String> {
    let mut numbers = BTreeSet::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match [first, last].map(|end| end.trim().parse::<u64>()) {
            [Ok(first @ 1..), Ok(last)] if first <= last => {
                numbers.extend((first..=last).take(MOST_LAUNCHES as usize + 1))
            }
            _ => return Err("write numbers from 1, such as 3 or 1,10-12".into()),
        }
    }
    match numbers.len() as u64 <= MOST_LAUNCHES {
        true => Ok(numbers),
        false => Err(format!(
            "at most {MOST_LAUNCHES} launches of a kernel can be recorded"
        )),
    }
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(&text.to_lowercase()).ok();
    duration
        .filter(|time| TIMEOUTS.contains(time))
        .ok_or("write a time from 10ms to 1h")
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let wishes = Wishes {
        syncs: args.syncs,
        timeout: args.timeout,
    };
    let options = CaptureOptions {
        command: args.command,
        out: args.out,
        choice: LaunchChoice {
            kernels: args.kernel,
            launches: args.launch.into_iter().collect(),
            marked: args.marked,
        },
        experiment_file: Box::new(move |launch| capture::experiment_file(launch, &wishes)),
        most_bytes: u64::from(args.max_mib) << 20,
        window_bytes: u64::from(args.window_mib) << 20,
        timeout: args.timeout,
        device: args.device,
        stdout: match json {
            true => || io::stderr().into(),
            false => Stdio::inherit,
        },
        monitor: progress::monitor(),
    };
    let (captured, out) = (capture::run(&options)?, options.out.clone());
    drop(options);
    match json {
        true => as_json(&captured.index, &out),
        false => summary::show(document(&captured.index, &out), &out),
    }?;
    match captured.failure {
        Some(how) => Err(Error::failed(format!(
            "{how}; the capture holds what it had launched"
        ))),
        None if captured
            .index
            .kernels
            .iter()
            .all(|entry| entry.experiment.is_none()) =>
        {
            Err(Error::failed("no launch can be replayed"))
        }
        None => Ok(Exit::Done),
    }
}

pub fn as_json(index: &Index, folder: &Path) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Printed<'a> {
        format: u64,
        capture: &'a Path,
        #[serde(flatten)]
        index: Index,
    }
    let mut index = index.clone();
    for experiment in index
        .kernels
        .iter_mut()
        .flat_map(|entry| &mut entry.experiment)
    {
        *experiment = folder.join(&experiment);
    }
    output::note(HOLDS_DATA);
    output::json(&Printed {
        format: FORMAT,
        capture: folder,
        index,
    })
}
