//! Comparing two bundles.

use flipper_base::error::Result;
use flipper_core::drift::{
    Comparer, Comparison, DriftCheck, DriftKind, JudgedRun, Mixing, Status, compiler_checks,
};
use strum::VariantArray;

use super::reading::{OpenedRun, limits};
use super::record::DriverBuild;

/// Compares the runs, and all that their audits add to them.
pub fn compare(both: [&OpenedRun; 2], mixing: &Mixing) -> Result<Comparison> {
    let mut comparer = Comparer::new([both[0], both[1]], mixing)?;
    for reading in both.into_iter().filter(|reading| reading.is_stopped_audit) {
        let finding = Status::NotRun
            .because("this audit was stopped before it had checked the driver's compiler");
        comparer.add([finding.of(&reading.bundle, None)]);
    }
    for &arm in DriverBuild::VARIANTS {
        let runs = both.map(|reading| {
            let (_, run) = reading.arms.iter().find(|(own, _)| *own == arm)?;
            Some(run as &dyn JudgedRun)
        });
        comparer.add_compiled(arm.subject(), runs);
    }
    comparer.add(compiler_checks([&both[0].modules()?, &both[1].modules()?]));
    comparer.add(both[1].result_checks(Some(both[0])));
    comparer.add(programs_left_out(both));
    if !comparer.has_pairs() && !share_a_target(both) {
        let finding = Status::Inconclusive.because("they share no experiment and no target");
        comparer.add([finding.of("the two audits", None)]);
    }
    let miscompiles = both[1].gate(Some(both[0])).map(|gate| gate.sentence());
    let news = Vec::from_iter(both[1].wrong_results().into_iter().chain(miscompiles));
    comparer.finish((!news.is_empty()).then(|| news.join(". ")), notes(both))
}

/// A check for each series of generated programs of which the baseline had more.
fn programs_left_out([old, new]: [&OpenedRun; 2]) -> Vec<DriftCheck> {
    let mut checks = Vec::new();
    let mut hold = |subject: &str, kind: DriftKind, [before, now]: [u64; 2]| {
        if now < before {
            let detail = format!("{} ran {now} of the baseline's {before}", new.bundle);
            checks.push(Status::Unmatched.because(detail).of(subject, kind));
        }
    };
    let control_flow = [old, new].map(|run| run.control_flow_programs() as u64);
    // With none, it lacks their bundle, which has a check of its own.
    if control_flow[1] > 0 {
        let subject = DriverBuild::Programs.subject();
        hold(subject, DriftKind::Result, control_flow);
    }
    for before in old.searched() {
        let now = new
            .searched()
            .iter()
            .find(|own| own.target == before.target);
        hold(
            &format!("generated expressions on {}", before.target),
            DriftKind::Miscompiles,
            [before.programs, now.map_or(0, |now| now.programs)],
        );
    }
    checks
}

fn share_a_target([old, new]: [&OpenedRun; 2]) -> bool {
    let is_in_new = |target: &String| new.searched().iter().any(|own| own.target == *target);
    old.searched().iter().any(|own| is_in_new(&own.target))
}

fn notes(both: [&OpenedRun; 2]) -> Vec<String> {
    let [before, after] = both.map(OpenedRun::facts);
    let changed = before
        .iter()
        .filter(|(name, _)| *name != "Time")
        .filter_map(|(name, was)| {
            let (_, is) = after
                .iter()
                .find(|(other, is)| other == name && is != was)?;
            Some(format!("{name}: was {was}, is {is}."))
        });
    let [was, is] = both.map(|reading| &reading.plan.flipper);
    let release = (was != is).then(|| {
        format!("flipper: was {was}, is {is}. That alone can move a cost; audit both drivers with one release to rule it out.")
    });
    changed.chain(release).chain(limits(both)).collect()
}
