//! Holding launches against what the original gave on the same inputs, with the same poison.

use std::collections::BTreeMap;
use std::sync::Arc;

use flipper_core::buffer::Difference;
use flipper_core::plan::Subject;
use flipper_gpu::{Poison, Snapshot};

/// All that a right kernel's results may depend on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Start {
    /// 0 for the experiment's own inputs, and from 1 the fresh ones.
    pub inputs: usize,
    pub poison: Poison,
}

/// The buffers of the first launch from each start, which must be the original's.
#[derive(Default)]
pub struct References {
    buffers: BTreeMap<Start, Arc<Snapshot>>,
    /// Successive launches with the same buffers share them, so most need no comparing.
    last: Option<(Start, Arc<Snapshot>)>,
    agreement: LaunchMatch,
}

#[derive(Default)]
pub struct LaunchMatch {
    pub differences: Vec<Difference>,
    /// The buffers that are not equal, and have a tolerance.
    pub tolerated: Vec<String>,
}

impl References {
    pub fn get(&self, start: Start) -> Option<&Snapshot> {
        self.buffers.get(&start).map(Arc::as_ref)
    }

    pub fn compare(
        &mut self,
        subject: &Subject,
        start: Start,
        buffers: &Arc<Snapshot>,
    ) -> &LaunchMatch {
        let reference = self.buffers.entry(start).or_insert_with(|| buffers.clone());
        let is_known =
            |(known, last): &(Start, Arc<Snapshot>)| *known == start && Arc::ptr_eq(last, buffers);
        if !self.last.as_ref().is_some_and(is_known) {
            let pairs = subject.buffers().zip(reference.iter().zip(buffers.iter()));
            let inexact = pairs.filter(|(argument, (a, b))| argument.tolerance.is_some() && a != b);
            self.agreement = LaunchMatch {
                differences: subject.differences(reference, buffers),
                tolerated: inexact.map(|(argument, _)| argument.name.clone()).collect(),
            };
            self.last = Some((start, buffers.clone()));
        }
        &self.agreement
    }
}
