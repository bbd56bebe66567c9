//! The study's null result, and the flips that go past it.

use std::collections::BTreeMap;

use flipper_code::builtin;
use flipper_core::Verdict;
use flipper_core::claims::{Finding, HEADLINE, Support};
use flipper_core::judge::MutantResult;

use super::measured::{Measured, switches_off};
use super::outputs;
use flipper_core::claims::{Claim, Status};

const NOT_TESTED: &str = "not tested";

/// A statement about some mutants.
struct Row {
    id: &'static str,
    claim: &'static str,
    study: &'static str,
    experiments: &'static [&'static str],
    /// Which of their mutants it is about.
    about: fn(&MutantResult) -> bool,
    /// The verdict that it predicts for all of them.
    predicts: Verdict,
}

const fn class(id: &'static str, claim: &'static str, experiments: &'static [&'static str]) -> Row {
    Row {
        id,
        claim,
        study: NOT_TESTED,
        experiments,
        about: |_| true,
        predicts: Verdict::NoEffect,
    }
}

const CLASSES: [Row; 6] = [
    Row {
        study: "no effect, in single-warp flips on sm_110",
        ..class(
            HEADLINE,
            "Flipping the barrier class has no runtime effect",
            &["barrier-class", "class-kernel", "class-waits"],
        )
    },
    class(
        "class-flip-warps",
        "A class flip has no effect with 1 to 32 warps a block on a full GPU",
        &["class-warps"],
    ),
    class(
        "class-flip-load",
        "A class flip has no effect under memory pressure or beside tensor-core work",
        &["class-load"],
    ),
    class(
        "class-flip-shapes",
        "A class flip has no effect on nested breaks, early exits, calls and spin-waits",
        &["class-breaks", "class-calls"],
    ),
    class(
        "class-flip-strains",
        "A class flip has no effect on long paths, stalls, recursion, syncs and lanes that leave",
        &[
            "class-joins",
            "class-strains",
            "class-leaving",
            "class-syncs",
        ],
    ),
    class(
        "class-flip-mismatched",
        "A BSSY and its BSYNC may differ in class with no effect",
        &["class-mismatch"],
    ),
];

const OTHERS: [Row; 5] = [
    class(
        "uniform-branch",
        "BRA and BRA.U act alike on a uniform condition",
        &[
            "branch-uniform",
            "branch-back",
            "branch-warps",
            "branch-load",
        ],
    ),
    Row {
        predicts: Verdict::Effect,
        ..class(
            "divergent-branch",
            "BRA and BRA.U differ on a divergent condition",
            &["branch-divergent"],
        )
    },
    Row {
        about: |mutant| !is_off(mutant),
        ..class(
            "sync-form",
            "WARPSYNC.EXCLUSIVE acts like WARPSYNC when the whole warp syncs",
            &["warp-sync-warps", "warp-sync-load"],
        )
    },
    Row {
        about: is_off,
        predicts: Verdict::Effect,
        ..class(
            "sync-off",
            "A WARPSYNC that a split warp comes to cannot be left out",
            &["warp-sync-warps", "warp-sync-load"],
        )
    },
    Row {
        about: |mutant| mutant.expect == Some(Verdict::Effect),
        predicts: Verdict::Effect,
        ..class(
            "collective-path",
            "A split warp takes the out-of-line collective path",
            &["warp-sync-collective"],
        )
    },
];

pub fn claims(measured: &Measured<'_>, meanings: &[Finding]) -> Vec<Claim> {
    let [headline, rest @ ..] = CLASSES.map(|row| row.judge_classes(measured));
    let others = OTHERS.map(|row| row.judge(&row.mutants(measured), measured, "a GPU"));
    let classes = std::iter::once(qualified(headline, meanings)).chain(rest);
    classes.chain(others).collect()
}

/// Whether a claim is about the barrier classes.
pub fn is_of_classes(id: &str) -> bool {
    CLASSES.iter().any(|row| row.id == id)
}

/// The experiments whose mutants a claim is about.
pub fn experiments(id: &str) -> &'static [&'static str] {
    let row = CLASSES.iter().chain(&OTHERS).find(|row| row.id == id);
    row.map_or(&[], |row| row.experiments)
}

/// The headline claim, with the meanings that it does and does not exclude.
fn qualified(mut claim: Claim, meanings: &[Finding]) -> Claim {
    let with = |status| {
        let own = meanings.iter().filter(|it| it.status == status);
        Vec::from_iter(own.map(|it| it.id.clone()))
    };
    let excludes = with(Support::RuledOut);
    let mut note = match &excludes[..] {
        [] => "It excludes no meaning.".into(),
        ids => format!("It excludes {}.", ids.join(", ")),
    };
    if let ids @ [_, ..] = &with(Support::Supported)[..] {
        (claim.status, claim.outputs_and_masks) = (Status::Differs, Some(Status::Differs));
        note += &format!(" The run supports {}.", ids.join(", "));
    }
    if let ids @ [_, ..] = &with(Support::Untested)[..] {
        note += &format!(" Untested: {}.", ids.join(", "));
    }
    claim.excludes = Some(excludes);
    claim.note = format!("{} {note}", claim.note).trim_start().into();
    claim
}

fn is_off(mutant: &MutantResult) -> bool {
    mutant.sites.iter().all(|site| switches_off(&site.site))
}

