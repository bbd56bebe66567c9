//! The `arch` of a mutation, such as `">=sm_100"`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use flipper_base::error::Result;
use flipper_sass::Target;

use super::document::Node;

const COMPARISONS: [(&str, &[Ordering]); 8] = [
    (">=", &[Greater, Equal]),
    ("<=", &[Less, Equal]),
    ("!=", &[Less, Greater]),
    ("==", &[Equal]),
    (">", &[Greater]),
    ("<", &[Less]),
    ("=", &[Equal]),
    ("", &[Equal]),
];

/// Targets, of which one must match, and bounds, which must all hold.
#[derive(Clone, Debug, Default)]
pub struct Arch {
    pub text: String,
    named: Vec<u16>,
    bounds: Vec<(&'static [Ordering], u16)>,
}

impl Arch {
    pub(super) fn read(node: Node<'_>) -> Result<Arch> {
        let texts: Result<Vec<&str>> = node.some_items()?.into_iter().map(Node::text).collect();
        Arch::parse(&texts?.join(", ")).map_err(|cause| node.error(cause))
    }

    fn parse(text: &str) -> Result<Arch, String> {
        let mut arch = Arch {
            text: text.to_owned(),
            ..Arch::default()
        };
        for part in text.split(',').map(str::trim) {
            let mut comparisons = COMPARISONS.iter();
            let (rest, orders) = comparisons
                .find_map(|&(sign, orders)| Some((part.strip_prefix(sign)?, orders)))
                .unwrap_or((part, &[Equal]));
            let sm = rest
                .parse::<Target>()
                .map_err(|error| error.to_string())?
                .sm;
            match orders {
                [Equal] => arch.named.push(sm),
                _ => arch.bounds.push((orders, sm)),
            }
        }
        Ok(arch)
    }

    pub fn includes(&self, target: Target) -> bool {
        (self.named.is_empty() || self.named.contains(&target.sm))
            && self
                .bounds
                .iter()
                .all(|(orders, sm)| orders.contains(&target.sm.cmp(sm)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_alternatives_and_bounds_all_hold() {
        for (text, expected) in [
            (">=sm_100", &[100, 120][..]),
            ("SM_90", &[90]),
            ("sm_80, sm_120a", &[80, 120]),
            ("> sm_80, <sm_120", &[90, 100]),
            ("!=sm_90", &[80, 100, 120]),
        ] {
            let arch = Arch::parse(text).unwrap();
            let included = [80, 90, 100, 120]
                .into_iter()
                .filter(|&sm| arch.includes(Target::new(sm)));
            assert_eq!(included.collect::<Vec<_>>(), expected, "{text}");
        }
        assert!(
            Arch::parse("blackwell")
                .unwrap_err()
                .contains("not a target")
        );
    }
}
