//! Shrinking a program that a compiler gets wrong, to the same few lines wherever it was met.

use std::collections::HashSet;

use super::case::{Case, Mismatch};
use super::evaluate::Lane;
use super::ops::Op;
use super::pattern::Pattern;
use super::syntax::{
    Compute, Construct, Element, Expressions, Form, Input, LANES, Operand, Statement, Store,
};
use super::types::{number as number_of, ones};

/// The most programs that are tried. It is a count and not a time, so that every machine ends
/// with the same program.
const MOST_TRIES: usize = 600;

/// How compiled code went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// It stored a wrong value.
    Value(Mismatch),
    /// It faulted, or did not end.
    Ending,
}

/// The smallest program that was found to go wrong.
pub struct Shrunk {
    /// Its kind's name, such as `minmax32+neg32`. It ends in `+neighbour` if the wrong value is
    /// wrong only beside other outputs.
    pub kind: String,
    /// The expression as the first program spelt it, if the bug lies in one.
    pub pattern: Option<Pattern>,
    /// The program.
    pub case: Case,
}

struct Shrinker<'a, E> {
    program: Expressions,
    symptom: Symptom,
    /// What the host computes for the program.
    lanes: Vec<Lane>,
    tried: HashSet<(String, Vec<u8>)>,
    test: &'a mut dyn FnMut(&Case) -> Result<Option<Symptom>, E>,
}

impl Expressions {
    /// `test` says how a program goes wrong, if it does. Its error ends the shrinking.
    pub fn shrink<E>(
        &self,
        symptom: Symptom,
        mut test: impl FnMut(&Case) -> Result<Option<Symptom>, E>,
    ) -> Result<Shrunk, E> {
        let mut shrinker = Shrinker {
            program: self.clone(),
            symptom,
            lanes: self.evaluate(),
            tried: HashSet::new(),
            test: &mut test,
        };
        shrinker.drop_stores()?;
        shrinker.simplify()?;
        let pattern = shrinker.wrong_part().pattern();
        while shrinker.respell()? {
            shrinker.simplify()?;
        }
        shrinker.level_inputs()?;
        let has_neighbours = shrinker.lanes[0].outputs.len() > 1;
        Ok(Shrunk {
            kind: shrinker.wrong_part().kind() + if has_neighbours { "+neighbour" } else { "" },
            pattern,
            case: shrinker.program.case(),
        })
    }

    /// A change is kept only if it lowers this, so shrinking ends.
    fn cost(&self) -> usize {
        let inputs = self.inputs.iter().map(|input| match input {
            Input::Load { bits, elements, .. } => {
                let is_narrow = *bits < self.widths[elements[0].to];
                (1 + usize::from(is_narrow)) * (2 * elements.len() - 1)
            }
            Input::Parameter(..) | Input::Lane(_) => 2,
        });
        let statements = self.statements().into_iter().map(|statement| {
            let is_constant = |operand: &&Operand| operand.register().is_none();
            let constants = 2 * statement.operands().iter().filter(is_constant).count();
            match statement {
                Statement::Compute(compute) if compute.op.is_copy() => 5 + constants,
                Statement::Compute(compute) if compute.shown().is_some() => 10,
                Statement::Compute(compute) if is_simplest(compute.op) => 16 + constants,
                Statement::Compute(compute) => 18 + 2 * compute.operands.len() + constants,
                Statement::Store(store) => {
                    12 * store.values.len() + usize::from(store.bits < store.width)
                }
                Statement::Jump(..) => 30,
                Statement::Construct(construct) => {
                    40 * construct.arms.len()
                        + match construct.control {
                            Operand::Constant(turns) => 2 + turns.min(4) as usize,
                            Operand::Register(_) => 0,
                        }
                }
            }
        });
        inputs.chain(statements).sum()
    }

    /// A copy with other statements in the place of one.
    fn with(&self, number: usize, by: Vec<Statement>) -> Expressions {
        let mut changed = self.clone();
        changed.replace(number, by);
        changed
    }

