//! When an original or a mutant has drifted: one function for each kind.

use std::sync::LazyLock;

use flipper_base::error::Result;
use flipper_base::text::{amount, count, offsets, signed};
use flipper_core::Verdict;
use flipper_core::buffer::{Difference, difference};
use flipper_core::judge::MutantResult;
use flipper_core::judge::differences;
use flipper_core::judge::record::ReadBack;
use flipper_core::judge::seen::{End, Seen};
use flipper_core::plan::{Argument, Backend, Change};
use flipper_core::recording::Replay;
use flipper_core::spec::Observe;
use flipper_stats::{Movement, contrast, median};

use super::reading::Reading;
use flipper_core::drift::Status::{Drift, Inconclusive, Same, Unmeasured};
use flipper_core::drift::{Finding, Kind, Status};

/// A bundle is one process, and no number of its loads shows how far an original's time moves from
/// one process to the next. So a cost must move by the larger of so many margins and this share.
const COST_MARGINS: f64 = 3.0;
const COST_SHARE: f64 = 0.005;
/// A block's two arms share their process, so an effect need only move by one margin, plus this
/// share of its size for the part of its path that the original does not take.
const EFFECT_SHARE: f64 = 0.02;

/// An original or a mutant in one bundle.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub reading: &'a Reading,
    pub experiment: usize,
    pub mutant: Option<usize>,
}

/// The baseline's side, and the other bundle's.
pub type Sides<'a> = [Side<'a>; 2];

impl<'a> Side<'a> {
    /// A mutant's, unless it is another shard's.
    fn result(self) -> Option<&'a MutantResult> {
        self.reading.results.mutant(self.mutant?)
    }

    fn seen(self) -> &'a Seen {
        static UNSEEN: LazyLock<Seen> = LazyLock::new(Seen::default);
        match self.mutant {
            Some(_) => self.result().map_or(&UNSEEN, |result| &result.seen),
            None => &self.reading.results.experiments[self.experiment].seen,
        }
    }

    pub fn label(self) -> String {
        self.reading.label(self.experiment, self.mutant)
    }

    pub fn contradicts(self) -> bool {
        self.result()
            .is_some_and(|result| result.met == Some(false))
    }

    pub fn void(self) -> Option<String> {
        let why = self.reading.results.experiments[self.experiment]
            .void
            .as_ref()?;
        Some(format!("void in {}: {why}", self.reading.bundle))
    }

    pub fn is_timed(self) -> bool {
        !self.reading.plan.experiments[self.experiment].untimed
    }

    fn margin(self) -> f64 {
        self.reading.results.experiments[self.experiment]
            .margin
            .unwrap_or(0.0)
    }

    /// Why it has no result. A model that merely ignores the changed bits gives none.
    fn absence(self) -> Option<String> {
        let result = self.result();
        let unmodelled = result.is_some_and(|r| r.verdict == Verdict::Unmodelled);
        let why = result.map_or("not run", |result| result.verdict.name());
        (self.seen().end.is_none() || unmodelled)
            .then(|| format!("{why} in {}", self.reading.bundle))
    }
}

/// Everything that can be said of one pair. `tests` is the number of timed pairs in the comparison.
pub fn judge(sides: Sides<'_>, tests: usize) -> Result<Vec<(Option<Kind>, Finding)>> {
    let void = sides.into_iter().find_map(Side::void);
    if let Some(finding) = absent(sides, void.as_deref()) {
        return Ok(vec![(None, finding)]);
    }
    let mut findings = vec![(Some(Kind::Ending), ending(sides))];
    let finishes = |side: &Side<'_>| side.seen().end == Some(End::Finishes);
    if !sides.iter().all(finishes) {
        return Ok(findings);
    }
    findings.push((Some(Kind::Code), code(sides)));
    if let Some(why) = lost_replay(sides).filter(|_| sides[0].mutant.is_none()) {
        let finding = Drift.because(format!("it replayed exactly, and now {why}"));
        findings.push((Some(Kind::Output), finding));
        return Ok(findings);
    }
    if let Some(why) = void {
        findings.push((None, Inconclusive.because(why)));
        return Ok(findings);
    }
    for (kind, role) in [(Kind::Output, Observe::Output), (Kind::Mask, Observe::Mask)] {
        if sides[0].reading.plan.experiments[sides[0].experiment].observes(role) {
            findings.push((Some(kind), buffers(sides, role)?));
        }
    }
    findings.extend(match (sides.map(Side::is_timed), sides[0].mutant) {
        ([true, true], Some(_)) => Some((Some(Kind::Effect), effect(sides, tests))),
        ([true, true], None) => Some((Some(Kind::Cost), cost(sides, tests))),
        ([false, false], _) => None,
        _ => Some((None, Unmeasured.because("only one bundle timed it"))),
    });
    Ok(findings)
}

