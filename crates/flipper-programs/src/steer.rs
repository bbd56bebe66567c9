//! A seed's programs: each is the most novel of a few that are drawn.
//!
//! Novelty is judged on the host, so the programs depend on no compiler, GPU or shard.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::generate;
use crate::random::Random;
use crate::syntax::{Construct, Form, Id, Jump, Program, Statement, WARP, any};

const CANDIDATES: usize = 4;
/// What was met is forgotten after so many programs, so that any program is quick to reach.
const ROUND: u64 = 1024;
/// A situation counts half as much each time that it is met, up to so many times.
const FAMILIAR: u32 = 10;

/// The endless series of one seed's programs.
#[derive(Clone, Debug)]
pub struct Programs {
    seed: u64,
    next: u64,
    met: BTreeMap<Situation, u32>,
}

/// A kind of region, entered by a kind of lane pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Situation {
    kind: RegionKind,
    is_whole_warp: bool,
    /// The size of the smaller side, as its number of binary digits.
    minority: u32,
    /// Whether the first side is the smaller, which decides who runs first.
    is_first_smaller: bool,
}

/// A construct's form, and which things it holds.
type RegionKind = (u8, [bool; 7]);

impl Programs {
    /// The programs from number `first` on.
    pub fn new(seed: u64, first: u64) -> Programs {
        let mut programs = Programs {
            seed,
            next: first - first % ROUND,
            met: BTreeMap::new(),
        };
        while programs.next < first {
            programs.next();
        }
        programs
    }

    fn novelty(&self, situations: &BTreeSet<Situation>) -> usize {
        let worth =
            |situation| 1 << (FAMILIAR - self.met.get(situation).map_or(0, |&n| n.min(FAMILIAR)));
        // The mean, leaning a little towards programs that have more.
        situations.iter().map(worth).sum::<usize>() / (situations.len() + 4)
    }
}

impl Iterator for Programs {
    type Item = Program;

    fn next(&mut self) -> Option<Program> {
        let (seed, number) = (self.seed, self.next);
        self.next = number.checked_add(1)?;
        if number % ROUND == 0 {
            self.met.clear();
        }
        let mut random = Random::new([seed, number]);
        let draw = |_| {
            let program = Program {
                seed,
                number,
                lanes: WARP,
                body: generate::body(&mut random),
            };
            (situations(&program), program)
        };
        let drawn = (0..CANDIDATES).map(draw);
        let (situations, program) =
            drawn.min_by_key(|candidate| Reverse(self.novelty(&candidate.0)))?;
        for situation in situations {
            *self.met.entry(situation).or_default() += 1;
        }
        Some(program)
    }
}

/// The situations in which a program's lanes split.
fn situations(program: &Program) -> BTreeSet<Situation> {
    let mut kinds = BTreeMap::new();
    add_kinds(&program.body, &mut kinds);
    let situation = |(id, [entered, first]): (Id, [u32; 2])| {
        let sides = [first, entered & !first].map(u32::count_ones);
        Some(Situation {
            kind: kinds[&id],
            is_whole_warp: entered == program.all_lanes(),
            minority: sides[0].min(sides[1]).checked_ilog2()? + 1,
            is_first_smaller: sides[0] < sides[1],
        })
    };
    let splits = program.paths().splits.into_iter();
    splits.filter_map(situation).collect()
}

fn add_kinds(block: &[Statement], kinds: &mut BTreeMap<Id, RegionKind>) {
    for statement in block {
        let Statement::Construct(Construct { id, form, arms }) = statement else {
            continue;
        };
        let things: [fn(&Statement) -> bool; 7] = [
            Statement::polls,
            |statement| matches!(statement, Statement::Sleep(_)),
            |statement| matches!(statement, Statement::Exchange(_)),
            |statement| matches!(statement, Statement::Jump(_, Jump::Exit)),
            |statement| {
                matches!(
                    statement,
                    Statement::Jump(_, Jump::Leave(_) | Jump::Continue(_))
                )
            },
            |statement| statement.form() == Some(Form::Call),
            |statement| statement.form().is_some(),
        ];
        let form = match form {
            Form::If(_) => 0,
            Form::Switch(_) => 1,
            Form::Loop { polls: false, .. } => 2,
            Form::Loop { polls: true, .. } => 3,
            Form::Call => 4,
        };
        let holds = things.map(|thing| arms.iter().any(|arm| any(arm, &thing)));
        kinds.insert(*id, (form, holds));
        arms.iter().for_each(|arm| add_kinds(arm, kinds));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steering_meets_more_situations_than_drawing_blindly() {
        let count = |programs: &mut dyn Iterator<Item = Program>| {
            let all = programs.take(200).flat_map(|program| situations(&program));
            all.collect::<BTreeSet<_>>().len()
        };
        let mut blind = (0..).map(|number| Program {
            seed: 1,
            number,
            lanes: WARP,
            body: generate::body(&mut Random::new([1, number])),
        });
        let (steered, blind) = (count(&mut Programs::new(1, 0)), count(&mut blind));
        assert!(steered * 10 > blind * 13, "{steered} against {blind}");
    }
}
