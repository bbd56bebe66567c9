//! Running a program on the host, with all lanes in step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::syntax::{
    Collective, Construct, Exchange, Form, Id, Jump, Operation, Program, Spread, Statement, Test,
    WARP, lanes_of, most_looks,
};

/// A lane's value starts as its number times the first, plus the second.
pub const START: [u32; 2] = [0x9e37_79b1, 1];

/// What a launch must leave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    /// The kernel's first buffer: a word for each lane.
    pub out: Vec<u32>,
    /// How many words its second needs. Row k has a word for each lane, for that lane's k-th look.
    /// Which lanes run together is the GPU's choice, so their values are not known.
    pub mask_words: usize,
}

/// Which lanes come to an exchange, and which of those take part.
#[derive(Clone, Copy)]
pub struct Party {
    pub visitors: u32,
    pub members: u32,
}

/// Where lanes went. No path depends on a value, so this holds whatever the exchanges do.
#[derive(Default)]
pub struct Paths {
    /// For each exchange, the lanes that came to it each time.
    visits: BTreeMap<Id, Vec<u32>>,
    /// For each time that lanes entered a construct, which did and which went another way than the first.
    pub splits: Vec<(Id, [u32; 2])>,
}

type Words = [u32; WARP as usize];

struct Warp<'a> {
    values: Words,
    /// The innermost loop's counter, or zeros.
    counters: Words,
    rows: Words,
    /// The lanes that have jumped, and wait where they jumped to.
    jumped: Vec<(Jump, u32)>,
    /// With none, exchanges are only noted.
    known: Option<&'a Paths>,
    paths: Paths,
}

impl Program {
    /// Evaluates it on the host.
    pub fn expected(&self) -> Expected {
        let paths = self.paths();
        let warp = self.run(Some(&paths));
        let lanes = self.lanes as usize;
        Expected {
            out: warp.values[..lanes].to_vec(),
            mask_words: warp.rows.into_iter().max().unwrap_or(0) as usize * lanes,
        }
    }

    pub(crate) fn paths(&self) -> Paths {
        self.run(None).paths
    }

    pub(crate) fn all_lanes(&self) -> u32 {
        u32::MAX >> (WARP - self.lanes)
    }

    fn run<'a>(&self, known: Option<&'a Paths>) -> Warp<'a> {
        let first = |lane| (lane as u32).wrapping_mul(START[0]).wrapping_add(START[1]);
        let mut warp = Warp {
            values: std::array::from_fn(first),
            counters: Words::default(),
            rows: Words::default(),
            jumped: Vec::new(),
            known,
            paths: Paths::default(),
        };
        warp.block(&self.body, self.all_lanes());
        warp
    }
}

impl Paths {
    /// The members are the largest set of lanes that always come together, so none waits in vain.
    pub fn party(&self, exchange: Id) -> Option<Party> {
        let visits = self.visits.get(&exchange)?;
        let visitors = visits.iter().fold(0, |all, visit| all | visit);
        let companions = |lane: usize| {
            let alike = |visit: &u32| {
                if visit >> lane & 1 == 1 {
                    *visit
                } else {
                    !visit
                }
            };
            visits
                .iter()
                .fold(visitors, |all, visit| all & alike(visit))
        };
        let sets = lanes_of(visitors).map(companions);
        let members = sets.min_by_key(|set| Reverse(set.count_ones()))?;
        Some(Party { visitors, members })
    }
}

