//! The other question of a capture: which of its convergence barriers does the program need?

use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_code::select::Selector;
use flipper_core::plan::{Prepared, Settings};
use flipper_core::recording::BarrierUse;
use flipper_core::spec::{Experiments, FileText, Spec};
use toml::{Table, Value};

const NO_CAPTURE: &str = "--barriers-off is for a capture's launches";

pub fn all_switched_off(experiments: Experiments) -> Result<Experiments> {
    let Experiments::Kernels(specs) = experiments else {
        return Err(Error::usage(NO_CAPTURE));
    };
    let each: Result<Vec<_>> = specs.into_iter().map(switched_off).collect();
    Ok(Experiments::Kernels(each?.into_iter().flatten().collect()))
}

/// The same recorded launch, with mutations that switch its barriers off in place of its own.
fn switched_off(mut spec: Spec) -> Result<Vec<Spec>> {
    let name = spec.source.name.clone();
    let invalid = |cause: String| Error::usage(cause).within(&name);
    let text = spec.source.text.trim_start_matches('\u{feff}');
    let mut file = text
        .parse::<Table>()
        .map_err(|error| invalid(error.to_string()))?;
    let Some(recorded) = &spec.kernel.recorded else {
        return Err(invalid(NO_CAPTURE.into()));
    };
    let mutations = match recorded.recording.launch.barriers.clone() {
        // Most are idle, and one mutant shows that for them all.
        Some(BarrierUse { idle, split }) => [
            (!idle.is_empty()).then(|| mutation("idle barriers off", "at", idle, "all")),
            (!split.is_empty()).then(|| mutation("barrier off", "at", split, "site")),
        ],
        None => {
            spec.mutations = [].into();
            let each = || mutation("barrier off", "family", "barrier", "site");
            [has_barriers(spec)?.then(each), None]
        }
    };
    let mutations = Vec::from_iter(mutations.into_iter().flatten());
    file.insert("mutation".into(), mutations.into());
    let source = FileText {
        name: name.clone(),
        text: file.to_string(),
    };
    Spec::parse(source, Path::new(&name))
}

fn mutation(name: &str, by: &str, selected: impl Into<Value>, scope: &str) -> Table {
    Table::from_iter([
        ("name".into(), name.into()),
        (
            "select".into(),
            Table::from_iter([(by.into(), selected.into())]).into(),
        ),
        ("off".into(), true.into()),
        ("scope".into(), scope.into()),
    ])
}

fn has_barriers(spec: Spec) -> Result<bool> {
    let prepared = Prepared::kernels(vec![spec], &Settings::default(), None)?;
    let subject = &prepared.kernel_subjects()[0];
    let selector = "family=barrier"
        .parse::<Selector>()
        .map_err(Error::failed)?;
    Ok(!selector
        .sites(&subject.table, subject.original())
        .is_empty())
}
