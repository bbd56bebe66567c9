//! One mutant in full: its evidence, its times, its masks and its patched words.

use flipper_base::text::count;
use flipper_core::judge::{MutantResult, SiteResult, State};
use flipper_core::plan::Backend;
use flipper_sass::Word;

use super::outline::Attention;
use super::samples::{Of, Samples};
use super::{Expecting, RunReport, decision, masks, program, rows};
use crate::document::{Block, Fold, FoldState, Row, Table, Text, Tone};
use crate::plot::{bits, histogram};
use crate::words;

/// How many of a mutant's sites are drawn, and how many of them before the list folds.
const SITES: usize = 16;
const UNFOLDED_SITES: usize = 3;

pub fn fold(run: &RunReport<'_>, samples: &Samples, mutant: &MutantResult) -> Block {
    let (original, planned) = (run.original_of(mutant), &run.plan.mutants[mutant.id]);
    let place = Text::join(
        [rows::sites(mutant), original.case.clone()].map(Text::literal),
        "; ",
    );
    let name = Text::literal(format!(" #{} {}", mutant.id, mutant.mutation));
    let mut blocks = vec![Block::paragraph(&mutant.reason)];
    blocks.extend(
        mutant
            .promise
            .iter()
            .map(|promise| Block::paragraph(&promise.detail)),
    );
    blocks.extend(decision::blocks(mutant, original));
    // Nothing measured in a void run is evidence.
    blocks.extend(
        evidence(mutant)
            .into_block()
            .filter(|_| original.void.is_none()),
    );
    let times = samples.times.get(&Of::Mutant(mutant.id)).and_then(|times| {
        let title = format!("Launch times of mutant {}, {}", mutant.id, mutant.mutation);
        let unit = run.plan.experiments[mutant.experiment].unit();
        histogram::figure(
            &title,
            ["original", "mutant"],
            times,
            unit,
            &run.source(original),
        )
    });
    blocks.push(Block::Figures(
        times
            .into_iter()
            .chain(masks::of_mutant(run, mutant))
            .collect(),
    ));
    if run.plan.workload.is_some() {
        blocks.extend(program::kernels(planned));
    }
    blocks.extend(sites(&mutant.sites, original.target));
    let model = mutant
        .model
        .iter()
        .filter(|_| run.results.backend == Backend::Gpu);
    let model = model.map(|model| {
        format!(
            "The CPU model said {}: {}.",
            model.verdict.name(),
            model.reason
        )
    });
    let assumed = super::plan::assumption(planned);
    let hash = planned
        .cubin_sha256()
        .map(|sha256| format!("SHA-256 `{sha256}`"));
    blocks.push(Block::Note(Text::join(
        model.chain(assumed).chain(hash).map(Text::from),
        " ",
    )));
    Block::Fold(Fold {
        id: Some(format!("mutant-{}", mutant.id)),
        heading: (rows::verdict(run, mutant) + name).with_detail(place),
        state: match Attention::of(mutant) {
            _ if run.needs_attention(mutant, Expecting::Effects) => FoldState::Open,
            Attention::Calm => FoldState::Optional,
            _ => FoldState::Closed,
        },
        blocks,
    })
}

fn evidence(mutant: &MutantResult) -> Table {
    let rows = decision::pieces(mutant).map(|(statement, piece)| {
        let shown = match piece.state {
            State::Holds => Text::status(Tone::Same, "yes"),
            State::Fails => Text::status(Tone::Changed, "no"),
            State::NotMeasured => Text::status(Tone::Plain, "not measured"),
        };
        Row::of([shown, statement.into(), Text::from(&piece.detail)])
    });
    Table::new(&["Shown", "Evidence", "How"], rows)
}

fn sites(sites: &[SiteResult], target: &str) -> Vec<Block> {
    let table = target
        .parse()
        .ok()
        .and_then(flipper_sass::Table::for_target);
    let draw = |sites: &[SiteResult]| {
        Vec::from_iter(sites.iter().flat_map(|each| site(each, table.as_ref())))
    };
    let drawn = &sites[..sites.len().min(SITES)];
    let (first, others) = drawn.split_at(drawn.len().min(UNFOLDED_SITES));
    let mut blocks = draw(first);
    if !others.is_empty() {
        let others = draw(others)
            .into_iter()
            .chain(words::rest(sites.len(), SITES, "plan.json"));
        blocks.push(Block::fold(
            count(sites.len() - first.len(), "other site"),
            others,
        ));
    }
    blocks
}

