//! A program's answer as one sentence, which says where it is from and what it leaves out.

use std::collections::BTreeSet;

use flipper_base::text::{count, printable};

use super::{BarrierAnswers, BarrierCounts, KernelStanding, ProgramResult, TimeChange};
use crate::Verdict;
use crate::judge::Results;

/// So many kernels or mutations are named.
const NAMED: usize = 3;

pub fn of(program: &ProgramResult, results: &Results) -> String {
    let with = |wanted: fn(KernelStanding) -> bool| {
        let own = program
            .kernels
            .iter()
            .filter(|kernel| wanted(kernel.standing));
        Vec::from_iter(own.map(|kernel| &kernel.name[..]))
    };
    let covered = with(KernelStanding::is_covered).len();
    let share = program
        .time_share
        .map(|share| format!(" with {} of the program's GPU time", percent(share)));
    let kernels = count(covered, "kernel") + &share.unwrap_or_default();

    let mut clauses = Vec::new();
    if let Some(answers) = program.answers {
        clauses.push(answered(answers, results));
        clauses.extend(program.change_percent.map(|change| {
            format!("without the idle ones, the summed time of {kernels} changed by {change}")
        }));
    } else {
        let changes = changes(results);
        let differing = with(|standing| standing == KernelStanding::ResultsDiffer);
        let outputs = match differing.len() {
            0 => "no output differed".to_owned(),
            number => format!(
                "outputs differed in {number} of them ({})",
                some_of(&differing)
            ),
        };
        let time = program
            .change_percent
            .map(|change| format!(", and their summed time changed by {change}"));
        clauses.push(match covered {
            0 => format!("flipper could not test {changes} in any kernel"),
            _ => format!(
                "flipper made {changes} in {kernels}: {outputs}{}",
                time.unwrap_or_default()
            ),
        });
        let moved = with(|standing| standing == KernelStanding::TimeDiffers);
        let number = count(moved.len(), "kernel");
        clauses.extend((!moved.is_empty()).then(|| {
            format!(
                "the time of {number} changed on its own ({})",
                some_of(&moved)
            )
        }));
        clauses.extend(barriers(program.barriers));
    }
    clauses.extend(left_out(program));
    format!("{}, {}.", place(results), clauses.join("; "))
}

fn place(results: &Results) -> String {
    match results
        .environment
        .as_ref()
        .filter(|_| results.is_hardware())
    {
        Some(environment) => format!(
            "On one {} (sm_{})",
            printable(&environment.device.name),
            environment.device.sm
        ),
        None => "On a stand-in driver, which is not hardware".into(),
    }
}

/// What was changed, such as `the change "reconvergent to reliable"`.
fn changes(results: &Results) -> String {
    let tried = results
        .mutants
        .iter()
        .filter(|mutant| !mutant.sites.is_empty());
    let names = BTreeSet::from_iter(
        tried
            .clone()
            .map(|mutant| format!("\"{}\"", printable(&mutant.mutation))),
    );
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut sites = tried
        .filter(|mutant| mutant.verdict != Verdict::Skipped)
        .flat_map(|mutant| &mutant.sites);
    let is_control = !results.has_classes()
        && sites.all(|site| site.site.changes.iter().eq(&[crate::plan::Change::Class]));
    let control = if is_control {
        " (a negative control on this chip)"
    } else {
        ""
    };
    let noun = if names.len() == 1 {
        "change"
    } else {
        "changes"
    };
    format!("the {noun} {}{control}", some_of(&names))
}

fn answered(answers: BarrierAnswers, results: &Results) -> String {
    let BarrierAnswers {
        needed,
        no_difference_seen,
        idle,
        undecided,
    } = answers;
    let syncs = results.mutants.iter().flat_map(|mutant| &mutant.sync);
    let nouns = BTreeSet::from_iter(syncs.flat_map(|sync| &sync.kinds).map(|kind| kind.noun()));
    let noun = nouns.first().filter(|_| nouns.len() == 1);
    let all = needed + no_difference_seen + idle + undecided;
    let all = count(all, noun.unwrap_or(&"sync"));
    format!(
        "flipper asked which of the program's {all} it needs, by switching them off: {needed} needed, \
         {no_difference_seen} with no difference seen, {idle} idle and {undecided} undecided"
    )
}

fn barriers(counts: BarrierCounts) -> Option<String> {
    let BarrierCounts {
        total,
        ran,
        split,
        unknown,
    } = counts;
    let unknown = (unknown > 0).then(|| format!(" ({unknown} were not observed)"));
    let all = count(total, "convergence barrier");
    (total > 0).then(|| {
        format!(
            "of {all}, {ran} ran and {split} met a split warp{}",
            unknown.unwrap_or_default()
        )
    })
}

/// The kernels that had nothing to change, and those that are not covered.
fn left_out(program: &ProgramResult) -> Option<String> {
    let lacks = || {
        program
            .kernels
            .iter()
            .filter_map(|kernel| kernel.standing.lack())
    };
    let tally = |lack| format!("{} {lack}", lacks().filter(|&other| other == lack).count());
    let mut reasons = Vec::from_iter(BTreeSet::from_iter(lacks()).into_iter().map(tally));
    let (Some(unchanged), Some(uncovered)) = (program.unchanged_share, program.uncovered_share)
    else {
        return (!reasons.is_empty())
            .then(|| format!("some kernels were not covered ({})", reasons.join(", ")));
    };
    let recorded: f64 = program
        .kernels
        .iter()
        .filter_map(|kernel| kernel.share)
        .sum();
    reasons.extend((recorded < 1.0 - 1e-9).then(|| "some not recorded".to_owned()));
    let parts = [
        (unchanged > 0.0)
            .then(|| format!("{} of the time had nothing to change", percent(unchanged))),
        (!reasons.is_empty()).then(|| {
            format!(
                "{} of the time was not covered (kernels: {})",
                percent(uncovered),
                reasons.join(", ")
            )
        }),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", and "))
        .filter(|words| !words.is_empty())
}

fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn percent(share: f64) -> String {
    match 100.0 * share {
        tiny if 0.0 < tiny && tiny < 0.05 => "under 0.1%".into(),
        percent => format!("{percent:.1}%"),
    }
}

impl std::fmt::Display for TimeChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The interval is rounded outwards, so that it never claims more than was measured.
        let (low, high) = (
            (100.0 * self.interval[0]).floor(),
            (100.0 * self.interval[1]).ceil(),
        );
        let [estimate, low, high] =
            [(100.0 * self.estimate).round(), low, high].map(|hundredths| hundredths / 100.0 + 0.0);
        write!(
            f,
            "{estimate:+.2}% (97% interval {low:+.2}% to {high:+.2}%)"
        )
    }
}
