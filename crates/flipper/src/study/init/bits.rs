//! Proposing to flip each bit of one instruction.

use flipper_base::error::{Error, Result};
use flipper_base::text::{offsets, printable};
use flipper_code::listing;
use flipper_code::select::Selector;
use flipper_core::buffer::Element;
use flipper_core::plan::influence;
use flipper_core::spec::POINTER_BYTES;
use flipper_cubin::Param;
use flipper_model::{Dependent, Influence};
use flipper_sass::{Offset, Table, Word, op};

use super::Facts;

/// A sweep over the bits of one instruction.
pub struct Sweep {
    /// The end of the experiment file, from within `[measure]`.
    pub text: String,
    /// The offset of each place among the parameters that could hold a buffer's address.
    pointers: Vec<usize>,
    influence: Option<Influence>,
}

/// The types of buffer that can hold edge values. An infinity or a huge integer must not become a
/// loop's bound or an index.
#[derive(Clone, Copy, Default)]
pub enum Edges {
    #[default]
    None,
    Floats,
    All,
}

impl Edges {
    pub fn suit(self, element: Element) -> bool {
        match self {
            Edges::None => false,
            Edges::Floats => element.is_float(),
            Edges::All => true,
        }
    }
}

impl Sweep {
    /// `wanted` is a mnemonic such as `FADD` or `IMAD.WIDE`, or an offset such as `0x100`.
    pub(super) fn new(facts: &Facts<'_>, wanted: &str) -> Result<Sweep> {
        let (kernel, target) = (facts.kernel, facts.target);
        let refuse = |cause: String| Error::usage(cause).within(facts.path.display());
        let table = Table::for_target(target)
            .ok_or_else(|| refuse(format!("flipper cannot patch code for {target}")))?;
        let sites = sites(&table, kernel.code, wanted)?;
        let Some((&(at, word), others)) = sites.split_first() else {
            let names = Word::all(kernel.code).filter_map(|(_, word)| op::mnemonic(target, word));
            let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
            return Err(refuse(format!(
                "the code for {target} has no `{}`; it has {}",
                printable(wanted),
                names.join(", ")
            )));
        };
        let mut text = format!(
            "stop_at_failure = true  # Launch nothing more after a fault or a hang\n\n\
             # What does each bit of `{}` do?\n",
            listing::text(&table, word, at)
        );
        if !others.is_empty() {
            let others = offsets(&Vec::from_iter(others.iter().map(|(at, _)| at.0)));
            text += &format!(
                "# There is also one at {others}. Each that you add to `at` gets a map.\n"
            );
        }
        // With its name, a compiler that puts another instruction there is noticed.
        let name = op::mnemonic(target, word);
        let opcode = name
            .map(|name| format!("opcode = \"{name}\", "))
            .unwrap_or_default();
        text += &format!(
            "[[mutation]]\nname = \"{}\"\narch = \"sm_{}\"\nselect = {{ {opcode}at = [{at}] }}\n\
             flip = \"0-127\"\nscope = [\"site\", \"bit\"]\n",
            name.unwrap_or("instruction"),
            target.sm
        );
        let pointers = Vec::from_iter(kernel.params.iter().flat_map(pointer_places));
        let influence = influence(&table, kernel, &pointers);
        Ok(Sweep {
            text,
            pointers,
            influence,
        })
    }

    /// For the buffers that a parameter points to.
    pub fn edges(&self, param: &Param) -> Edges {
        let Some(influence) = &self.influence else {
            return Edges::None;
        };
        let own = pointer_places(param)
            .filter_map(|place| self.pointers.iter().position(|&other| other == place));
        match own.filter_map(|buffer| influence.of_buffer(buffer)).min() {
            None => Edges::All,
            // Division and the like branch on special floats.
            Some(Dependent::Branch(_)) => Edges::Floats,
            Some(Dependent::Loop(_) | Dependent::Wait(_) | Dependent::Address(_)) => Edges::None,
        }
    }
}

fn pointer_places(param: &Param) -> impl Iterator<Item = usize> + use<> {
    let (start, count) = (param.offset as usize, param.size as usize / POINTER_BYTES);
    (0..count).map(move |index| start + index * POINTER_BYTES)
}

fn sites(table: &Table, code: &[u8], wanted: &str) -> Result<Vec<(Offset, Word)>> {
    let wanted = wanted.trim().to_ascii_uppercase();
    let mut selector = Selector::default();
    let condition = match wanted.starts_with(|first: char| first.is_ascii_digit()) {
        true => selector.require("at", &wanted.to_ascii_lowercase()),
        false => selector.require("opcode", listing::opcode(&wanted)),
    };
    condition.map_err(|cause| Error::usage(format!("--bits: {cause}")))?;
    let has_modifiers = |&(at, word): &(Offset, Word)| {
        let text = listing::text(table, word, at).to_ascii_uppercase();
        let own = Vec::from_iter(listing::mnemonic(&text).split('.'));
        wanted
            .split('.')
            .skip(1)
            .all(|modifier| own.contains(&modifier))
    };
    let selected = selector.sites(table, code).into_iter();
    Ok(selected
        .filter_map(|at| Some((at, Word::at(code, at)?)))
        .filter(has_modifiers)
        .collect())
}
