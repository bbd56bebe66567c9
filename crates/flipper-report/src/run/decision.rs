//! Which test gave a mutant its verdict, with the figures of each test on time.

use flipper_base::text::amount;
use flipper_core::judge::{MutantResult, Piece, TimeMeasure, deciding_among, deciding_test, shift};
use flipper_core::{Channel, Verdict};
use flipper_stats::{Conclusion, Timing};

use super::OriginalView;
use crate::document::{Block, Row, Table, Text, Tone};
use crate::words::and;

const COLUMNS: [&str; 8] = [
    "Test",
    "Of",
    "Shift [interval]",
    "Margin",
    "Blocks",
    "p, shift",
    "p, spread",
    "Threshold",
];

/// One measure of a mutant's time.
pub struct MeasureRow<'a> {
    /// `None` for the typical time.
    pub measure: Option<TimeMeasure>,
    pub timing: &'a Timing,
    pub unit: &'a str,
    pub margin: f64,
    /// Whether it is the one that the verdict cites.
    pub decides: bool,
}

impl<'a> MeasureRow<'a> {
    /// All of a mutant's, starting with the typical time. Tables and figures both show these.
    pub fn all(mutant: &'a MutantResult, original: &OriginalView<'a>) -> Vec<MeasureRow<'a>> {
        // A margin in percent varies a little from stint to stint.
        let margin = mutant
            .bound
            .as_ref()
            .map(|bound| bound.margin)
            .or(original.margin);
        let Some((timing, margin)) = mutant.timing.as_ref().zip(margin) else {
            return Vec::new();
        };
        let deciding =
            deciding_among(timing, margin, &mutant.other_timings).map(|other| other.measure);
        let typical = MeasureRow {
            measure: None,
            unit: original.unit,
            timing,
            margin,
            decides: deciding.is_none(),
        };
        let others = mutant.other_timings.iter().map(|other| MeasureRow {
            measure: Some(other.measure),
            timing: &other.timing,
            unit: &other.unit,
            margin: other.margin,
            decides: deciding == Some(other.measure),
        });
        [typical].into_iter().chain(others).collect()
    }

    pub fn name(&self) -> String {
        self.measure
            .map_or("the typical time".into(), |measure| measure.to_string())
    }
}

/// Each piece of a mutant's evidence, with what it would show.
pub fn pieces(mutant: &MutantResult) -> impl Iterator<Item = (&'static str, &Piece)> {
    mutant.evidence.iter().flat_map(|evidence| {
        [
            ("the patch was delivered to the GPU", &evidence.delivered),
            ("the patched code was reached", &evidence.reached),
            (
                "the test was sensitive to a planted delay",
                &evidence.sensitive,
            ),
            ("the original was quiet against itself", &evidence.quiet),
            ("results and time were equivalent", &evidence.equivalent),
        ]
    })
}

/// Such as `it was not shown that the patched code was reached`, if some evidence is missing.
pub fn missing(mutant: &MutantResult) -> Option<String> {
    let missing = pieces(mutant).filter(|(_, piece)| !piece.holds());
    let missing = and(missing.map(|(statement, _)| format!("that {statement}")));
    (!missing.is_empty()).then(|| format!("it was not shown {missing}"))
}

pub fn blocks(mutant: &MutantResult, original: &OriginalView<'_>) -> Vec<Block> {
    let measures = match original.void {
        Some(_) => Vec::new(),
        None => MeasureRow::all(mutant, original),
    };
    let decided =
        Block::Paragraph(Text::strong("Decided by: ") + sentence(mutant, original, &measures));
    let tests = Table::new(&COLUMNS, measures.iter().map(row)).into_block();
    [decided].into_iter().chain(tests).collect()
}

fn sentence(
    mutant: &MutantResult,
    original: &OriginalView<'_>,
    measures: &[MeasureRow<'_>],
) -> String {
    let test = |conclusion: Conclusion| {
        let alike = || {
            measures
                .iter()
                .filter(move |each| each.timing.conclusion == conclusion)
        };
        let measure = alike().find(|each| each.decides).or(alike().next())?;
        Some(format!(
            "{}: {}",
            measure.name(),
            deciding_test(measure.timing, measure.margin)
        ))
    };
    match (mutant.verdict, missing(mutant)) {
        (Verdict::Inconclusive, _) if original.void.is_some() => {
            "the original, or a control, which failed.".into()
        }
        (Verdict::Inconclusive, Some(missing)) => {
            let time = test(Conclusion::Undecided).map(|test| format!(" For {test}."));
            format!("a lack of evidence: {missing}.{}", time.unwrap_or_default())
        }
        (Verdict::Inconclusive, None) if mutant.evidence.is_some() => {
            "where it ran, which is not hardware.".into()
        }
        (Verdict::Effect, _)
            if mutant
                .channels
                .iter()
                .any(|&channel| channel != Channel::Time) =>
        {
            "comparing each launch's outputs and lane masks with the original's.".into()
        }
        (Verdict::Effect, _) => format!(
            "the test on {}.",
            test(Conclusion::Effect).unwrap_or("time".into())
        ),
        (Verdict::NoEffect, _) => {
            "all five pieces of evidence, with the equivalence test on each measure of time.".into()
        }
        (Verdict::Fault | Verdict::Hang | Verdict::Rejected, _) => "how its launch ended.".into(),
        (Verdict::Withheld, _) => "the safety rules, before any launch.".into(),
        (
            Verdict::PredictedSame
            | Verdict::PredictedEffect
            | Verdict::PredictedFault
            | Verdict::PredictedHang
            | Verdict::Unmodelled,
            _,
        ) => "the CPU model, which has no clock.".into(),
        _ => "no test, as it was not given the whole of one.".into(),
    }
}

fn row(measured: &MeasureRow<'_>) -> Row {
    let timing = measured.timing;
    let status = match timing.conclusion {
        Conclusion::Effect => Text::status(Tone::Changed, "differs"),
        Conclusion::Equivalent => Text::status(Tone::Plain, "equivalent"),
        Conclusion::Undecided => Text::status(Tone::Open, "undecided"),
    };
    let chance = |p: f64| match p < 0.01 {
        true => format!("{p:.1e}"),
        false => format!("{p:.2}"),
    };
    let figures = [
        measured.name(),
        shift(timing, measured.unit),
        format!("±{} {}", amount(measured.margin), measured.unit),
        timing.blocks.to_string(),
        chance(timing.p_shift),
        chance(timing.p_tail),
        chance(timing.threshold),
    ];
    Row::of([status].into_iter().chain(figures.map(Text::from)))
}
