//! Whose a wrong result is, and how many right ones it takes to call wrong ones rare.

use flipper_stats::Arm;

use super::record::Trial;
use super::times::TimingTests;
use crate::plan::Plan;

/// The chance, in a whole campaign, of blaming any mutant for its original's rare wrong results.
const FALSE_BLAME: f64 = 0.01;
/// With no wrong result in n launches, a rate over this many in n is rejected at 95%: -ln(0.05).
const UNSEEN: f64 = 2.995_732_273_553_991;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    None,
    /// Only the mutant was wrong, but in so few blocks that the original might be as often.
    Unproven {
        blocks: usize,
        needed: usize,
    },
    Mutants,
    /// The original was wrong too, which voids the experiment.
    Originals,
}

impl Mismatch {
    /// A block launches both arms equally often. If they are alike, a block with a wrong result has
    /// it in the mutant alone at most half the time, so k such blocks come first at most 1 in 2^k.
    pub fn of(plan: &Plan, mutant_blocks: usize, in_original: bool) -> Mismatch {
        let needed = (plan.comparisons.max(1) as f64 / FALSE_BLAME).log2().ceil() as usize;
        match mutant_blocks {
            1.. if !plan.rules.blames_by_blocks() => Mismatch::Mutants,
            _ if in_original => Mismatch::Originals,
            0 => Mismatch::None,
            blocks if blocks < needed => Mismatch::Unproven { blocks, needed },
            _ => Mismatch::Mutants,
        }
    }

    /// Why it stands in the way of both `effect` and `no-effect`, given what differed.
    pub fn doubt(self, how: &str) -> Option<String> {
        let Mismatch::Unproven { blocks, needed } = self else {
            return None;
        };
        Some(format!(
            "{how}, but in only {blocks} of the {needed} blocks that it takes to blame the mutant and not the original"
        ))
    }
}

impl TimingTests<'_> {
    pub fn mismatch(&self, trials: &[&Trial]) -> Mismatch {
        let wrong_blocks = |arm| {
            let blocks = trials.iter().flat_map(|trial| trial.loads.chunks(4));
            let wrong = blocks.filter(|block| {
                block
                    .iter()
                    .any(|load| load.arm == arm && !load.differences.is_empty())
            });
            // A screening launch has no original beside it, so it only raises the question.
            let (whole, lone): (Vec<_>, Vec<_>) = wrong.partition(|block| block.len() == 4);
            whole.len().max(lone.len().min(1))
        };
        Mismatch::of(
            self.plan,
            wrong_blocks(Arm::Mutant),
            wrong_blocks(Arm::Original) > 0,
        )
    }
}

/// How many right results bound wrong ones to 1 in so many.
pub fn launches_for(wrong_one_in: Option<u64>) -> usize {
    wrong_one_in.map_or(0, |one_in| (one_in as f64 * UNSEEN).ceil() as usize)
}

/// So many right results bound wrong ones to 1 in this many.
pub fn wrong_one_in(launches: usize) -> u64 {
    (launches as f64 / UNSEEN) as u64
}

/// Says so if there were too few right results, of launches or runs, for the bound that was asked.
pub fn shortfall(asked: Option<u64>, right: usize, noun: &str) -> Option<String> {
    let (one_in, needed) = (asked?, launches_for(asked));
    (right < needed).then(|| {
        format!(
            "bounding wrong results to 1 in {one_in} takes {needed} {noun}, and there were {right}"
        )
    })
}
