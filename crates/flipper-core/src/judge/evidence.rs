//! The five pieces of evidence behind a `no-effect`, one function each.

use flipper_base::text::{amount, count, offsets};
use flipper_gpu::StopKind;
use flipper_stats::{Arm, Conclusion, Timing};
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use strum::Display;

use super::controls::Controls;
use super::record::{ReadBack, Trial};
use super::results::SiteResult;
use super::times::Times;
use super::wording::{self, deciding, deciding_shift, shift};
use crate::plan::{Backend, Route, Rules};

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub delivered: Piece,
    pub reached: Piece,
    pub sensitive: Piece,
    pub quiet: Piece,
    pub equivalent: Piece,
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub state: State,
    /// What was found, or why nothing was measured.
    pub detail: String,
}

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Fails,
    NotMeasured,
    Holds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum PieceKind {
    Delivered,
    Reached,
    Sensitive,
    Quiet,
    Equivalent,
}

impl Piece {
    /// Of something that was measured.
    pub fn new(holds: bool, detail: impl Into<String>) -> Piece {
        Piece {
            state: if holds { State::Holds } else { State::Fails },
            detail: detail.into(),
        }
    }

    pub fn not_measured(why: impl Into<String>) -> Piece {
        Piece {
            state: State::NotMeasured,
            detail: why.into(),
        }
    }

    pub fn holds(&self) -> bool {
        self.state == State::Holds
    }
}

impl Serialize for Piece {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut piece = to.serialize_struct("Piece", 3)?;
        piece.serialize_field("holds", &self.holds())?;
        piece.serialize_field("state", &self.state)?;
        piece.serialize_field("detail", &self.detail)?;
        piece.end()
    }
}

impl Evidence {
    pub fn pieces(&self) -> [(PieceKind, &Piece); 5] {
        [
            (PieceKind::Delivered, &self.delivered),
            (PieceKind::Reached, &self.reached),
            (PieceKind::Sensitive, &self.sensitive),
            (PieceKind::Quiet, &self.quiet),
            (PieceKind::Equivalent, &self.equivalent),
        ]
    }

    pub fn missing(&self) -> impl Iterator<Item = (PieceKind, &Piece)> {
        self.pieces()
            .into_iter()
            .filter(|(_, piece)| !piece.holds())
    }
}

/// Every load of both arms held the code that was loaded. The driver may have changed words outside
/// the patch, if it did the same to both arms and steered no lane: otherwise it could have made up
/// for the patch, or led round it.
pub fn delivered(trials: &[&Trial]) -> Piece {
    let loads = || trials.iter().flat_map(|trial| &trial.loads);
    let mut stops = trials.iter().flat_map(|trial| &trial.stop);
    if let Some((_, stop)) = stops.find(|(_, stop)| stop.kind == StopKind::Unreadable) {
        return Piece::not_measured(format!("reading the code back failed: {}", stop.cause));
    }
    let Some(usual) = loads().next().map(|load| &load.code) else {
        return Piece::not_measured("no load ended");
    };
    let flawed = loads().filter_map(|load| Some((load.arm, flaw(&load.code)?)));
    if let Some((_, flaw)) = flawed.min_by_key(|(arm, _)| *arm == Arm::Original) {
        return flaw;
    }
    if loads().any(|load| load.code != *usual) {
        let flaw = "the driver changed other words, and not alike in every load of both arms";
        return Piece::new(false, flaw);
    }
    let reported = loads().filter(|load| load.route == Route::Reporter).count();
    let mut detail = match (reported, loads().count()) {
        (0, all) => format!("the code was read back intact on all {all} loads"),
        (reported, all) => format!(
            "the code was read back intact, for {reported} of {all} loads from a copy that reports its own address"
        ),
    };
    if let ReadBack::Elsewhere { words, first, .. } = usual {
        let words = count(*words, "other word");
        detail += &format!(
            ", but for {words} from {first:#x} on that the driver changed alike in both arms"
        );
    }
    Piece::new(true, detail)
}

