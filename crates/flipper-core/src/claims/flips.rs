//! The claims about mutants: the study's null result, and the flips that go past it.

use std::collections::BTreeMap;

use flipper_code::builtin;

use super::cases::{Cases, switches_off};
use super::table::MutantChoice;
use super::{Claim, ClaimStatus, MeaningFinding, MeaningSupport, Statement};
use crate::Verdict;
use crate::judge::MutantResult;

/// The mutants that a claim is about, and the verdict that it predicts for all of them.
struct Subjects<'a> {
    cases: &'a Cases<'a>,
    mutants: Vec<&'a MutantResult>,
    predicted: Verdict,
}

/// Tests a claim that changing a barrier's class has no effect.
pub fn of_classes(statement: &Statement, cases: &Cases<'_>) -> Claim {
    let has_classes = cases.table().is_some_and(|table| table.has_classes());
    let mut subjects = Subjects::of(statement, cases, MutantChoice::All, Verdict::NoEffect);
    (subjects.mutants).retain(|mutant| mutant.sites.iter().any(|site| site.site.changes_class()));
    let note = match subjects.mutants.is_empty() {
        true if has_classes && statement.experiments == [builtin::MISMATCHED.0] => {
            "It is run only with --mismatched.".into()
        }
        _ if has_classes => return subjects.judge(Claim::open(statement), "a Blackwell GPU"),
        false if cases.on_gpu() => format!(
            "It needs a Blackwell GPU. Here bits 72 and 73 are only a negative control for the method: {}.",
            subjects.tally()
        ),
        _ => "It needs a Blackwell GPU.".into(),
    };
    Claim::open(statement).note(note)
}

/// Tests a claim that some mutants all have one verdict.
pub fn of_mutants(
    statement: &Statement,
    cases: &Cases<'_>,
    which: MutantChoice,
    predicted: Verdict,
) -> Claim {
    Subjects::of(statement, cases, which, predicted).judge(Claim::open(statement), "a GPU")
}

/// Adds to the headline claim the meanings that it does and does not exclude.
pub fn qualify(claim: &mut Claim, meanings: &[MeaningFinding]) {
    let with = |status| {
        let own = meanings.iter().filter(|meaning| meaning.status == status);
        Vec::from_iter(own.map(|meaning| meaning.id.clone()))
    };
    let excludes = with(MeaningSupport::RuledOut);
    let mut note = match &excludes[..] {
        [] => "It excludes no meaning.".into(),
        ids => format!("It excludes {}.", ids.join(", ")),
    };
    if let ids @ [_, ..] = &with(MeaningSupport::Supported)[..] {
        claim.refute();
        note += &format!(" The run supports {}.", ids.join(", "));
    }
    if let ids @ [_, ..] = &with(MeaningSupport::Untested)[..] {
        note += &format!(" Untested: {}.", ids.join(", "));
    }
    claim.excludes = Some(excludes);
    claim.note = format!("{} {note}", claim.note).trim_start().into();
}

impl MutantChoice {
    fn include(self, mutant: &MutantResult) -> bool {
        let is_off = mutant.sites.iter().all(|site| switches_off(&site.site));
        match self {
            MutantChoice::All => true,
            MutantChoice::SwitchedOff => is_off,
            MutantChoice::NotSwitchedOff => !is_off,
            MutantChoice::ExpectingEffect => mutant.expect == Some(Verdict::Effect),
        }
    }
}

