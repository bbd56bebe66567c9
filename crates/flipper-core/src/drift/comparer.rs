//! Making a comparison: pairing two runs' images, checking each pair, and summing up.

use std::collections::BTreeSet;

use flipper_base::error::{Exit, Result};

use super::side::{JudgedRun, Pair, Side};
use super::{
    Comparison, DriftCheck, DriftKind, Mixed, Mixing, Origin, Status, Tolerances, pairing,
};
use crate::exit;

/// A comparison in the making.
pub struct Comparer<'a> {
    /// The baseline, and the later run.
    runs: [&'a dyn JudgedRun; 2],
    mixed: Vec<Mixed>,
    pairs: Vec<Pair<'a>>,
    /// Those of the code that each driver compiled. One that varies by itself voids nothing else.
    compiled: Vec<Pair<'a>>,
    checks: Vec<DriftCheck>,
}

impl<'a> Comparer<'a> {
    /// Refuses runs that are unlike in a way that `mixing` does not allow, or that share nothing.
    pub fn new(runs: [&'a dyn JudgedRun; 2], mixing: &Mixing) -> Result<Comparer<'a>> {
        let mut comparer = Comparer {
            runs,
            mixed: mixing.check(runs.map(Origin::of).each_ref())?,
            pairs: Vec::new(),
            compiled: Vec::new(),
            checks: Vec::new(),
        };
        comparer.pairs = comparer.pair(runs);
        Ok(comparer)
    }

    /// Adds the runs of what each driver compiled, which an audit may lack.
    pub fn add_compiled(&mut self, subject: &str, runs: [Option<&'a dyn JudgedRun>; 2]) {
        match runs {
            [Some(before), Some(after)] => {
                for pair in self.pair([before, after]) {
                    match pair.before.void().and(pair.after.void()) {
                        Some(why) => self.add([Status::Unmeasured
                            .because(why)
                            .of(&pair.before.label(), None)]),
                        None => self.compiled.push(pair),
                    }
                }
            }
            [None, None] => {}
            [before, _] => {
                let holder = self.runs[usize::from(before.is_none())].name();
                self.add([Status::Unmatched
                    .because(format!("only in {holder}"))
                    .of(subject, None)]);
            }
        }
    }

    /// Whether any kernel is in both runs.
    pub fn has_pairs(&self) -> bool {
        !self.pairs.is_empty() || !self.compiled.is_empty()
    }

    pub fn add(&mut self, checks: impl IntoIterator<Item = DriftCheck>) {
        self.checks.extend(checks);
    }

    /// `wrong_results` is a sentence that goes before the summary.
    pub fn finish(
        mut self,
        wrong_results: Option<String>,
        notes: Vec<String>,
    ) -> Result<Comparison> {
        let all = || self.pairs.iter().chain(&self.compiled);
        let timed_pairs = all().filter(|pair| !pair.before.planned().untimed).count();
        let (mut checks, mut recorded_costs) = (Vec::new(), Vec::new());
        for run in self.runs.iter().filter(|run| !run.results().finished) {
            let finding = Status::NotRun.because("it was stopped before its end");
            checks.push(finding.of(run.name(), None));
        }
        let mut bits = Vec::new();
        for pair in all() {
            let own = pair.checks(timed_pairs)?;
            if pair.before.planned().recorded.is_some() {
                let costs = own
                    .iter()
                    .filter(|check| check.kind == Some(DriftKind::Cost));
                recorded_costs.extend(costs.filter_map(|check| check.finding.contrast.clone()));
            }
            bits.extend(super::BitChange::of(*pair, &own));
            checks.extend(own);
        }
        checks.append(&mut self.checks);

        let drifting = checks
            .iter()
            .filter(|check| check.finding.status == Status::Drift);
        let drift = BTreeSet::from_iter(drifting.filter_map(|check| check.kind));
        // An expectation that the baseline contradicts too is no news.
        let contradicted = self
            .pairs
            .iter()
            .filter(|pair| pair.after.contradicts() && !pair.before.contradicts());
        let contradicted = Vec::from_iter(contradicted.map(|pair| pair.after.label()));
        // A run is void when a recorded launch computes something else, but here that is the finding.
        let is_void = |pair: &Pair<'_>| pair.lost_replay().is_none() && pair.void().is_some();
        let exit = exit::of_comparison(&exit::ComparisonFacts {
            checks: &checks,
            has_void_pair: self.pairs.iter().any(is_void),
            lacks_control: self.runs.map(|run| run.results().exit == Exit::Void),
            newly_contradicted: contradicted.len(),
        });
        let mut comparison = Comparison {
            baseline: self.runs[0].name().into(),
            bundle: self.runs[1].name().into(),
            exit,
            summary: String::new(),
            drift,
            contradicted,
            bits,
            mixed: self.mixed,
            tolerance_percent: Tolerances::of(&recorded_costs),
            notes,
            checks,
        };
        comparison.summary = comparison.summarise(wrong_results);
        Ok(comparison)
    }

    /// The originals and mutants that both runs plan. Each that only one does gets a check.
    fn pair(&mut self, runs: [&'a dyn JudgedRun; 2]) -> Vec<Pair<'a>> {
        let (plans, mut pairs) = (runs.map(|run| run.plan()), Vec::new());
        let side = |which: usize, experiment, mutant| Side {
            run: runs[which],
            experiment,
            mutant,
        };
        let mut take = |before: Option<Side<'a>>, after: Option<Side<'a>>| match (before, after) {
            (Some(before), Some(after)) => pairs.push(Pair { before, after }),
            (Some(only), None) => self.checks.push(unmatched(only, runs[1])),
            (None, Some(only)) => self.checks.push(unmatched(only, runs[0])),
            (None, None) => {}
        };
        for [before, after] in pairing::experiments(plans) {
            take(
                before.map(|index| side(0, index, None)),
                after.map(|index| side(1, index, None)),
            );
            let (Some(before), Some(after)) = (before, after) else {
                continue;
            };
            for [earlier, later] in pairing::mutants(plans, [before, after]) {
                take(
                    earlier.map(|id| side(0, before, Some(id))),
                    later.map(|id| side(1, after, Some(id))),
                );
            }
        }
        pairs
    }
}

fn unmatched(only: Side<'_>, other: &dyn JudgedRun) -> DriftCheck {
    let mut detail = format!("only in {}", only.run.name());
    if only.mutant.is_none()
        && let Some(how) = pairing::nearest_difference(only.planned(), other.plan())
    {
        detail += &format!("; {} launches that kernel with {how}", other.name());
    }
    Status::Unmatched.because(detail).of(&only.label(), None)
}