/// Why one load does not show that its patch ran.
pub fn flaw(code: &ReadBack) -> Option<Piece> {
    let change = match code {
        ReadBack::Intact | ReadBack::Elsewhere { steering: None, .. } => return None,
        ReadBack::Elsewhere {
            steering: Some(at), ..
        } => format!(
            "the patch is intact, but the driver changed the control flow at {at:#x}, which could lead round it"
        ),
        ReadBack::Restored(at) => {
            format!("the driver restored the original bits at {}", offsets(at))
        }
        ReadBack::Different { words, first } => format!(
            "the code read back is not what was loaded: {} from {first:#x} on",
            count(*words, "other word")
        ),
        ReadBack::Unread(cause) => {
            return Some(Piece::not_measured(format!(
                "the code could not be read back: {cause}"
            )));
        }
    };
    Some(Piece::new(false, change))
}

/// Whether a change to this site had its chance to act, within the code that is timed.
fn is_reached(site: &SiteResult, rules: Rules) -> bool {
    let is_idle = rules.needs_split() && site.needs_split && site.met_split != Some(true);
    site.ran == Some(true) && site.site.timed && !is_idle
}

/// Whether a verdict can speak for this site.
pub fn covers(site: &SiteResult, rules: Rules) -> bool {
    let shows = site.planted.is_some_and(|control| control.showed.is_some());
    is_reached(site, rules) && (shows || !rules.needs_site_controls())
}

/// Some patched instruction ran within the code that is timed, and if it is a barrier or a sync,
/// with lanes to rejoin.
pub fn reached(sites: &[SiteResult], probed: bool, rules: Rules) -> Piece {
    if !probed && sites.iter().all(|site| site.ran.is_none()) {
        return Piece::not_measured("only a delivered mutant that shows no difference is probed");
    }
    let reached = || sites.iter().filter(|site| is_reached(site, rules));
    let by_model = reached().filter(|site| site.shown_by == Some(Backend::Model));
    let by_model: Vec<u32> = by_model.map(|site| site.site.offset).collect();
    let mut detail = wording::reach(sites, rules);
    if !by_model.is_empty() {
        detail += &format!("; by the model alone: {}", offsets(&by_model));
    }
    let holds = reached().next().is_some();
    if !holds && rules.needs_split() && sites.iter().any(|site| site.met_split == Some(false)) {
        detail += ". It needs an input with which the lanes of one warp take different paths to that join";
    }
    match sites.iter().all(|site| site.ran.is_none()) {
        true => Piece::not_measured(detail),
        false => Piece::new(holds, detail),
    }
}

/// Adds to the kernel's sensitivity control that of the sites that were reached: a delay planted
/// beside one of them showed. Gives the words that a `no-effect` must carry, if some did not.
pub fn sensitive_at_sites(piece: &mut Piece, sites: &[SiteResult], rules: Rules) -> Option<String> {
    let reached = sites.iter().filter(|site| is_reached(site, rules));
    let (shown, hidden): (Vec<_>, Vec<_>) = reached.partition(|site| covers(site, rules));
    if hidden.is_empty() {
        if let Some(longest) = shown
            .iter()
            .filter_map(|site| Some(site.planted?.cycles))
            .max()
        {
            piece.detail += &format!(
                "; a delay of at most {longest} cycles showed beside each site that was reached"
            );
        }
        return None;
    }
    let at = offsets(&Vec::from_iter(hidden.iter().map(|site| site.site.offset)));
    let words = match hidden
        .iter()
        .filter_map(|site| Some(site.planted?.cycles))
        .max()
    {
        Some(longest) => format!("a delay of up to {longest} cycles does not show at {at}"),
        None => format!("no delay could be planted at {at}"),
    };
    piece.detail = match piece.holds() && shown.is_empty() {
        true => words.clone(),
        false => format!("{}; {words}", piece.detail),
    };
    if shown.is_empty() {
        let was_planted = hidden.iter().any(|site| site.planted.is_some());
        let at_sites = if was_planted {
            State::Fails
        } else {
            State::NotMeasured
        };
        piece.state = piece.state.min(at_sites);
    }
    Some(words)
}

