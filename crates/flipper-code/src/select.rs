//! Choosing instructions: the `select` of an experiment file and of `--select`.

use std::fmt;
use std::str::FromStr;

use flipper_sass::{Class, Flow, Hold, Holds, Offset, Opcode, Table, Word, op};
use regex::Regex;
use strum::{IntoStaticStr, VariantArray};

use crate::source::{LineChoice, SourceLines};
use crate::{listing, sync};

/// The kinds of site. Every control instruction belongs to exactly one, and so does a `BAR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Family {
    Barrier,
    Branch,
    UniformBranch,
    WarpSync,
    /// Its sites are selected and counted only when they are asked for.
    BlockBarrier,
}

const CLASSES: [(&str, Class); 3] = [
    (Class::Plain.name(), Class::Plain),
    (Class::Reliable.name(), Class::Reliable),
    (Class::Reconvergent.name(), Class::Reconvergent),
];

const HELD: &str = "thing that a region holds";

impl Family {
    pub fn of(table: &Table, word: Word) -> Option<Family> {
        let Some(control) = table.decode(word, Offset(0)) else {
            return sync::is_block_barrier(word).then_some(Family::BlockBarrier);
        };
        Some(match control.opcode() {
            Opcode::Bssy | Opcode::Bsync | Opcode::Break => Family::Barrier,
            Opcode::Bra if control.is_uniform_branch() => Family::UniformBranch,
            Opcode::Bra => Family::Branch,
            Opcode::Warpsync => Family::WarpSync,
        })
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Conditions that an instruction must all meet. With none, it selects every control instruction.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    families: Vec<Family>,
    class: Option<Class>,
    opcodes: Vec<String>,
    at: Vec<Offset>,
    matches: Option<Regex>,
    lines: Vec<LineChoice>,
    /// Its barrier region must hold one of these, where `None` stands for nothing at all.
    holds: Vec<Option<Hold>>,
    /// Its barrier region must be known to hold none of these.
    lacks: Vec<Hold>,
    /// The conditions as they were given, for messages.
    given: Vec<String>,
}

impl Selector {
    /// Adds a condition. A second `family`, `at`, `line`, `opcode` or `holds` is an alternative to the first.
    pub fn require(&mut self, key: &str, value: &str) -> Result<(), String> {
        let repeated = match key.trim().to_ascii_lowercase().as_str() {
            "family" => {
                let families = Vec::from_iter(
                    Family::VARIANTS
                        .iter()
                        .map(|&family| (family.name(), family)),
                );
                for text in value.split(',') {
                    self.families.push(named(&families, "family", text)?);
                }
                false
            }
            "class" => self
                .class
                .replace(named(&CLASSES, "class", value)?)
                .is_some(),
            "matches" => self
                .matches
                .replace(Regex::new(value).map_err(|error| error.to_string())?)
                .is_some(),
            "opcode" if value.split(',').any(|name| name.trim().is_empty()) => {
                return Err("an opcode is empty".into());
            }
            "opcode" if value.contains('.') => {
                return Err(format!(
                    "opcode `{value}` has a modifier; leave it out, and use `class`, `family` or `matches`"
                ));
            }
            "opcode" => {
                self.opcodes.extend(
                    value
                        .split(',')
                        .map(|name| name.trim().to_ascii_uppercase()),
                );
                false
            }
            "at" => {
                for text in value.split(',') {
                    self.at.push(offset(text)?);
                }
                false
            }
            "line" => {
                for text in value.split(',') {
                    self.lines.push(text.parse()?);
                }
                false
            }
            "holds" => {
                let kinds = Hold::ALL.iter().map(|&hold| (hold.name(), Some(hold)));
                let kinds: Vec<_> = kinds.chain([("nothing", None)]).collect();
                for text in value.split(',') {
                    self.holds.push(named(&kinds, HELD, text)?);
                }
                false
            }
            "lacks" => {
                let kinds: Vec<_> = Hold::ALL.iter().map(|&hold| (hold.name(), hold)).collect();
                for text in value.split(',') {
                    self.lacks.push(named(&kinds, HELD, text)?);
                }
                false
            }
            _ => {
                return Err(format!(
                    "`{key}` is not one of family, opcode, class, at, line, matches, holds and lacks"
                ));
            }
        };
        if repeated {
            return Err(format!("`{key}` is given twice"));
        }
        self.given.push(format!("{key}={value}"));
        Ok(())
    }

