//! Whether a compiler passes: each kind as new, known or fixed, and what was left unchecked.

use flipper_base::text::count;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::{Cause, MiscompileKind, MiscompileRecord, PTX, Searched, Witness};
use crate::drift::{self, DriftCheck, Status};

/// With more than one program in this many unchecked, a target has no answer.
const UNCHECKED_ONE_IN: u64 = 20;
/// The most kinds of one standing that the outcome names.
const MOST_NAMED: usize = 4;

/// What an earlier audit knows of its compiler. One of release 0.1.2 has only the hash.
#[derive(Clone, Copy)]
pub struct KnownKinds<'a> {
    pub record: Option<&'a MiscompileRecord>,
    pub compiler_sha256: Option<&'a str>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum KindStanding {
    New,
    Known,
    /// The baseline's own program was compiled again, and is right.
    Fixed,
}

/// One kind on one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Miscompile {
    pub kind: String,
    pub target: String,
    /// The shrunk program, within the folder.
    pub ptx: String,
    pub expected: String,
    pub found: String,
    pub shown_by: Witness,
    pub status: KindStanding,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub has_baseline: bool,
    /// The new ones come first.
    pub miscompiles: Vec<Miscompile>,
    /// Why finding nothing new would not be a pass.
    pub doubts: Vec<String>,
    /// What else a reader must know.
    pub notes: Vec<String>,
}

impl Gate {
    /// With no baseline, every kind is new.
    pub fn of(baseline: Option<KnownKinds<'_>>, record: &MiscompileRecord) -> Gate {
        let mut gate = Gate {
            has_baseline: baseline.is_some(),
            ..Gate::default()
        };
        let hash = baseline.and_then(|old| old.compiler_sha256);
        let baseline = baseline.and_then(|old| old.record);
        for searched in &record.targets {
            let before = baseline.and_then(|old| old.target(&searched.target));
            if gate.has_baseline && before.is_none() {
                (gate.notes).push(format!(
                    "The baseline has no such programs for {}.",
                    searched.target
                ));
            }
            let is_same_compiler = hash == Some(&record.compiler.sha256[..])
                && (before.is_some() || baseline.is_none());
            for kind in &searched.kinds {
                gate.add(before, searched, kind, is_same_compiler);
            }
            gate.doubt(before, searched);
        }
        for before in baseline.iter().flat_map(|old| &old.targets) {
            let now = record.target(&before.target);
            let is_untried =
                |kind: &&MiscompileKind| now.is_none_or(|now| now.kind(&kind.name).is_none());
            let untried = Vec::from_iter(
                before
                    .present()
                    .filter(is_untried)
                    .map(|kind| &kind.name[..]),
            );
            if !untried.is_empty() {
                gate.notes.push(format!(
                    "The baseline's programs for {} on {} were not compiled again, so these kinds may remain.",
                    untried.join(", "),
                    before.target
                ));
            }
        }
        gate.miscompiles.sort_by_key(|row| row.status);
        gate
    }

    fn add(
        &mut self,
        before: Option<&Searched>,
        searched: &Searched,
        kind: &MiscompileKind,
        is_same_compiler: bool,
    ) {
        let (name, target) = (&kind.name, &searched.target);
        let was_present = before
            .and_then(|old| old.kind(name))
            .is_some_and(|old| old.is_present);
        if let Some(doubt) = &kind.doubt {
            (self.doubts).push(format!(
                "The baseline's {name} on {target} has no result: {}.",
                doubt.detail
            ));
        }
        let status = match (was_present, kind.is_present) {
            (false, false) => return,
            (true, false) => KindStanding::Fixed,
            (true, true) => KindStanding::Known,
            (false, true) if is_same_compiler => {
                self.notes.push(format!(
                    "The baseline had not met {name} on {target}. It counts as known, as the compiler is the same file."
                ));
                KindStanding::Known
            }
            (false, true) => {
                if before
                    .zip(kind.first)
                    .is_some_and(|(old, first)| first >= old.programs)
                {
                    self.notes.push(format!(
                        "The baseline stopped before the program that shows {name} on {target}, so its compiler may have it too."
                    ));
                }
                KindStanding::New
            }
        };
        self.miscompiles.push(Miscompile {
            kind: name.clone(),
            target: target.clone(),
            ptx: kind.file(PTX),
            expected: kind.expected.clone(),
            found: kind.found.clone(),
            shown_by: kind.shown_by,
            status,
        });
    }

