//! The parts of a run's page, in order.

use flipper_base::text::count;
use maud::{Markup, html};

use super::files::Plots;
use super::outline::{Group, Original, tally};
use super::{Report, group, setup, text};

pub fn parts(report: &Report<'_>, plots: &mut Plots) -> Markup {
    let groups = &report.groups;
    let name = |group: &Group<'_>| Original::of(report.results, group.cases.start).name;
    html! {
        @if groups.len() > 1 {
            nav {
                h2 { "Experiments" }
                table.cards { @for (number, group) in groups.iter().enumerate() {
                    tr {
                        td { a href={ "#experiment-" (number) } { (name(group)) } }
                        td { (count(group.cases.len(), "case")) }
                        td { (text::counts(&tally(group.mutants.iter().copied()))) }
                    }
                } }
            }
        }
        @for (number, group) in groups.iter().enumerate() {
            section id={ "experiment-" (number) } {
                h2 { (name(group)) }
                (group::section(report, group, plots))
            }
        }
        (setup::run(report))
    }
}
