//! A run of many recorded launches, as one table.

use flipper_base::text::amount;
use flipper_code::names::short;
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, replay};

use super::Run;
use super::outline::counts;
use crate::document::{Level, Row, Section, Table, Text};

const COLUMNS: [&str; 7] = [
    "Share", "Kernel", "Time, ns", "Barriers", "Ran", "Split", "Verdicts",
];
const LEGEND: &str = "The share is of all kernels' time in the program, and the time is what this launch \
    takes on its own. Of the convergence barriers that were changed, so many ran, and at so many a warp \
    was split. A barrier that met no split warp had no work to do, so it cannot show that a change has no effect.";

pub fn share(share: Option<f64>) -> String {
    share.map_or(String::new(), |share| format!("{:.1}%", 100.0 * share))
}

/// A row for each recorded launch that has mutants, by its share of the time. `None` if the run has
/// fewer than two recorded launches.
pub fn section(run: &Run<'_>) -> Option<Section> {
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
            counts(own.iter().copied()).with_detail(lack),
        ]);
        (!own.is_empty()).then_some(row)
    };
    let section =
        Section::new("launches", "Recorded launches, by share of GPU time").level(Level::Brief);
    let table = Table::new(&COLUMNS, recorded.iter().filter_map(row));
    (recorded.len() > 1).then(|| section.table(table).note(LEGEND))
}

/// In a few words, why a mutant was left open.
fn lack(mutant: &MutantResult) -> Option<String> {
    match mutant.verdict {
        Verdict::Withheld => Some("it might not end".into()),
        Verdict::Inconclusive => super::decision::missing(mutant),
        _ => None,
    }
}
