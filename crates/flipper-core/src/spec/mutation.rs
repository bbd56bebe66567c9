//! One `[[mutation]]`.

use flipper_base::error::Result;
use flipper_code::edit::{self, Edit};
use flipper_code::select::Selector;
use strum::VariantArray;

use super::arch::Arch;
use super::document::{FileSpan, Node};
use crate::Verdict;

/// A plan and its results are held in memory, by every shard too.
pub const MAX_MUTANTS: usize = 250_000;

/// How the selected instructions are shared out among mutants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    All,
    Region,
    Site,
}

/// The `scope` that shares a flip's bits out, alone or beside one of the others.
const EACH_BIT: &str = "bit";

#[derive(Clone, Debug)]
pub struct Mutation {
    pub name: String,
    pub selector: Selector,
    pub edit: Edit,
    pub scope: Scope,
    /// Whether it is one bit of a sweep over bits, so that an illegal result is only skipped.
    pub is_one_of_bits: bool,
    pub arch: Arch,
    pub expect: Option<Verdict>,
    pub assume_terminates: Option<String>,
    pub select_span: FileSpan,
    pub edit_span: FileSpan,
}

impl Mutation {
    /// Those of a file. One with the scope `bit` becomes one for each of its bits.
    pub fn read_all(nodes: Vec<Node<'_>>) -> Result<Vec<Mutation>> {
        let mut all = Vec::new();
        for node in nodes {
            let whole = Mutation::read(node)?;
            let refuse = |why: &str| Err(node.require("scope")?.error(why));
            match &whole.edit {
                _ if !whole.is_one_of_bits => all.push(whole),
                _ if all.len() > MAX_MUTANTS => {
                    return refuse(&format!(
                        "the run is over the limit of {MAX_MUTANTS} mutants"
                    ));
                }
                Edit::Flip(bits) => all.extend(bits.iter().map(|&bit| Mutation {
                    name: format!("{}, bit {bit}", whole.name),
                    edit: Edit::Flip(vec![bit]),
                    ..whole.clone()
                })),
                _ => return refuse("the scope `bit` goes with `flip`"),
            }
        }
        Ok(all)
    }

    pub(super) fn read(node: Node<'_>) -> Result<Mutation> {
        let keys = [
            "name",
            "select",
            "set",
            "flip",
            "add",
            "off",
            "scope",
            "arch",
            "expect",
            "assume_terminates",
        ];
        let node = node.table(&keys)?;
        let (select, edit) = (
            node.require("select")?,
            node.one_of(&["set", "flip", "add", "off"])?,
        );
        let expectations = Verdict::EXPECTABLE.map(|verdict| (verdict.name(), verdict));
        let reason = |node: Node<'_>| {
            let reason = node
                .text()
                .map_err(|_| node.expected("the reason why every launch ends"));
            reason.map(str::to_owned)
        };
        let (scope, is_one_of_bits) = node
            .read("scope", read_scope)?
            .unwrap_or((Scope::All, false));
        Ok(Mutation {
            name: node.require("name")?.text()?.to_owned(),
            selector: read_selector(select)?,
            edit: read_edit(edit)?,
            scope,
            is_one_of_bits,
            arch: node.read("arch", Arch::read)?.unwrap_or_default(),
            expect: node.read("expect", |expect| expect.choice(&expectations))?,
            assume_terminates: node.read("assume_terminates", reason)?,
            select_span: select.span(),
            edit_span: edit.span(),
        })
    }
}

/// How the instructions are shared out, and whether the bits are.
fn read_scope(node: Node<'_>) -> Result<(Scope, bool)> {
    let scopes = Scope::VARIANTS
        .iter()
        .map(|&scope| (scope.into(), Some(scope)));
    let choices = Vec::from_iter(scopes.chain([(EACH_BIT, None)]));
    let given = node
        .some_items()?
        .into_iter()
        .map(|node| node.choice(&choices));
    match given.collect::<Result<Vec<_>>>()?[..] {
        [Some(scope)] => Ok((scope, false)),
        [None] => Ok((Scope::All, true)),
        [Some(scope), None] | [None, Some(scope)] => Ok((scope, true)),
        _ => Err(node.error("give one scope, or `bit` and one other")),
    }
}

fn read_selector(node: Node<'_>) -> Result<Selector> {
    let mut selector = Selector::default();
    for condition in node
        .table(&[
            "family", "opcode", "class", "at", "line", "matches", "holds", "lacks",
        ])?
        .entries()?
    {
        for item in condition.some_items()? {
            let value = match item.integer(0..=u32::MAX) {
                Ok(line) if condition.key == "line" => line.to_string(),
                Ok(offset) => format!("{offset:#x}"),
                Err(_) => item.word()?,
            };
            selector
                .require(condition.key, &value)
                .map_err(|cause| item.error(cause))?;
        }
    }
    Ok(selector)
}

fn read_edit(node: Node<'_>) -> Result<Edit> {
    let whole = |node: Node<'_>| {
        node.integer(i64::MIN..=i64::MAX)
            .map_err(|_| node.expected("a whole number"))
    };
    if node.key == "off" {
        let is_true = node.value.get_ref().as_bool() == Some(true);
        return is_true
            .then_some(Edit::Off)
            .ok_or_else(|| node.expected("true"));
    }
    if node.key == "flip" {
        let mut bits = Vec::new();
        for item in node.some_items()? {
            match item.text() {
                Ok(text) => bits.extend(edit::bit_numbers(text).map_err(|why| item.error(why))?),
                Err(_) => bits.push(whole(item)?),
            }
        }
        return Edit::flip(bits).map_err(|cause| node.error(cause));
    }
    let fields = node.entries()?.into_iter();
    Ok(match node.key {
        "set" => Edit::Set(
            fields
                .map(|f| Ok((f.key.to_owned(), f.word()?)))
                .collect::<Result<_>>()?,
        ),
        _ => Edit::Add(
            fields
                .map(|f| Ok((f.key.to_owned(), whole(f)?)))
                .collect::<Result<_>>()?,
        ),
    })
}
