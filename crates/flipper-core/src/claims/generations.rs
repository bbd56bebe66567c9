//! The study's claims about how compiled code changed, held against a census.

use std::cmp::Reverse;
use std::ops::Range;

use flipper_code::features::Feature;

use super::table::CodeChange;
use super::{Claim, ClaimStatus, Counted};

/// Chips with convergence barriers, before Blackwell and from it on.
const EARLIER: Range<u16> = 70..100;
const BLACKWELL: Range<u16> = 100..u16::MAX;
const AMPERE: Range<u16> = 80..89;
const HOPPER: Range<u16> = 90..100;

pub fn test(change: CodeChange, claim: Claim, census: &Counted) -> Claim {
    let count = |chips, feature| total(census, chips, &[feature]).unwrap_or(0);
    let (claim, note) = match change {
        CodeChange::Classes => (
            novelty(claim, census, &[Feature::Reliable, Feature::Reconvergent]),
            format!(
                "Earlier encodings have no class field. Plain barriers remain: Blackwell code has {}.",
                count(BLACKWELL, Feature::Plain)
            ),
        ),
        CodeChange::UniformBranch => (
            novelty(claim, census, &[Feature::UniformBranches]),
            format!("Of the earlier ones, {} test a uniform predicate.", count(EARLIER, Feature::UniformPredicates)),
        ),
        CodeChange::PartialSync => (
            novelty(claim, census, &[Feature::PartialSyncs]),
            "A mask in a register counts as partial.".into(),
        ),
        CodeChange::LateReconvergence => (
            lateness(claim, census),
            "It holds if Blackwell's share is at most half of Ampere's. A uniform branch counts unless it is marked BRA.U, and the study's method is not known.".into(),
        ),
    };
    let source = match census.libraries.is_empty() {
        true => "flipper's own kernels".into(),
        false => census.libraries.join(", "),
    };
    match claim.status {
        ClaimStatus::NotTestable => {
            claim.note(format!("There is too little to compare in {source}."))
        }
        _ => claim.note(format!("In {source}. {note}")),
    }
}

/// `None` if there is no code for these chips.
fn total(census: &Counted, chips: Range<u16>, features: &[Feature]) -> Option<usize> {
    let targets = census
        .targets
        .iter()
        .filter(|(target, _)| chips.contains(&target.sm));
    let each = targets.map(|(_, counts)| features.iter().map(|&feature| counts.get(feature)).sum());
    each.reduce(|a: usize, b| a + b)
}

fn novelty(claim: Claim, census: &Counted, features: &[Feature]) -> Claim {
    let (Some(earlier), Some(blackwell)) = (
        total(census, EARLIER, features),
        total(census, BLACKWELL, features),
    ) else {
        return claim;
    };
    let holders: Vec<String> = census
        .targets
        .iter()
        .filter(|(target, counts)| {
            EARLIER.contains(&target.sm) && features.iter().any(|&feature| counts.get(feature) > 0)
        })
        .map(|(target, _)| target.to_string())
        .collect();
    let (status, before) = match (earlier, blackwell) {
        (0, 0) => (ClaimStatus::NotTestable, "none before".into()),
        (0, _) => (ClaimStatus::Holds, "none before".into()),
        _ => (
            ClaimStatus::Differs,
            format!("{earlier} in {}", holders.join(", ")),
        ),
    };
    claim
        .found(status, format!("{blackwell} in Blackwell code, {before}"))
        .figure("earlier", earlier as f64)
        .figure("blackwell", blackwell as f64)
}

fn lateness(mut claim: Claim, census: &Counted) -> Claim {
    let mut texts = Vec::new();
    let shares = [
        ("ampere", AMPERE),
        ("hopper", HOPPER),
        ("blackwell", BLACKWELL),
    ]
    .map(|(name, chips)| {
        // The first target with the most functions speaks for its generation.
        let targets = census
            .targets
            .iter()
            .filter(|(target, _)| chips.contains(&target.sm));
        let (target, counts) =
            targets.min_by_key(|(_, counts)| Reverse(counts.get(Feature::Functions)))?;
        let (late, rejoined) = (counts.get(Feature::Late), counts.get(Feature::Rejoined));
        texts.push(format!("{late} of {rejoined} on {target}"));
        claim.figures.insert(name.into(), Some(late as f64));
        (rejoined > 0).then(|| late as f64 / rejoined as f64)
    });
    let status = match shares {
        [Some(ampere), _, Some(blackwell)] if ampere > 0.0 => {
            ClaimStatus::of(blackwell <= ampere / 2.0)
        }
        _ if texts.is_empty() => return claim,
        _ => ClaimStatus::NotTestable,
    };
    claim.found(status, texts.join(", "))
}
