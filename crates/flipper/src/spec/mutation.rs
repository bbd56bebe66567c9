//! One `[[mutation]]`.

use super::arch::Arch;
use super::document::{Node, Span};
use crate::code::edit::Edit;
use crate::code::select::Selector;
use crate::types::Verdict;
use crate::types::error::Result;

/// How the selected instructions are shared out among mutants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    All,
    Region,
    Site,
}

#[derive(Clone, Debug)]
pub struct Mutation {
    pub name: String,
    pub selector: Selector,
    pub edit: Edit,
    pub scope: Scope,
    pub arch: Arch,
    pub expect: Option<Verdict>,
    pub assume_terminates: Option<String>,
    pub select_span: Span,
    pub edit_span: Span,
}

impl Mutation {
    pub fn read(node: Node<'_>) -> Result<Mutation> {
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
        Ok(Mutation {
            name: node.require("name")?.text()?.to_owned(),
            selector: read_selector(select)?,
            edit: read_edit(edit)?,
            scope: node.read("scope", Node::variant)?.unwrap_or(Scope::All),
            arch: node.read("arch", Arch::read)?.unwrap_or_default(),
            expect: node.read("expect", |expect| expect.choice(&expectations))?,
            assume_terminates: node.read("assume_terminates", reason)?,
            select_span: select.span(),
            edit_span: edit.span(),
        })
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
        let bits: Result<Vec<i64>> = node.some_items()?.into_iter().map(whole).collect();
        return Edit::flip(bits?).map_err(|cause| node.error(cause));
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
