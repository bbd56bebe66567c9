//! The document of a mutant that has been shrunk.

use flipper_base::error::Exit;
use flipper_base::text::count;
use flipper_core::Verdict;
use flipper_core::plan::{Backend, Site};
use flipper_core::shrunk::Shrunk;

use crate::document::{Document, Level, Row, Section, Summary, Table, Text};

pub fn document(shrunk: &Shrunk) -> Document {
    let result = format!("`{}`: {}.", shrunk.verdict.name(), shrunk.reason);
    let (left, before) = (shrunk.sites.len(), count(shrunk.sites_before, "site"));
    let outcome = match (&shrunk.bundle, shrunk.verdict) {
        (None, Verdict::Hang) => "It hung the GPU, so only --allow-unsafe shrinks it.".into(),
        (None, Verdict::Unmodelled) => {
            "The CPU model cannot tell whether it has an effect, so shrink it on a GPU.".into()
        }
        (None, _) => "It shows no effect to shrink.".into(),
        _ if shrunk.exit != Exit::Done => {
            format!(
                "The search kept {left} of its {before}, but their whole test did not show the effect again."
            )
        }
        _ => format!("It keeps its effect with {left} of its {before}."),
    };
    let mut limits = Vec::new();
    if shrunk.backend == Backend::Model {
        limits.push("This is the CPU model's prediction, not a hardware result.".into());
    }
    if shrunk.undecided > 0 {
        let subsets = count(shrunk.undecided, "subset");
        limits.push(format!(
            "{subsets} had no clear result or might not end, so fewer sites may do."
        ));
    }
    limits.push("Another set of its sites may have the same effect.".into());
    let sites = Section::new("sites", "The sites that are left")
        .level(Level::Brief)
        .table(Table::new(
            &["Offset", "Before", "After"],
            shrunk.sites.iter().map(row),
        ))
        .paragraph("To select them in an experiment file:")
        .code(&shrunk.select);
    Document {
        summary: Summary {
            title: format!("Shrinking mutant {}, {}", shrunk.id, shrunk.mutation),
            question: "Which of a mutant's changed instructions cause its effect?".into(),
            subject: match shrunk.backend {
                Backend::Model => "the CPU model".into(),
                Backend::Gpu => "this machine's GPU".into(),
            },
            outcome,
            limit: limits.remove(0),
            other_limits: limits,
            totals: vec![format!(
                "After {}, the verdict is {result}",
                count(shrunk.tried, "trial")
            )],
            ..Summary::default()
        },
        sections: Vec::from_iter(shrunk.bundle.is_some().then_some(sites)),
    }
}

fn row(site: &Site) -> Row {
    let offset = Text::literal(format!("{:#x}", site.offset))
        .with_detail(Text::literal(site.source.to_string()));
    // The text of an instruction does not show all its bits, such as its stall count.
    let bits = site.before.differences(site.after);
    let bits = Vec::from_iter(bits.map(|bit| bit.to_string())).join(", ");
    let after = match site.after_text == site.before_text {
        true => format!("the same, with bit {bits} flipped"),
        false => site.after_text.clone(),
    };
    Row::of([
        offset,
        Text::literal(&site.before_text),
        Text::literal(after),
    ])
}
