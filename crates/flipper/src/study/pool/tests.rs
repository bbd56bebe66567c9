//! What a pool would say of Blackwell GPUs, from made-up bundles.

use flipper_core::Verdict;
use flipper_core::claims::ClaimStatus::{self, Differs, Holds, NotTestable};
use flipper_core::claims::HEADLINE;
use flipper_core::claims::Scorecard;
use flipper_core::plan::Rules;
use flipper_core::pool::{Ground, Judged, Member, MemberKind, PooledMutant, Shift};
use flipper_report::document::Tone;

use super::*;

fn entry(architecture: &str, headline: ClaimStatus) -> PoolEntry {
    let mut scorecard = Scorecard::untested("");
    let mut claims = scorecard.claims.iter_mut();
    claims.find(|claim| claim.id == HEADLINE).unwrap().status = headline;
    let member = Member {
        number: 0,
        bundle: "made up".into(),
        kind: MemberKind::Replication,
        ground: Ground::Hardware,
        gpu: "made up".into(),
        architecture: architecture.into(),
        has_classes: !["sm_80", "sm_90"].contains(&architecture),
        cards: Vec::new(),
        driver: None,
        time: None,
        flipper: String::new(),
        rules: Some(Rules::CURRENT),
        experiments: Vec::new(),
        voids: 0,
        search: None,
        notes: Vec::new(),
    };
    PoolEntry {
        member,
        scorecard,
        partial: Default::default(),
        mutants: Vec::new(),
    }
}

fn pooled(entries: impl IntoIterator<Item = PoolEntry>) -> Pool {
    let numbered = entries.into_iter().zip(1..).map(|(mut entry, number)| {
        entry.member.number = number;
        for (_, mutant) in &mut entry.mutants {
            mutant.results[0].number = number;
        }
        entry
    });
    Pool::join(numbered.collect())
}

#[track_caller]
fn says(entries: impl IntoIterator<Item = PoolEntry>, tone: Tone, outcome: &str) {
    let summary = flipper_report::pool::document(&pooled(entries)).summary;
    assert_eq!(summary.outcome, outcome);
    assert!(summary.tone == tone, "{outcome}");
}

#[test]
fn only_a_whole_test_on_blackwell_by_todays_rules_is_green() {
    let holding = |change: fn(&mut PoolEntry)| {
        let mut entry = entry("sm_120", Holds);
        change(&mut entry);
        [entry]
    };
    says(
        holding(|_| {}),
        Tone::Same,
        "The study's main claim holds on sm_120.",
    );
    let limit = flipper_report::pool::document(&pooled(holding(|_| {})))
        .summary
        .limit;
    assert!(limit.contains("On sm_120, 5 of the 5 things"), "{limit}");
    let weakly = "The study's main claim holds only in part or by old rules on sm_120.";
    says(
        holding(|entry| entry.member.rules = Some(Rules::FIRST)),
        Tone::Open,
        weakly,
    );
    says(
        holding(|entry| entry.partial = [HEADLINE.into()].into()),
        Tone::Open,
        weakly,
    );
    let none = "No Blackwell result exists yet, so the study's main claim is untested.";
    says(
        holding(|entry| entry.member.ground = Ground::StandIn),
        Tone::Open,
        none,
    );
    says(
        holding(|entry| entry.member.ground = Ground::Model),
        Tone::Open,
        none,
    );
    says([entry("sm_90", Holds)], Tone::Open, none);
    says(
        [entry("sm_100", NotTestable)],
        Tone::Open,
        "The study's main claim is not settled on sm_100.",
    );
}

#[test]
fn architectures_stay_apart_and_no_majority_hides_a_dissenter() {
    let apart = || [entry("sm_100", Holds), entry("sm_120", Differs)];
    let outcome = "The study's main claim holds on sm_100, and is contradicted on sm_120.";
    says(apart(), Tone::Changed, outcome);
    assert!(pooled(apart()).disagreements[0].across_architectures);

    let within = || [Holds, Holds, Differs].map(|status| entry("sm_120", status));
    says(
        within(),
        Tone::Changed,
        "The study's main claim is disputed on sm_120.",
    );
    let disagreement = &pooled(within()).disagreements[0];
    assert!(!disagreement.across_architectures);
    assert_eq!(disagreement.sides[1].bundles, [3]);
}

#[test]
fn a_spread_takes_each_card_once_and_one_architecture() {
    let timed = |(architecture, card, estimate): (&str, &str, f64)| {
        let mut entry = entry(architecture, NotTestable);
        let shift = Shift {
            estimate,
            interval: [estimate; 2],
            margin: 5.0,
            unit: "cycles".into(),
        };
        let judged = Judged {
            number: 0,
            mutant: 0,
            verdict: [Verdict::NoEffect, Verdict::Effect][usize::from(estimate > 5.0)],
            shift: Some(shift),
        };
        let mutant = PooledMutant {
            architecture: architecture.into(),
            experiment: String::new(),
            title: String::new(),
            name: String::new(),
            is_negative_control: false,
            is_positive_control: false,
            results: vec![judged],
        };
        (entry.member.cards, entry.mutants) = (vec![card.into()], vec![(String::new(), mutant)]);
        entry
    };
    let runs = [
        ("sm_90", "a", 1.0),
        ("sm_90", "a", 3.0),
        ("sm_90", "b", 9.0),
        ("sm_80", "c", 99.0),
    ];
    let pool = pooled(runs.map(timed));
    let spreads = Vec::from_iter(pool.spread.iter().map(|spread| (spread.low, spread.high)));
    assert_eq!(spreads, [(2.0, 9.0)]);
    let sides = pool.disagreements.iter().flat_map(|dispute| &dispute.sides);
    let sides = Vec::from_iter(sides.map(|side| (&side.status[..], &side.bundles[..])));
    assert_eq!(
        sides,
        [
            ("effect on sm_90", &[3][..]),
            ("no-effect on sm_90", &[1, 2])
        ]
    );
}
