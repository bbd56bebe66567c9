//! `flipper pool`: one page from many people's bundles, with no GPU.

use std::path::{Path, PathBuf};

use flipper_base::error::{Exit, Result};
use flipper_core::pool::{Pool, Question, Settlement};
use flipper_report::pool::{by_gpu, front, mark, marks};
use serde::Serialize;

use super::output::{self, line};
use super::summary;
use crate::study::pool::pool;

#[derive(clap::Args)]
pub struct Args {
    /// Bundles of replications, audits and runs of built-in experiments, and searches' folders
    #[arg(required = true, value_name = "DIR")]
    bundles: Vec<PathBuf>,
    /// Write the pool to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let (pool, folder) = pool(&args.bundles, args.out.as_deref())?;
    if !json {
        summary::front(&front(&pool))?;
    }
    results(&pool, &folder, json).map(|()| Exit::Done)
}

/// All that follows the first screen.
pub fn results(pool: &Pool, folder: &Path, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct WithOutcome<'a> {
        folder: String,
        outcome: String,
        #[serde(flatten)]
        pool: &'a Pool,
    }
    let front = front(pool);
    if json {
        return output::json(&WithOutcome {
            folder: folder.display().to_string(),
            outcome: front.outcome,
            pool,
        });
    }
    for it in &pool.bundles {
        let (mark, machine) = (mark(it), it.machine());
        line(format!("{mark} {}: {} on {machine}", it.bundle, it.kind))?;
    }
    questions(pool, "Claim", &pool.claims)?;
    questions(pool, "Meaning", &pool.meanings)?;
    line("")?;
    front.other_limits.iter().try_for_each(line)?;
    summary::page(folder)
}

fn questions<S: Settlement>(pool: &Pool, title: &str, all: &[Question<S>]) -> Result<()> {
    let mut table = output::table(&[title, "Status", "On", "Bundles"]);
    for question in all {
        let mut id = question.id.clone();
        for it in by_gpu(question, pool) {
            let bundles = marks(pool, &it.bundles);
            table.add_row([std::mem::take(&mut id), it.status, it.place, bundles]);
        }
    }
    line(format!("\n{}", table.trim_fmt()))
}
