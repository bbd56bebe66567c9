//! What nvdisasm prints for the words of a plan. It is slow to start, so it is asked about all at once.

use std::collections::{BTreeMap, HashMap};

use flipper_base::error::Result;
use flipper_code::encoding::nvdisasm::{INSTALL, Nvdisasm, Placed};
use flipper_sass::{Offset, Table, Target, Word};

#[derive(Default)]
pub struct Texts(BTreeMap<Target, HashMap<Placed, FlippedText>>);

#[derive(Clone, Debug, PartialEq)]
pub enum FlippedText {
    Legal(String),
    Illegal,
    /// Nobody asked, or there was no nvdisasm to ask.
    Unknown,
}

impl Texts {
    pub fn want(&mut self, table: &Table, offset: u32, words: [Word; 2]) {
        words
            .into_iter()
            .for_each(|word| self.set(table, offset, word, FlippedText::Unknown));
    }

    pub fn set(&mut self, table: &Table, offset: u32, word: Word, text: FlippedText) {
        let offset = Offset(offset);
        self.0
            .entry(table.target())
            .or_default()
            .insert(Placed { offset, word }, text);
    }

    pub fn get(&self, table: &Table, offset: u32, word: Word) -> &FlippedText {
        let (known, offset) = (self.0.get(&table.target()), Offset(offset));
        known
            .and_then(|known| known.get(&Placed { offset, word }))
            .unwrap_or(&FlippedText::Unknown)
    }

    /// Has nvdisasm read the words that are wanted. Returns its version, if it did.
    pub fn ask(&mut self) -> Result<Option<String>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let Some(program) = Nvdisasm::find() else {
            log::warn!(
                "nvdisasm is not installed, so flips of bits that flipper cannot read by itself are withheld. {INSTALL}"
            );
            return Ok(None);
        };
        let (tool, mut version) = (Nvdisasm::new(program)?, None);
        for (&target, texts) in &mut self.0 {
            if !tool.targets.contains(&target) {
                log::warn!(
                    "nvdisasm {} does not know {target}, so flips of bits that flipper cannot read by itself are withheld",
                    tool.version
                );
                continue;
            }
            let words = Vec::from_iter(texts.keys().copied());
            let read = tool.read(target, &words)?.into_iter();
            texts.extend(
                words
                    .into_iter()
                    .zip(read.map(|text| text.map_or(FlippedText::Illegal, FlippedText::Legal))),
            );
            version = Some(tool.version.clone());
        }
        Ok(version)
    }
}
