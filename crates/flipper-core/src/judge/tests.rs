//! The rules of evidence, on made-up records of one mutant that flips a bit of a BSYNC.

mod readers;

use flipper_base::error::Exit;
use flipper_stats::Arm;
use serde_json::{from_value, json};

use super::evidence::PieceKind;
use super::record::{
    Baseline, Coverage, Delayed, ElementShifts, Elements, Ending, Observed, Predicted, Prediction,
    Probed, Reach, ReadBack, Record, Sample, Trial,
};
use super::{Judge, MutantResult, Results};
use crate::buffer::Difference;
use crate::plan::{Plan, Rules};
use crate::{Channel, Verdict};

const SITE: u32 = 0x260;
const BLOCKS: usize = 24;
/// With three comparisons, so many blocks with a wrong result blame the mutant.
const BLOCKS_TO_BLAME: usize = 9;

/// A run whose every record supports `no-effect`, until a test spoils one.
struct Run {
    plan: Plan,
    device: &'static str,
    baseline: Trial,
    quiet: Trial,
    planted: Trial,
    delayed: Trial,
    mutant: Observed,
    later_mutants: Vec<Observed>,
}

/// Blocks in which the original takes 1,000 cycles and 4 µs, and the other arm `shift` cycles more.
fn trial(shift: f64) -> Trial {
    let load = |arm| Sample {
        times: vec![1000.0 + if arm == Arm::Mutant { shift } else { 0.0 }; 15],
        whole_ns: Some(4000.0),
        ..Sample::new(arm, ReadBack::Intact)
    };
    let block = [Arm::Original, Arm::Mutant, Arm::Mutant, Arm::Original];
    Trial {
        loads: block.repeat(BLOCKS).into_iter().map(load).collect(),
        ..Trial::default()
    }
}

fn probed(ran: usize, split: usize) -> Option<Probed> {
    Some(Probed {
        launches: 16,
        ran,
        split,
        masks: Vec::new(),
    })
}

fn wrong() -> Vec<Difference> {
    vec![Difference {
        buffer: "out".into(),
        count: 1,
        first: 0,
        original: "1".into(),
        found: "2".into(),
        how: None,
    }]
}

/// The model finishes under two schedules, and under the second with these differences.
fn prediction(differences: Vec<Difference>) -> Prediction {
    let run = |schedule: &str, differences| Predicted {
        schedule: schedule.into(),
        end: Ending::Finished,
        steps: 100,
        lanes: 3200,
        differences,
        lapses: Vec::new(),
    };
    Prediction {
        runs: vec![run("hopper", Vec::new()), run("reversed", differences)],
        coverage: vec![Coverage {
            issued: 2,
            enabled: 2,
            split: 2,
            joined: 1,
            ..Coverage::default()
        }],
        ..Prediction::default()
    }
}

fn plan() -> Plan {
    let buffer =
        |name, observe| json!({"name": name, "type": "u32", "observe": observe, "sha256": ""});
    let experiment = json!({
        "name": "made up", "case": {}, "file": "", "cubin": "", "sha256": "", "target": "sm_90",
        "kernel": "k", "grid": [1, 1, 1], "block": [32, 1, 1], "shared_bytes": 0,
        "arguments": [buffer("out", "output"), buffer("cycles", "cycles")],
        "margin": {"cycles": 5.0}, "seed": 1, "timeout_seconds": 5.0,
    });
    let site = json!({
        "offset": SITE, "changes": ["class"], "gated": true, "timed": true,
        "before": "000fea00038000000000000000007941", "after": "000fea00038001000000000000007941",
    });
    from_value(json!({
        "format": 2, "flipper": "0", "rules": 2, "comparisons": 3, "experiments": [experiment],
        "mutants": [{"id": 0, "mutation": "bit 72", "expect": "no-effect", "sites": [site]}],
    }))
    .unwrap()
}

impl Run {
    fn new() -> Run {
        let mut mutant = Observed::new(0, Some(prediction(Vec::new())), Some(trial(0.0)));
        mutant.reach = vec![Reach {
            site: probed(16, 16),
            joins: vec![probed(16, 16)],
        }];
        Run {
            plan: plan(),
            device: "a GPU",
            baseline: trial(0.0),
            quiet: trial(0.0),
            planted: trial(4.0),
            delayed: trial(5.0),
            mutant,
            later_mutants: Vec::new(),
        }
    }

    fn timed(&mut self) -> &mut Trial {
        self.mutant.trial.as_mut().unwrap()
    }