    /// A copy with only the outputs whose numbers are wanted.
    fn with_outputs(&self, is_wanted: impl Fn(usize) -> bool) -> Expressions {
        let (mut changed, mut next) = (self.clone(), 0);
        changed.rewrite(|_, statement| {
            let Statement::Store(store) = &statement else {
                return vec![statement];
            };
            let numbered = store.values.iter().zip(next..);
            let kept = Vec::from_iter(numbered.filter(|(_, output)| is_wanted(*output)));
            next += store.values.len();
            match kept.len() == store.values.len() {
                true => vec![statement],
                false => kept
                    .into_iter()
                    .map(|(&value, _)| store.of(value))
                    .collect(),
            }
        });
        changed
    }
}

impl Store {
    fn of(&self, value: Operand) -> Statement {
        Statement::Store(Store {
            values: vec![value],
            ..*self
        })
    }
}

/// The operations that others are respelt as, where they compute the same.
fn simplest(bits: u32) -> Vec<&'static Op> {
    match bits {
        1 => Vec::new(),
        _ => vec![
            Op::named(&format!("neg.s{bits}")),
            Op::named(&format!("not.b{bits}")),
        ],
    }
}

fn is_simplest(op: &Op) -> bool {
    op.name.starts_with("neg.s") || op.name.starts_with("not.b")
}

/// The ways to show a value of this width to a store. A compiler that keeps a narrow value in a wide
/// register can be wrong about the bits above it, which only widening shows.
fn showings(bits: u32) -> &'static [&'static [&'static str]] {
    match bits {
        1 => &[&["selp.b32"]],
        16 => &[&[], &["cvt.s32.s16"], &["cvt.u32.u16"]],
        32 => &[&[], &["low.b32"], &["high.b32"]],
        _ => &[&[]],
    }
}

