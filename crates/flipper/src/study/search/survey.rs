//! What the model sees of a program's barrier regions, before any is changed.

use std::collections::BTreeSet;

use flipper_base::error::Result;
use flipper_core::plan::Subject;
use flipper_engine::model::Model;
use flipper_model::{End, Options};
use flipper_sass::{Class, Field, Holds, Offset, Opcode, Word};

/// Far more warp instructions than any generated program takes.
const BUDGET: u64 = 1_000_000;
/// The guard `@!PT`, which no lane passes.
const NEVER: u64 = 0xf;

pub struct Survey {
    /// Its outputs, if the model ran it to the end.
    pub out: Option<Vec<u8>>,
    pub regions: Vec<SurveyedRegion>,
    /// The instructions that ran without some of the warp's live lanes.
    pub ran_split: BTreeSet<Offset>,
}

pub struct SurveyedRegion {
    pub members: Vec<Offset>,
    pub class: Option<Class>,
    pub holds: Holds,
    pub joins: usize,
    /// How many of those lanes came to apart.
    pub joins_split: usize,
    /// Whether switching its joins off changes an output or a mask. If not, the program is blind to it.
    pub is_watched: bool,
}

impl Survey {
    pub fn take(subject: &Subject) -> Result<Survey> {
        let (flow, mut model) = (&subject.flow, Model::new(subject, BUDGET));
        let prediction = model.original()?;
        let options = Options {
            budget: BUDGET,
            ..Options::default()
        };
        let (run, buffers) =
            model.run_for_buffers(&model.program(&subject.binary.bytes)?, options)?;
        let is_whole = run.end == End::Finished;
        let lapses = prediction.runs.first().map_or(&[][..], |run| &run.lapses);
        let met_split = |join: &&Offset| {
            let merged = run
                .coverage
                .get(join)
                .is_some_and(|coverage| coverage.joined > 0);
            is_whole && (merged || lapses.contains(&join.0))
        };
        let mut regions = Vec::new();
        for region in flow.regions() {
            let joins = Vec::from_iter(flow.members(&region, Opcode::Bsync));
            let joins_split = joins.iter().filter(met_split).count();
            let off = joins.iter().filter_map(|&at| {
                Some((
                    at,
                    Word::at(subject.original(), at)?.with(Field::GUARD.bits, NEVER)?,
                ))
            });
            let is_watched = joins_split > 0
                && model
                    .run_for_buffers(&model.program(&subject.with_words(off))?, options)?
                    .1[..2]
                    != buffers[..2];
            regions.push(SurveyedRegion {
                class: flow
                    .control_of(region.members[0])
                    .and_then(|control| control.class()),
                holds: flow.contents(&region).holds(),
                members: region.members,
                joins: joins.len(),
                joins_split,
                is_watched,
            });
        }
        let split = run
            .coverage
            .iter()
            .filter(|(_, seen)| is_whole && seen.split > 0);
        Ok(Survey {
            ran_split: split.map(|(&at, _)| at).collect(),
            out: buffers.into_iter().next().filter(|_| is_whole),
            regions,
        })
    }

    /// The region that has all these instructions as members.
    pub fn region_of(&self, offsets: &[Offset]) -> Option<&SurveyedRegion> {
        let mut regions = self.regions.iter();
        regions.find(|region| offsets.iter().all(|at| region.members.contains(at)))
    }
}
