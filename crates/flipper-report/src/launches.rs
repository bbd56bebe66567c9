//! A run of many recorded launches, as one table.

use flipper_base::text::amount;
use flipper_code::names::short;
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, Results, replay};

use super::outline::tally;
use super::section::{Row, Section, Table};

pub const COLUMNS: [&str; 8] = [
    "time", "kernel", "ns", "barriers", "ran", "split", "verdicts", "why",
];
const LEGEND: &str = "`time` is the kernel's share of all kernels' time in the program, and `ns` what this \
    launch takes on its own. Of the convergence `barriers` that were changed, so many `ran`, and so many met \
    a `split` warp. A barrier that met none had no work to do, so it cannot show that a change has no effect.";

pub fn share(share: Option<f64>) -> String {
    share.map_or(String::new(), |it| format!("{:.1}%", 100.0 * it))
}

/// A row for each recorded launch that has mutants, by its share of the time.
/// `None` if the run has fewer than two recorded launches.
pub fn rows(results: &Results) -> Option<Vec<[String; 8]>> {
    let all = results.experiments.iter().enumerate();
    let mut recorded = Vec::from_iter(
        all.filter_map(|(index, it)| Some((index, it, it.recorded.as_ref()?.share))),
    );
    recorded.sort_by(|a, b| b.2.unwrap_or(0.0).total_cmp(&a.2.unwrap_or(0.0)));
    let rows = recorded
        .iter()
        .filter_map(|&(index, experiment, its_share)| {
            let own = Vec::from_iter(results.mutants.iter().filter(|it| it.experiment == index));
            let verdicts =
                tally(own.iter().copied())
                    .into_iter()
                    .map(|(verdict, number)| match own.len() {
                        1 => verdict.name().to_owned(),
                        _ => format!("{number} {}", verdict.name()),
                    });
            let barriers = replay::barriers(results, index);
            let seen = |number: usize| {
                String::from_iter((barriers.unknown < barriers.total).then(|| number.to_string()))
            };
            let row = [
                share(its_share),
                short(&experiment.kernel),
                experiment.time.map(amount).unwrap_or_default(),
                barriers.total.to_string(),
                seen(barriers.ran),
                seen(barriers.met_split),
                Vec::from_iter(verdicts).join(", "),
                own.iter().find_map(|it| lack(it)).unwrap_or_default(),
            ];
            (!own.is_empty()).then_some(row)
        });
    (recorded.len() > 1).then(|| rows.collect())
}

/// In a few words, why a mutant was left open.
fn lack(mutant: &MutantResult) -> Option<String> {
    if mutant.verdict == Verdict::Withheld {
        return Some("it might not end".into());
    }
    let evidence = mutant
        .evidence
        .as_ref()
        .filter(|_| mutant.verdict == Verdict::Inconclusive)?;
    let missing = Vec::from_iter(evidence.missing().map(|(kind, _)| kind.to_string()));
    (!missing.is_empty()).then(|| format!("not shown {}", missing.join(", ")))
}

pub fn section(results: &Results) -> Option<Section> {
    let rows = rows(results)?.into_iter().map(Row::of);
    let table = Table::new(&COLUMNS, rows);
    Some(
        Section::new("launches", "Recorded launches, by share of GPU time", table).saying([LEGEND]),
    )
}
