//! Small pieces of wording that documents share.

use std::collections::HashMap;
use std::hash::Hash;

use flipper_base::text::ranges;
use flipper_core::judge::Results;
use flipper_core::judge::record::Environment;
use flipper_core::plan::Backend;

use crate::document::Block;

/// At most `length` characters on one line, all of which XML allows.
pub fn clip(text: &str, length: usize) -> String {
    let allowed = |character: char| match flipper_base::text::is_unprintable(character) {
        true => ' ',
        false => character,
    };
    let is_cut = text.chars().nth(length).is_some();
    let kept = text.chars().take(length - usize::from(is_cut));
    kept.map(allowed).chain(is_cut.then_some('…')).collect()
}

/// Such as `a, b and c`.
pub fn and(parts: impl IntoIterator<Item = impl ToString>) -> String {
    let parts = Vec::from_iter(parts.into_iter().map(|part| part.to_string()));
    match &parts[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => parts.concat(),
    }
}

/// Sorted numbers, such as `1, 4-9 and 3 more`.
pub fn numbers(numbers: &[usize]) -> String {
    const RANGES: usize = 4;
    let mut runs = numbers.chunk_by(|before, after| before + 1 == *after);
    let shown = ranges(runs.by_ref().take(RANGES).flatten().copied());
    match runs.flatten().count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Such as `1 holds` and `2 hold`. `None` for none.
pub fn counted(number: usize, one: &str, many: &str) -> Option<String> {
    match number {
        0 => None,
        1 => Some(format!("1 {one}")),
        _ => Some(format!("{number} {many}")),
    }
}

/// The items that share a key, in the order in which each key first comes.
pub fn grouped<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(item);
    }
    groups
}

/// Says how many of `all` are left out, if any, and where they are.
pub fn rest(all: usize, shown: usize, file: &str) -> Option<Block> {
    (all > shown).then(|| Block::note(format!("{} more are in `{file}`.", all - shown)))
}

/// Where the results come from.
pub fn place(results: &Results) -> String {
    match (&results.environment, results.backend) {
        (Some(environment), _) => machine(environment),
        (None, Backend::Model) => "CPU model: predictions, not hardware results".into(),
        (None, Backend::Gpu) => "No GPU was recorded".into(),
    }
}

/// The GPU and its driver.
pub fn machine(environment: &Environment) -> String {
    let (device, telemetry) = (&environment.device, environment.telemetry.as_ref());
    let release = telemetry.map_or("of unknown release".into(), |state| state.releases());
    format!("{} (sm_{}), driver {release}", device.name, device.sm)
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_that_follow_each_other_make_a_range() {
        assert_eq!(super::numbers(&[4]), "4");
        assert_eq!(
            super::numbers(&[1, 3, 4, 5, 7, 9, 11, 12]),
            "1, 3-5, 7, 9 and 2 more"
        );
    }
}
