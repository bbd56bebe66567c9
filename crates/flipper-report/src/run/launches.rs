//! A run of recorded launches: the answer for their program, and one table.

use flipper_base::error::Exit;
use flipper_base::text::{amount, count};
use flipper_code::names::short;
use flipper_core::Verdict;
use flipper_core::judge::program::{KernelStanding, Lack, ProgramResult};
use flipper_core::judge::{MutantResult, replay};
use flipper_core::plan::Depth;

use super::RunReport;
use super::outline::counts;
use crate::document::{Item, Level, Row, Section, Summary, Table, Text, Tone};

const COLUMNS: [&str; 7] = [
    "Share", "Kernel", "Time, ns", "Barriers", "Ran", "Split", "Result",
];
const LEGEND: &str = "The share is of all kernels' time in the program, and the time is what this launch \
    takes on its own. Of the convergence barriers that were changed, so many ran, and at so many a warp \
    was split. A barrier that met no split warp is idle: it had no work to do, so it cannot show that a change has no effect.";

pub fn share(share: Option<f64>) -> String {
    share.map_or(String::new(), |share| format!("{:.1}%", 100.0 * share))
}

/// A row for each recorded launch that has mutants, by its share of the time. `None` if the run has
/// fewer than two recorded launches.
pub fn section(run: &RunReport<'_>) -> Option<Section> {
    let experiments = &run.results.experiments;
    let share_of = |index: usize| experiments[index].recorded.as_ref()?.share;
    let mut recorded = Vec::from_iter(
        (0..experiments.len()).filter(|&index| experiments[index].recorded.is_some()),
    );
    recorded.sort_by(|&one, &other| {
        share_of(other)
            .unwrap_or(0.0)
            .total_cmp(&share_of(one).unwrap_or(0.0))
    });
    let row = |&index: &usize| {
        let group = run.group_of(index);
        let own = run.groups[group].mutants.iter().copied();
        let own = Vec::from_iter(own.filter(|mutant| mutant.experiment == index));
        let barriers = replay::barriers(run.results, index);
        let if_known = |number: usize| match barriers.unknown < barriers.total {
            true => number.to_string().into(),
            false => Text::default(),
        };
        let lack = own
            .iter()
            .find_map(|mutant| lack(mutant))
            .unwrap_or_default();
        let kernel = Text::literal(short(&experiments[index].kernel));
        let row = Row::of([
            share(share_of(index)).into(),
            Text::link(format!("#experiment-{group}"), kernel),
            experiments[index]
                .time
                .map(amount)
                .unwrap_or_default()
                .into(),
            barriers.total.to_string().into(),
            if_known(barriers.ran),
            if_known(barriers.met_split),
            match &run.results.program {
                Some(program) => standing(program, index).with_detail(counts(own.iter().copied())),
                None => counts(own.iter().copied()).with_detail(lack),
            },
        ]);
        (!own.is_empty()).then_some(row)
    };
    let section =
        Section::new("launches", "Recorded launches, by share of GPU time").level(Level::Brief);
    let table = Table::new(&COLUMNS, recorded.iter().filter_map(row));
    (recorded.len() > 1 || run.results.program.is_some()).then(|| section.table(table).note(LEGEND))
}

fn standing(program: &ProgramResult, index: usize) -> Text {
    let (tone, words) = match program.kernels[index].standing {
        KernelStanding::Unchanged => (Tone::Plain, "unchanged".into()),
        KernelStanding::Idle => (Tone::Plain, "idle".into()),
        KernelStanding::Same => (Tone::Plain, "no difference seen".into()),
        KernelStanding::TimeDiffers => (Tone::Changed, "time differs".into()),
        KernelStanding::ResultsDiffer => (Tone::Changed, "results differ".into()),
        KernelStanding::NotCovered(lack) => (Tone::Open, format!("not covered: {lack}")),
    };
    Text::status(tone, words)
}

/// Makes the summary of a whole capture's run speak of the program, and not of each mutant.
pub fn lead_with_answer(run: &RunReport<'_>, summary: &mut Summary) {
    let Some(program) = &run.results.program else {
        return;
    };
    let item = |tone, status: &str, index: usize, detail: &str| Item {
        tone,
        status: status.into(),
        name: program.kernels[index].name.clone(),
        detail: crate::words::clip(detail, 400).to_string(),
        link: Some(format!("#experiment-{}", run.group_of(index))),
    };
    let mut attention = Vec::new();
    for (index, kernel) in program.kernels.iter().enumerate() {
        if kernel.standing.lack() == Some(Lack::ReplayDiffers) {
            let why = run.results.experiments[index].void.as_deref();
            attention.push(item(Tone::Bad, "void", index, why.unwrap_or_default()));
        }
    }
    for mutant in run.mutants() {
        let is_void = run.original_of(mutant).void.is_some();
        let is_finding = mutant.outcome.differs() || mutant.outcome.ever_differed() || mutant.race;
        let tone = match mutant.met {
            Some(false) => Tone::Bad,
            // That a barrier is needed, or costs time, is the answer that was asked for.
            None if is_finding && !is_void && mutant.sync.is_none() => Tone::Changed,
            _ => continue,
        };
        attention.push(item(
            tone,
            mutant.verdict.name(),
            mutant.experiment,
            &mutant.reason,
        ));
    }
    let is_brief = |index: &usize| {
        let depth = run.plan.allotment(*index).map(|allotment| allotment.depth);
        depth == Some(Depth::Brief) && program.kernels[*index].standing == KernelStanding::Same
    };
    let nulls = run
        .mutants()
        .filter(|mutant| mutant.bound.is_some())
        .count();
    summary.totals.clear();
    if program.answers.is_none() {
        summary.totals.push(format!(
            "{} had all the evidence for `no-effect`.",
            count(nulls, "mutant")
        ));
        let brief = (0..program.kernels.len()).filter(is_brief).count();
        summary.totals.extend((brief > 0).then(|| {
            format!(
                "A larger `--budget` would seek it in {} more.",
                count(brief, "kernel")
            )
        }));
    }
    let calm = match run.results.exit {
        Exit::Done => Tone::Plain,
        Exit::Void | Exit::Contradicted => Tone::Bad,
        _ => Tone::Open,
    };
    summary.tone = attention.iter().map(|item| item.tone).fold(calm, Tone::max);
    summary.title = format!(
        "A captured program, with {}",
        count(program.kernels.len(), "recorded kernel")
    );
    summary.outcome = format!("{}{}", run.unfinished_warning(), program.sentence);
    summary.attention = attention;
}

/// In a few words, why a mutant was left open.
fn lack(mutant: &MutantResult) -> Option<String> {
    match mutant.verdict {
        Verdict::Withheld => Some("it might not end".into()),
        Verdict::Inconclusive => super::decision::missing(mutant),
        _ => None,
    }
}
