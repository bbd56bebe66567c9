//! Running a program on the host, one lane at a time.

use super::case::UNWRITTEN;
use super::ops::MOST_OPERANDS;
use super::syntax::{Construct, Expressions, Form, Input, Jump, LANES, Operand, Statement, Store};
use super::types::{number, ones};

/// What one lane ends with. A value is `None` where the PTX manual leaves it open.
pub struct Lane {
    pub registers: Vec<Option<u64>>,
    /// One for each value of each store.
    pub outputs: Vec<Option<u64>>,
}

/// Why a lane left a block before its end.
enum Left {
    By(Jump),
    /// Its path depends on an open value.
    Lost,
}

struct Evaluator<'a> {
    lane: Lane,
    /// Each store, with the place of its first output.
    stores: &'a [(&'a Store, usize)],
}

impl Expressions {
    pub(super) fn evaluate(&self) -> Vec<Lane> {
        let (mut stores, mut unwritten) = (Vec::new(), Vec::new());
        for store in self.stores() {
            stores.push((store, unwritten.len()));
            let fill = u64::from_le_bytes([UNWRITTEN; 8]) & ones(store.bits);
            unwritten.extend(store.values.iter().map(|_| Some(fill)));
        }
        let run = |lane| {
            let mut evaluator = Evaluator {
                lane: Lane {
                    registers: self.start(lane),
                    outputs: unwritten.clone(),
                },
                stores: &stores,
            };
            // A lane that loses its way in one construct is known again after it.
            for statement in &self.body {
                if evaluator.statement(statement).is_err() {
                    evaluator.forget(statement);
                }
            }
            evaluator.lane
        };
        (0..LANES).map(run).collect()
    }

    fn start(&self, lane: usize) -> Vec<Option<u64>> {
        let mut registers = vec![None; self.widths.len()];
        let mut set = |to: usize, value: u64| registers[to] = Some(value & ones(self.widths[to]));
        for input in &self.inputs {
            match input {
                Input::Load {
                    bits,
                    is_signed,
                    elements,
                } => {
                    for element in elements {
                        set(
                            element.to,
                            number(element.values[lane], *bits, *is_signed) as u64,
                        );
                    }
                }
                Input::Parameter(to, value) => set(*to, *value),
                Input::Lane(to) => set(*to, lane as u64),
            }
        }
        registers
    }
}

impl Evaluator<'_> {
    fn value(&self, operand: Operand) -> Option<u64> {
        match operand {
            Operand::Register(register) => self.lane.registers[register],
            Operand::Constant(value) => Some(value),
        }
    }

    fn first_output(&self, store: &Store) -> usize {
        let mut stores = self.stores.iter();
        (stores.find(|(other, _)| std::ptr::eq(*other, store))).map_or(0, |(_, first)| *first)
    }

    /// Makes all that a statement could write open.
    fn forget(&mut self, statement: &Statement) {
        if let Some(register) = statement.target() {
            self.lane.registers[register] = None;
        }
        if let Statement::Store(store) = statement {
            let first = self.first_output(store);
            self.lane.outputs[first..][..store.values.len()].fill(None);
        }
        (statement.arms().iter().flatten()).for_each(|inner| self.forget(inner));
    }

    fn block(&mut self, block: &[Statement]) -> Result<(), Left> {
        block.iter().try_for_each(|inner| self.statement(inner))
    }

    fn statement(&mut self, statement: &Statement) -> Result<(), Left> {
        match statement {
            Statement::Compute(compute) => {
                let mut values = [0; MOST_OPERANDS];
                let mut operands = compute.operands.iter().zip(&mut values);
                let known = operands.try_for_each(|(&from, to)| self.value(from).map(|v| *to = v));
                self.lane.registers[compute.to] = known.and_then(|()| compute.op.apply(values));
            }
            Statement::Store(store) => {
                for (place, &value) in (self.first_output(store)..).zip(&store.values) {
                    self.lane.outputs[place] = self.value(value).map(|v| v & ones(store.bits));
                }
            }
            Statement::Jump(control, jump) => {
                if self.value(*control).ok_or(Left::Lost)? == 1 {
                    return Err(Left::By(*jump));
                }
            }
            Statement::Construct(construct) => self.construct(construct)?,
        }
        Ok(())
    }

    fn construct(
        &mut self,
        Construct {
            form,
            control,
            arms,
        }: &Construct,
    ) -> Result<(), Left> {
        let value = self.value(*control).ok_or(Left::Lost)?;
        let (counter, counts_up) = match *form {
            Form::Guard if value == 0 => return Ok(()),
            Form::If | Form::Guard => return self.block(&arms[1 - value as usize]),
            Form::Switch => return self.block(&arms[value as usize % arms.len()]),
            Form::Loop {
                counter, counts_up, ..
            } => (counter, counts_up),
        };
        let turns = value & control.turns_mask();
        let (mut count, last, step) = match counts_up {
            true => (0, turns as i64, 1),
            false => (turns as i64, -1, -1),
        };
        loop {
            self.lane.registers[counter] = Some(u64::from(count as u32));
            if count == last {
                return Ok(());
            }
            match self.block(&arms[0]) {
                Err(Left::Lost) => return Err(Left::Lost),
                Err(Left::By(Jump::Break)) => return Ok(()),
                Ok(()) | Err(Left::By(Jump::Continue)) => count += step,
            }
        }
    }
}
