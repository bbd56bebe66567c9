//! Those who read an outcome must see what the verdict saw: comparisons, claims and exit codes.

use flipper_base::error::Result;
use flipper_gpu::{Stop, StopKind};

use super::*;
use crate::claims::{BundleFiles, Cases, Counted, HEADLINE, Scorecard};
use crate::drift::{self, Comparer, Comparison, Mixing, Status};
use crate::judge::State;
use crate::plan::{PlannedArgument, PlannedRecording};

/// A made-up run with its results.
struct Judged {
    plan: Plan,
    results: Results,
}

impl Judged {
    fn new(spoil: impl Fn(&mut Run)) -> Judged {
        let [mut planned, mut run] = [Run::new(), Run::new()];
        spoil(&mut planned);
        spoil(&mut run);
        Judged {
            plan: planned.plan,
            results: run.judge(),
        }
    }

    fn against(&self, baseline: &Judged) -> Comparison {
        let comparer = Comparer::new([baseline, self], &Mixing(Vec::new())).unwrap();
        comparer.finish(None, Vec::new()).unwrap()
    }
}

impl drift::JudgedRun for Judged {
    fn name(&self) -> &str {
        "made up"
    }

    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn results(&self) -> &Results {
        &self.results
    }

    fn has_buffers(&self, _: usize, _: Option<usize>) -> bool {
        true
    }

    fn buffer(&self, _: usize, _: Option<usize>, _: &PlannedArgument) -> Result<Vec<u8>> {
        Ok(vec![0; 4])
    }
}

impl BundleFiles for Judged {
    fn cubin(&self, _: usize) -> Option<Vec<u8>> {
        None
    }

    fn npy(&self, _: usize, _: &str) -> Option<Vec<u8>> {
        None
    }
}

fn stop(kind: StopKind) -> Option<(Arm, Stop)> {
    let cause = String::new();
    Some((Arm::Mutant, Stop { kind, cause }))
}

/// Gives each element of the cycles that the run kept a constant shift.
fn shift_elements(run: &mut Run, shifts: &[(usize, f32)]) {
    let element = |&(index, shift): &(usize, f32)| ElementShifts {
        index,
        original: 500.0,
        shifts: vec![shift; BLOCKS],
    };
    run.timed().elements = Some(Elements {
        distinct: 32,
        extremes: shifts.iter().map(element).collect(),
    });
}

#[test]
fn whatever_moves_a_verdict_is_drift_both_ways_and_the_same_when_repeated() {
    use drift::DriftKind::{Code, Effect, Ending, Output};
    type Spoil = fn(&mut Run);
    let changes: [(drift::DriftKind, Spoil); 9] = [
        (Effect, |run| *run.timed() = trial(1.0)),
        (Effect, |run| {
            run.own_loads()
                .for_each(|load| load.whole_ns = Some(4010.0))
        }),
        (Effect, |run| {
            run.own_loads().for_each(|load| load.times[7] = 1010.0)
        }),
        (Effect, |run| shift_elements(run, &[(0, 0.0), (9, 2.0)])),
        (Output, |run| run.be_wrong(BLOCKS)),
        (Output, |run| {
            run.own_loads().for_each(|load| load.differences = wrong())
        }),
        (Ending, |run| run.mutant.checks.stop = stop(StopKind::Fault)),
        (Ending, |run| run.timed().stop = stop(StopKind::Rejected)),
        (Code, |run| {
            run.own_loads()
                .for_each(|load| load.code = ReadBack::Restored(vec![SITE]))
        }),
    ];
    let judged = |spoil: Spoil| {
        Judged::new(|run| {
            run.plan.mutants[0].expect = None;
            shift_elements(run, &[(0, 0.0)]);
            spoil(run);
        })
    };
    let healthy = judged(|_| ());
    for (number, (kind, spoil)) in changes.into_iter().enumerate() {
        let changed = judged(spoil);
        let verdict = changed.results.mutants[0].verdict;
        assert_ne!(verdict, Verdict::NoEffect, "change {number}");
        assert_eq!(
            changed.results.mutants[0].outcome.differs(),
            verdict != Verdict::Inconclusive
        );
        for comparison in [changed.against(&healthy), healthy.against(&changed)] {
            assert_eq!(
                (comparison.drift, comparison.exit),
                ([kind].into(), Exit::Contradicted),
                "change {number}"
            );
        }
        let repeat = changed.against(&changed).checks;
        assert!(
            repeat
                .iter()
                .all(|check| check.finding.status == Status::Same),
            "{repeat:?}"
        );
    }
}

#[test]
fn a_difference_under_conditions_that_the_baseline_never_tried_is_not_drift_and_no_pass() {
    let wrong_on_fresh_inputs = Judged::new(|run| {
        run.plan.mutants[0].expect = None;
        run.mutant.checks = trial(0.0);
        for load in &mut run.mutant.checks.loads {
            load.inputs = 1;
            load.differences
                .extend(wrong().into_iter().filter(|_| load.arm == Arm::Mutant));
        }
    });
    let comparison = wrong_on_fresh_inputs.against(&Judged::new(|_| ()));
    assert_eq!(
        (comparison.drift.len(), comparison.exit),
        (0, Exit::Inconclusive)
    );
}

