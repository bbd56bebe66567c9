//! One mutant in full: its evidence, its times, its masks and its patched words.

use flipper_base::text::{count, offsets};
use flipper_core::judge::{MutantResult, SiteResult};
use flipper_core::plan::Backend;
use flipper_sass::{Table, Word};
use maud::{Markup, html};

use super::conclusion::is_notable;
use super::files::Plots;
use super::outline::Original;
use super::plot::{bits, histogram};
use super::samples::Of;
use super::text::{self, Tone, prose};
use super::{Report, decision, masks, program};

/// How many of a mutant's sites are drawn, and how many of them before the list folds.
const SITES: usize = 16;
const UNFOLDED: usize = 3;

/// It starts unfolded unless it is a plain null, so that links and prints show its evidence.
pub fn details(report: &Report<'_>, mutant: &MutantResult, plots: &mut Plots) -> Markup {
    let experiment = &Original::of(report.results, mutant.experiment);
    let open = is_notable(report.results, mutant);
    let planned = report.plan.mutants.get(mutant.id);
    let on_gpu = report.results.backend == Backend::Gpu;
    let at: Vec<u32> = mutant.sites.iter().map(|site| site.site.offset).collect();
    let table = experiment.target.parse().ok().and_then(Table::for_target);
    // Nothing measured in a void run is evidence.
    let evidence = mutant
        .evidence
        .as_ref()
        .filter(|_| experiment.void.is_none());
    let times = report.samples.times.get(&Of::Mutant(mutant.id));
    let distribution = times.and_then(|times| {
        histogram::figure(
            &format!("Launch times of mutant {}, {}", mutant.id, mutant.mutation),
            ["original", "mutant"],
            times,
            report.plan.experiments[mutant.experiment].unit(),
            &text::source(report.results, experiment),
        )
    });
    html! {
        details.mutant id={ "mutant-" (mutant.id) } open[open] {
            summary {
                span.name {
                    span.aside { "#" (mutant.id) " " } (mutant.mutation) " "
                    span.aside {
                        @if at.len() > 3 { (count(at.len(), "site")) } @else { (offsets(&at)) }
                        @if let Some(frame) = mutant.sites.first().and_then(|it| it.site.source.0.first()) { " · " (frame) }
                        @if !experiment.case.is_empty() { " · " (experiment.case) }
                    }
                }
                span.why.aside { (text::clip(&mutant.reason, 120)) }
                @if let Some(expected) = mutant.expect.filter(|_| on_gpu && mutant.met != Some(true)) {
                    b.bad { "expected " (expected.name()) }
                }
                (text::verdict(mutant.verdict))
            }
            p { (prose(&mutant.reason)) }
            @if let Some(promise) = &mutant.promise { p { (prose(&promise.detail)) } }
            (decision::render(mutant, experiment))
            div.beside {
                @if let Some(evidence) = evidence {
                    table.evidence.cards { @for (name, piece) in evidence.pieces() {
                        tr {
                            td {
                                @if piece.holds() { (Tone::Same.chip("yes")) }
                                @else { (Tone::Changed.chip("no")) }
                            }
                            th { (name) }
                            td { (prose(&piece.detail)) }
                        }
                    } }
                }
                @if let Some(figure) = &distribution {
                    (plots.add(&format!("mutant-{}", mutant.id), figure))
                }
            }
            @match planned.filter(|_| report.plan.workload.is_some()) {
                Some(planned) => (program::kernels(planned)),
                None => (masks::mutant(report, mutant, plots)),
            }
            (sites(&mutant.sites, table.as_ref()))
            p.aside {
                @if let Some(model) = mutant.model.as_ref().filter(|_| on_gpu) {
                    "The CPU model said " (model.verdict.name()) ": " (prose(&model.reason)) ". "
                }
                @if let Some(why) = planned.and_then(|m| m.assume_terminates.as_ref()) {
                    "Assumed to end, as " (why) ". "
                }
                @if let Some(sha256) = planned.and_then(|m| m.cubin_sha256()) {
                    "SHA-256 " code { (sha256) }
                }
            }
        }
    }
}

