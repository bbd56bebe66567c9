//! The steps that the judge can ask of the engine, and what they have gathered for one mutant.

use std::time::Duration;

use flipper_gpu::{Conditions, Poison, Strain};

use crate::judge::Times;
use crate::judge::record::{Enough, Observed, Prediction, Reach, Trial};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the mutant in the model.
    Rehearse(Rehearse),
    /// Make timed loads of two images in turn.
    Time(Time),
    /// Make loads that are compared and not timed.
    Check(Check),
    /// Load the mutant and read its code back, without running that.
    ReadBack,
    /// Find out whether each site runs, and whether its warp is split.
    Probe,
    /// Plant a delay in the original, and see whether the timing test finds it.
    Delay(Delay),
    Done(Enough),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rehearse {
    /// As much of the launch as the safety rules need.
    Launch,
    FreshInputs,
    /// The blocks that were left out.
    RestOfLaunch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Time {
    /// The original against itself.
    Original,
    /// The mutant against the original, until there are so many blocks.
    Mutant { blocks: usize, compares: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// One launch of the mutant, whose code is not read back. Many can be made together.
    Screen,
    /// One load of the mutant.
    Load { launches: usize },
    /// Two loads of the mutant and two of the original.
    Block(CheckBlock),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckBlock {
    pub setting: Setting,
    /// In each load.
    pub launches: usize,
    /// Whether to ask what each load wrote besides its outputs.
    pub asks_writes: bool,
}

/// What the launches of a check meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// The same as the timed launches.
    Usual,
    Fresh(FreshSets),
    /// Each of [`HARSH`] in turn.
    Harsh,
}

/// Every poison, with a cold cache and beside other work by turns.
pub const HARSH: [Conditions; 6] = {
    const fn harsh(poison: Poison, strain: Strain) -> Conditions {
        Conditions { poison, strain }
    }
    [
        harsh(Poison::Nan, Strain::ColdCache),
        harsh(Poison::Zero, Strain::OtherWork),
        harsh(Poison::LeastInteger, Strain::ColdCache),
        harsh(Poison::HugeFloat, Strain::OtherWork),
        harsh(Poison::HugeNegativeFloat, Strain::ColdCache),
        harsh(Poison::Ones, Strain::OtherWork),
    ]
};

/// The fresh inputs that a mutant may be given. They lie in two halves, and a load goes through the
/// first sets of one half. So each launch follows one on other inputs, and each arm has them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FreshSets {
    /// Where each half starts. 0 would be the experiment's own inputs.
    pub starts: [usize; 2],
    pub sets: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delay {
    /// One that is no larger than the margin, anywhere in the timed code.
    Anywhere,
    /// Beside each of the mutant's sites with these indices.
    BesideSites(Vec<usize>),
}

/// The controls that an experiment's mutants share, and whether one GPU has tried each.
#[derive(Clone, Copy, Debug, Default)]
pub struct ControlsTried {
    pub original: bool,
    pub plant: bool,
}

/// What the steps so far have shown of one mutant. `None` is a step that has not been taken.
#[derive(Debug, Default)]
pub struct Gathered {
    /// It holds `None` if the model cannot run the original.
    pub rehearsal: Option<Option<Prediction>>,
    /// What [`Step::ReadBack`] found.
    pub loads_intact: Option<bool>,
    /// The mutant's load for [`Check::Screen`] or [`Check::Load`].
    pub lone_load: Option<Trial>,
    pub timed: Trial,
    /// The tests on `timed`, if it ends at a look.
    pub times: Option<Times>,
    pub reach: Option<Vec<Reach>>,
    pub fresh: Option<FreshRehearsal>,
    pub checks: Trial,
    /// Each block of `checks`, and how long it took.
    pub check_blocks: Vec<(CheckBlock, Duration)>,
    pub has_rest_of_launch: bool,
    pub has_site_delays: bool,
}

/// What the model made of a mutant on fresh inputs.
#[derive(Debug, Default)]
pub struct FreshRehearsal {
    /// Those that it may be launched on.
    pub sets: Option<FreshSets>,
    /// Why the safety rules keep it from them, if they do.
    pub refusal: Option<String>,
    /// The first prediction of other results.
    pub differing: Option<Prediction>,
}

impl Setting {
    /// How many launches it takes to go through it once.
    pub fn launches(self) -> usize {
        match self {
            Setting::Usual => 1,
            Setting::Fresh(fresh) => fresh.sets,
            Setting::Harsh => HARSH.len(),
        }
    }
}

impl Gathered {
    pub fn prediction(&self) -> Option<&Prediction> {
        self.rehearsal.as_ref()?.as_ref()
    }

    /// The record of a mutant that needs no further step.
    pub fn into_record(self, id: usize, ended: Enough) -> Observed {
        let mut trial = self.timed;
        // A difference that does not come again is still a difference.
        let counts = |load: &Trial| !load.is_clean() || ended == Enough::Screened;
        if let Some(load) = self.lone_load.filter(counts).filter(|_| trial.is_clean()) {
            trial.loads.extend(load.loads);
            trial.stop = load.stop;
        }
        let was_launched = !matches!(
            ended,
            Enough::Rehearsed | Enough::Withheld | Enough::Translated
        );
        let fresh = self.fresh.unwrap_or_default();
        Observed {
            reach: self.reach.unwrap_or_default(),
            checks: self.checks,
            unchecked: fresh.refusal,
            fresh_model: fresh.differing,
            screened: ended == Enough::Screened,
            ended: Some(ended),
            ..Observed::new(id, self.rehearsal.flatten(), was_launched.then_some(trial))
        }
    }
}