#[test]
fn a_recorded_launchs_tolerance_follows_the_baselines_noise() {
    // The loads of the original against itself lie this far above and below its time.
    let launch = |time: f64, noise: f64| {
        Judged::new(|run| {
            let recorded = json!({"sha256": "", "writes": "marked", "keeps_data": false});
            run.plan.experiments[0].recorded =
                Some(from_value::<PlannedRecording>(recorded).unwrap());
            let loads = run.baseline.loads.iter_mut().enumerate();
            for (number, load) in loads.chain(run.quiet.loads.iter_mut().enumerate()) {
                load.times.fill(time + [noise, -noise][number / 4 % 2]);
            }
        })
    };
    let cost = |baseline, time| {
        let comparison = launch(time, 5.0).against(baseline);
        let is_drift = comparison.drift.contains(&drift::DriftKind::Cost);
        (comparison.tolerance_percent.unwrap().most, is_drift)
    };
    let (quiet, noisy) = (launch(1000.0, 5.0), launch(1000.0, 30.0));
    assert_eq!(cost(&quiet, 1020.0), (4.0, false));
    assert_eq!(cost(&quiet, 1060.0), (4.0, true));
    assert_eq!(cost(&noisy, 1060.0), (9.0, false));
}

#[test]
fn code_whose_control_flow_the_driver_changed_was_not_delivered_and_no_search_counts_it() {
    let delivered = |steering| {
        let (mutant, _) = judged(|run| {
            run.mutant.screened = true;
            for load in &mut run.timed().loads {
                load.code = ReadBack::Elsewhere {
                    words: 1,
                    first: 0x10,
                    steering,
                    digest: String::new(),
                };
            }
        });
        let mut coverage = crate::search::SearchCoverage::default();
        coverage.count(String::new(), "", &mutant.outcome);
        (mutant.outcome.delivered(), coverage.compared())
    };
    assert_eq!(
        [None, Some(0x10)].map(delivered),
        [(State::Holds, 1), (State::Fails, 0)]
    );
}

/// The headline claim of a Blackwell run.
fn headline(spoil: impl Fn(&mut Run), is_finished: bool) -> crate::claims::Claim {
    let mut run = Judged::new(|run| {
        let experiment = &mut run.plan.experiments[0];
        (experiment.file, experiment.target) = ("builtin:barrier-class".into(), "sm_120".into());
        spoil(run);
    });
    if !is_finished {
        run.results = Judge::new(&run.plan).finish();
        run.results.mark_unfinished();
    }
    let cases = Cases {
        plan: &run.plan,
        results: &run.results,
        files: &run,
    };
    let claims = Scorecard::of(String::new(), &cases, Counted::default()).claims;
    claims
        .into_iter()
        .find(|claim| claim.id == HEADLINE)
        .unwrap()
}

#[test]
fn a_class_flip_that_fails_in_any_way_contradicts_the_study() {
    use crate::claims::ClaimStatus::{Differs, Holds};
    assert_eq!(headline(|_| (), true).status, Holds);
    for kind in [StopKind::Fault, StopKind::Hang, StopKind::Rejected] {
        let claim = headline(|run| run.timed().stop = stop(kind), true);
        assert_eq!(
            (claim.status, claim.outputs_and_masks),
            (Differs, Some(Differs))
        );
    }
}

#[test]
fn work_that_was_not_done_is_no_pass_and_is_not_inconclusive() {
    let claim = headline(|_| (), false);
    assert!(claim.status == crate::claims::ClaimStatus::NotTestable && !claim.is_inconclusive());
    let mut plan = plan();
    (plan.rules, plan.mutants[0].expect) = (Rules::CURRENT, None);
    let results = Judge::new(&plan).finish();
    assert_eq!(
        (results.mutants[0].verdict, results.exit),
        (Verdict::NotRun, Exit::Inconclusive)
    );
    let comparison = Judged { plan, results }.against(&Judged::new(|_| ()));
    assert!(
        comparison
            .checks
            .iter()
            .all(|check| check.finding.status == Status::NotRun)
    );
    assert_eq!(comparison.exit, Exit::Inconclusive);
}

#[test]
fn a_null_never_rests_on_a_model_that_another_mutants_probe_contradicts() {
    let verdict = |rules, is_contradicted_first: bool| {
        let mut run = Run::new();
        run.plan.rules = rules;
        run.plan.mutants.extend(plan().mutants);
        run.plan.mutants[1].id = 1;
        run.mutant.reach[0] = Reach {
            site: None,
            joins: vec![None],
        };
        let mut other = Run::new().mutant;
        (other.id, other.reach[0].site) = (1, probed(0, 0));
        if is_contradicted_first {
            std::mem::swap(&mut run.mutant, &mut other);
        }
        run.later_mutants.push(other);
        run.judge().mutants[0].verdict
    };
    let orders = |rules| [true, false].map(|first| verdict(rules, first));
    assert_eq!(orders(Rules::CURRENT), [Verdict::Inconclusive; 2]);
    assert_eq!(
        orders(Rules::SECOND),
        [Verdict::Inconclusive, Verdict::NoEffect]
    );
}
