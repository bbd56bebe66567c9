//! How far a figure varies between the cards of one architecture.

use std::collections::BTreeMap;

use flipper_stats::median;

use super::{Member, Needs, PooledMutant, Question, Spread};
use crate::claims::ClaimStatus;

/// The claims' figures, and then the mutants' shifts, the widest against its margin first.
pub fn between_cards(
    bundles: &[Member],
    claims: &[Question<ClaimStatus>],
    mutants: &[PooledMutant],
) -> Vec<Spread> {
    let mut all = Vec::new();
    for claim in claims.iter().filter(|claim| claim.needs != Needs::Code) {
        let mut figures = BTreeMap::<_, Vec<_>>::new();
        for answer in &claim.results {
            let member = &bundles[answer.number - 1];
            // The figures that have no interval are counts.
            let is_measured = |name| answer.figures.contains_key(&format!("{name}_low"));
            for (name, value) in answer.figures.iter().filter(|(name, _)| is_measured(*name)) {
                let own = figures.entry((&member.architecture, name)).or_default();
                own.extend(value.map(|value| (member, value)));
            }
        }
        let each = figures.into_iter();
        all.extend(each.filter_map(|((_, name), values)| {
            spread(format!("{}: `{name}`", claim.statement), &values)
        }));
    }
    let mut shifts = Vec::from_iter(
        mutants
            .iter()
            .filter_map(|mutant| of_mutant(bundles, mutant)),
    );
    shifts.sort_by(|a, b| b.in_margins().total_cmp(&a.in_margins()));
    all.into_iter().chain(shifts).collect()
}

fn of_mutant(bundles: &[Member], mutant: &PooledMutant) -> Option<Spread> {
    let results = mutant.results.iter();
    let shifts =
        results.filter_map(|judged| Some((&bundles[judged.number - 1], judged.shift.as_ref()?)));
    let values = Vec::from_iter(
        shifts
            .clone()
            .map(|(member, shift)| (member, shift.estimate)),
    );
    let (_, narrowest) = shifts.min_by(|a, b| a.1.margin.total_cmp(&b.1.margin))?;
    Some(Spread {
        margin: Some((narrowest.margin, narrowest.unit.clone())),
        ..spread(format!("{}: {}", mutant.title, mutant.name), &values)?
    })
}

/// It takes two cards. A bundle that ran on several is of no one card.
fn spread(subject: String, values: &[(&Member, f64)]) -> Option<Spread> {
    let mut cards = BTreeMap::<_, Vec<f64>>::new();
    for (member, value) in values {
        if let [card] = &member.cards[..] {
            cards.entry(card.clone()).or_default().push(*value);
        }
    }
    let cards = BTreeMap::from_iter(cards.into_iter().map(|(card, all)| (card, median(&all))));
    Some(Spread {
        architecture: values.first()?.0.architecture.clone(),
        subject,
        low: cards.values().copied().reduce(f64::min)?,
        high: cards.values().copied().reduce(f64::max)?,
        cards: (cards.len() > 1).then_some(cards)?,
        margin: None,
    })
}
