//! Each card's audits in the order of their making, each held against the one before.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_core::pool::{Audited, Change, History, Kind, Member};
use flipper_store::bundle;

use crate::study::audit::{self, Mix, Mixing, Reading, Status};

/// How many of the checks that found drift, or were inconclusive, are named.
const NAMED: usize = 5;

/// `folders` are those of `bundles`.
pub fn by_card(bundles: &[Member], folders: &[PathBuf]) -> Result<Vec<History>> {
    let mut cards = BTreeMap::<_, Vec<&Member>>::new();
    for member in bundles.iter().filter(|it| it.kind == Kind::Audit) {
        let card = (member.ground, &member.architecture, member.cards.join(", "));
        cards.entry(card).or_default().push(member);
    }
    let mut histories = Vec::new();
    for ((_, _, card), mut members) in cards {
        members.sort_by_key(|it| &it.time);
        let (mut audits, mut before) = (Vec::new(), None);
        for member in members {
            let mut reading = Reading::open(&folders[member.number - 1])?;
            // A published copy is of the same card as its source.
            for environment in &mut reading.environments {
                environment.device.uuid = bundle::card(&environment.device.uuid);
            }
            audits.push(audited(member, before.as_ref(), &reading)?);
            before = Some(reading);
        }
        histories.push(History { card, audits });
    }
    Ok(histories)
}

fn audited(member: &Member, before: Option<&Reading>, reading: &Reading) -> Result<Audited> {
    let found = |change, summary| Audited {
        number: member.number,
        driver: member.driver.clone(),
        change,
        summary,
        checks: Vec::new(),
    };
    let compared = before.map(|it| audit::compare([it, reading], &Mixing(vec![Mix::Cubins])));
    let comparison = match (compared, reading.wrong_results()) {
        (Some(Ok(comparison)), _) => comparison,
        (Some(Err(error)), _) if error.exit != Exit::Usage => return Err(error),
        (_, Some(wrong)) => return Ok(found(Change::Contradicted, wrong + ".")),
        (Some(Err(unlike)), _) => return Ok(found(Change::Inconclusive, unlike.message + ".")),
        (None, _) => return Ok(found(Change::First, "There is no earlier audit.".into())),
    };
    let change = match comparison.exit {
        Exit::Done => Change::NoDrift,
        Exit::Void => Change::Void,
        _ if !comparison.drift.is_empty() => Change::Drift,
        Exit::Contradicted => Change::Contradicted,
        _ => Change::Inconclusive,
    };
    let mut summary = comparison.summary.clone();
    if let Some(before) = before.filter(|it| it.plan.flipper != member.flipper) {
        summary += &format!(
            " The audit before is of flipper {}, and a release alone can move a cost.",
            before.plan.flipper
        );
    }
    let with = |status| (comparison.checks.iter()).filter(move |it| it.finding.status == status);
    let checks = with(Status::Drift).chain(with(Status::Inconclusive));
    let checks = checks.map(|it| format!("{}: {}", it.subject, it.finding.detail));
    Ok(Audited {
        checks: checks.take(NAMED).collect(),
        ..found(change, summary)
    })
}
