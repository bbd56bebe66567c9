//! Shows without a run that a mutant ends wherever its original does, on any grid and any input.
//!
//! Every value that an edit could change is put in doubt: all that is read from memory or a clock,
//! all that an edited instruction writes, and all that follows from those. If no loop and no wait
//! depends on such a value, each thread goes round the same loops and comes to the same waits as
//! in the original. A wait that all its threads leave out then keeps none of the others from ending.

mod influence;
mod paths;
mod slots;
mod spread;
mod step;

use std::collections::{BTreeMap, BTreeSet};

use flipper_sass::{Offset, Region, Table, Word, op};

pub use influence::{Dependent, Disturbance, Influence, Usage};
pub(crate) use slots::{Footprint, Slots};
pub(crate) use step::{Role, Step};

use paths::{Paths, START, reach};
use spread::{Seed, Spread};
use step::{Load, Origin};

/// A kernel's loops and waits, and what each depends on.
pub struct Skeleton {
    table: Table,
    words: Vec<Word>,
    steps: Vec<Option<Step>>,
    paths: Paths,
    /// The instructions of each convergence barrier.
    regions: Vec<Vec<usize>>,
    /// Whether a return address might pass through memory.
    may_spill: bool,
}

/// That a mutant ends if its original does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Proof {
    /// Whether the mutant does nothing but switch syncs off.
    pub only_drops_waits: bool,
    /// Whether it also reaches the same addresses, and each BAR with its warps as whole as they
    /// were, so that it faults only if the original does.
    pub keeps_addresses: bool,
}

/// What some edits do, by the index of each instruction.
#[derive(Default)]
struct Edits {
    /// The syncs that no lane executes any more.
    off: BTreeMap<usize, Role>,
    /// The other instructions, as they have become.
    changed: BTreeMap<usize, Step>,
    /// What those wrote or now write. A write can land late, so these are in doubt everywhere.
    clobbered: Slots,
}

impl Skeleton {
    /// `None` for a kernel that jumps to a register, calls out of its code, saves its barriers, or
    /// has an instruction of which too little is known.
    pub fn new(table: &Table, code: &[u8], regions: &[Region]) -> Option<Skeleton> {
        let all = || Word::all(code);
        let steps = Vec::from_iter(all().map(|(at, word)| Step::new(table, word, at)));
        let loads_stack = |(at, word)| {
            op::decode(table, word, at)
                .is_ok_and(|instruction| matches!(instruction.name, "LDL" | "LD"))
        };
        let indices = |region: &Region| region.members.iter().map(|at| at.index()).collect();
        Some(Skeleton {
            table: *table,
            words: all().map(|(_, word)| word).collect(),
            paths: Paths::new(&steps)?,
            steps,
            regions: regions.iter().map(indices).collect(),
            may_spill: all().any(loads_stack),
        })
    }

    /// The proof for a mutant with these words, if there is one. Each may switch a sync off, or
    /// change an instruction that only computes, loads or stores. Scheduling bits are not looked at.
    pub fn prove(&self, words: &[(Offset, Word)]) -> Option<Proof> {
        self.prove_trusting(words, |_| false)
    }

    /// The same for one launch, in which the original's loads at some places read only `inputs`:
    /// memory that no thread writes. While every store keeps its address, they read the same again.
    pub fn prove_for_launch(
        &self,
        words: &[(Offset, Word)],
        inputs: impl Fn(Offset) -> bool,
    ) -> Option<Proof> {
        (self.prove_trusting(words, inputs)).filter(|proof| proof.keeps_addresses)
    }

