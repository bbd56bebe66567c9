//! What a shrunk program is called, and how later programs keep clear of its bug.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::ops::Op;
use super::syntax::{Compute, Expressions, Form, Input, Operand, Statement};
use crate::random::Random;

/// An expression that a compiler gets wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    /// Any operand.
    Any,
    /// A load that is narrower than its register.
    NarrowLoad,
    /// This constant.
    Constant(u64),
    /// The result of an operation.
    Op {
        /// The operation.
        name: String,
        /// What it shares with its variants.
        family: String,
        /// Its operands.
        operands: Vec<Pattern>,
    },
}

/// The patterns to keep out of programs.
///
/// One that was met once is avoided exactly as it was, so that its neighbours are still tried. Once
/// a neighbour is wrong too, every constant and every variant of its operations is avoided.
#[derive(Clone, Default)]
pub struct Avoided(Vec<(Pattern, Likeness)>);

#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Exact,
    Broad,
}

/// Where each register's value comes from.
struct Definitions<'a> {
    computes: Vec<Option<&'a Compute>>,
    is_narrow: Vec<bool>,
}

impl Definitions<'_> {
    fn of(program: &Expressions) -> Definitions<'_> {
        let mut is_narrow = vec![false; program.widths.len()];
        for input in &program.inputs {
            if let Input::Load { bits, elements, .. } = input {
                (elements.iter())
                    .for_each(|element| is_narrow[element.to] = *bits < program.widths[element.to]);
            }
        }
        let computes = program.definitions();
        Definitions {
            computes,
            is_narrow,
        }
    }
}

impl Pattern {
    fn of(operand: Operand, definitions: &Definitions<'_>) -> Pattern {
        match operand {
            Operand::Constant(value) => Pattern::Constant(value),
            Operand::Register(register) if definitions.is_narrow[register] => Pattern::NarrowLoad,
            Operand::Register(register) => {
                definitions.computes[register].map_or(Pattern::Any, |compute| {
                    let operands = compute.operands.iter();
                    Pattern::Op {
                        name: compute.op.name.clone(),
                        family: compute.op.family.clone(),
                        operands: operands
                            .map(|&inner| Pattern::of(inner, definitions))
                            .collect(),
                    }
                })
            }
        }
    }

    fn matches(&self, operand: Operand, definitions: &Definitions<'_>, likeness: Likeness) -> bool {
        match (self, operand) {
            (Pattern::Any, _) => true,
            (Pattern::Constant(own), Operand::Constant(value)) => {
                likeness == Likeness::Broad || *own == value
            }
            (Pattern::NarrowLoad, Operand::Register(register)) => definitions.is_narrow[register],
            (Pattern::Op { .. }, Operand::Register(register)) => definitions.computes[register]
                .is_some_and(|compute| self.matches_compute(compute, definitions, likeness)),
            _ => false,
        }
    }

    fn matches_compute(
        &self,
        compute: &Compute,
        definitions: &Definitions<'_>,
        likeness: Likeness,
    ) -> bool {
        let Pattern::Op {
            name,
            family,
            operands,
        } = self
        else {
            return false;
        };
        let is_alike = match likeness {
            Likeness::Exact => *name == compute.op.name,
            Likeness::Broad => *family == compute.op.family,
        };
        let mut each = operands.iter().zip(&compute.operands);
        is_alike && each.all(|(own, &operand)| own.matches(operand, definitions, likeness))
    }

    fn is_neighbour_of(&self, other: &Pattern) -> bool {
        match (self, other) {
            (Pattern::Constant(_), Pattern::Constant(_)) => true,
            (
                Pattern::Op {
                    family, operands, ..
                },
                Pattern::Op {
                    family: other_family,
                    operands: others,
                    ..
                },
            ) => {
                family == other_family
                    && operands
                        .iter()
                        .zip(others)
                        .all(|(a, b)| a.is_neighbour_of(b))
            }
            _ => self == other,
        }
    }
}

impl Avoided {
    /// Avoids this too.
    pub fn add(&mut self, pattern: &Pattern) {
        match self
            .0
            .iter_mut()
            .find(|(known, _)| known.is_neighbour_of(pattern))
        {
            Some((known, likeness)) if known != pattern => *likeness = Likeness::Broad,
            Some(_) => {}
            None => self.0.push((pattern.clone(), Likeness::Exact)),
        }
    }
}

