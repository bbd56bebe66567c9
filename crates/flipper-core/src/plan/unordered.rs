//! Outputs that are compared as a set, or by the user's checker.

use flipper_base::error::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Subject;
use crate::buffer::{CheckedBuffer, Column, Difference, set_difference};
use crate::spec::{By, Compare, PinnedChecker};

/// One `[[compare]]`, as a plan and a null state it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unordered {
    pub buffers: Vec<String>,
    pub by: Method,
    /// For a set, how many elements of each buffer make a row. Release 0.1.2 did not record it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub widths: Vec<usize>,
    /// For a checker, its command and its files. Release 0.1.2 did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checker: Option<PinnedChecker>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Set,
    Checker,
}

impl Unordered {
    pub(super) fn of(compare: &Compare) -> Unordered {
        Unordered {
            buffers: compare.buffers.clone(),
            by: match compare.by {
                By::Set { .. } => Method::Set,
                By::Checker(_) => Method::Checker,
            },
            widths: match &compare.by {
                By::Set { widths } => widths.clone(),
                By::Checker(_) => Vec::new(),
            },
            checker: match &compare.by {
                By::Set { .. } => None,
                By::Checker(checker) => Some(checker.pinned.clone()),
            },
        }
    }

    /// What the comparison leaves out.
    pub fn limit(&self) -> String {
        let names = self.buffers.join("`, `");
        match self.by {
            Method::Set => {
                format!("compared as a set, so where each row lies is left out: `{names}`")
            }
            Method::Checker => {
                format!("judged by a checker, so whatever it ignores is left out: `{names}`")
            }
        }
    }
}

impl Subject {
    /// Whether a `[[compare]]` takes this buffer.
    pub fn is_unordered(&self, buffer: &str) -> bool {
        let mut names = self
            .spec
            .compare
            .iter()
            .flat_map(|compare| &compare.buffers);
        names.any(|name| name == buffer)
    }

    pub(super) fn unordered_difference(
        &self,
        compare: &Compare,
        original: &[impl AsRef<[u8]>],
        found: &[impl AsRef<[u8]>],
    ) -> Option<Difference> {
        let buffers = compare.buffers.iter().filter_map(|name| {
            let (index, argument) = self
                .buffers()
                .enumerate()
                .find(|buffer| buffer.1.name == *name)?;
            Some((
                index,
                argument,
                [original.get(index)?.as_ref(), found.get(index)?.as_ref()],
            ))
        });
        match &compare.by {
            By::Set { widths } => {
                let columns = buffers
                    .zip(widths)
                    .map(|((_, argument, sides), &width)| Column {
                        name: &argument.name,
                        element: argument.element,
                        tolerance: argument.tolerance,
                        width,
                        sides,
                    });
                set_difference(&Vec::from_iter(columns))
            }
            By::Checker(checker) => {
                let checked = buffers.map(|(index, argument, sides)| CheckedBuffer {
                    name: &argument.name,
                    element: argument.element,
                    initial: &self.job.buffers[index].initial,
                    sides,
                });
                checker.difference(&Vec::from_iter(checked))
            }
        }
    }

    /// What its `group`th `[[compare]]` makes of two launches. Each of that group's buffers comes as
    /// the reference's bytes and the other launch's.
    pub fn judge_group(
        &self,
        group: usize,
        buffers: &[[Vec<u8>; 2]],
    ) -> Result<Option<Difference>> {
        let compare = &self.spec.compare[group];
        let [reference, other] = [0, 1].map(|side| {
            let bytes = |name: &String| match compare.buffers.iter().position(|own| own == name) {
                Some(place) => &buffers[place][side][..],
                None => &[],
            };
            Vec::from_iter(self.buffers().map(|argument| bytes(&argument.name)))
        });
        let difference = self.unordered_difference(compare, &reference, &other);
        self.require_checkers().map(|()| difference)
    }

    /// An error if a checker has failed, after which no comparison counts.
    pub fn require_checkers(&self) -> Result<()> {
        let failure = self
            .spec
            .compare
            .iter()
            .find_map(|compare| match &compare.by {
                By::Checker(checker) => checker.failure(),
                By::Set { .. } => None,
            });
        failure.map_or(Ok(()), |cause| {
            Err(Error::failed(cause.clone()).within(&self.spec.source.name))
        })
    }
}
