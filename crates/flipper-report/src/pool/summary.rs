//! A pool's first screen.

use std::collections::BTreeSet;

use flipper_base::text::count;
use flipper_core::claims::{Author, ClaimStatus, HEADLINE, Needs};
use flipper_core::pool::{
    Chip, ClaimStanding, Ground, HistoryStep, Member, Pool, Question, Settlement,
};

use super::mark;
use super::questions::anchor;
use super::sections::{change_tone, search_status, sides};
use crate::document::{Item, Summary, Tone};
use crate::words::{and, counted, grouped};

const QUESTION: &str = "Do the claims of arXiv 2607.23402 hold on other people's GPUs? Its main claim is that \
    on Blackwell, flipping the class of a convergence barrier (two bits of machine code) has no effect at run time.";

pub fn summary(pool: &Pool) -> Summary {
    let MainClaim { tone, words } = main_claim(pool);
    let attention = attention(pool);
    let is_calm = attention.iter().all(|item| item.tone < Tone::Changed);
    let mut limits = limits(pool);
    Summary {
        title: "Warp divergence from Pascal to Blackwell: pooled replications".into(),
        question: QUESTION.into(),
        subject: subject(pool),
        outcome: Vec::from_iter([words].into_iter().chain(tally(pool, Author::Study))).join(" "),
        tone: if tone == Tone::Same && !is_calm {
            Tone::Open
        } else {
            tone
        },
        limit: limits.remove(0),
        attention,
        totals: Vec::from_iter(tally(pool, Author::Flipper)),
        other_limits: limits,
        next: Vec::new(),
    }
}

fn on(pool: &Pool, ground: Ground) -> impl Iterator<Item = &Member> {
    pool.bundles
        .iter()
        .filter(move |member| member.ground == ground)
}

fn blackwell(pool: &Pool) -> impl Iterator<Item = &Chip> {
    pool.chips
        .iter()
        .filter(|chip| chip.has_classes && !chip.bundles.is_empty())
}

fn subject(pool: &Pool) -> String {
    let machine = |members: Vec<&Member>| {
        let cards = match BTreeSet::from_iter(members.iter().flat_map(|member| &member.cards)).len()
        {
            0 => String::new(),
            cards => format!(" from {}", count(cards, "card")),
        };
        format!(
            "{}, {}{cards}",
            members[0].machine(),
            count(members.len(), "bundle")
        )
    };
    let machines = grouped(on(pool, Ground::Hardware), |member| member.machine());
    let mut parts = Vec::from_iter(machines.into_iter().map(machine));
    for (ground, name) in [
        (Ground::Model, "the CPU model"),
        (Ground::StandIn, "a stand-in driver"),
    ] {
        let bundles = on(pool, ground).count();
        parts.extend((bundles > 0).then(|| format!("{name}, {}", count(bundles, "bundle"))));
    }
    parts.join("; ")
}

struct MainClaim {
    tone: Tone,
    words: String,
}

/// Green takes, on every Blackwell chip that ran, a whole test by today's rules and none against.
fn main_claim(pool: &Pool) -> MainClaim {
    let claim = pool.claims.iter().find(|claim| claim.id == HEADLINE);
    let is_firm = |&number: &usize| {
        let mut answers = claim.iter().flat_map(|claim| &claim.results);
        !pool.member(number).has_older_rules()
            && answers.any(|answer| answer.number == number && !answer.partial)
    };
    let on_chip = |chip: &Chip| {
        let standings = claim.iter().flat_map(|claim| &claim.standings);
        let own =
            standings.filter(|standing| standing.architecture.as_ref() == Some(&chip.architecture));
        let (tone, words) = match Vec::from_iter(own.flat_map(|standing| &standing.sides))[..] {
            [] => (Tone::Open, "is not settled"),
            [only] if only.status != ClaimStatus::Holds => (Tone::Changed, "is contradicted"),
            [only] if only.bundles.iter().any(is_firm) => (Tone::Same, "holds"),
            [_] => (Tone::Open, "holds only in part or by old rules"),
            _ => (Tone::Changed, "is disputed"),
        };
        (tone, format!("{words} on {}", chip.architecture))
    };
    let (tones, words): (Vec<Tone>, Vec<String>) = blackwell(pool).map(on_chip).unzip();
    MainClaim {
        tone: tones.into_iter().max().unwrap_or(Tone::Open),
        words: match words.is_empty() {
            true => "No Blackwell result exists yet, so the study's main claim is untested.".into(),
            false => format!("The study's main claim {}.", words.join(", and ")),
        },
    }
}

/// One author's other claims, on each architecture and in compiled code. `None` if none is settled.
fn tally(pool: &Pool, author: Author) -> Option<String> {
    let claims = Vec::from_iter(
        pool.claims
            .iter()
            .filter(|claim| claim.id != HEADLINE && claim.author() == author),
    );
    let places = pool
        .chips
        .iter()
        .map(|chip| Some(&chip.architecture))
        .chain([None]);
    let each = places.filter_map(|place| {
        let standings = claims.iter().flat_map(|claim| &claim.standings);
        let own =
            Vec::from_iter(standings.filter(|standing| standing.architecture.as_ref() == place));
        let only = |status: ClaimStatus| {
            let agrees = |standing: &&&ClaimStanding<ClaimStatus>| {
                standing.sides.iter().all(|side| side.status == status)
            };
            own.iter().filter(agrees).count()
        };
        let disputed = own
            .iter()
            .filter(|standing| standing.sides.len() > 1)
            .count();
        let parts = [
            counted(only(ClaimStatus::Holds), "holds", "hold"),
            counted(only(ClaimStatus::Differs), "differs", "differ"),
            counted(disputed, "is disputed", "are disputed"),
        ];
        let place = place.map_or("in compiled code".into(), |architecture| {
            format!("on {architecture}")
        });
        (!own.is_empty()).then(|| format!("{} {place}", and(parts.into_iter().flatten())))
    });
    let each = Vec::from_iter(each).join("; ");
    let whose = match author {
        Author::Study => format!("its {}", count(claims.len(), "other claim")),
        Author::Flipper => format!("flipper's own {}", count(claims.len(), "claim")),
    };
    (!each.is_empty()).then(|| format!("Of {whose}, {each}."))
}

