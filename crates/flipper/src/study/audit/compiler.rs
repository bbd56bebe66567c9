//! The control instructions that two drivers chose for the same PTX.
//!
//! Both cubins are decoded here and now, so a change in flipper's own decoder is no drift.

use std::collections::{BTreeMap, BTreeSet};

use flipper_base::error::Result;
use flipper_base::folder::Folder;
use flipper_base::text::count;
use flipper_cubin::Cubin;
use flipper_sass::{Table, Word};

use super::class_rule::{self, Conformance};
use super::reading::Reading;
use super::record::Compiled;
use flipper_core::drift::Status::{Drift, Inconclusive, Same, Unmatched, Unmeasured};
use flipper_core::drift::{Check, Finding, Kind};

/// Each function's barriers, branches and warp syncs, in order and with their modifiers.
type Choices = BTreeMap<String, Vec<String>>;

pub fn checks(both: [&Reading; 2]) -> Result<Vec<Check>> {
    let modules = both.map(|reading| {
        reading
            .audit
            .as_ref()
            .map_or(&[][..], |audit| &audit.compiled)
    });
    let all = modules.into_iter().flatten();
    let all: BTreeSet<_> = all
        .map(|module| (&module.name, &module.ptx_sha256))
        .collect();
    let mut checks = Vec::new();
    for (name, sha256) in all {
        let subject = format!("{name}.ptx");
        let found = modules.map(|own| {
            own.iter()
                .find(|m| (&m.name, &m.ptx_sha256) == (name, sha256))
        });
        let finding = match found {
            [Some(a), Some(b)] => match [choices(both[0], a)?, choices(both[1], b)?] {
                [Ok(before), Ok(after)] => {
                    checks.extend(functions(&subject, [&before, &after]));
                    if let [Some(before), Some(after)] =
                        [Conformance::read(both[0], a), Conformance::read(both[1], b)]
                    {
                        let finding = class_rule::finding([&before, &after]);
                        checks.push(finding.of(&subject, Kind::Compiler));
                    }
                    continue;
                }
                [Err(_), Err(why)] => Unmeasured.because(why),
                [Err(why), _] | [_, Err(why)] => Inconclusive.because(why),
            },
            [a, _] => {
                Unmatched.because(format!("only in {}", both[usize::from(a.is_none())].bundle))
            }
        };
        checks.push(finding.of(&subject, Kind::Compiler));
    }
    Ok(checks)
}

/// The choices, or why the driver left none to read.
fn choices(reading: &Reading, module: &Compiled) -> Result<Result<Choices, String>> {
    if let Some(error) = &module.error {
        return Ok(Err(format!(
            "the driver of {} did not compile it: {error}",
            reading.bundle
        )));
    }
    let path = reading.folder.join(module.file());
    let bytes = Folder::at(&reading.folder).read(module.file())?;
    let decode = || -> Result<Choices, String> {
        let cubin = Cubin::parse(&bytes).map_err(|error| error.to_string())?;
        let table = Table::for_target(cubin.target());
        let table = table.ok_or_else(|| format!("flipper cannot decode {}", cubin.target()))?;
        let mut choices = Choices::new();
        for code in cubin.code().map_err(|error| error.to_string())? {
            let controls = Word::all(code.bytes).filter_map(|(at, word)| table.decode(word, at));
            choices
                .entry(code.name.into())
                .or_default()
                .extend(controls.map(|c| c.mnemonic()));
        }
        (!choices.is_empty())
            .then_some(choices)
            .ok_or("it holds no code".into())
    };
    Ok(decode().map_err(|why| format!("{}: {why}", path.display())))
}

fn functions(module: &str, both: [&Choices; 2]) -> Vec<Check> {
    let names: BTreeSet<&String> = both.into_iter().flat_map(Choices::keys).collect();
    let check = |name: &String| {
        let chosen = both.map(|choices| choices.get(name).map_or(&[][..], Vec::as_slice));
        function(chosen).of(&format!("{module}: {name}"), Kind::Compiler)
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