    fn own_loads(&mut self) -> impl Iterator<Item = &mut Sample> {
        let loads = self.timed().loads.iter_mut();
        loads.filter(|load| load.arm == Arm::Mutant)
    }

    /// Makes the mutant wrong in so many blocks.
    fn be_wrong(&mut self, blocks: usize) {
        let loads = self.own_loads().step_by(2).take(blocks);
        loads.for_each(|load| load.differences = wrong());
    }

    fn judge(self) -> Results {
        let environment = json!({"time": "", "device": {
            "number": 0, "count": 1, "name": self.device, "uuid": "", "sm": 90,
            "multiprocessors": 1, "clock_khz": 1_000_000, "cuda": "13.0", "driver_file": "",
        }});
        let experiment = 0;
        let records = [
            Record::Environment(from_value(environment).unwrap()),
            Record::Baseline(Baseline {
                unlike_recording: Vec::new(),
                empty_launch_ns: None,
                buffers: Vec::new(),
                experiment,
                model: prediction(Vec::new()),
                trial: Some(self.baseline),
                unwritten: Vec::new(),
                model_differences: Some(Vec::new()),
            }),
            Record::Quiet {
                experiment,
                trial: self.quiet,
            },
            Record::Planted {
                experiment,
                stalls: 4,
                offsets: vec![0x10],
                trial: self.planted,
            },
            Record::Delayed(Delayed {
                experiment,
                first: SITE,
                last: SITE,
                cycles: 5,
                trial: self.delayed,
            }),
            Record::Mutant(self.mutant),
        ];
        let mut judge = Judge::new(&self.plan);
        let later = self.later_mutants.into_iter().map(Record::Mutant);
        records
            .into_iter()
            .chain(later)
            .for_each(|record| judge.take(record).unwrap());
        judge.finish()
    }
}

fn judged(spoil: impl FnOnce(&mut Run)) -> (MutantResult, Exit) {
    let mut run = Run::new();
    spoil(&mut run);
    let mut results = run.judge();
    (results.mutants.remove(0), results.exit)
}

#[track_caller]
fn lacks(kind: PieceKind, exit: Exit, spoil: impl FnOnce(&mut Run)) -> MutantResult {
    let (mutant, found) = judged(spoil);
    let missing = mutant
        .evidence
        .as_ref()
        .unwrap()
        .missing()
        .map(|(kind, _)| kind);
    let all = (mutant.verdict, Vec::from_iter(missing), found);
    assert_eq!(
        all,
        (Verdict::Inconclusive, vec![kind], exit),
        "{}",
        mutant.reason
    );
    mutant
}

#[track_caller]
fn shows(channel: Channel, spoil: impl FnOnce(&mut Run)) -> MutantResult {
    let (mutant, exit) = judged(spoil);
    let all = (mutant.verdict, &mutant.channels[..], exit);
    assert_eq!(all, (Verdict::Effect, &[channel][..], Exit::Contradicted));
    mutant
}

#[test]
fn all_five_pieces_give_a_no_effect_with_its_limits() {
    let (mutant, exit) = judged(|_| ());
    assert_eq!((mutant.verdict, exit), (Verdict::NoEffect, Exit::Done));
    let limits = mutant.bound.unwrap().limits.unwrap();
    // 768 launches were right, and 720 of them timed.
    assert_eq!((limits.wrong_one_in, limits.slow_one_in), (256, 188));
    assert_eq!(limits.whole_kernel_ns, Some(40.0));
}

#[test]
fn a_stand_in_never_gives_one() {
    let (mutant, _) = judged(|run| run.device = "flipper stand-in");
    assert_eq!(mutant.verdict, Verdict::Inconclusive);
    assert_eq!(mutant.evidence.unwrap().missing().count(), 0);
}

#[test]
fn one_load_that_was_not_delivered_is_enough_to_withhold_it() {
    let spoil = |run: &mut Run| run.timed().loads[41].code = ReadBack::Restored(vec![SITE]);
    lacks(PieceKind::Delivered, Exit::Inconclusive, spoil);
}

#[test]
fn the_probes_outrank_the_model() {
    lacks(PieceKind::Reached, Exit::Inconclusive, |run| {
        run.mutant.reach[0].site = probed(0, 0)
    });
    let unsplit = lacks(PieceKind::Reached, Exit::Inconclusive, |run| {
        run.mutant.reach[0].joins = vec![probed(16, 0)]
    });
    assert_eq!(unsplit.sites[0].met_split, Some(false));
}