/// Whether a timing test found a shift that is no larger than the margin. Among many warps a longer
/// stall can also save time, which shows as much.
pub fn detects(timing: &Timing, margin: f64) -> bool {
    timing.p_shift <= timing.threshold && timing.estimate != 0.0 && timing.estimate.abs() <= margin
}

/// A planted slowdown no larger than the margin was detected.
pub fn sensitive(planted: Option<&Result<Timing, String>>, controls: &Controls) -> Piece {
    let (margin, unit) = (controls.margin, &controls.unit);
    let detail = match planted {
        Some(Ok(timing)) if detects(timing, margin) => {
            return Piece::new(
                true,
                format!("a planted {} was detected", shift(timing, unit)),
            );
        }
        Some(Ok(timing)) if timing.estimate.abs() > margin => format!(
            "no change small enough could be planted: the last, {}, is over the margin of {}",
            shift(timing, unit),
            amount(margin)
        ),
        Some(Ok(timing)) => format!(
            "a planted slowdown went undetected, at {}",
            shift(timing, unit)
        ),
        Some(Err(cause)) => {
            return Piece::not_measured(format!("the planted slowdown did not run: {cause}"));
        }
        None => {
            return Piece::not_measured("no slowdown was planted in the timed code, and measured");
        }
    };
    Piece::new(false, detail)
}

/// The original against itself showed no effect, and there were outputs to compare.
/// An original that shows an effect, or writes nothing, voids the run instead.
pub fn quiet(controls: &Controls, compares: bool) -> Piece {
    let unit = &controls.unit;
    match &controls.quiet {
        _ if !compares => Piece::not_measured("no buffer is observed as `output` or `mask`"),
        Some(times) if times.conclusion() == Conclusion::Equivalent => Piece::new(
            true,
            format!(
                "the original against itself gave {}",
                shift(&times.typical, unit)
            ),
        ),
        Some(times) => Piece::new(
            false,
            format!(
                "the original could not be shown equal to itself, at {}",
                deciding_shift(times, unit)
            ),
        ),
        None => Piece::not_measured("the original was not compared with itself"),
    }
}

/// Outputs and masks agreed in every launch, every measure of time passed the equivalence test, and
/// there are no `doubts`, such as a warning of the model's.
pub fn equivalent(
    mismatch: Option<String>,
    times: Option<&Times>,
    doubts: Vec<String>,
    controls: &Controls,
) -> Piece {
    let holds = mismatch.is_none()
        && doubts.is_empty()
        && times.is_some_and(|times| times.conclusion() == Conclusion::Equivalent);
    let is_effect =
        mismatch.is_some() || times.is_some_and(|times| times.conclusion() == Conclusion::Effect);
    let mut clauses = doubts;
    let found = mismatch.unwrap_or_else(|| match times {
        Some(times) => time(times, controls),
        None => "the timing test was not completed".into(),
    });
    clauses.insert(if is_effect { 0 } else { clauses.len() }, found);
    match is_effect || times.is_some() {
        true => Piece::new(holds, clauses.join("; ")),
        false => Piece::not_measured(clauses.join("; ")),
    }
}

fn time(times: &Times, controls: &Controls) -> String {
    let (other, shift) = (deciding(times), deciding_shift(times, &controls.unit));
    let (timing, margin) = other.map_or((&times.typical, controls.margin), |other| {
        (&other.timing, other.margin)
    });
    let (test, margin) = (wording::deciding_test(timing, margin), amount(margin));
    let Timing {
        p_shift,
        threshold,
        blocks,
        ..
    } = times.typical;
    match times.conclusion() {
        Conclusion::Equivalent => format!("{shift}, within ±{margin}"),
        Conclusion::Effect if other.is_none() && p_shift > threshold => {
            format!("the spread of launch times changed, with the median at {shift}")
        }
        Conclusion::Effect => shift,
        Conclusion::Undecided => format!(
            "after {blocks} blocks the time is neither shown to differ nor to lie within ±{margin}: {shift}, as {test}"
        ),
    }
}
