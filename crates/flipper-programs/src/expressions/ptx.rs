//! A program as PTX, with its buffers laid out.

use std::collections::BTreeMap;

use super::case::{Case, Output};
use super::ops::PLACES;
use super::syntax::{
    Compute, Construct, Expressions, Form, Input, Jump, LANES, Operand, Register, Statement, Store,
};
use super::types::{F32, F64, Type, number};

/// Every later chip takes PTX for this one, so one text serves them all.
const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64";
/// The widest load or store.
const ALIGNMENT: usize = 16;

#[derive(Default)]
struct Writer<'a> {
    widths: &'a [u32],
    /// Registers are numbered as they come, so that equal programs have equal texts.
    names: BTreeMap<Register, String>,
    /// The constants that are kept in registers, by width and value.
    constants: BTreeMap<(u32, u64), String>,
    /// How many registers there are of each width.
    counts: BTreeMap<u32, usize>,
    lines: Vec<String>,
    labels: usize,
    /// The labels of the loops around the place that is being written, the innermost last.
    loops: Vec<usize>,
    /// Each lane's record of inputs.
    records: Vec<Vec<u8>>,
    parameters: Vec<u64>,
    outputs: Vec<Output>,
}

macro_rules! emit {
    ($writer:expr, $($line:literal),+) => {{ $($writer.lines.push(format!("  {}", format_args!($line)));)+ }};
}

impl Expressions {
    /// Its text and inputs, with the outputs that the host computes.
    pub fn case(&self) -> Case {
        let mut writer = Writer {
            widths: &self.widths,
            records: vec![Vec::new(); LANES],
            ..Writer::default()
        };
        self.inputs.iter().for_each(|input| writer.input(input));
        writer.block(&self.body);
        for lane in self.evaluate() {
            let each = writer.outputs.iter_mut().zip(lane.outputs);
            each.for_each(|(output, right)| output.right.push(right));
        }
        let whole = |bytes: usize| bytes.max(1).next_multiple_of(ALIGNMENT);
        let (input_bytes, record_bytes) = (whole(writer.records[0].len()), whole(writer.end()));
        (writer.records.iter_mut()).for_each(|record| record.resize(input_bytes, 0));
        Case {
            ptx: writer.module(input_bytes, record_bytes),
            input: writer.records.concat(),
            parameters: writer.parameters,
            record_bytes,
            outputs: writer.outputs,
        }
    }
}

fn prefix(bits: u32) -> &'static str {
    match bits {
        1 => "%p",
        16 => "%h",
        32 => "%r",
        _ => "%d",
    }
}

fn untyped(bits: u32) -> String {
    match bits {
        1 => "pred".into(),
        _ => format!("b{bits}"),
    }
}

/// The modifier and the operand of a load or store.
fn vector(registers: Vec<String>) -> (String, String) {
    match registers.len() {
        1 => (String::new(), registers.concat()),
        count => (
            format!(".v{count}"),
            format!("{{{}}}", registers.join(", ")),
        ),
    }
}

