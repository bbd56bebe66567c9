//! Choosing between the two ways to find loaded code, and taking the second when the first fails.

use flipper_base::error::Result;
use flipper_core::judge::record::{ReadBack, Rewritten, Sample};
use flipper_core::plan::Route;
use flipper_gpu::{Extras, Stop, StopKind};
use flipper_stats::Arm;

use super::delivery::{CodeReading, Words};
use super::runner::{Runner, Turn};
use crate::instrument::{Instrumenter, Locator};

/// Of so many loads of a locator, the last two are made while another is running.
const LOCATOR_LOADS: usize = 4;

/// How a runner reads code back.
#[derive(Clone)]
pub enum Way {
    /// Every load is read at this address.
    At(u64),
    /// A reporter is read in their place.
    Reporter,
    /// Why nothing is read.
    Closed(String),
}

pub struct Finder {
    pub way: Way,
    /// Why the locator was given up.
    pub locator_failure: Option<String>,
    /// How the original reads when the address is right.
    usual: ReadBack,
    /// What the driver had changed in the original when it was last read.
    pub rewritten: Vec<Rewritten>,
}

impl Default for Finder {
    fn default() -> Finder {
        Finder {
            way: Way::Closed("the kernel's address is not known yet".into()),
            locator_failure: None,
            usual: ReadBack::Intact,
            rewritten: Vec::new(),
        }
    }
}

impl Finder {
    /// What a reading shows. It keeps the words that the driver changed in the original.
    pub fn read(&mut self, reading: &CodeReading<'_>) -> ReadBack {
        let state = reading.state();
        if reading.patch.is_empty() && state != ReadBack::Intact {
            self.rewritten = reading.rewritten();
        }
        state
    }
}

