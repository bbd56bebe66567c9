//! The steps for a launch of a captured program. Most of its barriers are idle, so the mutant is
//! timed and probed first, and gets the whole procedure only if that could change its verdict.

use flipper_stats::Conclusion;

use super::{Check, Delay, Inquiry, Step, Time};
use crate::judge::record::{Enough, Reach};
use crate::plan::Depth;

/// Signs that lean so far are worth another look, even if the shift is within the margin.
const SUSPICIOUS: f64 = 1e-3;

impl Inquiry<'_> {
    pub(super) fn in_program(&self, depth: Depth) -> Step {
        let gathered = self.gathered;
        if self.buffers.compare_slowly && gathered.lone_load.is_none() {
            let launches = self.effort().checks.first_launches;
            return Step::Check(Check::Load { launches });
        }
        if let Some(look) = self.next_look().filter(|_| self.needs_longer_look()) {
            return look;
        }
        if self.results_differ() || self.time_conclusion() == Some(Conclusion::Effect) {
            return self.everything();
        }
        if !self.tests.may_be_right(&gathered.timed) {
            return Step::Done(Enough::Undelivered);
        }
        let Some(reach) = &gathered.reach else {
            return Step::Probe;
        };
        let is_thorough = depth == Depth::Thorough;
        if !reach.iter().all(Reach::is_idle) {
            // Whether a barrier is needed takes every check, and so does a null.
            let goes_on = is_thorough || self.mutant.off.is_some() || self.controls.plant;
            return match goes_on {
                true => self.everything(),
                false => Step::Done(Enough::Brief),
            };
        }
        if is_thorough && !self.controls.original {
            Step::Time(Time::Original)
        } else if is_thorough && !self.controls.plant {
            Step::Delay(Delay::Anywhere)
        } else {
            Step::Done(Enough::Brief)
        }
    }

    /// The program's sum needs only the first look, unless this kernel seems to have moved.
    fn needs_longer_look(&self) -> bool {
        self.gathered.times.as_ref().is_none_or(|times| {
            let typical = &times.typical;
            let is_within = typical.interval.iter().all(|end| end.abs() < times.margin);
            !is_within || typical.p_shift < SUSPICIOUS
        })
    }
}

impl Reach {
    /// Whether the probes showed that the site never ran, or that no split warp came to its joins.
    fn is_idle(&self) -> bool {
        self.ran() == Some(false) || self.met_split() == Some(false)
    }
}