impl<'a> Subjects<'a> {
    fn of(
        statement: &Statement,
        cases: &'a Cases<'a>,
        which: MutantChoice,
        predicted: Verdict,
    ) -> Subjects<'a> {
        let own = statement.experiments.iter().flat_map(|name| cases.of(name));
        let mutants = own
            .flat_map(|case| case.mutants())
            .filter(|mutant| mutant.verdict != Verdict::Skipped && which.include(mutant));
        Subjects {
            cases,
            mutants: mutants.collect(),
            predicted,
        }
    }

    fn count(&self, test: impl Fn(&MutantResult) -> bool) -> usize {
        self.mutants.iter().filter(|mutant| test(mutant)).count()
    }

    fn find(&self, test: impl Fn(&MutantResult) -> bool) -> Option<&'a MutantResult> {
        self.mutants.iter().copied().find(|mutant| test(mutant))
    }

    fn contradicts(&self, mutant: &MutantResult) -> bool {
        mutant.verdict != self.predicted
            && (mutant.outcome.differs() || mutant.verdict == Verdict::NoEffect)
    }

    /// `hardware` is what the claim needs, in words.
    fn judge(&self, claim: Claim, hardware: &str) -> Claim {
        let all = self.mutants.len();
        if all == 0 {
            return claim.note("No such mutant was run.");
        }
        if !self.cases.on_gpu() {
            let reached =
                self.count(|mutant| mutant.sites.iter().any(|site| site.ran == Some(true)));
            return claim.note(format!(
                "It needs {hardware}. In the model, {reached} of {all} mutants reach their sites: {}.",
                self.tally()
            ));
        }
        let against = self.find(|mutant| self.contradicts(mutant));
        let not_run = self.count(|mutant| mutant.verdict == Verdict::NotRun);
        if against.is_none() && not_run > 0 {
            return claim.note(format!(
                "The run stopped before {not_run} of its {all} mutants."
            ));
        }
        let agreeing = self.count(|mutant| mutant.verdict == self.predicted);
        let withheld = self.count(|mutant| mutant.verdict == Verdict::Withheld);
        let (status, note) = match (
            against,
            self.find(|mutant| mutant.verdict != self.predicted),
        ) {
            (Some(mutant), _) => (ClaimStatus::Differs, self.cite(mutant)),
            (None, None) => (ClaimStatus::Holds, self.widest_margin()),
            (None, Some(mutant)) if agreeing > 0 && agreeing + withheld == all => (
                ClaimStatus::Holds,
                format!(
                    "Only for those launched. {} {}",
                    self.widest_margin(),
                    self.cite(mutant)
                ),
            ),
            (None, Some(mutant)) => (ClaimStatus::NotTestable, self.cite(mutant)),
        };
        let mut claim = (claim.found(status, self.tally()).note(note))
            .figure("mutants", all as f64)
            .figure("agreeing", agreeing as f64);
        claim.by = self.mutants.iter().map(|mutant| mutant.id).collect();
        match self.predicted {
            Verdict::NoEffect => self.with_results_alone(claim, all - withheld),
            _ => claim,
        }
    }

    /// Adds what outputs and masks show apart from time, which noise cannot touch.
    fn with_results_alone(&self, claim: Claim, launched: usize) -> Claim {
        let results = self.cases.results;
        let is_sound =
            |mutant: &MutantResult| results.experiments[mutant.experiment].void.is_none();
        let same = self.count(|mutant| is_sound(mutant) && has_same_results(mutant));
        let status = match self
            .find(|mutant| is_sound(mutant) && mutant.outcome.differs_in_results())
        {
            Some(_) => ClaimStatus::Differs,
            None if results.is_hardware() && launched > 0 && same == launched => ClaimStatus::Holds,
            None => ClaimStatus::NotTestable,
        };
        let mut claim = claim.figure("same_outputs", same as f64);
        claim.outputs_and_masks = Some(status);
        if status == ClaimStatus::Holds && claim.status != ClaimStatus::Holds {
            claim.note = format!(
                "Outputs and masks are settled: they are the original's in all {same} mutants that were launched. As for time: {}",
                claim.note
            );
        }
        claim
    }

    fn cite(&self, mutant: &MutantResult) -> String {
        let kernel = &self.cases.results.experiments[mutant.experiment].kernel;
        format!(
            "Mutant {} (`{}` in `{kernel}`): {}.",
            mutant.id, mutant.mutation, mutant.reason
        )
    }

    /// What the `no-effect` verdicts among them rule out.
    fn widest_margin(&self) -> String {
        let margins = self
            .mutants
            .iter()
            .filter_map(|mutant| Some(mutant.bound.as_ref()?.margin));
        margins.reduce(f64::max).map_or_else(String::new, |widest| {
            format!("Each no-effect is within its margin, of at most {widest:.0} cycles.")
        })
    }

    /// Such as `2 effect, 5 no-effect`.
    fn tally(&self) -> String {
        let mut counts = BTreeMap::new();
        for mutant in &self.mutants {
            *counts.entry(mutant.verdict).or_insert(0) += 1;
        }
        let each = counts
            .iter()
            .map(|(verdict, count)| format!("{count} {}", verdict.name()));
        Vec::from_iter(each).join(", ")
    }
}

/// Whether it was delivered, ran at its sites, and gave the original's results with no doubt left.
fn has_same_results(mutant: &MutantResult) -> bool {
    let evidence = mutant.evidence.as_ref();
    mutant.same_results
        && evidence.is_some_and(|found| found.delivered.holds() && found.reached.holds())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::claims::HEADLINE;

    #[test]
    fn the_headline_says_what_it_excludes_and_falls_to_a_supported_meaning() {
        let headline = |second| {
            let findings = [("a", MeaningSupport::RuledOut), ("b", second)].map(|(id, status)| {
                MeaningFinding {
                    id: id.into(),
                    hypothesis: String::new(),
                    status,
                    by: Vec::new(),
                    controls: Vec::new(),
                    classes: BTreeMap::new(),
                    note: String::new(),
                }
            });
            let open = Claim::open(Statement::with_id(HEADLINE).unwrap());
            let mut claim = open.found(ClaimStatus::Holds, String::new());
            qualify(&mut claim, &findings);
            claim
        };
        let partial = headline(MeaningSupport::Untested);
        assert_eq!(partial.status, ClaimStatus::Holds);
        assert_eq!(partial.excludes, Some(vec!["a".into()]));
        assert_eq!(
            headline(MeaningSupport::Supported).status,
            ClaimStatus::Differs
        );
    }
}