/// The main one first.
fn limits(pool: &Pool) -> Vec<String> {
    let mut main = String::from(match blackwell(pool).next() {
        None => {
            "Only a Blackwell GPU has barrier classes. Flips on an earlier GPU only test the method, and \
             the CPU model only predicts, so neither counts toward the main claim."
        }
        Some(_) => {
            "A result holds for its own architecture only, and \"no effect\" means no change beyond that run's margin."
        }
    });
    for Chip { architecture, .. } in blackwell(pool) {
        let is_here =
            |standing: &ClaimStanding<_>| standing.architecture.as_ref() == Some(architecture);
        let open = pool
            .meanings
            .iter()
            .filter(|meaning| !meaning.standings.iter().any(is_here));
        if let open @ 1.. = open.count() {
            let all = pool.meanings.len();
            main += &format!(
                " On {architecture}, {open} of the {all} things that a class might mean went untested."
            );
        }
    }
    let mut limits = vec![main];
    let unrun = pool.chips.iter().filter(|chip| chip.bundles.is_empty());
    let unrun = and(unrun.map(|chip| &chip.architecture));
    limits.extend((!unrun.is_empty()).then(|| format!("This pool has no result from {unrun}.")));
    limits.push(
        "Each bundle was checked and judged again from its samples. That finds damage, and cannot \
         prove who ran it or on what."
            .into(),
    );
    limits
}

fn item(tone: Tone, status: &str, name: String, detail: String, id: &str) -> Item {
    let (status, link) = (status.into(), Some(format!("#{id}")));
    Item {
        tone,
        status,
        name,
        detail,
        link,
    }
}

fn attention(pool: &Pool) -> Vec<Item> {
    let mut items = Vec::from_iter(
        pool.meanings
            .iter()
            .filter_map(|meaning| against(pool, meaning, "")),
    );
    let mut claims = Vec::from_iter(&pool.claims);
    claims.sort_by_key(|claim| (claim.needs != Needs::Blackwell, claim.needs != Needs::Gpu));
    items.extend(claims.into_iter().filter_map(|claim| match claim.author() {
        Author::Study => against(pool, claim, "The study's claim: "),
        Author::Flipper => against(pool, claim, "flipper's own claim: "),
    }));
    let of_mutants = pool
        .disagreements
        .iter()
        .filter(|dispute| dispute.id.is_none());
    items.extend(of_mutants.map(|dispute| {
        item(
            Tone::Changed,
            "disputed",
            dispute.subject.clone(),
            sides(pool, dispute),
            "disagreements",
        )
    }));
    let audits = pool.histories.iter().flat_map(|history| &history.audits);
    for audit in
        audits.filter(|audit| ![HistoryStep::First, HistoryStep::NoDrift].contains(&audit.change))
    {
        let name = format!("Audit {}", mark(pool.member(audit.number)));
        items.push(item(
            change_tone(audit.change),
            &audit.change.to_string(),
            name,
            audit.summary.clone(),
            "audits",
        ));
    }
    items.extend(pool.bundles.iter().flat_map(of_member));
    items
}

fn of_member(member: &Member) -> Vec<Item> {
    let (name, row) = (
        format!("#{}, {}", member.number, member.bundle),
        format!("bundle-{}", member.number),
    );
    let mut items = Vec::new();
    if let Some(search) = member
        .search
        .as_ref()
        .filter(|search| !search.findings.is_empty())
    {
        let (tone, status) = search_status(search, member.ground);
        items.push(item(
            tone,
            status,
            name.clone(),
            search.summary.clone(),
            "searches",
        ));
    }
    if member.voids > 0 {
        let detail = format!(
            "The original or a control failed in {}.",
            count(member.voids, "case")
        );
        items.push(item(Tone::Bad, "void", name.clone(), detail, &row));
    }
    if member.has_older_rules() {
        let detail = format!(
            "Judged by the rules of release {}, which miss more.",
            member.flipper
        );
        items.push(item(Tone::Open, "old rules", name, detail, &row));
    }
    items
}

/// An item for a question on which some bundle goes against the claim.
fn against<S: Settlement>(pool: &Pool, question: &Question<S>, whose: &str) -> Option<Item> {
    let [_, against] = S::SETTLED;
    let first = question
        .results
        .iter()
        .find(|answer| answer.status == against)?;
    let dispute = pool
        .disagreements
        .iter()
        .find(|dispute| dispute.id.as_ref() == Some(&question.id));
    let (status, detail) = match dispute {
        Some(dispute) if dispute.across_architectures => ("varies".into(), sides(pool, dispute)),
        Some(dispute) => ("disputed".into(), sides(pool, dispute)),
        None if first.ours.is_empty() => (against.to_string(), first.note.clone()),
        None => (against.to_string(), first.ours.clone()),
    };
    let name = format!("{whose}{}", question.statement);
    Some(item(
        Tone::Changed,
        &status,
        name,
        detail,
        &anchor(question),
    ))
}