    /// Whether the instruction meets every condition that its word alone decides.
    fn accepts(&self, table: &Table, word: Word, offset: Offset) -> bool {
        let control = table.decode(word, offset);
        if self.given.is_empty() {
            return control.is_some();
        }
        let placed = (self.at.is_empty() || self.at.contains(&offset))
            && (self.families.is_empty()
                || Family::of(table, word).is_some_and(|family| self.families.contains(&family)))
            && self
                .class
                .is_none_or(|class| control.and_then(|control| control.class()) == Some(class));
        let is_named = || {
            let name = control.map(|control| control.opcode().name());
            name.or_else(|| op::mnemonic(table.target(), word))
                .is_some_and(|name| self.is_opcode(name))
        };
        placed
            && (self.opcodes.is_empty() || is_named())
            && self.matches.as_ref().is_none_or(|regex| {
                let name = || Some(op::mnemonic(table.target(), word)?.to_owned());
                let text = listing::decoded(table, word, offset).or_else(name);
                text.is_some_and(|text| regex.is_match(&text))
            })
    }

    fn is_opcode(&self, name: &str) -> bool {
        self.opcodes
            .iter()
            .any(|opcode| opcode.eq_ignore_ascii_case(name))
    }

    /// How many instructions of a code section might meet the conditions, but cannot be decoded.
    pub fn undecided(&self, table: &Table, code: &[u8]) -> usize {
        let reads_text = self.matches.is_some() || !self.opcodes.is_empty();
        let is_control = !self.families.is_empty() || self.class.is_some() || self.reads_regions();
        if !reads_text || is_control || self.names_only_control() {
            return 0;
        }
        let is_open = |word| match (op::mnemonic(table.target(), word), &self.matches) {
            (None, _) => true,
            (Some(name), regex) => {
                (self.opcodes.is_empty() || self.is_opcode(name))
                    && regex.as_ref().is_some_and(|regex| !regex.is_match(name))
            }
        };
        Word::all(code)
            .filter(|(offset, _)| self.at.is_empty() || self.at.contains(offset))
            .filter(|&(offset, word)| {
                is_open(word) && listing::decoded(table, word, offset).is_none()
            })
            .count()
    }

    fn names_only_control(&self) -> bool {
        let is_control = |name: &String| Opcode::ALL.iter().any(|opcode| opcode.name() == name);
        !self.opcodes.is_empty() && self.opcodes.iter().all(is_control)
    }

    pub fn reads_lines(&self) -> bool {
        !self.lines.is_empty()
    }

    fn reads_regions(&self) -> bool {
        !self.holds.is_empty() || !self.lacks.is_empty()
    }

    fn accepts_region(&self, holds: Holds) -> bool {
        let has =
            |wanted: &Option<Hold>| wanted.map_or(holds.is_empty(), |hold| holds.contains(hold));
        let may_have = |&hold: &Hold| holds.contains(hold) || holds.contains(Hold::Unknown);
        (self.holds.is_empty() || self.holds.iter().any(has)) && !self.lacks.iter().any(may_have)
    }

    /// The selected instructions of one code section, in address order.
    pub fn sites(&self, table: &Table, code: &[u8]) -> Vec<Offset> {
        self.sites_with(table, code, &[], &SourceLines::default())
    }

    /// The same, given the section's jump tables, which `holds` and `lacks` follow, and its lines.
    pub fn sites_with(
        &self,
        table: &Table,
        code: &[u8],
        indirect: &[(Offset, Vec<Offset>)],
        lines: &SourceLines,
    ) -> Vec<Offset> {
        let mut sites: Vec<Offset> = if self.reads_regions() {
            let flow = Flow::new(table, code, indirect);
            let mut regions = flow.regions();
            regions.retain(|region| self.accepts_region(flow.contents(region).holds()));
            let members = regions.into_iter().flat_map(|region| region.members);
            let accepts =
                |&at: &Offset| Word::at(code, at).is_some_and(|word| self.accepts(table, word, at));
            members.filter(accepts).collect()
        } else {
            let selected = Word::all(code).filter(|&(at, word)| self.accepts(table, word, at));
            selected.map(|(at, _)| at).collect()
        };
        if self.reads_lines() {
            sites.retain(|&at| self.lines.iter().any(|line| line.takes(&lines.at(at))));
        }
        sites.sort_unstable();
        sites
    }

    /// The offsets that `at` names.
    pub fn offsets(&self) -> &[Offset] {
        &self.at
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.given.join(","))
    }
}

/// Reads `k=v,k=v`.
impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Selector, String> {
        let mut selector = Selector::default();
        for (key, value) in pairs(text)? {
            selector.require(&key, &value)?;
        }
        Ok(selector)
    }
}

