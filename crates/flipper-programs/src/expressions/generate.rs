//! Drawing one program at random.

use super::idioms::{self, Idiom, Shape, Spelling};
use super::ops::Op;
use super::palette::Palette;
use super::syntax::{
    Compute, Construct, Element, Expressions, Form, Input, Jump, Operand, Register, Statement,
    Store,
};
use super::types::{I16, I32, Type, ones};
use crate::random::Random;

const PARTS: usize = 4;
/// A part ends once it has so many instructions.
const PART_SIZE: usize = 36;
const DEEPEST: usize = 2;
const MOST_PARAMETERS: usize = 24;
/// Sets the series apart from the first one of the same seed.
const SERIES: u64 = 0x5ec0_4d5e_21e5;

#[derive(Clone, Copy)]
struct Value {
    operand: Operand,
    of: Type,
}

/// Writes one part of a program.
struct Generator<'a> {
    random: &'a mut Random,
    program: &'a mut Expressions,
    palette: Palette,
    block: Vec<Statement>,
    size: usize,
    /// The values that may be used again here, the newest last.
    values: Vec<Value>,
    /// Where in them the present expression's begin.
    recent: usize,
    /// Constants that recur, and near which inputs lie.
    constants: Vec<Value>,
    /// Elements of vectors that have been loaded and not yet used.
    spare: Vec<Value>,
    /// The registers that the arms of the present construct assign to.
    variables: Vec<(Register, Type)>,
    /// The constructs around the place that is being filled.
    around: Vec<Form>,
}

impl Expressions {
    /// The program with this number in a seed's series.
    pub fn generate(seed: u64, number: u64) -> Expressions {
        let mut random = Random::new([seed ^ SERIES, number]);
        let mut program = Expressions {
            widths: Vec::new(),
            inputs: Vec::new(),
            body: Vec::new(),
        };
        for _ in 0..PARTS {
            let generator = Generator {
                palette: Palette::draw(&mut random),
                random: &mut random,
                program: &mut program,
                block: Vec::new(),
                size: 0,
                values: Vec::new(),
                recent: 0,
                constants: Vec::new(),
                spare: Vec::new(),
                variables: Vec::new(),
                around: Vec::new(),
            };
            generator.part();
        }
        program.tidy();
        program
    }
}