#[test]
fn the_model_stands_in_where_no_probe_fits() {
    let (mutant, _) = judged(|run| {
        run.mutant.reach[0] = Reach {
            site: None,
            joins: vec![None],
        }
    });
    assert_eq!(mutant.verdict, Verdict::NoEffect);
    assert_eq!(mutant.sites[0].shown_by, Some(crate::plan::Backend::Model));
}

#[test]
fn a_delay_must_show_at_the_site_and_one_within_the_margin_somewhere() {
    lacks(PieceKind::Sensitive, Exit::Inconclusive, |run| {
        run.delayed = trial(0.0)
    });
    lacks(PieceKind::Sensitive, Exit::Inconclusive, |run| {
        run.delayed = trial(1.0)
    });
    lacks(PieceKind::Sensitive, Exit::Void, |run| {
        run.planted = trial(0.0)
    });
    lacks(PieceKind::Sensitive, Exit::Void, |run| {
        run.planted = trial(6.0)
    });
}

#[test]
fn a_plant_that_changes_the_results_proves_nothing() {
    lacks(PieceKind::Sensitive, Exit::Void, |run| {
        run.planted.loads[1].differences = wrong()
    });
    lacks(PieceKind::Sensitive, Exit::Inconclusive, |run| {
        run.delayed.loads[1].differences = wrong()
    });
}

#[test]
fn the_original_must_equal_itself() {
    lacks(PieceKind::Quiet, Exit::Inconclusive, |run| {
        run.quiet = Trial::default()
    });
    let (mutant, exit) = judged(|run| run.quiet = trial(1.0));
    assert_eq!((mutant.verdict, exit), (Verdict::Inconclusive, Exit::Void));
}

#[test]
fn every_measure_of_time_can_show_an_effect() {
    shows(Channel::Time, |run| *run.timed() = trial(1.0));
    shows(Channel::Time, |run| {
        run.own_loads()
            .for_each(|load| load.whole_ns = Some(4100.0))
    });
    shows(Channel::Time, |run| {
        run.own_loads().for_each(|load| load.times[7] = 2000.0)
    });
    shows(Channel::Time, |run| {
        let element = ElementShifts {
            index: 9,
            original: 500.0,
            shifts: vec![30.0; BLOCKS],
        };
        run.timed().elements = Some(Elements {
            distinct: 32,
            extremes: vec![element],
        })
    });
}

#[test]
fn a_measure_that_is_missing_is_no_evidence() {
    lacks(PieceKind::Equivalent, Exit::Inconclusive, |run| {
        run.timed().loads[2].whole_ns = None
    });
}

#[test]
fn a_mismatch_is_the_mutants_once_it_has_recurred_and_the_original_has_none() {
    lacks(PieceKind::Equivalent, Exit::Inconclusive, |run| {
        run.be_wrong(BLOCKS_TO_BLAME - 1)
    });
    shows(Channel::Output, |run| run.be_wrong(BLOCKS_TO_BLAME));
    let (mutant, exit) = judged(|run| {
        run.be_wrong(BLOCKS);
        run.timed().loads[0].differences = wrong();
    });
    assert_eq!((mutant.verdict, exit), (Verdict::Inconclusive, Exit::Void));
}

#[test]
fn a_race_in_the_model_bars_a_null_and_is_named_beside_a_gain() {
    let race = |run: &mut Run| run.mutant.model = Some(prediction(wrong()));
    assert!(lacks(PieceKind::Equivalent, Exit::Inconclusive, race).race);
    let faster = shows(Channel::Time, |run| {
        race(run);
        *run.timed() = trial(-3.0);
    });
    assert!(faster.race);
}

#[test]
fn a_bound_on_wrong_results_takes_its_launches() {
    let asking = |one_in| move |run: &mut Run| run.plan.experiments[0].wrong_one_in = Some(one_in);
    assert_eq!(judged(asking(256)).0.verdict, Verdict::NoEffect);
    lacks(PieceKind::Equivalent, Exit::Inconclusive, asking(257));
}

#[test]
fn the_first_rules_keep_their_verdicts() {
    let (mutant, _) = judged(|run| {
        run.plan.rules = Rules::FIRST;
        (run.delayed, run.mutant.probes) = (trial(0.0), vec![Some(true)]);
        run.own_loads()
            .for_each(|load| load.whole_ns = Some(9000.0));
    });
    assert_eq!(mutant.verdict, Verdict::NoEffect);
    assert!(mutant.bound.unwrap().limits.is_none());
}
