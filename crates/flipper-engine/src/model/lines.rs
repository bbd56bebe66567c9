//! The analysis of an original: its races, and what it does on each
//! line of the user's source.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_base::file::read_bounded;
use flipper_code::source::Frame;
use flipper_core::judge::races::{Analysis, FreeSyncs, Line};
use flipper_core::plan::Mutant;
use flipper_model::Run;
use flipper_sass::Offset;

use super::Model;

/// A cubin may name any file, so only these are taken for source.
const SOURCE_EXTENSIONS: [&str; 9] = ["cu", "cuh", "h", "hpp", "inl", "c", "cc", "cpp", "py"];
const MOST_SOURCE_BYTES: u64 = 16 << 20;
const MOST_CHARACTERS: usize = 200;

/// What falls on one line.
#[derive(Default)]
struct Sums {
    issued: u64,
    lanes: u64,
    splits: u64,
    syncs: Vec<usize>,
    free: Vec<Offset>,
}

impl Model<'_> {
    /// `whole` is a run of all the blocks, if this model's own are fewer.
    pub(super) fn analysis(&self, mutants: &[&Mutant], whole: Option<&Run>) -> Result<Analysis> {
        let run = whole.or(self.first.as_ref().map(|first| &first.run));
        let mut sums: BTreeMap<Frame, Sums> = BTreeMap::new();
        let line = |at| self.subject.binary.lines.at(at).own().cloned();
        for (&at, seen) in run.into_iter().flat_map(|run| &run.coverage) {
            if let Some(frame) = line(at) {
                let sums = sums.entry(frame).or_default();
                sums.issued += seen.issued;
                sums.lanes += seen.lanes;
                sums.splits += seen.diverged;
            }
        }
        for mutant in mutants {
            if let Some(frame) = mutant.sync_source().and_then(|source| source.own()) {
                sums.entry(frame.clone()).or_default().syncs.push(mutant.id);
            }
        }
        for at in self.program(&self.subject.binary.bytes)?.free_syncs() {
            if let Some(frame) = line(at) {
                sums.entry(frame).or_default().free.push(at);
            }
        }

        let (mut lines, mut texts) = (Vec::new(), HashMap::<Arc<str>, String>::new());
        for (Frame { file, line }, sums) in sums {
            let has_run = |at: &Offset| run.is_some_and(|run| run.coverage.contains_key(at));
            let free_syncwarps = match sums.free.len() {
                0 => None,
                count if !sums.free.iter().any(has_run) => Some(FreeSyncs {
                    count,
                    needed: None,
                }),
                count => Some(FreeSyncs {
                    count,
                    needed: self.prevent_a_race(&sums.free)?,
                }),
            };
            let text = texts.entry(file.clone()).or_insert_with(|| source(&file));
            let text = text.lines().nth(line as usize - 1).unwrap_or_default();
            lines.push(Line {
                source_text: text.trim_end().chars().take(MOST_CHARACTERS).collect(),
                file,
                line,
                lanes: (sums.issued > 0).then(|| sums.lanes as f64 / sums.issued as f64),
                splits: run.map(|_| sums.splits),
                instructions: sums.issued,
                syncs: sums.syncs,
                free_syncwarps,
            });
        }
        Ok(Analysis {
            races: self.own_races()?,
            analysed: self.sampled(),
            lines,
        })
    }
}

/// Empty if it is not on this machine.
fn source(file: &str) -> String {
    let path = Path::new(file);
    let extension = path.extension().and_then(|extension| extension.to_str());
    let is_source = extension.is_some_and(|extension| SOURCE_EXTENSIONS.contains(&extension));
    let bytes = is_source.then(|| read_bounded(path, MOST_SOURCE_BYTES).ok());
    String::from_utf8_lossy(&bytes.flatten().unwrap_or_default()).into()
}