impl Generator<'_> {
    fn chance(&mut self, hundredths: u32) -> bool {
        self.random.below(100) < hundredths
    }

    fn pick<T: Copy>(&mut self, choices: Vec<T>) -> Option<T> {
        (!choices.is_empty()).then(|| self.random.pick(&choices))
    }

    fn part(mut self) {
        let mut results = Vec::new();
        while self.size < PART_SIZE {
            self.recent = self.values.len();
            if self.chance(self.palette.constructs) {
                results.extend(self.flow());
            } else {
                let depth = self.random.pick(&[1, 2, 2, 3, 3]);
                let (start, first) = (self.block.len(), self.root(depth));
                results.push(first);
                if self.random.one_in(5) {
                    results.extend(self.twin(start, first));
                }
            }
            if self.random.one_in(2) {
                self.store(std::mem::take(&mut results));
            }
        }
        self.store(results);
        self.program.body.append(&mut self.block);
    }

    fn root(&mut self, depth: u32) -> Value {
        let idiom = self.chance(self.palette.idioms);
        idiom
            .then(|| self.idiom(None, depth - 1))
            .flatten()
            .unwrap_or_else(|| {
                let op = self.random.pick(&self.palette.ops);
                self.apply(op, depth)
            })
    }

    /// The statements from `start` again, on other inputs, as in a loop that has been unrolled.
    fn twin(&mut self, start: usize, result: Value) -> Option<Value> {
        let mut twins: Vec<(Operand, Operand)> = Vec::new();
        let twin_of = |twins: &[(Operand, Operand)], operand| {
            Some(twins.iter().find(|(first, _)| *first == operand)?.1)
        };
        for place in start..self.block.len() {
            let Statement::Compute(mut compute) = self.block[place].clone() else {
                continue;
            };
            for (operand, &of) in compute.operands.iter_mut().zip(&compute.op.operands) {
                let is_new = operand.register().is_some() && twin_of(&twins, *operand).is_none();
                if is_new && of != Type::Predicate && !self.random.one_in(4) {
                    twins.push((*operand, self.input(of)));
                }
                *operand = twin_of(&twins, *operand).unwrap_or(*operand);
            }
            let twin = self.emit(compute.op, compute.operands);
            twins.push((Operand::Register(compute.to), twin.operand));
        }
        let operand = twin_of(&twins, result.operand)?;
        Some(Value { operand, ..result })
    }

    /// Stores values, some of them in vectors. Those of one call are widened or split alike.
    fn store(&mut self, values: Vec<Value>) {
        let widen = self.random.pick(&["", "cvt.s32.s16", "cvt.u32.u16"]);
        let split = match self.palette.types.contains(&I16) {
            true => self.random.pick(&["", "", "low.b32", "high.b32"]),
            false => "",
        };
        let mut ready: Vec<Value> = Vec::new();
        for mut value in values {
            if value.of == Type::Predicate {
                let operands = vec![Operand::Constant(1), Operand::Constant(0), value.operand];
                value = self.emit(Op::named("selp.b32"), operands);
            }
            for (name, of) in [(split, Type::Pair), (widen, I16)] {
                if value.of == of && !name.is_empty() {
                    value = self.emit(Op::named(name), vec![value.operand]);
                }
            }
            ready.push(value);
        }
        while let Some(first) = ready.first() {
            let width = first.of.bits();
            let alike = ready.iter().take_while(|v| v.of.bits() == width).count();
            let most = self.random.pick(&[1, 2, 4]).min(128 / width as usize);
            let count = 1 << alike.min(most).ilog2();
            let are_integers = ready[..count].iter().all(|v| matches!(v.of, Type::Int(_)));
            let bits = width >> u32::from(are_integers && self.random.one_in(10));
            self.block.push(Statement::Store(Store {
                bits,
                width,
                values: ready.drain(..count).map(|value| value.operand).collect(),
            }));
        }
    }

    fn emit(&mut self, op: &'static Op, operands: Vec<Operand>) -> Value {
        let to = self.program.register(op.result.bits());
        self.size += 1;
        self.block
            .push(Statement::Compute(Compute { op, to, operands }));
        self.remember(Operand::Register(to), op.result)
    }

    fn remember(&mut self, operand: Operand, of: Type) -> Value {
        self.values.push(Value { operand, of });
        Value { operand, of }
    }

    fn operands(&mut self, op: &'static Op, depth: u32) -> Vec<Operand> {
        // An operation on constants alone tests little, so one operand is rarely a constant.
        let free = match op.operands.iter().any(|&of| of != op.operands[0]) {
            true => 0,
            false => self.random.below(op.operands.len() as u32) as usize,
        };
        let each = op.operands.iter().enumerate();
        each.map(|(place, &of)| {
            if depth > 0 && of == op.result && self.chance(self.palette.chains) {
                return self.apply(op, depth).operand;
            }
            let rarity = if place == free { 10 } else { 1 };
            let operand = self.operand(of, depth, self.palette.constants / rarity);
            self.modified(operand, of)
        })
        .collect()
    }

    fn modified(&mut self, operand: Operand, of: Type) -> Operand {
        if operand.register().is_none() || !self.chance(self.palette.modifiers) {
            return operand;
        }
        let sign = self.random.pick(&["neg", "neg", "abs"]);
        let name = match of {
            Type::Predicate => "not.pred".into(),
            Type::Int(bits) if self.random.one_in(4) => format!("not.b{bits}"),
            Type::Int(bits) => format!("{sign}.s{bits}"),
            Type::Float(format) => format!("{sign}.{}", format.name()),
            Type::Floats(format) => format!("{sign}.{}x2", format.name()),
            _ => return operand,
        };
        self.emit(Op::named(&name), vec![operand]).operand
    }

    fn apply(&mut self, op: &'static Op, depth: u32) -> Value {
        let operands = self.operands(op, depth.saturating_sub(1));
        self.emit(op, operands)
    }

    fn operand(&mut self, of: Type, depth: u32, constants: u32) -> Operand {
        let is_control = matches!(of, Type::Count(_) | Type::Selector);
        if of != Type::Predicate && self.chance(if is_control { 70 } else { constants }) {
            return self.constant(of);
        }
        if is_control && self.random.one_in(2) {
            return self.input(of);
        }
        let reuse = self.palette.reuse + if self.variables.is_empty() { 0 } else { 25 };
        if self.chance(reuse)
            && let Some(operand) = self.earlier(of)
        {
            return operand;
        }
        if depth > 0 || of == Type::Predicate {
            if self.chance(self.palette.idioms / 2)
                && depth > 0
                && let Some(value) = self.idiom(Some(of.bits()), depth - 1)
            {
                return value.operand;
            }
            if let Some(op) = self.producer(of).filter(|_| depth > 0) {
                return self.apply(op, depth).operand;
            }
        }
        match of {
            Type::Predicate => self.comparison(depth),
            _ => self.input(of),
        }
    }

    /// An operation of the palette that gives this type, or now and then just its width.
    fn producer(&mut self, of: Type) -> Option<&'static Op> {
        let is_loose = self.random.one_in(12) && self.variables.is_empty();
        let fits =
            |op: &&Op| op.result.class() == of.class() || is_loose && op.result.bits() == of.bits();
        self.pick(self.palette.ops.iter().copied().filter(fits).collect())
    }

    fn earlier(&mut self, of: Type) -> Option<Operand> {
        let from = if self.random.one_in(4) {
            0
        } else {
            self.recent
        };
        let fitting = self.values[from..]
            .iter()
            .filter(|v| v.of.class() == of.class());
        Some(self.pick(fitting.copied().collect())?.operand)
    }

    fn comparison(&mut self, depth: u32) -> Operand {
        let of = self.random.pick(self.palette.types).class();
        let compares = |op: &&Op| op.family.starts_with("compare") && op.operands == [of, of];
        let op = self.pick(Op::all().filter(compares).collect());
        self.apply(op.unwrap_or(Op::named("setp.lt.s32")), depth)
            .operand
    }

    fn constant_value(&mut self, of: Type) -> u64 {
        let known = self.constants.iter().filter(|value| value.of == of);
        match self.pick(known.copied().collect()) {
            Some(Value {
                operand: Operand::Constant(value),
                ..
            }) if self.random.one_in(2) => value,
            _ => {
                // Most folds are of a zero.
                let value = if self.random.one_in(8) {
                    0
                } else {
                    of.draw(self.random)
                };
                let operand = Operand::Constant(value);
                self.constants.push(Value { operand, of });
                value
            }
        }
    }

    fn constant(&mut self, of: Type) -> Operand {
        let value = self.constant_value(of);
        self.remember(Operand::Constant(value), of).operand
    }

    fn input(&mut self, of: Type) -> Operand {
        let is_parameter = |input: &&Input| matches!(input, Input::Parameter(..));
        let operand = if let Some(place) = self.spare.iter().position(|value| value.of == of) {
            self.spare.remove(place).operand
        } else if self.chance(self.palette.parameters)
            && self.program.inputs.iter().filter(is_parameter).count() < MOST_PARAMETERS
        {
            let to = self.program.register(of.bits());
            (self.program.inputs).push(Input::Parameter(to, of.draw(self.random)));
            Operand::Register(to)
        } else if of == I32 && self.random.one_in(25) {
            self.lane()
        } else {
            self.load(of)
        };
        self.remember(operand, of).operand
    }

    fn lane(&mut self) -> Operand {
        let to = self.program.register(32);
        self.program.inputs.push(Input::Lane(to));
        Operand::Register(to)
    }

    fn load(&mut self, of: Type) -> Operand {
        let width = of.bits();
        let bits = match of {
            Type::Int(_) if self.random.one_in(6) => self.random.pick(&[8, width / 2]),
            _ => width,
        };
        let near = self
            .constants
            .iter()
            .filter_map(|value| match value.operand {
                Operand::Constant(constant) if value.of == of => Some(constant),
                _ => None,
            });
        let near = Vec::from_iter(near);
        let mut elements = Vec::new();
        for _ in 0..self.random.pick(&[1, 1, 2, 4]).min(128 / bits) {
            let random = &mut *self.random;
            let values = std::array::from_fn(|_| match !near.is_empty() && random.one_in(6) {
                true => random
                    .pick(&near)
                    .wrapping_add(random.pick(&[0, 0, 1, u64::MAX])),
                false if bits < width => Type::Int(bits).draw(random),
                false => of.draw(random),
            });
            let to = self.program.register(width);
            elements.push(Element { to, values });
        }
        let operands = Vec::from_iter(elements.iter().map(|e| Operand::Register(e.to)));
        (self.spare).extend(operands[1..].iter().map(|&operand| Value { operand, of }));
        self.program.inputs.push(Input::Load {
            bits,
            is_signed: self.random.one_in(2),
            elements,
        });
        operands[0]
    }

    /// One of the shapes that optimisers look for, if the one that is drawn has that many bits.
    fn idiom(&mut self, bits: Option<u32>, depth: u32) -> Option<Value> {
        let of = self.random.pick(self.palette.types).class();
        let (idioms, width) = match of {
            Type::Float(format) => (&*idioms::FLOAT, format.name().into()),
            Type::Floats(format) => (&*idioms::FLOAT, format!("{}x2", format.name())),
            _ => (&*idioms::INTEGER, of.bits().to_string()),
        };
        let signedness = self.random.pick(&["s", "u"]);
        let idiom = &idioms[self.random.below(idioms.len() as u32) as usize];
        let shape = idiom.choose(bits, &Spelling { width, signedness }, self.random)?;
        let count = self.constant_value(Type::Count(of.bits()));
        let mut spelt = Spelt {
            width: of.bits().into(),
            count,
            depth,
            known: Vec::new(),
        };
        let of = shape.op?.result;
        let operand = self.spell(&shape, of, &mut spelt);
        Some(Value { operand, of })
    }

    fn spell(&mut self, shape: &Shape, of: Type, spelt: &mut Spelt) -> Operand {
        let mut known = spelt.known.iter();
        if let Some((_, value)) =
            known.find(|(idiom, v)| *idiom == shape.idiom && v.of.bits() == of.bits())
        {
            return value.operand;
        }
        let constant = |value: u64| Operand::Constant(value & ones(of.bits()));
        let operand = match (shape.op, shape.idiom.name) {
            (Some(op), _) => {
                let each = shape.operands.iter().zip(&op.operands);
                let operands = each
                    .map(|(inner, &of)| self.spell(inner, of, spelt))
                    .collect();
                self.emit(op, operands).operand
            }
            (_, "k") if matches!(of, Type::Count(_)) => constant(spelt.count),
            (_, "k" | "j") if of != Type::Predicate => self.constant(of),
            (_, "top") => constant(spelt.width - 1),
            (_, "rest") => constant(spelt.width.saturating_sub(spelt.count)),
            (_, "mask") => constant(ones(spelt.count as u32)),
            (_, name) => match name.parse::<i64>() {
                Ok(number) => constant(number as u64),
                Err(_) if matches!(of, Type::Count(_)) => self.input(of),
                Err(_) => self.operand(of, spelt.depth.min(1), 3),
            },
        };
        spelt.known.push((shape.idiom, Value { operand, of }));
        operand
    }

    /// Branches and loops that assign to a few variables, and the values to store after them.
    fn flow(&mut self) -> Vec<Value> {
        for _ in 0..=self.random.below(2) {
            let of = self.random.pick(&self.palette.ops).result;
            let first = self.operand(of, 1, 40);
            let to = self.program.register(of.bits());
            self.assign(Op::copy(of.bits()), to, vec![first]);
            self.remember(Operand::Register(to), of);
            self.variables.push((to, of));
        }
        for _ in 0..=u32::from(self.random.one_in(4)) {
            self.construct();
        }
        let mut results = Vec::from_iter(self.variables.iter().map(|&(to, of)| Value {
            operand: Operand::Register(to),
            of,
        }));
        if self.random.one_in(2) {
            results.push(self.root(1));
        }
        self.variables.clear();
        results
    }

    fn assign(&mut self, op: &'static Op, to: Register, operands: Vec<Operand>) {
        self.size += 1;
        self.block
            .push(Statement::Compute(Compute { op, to, operands }));
    }

    /// A predicate of the values, or one that holds for a pattern of lanes.
    fn condition(&mut self) -> Operand {
        if !self.random.one_in(6) {
            let depth = self.random.below(3);
            return self.operand(Type::Predicate, depth, 0);
        }
        let pattern = Operand::Constant(self.random.word().into());
        let operands = vec![pattern, self.lane(), Operand::Constant(1)];
        let bit = self.emit(Op::named("bfe.u32"), operands).operand;
        (self.emit(Op::named("setp.ne.u32"), vec![bit, Operand::Constant(0)])).operand
    }

    fn construct(&mut self) {
        let (form, control, arms) = match self.random.below(12) {
            0..4 => (Form::If, self.condition(), 2),
            4 | 5 => (Form::Guard, self.condition(), 1),
            6 => (Form::Switch, self.operand(I32, 1, 0), 4),
            _ => {
                let turns = match self.random.one_in(2) {
                    true => Operand::Constant(self.random.pick(&[1, 2, 2, 3, 3, 4, 5, 8, 17])),
                    false => self.operand(I32, 0, 0),
                };
                let form = Form::Loop {
                    counter: self.program.register(32),
                    counts_up: !self.random.one_in(3),
                    may_unroll: self.around.is_empty() && !self.random.one_in(3),
                };
                (form, turns, 1)
            }
        };
        if let Form::Loop { counter, .. } = form {
            self.remember(Operand::Register(counter), I32);
        }
        self.size += 3;
        self.around.push(form);
        let arms =
            (0..arms).map(
                |arm| match form == Form::If && arm == 1 && self.random.one_in(3) {
                    true => Vec::new(),
                    false => self.arm(form),
                },
            );
        let arms = arms.collect();
        self.around.pop();
        self.block.push(Statement::Construct(Construct {
            form,
            control,
            arms,
        }));
    }

    fn arm(&mut self, form: Form) -> Vec<Statement> {
        let (outer, known) = (std::mem::take(&mut self.block), self.values.len());
        let is_small = matches!(form, Form::Guard | Form::Switch);
        let in_loop = self
            .around
            .iter()
            .any(|form| matches!(form, Form::Loop { .. }));
        for _ in 0..if is_small { 0 } else { self.random.below(3) } {
            match self.random.below(8) {
                0..3 if self.around.len() < DEEPEST => self.construct(),
                3 | 4 if in_loop => {
                    let jump = self
                        .random
                        .pick(&[Jump::Break, Jump::Break, Jump::Continue]);
                    let control = self.condition();
                    self.block.push(Statement::Jump(control, jump));
                }
                5 => {
                    let value = self.root(1);
                    self.store(vec![value]);
                }
                _ => self.update(),
            }
        }
        self.update();
        self.values.truncate(known);
        std::mem::replace(&mut self.block, outer)
    }

    /// Assigns to a variable, most often something of its own value.
    fn update(&mut self) {
        let (to, of) = self.random.pick(&self.variables);
        let op = match of {
            Type::Int(bits) if self.random.one_in(4) => Some(Op::named(&format!("add.s{bits}"))),
            _ => self.producer(of),
        };
        let Some(op) = op.filter(|_| !self.random.one_in(6)) else {
            let value = self.operand(of, 1, 50);
            return self.assign(Op::copy(of.bits()), to, vec![value]);
        };
        let depth = self.random.below(2);
        let mut operands = self.operands(op, depth);
        let place = self.random.below(operands.len().min(2) as u32) as usize;
        if op.operands[place].class() == of.class() && !self.random.one_in(4) {
            operands[place] = Operand::Register(to);
        }
        self.assign(op, to, operands);
    }
}

/// What the names in one use of an idiom stand for.
struct Spelt {
    width: u64,
    /// `k`, where that counts bits.
    count: u64,
    depth: u32,
    known: Vec<(&'static Idiom, Value)>,
}