impl<E> Shrinker<'_, E> {
    fn lane(&self) -> usize {
        match self.symptom {
            Symptom::Value(mismatch) => mismatch.lane,
            Symptom::Ending => 0,
        }
    }

    /// What the wrong output is computed from. The rest is only what brings the bug about.
    fn wrong_part(&self) -> Expressions {
        let mut part = self.program.with_outputs(|output| match self.symptom {
            Symptom::Value(mismatch) => mismatch.output == output,
            Symptom::Ending => true,
        });
        part.tidy();
        part
    }

    /// Takes the candidate if it goes wrong in a way that is `wanted`.
    fn take(
        &mut self,
        candidate: Expressions,
        wanted: impl Fn(Symptom) -> bool,
    ) -> Result<bool, E> {
        if self.tried.len() >= MOST_TRIES || !candidate.is_well_formed() {
            return Ok(false);
        }
        let case = candidate.case();
        if case.expressions() == 0 || !self.tried.insert((case.ptx.clone(), case.input.clone())) {
            return Ok(false);
        }
        let Some(symptom) = (self.test)(&case)?.filter(|&symptom| wanted(symptom)) else {
            return Ok(false);
        };
        (self.lanes, self.program, self.symptom) = (candidate.evaluate(), candidate, symptom);
        Ok(true)
    }

    /// Takes the first candidate that is smaller and still goes wrong.
    fn take_first(
        &mut self,
        candidates: impl IntoIterator<Item = Expressions>,
        wanted: impl Fn(Symptom) -> bool,
    ) -> Result<bool, E> {
        let cost = self.program.cost();
        for mut candidate in candidates {
            candidate.tidy();
            if candidate.cost() < cost && self.take(candidate, &wanted)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Most bugs take only the wrong output. For the others, ever smaller runs of outputs go.
    fn drop_stores(&mut self) -> Result<(), E> {
        if let Symptom::Value(Mismatch { output, .. }) = self.symptom {
            let alone = self.program.with_outputs(|other| other == output);
            if self.take_first([alone], |_| true)? {
                return Ok(());
            }
        }
        let mut run = self.lanes[0].outputs.len() / 2;
        while run > 0 {
            let mut start = 0;
            while start < self.lanes[0].outputs.len() {
                let symptom = self.symptom;
                let rest = self.program.with_outputs(|output| {
                    !(start..start + run).contains(&output)
                        || matches!(symptom, Symptom::Value(wrong) if wrong.output == output)
                });
                if !self.take_first([rest], |_| true)? {
                    start += run;
                }
            }
            run /= 2;
        }
        Ok(())
    }

    fn simplify(&mut self) -> Result<(), E> {
        loop {
            let before = self.program.cost();
            let mut number = self.program.statements().len();
            while let Some(previous) = number.min(self.program.statements().len()).checked_sub(1) {
                if !self.take_first(self.simpler_statements(previous), |_| true)? {
                    number = previous;
                }
            }
            while self.take_first(self.simpler_inputs(), |_| true)? {}
            if self.program.cost() == before {
                return Ok(());
            }
        }
    }

    /// The last value of an operand in each lane. A lane that has none takes the wrong lane's.
    fn values(&self, operand: Operand) -> [u64; LANES] {
        std::array::from_fn(|lane| match operand {
            Operand::Constant(value) => value,
            Operand::Register(register) => {
                let mut lanes = [lane, self.lane()].into_iter();
                lanes
                    .find_map(|lane| self.lanes[lane].registers[register])
                    .unwrap_or(0)
            }
        })
    }

    /// Programs in which the statement with this number is simpler, the boldest first.
    fn simpler_statements(&self, number: usize) -> Vec<Expressions> {
        let program = &self.program;
        let statement = program.statements()[number];
        let mut all = vec![program.with(number, Vec::new())];
        let mut widths = Vec::new();
        match statement {
            Statement::Jump(..) => {}
            Statement::Store(store) => {
                all.extend(self.earlier_stores(number, store));
                all.push(program.with(number, store.values.iter().map(|&v| store.of(v)).collect()));
                for kept in &store.values {
                    all.push(program.with(number, vec![store.of(*kept)]));
                }
            }
            Statement::Construct(construct) => {
                all.extend(
                    simpler_constructs(construct)
                        .into_iter()
                        .map(|by| program.with(number, by)),
                );
                widths.extend(matches!(construct.form, Form::Loop { .. }).then_some(32));
            }
            Statement::Compute(compute) => {
                let (to, bits) = (compute.to, program.widths[compute.to]);
                let mut loaded = program.clone();
                loaded.replace_by_load(number, self.values(Operand::Register(to)));
                all.push(loaded);
                widths.extend(compute.op.operands.iter().map(|of| of.bits()));
                let alike = compute
                    .operands
                    .iter()
                    .zip(&widths)
                    .filter(|(_, width)| **width == bits);
                let constant = Operand::Constant(self.values(Operand::Register(to))[self.lane()]);
                for operand in alike.map(|(&operand, _)| operand).chain([constant]) {
                    let (op, operands) = (Op::copy(bits), vec![operand]);
                    all.push(program.with(
                        number,
                        vec![Statement::Compute(Compute { op, to, operands })],
                    ));
                }
            }
        }
        // One use of a value becomes a load, though the value is still needed elsewhere.
        for (place, bits) in widths.into_iter().enumerate().filter(|(_, bits)| *bits > 1) {
            let (mut changed, mut statement) = (program.clone(), statement.clone());
            let operand = &mut statement.operands_mut()[place];
            *operand = changed.load(bits, self.values(*operand));
            changed.replace(number, vec![statement]);
            all.push(changed);
        }
        all
    }

    /// Programs that store a value from which the store's own is computed, the earliest first.
    fn earlier_stores(&self, number: usize, store: &Store) -> Vec<Expressions> {
        let mut feeds = vec![false; self.program.widths.len()];
        (store.values.iter().filter_map(|value| value.register()))
            .for_each(|from| feeds[from] = true);
        let mut earlier = Vec::new();
        for statement in self.program.statements()[..number].iter().rev() {
            if let Statement::Compute(compute) = statement
                && feeds[compute.to]
            {
                let read = compute
                    .operands
                    .iter()
                    .filter_map(|operand| operand.register());
                read.for_each(|from| feeds[from] = true);
                earlier.push(compute.to);
            }
        }
        let mut all = Vec::new();
        for &register in earlier.iter().rev() {
            for names in showings(self.program.widths[register]) {
                let (mut changed, mut shown, mut by) = (self.program.clone(), register, Vec::new());
                for op in names.iter().map(|name| Op::named(name)) {
                    let mut operands = vec![Operand::Constant(1), Operand::Constant(0)];
                    operands.truncate(op.operands.len() - 1);
                    operands.push(Operand::Register(shown));
                    shown = changed.register(op.result.bits());
                    by.push(Statement::Compute(Compute {
                        op,
                        to: shown,
                        operands,
                    }));
                }
                let width = changed.widths[shown];
                by.push(Statement::Store(Store {
                    bits: width,
                    width,
                    values: vec![Operand::Register(shown)],
                }));
                changed.replace(number, by);
                all.push(changed);
            }
        }
        all
    }

    /// Programs in which one input has become plain loads, each of a whole register.
    fn simpler_inputs(&self) -> Vec<Expressions> {
        let plain = |to| Input::Load {
            bits: self.program.widths[to],
            is_signed: false,
            elements: vec![Element {
                to,
                values: self.values(Operand::Register(to)),
            }],
        };
        let each = self.program.inputs.iter().enumerate();
        each.map(|(place, input)| {
            let mut changed = self.program.clone();
            (changed.inputs).splice(place..=place, input.registers().into_iter().map(plain));
            changed
        })
        .collect()
    }

    /// Spells one operation in a simpler way, as `abs` of a negative number is its `neg` and a
    /// widened value is a narrow load. The right and the wrong value must stay as they are, so that the bug is still the same one.
    fn respell(&mut self) -> Result<bool, E> {
        let Symptom::Value(before) = self.symptom else {
            return Ok(false);
        };
        let (program, values) = (&self.program, &self.lanes[before.lane].registers);
        let mut candidates = Vec::new();
        for (number, statement) in program.statements().into_iter().enumerate() {
            let Statement::Compute(Compute { to, .. }) = *statement else {
                continue;
            };
            let bits = program.widths[to];
            for (narrow, is_signed) in [(16, false), (16, true), (8, false), (8, true)] {
                let fits = |&value: &u64| {
                    narrow < bits
                        && number_of(value, narrow, is_signed) as u64 & ones(bits) == value
                };
                if let Some(value) = values[to].filter(fits) {
                    let mut changed = program.with(number, Vec::new());
                    changed.inputs.push(Input::Load {
                        bits: narrow,
                        is_signed,
                        elements: vec![Element {
                            to,
                            values: [value; LANES],
                        }],
                    });
                    changed.copy_lane(before.lane);
                    candidates.extend((program.times_set()[to] == 1).then_some(changed));
                }
            }
            for from in (0..values.len()).filter(|&from| program.widths[from] == bits) {
                let gives_same =
                    |op: &&Op| values[from].is_some_and(|a| op.apply([a, 0, 0, 0]) == values[to]);
                for op in simplest(bits).into_iter().filter(gives_same) {
                    let operands = vec![Operand::Register(from)];
                    let mut changed = program.with(
                        number,
                        vec![Statement::Compute(Compute { op, to, operands })],
                    );
                    changed.copy_lane(before.lane);
                    candidates.push(changed);
                }
            }
        }
        self.take_first(candidates, |symptom| {
            matches!(symptom, Symptom::Value(now) if (now.right, now.found) == (before.right, before.found))
        })
    }

    /// Gives every lane the wrong lane's inputs, so that a few numbers describe the launch.
    fn level_inputs(&mut self) -> Result<(), E> {
        let mut level = self.program.clone();
        level.copy_lane(self.lane());
        self.tried.clear();
        self.take(level, |_| true).map(drop)
    }
}

impl Expressions {
    fn copy_lane(&mut self, lane: usize) {
        for input in &mut self.inputs {
            if let Input::Load { elements, .. } = input {
                (elements.iter_mut())
                    .for_each(|element| element.values = [element.values[lane]; LANES]);
            }
        }
    }
}

/// What may stand for a construct.
fn simpler_constructs(construct: &Construct) -> Vec<Vec<Statement>> {
    let changed = |change: &dyn Fn(&mut Construct)| {
        let mut changed = construct.clone();
        change(&mut changed);
        vec![Statement::Construct(changed)]
    };
    let Form::Loop { counter, .. } = construct.form else {
        return construct.arms.clone();
    };
    let start = Statement::Compute(Compute {
        op: Op::copy(32),
        to: counter,
        operands: vec![Operand::Constant(0)],
    });
    let mut turn = construct.arms[0].clone();
    turn.retain(|statement| !matches!(statement, Statement::Jump(..)));
    let mut all = Vec::from(
        [1, 2].map(|turns| [vec![start.clone()], vec![turn.clone(); turns].concat()].concat()),
    );
    all.extend((1..4).map(|turns| changed(&|own| own.control = Operand::Constant(turns))));
    all
}
