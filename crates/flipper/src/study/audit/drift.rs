//! Comparing two bundles.

use std::collections::BTreeSet;

use flipper_base::error::{Exit, Result};
use flipper_core::drift::{Check, Comparison, Kind, Mixing, Status, pairing};
use strum::VariantArray;

use super::compiler;
use super::reading::{Reading, limits};
use super::record::Arm;
use super::rules::{self, Side, Sides};

pub fn compare(both: [&Reading; 2], mixing: &Mixing) -> Result<Comparison> {
    let mixed = mixing.check(both.map(Reading::origin).each_ref())?;
    let (pairs, mut checks) = pairs(both);
    let compiled = arm_pairs(both, &mut checks);
    let all = || pairs.iter().chain(&compiled);
    let tests = all().filter(|sides| sides[0].is_timed()).count();
    for &sides in all() {
        let subject = sides[0].label();
        let findings = rules::judge(sides, tests)?.into_iter();
        checks.extend(findings.map(|(kind, finding)| finding.of(&subject, kind)));
    }
    checks.extend(compiler::checks(both)?);
    checks.extend(both[1].result_checks());

    let with = |status| {
        checks
            .iter()
            .filter(move |check| check.finding.status == status)
    };
    let drift: BTreeSet<Kind> = with(Status::Drift).filter_map(|check| check.kind).collect();
    let is_open =
        with(Status::Inconclusive).next().is_some() || with(Status::Same).next().is_none();
    // An expectation that the baseline contradicts too is no news.
    let is_contradicted = |sides: &&Sides<'_>| sides.map(Side::contradicts) == [false, true];
    let contradicted = pairs.iter().filter(is_contradicted);
    let contradicted: Vec<String> = contradicted.map(|[_, side]| side.label()).collect();
    let lacks_control = both.map(|reading| reading.results.exit == Exit::Void);
    // A run is void when a recorded launch computes something else, but here that is the finding.
    let is_void = |sides: &Sides<'_>| {
        rules::lost_replay(*sides).is_none() && sides.iter().any(|it| it.void().is_some())
    };
    let exit = if pairs.iter().any(is_void) {
        Exit::Void
    } else if !drift.is_empty() {
        Exit::Contradicted
    } else if lacks_control[1] || (lacks_control[0] && is_open) {
        Exit::Void
    } else if !contradicted.is_empty() {
        Exit::Contradicted
    } else if is_open {
        Exit::Inconclusive
    } else {
        Exit::Done
    };
    let mut comparison = Comparison {
        baseline: both[0].bundle.clone(),
        bundle: both[1].bundle.clone(),
        exit,
        summary: String::new(),
        drift,
        contradicted,
        mixed,
        notes: notes(both),
        checks,
    };
    let wrong = both[1].wrong_results().map(|it| it + ". ");
    comparison.summary = format!(
        "{}{}. Checks: {}.",
        wrong.unwrap_or_default(),
        comparison.outcome(),
        comparison.tally()
    );
    Ok(comparison)
}

/// The originals and mutants that both bundles plan, and a check for each that only one does.
fn pairs(both: [&Reading; 2]) -> (Vec<Sides<'_>>, Vec<Check>) {
    let plans = both.map(|reading| &reading.plan);
    let (mut pairs, mut unmatched) = (Vec::new(), Vec::new());
    let mut take = |experiments: pairing::Pair, mutants: Option<pairing::Pair>| {
        let sides = [0, 1].map(|side| {
            let mutant = match mutants {
                Some(mutants) => Some(mutants[side]?),
                None => None,
            };
            Some(Side {
                reading: both[side],
                experiment: experiments[side]?,
                mutant,
            })
        });
        match sides {
            [Some(before), Some(after)] => pairs.push([before, after]),
            _ => unmatched.extend(sides.into_iter().flatten().map(|side| {
                let finding = Status::Unmatched.because(format!("only in {}", side.reading.bundle));
                finding.of(&side.label(), None)
            })),
        }
    };
    for experiments in pairing::experiments(plans) {
        take(experiments, None);
        if let [Some(i), Some(j)] = experiments {
            for mutants in pairing::mutants(plans, [i, j]) {
                take(experiments, Some(mutants));
            }
        }
    }
    (pairs, unmatched)
}

/// The pairs in the bundles of what each driver compiled. Their cubins may differ, and one that
/// varies by itself voids nothing else.
fn arm_pairs<'a>(both: [&'a Reading; 2], checks: &mut Vec<Check>) -> Vec<Sides<'a>> {
    let mut all = Vec::new();
    for &arm in Arm::VARIANTS {
        match both.map(|reading| reading.arms.iter().find(|it| it.0 == arm)) {
            [Some((_, before)), Some((_, after))] => {
                let (pairs, unmatched) = pairs([before, after]);
                checks.extend(unmatched);
                for sides in pairs {
                    match sides.map(Side::void) {
                        [Some(_), Some(why)] => {
                            checks.push(Status::Unmeasured.because(why).of(&sides[0].label(), None))
                        }
                        _ => all.push(sides),
                    }
                }
            }
            [None, None] => {}
            [before, _] => {
                let only = format!("only in {}", both[usize::from(before.is_none())].bundle);
                checks.push(Status::Unmatched.because(only).of(arm.subject(), None));
            }
        }
    }
    all
}

fn notes(both: [&Reading; 2]) -> Vec<String> {
    let [before, after] = both.map(Reading::facts);
    let changed = before
        .iter()
        .filter(|(name, _)| *name != "Time")
        .filter_map(|(name, was)| {
            let (_, is) = after
                .iter()
                .find(|(other, is)| other == name && is != was)?;
            Some(format!("{name}: was {was}, is {is}."))
        });
    let [was, is] = both.map(|reading| &reading.plan.flipper);
    let release = (was != is).then(|| {
        format!("flipper: was {was}, is {is}. That alone can move a cost; audit both drivers with one release to rule it out.")
    });
    changed.chain(release).chain(limits(both)).collect()
}