impl Writer<'_> {
    fn module(&self, input_bytes: usize, record_bytes: usize) -> String {
        let more = (0..self.parameters.len()).map(|n| format!(", .param .u64 value{n}"));
        let (kernel, more) = (Case::KERNEL, String::from_iter(more));
        let mut lines = vec![format!(
            "{HEADER}\n.visible .entry {kernel}(.param .u64 out, .param .u64 in{more})\n{{"
        )];
        for (&bits, count) in &self.counts {
            lines.push(format!(
                "  .reg .{} {}<{count}>;",
                untyped(bits),
                prefix(bits)
            ));
        }
        lines.push("  .reg .b32 %lane;\n  .reg .b64 %out, %in;\n  mov.u32 %lane, %tid.x;".into());
        for (buffer, bytes) in [("out", record_bytes), ("in", input_bytes)] {
            lines.push(format!(
                "  ld.param.u64 %{buffer}, [{buffer}];\n  cvta.to.global.u64 %{buffer}, %{buffer};\n  \
                 mad.wide.u32 %{buffer}, %lane, {bytes}, %{buffer};"
            ));
        }
        for (&(bits, value), name) in &self.constants {
            lines.push(format!("  mov.{} {name}, {value:#x};", untyped(bits)));
        }
        format!(
            "{}\n{}\n  ret;\n}}\n",
            lines.join("\n"),
            self.lines.join("\n")
        )
    }

    fn fresh(&mut self, bits: u32) -> String {
        let count = self.counts.entry(bits).or_default();
        *count += 1;
        format!("{}{}", prefix(bits), *count - 1)
    }

    fn name(&mut self, register: Register) -> String {
        if !self.names.contains_key(&register) {
            let name = self.fresh(self.widths[register]);
            self.names.insert(register, name);
        }
        self.names[&register].clone()
    }

    fn in_register(&mut self, operand: Operand, bits: u32) -> String {
        let value = match operand {
            Operand::Register(register) => return self.name(register),
            Operand::Constant(value) => value,
        };
        if !self.constants.contains_key(&(bits, value)) {
            let name = self.fresh(bits);
            self.constants.insert((bits, value), name);
        }
        self.constants[&(bits, value)].clone()
    }

    /// Integers are written with their sign, as compilers write them.
    fn immediate(&mut self, operand: Operand, of: Type) -> String {
        match (operand, of) {
            (Operand::Constant(value), F32) => format!("0f{value:08X}"),
            (Operand::Constant(value), F64) => format!("0d{value:016X}"),
            (Operand::Constant(value), Type::Selector) => format!("{value:#x}"),
            (Operand::Constant(value @ ..256), Type::Count(_)) => value.to_string(),
            (Operand::Constant(value), Type::Int(bits)) => number(value, bits, true).to_string(),
            _ => self.in_register(operand, of.bits()),
        }
    }

    fn input(&mut self, input: &Input) {
        match input {
            Input::Lane(register) => {
                let to = self.name(*register);
                emit!(self, "mov.u32 {to}, %lane;");
            }
            Input::Parameter(register, value) => {
                let (to, bits) = (self.name(*register), self.widths[*register]);
                let index = self.parameters.len();
                self.parameters.push(*value);
                emit!(self, "ld.param.b{bits} {to}, [value{index}];");
            }
            Input::Load {
                bits,
                is_signed,
                elements,
            } => {
                let bytes = *bits as usize / 8;
                let offset = self.records[0]
                    .len()
                    .next_multiple_of(bytes * elements.len());
                for (lane, record) in self.records.iter_mut().enumerate() {
                    record.resize(offset, 0);
                    for element in elements {
                        record.extend(&element.values[lane].to_le_bytes()[..bytes]);
                    }
                }
                let (count, to) = vector(elements.iter().map(|e| self.name(e.to)).collect());
                let letter = match (*bits == self.widths[elements[0].to], is_signed) {
                    (true, _) => 'b',
                    (false, true) => 's',
                    (false, false) => 'u',
                };
                emit!(
                    self,
                    "ld.global{count}.{letter}{bits} {to}, [%in+{offset}];"
                );
            }
        }
    }

    fn end(&self) -> usize {
        (self.outputs.last()).map_or(0, |output| output.offset + output.bytes)
    }

    fn store(
        &mut self,
        Store {
            bits,
            width,
            values,
        }: &Store,
    ) {
        let bytes = *bits as usize / 8;
        let first = self.end().next_multiple_of(bytes * values.len());
        self.outputs.extend((0..values.len()).map(|index| Output {
            offset: first + index * bytes,
            bytes,
            right: Vec::new(),
        }));
        let (count, from) = vector(
            values
                .iter()
                .map(|&v| self.in_register(v, *width))
                .collect(),
        );
        emit!(self, "st.global{count}.b{bits} [%out+{first}], {from};");
    }

    fn compute(&mut self, Compute { op, to, operands }: &Compute, guard: &str) {
        let mut text = op.text.clone();
        for ((&operand, &of), place) in operands.iter().zip(&op.operands).zip(PLACES) {
            let operand = match op.takes_immediates {
                true => self.immediate(operand, of),
                false => self.in_register(operand, of.bits()),
            };
            text = text.replace(place, &operand);
        }
        let text = text.replace("$d", &self.name(*to));
        match text.rsplit_once('\n') {
            None => emit!(self, "{guard}{text}"),
            Some((first, last)) => {
                let first = first.replace('\n', " ");
                emit!(self, "{{ {first} {guard}{last} }}");
            }
        }
    }

    fn label(&mut self, name: &str, number: usize) {
        self.lines.push(format!("{name}{number}:"));
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Compute(compute) => self.compute(compute, ""),
                Statement::Store(store) => self.store(store),
                Statement::Construct(construct) => self.construct(construct),
                Statement::Jump(control, jump) => {
                    let holds = self.in_register(*control, 1);
                    let to = if *jump == Jump::Break { "END" } else { "NEXT" };
                    let id = self.loops[self.loops.len() - 1];
                    emit!(self, "@{holds} bra {to}{id};");
                }
            }
        }
    }

    fn construct(
        &mut self,
        Construct {
            form,
            control,
            arms,
        }: &Construct,
    ) {
        self.labels += 1;
        let id = self.labels;
        match *form {
            Form::Guard if arms[0].iter().all(|s| matches!(s, Statement::Compute(_))) => {
                let guard = format!("@{} ", self.in_register(*control, 1));
                for statement in &arms[0] {
                    if let Statement::Compute(compute) = statement {
                        self.compute(compute, &guard);
                    }
                }
                return;
            }
            Form::If | Form::Guard => {
                let holds = self.in_register(*control, 1);
                let otherwise = arms.get(1).filter(|arm| !arm.is_empty());
                let to = otherwise.map_or("END", |_| "ELSE");
                emit!(self, "@!{holds} bra {to}{id};");
                self.block(&arms[0]);
                if let Some(arm) = otherwise {
                    emit!(self, "bra END{id};");
                    self.label("ELSE", id);
                    self.block(arm);
                }
            }
            Form::Switch => {
                let (from, case) = (self.in_register(*control, 32), self.fresh(32));
                let targets = Vec::from_iter((0..arms.len()).map(|n| format!("CASE{id}_{n}")));
                let (targets, mask) = (targets.join(", "), arms.len() - 1);
                emit!(
                    self,
                    "and.b32 {case}, {from}, {mask};",
                    "CASES{id}: .branchtargets {targets};",
                    "brx.idx {case}, CASES{id};"
                );
                for (case, arm) in arms.iter().enumerate() {
                    self.label(&format!("CASE{id}_"), case);
                    self.block(arm);
                    emit!(self, "bra END{id};");
                }
            }
            Form::Loop {
                counter,
                counts_up,
                may_unroll,
            } => {
                let (counter, holds) = (self.name(counter), self.fresh(1));
                let mask = control.turns_mask();
                let turns = match *control {
                    Operand::Constant(turns) => (turns & mask).to_string(),
                    Operand::Register(from) => {
                        let (from, masked) = (self.name(from), self.fresh(32));
                        emit!(self, "and.b32 {masked}, {from}, {mask};");
                        masked
                    }
                };
                let (first, step, test, limit) = match counts_up {
                    true => ("0", 1, "lt", &turns[..]),
                    false => (&turns[..], -1, "ge", "0"),
                };
                let test = format!("setp.{test}.s32 {holds}, {counter}, {limit};");
                emit!(self, "mov.u32 {counter}, {first};");
                if counts_up {
                    emit!(self, "{test}", "@!{holds} bra END{id};");
                }
                self.label("LOOP", id);
                if !may_unroll {
                    emit!(self, ".pragma \"nounroll\";");
                }
                self.loops.push(id);
                self.block(&arms[0]);
                self.loops.pop();
                self.label("NEXT", id);
                emit!(
                    self,
                    "add.s32 {counter}, {counter}, {step};",
                    "{test}",
                    "@{holds} bra LOOP{id};"
                );
            }
        }
        self.label("END", id);
    }
}
