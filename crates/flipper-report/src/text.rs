//! Small pieces of wording and markup that the page's parts share.

use std::collections::BTreeMap;

use flipper_core::Verdict;
use flipper_core::judge::Results;
use flipper_core::judge::record::Environment;
use flipper_core::plan::Backend;
use maud::{Markup, html};

use super::outline::Original;

pub use crate::document::Tone;

impl Tone {
    pub fn chip(self, text: &str) -> Markup {
        html! { span.chip style={ "color:" (self.colour()) } { (text) } }
    }
}

pub fn verdict(verdict: Verdict) -> Markup {
    Tone::of(verdict).chip(verdict.name())
}

pub fn counts(counts: &BTreeMap<Verdict, usize>) -> Markup {
    html! {
        @for (&verdict, number) in counts {
            (Tone::of(verdict).chip(&format!("{number} {}", verdict.name()))) " "
        }
    }
}

/// A sentence whose backquoted parts are set as code.
pub fn prose(text: &str) -> Markup {
    let paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index.is_multiple_of(2) { (part) } @else { code { (part) } }
            }
        } @else { (text) }
    }
}

/// At most `length` characters on one line, all of which XML allows.
pub fn clip(text: &str, length: usize) -> String {
    let allowed = |c: char| match c {
        '\u{fffe}' | '\u{ffff}' => ' ',
        _ if c.is_control() => ' ',
        _ => c,
    };
    let cut = text.chars().nth(length).is_some();
    let kept = text.chars().take(length - usize::from(cut));
    kept.map(allowed).chain(cut.then_some('…')).collect()
}

/// Such as `a, b and c`.
pub fn and(parts: &[String]) -> String {
    match parts {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => parts.concat(),
    }
}

/// Where and when the results were made.
pub fn subject(results: &Results) -> String {
    match &results.environment {
        Some(environment) => format!("{}, {}", place(results), environment.time),
        None => place(results),
    }
}

/// Where the results come from.
pub fn place(results: &Results) -> String {
    match (&results.environment, results.backend) {
        (Some(environment), _) => machine(environment),
        (None, Backend::Model) => "CPU model: predictions, not hardware results".into(),
        (None, Backend::Gpu) => "No GPU was recorded".into(),
    }
}

/// The line under a plot, so that one taken from the page still says where it is from.
pub fn source(results: &Results, original: &Original<'_>) -> String {
    let void = original.void.map_or("", |_| "VOID RUN. ");
    format!("{void}{}; {} code", place(results), original.target)
}

/// Says how many of `all` are left out, if any, and where they are.
pub fn rest(all: usize, shown: usize, file: &str) -> Markup {
    html! { @if all > shown { p.aside { (all - shown) " more in " code { (file) } "." } } }
}

/// The GPU and its driver.
pub fn machine(environment: &Environment) -> String {
    let device = &environment.device;
    let release = environment
        .telemetry
        .as_ref()
        .map_or("of unknown release", |t| &t.driver_release);
    format!("{} (sm_{}), driver {release}", device.name, device.sm)
}
