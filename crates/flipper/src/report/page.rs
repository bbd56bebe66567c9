//! The page's frame, and the order of its parts.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::files::Plots;
use super::scorecard::Scorecard;
use super::{Report, conclusion, group, outline, samples, setup, text};
use crate::types::text::count;

/// Even if some text did become markup, the browser would run and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn page(report: &Report<'_>, scorecard: Option<&Scorecard>, plots: &mut Plots) -> Markup {
    let (results, groups) = (report.results, &report.groups);
    let name = |group: &outline::Group<'_>| &results.experiments[group.cases.start].name;
    let title = match &groups[..] {
        [only] => text::clip(name(only), 200),
        _ => count(groups.len(), "experiment"),
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · flipper report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p.aside {
                        b { "flipper report" } " · " (text::place(results))
                        @if let Some(environment) = &results.environment {
                            " · " (environment.time)
                        }
                    }
                    h1 { (title) }
                }
                main {
                    (conclusion::section(results, groups))
                    @if let Some(scorecard) = scorecard { (scorecard) }
                    @if groups.len() > 1 {
                        nav {
                            h2 { "Experiments" }
                            table { @for (number, group) in groups.iter().enumerate() {
                                tr {
                                    td { a href={ "#experiment-" (number) } { (name(group)) } }
                                    td { (count(group.cases.len(), "case")) }
                                    td {
                                        (text::counts(&outline::tally(group.mutants.iter().copied())))
                                    }
                                }
                            } }
                        }
                    }
                    @for (number, group) in groups.iter().enumerate() {
                        section id={ "experiment-" (number) } {
                            @if groups.len() > 1 { h2 { (name(group)) } }
                            (group::section(report, group, plots))
                        }
                    }
                    (setup::run(report))
                }
                footer.aside {
                    "Every launch's time is in " a href=(samples::FILE) { (samples::FILE) }
                    ", and the plots are in " code { "plots/" } ". "
                    code { "flipper report" } " works this page out again from "
                    code { "plan.json" } " and " code { "observations.jsonl" } ", with no GPU."
                }
            }
        }
    }
}