impl Warp<'_> {
    /// Takes lanes through a block, and gives those that come to its end.
    fn block(&mut self, block: &[Statement], mut active: u32) -> u32 {
        for statement in block {
            match statement {
                _ if active == 0 => break,
                Statement::Work(operation) => {
                    for lane in lanes_of(active) {
                        self.values[lane] = apply(*operation, self.values[lane]);
                    }
                }
                Statement::Look => lanes_of(active).for_each(|lane| self.rows[lane] += 1),
                Statement::Sleep(_) | Statement::Poll(_) => {}
                Statement::Exchange(exchange) => self.exchange(exchange, active),
                Statement::Jump(test, jump) => {
                    let going = self.holds(*test, active);
                    self.jumped.push((*jump, going));
                    active &= !going;
                }
                Statement::Construct(construct) => active = self.construct(construct, active),
            }
        }
        active
    }

    fn construct(&mut self, Construct { id, form, arms }: &Construct, active: u32) -> u32 {
        let outer = self.counters;
        let (through, apart) = match *form {
            Form::If(test) => {
                let taken = self.holds(test, active);
                let then = self.block(&arms[0], taken);
                (then | self.block(&arms[1], active & !taken), taken)
            }
            Form::Switch(spread) => {
                let case = |case| such_that(active, |lane| number(spread, lane) == case);
                let cases = (0..).zip(arms);
                let through =
                    cases.fold(0, |all, (number, arm)| all | self.block(arm, case(number)));
                (through, case(0))
            }
            Form::Loop { turns, .. } => {
                self.counters = std::array::from_fn(|lane| number(turns, lane));
                let once = such_that(active, |lane| self.counters[lane] == 0);
                let (mut turning, mut through) = (active, 0);
                while turning != 0 {
                    let ended = self.block(&arms[0], turning) | self.land(Jump::Continue(*id));
                    turning = such_that(ended, |lane| self.counters[lane] > 0);
                    through |= ended & !turning;
                    lanes_of(turning).for_each(|lane| self.counters[lane] -= 1);
                }
                (through, once)
            }
            Form::Call => {
                // The caller skips as many rows as the function could fill.
                let (before, most) = (self.rows, most_looks(&arms[0]));
                self.counters = Words::default();
                let through = self.block(&arms[0], active);
                lanes_of(active).for_each(|lane| self.rows[lane] = before[lane] + most);
                (through, 0)
            }
        };
        self.counters = outer;
        self.paths.splits.push((*id, [active, apart]));
        through | self.land(Jump::Leave(*id))
    }

    /// Takes the lanes that made this jump.
    fn land(&mut self, jump: Jump) -> u32 {
        let landed = self.jumped.extract_if(.., |jumper| jumper.0 == jump);
        landed.fold(0, |all, (_, lanes)| all | lanes)
    }

    fn holds(&self, Test { pattern, moves }: Test, active: u32) -> u32 {
        such_that(active, |lane| {
            let turn = if moves { self.counters[lane] } else { 0 };
            pattern >> ((lane as u32 + turn) % WARP) & 1 == 1
        })
    }

    fn exchange(&mut self, exchange: &Exchange, active: u32) {
        let Some(known) = self.known else {
            return self
                .paths
                .visits
                .entry(exchange.id)
                .or_default()
                .push(active);
        };
        let members = active & known.party(exchange.id).map_or(0, |party| party.members);
        let before = self.values;
        for lane in lanes_of(members) {
            let taken = match exchange.kind {
                Collective::Sync => None,
                Collective::Broadcast => Some(before[members.trailing_zeros() as usize]),
                Collective::Butterfly(bits) => {
                    let other = lane ^ bits as usize;
                    (members >> other & 1 == 1).then_some(before[other])
                }
                Collective::Ballot => Some(such_that(members, |lane| (before[lane] as i32) < 0)),
            };
            if let Some(taken) = taken {
                self.values[lane] = taken.wrapping_mul(2).wrapping_add(before[lane]);
            }
        }
    }
}

pub fn such_that(among: u32, holds: impl Fn(usize) -> bool) -> u32 {
    let lanes = lanes_of(among).filter(|&lane| holds(lane));
    lanes.fold(0, |mask, lane| mask | 1 << lane)
}

fn number(spread: Spread, lane: usize) -> u32 {
    ((lane as u32 * spread.factor) >> spread.shift) % (1 << spread.width)
}

fn apply(operation: Operation, value: u32) -> u32 {
    let signed = value as i32;
    match operation {
        Operation::MultiplyAdd(factor, term) => value.wrapping_mul(factor).wrapping_add(term),
        Operation::XorShift(distance) => value ^ value >> distance,
        Operation::Rotate(distance) => value.rotate_left(distance),
        Operation::Reverse => value.reverse_bits(),
        Operation::AddPopulation => value.wrapping_add(value.count_ones()),
        Operation::AddHighProduct(factor) => {
            value.wrapping_add(((u64::from(value) * u64::from(factor)) >> 32) as u32)
        }
        Operation::XorQuotient(divisor) => value ^ (value / divisor),
        Operation::AddSignedMinimum(bound) => value.wrapping_add(signed.min(bound as i32) as u32),
        Operation::AddSignedShift(distance) => value.wrapping_add((signed >> distance) as u32),
    }
}
