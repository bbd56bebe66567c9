//! A workload's results, and its plan, for a person to read.

use std::path::Path;

use serde::Serialize;

use super::judge::{Results, WorkloadResult};
use crate::cli::output::{self, line};
use crate::cli::summary::machine;
use crate::code::names::demangle;
use crate::judge::shift;
use crate::plan::workload::Plan;
use crate::types::error::Result;
use crate::types::text::printable;
use crate::types::text::{amount, count};

/// How many of a mutant's kernels a plan lists.
const KERNELS: usize = 10;

pub fn results(results: &Results<'_>, bundle: &Path, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct Located<'a> {
        bundle: &'a str,
        #[serde(flatten)]
        results: &'a Results<'a>,
    }
    let (workload, bundle) = (&results.workload, &bundle.to_string_lossy());
    if json {
        let void = workload
            .void
            .iter()
            .map(|why| format!("The run is void: {why}."));
        results
            .notes
            .iter()
            .cloned()
            .chain(void)
            .for_each(|note| eprintln!("{note}"));
        return output::json(&Located { bundle, results });
    }
    let place = results.environment.map_or("no GPU".into(), machine);
    let runs = count(workload.runs, "run");
    line(format!("{}: {runs} on {place}", printable(workload.name)))?;
    line(original(workload))?;
    let mut table = output::table(&["mutation", "verdict", "reason"]);
    for mutant in &results.mutants {
        let expected = mutant.expect.filter(|_| mutant.met == Some(false));
        let expected = expected.map_or(String::new(), |it| format!(" (expected {})", it.name()));
        let verdict = format!("{}{expected}", mutant.verdict.name());
        table.add_row([
            printable(mutant.mutation),
            verdict,
            printable(&mutant.reason),
        ]);
    }
    if !results.mutants.is_empty() {
        line(table.trim_fmt())?;
    }
    line(format!("Bundle: {bundle}"))?;
    results.notes.iter().try_for_each(line)
}

fn original(workload: &WorkloadResult<'_>) -> String {
    let unit = workload.unit;
    match (&workload.void, workload.time.zip(workload.margin)) {
        (Some(why), _) => format!("VOID: {}.", printable(why)),
        (None, None) => "The original was not timed.".into(),
        (None, Some((time, margin))) => {
            let quiet = workload.quiet.as_ref().map(|timing| shift(timing, unit));
            format!(
                "The original takes {} {unit}, and the margin is {}. Against itself: {}.",
                amount(time),
                amount(margin),
                quiet.as_deref().unwrap_or("not completed")
            )
        }
    }
}

pub fn plan(plan: &Plan) -> Result<()> {
    line(format!(
        "{}: {:?} on {}",
        printable(&plan.name),
        plan.command,
        plan.target
    ))?;
    for library in &plan.libraries {
        line(format!("Library: {}", library.path.display()))?;
    }
    for mutant in &plan.mutants {
        let words = mutant.kernels.iter().map(|it| it.words.len()).sum();
        let (words, kernels) = (count(words, "word"), count(mutant.kernels.len(), "kernel"));
        line(format!(
            "\n{}: {words} in {kernels}",
            printable(&mutant.mutation)
        ))?;
        if let Some((verdict, why)) = &mutant.unrun {
            line(format!("  {}: {why}", verdict.name()))?;
        }
        for kernel in mutant.kernels.iter().take(KERNELS) {
            let name = printable(&demangle(&kernel.mangled));
            line(format!("  {:5}  {name}", kernel.words.len()))?;
        }
        if mutant.kernels.len() > KERNELS {
            line("  and more; --json lists every word")?;
        }
        for warning in &mutant.warnings {
            line(format!("  warning: {warning}"))?;
        }
    }
    Ok(())
}
