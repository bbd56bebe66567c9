//! The five pieces of evidence behind a `no-effect`, one function each.

use flipper_gpu::StopKind;
use flipper_stats::{Arm, Conclusion, Timing};
use serde::Serialize;
use strum::Display;

use super::controls::Controls;
use super::record::{ReadBack, Trial};
use super::results::SiteResult;
use super::wording::{self, shift};
use crate::plan::Backend;
use crate::types::text::{amount, count, offsets};

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub delivered: Piece,
    pub reached: Piece,
    pub sensitive: Piece,
    pub quiet: Piece,
    pub equivalent: Piece,
}

#[derive(Clone, Debug, Serialize)]
pub struct Piece {
    pub holds: bool,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    Delivered,
    Reached,
    Sensitive,
    Quiet,
    Equivalent,
}

impl Piece {
    pub fn new(holds: bool, detail: impl Into<String>) -> Piece {
        Piece {
            holds,
            detail: detail.into(),
        }
    }
}

impl Evidence {
    pub fn pieces(&self) -> [(Kind, &Piece); 5] {
        [
            (Kind::Delivered, &self.delivered),
            (Kind::Reached, &self.reached),
            (Kind::Sensitive, &self.sensitive),
            (Kind::Quiet, &self.quiet),
            (Kind::Equivalent, &self.equivalent),
        ]
    }

    pub fn missing(&self) -> impl Iterator<Item = (Kind, &Piece)> {
        self.pieces().into_iter().filter(|(_, piece)| !piece.holds)
    }
}

/// Every load of both arms held exactly the code that was loaded.
pub fn delivered(trial: &Trial) -> Piece {
    if let Some((_, stop)) = trial
        .stop
        .as_ref()
        .filter(|(_, stop)| stop.kind == StopKind::Unreadable)
    {
        return Piece::new(
            false,
            format!("reading the code back failed: {}", stop.cause),
        );
    }
    let surprises = trial
        .loads
        .iter()
        .filter(|load| load.code != ReadBack::Intact);
    let detail = match surprises
        .min_by_key(|load| load.arm == Arm::Original)
        .map(|load| &load.code)
    {
        Some(ReadBack::Restored(at)) => {
            format!("the driver restored the original bits at {}", offsets(at))
        }
        Some(ReadBack::Different { words, first }) => format!(
            "the code read back is not what was loaded: {} from {first:#x} on",
            count(*words, "other word")
        ),
        Some(ReadBack::Unread(cause)) => format!("the code could not be read back: {cause}"),
        _ if trial.loads.is_empty() => "no load ended".into(),
        _ => {
            return Piece::new(
                true,
                format!(
                    "the code was read back intact on all {} loads",
                    trial.loads.len()
                ),
            );
        }
    };
    Piece::new(false, detail)
}

/// Whether a verdict can speak for this site.
pub fn covers(site: &SiteResult) -> bool {
    site.ran == Some(true) && site.site.timed
}

/// Some patched instruction ran, within the code that is timed.
pub fn reached(sites: &[SiteResult], probed: bool) -> Piece {
    if !probed && sites.iter().all(|site| site.ran.is_none()) {
        return Piece::new(
            false,
            "only a delivered mutant that shows no difference is probed",
        );
    }
    let by_model = sites
        .iter()
        .filter(|site| covers(site) && site.shown_by == Some(Backend::Model));
    let by_model: Vec<u32> = by_model.map(|site| site.site.offset).collect();
    let mut detail = wording::reach(sites);
    if !by_model.is_empty() {
        detail += &format!("; by the model alone: {}", offsets(&by_model));
    }
    Piece::new(sites.iter().any(covers), detail)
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
        Some(Err(cause)) => format!("the planted slowdown did not run: {cause}"),
        None => "no slowdown was planted in the timed code, and measured".into(),
    };
    Piece::new(false, detail)
}

/// The original against itself showed no effect, and there were outputs to compare.
/// An original that shows an effect, or writes nothing, voids the run instead.
pub fn quiet(controls: &Controls, compares: bool) -> Piece {
    let unit = &controls.unit;
    match &controls.quiet {
        _ if !compares => Piece::new(false, "no buffer is observed as `output` or `mask`"),
        Some(timing) => Piece::new(
            timing.conclusion == Conclusion::Equivalent,
            match timing.conclusion {
                Conclusion::Equivalent => {
                    format!("the original against itself gave {}", shift(timing, unit))
                }
                _ => format!(
                    "the original could not be shown equal to itself, at {}",
                    shift(timing, unit)
                ),
            },
        ),
        None => Piece::new(false, "the original was not compared with itself"),
    }
}

/// Outputs and masks agreed in every launch, and the times passed the equivalence test.
pub fn equivalent(mismatch: Option<String>, timing: Option<&Timing>, controls: &Controls) -> Piece {
    let (margin, unit) = (controls.margin, &controls.unit);
    if let Some(mismatch) = mismatch {
        return Piece::new(false, mismatch);
    }
    let detail = match timing {
        None => "the timing test was not completed".into(),
        Some(timing) => match timing.conclusion {
            Conclusion::Equivalent => {
                return Piece::new(
                    true,
                    format!("{}, within ±{}", shift(timing, unit), amount(margin)),
                );
            }
            Conclusion::Effect if timing.p_shift > timing.threshold => {
                format!(
                    "the spread of launch times changed, with the median at {}",
                    shift(timing, unit)
                )
            }
            Conclusion::Effect => shift(timing, unit),
            Conclusion::Undecided => format!(
                "after {} blocks the time is neither shown to differ nor to lie within ±{}: {}",
                timing.blocks,
                amount(margin),
                shift(timing, unit)
            ),
        },
    };
    Piece::new(false, detail)
}
