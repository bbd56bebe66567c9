//! What one image did over all its loads. An image is an original or a mutant.
//!
//! Verdicts, drift, claims and findings all read this, and none of them reads the records. Each part
//! is either measured or a [`Gap`] that says why not, so nothing missing can pass for "the same".

mod gather;
mod series;
mod soundness;

use strum::Display;

pub use series::{Series, Statistic, Timed};
pub use soundness::{Soundness, Wrong};

use super::evidence::State;
use super::record::ReadBack;
use crate::Channel;
use crate::buffer::Difference;
use crate::spec::Observe;

pub type Measured<T> = Result<T, Gap>;

/// Why something was not measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Gap {
    #[strum(to_string = "the run stopped before it")]
    NotRun,
    #[strum(to_string = "it does not apply to this target")]
    Skipped,
    #[strum(to_string = "it was tested only together with its copies")]
    Together,
    #[strum(to_string = "it was withheld")]
    Withheld,
    #[strum(to_string = "the model cannot tell what it does")]
    Unmodelled,
    #[strum(to_string = "the model has no times and loads no code")]
    InModel,
    #[strum(to_string = "it was only screened")]
    Screened,
    #[strum(to_string = "it was not timed")]
    Untimed,
    #[strum(to_string = "a launch failed first")]
    Stopped,
    #[strum(to_string = "no such buffer is observed")]
    Unobserved,
    #[strum(to_string = "it ran in a whole program")]
    Workload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum End {
    Finishes,
    Hangs,
    Faults,
    #[strum(to_string = "is rejected")]
    IsRejected,
}

/// A launch that did not finish.
#[derive(Clone, Debug)]
pub struct Failure {
    pub end: End,
    pub cause: String,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// How it failed, if it did.
    pub failure: Measured<Option<Failure>>,
    pub outputs: Measured<Agreement>,
    pub masks: Measured<Agreement>,
    pub code: Measured<LoadedCode>,
    pub times: Measured<Timed>,
    /// Where a mutant was shown to differ from its original, by its own doing.
    pub changed: Vec<Channel>,
    /// How an original fails in the model under some schedule, where the model is the backend.
    pub may_fail: Option<Failure>,
    /// What an original's first launch left, if that was asked for.
    pub buffers: Vec<Vec<u8>>,
}

/// How an image's outputs, or its masks, stood to those of the original's first launch.
#[derive(Clone, Debug, Default)]
pub struct Agreement {
    /// Each distinct way in which a load differed on the experiment's own inputs. In the model, a
    /// schedule stands for a load.
    pub ways: Vec<Vec<Difference>>,
    /// Whether some such load did not differ.
    pub has_agreed: bool,
    /// The first differences on fresh inputs, which may be none. `None` if it was not given any.
    pub on_fresh_inputs: Option<Vec<Difference>>,
    /// The same with a cold cache, beside other work, or with another poison.
    pub when_harsh: Option<Vec<Difference>>,
}

/// The code that an image's loads put on the GPU.
#[derive(Clone, Debug)]
pub struct LoadedCode {
    /// Each distinct result of reading it back.
    pub read_back: Vec<ReadBack>,
    /// Whether a copy that reports its own address was ever read in its place.
    pub by_reporter: bool,
    /// Whether the code that ran was the code that was meant.
    pub delivered: State,
}

impl Outcome {
    /// Of an image of which nothing was measured.
    pub const fn absent(gap: Gap) -> Outcome {
        Outcome {
            failure: Err(gap),
            outputs: Err(gap),
            masks: Err(gap),
            code: Err(gap),
            times: Err(gap),
            changed: Vec::new(),
            may_fail: None,
            buffers: Vec::new(),
        }
    }

    pub fn end(&self) -> Measured<End> {
        match &self.failure {
            Ok(None) => Ok(End::Finishes),
            Ok(Some(failure)) => Ok(failure.end),
            Err(gap) => Err(*gap),
        }
    }

    /// How it failed, if it is known to have.
    pub fn failed(&self) -> Option<&Failure> {
        self.failure.as_ref().ok()?.as_ref()
    }

    pub fn finishes(&self) -> bool {
        self.end() == Ok(End::Finishes)
    }

    pub fn hangs(&self) -> bool {
        self.end() == Ok(End::Hangs)
    }

    /// Whether the run got as far as this image.
    pub fn was_run(&self) -> bool {
        self.end() != Err(Gap::NotRun)
    }

    /// Whether a mutant is unlike its original: it failed, or changed results or time.
    pub fn differs(&self) -> bool {
        self.failed().is_some() || !self.changed.is_empty()
    }

    /// The same, leaving time aside.
    pub fn differs_in_results(&self) -> bool {
        self.failed().is_some() || self.changed.iter().any(|&channel| channel != Channel::Time)
    }

    /// Whether any launch gave other results, even too seldom to blame the mutant.
    pub fn ever_differed(&self) -> bool {
        self.agreements().any(Agreement::differs)
    }

    /// Whether every load differed, so that one launch is enough to see it again.
    pub fn always_differed(&self) -> bool {
        self.agreements().any(Agreement::always_differs)
    }

    /// Whether it failed before any load had ended well.
    pub fn failed_at_once(&self) -> bool {
        self.failed().is_some() && self.agreements().next().is_none()
    }

    pub fn delivered(&self) -> State {
        let loaded = self.code.as_ref();
        loaded.map_or(State::NotMeasured, |loaded| loaded.delivered)
    }

    /// Of the buffers that are observed in this way.
    pub fn agreement(&self, role: Observe) -> Measured<&Agreement> {
        match role {
            Observe::Output => self.outputs.as_ref().map_err(|gap| *gap),
            Observe::Mask => self.masks.as_ref().map_err(|gap| *gap),
            Observe::Cycles => Err(Gap::Unobserved),
        }
    }

    /// An original's median time in each load of its baseline.
    pub fn baseline_times(&self) -> &[f64] {
        self.times.as_ref().map_or(&[], |timed| &timed.baseline)
    }

    fn agreements(&self) -> impl Iterator<Item = &Agreement> {
        self.outputs.iter().chain(&self.masks)
    }
}

impl Agreement {
    pub fn differs(&self) -> bool {
        self.first_differences().is_some()
    }

    pub fn always_differs(&self) -> bool {
        !self.ways.is_empty() && !self.has_agreed
    }

    /// The one way in which every load differed, if there is one.
    pub fn steady_way(&self) -> Option<&[Difference]> {
        match &self.ways[..] {
            [only] if !self.has_agreed => Some(only),
            _ => None,
        }
    }

    /// Whether it differs only in kinds of launch that another run did not make.
    pub fn differs_only_beyond(&self, other: &Agreement) -> bool {
        let shows_in_both = |own: &Option<Vec<Difference>>, other: &Option<Vec<Difference>>| {
            other.is_some() && own.as_ref().is_some_and(|found| !found.is_empty())
        };
        self.ways.is_empty()
            && !shows_in_both(&self.on_fresh_inputs, &other.on_fresh_inputs)
            && !shows_in_both(&self.when_harsh, &other.when_harsh)
    }

    /// In the usual launches, or failing that in the varied ones.
    pub fn first_differences(&self) -> Option<&[Difference]> {
        let mut all = self
            .ways
            .iter()
            .chain(&self.on_fresh_inputs)
            .chain(&self.when_harsh);
        all.find(|way| !way.is_empty()).map(Vec::as_slice)
    }
}
