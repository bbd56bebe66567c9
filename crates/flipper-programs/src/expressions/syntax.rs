//! What a program of the second series is made of.

use super::ops::Op;
use crate::syntax::WARP;

pub const LANES: usize = WARP as usize;

/// A kernel for one warp, whose lanes each compute many values from inputs of their own.
#[derive(Clone, Debug, PartialEq)]
pub struct Expressions {
    /// Each register's width in bits.
    pub(super) widths: Vec<u32>,
    pub(super) inputs: Vec<Input>,
    pub(super) body: Vec<Statement>,
}

pub type Register = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Constant(u64),
}

/// What sets registers at the start.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// Of a vector, if it has several elements. A register may be wider than its element.
    Load {
        bits: u32,
        is_signed: bool,
        elements: Vec<Element>,
    },
    /// A kernel's parameter, which a compiler knows to be the same in all lanes.
    Parameter(Register, u64),
    /// The lane's number.
    Lane(Register),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    pub to: Register,
    pub values: [u64; LANES],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Compute(Compute),
    Store(Store),
    /// Of the innermost loop, if the predicate holds.
    Jump(Operand, Jump),
    Construct(Construct),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Compute {
    pub op: &'static Op,
    pub to: Register,
    pub operands: Vec<Operand>,
}

/// Of the low `bits` bits of each value, to a place that no other store has.
#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    pub bits: u32,
    /// The width of the registers.
    pub width: u32,
    pub values: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Jump {
    Break,
    Continue,
}

/// A register that is first set in an arm is not seen outside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Construct {
    pub form: Form,
    /// The predicate, the case or the number of turns.
    pub control: Operand,
    pub arms: Vec<Vec<Statement>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// It has two arms.
    If,
    /// It has one arm, whose instructions are predicated where they can be.
    Guard,
    /// It has four arms.
    Switch,
    /// Its counter goes from 0 to below the number, or from the number down to 0.
    Loop {
        counter: Register,
        counts_up: bool,
        may_unroll: bool,
    },
}

impl Input {
    pub fn registers(&self) -> Vec<Register> {
        match self {
            Input::Load { elements, .. } => elements.iter().map(|element| element.to).collect(),
            Input::Parameter(register, _) | Input::Lane(register) => vec![*register],
        }
    }
}

impl Operand {
    /// What it is masked with as a loop's number of turns, so that every loop is short.
    pub fn turns_mask(self) -> u64 {
        match self {
            Operand::Register(_) => 7,
            Operand::Constant(_) => 31,
        }
    }

    pub fn register(self) -> Option<Register> {
        match self {
            Operand::Register(register) => Some(register),
            Operand::Constant(_) => None,
        }
    }
}

impl Statement {
    pub fn operands(&self) -> &[Operand] {
        match self {
            Statement::Compute(compute) => &compute.operands,
            Statement::Store(store) => &store.values,
            Statement::Jump(control, _) | Statement::Construct(Construct { control, .. }) => {
                std::slice::from_ref(control)
            }
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match self {
            Statement::Compute(compute) => &mut compute.operands,
            Statement::Store(store) => &mut store.values,
            Statement::Jump(control, _) | Statement::Construct(Construct { control, .. }) => {
                std::slice::from_mut(control)
            }
        }
    }

    /// The register that it sets.
    pub fn target(&self) -> Option<Register> {
        match self {
            Statement::Compute(compute) => Some(compute.to),
            Statement::Construct(Construct {
                form: Form::Loop { counter, .. },
                ..
            }) => Some(*counter),
            _ => None,
        }
    }

    pub fn arms(&self) -> &[Vec<Statement>] {
        match self {
            Statement::Construct(construct) => &construct.arms,
            _ => &[],
        }
    }
}

impl Expressions {
    pub(super) fn register(&mut self, bits: u32) -> Register {
        self.widths.push(bits);
        self.widths.len() - 1
    }

    /// A new register, loaded with these values.
    pub(super) fn load(&mut self, bits: u32, values: [u64; LANES]) -> Operand {
        let to = self.register(bits);
        self.inputs.push(Input::Load {
            bits,
            is_signed: false,
            elements: vec![Element { to, values }],
        });
        Operand::Register(to)
    }

    /// Every statement at any depth, in the order of the text. Its place here is its number.
    pub(super) fn statements(&self) -> Vec<&Statement> {
        fn add<'a>(block: &'a [Statement], all: &mut Vec<&'a Statement>) {
            for statement in block {
                all.push(statement);
                statement.arms().iter().for_each(|arm| add(arm, all));
            }
        }
        let mut all = Vec::new();
        add(&self.body, &mut all);
        all
    }