fn absent(sides: Sides<'_>, void: Option<&str>) -> Option<Finding> {
    let why = sides.into_iter().find_map(Side::absence)?;
    if let Some(void) = void {
        return Some(Inconclusive.because(void));
    }
    Some(match sides.iter().find(|side| !side.seen().recorded) {
        Some(side) => Inconclusive.because(format!("{} stops before it", side.reading.bundle)),
        None if is_newly_withheld(sides) => Unmeasured.because(why),
        None => lacking(sides, |side| side.absence().is_some()).because(why),
    })
}

/// Whether one release withholds a change of class that the other took for harmless.
fn is_newly_withheld(sides: Sides<'_>) -> bool {
    let is_exposed = |it: &MutantResult| {
        let mut sites = it.sites.iter();
        sites.any(|site| {
            !site
                .site
                .changes
                .is_disjoint(&[Change::Exposed, Change::Unpaired].into())
        })
    };
    let [Some(a), Some(b)] = sides.map(Side::result) else {
        return false;
    };
    is_exposed(a) != is_exposed(b) && [a.verdict, b.verdict].contains(&Verdict::Withheld)
}

/// A measurement that only one of two like runs made was lost. Otherwise there never was one.
fn lacking(sides: Sides<'_>, lacks: impl Fn(Side<'_>) -> bool) -> Status {
    let alike = sides[0].reading.backend == sides[1].reading.backend;
    match sides.map(lacks) {
        [true, false] | [false, true] if alike => Inconclusive,
        _ => Unmeasured,
    }
}

/// The finding where a side was not timed, or not read back.
fn unobserved(sides: Sides<'_>, lacks: fn(&Seen) -> bool, what: &str) -> Option<Finding> {
    let reading = sides.iter().find(|side| lacks(side.seen()))?.reading;
    Some(
        lacking(sides, |side| lacks(side.seen())).because(match reading.backend {
            Backend::Model => format!("the model has no {what}"),
            Backend::Gpu => format!("{} has no {what} for it", reading.bundle),
        }),
    )
}

fn ending(sides: Sides<'_>) -> Finding {
    let [before, after] = sides.map(|side| {
        let Seen { end, cause, .. } = side.seen();
        let cause = cause.as_ref().map(|cause| format!(" ({cause})"));
        (end.unwrap_or(End::Finishes), cause.unwrap_or_default())
    });
    match before.0 == after.0 {
        true => Same.because(format!("it {} in both", after.0)),
        false => Drift.because(format!(
            "it now {}{}; in the baseline it {}{}",
            after.0, after.1, before.0, before.1
        )),
    }
}

fn code(sides: Sides<'_>) -> Finding {
    if let Some(finding) = unobserved(sides, |seen| seen.code.is_empty(), "loaded code") {
        return finding;
    }
    let state = |side: Side<'_>| match &side.seen().code[..] {
        [ReadBack::Intact] => Ok("read back intact".to_owned()),
        [ReadBack::Restored(at)] => Ok(format!(
            "rewritten at load, to the original bits at {}",
            offsets(at)
        )),
        [ReadBack::Different { words, first }] => Ok(format!(
            "rewritten or moved at load, with {} from {first:#x} on",
            count(*words, "other word")
        )),
        [ReadBack::Elsewhere { words, first, .. }] => Ok(format!(
            "rewritten at load, with {} from {first:#x} on",
            count(*words, "other word")
        )),
        [ReadBack::Unread(cause)] => Err(format!(
            "{} could not read it back: {cause}",
            side.reading.bundle
        )),
        _ => Err(format!(
            "it was not read back alike on every load in {}",
            side.reading.bundle
        )),
    };
    // An older bundle tells only how many words were changed, and from where.
    let may_be_alike = matches!(
        sides.map(|side| &side.seen().code[..]),
        [[ReadBack::Different { words, first }], [ReadBack::Elsewhere { words: now, first: from, .. }]]
            if (words, first) == (now, from)
    );
    match sides.map(state) {
        [Err(why), _] | [_, Err(why)] => Inconclusive.because(why),
        [_, Ok(both)] if may_be_alike => Inconclusive.because(format!("{both} in both")),
        [Ok(before), Ok(after)] if sides[0].seen().code != sides[1].seen().code => {
            Drift.because(format!("the code is now {after}; it was {before}"))
        }
        // The bundles do not say what those words were.
        [_, Ok(both)] if matches!(sides[0].seen().code[..], [ReadBack::Different { .. }]) => {
            Inconclusive.because(format!("{both} in both"))
        }
        [_, Ok(both)] => Same.because(format!("{both} in both")),
    }
}

/// How a recorded launch fails to give its program's results, if it gave them in the baseline.
pub fn lost_replay<'a>(sides: Sides<'a>) -> Option<&'a String> {
    let [before, after] = sides.map(|it| {
        it.reading.results.experiments[it.experiment]
            .replayed
            .as_ref()
    });
    let was_exact = before?.replay == Replay::Exact;
    after?.reason.as_ref().filter(|_| was_exact)
}

