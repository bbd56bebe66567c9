//! A pool's first screen.

use std::collections::BTreeSet;

use flipper_base::text::count;

use super::questions::anchor;
use super::sections::{change_tone, search_status, sides};
use super::{Change, Chip, Ground, Member, Needs, Pool, Question, Settlement, Standing, mark};
use crate::Tone;
use crate::front::{Front, Item};
use crate::scorecard::{HEADLINE, Status};

pub fn front(pool: &Pool) -> Front {
    let (tone, main) = main_claim(pool);
    let attention = attention(pool);
    let is_calm = attention.iter().all(|it| it.tone < Tone::Changed);
    let mut limits = limits(pool).into_iter();
    Front {
            title: "Warp divergence from Pascal to Blackwell: pooled replications".into(),
            question: "Do the claims of arXiv 2607.23402 hold on other people's GPUs? Its main claim is that on Blackwell, flipping the class of a convergence barrier (two bits of machine code) has no effect at run time.".into(),
            subject: subject(pool),
            outcome: [main].into_iter().chain(other_claims(pool)).collect::<Vec<_>>().join(" "),
            tone: if tone == Tone::Same && !is_calm { Tone::Open } else { tone },
            limit: limits.next().unwrap_or_default(),
            attention,
            foreseen: Vec::new(),
            other_limits: limits.collect(),
        }
}

fn on(pool: &Pool, ground: Ground) -> impl Iterator<Item = &Member> {
    pool.bundles.iter().filter(move |it| it.ground == ground)
}

fn blackwell(pool: &Pool) -> impl Iterator<Item = &Chip> {
    (pool.chips.iter()).filter(|it| it.has_classes && !it.bundles.is_empty())
}

fn subject(pool: &Pool) -> String {
    let machines = BTreeSet::from_iter(on(pool, Ground::Hardware).map(Member::machine));
    let from = |machine: String| {
        let own = || (on(pool, Ground::Hardware)).filter(|it| it.machine() == machine);
        let cards = match BTreeSet::from_iter(own().flat_map(|it| &it.cards)).len() {
            0 => String::new(),
            cards => format!(" from {}", count(cards, "card")),
        };
        format!("{machine}, {}{cards}", count(own().count(), "bundle"))
    };
    let mut parts = Vec::from_iter(machines.into_iter().map(from));
    for (ground, name) in [
        (Ground::Model, "the CPU model"),
        (Ground::StandIn, "a stand-in driver"),
    ] {
        let bundles = on(pool, ground).count();
        parts.extend((bundles > 0).then(|| format!("{name}, {}", count(bundles, "bundle"))));
    }
    parts.join("; ")
}

/// Green takes, on every Blackwell chip that ran, a whole test by today's rules and none against.
fn main_claim(pool: &Pool) -> (Tone, String) {
    let claim = pool.claims.iter().find(|it| it.id == HEADLINE);
    let standing = |chip: &Chip| {
        let standings = claim.iter().flat_map(|it| &it.standings);
        let own = standings.filter(|it| it.architecture.as_ref() == Some(&chip.architecture));
        let sides = Vec::from_iter(own.flat_map(|it| &it.sides));
        let answers = claim.iter().flat_map(|it| &it.results);
        let is_firm = |number: &usize| {
            !pool.member(*number).has_older_rules()
                && answers
                    .clone()
                    .any(|it| it.number == *number && !it.partial)
        };
        let (tone, words) = match sides[..] {
            [] => (Tone::Open, "is not settled"),
            [only] if only.status != Status::Holds => (Tone::Changed, "is contradicted"),
            [only] if only.bundles.iter().any(is_firm) => (Tone::Same, "holds"),
            [_] => (Tone::Open, "holds only in part or by old rules"),
            _ => (Tone::Changed, "is disputed"),
        };
        (tone, format!("{words} on {}", chip.architecture))
    };
    let (tones, words): (Vec<Tone>, Vec<String>) = blackwell(pool).map(standing).unzip();
    match tones.into_iter().max() {
        Some(tone) => (tone, format!("The main claim {}.", words.join(", and "))),
        None => (
            Tone::Open,
            "No Blackwell result exists yet, so the main claim is untested.".into(),
        ),
    }
}

/// A sentence for each architecture, and one for compiled code.
fn other_claims(pool: &Pool) -> impl Iterator<Item = String> {
    let others = pool.claims.iter().filter(|it| it.id != HEADLINE);
    let standings = others.flat_map(|it| &it.standings);
    let chips = pool.chips.iter().map(|it| Some(&it.architecture));
    chips.chain([None]).filter_map(move |place| {
        let own = (standings.clone()).filter(|it| it.architecture.as_ref() == place);
        let with =
            |test: &dyn Fn(&Standing<Status>) -> bool| own.clone().filter(|it| test(it)).count();
        let only = |status| with(&|it| it.sides.iter().all(|side| side.status == status));
        let counts = [
            (only(Status::Holds), ["holds", "hold"]),
            (only(Status::Differs), ["differs", "differ"]),
            (
                with(&|it| it.sides.len() > 1),
                ["is disputed", "are disputed"],
            ),
        ];
        let counts = counts.iter().filter(|it| it.0 > 0);
        let counts = counts.map(|(n, verb)| format!("{n} {}", verb[usize::from(*n > 1)]));
        let place = place.map_or("about compiled code".into(), |it| format!("tested on {it}"));
        let counts = Vec::from_iter(counts).join(" and ");
        (!counts.is_empty()).then(|| format!("Of the other claims {place}, {counts}."))
    })
}