impl Runner<'_> {
    /// Chooses the way, in a new worker.
    pub(super) fn locate(&mut self) -> Result<()> {
        match self.address()? {
            _ if self.subject.route == Some(Route::Reporter) => self.finder.way = Way::Reporter,
            Ok(address) => self.finder.way = Way::At(address),
            Err(cause) => self.give_up_locator(cause),
        }
        Ok(())
    }

    /// Where every load of a locator lands. It lets loads overlap if that leaves the code there.
    fn address(&mut self) -> Result<Result<u64, String>> {
        let Some(locator) = Locator::new(self.subject, self.scratch()?) else {
            let cause = "the kernel is too short or too old to report its own address";
            return Ok(Err(cause.into()));
        };
        for overlap in [true, false] {
            self.gpu.overlap_loads(overlap);
            let (mut reports, extras) = (Vec::new(), Extras::default());
            let stop = self.launch(&locator.copy, [LOCATOR_LOADS, 1], &extras, |loaded, _| {
                reports.extend(
                    loaded
                        .launches
                        .iter()
                        .map(|launch| locator.address(launch.scratch)),
                )
            })?;
            reports.dedup();
            let failure = match (stop, &reports[..]) {
                (None, &[Some(address)]) => return Ok(Ok(address)),
                (None, [_, _, ..]) => continue,
                (None, _) => "reported none".into(),
                (Some(Stop { cause, .. }), _) => format!("failed: {cause}"),
            };
            self.gpu.overlap_loads(false);
            return Ok(Err(format!(
                "a copy patched to report its address {failure}"
            )));
        }
        Ok(Err("the driver moves the code from load to load".into()))
    }

    /// Leaves the present way after a read by it has failed.
    pub(super) fn give_up_way(&mut self, cause: &str) {
        match self.finder.way {
            Way::At(_) => {
                self.give_up_locator(format!("reading the kernel's address failed: {cause}"))
            }
            Way::Reporter => self.finder.way = Way::Closed(self.after_locator(cause)),
            Way::Closed(_) => {}
        }
    }

    fn give_up_locator(&mut self, cause: String) {
        self.finder.way = match self.subject.route {
            Some(Route::Locator) => Way::Closed(cause.clone()),
            _ => Way::Reporter,
        };
        self.finder.locator_failure = Some(cause);
    }

    /// Why both ways failed, given why the second did.
    fn after_locator(&self, cause: &str) -> String {
        match &self.finder.locator_failure {
            Some(first) => format!("{first}; and {cause}"),
            None => cause.into(),
        }
    }

    /// Has reporters speak for the loads of a series, where those were not read or the address has
    /// proved wrong. Gives the reporter that stopped, if one did.
    pub(super) fn settle_delivery(
        &mut self,
        turns: &[Turn<'_>],
        samples: &mut [Sample],
    ) -> Result<Option<(Arm, Stop)>> {
        if let Some(stop) = self.doubt_address(turns, samples)? {
            return Ok(Some((Arm::Original, stop)));
        }
        let Way::Reporter = self.finder.way else {
            return Ok(None);
        };
        let mut known: Vec<(&Words, ReadBack)> = Vec::new();
        for (turn, sample) in turns.iter().zip(samples) {
            if known.iter().all(|(words, _)| *words != turn.words) {
                match self.report(turn.words)? {
                    Ok(code) => known.push((turn.words, code)),
                    Err(stop) => return Ok(Some((turn.arm, stop))),
                }
            }
            if let Some((_, code)) = known.iter().find(|(words, _)| *words == turn.words) {
                (sample.code, sample.route) = (code.clone(), Route::Reporter);
            }
        }
        Ok(None)
    }

    /// Gives the locator up if a load reads in a new way because its address is wrong: the locator
    /// now lands elsewhere, or a reporter finds another original. That a mutant reads wrongly is
    /// not enough, as the driver may be undoing it.
    fn doubt_address(&mut self, turns: &[Turn<'_>], samples: &[Sample]) -> Result<Option<Stop>> {
        let Way::At(address) = self.finder.way else {
            return Ok(None);
        };
        if self.subject.route.is_some() || samples.iter().all(|load| load.code == self.finder.usual)
        {
            return Ok(None);
        }
        if self.address()? != Ok(address) {
            self.give_up_locator("the code has moved since the run began".into());
            return Ok(None);
        }
        let own = turns
            .iter()
            .zip(samples)
            .filter(|load| load.0.words.is_empty());
        let all_read = |code: &ReadBack| own.clone().all(|(_, sample)| sample.code == *code);
        if all_read(&self.finder.usual) {
            return Ok(None);
        }
        match self.report(&[])? {
            Err(stop) => return Ok(Some(stop)),
            Ok(ReadBack::Unread(_)) => {}
            Ok(code) if all_read(&code) => self.finder.usual = code,
            Ok(_) => self.give_up_locator("the original is not where the locator was".into()),
        }
        Ok(None)
    }

    /// Launches a copy with this patch that reports its own address, and reads it while it is loaded.
    fn report(&mut self, patch: &Words) -> Result<Result<ReadBack, Stop>> {
        let (subject, scratch) = (self.subject, self.scratch()?);
        let Some(reporter) = Locator::within(&Instrumenter::new(subject, patch.to_vec()), scratch)
        else {
            let cause =
                self.after_locator("the kernel has no room for code that reports its address");
            return Ok(Ok(ReadBack::Unread(cause)));
        };
        let (mut extras, mut found) = (self.extras(), None);
        extras.reports_at = Some(reporter.reads_at.0);
        let stop = self.launch(&reporter.copy, [1, 1], &extras, |loaded, _| {
            found = loaded.code
        })?;
        if let Some(Stop { cause, .. }) = stop {
            return Ok(Err(Stop {
                kind: StopKind::Unreadable,
                cause: format!("a copy that reports its own address failed: {cause}"),
            }));
        }
        let Some(found) = &found else {
            let cause = self.after_locator("a copy that reports its own address reported none");
            return Ok(Ok(ReadBack::Unread(cause)));
        };
        let reading = CodeReading {
            subject,
            patch,
            words: &reporter.copy.words,
            found,
        };
        Ok(Ok(self.finder.read(&reading)))
    }
}