    fn doubt(&mut self, before: Option<&Searched>, searched: &Searched) {
        let (target, unchecked) = (&searched.target, searched.unchecked_programs());
        if searched.programs == 0 {
            (self.doubts).push(format!("No program was generated for {target}."));
        } else if unchecked * UNCHECKED_ONE_IN > searched.programs {
            let programs = searched.programs;
            (self.doubts).push(format!(
                "{unchecked} of {programs} programs for {target} have no result."
            ));
        }
        for group in &searched.unchecked {
            let is_failure = matches!(group.obstacle.cause, Cause::Crashed | Cause::Hung);
            let earlier = before.iter().flat_map(|old| &old.unchecked);
            if is_failure
                && !earlier
                    .into_iter()
                    .any(|old| old.obstacle == group.obstacle)
            {
                (self.doubts).push(format!(
                    "For {target}, {}: see {}.",
                    group.obstacle.detail, group.ptx
                ));
            }
        }
    }

    /// The outcome, without its full stop.
    pub fn sentence(&self) -> String {
        let names = |status| {
            let mut names: Vec<&str> = Vec::new();
            for row in self.miscompiles.iter().filter(|row| row.status == status) {
                names.extend((!names.contains(&&row.kind[..])).then_some(&row.kind[..]));
            }
            names
        };
        let list = |names: &[&str]| {
            let (named, rest) = names.split_at(names.len().min(MOST_NAMED));
            let more = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
            format!("`{}`{}", named.join("`, `"), more.unwrap_or_default())
        };
        let part = |status| match (names(status), <&str>::from(status)) {
            (names, word) if names.is_empty() => format!("none {word}"),
            (names, word) => format!("{} {word} ({})", names.len(), list(&names)),
        };
        let new = names(KindStanding::New);
        match (self.miscompiles.is_empty(), self.has_baseline) {
            (true, _) if self.doubts.is_empty() => {
                "No miscompile was found in the generated expressions".into()
            }
            (true, _) => "The generated expressions gave no clear answer".into(),
            (false, false) => format!(
                "The compiler has {} of miscompile: {}",
                count(new.len(), "kind"),
                list(&new)
            ),
            (false, true) => {
                let parts = [KindStanding::New, KindStanding::Known, KindStanding::Fixed].map(part);
                format!("Kinds of miscompile: {}", parts.join("; "))
            }
        }
    }

