//! Proposing the study's change: another class for each barrier, or the control where there are none.

use flipper_code::select::Selector;
use flipper_core::spec::write::{self, KeyValue, Value, inline};
use flipper_sass::Table;

/// Each class, and what it is changed to.
const CHANGES: [(&str, &str); 3] = [
    ("reconvergent", "reliable"),
    ("reliable", "plain"),
    ("plain", "reliable"),
];

/// The text of a `[[mutation]]` for each class that the code has. None if it has no barrier.
pub fn class_changes(table: &Table, code: &[u8]) -> Vec<String> {
    let has = |select: &str| {
        let selector = select.parse::<Selector>();
        selector.is_ok_and(|selector| !selector.sites(table, code).is_empty())
    };
    if !table.has_classes() {
        let why = format!(
            "Bit 72 is part of a barrier's class from sm_100. On sm_{} this is a negative control.",
            table.target().sm
        );
        let control = || {
            mutation(
                &why,
                "bit 72 of every barrier",
                "<sm_100",
                ("select", inline([("family", "barrier".into())])),
                ("flip", Value::from_iter([72])),
            )
        };
        return Vec::from_iter(has("family=barrier").then(control));
    }
    let change = |(class, other): (&str, &str)| {
        mutation(
            "Does the class of a convergence barrier matter?",
            &format!("{class} to {other}"),
            ">=sm_100",
            ("select", inline([("class", class.into())])),
            ("set", inline([("class", other.into())])),
        )
    };
    let present = CHANGES
        .into_iter()
        .filter(|(class, _)| has(&format!("class={class}")));
    present.map(change).collect()
}

pub(super) fn mutation(
    why: &str,
    name: &str,
    arch: &str,
    select: KeyValue<'_>,
    edit: KeyValue<'_>,
) -> String {
    let entries = [("name", name.into()), ("arch", arch.into()), select, edit];
    write::comment(why) + write::mutation(entries).trim_end()
}
