//! Matching the items of two lists by a key.

use std::collections::HashMap;
use std::hash::Hash;

/// Pairs the n-th item of `a` that has a key with the n-th of `b`, and gives the rest of each.
pub fn pair<T, K: Eq + Hash>(
    a: Vec<T>,
    b: Vec<T>,
    key: impl Fn(&T) -> K,
) -> (Vec<(T, T)>, Vec<T>, Vec<T>) {
    let mut waiting: HashMap<K, Vec<usize>> = HashMap::new();
    for (index, item) in b.iter().enumerate().rev() {
        waiting.entry(key(item)).or_default().push(index);
    }
    let mut b: Vec<Option<T>> = b.into_iter().map(Some).collect();
    let (mut pairs, mut only_a) = (Vec::new(), Vec::new());
    for item in a {
        match waiting
            .get_mut(&key(&item))
            .and_then(|places| b[places.pop()?].take())
        {
            Some(other) => pairs.push((item, other)),
            None => only_a.push(item),
        }
    }
    (pairs, only_a, b.into_iter().flatten().collect())
}