fn sites(sites: &[SiteResult], table: Option<&Table>) -> Markup {
    html! {
        @for result in sites.iter().take(UNFOLDED) { (site(result, table)) }
        @if sites.len() > UNFOLDED {
            details {
                summary { (count(sites.len() - UNFOLDED, "other site")) }
                @for result in sites.iter().take(SITES).skip(UNFOLDED) { (site(result, table)) }
                (text::rest(sites.len(), SITES, "plan.json"))
            }
        }
    }
}

fn site(result: &SiteResult, table: Option<&Table>) -> Markup {
    let site = &result.site;
    let changed = site.before.0 ^ site.after.0;
    let numbers = site.before.differences(site.after);
    let numbers: Vec<String> = numbers.map(|bit| bit.to_string()).collect();
    let fields = table
        .into_iter()
        .flat_map(|table| table.fields(site.before));
    let fields = fields.filter(|field| field.bits.mask() & changed != 0);
    let fields: Vec<&str> = fields.map(|field| field.name).collect();
    let place = result
        .probed
        .as_ref()
        .map_or("in the model", |_| "on the GPU");
    let in_model = result.coverage.as_ref().map(|it| &it.masks);
    let masks = result.probed.as_ref().map(|it| &it.masks).or(in_model);
    let masks: Vec<u32> = masks
        .into_iter()
        .flatten()
        .filter_map(|mask| u32::from_str_radix(mask, 16).ok())
        .collect();
    html! {
        div.site {
            p {
                b { (format!("{:#x}", site.offset)) } ", "
                @if numbers.len() == 1 { "bit " } @else { "bits " } (numbers.join(", "))
                @if !fields.is_empty() { " (" (fields.join(", ")) ")" } ". "
                @if !site.source.is_empty() { (site.source) ". " }
                span.aside { (reach(result)) }
            }
            pre {
                "- " (hex(site.before, changed)) "  " (site.before_text) "\n"
                "+ " (hex(site.after, changed)) "  " (site.after_text)
            }
            (bits::word(site.before, site.after).inline())
            @if !masks.is_empty() { (bits::lanes(&masks, place).inline()) }
        }
    }
}

/// Whether a site ran, and what that rests on.
fn reach(result: &SiteResult) -> String {
    let ran = match (result.ran, result.shown_by) {
        (None, _) => "It is not known to run.",
        (Some(true), Some(Backend::Gpu)) => "It ran on the GPU.",
        (Some(false), Some(Backend::Gpu)) => "It never ran on the GPU.",
        (Some(true), _) => "It ran in the model.",
        (Some(false), _) => "It never ran in the model.",
    };
    let mut text = ran.to_owned();
    if !result.site.timed {
        text += " It is outside the timed code.";
    }
    if let Some(probed) = result.probed.as_ref().filter(|it| it.ran > 0) {
        text += &format!(
            " A probe saw it in {} of {} launches, and without some lanes in {}.",
            probed.ran, probed.launches, probed.split
        );
    } else if let Some(coverage) = result.coverage.as_ref().filter(|c| c.issued > 0) {
        text += &format!(
            " The model issued it {}, {} with the warp split.",
            count(coverage.issued as usize, "time"),
            coverage.split
        );
    }
    if let Some(planted) = result.planted {
        let outcome = planted.showed.map_or("did not show", |_| "showed");
        let delay = count(planted.cycles as usize, "cycle");
        text += &format!(" A delay of {delay} beside it {outcome}.");
    }
    text
}

/// A word in hex, with the digits that hold a changed bit marked.
fn hex(word: Word, changed: u128) -> Markup {
    html! {
        @for (index, digit) in format!("{:032x}", word.0).chars().enumerate() {
            @if (changed >> (124 - 4 * index)) & 0xf == 0 { (digit) } @else { mark { (digit) } }
        }
    }
}
