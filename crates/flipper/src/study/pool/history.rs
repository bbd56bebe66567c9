//! Each card's audits in the order of their making, each held against the one before.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_core::pool::{Audited, CardHistory, HistoryStep, Member, MemberKind};

use crate::study::audit::{self, Mix, Mixing, OpenedRun};

/// `folders` are those of `bundles`.
pub fn by_card(bundles: &[Member], folders: &[PathBuf]) -> Result<Vec<CardHistory>> {
    let mut cards = BTreeMap::<_, Vec<&Member>>::new();
    for member in bundles
        .iter()
        .filter(|member| member.kind == MemberKind::Audit)
    {
        let card = (member.ground, &member.architecture, member.cards.join(", "));
        cards.entry(card).or_default().push(member);
    }
    let mut histories = Vec::new();
    for ((_, _, card), mut members) in cards {
        members.sort_by_key(|member| &member.time);
        let (mut audits, mut before) = (Vec::new(), None);
        for member in members {
            let mut reading = OpenedRun::open(&folders[member.number - 1])?;
            // A published copy is of the same card as its source.
            for environment in &mut reading.results.environments {
                environment.device.uuid = flipper_store::publish::card(&environment.device.uuid);
            }
            audits.push(audited(member, before.as_ref(), &reading)?);
            before = Some(reading);
        }
        histories.push(CardHistory { card, audits });
    }
    Ok(histories)
}

fn audited(member: &Member, before: Option<&OpenedRun>, reading: &OpenedRun) -> Result<Audited> {
    let alone = |change, sentence: String| Audited::alone(member, change, sentence + ".");
    let compared =
        before.map(|before| audit::compare([before, reading], &Mixing(vec![Mix::Cubins])));
    let mut audited = match (compared, reading.wrong_results()) {
        (Some(Ok(comparison)), _) => Audited::compared(member, &comparison),
        (Some(Err(error)), _) if error.exit != Exit::Usage => return Err(error),
        (_, Some(wrong)) => alone(HistoryStep::Contradicted, wrong),
        (Some(Err(unlike)), _) => alone(HistoryStep::Inconclusive, unlike.message),
        (None, _) => alone(HistoryStep::First, "There is no earlier audit".into()),
    };
    if let Some(before) = before.filter(|before| before.plan.flipper != member.flipper) {
        audited.summary += &format!(
            " The audit before is of flipper {}, and a release alone can move a cost.",
            before.plan.flipper
        );
    }
    Ok(audited)
}
