//! The claims of Alpin Dale's "Characterizing Warp Divergence from Pascal to Blackwell" (arXiv
//! 2607.23402) and flipper's own, and what a run says of each.

mod cases;
mod claim;
mod costs;
mod fit;
mod flips;
mod generations;
mod kept;
mod meanings;
pub mod noise;
mod questions;
mod recognise;
mod scorecard;
mod table;

pub use cases::{BundleFiles, Cases};
pub use claim::Estimate;
pub use recognise::recognise;
pub use scorecard::{
    Claim, ClaimStatus, Counted, Margins, MeaningFinding, MeaningSupport, QuestionAnswer,
    Scorecard, SearchSummary, Widened,
};
pub use table::{Author, CLAIMS, HEADLINE, Needs, Statement};

use crate::Verdict;
use crate::plan::Backend;
use crate::search::{FindingKind, SearchResult};
use table::Test;

impl Scorecard {
    /// Holds a run and a census against every claim. `bundle` is what the user calls the run.
    pub fn of(bundle: String, cases: &Cases<'_>, census: Counted) -> Scorecard {
        let (results, meanings) = (cases.results, meanings::findings(cases));
        let claims = CLAIMS.iter().map(|statement| {
            let mut claim = test(statement, cases, &census);
            let own = statement.experiments.iter().flat_map(|name| cases.of(name));
            claim.experiments = own.map(|case| case.index).collect();
            if statement.id == HEADLINE {
                flips::qualify(&mut claim, &meanings);
            }
            claim
        });
        let voids = results.experiments.iter().filter_map(|experiment| {
            Some(format!(
                "`{}` is void: {}.",
                experiment.name,
                experiment.void.as_ref()?
            ))
        });
        Scorecard {
            bundle,
            backend: results.backend,
            machine: match cases.target() {
                Some(target) => format!("{}, with code for {target}", results.machine()),
                None => results.machine().to_string(),
            },
            exit: results.exit,
            margins: noise::margins(cases.plan, results),
            claims: claims.collect(),
            meanings,
            answers: questions::answers(cases),
            census,
            search: None,
            notes: voids
                .chain(results.notes.iter().map(ToString::to_string))
                .collect(),
        }
    }

    /// The same for anyone's bundle, which speaks only of its own code, and not of that which this
    /// release has built in.
    pub fn of_stored(bundle: String, cases: &Cases<'_>, census: Counted) -> Scorecard {
        let (ran_costs, has_census) = (
            !cases.of("cost-laws").is_empty(),
            !census.targets.is_empty(),
        );
        let mut scorecard = Scorecard::of(bundle, cases, census);
        for (claim, statement) in scorecard.claims.iter_mut().zip(&CLAIMS) {
            let lack = match statement.test {
                Test::Census(_) if has_census => continue,
                Test::Census(_) => "It took no census.",
                _ if statement.needs() == Needs::Code && !ran_costs => {
                    "It did not run the cost laws."
                }
                _ => continue,
            };
            *claim = Claim::open(statement).note(lack);
        }
        scorecard
    }

    /// Every claim and meaning with nothing found out, for this reason.
    pub fn untested(why: &str) -> Scorecard {
        Scorecard {
            claims: CLAIMS
                .iter()
                .map(|statement| Claim::open(statement).note(why))
                .collect(),
            meanings: meanings::untested(why),
            ..Scorecard::default()
        }
    }

    /// Holds a search against the headline claim. Gives whether a change of class showed on a GPU.
    pub fn weigh(&mut self, search: &SearchResult) -> bool {
        let setup = &search.state.setup;
        let bears = setup.backend == Backend::Gpu && setup.changes_classes();
        let mut findings = search.state.findings.iter().filter(|_| bears);
        let Some(finding) = findings.find(|finding| finding.kind == FindingKind::Difference) else {
            return false;
        };
        // Before sm_100 the bits are no class, and the claim stays untested.
        match (setup.has_classes(), search.checked) {
            (true, true) => self.refute_headline(finding.file()),
            (true, false) => self.doubt_headline(),
            (false, _) => {}
        }
        search.checked
    }

    fn refute_headline(&mut self, file: &str) {
        for claim in self.claims.iter_mut().filter(|claim| claim.id == HEADLINE) {
            claim.refute();
            claim.note += &format!(" The search found a difference: {file}.");
        }
    }

    /// Takes such a finding from a search that cannot be checked. It settles nothing either way.
    pub fn doubt_headline(&mut self) {
        for claim in self.claims.iter_mut().filter(|claim| claim.id == HEADLINE) {
            for status in claim
                .outputs_and_masks
                .iter_mut()
                .chain([&mut claim.status])
            {
                if *status == ClaimStatus::Holds {
                    *status = ClaimStatus::NotTestable;
                }
            }
            claim.note += " An unchecked search says that it found a difference.";
        }
    }

    /// Leaves open each claim that rests on a census with no hash, unless `stored` says the same of it.
    pub fn doubt_census(&mut self, stored: &[Claim]) {
        for (claim, statement) in self.claims.iter_mut().zip(&CLAIMS) {
            let disagrees = |then: &Claim| then.id == claim.id && then.status != claim.status;
            if matches!(statement.test, Test::Census(_)) && stored.iter().any(disagrees) {
                let why = "Its census has no hash, and no longer gives what its scorecard says.";
                *claim = Claim::open(statement).note(why);
            }
        }
    }
}

fn test(statement: &Statement, cases: &Cases<'_>, census: &Counted) -> Claim {
    let open = Claim::open(statement);
    match statement.test {
        Test::Cost(law) => costs::test(law, open, cases)
            .unwrap_or_else(|| Claim::open(statement).note(cases.lack())),
        Test::CodeKept => kept::test(open, cases),
        Test::Census(change) => generations::test(change, open, census),
        Test::ClassFlips => flips::of_classes(statement, cases),
        Test::NoEffect(which) => flips::of_mutants(statement, cases, which, Verdict::NoEffect),
        Test::Effect(which) => flips::of_mutants(statement, cases, which, Verdict::Effect),
    }
}