fn site(result: &SiteResult, table: Option<&flipper_sass::Table>) -> [Block; 3] {
    let site = &result.site;
    let changed = site.before.0 ^ site.after.0;
    let bits = Vec::from_iter(
        site.before
            .differences(site.after)
            .map(|bit| bit.to_string()),
    );
    let fields = table
        .into_iter()
        .flat_map(|table| table.fields(site.before));
    let fields = Vec::from_iter(
        fields
            .filter(|field| field.bits.mask() & changed != 0)
            .map(|field| field.name),
    );
    let mut place = format!(
        ", {} {}",
        if bits.len() == 1 { "bit" } else { "bits" },
        bits.join(", ")
    );
    if !fields.is_empty() {
        place += &format!(" ({})", fields.join(", "));
    }
    let heading = Text::strong(format!("{:#x}", site.offset))
        + Text::literal(place + &site.source.after(". "));
    let line = |sign: &str, word: Word, text: &str| {
        Text::literal(sign) + hex(word, changed) + Text::literal(format!("  {text}"))
    };
    let mut figures = vec![bits::word(site.before, site.after)];
    let on_gpu = result
        .probed
        .as_ref()
        .map(|probed| (&probed.masks, "on the GPU"));
    let in_model = result
        .coverage
        .as_ref()
        .map(|coverage| (&coverage.masks, "in the model"));
    if let Some((masks, place)) = on_gpu.or(in_model).filter(|(masks, _)| !masks.is_empty()) {
        let masks = masks
            .iter()
            .filter_map(|mask| u32::from_str_radix(mask, 16).ok());
        figures.push(bits::lanes(&Vec::from_iter(masks), place));
    }
    [
        Block::Paragraph(heading.with_detail(reach(result))),
        Block::Code(vec![
            line("- ", site.before, &site.before_text),
            line("+ ", site.after, &site.after_text),
        ]),
        Block::Figures(figures),
    ]
}

/// Whether a site ran, and what that rests on.
fn reach(result: &SiteResult) -> String {
    let mut text = String::from(match (result.ran, result.shown_by) {
        (None, _) => "flipper could not tell whether it ran.",
        (Some(true), Some(Backend::Gpu)) => "It ran on the GPU.",
        (Some(false), Some(Backend::Gpu)) => "It never ran on the GPU.",
        (Some(true), _) => "It ran in the model.",
        (Some(false), _) => "It never ran in the model.",
    });
    if !result.site.timed {
        text += " It is outside the timed code.";
    }
    if let Some(probed) = result.probed.as_ref().filter(|probed| probed.ran > 0) {
        text += &format!(
            " A probe saw it in {} of {} launches, and without some lanes in {}.",
            probed.ran, probed.launches, probed.split
        );
    } else if let Some(coverage) = result
        .coverage
        .as_ref()
        .filter(|coverage| coverage.issued > 0)
    {
        let issued = count(coverage.issued as usize, "time");
        text += &format!(
            " The model issued it {issued}, {} with the warp split.",
            coverage.split
        );
    }
    if let Some(planted) = result.planted {
        let outcome = planted
            .showed
            .map_or("was not detected", |_| "was detected");
        let delay = count(planted.cycles as usize, "cycle");
        text += &format!(" A delay of {delay} beside it {outcome}.");
    }
    text
}

/// A word in hex, with the digits that hold a changed bit marked.
fn hex(word: Word, changed: u128) -> Text {
    let digit = |shift: u32| {
        let digit = format!("{:x}", (word.0 >> shift) & 0xf);
        match (changed >> shift) & 0xf {
            0 => Text::literal(digit),
            _ => Text::marked(digit),
        }
    };
    Text::join((0..128).step_by(4).rev().map(digit), "")
}