    fn prove_trusting(
        &self,
        words: &[(Offset, Word)],
        inputs: impl Fn(Offset) -> bool,
    ) -> Option<Proof> {
        let edits = self.edits(words)?;
        let step = |&place: &usize| match edits.changed.get(&place) {
            _ if edits.off.contains_key(&place) => Step::default(),
            Some(&step) => step,
            None => self.steps.get(place).copied().flatten().unwrap_or_default(),
        };
        let steps = Vec::from_iter(self.paths.places.iter().map(step));
        let reads_input = |node: usize| {
            steps[node].loads == Some(Load::Global)
                && inputs(Offset::of_index(self.paths.places[node]))
        };
        let mut seeds = Vec::from_iter(steps.iter().enumerate().map(|(node, step)| Seed {
            results: step.origin == Origin::Unknown && !reads_input(node),
            slots: edits.clobbered,
        }));
        let splits_at_barrier = self.split_warps(&edits, &steps, &mut seeds)?;
        let spread = Spread::new(&self.paths, &steps, &seeds, |_| true);
        let trusts_returns = edits.changed.is_empty() && !self.may_spill;
        let is_at_risk = |node: usize| match steps[node].role {
            _ if self.paths.repeats[node] && spread.is_steered[node] => true,
            Role::WarpSync { .. } | Role::BlockBarrier { .. } => {
                spread.touches(node, steps[node].reads)
            }
            Role::Member | Role::Join => spread.before[node].meets(steps[node].reads),
            Role::Collective => spread.is_steered[node],
            Role::Return => !trusts_returns && spread.before[node].meets(steps[node].reads),
            _ => false,
        };
        let is_sound = !self.nodes().any(is_at_risk)
            && (spread.stretches.iter()).all(|stretch| self.keeps_regions_whole(stretch, &edits))
            && self.all_skip_alike(&edits, &steps, &seeds);
        let may_move = |node: usize| {
            steps[node]
                .address
                .is_some_and(|slots| spread.touches(node, slots))
        };
        let reaches_memory = |step: &Step| step.address.is_some() || step.loads.is_some();
        let moves_access = edits.changed.iter().any(|(&place, after)| {
            reaches_memory(after) || self.steps[place].as_ref().is_some_and(reaches_memory)
        });
        is_sound.then(|| Proof {
            only_drops_waits: edits.changed.is_empty(),
            keeps_addresses: !splits_at_barrier && !moves_access && !self.nodes().any(may_move),
        })
    }

    fn nodes(&self) -> impl Iterator<Item = usize> {
        START..self.paths.places.len()
    }

    fn role(&self, place: usize) -> Option<Role> {
        Some(self.steps.get(place)?.as_ref()?.role)
    }

    fn region(&self, place: usize) -> Option<&[usize]> {
        let mut regions = self.regions.iter().map(Vec::as_slice);
        regions.find(|members| members.contains(&place))
    }

    fn edits(&self, words: &[(Offset, Word)]) -> Option<Edits> {
        let mut edits = Edits::default();
        for &(at, word) in words {
            let place = at.index();
            let (before, after) = (
                (*self.steps.get(place)?)?,
                Step::new(&self.table, word, at)?,
            );
            let decode = |word| op::decode(&self.table, word, at).ok();
            let (mut old, new) = (decode(self.words[place])?, decode(word)?);
            old.guard = new.guard;
            match before.role {
                Role::Member
                | Role::Join
                | Role::WarpSync {
                    is_simple: true, ..
                }
                | Role::BlockBarrier { .. }
                    if step::is_off(&new) && old == new =>
                {
                    edits.off.insert(place, before.role);
                }
                Role::Plain if after.role == Role::Plain && step::is_data([&old, &new], at) => {
                    edits.clobbered = edits.clobbered.with(before.writes).with(after.writes);
                    edits.changed.insert(place, after);
                }
                _ => return None,
            }
        }
        // A join that stays would wait on a barrier that is no longer kept up.
        let stays = |&member: &usize| {
            self.role(member) == Some(Role::Join) && !edits.off.contains_key(&member)
        };
        for (&place, role) in &edits.off {
            if matches!(role, Role::Member | Role::Join) && self.region(place)?.iter().any(stays) {
                return None;
            }
        }
        Some(edits)
    }

