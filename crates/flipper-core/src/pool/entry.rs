//! What one bundle brings to a pool.

use std::collections::BTreeSet;

use flipper_base::error::Exit;
use flipper_base::text::{count, offsets};
use flipper_sass::{Table, Target};

use super::{Judged, Member, MemberKind, PooledMutant, PooledSearch, Shift};
use crate::claims::{CLAIMS, Cases, Counted, Scorecard};
use crate::judge::MutantResult;
use crate::plan::Experiment;
use crate::search::SearchResult;
use crate::spec::case_label;
use crate::{Ground, Machine, Verdict};

pub struct PoolEntry {
    pub member: Member,
    pub scorecard: Scorecard,
    /// The claims of whose experiments it holds only some.
    pub partial: BTreeSet<String>,
    /// Those that hardware judged, each after a key that is the same in any bundle that has it.
    pub mutants: Vec<(String, PooledMutant)>,
}

impl Member {
    /// A bundle of which only its machine is known so far. `target` is that of its code.
    pub fn new(
        number: usize,
        bundle: String,
        kind: MemberKind,
        machine: Machine,
        target: &str,
    ) -> Member {
        let ground = machine.ground();
        let (gpu, sm, driver) = match machine {
            Machine::Gpu { name, sm, driver } => (name, Some(sm), driver),
            Machine::Model => (
                machine.to_string(),
                target.parse().ok().map(|code: Target| code.sm),
                None,
            ),
        };
        Member {
            number,
            bundle,
            kind,
            ground,
            gpu,
            architecture: sm.map_or(target.into(), |sm| Target::new(sm).to_string()),
            has_classes: sm.is_some_and(has_classes),
            cards: Vec::new(),
            driver,
            time: None,
            flipper: String::new(),
            rules: None,
            experiments: Vec::new(),
            voids: 0,
            search: None,
            notes: Vec::new(),
        }
    }
}

pub(super) fn has_classes(sm: u16) -> bool {
    Table::for_target(Target::new(sm)).is_some_and(|table| table.has_classes())
}

impl PoolEntry {
    /// Scores a run again, and fills in the rest of its `member`.
    pub fn of_run(mut member: Member, cases: &Cases<'_>, census: Counted) -> PoolEntry {
        let Cases { plan, results, .. } = cases;
        let built_in = Vec::from_iter(plan.experiments.iter().filter_map(Experiment::built_in));
        member.notes = results.notes.iter().map(ToString::to_string).collect();
        if let others @ 1.. = plan.experiments.len() - built_in.len() {
            member.notes.push(format!(
                "No claim counts its {} of experiments that are not built in, or were edited.",
                count(others, "case")
            ));
        }
        member.experiments = BTreeSet::from_iter(built_in)
            .into_iter()
            .map(String::from)
            .collect();
        member.time = results.environment.as_ref().map(|first| first.time.clone());
        (member.flipper, member.rules) = (plan.flipper.clone(), Some(plan.rules));
        member.voids = results.voids().count();
        let partial = CLAIMS.iter().filter(|claim| claim.is_partial_in(plan));
        let judged = results
            .mutants
            .iter()
            .filter(|_| member.ground == Ground::Hardware);
        PoolEntry {
            scorecard: Scorecard::of_stored(String::new(), cases, census),
            partial: partial.map(|claim| claim.id.into()).collect(),
            mutants: judged
                .filter_map(|result| mutant(cases, result, &member))
                .collect(),
            member,
        }
    }

    pub fn of_search(number: usize, search: &SearchResult) -> PoolEntry {
        let (setup, folder) = (&search.state.setup, search.folder.clone());
        let mut entry = PoolEntry {
            member: Member {
                flipper: setup.flipper.clone(),
                notes: search.notes.clone(),
                ..Member::new(
                    number,
                    folder,
                    MemberKind::Search,
                    setup.machine(),
                    &setup.target,
                )
            },
            scorecard: Scorecard::untested("A search can only find a difference."),
            partial: BTreeSet::new(),
            mutants: Vec::new(),
        };
        entry.add_search(search);
        entry
    }

    pub fn add_search(&mut self, search: &SearchResult) {
        self.scorecard.weigh(search);
        let (state, covered) = (&search.state, &search.state.coverage);
        let findings = state.findings.iter();
        self.member.search = Some(PooledSearch {
            seed: state.setup.seed,
            changes: state.setup.changes.clone(),
            programs: covered.programs,
            joins_split: covered.joins_split,
            compared: covered.compared(),
            summary: search.summary.clone(),
            is_conclusive: search.exit != Exit::Inconclusive,
            findings: findings
                .map(|found| format!("`{}`: {}", found.program, found.reason))
                .collect(),
        });
    }
}

fn mutant(
    cases: &Cases<'_>,
    result: &MutantResult,
    member: &Member,
) -> Option<(String, PooledMutant)> {
    let planned = &cases.plan.experiments[result.experiment];
    let original = &cases.results.experiments[result.experiment];
    let experiment = planned
        .built_in()
        .filter(|_| result.verdict != Verdict::Skipped)?;
    let image = cases.plan.mutants[result.id].cubin_sha256()?;
    let case = case_label(&planned.case);
    let at = offsets(&Vec::from_iter(
        result.sites.iter().map(|site| site.site.offset),
    ));
    let timing = result.timing.as_ref().filter(|_| original.void.is_none());
    let margin = original.margin.filter(|&margin| margin > 0.0);
    let shift = timing.zip(margin).map(|(timing, margin)| Shift {
        estimate: timing.estimate,
        interval: timing.interval,
        margin,
        unit: planned.unit().into(),
    });
    let changes_class = result.sites.iter().any(|site| site.site.changes_class());
    let mutant = PooledMutant {
        architecture: member.architecture.clone(),
        experiment: experiment.into(),
        title: planned.name.clone(),
        name: match case.is_empty() {
            true => format!("{} at {at}", result.mutation),
            false => format!("{} at {at} ({case})", result.mutation),
        },
        is_positive_control: result.is_positive_control(),
        is_negative_control: changes_class && !member.has_classes,
        results: vec![Judged {
            number: member.number,
            mutant: result.id,
            verdict: result.verdict,
            shift,
        }],
    };
    Some((format!("{experiment} {case} {image}"), mutant))
}