impl Row {
    fn open(&self) -> Claim {
        Claim::new(self.id, self.claim, self.study)
    }

    fn mutants<'a>(&self, measured: &'a Measured<'a>) -> Vec<&'a MutantResult> {
        let cases = self
            .experiments
            .iter()
            .flat_map(|name| measured.cases(name));
        cases
            .flat_map(|case| case.mutants())
            .filter(|mutant| mutant.verdict != Verdict::Skipped && (self.about)(mutant))
            .collect()
    }

    fn judge_classes(&self, measured: &Measured<'_>) -> Claim {
        let has_classes = measured.table().is_some_and(|table| table.has_classes());
        let mut mutants = self.mutants(measured);
        mutants.retain(|mutant| mutant.sites.iter().any(|it| it.site.changes_class()));
        let note = match mutants.is_empty() {
            true if has_classes && self.experiments == [builtin::MISMATCHED.0] => {
                "It is run only with --mismatched.".into()
            }
            _ if has_classes => return self.judge(&mutants, measured, "a Blackwell GPU"),
            false if measured.on_gpu() => format!(
                "It needs a Blackwell GPU. Here bits 72 and 73 are only a negative control for the method: {}.",
                tally(&mutants)
            ),
            _ => "It needs a Blackwell GPU.".into(),
        };
        self.open().note(note)
    }

    fn judge(&self, mutants: &[&MutantResult], measured: &Measured<'_>, hardware: &str) -> Claim {
        let count = |test: &dyn Fn(&MutantResult) -> bool| {
            mutants.iter().filter(|mutant| test(mutant)).count()
        };
        if mutants.is_empty() {
            return self.open().note("No such mutant was run.");
        }
        if !measured.on_gpu() {
            let reached = count(&|mutant| mutant.sites.iter().any(|site| site.ran == Some(true)));
            return self.open().note(format!(
                "It needs {hardware}. In the model, {reached} of {} mutants reach their sites: {}.",
                mutants.len(),
                tally(mutants)
            ));
        }
        let agreeing = count(&|mutant| mutant.verdict == self.predicts);
        let unlaunched = count(&|mutant| mutant.verdict == Verdict::Withheld);
        let is_against = |mutant: &&&MutantResult| {
            let settled = [
                Verdict::Effect,
                Verdict::NoEffect,
                Verdict::Fault,
                Verdict::Hang,
            ];
            mutant.verdict != self.predicts && settled.contains(&mutant.verdict)
        };
        let is_open = |mutant: &&&MutantResult| mutant.verdict != self.predicts;
        let cite = |mutant: &&MutantResult| {
            let experiment = &measured.finished.results.experiments[mutant.experiment];
            format!(
                "Mutant {} (`{}` in `{}`): {}.",
                mutant.id, mutant.mutation, experiment.kernel, mutant.reason
            )
        };
        let (status, note) = match (
            mutants.iter().find(is_against),
            mutants.iter().find(is_open),
        ) {
            (Some(mutant), _) => (Status::Differs, cite(mutant)),
            (None, None) => (Status::Holds, bounds(mutants)),
            (None, Some(mutant)) if agreeing > 0 && agreeing + unlaunched == mutants.len() => (
                Status::Holds,
                format!(
                    "Only for those launched. {} {}",
                    bounds(mutants),
                    cite(mutant)
                ),
            ),
            (None, Some(mutant)) => (Status::NotTestable, cite(mutant)),
        };
        let mut claim = self
            .open()
            .found(status, tally(mutants))
            .note(note)
            .figure("mutants", mutants.len() as f64)
            .figure("agreeing", agreeing as f64);
        claim.by = mutants.iter().map(|it| it.id).collect();
        match self.predicts {
            Verdict::NoEffect => outputs::add(claim, mutants, measured),
            _ => claim,
        }
    }
}

/// What the `no-effect` verdicts among some mutants rule out.
fn bounds(mutants: &[&MutantResult]) -> String {
    let margins = mutants
        .iter()
        .filter_map(|mutant| Some(mutant.bound.as_ref()?.margin));
    margins.reduce(f64::max).map_or_else(String::new, |widest| {
        format!("Each no-effect is within its margin, of at most {widest:.0} cycles.")
    })
}

/// Such as `2 effect, 5 no-effect`.
fn tally(mutants: &[&MutantResult]) -> String {
    let mut counts = BTreeMap::new();
    for mutant in mutants {
        *counts.entry(mutant.verdict).or_insert(0) += 1;
    }
    let each = counts
        .iter()
        .map(|(verdict, count)| format!("{count} {}", verdict.name()));
    each.collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headline_says_what_it_excludes_and_falls_to_a_supported_meaning() {
        let headline = |second| {
            let findings = [("a", Support::RuledOut), ("b", second)].map(|(id, status)| Finding {
                id: id.into(),
                hypothesis: String::new(),
                status,
                by: Vec::new(),
                controls: Vec::new(),
                classes: BTreeMap::new(),
                note: String::new(),
            });
            let claim = CLASSES[0].open().found(Status::Holds, String::new());
            qualified(claim, &findings)
        };
        let partial = headline(Support::Untested);
        assert_eq!(partial.status, Status::Holds);
        assert_eq!(partial.excludes, Some(vec!["a".into()]));
        assert_eq!(partial.note, "It excludes a. Untested: b.");
        assert_eq!(headline(Support::Supported).status, Status::Differs);
    }
}