    /// Without a join or a WARPSYNC, parts of a warp run at different places until something gathers
    /// them, and so they do after a branch that the compiler took to be uniform. They share their
    /// uniform registers, and miss each other in what crosses lanes. `None` if they may come apart
    /// to an instruction that needs them together. Otherwise, whether they may to any other BAR,
    /// where a GPU may fault.
    fn split_warps(&self, edits: &Edits, steps: &[Step], seeds: &mut [Seed]) -> Option<bool> {
        let (paths, mut apart) = (&self.paths, BTreeSet::new());
        let edited = Seed {
            results: false,
            slots: edits.clobbered,
        };
        let edited = (!edits.changed.is_empty())
            .then(|| Spread::new(paths, steps, &vec![edited; steps.len()], |_| true));
        let may_diverge = |node: usize| {
            let is_edited = |spread: &Spread| spread.before[node].meets(steps[node].reads);
            matches!(steps[node].role, Role::Branch(_) | Role::Call(_))
                && edited.as_ref().is_some_and(is_edited)
        };
        let needs_whole_warp = |&node: &usize| match steps[node].role {
            Role::BlockBarrier { is_counted, .. } => is_counted,
            role => role == Role::Collective,
        };
        let mut meets_barrier = false;
        for node in self.nodes() {
            let place = paths.places[node];
            let members = match edits.off.get(&place) {
                Some(Role::Join) => self.region(place)?,
                Some(Role::WarpSync { .. }) => &[],
                _ if may_diverge(node) => &[],
                _ => continue,
            };
            // A region's first member is a BSSY, where its lanes are still together.
            let enters = |node: usize| members.first() == Some(&paths.places[node]);
            let after = reach(&paths.next, node, |index| steps[index].gathers());
            if after.iter().any(needs_whole_warp) {
                return None;
            }
            let mut next = after
                .iter()
                .chain([&node])
                .flat_map(|&from| &paths.next[from]);
            meets_barrier |= next.any(|&to| matches!(steps[to].role, Role::BlockBarrier { .. }));
            apart.extend(after.iter().copied());
            apart.extend(reach(&paths.previous, node, |index| {
                steps[index].gathers() || enters(index)
            }));
        }
        let written = apart.iter().map(|&node| steps[node].writes);
        let shared = (written.fold(Slots::default(), Slots::with)).among(Slots::UNIFORM);
        for node in apart {
            seeds[node].results |= steps[node].crosses_lanes;
            seeds[node].slots = seeds[node].slots.with(shared);
        }
        Some(meets_barrier)
    }

    /// Whether each convergence barrier lies all inside a stretch of nodes, or all outside it.
    fn keeps_regions_whole(&self, stretch: &[usize], edits: &Edits) -> bool {
        let places = BTreeSet::from_iter(stretch.iter().map(|&node| self.paths.places[node]));
        let is_whole = |members: &[usize]| members.iter().all(|member| places.contains(member));
        let is_joined =
            |members: &[usize]| !members.iter().any(|member| edits.off.contains_key(member));
        places.iter().all(|&place| {
            !matches!(self.role(place), Some(Role::Member | Role::Join))
                || (self.region(place))
                    .is_some_and(|members| is_whole(members) || !is_joined(members))
        })
    }

    /// Threads can meet at a block barrier from different BARs, and then one BAR less would leave
    /// the others short. That cannot be if every thread runs the same BARs until it exits.
    fn all_skip_alike(&self, edits: &Edits, steps: &[Step], seeds: &[Seed]) -> bool {
        let is_barrier = |role: &Role| matches!(role, Role::BlockBarrier { .. });
        if !edits.off.values().any(is_barrier) {
            return true;
        }
        let seeds = Vec::from_iter(seeds.iter().zip(steps).map(|(seed, step)| Seed {
            results: seed.results || step.origin == Origin::Thread,
            ..*seed
        }));
        let varying = Spread::new(&self.paths, steps, &seeds, |step| step.role != Role::Exit);
        self.nodes().all(|node| {
            let step = self.steps[self.paths.places[node]].unwrap_or_default();
            match step.role {
                Role::BlockBarrier { is_simple, .. } => {
                    is_simple && !varying.touches(node, step.reads)
                }
                _ => true,
            }
        })
    }
}
