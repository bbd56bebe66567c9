//! Pictures of the mask buffers that a bundle keeps.

use std::io::{BufReader, Read};

use flipper_base::folder::Folder;
use flipper_core::judge::MutantResult;
use flipper_core::plan::PlannedArgument;
use flipper_core::spec::Observe;
use flipper_store::bundle::buffers_folder;
use npyz::NpyHeader;

use super::RunReport;
use crate::plot::Figure;
use crate::plot::bits::{self, COLUMNS, Masks};

/// The start of each of the original's mask buffers.
pub fn of_original(run: &RunReport<'_>, experiment: usize) -> Vec<Figure> {
    let original = &run.originals[experiment];
    let figure = |argument: &PlannedArgument| {
        let masks = read(run, experiment, None, argument, 0)?;
        let title = format!(
            "{}: the original's lane masks, in {}",
            original.title(),
            argument.name
        );
        Some(bits::buffer(&title, &masks, None, &run.source(original)))
    };
    buffers(run, experiment).filter_map(figure).collect()
}

/// Each mask buffer in which a mutant differed, around the first difference.
pub fn of_mutant(run: &RunReport<'_>, mutant: &MutantResult) -> Vec<Figure> {
    let figure = |argument: &PlannedArgument| {
        let mut differences = mutant.differences.iter();
        let first = differences
            .find(|difference| difference.buffer == argument.name)?
            .first;
        let start = first - first % COLUMNS;
        let expected = read(run, mutant.experiment, None, argument, start)?;
        let found = read(run, mutant.experiment, Some(mutant.id), argument, start)?;
        let title = format!("Lane masks of mutant {}, in {}", mutant.id, argument.name);
        Some(bits::buffer(
            &title,
            &found,
            Some(&expected),
            &run.source(run.original_of(mutant)),
        ))
    };
    buffers(run, mutant.experiment).filter_map(figure).collect()
}

fn buffers<'a>(
    run: &RunReport<'a>,
    experiment: usize,
) -> impl Iterator<Item = &'a PlannedArgument> {
    let arguments = run
        .plan
        .experiments
        .get(experiment)
        .into_iter()
        .flat_map(|each| &each.arguments);
    // A plan may come from anyone, so a name must not lead out of the bundle.
    arguments
        .filter(|argument| argument.observe == Some(Observe::Mask) && !argument.name.contains('/'))
}

/// A picture's worth of elements. No verdict rests on the file, so without it there is just no picture.
fn read(
    run: &RunReport<'_>,
    experiment: usize,
    mutant: Option<usize>,
    argument: &PlannedArgument,
    start: usize,
) -> Option<Masks> {
    let name = buffers_folder(run.plan, experiment, mutant).join(format!("{}.npy", argument.name));
    let mut file = BufReader::new(Folder::at(run.folder).open(name).ok()?);
    let len = NpyHeader::from_reader(&mut file).ok()?.len() as usize;
    let size = argument.element.size();
    let mut bytes = vec![0; len.checked_sub(start)?.min(COLUMNS) * size];
    file.seek_relative(start.checked_mul(size)?.try_into().ok()?)
        .ok()?;
    file.read_exact(&mut bytes).ok()?;
    let value = |bytes: &[u8]| {
        bytes
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte))
    };
    Some(Masks {
        values: bytes.chunks(size).map(value).collect(),
        lanes: 8 * size,
        start,
        len,
    })
}
