//! Pictures of the mask buffers that a bundle keeps.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use flipper_core::judge::MutantResult;
use flipper_core::plan::Argument;
use flipper_core::spec::Observe;
use maud::{Markup, html};
use npyz::NpyHeader;

use super::files::Plots;
use super::outline::Original;
use super::plot::bits::{self, COLUMNS, Masks};
use super::{Report, text};

/// The start of each of the original's mask buffers.
pub fn original(report: &Report<'_>, experiment: usize, plots: &mut Plots) -> Markup {
    let source = text::source(report.results, &Original::of(report.results, experiment));
    html! {
        @for (number, argument) in buffers(report, experiment) {
            @if let Some(masks) = of_original(report, experiment, argument, 0) {
                @let title = format!("{}: the original's lane masks, in {}", Original::of(report.results, experiment).title(), argument.name);
                @let figure = bits::buffer(&title, &masks, None, &source);
                (plots.add(&format!("masks-{experiment}-{number}"), &figure))
            }
        }
    }
}

/// Each mask buffer in which a mutant differed, around the first difference.
pub fn mutant(report: &Report<'_>, mutant: &MutantResult, plots: &mut Plots) -> Markup {
    let (id, experiment) = (mutant.id, mutant.experiment);
    let source = text::source(report.results, &Original::of(report.results, experiment));
    let figure = |argument: &Argument| {
        let mut differences = mutant.differences.iter();
        let first = differences.find(|d| d.buffer == argument.name)?.first;
        let start = first - first % COLUMNS;
        let original = of_original(report, experiment, argument, start)?;
        let found = read(
            &report.folder.join(flipper_store::bundle::buffers_folder(
                report.plan,
                experiment,
                Some(id),
            )),
            argument,
            start,
        )?;
        let title = format!("Lane masks of mutant {id}, in {}", argument.name);
        Some(bits::buffer(&title, &found, Some(&original), &source))
    };
    html! {
        @for (number, argument) in buffers(report, experiment) {
            @if let Some(figure) = figure(argument) {
                (plots.add(&format!("mutant-{id}-masks-{number}"), &figure))
            }
        }
    }
}

fn buffers<'a>(
    report: &Report<'a>,
    experiment: usize,
) -> impl Iterator<Item = (usize, &'a Argument)> {
    let arguments = report.plan.experiments[experiment].arguments.iter();
    // A plan may come from anyone, so a name must not lead out of the bundle.
    arguments
        .enumerate()
        .filter(|(_, a)| a.observe == Some(Observe::Mask) && !a.name.contains('/'))
}

fn of_original(
    report: &Report<'_>,
    experiment: usize,
    argument: &Argument,
    start: usize,
) -> Option<Masks> {
    let folder = flipper_store::bundle::buffers_folder(report.plan, experiment, None);
    read(&report.folder.join(folder), argument, start)
}

/// A picture's worth of elements. No verdict rests on the file, so without it there is just no picture.
fn read(folder: &Path, argument: &Argument, start: usize) -> Option<Masks> {
    let file = File::open(folder.join(format!("{}.npy", argument.name))).ok()?;
    let mut file = BufReader::new(file);
    let len = NpyHeader::from_reader(&mut file).ok()?.len() as usize;
    let size = argument.element.size();
    let mut bytes = vec![0; len.checked_sub(start)?.min(COLUMNS) * size];
    file.seek_relative(start.checked_mul(size)?.try_into().ok()?)
        .ok()?;
    file.read_exact(&mut bytes).ok()?;
    let value = |bytes: &[u8]| bytes.iter().rev().fold(0, |v, &b| v << 8 | u64::from(b));
    Some(Masks {
        values: bytes.chunks(size).map(value).collect(),
        lanes: 8 * size,
        start,
        len,
    })
}