/// Compares the buffers of one role. A mutant that matches its original in both bundles is the
/// same, since the original's own check speaks for the values.
fn buffers(sides: Sides<'_>, role: Observe) -> Result<Finding> {
    let experiment = &sides[0].reading.plan.experiments[sides[0].experiment];
    let [before, after] = sides.map(|side| {
        let is_own = |d: &&Difference| experiment.role(&d.buffer) == Some(role);
        let loads = side.seen().differences.iter();
        let mut ways: Vec<Vec<&Difference>> = loads
            .map(|load| load.iter().filter(is_own).collect())
            .collect();
        ways.dedup();
        ways
    });
    let text = |way: &[&Difference]| match way {
        [] => "none".into(),
        _ => differences(way.iter().copied()),
    };
    let [before] = &before[..] else {
        let baseline = &sides[0].reading.bundle;
        return Ok(Inconclusive.because(format!("it varies from load to load in {baseline}")));
    };
    if let Some(after) = after.iter().find(|&way| way != before) {
        return Ok(Drift.because(format!(
            "its difference from the original is now: {}. It was: {}",
            text(after),
            text(before)
        )));
    }
    if sides[0].mutant.is_some() {
        if before.is_empty() {
            return Ok(Same.because("equal to the original's in both"));
        }
        // Only a timed trial on a GPU keeps a mutant's buffers, and seldom a recorded launch's.
        if experiment.recorded.is_some() || sides.iter().any(|side| side.seen().code.is_empty()) {
            return Ok(Same.because(format!("in both, {}", text(before))));
        }
    }
    // A run in which its original gave anything else is void.
    if experiment.recorded.is_some() {
        return Ok(
            match sides.iter().all(|it| it.reading.backend == Backend::Gpu) {
                true => Same.because("equal to what the program computed in both"),
                false => Unmeasured.because("the model's outputs are not held to the program's"),
            },
        );
    }
    let compare = |argument: &Argument| {
        let [a, b] = sides.map(|side| side.reading.buffer(side.experiment, side.mutant, argument));
        let is_mask = role == Observe::Mask;
        Ok(difference(
            &argument.name,
            argument.element,
            argument.tolerance,
            is_mask,
            [&a?, &b?],
        ))
    };
    let own = experiment
        .arguments
        .iter()
        .filter(|argument| argument.observe == Some(role));
    let changed: Vec<Difference> = own
        .filter_map(|argument| compare(argument).transpose())
        .collect::<Result<_>>()?;
    Ok(match changed.is_empty() {
        true => Same.because("equal in both"),
        false => Drift.because(differences(&changed)),
    })
}

fn cost(sides: Sides<'_>, tests: usize) -> Finding {
    let time = median(&sides[0].seen().times);
    let tolerance = (COST_MARGINS * sides[0].margin()).max(COST_SHARE * time);
    timing(sides, tolerance, tests, amount)
}

fn effect(sides: Sides<'_>, tests: usize) -> Finding {
    let size = median(&sides[0].seen().times).abs();
    let mut finding = timing(
        sides,
        sides[0].margin() + EFFECT_SHARE * size,
        tests,
        signed,
    );
    let is_blind = |side: &&Side<'_>| {
        let evidence = side.result().and_then(|result| result.evidence.as_ref());
        !evidence.is_some_and(|evidence| evidence.sensitive.holds)
    };
    if let Some(side) = sides
        .iter()
        .find(is_blind)
        .filter(|_| finding.status == Same)
    {
        finding.status = Inconclusive;
        finding.detail += &format!(
            ", but the sensitivity control failed in {}",
            side.reading.bundle
        );
    }
    let verdicts = sides.map(|side| Some(side.result()?.verdict));
    if let [Some(before), Some(after)] = verdicts
        && before != after
        && finding.contrast.is_some()
    {
        finding.detail += &format!(
            "; the verdict went from {} to {}",
            before.name(),
            after.name()
        );
    }
    finding
}

fn timing(sides: Sides<'_>, tolerance: f64, tests: usize, show: fn(f64) -> String) -> Finding {
    if let Some(finding) = unobserved(sides, |seen| seen.times.is_empty(), "times") {
        return finding;
    }
    let contrast = contrast(
        &sides[0].seen().times,
        &sides[1].seen().times,
        tolerance,
        tests,
    );
    let (status, relation) = match contrast.movement {
        Movement::Beyond => (Drift, "beyond"),
        Movement::Within => (Same, "within"),
        Movement::Undecided => (Inconclusive, "shown neither within nor beyond"),
    };
    let unit = sides[0].reading.plan.experiments[sides[0].experiment].unit();
    let [before, after] = [contrast.before, contrast.after].map(show);
    Finding {
        status,
        detail: format!(
            "from {before} to {after} {unit}, {relation} ±{}",
            amount(tolerance)
        ),
        contrast: Some(contrast),
    }
}
