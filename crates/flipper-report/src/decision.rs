//! Which test gave a mutant its verdict, with the figures of each test on time.

use flipper_base::text::amount;
use flipper_core::judge::{Measure, MutantResult, deciding_among, deciding_test, shift};
use flipper_core::{Channel, Verdict};
use flipper_stats::{Conclusion, Timing};
use maud::{Markup, html};

use super::outline::Original;
use super::section::{Cell, Row, Table};
use super::text::{Tone, prose};

/// One measure of time.
pub struct Measured<'a> {
    /// `None` for the typical time.
    pub measure: Option<Measure>,
    pub timing: &'a Timing,
    pub unit: &'a str,
    pub margin: f64,
}

impl<'a> Measured<'a> {
    /// All of a mutant's. The one that decides comes first.
    pub fn all(mutant: &'a MutantResult, original: &Original<'a>) -> Vec<Measured<'a>> {
        // A margin in percent varies a little from stint to stint.
        let margin = mutant
            .bound
            .as_ref()
            .map(|it| it.margin)
            .or(original.margin);
        let Some((timing, margin)) = mutant.timing.as_ref().zip(margin) else {
            return Vec::new();
        };
        let typical = Measured {
            measure: None,
            unit: original.unit,
            timing,
            margin,
        };
        let others = mutant.other_timings.iter().map(|it| Measured {
            measure: Some(it.measure),
            timing: &it.timing,
            unit: &it.unit,
            margin: it.margin,
        });
        let deciding = deciding_among(timing, margin, &mutant.other_timings).map(|it| it.measure);
        let mut all = Vec::from_iter([typical].into_iter().chain(others));
        all.sort_by_key(|it| it.measure != deciding);
        all
    }

    fn name(&self) -> String {
        self.measure
            .map_or("the typical time".into(), |it| it.to_string())
    }
}

pub fn render(mutant: &MutantResult, original: &Original<'_>) -> Markup {
    let mut measures = Measured::all(mutant, original);
    measures.retain(|_| original.void.is_none());
    let header = [
        "Test",
        "Of",
        "Shift [interval]",
        "Margin",
        "Blocks",
        "p, shift",
        "p, spread",
        "Threshold",
    ];
    html! {
        p.decided { b { "Decided by: " } (prose(&sentence(mutant, original, &measures))) }
        (Table::new(&header, measures.iter().map(row)))
    }
}

fn sentence(mutant: &MutantResult, original: &Original<'_>, measures: &[Measured<'_>]) -> String {
    let test = |conclusion| {
        let it = measures
            .iter()
            .find(|it| it.timing.conclusion == conclusion)?;
        Some(format!(
            "{}: {}",
            it.name(),
            deciding_test(it.timing, it.margin)
        ))
    };
    let pieces = mutant.evidence.iter().flat_map(|it| it.pieces());
    let missing = Vec::from_iter(pieces.filter(|it| !it.1.holds()).map(|it| it.0.to_string()));
    match mutant.verdict {
        Verdict::Inconclusive if original.void.is_some() => {
            "the original, or a control, which failed.".into()
        }
        Verdict::Inconclusive if !missing.is_empty() => {
            let time = test(Conclusion::Undecided).map(|it| format!(" For {it}."));
            let missing = missing.join(", ");
            format!(
                "the lack of this evidence: {missing}.{}",
                time.unwrap_or_default()
            )
        }
        Verdict::Inconclusive if mutant.evidence.is_some() => {
            "where it ran, which is not hardware.".into()
        }
        Verdict::Inconclusive | Verdict::Skipped | Verdict::NotRun => {
            "no test, as it was not given the whole of one.".into()
        }
        Verdict::Effect if mutant.channels.iter().any(|&it| it != Channel::Time) => {
            "comparing each launch's outputs and lane masks with the original's.".into()
        }
        Verdict::Effect => format!(
            "the test on {}.",
            test(Conclusion::Effect).unwrap_or("time".into())
        ),
        Verdict::NoEffect => {
            "all five pieces of evidence, with the equivalence test on each measure of time.".into()
        }
        Verdict::Fault | Verdict::Hang | Verdict::Rejected => "how its launch ended.".into(),
        Verdict::Withheld => "the safety rules, before any launch.".into(),
        Verdict::PredictedSame
        | Verdict::PredictedEffect
        | Verdict::PredictedFault
        | Verdict::PredictedHang
        | Verdict::Unmodelled => "the CPU model, which has no clock.".into(),
    }
}

fn row(it: &Measured<'_>) -> Row {
    let timing = it.timing;
    let (tone, word) = match timing.conclusion {
        Conclusion::Effect => (Tone::Changed, "differs"),
        Conclusion::Equivalent => (Tone::Plain, "equivalent"),
        Conclusion::Undecided => (Tone::Open, "undecided"),
    };
    let p = |p: f64| match p < 0.01 {
        true => format!("{p:.1e}"),
        false => format!("{p:.2}"),
    };
    let figures = [
        it.name(),
        shift(timing, it.unit),
        format!("±{}", amount(it.margin)),
        timing.blocks.to_string(),
        p(timing.p_shift),
        p(timing.p_tail),
        p(timing.threshold),
    ];
    let status = Cell::Status(tone, word.into());
    Row::of([status].into_iter().chain(figures.map(Cell::Text)))
}
