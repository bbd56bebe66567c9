//! Four questions that CUDA programmers ask, answered from the run.

use std::collections::BTreeSet;

use super::QuestionAnswer;
use crate::buffer::{Element, npy};
use crate::judge::shift;

use super::cases::{Case, Cases};

/// The `n` of syncwarp-cost.toml and block-barriers.toml.
const TURNS: f64 = 100.0;

pub fn answers(cases: &Cases<'_>) -> Vec<QuestionAnswer> {
    type Read = fn(&Cases<'_>) -> Option<String>;
    let questions: [(&str, Read); 7] = [
        (
            "Can a half-warp split make a kernel twice as slow?",
            half_warp,
        ),
        (
            "What do the barriers around two loops that never diverge cost?",
            needless_barriers,
        ),
        ("Is __syncwarp() nearly free in a converged warp?", syncwarp),
        (
            "How does a reduction through shared memory compare with shuffles?",
            reductions,
        ),
        (
            "Which lanes does coalesced_threads() see in a function called from both sides of a branch?",
            coalesced,
        ),
        (
            "How does the cost of __syncthreads() grow with the number of warps?",
            block_barriers,
        ),
        (
            "How many instructions does __syncthreads() add?",
            block_barrier_instructions,
        ),
    ];
    let answer = |(question, read): (&str, Read)| QuestionAnswer {
        question: question.into(),
        answer: read(cases).unwrap_or_else(|| cases.lack().into()),
    };
    questions.map(answer).into()
}

/// The cycles that a kernel adds to each turn of `no_sync`.
fn added(cases: &Cases<'_>, experiment: &str, kernel: &str, values: &[(&str, u64)]) -> Option<f64> {
    let time = |kernel| Some(cases.find(experiment, kernel, values)?.time()?.value);
    Some((time(kernel)? - time("no_sync")?) / TURNS)
}

fn half_warp(cases: &Cases<'_>) -> Option<String> {
    let ratio = |kernel| {
        let time = |sides| {
            cases
                .find("half-warp", kernel, &[("in.modulo", sides)])?
                .time()
        };
        Some(time(2)?.over(time(1)?))
    };
    Some(format!(
        "It takes {} times as long, and {} where the compiler can merge the sides.",
        ratio("distinct_sides")?,
        ratio("alike_sides")?
    ))
}

fn needless_barriers(cases: &Cases<'_>) -> Option<String> {
    let describe = |kernel| {
        let case = cases.find("needless-barriers", kernel, &[])?;
        let mutant = case.mutants().next()?;
        Some(format!(
            "{:.0} cycles, and switching off the {} barrier instructions gives {}",
            case.time()?.value,
            mutant.sites.len(),
            shift(mutant.timing.as_ref()?, "cycles")
        ))
    };
    Some(format!(
        "The loops take {}. Unrolled by 4 they take {}. With a constant count they have no branch, and take {:.0} cycles.",
        describe("rolled")?,
        describe("unrolled_by_4")?,
        cases.of("constant-count").first()?.time()?.value
    ))
}

fn syncwarp(cases: &Cases<'_>) -> Option<String> {
    let cycles = added(cases, "syncwarp-cost", "syncwarp", &[])?;
    Some(format!("Each adds {cycles:.1} cycles."))
}

fn reductions(cases: &Cases<'_>) -> Option<String> {
    let cycles = |kernel| added(cases, "syncwarp-cost", kernel, &[]);
    Some(format!(
        "A sum over the warp takes {:.0} cycles through shared memory, and {:.0} by shuffles.",
        cycles("shared_reduction")?,
        cycles("shuffle_reduction")?
    ))
}

fn coalesced(cases: &Cases<'_>) -> Option<String> {
    let case = cases
        .of("coalesced-threads")
        .pop()
        .filter(|case| !case.is_void())?;
    let file = cases.files.npy(case.index, "out")?;
    let out = npy::decode(Element::U32, &file).ok()?;
    let lanes = out.as_chunks().0.iter().take(32);
    let sizes: BTreeSet<u32> = lanes.map(|&bytes| u32::from_le_bytes(bytes)).collect();
    let sizes: Vec<String> = sizes.iter().map(u32::to_string).collect();
    Some(format!(
        "With 16 lanes on each side, the groups have {} lanes{}.",
        sizes.join(" or "),
        if cases.on_gpu() { "" } else { " in the model" }
    ))
}

fn block_barriers(cases: &Cases<'_>) -> Option<String> {
    let blocks: BTreeSet<u64> = cases
        .of("block-barriers")
        .iter()
        .filter_map(|case| case.value("block"))
        .collect();
    let each = blocks.iter().map(|&block| {
        let cycles = added(cases, "block-barriers", "syncthreads", &[("block", block)])?;
        Some(format!("{cycles:.1} with {}", block / 32))
    });
    let each = each
        .collect::<Option<Vec<_>>>()
        .filter(|each| !each.is_empty())?;
    Some(format!("In cycles, each adds {} warps.", each.join(", ")))
}

fn block_barrier_instructions(cases: &Cases<'_>) -> Option<String> {
    let issued = |kernel| {
        let case = cases.find("block-barriers", kernel, &[("block", 32)]);
        Some(case.and_then(Case::modelled)?.instructions as f64)
    };
    let added = (issued("syncthreads")? - issued("no_sync")?) / TURNS;
    Some(format!("{added:.0} for each warp, as the model counts."))
}