/// The main one first.
fn limits(pool: &Pool) -> Vec<String> {
    let mut limits: Vec<String> = vec![match blackwell(pool).next() {
            None => "Only a Blackwell GPU has barrier classes. Flips on an earlier GPU only test the method, and the CPU model only predicts, so neither counts toward the main claim.".into(),
            Some(_) => "A result holds for its own architecture only, and \"no effect\" means no change beyond that run's margin.".into(),
        }];
    for Chip { architecture, .. } in blackwell(pool) {
        let is_here = |it: &Standing<_>| it.architecture.as_ref() == Some(architecture);
        let open = (pool.meanings.iter()).filter(|it| !it.standings.iter().any(is_here));
        if let open @ 1.. = open.count() {
            limits[0].push_str(&format!(
                    " On {architecture}, {open} of the {} things that a class might mean went untested.",
                    pool.meanings.len()
                ));
        }
    }
    let unrun = pool.chips.iter().filter(|it| it.bundles.is_empty());
    if let unrun @ [_, ..] = &Vec::from_iter(unrun.map(|it| &it.architecture[..]))[..] {
        limits.push(format!("Nobody in this pool has run {}.", unrun.join(", ")));
    }
    limits.push("Each bundle was checked and judged again from its samples. That finds damage, and cannot prove who ran it or on what.".into());
    limits
}

fn attention(pool: &Pool) -> Vec<Item> {
    let item = |tone, status: &str, name: String, detail: String, link: &str| Item {
        tone,
        status: status.into(),
        name,
        detail,
        link: Some(format!("#{link}")),
    };
    let mut items = Vec::from_iter(pool.meanings.iter().filter_map(|it| against(pool, it)));
    let mut claims = Vec::from_iter(&pool.claims);
    claims.sort_by_key(|it| (it.needs != Needs::Blackwell, it.needs != Needs::Gpu));
    items.extend(claims.into_iter().filter_map(|it| against(pool, it)));
    for it in pool.disagreements.iter().filter(|it| it.id.is_none()) {
        let (name, sides) = (it.subject.clone(), sides(pool, it));
        items.push(item(
            Tone::Changed,
            "disputed",
            name,
            sides,
            "disagreements",
        ));
    }
    for audit in pool.histories.iter().flat_map(|it| &it.audits) {
        if ![Change::First, Change::NoDrift].contains(&audit.change) {
            let name = format!("Audit {}", mark(pool.member(audit.number)));
            let (tone, status) = (change_tone(audit.change), audit.change.to_string());
            items.push(item(tone, &status, name, audit.summary.clone(), "audits"));
        }
    }
    for member in &pool.bundles {
        let name = format!("#{}, {}", member.number, member.bundle);
        let link = format!("bundle-{}", member.number);
        let mut add = |tone, status, detail, link| {
            items.push(item(tone, status, name.clone(), detail, link));
        };
        if let Some(search) = member.search.as_ref().filter(|it| !it.findings.is_empty()) {
            let (tone, status) = search_status(search, member.ground);
            add(tone, status, search.summary.clone(), "searches");
        }
        if member.voids > 0 {
            let detail = format!(
                "The original or a control failed in {}.",
                count(member.voids, "case")
            );
            add(Tone::Bad, "void", detail, &link);
        }
        if member.has_older_rules() {
            let detail = format!(
                "Judged by the rules of release {}, which miss more.",
                member.flipper
            );
            add(Tone::Open, "old rules", detail, &link);
        }
    }
    items
}

/// An item for a question on which some bundle goes against the study.
fn against<S: Settlement>(pool: &Pool, question: &Question<S>) -> Option<Item> {
    let [_, against] = S::SETTLED;
    let first = question.results.iter().find(|it| it.status == against)?;
    let mut disputes = pool.disagreements.iter();
    let (status, detail) = match disputes.find(|it| it.id.as_ref() == Some(&question.id)) {
        Some(it) if it.across_architectures => ("varies".into(), sides(pool, it)),
        Some(it) => ("disputed".into(), sides(pool, it)),
        None if first.ours.is_empty() => (against.to_string(), first.note.clone()),
        None => (against.to_string(), first.ours.clone()),
    };
    Some(Item {
        tone: Tone::Changed,
        status,
        name: question.statement.clone(),
        detail,
        link: Some(format!("#{}", anchor(question))),
    })
}