    /// What decides the exit code: only a new kind is drift.
    pub fn checks(&self, record: &MiscompileRecord) -> Vec<DriftCheck> {
        let check = |subject: &str, status: Status, detail| {
            status
                .because(detail)
                .of(subject, drift::DriftKind::Miscompiles)
        };
        let kinds = self.miscompiles.iter().map(|row| {
            let status = if row.status == KindStanding::New {
                Status::Drift
            } else {
                Status::Same
            };
            let (standing, shown_by) = (<&str>::from(row.status), <&str>::from(row.shown_by));
            let detail = format!(
                "{standing}: {} in place of {}, by the {shown_by}; see {}",
                row.found, row.expected, row.ptx
            );
            check(&format!("{} on {}", row.kind, row.target), status, detail)
        });
        let doubts = (self.doubts.iter())
            .map(|doubt| check("generated expressions", Status::Inconclusive, doubt.clone()));
        let targets = record
            .targets
            .iter()
            .filter(|searched| searched.right > 0)
            .map(|searched| {
                let detail = format!(
                    "{} of {} programs were right",
                    searched.right, searched.programs
                );
                check(
                    &format!("generated expressions on {}", searched.target),
                    Status::Same,
                    detail,
                )
            });
        kinds.chain(doubts).chain(targets).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{CompilerIdentity, Obstacle, Unchecked};
    use super::*;
    use flipper_base::error::Exit;

    fn gate(old: Option<&MiscompileRecord>, record: &MiscompileRecord) -> Gate {
        let baseline = old.map(|old| KnownKinds {
            record: Some(old),
            compiler_sha256: Some(&old.compiler.sha256),
        });
        Gate::of(baseline, record)
    }

    fn exit(old: Option<&MiscompileRecord>, record: &MiscompileRecord) -> Exit {
        crate::exit::of_lone_audit(Exit::Done, &gate(old, record).checks(record))
    }

    /// Each kind with whether it is present.
    fn record(compiler: &str, kinds: &[(&str, bool)]) -> MiscompileRecord {
        let kinds = kinds.iter().map(|&(name, is_present)| MiscompileKind {
            name: name.into(),
            folder: name.into(),
            expected: "0x1".into(),
            found: "0x2".into(),
            shown_by: Witness::Model,
            is_present,
            doubt: None,
            programs: 1,
            first: Some(0),
        });
        let [name, file, sha256] = [compiler; 3].map(String::from);
        MiscompileRecord {
            compiler: CompilerIdentity { name, file, sha256 },
            seed: 0,
            shard: None,
            targets: vec![Searched {
                target: "sm_120".into(),
                programs: 100,
                kinds: kinds.collect(),
                ..Searched::default()
            }],
        }
    }

    fn standings(gate: &Gate) -> Vec<(&str, KindStanding)> {
        Vec::from_iter(
            gate.miscompiles
                .iter()
                .map(|row| (&row.kind[..], row.status)),
        )
    }

    #[test]
    fn only_a_new_kind_fails_and_only_one_that_was_tried_again_is_fixed() {
        use KindStanding::{Fixed, Known, New};
        let old = record(
            "a",
            &[
                ("stays", true),
                ("goes", true),
                ("untried", true),
                ("returns", false),
            ],
        );
        assert_eq!(exit(None, &old), Exit::Contradicted);
        assert_eq!(exit(Some(&old), &old), Exit::Done);
        let better = record("b", &[("stays", true), ("goes", false), ("returns", false)]);
        assert_eq!(
            standings(&gate(Some(&old), &better)),
            [("stays", Known), ("goes", Fixed)]
        );
        assert_eq!(gate(Some(&old), &better).notes.len(), 1);
        assert_eq!(exit(Some(&old), &better), Exit::Done);
        let worse = record("b", &[("returns", true), ("other", true)]);
        assert_eq!(
            standings(&gate(Some(&old), &worse)),
            [("returns", New), ("other", New)]
        );
        assert_eq!(exit(Some(&old), &worse), Exit::Contradicted);
    }

    #[test]
    fn a_longer_search_of_the_same_compiler_passes_unless_the_target_is_another() {
        let (old, mut longer) = (record("a", &[]), record("a", &[("rare", true)]));
        assert_eq!(exit(Some(&old), &longer), Exit::Done);
        longer.targets[0].target = "sm_100".into();
        assert_eq!(exit(Some(&old), &longer), Exit::Contradicted);
    }

    #[test]
    fn what_was_not_checked_is_no_pass() {
        let exit_with = |cause, programs, is_in_baseline: bool| {
            let mut own = record("b", &[]);
            own.targets[0].unchecked.push(Unchecked {
                obstacle: Obstacle::new(cause, "why"),
                programs,
                ptx: String::new(),
            });
            exit(is_in_baseline.then_some(&own), &own)
        };
        assert_eq!(exit_with(Cause::Unmodelled, 5, false), Exit::Done);
        assert_eq!(exit_with(Cause::Unmodelled, 6, true), Exit::Inconclusive);
        assert_eq!(exit_with(Cause::Crashed, 1, false), Exit::Inconclusive);
        assert_eq!(exit_with(Cause::Crashed, 1, true), Exit::Done);
    }
}