/// Splits `k=v,k=v`. A part with no `=` continues the value before it, as in `at=0x10,0x20`.
pub fn pairs(text: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs: Vec<(String, String)> = Vec::new();
    for part in text.split(',') {
        match (part.split_once('='), pairs.last_mut()) {
            (Some((key, value)), _) => pairs.push((key.trim().to_owned(), value.to_owned())),
            (None, Some((_, value))) => *value += &format!(",{part}"),
            (None, None) => return Err(format!("`{part}` is not of the form key=value")),
        }
    }
    Ok(pairs)
}

/// Reads a decimal or `0x` number.
pub fn number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Reads the offset of an instruction.
pub fn offset(text: &str) -> Result<Offset, String> {
    let offset = number(text)
        .and_then(|value| u32::try_from(value).ok())
        .map(Offset);
    offset.filter(|offset| offset.is_aligned()).ok_or_else(|| {
        format!("`{text}` is not the offset of an instruction, which is a multiple of 0x10")
    })
}

fn named<T: Copy>(choices: &[(&str, T)], what: &str, text: &str) -> Result<T, String> {
    let found = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("`{text}` is not a {what}; choose from {}", names.join(", "))
    })
}

#[cfg(test)]
mod tests {
    use flipper_cubin::Cubin;

    use super::*;

    /// The offsets that `text` selects in the sm_120 `nested_break`.
    fn selected(text: &str) -> Vec<u32> {
        let cubin = Cubin::parse(include_bytes!(
            "../../../experiments/reference/sm_120.cubin"
        ))
        .unwrap();
        let code = cubin.kernel("nested_break").unwrap().unwrap().code;
        let table = Table::for_target(cubin.target()).unwrap();
        let sites = text.parse::<Selector>().unwrap().sites(&table, code);
        sites.into_iter().map(|offset| offset.0).collect()
    }

    #[test]
    fn every_condition_must_hold() {
        assert_eq!(
            selected("family=barrier"),
            [0x90, 0xe0, 0x1d0, 0x2c0, 0x380]
        );
        assert_eq!(selected("class=RELIABLE"), [0xe0, 0x1d0, 0x2c0]);
        assert_eq!(selected("class=reliable,opcode=bssy,bsync"), [0xe0, 0x2c0]);
        assert_eq!(selected("family=uniform-branch"), [0x3e0, 0x460]);
        assert_eq!(selected("family=warp-sync"), [0x390]);
        assert_eq!(
            selected("family=warp-sync,uniform-branch"),
            [0x390, 0x3e0, 0x460]
        );
        assert_eq!(selected("at=0x0,144"), [0, 0x90]);
        assert_eq!(selected("at=0x0,0x90,family=barrier"), [0x90]);
        assert_eq!(selected(r"matches=^BSSY\S* B1, 0x[0-9a-f]{1,3}$"), [0xe0]);
        assert_eq!(selected("family=branch,class=plain"), [0; 0]);
    }

    #[test]
    fn regions_are_chosen_by_what_they_hold() {
        assert_eq!(selected("holds=break"), [0xe0, 0x1d0, 0x2c0]);
        assert_eq!(selected("holds=Nothing"), [0x90, 0x380]);
        assert_eq!(selected("holds=yield,break,opcode=BSYNC"), [0x2c0]);
        assert_eq!(selected("lacks=yield,break"), [0x90, 0x380]);
        assert_eq!(selected("holds=yield"), [0; 0]);
    }

    #[test]
    fn a_region_with_unseen_code_lacks_nothing() {
        let selector: Selector = "lacks=yield".parse().unwrap();
        assert!(selector.accepts_region(Holds::from_iter([Hold::Call])));
        assert!(!selector.accepts_region(Holds::from_iter([Hold::Call, Hold::Unknown])));
    }

    #[test]
    fn a_bad_condition_is_explained() {
        for (text, reason) in [
            ("barrier", "key=value"),
            ("kind=barrier", "not one of"),
            ("family=barriers", "choose from barrier"),
            ("class=plain,class=reliable", "twice"),
            ("opcode=BSSY.RELIABLE", "modifier"),
            ("holds=yeild", "choose from yield"),
            ("lacks=nothing", "choose from yield"),
            ("opcode=", "empty"),
            ("at=0x18", "multiple of 0x10"),
            ("matches=(", "unclosed"),
        ] {
            assert!(
                text.parse::<Selector>().unwrap_err().contains(reason),
                "{text}"
            );
        }
    }
}
