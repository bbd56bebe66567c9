//! The order of the steps, on made-up loads.

use std::time::Duration;

use flipper_stats::Arm;

use super::*;
use crate::buffer::{Element, difference};
use crate::judge::record::{Probed, ReadBack, Sample};
use crate::plan::{Prepared, Settings};
use crate::spec::Spec;

/// What the made-up GPU does with a mutant.
#[derive(Clone, Copy, PartialEq)]
enum Truth {
    Same,
    Slower,
    Wrong,
    WrongWhenHarsh,
    Restored,
    Unsafe,
}

fn plan() -> Plan {
    let specs = Spec::load_all(&["builtin:barrier-class"]).unwrap();
    let mut plan = Prepared::kernels(specs, &Settings::default(), None)
        .unwrap()
        .plan;
    plan.backend = Backend::Gpu;
    plan
}

fn load(arm: Arm, truth: Truth, setting: Setting, launches: usize) -> Sample {
    let truth = if arm == Arm::Mutant {
        truth
    } else {
        Truth::Same
    };
    let is_wrong =
        truth == Truth::Wrong || (truth == Truth::WrongWhenHarsh && setting == Setting::Harsh);
    let code = match truth {
        Truth::Restored => ReadBack::Restored(vec![0]),
        _ => ReadBack::Intact,
    };
    let differs = difference("out", Element::U8, None, false, [&[0], &[is_wrong.into()]]);
    Sample {
        differences: Vec::from_iter(differs),
        untimed: launches - 1,
        ..Sample::new(arm, code)
    }
}

const BLOCK: [Arm; 4] = [Arm::Original, Arm::Mutant, Arm::Mutant, Arm::Original];

/// Every step that the judge asks for, with each run of equal ones given once.
fn steps(plan: &Plan, mutant: &Mutant, truth: Truth) -> Vec<Step> {
    let tests = TimingTests {
        plan,
        margin: 5.0,
        in_cycles: true,
        clock_khz: 1_000_000,
        whole_kernel_share: 0.01,
    };
    let (mut gathered, mut controls) = (Gathered::default(), ControlsTried::default());
    let mut steps = Vec::new();
    while !matches!(steps.last(), Some(Step::Done(_))) {
        let buffers = BufferTraits::default();
        let inquiry = Inquiry {
            tests,
            mutant,
            buffers,
            controls,
            gathered: &gathered,
        };
        let step = inquiry.next_step(|| truth == Truth::Unsafe);
        match step {
            Step::ReadBack => gathered.loads_intact = Some(true),
            Step::Rehearse(Rehearse::Launch) => gathered.rehearsal = Some(None),
            Step::Rehearse(Rehearse::FreshInputs) => gathered.fresh = Some(Default::default()),
            Step::Rehearse(Rehearse::RestOfLaunch) => gathered.has_rest_of_launch = true,
            Step::Time(Time::Original) => controls.original = true,
            Step::Time(Time::Mutant { blocks, .. }) => {
                let timed = |arm| {
                    let slower = truth == Truth::Slower && arm == Arm::Mutant;
                    Sample {
                        times: vec![if slower { 1100.0 } else { 1000.0 }; plan.launches],
                        whole_ns: Some(1000.0),
                        ..load(arm, truth, Setting::Usual, 1)
                    }
                };
                gathered.timed.loads = BLOCK.repeat(blocks).into_iter().map(timed).collect();
                gathered.times = tests.times(&gathered.timed);
            }
            Step::Check(Check::Screen | Check::Load { .. }) => {
                let loads = vec![load(Arm::Mutant, truth, Setting::Usual, 1)];
                gathered.lone_load = Some(Trial {
                    loads,
                    ..Trial::default()
                });
            }
            Step::Check(Check::Block(block)) => {
                let loads = BLOCK.map(|arm| load(arm, truth, block.setting, block.launches));
                gathered.checks.loads.extend(loads);
                gathered.check_blocks.push((block, Duration::ZERO));
            }
            Step::Probe => {
                let probed = Probed {
                    launches: 16,
                    ran: 16,
                    split: 16,
                    ..Probed::default()
                };
                let reach = |_| Reach {
                    site: Some(probed.clone()),
                    joins: Vec::new(),
                };
                gathered.reach = Some(mutant.sites.iter().map(reach).collect());
            }
            Step::Delay(Delay::Anywhere) => controls.plant = true,
            Step::Delay(Delay::BesideSites(_)) => gathered.has_site_delays = true,
            Step::Done(_) => {}
        }
        steps.push(step);
    }
    steps.dedup();
    steps
}

fn first_mutant(plan: &Plan) -> &Mutant {
    plan.applying(0)
        .find(|mutant| mutant.is_harmless())
        .unwrap()
}

fn harsh_block() -> Step {
    let setting = Setting::Harsh;
    Step::Check(Check::Block(CheckBlock {
        setting,
        launches: HARSH.len(),
        asks_writes: false,
    }))
}

#[test]
fn a_mutant_that_shows_nothing_gets_every_step() {
    let plan = plan();
    assert_eq!(
        steps(&plan, first_mutant(&plan), Truth::Same),
        [
            Step::Rehearse(Rehearse::Launch),
            Step::Time(Time::Original),
            Step::Delay(Delay::Anywhere),
            Step::Time(Time::Mutant {
                blocks: plan.looks[0],
                compares: true
            }),
            Step::Probe,
            Step::Rehearse(Rehearse::FreshInputs),
            harsh_block(),
            Step::Rehearse(Rehearse::RestOfLaunch),
            Step::Delay(Delay::BesideSites(vec![0, 1])),
            Step::Done(Enough::Complete),
        ]
    );
}

#[test]
fn what_settles_the_verdict_ends_the_steps() {
    let plan = plan();
    for (truth, ended, count) in [
        (Truth::Unsafe, Enough::Withheld, 2),
        (Truth::Slower, Enough::TimeDiffers, 5),
        (Truth::Wrong, Enough::ResultsDiffer, 5),
        (Truth::Restored, Enough::Undelivered, 5),
    ] {
        let steps = steps(&plan, first_mutant(&plan), truth);
        assert_eq!(
            (steps.last(), steps.len()),
            (Some(&Step::Done(ended)), count)
        );
    }
}

#[test]
fn a_wrong_result_is_pursued_under_the_conditions_that_showed_it() {
    let plan = plan();
    let steps = steps(&plan, first_mutant(&plan), Truth::WrongWhenHarsh);
    assert!(steps.ends_with(&[harsh_block(), Step::Done(Enough::ResultsDiffer)]));
}

#[test]
fn a_sync_that_costs_time_is_still_checked_for_wrong_results() {
    let plan = plan();
    let mutant = Mutant {
        off: serde_json::from_str(r#"{"syncs": []}"#).unwrap(),
        sites: first_mutant(&plan).sites.clone(),
        ..Mutant::default()
    };
    let steps = steps(&plan, &mutant, Truth::Slower);
    assert!(steps.contains(&harsh_block()) && !steps.contains(&Step::Delay(Delay::Anywhere)));
    assert_eq!(steps.last(), Some(&Step::Done(Enough::TimeDiffers)));
}

#[test]
fn screening_goes_on_only_after_a_difference() {
    let plan = Plan {
        screen: true,
        ..plan()
    };
    let steps = |truth| steps(&plan, first_mutant(&plan), truth);
    assert_eq!(
        steps(Truth::Same),
        [Step::Check(Check::Screen), Step::Done(Enough::Screened)]
    );
    assert!(steps(Truth::Wrong).contains(&Step::Time(Time::Original)));
}
