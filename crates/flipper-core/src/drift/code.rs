//! The control instructions that two drivers chose for the same PTX.
//!
//! Both cubins are decoded here and now, so a change in flipper's own decoder is no drift.

use std::collections::{BTreeMap, BTreeSet};

use flipper_base::text::count;
use flipper_cubin::Cubin;
use flipper_sass::{Table, Word};

use super::Status::{Drift, Inconclusive, Same, Unmatched, Unmeasured};
use super::class_rule::{self, Conformance};
use super::{DriftCheck, DriftKind, Finding};

/// Each function's barriers, branches and warp syncs, in order and with their modifiers.
type Choices = BTreeMap<String, Vec<String>>;

/// What a driver made of one PTX module.
pub struct CompiledModule<'a> {
    /// The audit that holds it.
    pub bundle: &'a str,
    pub name: &'a str,
    pub ptx_sha256: &'a str,
    /// The cubin, or what the driver said instead.
    pub cubin: Result<Vec<u8>, &'a str>,
}

/// Holds each module of the later audit against the baseline's.
pub fn compiler_checks(both: [&[CompiledModule<'_>]; 2]) -> Vec<DriftCheck> {
    let all = both.into_iter().flatten();
    let all = BTreeSet::from_iter(all.map(|module| (module.name, module.ptx_sha256)));
    let mut checks = Vec::new();
    for (name, sha256) in all {
        let subject = format!("{name}.ptx");
        let is_it =
            |module: &&CompiledModule<'_>| (module.name, module.ptx_sha256) == (name, sha256);
        match both.map(|modules| modules.iter().find(is_it)) {
            [Some(before), Some(after)] => checks.extend(module(&subject, [before, after])),
            [Some(only), None] | [None, Some(only)] => {
                let finding = Unmatched.because(format!("only in {}", only.bundle));
                checks.push(finding.of(&subject, DriftKind::Compiler));
            }
            [None, None] => {}
        }
    }
    checks
}

fn module(subject: &str, both: [&CompiledModule<'_>; 2]) -> Vec<DriftCheck> {
    let mut checks = Vec::new();
    let finding = match both.map(choices) {
        [Ok(before), Ok(after)] => {
            checks = functions(subject, [&before, &after]);
            let [before, after] = both.map(Conformance::of);
            (before.zip(after)).map(|(before, after)| class_rule::finding([&before, &after]))
        }
        [Err(_), Err(why)] => Some(Unmeasured.because(why)),
        [Err(why), _] | [_, Err(why)] => Some(Inconclusive.because(why)),
    };
    checks.extend(finding.map(|finding| finding.of(subject, DriftKind::Compiler)));
    checks
}

/// The choices, or why the driver left none to read.
fn choices(module: &CompiledModule<'_>) -> Result<Choices, String> {
    let CompiledModule { bundle, name, .. } = module;
    let bytes = (module.cubin.as_ref())
        .map_err(|error| format!("the driver of {bundle} did not compile it: {error}"))?;
    decode(bytes).map_err(|why| format!("{name}.cubin in {bundle}: {why}"))
}

fn decode(bytes: &[u8]) -> Result<Choices, String> {
    let cubin = Cubin::parse(bytes).map_err(|error| error.to_string())?;
    let table = Table::for_target(cubin.target());
    let table = table.ok_or_else(|| format!("flipper cannot decode {}", cubin.target()))?;
    let mut choices = Choices::new();
    for code in cubin.code().map_err(|error| error.to_string())? {
        let controls = Word::all(code.bytes).filter_map(|(at, word)| table.decode(word, at));
        let mnemonics = controls.map(|control| control.mnemonic());
        choices
            .entry(code.name.into())
            .or_default()
            .extend(mnemonics);
    }
    (!choices.is_empty())
        .then_some(choices)
        .ok_or("it holds no code".into())
}

fn functions(module: &str, both: [&Choices; 2]) -> Vec<DriftCheck> {
    let names: BTreeSet<&String> = both.into_iter().flat_map(Choices::keys).collect();
    let check = |name: &String| {
        let chosen = both.map(|choices| choices.get(name).map_or(&[][..], Vec::as_slice));
        function(chosen).of(&format!("{module}: {name}"), DriftKind::Compiler)
    };
    names.into_iter().map(check).collect()
}

fn function([before, after]: [&[String]; 2]) -> Finding {
    if before == after {
        return Same.because(format!(
            "the same {}",
            count(after.len(), "control instruction")
        ));
    }
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for (side, chosen) in [before, after].into_iter().enumerate() {
        for mnemonic in chosen {
            counts.entry(mnemonic).or_default()[side] += 1;
        }
    }
    let changed = counts.into_iter().filter(|(_, [a, b])| a != b);
    let changed: Vec<String> = changed
        .map(|(name, [a, b])| format!("{name} from {a} to {b}"))
        .collect();
    Drift.because(match changed.is_empty() {
        true => "the same control instructions, in another order".into(),
        false => changed.join(", "),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_that_trade_places_are_drift() {
        let [a, b] = ["BSSY", "BSSY.RELIABLE"].map(String::from);
        let finding = function([&[a.clone(), b.clone()], &[b, a]]);
        assert_eq!(finding.status, Drift);
    }
}
