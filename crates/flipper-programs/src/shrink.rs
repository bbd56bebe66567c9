//! The programs that are one step simpler than a given one. Each is as well defined as any other.

use std::collections::HashSet;

use crate::Clock;
use crate::syntax::{Construct, Exchange, Form, Id, Jump, Program, Spread, Statement, Test};

/// Tests that split even a few lanes, the simplest first.
const SIMPLE_PATTERNS: [u32; 3] = [1, 2, 0x5555_5555];

impl Program {
    /// Every simpler program to try, the shortest first. Going from one to the next always ends.
    pub fn simpler(&self) -> Vec<Program> {
        let with_body = |mut body: Vec<Statement>| {
            drop_stray_jumps(&mut body, &mut Vec::new());
            Program { body, ..*self }
        };
        let with_lanes = |lanes| Program {
            lanes,
            ..self.clone()
        };
        let fewer = [1, 2, 3, 4, 8, 16, self.lanes - 1].into_iter();
        let fewer = fewer.filter(|lanes| (1..self.lanes).contains(lanes));
        let bodies = blocks(&self.body).into_iter().map(with_body);
        let mut all: Vec<Program> = fewer.map(with_lanes).chain(bodies).collect();
        let mut known = HashSet::new();
        all.retain(|program| known.insert(program.clone()));
        all.sort_by_cached_key(|program| program.ptx(Clock::Unread).lines().count());
        all
    }
}

/// A block without a half, a quarter and so on of its statements, or with one made simpler.
fn blocks(block: &[Statement]) -> Vec<Vec<Statement>> {
    let spliced = |from: usize, to: usize, middle: &[Statement]| {
        [&block[..from], middle, &block[to.min(block.len())..]].concat()
    };
    let (mut all, mut size) = (Vec::new(), block.len());
    while size > 0 {
        let starts = (0..block.len()).step_by(size);
        all.extend(starts.map(|start| spliced(start, start + size, &[])));
        size /= 2;
    }
    for (at, statement) in block.iter().enumerate() {
        let replacements = statements(statement).into_iter();
        all.extend(replacements.map(|replacement| spliced(at, at + 1, &replacement)));
    }
    all
}

/// What could stand in place of one statement.
fn statements(statement: &Statement) -> Vec<Vec<Statement>> {
    match statement {
        Statement::Jump(test, jump) => {
            let simpler = tests(*test).into_iter();
            simpler
                .map(|test| vec![Statement::Jump(test, *jump)])
                .collect()
        }
        Statement::Exchange(exchange) if exchange.opaque => {
            vec![vec![Statement::Exchange(Exchange {
                opaque: false,
                ..*exchange
            })]]
        }
        Statement::Construct(construct) => {
            let simpler = constructs(construct).into_iter();
            let simpler = simpler.map(|construct| vec![Statement::Construct(construct)]);
            construct.arms.iter().cloned().chain(simpler).collect()
        }
        _ => Vec::new(),
    }
}

fn constructs(construct @ Construct { id, form, arms }: &Construct) -> Vec<Construct> {
    let with = |form, arms| Construct {
        id: *id,
        form,
        arms,
    };
    let forms: Vec<Form> = match *form {
        Form::If(test) => tests(test).into_iter().map(Form::If).collect(),
        Form::Switch(spread) => Vec::from_iter(plainer(spread).map(Form::Switch)),
        Form::Loop { turns, polls } => {
            let narrower = (turns.width > 1).then_some(Spread { width: 1, ..turns });
            let spreads = plainer(turns).into_iter().chain(narrower);
            let loops = spreads.map(|turns| Form::Loop { turns, polls });
            let quiet = polls.then_some(Form::Loop {
                turns,
                polls: false,
            });
            loops.chain(quiet).collect()
        }
        Form::Call => Vec::new(),
    };
    let mut all = Vec::from_iter(forms.into_iter().map(|form| with(form, arms.clone())));
    let only = |pattern, arm: &Vec<Statement>| {
        let moves = false;
        with(
            Form::If(Test { pattern, moves }),
            vec![arm.clone(), Vec::new()],
        )
    };
    match *form {
        Form::If(test) if arms[0].is_empty() && !arms[1].is_empty() => {
            all.push(only(!test.pattern, &arms[1]));
        }
        Form::Switch(_) => all.extend(arms.iter().map(|arm| only(SIMPLE_PATTERNS[2], arm))),
        _ => {}
    }
    for (index, arm) in arms.iter().enumerate() {
        for simpler in blocks(arm) {
            let mut construct = construct.clone();
            construct.arms[index] = simpler;
            all.push(construct);
        }
    }
    all
}

fn tests(test: Test) -> Vec<Test> {
    let simpler = SIMPLE_PATTERNS
        .iter()
        .take_while(|&&pattern| pattern != test.pattern);
    let fixed = |&pattern| Test {
        pattern,
        moves: false,
    };
    let patterns = simpler.chain(test.moves.then_some(&test.pattern));
    patterns.map(fixed).collect()
}

fn plainer(spread: Spread) -> Option<Spread> {
    let plain = Spread {
        factor: 1,
        shift: 0,
        ..spread
    };
    (plain != spread).then_some(plain)
}

/// Removes the jumps whose construct is gone.
fn drop_stray_jumps(block: &mut Vec<Statement>, around: &mut Vec<Id>) {
    block.retain_mut(|statement| match statement {
        Statement::Jump(_, Jump::Leave(id) | Jump::Continue(id)) => around.contains(id),
        Statement::Construct(construct) => {
            around.push(construct.id);
            for arm in &mut construct.arms {
                drop_stray_jumps(arm, around);
            }
            around.pop();
            true
        }
        _ => true,
    });
}