    pub(super) fn stores(&self) -> Vec<&Store> {
        let stores = self.statements().into_iter();
        (stores.filter_map(|statement| match statement {
            Statement::Store(store) => Some(store),
            _ => None,
        }))
        .collect()
    }

    /// Puts what `change` gives in the place of each statement, whose arms have been changed first.
    /// It is told each one's number.
    pub(super) fn rewrite(&mut self, mut change: impl FnMut(usize, Statement) -> Vec<Statement>) {
        type Change<'a> = &'a mut dyn FnMut(usize, Statement) -> Vec<Statement>;
        fn visit(block: &mut Vec<Statement>, next: &mut usize, change: Change<'_>) {
            for mut statement in std::mem::take(block) {
                let number = std::mem::replace(next, *next + 1);
                if let Statement::Construct(construct) = &mut statement {
                    (construct.arms.iter_mut()).for_each(|arm| visit(arm, next, change));
                }
                block.extend(change(number, statement));
            }
        }
        visit(&mut self.body, &mut 0, &mut change);
    }

    /// How many statements set each register. A loop sets its counter twice.
    pub(super) fn times_set(&self) -> Vec<u32> {
        let mut times = vec![0; self.widths.len()];
        for statement in self.statements() {
            if let Some(register) = statement.target() {
                times[register] += 1 + u32::from(!statement.arms().is_empty());
            }
        }
        times
    }

    /// For each register that is computed in only one place, how.
    pub(super) fn definitions(&self) -> Vec<Option<&Compute>> {
        let (times, mut definitions) = (self.times_set(), vec![None; self.widths.len()]);
        for statement in self.statements() {
            if let Statement::Compute(compute) = statement
                && times[compute.to] == 1
            {
                definitions[compute.to] = Some(compute);
            }
        }
        definitions
    }

    /// Whether every register is set before it is read, and every jump is in a loop.
    pub(super) fn is_well_formed(&self) -> bool {
        fn check(block: &[Statement], mut is_set: Vec<bool>, in_loop: bool) -> bool {
            block.iter().all(|statement| {
                let mut read = statement.operands().iter().filter_map(|o| o.register());
                let is_ready = read.all(|register| is_set[register]);
                let counter = statement.target();
                counter.inspect(|&register| is_set[register] = true);
                let mut arms = statement.arms().iter();
                is_ready
                    && (in_loop || !matches!(statement, Statement::Jump(..)))
                    && arms.all(|arm| check(arm, is_set.clone(), in_loop || counter.is_some()))
            })
        }
        let mut is_set = vec![false; self.widths.len()];
        (self.inputs.iter().flat_map(Input::registers))
            .for_each(|register| is_set[register] = true);
        check(&self.body, is_set, false)
    }

    /// Takes out plain copies, and whatever no store depends on.
    pub(super) fn tidy(&mut self) {
        let times = self.times_set();
        let mut copied: Vec<Option<Operand>> = vec![None; times.len()];
        self.rewrite(|_, mut statement| {
            for operand in statement.operands_mut() {
                *operand = (operand.register().and_then(|from| copied[from])).unwrap_or(*operand);
            }
            if let Statement::Compute(Compute { op, to, operands }) = &statement
                && op.is_copy()
                && times[*to] == 1
                && operands[0].register().is_none_or(|from| times[from] <= 1)
            {
                copied[*to] = Some(operands[0]);
            }
            vec![statement]
        });
        let mut is_live = vec![false; times.len()];
        loop {
            let before = is_live.clone();
            for statement in self.statements().into_iter().rev() {
                if is_needed(statement, &is_live) {
                    let read = statement.operands().iter().filter_map(|o| o.register());
                    read.for_each(|register| is_live[register] = true);
                }
            }
            if is_live == before {
                break;
            }
        }
        self.rewrite(|_, statement| {
            Vec::from_iter(is_needed(&statement, &is_live).then_some(statement))
        });
        (self.inputs).retain(|input| {
            input
                .registers()
                .into_iter()
                .any(|register| is_live[register])
        });
    }
}

fn is_needed(statement: &Statement, is_live: &[bool]) -> bool {
    matches!(statement, Statement::Store(_) | Statement::Jump(..))
        || statement.target().is_some_and(|register| is_live[register])
        || (statement.arms().iter().flatten()).any(|inner| is_needed(inner, is_live))
}
