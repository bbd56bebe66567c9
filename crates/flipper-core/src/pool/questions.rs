//! Each claim and meaning with every bundle's answer, and the rule for which answers count.

use std::collections::BTreeMap;

use super::{
    Camp, ClaimStanding, Disagreement, Member, MemberAnswer, Needs, PoolEntry, Question, Settlement,
};
use crate::claims::{CLAIMS, Claim, ClaimStatus, MeaningFinding, MeaningSupport};

/// Every scorecard has the claims in the order of their table.
pub fn claims(entries: &[PoolEntry]) -> Vec<Question<ClaimStatus>> {
    let all = CLAIMS.iter().enumerate().map(|(index, claim)| {
        let answers = entries.iter().map(|entry| {
            let own = &entry.scorecard.claims[index];
            let answer = MemberAnswer {
                partial: entry.partial.contains(&own.id),
                ours: own.ours.clone(),
                figures: own.figures.clone(),
                ..answer(&entry.member, own.status, &own.note)
            };
            (&entry.member, answer)
        });
        Question {
            study: Some(Claim::open(claim).study),
            ..question(claim.id, claim.text, claim.needs(), answers)
        }
    });
    all.collect()
}

pub fn meanings(
    untested: &[MeaningFinding],
    entries: &[PoolEntry],
) -> Vec<Question<MeaningSupport>> {
    let all = untested.iter().enumerate().map(|(index, meaning)| {
        let answers = entries.iter().map(|entry| {
            let own = &entry.scorecard.meanings[index];
            (&entry.member, answer(&entry.member, own.status, &own.note))
        });
        question(&meaning.id, &meaning.hypothesis, Needs::Blackwell, answers)
    });
    all.collect()
}

fn answer<S>(member: &Member, status: S, note: &str) -> MemberAnswer<S> {
    MemberAnswer {
        number: member.number,
        bundle: member.bundle.clone(),
        status,
        counts: true,
        partial: false,
        ours: String::new(),
        note: note.into(),
        figures: BTreeMap::new(),
    }
}

/// Silences the answers that do not count, and sorts the rest by architecture.
fn question<'a, S: Settlement>(
    id: &str,
    statement: &str,
    needs: Needs,
    answers: impl Iterator<Item = (&'a Member, MemberAnswer<S>)>,
) -> Question<S> {
    let (mut results, mut standings) = (Vec::new(), Vec::<ClaimStanding<S>>::new());
    for (member, mut answer) in answers {
        if let Some(why) = member.shortfall(needs) {
            answer.note = match S::SETTLED.contains(&answer.status) {
                true => format!(
                    "{why} So its result, \"{}\", is not counted.",
                    answer.status
                ),
                false => format!("{why} {}", answer.note),
            };
            (answer.status, answer.counts) = (S::SILENT, false);
            answer.ours.clear();
            answer.figures.clear();
        }
        if S::SETTLED.contains(&answer.status) {
            let architecture = (needs != Needs::Code).then(|| member.architecture.clone());
            take_side(&mut standings, architecture, &answer);
        }
        results.push(answer);
    }
    Question {
        id: id.into(),
        statement: statement.into(),
        study: None,
        needs,
        results,
        standings,
    }
}

fn take_side<S: Settlement>(
    standings: &mut Vec<ClaimStanding<S>>,
    architecture: Option<String>,
    answer: &MemberAnswer<S>,
) {
    let side = Camp {
        status: answer.status,
        bundles: vec![answer.number],
    };
    let mut all = standings.iter_mut();
    let Some(ClaimStanding { sides, .. }) =
        all.find(|standing| standing.architecture == architecture)
    else {
        return standings.push(ClaimStanding {
            architecture,
            sides: vec![side],
        });
    };
    match sides.iter_mut().find(|side| side.status == answer.status) {
        Some(known) => known.bundles.push(answer.number),
        None => sides.push(side),
    }
}

pub fn disagreement<S: Settlement>(question: &Question<S>) -> Option<Disagreement> {
    let standings = question.standings.iter();
    let sides = standings.flat_map(|standing| {
        standing
            .sides
            .iter()
            .map(|side| (&standing.architecture, side))
    });
    let is_taken = |status: &S| sides.clone().any(|(_, side)| side.status == *status);
    let placed = |(architecture, side): (&Option<String>, &Camp<S>)| Camp {
        status: match architecture {
            Some(architecture) => format!("{} on {architecture}", side.status),
            None => side.status.to_string(),
        },
        bundles: side.bundles.clone(),
    };
    S::SETTLED.iter().all(is_taken).then(|| Disagreement {
        id: Some(question.id.clone()),
        subject: question.statement.clone(),
        across_architectures: question
            .standings
            .iter()
            .all(|standing| standing.sides.len() == 1),
        sides: sides.map(placed).collect(),
    })
}