impl Compute {
    /// The operand that it only brings into a shape that can be stored.
    pub(super) fn shown(&self) -> Option<Operand> {
        match self.operands[..] {
            [only] if self.op.is_plumbing => Some(only),
            [Operand::Constant(1), Operand::Constant(0), holds] if self.op.name == "selp.b32" => {
                Some(holds)
            }
            _ => None,
        }
    }
}

impl Expressions {
    /// Puts a load in the place of every expression that is to be avoided. The rest stays as it is.
    pub fn avoid(&mut self, avoided: &Avoided) {
        let definitions = Definitions::of(self);
        let is_avoided = |statement: &Statement| match statement {
            Statement::Compute(compute) => (avoided.0.iter())
                .any(|(pattern, likeness)| {
                    pattern.matches_compute(compute, &definitions, *likeness)
                })
                .then_some(compute.op.result),
            _ => None,
        };
        let numbered = self.statements().into_iter().enumerate();
        let found =
            Vec::from_iter(numbered.filter_map(|(number, s)| Some((number, is_avoided(s)?))));
        for (number, of) in found.into_iter().rev() {
            let mut random = Random::new([number as u64, self.widths.len() as u64]);
            self.replace_by_load(number, std::array::from_fn(|_| of.draw(&mut random)));
        }
        self.tidy();
    }

    /// The name of a shrunk program's kind: its control flow and the families of its operations, of
    /// which those that need a constant are marked. What only moves integers about is left out,
    /// unless there is nothing else.
    pub(super) fn kind(&self) -> String {
        let (mut names, mut plumbing) = (BTreeSet::new(), BTreeSet::new());
        for statement in self.statements() {
            match statement {
                Statement::Compute(compute) if compute.op.is_copy() => false,
                Statement::Compute(compute)
                    if compute.op.is_plumbing || compute.shown().is_some() =>
                {
                    plumbing.insert(compute.op.family.clone())
                }
                Statement::Compute(Compute { op, operands, .. }) => {
                    let has_constant = operands.iter().any(|operand| operand.register().is_none());
                    names.insert(op.family.clone() + if has_constant { "-const" } else { "" })
                }
                Statement::Construct(construct) => {
                    names.insert(String::from(match construct.form {
                        Form::If | Form::Guard => "if",
                        Form::Switch => "switch",
                        Form::Loop { .. } => "loop",
                    }))
                }
                Statement::Store(_) | Statement::Jump(..) => false,
            };
        }
        let is_vector = |input: &Input| input.registers().len() > 1;
        names.extend(self.inputs.iter().any(is_vector).then(|| "vector".into()));
        let mut choices = [names, plumbing].into_iter();
        let names = choices.find(|names| !names.is_empty());
        names.map_or("load".into(), |names| Vec::from_iter(names).join("+"))
    }

    /// The expression of the first output, without what only shows it. It is `None` where the bug
    /// takes control flow, as the expression alone is then innocent.
    pub(super) fn pattern(&self) -> Option<Pattern> {
        if self
            .body
            .iter()
            .any(|statement| !statement.arms().is_empty())
        {
            return None;
        }
        let (definitions, stores) = (Definitions::of(self), self.stores());
        let stored = *stores.iter().flat_map(|store| &store.values).next()?;
        let definition = |operand: Operand| definitions.computes[operand.register()?];
        let mut core = stored;
        while let Some(shown) = definition(core)?.shown() {
            if definition(shown).is_none() {
                core = stored;
                break;
            }
            core = shown;
        }
        Some(Pattern::of(core, &definitions))
    }

    /// Makes the statement with this number copy a new input. A predicate is not loaded, so it is
    /// whether the input is other than 0.
    pub(super) fn replace_by_load(&mut self, number: usize, values: [u64; super::syntax::LANES]) {
        let Some(to) = self.statements()[number].target() else {
            return;
        };
        let (op, operands) = match self.widths[to] {
            1 => (
                Op::named("setp.ne.u32"),
                vec![self.load(32, values), Operand::Constant(0)],
            ),
            bits => (Op::copy(bits), vec![self.load(bits, values)]),
        };
        self.replace(
            number,
            vec![Statement::Compute(Compute { op, to, operands })],
        );
    }

    pub(super) fn replace(&mut self, number: usize, mut by: Vec<Statement>) {
        self.rewrite(|own, statement| match own == number {
            true => std::mem::take(&mut by),
            false => vec![statement],
        });
    }
}
