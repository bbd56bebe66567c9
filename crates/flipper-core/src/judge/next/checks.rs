//! Choosing the blocks that are compared and not timed: to look for wrong results, to bound them,
//! and to settle whose a rare one is. The original is launched as often as the mutant.

use flipper_stats::Arm;

use super::{Check, CheckBlock, Inquiry, Setting, Step};
use crate::judge::record::Sample;
use crate::judge::{Mismatch, launches_for};

fn agree(loads: &[Sample]) -> bool {
    loads.iter().all(|load| load.differences.is_empty())
}

fn block(setting: Setting, launches: usize, asks_writes: bool) -> Step {
    Step::Check(Check::Block(CheckBlock {
        setting,
        launches,
        asks_writes,
    }))
}

impl Inquiry<'_> {
    /// The next block that a null needs: on fresh inputs, under harsh conditions, and then until
    /// wrong results are shown to be as rare as the experiment asks.
    pub(super) fn next_check(&self) -> Option<Step> {
        let gathered = self.gathered;
        let fresh = gathered.fresh.as_ref().and_then(|rehearsal| rehearsal.sets);
        let asks_writes = self.buffers.some_unobserved;
        if gathered.check_blocks.is_empty() && (fresh.is_some() || asks_writes) {
            let setting = fresh.map_or(Setting::Usual, Setting::Fresh);
            return Some(block(setting, setting.launches(), asks_writes));
        }
        let mut blocks = gathered.check_blocks.iter();
        if !blocks.any(|(block, _)| block.setting == Setting::Harsh) {
            let [if_same_paths, otherwise] = self.effort().checks.harsh_rounds;
            let rounds = match self.mutant.keeps_paths() {
                true => if_same_paths,
                false => otherwise,
            };
            return Some(block(
                Setting::Harsh,
                rounds * Setting::Harsh.launches(),
                false,
            ));
        }
        let experiment = &self.tests.plan.experiments[self.mutant.experiment];
        let launches = gathered.timed.mutant_launches() + gathered.checks.mutant_launches();
        (launches < launches_for(experiment.wrong_one_in)).then(|| self.again(Setting::Usual))
    }

    /// Another block where a wrong result showed, unless it is known whose that is, or the time for
    /// finding out is over.
    pub(super) fn blame(&self) -> Option<Step> {
        let (gathered, effort) = (self.gathered, &self.effort().checks);
        let blocks = &gathered.check_blocks;
        let seconds = |count: usize| -> f64 {
            let taken = blocks.iter().take(count);
            taken.map(|(_, took)| took.as_secs_f64()).sum()
        };
        let showed_earlier = self.lone_load_differs() || !gathered.timed.is_clean();
        let showed_in = gathered
            .checks
            .loads
            .chunks(4)
            .position(|loads| !agree(loads));
        let (setting, seconds_to_find) = match showed_in.filter(|_| !showed_earlier) {
            Some(index) => (blocks[index].0.setting, seconds(index + 1)),
            None => (Setting::Usual, 0.0),
        };
        let limit = match self.guards_race() && !self.lone_load_differs() {
            true => effort.race_seconds,
            false => (effort.pursuit_seconds).max(effort.pursuit_factor * seconds_to_find),
        };
        (self.is_unproven() && seconds(blocks.len()) < limit).then(|| self.again(setting))
    }

    /// The same for an experiment that is not timed, which soon gives a rare difference up.
    pub(super) fn blame_patiently(&self) -> Option<Step> {
        let effort = &self.effort().checks;
        let latest_first = self.gathered.checks.loads.iter().rev();
        let agreeing = latest_first.take_while(|load| load.differences.is_empty());
        let goes_on = self.is_unproven() && agreeing.count() < effort.patience_loads;
        goes_on.then(|| block(Setting::Usual, effort.untimed_launches, false))
    }

    fn is_unproven(&self) -> bool {
        let gathered = self.gathered;
        // The record keeps a lone load only if the timed ones do not show its difference.
        let is_kept = gathered.timed.differences(Arm::Mutant).is_empty();
        let lone = gathered.lone_load.iter().filter(|_| is_kept);
        let trials = Vec::from_iter(lone.chain([&gathered.timed, &gathered.checks]));
        matches!(self.tests.mismatch(&trials), Mismatch::Unproven { .. })
    }

    /// A further block. It is twice as long as the last if that was quick and showed nothing.
    fn again(&self, setting: Setting) -> Step {
        let (gathered, effort) = (self.gathered, &self.effort().checks);
        let last_loads = gathered.checks.loads.rchunks(4).next().unwrap_or_default();
        let launches = match gathered.check_blocks.last() {
            Some((last, took)) if last.setting == setting => {
                let doubles = agree(last_loads) && took.as_secs_f64() < effort.block_seconds;
                match doubles {
                    true => effort.most_launches.min(2 * last.launches),
                    false => last.launches,
                }
            }
            _ => setting.launches(),
        };
        block(setting, launches, false)
    }
}
