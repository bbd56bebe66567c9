//! Drawing one program at random.

use crate::random::Random;
use crate::syntax::{
    Collective, Construct, Exchange, Form, Id, Jump, Operation, Spread, Statement, Test,
};

const DEEPEST: usize = 4;
const DEEPEST_LOOPS: usize = 2;
/// A GPU need not give way at every yield, and the other loops are too short for a patient one.
const POLL_TURNS: u32 = 128;
const REGULAR_PATTERNS: [u32; 8] = [
    0x5555_5555,
    0x3333_3333,
    0x0f0f_0f0f,
    0x00ff_00ff,
    0x0000_ffff,
    0x1111_1111,
    0x4924_9249,
    0x8000_0001,
];

#[derive(Clone, Copy)]
enum Kind {
    Work,
    If,
    Switch,
    Loop,
    PollingLoop,
    Poll,
    Call,
    Leave,
    Exit,
    Sleep,
    Exchange,
}

/// Each kind with its weight, and in how many of four programs it occurs at all. One yield or sync
/// makes every barrier around it plain, so programs that had every kind would be much alike.
const KINDS: [(Kind, usize, u32); 11] = [
    (Kind::Work, 2, 4),
    (Kind::If, 6, 4),
    (Kind::Switch, 1, 2),
    (Kind::Loop, 2, 3),
    (Kind::PollingLoop, 2, 1),
    (Kind::Poll, 3, 2),
    (Kind::Call, 4, 1),
    (Kind::Leave, 3, 3),
    (Kind::Exit, 1, 2),
    (Kind::Sleep, 1, 1),
    (Kind::Exchange, 3, 2),
];

struct Generator<'r> {
    random: &'r mut Random,
    /// Each kind as often as its weight.
    kinds: Vec<Kind>,
    /// How many more constructs there may be.
    budget: u32,
    next_id: Id,
    /// The constructs around the place that is being filled, the innermost last.
    around: Vec<(Id, Form)>,
}

pub fn body(random: &mut Random) -> Vec<Statement> {
    let mut kinds = Vec::new();
    for (kind, weight, in_four) in KINDS {
        if random.below(4) < in_four {
            kinds.extend(std::iter::repeat_n(kind, weight));
        }
    }
    let mut generator = Generator {
        budget: 3 + random.below(7),
        random,
        kinds,
        next_id: 0,
        around: Vec::new(),
    };
    let mut body = Vec::new();
    while generator.budget > 0 {
        generator.add(&mut body);
    }
    body
}

impl Generator<'_> {
    fn add(&mut self, block: &mut Vec<Statement>) {
        let is_loop = |(_, form): &&(Id, Form)| matches!(form, Form::Loop { .. });
        let call = self
            .around
            .iter()
            .position(|enclosing| enclosing.1 == Form::Call);
        let may_nest = self.budget > 0 && self.around.len() < DEEPEST;
        let loops = self.around.iter().filter(is_loop).count();
        let may_loop = may_nest && loops < DEEPEST_LOOPS;
        let form = match self.random.pick(&self.kinds) {
            Kind::If if may_nest => Form::If(self.test()),
            Kind::Switch if may_nest => Form::Switch(self.spread(2)),
            kind @ (Kind::Loop | Kind::PollingLoop) if may_loop => {
                let width = 1 + self.random.below(2);
                Form::Loop {
                    turns: self.spread(width),
                    polls: matches!(kind, Kind::PollingLoop),
                }
            }
            Kind::Call if may_nest && call.is_none() => Form::Call,
            Kind::Leave if !self.around.is_empty() => {
                let jump = match self.random.pick(&self.around[call.unwrap_or(0)..]) {
                    (id, Form::Loop { .. }) if self.random.one_in(3) => Jump::Continue(id),
                    (id, _) => Jump::Leave(id),
                };
                return block.push(Statement::Jump(self.test(), jump));
            }
            Kind::Exit if call.is_none() => {
                let mut test = self.test();
                test.pattern &= self.random.word() & self.random.word();
                return block.push(Statement::Jump(test, Jump::Exit));
            }
            Kind::Poll if loops == 0 && !self.around.is_empty() => {
                return block.push(Statement::Poll(POLL_TURNS));
            }
            Kind::Sleep => return block.push(Statement::Sleep(self.random.pick(&[500, 2000]))),
            Kind::Exchange => return block.push(Statement::Exchange(self.exchange())),
            _ => return self.add_work(block),
        };
        block.extend([Statement::Construct(self.construct(form)), Statement::Look]);
    }

    fn construct(&mut self, form: Form) -> Construct {
        let id = self.id();
        self.budget -= 1;
        self.around.push((id, form));
        let arms = match form {
            Form::If(_) if self.random.one_in(3) => vec![self.arm(2), Vec::new()],
            Form::If(_) => vec![self.arm(2), self.arm(2)],
            Form::Switch(spread) => (0..1 << spread.width).map(|_| self.arm(1)).collect(),
            Form::Loop { .. } | Form::Call => vec![self.arm(3)],
        };
        self.around.pop();
        Construct { id, form, arms }
    }

    /// Work, so that the output tells which arms a lane took, around up to `most` other things.
    fn arm(&mut self, most: u32) -> Vec<Statement> {
        let mut block = Vec::new();
        self.add_work(&mut block);
        for _ in 0..=self.random.below(most) {
            self.add(&mut block);
        }
        if matches!(block.last(), Some(Statement::Jump(..))) || self.random.one_in(3) {
            self.add_work(&mut block);
        }
        block
    }

    fn add_work(&mut self, block: &mut Vec<Statement>) {
        for _ in 0..=self.random.below(3) {
            let (word, distance) = (self.random.word(), 1 + self.random.below(31));
            block.push(Statement::Work(match self.random.below(12) {
                0 | 1 => Operation::XorShift(distance),
                2 => Operation::Rotate(distance),
                3 => Operation::Reverse,
                4 => Operation::AddPopulation,
                5 => Operation::AddHighProduct(word),
                6 => Operation::XorQuotient(2 + word % 1000),
                7 => Operation::AddSignedMinimum(word),
                8 => Operation::AddSignedShift(distance),
                _ => Operation::MultiplyAdd(word >> 16 | 1, word & 0xffff),
            }));
        }
    }

    fn exchange(&mut self) -> Exchange {
        let butterfly = Collective::Butterfly(1 << self.random.below(5));
        let kinds = [
            Collective::Sync,
            Collective::Sync,
            Collective::Broadcast,
            butterfly,
            Collective::Ballot,
        ];
        Exchange {
            id: self.id(),
            kind: self.random.pick(&kinds),
            opaque: self.random.one_in(2),
        }
    }

    fn test(&mut self) -> Test {
        let random = &mut *self.random;
        let pattern = match random.below(8) {
            0 => 1 << random.below(32),
            1 => (2 << random.below(31)) - 1,
            2 | 3 => random.pick(&REGULAR_PATTERNS),
            4 => random.word() & random.word(),
            _ => random.word(),
        };
        Test {
            pattern: if random.one_in(2) { pattern } else { !pattern },
            moves: random.one_in(2),
        }
    }

    fn spread(&mut self, width: u32) -> Spread {
        Spread {
            factor: self.random.pick(&[1, 1, 3, 11, 37]),
            shift: self.random.below(4),
            width,
        }
    }

    fn id(&mut self) -> Id {
        self.next_id += 1;
        self.next_id
    }
}
