//! The section for one experiment, or for all the cases of one sweep.

use std::collections::HashMap;

use flipper_base::text::count;
use flipper_core::Verdict;
use flipper_core::judge::MutantResult;
use maud::{Markup, html};

use super::files::Plots;
use super::outline::{Attention, Group, Original, tally};
use super::plot::{effects, histogram, sweep};
use super::samples::Of;
use super::{Report, masks, mutant, program, setup, text};

/// How many mutations the table lists, and how many of them before it folds.
const MUTATIONS: usize = 256;
const UNFOLDED_MUTATIONS: usize = 12;

pub fn section(report: &Report<'_>, group: &Group<'_>, plots: &mut Plots) -> Markup {
    let (results, number) = (report.results, group.cases.start);
    let cases = results
        .experiments
        .get(group.cases.clone())
        .unwrap_or_default();
    let ran = group.mutants.iter();
    let ran = ran.filter(|m| m.verdict != Verdict::Skipped).count();
    let summarised = ran > effects::ROWS || ran > group.detailed.len() || cases.len() > 1;
    let sweeps = sweep::figures(report, number, cases);
    // A sweep with no plot has nothing but its table to show.
    let tabled = cases.len() == 1
        || (sweeps.is_empty() && ran == 0)
        || cases.iter().any(|it| it.void.is_some());
    html! {
        div.plots { @for (name, figure) in &sweeps {
            (plots.add_figure(&format!("sweep-{number}-{name}"), figure))
        } }
        @if let Some(figure) = effects::overview(results, group) {
            (plots.add_figure(&format!("overview-{number}"), &figure))
        }
        @if let Some(figure) = effects::forest(results, group) {
            (plots.add_figure(&format!("effects-{number}"), &figure))
        }
        @if summarised && ran > 0 {
            h3 { "Mutations" }
            (mutations(group.mutants.iter().copied()))
        }
        @if ran > 0 {
            h3 { "Mutants" }
            @for result in &group.detailed { (mutant::details(report, result, plots)) }
            (text::rest(ran, group.detailed.len(), "verdicts.json"))
        }
        @if !(summarised && ran > 0) && ran < group.mutants.len() {
            h3 { "Skipped" }
            (mutations(group.mutants.iter().copied().filter(|m| m.verdict == Verdict::Skipped)))
        }
        h3 { "The original" }
        @if let Some((planned, result)) = report.plan.workload.as_ref().zip(results.workload.as_ref()) {
            (program::original(planned, result))
        } @else {
            details open[tabled] {
                summary { "Time, controls and lane masks" }
                (setup::cases(report, group))
                (original(report, number, plots))
            }
            details {
                summary { "Kernel, arguments and experiment file" }
                (setup::experiment(report, number))
            }
        }
    }
}

/// One row for each mutation, with its mutants' verdicts.
fn mutations<'a>(mutants: impl Iterator<Item = &'a MutantResult>) -> Markup {
    let mut by_name: HashMap<&str, Vec<&MutantResult>> = HashMap::new();
    for mutant in mutants {
        by_name.entry(&mutant.mutation).or_default().push(mutant);
    }
    let mut rows: Vec<_> = by_name.into_values().collect();
    rows.sort_by_cached_key(|own| (own.iter().map(|m| Attention::of(m)).min(), own[0].id));
    let row = |own: &[&MutantResult]| {
        let contradicted = own.iter().filter(|m| m.met == Some(false)).count();
        html! { tr {
            td { (own[0].mutation) }
            td { (text::counts(&tally(own.iter().copied()))) }
            td.aside {
                @if own[0].verdict == Verdict::Skipped { (own[0].reason) }
                @else if let Some(expected) = own[0].expect { "expected " (expected.name()) }
                @if contradicted > 0 { " " b.bad { (contradicted) " contradicted" } }
            }
        } }
    };
    let listed = &rows[..rows.len().min(MUTATIONS)];
    let (first, folded) = listed.split_at(listed.len().min(UNFOLDED_MUTATIONS));
    html! {
        table.cards { @for own in first { (row(own)) } }
        @if !folded.is_empty() {
            details {
                summary { (count(rows.len() - first.len(), "other mutation")) }
                table.cards { @for own in folded { (row(own)) } }
                (text::rest(rows.len(), MUTATIONS, "verdicts.json"))
            }
        }
    }
}

/// Pictures of one experiment's original.
fn original(report: &Report<'_>, index: usize, plots: &mut Plots) -> Markup {
    let experiment = &Original::of(report.results, index);
    let source = text::source(report.results, experiment);
    let unit = report.plan.experiments[index].unit();
    let mut draw = |of, name: &str, title: &str, other| {
        let title = &format!("{}: {}", experiment.title(), title.to_lowercase());
        let times = report.samples.times.get(&of)?;
        let figure = histogram::figure(title, ["original", other], times, unit, &source)?;
        Some(plots.add(&format!("{name}-{index}"), &figure))
    };
    let first = draw(
        Of::Quiet(index),
        "quiet",
        "The original against itself",
        "original again",
    )
    .or_else(|| draw(Of::Baseline(index), "baseline", "The original", ""));
    let planted = draw(
        Of::Planted(index),
        "planted",
        experiment.plant_name(),
        "planted",
    );
    let masks = masks::original(report, index, plots);
    html! {
        @if !experiment.case.is_empty() && (first.is_some() || !masks.0.is_empty()) {
            p.aside { "These pictures are of " (experiment.title()) "." }
        }
        div.plots { @for figure in [first, planted].into_iter().flatten() { (figure) } }
        (masks)
    }
}
